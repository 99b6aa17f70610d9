//! Puts a result in the form of its caller's era, which need not be its upstream's.

use toolgate_wire::json::ObjectWriter;
use toolgate_wire::result::{RESULT_TYPE, ToolResult};
use toolgate_wire::{Era, meta};

/// `None` if `result` is right as it stands.
pub fn adapted(result: &str, era: Era) -> Option<String> {
    let parsed = ToolResult::parse(result).ok()?;
    if era == Era::Modern || !parsed.has_type() {
        return parsed.adapted(era);
    }
    let plain = without_modern_members(&parsed);
    ToolResult::parse(&plain).ok()?.adapted(era).or(Some(plain))
}

/// The server would not have sent these to a legacy client, and Cline shows them to its model.
fn without_modern_members(result: &ToolResult<'_>) -> String {
    let own_meta = result.meta();
    if own_meta.get(meta::SERVER_INFO).is_none() {
        return result.without(&[RESULT_TYPE]).finish();
    }
    let mut other_meta = ObjectWriter::default();
    other_meta.extend(own_meta.members().filter(|(key, _)| *key != meta::SERVER_INFO));
    let mut plain = result.without(&[RESULT_TYPE, "_meta"]);
    if !other_meta.is_empty() {
        plain.raw("_meta", &other_meta.finish());
    }
    plain.finish()
}
