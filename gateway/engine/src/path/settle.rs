//! Every call ends here, however far it got: one ledger entry, one log line, one trace, one reply.

use toolgate_core::{CallState, cpu_bound};
use toolgate_output::{fit_text, shorten_json};
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::result::tool_error;
use toolgate_wire::rpc::{
    GATEWAY_ERROR, INVALID_PARAMS, INVALID_REQUEST, MISSING_CAPABILITY, PARSE_ERROR,
    RESOURCE_NOT_FOUND, RpcError,
};
use toolgate_wire::text::excerpt;
use toolgate_wire::{Era, Method};

use super::shape::{Shaped, aside};
use super::{Call, Reply, Settled, capture, observe};
use crate::failure::{Code, Ends, Failure, Shown, Stage};
use crate::refusals::MAX_REFUSED_ARGUMENT_BYTES;

/// An upstream's words can be of any length.
const MAX_MESSAGE_BYTES: usize = 6000;
/// For `CODE:TOOL:call_id=ID`.
const PREFIX_TOKENS: usize = 50;
const MIN_MESSAGE_TOKENS: usize = 100;

pub(super) async fn settle(mut call: Box<Call<'_>>, outcome: Result<Shaped, Failure>) -> Settled {
    conclude(&mut call, &outcome);
    let (took_effect, succeeded) = (
        call.entry.state == CallState::Succeeded,
        matches!(outcome, Ok(Shaped { error: None, .. })),
    );
    let reply = match outcome {
        Ok(Shaped { result, .. }) => Reply::Result(result),
        Err(failure) => explain(&call, &failure, within_budget(&call).await),
    };
    // Whatever the upstream has answered is what the same key gets again, an error too.
    let has_run = call
        .entry
        .detail
        .attempts
        .iter()
        .any(|attempt| attempt.outcome == toolgate_core::AttemptOutcome::Answered);
    let is_answer = call.entry.code == Some(Code::ToolError);
    let is_final = took_effect
        || (call.entry.state == CallState::Failed
            && !call.entry.detail.safe_to_repeat
            && (is_answer || call.entry.detail.result_hash.is_some()));
    if let Reply::Result(result) = &reply
        && call.entry.detail.idempotency_key.is_some()
        && has_run
        && is_final
    {
        call.entry.result = Some(result.clone());
    }
    let toolgate_core::CallRecord { id, state, code, detail, .. } = &call.entry;
    let awaits_approval = *code == Some(Code::ApprovalRequired)
        || (*state == CallState::Cancelled
            && detail.approval.as_ref().is_some_and(|request| request.decided_by.is_none()));
    let settled = Settled {
        id: id.clone(),
        state: *state,
        code: *code,
        output_problem: detail.output_problem.clone(),
        awaits_approval,
        is_replay: detail.replay_of.is_some(),
        succeeded,
        reply,
    };
    write(call, Some(&settled.reply)).await;
    settled
}

/// For a fallback, whose outcome goes to another call and not to a client.
pub(super) async fn close(mut call: Box<Call<'_>>, outcome: &Result<Shaped, Failure>) {
    conclude(&mut call, outcome);
    write(call, None).await;
}

fn conclude(call: &mut Call<'_>, outcome: &Result<Shaped, Failure>) {
    match outcome {
        Ok(Shaped { error: None, .. }) => call.entry.state = CallState::Succeeded,
        Ok(Shaped { error: Some(words), .. }) => {
            note(call, &Stage::Dispatch.fails(Code::ToolError, words))
        }
        Err(failure) => note(call, failure),
    }
    call.entry.detail.duration_us = Some(call.elapsed_us());
}

fn note(call: &mut Call<'_>, failure: &Failure) {
    let message = capture::redact_words(call, &failure.message);
    if failure.code == Some(Code::LedgerUnavailable) {
        call.engine.note_store_fault(message.clone());
    }
    call.entry.state = failure.state;
    call.entry.code = failure.code;
    call.entry.detail.stage = Some(failure.stage);
    call.entry.detail.message = Some(excerpt(&message, MAX_MESSAGE_BYTES).into_owned());
}

/// An upstream's words are output like any other. What the gateway says of its own accord is short, and stays whole.
async fn within_budget(call: &Call<'_>) -> String {
    let (message, mut budget) =
        (call.entry.detail.message.clone().unwrap_or_default(), call.shaping.budget);
    budget.tokens = budget.tokens.saturating_sub(PREFIX_TOKENS).max(MIN_MESSAGE_TOKENS);
    budget.bytes = budget.bytes.saturating_sub(4 * PREFIX_TOKENS).max(4 * MIN_MESSAGE_TOKENS);
    if budget.plainly_holds(message.len()) || call.entry.detail.attempts.is_empty() {
        return message;
    }
    aside(move || fit_text(&message, &budget)).await.unwrap_or_default()
}

