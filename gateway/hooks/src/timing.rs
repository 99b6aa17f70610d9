//! How long clients wait for a hook. Most run the call once they have given up, so a hook answers
//! before then.

use std::time::Duration;

use crate::{Asking, HookClient};

/// Where an event stands in a session.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    BeforeCall,
    AfterCall,
    SessionEnd,
    Other,
}

impl HookClient {
    /// The time-out that `connect` installs. Before a call it is no longer than the client's
    /// default, so a hook that was installed without one answers in time too.
    pub fn timeout(self, moment: Moment) -> Duration {
        Duration::from_secs(match (moment, self) {
            (Moment::BeforeCall, Self::ClaudeCode | Self::Codex) => 600,
            (Moment::BeforeCall, Self::Cline) => 120,
            (Moment::BeforeCall, Self::Cursor | Self::Gemini) => 60,
            // The user is waiting to leave, and Codex allows no more.
            (Moment::SessionEnd, _) => 3,
            (Moment::AfterCall | Moment::Other, _) => 30,
        })
    }
}

/// Leaves time to start the hook's process and to write its answer.
pub fn deadline(timeout: Duration) -> Duration {
    timeout - margin(timeout)
}

/// For a client that waits for `timeout`. A held call is refused in time to be recorded as such.
pub fn asking(client_asks: bool, timeout: Duration) -> Asking {
    Asking { client_asks, patience: deadline(timeout) - margin(timeout) }
}

fn margin(timeout: Duration) -> Duration {
    (timeout / 6).min(Duration::from_secs(5))
}
