//! Keeps one upstream connected and its listing current, for as long as the gateway runs.
//!
//! The supervisor is the only task that connects, and calls only read the [`Link`] that it sets.
//! The link is `Up` only with a listing that was made on that same connection, and not while an
//! announced change is being listed. So a call never reaches a tool that was not compared with
//! its pin.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use toolgate_adapter::{Adapter, Connection, ConnectionEvent, ErrorKind, UpstreamError};
use toolgate_catalog::Listing;
use toolgate_wire::text::printable;

use crate::registry::{CheckedListing, Registry};
use crate::upstream::{Link, Live, Upstream, UpstreamRole, may_work_for_callers};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// After a failed start, calls fail at once for up to this long instead of forcing another.
const MAX_COOL_DOWN: Duration = Duration::from_secs(1);
/// A connection that lasts this long was no part of a crash loop.
const STABLE: Duration = Duration::from_secs(30);
/// Lets calls through between the listings of a server that announces changes without pause.
const RELIST_PAUSE: Duration = Duration::from_millis(100);
const TOKEN_IS_GONE: &str = "the token that it was started with has been disconnected";

pub async fn supervise(
    upstream: Arc<Upstream>,
    adapter: Box<dyn Adapter>,
    registry: Arc<Registry>,
    stop: CancellationToken,
) {
    let mut supervisor =
        Supervisor { upstream, registry, listing: None, failures: 0, reported: None };
    let mut was_unreachable = false;
    while let Some(connected) = stop.run_until_cancelled(supervisor.connect(&*adapter)).await {
        let backoff = match connected {
            Ok(connection) => {
                if std::mem::take(&mut was_unreachable) {
                    supervisor.upstream.breaker.end_cool_down();
                }
                supervisor.serve(connection, &stop).await
            }
            Err(cause) => {
                was_unreachable = true;
                Some(supervisor.went_down(cause, None))
            }
        };
        if let Some(backoff) = backoff {
            let longest = if supervisor.is_on_demand() { Duration::MAX } else { backoff };
            stop.run_until_cancelled(supervisor.pause(longest)).await;
        }
    }
    let cause = UpstreamError::unavailable("it has been stopped");
    supervisor.upstream.set(Link::Down { cause, retry_from: None });
}

async fn fall_idle(upstream: &Upstream) {
    match upstream.lifecycle.idle_timeout {
        Some(time) => upstream.fall_idle(time).await,
        None => pending().await,
    }
    tracing::info!(namespace = upstream.namespace.name, "upstream is stopped, as it is idle");
}

/// Whether a listing that has failed with `cause` leaves `connection` of no further use.
fn ends(connection: &dyn Connection, cause: &UpstreamError) -> bool {
    connection.is_lost() || cause.kind == ErrorKind::NotConnected
}

struct Supervisor {
    upstream: Arc<Upstream>,
    registry: Arc<Registry>,
    /// The last listing on the current connection.
    listing: Option<Arc<CheckedListing>>,
    /// The failures since the last stable connection.
    failures: u32,
    /// The cause last logged, which is not logged again for each failed attempt.
    reported: Option<UpstreamError>,
}

impl Supervisor {
    async fn connect(&self, adapter: &dyn Adapter) -> Result<Arc<dyn Connection>, UpstreamError> {
        self.upstream.until_needed().await;
        adapter.connect().await
    }

    /// Whether only a call starts the upstream again. A lazy one that has no pins yet is retried
    /// like any other, as nobody can call tools that were never listed.
    fn is_on_demand(&self) -> bool {
        let is_pinned = self.registry.snapshot().catalog.is_pinned(&self.upstream.namespace.name);
        self.upstream.role == UpstreamRole::Instance
            || (self.upstream.lifecycle.is_lazy && is_pinned)
    }

    /// Uses `connection` until it ends, and closes it. Returns the backoff if it was lost.
    async fn serve(
        &mut self,
        connection: Arc<dyn Connection>,
        stop: &CancellationToken,
    ) -> Option<Duration> {
        let upstream = Arc::clone(&self.upstream);
        let mut up_since = None;
        upstream.is_connected.store(true, Ordering::Relaxed);
        let lost = tokio::select! {
            biased;
            () = stop.cancelled() => None,
            lost = self.watch(&connection, &mut up_since) => lost,
            never = upstream.watches.follow(&*connection) => match never {},
        };
        upstream.is_connected.store(false, Ordering::Relaxed);
        self.listing = None;
        let backoff = lost.map(|cause| self.went_down(cause, up_since));
        connection.close().await;
        backoff
    }

    fn came_up(&mut self, connection: &dyn Connection, listing: &Listing) {
        self.reported = None;
        self.upstream.note_use();
        let namespace = &self.upstream.namespace.name;
        if let parts @ [_, ..] = connection.unenforced() {
            tracing::warn!(namespace, "its sandbox does not hold for: {}", parts.join(", "));
        }
        let tools = listing.tool_names().count();
        tracing::info!(namespace, tools, "upstream is up: {}", connection.describe());
    }

    /// Lets calls use `connection`, for the tools that `listing` shows to be as they were pinned.
    fn link_up(&mut self, connection: &Arc<dyn Connection>, listing: Arc<CheckedListing>) {
        self.listing = Some(Arc::clone(&listing));
        self.note_failure(None);
        let live = Live { connection: Arc::clone(connection), listing };
        self.upstream.set(Link::Up(Arc::new(live)));
    }

