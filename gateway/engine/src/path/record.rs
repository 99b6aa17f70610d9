//! No call goes out unless the ledger is working, and none that can change something goes out
//! before it is on disk. A read gets its one entry when it settles.

use super::limit::Admitted;
use super::validate::Valid;
use super::{Call, handoff, repeats};
use crate::failure::{Failure, Stage, Stop};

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
    admitted: Admitted<'a>,
) -> Result<Recorded<'a>, Stop> {
    let (ledger, valid) = (&call.engine.store.ledger, admitted.authorized().valid());
    let unrecordable = |cause| Stage::Record.lacks_state(cause);
    ledger.admit().await.map_err(unrecordable)?;
    if let Some(likeness) = repeats::likeness(call, valid) {
        let mut started = call.entry.clone();
        started.detail.call_hash = Some(likeness.call_hash.clone());
        started.detail.idempotency_key.clone_from(&likeness.key);
        started.detail.safe_to_repeat = valid.resolved().tool().behaviour.safe_to_repeat;
        started.detail.compensation = handoff::compensation(
            valid.resolved().tool(),
            valid.arguments(),
            None,
            &call.engine.secrets,
        );
        let detail = started.detail.clone();
        let Some(step) = ledger.start(started, likeness).await.map_err(unrecordable)? else {
            call.has_precedent = true;
            return Err(Stop::Reconsider);
        };
        // The `started` entry has the arguments.
        (call.entry.step, call.entry.detail, call.entry.arguments) = (Some(step), detail, None);
    }
    Ok(Recorded(admitted))
}
