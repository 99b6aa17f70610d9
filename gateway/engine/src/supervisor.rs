//! Keeps one upstream connected and its listing current, for as long as the gateway runs.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use toolgate_adapter::{Adapter, Connection, Event, UpstreamError};
use toolgate_wire::text::printable;

use crate::registry::Registry;
use crate::upstream::{Link, Live, Upstream};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// After a failed start, calls fail at once for up to this long instead of forcing another.
const MAX_COOL_DOWN: Duration = Duration::from_secs(1);
/// A connection that lasts this long was no part of a crash loop.
const STABLE: Duration = Duration::from_secs(30);
/// Lets calls through between the listings of a server that announces changes without pause.
const RELIST_PAUSE: Duration = Duration::from_millis(100);

pub async fn supervise(
    upstream: Arc<Upstream>,
    adapter: Box<dyn Adapter>,
    registry: Arc<Registry>,
    stop: CancellationToken,
) {
    let mut supervisor = Supervisor { upstream, registry, failures: 0, reported: None };
    while let Some(connected) = stop.run_until_cancelled(adapter.connect()).await {
        let backoff = match connected {
            Err(cause) => supervisor.went_down(cause, None),
            Ok(connection) => {
                let mut up_since = None;
                let lost =
                    stop.run_until_cancelled(supervisor.watch(&connection, &mut up_since)).await;
                let backoff = lost.map(|cause| supervisor.went_down(cause, up_since));
                connection.close().await;
                backoff.unwrap_or_default()
            }
        };
        stop.run_until_cancelled(supervisor.pause(backoff)).await;
    }
    let cause = UpstreamError::unavailable("it has been stopped");
    supervisor.upstream.set(Link::Down { cause, retry_from: None });
}

struct Supervisor {
    upstream: Arc<Upstream>,
    registry: Arc<Registry>,
    /// Since the last stable connection.
    failures: u32,
    /// The cause last logged, which is not logged again for each failed attempt.
    reported: Option<UpstreamError>,
}

impl Supervisor {
    /// Lists the tools, and again at each announced change. Returns why the connection ended.
    async fn watch(
        &mut self,
        connection: &Arc<dyn Connection>,
        up_since: &mut Option<Instant>,
    ) -> UpstreamError {
        loop {
            let listing = match self.registry.refresh(&self.upstream, &**connection).await {
                Ok(listing) => listing,
                // Closing a connection that works would cut off the calls that are running on it.
                Err(cause) if up_since.is_some() && !connection.is_lost() => {
                    let backoff = self.went_down(cause, None);
                    self.pause(backoff).await;
                    continue;
                }
                Err(cause) => return cause,
            };
            if up_since.is_none() {
                (*up_since, self.reported) = (Some(Instant::now()), None);
                let (namespace, tools) = (&self.upstream.namespace.name, listing.tools.len());
                tracing::info!(namespace, tools, "upstream is up: {}", connection.describe());
            }
            self.upstream
                .set(Link::Up(Arc::new(Live { connection: Arc::clone(connection), listing })));
            let next_listing = Instant::now() + RELIST_PAUSE;
            if let Event::Lost(cause) = connection.next_event().await {
                return cause;
            }
            self.upstream.set(Link::Connecting);
            sleep_until(next_listing).await;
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
            tracing::warn!(namespace, "upstream is down: {}", printable(&cause.message));
            self.reported = Some(cause.clone());
        }
        let cool_down =
            if up_since.is_some() { Duration::ZERO } else { backoff.min(MAX_COOL_DOWN) };
        self.upstream.set(Link::Down { cause, retry_from: Some(Instant::now() + cool_down) });
        backoff
    }
}
