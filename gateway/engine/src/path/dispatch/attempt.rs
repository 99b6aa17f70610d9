//! One attempt: finds the connection, sends the call once, and notes how that ended.

use std::sync::Arc;

use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use toolgate_adapter::{ErrorKind, SendGate, SendOutcome, ToolCall, UpstreamError};
use toolgate_config::{Capture, Endpoint, Isolation};
use toolgate_core::{Attempt, CallState};
use toolgate_policy::Effect;
use toolgate_wire::call::Passthrough;
use toolgate_wire::result::ToolResult;
use toolgate_wire::text::excerpt;

use super::clearance::{SuspensionCheck, Veto};
use super::{Late, relay};
use crate::failure::{Failure, Stage};
use crate::path::capture::{self, redact_words};
use crate::path::validate::Valid;
use crate::path::{Call, Interrupt};
use crate::upstream::{Lease, Live, still_starting};

const MAX_ERROR_BYTES: usize = 2000;

/// How an attempt ended, with the gateway's own reason if it was the one to give up.
pub struct Ending {
    pub outcome: SendOutcome,
    pub gave_up: Option<GaveUp>,
    /// It provably did not run, as its connection or session turned out to be dead.
    pub was_stale: bool,
    /// The tool's own words, if it reported an error that the operator calls transient.
    pub transient: Option<String>,
}

#[derive(Clone, Copy)]
pub enum GaveUp {
    Timeout,
    Interrupt(Interrupt),
    /// The tool on the new connection is not the pinned one.
    Changed,
    Vetoed(Veto),
}

impl Ending {
    fn new(outcome: SendOutcome, gave_up: Option<GaveUp>) -> Self {
        Self { outcome, gave_up, was_stale: false, transient: None }
    }

    fn unsent(why: &str, gave_up: GaveUp) -> Self {
        Self::new(SendOutcome::NotSent(UpstreamError::unavailable(why)), Some(gave_up))
    }

    pub fn cause(&self) -> Option<&UpstreamError> {
        match &self.outcome {
            SendOutcome::NotSent(cause)
            | SendOutcome::Refused(cause)
            | SendOutcome::Unknown(cause) => Some(cause),
            SendOutcome::Answered(_) => None,
        }
    }

    /// The upstream's own, where it had any.
    pub fn words(&self) -> Option<String> {
        match &self.outcome {
            SendOutcome::Answered(Err(error)) => Some(format!(
                "{error}{}",
                error.data.as_ref().map(|data| format!(" ({data})")).unwrap_or_default()
            )),
            SendOutcome::Answered(Ok(_)) => self.transient.clone(),
            _ => self.cause().map(|cause| cause.message.clone()),
        }
    }
}

pub async fn attempt(call: &mut Call<'_>, valid: &Valid, deadline: Instant) -> Ending {
    let (resolved, start_us) = (valid.resolved(), call.elapsed_us());
    let upstream = target(call, valid);
    let live = match (
        upstream.live_now(),
        resolved
            .outage()
            .filter(|_| call.entry.detail.attempts.is_empty() && call.instance.is_none()),
    ) {
        (Some(live), _) => Ok(Ok(live)),
        (None, Some(outage)) => Ok(Err(outage.clone())),
        (None, None) => {
            let waited =
                Box::pin(call.unless_interrupted(timeout_at(deadline, upstream.live()))).await;
            waited.map(|live| live.unwrap_or_else(|_| Err(still_starting())))
        }
    };
    let ending = match live {
        Ok(Ok(live)) if live.offers(resolved.tool()) => send(call, valid, live, deadline).await,
        Ok(Ok(_)) => Ending::unsent("the tool is no longer as it was pinned", GaveUp::Changed),
        Ok(Err(mut cause)) => {
            if is_unasked_for_instance(call) {
                cause.message.push_str(ONE_AT_A_TIME);
            }
            Ending::new(SendOutcome::NotSent(cause), None)
        }
        Err(interrupt) => Ending::unsent(interrupt.clause(), GaveUp::Interrupt(interrupt)),
    };
    note(call, ending.outcome.recorded(), ending.words(), start_us);
    ending
}

const ONE_AT_A_TIME: &str = "; each principal gets a copy of its own, so if this server can run only once, \
    an operator must set `isolation = \"shared\"`";

/// Whether the call goes to a further child that only the default isolation has started.
fn is_unasked_for_instance(call: &Call<'_>) -> bool {
    let mcp = call.instance.as_ref().and_then(|slot| slot.upstream().namespace.mcp());
    mcp.is_some_and(|mcp| {
        mcp.isolation == Isolation::Auto && matches!(mcp.endpoint, Endpoint::Stdio(_))
    })
}

fn target<'a>(call: &'a Call<'_>, valid: &'a Valid) -> &'a Lease {
    call.instance.as_ref().map_or(valid.resolved().upstream(), |slot| slot.upstream())
}

/// For a call that is kept from its own upstream, and has been recorded all the same.
pub fn forgo(call: &mut Call<'_>, obstacle: Failure) -> Failure {
    note(
        call,
        toolgate_core::AttemptOutcome::NotSent,
        Some(obstacle.message.clone()),
        call.elapsed_us(),
    );
    Failure { stage: Stage::Dispatch, state: CallState::Failed, ..obstacle }
}

