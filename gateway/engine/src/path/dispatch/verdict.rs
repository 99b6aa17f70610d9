//! What the attempts on one upstream come to: above all, whether the world may have changed.

use std::sync::Arc;

use toolgate_adapter::{ErrorKind, SendOutcome, UpstreamError};
use toolgate_core::{Attempt, AttemptOutcome, Code, Stage};
use toolgate_policy::Effect;
use toolgate_wire::json::Object;
use toolgate_wire::result::ToolResult;
use toolgate_wire::rpc::{GATEWAY_ERROR, INTERNAL_ERROR, MISSING_CAPABILITY, RpcError};
use toolgate_wire::{ClientCapabilities, Era, Method};

use super::attempt::{Ending, GaveUp};
use super::clearance::Veto;
use super::{Delivered, Route, Screen};
use crate::call::{Call, Failure, Presentation, rounded_up, sentence};
use crate::path::resolve::{schema_changed, unavailable};

const MAX_DATA_BYTES: usize = 4096;

/// Whether the answer blames the server and not the call, so that another try may do better.
pub fn is_passing_error(ending: &Ending) -> bool {
    ending.transient.is_some()
        || matches!(&ending.outcome, SendOutcome::Answered(Err(e)) if e.code == INTERNAL_ERROR)
}

/// Whether the tool may have run without the last attempt's ending telling how that went.
fn may_have_run_unseen(attempts: &[Attempt]) -> bool {
    let mut outcomes = attempts.iter().map(|attempt| attempt.outcome);
    match attempts.last().map(|last| last.outcome) {
        Some(AttemptOutcome::Answered) => outcomes.any(|one| one == AttemptOutcome::Unknown),
        // An error that was worth a retry may have come halfway through the tool's work.
        _ => outcomes.any(AttemptOutcome::may_have_acted),
    }
}

/// `ending` is that of the last of `attempts`.
pub fn conclude(
    route: &Route<'_>,
    ending: Ending,
    attempts: &[Attempt],
) -> Result<Delivered, Failure> {
    let may_have_run = may_have_run_unseen(attempts);
    let behaviour = route.outbound.tool().behaviour;
    let is_read = behaviour.effect == Effect::Read;
    let is_in_doubt = may_have_run && !is_read;
    if !is_in_doubt && let Some(failure) = not_the_upstreams_doing(route, &ending) {
        return Err(failure);
    }
    let may_switch = is_read && is_passing_error(&ending);
    let has_next = route.outbound.resolved().has_fallback() || route.call.fallback.is_some();
    let asked_pause = ending.cause().and_then(|cause| cause.retry_after);
    let words = sentence(ending.words().unwrap_or_default());

    let mut failure = match ending.outcome {
        // "Not found" from a second delete does not show that the first did nothing.
        SendOutcome::Answered(Ok(result)) if is_in_doubt && error_in(&result).is_some() => {
            let words = sentence(error_in(&result).unwrap_or_default());
            let what = format!("The tool answered a repeat with an error: {words}");
            Failure::uncertain(Stage::Dispatch, &what, behaviour)
        }
        SendOutcome::Answered(Ok(_)) if may_switch && has_next => {
            failed(Code::ToolError, format!("The tool reported: {words}")).switchable()
        }
        SendOutcome::Answered(Ok(result)) => {
            let outbound = Arc::clone(route.outbound);
            return Ok(Delivered { outbound, result, is_from_instance: route.instance.is_some() });
        }
        _ if is_in_doubt => {
            Failure::uncertain(Stage::Dispatch, &no_result(route, &words), behaviour)
        }
        SendOutcome::Answered(Err(error)) => answered_with_error(route, error, &words, may_switch),
        _ if matches!(ending.gave_up, Some(GaveUp::Timeout)) => {
            let assurance = if may_have_run { "" } else { " Nothing was sent." };
            failed(Code::ToolTimeout, no_result(route, &words) + assurance).switchable()
        }
        SendOutcome::NotSent(cause) | SendOutcome::Refused(cause) if !may_have_run => {
            unavailable(Stage::Dispatch, route.outbound.resolved().upstream(), &cause)
        }
        SendOutcome::NotSent(cause) | SendOutcome::Refused(cause) | SendOutcome::Unknown(cause) => {
            read_without_result(&cause, no_result(route, &words))
        }
    };
    if let Some(pause) = asked_pause {
        failure.message += &format!(" It asks for a pause of {}.", rounded_up(pause));
    }
    failure.message.extend(history(attempts));
    Err(failure)
}

