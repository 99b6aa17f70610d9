//! `x-mcp-header`: arguments that travel in a header as well as in the body.

use std::collections::HashSet;

use toolgate_adapter::schema::{allows_type, each_schema};
use toolgate_wire::headers::ParamHeader;
use toolgate_wire::json::Tree;

const KEYWORD: &str = "x-mcp-header";

/// The mirrored arguments, or the rule of the specification that one of them breaks.
pub fn declared(schema: &mut Tree) -> Result<Vec<ParamHeader>, &'static str> {
    let mut annotations = 0;
    each_schema(schema, &mut |schema| annotations += usize::from(schema.get(KEYWORD).is_some()));
    let mut headers = Vec::new();
    if annotations > 0 {
        collect(schema, &[], &mut headers)?;
    }
    if headers.len() != annotations {
        return Err("it may stand only on a property that is reached through `properties` alone");
    }
    if headers.iter().map(|header| &header.name).collect::<HashSet<_>>().len() != headers.len() {
        return Err("two arguments name the same header");
    }
    Ok(headers)
}

/// Removes every annotation, so that the gateway's own clients do not reject the tool.
pub fn remove(schema: &mut Tree) {
    each_schema(schema, &mut |schema| _ = schema.remove(KEYWORD));
}

fn collect(
    schema: &Tree,
    path: &[String],
    into: &mut Vec<ParamHeader>,
) -> Result<(), &'static str> {
    for (name, property) in schema.get("properties").map(Tree::members).unwrap_or_default() {
        let path = [path, std::slice::from_ref(name)].concat();
        collect(property, &path, into)?;
        let Some(annotation) = property.get(KEYWORD) else { continue };
        let has_any = |types: [&str; 3]| types.iter().any(|name| allows_type(property, name));
        if !has_any(["string", "integer", "boolean"]) || has_any(["number", "object", "array"]) {
            return Err("its argument must be a string, an integer or a boolean");
        }
        let header = annotation.as_str().and_then(|suffix| ParamHeader::new(&suffix, path));
        into.push(header.ok_or("its value cannot be part of a header's name")?);
    }
    Ok(())
}
