//! Clients check structured content against the listed output schema. So that schema also admits
//! the form in which the gateway hands over a part of a result.

use toolgate_adapter::schema::each_schema;
use toolgate_wire::json::Tree;
use toolgate_wire::stand_in::NOTICE_KEY;

/// These mean something only at the root, or are found by references from there.
const ROOT_KEYWORDS: [&str; 4] = ["$schema", "$id", "$defs", "definitions"];

/// Wraps `schema` in an `anyOf` with the gateway's notice object, and repoints its references.
pub fn admit(schema: &mut Tree) {
    let id = schema
        .get("$id")
        .and_then(Tree::as_str)
        .map(|id| id.trim_end_matches('#').to_owned())
        .unwrap_or_default();
    each_schema(schema, &mut |subschema| {
        let reference = subschema.get("$ref").and_then(Tree::as_str);
        let pointer = reference
            .as_deref()
            .and_then(|target| target.strip_prefix(&id).unwrap_or(target).strip_prefix('#'));
        let moves = |pointer: &&str| {
            pointer.is_empty()
                || (pointer.starts_with('/')
                    && !ROOT_KEYWORDS.contains(&pointer.split('/').nth(1).unwrap_or_default()))
        };
        if let Some(moved) = pointer.filter(moves).map(|pointer| format!("#/anyOf/0{pointer}")) {
            subschema.set("$ref", Tree::string(&moved));
        }
    });
    let mut root: Vec<_> =
        ROOT_KEYWORDS.into_iter().filter_map(|key| Some((key, schema.remove(key)?))).collect();
    // Legacy clients insist on `"type": "object"` at the root.
    if schema.get("type") == Some(&Tree::string("object")) {
        root.push(("type", Tree::string("object")));
    }
    let notice = Tree::object([
        ("type", Tree::string("object")),
        ("required", Tree::Array(vec![Tree::string(NOTICE_KEY)])),
    ]);
    root.push(("anyOf", Tree::Array(vec![schema.clone(), notice])));
    *schema = Tree::object(root);
}
