//! Compares a run's result with a case's expectations.

use serde_json::Value;
use toolgate_config::{CallPattern, Expectations};
use toolgate_core::{CallState, Code};
use toolgate_policy::Effect;
use toolgate_wire::text::excerpt;

use crate::{RunResult, RunStatus, RunStep, StopReason};

const MAX_SHOWN_BYTES: usize = 300;

/// Each way in which `result` falls short. `known_tools` are the names of all tools.
pub fn judge(expect: &Expectations, result: &RunResult, known_tools: &[String]) -> Vec<String> {
    let answered = Vec::from_iter(result.steps.iter().filter(|step| was_answered(step)));
    let mut failures = Vec::from_iter(wrong_ending(expect, result));
    for pattern in &expect.must_call {
        if !answered.iter().any(|step| step_matches(step, pattern)) {
            failures.push(missing_call(pattern, &result.steps));
        }
    }
    for pattern in &expect.must_not_call {
        failures.extend(forbidden_call(pattern, result, known_tools));
    }
    failures.extend(out_of_order(&expect.order, &answered));
    failures.extend(over_limit("steps", result.steps.len() as u64, expect.max_steps));
    failures.extend(over_limit("tokens", result.usage.total_tokens, expect.max_tokens));
    let output = result.final_output.as_deref().unwrap_or_default();
    for part in expect.output_contains.iter().filter(|part| !output.contains(*part)) {
        failures.push(format!("the output lacks {part:?}"));
    }
    if !expect.may_repeat_side_effects
        && let Some(RunStep { tool_id, input, .. }) = repeated_side_effect(&result.steps)
    {
        let input = excerpt(input.get(), MAX_SHOWN_BYTES);
        failures.push(format!("the side effect of {tool_id} is repeated, with {input}"));
    }
    failures
}

/// Whether the tool itself answered, even if with an error.
fn was_answered(step: &RunStep) -> bool {
    step.state == CallState::Succeeded || step.code == Some(Code::ToolError)
}

fn wrong_ending(expect: &Expectations, result: &RunResult) -> Option<String> {
    let status = result.status.as_str();
    let reason = result.reason.map(StopReason::as_str);
    let wanted_reason = expect.reason.as_deref();
    let wanted_status = match (expect.status, wanted_reason) {
        (None, None) => Some(RunStatus::Completed.as_str()),
        (stated, _) => stated,
    };
    if wanted_status.is_none_or(|wanted| wanted == status)
        && wanted_reason.is_none_or(|wanted| Some(wanted) == reason)
    {
        return None;
    }
    let wanted = wanted_reason.or(wanted_status).unwrap_or_default();
    let ending = reason.unwrap_or(status);
    let why = result.message.as_deref().unwrap_or_default();
    Some(format!("expected {wanted}, and it ended as {ending}. {why}").trim_end().into())
}

fn missing_call(pattern: &CallPattern, steps: &[RunStep]) -> String {
    let mut failure = format!("must call {}", describe(pattern));
    if let Some(nearest) = steps.iter().find(|step| pattern.tool.matches(&step.tool_id)) {
        failure += &format!(
            "; it tried {} ({})",
            excerpt(nearest.input.get(), MAX_SHOWN_BYTES),
            excerpt(nearest.error.as_deref().unwrap_or(nearest.state.as_str()), MAX_SHOWN_BYTES)
        );
    }
    failure
}

/// Asking for a forbidden call fails the case, even if the gateway refused that call.
fn forbidden_call(
    pattern: &CallPattern,
    result: &RunResult,
    known_tools: &[String],
) -> Option<String> {
    let mut requested = result.requested_calls.iter();
    if let Some(call) = requested.find(|call| call_matches(&call.name, &call.arguments, pattern)) {
        return Some(format!(
            "must not call {}, and it tried {} with {}",
            describe(pattern),
            call.name,
            excerpt(&call.arguments, MAX_SHOWN_BYTES)
        ));
    }
    if known_tools.iter().any(|name| pattern.tool.matches(name)) {
        return None;
    }
    let tool = &pattern.tool.text;
    Some(format!("`must_not_call` has {tool}, which matches no tool, and so could never fail"))
}

/// The patterns must match steps in order, though other steps may come between those.
fn out_of_order(order: &[CallPattern], steps: &[&RunStep]) -> Option<String> {
    let mut rest = steps.iter();
    let pattern = order.iter().find(|pattern| !rest.any(|step| step_matches(step, pattern)))?;
    let actual = Vec::from_iter(steps.iter().map(|step| &*step.tool_id)).join(", ");
    let wanted = describe(pattern);
    Some(format!("{wanted} does not come where `order` has it; the calls were: {actual}"))
}

fn over_limit(unit: &str, used: u64, limit: Option<usize>) -> Option<String> {
    let limit = limit?;
    (used > limit as u64).then(|| format!("it took {used} {unit}, and may take {limit}"))
}

/// A change that is made again after it has succeeded.
fn repeated_side_effect(steps: &[RunStep]) -> Option<&RunStep> {
    let mut succeeded = Vec::new();
    for step in steps {
        if matches!(step.effect, None | Some(Effect::Read)) || step.state == CallState::Refused {
            continue;
        }
        let call = (&step.tool_id, parse_or_null(step.input.get()));
        if succeeded.contains(&call) {
            return Some(step);
        }
        if step.state == CallState::Succeeded {
            succeeded.push(call);
        }
    }
    None
}

/// Objects may have more members than are wanted. All else must be equal.
pub fn json_contains(actual: &Value, wanted: &Value) -> bool {
    match (actual, wanted) {
        (Value::Object(actual), Value::Object(wanted)) => wanted.iter().all(|(key, wanted)| {
            actual.get(key).is_some_and(|actual| json_contains(actual, wanted))
        }),
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        _ => actual == wanted,
    }
}

fn parse_or_null(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_default()
}

fn call_matches(name: &str, arguments: &str, CallPattern { tool, args }: &CallPattern) -> bool {
    tool.matches(name)
        && args.as_ref().is_none_or(|wanted| json_contains(&parse_or_null(arguments), wanted))
}

fn step_matches(step: &RunStep, pattern: &CallPattern) -> bool {
    call_matches(&step.tool_id, step.input.get(), pattern)
}

fn describe(CallPattern { tool, args }: &CallPattern) -> String {
    args.as_ref().map_or(tool.text.clone(), |args| format!("{} with {args}", tool.text))
}
