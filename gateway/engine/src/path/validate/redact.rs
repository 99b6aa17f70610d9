//! Applies the redaction rules for arguments, to a call's arguments and to a user's answers.
//! `_meta` is the client program's own, and is passed on as it came.

use std::sync::Arc;

use toolgate_core::{Code, Stage, cpu_bound};
use toolgate_output::{Counts, Redactor};
use toolgate_policy::Redaction;
use toolgate_wire::Method;
use toolgate_wire::json::{Object, ObjectWriter, each_child, splice};

use crate::call::{Draft, Failure};
use crate::path::resolve::Resolved;

#[derive(Debug, thiserror::Error)]
#[error("The answer holds something that rule {rule} keeps from this tool")]
pub struct RefusedAnswer {
    rule: String,
}

/// The caller's own arguments, if a rule has changed any. What the operator has fixed is not for
/// the rules to judge, and is left out.
pub fn arguments(
    draft: &mut Draft,
    resolved: &Resolved,
    json: &str,
) -> Result<Option<String>, Failure> {
    let rules = &resolved.shaping().arguments;
    if rules.is_empty() {
        return Ok(None);
    }
    let all = Object::parse(json).unwrap_or_default();
    let mut own = ObjectWriter::default();
    own.extend(all.members().filter(|(key, _)| !resolved.tool().fixed.contains_key(*key)));
    let mut redactor = Redactor::new(rules);
    let redacted = cpu_bound(json.len(), || redactor.json(&own.finish()));
    let refusing = match resolved.tool().client_tool() {
        None => refusing_rule(rules, &redactor.counts),
        // The client would run the call as it has it.
        Some(_) => {
            rules.iter().map(Arc::as_ref).find(|rule| redactor.counts.contains_key(&rule.id))
        }
    };
    draft.entry.detail.redacted.append(&mut redactor.counts);
    let Some(Redaction { id, .. }) = refusing else { return Ok(redacted) };
    draft.entry.detail.rule = Some(id.clone());
    Err(denied(format!("The arguments hold something that rule {id} keeps from this tool")))
}

/// Redacts an `inputResponses` object.
pub fn responses(rules: &[Arc<Redaction>], json: &str) -> Result<String, Failure> {
    if rules.is_empty() {
        return Ok(json.to_owned());
    }
    let mut out = ObjectWriter::default();
    for (key, answer) in Object::parse_with_duplicates(json).unwrap_or_default().members() {
        out.raw(key, &redact_answer(rules, answer).map_err(denied)?);
    }
    Ok(out.finish())
}

/// The arguments of a `tasks/update` with the answers in them redacted. `None` if no rule applies.
pub fn task_update(
    method: Method,
    rules: &[Arc<Redaction>],
    arguments: Option<&str>,
) -> Result<Option<String>, Failure> {
    if method != Method::UpdateTask || rules.is_empty() {
        return Ok(None);
    }
    let arguments = Object::parse(arguments.unwrap_or("{}")).unwrap_or_default();
    let Some(given) = arguments.get("inputResponses") else { return Ok(None) };
    Ok(Some(arguments.replacing("inputResponses", &responses(rules, given)?)))
}

/// Redacts one answer. A rule's paths start at each member, so a form's fields are like arguments.
pub fn redact_answer(rules: &[Arc<Redaction>], json: &str) -> Result<String, RefusedAnswer> {
    let mut redactor = Redactor::new(rules);
    let mut edits = Vec::new();
    cpu_bound(json.len(), || {
        each_child(json, |_, member| edits.extend(redactor.json(member).map(|new| (member, new))))
    });
    match refusing_rule(rules, &redactor.counts) {
        Some(rule) => Err(RefusedAnswer { rule: rule.id.clone() }),
        None => Ok(splice(json, edits).unwrap_or_else(|| json.to_owned())),
    }
}

/// The first rule that has matched, and that refuses where others redact.
fn refusing_rule<'a>(rules: &'a [Arc<Redaction>], counts: &Counts) -> Option<&'a Redaction> {
    rules.iter().map(Arc::as_ref).find(|rule| rule.refuses && counts.contains_key(&rule.id))
}

fn denied(why: impl std::fmt::Display) -> Failure {
    Failure::refused(Stage::Validate, Code::PolicyDenied, format!("{why}. Nothing was sent."))
}