    /// Clients' lists have a notice for as long as the upstream fails.
    fn note_failure(&self, cause: Option<UpstreamError>) {
        if self.upstream.set_failure(cause) {
            self.registry.announcer().send_replace(());
        }
    }

    async fn list(
        &self,
        connection: &dyn Connection,
    ) -> Result<Arc<CheckedListing>, UpstreamError> {
        if self.has_lost_pasted_token().await {
            return Err(UpstreamError::new(ErrorKind::NotConnected, TOKEN_IS_GONE));
        }
        self.registry.refresh(&self.upstream, connection, self.listing.clone()).await
    }

    /// Whether this is an instance whose owner has since disconnected or replaced its token. A
    /// store that cannot say stops no child.
    async fn has_lost_pasted_token(&self) -> bool {
        let Upstream { namespace, delegation, .. } = &*self.upstream;
        let Some((owner, account)) = delegation.as_ref().zip(namespace.account()) else {
            return false;
        };
        let Some(token) = owner.pasted_token.as_deref() else { return false };
        let accounts = &self.registry.accounts;
        let stored =
            accounts.pasted_token(&namespace.name, &account.server, Some(&owner.principal));
        stored.await.is_ok_and(|stored| stored.as_deref() != Some(token))
    }

    /// Lists the tools, and again at each announced change. Returns why the connection ended, or
    /// `None` if it has fallen idle.
    async fn watch(
        &mut self,
        connection: &Arc<dyn Connection>,
        up_since: &mut Option<Instant>,
    ) -> Option<UpstreamError> {
        loop {
            let listing = match self.list(&**connection).await {
                Ok(listing) => listing,
                // Closing a connection that works would cut off the calls that are running on it.
                Err(cause) if up_since.is_some() && !ends(&**connection, &cause) => {
                    let backoff = self.went_down(cause, None);
                    tokio::select! {
                        () = self.pause(backoff) => continue,
                        () = fall_idle(&self.upstream) => return None,
                    }
                }
                Err(cause) => return Some(cause),
            };
            if up_since.is_none() {
                *up_since = Some(Instant::now());
                self.came_up(&**connection, &listing.listing);
            }
            self.link_up(connection, listing);
            let next_listing = Instant::now() + RELIST_PAUSE;
            if let ConnectionEvent::Lost(cause) = self.next_event(connection).await? {
                return Some(cause);
            }
            self.upstream.set(Link::Connecting);
            sleep_until(next_listing).await;
        }
    }

    /// Waits for the connection's next event, and returns `None` if it falls idle first. Meanwhile
    /// it lists from time to time, for servers that never announce. Calls do not wait for that.
    async fn next_event(&mut self, connection: &Arc<dyn Connection>) -> Option<ConnectionEvent> {
        let relist = self.upstream.lifecycle.relist;
        loop {
            tokio::select! {
                biased;
                event = connection.next_event() => return Some(event),
                () = fall_idle(&self.upstream) => {
                    self.failures = 0;
                    return None;
                }
                () = sleep(relist.unwrap_or(Duration::MAX)) => {}
            }
            if !connection.may_have_changed().await {
                continue;
            }
            match self.list(&**connection).await {
                Ok(listing) => self.link_up(connection, listing),
                Err(cause) if ends(&**connection, &cause) => {
                    return Some(ConnectionEvent::Lost(cause));
                }
                Err(cause) => tracing::warn!(
                    namespace = self.upstream.namespace.name,
                    "its tools cannot be listed again: {}",
                    printable(&cause.message)
                ),
            }
        }
    }

    async fn pause(&self, backoff: Duration) {
        let _ = timeout(backoff, self.upstream.wanted()).await;
        self.upstream.set(Link::Connecting);
    }

    /// Returns how long to wait before the next attempt.
    fn went_down(&mut self, cause: UpstreamError, up_since: Option<Instant>) -> Duration {
        if up_since.is_some_and(|since| since.elapsed() >= STABLE) {
            self.failures = 0;
        }
        let full = FIRST_BACKOFF.saturating_mul(1 << self.failures.min(16)).min(MAX_BACKOFF);
        // Jitter keeps several gateways from returning to one server in step.
        let backoff = full.mul_f64(0.8 + 0.2 * fastrand::f64());
        self.failures = self.failures.saturating_add(1);
        if self.reported.as_ref() != Some(&cause) {
            let namespace = &self.upstream.namespace.name;
            let words = printable(&cause.message);
            let is_instance = self.upstream.role == UpstreamRole::Instance;
            if !is_instance && may_work_for_callers(&self.upstream.namespace, &cause) {
                tracing::info!(namespace, "only its callers reach the upstream: {words}");
            } else {
                tracing::warn!(namespace, "upstream is down: {words}");
            }
            self.reported = Some(cause.clone());
        }
        // A connection that is lost is mostly back before a client could do anything about it.
        if up_since.is_none() {
            self.note_failure(Some(cause.clone()));
        }
        let cool_down =
            if up_since.is_some() { Duration::ZERO } else { backoff.min(MAX_COOL_DOWN) };
        self.upstream.set(Link::Down { cause, retry_from: Some(Instant::now() + cool_down) });
        backoff
    }
}
