//! Runs conditions and costs on one call.

use std::sync::Arc;

use cel::common::types::CelBool;
use cel::common::value::Val;
use cel::{Context, ExecutionError};
use toolgate_wire::text::excerpt;

use super::Condition;
use super::cost::{Cost, CostError, amount_of};
use super::functions::{environment, metered};
use super::variables::variable;
use crate::{Amount, CallFacts, Location, Rule, RuleMatch, ToolFacts};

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

    /// Whether `rule`, which has the tool and the caller in its scope, matches the call.
    pub fn finding(&mut self, rule: &Arc<Rule>) -> RuleMatch {
        let call = self.call;
        let normal_uri = || {
            let uri = call.arguments.get("uri").and_then(|uri| uri.as_str());
            Location::of(uri.unwrap_or_default()).uri
        };
        let mut condition = match &rule.uris {
            Some(uris) if !uris.matches(&normal_uri()) => Ok(false),
            _ => rule.when.as_ref().map_or(Ok(true), |when| self.holds(when)),
        };
        if condition == Ok(true)
            && let Some(claim) = rule.scope.missing_claim(call.principal)
        {
            condition = Err(Unevaluable::without_claim(claim));
        }
        RuleMatch { rule: Arc::clone(rule), condition }
    }

    pub fn holds(&mut self, condition: &Condition) -> Result<bool, Unevaluable> {
        let read = |value: &dyn Val| value.downcast_ref::<CelBool>().map(|holds| *holds.inner());
        let holds = self.evaluate(condition, read)?;
        holds.ok_or_else(|| Unevaluable("it gives neither true nor false".to_owned()))
    }

    pub fn cost(&mut self, cost: &Cost) -> Result<Amount, CostError> {
        Ok(self.evaluate(cost.expression(), amount_of)??)
    }

    fn evaluate<T>(
        &mut self,
        condition: &Condition,
        read: impl FnOnce(&dyn Val) -> T,
    ) -> Result<T, Unevaluable> {
        let context = self.context.get_or_insert_with(|| Context::with_env(environment().clone()));
        for &name in &condition.variables {
            if !self.defined.contains(&name) {
                context.add_variable_as_val(name, variable(name, self.tool, self.call));
                self.defined.push(name);
            }
        }
        evaluate(condition, context, self.call.principal.missing_groups_claim.as_deref(), read)
    }
}

/// What `read` makes of the expression's value. `missing_claim` is the groups claim, if the
/// caller's token lacks it.
pub(super) fn evaluate<T>(
    expression: &Condition,
    context: &Context<'_, '_>,
    missing_claim: Option<&str>,
    read: impl FnOnce(&dyn Val) -> T,
) -> Result<T, Unevaluable> {
    let resolve = || cel::Value::resolve_val(&expression.program, context);
    let why = match metered(&expression.patterns, resolve) {
        Some(Ok(value)) => return Ok(read(&*value)),
        None => "it costs too much on this call".to_owned(),
        Some(Err(error)) => match (&error, missing_claim) {
            (ExecutionError::NoSuchKey(key), Some(claim)) if key.as_str() == "groups" => {
                return Err(Unevaluable::without_claim(claim));
            }
            (ExecutionError::NoSuchKey(key), _)
                if key.as_str() == "args" && !expression.history.is_empty() =>
            {
                "the ledger has not kept the arguments of an earlier call".to_owned()
            }
            // A key that the expression does not spell out is a value, as in `prices[args.plan]`.
            (ExecutionError::NoSuchKey(key), _) if !expression.source.contains(key.as_str()) => {
                "a key that it looks up is missing".to_owned()
            }
            _ => explain(error),
        },
    };
    Err(Unevaluable(why))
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
