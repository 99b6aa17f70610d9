//! The path of a call. Every front comes through [`Engine::call`], and there is no other way to
//! an upstream.
//!
//! Each stage returns a value that only it can make and that the next one needs, so a stage
//! cannot be skipped or reordered without a compile error.

mod authorize;
mod builtin;
mod capture;
mod dispatch;
mod handoff;
mod identify;
mod limit;
mod observe;
mod record;
mod repeats;
mod resolve;
mod settle;
mod shape;
mod validate;

use std::pin::Pin;
use std::sync::Arc;

pub(crate) use authorize::MAX_HELD_CALLS;
use authorize::{Hold, authorize};
pub(crate) use builtin::MAX_ARTIFACT_READS;
pub(crate) use dispatch::MAX_LATE_ANSWERS;
use dispatch::{Late, dispatch};
use identify::identify;
pub(crate) use limit::Meters;
use limit::{Charge, limit};
use record::record;
use resolve::resolve;
use settle::settle;
pub(crate) use shape::Shaped;
use shape::shape;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use toolgate_adapter::{Delegation, Progress, Relay};
use toolgate_catalog::{Endpoint, Tool};
use toolgate_config::{Agent, Capture, Config, TraceLevel};
use toolgate_core::{CallState, Identity};
use toolgate_policy::Shaping;
use toolgate_store::Reservation;
use toolgate_wire::call::{BadCall, CallParams, Defect};
use toolgate_wire::elicitation::Answer;
use toolgate_wire::rpc::RpcError;
use toolgate_wire::{Era, Method};
use validate::validate;

use crate::Engine;
use crate::failure::{Code, Ends, Failure, Stage, Stop};
use crate::twins::Membership;
use crate::upstream::Slot;

impl Engine {
    /// Governs, makes and records one call. Run the future to its end, or the call goes
    /// unrecorded: to give up on it, use [`CallRequest::cancel`].
    pub async fn call(&self, request: CallRequest) -> Settled {
        let mut call = identify(self, request).await;
        let outcome = match (builtin::intercept(&mut call), call.obstacle.take()) {
            (_, Some(obstacle)) => Err(obstacle),
            (Some(own), None) => Box::pin(builtin::answer(&mut call, own)).await,
            (None, None) => conduct(&mut call).await,
        };
        settle(call, outcome).await
    }
}

async fn conduct(call: &mut Call<'_>) -> Result<Shaped, Failure> {
    loop {
        let outcome = govern(call).await;
        limit::give_back(call).await;
        limit::refund_if_unsent(call).await;
        match outcome {
            Ok(shaped) | Err(Stop::Replay(shaped)) => return Ok(shaped),
            Err(Stop::Failed(failure)) => return Err(failure),
            Err(Stop::Reconsider) => identify::start_over(call),
        }
    }
}

async fn govern(call: &mut Call<'_>) -> Result<Shaped, Stop> {
    let resolved = resolve(call.at(Stage::Resolve)).await?;
    let valid = validate(call.at(Stage::Validate), resolved)?;
    let authorized = authorize(call.at(Stage::Authorize), valid).await?;
    let admitted = limit(call.at(Stage::Limit), authorized).await?;
    let recorded = record(call.at(Stage::Record), admitted).await?;
    let answer = dispatch(call.at(Stage::Dispatch), recorded).await?;
    Ok(shape(call.at(Stage::Shape), answer).await?)
}

pub struct CallRequest {
    pub caller: Caller,
    pub params: Result<CallParams, Box<BadCall>>,
    pub origin: Origin,
    pub cancel: CancellationToken,
    pub progress: Option<Progress>,
    pub prompter: Prompter,
    /// As the caller offers it. The upstream gets what its namespace and policy allow of it.
    pub relay: Relay,
}

/// All but a client's calls name their tool as policies do, and can reach one that has `hide` set.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    Client,
    Canary,
    /// In place of the call with this id.
    Fallback(String),
    /// A person's, to undo the call with this id.
    Compensation(String),
}

/// How the person at the client can be asked something.
#[derive(Clone)]
pub enum Prompter {
    None,
    /// Takes a question's params. Dropping the future withdraws the question.
    Live(Arc<dyn Fn(String) -> Question + Send + Sync>),
    /// The call ends with the question, and the client repeats it with the answer.
    ByRetry,
}

type Question = Pin<Box<dyn Future<Output = Answer> + Send>>;

#[derive(Debug, Clone)]
pub struct Caller {
    pub principal: Identity,
    /// As the client describes itself.
    pub client: Option<String>,
    pub era: Era,
    pub endpoint: Endpoint,
    /// The run that the front's own header or option names.
    pub named_run: Option<String>,
    /// The run of its protocol session or stdio process.
    pub session_run: Option<String>,
}

#[derive(Debug)]
pub struct Settled {
    pub reply: Reply,
    /// Whether the tool ran and reported no error.
    pub succeeded: bool,
    /// How its result strayed from what was promised of it.
    pub output_problem: Option<String>,
    /// As the ledger has them.
    pub id: String,
    pub state: CallState,
    pub code: Option<Code>,
    /// It ended while a request for its approval was open.
    pub awaits_approval: bool,
    /// Its result is that of an earlier call with its key.
    pub is_replay: bool,
}

