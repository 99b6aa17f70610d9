//! A call that was `started` when its process died may or may not have happened.

use toolgate_core::{CallRecord, CallState, Code, Stage};
use toolgate_policy::Effect;

const MESSAGE: &str = "The gateway stopped before it learned the outcome.";

/// The entry that ends a dead process's open call, given the call's `latest` one. `None` if the
/// call has ended or been pruned, so that only its row of `open_calls` is left to remove.
pub fn end_orphan(latest: Option<CallRecord>) -> Option<CallRecord> {
    let mut call = latest.filter(|call| call.state == CallState::Started)?;
    // A read is `started` only for the sake of its idempotency key.
    if call.detail.effect == Some(Effect::Read) {
        call.state = CallState::Failed;
        call.code = Some(Code::UpstreamUnavailable);
    } else {
        call.state = CallState::Uncertain;
        call.code = Some(Code::OutcomeUncertain);
    }
    call.detail.stage = Some(Stage::Dispatch);
    call.detail.message = Some(MESSAGE.into());
    let state = call.state.as_str();
    tracing::warn!(call_id = call.id, run = call.run, tool = call.tool, "{state}: {MESSAGE}");
    Some(call)
}
