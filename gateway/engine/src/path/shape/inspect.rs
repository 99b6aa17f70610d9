//! Checks a result against its schema, redacts it, and puts it to the operator's checks.
//!
//! Every result passes through [`Inspector::inspect`] before it is stored or shown: an upstream's,
//! a fallback's, a replay, a task's and a late answer. So this is the one place for a check on
//! results. An inspector owns all that it needs, as a late answer comes when its call has ended.

use std::sync::Arc;

use serde_json::Value;
use toolgate_adapter::schema::Validator;
use toolgate_catalog::Tool;
use toolgate_core::memory::{Claim, MAX_RESULT_TREE_BYTES, tree_bytes};
use toolgate_core::{CheckRecord, Code, Secrets, Stage, cpu_bound};
use toolgate_output::{Counts, Redactor, tokens, wrap_structured};
use toolgate_policy::{Budget, Shaping};
use toolgate_wire::digest::sha256;
use toolgate_wire::result::{ResultError, ToolResult, tool_error};
use toolgate_wire::stand_in::{WARNING, is_in_result};
use toolgate_wire::text::excerpt;
use toolgate_wire::{Era, meta};

use super::checks::{CheckedResult, ResultChecks};
use super::links::Links;
use super::{Source, offload, unusable, withheld};
use crate::call::{Call, Draft, Failure, sentence};
use crate::path::validate::{Outbound, checking_weight};

/// Up to here, work on a result is quicker than handing it to another thread.
const MAX_INLINE_BYTES: usize = 32 << 10;
/// How much of a tool's own error the ledger keeps.
const MAX_ERROR_BYTES: usize = 1000;
/// A value takes many times the memory of its text.
const MAX_CHECKED_BYTES: usize = 4 << 20;
const MAX_SCHEMA_PATH_BYTES: usize = 300;
/// Stands for the gateway's own credentials among the ids of rules, which cannot look like this.
const CREDENTIALS: &str = "(credentials)";

pub struct Inspector {
    outbound: Arc<Outbound>,
    tool: Arc<Tool>,
    source: Source,
    secrets: Secrets,
    links: Option<Links>,
    budget: Option<Budget>,
    checks: Option<Box<ResultChecks>>,
    memory: Claim,
}

/// Who wrote the text that is being inspected.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Author {
    Tool,
    Check,
}

pub struct Inspected {
    /// JSON text, redacted.
    pub result: String,
    pub hash: String,
    /// The tool's own words, if it reported an error.
    pub error: Option<String>,
    /// How the result strayed from the output schema as it came.
    pub problem: Option<String>,
    /// Set if the caller must get this in place of the result.
    pub refusal: Option<Failure>,
    /// How many matches each redaction rule had.
    pub counts: Counts,
    pub checks: Vec<CheckRecord>,
}

/// Why a result is not known to fit its schema. It names places in the schema and none in the
/// result, whose keys and values are not redacted yet.
#[derive(Debug, thiserror::Error)]
pub(super) enum Misfit {
    #[error("it has no structured content")]
    Missing,
    #[error("its structured content cannot be read")]
    Unreadable,
    #[error("it breaks `{0}`")]
    Breaks(String),
    /// The adapter checked it, against a schema that only it has whole.
    #[error("{0}")]
    Reported(String),
    #[error("its structured content is too large to check, with over 4 MiB or 100,000 objects")]
    TooLarge,
    #[error("its structured content would take too long to check")]
    TooCostly,
}

impl Inspector {
    /// For the answer to a write that the gateway has given up on. It has no budget, as that is
    /// applied when the answer is replayed.
    pub fn for_late_answer(call: &Call<'_>, draft: &Draft, outbound: &Arc<Outbound>) -> Self {
        let source = Source::Upstream { is_instance: false };
        Self::with(call, draft, outbound, outbound.tool(), source, None)
    }

    pub(super) fn with(
        call: &Call<'_>,
        draft: &Draft,
        outbound: &Arc<Outbound>,
        tool: &Arc<Tool>,
        source: Source,
        budget: Option<Budget>,
    ) -> Self {
        let links = match source {
            Source::Upstream { .. } => Links::for_call(call, outbound),
            // The links in these have been rewritten already.
            Source::Replay | Source::Fallback { .. } => None,
            Source::Client => None,
        };
        let secrets = call.secrets().clone();
        Self {
            outbound: Arc::clone(outbound),
            tool: Arc::clone(tool),
            source,
            secrets,
            links,
            budget,
            checks: ResultChecks::of(call, draft, outbound, tool),
            memory: call.memory.clone(),
        }
    }