fn explain(call: &Call<'_>, failure: &Failure, message: String) -> Reply {
    let entry = &call.entry;
    let (id, name) = (&entry.id, entry.detail.called_as.as_ref().unwrap_or(&entry.tool));

    if let Shown::Question(result) = &failure.shown {
        return Reply::Result(result.clone());
    }
    let (method, subject) = (call.params.method, call.engine.secrets.redact(&call.params.name));
    let not_found = |message| RpcError {
        data: Some(ObjectWriter::default().string("uri", &subject).finish()),
        ..RpcError::new(
            if call.era == Era::Modern { INVALID_PARAMS } else { RESOURCE_NOT_FOUND },
            message,
        )
    };
    if matches!(failure.shown, Shown::UnknownTool) {
        let what = match method {
            Method::CallTool if name.is_empty() => message,
            Method::CallTool => format!("Unknown tool: {name}"),
            Method::GetPrompt => format!("Unknown prompt: {name}"),
            Method::ReadResource => {
                return Reply::Error(not_found(format!("Resource not found (call_id={id})")));
            }
            Method::Complete => "Unknown prompt or resource template".to_owned(),
            Method::GetTask | Method::UpdateTask | Method::CancelTask => "Unknown task".to_owned(),
        };
        return Reply::Error(RpcError::new(INVALID_PARAMS, format!("{what} (call_id={id})")));
    }
    let Some(code) = failure.code.filter(|_| !call.cancel.is_cancelled()) else {
        return Reply::None;
    };
    let text = format!("{}:{name}:call_id={id} {message}", code.as_str());
    Reply::Error(match &failure.shown {
        Shown::Error(error) => match error.code {
            INVALID_PARAMS | RESOURCE_NOT_FOUND
                if method == Method::ReadResource && code == Code::ToolError =>
            {
                not_found(text)
            }
            // These are about the upstream's own hop, or of another era.
            -32099..=-32000 | PARSE_ERROR | INVALID_REQUEST if error.code != MISSING_CAPABILITY => {
                RpcError::new(GATEWAY_ERROR, text)
            }
            _ => RpcError { message: text, ..(**error).clone() },
        },
        _ if method == Method::CallTool => return Reply::Result(tool_error(&text, call.era)),
        _ => RpcError::new(
            if code == Code::ArgsInvalid { INVALID_PARAMS } else { GATEWAY_ERROR },
            text,
        ),
    })
}

fn log(entry: &toolgate_core::CallRecord) {
    let toolgate_core::CallRecord { id: call_id, run, tool, state, code, detail, .. } = entry;
    let (code, error) = (code.map(Code::as_str), detail.message.as_deref());
    let ms = detail.duration_us.map(|us| us as f64 / 1000.0);
    if matches!(state, CallState::Failed | CallState::Uncertain) {
        tracing::warn!(tool, code, ms, call_id, run, error, "call {}", state.as_str());
    } else {
        tracing::info!(tool, code, ms, call_id, run, error, "call {}", state.as_str());
    }
}

/// Shortens the entry of a call that got nowhere, and says whether there is room for it. Any other always fits.
fn fits_among_refusals(call: &mut Call<'_>) -> bool {
    let entry = &mut call.entry;
    if entry.step.is_some()
        || !entry.detail.attempts.is_empty()
        || entry.state == CallState::Succeeded
    {
        return true;
    }
    if let Some(json) =
        entry.arguments.as_mut().filter(|json| json.len() > MAX_REFUSED_ARGUMENT_BYTES)
    {
        *json = cpu_bound(json.len(), || shorten_json(json.trim(), MAX_REFUSED_ARGUMENT_BYTES));
    }
    // An overloaded or broken upstream is not the caller's doing.
    let is_overload = entry.detail.stage == Some(Stage::Limit) && entry.detail.limit.is_none();
    is_overload || call.engine.refusals.has_room(&entry.principal, entry.weight())
}

async fn write(mut call: Box<Call<'_>>, reply: Option<&Reply>) {
    if !call.watchers.is_empty() {
        Box::pin(super::limit::report_outcome(&mut call)).await;
    }
    let level = capture::level(&call);
    capture::scrub(&mut call.entry, level, &call.shaping);
    let is_recorded = fits_among_refusals(&mut call);
    observe::report(&mut call, reply);
    if !is_recorded {
        return;
    }
    let Call { engine, entry, late, by_key: _by_key, by_hash: _by_hash, .. } = *call;
    log(&entry);
    let (ledger, late) =
        (&engine.store.ledger, late.filter(|_| entry.state == CallState::Uncertain));
    if entry.step.is_some() && ledger.outage().is_none() {
        // A caller who has seen a write's answer should never find it `uncertain` after a crash.
        // If this fails the entry stays queued, and the answer is still owed.
        let _ = ledger.commit(entry).await;
    } else if entry.step.is_some() || !entry.detail.attempts.is_empty() {
        ledger.append(entry);
    } else {
        let (call_id, run) = (entry.id.clone(), entry.run.clone());
        if let Err(cause) = ledger.append_unadmitted(entry).await {
            tracing::error!(call_id, run, "a call that was never sent goes unrecorded: {cause}");
        }
    }
    if let Some(late) = late {
        late.listen(engine);
    }
}
