//! The arguments that a fallback or a compensation gets from a call.

use toolgate_catalog::Tool;
use toolgate_config::{Handoff, Pick};
use toolgate_core::{Compensation, Secrets};
use toolgate_wire::json::{self, Object, ObjectWriter};
use toolgate_wire::result::ToolResult;

const MAX_COMPENSATION_BYTES: usize = 16 << 10;

/// As JSON text, with the names of those that a result should have supplied. What is fixed for
/// `tool` may be its upstream's credential, so it goes along only where it is picked by name.
pub fn arguments(
    handoff: &Handoff,
    tool: &Tool,
    own: Option<&str>,
    result: Option<&str>,
) -> (String, Vec<String>) {
    let (own, mut out, mut missing) = (own.unwrap_or("{}"), ObjectWriter::default(), Vec::new());
    let is_free = |name: &str| !handoff.fixed.contains_key(name);
    if handoff.args.is_none() {
        let all = Object::parse(own).unwrap_or_default();
        out.extend(
            all.members().filter(|(name, _)| is_free(name) && !tool.fixed.contains_key(*name)),
        );
    }
    for (name, pick) in handoff.args.iter().flatten().filter(|(name, _)| is_free(name)) {
        let found = match pick {
            Pick::Argument(pointer) => json::pointer(own, pointer),
            Pick::Result(pointer) => result.and_then(|result| json::pointer(result, pointer)),
        };
        match (found, pick) {
            (Some(json), _) => _ = out.raw(name, json),
            (None, Pick::Result(_)) => missing.push(name.clone()),
            (None, Pick::Argument(_)) => {}
        }
    }
    handoff.fixed.iter().for_each(|(name, value)| _ = out.raw(name, &value.to_string()));
    (out.finish(), missing)
}

/// For a tool that a contract switches to: all of the arguments but those fixed for `tool`.
pub fn without_fixed(tool: &Tool, own: Option<&str>) -> String {
    let all = Object::parse(own.unwrap_or("{}")).unwrap_or_default();
    ObjectWriter::default()
        .extend(all.members().filter(|(name, _)| !tool.fixed.contains_key(*name)))
        .finish()
}

/// A result is read as its structured content, or else as the JSON in its text.
pub fn compensation(
    tool: &Tool,
    own: Option<&str>,
    result: Option<&str>,
    secrets: &Secrets,
) -> Option<Compensation> {
    let handoff = tool.compensate.as_ref()?;
    let result = result.and_then(|result| ToolResult::parse(result).ok());
    let value =
        result.map(|result| result.structured().map_or_else(|| result.text(), str::to_owned));
    let value = value.filter(|json| json::is_valid(json));
    let (json, missing) = arguments(handoff, tool, own, value.as_deref().map(str::trim));
    let arguments = (json.len() <= MAX_COMPENSATION_BYTES).then(|| secrets.redact_json(json));
    Some(Compensation { tool: handoff.tool.clone(), arguments, missing })
}
