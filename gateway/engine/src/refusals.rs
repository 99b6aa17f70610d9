//! Bounds the room that one principal's refused calls take in the ledger and the log.
//!
//! No limit covers a call that is refused, so a caller who may do nothing could otherwise fill the
//! disk. Each principal has an allowance of bytes that refills slowly. Refusals past it are only counted.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;
use toolgate_core::Event;

/// A refused call keeps the shape of its arguments, within about this much.
pub const MAX_REFUSED_ARGUMENT_BYTES: usize = 4 << 10;
const BURST_BYTES: f64 = (8 << 20) as f64;
const BYTES_PER_SECOND: f64 = 256.0;

#[derive(Default)]
pub struct Refusals(Mutex<HashMap<String, Allowance>>);

struct Allowance {
    bytes: f64,
    as_of: Instant,
    /// Since the last report.
    dropped: u64,
}

impl Allowance {
    fn refill(&mut self) {
        let now = Instant::now();
        let gained = (now - self.as_of).as_secs_f64() * BYTES_PER_SECOND;
        self.bytes = BURST_BYTES.min(self.bytes + gained);
        self.as_of = now;
    }
}

impl Refusals {
    /// Whether a refusal of this size is to be recorded. If not, it is counted.
    pub fn has_room(&self, principal: &str, bytes: usize) -> bool {
        let mut all = self.0.lock();
        let whole = || Allowance { bytes: BURST_BYTES, as_of: Instant::now(), dropped: 0 };
        let allowance = all.entry(principal.to_owned()).or_insert_with(whole);
        allowance.refill();
        let has_room = allowance.bytes >= bytes as f64;
        if has_room {
            allowance.bytes -= bytes as f64;
        } else {
            allowance.dropped += 1;
        }
        has_room
    }

    /// An event for each principal whose refusals went unrecorded since the last report. Forgets
    /// the principals whose allowance is whole again.
    pub fn report(&self) -> Vec<Event> {
        let mut events = Vec::new();
        self.0.lock().retain(|principal, allowance| {
            if let calls @ 1.. = std::mem::take(&mut allowance.dropped) {
                tracing::warn!(principal, calls, "too many calls were refused to record each");
                events.push(Event::now(
                    "refusals_counted",
                    json!({ "principal": principal, "calls": calls }),
                ));
            }
            allowance.refill();
            allowance.bytes < BURST_BYTES
        });
        events
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_allowance_is_one_principals_and_refills() {
        let refusals = Refusals::default();
        assert!(refusals.has_room("ann", 8 << 20));
        assert!(!refusals.has_room("ann", 1024) && refusals.has_room("bob", 1024));
        tokio::time::advance(Duration::from_secs(4)).await;
        assert!(refusals.has_room("ann", 1024) && !refusals.has_room("ann", 1024));
        assert_eq!(refusals.report()[0].detail, json!({ "principal": "ann", "calls": 2 }));
        assert!(refusals.report().is_empty());
    }
}
