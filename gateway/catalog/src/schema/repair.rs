//! Small repairs that leave the set of valid arguments as it was.

use toolgate_adapter::schema::{allows_type, each_schema};
use toolgate_wire::json::Tree;
use toolgate_wire::text::excerpt;

use super::Unusable;

/// Cline loses all of a server's tools if one input schema lacks `"type": "object"`.
pub fn require_object(schema: &mut Tree, warnings: &mut Vec<String>) -> Result<(), Unusable> {
    let declared = schema.get("type");
    if declared.and_then(Tree::as_str).as_deref() == Some("object") {
        return Ok(());
    }
    if !schema.is_object() || (declared.is_some() && !allows_type(schema, "object")) {
        return Err(Unusable::NotAnObject);
    }
    schema.set("type", Tree::string("object"));
    warnings.push(r#"its input schema is listed with "type": "object", which it lacked"#.into());
    Ok(())
}

/// Some languages write an empty list or map as `null`.
pub fn drop_null_keywords(schema: &mut Tree, warnings: &mut Vec<String>) {
    let mut dropped = false;
    each_schema(schema, &mut |schema| {
        for keyword in ["required", "properties", "description", "title"] {
            if schema.get(keyword).is_some_and(Tree::is_null) {
                dropped = schema.remove(keyword).is_some();
            }
        }
    });
    if dropped {
        warnings.push("keywords that were `null` are left out of its input schema".into());
    }
}

/// The TypeScript SDK wants an object for each top-level property.
pub fn boolean_properties(schema: &mut Tree, warnings: &mut Vec<String>) {
    let Some(Tree::Object(properties)) = schema.get_mut("properties") else { return };
    for (name, property) in properties {
        let Some(anything) = property.as_bool() else { continue };
        *property = Tree::object((!anything).then_some(("not", Tree::EMPTY_OBJECT)));
        warnings
            .push(format!("the boolean schema of `{}` is listed as an object", excerpt(name, 64)));
    }
}

/// Some model APIs refuse a whole request over an array without `items`.
pub fn arrays_without_items(schema: &mut Tree, warnings: &mut Vec<String>) {
    let mut repaired = false;
    each_schema(schema, &mut |schema| {
        if allows_type(schema, "array") && schema.get("items").is_none() {
            schema.set("items", Tree::EMPTY_OBJECT);
            repaired = true;
        }
    });
    if repaired {
        warnings.push(r#"an array without `items` is listed with "items": {}"#.into());
    }
}

/// Warns of an argument's name over which Claude Code drops the tool, though only that one. It is
/// not repaired, as renaming would change the tool's arguments.
pub fn note_rejected_property_names(schema: &Tree, warnings: &mut Vec<String>) {
    let is_accepted = |name: &str| {
        (1..=64).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    let properties = schema.get("properties").map(Tree::members).unwrap_or_default();
    if let Some((name, _)) = properties.iter().find(|(name, _)| !is_accepted(name)) {
        let name = excerpt(name, 64);
        warnings.push(format!("some clients drop this tool over the argument name `{name}`"));
    }
}
