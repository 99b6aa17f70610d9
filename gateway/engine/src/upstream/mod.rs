//! One namespace's link to its upstream, as calls see it. Its supervisor moves it along:
//!
//! ```text
//! Connecting ──listed──▶ Up ──lost──▶ Down ──backoff, or a call──▶ Connecting
//!   ▲ └──────────────failed──────────▶┘
//!   └──a call── Idle ◀──unused── Up
//! ```

mod breaker;
mod capacity;
mod instances;
mod retry_budget;
mod status;
mod watches;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use toolgate_adapter::{Connection, Delegation, ErrorKind, UpstreamError};
use toolgate_catalog::Tool;
use toolgate_config::{Lifecycle, Namespace, UpstreamSource};
use toolgate_core::Share;
use toolgate_policy::Trust;

pub use breaker::{BreakerOpen, BreakerPermit};
pub use instances::{AllInstancesTaken, Owner, OwnerScope};
pub use status::{Health, Status};

use self::breaker::{Breaker, OwnBreakers};
use self::capacity::Capacity;
use self::instances::Instances;
use self::retry_budget::RetryBudget;
use self::watches::Watches;
use crate::registry::CheckedListing;

/// How long a list or a call waits for an upstream that is starting. Clients give up soon after.
pub const PATIENCE: Duration = Duration::from_secs(20);

pub struct Upstream {
    /// The settings when this was started. A reload may since have changed what needs no restart.
    pub namespace: Arc<Namespace>,
    /// Lists wait for the first listing until then, and never after.
    pub patience_ends: Instant,
    pub is_supervised: bool,
    pub role: UpstreamRole,
    /// The owner's credentials, for an instance that has them.
    pub delegation: Option<Arc<Delegation>>,
    pub lifecycle: Lifecycle,
    pub instances: Instances,
    pub watches: Watches,
    pub breaker: Arc<Breaker>,
    own_breakers: OwnBreakers,
    pub retry_budget: RetryBudget,
    pub capacity: Capacity,
    pub canary_passed: Mutex<Option<bool>>,
    /// An upstream can be connected, and yet be down because its tools cannot be listed.
    pub is_connected: AtomicBool,
    /// The last connection kept nothing from one call to the next.
    pub is_stateless: AtomicBool,
    /// The principal whose state the namespace's own connection holds, under `isolation = "auto"`.
    pub claimed_by: OnceLock<String>,
    /// Why the last attempt to start or list it failed. Unlike the link, this stays as it is while
    /// the next attempt is made.
    failure: Mutex<Option<UpstreamError>>,
    in_flight: AtomicUsize,
    last_used: Mutex<Instant>,
    link: watch::Sender<Link>,
    wake: Notify,
    tried: CancellationToken,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UpstreamRole {
    Namespace {
        is_pinned: bool,
    },
    /// One of a namespace's [`Instances`].
    Instance,
}

/// Keeps an upstream running. Snapshots and calls hold one, and it stops when the last is gone.
#[derive(Clone)]
pub struct Lease(Arc<Leased>);

struct Leased {
    upstream: Arc<Upstream>,
    _stops_it: DropGuard,
}

/// Counts as one of an upstream's calls in flight, which keeps it from falling idle.
pub struct Permit {
    upstream: Lease,
    /// Its share of the [`Capacity`], for a call that counts against that.
    _share: Option<Share>,
}

impl Permit {
    pub fn upstream(&self) -> &Lease {
        &self.upstream
    }
}

impl Lease {
    pub fn new(upstream: Arc<Upstream>, stop: CancellationToken) -> Self {
        Self(Arc::new(Leased { upstream, _stops_it: stop.drop_guard() }))
    }

    pub fn never_started(namespace: Namespace) -> Self {
        let role = UpstreamRole::Namespace { is_pinned: false };
        let upstream = Upstream::new(Arc::new(namespace), false, role, None);
        Self::new(Arc::new(upstream), CancellationToken::new())
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn permit(&self, share: Option<Share>) -> Permit {
        self.in_flight.fetch_add(1, Ordering::Relaxed);
        Permit { upstream: self.clone(), _share: share }
    }
}

impl std::ops::Deref for Lease {
    type Target = Upstream;

