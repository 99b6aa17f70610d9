//! Settles the race between sending a call and giving up on it.
//!
//! A gate begins open. The writer moves it to passed just before the first byte, and whoever gives
//! the call up moves it to shut. Only the first of the two succeeds. A passed gate opens again only
//! when the call provably did not run, and a shut one never does.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

const OPEN: u8 = 0;
const PASSED: u8 = 1;
const SHUT: u8 = 2;

/// Shared by whoever writes a call and whoever may time it out. Exactly one of the two wins, so
/// "not sent" is never said of a call that a queue is about to send.
#[derive(Clone, Default)]
pub struct SendGate {
    state: Arc<AtomicU8>,
    clearance: Option<Arc<dyn Clearance>>,
}

/// The last word on a call, asked for when all waiting is over and it is about to be written.
#[async_trait::async_trait]
pub trait Clearance: Send + Sync {
    async fn holds(&self) -> bool;
}

impl SendGate {
    pub fn with_clearance(clearance: Arc<dyn Clearance>) -> Self {
        Self { state: Arc::default(), clearance: Some(clearance) }
    }

    /// Asks to write the call. On `false` it has been given up or stopped, and must not be written.
    #[must_use]
    pub async fn pass(&self) -> bool {
        self.is_cleared().await && self.pass_cleared()
    }

    /// The first half of [`pass`](Self::pass), which several calls can wait for together.
    pub async fn is_cleared(&self) -> bool {
        match &self.clearance {
            Some(clearance) => clearance.holds().await,
            None => true,
        }
    }

    /// The second half. Nothing may have been waited for since the first.
    #[must_use]
    pub fn pass_cleared(&self) -> bool {
        self.leave_open(PASSED) == OPEN
    }

    /// Takes back a [`pass`](Self::pass) after which provably nothing was written.
    pub fn retract(&self) {
        let _ = self.state.compare_exchange(PASSED, OPEN, Ordering::SeqCst, Ordering::SeqCst);
    }

    /// Gives the call up, and says whether it may have been sent already.
    #[must_use]
    pub fn shut(&self) -> bool {
        self.leave_open(SHUT) == PASSED
    }

    /// Moves an open gate to `state`, and returns the state that it was in.
    fn leave_open(&self, state: u8) -> u8 {
        let (Ok(before) | Err(before)) =
            self.state.compare_exchange(OPEN, state, Ordering::SeqCst, Ordering::SeqCst);
        before
    }
}
