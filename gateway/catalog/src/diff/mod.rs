//! Two definitions, compared field by field for a reviewer.

mod widening;
mod word_diff;

use std::collections::BTreeSet;

use serde_json::{Value, json};
use toolgate_adapter::binding;
pub use word_diff::word_diff;

use crate::Definition;
use crate::meaning::is_same_keyword;

/// One field that differs between the pinned definition and the live one.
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
    /// A schema's `properties` or `patternProperties`.
    Parameters {
        /// The live schema refuses all other properties.
        is_closed: bool,
    },
    Subschemas,
    Data,
}

impl Within {
    /// The kind of the member `key`. `live` is the live object that holds it.
    fn enter(self, key: &str, live: Option<&Value>) -> Self {
        match (self, key) {
            (Self::Definition, "annotations") => Self::Hints,
            (Self::Definition, binding::BINDING) => Self::Binding,
            (Self::Binding, binding::REQUEST | binding::TERMS) | (Self::Request, _) => {
                Self::Request
            }
            (Self::Definition | Self::Binding, "inputSchema")
            | (Self::Parameters { .. } | Self::Subschemas, _) => Self::Schema,
            (Self::Schema, "properties" | "patternProperties") => {
                let others = live.and_then(|schema| schema.get("additionalProperties"));
                Self::Parameters { is_closed: others.is_some_and(|others| *others == false) }
            }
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
    /// Compares the members of two objects or arrays. Returns whether any differ at all.
    fn members(
        &mut self,
        path: &[String],
        within: Within,
        pinned: Option<&Value>,
        live: Option<&Value>,
    ) -> bool {
        let mut any_differ = false;
        let keys: BTreeSet<_> = pinned.into_iter().chain(live).flat_map(keys).collect();
        for key in keys {
            let old = pinned.and_then(|parent| member(parent, &key));
            let new = live.and_then(|parent| member(parent, &key));
            if old == new {
                continue;
            }
            any_differ = true;
            if within == Within::Schema
                && old.zip(new).is_some_and(|(old, new)| is_same_keyword(&key, old, new))
            {
                continue;
            }
            let inner = within.enter(&key, live);
            let path = [path, std::slice::from_ref(&key)].concat();
            let has_parts = match (old, new) {
                (Some(Value::Object(_)), Some(Value::Object(_))) => {
                    inner != Within::Data || within != Within::Schema
                }
                (Some(Value::Array(old)), Some(Value::Array(new))) => {
                    inner == Within::Subschemas && old.len() == new.len()
                }
                (Some(Value::Object(_)), None) | (None, Some(Value::Object(_))) => {
                    !self.is_new && matches!(inner, Within::Hints | Within::Parameters { .. })
                }
                _ => false,
            };
            // The field is reported whole, unless the difference lies in its parts.
            if !(has_parts && self.members(&path, inner, old, new)) {
                let widens = if self.is_new || has_parts {
                    None
                } else {
                    widening::how_it_widens(within, &key, old, new)
                };
                self.changes.push(FieldChange {
                    path,
                    pinned: old.cloned(),
                    live: new.cloned(),
                    widens,
                });
            }
        }
        any_differ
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
        json!({
            "field": self.field(),
            "pinned": self.pinned,
            "live": self.live,
            "widens": self.widens,
        })
    }
}
