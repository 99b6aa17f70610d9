//! No call goes out unless the ledger is working, and none that can change something goes out
//! before it is on disk. A read gets its one entry when it settles.

use toolgate_store::Reservation;

use super::limit::Admitted;
use super::validate::Valid;
use super::{Call, capture, handoff, observe, repeats};
use crate::failure::{Ends, Failure, Stage, Stop};

pub(super) struct Recorded<'a>(Admitted<'a>);

impl Recorded<'_> {
    pub fn valid(&self) -> &Valid {
        self.0.authorized().valid()
    }

    pub fn take_obstacle(&mut self) -> Option<Failure> {
        self.0.take_obstacle()
    }
}

pub(super) async fn record<'a>(
    call: &mut Call<'a>,
    mut admitted: Admitted<'a>,
) -> Result<Recorded<'a>, Stop> {
    let (ledger, valid) = (&call.engine.store.ledger, admitted.authorized().valid());
    let unrecordable = |cause| Stage::Record.lacks_state(cause);
    ledger.admit().await.map_err(unrecordable)?;
    call.entry.detail.sandbox =
        valid.resolved().namespace().sandbox.as_ref().map(|profile| profile.name.clone());
    if let Some(likeness) = repeats::likeness(call, valid) {
        let tool = valid.resolved().tool();
        if !tool.behaviour.safe_to_repeat {
            repeats::wait_for_cancelled_twins(call, &likeness).await?;
        }
        let mut started = call.entry.clone();
        started.detail.call_hash = Some(likeness.call_hash.clone());
        started.detail.idempotency_key.clone_from(&likeness.key);
        started.detail.safe_to_repeat = tool.behaviour.safe_to_repeat;
        started.detail.compensation =
            handoff::compensation(tool, valid.arguments(), None, &call.engine.secrets);
        capture::scrub(&mut started, capture::level(call), &call.shaping);
        observe::note_started(call, &started);
        let detail = started.detail.clone();
        // After a crash nobody knows which tool had the call, and a fallback may not be safe to repeat.
        started.detail.safe_to_repeat &= !call.has_fallback(tool);
        let Some(step) = ledger.start(started, likeness).await.map_err(unrecordable)? else {
            call.has_precedent = true;
            return Err(Stop::Reconsider);
        };
        // The `started` entry has the arguments.
        (call.entry.step, call.entry.detail, call.entry.arguments) = (Some(step), detail, None);
    }
    admitted.keep_charges();
    call.loan.iter_mut().for_each(Reservation::keep);
    Ok(Recorded(admitted))
}
