//! One attempt: finds the connection, sends the call once, and notes how that ended.
//!
//! Giving up races with the adapter's write. The [`SendGate`] settles that race: the adapter must
//! pass it before its first byte, and if it is shut first, "not sent" is a fact.

use std::pin::{Pin, pin};
use std::sync::Arc;

use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use toolgate_adapter::{
    ErrorKind, Progress, Relay, SendGate, SendOutcome, ToolCall, UpstreamError,
};
use toolgate_config::{Capture, Isolation, McpTransport};
use toolgate_core::{Attempt, AttemptOutcome, CallState, Stage};
use toolgate_policy::Effect;
use toolgate_telemetry::attempt_span;
use toolgate_wire::call::Passthrough;
use toolgate_wire::result::ToolResult;
use toolgate_wire::text::excerpt;
use toolgate_wire::trace::TraceContext;

use super::clearance::{SuspensionCheck, Veto};
use super::deadline::{Deadline, Expiry};
use super::questions::Questions;
use super::{Dispatched, Route, relay};
use crate::call::{Call, Draft, Failure, Interrupt};
use crate::path::limit::TimeLimit;
use crate::path::validate::Outbound;
use crate::upstream::{Live, Permit, still_starting};

const MAX_ERROR_BYTES: usize = 2000;
const ONE_AT_A_TIME: &str = "; each principal gets a copy of its own, so if this server can run \
    only once, an operator must set `isolation = \"shared\"`";

/// An adapter's work on one attempt. It owns all that it needs, so it can outlive the call.
type Sending = Pin<Box<dyn Future<Output = SendOutcome> + Send>>;

/// How an attempt ended.
pub struct Ending {
    pub outcome: SendOutcome,
    /// The gateway's own reason, if it was the one to give up.
    pub gave_up: Option<GaveUp>,
    /// The call provably did not run, as its connection or session turned out to be dead.
    pub was_stale: bool,
    /// The tool's own words, if it reported an error that the operator calls transient.
    pub transient: Option<String>,
    pub late: Option<Box<LateAttempt>>,
}

#[derive(Clone, Copy)]
pub enum GaveUp {
    Timeout,
    Interrupt(Interrupt),
    /// The tool on the new connection is not the pinned one.
    Changed,
    Vetoed(Veto),
}

/// An attempt at a write that the gateway has given up on. Its answer would end the doubt.
pub struct LateAttempt {
    pub answer: Sending,
    pub call_id: String,
    pub outbound: Arc<Outbound>,
    /// Whether an error would show that nothing was done. Servers answer a cancellation with one
    /// whatever the tool had done, and one from a repeat says nothing of the attempt before.
    pub is_error_final: bool,
    /// The call's capture level lets the ledger hold arguments and errors.
    pub keeps_data: bool,
    /// Keeps a reload or its idle time from stopping the upstream meanwhile.
    _permit: Permit,
}

impl Ending {
    fn new(outcome: SendOutcome, gave_up: Option<GaveUp>) -> Self {
        Self { outcome, gave_up, was_stale: false, transient: None, late: None }
    }

    fn unsent(why: &str, gave_up: GaveUp) -> Self {
        Self::new(SendOutcome::NotSent(UpstreamError::unavailable(why)), Some(gave_up))
    }

    /// `None` if the upstream answered.
    pub fn cause(&self) -> Option<&UpstreamError> {
        match &self.outcome {
            SendOutcome::NotSent(cause)
            | SendOutcome::Refused(cause)
            | SendOutcome::Unknown(cause) => Some(cause),
            SendOutcome::Answered(_) => None,
        }
    }

    /// What went wrong, in the upstream's own words where it had any.
    pub fn words(&self) -> Option<String> {
        match &self.outcome {
            SendOutcome::Answered(Err(error)) => Some(match &error.data {
                Some(data) => format!("{error} ({data})"),
                None => error.to_string(),
            }),
            SendOutcome::Answered(Ok(_)) => self.transient.clone(),
            _ => self.cause().map(|cause| cause.message.clone()),
        }
    }

    /// Whether the gateway stopped the attempt for a reason that says nothing of the upstream.
    pub fn was_called_off(&self) -> bool {
        matches!(self.gave_up, Some(GaveUp::Interrupt(_) | GaveUp::Changed | GaveUp::Vetoed(_)))
    }
}

pub async fn attempt(route: &Route<'_>, draft: &mut Draft, deadline: &Deadline<'_>) -> Ending {
    let start_us = draft.elapsed_us();
    let is_first = draft.entry.detail.attempts.is_empty();
    let ending = match connection(route, is_first, deadline.expiry().at).await {
        Ok(live) => send(route, draft, live, deadline).await,
        Err(unsent) => *unsent,
    };
    note(route.call, draft, ending.outcome.recorded(), ending.words(), start_us);
    ending
}

