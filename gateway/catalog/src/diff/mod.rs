//! Two definitions, compared field by field for a reviewer.

mod widening;
mod words;

use std::collections::BTreeSet;

use serde_json::{Value, json};
pub use words::word_diff;

use crate::{Definition, binding};

#[derive(Debug)]
pub struct FieldChange {
    pub path: Vec<String>,
    pub pinned: Option<Value>,
    pub live: Option<Value>,
    /// How it widens what the tool can do, if it does.
    pub widens: Option<&'static str>,
}

/// What kind of object a field stands in. A parameter called `required` is not the keyword.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    Definition,
    Hints,
    Binding,
    /// How calls are made and limited.
    Request,
    Schema,
    /// With whether the live schema refuses all others.
    Parameters(bool),
    Subschemas,
    Data,
}

impl Within {
    fn enter(self, key: &str, live: Option<&Value>) -> Self {
        match (self, key) {
            (Self::Definition, "annotations") => Self::Hints,
            (Self::Definition, binding::BINDING) => Self::Binding,
            (Self::Binding, binding::REQUEST | binding::TERMS) | (Self::Request, _) => {
                Self::Request
            }
            (Self::Definition | Self::Binding, "inputSchema")
            | (Self::Parameters(_) | Self::Subschemas, _) => Self::Schema,
            (Self::Schema, "properties" | "patternProperties") => Self::Parameters(
                live.and_then(|schema| schema.get("additionalProperties"))
                    .is_some_and(|others| *others == false),
            ),
            (
                Self::Schema,
                "$defs" | "definitions" | "allOf" | "anyOf" | "oneOf" | "prefixItems",
            ) => Self::Subschemas,
            (Self::Schema, "items" | "additionalProperties") => Self::Schema,
            _ => Self::Data,
        }
    }
}

/// With nothing pinned, each top-level field is one change.
pub fn field_changes(pinned: Option<&Definition>, live: &Definition) -> Vec<FieldChange> {
    let mut comparison = Comparison { is_new: pinned.is_none(), changes: Vec::new() };
    comparison.members(
        &[],
        Within::Definition,
        pinned.map(Definition::value).as_ref(),
        Some(&live.value()),
    );
    comparison.changes
}

struct Comparison {
    is_new: bool,
    changes: Vec<FieldChange>,
}

impl Comparison {
    fn members(
        &mut self,
        path: &[String],
        within: Within,
        pinned: Option<&Value>,
        live: Option<&Value>,
    ) {
        let keys: BTreeSet<_> = pinned.into_iter().chain(live).flat_map(keys).collect();
        for key in keys {
            let [old, new] = [pinned, live].map(|parent| member(parent?, &key));
            if old == new {
                continue;
            }
            let (inner, path, found) = (
                within.enter(&key, live),
                [path, std::slice::from_ref(&key)].concat(),
                self.changes.len(),
            );
            let has_parts = match (old, new) {
                (Some(Value::Object(_)), Some(Value::Object(_))) => {
                    inner != Within::Data || within != Within::Schema
                }
                (Some(Value::Array(old)), Some(Value::Array(new))) => {
                    inner == Within::Subschemas && old.len() == new.len()
                }
                (Some(Value::Object(_)), None) | (None, Some(Value::Object(_))) => {
                    !self.is_new && matches!(inner, Within::Hints | Within::Parameters(_))
                }
                _ => false,
            };
            if has_parts {
                self.members(&path, inner, old, new);
            }
            if self.changes.len() == found {
                let widens =
                    widening::judge(within, &key, old, new).filter(|_| !self.is_new && !has_parts);
                self.changes.push(FieldChange {
                    path,
                    pinned: old.cloned(),
                    live: new.cloned(),
                    widens,
                });
            }
        }
    }
}

fn keys(value: &Value) -> Vec<String> {
    match value {
        Value::Object(members) => members.keys().cloned().collect(),
        Value::Array(elements) => (0..elements.len()).map(|index| index.to_string()).collect(),
        _ => Vec::new(),
    }
}

fn member<'a>(parent: &'a Value, key: &str) -> Option<&'a Value> {
    parent.get(key).or_else(|| parent.get(key.parse::<usize>().ok()?))
}

impl FieldChange {
    pub fn field(&self) -> String {
        self.path.join(".")
    }

    pub fn to_json(&self) -> Value {
        json!({ "field": self.field(), "pinned": self.pinned, "live": self.live, "widens": self.widens })
    }
}
