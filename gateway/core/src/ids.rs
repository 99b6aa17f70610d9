//! The ids of calls, and the form in which idempotency keys are stored.

use std::time::SystemTime;

use parking_lot::Mutex;
use toolgate_wire::digest::sha256;
use ulid::Generator;

/// Gives out call ids. They are ULIDs, which sort by time, and the ledger relies on that order.
#[derive(Default)]
pub struct CallIds(Mutex<Generator>);

impl CallIds {
    /// An id that sorts after all earlier ones of this process, even within one millisecond.
    pub fn next(&self, started_at: SystemTime) -> String {
        match self.0.lock().generate_from_datetime(started_at) {
            Ok(id) => id.to_string(),
            Err(overflow) => overflow.commit_overflow_increment().to_string(),
        }
    }
}

/// An idempotency key as the ledger has it: hashed, and of use to one principal only.
pub fn recorded_key(principal: &str, key: &str) -> String {
    sha256(format!("{principal}\0{key}").as_bytes())
}
