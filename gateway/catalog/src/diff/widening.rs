//! Whether one changed field widens what a tool can do. Where that cannot be told, it does.

use std::collections::HashSet;

use serde_json::Value;

use super::Within;
use toolgate_adapter::binding;

const LOOSER: &str = "a looser constraint";
const OTHER_REQUEST: &str = "calls are made or limited in another way";
/// Keywords that do not affect which values are valid.
const ANNOTATIONS: [&str; 8] =
    ["description", "title", "default", "examples", "deprecated", "$comment", "$schema", "$id"];
/// Keywords that can widen a schema when they are added: they can declare parameters, or take
/// values out from under another keyword. Adding any other can only narrow it.
const WIDENING_KEYWORDS: [&str; 10] = [
    "allOf",
    "anyOf",
    "oneOf",
    "$ref",
    "then",
    "else",
    "dependentSchemas",
    "prefixItems",
    "nullable",
    "$dynamicRef",
];

/// How a change of the field `key` widens the tool, in words for a reviewer. `None` if it does not.
pub fn how_it_widens(
    within: Within,
    key: &str,
    old: Option<&Value>,
    new: Option<&Value>,
) -> Option<&'static str> {
    match within {
        Within::Hints => hint(key, old, new),
        Within::Schema if key == "default" => Some("another default"),
        Within::Schema => old.map_or_else(
            || WIDENING_KEYWORDS.contains(&key).then_some("it may admit more"),
            |old| constraint(key, old, new),
        ),
        Within::Parameters { is_closed: false } if new.is_none() => old
            .filter(|schema| is_restricted(schema))
            .map(|_| "a restricted parameter is no longer checked"),
        Within::Parameters { .. } if old.is_none() => Some("a new parameter"),
        Within::Parameters { .. } | Within::Subschemas => {
            old.and(new).filter(|new| *new != false).map(|_| LOOSER)
        }
        Within::Definition | Within::Binding if key == "inputSchema" => old.map(|_| LOOSER),
        Within::Request => Some(OTHER_REQUEST),
        Within::Binding if key == binding::TERMS => Some(OTHER_REQUEST),
        Within::Definition if key == "annotations" => Some("other hints"),
        Within::Definition | Within::Binding | Within::Data => None,
    }
}

/// A hint widens in either direction: the tool admits to more, or asks to be trusted with more.
fn hint(key: &str, old: Option<&Value>, new: Option<&Value>) -> Option<&'static str> {
    let was = old.and_then(Value::as_bool);
    let is = new.and_then(Value::as_bool);
    match (key, was, is) {
        ("readOnlyHint", Some(true), _) => Some("it no longer says that it only reads"),
        ("readOnlyHint", _, Some(true)) => Some("a looser hint: it now claims to only read"),
        ("destructiveHint", _, Some(true)) => Some("it now says that it can destroy"),
        ("destructiveHint", Some(true), _) | ("destructiveHint", _, Some(false)) => {
            Some("a looser hint: it no longer says that it can destroy")
        }
        ("idempotentHint", _, Some(true)) => {
            Some("a looser hint: it now claims to be safe to repeat")
        }
        ("openWorldHint", Some(false), _) => Some("it may now reach outside"),
        ("openWorldHint", _, Some(false)) => {
            Some("a looser hint: it now claims not to reach outside")
        }
        _ => None,
    }
}

fn is_restricted(schema: &Value) -> bool {
    let keywords = schema.as_object().into_iter().flat_map(|keywords| keywords.keys());
    *schema == false
        || keywords.into_iter().any(|key| key != "type" && !ANNOTATIONS.contains(&key.as_str()))
}

fn constraint(key: &str, old: &Value, new: Option<&Value>) -> Option<&'static str> {
    let grows = |from: &Value, to: &Value| !as_set(to).is_subset(&as_set(from));
    let is_looser = match (key, new) {
        _ if ANNOTATIONS.contains(&key) => false,
        ("required", _) => {
            return grows(new.unwrap_or(&Value::Array(Vec::new())), old)
                .then_some("a parameter is no longer required");
        }
        ("additionalProperties", _) => *old != true && new.is_none_or(|new| *new != false),
        (_, None) => true,
        ("enum" | "type", Some(new)) => grows(old, new) && !(*old == "number" && *new == "integer"),
        (_, Some(new)) => match old.as_f64().zip(new.as_f64()) {
            Some((old, new)) if key.to_lowercase().contains("max") => new > old,
            Some((old, new)) if key.to_lowercase().contains("min") => new < old,
            _ => true,
        },
    };
    is_looser.then_some(LOOSER)
}

fn as_set(value: &Value) -> HashSet<String> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .map(Value::to_string)
        .collect()
}