/// The end of a call that is on record, and is kept from its own upstream all the same.
pub fn forgo(call: &Call<'_>, draft: &mut Draft, obstacle: Failure) -> Dispatched {
    let now = draft.elapsed_us();
    note(call, draft, AttemptOutcome::NotSent, Some(obstacle.message.clone()), now);
    let failure = Failure { stage: Stage::Dispatch, state: CallState::Failed, ..obstacle };
    Dispatched { outcome: Err(failure), late: None }
}

/// A connection on which the tool is as it was pinned.
async fn connection(
    route: &Route<'_>,
    is_first_attempt: bool,
    deadline: Instant,
) -> Result<Arc<Live>, Box<Ending>> {
    let live = match (route.target().live_now(), route.outbound.resolved().outage()) {
        (Some(live), _) => Ok(live),
        // `resolve` has only just waited for this upstream in vain.
        (None, Some(outage)) if is_first_attempt && route.instance.is_none() => Err(outage.clone()),
        (None, _) => {
            let coming_up = timeout_at(deadline, route.target().live());
            match Box::pin(route.call.unless_interrupted(coming_up)).await {
                Ok(live) => live.unwrap_or_else(|_| Err(still_starting())),
                Err(why) => return Err(Ending::unsent(why.clause(), GaveUp::Interrupt(why)).into()),
            }
        }
    };
    match live {
        Ok(live) if live.offers(route.outbound.tool()) => Ok(live),
        Ok(_) => {
            Err(Ending::unsent("the tool is no longer as it was pinned", GaveUp::Changed).into())
        }
        Err(mut cause) => {
            if is_isolated_by_default(route) {
                cause.message.push_str(ONE_AT_A_TIME);
            }
            Err(Ending::new(SendOutcome::NotSent(cause), None).into())
        }
    }
}

/// Whether the call goes to a further child that only the default isolation has started.
fn is_isolated_by_default(route: &Route<'_>) -> bool {
    let mcp = route.instance.and_then(|instance| instance.namespace.mcp());
    mcp.is_some_and(|mcp| {
        mcp.isolation == Isolation::Auto && matches!(mcp.endpoint, McpTransport::Stdio(_))
    })
}

async fn send(
    route: &Route<'_>,
    draft: &mut Draft,
    live: Arc<Live>,
    deadline: &Deadline<'_>,
) -> Ending {
    let tool = route.outbound.tool();
    draft.entry.detail.unenforced =
        live.connection.unenforced().iter().map(|part| (*part).into()).collect();
    let check = SuspensionCheck::new(route);
    let gate = SendGate::with_clearance(check.clone());
    let may_answer_late =
        tool.behaviour.effect != Effect::Read && !live.connection.stops_at_timeout();
    let withdrawn = may_answer_late.then(CancellationToken::new);
    let (relay, questions) = relay::open(route);
    let index = draft.entry.detail.attempts.len();
    let progress = deadline.listener(route);
    let mut sending =
        begin_sending(route, &live, index, relay, progress, gate.clone(), withdrawn.clone());

    let own_limit = TimeLimit::of_attempts(route.outbound.resolved());
    let own_expiry = own_limit.map(|limit| Expiry::after(Instant::now(), limit));
    let expiry = || deadline.expiry().or_sooner(own_expiry);
    let waited = wait(route.call, &mut sending, &check, questions.as_ref(), expiry).await;
    if let Some(questions) = questions {
        draft.entry.detail.asked.extend(questions.close());
    }
    if let Some(veto) = check.veto() {
        return Ending::unsent(veto.clause(), GaveUp::Vetoed(veto));
    }
    let (gave_up, why) = match waited {
        Ok(Some(outcome)) => return classify(outcome, &live, &tool.transient),
        Ok(None) => (GaveUp::Timeout, format!("the call timed out after {}", expiry().limit)),
        Err(interrupt) => (GaveUp::Interrupt(interrupt), interrupt.clause().to_owned()),
    };

    let was_written = gate.shut();
    if !was_written {
        return Ending::unsent(&why, gave_up);
    }
    let late = withdrawn.map(|withdrawn| {
        // A write that has timed out is left to finish. Stopped halfway, it would stay unknown.
        if matches!(gave_up, GaveUp::Interrupt(_)) {
            withdrawn.cancel();
        }
        let is_repeat = draft.entry.detail.has_attempt(AttemptOutcome::Unknown);
        Box::new(LateAttempt {
            answer: sending,
            call_id: route.call.id.clone(),
            outbound: Arc::clone(route.outbound),
            is_error_final: !withdrawn.is_cancelled() && !is_repeat,
            keeps_data: draft.capture_level(route.call) != Capture::None,
            _permit: route.target().permit(None),
        })
    });
    let unknown = SendOutcome::Unknown(UpstreamError::unavailable(why));
    Ending { late, ..Ending::new(unknown, Some(gave_up)) }
}

