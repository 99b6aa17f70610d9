//! Sends the call, and works out what a missing answer means.

use std::sync::Arc;

use tokio::time::timeout;
use toolgate_adapter::{ErrorKind, Outcome, Progress, SendGate, ToolCall, UpstreamError};
use toolgate_policy::{Behaviour, Effect};
use toolgate_store::Attempt;
use toolgate_wire::rpc::RpcError;

use super::record::Recorded;
use super::resolve::{schema_changed, unavailable};
use super::validate::Valid;
use super::{Call, Interrupt};
use crate::failure::{Code, Failure, Stage, sentence};
use crate::upstream::Live;

pub(super) struct Answer {
    /// JSON text, not yet looked at.
    pub result: String,
    pub behaviour: Behaviour,
}

/// How an attempt ended, with the gateway's own reason if it was the one to give up.
struct Ending {
    outcome: Outcome,
    gave_up: Option<GaveUp>,
}

#[derive(Clone, Copy)]
enum GaveUp {
    Timeout,
    Interrupt(Interrupt),
}

pub(super) async fn dispatch(
    call: &mut Call<'_>,
    recorded: Recorded<'_>,
) -> Result<Answer, Failure> {
    let valid = recorded.valid();
    let (tool, upstream) = (valid.resolved().tool(), valid.resolved().upstream());
    let mut may_resend = true;
    loop {
        let start_us = call.elapsed_us();
        let live = match (upstream.live_now(), valid.resolved().outage()) {
            (Some(live), _) => Ok(live),
            (None, Some(outage)) => Err(outage.clone()),
            (None, None) => {
                let live = Box::pin(call.unless_interrupted(upstream.live())).await;
                live.map_err(|interrupt| interrupt.at(Stage::Dispatch))?
            }
        };
        let ending = match &live {
            Ok(live) if !live.offers(tool) => return Err(schema_changed(Stage::Dispatch)),
            Ok(live) => attempt(call, valid, live).await,
            Err(cause) => Ending { outcome: Outcome::NotSent(cause.clone()), gave_up: None },
        };
        note(call, &ending.outcome, start_us);

        // A call that provably did not run, on a connection that turned out to be dead or expired,
        // is sent once more on the next one, if the tool there still matches its pin.
        let was_stale = match &ending.outcome {
            Outcome::NotSent(_) => {
                ending.gave_up.is_none() && live.is_ok_and(|live| live.connection.is_lost())
            }
            Outcome::Refused(cause) => cause.kind == ErrorKind::Stale,
            Outcome::Unknown(_) | Outcome::Answered(_) => false,
        };
        if !(was_stale && std::mem::take(&mut may_resend)) {
            return conclude(ending, valid);
        }
    }
}

async fn attempt(call: &Call<'_>, valid: &Valid, live: &Live) -> Ending {
    let (tool, gate) = (valid.resolved().tool(), SendGate::default());
    let sending = live.connection.call(ToolCall {
        name: tool.upstream_name(),
        arguments: valid.arguments(),
        passthrough: &call.params.passthrough,
        param_headers: &tool.param_headers,
        is_read: tool.behaviour.effect == Effect::Read,
        progress: redacted_progress(call),
        gate: gate.clone(),
    });
    let (gave_up, why) = match call.unless_interrupted(timeout(tool.timeout, sending)).await {
        Ok(Ok(outcome)) => return Ending { outcome, gave_up: None },
        Ok(Err(_)) => {
            let limit = humantime::format_duration(tool.timeout);
            (GaveUp::Timeout, format!("the call timed out after {limit}"))
        }
        Err(interrupt) => (GaveUp::Interrupt(interrupt), interrupt.clause().to_owned()),
    };
    let cause = UpstreamError::unavailable(why);
    let outcome = if gate.shut() { Outcome::Unknown(cause) } else { Outcome::NotSent(cause) };
    Ending { outcome, gave_up: Some(gave_up) }
}

fn redacted_progress(call: &Call<'_>) -> Option<Progress> {
    let (progress, secrets) = (call.progress.clone()?, call.engine.secrets.clone());
    Some(Arc::new(move |params| progress(&secrets.redact_json(params.to_owned()))))
}

fn note(call: &mut Call<'_>, outcome: &Outcome, start_us: u64) {
    let error = match outcome {
        Outcome::NotSent(error) | Outcome::Refused(error) | Outcome::Unknown(error) => {
            Some(call.engine.secrets.redact(&error.message).into_owned())
        }
        Outcome::Answered(_) => None,
    };
    let duration_us = call.elapsed_us() - start_us;
    let attempt = Attempt { outcome: outcome.as_str().into(), start_us, duration_us, error };
    call.entry.detail.attempts.push(attempt);
}

fn conclude(Ending { outcome, gave_up }: Ending, valid: &Valid) -> Result<Answer, Failure> {
    let (tool, upstream) = (valid.resolved().tool(), valid.resolved().upstream());
    let behaviour = tool.behaviour;
    let words =
        |cause| format!("Upstream {} gave no result: {}", upstream.namespace.name, sentence(cause));
    Err(match (outcome, gave_up) {
        (Outcome::Answered(Ok(result)), _) => return Ok(Answer { result, behaviour }),
        (Outcome::Answered(Err(error)), _) => {
            Stage::Dispatch.fails(Code::ToolError, rejected(&error))
        }
        (Outcome::Unknown(cause), _) if behaviour.effect != Effect::Read => {
            Stage::Dispatch.is_uncertain(&words(cause), behaviour)
        }
        (_, Some(GaveUp::Interrupt(interrupt))) => interrupt.at(Stage::Dispatch),
        (Outcome::NotSent(cause), Some(GaveUp::Timeout)) => {
            Stage::Dispatch.fails(Code::ToolTimeout, words(cause) + " Nothing was sent.")
        }
        (Outcome::Unknown(cause), Some(GaveUp::Timeout)) => {
            Stage::Dispatch.fails(Code::ToolTimeout, words(cause))
        }
        (Outcome::NotSent(cause) | Outcome::Refused(cause), _) => {
            unavailable(Stage::Dispatch, upstream, &cause)
        }
        (Outcome::Unknown(cause), None) => {
            let code = match cause.kind {
                ErrorKind::Unavailable | ErrorKind::Stale => Code::UpstreamUnavailable,
                ErrorKind::TooLarge => Code::OutputTooLarge,
                ErrorKind::Malformed => Code::OutputInvalid,
            };
            Stage::Dispatch.fails(code, words(cause))
        }
    })
}

fn rejected(error: &RpcError) -> String {
    let data = error.data.as_ref().map(|data| format!(" ({data})")).unwrap_or_default();
    format!("The upstream answered with {}", sentence(format_args!("{error}{data}")))
}
