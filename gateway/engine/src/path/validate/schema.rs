//! Brings arguments into the form that their tool's schema wants, where that has one reading.

use std::borrow::Cow;

use serde_json::Value;
use toolgate_adapter::schema::{Repaired, Validator};
use toolgate_catalog::Tool;
use toolgate_core::{cpu_bound, cpu_heavy};
use toolgate_wire::json::{Object, ObjectWriter, parse_strict, strings};

use super::{decode, explain, fixed, invalid};
use crate::call::{Failure, sentence};

/// A repair takes about as long as reading this many times its text.
const REPAIR_COST: usize = 16;
/// As a tree, each value takes many times the memory of its text.
const MAX_VALUES: usize = 250_000;

const NO_SCHEMA: &str =
    "The tool's whole schema cannot be compiled, so no arguments can be checked.";
const TOO_COSTLY: &str = "Checking these arguments against the tool's schema would take too long. \
    Send less, or nest it less deeply.";

/// How far arguments may be from their schema, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leeway {
    None,
    /// A required argument that has a default may be missing.
    Defaults,
    Repairs,
}

/// Arguments that fit their schema.
pub struct Conforming<'a> {
    /// Borrowed if the text needed no change.
    pub json: Cow<'a, str>,
    /// `json`, with the defaults that were assumed.
    pub tree: Value,
    /// Each change, in words for the ledger.
    pub repairs: Vec<String>,
}

/// Arguments that have been checked against their schema.
struct Checked<'v> {
    /// The reading of the schema that had the last word.
    validator: &'v Validator,
    tree: Value,
    /// The size to give [`cpu_bound`] for work like that check.
    weight: usize,
    is_valid: bool,
}

pub fn conform<'a>(
    tool: &Tool,
    principal: &str,
    leeway: Leeway,
    mut json: Cow<'a, str>,
) -> Result<Conforming<'a>, Failure> {
    let mut repairs = Vec::new();
    if leeway == Leeway::Repairs
        && let Some(object) = decode::whole(&json, &mut repairs)
    {
        json = object.into();
    }
    // Before the fixed arguments are merged, so that no alias can stand beside one of them.
    if let Some(restored) = tool.aliases.restore(&json, &mut repairs) {
        json = restored.into();
    }
    if let Some(merged) = fixed::merge(tool, principal, &json, &mut repairs) {
        json = merged.into();
    }
    let (validator, is_recursive) = tool.argument_schema().ok_or_else(|| invalid(NO_SCHEMA))?;
    let mut checked = check(validator, &json)?;
    if !checked.is_valid
        && let Some(rest) = without_null_headers(tool, &json, &mut repairs)
    {
        checked = check(validator, &rest)?;
        json = rest.into();
    }
    let mut advice = Vec::new();
    if leeway > Leeway::None
        && let Some(repaired) = repair(tool, &json, &checked)
        && (leeway == Leeway::Repairs || repaired.is_only_assumed)
    {
        let again = check(validator, repaired.with_defaults.as_ref().unwrap_or(&repaired.json))?;
        if again.is_valid || !checked.is_valid {
            checked = again;
            json = repaired.json.into();
            repairs.extend(repaired.changes);
            advice = repaired.advice;
        }
    }
    let Checked { validator, tree, weight, is_valid } = checked;
    if is_valid {
        return Ok(Conforming { json, tree, repairs });
    }
    let errors = cpu_bound(weight, || explain::errors(validator, is_recursive, &tree));
    advice.push(explain::all(&errors));
    Err(invalid(tool.aliases.in_message(advice.join(" "))))
}

/// Text beyond ASCII is valid if it fits either reading of the schema's patterns.
fn check<'v>(validator: &'v Validator, json: &str) -> Result<Checked<'v>, Failure> {
    let checked = check_tree(validator, parse(json)?)?;
    if checked.is_valid || (json.is_ascii() && !json.contains(r"\u")) {
        return Ok(checked);
    }
    match cpu_heavy(|| validator.unicode_reading()) {
        Some(wider) => check_tree(wider, checked.tree),
        None => Ok(checked),
    }
}

fn check_tree(validator: &Validator, tree: Value) -> Result<Checked<'_>, Failure> {
    let weight = checking_weight(validator, &tree).ok_or_else(|| invalid(TOO_COSTLY))?;
    let is_valid = cpu_bound(weight, || validator.is_valid(&tree));
    Ok(Checked { validator, tree, weight, is_valid })
}

/// Valid arguments are changed in one way only. JSON Schema takes `5.0` for an integer, and servers
/// in typed languages do not.
fn repair(tool: &Tool, json: &str, checked: &Checked<'_>) -> Option<Repaired> {
    if !checked.is_valid {
        return cpu_heavy(|| tool.repair_arguments(json));
    }
    if !has_whole_float(&checked.tree) {
        return None;
    }
    let weight = checked.weight.max(json.len().saturating_mul(REPAIR_COST));
    cpu_bound(weight, || tool.repair_arguments(json)).filter(|repaired| repaired.is_only_respelt)
}

fn has_whole_float(value: &Value) -> bool {
    match value {
        Value::Object(members) => members.values().any(has_whole_float),
        Value::Array(elements) => elements.iter().any(has_whole_float),
        _ => value.is_f64() && value.as_f64().is_some_and(|number| number.fract() == 0.0),
    }
}

fn parse(json: &str) -> Result<Value, Failure> {
    if json.len() > MAX_VALUES && count_values(json) > MAX_VALUES {
        return Err(invalid(format!("The arguments hold more than {MAX_VALUES} values.")));
    }
    match parse_strict(json) {
        Ok(tree) if tree.is_object() => Ok(tree),
        Ok(_) => Err(invalid("The arguments must be a JSON object, with a key for each.")),
        Err(error) => Err(invalid(format!("The arguments cannot be read: {}", sentence(error)))),
    }
}

/// The size to give [`cpu_bound`] for the check of `value`. `None` if that is too costly to begin.
pub fn checking_weight(validator: &Validator, value: &Value) -> Option<usize> {
    if validator.is_light(value) {
        return Some(0);
    }
    cpu_heavy(|| validator.is_affordable(value)).then_some(usize::MAX)
}

/// Each value begins a container or follows a comma, so those marks are counted outside strings.
fn count_values(json: &str) -> usize {
    let marks = |text: &str| memchr::memchr3_iter(b',', b'[', b'{', text.as_bytes()).count();
    marks(json).saturating_sub(strings(json).map(marks).sum())
}

/// The protocol lets null stand for an argument that is mirrored into a header and is not given.
fn without_null_headers(tool: &Tool, json: &str, repairs: &mut Vec<String>) -> Option<String> {
    let arguments = Object::parse(json).ok()?;
    let is_header =
        |key: &str| tool.param_headers.iter().any(|param| param.top_level_name() == Some(key));
    let (dropped, kept): (Vec<_>, Vec<_>) =
        arguments.members().partition(|(key, json)| *json == "null" && is_header(key));
    if dropped.is_empty() {
        return None;
    }
    repairs.extend(dropped.iter().map(|(key, _)| format!("left out `{key}`, which was null")));
    Some(ObjectWriter::default().extend(kept).finish())
}
