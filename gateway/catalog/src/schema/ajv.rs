//! The TypeScript SDK compiles every output schema with Ajv as it lists tools, and one that makes
//! Ajv throw loses the whole list. These are the valid, or nearly valid, schemas that do.

use toolgate_adapter::schema::each_schema;
use toolgate_wire::json::Tree;
use toolgate_wire::text::excerpt;

/// Why Ajv would throw on `schema`, if it would.
pub fn objection(schema: &mut Tree) -> Option<String> {
    let mut found = None;
    each_schema(schema, &mut |schema| found = found.take().or_else(|| objection_here(schema)));
    found
}

fn objection_here(schema: &Tree) -> Option<String> {
    let keyed = schema.get("patternProperties").map(Tree::members).unwrap_or_default();
    let own = schema.get("pattern").and_then(Tree::as_str);
    let mut patterns = keyed.iter().map(|(pattern, _)| pattern.as_str()).chain(own.as_deref());
    if let Some(pattern) = patterns.find(|p| regress::Regex::with_flags(p, "u").is_err()) {
        return Some(format!("JavaScript cannot read the pattern `{}`", excerpt(pattern, 100)));
    }
    let has = |keyword| schema.get(keyword).is_some();
    let what = if has("nullable") && !has("type") {
        "`nullable` without `type`"
    } else if has("id") {
        "the keyword `id`"
    } else if schema.get("enum").is_some_and(|values| values.elements().is_empty()) {
        "an empty `enum`"
    } else {
        return None;
    };
    Some(format!("some clients reject {what}"))
}