    /// Fails if `result` is not a tool's result at all.
    pub async fn inspect(mut self, result: String) -> Result<Inspected, Failure> {
        let checks = self.checks.take();
        let (inspector, inspected) = self.run_in_place(result, Author::Tool).await?;
        match checks {
            Some(checks) => Box::pin(inspector.apply(&checks, inspected)).await,
            None => Ok(inspected),
        }
    }

    /// Runs a large inspection on the blocking pool.
    async fn run_in_place(self, result: String, by: Author) -> Result<(Self, Inspected), Failure> {
        let _room = match self.tool.output_validator {
            Some(_) => self.memory.hold_briefly(checked_tree_bytes(&result)).await,
            None => None,
        };
        let is_small = result.len() <= MAX_INLINE_BYTES;
        let work = move || match self.run(result, by) {
            Ok(inspected) => Ok((self, inspected)),
            Err(error) => Err(unusable(&error, &self.tool)),
        };
        if is_small { work() } else { Box::pin(offload(work)).await? }
    }

    /// What a check does not pass is dropped here, so that nothing can store it.
    async fn apply(self, checks: &ResultChecks, first: Inspected) -> Result<Inspected, Failure> {
        let mut records = Vec::new();
        let (code, why) = match checks.consult(&first.result, &mut records).await {
            CheckedResult::Passed => return Ok(Inspected { checks: records, ..first }),
            CheckedResult::Withheld { code, why } => (code, why),
            // A client takes its own tool's output only in that tool's form.
            CheckedResult::Rewritten { result, by } if matches!(self.source, Source::Client) => {
                let text = ToolResult::parse(&result).map(|new| new.text()).unwrap_or_default();
                (Code::PolicyDenied, format!("The check {by} has put this for the result: {text}"))
            }
            CheckedResult::Rewritten { result, by } => {
                let result = as_rewritten(&result, &by, first.error.is_some());
                let (_, again) = self.run_in_place(result, Author::Check).await?;
                let Inspected { problem, refusal, counts, .. } = first;
                return Ok(Inspected { problem, refusal, counts, checks: records, ..again });
            }
        };
        let refusal = match first.error {
            Some(_) => Failure::failed(Stage::Shape, code, format!("The tool failed. {why}")),
            None => withheld(&self.tool, code, &why),
        };
        let result = tool_error(&why, Era::Legacy);
        Ok(Inspected {
            hash: sha256(result.as_bytes()),
            result,
            error: first.error.map(|_| why),
            refusal: Some(refusal),
            checks: records,
            ..first
        })
    }

    fn shaping(&self) -> &Shaping {
        self.outbound.resolved().shaping()
    }

    fn run(&self, mut result: String, by: Author) -> Result<Inspected, ResultError> {
        if self.budget.is_some_and(|budget| budget.tokens < result.len()) {
            tokens::load_ahead();
        }
        if let (Some(links), Author::Tool) = (&self.links, by) {
            let catalog = &self.outbound.resolved().pass().catalog;
            result = links.rewrite(&result, catalog, self.tool.namespace).unwrap_or(result);
        }
        let parsed = ToolResult::parse(&result)?;
        let is_error = parsed.is_error();
        let misfit = self.misfit(&parsed);
        drop(parsed);

        let mut counts = Counts::default();
        let mut result = self.redact(result, &mut counts);
        if let Some(notice) = self.reason_to_wrap(by, misfit.is_some(), &counts) {
            let parsed = ToolResult::parse(&result)?;
            let wrapped = self.misfit(&parsed).map(|_| wrap_structured(&parsed, notice));
            drop(parsed);
            result = wrapped.unwrap_or(result);
        }
        let mut error = None;
        if is_error {
            error =
                Some(excerpt(&ToolResult::parse(&result)?.text(), MAX_ERROR_BYTES).into_owned());
        }
        let problem = misfit.filter(|misfit| self.counts_against_tool(misfit));
        Ok(Inspected {
            hash: sha256(result.as_bytes()),
            refusal: problem.as_ref().and_then(|problem| self.refusal_for(problem)),
            problem: problem.map(|problem| problem.to_string()),
            result,
            error,
            counts,
            checks: Vec::new(),
        })
    }

