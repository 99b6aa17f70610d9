//! Checks the arguments against the tool's pinned schema. What is judged here is what is sent.

mod decode;
mod explain;

use toolgate_catalog::Tool;
use toolgate_wire::json::parse_strict;

use super::resolve::Resolved;
use super::{Call, crunch};
use crate::failure::{Code, Failure, Stage, sentence};

/// Each round decodes one more level of strings within strings.
const MAX_DECODING_ROUNDS: usize = 3;

pub(super) struct Valid<'a> {
    resolved: Resolved<'a>,
    /// `None` if the caller sent none, and none are needed.
    arguments: Option<String>,
}

impl<'a> Valid<'a> {
    pub fn resolved(&self) -> &Resolved<'a> {
        &self.resolved
    }

    pub fn arguments(&self) -> Option<&str> {
        self.arguments.as_deref()
    }
}

pub(super) fn validate<'a>(
    call: &mut Call<'a>,
    resolved: Resolved<'a>,
) -> Result<Valid<'a>, Failure> {
    if let Some(defect) = &call.defect {
        return Err(invalid(defect.to_string()));
    }
    let given = call.params.arguments.take().filter(|json| json != "null");
    let (was_given, json) = (given.is_some(), given.unwrap_or_else(|| "{}".into()));
    let mut repairs = Vec::new();
    let json = crunch(json.len(), || check(resolved.tool(), json, &mut repairs))?;
    if !repairs.is_empty() {
        let secrets = &call.engine.secrets;
        call.entry.arguments = Some(secrets.redact_json(json.clone()));
        call.entry.detail.repairs =
            repairs.iter().map(|repair| secrets.redact(repair).into()).collect();
    }
    Ok(Valid { resolved, arguments: was_given.then_some(json) })
}

/// Returns the arguments to send: the same text, unless it had to be repaired.
fn check(tool: &Tool, mut json: String, repairs: &mut Vec<String>) -> Result<String, Failure> {
    if let Some(object) = decode::whole(&json, repairs) {
        json = object;
    }
    let mut rounds = 0..MAX_DECODING_ROUNDS;
    loop {
        let value = parse_strict(&json).map_err(|error| {
            invalid(format!("The arguments cannot be read: {}", sentence(error)))
        })?;
        if !value.is_object() {
            return Err(invalid(
                "The arguments must be a JSON object, with a key for each.".into(),
            ));
        }
        if tool.validator.is_valid(&value) {
            return Ok(json);
        }
        let errors = explain::errors(tool, &value);
        match rounds.next().and_then(|_| decode::fields(&json, &errors, repairs)) {
            Some(decoded) => json = decoded,
            None => return Err(invalid(explain::all(&errors))),
        }
    }
}

fn invalid(why: String) -> Failure {
    Stage::Validate.refuses(Code::ArgsInvalid, why + " Nothing was sent.")
}
