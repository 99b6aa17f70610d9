//! Checks the arguments against the tool's pinned schema. What is judged here is what is sent.

mod decode;
mod explain;
mod fixed;
mod redact;
mod stand_ins;

use std::borrow::Cow;
use std::sync::Arc;

pub(super) use redact::answer as redact_answer;
use serde_json::Value;
use toolgate_catalog::{Tool, UnlistedSchema, Validator};
use toolgate_core::{cpu_bound, cpu_heavy};
use toolgate_wire::digest::sha256;
use toolgate_wire::json::{Object, ObjectWriter, Tree, parse_strict, strings};

use super::Call;
use super::resolve::Resolved;
use crate::failure::{Code, Ends, Failure, Stage, sentence};

/// Each round decodes one more level of strings within strings.
const MAX_DECODING_ROUNDS: usize = 3;

/// As a tree, each takes many times the memory of its text.
const MAX_VALUES: usize = 250_000;

pub(super) struct Valid {
    resolved: Resolved,
    /// `None` if the caller sent none, and none are needed.
    arguments: Option<Arc<str>>,
    /// The same, for policy to read.
    value: Value,
}

impl Valid {
    pub fn resolved(&self) -> &Resolved {
        &self.resolved
    }

    pub fn arguments(&self) -> Option<&str> {
        self.arguments.as_deref()
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The same for two calls that differ in nothing but key order and spacing.
    pub fn call_hash(&self) -> String {
        self.hash(|_| {})
    }

    /// Also the same however strings and numbers are spelt, as serialisers differ in that.
    pub fn meaning_hash(&self) -> String {
        self.hash(Tree::respell)
    }

    fn hash(&self, normalise: fn(&mut Tree)) -> String {
        let json = self.arguments().unwrap_or("{}");
        cpu_bound(json.len(), || match Tree::parse(json) {
            Ok(mut tree) => {
                tree.sort_keys();
                normalise(&mut tree);
                sha256(tree.compact().as_bytes())
            }
            Err(_) => sha256(json.as_bytes()),
        })
    }
}

pub(super) fn validate(call: &mut Call<'_>, resolved: Resolved) -> Result<Valid, Failure> {
    if let Some(defect) = &call.defect {
        return Err(invalid(defect.to_string()));
    }
    stand_ins::refuse(call, resolved.tool())?;
    redact::apply_to_answers(call)?;
    let (tool, given, mut repairs) = (resolved.tool(), call.arguments.clone(), Vec::new());
    let json = given.as_deref().unwrap_or("{}");
    let cost =
        tool.whole_schema.as_ref().map_or(0, UnlistedSchema::overhead).saturating_add(json.len());
    let (mut json, mut value) = cpu_bound(cost, || check(tool, json.into(), &mut repairs))?;
    if let Some(redacted) = redact::apply(call, tool, &json)? {
        let checked = cpu_bound(redacted.len(), || check(tool, redacted.into(), &mut Vec::new()));
        (json, value) = checked.map_err(|failure| Failure {
            message: format!("After redaction: {}", failure.message),
            ..failure
        })?;
    }
    if let Cow::Owned(repaired) = json {
        let secrets = &call.engine.secrets;
        call.arguments = Some(repaired.as_str().into());
        call.entry.arguments = Some(secrets.redact_json(repaired));
        call.entry.detail.repairs =
            repairs.iter().map(|repair| secrets.redact(repair).into()).collect();
    }
    Ok(Valid { resolved, arguments: call.arguments.clone(), value })
}

/// Returns the arguments to send, which are the same text unless it had to be repaired.
fn check<'a>(
    tool: &Tool,
    mut json: Cow<'a, str>,
    repairs: &mut Vec<String>,
) -> Result<(Cow<'a, str>, Value), Failure> {
    if let Some(object) = decode::whole(&json, repairs) {
        json = object.into();
    }
    if let Some(merged) = fixed::merge(tool, &json, repairs) {
        json = merged.into();
    }
    let unusable = || {
        invalid(
            "The tool's whole schema cannot be compiled, so no arguments can be checked.".into(),
        )
    };
    let schema @ (validator, _) = tool.argument_schema().ok_or_else(unusable)?;
    let mut rounds = 0..MAX_DECODING_ROUNDS;
    loop {
        if json.len() > MAX_VALUES && count_values(&json) > MAX_VALUES {
            return Err(invalid(format!("The arguments hold more than {MAX_VALUES} values.")));
        }
        let value = parse_strict(&json).map_err(|error| {
            invalid(format!("The arguments cannot be read: {}", sentence(error)))
        })?;
        if !value.is_object() {
            return Err(invalid(
                "The arguments must be a JSON object, with a key for each.".into(),
            ));
        }
        let Some(weight) = checking_weight(validator, &value) else {
            return Err(invalid("Checking these arguments against the tool's schema would take too long. Send less, or nest it less deeply.".into()));
        };
        if cpu_bound(weight, || validator.is_valid(&value)) {
            return Ok((json, value));
        }
        let errors = cpu_bound(weight, || explain::errors(schema, &value));
        match rounds.next().and_then(|_| {
            decode::fields(&json, &errors, repairs)
                .or_else(|| without_null_headers(tool, &json, repairs))
        }) {
            Some(decoded) => json = decoded.into(),
            None => return Err(invalid(explain::all(&errors))),
        }
    }
}

/// What to [`cpu_bound`] the check of `value` with, or `None` if it is too costly to begin.
pub(super) fn checking_weight(validator: &Validator, value: &Value) -> Option<usize> {
    if validator.is_light(value) {
        return Some(0);
    }
    cpu_heavy(|| validator.is_affordable(value)).then_some(usize::MAX)
}

/// Each begins a container, or follows a comma.
fn count_values(json: &str) -> usize {
    let marks = |text: &str| memchr::memchr3_iter(b',', b'[', b'{', text.as_bytes()).count();
    marks(json).saturating_sub(strings(json).map(marks).sum())
}

/// The protocol lets null stand for an argument that is mirrored into a header and is not given.
fn without_null_headers(tool: &Tool, json: &str, repairs: &mut Vec<String>) -> Option<String> {
    let (arguments, mut out) = (Object::parse(json).ok()?, ObjectWriter::default());
    let (dropped, kept): (Vec<_>, Vec<_>) = arguments.members().partition(|(key, json)| {
        *json == "null"
            && tool.param_headers.iter().any(|param| param.top_level_name() == Some(key))
    });
    repairs.extend(dropped.iter().map(|(key, _)| format!("left out `{key}`, which was null")));
    (!dropped.is_empty()).then(|| out.extend(kept).finish())
}

fn invalid(why: String) -> Failure {
    Stage::Validate.refuses(Code::ArgsInvalid, why + " Nothing was sent.")
}
