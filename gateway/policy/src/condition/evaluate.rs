//! Runs conditions on one call.

use cel::{Context, ExecutionError};
use toolgate_wire::text::excerpt;

use super::Condition;
use super::functions::{environment, metered};
use super::variables::variable;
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
