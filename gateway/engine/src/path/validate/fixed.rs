//! Puts the operator's fixed arguments in place of whatever the caller gave for them.

use toolgate_catalog::Tool;
use toolgate_wire::json::{Object, ObjectWriter};

/// `None` if there is nothing to merge, or no object to merge it into.
pub fn merge(
    tool: &Tool,
    principal: &str,
    arguments: &str,
    repairs: &mut Vec<String>,
) -> Option<String> {
    if tool.fixed.is_empty() {
        return None;
    }
    // Some servers read keys without regard to case, and would let `Owner` override `owner`.
    let fold = |key: &str| key.to_uppercase().to_lowercase();
    let mut merged = ObjectWriter::with_capacity(arguments.len());
    for (key, json) in Object::parse(arguments).ok()?.members() {
        match tool.fixed.keys().find(|fixed| fold(fixed) == fold(key)) {
            Some(fixed) => repairs.push(format!("replaced the caller's `{fixed}`, which is fixed")),
            None => _ = merged.raw(key, json),
        }
    }
    repairs.dedup();
    for (key, fixed) in &tool.fixed {
        merged.raw(key, &fixed.value(Some(principal)).to_string());
    }
    Some(merged.finish())
}
