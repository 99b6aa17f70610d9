//! How an upstream is doing, for operators.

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
