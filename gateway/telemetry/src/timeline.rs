//! A call as its stages and attempts, in order.

use serde_json::json;
use toolgate_store::{Attempt, Call};
use toolgate_wire::json::{Object, ObjectWriter};

use crate::ids;

/// The wait for a person, which is part of authorizing.
pub const APPROVAL: &str = "approval";

pub struct Part<'a> {
    /// A stage, or `attempt`.
    pub name: &'a str,
    pub start_us: u64,
    pub duration_us: u64,
    /// With its index.
    pub attempt: Option<(usize, &'a Attempt)>,
    /// The call ended here, and not well.
    pub is_fault: bool,
}

pub fn stages(call: &Call) -> impl Iterator<Item = Part<'_>> {
    let detail = &call.detail;
    let ends =
        detail.stages.iter().skip(1).map(|(_, start)| Some(*start)).chain([detail.duration_us]);
    let is_named = |name: &str| {
        detail.stage.as_deref() == Some(if name == APPROVAL { "authorize" } else { name })
    };
    let fault = detail.stages.iter().rposition(|(name, _)| is_named(name));
    detail.stages.iter().zip(ends).enumerate().map(move |(index, ((name, start_us), end))| Part {
        name,
        start_us: *start_us,
        duration_us: end.unwrap_or_default().saturating_sub(*start_us),
        attempt: None,
        is_fault: fault == Some(index),
    })
}

pub fn timeline(call: &Call) -> Vec<Part<'_>> {
    let is_tool_error = |index| {
        call.code.as_deref() == Some("tool_error") && index + 1 == call.detail.attempts.len()
    };
    let attempts = call.detail.attempts.iter().enumerate().map(|(index, attempt)| Part {
        name: "attempt",
        start_us: attempt.start_us,
        duration_us: attempt.duration_us,
        attempt: Some((index, attempt)),
        is_fault: attempt.outcome != "answered" || attempt.error.is_some() || is_tool_error(index),
    });
    let mut parts = Vec::from_iter(stages(call).chain(attempts));
    parts.sort_by_key(|part| part.start_us);
    parts
}

impl Part<'_> {
    /// What came of it, in a few words.
    pub fn note(&self, call: &Call) -> Option<String> {
        let detail = &call.detail;
        let words = match (self.name, self.attempt) {
            (_, Some((_, Attempt { outcome, error, tool, .. }))) => vec![
                Some(outcome.to_string()),
                tool.as_ref().map(|tool| format!("fallback {tool}")),
                error.clone(),
            ],
            ("validate", _) => detail.repairs.iter().cloned().map(Some).collect(),
            ("authorize", _) => vec![
                detail.decision.as_deref().map(Into::into),
                detail.reason.as_deref().map(Into::into),
            ],
            (APPROVAL, _) => {
                vec![detail.approval.as_ref().map(|request| match &request.decided_by {
                    Some(by) => format!("decided by {by}"),
                    None => format!("request {}", request.id),
                })]
            }
            ("limit", _) => vec![detail.limit.clone()],
            ("dispatch", _) => {
                vec![detail.sandbox.as_ref().map(|profile| format!("sandbox {profile}"))]
            }
            ("shape", _) => vec![
                detail.result_bytes.map(|bytes| format!("{bytes} bytes")),
                detail.overflow.as_deref().map(Into::into),
                (!detail.redacted.is_empty()).then(|| "redacted".into()),
            ],
            _ => Vec::new(),
        };
        Some(Vec::from_iter(words.into_iter().flatten()).join(": ")).filter(|note| !note.is_empty())
    }
}

/// The call as `ledger list` has it, with its `trace_id` and `timeline`.
pub fn step_json(call: &Call) -> String {
    let part = |part: Part<'_>| {
        let fallback = part.attempt.and_then(|(_, attempt)| attempt.call.as_ref());
        json!({ "name": part.name, "start_us": part.start_us, "duration_us": part.duration_us, "note": part.note(call), "fault": part.is_fault, "call": fallback })
    };
    let (fields, parts) =
        (call.to_json(), serde_json::Value::from_iter(timeline(call).into_iter().map(part)));
    ObjectWriter::default()
        .extend(Object::parse_valid(&fields).unwrap_or_default().members())
        .string(
            "trace_id",
            &format!("{:032x}", ids::own_context(&call.id, ids::parent(call)).trace),
        )
        .raw("timeline", &parts.to_string())
        .finish()
}
