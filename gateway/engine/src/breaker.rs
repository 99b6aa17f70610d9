//! Stops calling an upstream that keeps failing, and lets one call at a time find out whether it is back.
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
    /// Until when, and the last failure's own words.
    open: Option<(Instant, String)>,
    is_probing: bool,
}

/// Why no call may go, and when one may.
pub struct Open {
    pub wait: Duration,
    pub cause: String,
}

/// Lets one call go. Dropping it says nothing of the upstream, as after a cancellation.
pub struct Pass<'a> {
    breaker: &'a Breaker,
    is_probe: bool,
}

impl State {
    fn refusal(&self) -> Option<Open> {
        let (until, cause) = self.open.as_ref()?;
        let wait = until.saturating_duration_since(Instant::now());
        (self.is_probing || !wait.is_zero()).then(|| Open { wait, cause: cause.clone() })
    }
}

impl Breaker {
    pub fn refusal(&self) -> Option<Open> {
        self.0.lock().refusal()
    }

    pub fn is_closed(&self) -> bool {
        self.0.lock().open.is_none()
    }

    pub fn admit(&self) -> Result<Pass<'_>, Open> {
        let mut state = self.0.lock();
        if let Some(open) = state.refusal() {
            return Err(open);
        }
        state.is_probing = state.open.is_some();
        Ok(Pass { breaker: self, is_probe: state.is_probing })
    }

    /// For an upstream that has been seen to come back.
    pub fn end_cool_down(&self) {
        if let Some((until, _)) = &mut self.0.lock().open {
            *until = Instant::now();
        }
    }

    pub fn state(&self) -> &'static str {
        match &*self.0.lock() {
            State { open: None, .. } => "closed",
            State { open: Some((until, _)), .. } if *until > Instant::now() => "open",
            _ => "half_open",
        }
    }
}

impl Pass<'_> {
    /// Says whether that closed it.
    pub fn answered(self) -> bool {
        let mut state = self.breaker.0.lock();
        state.failures = 0;
        state.open.take().is_some()
    }

    /// Says whether that opened it.
    pub fn failed(self, cause: &str, settings: BreakerSettings) -> bool {
        let mut state = self.breaker.0.lock();
        state.failures += 1;
        let opens = state.open.is_none() && (1..=state.failures).contains(&settings.failures);
        if opens || self.is_probe {
            state.open = Some((Instant::now() + settings.cool_down, cause.to_owned()))
                .filter(|_| settings.failures > 0);
        }
        opens
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        if self.is_probe {
            self.breaker.0.lock().is_probing = false;
        }
    }
}
