//! A step: one call through the engine, or one task for another agent.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::time::{Instant, sleep};
use toolgate_config::{AGENT_PREFIX, Agent};
use toolgate_core::{CallRecord, CallState, Code, cpu_heavy};
use toolgate_engine::{CallRequest, Caller, Origin, Prompter, Relay, Reply, Settled};
use toolgate_store::{Filter, StoreError};
use toolgate_wire::Era;
use toolgate_wire::call::{CallParams, MAX_NAME_BYTES};
use toolgate_wire::digest::sha256;
use toolgate_wire::json::{Object, quote};
use toolgate_wire::result::ToolResult;
use toolgate_wire::stand_in::omitted;
use toolgate_wire::text::head;

use super::Execution;
use super::frame::Frame;
use super::journal::Done;
use crate::input;
use crate::model::ToolCall;
use crate::result::{Reason, Step, Stop, raw};

/// Within this, the ledger surely still has a call's result under its key.
const REPLAYABLE: Duration = Duration::from_secs(23 * 3600);

/// A step that stops the run is not written, so that a resumed run takes it again.
type Taken = (Option<Done>, Option<Stop>);

impl Execution<'_> {
    pub(super) async fn step(&self, frame: &Frame, place: String, call: &ToolCall) -> Taken {
        {
            let taken = &mut self.tally.lock().steps_taken;
            if *taken >= frame.last_step {
                return (
                    None,
                    Some(
                        Reason::MaxStepsExceeded.because(format!(
                            "The model wants a further call after {taken} steps."
                        )),
                    ),
                );
            }
            *taken += 1;
        }
        let helper = self
            .helpers(frame)
            .into_iter()
            .find(|agent| call.name.strip_prefix(AGENT_PREFIX) == Some(&agent.name));
        let began = Instant::now();
        let outcome = match (helper, self.journal.take::<Done>(&place)) {
            (Some(agent), Some(done)) => {
                let _ = self.hand_over(frame, &place, agent, call, true).await;
                return (Some(done), None);
            }
            (None, Some(done)) => return (Some(done), None),
            (Some(agent), None) => {
                self.hand_over(frame, &place, agent, call, false).await.map(|done| (done, None))
            }
            (None, None) => self.call(frame, &place, call).await,
        };
        let (mut done, mut stop) = match outcome {
            Ok(outcome) => outcome,
            Err(stop) => return (None, Some(stop)),
        };
        done.step.duration_ms = began.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
        if stop.is_none() {
            stop = self.journal.write(&place, &done, None).await.err();
        }
        (Some(done), stop)
    }

    /// If it `has_ended` before, its steps are only counted again.
    async fn hand_over(
        &self,
        frame: &Frame,
        place: &str,
        agent: &Arc<Agent>,
        call: &ToolCall,
        has_ended: bool,
    ) -> Result<Done, Stop> {
        let input = match cpu_heavy(|| input::prepare(agent, &call.arguments)) {
            Ok(input) => input,
            Err(why) => return Ok(in_words(frame, call, CallState::Refused, Err(why))),
        };
        let so_far = {
            let tally = self.tally.lock();
            (tally.steps_taken, tally.usage.total_tokens, self.journal.elapsed())
        };
        let mut child = frame.child(agent, place, so_far);
        if has_ended {
            child.deadline = Duration::ZERO;
        }
        let is_its_own = |reason| match reason {
            Reason::Timeout => has_ended || !self.time_left(frame).is_zero(),
            Reason::MaxStepsExceeded => self.tally.lock().steps_taken < frame.last_step,
            other => matches!(
                other,
                Reason::ContextOverflow | Reason::ModelOutputTruncated | Reason::BudgetExhausted
            ),
        };
        let outcome = Box::pin(self.converse(child, input)).await;
        // Its own deadline may have cut a write short.
        let doubt = self
            .tally
            .lock()
            .steps
            .iter()
            .find(|step| step.state == CallState::Uncertain.as_str())
            .and_then(|step| step.call_id.clone());
        match outcome {
            Err(Stop(reason, _)) if is_its_own(reason) && doubt.is_some() => {
                Err(in_doubt(&doubt.unwrap_or_default()))
            }
            Ok(output) => Ok(in_words(frame, call, CallState::Succeeded, Ok(output))),
            Err(Stop(reason, words)) if is_its_own(reason) => Ok(in_words(
                frame,
                call,
                CallState::Failed,
                Err(format!("{}: {words}", reason.as_str())),
            )),
            Err(stop) => Err(stop),
        }
    }

    async fn call(
        &self,
        frame: &Frame,
        place: &str,
        call: &ToolCall,
    ) -> Result<(Done, Option<Stop>), Stop> {
        self.may_go_on(frame).await?;
        let key = format!("run {}", sha256(format!("{}\n{place}", self.job.id).as_bytes()));
        let earlier = self.earlier_call(&key).await?;
        match &earlier {
            Some(CallRecord { id, state: CallState::Uncertain, .. }) => return Err(in_doubt(id)),
            Some(earlier) if earlier.state != CallState::Started && !is_replayable(earlier) => {
                return Ok((from_ledger(frame, call, earlier), None));
            }
            _ => {}
        }
        let cancel = self.job.cancel.child_token();
        let caller = Caller {
            principal: self.job.principal.clone(),
            client: Some(concat!("toolgate-agent/", env!("CARGO_PKG_VERSION")).into()),
            era: Era::Modern,
            endpoint: frame.endpoint.clone(),
            named_run: Some(self.job.id.clone()),
            session_run: None,
        };
        let params = CallParams {
            name: head(&call.name, MAX_NAME_BYTES).into(),
            arguments: Some(raw(&call.arguments).get().into()),
            idempotency_key: Some(key),
            ..CallParams::default()
        };
        let request = CallRequest {
            caller,
            params: Ok(params),
            origin: Origin::Client,
            cancel: cancel.clone(),
            progress: None,
            prompter: Prompter::None,
            relay: Relay::default(),
        };
        let mut running = pin!(self.engine.call(request));
        let settled = tokio::select! {
            settled = &mut running => settled,
            () = sleep(self.time_left(frame)) => (cancel.cancel(), running.await).1,
        };
        // A refusal now says nothing of what was done before.
        match earlier.filter(|_| !settled.is_replay && settled.state != CallState::Succeeded) {
            Some(CallRecord { id, state: CallState::Started, .. }) => return Err(in_doubt(&id)),
            Some(earlier) => return Ok((from_ledger(frame, call, &earlier), None)),
            None => {}
        }
        let stop = match settled.code {
            _ if settled.awaits_approval && !self.job.cancel.is_cancelled() => Some(
                Reason::ApprovalRequired
                    .because(format!("The call {} needs a person's approval.", settled.id)),
            ),
            _ if matches!(settled.reply, Reply::None) => {
                self.is_uninterrupted(frame).err().or_else(|| Some(in_doubt(&settled.id)))
            }
            Some(Code::OutcomeUncertain) => Some(in_doubt(&settled.id)),
            Some(Code::BudgetExhausted) => Some(
                Reason::BudgetExhausted
                    .because(format!("The call {} is past a limit of the policy.", settled.id)),
            ),
            _ => None,
        };
        Ok((self.done(frame, call, settled), stop))
    }

    /// The last one under `key` that has reached its tool, or may have. Keys last a day, and a run can be stopped for longer.
    async fn earlier_call(&self, key: &str) -> Result<Option<CallRecord>, Stop> {
        if !self.is_resumed {
            return Ok(None);
        }
        let key = toolgate_core::recorded_key(&self.job.principal.name, key);
        let filter = Filter {
            run: Some(self.job.id.clone()),
            principal: Some(self.job.principal.name.clone()),
            ..Filter::default()
        };
        let found = async {
            let ledger = self.store.reader();
            ledger.settle_orphans().await?;
            let mut calls = ledger.calls(filter, None);
            let mut last = None;
            while let Some(call) = calls.try_next().await? {
                let has_reached = matches!(
                    call.state,
                    CallState::Started | CallState::Succeeded | CallState::Uncertain
                ) || call.detail.result_hash.is_some();
                if call.detail.idempotency_key.as_ref() == Some(&key)
                    && call.detail.replay_of.is_none()
                    && has_reached
                {
                    last = Some(call);
                }
            }
            Ok::<_, StoreError>(last)
        };
        found.await.map_err(|error| {
            Reason::LedgerUnavailable
                .because(format!("The run's earlier calls cannot be read: {error}."))
        })
    }

    fn done(
        &self,
        frame: &Frame,
        call: &ToolCall,
        Settled { reply, succeeded, id, state, code, .. }: Settled,
    ) -> Done {
        let tool = self.engine.snapshot().catalog.tool(&call.name).cloned();
        let (json, words) = match reply {
            Reply::Result(json) => (json, None),
            Reply::Error(error) => (String::new(), Some(error.message)),
            Reply::None => (String::new(), Some("The call was cancelled.".into())),
        };
        let result = ToolResult::parse(&json).ok();
        let text = words.or(result.as_ref().map(as_text)).unwrap_or_default();
        let mut done = in_words(frame, call, state, if succeeded { Ok(text) } else { Err(text) });
        done.step.output = result
            .and_then(|result| result.structured())
            .filter(|_| succeeded)
            .map(raw)
            .or(done.step.output);
        done.step.code = code.map(|code| code.as_str().into());
        (done.step.call_id, done.step.effect) =
            (Some(id), tool.as_ref().map(|tool| tool.behaviour.effect.as_str().into()));
        done.result = tool
            .filter(|_| succeeded || code == Some(Code::ToolError))
            .map(|tool| (tool.canonical_name.clone(), json));
        done
    }
}

