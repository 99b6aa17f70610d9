//! A step: one call through the engine, or one task that is delegated to another agent.
//!
//! A run can crash after a call has reached its tool and before its step is in the journal. The
//! call must not then be made twice. So each call has an idempotency key that follows from its
//! place, and a resumed run first looks that key up in the ledger. If the result is still kept, the
//! engine replays it. If only the outcome is, the model is told that. If even the outcome is
//! unknown, the run is suspended until a person resolves the call.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::time::{Instant, sleep};
use toolgate_config::{AGENT_PREFIX, Agent};
use toolgate_core::{CallRecord, CallState, Code, cpu_heavy};
use toolgate_engine::{CallRequest, Caller, Origin, Reply, Settled};
use toolgate_store::{Filter, StoreError};
use toolgate_wire::Era;
use toolgate_wire::call::{CallParams, MAX_NAME_BYTES};
use toolgate_wire::digest::sha256;
use toolgate_wire::json::{Object, quote};
use toolgate_wire::result::ToolResult;
use toolgate_wire::stand_in::omitted;
use toolgate_wire::text::head;

use super::Execution;
use super::frame::{AgentFrame, Consumption};
use super::journal::{RawResult, StepRecord};
use crate::input;
use crate::model::RequestedCall;
use crate::result::{RunStep, RunStop, StopReason, raw_json};

/// Within this time, the store surely still has a call's result under its idempotency key.
const REPLAY_WINDOW: Duration = Duration::from_secs(23 * 3600);

/// A step that stops the run is not written to the journal, so that a resumed run takes it again.
pub struct StepOutcome {
    /// `None` if the run stopped before the step had anything to show.
    pub record: Option<StepRecord>,
    pub stop: Option<RunStop>,
}

impl From<StepRecord> for StepOutcome {
    fn from(record: StepRecord) -> Self {
        Self { record: Some(record), stop: None }
    }
}

impl From<RunStop> for StepOutcome {
    fn from(stop: RunStop) -> Self {
        Self { record: None, stop: Some(stop) }
    }
}