/// The only place where the engine hands a call to an adapter.
fn begin_sending(
    route: &Route<'_>,
    live: &Arc<Live>,
    index: usize,
    relay: Relay,
    progress: Option<Progress>,
    gate: SendGate,
    withdrawn: Option<CancellationToken>,
) -> Sending {
    let call = route.call;
    let live = Arc::clone(live);
    let outbound = Arc::clone(route.outbound);
    let delegation = route.delegation.cloned();
    let memory = call.memory.clone();
    // What an earlier attempt brought has been dropped.
    memory.keep_of_result(0);
    // The upstream's spans become children of this attempt's.
    let context =
        call.trace.clone().map(|own| TraceContext { span: attempt_span(&call.id, index), ..own });
    let passthrough = Passthrough { context, ..call.passthrough.clone() };
    let is_read = outbound.tool().behaviour.effect == Effect::Read;
    let key =
        (!is_read && outbound.tool().request.is_some()).then(|| route.upstream_key.to_owned());
    Box::pin(async move {
        let tool = outbound.tool();
        let message = ToolCall {
            method: tool.method,
            name: tool.upstream_name(),
            arguments: outbound.arguments(),
            input_responses: outbound.input_responses(),
            request: tool.request.as_deref(),
            param_headers: &tool.param_headers,
            delegation: delegation.as_deref(),
            key: key.as_deref(),
            passthrough: &passthrough,
            is_read,
            relay,
            progress,
            gate,
            withdrawn,
            memory: &memory,
        };
        live.connection.call(message).await
    })
}

/// `None` if the time is up.
async fn wait<'a>(
    call: &Call<'_>,
    sending: &mut Sending,
    check: &SuspensionCheck,
    questions: Option<&Questions>,
    expiry: impl Fn() -> Expiry<'a>,
) -> Result<Option<SendOutcome>, Interrupt> {
    // An adapter that queues its calls drops a vetoed one without a word.
    let mut unless_vetoed = pin!(async {
        tokio::select! {
            biased;
            outcome = sending => outcome,
            () = check.vetoed() => {
                SendOutcome::NotSent(UpstreamError::unavailable("it was stopped"))
            }
        }
    });
    loop {
        let until = expiry().at;
        let work = unless_vetoed.as_mut();
        let outcome = match questions {
            None => call.unless_interrupted(timeout_at(until, work)).await?.ok(),
            Some(questions) => {
                Box::pin(call.unless_interrupted(questions.timeout_at(until, work))).await?
            }
        };
        // Progress may have put the expiry off meanwhile.
        if outcome.is_some() || expiry().at <= until {
            return Ok(outcome);
        }
    }
}

/// The ending of an attempt that the adapter brought to its own end.
fn classify(outcome: SendOutcome, live: &Live, transient_phrases: &[String]) -> Ending {
    let was_stale = match &outcome {
        SendOutcome::NotSent(_) => live.connection.is_lost(),
        SendOutcome::Refused(cause) => cause.kind == ErrorKind::Stale,
        SendOutcome::Unknown(_) | SendOutcome::Answered(_) => false,
    };
    let transient = transient_error(&outcome, transient_phrases);
    Ending { was_stale, transient, ..Ending::new(outcome, None) }
}

/// The words of an error that has one of these phrases in it.
fn transient_error(outcome: &SendOutcome, phrases: &[String]) -> Option<String> {
    let words = match outcome {
        _ if phrases.is_empty() => return None,
        SendOutcome::Answered(Ok(result)) => {
            ToolResult::parse(result).ok().filter(ToolResult::is_error)?.text()
        }
        SendOutcome::Answered(Err(error)) => error.to_string(),
        _ => return None,
    };
    let lowercase = words.to_lowercase();
    phrases.iter().any(|phrase| lowercase.contains(phrase)).then_some(words)
}

fn note(
    call: &Call<'_>,
    draft: &mut Draft,
    outcome: AttemptOutcome,
    words: Option<String>,
    start_us: u64,
) {
    let redacted = words.map(|words| draft.redact_words(call, &words));
    let error = redacted.map(|words| excerpt(&words, MAX_ERROR_BYTES).into_owned());
    let duration_us = draft.elapsed_us() - start_us;
    let attempt = Attempt { outcome, start_us, duration_us, error, tool: None, call: None };
    draft.entry.detail.attempts.push(attempt);
}
