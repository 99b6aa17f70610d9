//! Stops calling an upstream that keeps failing, and lets one call at a time find out whether it
//! is back.
//!
//! ```text
//! closed ──failures in a row──▶ open ──cool-down──▶ one probe ──answered──▶ closed
//!                                ▲─────────failed────────┘
//! ```

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate_config::BreakerSettings;

#[derive(Default)]
pub struct Breaker(Mutex<State>);

#[derive(Default)]
struct State {
    failures: usize,
    open: Option<CoolDown>,
    is_probing: bool,
}

struct CoolDown {
    until: Instant,
    /// The last failure's own words.
    cause: String,
}

/// Why no call may go, and when one may.
pub struct BreakerOpen {
    pub wait: Duration,
    pub cause: String,
}

/// Lets one call go. Dropping it says nothing of the upstream, as after a cancellation.
pub struct BreakerPermit<'a> {
    breaker: &'a Breaker,
    is_probe: bool,
}

impl State {
    fn refusal(&self) -> Option<BreakerOpen> {
        let CoolDown { until, cause } = self.open.as_ref()?;
        let wait = until.saturating_duration_since(Instant::now());
        (self.is_probing || !wait.is_zero()).then(|| BreakerOpen { wait, cause: cause.clone() })
    }
}

impl Breaker {
    pub fn refusal(&self) -> Option<BreakerOpen> {
        self.0.lock().refusal()
    }

    pub fn is_closed(&self) -> bool {
        self.0.lock().open.is_none()
    }

    pub fn admit(&self) -> Result<BreakerPermit<'_>, BreakerOpen> {
        let mut state = self.0.lock();
        if let Some(open) = state.refusal() {
            return Err(open);
        }
        state.is_probing = state.open.is_some();
        Ok(BreakerPermit { breaker: self, is_probe: state.is_probing })
    }

    /// For an upstream that has been seen to come back.
    pub fn end_cool_down(&self) {
        if let Some(CoolDown { until, .. }) = &mut self.0.lock().open {
            *until = Instant::now();
        }
    }

    pub fn state(&self) -> &'static str {
        match &*self.0.lock() {
            State { open: None, .. } => "closed",
            State { open: Some(CoolDown { until, .. }), .. } if *until > Instant::now() => "open",
            _ => "half_open",
        }
    }
}

impl BreakerPermit<'_> {
    /// Notes a sign of life. Returns whether that closed the breaker.
    pub fn answered(self) -> bool {
        let mut state = self.breaker.0.lock();
        state.failures = 0;
        state.open.take().is_some()
    }

    /// Notes a failure. Returns whether that opened the breaker.
    pub fn failed(self, cause: &str, settings: BreakerSettings) -> bool {
        let mut state = self.breaker.0.lock();
        state.failures += 1;
        let opens = state.open.is_none() && (1..=state.failures).contains(&settings.failures);
        if opens || self.is_probe {
            let until = Instant::now() + settings.cool_down;
            // A reload may have turned the breaker off while it was open.
            state.open =
                (settings.failures > 0).then(|| CoolDown { until, cause: cause.to_owned() });
        }
        opens
    }
}

impl Drop for BreakerPermit<'_> {
    fn drop(&mut self) {
        if self.is_probe {
            self.breaker.0.lock().is_probing = false;
        }
    }
}
