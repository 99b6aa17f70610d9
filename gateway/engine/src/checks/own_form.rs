//! toolgate's own form of a question to a check, and of its answer. `docs/checks.md` shows both.
//!
//! Arguments and results are spliced as text, so that a service sees every digit.

use serde_json::{Value, json};
use toolgate_config::Check;
use toolgate_core::{CheckPoint, cpu_bound};
use toolgate_policy::ToolFacts;
use toolgate_wire::json::{Object, ObjectWriter};
use toolgate_wire::result::ToolResult;

use super::{Answer, CheckError, Inquiry, Verdict};

pub fn request(inquiry: &Inquiry, check: &Check, on: CheckPoint, result: Option<&str>) -> String {
    let caller = &inquiry.caller;
    let mut principal = json!({ "name": caller.name });
    if let (Some(members), None) = (principal.as_object_mut(), &caller.missing_groups_claim) {
        members.insert("groups".into(), json!(caller.groups));
    }
    let mut request = ObjectWriter::default();
    request
        .string("check", &check.name)
        .string("on", on.as_str())
        .string("call_id", &inquiry.call_id)
        .string("method", inquiry.method.as_str())
        .string("run", &inquiry.run)
        .raw("client", &json!(inquiry.caller_client).to_string())
        .raw("principal", &principal.to_string())
        .raw("tool", &describe_tool(&inquiry.tool).to_string());
    with_data(request, inquiry, result)
}

/// What rules know of the tool.
pub fn describe_tool(tool: &ToolFacts) -> Value {
    json!({
        "name": tool.name,
        "namespace": tool.namespace,
        "effect": tool.effect.as_str(),
        "risk": tool.risk.as_str(),
        "trust": tool.trust.as_str(),
        "labels": tool.labels,
    })
}

/// Ends `object` with the call's `arguments`, and any `result`.
pub fn with_data(mut object: ObjectWriter, inquiry: &Inquiry, result: Option<&str>) -> String {
    object.raw("arguments", &inquiry.arguments);
    if let Some(result) = result {
        object.raw("result", result);
    }
    object.finish()
}

pub fn read(json: &str, on: CheckPoint) -> Result<Answer, CheckError> {
    cpu_bound(json.len(), || {
        let answer = Object::parse(json).map_err(|_| CheckError::NotJson)?;
        let verdict = match answer.string("verdict").as_deref() {
            Some("pass") => Verdict::Pass,
            Some("refuse") => Verdict::Refuse,
            Some("ask") => Verdict::Ask,
            Some("rewrite") => Verdict::Rewrite(rewritten(&answer, on)?.to_owned()),
            _ => return Err(CheckError::NoVerdict),
        };
        Ok(Answer { verdict, reason: answer.string("reason").map(Into::into) })
    })
}

fn rewritten<'a>(answer: &Object<'a>, on: CheckPoint) -> Result<&'a str, CheckError> {
    match on {
        CheckPoint::Call => {
            let arguments = answer.get("arguments").filter(|json| json.starts_with('{'));
            arguments.ok_or(CheckError::NoArguments)
        }
        CheckPoint::Result => {
            let is_result = |json: &&str| ToolResult::parse(json).is_ok();
            answer.get("result").filter(is_result).ok_or(CheckError::NoResult)
        }
    }
}
