//! What the attempts on one upstream come to: above all, whether the world may have changed.

use toolgate_adapter::{ErrorKind, SendOutcome};
use toolgate_catalog::Tool;
use toolgate_core::Attempt;
use toolgate_policy::Effect;
use toolgate_wire::json::Object;
use toolgate_wire::result::ToolResult;
use toolgate_wire::rpc::{GATEWAY_ERROR, INTERNAL_ERROR, MISSING_CAPABILITY, RpcError};
use toolgate_wire::{Abilities, Era, Method};

use super::attempt::{Ending, GaveUp};
use super::clearance::Veto;
use super::{Answer, Screen};
use crate::failure::{Code, Ends, Failure, Shown, Stage, rounded_up, sentence};
use crate::path::resolve::{schema_changed, unavailable};
use crate::path::validate::Valid;
use crate::path::{Call, Origin};

const MAX_DATA_BYTES: usize = 4096;

/// An answer that blames the server and not the call, so that another try may do better.
pub fn is_passing_error(ending: &Ending) -> bool {
    ending.transient.is_some()
        || matches!(&ending.outcome, SendOutcome::Answered(Err(error)) if error.code == INTERNAL_ERROR)
}

pub fn conclude(
    call: &Call<'_>,
    valid: &Valid,
    ending: Ending,
    may_have_run: bool,
) -> Result<Answer, Failure> {
    let (tool, upstream) = (valid.resolved().tool(), valid.resolved().upstream());
    let (behaviour, stage) = (tool.behaviour, Stage::Dispatch);
    let (is_read, words) =
        (behaviour.effect == Effect::Read, sentence(ending.words().unwrap_or_default()));
    let (is_in_doubt, may_switch) =
        (may_have_run && !is_read, is_read && is_passing_error(&ending));
    let has_next = call.has_fallback(tool) || matches!(call.origin, Origin::Fallback(_));
    let no_result = || format!("Upstream {} gave no result: {words}", upstream.namespace.name);
    let wait = ending.cause().and_then(|cause| cause.retry_after);

    let mut failure = match (ending.outcome, ending.gave_up) {
        // "Not found" from a second delete does not show that the first did nothing.
        (SendOutcome::Answered(Ok(result)), _)
            if is_in_doubt && ToolResult::parse(&result).is_ok_and(|result| result.is_error()) =>
        {
            let words = ToolResult::parse(&result).map(|result| result.text()).unwrap_or_default();
            stage.is_uncertain(
                &format!("The tool answered a repeat with an error: {}", sentence(words)),
                behaviour,
            )
        }
        (SendOutcome::Answered(Ok(_)), _) if may_switch && has_next => {
            stage.fails(Code::ToolError, format!("The tool reported: {words}")).switchable()
        }
        (SendOutcome::Answered(Ok(result)), _) => {
            return Ok(Answer { result, tool: std::sync::Arc::clone(tool) });
        }
        _ if is_in_doubt => stage.is_uncertain(&no_result(), behaviour),
        (SendOutcome::Answered(Err(error)), _) if error.code == GATEWAY_ERROR => stage.fails(
            Code::ToolError,
            format!("The call did not finish. {}", sentence(error.message)),
        ),
        (SendOutcome::Answered(Err(error)), _) => Failure {
            may_switch,
            shown: shown(call, tool, error),
            ..stage.fails(Code::ToolError, format!("The upstream answered with {words}"))
        },
        (SendOutcome::NotSent(cause), _) if cause.kind == ErrorKind::Arguments => {
            return Err(stage.refuses(Code::ArgsInvalid, format!("{words} Nothing was sent.")));
        }
        (_, Some(GaveUp::Interrupt(interrupt))) => return Err(interrupt.at(stage)),
        (_, Some(GaveUp::Vetoed(veto @ Veto::Unknown))) => {
            return Err(stage.lacks_state(veto.clause()));
        }
        (_, Some(GaveUp::Vetoed(veto))) => {
            let message = format!("The call is denied: {}. Nothing was sent.", veto.clause());
            return Err(stage.refuses(Code::PolicyDenied, message));
        }
        (_, Some(GaveUp::Changed)) => return Err(schema_changed(stage)),
        (SendOutcome::Unknown(_), Some(GaveUp::Timeout)) => {
            stage.fails(Code::ToolTimeout, no_result()).switchable()
        }
        (_, Some(GaveUp::Timeout)) => stage
            .fails(
                Code::ToolTimeout,
                no_result() + if may_have_run { "" } else { " Nothing was sent." },
            )
            .switchable(),
        (SendOutcome::NotSent(cause) | SendOutcome::Refused(cause), None) if !may_have_run => {
            unavailable(stage, upstream, &cause)
        }
        (
            SendOutcome::NotSent(cause) | SendOutcome::Refused(cause) | SendOutcome::Unknown(cause),
            None,
        ) => match cause.kind {
            ErrorKind::TooLarge => stage.fails(Code::OutputTooLarge, no_result()),
            ErrorKind::Malformed => stage.fails(Code::OutputInvalid, no_result()).switchable(),
            _ => stage.fails(Code::UpstreamUnavailable, no_result()).switchable(),
        },
    };
    failure
        .message
        .extend(wait.map(|wait| format!(" It asks for a pause of {}.", rounded_up(wait))));
    failure.message.extend(history(&call.entry.detail.attempts));
    Err(failure)
}

/// A tool's error is put as a result, for the model to read, unless it is the client that must act.
fn shown(call: &Call<'_>, tool: &Tool, error: RpcError) -> Shown {
    let data = error.data.as_deref().filter(|data| data.len() <= MAX_DATA_BYTES);
    let required = data.and_then(|data| Object::parse(data).ok()?.object("requiredCapabilities"));
    let is_for_client = match error.code {
        MISSING_CAPABILITY => {
            call.era == Era::Modern
                && required.is_some_and(|all| !call.relay.abilities.has(Abilities::read(&all)))
        }
        _ => tool.method != Method::CallTool,
    };
    if !is_for_client {
        return Shown::Message;
    }
    Shown::Error(Box::new(RpcError {
        data: data.map(|data| Screen::new(call, tool).redact(data)),
        ..error
    }))
}

/// The words of earlier attempts, where they differ from the last one's.
fn history(attempts: &[Attempt]) -> Option<String> {
    let (last, earlier @ [_, ..]) = attempts.split_last()? else { return None };
    let mut others: Vec<_> = earlier
        .iter()
        .filter(|attempt| attempt.error != last.error)
        .filter_map(|attempt| attempt.error.as_deref())
        .collect();
    others.dedup();
    let before = if others.is_empty() {
        String::new()
    } else {
        format!(" Earlier: {}", sentence(others.join("; then ")))
    };
    Some(format!(" It was tried {} times.{before}", attempts.len()))
}
