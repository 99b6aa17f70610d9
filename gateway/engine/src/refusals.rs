//! Bounds the room that one principal's refused calls take in the ledger and the log.
//!
//! No limit covers a call that is refused, so a caller who may do nothing could otherwise fill the
//! disk. Each principal has an allowance of bytes that refills slowly. Refusals past it are only
//! counted.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::Instant;

use governor::middleware::NoOpMiddleware;
use governor::state::keyed::HashMapStateStore;
use governor::{Quota, RateLimiter};
use parking_lot::Mutex;
use serde_json::json;
use toolgate_core::Event;

use crate::clock::TokioClock;

const BURST_BYTES: NonZeroU32 = NonZeroU32::new(8 << 20).unwrap();
const BYTES_PER_SECOND: NonZeroU32 = NonZeroU32::new(256).unwrap();

pub struct Refusals {
    /// By principal, in bytes.
    allowances: RateLimiter<String, HashMapStateStore<String>, TokioClock, NoOpMiddleware<Instant>>,
    /// By principal, the refusals that have gone unrecorded since the last report.
    dropped: Mutex<HashMap<String, u64>>,
}

impl Default for Refusals {
    fn default() -> Self {
        let quota = Quota::per_second(BYTES_PER_SECOND).allow_burst(BURST_BYTES);
        let allowances = RateLimiter::hashmap_with_clock(quota, TokioClock);
        Self { allowances, dropped: Mutex::default() }
    }
}

impl Refusals {
    /// Whether a refusal of this size is to be recorded. If not, it is counted.
    pub fn has_room(&self, principal: &str, bytes: usize) -> bool {
        let principal = principal.to_owned();
        let bytes =
            NonZeroU32::new(bytes.try_into().unwrap_or(u32::MAX)).unwrap_or(NonZeroU32::MIN);
        let has_room = matches!(self.allowances.check_key_n(&principal, bytes), Ok(Ok(())));
        if !has_room {
            *self.dropped.lock().entry(principal).or_default() += 1;
        }
        has_room
    }

    /// An event for each principal whose refusals went unrecorded since the last report. Forgets
    /// the principals whose allowance is whole again.
    pub fn report(&self) -> Vec<Event> {
        self.allowances.retain_recent();
        let dropped = std::mem::take(&mut *self.dropped.lock());
        let events = dropped.into_iter().map(|(principal, calls)| {
            tracing::warn!(principal, calls, "too many calls were refused to record each");
            Event::now("refusals_counted", json!({ "principal": principal, "calls": calls }))
        });
        events.collect()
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