#[derive(Debug)]
pub enum Reply {
    /// JSON text.
    Result(String),
    Error(RpcError),
    /// The caller cancelled, and is owed nothing.
    None,
}

/// What the stages share. Each adds what it learns to `entry`.
struct Call<'a> {
    engine: &'a Engine,
    began: Instant,
    identity: Identity,
    era: Era,
    endpoint: Endpoint,
    params: CallParams,
    defect: Option<Defect>,
    /// Why it could not be identified, if it could not.
    obstacle: Option<Failure>,
    cancel: CancellationToken,
    progress: Option<Progress>,
    prompter: Prompter,
    relay: Relay,
    /// The arguments as the caller sent them. Each pass through the stages starts from these.
    given_arguments: Option<Arc<str>>,
    /// JSON text, with any repairs that this pass has made.
    arguments: Option<Arc<str>>,
    /// Set once it has begun to wait for approval.
    hold: Option<Hold>,
    /// The limits that want to hear of its outcome.
    watchers: Vec<Charge>,
    /// What it has been charged in Redis.
    loan: Option<Reservation>,
    spent: limit::Spent,
    origin: Origin,
    /// The contract that it is made under.
    agent: Option<Arc<Agent>>,
    /// The failed tool, if this call is a fallback that a contract chose for it.
    switched_from: Option<Arc<Tool>>,
    /// The lowest of the contracts that narrow it.
    trace_level: TraceLevel,
    /// The configuration that was in force when it began.
    first_config: Arc<Config>,
    /// A fallback keeps nothing where the call that it stands in for keeps nothing.
    max_capture: Capture,
    /// Set once it is resolved.
    tool: Option<Arc<Tool>>,
    /// The tool that began the task that it is about.
    task_tool: Option<Arc<Tool>>,
    shaping: Shaping,
    /// What its caller sent has been checked. Any stand-in that it holds now is a `[[redact]]` table's.
    is_free_of_stand_ins: bool,
    /// Its places among the calls with its key, and with its arguments. They last until it is recorded.
    by_key: Option<Membership<'a>>,
    by_hash: Option<Membership<'a>>,
    /// The place that it has queued for, kept while it is judged again.
    slot: Option<Slot>,
    /// See [`Caller::session_run`].
    session: Option<String>,
    /// Its caller's own connection, in an isolated namespace.
    instance: Option<Slot>,
    delegation: Option<Arc<Delegation>>,
    /// The ledger has turned it away as a repeat, and has yet to be asked of what.
    has_precedent: bool,
    /// The attempt that it gave up on, which may still be answered.
    late: Option<Late>,
    tracing: Option<observe::Tracing>,
    entry: toolgate_core::CallRecord,
}

/// Why a wait was cut short.
#[derive(Clone, Copy)]
enum Interrupt {
    Cancelled,
    Shutdown,
}

/// Whether both tools read or both change. A read must not pass for a change that has failed, nor a
/// change be made for a read.
fn is_same_kind(one: &Tool, other: &Tool) -> bool {
    let is_read = |tool: &Tool| tool.behaviour.effect == toolgate_policy::Effect::Read;
    is_read(one) == is_read(other)
}

impl Call<'_> {
    /// A fallback's own fallbacks are tried by the call that it stands in for.
    fn has_fallback(&self, tool: &Tool) -> bool {
        (!tool.fallback.is_empty() || !self.contract_fallbacks(tool).is_empty())
            && matches!(self.origin, Origin::Client | Origin::Compensation(_))
    }

    /// The tools that its contract switches to.
    fn contract_fallbacks(&self, tool: &Tool) -> Vec<String> {
        let Some(agent) = self.agent.as_ref().filter(|_| tool.method == Method::CallTool) else {
            return Vec::new();
        };
        let snapshot = self.engine.snapshot();
        let may_fit = |name: &str| match snapshot.catalog.canonical(name) {
            Some(fallback) => is_same_kind(tool, fallback),
            // A server that has never been listed may still be starting. The fallback's own call
            // waits for it, and checks the tool's kind then.
            None => name
                .split_once(toolgate_config::SEPARATOR)
                .is_some_and(|(namespace, _)| !snapshot.catalog.is_pinned(namespace)),
        };
        let names = agent.plan.switch_to.iter().map(|(name, _)| name);
        names
            .filter(|name| {
                **name != tool.canonical_name
                    && may_fit(name)
                    && snapshot.is_within_contract(&self.identity.name, &self.endpoint, Some(name))
            })
            .cloned()
            .collect()
    }

    async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T, Interrupt> {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(Interrupt::Cancelled),
            () = self.engine.abort_calls.cancelled() => Err(Interrupt::Shutdown),
            done = work => Ok(done),
        }
    }

    fn elapsed_us(&self) -> u64 {
        self.began.elapsed().as_micros().try_into().unwrap_or(u64::MAX)
    }
}

impl Interrupt {
    fn clause(self) -> &'static str {
        match self {
            Self::Cancelled => "the caller cancelled it",
            Self::Shutdown => "the gateway shut down",
        }
    }

    /// For a call that cannot have changed anything.
    fn at(self, stage: Stage) -> Failure {
        match self {
            Self::Cancelled => stage.is_cancelled(),
            Self::Shutdown => {
                stage.fails(Code::UpstreamUnavailable, "The gateway shut down. Try again shortly.")
            }
        }
    }
}
