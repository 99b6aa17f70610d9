//! Settles the race between sending a call and giving up on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

const OPEN: u8 = 0;
const PASSED: u8 = 1;
const SHUT: u8 = 2;

/// Shared by whoever writes a call and whoever may time it out. Exactly one of the two wins, so
/// "not sent" is never said of a call that a queue is about to send.
#[derive(Debug, Clone, Default)]
pub struct SendGate(Arc<AtomicU8>);

impl SendGate {
    /// Asks to write the call. `false` means that it has been given up, and must not be written.
    #[must_use]
    pub fn pass(&self) -> bool {
        self.leave_open(PASSED) == OPEN
    }

    /// Takes back a [`pass`](Self::pass) after which provably nothing was written.
    pub fn retract(&self) {
        let _ = self.0.compare_exchange(PASSED, OPEN, Ordering::SeqCst, Ordering::SeqCst);
    }

    /// Gives the call up, and says whether it may have been sent already.
    #[must_use]
    pub fn shut(&self) -> bool {
        self.leave_open(SHUT) == PASSED
    }

    /// Moves an open gate to `state`, and returns the state that it was in.
    fn leave_open(&self, state: u8) -> u8 {
        let (Ok(before) | Err(before)) =
            self.0.compare_exchange(OPEN, state, Ordering::SeqCst, Ordering::SeqCst);
        before
    }
}
