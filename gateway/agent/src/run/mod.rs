//! Drives a model under a contract.
//!
//! [`run`] finds out whether the run is new or resumed, and claims it. `converse` then alternates
//! between a [`turn`] of the model and the [`step`]s that it asks for, until the model answers or
//! something stops it. Both go through the [`journal`], so a resumed run takes the same path.

mod frame;
pub(crate) mod journal;
mod step;
mod turn;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use frame::AgentFrame;
use futures_util::future::join_all;
use journal::{
    NOT_REPLAYED, RunJournal, RunStart, START, StepRecord, StoredStart, place_of_call,
    place_of_turn,
};
use parking_lot::Mutex;
use serde_json::json;
use step::StepOutcome;
use tokio_util::sync::CancellationToken;
use toolgate_config::{Agent, Capture, Config, Strategy, TraceLevel};
use toolgate_core::{Event, Identity, cpu_heavy};
use toolgate_engine::Engine;
use toolgate_store::{Store, StoreError};

use crate::context::{CompletedTurn, Conversation};
use crate::input;
use crate::model::{Model, ModelTurn, RequestedCall};
use crate::result::{RunResult, RunStatus, RunStep, RunStop, StopReason, Usage};

const MAX_PARALLEL_STEPS: usize = 16;

pub struct RunRequest {
    /// The execution id. The ledger records the calls under a run of this name.
    pub id: String,
    pub principal: Identity,
    /// `None` for whichever agent the run began with.
    pub agent: Option<String>,
    /// JSON text. With `None`, the run must exist. If it does, any input must equal its first.
    pub input: Option<String>,
    pub model: Model,
    /// Ends the run at once, with any call that is running.
    pub cancel: CancellationToken,
    /// Ends the run once no call is running.
    pub pause: CancellationToken,
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("there is no agent `{0}` that this principal can run")]
    UnknownAgent(String),
    #[error("this principal has no run {0}; it may have expired")]
    UnknownRun(String),
    #[error("the run {0} is completed, and its conversation was not kept")]
    Forgotten(String),
    #[error("the run {0} was begun with another agent or input")]
    Differs(String),
    #[error("the principal is suspended")]
    NotAdmitted,
    #[error(transparent)]
    Store(#[from] StoreError),
}

struct Execution<'a> {
    engine: &'a Engine,
    store: &'a Store,
    request: &'a RunRequest,
    /// The configuration at the start. The engine judges each call by the one then in force.
    config: Arc<Config>,
    journal: RunJournal,
    is_resumed: bool,
    progress: Mutex<RunProgress>,
}

#[derive(Default)]
struct RunProgress {
    steps: Vec<RunStep>,
    /// How many steps have been begun.
    steps_taken: u32,
    usage: Usage,
    /// How many turns each agent has had, by [`AgentFrame::speaker`].
    turns: HashMap<Option<String>, usize>,
    requested_calls: Vec<RequestedCall>,
    /// Some tool's data, or some agent's conversation, is not to be kept.
    is_private: bool,
}

pub async fn run(
    engine: &Engine,
    store: &Store,
    request: &RunRequest,
) -> Result<RunResult, RunError> {
    let config = Arc::clone(&engine.snapshot().config);
    if !engine.admits(&request.principal).await? {
        return Err(RunError::NotAdmitted);
    }
    let mut journal =
        RunJournal::new(store, &request.id, &request.principal.name, config.gateway.retention);
    let earlier = match journal.read_start().await? {
        StoredStart::NotBegun => None,
        StoredStart::Forgotten => return Err(RunError::Forgotten(request.id.clone())),
        StoredStart::Found(start) => Some(start),
    };
    let agent = find_agent(&config, request, earlier.as_ref())?;
    let is_resumed = earlier.is_some();
    let given_input = request.input.as_ref().map(|json| {
        cpu_heavy(|| input::prepare(&agent, json)).map(|json| config.secrets.redact_json(json))
    });
    let input = match (earlier, given_input) {
        (None, None) => return Err(RunError::UnknownRun(request.id.clone())),
        (None, Some(given)) => given,
        (Some(start), given) => {
            let is_same_input = given.is_none_or(|given| given.as_ref() == Ok(&start.input));
            if start.agent != agent.name || !is_same_input {
                return Err(RunError::Differs(request.id.clone()));
            }
            Ok(start.input)
        }
    };
    let mut progress = RunProgress::default();
    if let Ok(input) = &input {
        journal.claim().await?;
        if !is_resumed && engine.snapshot().config.needs_guard() {
            engine.note_user_words(&request.principal.name, &request.id, &task_in(input)).await?;
        }
        for failed_turn in journal.not_replayed::<ModelTurn>() {
            progress.usage.add(failed_turn.usage.unwrap_or_default());
        }
    }
    let execution = Execution {
        engine,
        store,
        request,
        config,
        journal,
        is_resumed,
        progress: Mutex::new(progress),
    };
    let outcome = execution.begin(&agent, input).await;
    Ok(execution.finish(&agent, outcome).await)
}