    fn redact(&self, result: String, counts: &mut Counts) -> String {
        let mut credentials = 0;
        let result = self.secrets.redact_json_counting(result, &mut credentials);
        let mut redactor = Redactor::new(&self.shaping().results);
        let result = redactor.result(&result).unwrap_or(result);
        *counts = redactor.counts;
        if credentials > 0 {
            counts.insert(CREDENTIALS.to_owned(), credentials);
        }
        result
    }

    /// Clients refuse structured content that breaks the schema. Where that may be the gateway's
    /// own doing, the content is wrapped under this notice.
    fn reason_to_wrap(
        &self,
        by: Author,
        came_unfit: bool,
        counts: &Counts,
    ) -> Option<&'static str> {
        self.tool.output_validator.as_ref()?;
        match (self.source, came_unfit) {
            _ if by == Author::Check => Some("toolgate: a check has rewritten this result."),
            (Source::Fallback { .. }, true) => {
                Some("toolgate: a fallback answered, in a form of its own.")
            }
            (_, false) if !counts.is_empty() => {
                Some("toolgate: parts of this result are redacted.")
            }
            _ => None,
        }
    }

    fn counts_against_tool(&self, misfit: &Misfit) -> bool {
        match (self.source, misfit) {
            // The tool's schema made no promise about another tool's result.
            (Source::Fallback { .. }, _) => false,
            (_, Misfit::TooLarge | Misfit::TooCostly) => self.shaping().enforces_schema,
            _ => true,
        }
    }

    fn refusal_for(&self, problem: &Misfit) -> Option<Failure> {
        if !self.shaping().enforces_schema {
            return None;
        }
        let problem = sentence(problem);
        let what = format!("The result cannot be shown to fit the tool's output schema: {problem}");
        Some(withheld(&self.tool, Code::OutputInvalid, &what))
    }

    fn misfit(&self, result: &ToolResult<'_>) -> Option<Misfit> {
        // A replay was checked when it first came.
        if matches!(self.source, Source::Replay) {
            return None;
        }
        if self.tool.request.is_some() {
            let reported = result.meta().string(meta::OUTPUT_PROBLEM)?;
            return Some(Misfit::Reported(reported.into_owned()));
        }
        schema_misfit(self.tool.output_validator.as_ref()?, result)
    }
}

/// A check's result, which says that it is one. A check cannot change whether the tool failed.
fn as_rewritten(result: &str, check: &str, is_error: bool) -> String {
    let Ok(parsed) = ToolResult::parse(result) else { return result.to_owned() };
    let mut members = parsed.without(&["isError"]);
    if is_error {
        members.raw("isError", "true");
    }
    let result = members.finish();
    let notice = format!("toolgate: the check {check} has rewritten this result. {WARNING}.");
    // A result that has stand-ins gets their notice as it is measured, and one notice is enough.
    let notice = (!is_in_result(&result)).then_some(notice.as_str());
    let annotated = ToolResult::parse(&result)
        .map(|parsed| parsed.annotated(meta::REWRITTEN_BY, check, notice));
    annotated.unwrap_or(result)
}

fn is_checkable(structured: &str) -> bool {
    structured.len() <= MAX_CHECKED_BYTES && tree_bytes(structured) <= MAX_RESULT_TREE_BYTES
}

/// The memory that it takes to check `result` against a schema.
fn checked_tree_bytes(result: &str) -> usize {
    cpu_bound(result.len(), || {
        let structured = ToolResult::parse(result).ok().and_then(|parsed| parsed.structured());
        structured.filter(|json| is_checkable(json)).map_or(0, tree_bytes)
    })
}

pub(super) fn schema_misfit(validator: &Validator, result: &ToolResult<'_>) -> Option<Misfit> {
    if result.is_error() {
        return None;
    }
    let Some(json) = result.structured() else { return Some(Misfit::Missing) };
    if !is_checkable(json) {
        return Some(Misfit::TooLarge);
    }
    let Ok(value) = serde_json::from_str::<Value>(json) else {
        return Some(Misfit::Unreadable);
    };
    let Some(weight) = checking_weight(validator, &value) else {
        return Some(Misfit::TooCostly);
    };
    let error = cpu_bound(weight, || validator.validate(&value).err())?;
    Some(Misfit::Breaks(excerpt(error.schema_path().as_str(), MAX_SCHEMA_PATH_BYTES).into()))
}