impl Execution<'_> {
    pub(super) async fn step(
        &self,
        frame: &AgentFrame,
        place: String,
        call: &RequestedCall,
    ) -> StepOutcome {
        if let Err(stop) = self.count_step(frame) {
            return stop.into();
        }
        let subagent = self
            .subagents(frame)
            .into_iter()
            .find(|agent| call.name.strip_prefix(AGENT_PREFIX) == Some(&agent.name));
        let began = Instant::now();
        if let Some(record) = self.journal.take::<StepRecord>(&place) {
            if let Some(agent) = subagent {
                let _ = self.delegate(frame, &place, agent, call, true).await;
            }
            return record.into();
        }
        let taken = match subagent {
            Some(agent) => self.delegate(frame, &place, agent, call, false).await.map(Into::into),
            None => self.call_tool(frame, &place, call).await,
        };
        let mut outcome = taken.unwrap_or_else(StepOutcome::from);
        if let Some(record) = &mut outcome.record {
            record.step.duration_ms = began.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
            if outcome.stop.is_none() {
                outcome.stop = self.journal.write(&place, record, None).await.err();
            }
        }
        outcome
    }

    fn count_step(&self, frame: &AgentFrame) -> Result<(), RunStop> {
        let taken = &mut self.progress.lock().steps_taken;
        if *taken >= frame.limit.steps {
            let message = format!("The model wants a further call after {taken} steps.");
            return Err(StopReason::MaxStepsExceeded.because(message));
        }
        *taken += 1;
        Ok(())
    }

    /// Runs `agent` in a frame of its own. If the task `has_ended` before, this only replays the
    /// journal, so that the task's steps and tokens are counted again.
    async fn delegate(
        &self,
        frame: &AgentFrame,
        place: &str,
        agent: &Arc<Agent>,
        call: &RequestedCall,
        has_ended: bool,
    ) -> Result<StepRecord, RunStop> {
        let input = match cpu_heavy(|| input::prepare(agent, &call.arguments)) {
            Ok(input) => input,
            Err(why) => return Ok(text_record(frame, call, CallState::Refused, Err(why))),
        };
        let mut child = frame.child(agent, place, self.consumption());
        if has_ended {
            // With no time left, the child can do nothing that is not in the journal.
            child.limit.time = Duration::ZERO;
        }
        let stop = match Box::pin(self.converse(child, input)).await {
            Ok(output) => return Ok(text_record(frame, call, CallState::Succeeded, Ok(output))),
            Err(stop) => stop,
        };
        let stops_only_child = match stop.reason {
            StopReason::Timeout => has_ended || !self.time_left(frame).is_zero(),
            StopReason::MaxStepsExceeded => self.progress.lock().steps_taken < frame.limit.steps,
            StopReason::ContextOverflow
            | StopReason::ModelOutputTruncated
            | StopReason::BudgetExhausted => true,
            _ => false,
        };
        if !stops_only_child {
            return Err(stop);
        }
        // The child's own deadline may have cut a write short.
        if let Some(id) = self.first_uncertain_call() {
            return Err(outcome_uncertain(&id));
        }
        let error = format!("{}: {}", stop.reason.as_str(), stop.message);
        Ok(text_record(frame, call, CallState::Failed, Err(error)))
    }

    fn consumption(&self) -> Consumption {
        let progress = self.progress.lock();
        Consumption {
            steps: progress.steps_taken,
            tokens: progress.usage.total_tokens,
            time: self.journal.elapsed(),
        }
    }

    fn first_uncertain_call(&self) -> Option<String> {
        let progress = self.progress.lock();
        progress.steps.iter().find(|step| step.state == CallState::Uncertain)?.call_id.clone()
    }

    async fn call_tool(
        &self,
        frame: &AgentFrame,
        place: &str,
        call: &RequestedCall,
    ) -> Result<StepOutcome, RunStop> {
        self.check_may_continue(frame).await?;
        let key = format!("run {}", sha256(format!("{}\n{place}", self.request.id).as_bytes()));
        let earlier = self.earlier_call(&key).await?;
        if let Some(earlier) = &earlier {
            match earlier.state {
                CallState::Uncertain => return Err(outcome_uncertain(&earlier.id)),
                CallState::Started => {}
                _ if is_replayable(earlier) => {}
                _ => return Ok(record_from_ledger(frame, call, earlier).into()),
            }
        }
        let settled = self.call_engine(frame, call, key).await;
        // A refusal now says nothing of what was done before.
        if let Some(earlier) = earlier
            && !settled.is_replay
            && settled.state != CallState::Succeeded
        {
            return match earlier.state {
                CallState::Started => Err(outcome_uncertain(&earlier.id)),
                _ => Ok(record_from_ledger(frame, call, &earlier).into()),
            };
        }
        let stop = self.stop_after(frame, &settled);
        Ok(StepOutcome { record: Some(self.record_of(frame, call, settled)), stop })
    }

    /// Makes the call, and cancels it if the frame's time runs out.
    async fn call_engine(&self, frame: &AgentFrame, call: &RequestedCall, key: String) -> Settled {
        let cancel = self.request.cancel.child_token();
        let caller = Caller {
            principal: self.request.principal.clone(),
            client: Some(concat!("toolgate-agent/", env!("CARGO_PKG_VERSION")).into()),
            era: Era::Modern,
            endpoint: frame.endpoint.clone(),
            named_run: Some(self.request.id.clone()),
            session_run: None,
        };
        let params = CallParams {
            name: head(&call.name, MAX_NAME_BYTES).into(),
            arguments: Some(raw_json(&call.arguments).get().into()),
            idempotency_key: Some(key),
            ..CallParams::default()
        };
        let request = CallRequest::unattended(caller, params, Origin::Client, cancel.clone());
        let mut running = pin!(self.engine.call(request));
        tokio::select! {
            settled = &mut running => settled,
            () = sleep(self.time_left(frame)) => {
                cancel.cancel();
                running.await
            }
        }
    }

    /// Why the run cannot go on after this call, if it cannot.
    fn stop_after(&self, frame: &AgentFrame, settled: &Settled) -> Option<RunStop> {
        let id = &settled.id;
        if settled.awaits_approval && !self.request.cancel.is_cancelled() {
            let message = format!("The call {id} needs a person's approval.");
            return Some(StopReason::ApprovalRequired.because(message));
        }
        if matches!(settled.reply, Reply::None) {
            let interruption = self.check_not_interrupted(frame).err();
            return Some(interruption.unwrap_or_else(|| outcome_uncertain(id)));
        }
        match settled.code? {
            Code::OutcomeUncertain => Some(outcome_uncertain(id)),
            Code::BudgetExhausted => {
                let message = format!("The call {id} is past a limit of the policy.");
                Some(StopReason::BudgetExhausted.because(message))
            }
            _ => None,
        }
    }

    /// The last call under `key` that has reached its tool, or may have. The ledger is asked
    /// because an idempotency key lasts a day, and a run can be stopped for longer.
    async fn earlier_call(&self, key: &str) -> Result<Option<CallRecord>, RunStop> {
        if !self.is_resumed {
            return Ok(None);
        }
        let key = toolgate_core::recorded_key(&self.request.principal.name, key);
        let filter = Filter {
            run: Some(self.request.id.clone()),
            principal: Some(self.request.principal.name.clone()),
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
            StopReason::LedgerUnavailable
                .because(format!("The run's earlier calls cannot be read: {error}."))
        })
    }

    fn record_of(&self, frame: &AgentFrame, call: &RequestedCall, settled: Settled) -> StepRecord {
        let Settled { reply, succeeded, id, state, code, .. } = settled;
        let tool = self.engine.snapshot().catalog.tool(&call.name).cloned();
        let result = match &reply {
            Reply::Result(json) => ToolResult::parse(json).ok(),
            Reply::Error(_) | Reply::None => None,
        };
        let text = match &reply {
            Reply::Result(_) => result.as_ref().map(as_text).unwrap_or_default(),
            Reply::Error(error) => error.message.clone(),
            Reply::None => "The call was cancelled.".into(),
        };
        let text = if succeeded { Ok(text) } else { Err(text) };
        let mut record = text_record(frame, call, state, text);
        if succeeded && let Some(structured) = result.and_then(|result| result.structured()) {
            record.step.output = Some(raw_json(structured));
        }
        record.step.call_id = Some(id);
        record.step.code = code;
        record.step.effect = tool.as_ref().map(|tool| tool.behaviour.effect);
        if let Some(tool) = tool
            && (succeeded || code == Some(Code::ToolError))
        {
            let json = if let Reply::Result(json) = reply { json } else { String::new() };
            record.result = Some(RawResult { tool: tool.canonical_name.clone(), json });
        }
        record
    }
}

