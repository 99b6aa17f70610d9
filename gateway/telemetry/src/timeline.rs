//! A call as its stages and attempts, in order.

use serde_json::json;
use toolgate_core::{Attempt, AttemptOutcome, CallRecord, CheckRecord, CheckVerdict, Code, Stage};
use toolgate_wire::json::{Object, ObjectWriter};

use crate::ids;

/// A stretch of a call's time.
pub struct Part<'a> {
    pub kind: PartKind<'a>,
    pub start_us: u64,
    pub duration_us: u64,
    /// The call ended here, and not well.
    pub is_fault: bool,
}

#[derive(Clone, Copy)]
pub enum PartKind<'a> {
    Stage(Stage),
    Attempt { index: usize, attempt: &'a Attempt },
    Check(&'a CheckRecord),
}

/// Each stage lasts until the next begins.
pub fn stages(call: &CallRecord) -> impl Iterator<Item = Part<'_>> {
    let detail = &call.detail;
    let ends =
        detail.stages.iter().skip(1).map(|(_, start)| Some(*start)).chain([detail.duration_us]);
    let fault = detail.stages.iter().rposition(|(stage, _)| match stage {
        Stage::Approval => detail.stage == Some(Stage::Authorize),
        other => detail.stage == Some(*other),
    });
    detail.stages.iter().zip(ends).enumerate().map(move |(index, ((stage, start_us), end))| Part {
        kind: PartKind::Stage(*stage),
        start_us: *start_us,
        duration_us: end.unwrap_or_default().saturating_sub(*start_us),
        is_fault: fault == Some(index),
    })
}

/// The stages, the attempts and the questions to checks, in order of their start.
pub fn timeline(call: &CallRecord) -> Vec<Part<'_>> {
    let is_tool_error =
        |index| call.code == Some(Code::ToolError) && index + 1 == call.detail.attempts.len();
    let attempts = call.detail.attempts.iter().enumerate().map(|(index, attempt)| Part {
        kind: PartKind::Attempt { index, attempt },
        start_us: attempt.start_us,
        duration_us: attempt.duration_us,
        is_fault: attempt.outcome != AttemptOutcome::Answered
            || attempt.error.is_some()
            || is_tool_error(index),
    });
    let checks = call.detail.checks.iter().map(|check| Part {
        kind: PartKind::Check(check),
        start_us: check.start_us,
        duration_us: check.duration_us,
        is_fault: check.verdict == CheckVerdict::Failed,
    });
    let mut parts = Vec::from_iter(stages(call).chain(attempts).chain(checks));
    parts.sort_by_key(|part| part.start_us);
    parts
}

impl<'a> Part<'a> {
    /// The stage's name, `attempt` or `check`.
    pub fn name(&self) -> &'static str {
        match self.kind {
            PartKind::Stage(stage) => stage.as_str(),
            PartKind::Attempt { .. } => "attempt",
            PartKind::Check(_) => "check",
        }
    }

    pub fn is_stage(&self, stage: Stage) -> bool {
        matches!(self.kind, PartKind::Stage(own) if own == stage)
    }

    pub fn attempt(&self) -> Option<&'a Attempt> {
        match self.kind {
            PartKind::Stage(_) | PartKind::Check(_) => None,
            PartKind::Attempt { attempt, .. } => Some(attempt),
        }
    }

    /// What came of this part, in a few words.
    pub fn note(&self, call: &CallRecord) -> Option<String> {
        let detail = &call.detail;
        let words = match self.kind {
            PartKind::Attempt { attempt: Attempt { outcome, error, tool, .. }, .. } => vec![
                Some(outcome.as_str().into()),
                tool.as_ref().map(|tool| format!("fallback {tool}")),
                error.clone(),
            ],
            PartKind::Check(CheckRecord { name, verdict, enforced, reason, .. }) => vec![
                Some(name.clone()),
                Some(verdict.as_str().into()),
                (!enforced).then(|| "not enforced".into()),
                reason.clone(),
            ],
            PartKind::Stage(Stage::Validate) => detail.repairs.iter().cloned().map(Some).collect(),
            PartKind::Stage(Stage::Authorize) => vec![
                detail.decision.map(|action| action.as_str().into()),
                detail.reason.as_deref().map(Into::into),
            ],
            PartKind::Stage(Stage::Approval) => {
                vec![detail.approval.as_ref().map(|request| match &request.decided_by {
                    Some(by) => format!("decided by {by}"),
                    None => format!("request {}", request.id),
                })]
            }
            PartKind::Stage(Stage::Limit) => vec![detail.limit.clone()],
            PartKind::Stage(Stage::Dispatch) => {
                vec![detail.sandbox.as_ref().map(|profile| format!("sandbox {profile}"))]
            }
            PartKind::Stage(Stage::Shape) => vec![
                detail.result_bytes.map(|bytes| format!("{bytes} bytes")),
                detail.overflow.map(|overflow| overflow.as_str().into()),
                (!detail.redacted.is_empty()).then(|| "redacted".into()),
            ],
            _ => Vec::new(),
        };
        Some(Vec::from_iter(words.into_iter().flatten()).join(": ")).filter(|note| !note.is_empty())
    }
}

/// The call as `ledger list` has it, with its `trace_id` and `timeline`.
pub fn step_json(call: &CallRecord) -> String {
    let part_json = |part: Part<'_>| {
        json!({
            "name": part.name(),
            "start_us": part.start_us,
            "duration_us": part.duration_us,
            "note": part.note(call),
            "fault": part.is_fault,
            "call": part.attempt().and_then(|attempt| attempt.call.as_ref()),
        })
    };
    let parts = serde_json::Value::from_iter(timeline(call).into_iter().map(part_json));
    let trace = ids::own_context(&call.id, ids::parent(call)).trace;
    let fields = call.to_json();
    ObjectWriter::default()
        .extend(Object::parse_valid(&fields).unwrap_or_default().members())
        .string("trace_id", &format!("{trace:032x}"))
        .raw("timeline", &parts.to_string())
        .finish()
}