/// The failure of a call that its arguments, its caller or an operator stopped.
fn not_the_upstreams_doing(route: &Route<'_>, ending: &Ending) -> Option<Failure> {
    let refused = |code, message| Failure::refused(Stage::Dispatch, code, message);
    match &ending.outcome {
        SendOutcome::Answered(_) => return None,
        SendOutcome::NotSent(cause) if cause.kind == ErrorKind::Arguments => {
            let message = format!("{} Nothing was sent.", sentence(&cause.message));
            return Some(refused(Code::ArgsInvalid, message));
        }
        SendOutcome::NotSent(cause) | SendOutcome::Refused(cause)
            if cause.kind == ErrorKind::NotConnected =>
        {
            let Call { engine, identity, .. } = route.call;
            let namespace = &route.outbound.resolved().namespace().name;
            let cause = format!("did not take your account: {cause}");
            return Some(engine.account_required(Stage::Dispatch, identity, namespace, cause));
        }
        _ => {}
    }
    Some(match ending.gave_up? {
        GaveUp::Timeout => return None,
        GaveUp::Interrupt(interrupt) => interrupt.at(Stage::Dispatch),
        GaveUp::Changed => {
            differs_for_caller(route).unwrap_or_else(|| schema_changed(Stage::Dispatch))
        }
        GaveUp::Vetoed(veto @ Veto::Unknown) => {
            Failure::store_unavailable(Stage::Dispatch, veto.clause())
        }
        GaveUp::Vetoed(veto @ Veto::Suspended) => {
            let message = format!("The call is denied: {}. Nothing was sent.", veto.clause());
            refused(Code::PolicyDenied, message)
        }
    })
}

/// For a tool that is not as pinned on a connection with the caller's own credentials. A review of
/// the pins would not show that, as it lists in the gateway's name.
fn differs_for_caller(route: &Route<'_>) -> Option<Failure> {
    let principal = &route.delegation?.principal;
    let live = route.instance?.live_now()?;
    let name = &route.outbound.resolved().namespace().name;
    let tool = route.outbound.tool_name();
    tracing::warn!(
        principal,
        tool,
        "this caller's own connection does not list the tool as pinned"
    );
    let message = if live.listing.listing.items.contains_key(&route.outbound.tool().item) {
        format!(
            "Upstream {name} defines this tool otherwise for you than it is pinned, so it is \
             withheld. Nothing was sent. Tell the user that an operator can look at `toolgate lock \
             diff`. If that shows no change, the server words it for each user, which `on_drift = \
             \"pinned\"` allows."
        )
    } else {
        format!("Upstream {name} does not offer this tool to you. Nothing was sent.")
    };
    Some(Failure::refused(Stage::Dispatch, Code::SchemaChanged, message))
}

/// The text of a result that reports an error.
fn error_in(result: &str) -> Option<String> {
    ToolResult::parse(result).ok().filter(ToolResult::is_error).map(|result| result.text())
}

fn no_result(route: &Route<'_>, words: &str) -> String {
    let name = &route.outbound.resolved().upstream().namespace.name;
    format!("Upstream {name} gave no result: {words}")
}

fn read_without_result(cause: &UpstreamError, message: String) -> Failure {
    match cause.kind {
        ErrorKind::TooLarge => failed(Code::OutputTooLarge, message),
        ErrorKind::Malformed => failed(Code::OutputInvalid, message).switchable(),
        _ => failed(Code::UpstreamUnavailable, message).switchable(),
    }
}

fn answered_with_error(
    route: &Route<'_>,
    error: RpcError,
    words: &str,
    may_switch: bool,
) -> Failure {
    // The server has handed back the gateway's own answer to one of its questions.
    if error.code == GATEWAY_ERROR {
        let message = format!("The call did not finish. {}", sentence(error.message));
        return failed(Code::ToolError, message);
    }
    let failure = failed(Code::ToolError, format!("The upstream answered with {words}"));
    Failure { may_switch, presentation: presentation_of(route, error), ..failure }
}

/// A tool's error is put as a result, for the model to read, unless it is the client that must act.
fn presentation_of(route: &Route<'_>, error: RpcError) -> Presentation {
    let call = route.call;
    let data = error.data.as_deref().filter(|data| data.len() <= MAX_DATA_BYTES);
    let required = data.and_then(|data| Object::parse(data).ok()?.object("requiredCapabilities"));
    let is_for_client = match error.code {
        MISSING_CAPABILITY => {
            call.era == Era::Modern
                && required
                    .is_some_and(|all| !call.relay.abilities.has(ClientCapabilities::read(&all)))
        }
        _ => call.method != Method::CallTool,
    };
    if !is_for_client {
        return Presentation::Message;
    }
    let data = data.map(|data| Screen::of(route).redact(data));
    Presentation::Error(Box::new(RpcError { data, ..error }))
}

/// How often the call was tried, with the words of earlier attempts that differ from the last's.
fn history(attempts: &[Attempt]) -> Option<String> {
    let (last, earlier @ [_, ..]) = attempts.split_last()? else { return None };
    let mut others: Vec<_> = earlier
        .iter()
        .filter(|attempt| attempt.error != last.error)
        .filter_map(|attempt| attempt.error.as_deref())
        .collect();
    others.dedup();
    let mut history = format!(" It was tried {} times.", attempts.len());
    if !others.is_empty() {
        history += &format!(" Earlier: {}", sentence(others.join("; then ")));
    }
    Some(history)
}

fn failed(code: Code, message: String) -> Failure {
    Failure::failed(Stage::Dispatch, code, message)
}