async fn send(call: &mut Call<'_>, valid: &Valid, live: Arc<Live>, deadline: Instant) -> Ending {
    let tool = valid.resolved().tool();
    let check = SuspensionCheck::new(call, tool);
    let gate = SendGate::with_clearance(check.clone());
    let is_read = tool.behaviour.effect == Effect::Read;
    let withdrawn = (!is_read && !live.connection.stops_at_timeout()).then(CancellationToken::new);
    let key = (!is_read && tool.request.is_some())
        .then(|| call.entry.detail.idempotency_key.as_ref().unwrap_or(&call.entry.id).clone());
    call.entry.detail.unenforced =
        live.connection.unenforced().iter().map(|part| (*part).into()).collect();
    let (relay, questions) = relay::open(call, valid.resolved());
    // It owns all that it needs, so that it can outlive the call.
    let mut sending = Box::pin({
        let (live, tool, arguments, passthrough) = (
            Arc::clone(&live),
            Arc::clone(tool),
            call.arguments.clone(),
            Passthrough { context: call.next_attempt_context(), ..call.params.passthrough.clone() },
        );
        let (progress, gate, withdrawn) = (relay::progress(call), gate.clone(), withdrawn.clone());
        let (input_responses, delegation) =
            (call.params.input_responses.clone(), call.delegation.clone());
        async move {
            let (name, arguments) = (tool.upstream_name(), arguments.as_deref());
            let sent = ToolCall {
                method: tool.method,
                relay,
                delegation: delegation.as_deref(),
                input_responses: input_responses.as_deref(),
                name,
                arguments,
                request: tool.request.as_deref(),
                key: key.as_deref(),
                passthrough: &passthrough,
                param_headers: &tool.param_headers,
                is_read,
                progress,
                gate,
                withdrawn,
            };
            live.connection.call(sent).await
        }
    });
    let own_limit = tool.attempt_timeout.filter(|limit| Instant::now() + *limit < deadline);
    let until = own_limit.map_or(deadline, |limit| Instant::now() + limit);
    // An adapter that queues its calls drops a vetoed one without a word.
    let unless_vetoed = async {
        tokio::select! {
            biased;
            outcome = &mut sending => outcome,
            () = check.vetoed() => SendOutcome::NotSent(UpstreamError::unavailable("it was stopped")),
        }
    };
    let waited = match &questions {
        None => call.unless_interrupted(timeout_at(until, unless_vetoed)).await.map(Result::ok),
        Some(questions) => {
            Box::pin(call.unless_interrupted(questions.timeout_at(until, unless_vetoed))).await
        }
    };
    call.entry.detail.asked.extend(questions.into_iter().flat_map(relay::Questions::close));
    if let Some(veto) = check.veto() {
        return Ending::unsent(veto.clause(), GaveUp::Vetoed(veto));
    }
    let (gave_up, why) = match waited {
        Ok(Some(outcome)) => return judged(outcome, &live, &tool.transient),
        Ok(None) => (
            GaveUp::Timeout,
            format!(
                "the call timed out after {}",
                humantime::format_duration(own_limit.unwrap_or(tool.timeout))
            ),
        ),
        Err(interrupt) => (GaveUp::Interrupt(interrupt), interrupt.clause().to_owned()),
    };
    if !gate.shut() {
        return Ending::unsent(&why, gave_up);
    }
    if let Some(withdrawn) = withdrawn {
        // A write that has timed out is left to finish: stopped halfway, it would stay unknown for good.
        let is_withdrawn = matches!(gave_up, GaveUp::Interrupt(_));
        if is_withdrawn {
            withdrawn.cancel();
        }
        let (id, slot) = (call.entry.id.clone(), target(call, valid).slot(None));
        call.late = Some(Late {
            answer: parking_lot::Mutex::new(sending),
            is_error_final: !is_withdrawn
                && call
                    .entry
                    .detail
                    .attempts
                    .iter()
                    .all(|attempt| attempt.outcome != toolgate_core::AttemptOutcome::Unknown),
            keeps_data: capture::level(call) != Capture::None,
            rules: call.shaping.results.clone(),
            id,
            slot,
            tool: Arc::clone(tool),
            arguments: call.arguments.clone(),
        });
    }
    Ending::new(SendOutcome::Unknown(UpstreamError::unavailable(why)), Some(gave_up))
}

fn judged(outcome: SendOutcome, live: &Live, transient: &[String]) -> Ending {
    let was_stale = match &outcome {
        SendOutcome::NotSent(_) => live.connection.is_lost(),
        SendOutcome::Refused(cause) => cause.kind == ErrorKind::Stale,
        SendOutcome::Unknown(_) | SendOutcome::Answered(_) => false,
    };
    let words = match &outcome {
        _ if transient.is_empty() => None,
        SendOutcome::Answered(Ok(result)) => {
            ToolResult::parse(result).ok().filter(ToolResult::is_error).map(|result| result.text())
        }
        SendOutcome::Answered(Err(error)) => Some(error.to_string()),
        _ => None,
    };
    let is_transient = |words: &String| {
        let words = words.to_lowercase();
        transient.iter().any(|phrase| words.contains(phrase))
    };
    Ending { outcome, gave_up: None, was_stale, transient: words.filter(is_transient) }
}

fn note(
    call: &mut Call<'_>,
    outcome: toolgate_core::AttemptOutcome,
    words: Option<String>,
    start_us: u64,
) {
    let error =
        words.map(|words| excerpt(&redact_words(call, &words), MAX_ERROR_BYTES).into_owned());
    let duration_us = call.elapsed_us() - start_us;
    call.entry.detail.attempts.push(Attempt {
        outcome,
        start_us,
        duration_us,
        error,
        tool: None,
        call: None,
    });
}
