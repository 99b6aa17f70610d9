//! Puts what an upstream has said to the operator's checks, one after another.
//!
//! They see a result once it is redacted, and before any of it is stored or cut to a budget. Each
//! sees what the one before has made of it. The words of an upstream's error can hold as much as a
//! result can, so they are checked as a result that is an error.

use std::sync::Arc;

use toolgate_catalog::Tool;
use toolgate_config::Check;
use toolgate_core::{AttemptOutcome, CallState, CheckPoint, CheckRecord, Code};
use toolgate_wire::Era;
use toolgate_wire::result::{ToolResult, tool_error};

use crate::call::{Call, Draft, Failure, Presentation, sentence};
use crate::checks::{Inquiry, Verdict, seeing};
use crate::path::validate::Outbound;

/// The checks that see one call's result.
pub struct ResultChecks {
    inquiry: Inquiry,
    checks: Vec<Arc<Check>>,
}

pub enum CheckedResult {
    Passed,
    /// By the check with this name, last of all.
    Rewritten {
        result: String,
        by: String,
    },
    /// With a sentence for the caller.
    Withheld {
        code: Code,
        why: String,
    },
}

impl ResultChecks {
    /// `None` if no check sees the results of `tool`.
    pub fn of(
        call: &Call<'_>,
        draft: &Draft,
        outbound: &Outbound,
        tool: &Tool,
    ) -> Option<Box<Self>> {
        let pass = outbound.resolved().pass();
        let tool = &tool.policy.tool;
        let checks = seeing(&pass.config, CheckPoint::Result, tool, &pass.principal);
        let checks = Vec::from_iter(checks.cloned());
        if checks.is_empty() {
            return None;
        }
        let inquiry = Inquiry::new(call, draft, &pass.principal, tool, outbound.arguments());
        Some(Box::new(Self { inquiry, checks }))
    }

    /// Adds each question to `records`.
    pub async fn consult(&self, result: &str, records: &mut Vec<CheckRecord>) -> CheckedResult {
        let mut checked = CheckedResult::Passed;
        for check in &self.checks {
            let latest = match &checked {
                CheckedResult::Rewritten { result, .. } => result,
                _ => result,
            };
            let finding = self.inquiry.ask(check, Some(latest)).await;
            let name = &check.name;
            let because = sentence(finding.because());
            records.push(finding.record);
            match finding.verdict {
                Verdict::Pass => {}
                Verdict::Rewrite(result) => {
                    checked = CheckedResult::Rewritten { result, by: name.clone() };
                }
                Verdict::Refuse | Verdict::Ask => {
                    let why = format!("The check {name} withholds the result{because}");
                    return CheckedResult::Withheld { code: Code::PolicyDenied, why };
                }
                Verdict::Failed => {
                    let why = format!(
                        "The result is withheld, as the check {name} gave no verdict{because}"
                    );
                    return CheckedResult::Withheld { code: Code::CheckUnavailable, why };
                }
            }
        }
        checked
    }
}

/// The failure of a call that was sent, with only those of its upstream's words that the checks
/// pass. Its state and its code stay, as they say what has happened.
pub async fn check_failure(
    call: &Call<'_>,
    draft: &mut Draft,
    outbound: &Outbound,
    failure: Failure,
) -> Failure {
    let attempts = &draft.entry.detail.attempts;
    let may_quote_upstream = attempts.iter().any(|attempt| {
        attempt.outcome != AttemptOutcome::NotSent && failure.code != Some(Code::ToolTimeout)
    });
    if !may_quote_upstream || failure.code.is_none() {
        return failure;
    }
    let tool = outbound.resolved().source_tool();
    let Some(checks) = ResultChecks::of(call, draft, outbound, tool) else { return failure };
    let mut words = failure.message.clone();
    if let Presentation::Error(error) = &failure.presentation
        && let Some(data) = &error.data
    {
        words = format!("{words}\n{data}");
    }
    let as_result = tool_error(&draft.redact_words(call, &words), Era::Legacy);
    let mut records = Vec::new();
    let checked = checks.consult(&as_result, &mut records).await;
    records.into_iter().for_each(|record| draft.note_check(record));
    let mut message = match checked {
        CheckedResult::Passed => return failure,
        CheckedResult::Rewritten { result, .. } => {
            ToolResult::parse(&result).map(|parsed| parsed.text()).unwrap_or_default()
        }
        CheckedResult::Withheld { why, .. } => format!("The upstream gave an error. {why}"),
    };
    if failure.state == CallState::Uncertain {
        message += " The call may or may not have taken effect.";
    }
    for attempt in &mut draft.entry.detail.attempts {
        attempt.error = attempt.error.take().map(|_| "A check has kept back its words.".to_owned());
    }
    Failure { message, ..failure }.shown()
}
