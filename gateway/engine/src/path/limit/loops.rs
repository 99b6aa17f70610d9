//! The limits that look for loops. They count a call only once its outcome is known, as the same
//! call with another outcome is progress. [`Repeats`] has the arithmetic.

use std::borrow::Cow;

use toolgate_core::{CallRecord, CallState, Detail};
use toolgate_policy::{Effect, LimitMatch, Meter, Repeats};
use toolgate_store::{Charge, Store};
use toolgate_wire::digest::sha256;

use super::LimitCharge;
use super::client_calls::has_met_condition;
use crate::call::Call;
use crate::path::validate::Outbound;

/// The counters that wait to hear how a call ends.
#[derive(Default)]
pub struct LoopWatch {
    counters: Vec<Charge>,
    is_in_redis: bool,
}

impl LoopWatch {
    pub(super) fn among(charges: &[LimitCharge], is_in_redis: bool) -> Self {
        let all = charges.iter().map(|one| &one.charge);
        let counters = all.filter(|charge| matches!(charge.meter, Meter::Repeats(_)));
        Self { counters: counters.cloned().collect(), is_in_redis }
    }

    /// For a call whose limits were charged at an earlier hook, which has left `entry`.
    pub fn resumed(call: &Call<'_>, outbound: &Outbound, entry: &CallRecord) -> Self {
        let in_scope = outbound.tool().policy.limits_for(&outbound.resolved().pass().principal);
        let counting = in_scope.filter(|limit| has_met_condition(entry, limit));
        let limits = Vec::from_iter(counting.map(LimitMatch::plain));
        let is_in_redis = call.store().shared_limits().is_some();
        Self::among(&LimitCharge::all_of(call, outbound, &limits), is_in_redis)
    }

    pub fn is_empty(&self) -> bool {
        self.counters.is_empty()
    }

    pub async fn report(self, store: &Store, entry: &CallRecord) {
        let is_write = entry.detail.effect != Some(Effect::Read);
        let has_succeeded = entry.state == CallState::Succeeded;
        let outcome = Repeats::outcome(outcome_digest(entry), is_write && has_succeeded);
        let reported = match store.shared_limits() {
            Some(redis) if self.is_in_redis => redis.observe(&self.counters, outcome).await,
            _ => store.observe_outcome(self.counters, outcome).await,
        };
        if let Err(cause) = reported {
            let CallRecord { id: call_id, run, .. } = entry;
            tracing::warn!(call_id, run, "the call does not count toward loops: {cause}");
        }
    }
}

/// The last 64 bits of a hash of the result, or else of the failure's words.
fn outcome_digest(entry: &CallRecord) -> u64 {
    let Detail { result_hash, message, .. } = &*entry.detail;
    let of_words = || sha256(message.as_deref().unwrap_or_default().as_bytes()).into();
    let hash = result_hash.as_deref().map_or_else(of_words, Cow::Borrowed);
    let digits = hash.get(hash.len().saturating_sub(16)..);
    digits.and_then(|hex| u64::from_str_radix(hex, 16).ok()).unwrap_or_default()
}
