//! Runs conditions on one call.

use std::collections::HashMap;

use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelTimestamp,
    CelUInt,
};
use cel::common::value::Val;
use cel::{Context, ExecutionError};
use chrono::{DateTime, Utc};
use serde_json::Value;
use toolgate_wire::text::excerpt;

use super::Condition;
use super::functions::{environment, metered};
use crate::guard::Trait;
use crate::{CallFacts, ToolFacts};

/// Why a condition gave neither true nor false on a call.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unevaluable(String);

impl Unevaluable {
    pub(crate) fn without_claim(claim: &str) -> Self {
        Self(format!("the caller's groups are not known, as its token has no claim `{claim}`"))
    }
}

type Boxed<'a> = Box<dyn Val + 'a>;

/// Evaluates conditions on one call. Builds each variable once, and only when a condition needs it.
pub struct Evaluator<'a> {
    tool: &'a ToolFacts,
    call: CallFacts<'a>,
    context: Option<Context<'a, 'a>>,
    /// The variables that `context` has so far.
    defined: Vec<&'static str>,
}

impl<'a> Evaluator<'a> {
    pub fn new(tool: &'a ToolFacts, call: CallFacts<'a>) -> Self {
        Self { tool, call, context: None, defined: Vec::new() }
    }

    pub fn holds(&mut self, condition: &Condition) -> Result<bool, Unevaluable> {
        let context = self.context.get_or_insert_with(|| Context::with_env(environment().clone()));
        for &name in &condition.variables {
            if !self.defined.contains(&name) {
                context.add_variable_as_val(name, variable(name, self.tool, self.call));
                self.defined.push(name);
            }
        }
        let why = match metered(&condition.patterns, || context.resolve(&condition.program)) {
            Some(Ok(cel::Value::Bool(holds))) => return Ok(holds),
            None => "it costs too much on this call".to_owned(),
            Some(Ok(_)) => "it gives neither true nor false".to_owned(),
            Some(Err(error)) => match (&error, &self.call.principal.missing_groups_claim) {
                (ExecutionError::NoSuchKey(key), Some(claim)) if key.as_str() == "groups" => {
                    return Err(Unevaluable::without_claim(claim));
                }
                _ => explain(error),
            },
        };
        Err(Unevaluable(why))
    }
}

/// A message for `error` that quotes no value. CEL's own messages can quote whole arguments.
fn explain(error: ExecutionError) -> String {
    match error {
        ExecutionError::NoSuchKey(key) => format!("`{}` is missing", excerpt(&key, 64)),
        ExecutionError::FunctionError { function, message } if function.is_empty() => message,
        ExecutionError::FunctionError { function, .. } => {
            format!("`{function}` cannot take this value")
        }
        ExecutionError::NoSuchOverload(error) => {
            let function = error.function().trim_matches(['_', '@']);
            format!("`{function}` does not apply to {}", error.argument_types().join(" and "))
        }
        _ => "a value has the wrong type or range".to_owned(),
    }
}

fn variable<'a>(name: &str, tool: &'a ToolFacts, call: CallFacts<'a>) -> Boxed<'a> {
    match name {
        "args" => json(call.arguments),
        "tool" => map([
            ("name", text(&tool.name)),
            ("namespace", text(&tool.namespace)),
            ("effect", text(tool.effect.as_str())),
            ("risk", text(tool.risk.as_str())),
            ("trust", text(tool.trust.as_str())),
            ("labels", texts(&tool.labels)),
            ("traits", words(Trait::words(&tool.profile.traits))),
        ]),
        "principal" => {
            let known =
                [("name", text(&call.principal.name)), ("labels", texts(&call.labels.principal))];
            let has_groups = call.principal.missing_groups_claim.is_none();
            map(known
                .into_iter()
                .chain(has_groups.then(|| ("groups", texts(&call.principal.groups)))))
        }
        "client" => {
            let client = call.client.unwrap_or_default();
            let (name, version) = client.rsplit_once('/').unwrap_or((client, ""));
            map([("name", text(name)), ("version", text(version))])
        }
        "run" => map([
            ("id", text(call.run)),
            ("labels", texts(&call.labels.run)),
            ("traits", words(Trait::words(&call.labels.traits))),
        ]),
        "guard" => {
            let origins = call.guard.origins.iter().map(|(_, origin)| origin.as_str());
            map([("concerns", words(call.guard.kinds())), ("origins", words(origins))])
        }
        // `now`
        _ => Box::new(CelTimestamp::from(DateTime::<Utc>::from(call.now).fixed_offset())),
    }
}

fn json(value: &Value) -> Boxed<'_> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(signed), _) => Box::new(CelInt::from(signed)),
            (_, Some(large)) => Box::new(CelUInt::from(large)),
            _ => Box::new(CelDouble::from(number.as_f64().unwrap_or_default())),
        },
        Value::String(string) => text(string),
        Value::Array(elements) => {
            Box::new(CelList::from(elements.iter().map(json).collect::<Vec<_>>()))
        }
        Value::Object(members) => {
            map(members.iter().map(|(key, value)| (key.as_str(), json(value))))
        }
    }
}

fn text(text: &str) -> Boxed<'_> {
    Box::new(CelString::from(text))
}

fn texts<'a>(items: impl IntoIterator<Item = &'a String>) -> Boxed<'a> {
    words(items.into_iter().map(String::as_str))
}

fn words<'a>(items: impl IntoIterator<Item = &'a str>) -> Boxed<'a> {
    Box::new(CelList::from(items.into_iter().map(text).collect::<Vec<_>>()))
}

fn map<'a>(members: impl IntoIterator<Item = (&'a str, Boxed<'a>)>) -> Boxed<'a> {
    let members = members.into_iter().map(|(key, value)| (CelMapKey::from(key), value));
    Box::new(CelMap::from(members.collect::<HashMap<_, _>>()))
}
