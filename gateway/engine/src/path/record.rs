//! Has the store admit the call. This is the moment at which it commits to going ahead.
//!
//! In one operation the store checks that the call repeats no other, uses up its approval, charges
//! its durable limits, gathers its labels and, if it can change something, puts its `started`
//! entry on disk. All of that happens or none of it. A read gets its one entry when it settles,
//! and is let through only while the ledger works.
//!
//! The local files that the call names are kept first, so that its `started` entry has them.

use std::sync::Arc;

use toolgate_core::{CallRecord, Detail, Stage};
use toolgate_store::{Admission, AdmitOutcome, Claims, RepeatKey, Reservation, Start};
use toolgate_telemetry::Payload;

use crate::call::{Call, Draft, Failure, Stop, handoff};
use crate::files;
use crate::meters::OverLimit;
use crate::path::authorize::Authorized;
use crate::path::limit::{self, LoopWatch, Permits, Reserved};
use crate::path::repeats::RepeatGuard;
use crate::path::validate::Outbound;

/// A call that may be sent. `dispatch` takes nothing else.
pub struct Recorded<'a> {
    reserved: Reserved<'a>,
    refundable: Refundable,
}

/// What is left of a [`Recorded`] call once its attempts are over.
pub struct Released {
    pub outbound: Arc<Outbound>,
    pub loops: LoopWatch,
    pub refundable: Refundable,
}

/// The approval, allowances and costs that a call has used up, and gets back if it is never sent.
pub struct Refundable {
    in_store: Option<Box<Claims>>,
    in_redis: Option<Reservation>,
}

impl Recorded<'_> {
    pub fn authorized(&self) -> &Authorized {
        self.reserved.approved().authorized()
    }

    /// See [`Reserved::permits`].
    pub fn permits(&self) -> Result<&Permits, &Failure> {
        self.reserved.permits()
    }

    /// The caller's idempotency key, as the ledger has it.
    pub fn idempotency_key(&self) -> Option<&str> {
        self.reserved.approved().original().repeat_key()?.key.as_deref()
    }

    /// Frees the call's permits and its share of the concurrency caps.
    pub async fn release(self) -> Released {
        let outbound = Arc::clone(self.authorized().outbound());
        Released { outbound, loops: self.reserved.release().await, refundable: self.refundable }
    }
}

impl Refundable {
    /// For a call that no tool has run. If an upstream got it and turned it away, it has still been
    /// a call, and gets back only its costs.
    pub async fn give_back_unused(mut self, call: &Call<'_>, detail: &Detail) {
        if detail.was_sent() {
            self.in_redis = None;
            if let Some(claims) = &mut self.in_store {
                claims.approval = None;
                claims.charges.clear();
            }
        }
        self.give_back(call).await;
    }

    pub async fn give_back(self, call: &Call<'_>) {
        if let Some(reservation) = self.in_redis {
            reservation.give_back().await;
        }
        if let Some(claims) = self.in_store
            && let Err(cause) = call.store().refund(*claims).await
        {
            tracing::warn!(
                call_id = call.id,
                "the call did not run, and what it spent cannot be given back: {cause}"
            );
        }
    }
}

pub async fn record<'a>(
    call: &Call<'a>,
    draft: &mut Draft,
    mut reserved: Reserved<'a>,
    guard: &mut RepeatGuard<'a>,
) -> Result<Recorded<'a>, Stop> {
    let claims = claims_of(call, &reserved);
    let is_refundable = claims.approval.is_some()
        || !claims.quotas.is_empty()
        || claims.charges.iter().any(|charge| charge.meter.is_allowance());
    let in_store = is_refundable.then(|| Box::new(claims.clone()));
    files::keep(call, draft, reserved.approved().authorized()).await;
    if let Err(stop) = Box::pin(admit(call, draft, &reserved, claims, guard)).await {
        Box::pin(call.engine.abandon_files(&mut draft.entry)).await;
        reserved.release().await;
        return Err(stop);
    }
    draft.quota_charges = reserved.quotas().charges().to_vec();
    let refundable = Refundable { in_store, in_redis: reserved.keep() };
    Ok(Recorded { reserved, refundable })
}

