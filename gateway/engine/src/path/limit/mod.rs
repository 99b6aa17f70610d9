//! Reserves what a call needs of its upstream and its limits: all of it, or nothing.
//!
//! A limit is counted in one of three places. Short rates and concurrency caps are counted in this
//! process, or in Redis if there is one. Both are reserved here, and given back if the call stops
//! before it is on record. Limits that must survive a restart are counted in the store, so this
//! stage only lists them, and `record` charges them in the operation that admits the call.
//!
//! Redis may evict a key or lose them all, and a lost counter looks like an unused one. So an
//! allowance is counted in the store as well, and a call must pass both. A quota is counted in
//! the store alone.

mod charge;
mod client_calls;
mod loops;
mod patience;
mod permits;
mod quotas;

pub use charge::LimitCharge;
pub use loops::LoopWatch;
pub use patience::{Patience, TimeLimit};
pub use permits::{Permits, circuit_open};
pub use quotas::{QuotaCharges, look_ahead};
use toolgate_core::{Code, Stage};
use toolgate_store::{Reservation, SharedLimits};

use crate::call::{Call, Draft, Failure, Stop, sentence};
use crate::meters::{LocalReservation, OverLimit};
use crate::path::approve::Approved;
use crate::path::repeats::RepeatGuard;
use crate::upstream::Permit;

/// A call that is within all limits but those that the store counts.
pub struct Reserved<'a> {
    approved: Approved,
    permits: Result<Permits, Failure>,
    local: LocalReservation<'a>,
    in_redis: Option<Reservation>,
    for_store: Vec<LimitCharge>,
    quotas: QuotaCharges,
    loops: LoopWatch,
}

impl Reserved<'_> {
    pub fn approved(&self) -> &Approved {
        &self.approved
    }

    /// The call's permits, or what keeps it from its own upstream if it has a fallback to go on to.
    pub fn permits(&self) -> Result<&Permits, &Failure> {
        self.permits.as_ref()
    }

    /// The charges that the store is to make as it admits the call.
    pub fn for_store(&self) -> &[LimitCharge] {
        &self.for_store
    }

    /// The store makes these too.
    pub fn quotas(&self) -> &QuotaCharges {
        &self.quotas
    }

    /// Makes the rates count, as the call goes ahead. Returns its allowances in Redis, which it
    /// still gets back if it is never sent.
    pub fn keep(&mut self) -> Option<Reservation> {
        self.local.keep();
        let in_redis = self.in_redis.as_mut()?;
        let allowances = in_redis.split_off_allowances();
        in_redis.keep();
        Some(allowances)
    }

    /// Gives back all that was not kept, before the caller is answered, so that its next call finds
    /// the room free. What is left is to tell the loop limits how the call ends.
    pub async fn release(self) -> LoopWatch {
        if let Some(reservation) = self.in_redis {
            Box::pin(reservation.give_back()).await;
        }
        self.loops
    }
}

/// `queued` carries a permit that the call has waited for over to its next pass.
pub async fn limit<'a>(
    call: &Call<'a>,
    draft: &mut Draft,
    approved: Approved,
    queued: &mut Option<Permit>,
    guard: &mut RepeatGuard<'_>,
) -> Result<Reserved<'a>, Stop> {
    // The call would be refused at `record`, so it need not queue first.
    if let Some(outage) = call.store().outage() {
        return Err(Failure::store_unavailable(Stage::Limit, outage).into());
    }
    let outbound = approved.authorized().outbound();
    let limits = approved.authorized().limits();
    quotas::check_countable(draft, limits)?;
    let permits = match permits::acquire(call, approved.authorized(), queued).await? {
        Err(obstacle) if !outbound.resolved().has_fallback() => return Err(obstacle.into()),
        permits => permits,
    };

    let quotas = QuotaCharges::of(call, draft, approved.authorized());
    let mut charges = LimitCharge::all_of(call, outbound, limits);
    // A patch of a hundred files is one call to the rates that catch a runaway agent.
    if call.hook.as_ref().is_some_and(|hook| hook.is_continuation) {
        charges.retain(|one| one.charge.meter.is_durable());
    } else if call.hook.is_some()
        && let Some(over) = Box::pin(client_calls::over_cap(call, &charges)).await?
    {
        return Err(refuse(draft, &charges, over).into());
    }
    let mut in_redis = None;
    if let Some(redis) = call.store().shared_limits()
        && !charges.is_empty()
    {
        in_redis = match Box::pin(reserve_in_redis(draft, redis, &charges)).await? {
            Ok(reservation) => reservation,
            Err(over) => {
                return Err(
                    Box::pin(turn_away(call, draft, &approved, guard, &charges, over)).await
                );
            }
        };
    }
    let loops = LoopWatch::among(&charges, in_redis.is_some());
    if in_redis.is_some() {
        charges.retain(|one| one.charge.meter.is_allowance());
    }
    charges.retain(|one| !call.store().is_new_call(&one.charge));
    let (for_store, for_process): (Vec<_>, Vec<_>) =
        charges.into_iter().partition(|one| one.charge.meter.is_durable());
    match call.engine.meters.reserve(call.holder(), for_process.iter().map(|one| &one.charge)) {
        Ok(local) => Ok(Reserved { approved, permits, local, in_redis, for_store, quotas, loops }),
        Err(over) => {
            Err(Box::pin(turn_away(call, draft, &approved, guard, &for_process, over)).await)
        }
    }
}

/// Stops a call that is over a limit. "Try again" is the wrong thing to tell a repeat of an
/// uncertain call, so that is ruled out first.
async fn turn_away(
    call: &Call<'_>,
    draft: &mut Draft,
    approved: &Approved,
    guard: &mut RepeatGuard<'_>,
    charges: &[LimitCharge],
    over: OverLimit,
) -> Stop {
    match approved.original().check_again(call, guard).await {
        Ok(()) => refuse(draft, charges, over).into(),
        Err(stop) => stop,
    }
}

/// The reservation is `None` if Redis is away, and the operator has chosen to count without it
/// then.
async fn reserve_in_redis(
    draft: &mut Draft,
    redis: &SharedLimits,
    charges: &[LimitCharge],
) -> Result<Result<Option<Reservation>, OverLimit>, Failure> {
    let counters = Vec::from_iter(charges.iter().map(|one| &one.charge));
    match redis.take(&counters).await {
        Ok(Ok(reservation)) => Ok(Ok(Some(reservation))),
        Ok(Err((index, by))) => Ok(Err(OverLimit { index, by })),
        Err(_) if redis.fails_open() => {
            draft.entry.detail.limits_failed_open = true;
            Ok(Ok(None))
        }
        Err(cause) => {
            let cause = sentence(cause);
            let message =
                format!("The call's limits cannot be checked, so it was not sent: {cause}");
            Err(Failure::refused(Stage::Limit, Code::LedgerUnavailable, message))
        }
    }
}

/// The refusal of a call that is over the limit of one of `charges`.
pub fn refuse(draft: &mut Draft, charges: &[LimitCharge], over: OverLimit) -> Failure {
    let Some(exceeded) = charges.get(over.index) else {
        return Failure::store_unavailable(Stage::Limit, "the store named no limit");
    };
    draft.entry.detail.limit = Some(exceeded.limit.id.clone());
    exceeded.refusal(over.by)
}
