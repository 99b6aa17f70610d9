//! Drives a model under a contract.

mod frame;
pub(crate) mod journal;
mod step;
mod turn;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use frame::Frame;
use futures_util::future::join_all;
use journal::{ASIDE, Done, Journal, START, Start, place_of_call, place_of_turn};
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use toolgate_config::{Agent, Capture, Config, Strategy, TraceLevel};
use toolgate_core::{Event, Identity, cpu_heavy};
use toolgate_engine::Engine;
use toolgate_store::{Store, StoreError};

use crate::context::{Conversation, Exchange};
use crate::input;
use crate::model::{Model, ToolCall, Turn};
use crate::result::{Answer, Reason, Step, Stop, Usage};

const MAX_TOGETHER: usize = 16;

pub struct Job {
    /// Also the run that its calls are recorded under.
    pub id: String,
    pub principal: Identity,
    /// `None` for whichever the run began with.
    pub agent: Option<String>,
    /// JSON text. `None` only resumes. If the run exists, it must be the same.
    pub input: Option<String>,
    pub model: Model,
    /// Ends it at once, with any call that is running.
    pub cancel: CancellationToken,
    /// Ends it once no call is running.
    pub pause: CancellationToken,
}

#[derive(Debug, thiserror::Error)]
pub enum NotRun {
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
    job: &'a Job,
    /// As it was at the start. The engine judges each call by the one then in force.
    config: Arc<Config>,
    journal: Journal,
    is_resumed: bool,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    steps: Vec<Step>,
    /// Those that have been begun.
    steps_taken: u32,
    usage: Usage,
    /// By agent, and under `None` the first one's.
    turns: HashMap<Option<String>, usize>,
    wanted: Vec<(String, String)>,
    /// Some tool's data, or some agent's conversation, is not to be kept.
    is_private: bool,
}

pub async fn run(engine: &Engine, store: &Store, job: &Job) -> Result<Answer, NotRun> {
    let config = Arc::clone(&engine.snapshot().config);
    if !engine.admits(&job.principal).await? {
        return Err(NotRun::NotAdmitted);
    }
    let mut journal = Journal::new(store, &job.id, &job.principal.name, config.gateway.retention);
    let earlier = journal
        .start()
        .await?
        .map(|start| start.ok_or_else(|| NotRun::Forgotten(job.id.clone())))
        .transpose()?;
    let is_resumed = earlier.is_some();
    let name = job
        .agent
        .as_ref()
        .filter(|_| job.input.is_some() || is_resumed)
        .or(earlier.as_ref().map(|start| &start.agent));
    let name = name.ok_or_else(|| NotRun::UnknownRun(job.id.clone()))?;
    let agent = config
        .agent(name)
        .filter(|_| config.gateway.principals.may_act_as(&job.principal.name, Some(name)));
    let agent = Arc::clone(agent.ok_or_else(|| NotRun::UnknownAgent(name.clone()))?);
    let input = job.input.as_ref().map(|json| {
        cpu_heavy(|| input::prepare(&agent, json)).map(|json| config.secrets.redact_json(json))
    });
    if earlier.as_ref().is_some_and(|start| {
        start.agent != agent.name
            || input.as_ref().is_some_and(|own| own.as_ref() != Ok(&start.input))
    }) {
        return Err(NotRun::Differs(job.id.clone()));
    }
    let input = input
        .or(earlier.map(|start| Ok(start.input)))
        .ok_or_else(|| NotRun::UnknownRun(job.id.clone()))?;
    let mut tally = Tally::default();
    if input.is_ok() {
        journal.claim().await?;
        journal
            .set_aside::<Turn>()
            .into_iter()
            .for_each(|turn| tally.usage.add(turn.usage.unwrap_or_default()));
    }
    let execution =
        Execution { engine, store, job, config, journal, is_resumed, tally: Mutex::new(tally) };
    let outcome = execution.begin(&agent, input).await;
    Ok(execution.conclude(&agent, outcome).await)
}

