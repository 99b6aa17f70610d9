//! Stops calling an upstream that keeps failing, and lets one call at a time find out whether it
//! is back.
//!
//! ```text
//! closed ──failures in a row──▶ open ──cool-down──▶ one probe ──answered──▶ closed
//!                                ▲─────────failed────────┘
//! ```
//!
//! Calls that go with a caller's own credentials may fail for that caller alone, and nothing tells
//! the gateway so. Such a caller therefore has a breaker of their own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate_config::BreakerSettings;

/// A probe is an ordinary call, and may take hours. After this long the next call is one too.
const PROBE_TURN: Duration = Duration::from_secs(30);

/// Past this many, callers' breakers that refuse nothing are dropped.
const MAX_OWN_BREAKERS: usize = 4096;

/// By principal.
#[derive(Default)]
pub struct OwnBreakers(Mutex<HashMap<String, Arc<Breaker>>>);

impl OwnBreakers {
    pub fn of(&self, principal: &str) -> Arc<Breaker> {
        let mut all = self.0.lock();
        if let Some(known) = all.get(principal) {
            return Arc::clone(known);
        }
        if all.len() >= MAX_OWN_BREAKERS {
            all.retain(|_, breaker| breaker.refusal().is_some());
        }
        Arc::clone(all.entry(principal.to_owned()).or_default())
    }
}

#[derive(Default)]
pub struct Breaker(Mutex<State>);

#[derive(Default)]
struct State {
    failures: usize,
    open: Option<CoolDown>,
    /// When the latest probe began, while it runs.
    probe: Option<Instant>,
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
    /// When the call began, if it is a probe.
    probe: Option<Instant>,
}

impl State {
    fn refusal(&self) -> Option<BreakerOpen> {
        let CoolDown { until, cause } = self.open.as_ref()?;
        let wait = until.saturating_duration_since(Instant::now());
        let is_probing = self.probe.is_some_and(|began| began.elapsed() < PROBE_TURN);
        (is_probing || !wait.is_zero()).then(|| BreakerOpen { wait, cause: cause.clone() })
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
        state.probe = state.open.is_some().then(Instant::now);
        Ok(BreakerPermit { breaker: self, probe: state.probe })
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
        // A probe that fails after another has closed the breaker is one failure like any other.
        if opens || (self.probe.is_some() && state.open.is_some()) {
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
        if let Some(began) = self.probe {
            self.breaker.0.lock().probe.take_if(|latest| *latest == began);
        }
    }
}
