//! Brings arguments into the form that their tool's schema wants, where that has one reading.

use std::borrow::Cow;

use serde_json::Value;
use toolgate_adapter::schema::Validator;
use toolgate_catalog::Tool;
use toolgate_core::{cpu_bound, cpu_heavy};
use toolgate_wire::json::{Object, ObjectWriter, parse_strict, strings};

use super::{decode, explain, fixed, invalid};
use crate::call::{Failure, sentence};

/// Each round decodes one more level of strings within strings.
const MAX_DECODING_ROUNDS: usize = 3;
/// As a tree, each value takes many times the memory of its text.
const MAX_VALUES: usize = 250_000;

const NO_SCHEMA: &str =
    "The tool's whole schema cannot be compiled, so no arguments can be checked.";
const TOO_COSTLY: &str = "Checking these arguments against the tool's schema would take too long. \
    Send less, or nest it less deeply.";

/// Arguments that fit their schema.
pub struct Conforming<'a> {
    /// Borrowed if the text needed no change.
    pub json: Cow<'a, str>,
    pub tree: Value,
    /// Each change, in words for the ledger.
    pub repairs: Vec<String>,
}

pub fn conform<'a>(tool: &Tool, mut json: Cow<'a, str>) -> Result<Conforming<'a>, Failure> {
    let mut repairs = Vec::new();
    if let Some(object) = decode::whole(&json, &mut repairs) {
        json = object.into();
    }
    if let Some(merged) = fixed::merge(tool, &json, &mut repairs) {
        json = merged.into();
    }
    let (validator, is_recursive) = tool.argument_schema().ok_or_else(|| invalid(NO_SCHEMA))?;
    let mut rounds = 0;
    loop {
        let tree = parse(&json)?;
        let weight = checking_weight(validator, &tree).ok_or_else(|| invalid(TOO_COSTLY))?;
        if cpu_bound(weight, || validator.is_valid(&tree)) {
            return Ok(Conforming { json, tree, repairs });
        }
        let errors = cpu_bound(weight, || explain::errors(validator, is_recursive, &tree));
        let refusal = || invalid(explain::all(&errors));
        if rounds == MAX_DECODING_ROUNDS {
            return Err(refusal());
        }
        rounds += 1;
        let repaired = decode::fields(&json, &errors, &mut repairs)
            .or_else(|| without_null_headers(tool, &json, &mut repairs));
        json = repaired.ok_or_else(refusal)?.into();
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