    fn deref(&self) -> &Upstream {
        &self.0.upstream
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.upstream.note_use();
        self.upstream.in_flight.fetch_sub(1, Ordering::Relaxed);
    }
}

pub enum Link {
    /// Not running, until a call needs it.
    Idle,
    /// Starting, or listing again after a change. Calls wait.
    Connecting,
    Up(Arc<Live>),
    Down {
        cause: UpstreamError,
        /// From then on, a call brings the next attempt forward. `None` if there will be none.
        retry_from: Option<Instant>,
    },
}

/// A connection, and what was listed on it.
pub struct Live {
    pub connection: Arc<dyn Connection>,
    pub listing: Arc<CheckedListing>,
}

impl Live {
    /// Whether the tool on this connection is the one that was pinned.
    pub fn offers(&self, tool: &Tool) -> bool {
        !tool.has_pin() || self.listing.offers(tool)
    }
}

pub fn still_starting() -> UpstreamError {
    UpstreamError::new(ErrorKind::Absent, "it is still starting")
}

/// Whether `cause` may only be a server's refusal of the gateway itself, which says nothing of the
/// connections that callers have of their own. A child that lacks a token just exits.
pub fn may_work_for_callers(namespace: &Namespace, cause: &UpstreamError) -> bool {
    let is_refusal = match namespace.mcp().and_then(|mcp| mcp.http_endpoint()) {
        Some(_) => cause.kind == ErrorKind::Rejected,
        None => cause.kind != ErrorKind::Absent,
    };
    is_refusal && namespace.may_need_a_caller()
}

pub fn may_start(namespace: &Namespace) -> bool {
    namespace.trust != Trust::Blocked
}

impl Upstream {
    pub fn new(
        namespace: Arc<Namespace>,
        is_supervised: bool,
        role: UpstreamRole,
        delegation: Option<Arc<Delegation>>,
    ) -> Self {
        let (lifecycle, may_sleep) = match role {
            UpstreamRole::Namespace { is_pinned } => (namespace.lifecycle, is_pinned),
            UpstreamRole::Instance => {
                (namespace.lifecycle.on_demand(namespace.mcp().map(|mcp| mcp.isolation)), true)
            }
        };
        let upstream = Self {
            patience_ends: Instant::now() + PATIENCE,
            is_supervised,
            role,
            delegation,
            lifecycle,
            instances: Instances::default(),
            watches: Watches::default(),
            breaker: Arc::default(),
            own_breakers: OwnBreakers::default(),
            retry_budget: RetryBudget::new(),
            capacity: Capacity::new(),
            canary_passed: Mutex::default(),
            is_connected: AtomicBool::new(false),
            is_stateless: AtomicBool::new(false),
            claimed_by: OnceLock::new(),
            failure: Mutex::default(),
            in_flight: AtomicUsize::new(0),
            last_used: Mutex::new(Instant::now()),
            link: watch::Sender::new(if may_sleep && lifecycle.is_lazy {
                Link::Idle
            } else {
                Link::Connecting
            }),
            wake: Notify::new(),
            tried: CancellationToken::new(),
            namespace,
        };
        if !is_supervised {
            let cause = UpstreamError::new(
                ErrorKind::Absent,
                match &upstream.namespace.source {
                    UpstreamSource::Unavailable(why) => why,
                    _ => "it was not started",
                },
            );
            if may_start(&upstream.namespace) {
                upstream.set_failure(Some(cause.clone()));
            }
            upstream.set(Link::Down { cause, retry_from: None });
        }
        upstream
    }

    /// The breaker for a call with this `delegation`.
    pub fn breaker_for(&self, delegation: Option<&Arc<Delegation>>) -> Arc<Breaker> {
        match delegation {
            Some(caller) => self.own_breakers.of(&caller.principal),
            None => Arc::clone(&self.breaker),
        }
    }

    pub fn set(&self, link: Link) {
        if let Link::Up(live) = &link {
            self.is_stateless.store(live.connection.is_stateless(), Ordering::Relaxed);
        }
        let is_settled = !matches!(link, Link::Connecting);
        self.link.send_replace(link);
        if is_settled {
            self.tried.cancel();
        }
    }

