//! Whether two definitions with different hashes say the same thing.
//!
//! Servers build their definitions as they start, from sets, clocks and temporary folders, so one
//! version of a server can give a new hash each time. Such definitions are compared in a normal
//! form. That form is never stored or shown: the lock keeps the exact text, clients get that text,
//! and arguments are checked against it. So nothing that the form leaves out can reach a model.

mod schema;
mod volatile;

use serde_json::{Map, Value, json};
use toolgate_adapter::binding;
use toolgate_config::{Namespace, OnDrift, UpstreamSource};

use crate::Definition;

/// The members of a definition, of its hints and of a prompt's argument that only describe it.
const DESCRIPTIVE: [&str; 4] = ["description", "title", "icons", "instructions"];
/// The beginnings of the `_meta` keys that clients act on.
const META_FOR_CLIENTS: [&str; 4] = ["ui/", "anthropic/", "openai/", "io.modelcontextprotocol/"];
/// Members that say only what their absence says. SDKs begin to write them from some version on.
const IMPLIED: [(&str, &str); 4] = [
    ("readOnlyHint", "false"),
    ("idempotentHint", "false"),
    ("openWorldHint", "true"),
    ("execution", r#"{"taskSupport":"forbidden"}"#),
];

/// What a normal form keeps of descriptions, titles and examples.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wording {
    Exact,
    /// All but the values that are generated at each start.
    Masked,
    Dropped,
}

impl Wording {
    fn apply(self, text: &Value) -> Option<Value> {
        match self {
            Self::Exact => Some(text.clone()),
            Self::Masked => Some(volatile::mask_wording(text)),
            Self::Dropped => None,
        }
    }
}

/// Whether the two differ at most in what varies from start to start.
pub fn is_same(namespace: &Namespace, one: &Definition, other: &Definition) -> bool {
    if one.hash == other.hash {
        return true;
    }
    // An operator writes these definitions, so each difference is meant.
    if matches!(namespace.source, UpstreamSource::Command(_)) {
        return false;
    }
    // Where live text is served, a date in it must not be held at the pinned one.
    let wording =
        if namespace.on_drift == OnDrift::Warn { Wording::Exact } else { Wording::Masked };
    normal_form(one, wording) == normal_form(other, wording)
}

/// Whether `live` takes the same arguments as `pinned` and makes the same claims, in other words.
pub fn only_rewords(pinned: &Definition, live: &Definition) -> bool {
    let pinned = normal_form(pinned, Wording::Dropped);
    let mut live = normal_form(live, Wording::Dropped);
    // A first output schema describes results of which the pin promised nothing.
    if !pinned.contains_key("outputSchema") {
        live.remove("outputSchema");
    }
    pinned == live
}

/// Whether two values of a `keyword` in the schema of `parameter` differ at most in what varies
/// from start to start.
pub fn is_same_keyword(parameter: &str, keyword: &str, one: &Value, other: &Value) -> bool {
    let form = |value: &Value| {
        let schema = json!({ "properties": { parameter: { keyword: value } } });
        schema::normal_form(&schema, Wording::Exact)
    };
    schema::may_vary(keyword) && form(one) == form(other)
}

fn normal_form(definition: &Definition, wording: Wording) -> Map<String, Value> {
    definition.value().as_object().map(|members| described(members, wording)).unwrap_or_default()
}

/// The normal form of a definition, or of one of its parts that has descriptive members too.
fn described(members: &Map<String, Value>, wording: Wording) -> Map<String, Value> {
    let mut form = Map::new();
    for (key, value) in members {
        let normal = match (key.as_str(), value) {
            (key, _) if DESCRIPTIVE.contains(&key) || key == binding::NOTES => wording.apply(value),
            ("inputSchema" | "outputSchema", _) => Some(schema::normal_form(value, wording)),
            ("annotations" | binding::BINDING, Value::Object(part)) => {
                Some(described(part, wording).into())
            }
            ("arguments", Value::Array(all)) => Some(prompt_arguments(all, wording)),
            ("_meta", Value::Object(meta)) => Some(metadata(meta, wording)),
            _ => Some(value.clone()),
        };
        if let Some(normal) = normal
            && !(wording == Wording::Dropped && says_nothing(key, &normal))
        {
            form.insert(key.clone(), normal);
        }
    }
    form
}

fn says_nothing(key: &str, value: &Value) -> bool {
    let implied = IMPLIED.iter().find(|(own, _)| *own == key);
    let implied = implied.and_then(|(_, json)| serde_json::from_str::<Value>(json).ok());
    value.is_null()
        || value.as_object().is_some_and(Map::is_empty)
        || implied.as_ref() == Some(value)
}

fn prompt_arguments(arguments: &[Value], wording: Wording) -> Value {
    sorted(arguments.iter().map(|argument| match argument {
        Value::Object(members) => described(members, wording).into(),
        other => other.clone(),
    }))
}

/// What clients act on counts in full. The rest is the server's own bookkeeping.
fn metadata(meta: &Map<String, Value>, wording: Wording) -> Value {
    let member = |(key, value): (&String, &Value)| {
        let is_for_clients =
            key == "ui" || META_FOR_CLIENTS.iter().any(|start| key.starts_with(start));
        if is_for_clients {
            Some((key.clone(), value.clone()))
        } else if wording == Wording::Dropped {
            None
        } else {
            Some((key.clone(), volatile::mask_bookkeeping(value)))
        }
    };
    meta.iter().filter_map(member).collect()
}

/// An array in an order that depends only on its elements.
fn sorted(elements: impl Iterator<Item = Value>) -> Value {
    let mut elements = Vec::from_iter(elements);
    elements.sort_by_cached_key(Value::to_string);
    elements.into()
}
