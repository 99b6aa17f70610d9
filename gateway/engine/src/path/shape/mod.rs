//! Makes a result fit to hand over. All that needs no change stays as it came.
//!
//! A result comes from the call's upstream, from a fallback or from the store as a replay, and may
//! be inside a task or in the form of a prompt or a resource. Each of those is first inspected
//! (`inspect.rs`), as a late answer is too, and then held to its budget (`budget.rs`).

mod budget;
mod checks;
mod era;
mod forms;
mod inspect;
mod links;
mod own_schema;
mod task;

use std::sync::Arc;

pub use checks::check_failure;
pub use inspect::{Inspected, Inspector};
use toolgate_catalog::Tool;
use toolgate_core::{CallState, Code, Stage, cpu_bound};
use toolgate_policy::{Budget, Effect};
use toolgate_wire::result::{ResultError, ToolResult};
use toolgate_wire::{Method, meta};

use crate::call::{Call, Draft, Failure, Interrupt, handoff, sentence};
use crate::path::dispatch::Delivered;
use crate::path::repeats::Replay;
use crate::path::validate::Outbound;

/// A result that the caller may not see yet. Only a stage's own output makes one.
pub struct Unshaped {
    outbound: Arc<Outbound>,
    result: String,
    source: Source,
}

#[derive(Clone, Copy)]
enum Source {
    /// `is_instance` if it came over the caller's own connection, in an isolated namespace.
    Upstream {
        is_instance: bool,
    },
    Replay,
    /// A client's own tool, as a hook reports it. The client has a budget of its own.
    Client,
    /// With the budget of the fallback's own rules, which has yet to be applied.
    Fallback {
        budget: Budget,
    },
}

/// A result as the caller gets it.
#[derive(Debug)]
pub struct Shaped {
    result: String,
    error: Option<String>,
}

impl Unshaped {
    pub fn delivered(delivered: Delivered) -> Self {
        let source = Source::Upstream { is_instance: delivered.is_from_instance() };
        let (outbound, result) = delivered.into_parts();
        Self { outbound, result, source }
    }

    pub fn reported(outbound: Arc<Outbound>, result: String) -> Self {
        Self { outbound, result, source: Source::Client }
    }

    pub fn replayed(replay: Replay) -> Self {
        let (outbound, result) = replay.into_parts();
        Self { outbound, result, source: Source::Replay }
    }

    /// The result of the fallback `name`, as the answer to `outbound`. It says that it is one.
    pub fn from_fallback(outbound: Arc<Outbound>, name: &str, own: Shaped, budget: Budget) -> Self {
        let notice =
            format!("toolgate: the tool that you called failed, so {name} answered in its place.");
        let result = ToolResult::parse(&own.result)
            .map(|parsed| parsed.annotated(meta::ANSWERED_BY, name, Some(&notice)))
            .unwrap_or(own.result);
        Self { outbound, result, source: Source::Fallback { budget } }
    }
}

impl Shaped {
    /// For the gateway's own tools, which hand over only what has been pinned or shaped before.
    pub fn of_builtin(result: String) -> Self {
        Self { result, error: None }
    }

    /// The tool's own words, if it reported an error.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// JSON text.
    pub fn result(&self) -> &str {
        &self.result
    }

    pub fn into_result(self) -> String {
        self.result
    }
}

/// The shaping of one call's result.
struct Shaper<'a> {
    call: &'a Call<'a>,
    draft: &'a mut Draft,
    outbound: &'a Arc<Outbound>,
    source: Source,
}

pub async fn shape(
    call: &Call<'_>,
    draft: &mut Draft,
    answer: Unshaped,
) -> Result<Shaped, Failure> {
    let Unshaped { outbound, result, source } = answer;
    let mut shaper = Shaper { call, draft, outbound: &outbound, source };
    match call.method {
        Method::CallTool if !shaper.begins_task(&result) => shaper.tool_result(result).await,
        Method::CallTool | Method::GetTask => Box::pin(shaper.task(result)).await,
        _ => Box::pin(shaper.other_form(result)).await,
    }
}

impl Shaper<'_> {
    /// The tool whose output this is. A polled task's result is that of the tool that began it.
    fn tool(&self) -> &Arc<Tool> {
        match self.call.method {
            Method::GetTask => self.outbound.resolved().source_tool(),
            _ => self.outbound.tool(),
        }
    }

    async fn tool_result(&mut self, result: String) -> Result<Shaped, Failure> {
        let tool = Arc::clone(self.tool());
        let budget = self.budget_to_apply();
        let inspector =
            Inspector::with(self.call, self.draft, self.outbound, &tool, self.source, budget);
        let inspected = inspector.inspect(result).await?;
        self.note(&inspected);
        let Inspected { result, error, problem, refusal, .. } = inspected;

        let result = Arc::new(result);
        let measured = self.measure(&result, budget).await?;
        self.keep_if_needed(&result, measured.is_spilled() && refusal.is_none()).await;
        if let Some(refusal) = refusal {
            return Err(refusal);
        }
        let result = self.fit(result, measured, error.is_some()).await?;
        let result = self.held_to_own_schema(result, problem.is_some());
        let adapted = cpu_bound(result.len(), || era::adapted(&result, self.call.era));
        Ok(Shaped { result: adapted.unwrap_or(result), error })
    }

    /// Writes what the inspection found into the call's entry.
    fn note(&mut self, inspected: &Inspected) {
        let Inspected { result, hash, error, problem, counts, checks, .. } = inspected;
        checks.iter().for_each(|record| self.draft.note_check(record.clone()));
        let tool = Arc::clone(self.tool());
        let entry = &mut self.draft.entry;
        entry.detail.result_bytes = Some(result.len());
        entry.detail.result_hash = Some(hash.clone());
        for (rule, count) in counts {
            *entry.detail.redacted.entry(rule.clone()).or_default() += count;
        }
        // The `started` entry had it without the arguments that come from the result.
        if entry.detail.compensation.is_some() && error.is_none() {
            let arguments = self.outbound.arguments();
            let secrets = self.call.secrets();
            let complete = || handoff::compensation(&tool, arguments, Some(result), secrets);
            entry.detail.compensation = cpu_bound(result.len(), complete);
        }
        if problem.is_some() {
            let call_id = &entry.id;
            let words = "the result does not fit the tool's output schema";
            tracing::warn!(tool = entry.tool, call_id, "{words}");
            entry.detail.output_problem.clone_from(problem);
        }
    }
}

/// Runs `work` on another thread.
pub async fn offload<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Failure> {
    toolgate_core::offload(work).await.map_err(|_| Interrupt::Shutdown.at(Stage::Shape))
}

/// A write whose result is withheld has happened all the same, and must not be made again.
pub fn withheld(tool: &Tool, code: Code, what: &str) -> Failure {
    if tool.behaviour.effect == Effect::Read {
        return Failure::failed(Stage::Shape, code, what);
    }
    let message = format!("The call took effect, so do not repeat it. {what}");
    Failure { state: CallState::Succeeded, ..Failure::failed(Stage::Shape, code, message) }
}

fn unusable(error: &ResultError, tool: &Tool) -> Failure {
    let what = format!("The upstream's answer cannot be used: {}", sentence(error));
    match tool.behaviour.effect {
        Effect::Read => Failure::failed(Stage::Shape, Code::OutputInvalid, what),
        Effect::Write | Effect::Destructive => {
            Failure::uncertain(Stage::Shape, &what, tool.behaviour)
        }
    }
}