fn is_replayable(call: &CallRecord) -> bool {
    call.detail.result_hash.is_some()
        && call.started_at.elapsed().is_ok_and(|age| age < REPLAY_WINDOW)
}

/// The record of a call whose outcome the ledger has, though its result is no longer kept.
fn record_from_ledger(
    frame: &AgentFrame,
    call: &RequestedCall,
    earlier: &CallRecord,
) -> StepRecord {
    let text = match earlier.state {
        CallState::Succeeded => Ok("The call took effect. Its result was lost.".into()),
        _ => Err(earlier.detail.message.clone().unwrap_or("The call failed.".into())),
    };
    let mut record = text_record(frame, call, earlier.state, text);
    record.step.call_id = Some(earlier.id.clone());
    record.step.code = earlier.code;
    record.step.effect = earlier.detail.effect;
    record
}

fn outcome_uncertain(id: &str) -> RunStop {
    StopReason::OutcomeUncertain.because(format!(
        "The call {id}, or an earlier one like it, may or may not have taken effect."
    ))
}

/// The record of a step of which only the text is known: its output, or its error.
fn text_record(
    frame: &AgentFrame,
    call: &RequestedCall,
    state: CallState,
    outcome: Result<String, String>,
) -> StepRecord {
    let step = RunStep {
        tool_id: call.name.clone(),
        input: raw_json(&call.arguments),
        output: outcome.as_ref().ok().map(|text| raw_json(&quote(text))),
        error: outcome.clone().err(),
        duration_ms: 0,
        agent: frame.agent.name.clone(),
        call_id: None,
        state,
        code: None,
        effect: None,
    };
    StepRecord {
        step,
        text: outcome.unwrap_or_else(|error| format!("Error: {error}")),
        result: None,
    }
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
