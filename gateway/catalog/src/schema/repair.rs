//! Small repairs for strict clients and model APIs, which leave the set of valid arguments as it
//! was.

use toolgate_adapter::schema::{allows_type, each_schema};
use toolgate_wire::json::Tree;

use super::Unusable;

/// The schema that a definition's `inputSchema` stands for, if it is not written as one.
pub fn root(given: Option<&Tree>) -> Tree {
    let Some(given) = given else { return Tree::EMPTY_OBJECT };
    let decoded = given.as_str().and_then(|json| Tree::parse(&json).ok());
    let schema = decoded.unwrap_or_else(|| given.clone());
    if schema.is_null() || schema.as_bool() == Some(true) || schema == Tree::Array(Vec::new()) {
        return Tree::EMPTY_OBJECT;
    }
    // A bare map of the parameters.
    let is_parameter = |(name, value): &(String, Tree)| {
        let has_text = |keyword| value.get(keyword).and_then(Tree::as_str).is_some();
        let is_keyword = ["properties", "additionalProperties", "not"].contains(&name.as_str());
        !is_keyword && (has_text("type") || has_text("description"))
    };
    if !schema.members().is_empty() && schema.members().iter().all(is_parameter) {
        return Tree::object([("properties", schema)]);
    }
    schema
}

/// Cline loses all of a server's tools if one input schema lacks `"type": "object"`, and OpenAI's
/// API refuses a request over one that lacks `properties`, or that has `enum` or `not` at its top.
pub fn plain_object(schema: &mut Tree) -> Result<(), Unusable> {
    if !schema.is_object() || (schema.get("type").is_some() && !allows_type(schema, "object")) {
        return Err(Unusable::NotAnObject);
    }
    schema.set("type", Tree::string("object"));
    if schema.get("properties").is_none() {
        schema.set("properties", Tree::EMPTY_OBJECT);
    }
    schema.remove("enum");
    schema.remove("not");
    Ok(())
}

/// The TypeScript SDK wants an object for each top-level property.
pub fn boolean_properties(schema: &mut Tree) {
    let Some(Tree::Object(properties)) = schema.get_mut("properties") else { return };
    for (_, property) in properties {
        let Some(anything) = property.as_bool() else { continue };
        *property = Tree::object((!anything).then_some(("not", Tree::EMPTY_OBJECT)));
    }
}

/// Some model APIs refuse a whole request over an array without an object as its `items`, or over a
/// boolean as the schema of a property at any depth.
pub fn objects_as_subschemas(schema: &mut Tree) {
    each_schema(schema, &mut |schema| {
        let lacks_items = match schema.get("items") {
            Some(items) => items.as_bool() == Some(true),
            None => allows_type(schema, "array"),
        };
        if lacks_items {
            schema.set("items", Tree::EMPTY_OBJECT);
        }
        boolean_properties(schema);
    });
}
