//! The work on a result that needs nothing but the result, and so can be done on any thread.

use std::sync::Arc;

use serde_json::Value;
use toolgate_catalog::Tool;
use toolgate_core::{Secrets, cpu_bound};
use toolgate_output::{Counts, Document, Redactor, tokens, wrap_structured};
use toolgate_policy::{Budget, Redaction};
use toolgate_wire::digest::sha256;
use toolgate_wire::meta;
use toolgate_wire::result::{ResultError, ToolResult};
use toolgate_wire::text::excerpt;

use crate::path::Call;
use crate::path::validate::checking_weight;

/// How much of a tool's own error the ledger keeps.
const MAX_ERROR_BYTES: usize = 1000;
/// A value takes many times the memory of its text.
const MAX_CHECKED_BYTES: usize = 4 << 20;
const TOO_LARGE: &str = "its structured content is over 4 MiB, which is too large to check";
const TOO_COSTLY: &str = "its structured content would take too long to check";
/// Stands for the gateway's own credentials among the ids of rules, which cannot look like this.
const CREDENTIALS: &str = "(credentials)";

pub struct Cleaner {
    secrets: Secrets,
    rules: Vec<Arc<Redaction>>,
    tool: Arc<Tool>,
    budget: Option<Budget>,
    /// It is a fallback's result, or was shaped before: the tool's schema made no promise about it.
    is_foreign: bool,
    is_replay: bool,
    enforces_schema: bool,
}

pub struct Cleaned {
    pub result: String,
    pub hash: String,
    pub error: Option<String>,
    /// How it strayed from the output schema as it came.
    pub problem: Option<String>,
    pub counts: Counts,
    /// If not, its tokens must be counted.
    pub surely_fits: bool,
}

impl Cleaner {
    pub fn new(call: &Call<'_>, tool: &Arc<Tool>, budget: Option<Budget>) -> Self {
        let (is_foreign, is_replay) =
            (call.entry.detail.answered_by.is_some(), call.entry.detail.replay_of.is_some());
        Self {
            secrets: call.engine.secrets.clone(),
            rules: call.shaping.results.clone(),
            tool: Arc::clone(tool),
            budget,
            is_foreign,
            is_replay,
            enforces_schema: call.shaping.enforces_schema,
        }
    }

    pub fn clean(self, result: String) -> Result<Cleaned, ResultError> {
        if self.budget.is_some_and(|budget| !budget.plainly_holds(result.len())) {
            tokens::load_ahead();
        }
        let (is_error, problem) =
            ToolResult::parse(&result).map(|parsed| (parsed.is_error(), self.misfit(&parsed)))?;
        let (mut redactor, mut credentials) = (Redactor::new(&self.rules), 0);
        let mut result = self.secrets.redact_json_counting(result, &mut credentials);
        if let Some(redacted) = redactor.result(&result) {
            result = redacted;
        }
        let mut counts = redactor.counts;
        counts.extend((credentials > 0).then(|| (CREDENTIALS.to_owned(), credentials)));

        let notice = match (&problem, self.is_foreign) {
            (Some(_), true) => Some("toolgate: a fallback answered, in a form of its own."),
            (None, _) if !counts.is_empty() => Some("toolgate: parts of this result are redacted."),
            _ => None,
        };
        if let Some(notice) = notice.filter(|_| self.tool.output_validator.is_some()) {
            let parsed = ToolResult::parse(&result)?;
            result =
                self.misfit(&parsed).map(|_| wrap_structured(&parsed, notice)).unwrap_or(result);
        }
        let error = if is_error {
            Some(excerpt(&ToolResult::parse(&result)?.text(), MAX_ERROR_BYTES).into_owned())
        } else {
            None
        };
        let surely_fits = self.budget.is_none_or(|budget| Document::surely_fits(&result, &budget));
        Ok(Cleaned {
            hash: sha256(result.as_bytes()),
            result,
            error,
            problem: problem.filter(|problem| {
                !self.is_foreign
                    && (self.enforces_schema
                        || ![TOO_LARGE, TOO_COSTLY].contains(&problem.as_str()))
            }),
            counts,
            surely_fits,
        })
    }

    /// It names places in the schema and none in the result, whose keys and values are not redacted yet.
    fn misfit(&self, result: &ToolResult<'_>) -> Option<String> {
        if self.tool.request.is_some() && !self.is_replay {
            return result.meta().string(meta::OUTPUT_PROBLEM).map(Into::into);
        }
        let validator = self
            .tool
            .output_validator
            .as_ref()
            .filter(|_| !result.is_error() && !self.is_replay)?;
        let value: Value = match result.structured() {
            None => return Some("it has no structured content".into()),
            Some(json) if json.len() > MAX_CHECKED_BYTES => {
                return Some(TOO_LARGE.into());
            }
            Some(json) => match serde_json::from_str(json) {
                Ok(value) => value,
                Err(_) => return Some("its structured content cannot be read".into()),
            },
        };
        let Some(weight) = checking_weight(validator, &value) else {
            return Some(TOO_COSTLY.into());
        };
        let error = cpu_bound(weight, || validator.validate(&value).err())?;
        Some(format!("it breaks `{}`", excerpt(error.schema_path().as_str(), 300)))
    }
}
