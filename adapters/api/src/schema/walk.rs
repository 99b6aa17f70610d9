//! Visits the subschemas of a schema, and not the data (`default`, `enum`, …) that looks like one.

use toolgate_wire::json::Tree;

/// Keywords whose subschemas apply to the same value as the schema that holds them.
pub(super) const IN_PLACE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];
/// Keywords whose value maps names to schemas.
pub const NAMED: [&str; 6] =
    ["properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"];
/// Keywords whose value is a set of schemas.
pub const BRANCHES: [&str; 3] = ["anyOf", "oneOf", "allOf"];
/// Keywords that constrain a value by a schema, or by schemas whose order counts.
pub const SUBSCHEMAS: [&str; 12] = [
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "not",
    "if",
    "then",
    "else",
];

/// Whether the value of `keyword` is a schema, or an array of them.
fn holds_schemas(keyword: &str) -> bool {
    SUBSCHEMAS.contains(&keyword) || BRANCHES.contains(&keyword) || keyword == "contentSchema"
}

/// Calls `visit` on `schema` and then on each subschema that is an object.
pub fn each_schema(schema: &mut Tree, visit: &mut impl FnMut(&mut Tree)) {
    if !schema.is_object() {
        return;
    }
    visit(schema);
    let Tree::Object(keywords) = schema else { return };
    for (keyword, value) in keywords {
        match value {
            Tree::Object(named) if NAMED.contains(&keyword.as_str()) => {
                named.iter_mut().for_each(|(_, child)| each_schema(child, visit));
            }
            _ if !holds_schemas(keyword) => {}
            Tree::Array(children) => {
                children.iter_mut().for_each(|child| each_schema(child, visit))
            }
            child => each_schema(child, visit),
        }
    }
}

/// Whether `type` is `name`, or a list that holds it.
pub fn allows_type(schema: &Tree, name: &str) -> bool {
    let Some(declared) = schema.get("type") else { return false };
    declared.elements().iter().chain([declared]).any(|kind| kind.as_str().as_deref() == Some(name))
}
