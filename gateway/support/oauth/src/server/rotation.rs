//! Which refresh token of a grant may be used, and which use shows that one was stolen.
//!
//! Each answer of the token endpoint is a *generation*, and only the newest refresh token rotates.
//! An older one means that two parties hold the grant, which then ends (RFC 9700 section 4.14.2).
//! An honest client sends the token before the newest in two cases, and both are let through:
//!
//! - Several of its windows refresh at once. For a short grace they all get the same answer.
//! - The answer was lost. If nobody has used that answer, a new one takes its place. Should the
//!   lost one turn up after all, it ends the grant like any old token.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rotation {
    /// The generation of the newest answer.
    pub newest: u64,
    /// The generation that was traded for the newest. `None` if that was the code.
    traded: Option<u64>,
    pub issued_at: SystemTime,
    /// When the access token of the newest answer expires.
    pub access_expires: SystemTime,
    /// That access token has been used, so the answer was not lost.
    pub is_received: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum RefreshUse {
    Rotate,
    /// It gets the newest answer again.
    Repeat,
    Reuse,
}

impl Rotation {
    pub fn first(now: SystemTime, access_expires: SystemTime) -> Self {
        Self { newest: 1, traded: None, issued_at: now, access_expires, is_received: false }
    }

    pub fn after(&self, traded: u64, now: SystemTime, access_expires: SystemTime) -> Self {
        Self { newest: self.newest + 1, traded: Some(traded), ..Self::first(now, access_expires) }
    }

    pub fn judge(&self, generation: u64, now: SystemTime, grace: Duration) -> RefreshUse {
        if generation == self.newest {
            RefreshUse::Rotate
        } else if Some(generation) != self.traded || grace.is_zero() {
            RefreshUse::Reuse
        } else if now < self.issued_at + grace {
            if now < self.access_expires { RefreshUse::Repeat } else { RefreshUse::Rotate }
        } else if self.is_received {
            RefreshUse::Reuse
        } else {
            RefreshUse::Rotate
        }
    }
}
