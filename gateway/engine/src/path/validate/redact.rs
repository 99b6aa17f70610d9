//! Applies the redactions for arguments. What the operator has fixed is not theirs to judge.

use toolgate_catalog::Tool;
use toolgate_output::Redactor;
use toolgate_wire::json::{Object, ObjectWriter};

use crate::failure::{Code, Failure, Stage};
use crate::path::{Call, crunch};

/// The caller's own arguments, if any of them has changed.
pub fn apply(call: &mut Call<'_>, tool: &Tool, arguments: &str) -> Result<Option<String>, Failure> {
    let (rules, mut own) = (&call.shaping.arguments, ObjectWriter::default());
    if rules.is_empty() {
        return Ok(None);
    }
    let all = Object::parse(arguments).unwrap_or_default();
    own.extend(all.members().filter(|(key, _)| !tool.fixed.contains_key(*key)));
    let mut redactor = Redactor::new(rules);
    let redacted = crunch(arguments.len(), || redactor.json(&own.finish()));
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
