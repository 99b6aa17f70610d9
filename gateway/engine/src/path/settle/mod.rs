//! Every call ends here, however far it got: one ledger entry, one log line, one trace, one reply.
//!
//! A write's last entry is on disk before its caller is answered. So a caller who has seen the
//! answer never finds the call `uncertain` after a crash.

mod late;
mod observe;
mod reply;

use serde_json::json;
use toolgate_core::{AttemptOutcome, CallRecord, CallState, Code, Event, Stage, cpu_bound};
use toolgate_output::shorten_json;
use toolgate_wire::Method;
use toolgate_wire::text::excerpt;

use crate::call::{Call, Draft, Failure, Presentation, Reply, Settled};
use crate::path::dispatch::LateAttempt;
use crate::path::limit::LoopWatch;
use crate::path::shape::{Inspector, Shaped};

/// An upstream's words can be of any length.
const MAX_MESSAGE_BYTES: usize = 6000;
/// A refused call keeps the shape of its arguments, within about this much.
const MAX_REFUSED_ARGUMENT_BYTES: usize = 4 << 10;

/// What earlier stages have left to be done once the call's outcome is known.
#[derive(Default)]
pub struct FollowUp {
    pub loops: LoopWatch,
    pub late: Option<Box<LateAttempt>>,
}

pub async fn settle(
    call: &Call<'_>,
    mut draft: Draft,
    outcome: Result<Shaped, Failure>,
    follow_up: FollowUp,
) -> Settled {
    note_outcome(call, &mut draft, &outcome);
    let succeeded = outcome.as_ref().is_ok_and(|shaped| shaped.error().is_none());
    let is_question =
        matches!(&outcome, Err(Failure { presentation: Presentation::Question(_), .. }));
    let reply = match outcome {
        Ok(shaped) => Reply::Result(shaped.into_result()),
        Err(failure) => Box::pin(reply::explain(call, &draft, &failure)).await,
    };
    let entry = &mut draft.entry;
    if let Reply::Result(result) = &reply
        && is_final_for_its_key(entry)
    {
        entry.result = Some(result.clone());
    }
    let settled = Settled {
        id: entry.id.clone(),
        state: entry.state,
        code: entry.code,
        output_problem: entry.detail.output_problem.clone(),
        awaits_approval: awaits_approval(entry),
        is_replay: entry.detail.replay_of.is_some(),
        succeeded,
        reply,
    };
    if is_question {
        note_question(call, draft);
    } else {
        finish(call, draft, Some(&settled.reply), follow_up).await;
    }
    settled
}

/// A modern client is asked by an answer, and repeats its call with what the user has said. That
/// repeat is the call's one entry. The question is an event, so that it shows if none follows.
fn note_question(call: &Call<'_>, mut draft: Draft) {
    draft.scrub(draft.capture_level(call));
    if !make_room_for_refusal(call, &mut draft.entry) {
        return;
    }
    let CallRecord { principal, run, tool, arguments, detail, .. } = draft.entry;
    let question = json!({
        "approval": detail.approval.map(|request| request.id),
        "principal": principal,
        "run": run,
        "tool": tool,
        "arguments": arguments,
        "reason": detail.reason,
    });
    call.store().append_event(Event::now("asked", question));
}

/// For a fallback, whose outcome goes to another call and not to a client.
pub async fn settle_fallback(
    call: &Call<'_>,
    mut draft: Draft,
    outcome: &Result<Shaped, Failure>,
    follow_up: FollowUp,
) {
    note_outcome(call, &mut draft, outcome);
    finish(call, draft, None, follow_up).await;
}

fn note_outcome(call: &Call<'_>, draft: &mut Draft, outcome: &Result<Shaped, Failure>) {
    match outcome.as_ref().map(Shaped::error) {
        Ok(None) => draft.entry.state = CallState::Succeeded,
        Ok(Some(words)) => {
            note_failure(call, draft, &Failure::failed(Stage::Dispatch, Code::ToolError, words));
        }
        Err(failure) => note_failure(call, draft, failure),
    }
    draft.entry.detail.duration_us = Some(draft.elapsed_us());
}

fn note_failure(call: &Call<'_>, draft: &mut Draft, failure: &Failure) {
    let message = draft.redact_words(call, &failure.message);
    if failure.code == Some(Code::LedgerUnavailable) {
        call.engine.note_store_fault(message.clone());
    }
    let entry = &mut draft.entry;
    entry.state = failure.state;
    entry.code = failure.code;
    entry.detail.stage = Some(failure.stage);
    entry.detail.message = Some(excerpt(&message, MAX_MESSAGE_BYTES).into_owned());
}

