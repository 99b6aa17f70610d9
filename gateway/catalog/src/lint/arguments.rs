//! Checks the arguments that a condition reads against the schemas of the tools that its rule
//! or limit covers.

use serde_json::Value;
use toolgate_config::{Diagnostic, nearest};
use toolgate_policy::{Action, ArgumentUse, Condition, Rule};

use super::PinnedTool;

/// Bounds the search through references and alternatives.
const MAX_BRANCHES: usize = 256;

/// Whether an argument is there in every call of one tool.
enum Presence<'a> {
    /// Always there, tested for first, or beyond what the schema describes.
    Safe,
    /// The step with this index may be missing.
    Optional(usize),
    /// The schema does not declare the step with this index. Holds the names that it does declare.
    Undeclared(usize, Vec<&'a str>),
}

/// What an expression belongs to, in the words of a message.
#[derive(Clone, Copy)]
pub struct Owner {
    pub noun: &'static str,
    /// What it does with a call that lacks an argument which the expression reads.
    pub if_absent: &'static str,
    /// What follows `has(…)` in an expression that allows for that.
    pub after_test: &'static str,
}

pub fn check(rule: &Rule, when: &Condition, tools: &[&PinnedTool]) -> Vec<Diagnostic> {
    let if_absent = if rule.action == Action::Allow { "does not match" } else { "matches" };
    check_expression(Owner { noun: "rule", if_absent, after_test: "&& …" }, when, tools)
}

pub fn check_expression(owner: Owner, read: &Condition, tools: &[&PinnedTool]) -> Vec<Diagnostic> {
    let mut problems: Vec<Diagnostic> = Vec::new();
    for problem in read.argument_uses().iter().filter_map(|used| check_use(owner, used, tools)) {
        if !problems.iter().any(|known| known.message == problem.message) {
            problems.push(problem);
        }
    }
    problems
}

fn check_use(owner: Owner, used: &ArgumentUse, tools: &[&PinnedTool]) -> Option<Diagnostic> {
    let Owner { noun, if_absent, after_test } = owner;
    let up_to =
        |step: usize| format!("args.{}", used.path.get(..=step).unwrap_or_default().join("."));
    let found: Vec<_> =
        tools.iter().map(|tool| (tool, presence(&tool.input_schema, used))).collect();
    let undeclared = |(_, presence): &(_, Presence<'_>)| match presence {
        Presence::Undeclared(step, _) => Some(*step),
        _ => None,
    };
    // It is an error only if no tool declares the argument.
    let undeclared_steps: Option<Vec<_>> = found.iter().map(undeclared).collect();
    if let Some(step) = undeclared_steps.and_then(|steps| steps.into_iter().max()) {
        let names = found.iter().flat_map(|(_, presence)| match presence {
            Presence::Undeclared(at, names) if *at == step => names.clone(),
            _ => Vec::new(),
        });
        let help = match nearest(used.path.get(step)?, names) {
            Some(name) => format!("did you mean `{name}`?"),
            None => "`toolgate tools --json` shows each tool's arguments".to_owned(),
        };
        return Some(
            Diagnostic::error(format!("no tool that this {noun} covers has `{}`", up_to(step)))
                .help(help),
        );
    }
    let (tool, step) = found.iter().find_map(|(tool, presence)| match presence {
        Presence::Optional(step) | Presence::Undeclared(step, _) if !is_tested(used, *step) => {
            Some((tool, *step))
        }
        _ => None,
    })?;
    let message = format!(
        "`{}` can be absent from a call of {}, and then the {noun} {if_absent}",
        up_to(step),
        tool.facts.name
    );
    Some(
        Diagnostic::warning(message)
            .help(format!("test for it first: `has({}) {after_test}`", up_to(step))),
    )
}

fn is_tested(used: &ArgumentUse, step: usize) -> bool {
    step < used.guarded || (used.is_test && step + 1 == used.path.len())
}

fn presence<'a>(root: &'a Value, used: &ArgumentUse) -> Presence<'a> {
    let mut schemas = vec![root];
    let mut verdict = Presence::Safe;
    for (step, name) in used.path.iter().enumerate() {
        let branches = branches(root, schemas);
        let declared: Vec<_> =
            branches.iter().filter_map(|schema| schema.get("properties")?.as_object()).collect();
        let takes_others = |schema: &&Value| {
            schema.get("patternProperties").is_some()
                || schema.get("additionalProperties").is_some_and(|v| v != false)
        };
        schemas = declared.iter().filter_map(|properties| properties.get(name)).collect();
        if schemas.is_empty() && !declared.is_empty() && !branches.iter().any(takes_others) {
            return Presence::Undeclared(
                step,
                declared.iter().flat_map(|p| p.keys()).map(String::as_str).collect(),
            );
        }
        let requires = |schema: &&Value| {
            schema
                .get("required")
                .and_then(Value::as_array)
                .is_some_and(|r| r.iter().any(|n| n == name))
        };
        if matches!(verdict, Presence::Safe)
            && !branches.iter().any(requires)
            && !is_tested(used, step)
        {
            verdict = Presence::Optional(step);
        }
    }
    verdict
}

/// `schemas`, with all that they refer to or combine.
fn branches<'a>(root: &'a Value, mut schemas: Vec<&'a Value>) -> Vec<&'a Value> {
    let mut next = 0;
    while next < MAX_BRANCHES
        && let Some(schema) = schemas.get(next).copied()
    {
        let pointer = schema.get("$ref").and_then(Value::as_str).and_then(|r| r.strip_prefix('#'));
        schemas.extend(pointer.and_then(|pointer| root.pointer(pointer)));
        schemas.extend(
            ["allOf", "anyOf", "oneOf"]
                .iter()
                .filter_map(|key| schema.get(key)?.as_array())
                .flatten(),
        );
        next += 1;
    }
    schemas
}
