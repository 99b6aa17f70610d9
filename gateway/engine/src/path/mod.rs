//! The path of a call. Every front comes through [`Engine::call`], and there is no other way to
//! an upstream.
//!
//! Each stage takes the value that the stage before it made, and that nothing else can make. So a
//! stage cannot be skipped or reordered without a compile error, and `dispatch` can send only the
//! `Outbound` that `validate` checked and `authorize` judged. A stage uses earlier stages and
//! never a later one. Only this file, `fallback.rs`, `rehearse.rs` and `hooks` know them all.
//!
//! A check on calls belongs in `authorize`, and a check on results in `shape/inspect.rs`.

mod approve;
mod authorize;
mod builtin;
mod dispatch;
mod fallback;
mod hooks;
mod identify;
mod limit;
mod record;
mod rehearse;
mod remember;
mod repeats;
mod resolve;
mod settle;
mod shape;
#[cfg(test)]
mod tests;
mod validate;

use std::pin::pin;
use std::sync::Arc;

use approve::{ApprovalWait, approve};
pub(crate) use authorize::Authorized;
use authorize::{Rewrites, authorize};
use dispatch::{Dispatched, dispatch};
pub use hooks::HookRequest;
use identify::{Identified, identify};
use limit::limit;
use record::{Recorded, Released, record};
pub use rehearse::{Rehearsal, RehearsedAnswer};
use remember::{Judged, remember};
use repeats::{Checked, RepeatGuard, Replay, repeats};
pub(crate) use resolve::Resolved;
use resolve::resolve;
use settle::{FollowUp, settle};
use shape::{Shaped, Unshaped, check_failure, shape};
use toolgate_core::Stage;
pub(crate) use validate::Outbound;
use validate::{room_for_trees, validate};

use crate::call::{Call, CallRequest, Draft, Failure, Settled, Stop};
use crate::engine::Engine;
use crate::ongoing::listed_if_slow;
use crate::upstream::Permit;

/// What outlasts a pass. A stage is given only the part that is its own.
#[derive(Default)]
struct Carried<'a> {
    repeats: RepeatGuard<'a>,
    rewrites: Rewrites,
    approval: ApprovalWait,
    /// The upstream's permit, if the call has had to queue for it.
    queued: Option<Permit>,
    /// What the last pass validated. A fallback's own fallbacks get their arguments from it.
    judged: Judged,
    follow_up: FollowUp,
}

/// A call that may have its answer.
#[expect(clippy::large_enum_variant, reason = "nearly every call is the large one")]
enum Admitted<'a> {
    Recorded(Recorded<'a>),
    Replay(Replay),
}

impl Engine {
    /// Governs, makes and records one call. Run the future to its end, or the call goes
    /// unrecorded: to give up on it, use [`CallRequest::cancel`].
    pub async fn call(&self, request: CallRequest) -> Settled {
        let Identified { call, mut draft, refusal } = identify(self, request).await;
        let mut carried = Carried::default();
        let mut outcome = match (refusal, call.builtin) {
            (Some(refusal), _) => Err(refusal),
            (None, Some(own)) => Box::pin(builtin::answer(&call, &mut draft, own)).await,
            (None, None) => govern(&call, &mut draft, &mut carried).await,
        };
        if call.needs_guard(&self.snapshot()) {
            outcome = Box::pin(remember(&call, &draft, &carried.judged, outcome)).await;
        }
        let settled = settle(&call, draft, outcome, carried.follow_up).await;
        // Only now does the ledger know the outcome, which a waiting repeat must find there.
        drop(carried.repeats);
        settled
    }
}

/// Makes passes through the stages until one of them ends the call.
async fn govern<'a>(
    call: &Call<'a>,
    draft: &mut Draft,
    carried: &mut Carried<'a>,
) -> Result<Shaped, Failure> {
    loop {
        match one_pass(call, draft, carried).await {
            Ok(shaped) => return Ok(shaped),
            Err(Stop::Failed(failure)) => return Err(failure),
            Err(Stop::Reconsider) => draft.start_over(call),
        }
    }
}

async fn one_pass<'a>(
    call: &Call<'a>,
    draft: &mut Draft,
    carried: &mut Carried<'a>,
) -> Result<Shaped, Stop> {
    let answer = match admit(call, draft, carried).await? {
        Admitted::Replay(replay) => Unshaped::replayed(replay),
        Admitted::Recorded(recorded) => {
            send(call, draft.enter(Stage::Dispatch), recorded, &mut carried.follow_up).await?
        }
    };
    Ok(shape(call, draft.enter(Stage::Shape), answer).await?)
}

/// The stages up to `dispatch`, which are all that a client's own tool gets before it runs.
async fn admit<'a>(
    call: &Call<'a>,
    draft: &mut Draft,
    carried: &mut Carried<'a>,
) -> Result<Admitted<'a>, Stop> {
    let resolved = resolve(call, draft.enter(Stage::Resolve)).await?;
    let rewrite = carried.rewrites.in_force(&resolved.pass().config);
    let room = room_for_trees(call, rewrite).await?;
    let valid = validate(call, draft.enter(Stage::Validate), resolved, rewrite)?;
    carried.judged.outbound = Some(Arc::clone(valid.outbound()));
    let authorized =
        authorize(call, draft.enter(Stage::Authorize), valid, &mut carried.rewrites).await?;
    if let Some(_room) = room {
        authorized.outbound().hash_ahead();
    }
    carried.judged.is_unsteered = authorized.is_unsteered();
    carried.judged.is_guess = authorized.assessment().is_guess;
    // `repeats` and `approve` enter the record only where they have something to do.
    let original = match repeats(call, draft, authorized, &mut carried.repeats).await? {
        Checked::Replay(replay) => return Ok(Admitted::Replay(replay)),
        Checked::Original(original) => original,
    };
    if original.authorized().needs_approval() {
        Box::pin(limit::look_ahead(call, draft, original.authorized())).await?;
    }
    let approved = approve(call, draft, original, &mut carried.approval).await?;
    let queued = &mut carried.queued;
    let guard = &mut carried.repeats;
    let reserved = limit(call, draft.enter(Stage::Limit), approved, queued, guard).await?;
    let recorded = record(call, draft.enter(Stage::Record), reserved, guard).await?;
    Ok(Admitted::Recorded(recorded))
}

/// Gets an answer from the call's own tool, or else from a fallback. It cannot start a new pass,
/// as the call is on record by now.
async fn send(
    call: &Call<'_>,
    draft: &mut Draft,
    recorded: Recorded<'_>,
    follow_up: &mut FollowUp,
) -> Result<Unshaped, Failure> {
    let Dispatched { outcome, late } = {
        let answer = pin!(dispatch(call, draft, &recorded));
        listed_if_slow(call, recorded.authorized().outbound(), answer).await
    };
    follow_up.late = late;
    // Its permits may be the ones that a fallback needs.
    let Released { outbound, loops, refundable } = recorded.release().await;
    follow_up.loops = loops;
    let outcome = match outcome {
        Ok(delivered) => Ok(delivered),
        Err(failure) => Err(Box::pin(check_failure(call, draft, &outbound, failure)).await),
    };
    let answer = match outcome {
        Ok(delivered) => Ok(Unshaped::delivered(delivered)),
        Err(failure) if failure.may_switch && outbound.resolved().has_fallback() => {
            fallback::try_each(call, draft, outbound, failure, &mut follow_up.late).await
        }
        Err(failure) => Err(failure),
    };
    if !draft.entry.detail.may_have_acted() {
        Box::pin(refundable.give_back_unused(call, &draft.entry.detail)).await;
    }
    answer
}