fn is_replayable(call: &CallRecord) -> bool {
    call.detail.result_hash.is_some() && call.started_at.elapsed().is_ok_and(|age| age < REPLAYABLE)
}

fn from_ledger(
    frame: &Frame,
    call: &ToolCall,
    CallRecord { id, state, code, detail, .. }: &CallRecord,
) -> Done {
    let words = match state {
        CallState::Succeeded => Ok("The call took effect. Its result was lost.".into()),
        _ => Err(detail.message.clone().unwrap_or("The call failed.".into())),
    };
    let mut done = in_words(frame, call, *state, words);
    (done.step.call_id, done.step.code, done.step.effect) = (
        Some(id.clone()),
        code.map(|code| code.as_str().into()),
        detail.effect.map(|effect| effect.as_str().into()),
    );
    done
}

fn in_doubt(id: &str) -> Stop {
    Reason::OutcomeUncertain.because(format!(
        "The call {id}, or an earlier one like it, may or may not have taken effect."
    ))
}

fn in_words(
    frame: &Frame,
    call: &ToolCall,
    state: CallState,
    words: Result<String, String>,
) -> Done {
    let step = Step {
        tool_id: call.name.clone(),
        input: raw(&call.arguments),
        output: words.as_ref().ok().map(|text| raw(&quote(text))),
        error: words.clone().err(),
        duration_ms: 0,
        agent: frame.agent.name.clone(),
        call_id: None,
        state: state.as_str().into(),
        code: None,
        effect: None,
    };
    Done { step, text: words.unwrap_or_else(|error| format!("Error: {error}")), result: None }
}

/// A tool message holds only text.
fn as_text(result: &ToolResult<'_>) -> String {
    let block = |json| {
        let block = Object::parse(json).unwrap_or_default();
        let text = block
            .string("text")
            .or_else(|| block.object("resource")?.string("text"))
            .or(block.string("uri"));
        text.map_or_else(|| omitted(block.string("type").unwrap_or_default()), Into::into)
    };
    let blocks = Vec::from_iter(result.content().into_iter().map(block));
    if blocks.is_empty() {
        result.structured().unwrap_or_default().into()
    } else {
        blocks.join("\n")
    }
}
