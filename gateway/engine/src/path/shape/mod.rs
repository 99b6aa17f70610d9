//! Makes an upstream's result fit to hand over: checks it, redacts it, and then holds it to its
//! budget. All that needs no change stays as it came.

mod clean;
mod forms;
mod links;
mod task;

use std::sync::Arc;

use clean::{Cleaned, Cleaner};
use tokio::task::spawn_blocking;
use toolgate_catalog::Tool;
use toolgate_config::Capture;
use toolgate_core::{CallState, cpu_bound, cpu_heavy};
use toolgate_output::{Document, Redactor, scrub_json, shorten, with_alteration_notice};
use toolgate_policy::{Effect, Overflow};
use toolgate_store::{Artifact, Artifacts};
use toolgate_wire::Method;
use toolgate_wire::digest::sha256;
use toolgate_wire::result::{ResultError, ToolResult};

use super::dispatch::Answer;
use super::{Call, Interrupt, Origin, capture, handoff};
use crate::failure::{Code, Ends, Failure, Stage, sentence};

/// Up to here, work on a result is quicker than handing it to another thread.
const INLINE_BYTES: usize = 32 << 10;

#[derive(Debug)]
pub(crate) struct Shaped {
    pub result: String,
    /// The tool's own words, if it reported an error.
    pub error: Option<String>,
}

pub(super) async fn shape(call: &mut Call<'_>, answer: Answer) -> Result<Shaped, Failure> {
    match call.params.method {
        Method::CallTool if !task::has_begun(call, &answer) => shape_as_tool(call, answer).await,
        Method::CallTool | Method::GetTask => Box::pin(task::shape(call, answer)).await,
        _ => Box::pin(forms::shape(call, answer)).await,
    }
}

async fn shape_as_tool(
    call: &mut Call<'_>,
    Answer { result, tool }: Answer,
) -> Result<Shaped, Failure> {
    // A fallback's budget is applied once, by the call that it stands in for.
    let budget = Some(call.shaping.budget)
        .filter(|_| !matches!(call.origin, Origin::Fallback(_)) && !forms::is_app(call, &tool));
    let result =
        cpu_bound(result.len(), || links::redirected(call, &tool, &result)).unwrap_or(result);
    let is_light = result.len() <= INLINE_BYTES;
    let cleaner = Cleaner::new(call, &tool, budget);
    let cleaned =
        if is_light { cleaner.clean(result) } else { aside(move || cleaner.clean(result)).await? };
    let Cleaned { result, hash, error, problem, counts, surely_fits } =
        cleaned.map_err(|error| unusable(&error, &tool))?;

    let detail = &mut call.entry.detail;
    (detail.result_bytes, detail.result_hash) = (Some(result.len()), Some(hash));
    counts.into_iter().for_each(|(rule, count)| *detail.redacted.entry(rule).or_default() += count);
    if detail.compensation.is_some() && error.is_none() {
        detail.compensation = cpu_bound(result.len(), || {
            handoff::compensation(
                &tool,
                call.arguments.as_deref(),
                Some(&result),
                &call.engine.secrets,
            )
        });
    }
    let result = Arc::new(result);
    let mut overflow = None;
    if let Some(budget) = budget.filter(|_| !surely_fits) {
        let result = Arc::clone(&result);
        overflow =
            aside(move || Document::is_over(&result, &budget)).await?.then_some(budget.overflow);
    }
    let mut noticed = None;
    if let (Some(budget), None) = (budget, overflow)
        && call.params.method != Method::Complete
    {
        noticed = cpu_bound(result.len(), || with_alteration_notice(&result));
        // The notice is the gateway's own doing, so it is no reason to withhold a result.
        if let Some(noticed) = &noticed
            && budget.overflow != Overflow::Deny
            && !budget.plainly_holds(noticed.len())
            && cpu_heavy(|| Document::is_over(noticed, &budget))
        {
            overflow = Some(budget.overflow);
        }
    }
    let is_refused = problem.is_some() && call.shaping.enforces_schema;
    let is_spilled = overflow == Some(Overflow::Spill) && !is_refused;
    if is_spilled || capture::level(call) == Capture::Full {
        Box::pin(keep(call, &result, is_spilled)).await;
    }
    if let Some(problem) = problem {
        tracing::warn!(
            tool = call.entry.tool,
            call_id = call.entry.id,
            "the result does not fit the tool's output schema"
        );
        call.entry.detail.output_problem = Some(problem.clone());
        if is_refused {
            return Err(withheld(
                &tool,
                Code::OutputInvalid,
                &format!(
                    "The result cannot be shown to fit the tool's output schema: {}",
                    sentence(problem)
                ),
                false,
            ));
        }
    }
    let result = match overflow {
        None => noticed.unwrap_or_else(|| Arc::unwrap_or_clone(result)),
        Some(overflow) => {
            let held =
                Box::pin(hold_to_budget(call, &tool, result, overflow, error.is_some())).await;
            call.entry.detail.shown_bytes = Some(held.as_ref().map_or(0, String::len));
            held?
        }
    };
    let adapted = cpu_bound(result.len(), || ToolResult::parse(&result).ok()?.adapted(call.era));
    Ok(Shaped { result: adapted.unwrap_or(result), error })
}