    /// Notes how an attempt to start or list it has ended. Returns whether it has thereby begun or
    /// ceased to fail.
    pub fn set_failure(&self, cause: Option<UpstreamError>) -> bool {
        let is_failing = cause.is_some();
        std::mem::replace(&mut *self.failure.lock(), cause).is_some() != is_failing
    }

    pub fn failure(&self) -> Option<UpstreamError> {
        self.failure.lock().clone()
    }

    /// Whether it cannot be listed in the gateway's own name, and is not thereby down.
    pub fn is_left_to_callers(&self) -> bool {
        self.failure
            .lock()
            .as_ref()
            .is_some_and(|cause| may_work_for_callers(&self.namespace, cause))
    }

    pub fn is_idle(&self) -> bool {
        matches!(*self.link.borrow(), Link::Idle)
    }

    /// Whether it is not running, and no call is about to start it.
    pub fn is_vacant(&self) -> bool {
        self.in_flight.load(Ordering::Relaxed) == 0
            && match *self.link.borrow() {
                Link::Idle => true,
                Link::Down { .. } => !self.is_connected.load(Ordering::Relaxed),
                Link::Connecting | Link::Up(_) => false,
            }
    }

    /// Starts it, if it is idle.
    pub fn wake_if_idle(&self) {
        self.link.send_if_modified(|link| {
            let is_idle = matches!(link, Link::Idle);
            if is_idle {
                *link = Link::Connecting;
            }
            is_idle
        });
    }

    /// Resolves once it is not idle.
    pub async fn until_needed(&self) {
        // The sender is `self.link`, so this cannot fail.
        let _ = self.link.subscribe().wait_for(|link| !matches!(link, Link::Idle)).await;
    }

    pub fn note_use(&self) {
        if self.lifecycle.idle_timeout.is_some() {
            *self.last_used.lock() = Instant::now();
        }
    }

    /// Returns once it has been unused for `time`, having made it idle. A call takes its permit
    /// before it reads the link, so it is either counted here or finds the link idle.
    pub async fn fall_idle(&self, time: Duration) {
        loop {
            let mut due = Instant::now() + time;
            let has_fallen = self.link.send_if_modified(|link| {
                if self.in_flight.load(Ordering::Relaxed) == 0 {
                    due = *self.last_used.lock() + time;
                }
                let is_due = due <= Instant::now();
                if is_due {
                    *link = Link::Idle;
                }
                is_due
            });
            if has_fallen {
                return;
            }
            sleep_until(due).await;
        }
    }

    /// Resolves when a call wants the next attempt now.
    pub async fn wanted(&self) {
        self.wake.notified().await;
    }

    pub fn has_been_tried(&self) -> bool {
        self.tried.is_cancelled()
    }

    pub async fn tried(&self) {
        self.tried.cancelled().await;
    }

    pub fn live_now(&self) -> Option<Arc<Live>> {
        match &*self.link.borrow() {
            Link::Up(live) if !live.connection.is_lost() => Some(Arc::clone(live)),
            _ => None,
        }
    }

    /// The connection, after waiting out one attempt to make it if need be.
    pub async fn live(&self) -> Result<Arc<Live>, UpstreamError> {
        if let Some(live) = self.live_now() {
            return Ok(live);
        }
        let waited = timeout(PATIENCE, self.next_attempt()).await;
        waited.unwrap_or_else(|_| Err(still_starting()))
    }

    async fn next_attempt(&self) -> Result<Arc<Live>, UpstreamError> {
        let mut link = self.link.subscribe();
        let mut has_asked = false;
        loop {
            self.wake_if_idle();
            match &*link.borrow_and_update() {
                Link::Up(live) if !live.connection.is_lost() => return Ok(Arc::clone(live)),
                Link::Up(_) | Link::Connecting => {}
                Link::Idle => continue,
                Link::Down { retry_from: Some(from), .. }
                    if !has_asked && *from <= Instant::now() =>
                {
                    has_asked = true;
                    self.wake.notify_one();
                }
                Link::Down { cause, .. } => return Err(cause.clone()),
            }
            // The sender is `self.link`, so this cannot fail.
            let _ = link.changed().await;
        }
    }
}