/// Whether the same idempotency key is to get this reply again. That holds for whatever the
/// upstream has answered, an error too, unless the tool is safe to try again.
fn is_final_for_its_key(entry: &CallRecord) -> bool {
    let detail = &entry.detail;
    if detail.idempotency_key.is_none() || !detail.has_attempt(AttemptOutcome::Answered) {
        return false;
    }
    let is_tools_answer = entry.code == Some(Code::ToolError) || detail.result_hash.is_some();
    match entry.state {
        CallState::Succeeded => true,
        CallState::Failed => is_tools_answer && !detail.safe_to_repeat,
        _ => false,
    }
}

fn awaits_approval(entry: &CallRecord) -> bool {
    let is_open = entry.detail.approval.as_ref().is_some_and(|used| used.decided_by.is_none());
    entry.code == Some(Code::ApprovalRequired) || (entry.state == CallState::Cancelled && is_open)
}

async fn finish(call: &Call<'_>, mut draft: Draft, reply: Option<&Reply>, follow_up: FollowUp) {
    let FollowUp { loops, late } = follow_up;
    crate::files::settle(call, &mut draft).await;
    if !loops.is_empty() {
        Box::pin(loops.report(call.store(), &draft.entry)).await;
    }
    draft.scrub(draft.capture_level(call));
    let has_room = got_anywhere(&draft.entry) || make_room_for_refusal(call, &mut draft.entry);
    observe::report(call, &mut draft, reply);
    if !has_room {
        return;
    }
    log(&draft.entry);
    let late = late.filter(|_| draft.entry.state == CallState::Uncertain);
    let inspector =
        late.as_ref().map(|late| Inspector::for_late_answer(call, &draft, &late.outbound));
    let is_in_history = is_in_history(call, &draft);
    write(call, draft.entry, is_in_history).await;
    if let Some((late, inspector)) = late.zip(inspector) {
        late::listen(call, late, inspector);
    }
}

/// Whether a condition may read the call's entry. The poll that finds a task completed counts too.
fn is_in_history(call: &Call<'_>, draft: &Draft) -> bool {
    let is_named = draft.tool.as_ref().is_some_and(|tool| tool.policy.is_in_history);
    let is_read_poll = call.method == Method::GetTask
        && call.engine.snapshot().config.policies.policy.history_patterns().next().is_some();
    draft.entry.state == CallState::Succeeded && (is_named || is_read_poll)
}

/// Whether the store has admitted the call, or the gateway has answered it itself.
fn got_anywhere(entry: &CallRecord) -> bool {
    was_admitted(entry) || entry.state == CallState::Succeeded
}

fn was_admitted(entry: &CallRecord) -> bool {
    entry.step.is_some() || !entry.detail.attempts.is_empty()
}

/// Shortens the entry of a call that got nowhere, and says whether its principal has room for it.
fn make_room_for_refusal(call: &Call<'_>, entry: &mut CallRecord) -> bool {
    if let Some(json) = &mut entry.arguments
        && json.len() > MAX_REFUSED_ARGUMENT_BYTES
    {
        *json = cpu_bound(json.len(), || shorten_json(json.trim(), MAX_REFUSED_ARGUMENT_BYTES));
    }
    // An overloaded or broken upstream is not the caller's doing.
    let is_overload = entry.detail.stage == Some(Stage::Limit) && entry.detail.limit.is_none();
    is_overload || call.engine.refusals.has_room(&entry.principal, entry.weight())
}

fn log(entry: &CallRecord) {
    let CallRecord { id: call_id, run, tool, state, detail, .. } = entry;
    let code = entry.code.map(Code::as_str);
    let error = detail.message.as_deref();
    let ms = detail.duration_us.map(|us| us as f64 / 1000.0);
    if matches!(state, CallState::Failed | CallState::Uncertain) {
        tracing::warn!(tool, code, ms, call_id, run, error, "call {}", state.as_str());
    } else {
        tracing::info!(tool, code, ms, call_id, run, error, "call {}", state.as_str());
    }
}

async fn write(call: &Call<'_>, entry: CallRecord, is_in_history: bool) {
    let store = call.store();
    // The next event of a client's hooks may look for the entry, and from another process.
    let must_be_on_disk = entry.step.is_some() || call.hook.is_some() || is_in_history;
    if must_be_on_disk && store.outage().is_none() {
        // If this fails the entry stays queued, and the caller is still owed its answer.
        let _ = Box::pin(store.commit(entry)).await;
    } else if was_admitted(&entry) {
        store.append(entry);
    } else {
        let call_id = entry.id.clone();
        let run = entry.run.clone();
        if let Err(cause) = Box::pin(store.append_unadmitted(entry)).await {
            tracing::error!(call_id, run, "a call that was never sent goes unrecorded: {cause}");
        }
    }
}
