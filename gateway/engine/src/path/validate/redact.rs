//! Applies the redactions for arguments. What the operator has fixed is not theirs to judge.

use std::sync::Arc;

use toolgate_catalog::Tool;
use toolgate_core::cpu_bound;
use toolgate_output::Redactor;
use toolgate_policy::Redaction;
use toolgate_wire::Method;
use toolgate_wire::json::{Object, ObjectWriter, each_child, splice};

use crate::failure::{Code, Ends, Failure, Stage};
use crate::path::Call;

/// The caller's own arguments, if any of them has changed.
pub fn apply(call: &mut Call<'_>, tool: &Tool, arguments: &str) -> Result<Option<String>, Failure> {
    let (rules, mut own) = (&call.shaping.arguments, ObjectWriter::default());
    if rules.is_empty() {
        return Ok(None);
    }
    let all = Object::parse(arguments).unwrap_or_default();
    own.extend(all.members().filter(|(key, _)| !tool.fixed.contains_key(*key)));
    let mut redactor = Redactor::new(rules);
    let redacted = cpu_bound(arguments.len(), || redactor.json(&own.finish()));
    let refusing = rules.iter().find(|rule| rule.refuses && redactor.counts.contains_key(&rule.id));
    call.entry.detail.redacted.append(&mut redactor.counts);
    let Some(rule) = refusing else { return Ok(redacted) };
    call.entry.detail.rule = Some(rule.id.clone());
    let message = format!(
        "The arguments hold something that rule {} keeps from this tool. Nothing was sent.",
        rule.id
    );
    Err(Stage::Validate.refuses(Code::PolicyDenied, message))
}

/// For the answers that a request brings along.
pub fn apply_to_answers(call: &mut Call<'_>) -> Result<(), Failure> {
    let rules = &call.shaping.arguments;
    if rules.is_empty() {
        return Ok(());
    }
    let each = |responses: &str| {
        let (all, mut out) =
            (Object::parse_with_duplicates(responses).unwrap_or_default(), ObjectWriter::default());
        for (key, json) in all.members() {
            out.raw(
                key,
                &answer(rules, json).map_err(|why| {
                    Stage::Validate.refuses(Code::PolicyDenied, format!("{why}. Nothing was sent."))
                })?,
            );
        }
        Ok::<_, Failure>(out.finish())
    };
    call.params.input_responses = call.params.input_responses.as_deref().map(each).transpose()?;
    let given = call.arguments.clone().filter(|_| call.params.method == Method::UpdateTask);
    if let Some(arguments) = given.as_deref().and_then(|json| Object::parse(json).ok())
        && let Some(responses) = arguments.get("inputResponses")
    {
        let redacted = arguments.replacing("inputResponses", &each(responses)?);
        call.entry.arguments = Some(call.engine.secrets.redact_json(redacted.clone()));
        call.arguments = Some(redacted.into());
    }
    Ok(())
}

/// A rule's paths start at each member, so that a form's fields are like arguments.
pub fn answer(rules: &[Arc<Redaction>], json: &str) -> Result<String, String> {
    let (mut redactor, mut edits) = (Redactor::new(rules), Vec::new());
    cpu_bound(json.len(), || {
        each_child(json, |_, member| edits.extend(redactor.json(member).map(|new| (member, new))))
    });
    match rules.iter().find(|rule| rule.refuses && redactor.counts.contains_key(&rule.id)) {
        Some(rule) => {
            Err(format!("The answer holds something that rule {} keeps from this tool", rule.id))
        }
        None => Ok(splice(json, edits).unwrap_or_else(|| json.to_owned())),
    }
}
