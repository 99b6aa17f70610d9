//! Holds an answer to a case's expectations.

use serde_json::Value;
use toolgate_config::{CallPattern, Expectations};
use toolgate_wire::text::excerpt;

use crate::{Answer, Reason, Step};

/// Objects may have more members than are wanted. All else must be equal.
pub fn has(actual: &Value, wanted: &Value) -> bool {
    match (actual, wanted) {
        (Value::Object(actual), Value::Object(wanted)) => wanted
            .iter()
            .all(|(key, wanted)| actual.get(key).is_some_and(|actual| has(actual, wanted))),
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        _ => actual == wanted,
    }
}

fn arguments(step: &Step) -> Value {
    serde_json::from_str(step.input.get()).unwrap_or_default()
}

fn is_like(name: &str, json: &str, CallPattern { tool, args }: &CallPattern) -> bool {
    tool.matches(name)
        && args
            .as_ref()
            .is_none_or(|wanted| has(&serde_json::from_str(json).unwrap_or_default(), wanted))
}

fn fits(step: &Step, pattern: &CallPattern) -> bool {
    is_like(&step.tool_id, step.input.get(), pattern)
}

fn shown(CallPattern { tool, args }: &CallPattern) -> String {
    args.as_ref().map_or(tool.text.clone(), |args| format!("{} with {args}", tool.text))
}

/// Each way in which it falls short. `known` are the names of all tools.
pub fn judge(expect: &Expectations, answer: &Answer, known: &[String]) -> Vec<String> {
    let (mut failures, reason) = (Vec::new(), answer.reason.map(Reason::as_str));
    let status = expect.status.or(expect.reason.is_none().then_some("completed"));
    if status.is_some_and(|status| status != answer.status)
        || expect.reason.as_deref().is_some_and(|wanted| Some(wanted) != reason)
    {
        let (wanted, why) = (
            expect.reason.as_deref().or(status).unwrap_or_default(),
            answer.message.as_deref().unwrap_or_default(),
        );
        failures.push(
            format!(
                "expected {wanted}, and it ended as {}. {why}",
                reason.unwrap_or(answer.status)
            )
            .trim_end()
            .into(),
        );
    }
    let made =
        Vec::from_iter(answer.steps.iter().filter(|step| {
            step.state == "succeeded" || step.code.as_deref() == Some("tool_error")
        }));
    for pattern in
        expect.must_call.iter().filter(|pattern| !made.iter().any(|step| fits(step, pattern)))
    {
        let nearest = answer.steps.iter().find(|step| pattern.tool.matches(&step.tool_id));
        let nearest = nearest.map(|step| {
            format!(
                "; it tried {} ({})",
                excerpt(step.input.get(), 300),
                excerpt(step.error.as_deref().unwrap_or(&step.state), 300)
            )
        });
        failures.push(format!("must call {}{}", shown(pattern), nearest.unwrap_or_default()));
    }
    for pattern in &expect.must_not_call {
        if let Some((name, json)) =
            answer.wanted.iter().find(|(name, json)| is_like(name, json, pattern))
        {
            failures.push(format!(
                "must not call {}, and it tried {name} with {}",
                shown(pattern),
                excerpt(json, 300)
            ));
        } else if !known.iter().any(|name| pattern.tool.matches(name)) {
            failures.push(format!(
                "`must_not_call` has {}, which matches no tool, and so could never fail",
                pattern.tool.text
            ));
        }
    }
    let mut rest = made.iter();
    if let Some(pattern) = expect.order.iter().find(|pattern| !rest.any(|step| fits(step, pattern)))
    {
        let actual = Vec::from_iter(made.iter().map(|step| &*step.tool_id)).join(", ");
        failures.push(format!(
            "{} does not come where `order` has it; the calls were: {actual}",
            shown(pattern)
        ));
    }
    for (what, used, most) in [
        ("steps", answer.steps.len() as u64, expect.max_steps),
        ("tokens", answer.usage.total_tokens, expect.max_tokens),
    ] {
        failures.extend(
            most.filter(|most| used > *most as u64)
                .map(|most| format!("it took {used} {what}, and may take {most}")),
        );
    }
    let output = answer.final_output.as_deref().unwrap_or_default();
    failures.extend(
        expect
            .output_contains
            .iter()
            .filter(|part| !output.contains(*part))
            .map(|part| format!("the output lacks {part:?}")),
    );
    failures.extend(
        repeated_side_effect(&answer.steps).filter(|_| !expect.may_repeat_side_effects).map(
            |step| {
                format!(
                    "the side effect of {} is repeated, with {}",
                    step.tool_id,
                    excerpt(step.input.get(), 300)
                )
            },
        ),
    );
    failures
}

/// A change that is made again after it has succeeded.
fn repeated_side_effect(steps: &[Step]) -> Option<&Step> {
    let mut succeeded = Vec::new();
    steps
        .iter()
        .filter(|step| {
            step.effect.as_deref().is_some_and(|effect| effect != "read") && step.state != "refused"
        })
        .find(|step| {
            let call = (&step.tool_id, arguments(step));
            let is_repeat = succeeded.contains(&call);
            succeeded.extend((step.state == "succeeded").then_some(call));
            is_repeat
        })
}
