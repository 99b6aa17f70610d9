//! Whether two definitions with different hashes say the same thing.
//!
//! Servers build their definitions as they start, from sets, clocks and temporary folders, so one
//! version of a server can give a new hash each time. Such a definition is compared with its pin
//! in two steps. The live values that are harmless whoever chose them are put in place of the
//! pinned ones, and then both are brought to a normal form, in which sets have one order.
//!
//! Neither is stored. The lock keeps the exact text, and clients get that text with at most its
//! times brought up to date. So no word that is not pinned can reach a model.

mod align;
mod schema;
mod times;
mod volatile;

use align::Taken;
use serde_json::{Map, Value, json};
use toolgate_adapter::binding;
use toolgate_config::{Namespace, OnDrift, UpstreamSource};

use crate::Definition;

/// The members of a definition, of its hints and of a prompt's argument that only describe it.
const DESCRIPTIVE: [&str; 4] = ["description", "title", "icons", "instructions"];
/// The beginnings of the `_meta` keys that clients act on.
const META_FOR_CLIENTS: [&str; 4] = ["ui/", "anthropic/", "openai/", "io.modelcontextprotocol/"];
/// Members that say only what their absence says. SDKs begin to write them from some version on.
const IMPLIED: [(&str, &str); 5] = [
    ("readOnlyHint", "false"),
    ("destructiveHint", "true"),
    ("idempotentHint", "false"),
    ("openWorldHint", "true"),
    ("execution", r#"{"taskSupport":"forbidden"}"#),
];
/// Hints that the protocol gives a meaning only for a tool that is not read-only.
const FOR_WRITES: [&str; 2] = ["destructiveHint", "idempotentHint"];

/// What a normal form keeps of descriptions, titles and examples.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wording {
    Exact,
    Dropped,
}

impl Wording {
    fn apply(self, text: &Value) -> Option<Value> {
        match self {
            Self::Exact => Some(text.clone()),
            Self::Dropped => None,
        }
    }
}

/// Whether `live` differs from the `earlier` definition at most in what varies from start to start.
pub fn is_same(namespace: &Namespace, earlier: &Definition, live: &Definition) -> bool {
    if earlier.hash == live.hash {
        return true;
    }
    // An operator writes these definitions, so each difference is meant.
    if matches!(namespace.source, UpstreamSource::Command(_)) {
        return false;
    }
    // Where live text is served, none of it must be held at the pinned one.
    let taken = if namespace.on_drift == OnDrift::Warn { Taken::Defaults } else { Taken::All };
    let aligned = align::align(namespace, earlier, live, taken);
    normal_form(&aligned, Wording::Exact) == normal_form(live, Wording::Exact)
}

/// `pinned` under its own hash, with the dates and times that `live` has read from the clock.
pub fn with_live_times(
    namespace: &Namespace,
    pinned: &Definition,
    live: &Definition,
) -> Definition {
    align::align(namespace, pinned, live, Taken::Times)
}

/// `pinned` with the defaults of `live` that only vary from start to start.
pub fn with_live_defaults(
    namespace: &Namespace,
    pinned: &Definition,
    live: &Definition,
) -> Definition {
    if matches!(namespace.source, UpstreamSource::Command(_)) {
        return pinned.clone();
    }
    align::align(namespace, pinned, live, Taken::Defaults)
}

/// Whether `live` takes the same arguments as `pinned` and makes the same claims, in other words.
pub fn only_rewords(namespace: &Namespace, pinned: &Definition, live: &Definition) -> bool {
    let pinned = normal_form(&with_live_defaults(namespace, pinned, live), Wording::Dropped);
    let mut live = normal_form(live, Wording::Dropped);
    // A first output schema describes results of which the pin promised nothing.
    if !pinned.contains_key("outputSchema") {
        live.remove("outputSchema");
    }
    pinned == live
}

/// Whether two values of a schema's `keyword` differ at most in the order of a set.
pub fn is_same_keyword(keyword: &str, one: &Value, other: &Value) -> bool {
    let form = |value: &Value| schema::normal_form(&json!({ keyword: value }), Wording::Exact);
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
    if wording == Wording::Dropped && form.get("readOnlyHint") == Some(&Value::Bool(true)) {
        form.retain(|key, _| !FOR_WRITES.contains(&key.as_str()));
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
        if is_for_clients(key) {
            Some((key.clone(), value.clone()))
        } else if wording == Wording::Dropped {
            None
        } else {
            Some((key.clone(), bookkeeping(value)))
        }
    };
    meta.iter().filter_map(member).collect()
}

fn is_for_clients(meta_key: &str) -> bool {
    meta_key == "ui" || META_FOR_CLIENTS.iter().any(|start| meta_key.starts_with(start))
}

/// In a server's own `_meta`, numbers and single words are counters and ids.
fn bookkeeping(value: &Value) -> Value {
    match value {
        Value::Number(_) => 0.into(),
        Value::String(word) if !word.contains(char::is_whitespace) => "".into(),
        Value::Array(elements) => sorted(elements.iter().map(bookkeeping)),
        Value::Object(members) => {
            members.iter().map(|(key, member)| (key, bookkeeping(member))).collect()
        }
        _ => value.clone(),
    }
}

/// An array in an order that depends only on its elements.
fn sorted(elements: impl Iterator<Item = Value>) -> Value {
    let mut elements = Vec::from_iter(elements);
    elements.sort_by_cached_key(Value::to_string);
    elements.into()
}