async fn hold_to_budget(
    call: &mut Call<'_>,
    tool: &Tool,
    result: Arc<String>,
    overflow: Overflow,
    is_error: bool,
) -> Result<String, Failure> {
    let (budget, has_schema) = (call.shaping.budget, tool.output_validator.is_some());
    let artifact = call.entry.detail.artifact.clone().filter(|_| overflow == Overflow::Spill);
    // A result that cannot be stored is truncated, which is better than failing a call that succeeded.
    let done = if overflow == Overflow::Spill && artifact.is_none() {
        Overflow::Truncate
    } else {
        overflow
    };
    call.entry.detail.overflow = Some(done);
    if overflow == Overflow::Deny {
        let what = format!(
            "The {} of {} bytes is over its budget, and is withheld.",
            if is_error { "tool's error" } else { "result" },
            result.len()
        );
        return Err(withheld(tool, Code::OutputTooLarge, &what, is_error));
    }
    let (secrets, rules) = (call.engine.secrets.clone(), call.shaping.results.clone());
    let clean = move |text: String| {
        let text = secrets.redact(&text).into_owned();
        Redactor::new(&rules).text(&text).unwrap_or(text)
    };
    aside(move || {
        shorten(&Document::new(&result), &budget, artifact.as_deref(), has_schema, &clean)
    })
    .await
}

async fn keep(call: &mut Call<'_>, result: &Arc<String>, is_for_caller: bool) {
    let (entry, settings) = (&mut call.entry, call.engine.snapshot().config.gateway.artifacts);
    // A caller reads on in exactly what it was answered. What is kept only for the ledger is scrubbed like the ledger.
    let scrubbed =
        if is_for_caller { None } else { cpu_bound(result.len(), || scrub_json(result)) };
    let (id, result) = match scrubbed {
        Some(scrubbed) => (Artifacts::id_of(&sha256(scrubbed.as_bytes())), Arc::new(scrubbed)),
        None => (
            Artifacts::id_of(entry.detail.result_hash.as_deref().unwrap_or_default()),
            Arc::clone(result),
        ),
    };
    let task_tool = call.task_tool.as_ref().map(|tool| &tool.canonical_name);
    let tool = entry.detail.answered_by.as_ref().or(task_tool).unwrap_or(&entry.tool).clone();
    let artifact = Artifact {
        id: id.clone(),
        principal: is_for_caller.then(|| entry.principal.clone()),
        tool,
    };
    match call.engine.store.artifacts.put(artifact, result, settings.lifetime, settings.quota).await
    {
        Ok(()) => entry.detail.artifact = Some(id),
        Err(cause) => tracing::warn!(
            call_id = entry.id,
            run = entry.run,
            "the result cannot be kept: {cause}"
        ),
    }
}

pub(super) async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Failure> {
    spawn_blocking(work).await.map_err(|_| Interrupt::Shutdown.at(Stage::Shape))
}

/// A write whose result is withheld has happened all the same, and must not be made again.
fn withheld(tool: &Tool, code: Code, what: &str, is_error: bool) -> Failure {
    if tool.behaviour.effect == Effect::Read || is_error {
        return Stage::Shape.fails(code, what);
    }
    Failure {
        state: CallState::Succeeded,
        ..Stage::Shape.fails(code, format!("The call took effect, so do not repeat it. {what}"))
    }
}

fn unusable(error: &ResultError, tool: &Tool) -> Failure {
    let what = format!("The upstream's answer cannot be used: {}", sentence(error));
    match tool.behaviour.effect {
        Effect::Read => Stage::Shape.fails(Code::OutputInvalid, what),
        Effect::Write | Effect::Destructive => Stage::Shape.is_uncertain(&what, tool.behaviour),
    }
}
