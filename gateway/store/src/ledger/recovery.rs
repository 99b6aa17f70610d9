//! A call that was `started` when its process died may or may not have happened.

use toolgate_core::{CallState, Code, Stage};

use super::append::{Appender, close_call};
use crate::error::Outcome;

const MESSAGE: &str = "The gateway stopped before it learned the outcome.";

/// Appends an `uncertain` entry for each such call of the `dead` process.
pub fn settle_calls_of(dead: &str, mut appender: Appender<'_>) -> Outcome<()> {
    // Read only now: another process may have settled them in the meantime.
    for id in
        appender.db.column::<String>("SELECT id FROM open_calls WHERE owner = ?1", &[&dead])?
    {
        let Some(mut call) = appender.find(&id)?.filter(|call| call.state == CallState::Started)
        else {
            close_call(appender.db, &id)?;
            continue;
        };
        // A read is `started` only for the sake of its idempotency key.
        let (state, code) = match call.detail.effect {
            Some(toolgate_policy::Effect::Read) => (CallState::Failed, Code::UpstreamUnavailable),
            _ => (CallState::Uncertain, Code::OutcomeUncertain),
        };
        tracing::warn!(
            call_id = id,
            run = call.run,
            tool = call.tool,
            "{}: {MESSAGE}",
            state.as_str()
        );
        (call.state, call.code) = (state, Some(code));
        call.detail.stage = Some(Stage::Dispatch);
        call.detail.message = Some(MESSAGE.into());
        appender.append(&call, call.step.unwrap_or_default())?;
    }
    appender.finish()
}
