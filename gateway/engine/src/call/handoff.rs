//! The arguments that a fallback or a compensation gets from a call.
//!
//! What the operator has fixed for a tool may be its upstream's credential. So it goes to another
//! tool only where the configuration picks it by name.

use toolgate_catalog::Tool;
use toolgate_config::{ArgumentSource, Handoff};
use toolgate_core::{Compensation, Secrets};
use toolgate_wire::json::{self, Object, ObjectWriter};
use toolgate_wire::result::ToolResult;

const MAX_COMPENSATION_BYTES: usize = 16 << 10;

pub struct HandedArguments {
    pub json: String,
    /// The names of the arguments that a result should have supplied.
    pub missing: Vec<String>,
}

/// `own` are the arguments that `tool` was called with, and `result` is the value that it gave.
pub fn arguments(
    handoff: &Handoff,
    tool: &Tool,
    own: Option<&str>,
    result: Option<&str>,
) -> HandedArguments {
    let own = own.unwrap_or("{}");
    let mut out = ObjectWriter::default();
    let mut missing = Vec::new();
    let is_free = |name: &str| !handoff.fixed.contains_key(name);
    if handoff.args.is_none() {
        let all = Object::parse(own).unwrap_or_default();
        out.extend(
            all.members().filter(|(name, _)| is_free(name) && !tool.fixed.contains_key(*name)),
        );
    }
    for (name, pick) in handoff.args.iter().flatten().filter(|(name, _)| is_free(name)) {
        let found = match pick {
            ArgumentSource::Argument(pointer) => json::pointer(own, pointer),
            ArgumentSource::Result(pointer) => {
                result.and_then(|result| json::pointer(result, pointer))
            }
        };
        if let Some(json) = found {
            out.raw(name, json);
        } else if matches!(pick, ArgumentSource::Result(_)) {
            missing.push(name.clone());
        }
    }
    for (name, value) in &handoff.fixed {
        out.raw(name, &value.to_string());
    }
    HandedArguments { json: out.finish(), missing }
}

/// For a tool that a contract switches to: all of the arguments but those fixed for `tool`.
pub fn without_fixed(tool: &Tool, own: Option<&str>) -> String {
    let all = Object::parse(own.unwrap_or("{}")).unwrap_or_default();
    ObjectWriter::default()
        .extend(all.members().filter(|(name, _)| !tool.fixed.contains_key(*name)))
        .finish()
}

/// The call that would undo this one, if its tool names any.
pub fn compensation(
    tool: &Tool,
    own: Option<&str>,
    result: Option<&str>,
    secrets: &Secrets,
) -> Option<Compensation> {
    let handoff = tool.compensate.as_ref()?;
    let value = result.and_then(value_of);
    let HandedArguments { json, missing } =
        arguments(handoff, tool, own, value.as_deref().map(str::trim));
    let arguments = (json.len() <= MAX_COMPENSATION_BYTES).then(|| secrets.redact_json(json));
    Some(Compensation { tool: handoff.tool.clone(), arguments, missing })
}

/// A result's structured content, or else the JSON in its text.
fn value_of(result: &str) -> Option<String> {
    let result = ToolResult::parse(result).ok()?;
    let value = result.structured().map_or_else(|| result.text(), str::to_owned);
    json::is_valid(&value).then_some(value)
}