fn claims_of(call: &Call<'_>, reserved: &Reserved<'_>) -> Claims {
    let authorized = reserved.approved().authorized();
    Claims {
        principal: call.principal().to_owned(),
        run: call.run.name.clone(),
        started_at: call.started_at,
        labels_judged: authorized.labels_judged().cloned(),
        labels_gathered: authorized.outbound().tool().policy.tool.labels.clone(),
        traits_gathered: authorized.new_traits(),
        approval: reserved.approved().approval().cloned().map(Box::new),
        charges: reserved.for_store().iter().map(|one| one.charge.clone()).collect(),
        quotas: reserved.quotas().charges().to_vec(),
    }
}

async fn admit<'a>(
    call: &Call<'a>,
    draft: &mut Draft,
    reserved: &Reserved<'a>,
    claims: Claims,
    guard: &mut RepeatGuard<'a>,
) -> Result<(), Stop> {
    let outbound = reserved.approved().authorized().outbound();
    let mut start = None;
    let mut started_detail = None;
    let mut started_arguments = None;
    if let Some(repeat_key) = reserved.approved().original().repeat_key() {
        if !outbound.tool().behaviour.safe_to_repeat {
            guard.wait_for_cancelled(call, repeat_key).await?;
        }
        let mut record = started_entry(call, draft, outbound, repeat_key);
        started_detail = Some(record.detail.clone());
        if call.trace.is_some() {
            started_arguments = record.arguments.as_deref().map(Payload::of);
        }
        // After a crash nobody knows which tool had the call, and a fallback may not be as safe.
        record.detail.safe_to_repeat &= !outbound.resolved().has_fallback();
        start = Some(Start { record, repeat_key: repeat_key.clone() });
    }

    let outcome = call.store().admit(Admission { claims, start }).await;
    match outcome.map_err(|cause| Failure::store_unavailable(Stage::Record, cause))? {
        AdmitOutcome::Admitted { step } => draft.entry.step = step,
        AdmitOutcome::Repeat => {
            guard.note_turned_away();
            return Err(Stop::Reconsider);
        }
        AdmitOutcome::GroundsChanged => return Err(Stop::Reconsider),
        AdmitOutcome::Exceeded { index, by } => {
            // To the caller this is a limit like any other, so its timeline ends at that stage.
            draft.entry.detail.stages.pop();
            return Err(limit::refuse(draft, reserved.for_store(), OverLimit { index, by }).into());
        }
        AdmitOutcome::OverQuota { index, by } => {
            draft.entry.detail.stages.pop();
            return Err(reserved.quotas().refuse(draft, index, *by).into());
        }
    }

    if let Some(detail) = started_detail {
        draft.entry.detail = detail;
        // The `started` entry has the arguments, so the last one does without.
        draft.entry.arguments = None;
        draft.started_arguments = started_arguments;
    }
    draft.entry.detail.sandbox = sandbox_of(outbound);
    Ok(())
}

/// The call's entry as it goes to disk before the call is sent.
fn started_entry(
    call: &Call<'_>,
    draft: &Draft,
    outbound: &Outbound,
    repeat_key: &RepeatKey,
) -> CallRecord {
    let tool = outbound.tool();
    let mut started = draft.entry.clone();
    let detail = &mut started.detail;
    detail.sandbox = sandbox_of(outbound);
    detail.call_hash = Some(repeat_key.call_hash.clone());
    detail.idempotency_key.clone_from(&repeat_key.key);
    detail.safe_to_repeat = tool.behaviour.safe_to_repeat;
    detail.compensation = handoff::compensation(tool, outbound.arguments(), None, call.secrets());
    draft.scrubbed(started, draft.capture_level(call))
}

fn sandbox_of(outbound: &Outbound) -> Option<String> {
    outbound.resolved().namespace().sandbox.as_ref().map(|profile| profile.name.clone())
}