impl Execution<'_> {
    async fn begin(
        &self,
        agent: &Arc<Agent>,
        input: Result<String, String>,
    ) -> Result<String, Stop> {
        let input = input.map_err(|why| Reason::InvalidInput.because(why))?;
        let start = Start { agent: agent.name.clone(), input };
        if !self.is_resumed {
            self.journal.write(START, &start, None).await?;
        }
        self.job.cancel.run_until_cancelled(self.engine.first_listings()).await;
        let outcome = self.converse(Frame::first(agent), start.input).await;
        if let Err(Stop(Reason::Timeout, _)) = outcome {
            // Or resuming would give back the time since the last checkpoint.
            self.journal.write(&format!("time{ASIDE}"), &(), None).await?;
        }
        outcome
    }

    async fn converse(&self, frame: Frame, input: String) -> Result<String, Stop> {
        let task = toolgate_wire::json::as_str(&input).map_or_else(|| input.clone(), Into::into);
        let mut conversation = Conversation {
            instructions: frame.agent.instructions.clone(),
            task,
            exchanges: Vec::new(),
        };
        let mut results = HashMap::new();
        self.tally.lock().is_private |=
            frame.agent.trace_level != TraceLevel::Full || self.has_private_tool(&frame.agent);
        loop {
            let place = place_of_turn(&frame.prefix, conversation.exchanges.len() + 1);
            let turn = self.turn(&frame, &place, &conversation, &mut results).await?;
            if turn.calls.is_empty() {
                return Ok(turn.say.unwrap_or_default());
            }
            let done = self.steps(&frame, &place, &turn.calls).await?;
            let observations =
                done.into_iter().map(|done| turn::observe(done, &mut results)).collect();
            conversation.exchanges.push(Exchange { turn, observations });
        }
    }

    async fn steps(
        &self,
        frame: &Frame,
        turn: &str,
        calls: &[ToolCall],
    ) -> Result<Vec<Done>, Stop> {
        let together =
            if frame.agent.plan.strategy == Strategy::Parallel { MAX_TOGETHER } else { 1 };
        let (mut all, numbered) = (Vec::new(), Vec::from_iter((1..).zip(calls)));
        for group in numbered.chunks(together) {
            let mut first_stop = None;
            for (done, stop) in join_all(
                group
                    .iter()
                    .map(|(number, call)| self.step(frame, place_of_call(turn, *number), call)),
            )
            .await
            {
                self.tally.lock().steps.extend(done.as_ref().map(|done| done.step.clone()));
                all.extend(done);
                first_stop = first_stop.or(stop);
            }
            first_stop.map_or(Ok(()), Err)?;
        }
        Ok(all)
    }

    fn has_private_tool(&self, agent: &Agent) -> bool {
        let catalog = &self.engine.snapshot().catalog;
        let own = catalog.listed().iter().filter(|tool| agent.allows(&tool.canonical_name));
        let mut reached = own.flat_map(|tool| {
            tool.fallback.iter().filter_map(|next| catalog.canonical(&next.tool)).chain([tool])
        });
        reached.any(|tool| tool.capture == Some(Capture::None))
    }

    /// Before anything is done that is not in the journal.
    async fn may_go_on(&self, frame: &Frame) -> Result<(), Stop> {
        self.is_uninterrupted(frame)?;
        let is_admitted = self.engine.admits(&self.job.principal).await.map_err(|error| {
            Reason::LedgerUnavailable.because(format!("Suspensions cannot be read: {error}."))
        })?;
        if !is_admitted {
            return Err(Reason::Cancelled
                .because("The principal is suspended, or its credential is revoked."));
        }
        self.journal.as_holder(None).await
    }

    fn helpers(&self, frame: &Frame) -> Vec<&Arc<Agent>> {
        frame
            .helpers(&self.config)
            .filter(|agent| {
                self.config
                    .gateway
                    .principals
                    .may_act_as(&self.job.principal.name, Some(&agent.name))
            })
            .collect()
    }

    fn is_uninterrupted(&self, frame: &Frame) -> Result<(), Stop> {
        if self.job.cancel.is_cancelled() || self.job.pause.is_cancelled() {
            return Err(Reason::Cancelled.because("The run was cancelled."));
        } else if self.time_left(frame).is_zero() {
            return Err(Reason::Timeout.because("The run has used up its `timeout_ms`."));
        }
        Ok(())
    }

    fn time_left(&self, frame: &Frame) -> Duration {
        frame.deadline.saturating_sub(self.journal.elapsed())
    }

    async fn conclude(self, agent: &Agent, outcome: Result<String, Stop>) -> Answer {
        let (Tally { steps, usage, wanted, is_private, .. }, run) =
            (self.tally.into_inner(), &self.job.id);
        if outcome.is_ok()
            && (is_private || self.config.gateway.capture == Capture::None)
            && let Err(error) = self.journal.forget_conversation().await
        {
            tracing::error!(run, "the conversation is kept until it expires: {error}");
        }
        let (reason, message) = outcome
            .as_ref()
            .err()
            .map(|Stop(reason, words)| (*reason, self.config.secrets.redact(words).into_owned()))
            .unzip();
        let (status, final_output) = (reason.map_or("completed", Reason::status), outcome.ok());
        let output = final_output.as_deref().filter(|_| agent.log_output);
        tracing::info!(
            run,
            agent = agent.name,
            reason = reason.map(Reason::as_str),
            output,
            "run {status}"
        );
        let detail = json!({
            "run": run, "principal": self.job.principal.name, "agent": agent.name, "version": agent.version, "model": self.job.model.name(),
            "status": status, "reason": reason, "steps": steps.len(), "usage": usage,
        });
        self.store.append_event(Event::now("agent_run", detail));
        Answer {
            execution_id: run.clone(),
            agent: agent.name.clone(),
            status,
            reason,
            message,
            steps,
            final_output,
            usage,
            wanted,
        }
    }
}
