//! How an upstream is doing, for operators.

use toolgate_core::Secrets;

use super::{Link, Upstream, may_start, may_work_for_callers};

#[derive(Debug, Clone)]
pub struct Status {
    pub namespace: String,
    pub health: Health,
    /// What the upstream speaks when it is up, and the cause when it is down.
    pub detail: Option<String>,
    pub breaker: &'static str,
    pub queued: usize,
    /// Whether the last canary succeeded.
    pub canary: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Idle,
    Starting,
    Up,
    Down,
    Blocked,
}

impl Health {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Starting => "starting",
            Self::Up => "up",
            Self::Down => "down",
            Self::Blocked => "blocked",
        }
    }
}

impl Status {
    pub fn to_json(&self) -> serde_json::Value {
        let Self { namespace, health, detail, breaker, queued, canary } = self;
        serde_json::json!({
            "name": namespace,
            "state": health.as_str(),
            "detail": detail,
            "breaker": breaker,
            "queued": queued,
            "canary": canary,
        })
    }
}

impl Upstream {
    /// Without pins, one that only callers can reach has no tools, and so is down.
    pub fn status(&self, secrets: &Secrets, is_pinned: bool) -> Status {
        let (health, detail) = match &*self.link.borrow() {
            _ if !may_start(&self.namespace) => (Health::Blocked, None),
            Link::Idle => (Health::Idle, None),
            Link::Connecting => (Health::Starting, None),
            Link::Up(live) => (Health::Up, Some(live.connection.describe())),
            Link::Down { cause, .. } => {
                let words = secrets.redact(&cause.message);
                if !may_work_for_callers(&self.namespace, cause) {
                    (Health::Down, Some(words.into()))
                } else if is_pinned {
                    (Health::Idle, Some(format!("only its callers reach it, as {words}")))
                } else {
                    (Health::Down, Some(format!("it has no pins, and cannot be listed: {words}")))
                }
            }
        };
        Status {
            namespace: self.namespace.name.clone(),
            health,
            detail,
            breaker: self.breaker.state(),
            queued: self.capacity.queued(),
            canary: *self.canary_passed.lock(),
        }
    }
}