/// A run's input, which is JSON text, as the model is given it.
fn task_in(input: &str) -> String {
    toolgate_wire::json::as_str(input).map_or_else(|| input.to_owned(), Into::into)
}

/// The agent that `request` names, or else the one that its run began with.
fn find_agent(
    config: &Config,
    request: &RunRequest,
    earlier: Option<&RunStart>,
) -> Result<Arc<Agent>, RunError> {
    let name = match (&request.agent, earlier) {
        (Some(name), Some(_)) => name,
        (Some(name), None) if request.input.is_some() => name,
        (None, Some(start)) => &start.agent,
        (_, None) => return Err(RunError::UnknownRun(request.id.clone())),
    };
    match config.agent(name) {
        Some(agent)
            if config.gateway.principals.may_act_as(&request.principal.name, Some(name)) =>
        {
            Ok(Arc::clone(agent))
        }
        _ => Err(RunError::UnknownAgent(name.clone())),
    }
}

impl Execution<'_> {
    async fn begin(
        &self,
        agent: &Arc<Agent>,
        input: Result<String, String>,
    ) -> Result<String, RunStop> {
        let input = input.map_err(|why| StopReason::InvalidInput.because(why))?;
        let start = RunStart { agent: agent.name.clone(), input };
        if !self.is_resumed {
            self.journal.write(START, &start, None).await?;
        }
        self.request.cancel.run_until_cancelled(self.engine.first_listings()).await;
        let outcome = self.converse(AgentFrame::root(agent), start.input).await;
        if let Err(RunStop { reason: StopReason::Timeout, .. }) = outcome {
            // Without this, resuming would give back the time since the last checkpoint.
            self.journal.write(&format!("time{NOT_REPLAYED}"), &(), None).await?;
        }
        outcome
    }

    /// Runs one frame to its end, and returns its agent's answer.
    async fn converse(&self, frame: AgentFrame, input: String) -> Result<String, RunStop> {
        let mut conversation = Conversation {
            instructions: frame.agent.instructions.clone(),
            task: task_in(&input),
            completed_turns: Vec::new(),
        };
        let mut unstored = HashMap::new();
        self.progress.lock().is_private |=
            frame.agent.trace_level != TraceLevel::Full || self.has_private_tool(&frame.agent);
        loop {
            let place = place_of_turn(&frame.prefix, conversation.completed_turns.len() + 1);
            let turn = self.turn(&frame, &place, &conversation, &mut unstored).await?;
            if turn.calls.is_empty() {
                return Ok(turn.say.unwrap_or_default());
            }
            let records = self.steps(&frame, &place, &turn.calls).await?;
            let observations =
                records.into_iter().map(|record| turn::observe(record, &mut unstored)).collect();
            conversation.completed_turns.push(CompletedTurn { turn, observations });
        }
    }

    /// Takes a turn's steps in groups. A step that stops the run lets the rest of its group finish.
    async fn steps(
        &self,
        frame: &AgentFrame,
        turn: &str,
        calls: &[RequestedCall],
    ) -> Result<Vec<StepRecord>, RunStop> {
        let is_parallel = frame.agent.plan.strategy == Strategy::Parallel;
        let group_size = if is_parallel { MAX_PARALLEL_STEPS } else { 1 };
        let numbered = Vec::from_iter((1..).zip(calls));
        let mut records = Vec::new();
        for group in numbered.chunks(group_size) {
            let running = group
                .iter()
                .map(|(number, call)| self.step(frame, place_of_call(turn, *number), call));
            let mut first_stop = None;
            for StepOutcome { record, stop } in join_all(running).await {
                if let Some(record) = record {
                    self.progress.lock().steps.push(record.step.clone());
                    records.push(record);
                }
                first_stop = first_stop.or(stop);
            }
            if let Some(stop) = first_stop {
                return Err(stop);
            }
        }
        Ok(records)
    }

    fn has_private_tool(&self, agent: &Agent) -> bool {
        let catalog = &self.engine.snapshot().catalog;
        let own = catalog.listed().iter().filter(|tool| agent.allows(&tool.canonical_name));
        let mut reached = own.flat_map(|tool| {
            tool.fallback.iter().filter_map(|next| catalog.canonical(&next.tool)).chain([tool])
        });
        reached.any(|tool| tool.capture == Some(Capture::None))
    }

    /// This comes before each turn or call that is not in the journal.
    async fn check_may_continue(&self, frame: &AgentFrame) -> Result<(), RunStop> {
        self.check_not_interrupted(frame)?;
        let is_admitted = self.engine.admits(&self.request.principal).await.map_err(|error| {
            StopReason::LedgerUnavailable.because(format!("Suspensions cannot be read: {error}."))
        })?;
        if !is_admitted {
            return Err(StopReason::Cancelled
                .because("The principal is suspended, or its credential is revoked."));
        }
        self.journal.check_claim().await
    }

    /// The agents that both the contract and the principal's confinement let `frame` delegate to.
    fn subagents(&self, frame: &AgentFrame) -> Vec<&Arc<Agent>> {
        let principals = &self.config.gateway.principals;
        let principal = &self.request.principal.name;
        let allowed = frame.subagents(&self.config);
        allowed.filter(|agent| principals.may_act_as(principal, Some(&agent.name))).collect()
    }

    fn check_not_interrupted(&self, frame: &AgentFrame) -> Result<(), RunStop> {
        if self.request.cancel.is_cancelled() || self.request.pause.is_cancelled() {
            return Err(StopReason::Cancelled.because("The run was cancelled."));
        }
        if self.time_left(frame).is_zero() {
            return Err(StopReason::Timeout.because("The run has used up its `timeout_ms`."));
        }
        Ok(())
    }

    fn time_left(&self, frame: &AgentFrame) -> Duration {
        frame.limit.time.saturating_sub(self.journal.elapsed())
    }

    /// Logs and records how the run has ended, and forgets a conversation that is not to be kept.
    async fn finish(self, agent: &Agent, outcome: Result<String, RunStop>) -> RunResult {
        let RunProgress { steps, usage, requested_calls, is_private, .. } =
            self.progress.into_inner();
        let run = &self.request.id;
        if outcome.is_ok()
            && (is_private || self.config.gateway.capture == Capture::None)
            && let Err(error) = self.journal.forget_conversation().await
        {
            tracing::error!(run, "the conversation is kept until it expires: {error}");
        }
        let stop = outcome.as_ref().err();
        let reason = stop.map(|stop| stop.reason);
        let message = stop.map(|stop| self.config.secrets.redact(&stop.message).into_owned());
        let status = reason.map_or(RunStatus::Completed, StopReason::status);
        let final_output = outcome.ok();
        let output = if agent.log_output { final_output.as_deref() } else { None };
        tracing::info!(
            run,
            agent = agent.name,
            reason = reason.map(StopReason::as_str),
            output,
            "run {}",
            status.as_str()
        );
        let detail = json!({
            "run": run,
            "principal": self.request.principal.name,
            "agent": agent.name,
            "version": agent.version,
            "model": self.request.model.name(),
            "status": status,
            "reason": reason,
            "steps": steps.len(),
            "usage": usage,
        });
        self.store.append_event(Event::now("agent_run", detail));
        RunResult {
            execution_id: run.clone(),
            agent: agent.name.clone(),
            status,
            reason,
            message,
            steps,
            final_output,
            usage,
            requested_calls,
        }
    }
}
