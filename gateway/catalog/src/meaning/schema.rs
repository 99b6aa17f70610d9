//! The normal form of a JSON Schema: its sets in order, and its `$defs` named by what they hold.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value};
use toolgate_adapter::schema::{BRANCHES, NAMED, SUBSCHEMAS};
use toolgate_wire::digest::sha256_hex;

use super::{Wording, sorted};

/// Keywords that do not affect which values are valid, or which are used.
pub const DESCRIPTIVE: [&str; 10] = [
    "description",
    "title",
    "examples",
    "example",
    "deprecated",
    "externalDocs",
    "markdownDescription",
    "enumDescriptions",
    "$comment",
    "$schema",
];
const SETS: [&str; 3] = ["required", "enum", "type"];
const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];
/// How many references deep two definitions are followed to tell them apart.
const MAX_ROUNDS: usize = 8;

/// By the `$ref` that leads to each of the root's definitions, its name and its schema.
type Definitions<'a> = BTreeMap<String, (&'a str, &'a Value)>;

struct Normaliser {
    wording: Wording,
    /// No `$ref` points into a branch or a definition, so those can move.
    may_rearrange: bool,
    /// What stands for each `$ref` to one of the root's definitions.
    labels: BTreeMap<String, String>,
}

/// Whether `keyword` holds a schema, or a set of names, under each of some names.
pub fn is_by_name(keyword: &str) -> bool {
    NAMED.contains(&keyword) || keyword == "dependentRequired"
}

/// Whether the normal form of this keyword's own value can differ from the value.
pub fn may_vary(keyword: &str) -> bool {
    SETS.contains(&keyword) || BRANCHES.contains(&keyword) || keyword == "default"
}

pub fn normal_form(root: &Value, wording: Wording) -> Value {
    let definitions = definitions_of(root);
    let may_rearrange = !points_into_movable_part(root, &definitions);
    let mut normaliser = Normaliser { wording, may_rearrange, labels: BTreeMap::new() };
    let labelled = if may_rearrange { normaliser.label(&definitions) } else { None };
    let mut form = normaliser.schema(root);
    if let (Some(labelled), Value::Object(members)) = (labelled, &mut form) {
        members.retain(|key, _| !DEFINITIONS.contains(&key.as_str()));
        members.insert("$defs".into(), labelled);
    }
    form
}

fn definitions_of(root: &Value) -> Definitions<'_> {
    let mut definitions = Definitions::new();
    for keyword in DEFINITIONS {
        for (name, schema) in root.get(keyword).and_then(Value::as_object).into_iter().flatten() {
            definitions.insert(format!("#/{keyword}/{name}"), (name, schema));
        }
    }
    definitions
}

fn points_into_movable_part(value: &Value, definitions: &Definitions<'_>) -> bool {
    let is_movable = |step| BRANCHES.contains(&step) || DEFINITIONS.contains(&step);
    match value {
        Value::Object(members) => members.iter().any(|(key, member)| match member {
            Value::String(target) if key == "$ref" => {
                !definitions.contains_key(target) && target.split('/').any(is_movable)
            }
            _ => points_into_movable_part(member, definitions),
        }),
        Value::Array(all) => all.iter().any(|one| points_into_movable_part(one, definitions)),
        _ => false,
    }
}

impl Normaliser {
    /// Labels each definition with a hash of its normal form, and returns those forms by label.
    /// A form holds the labels of the definitions that it refers to, so this is repeated until it
    /// tells no more of them apart. If that takes too long, the definitions keep their names.
    fn label(&mut self, definitions: &Definitions<'_>) -> Option<Value> {
        if definitions.is_empty() {
            return None;
        }
        self.labels = definitions.keys().map(|target| (target.clone(), String::new())).collect();
        let mut distinct = 0;
        for _ in 0..MAX_ROUNDS {
            let mut labels = BTreeMap::new();
            let mut forms = Map::new();
            for (target, (name, schema)) in definitions {
                let form = self.definition(name, schema);
                labels.insert(target.clone(), sha256_hex(form.to_string().as_bytes()));
                forms.insert(self.labels.get(target)?.clone(), form);
            }
            let now_distinct = HashSet::<&String>::from_iter(labels.values()).len();
            if now_distinct == distinct {
                return Some(forms.into());
            }
            distinct = now_distinct;
            self.labels = labels;
        }
        self.labels.clear();
        None
    }

    /// Generators repeat a definition's name as its title.
    fn definition(&self, name: &str, schema: &Value) -> Value {
        let mut form = self.schema(schema);
        if schema.get("title").is_some_and(|title| title == name)
            && let Value::Object(members) = &mut form
        {
            members.remove("title");
        }
        form
    }

    fn schema(&self, schema: &Value) -> Value {
        let Value::Object(keywords) = schema else { return schema.clone() };
        let member = |(keyword, value): (&String, &Value)| {
            let normal = match keyword.as_str() {
                "default" => default(value, schema),
                keyword => self.keyword(keyword, value)?,
            };
            Some((keyword.clone(), normal))
        };
        keywords.iter().filter_map(member).collect()
    }

    /// `None` if the normal form leaves the keyword out.
    fn keyword(&self, keyword: &str, value: &Value) -> Option<Value> {
        let subschema = |schema| self.schema(schema);
        Some(match (keyword, value) {
            ("examples", Value::Array(examples)) if self.wording != Wording::Dropped => {
                sorted(examples.iter().filter_map(|example| self.wording.apply(example)))
            }
            _ if DESCRIPTIVE.contains(&keyword) => self.wording.apply(value)?,
            ("required", Value::Array(names)) if names.is_empty() => return None,
            ("type", Value::String(_)) => Value::Array(vec![value.clone()]),
            (_, Value::Array(elements)) if SETS.contains(&keyword) => set(elements),
            (_, Value::Array(branches)) if BRANCHES.contains(&keyword) => {
                let branches = branches.iter().map(subschema);
                if self.may_rearrange { sorted(branches) } else { branches.collect() }
            }
            (_, Value::Array(schemas)) if SUBSCHEMAS.contains(&keyword) => {
                schemas.iter().map(subschema).collect()
            }
            _ if SUBSCHEMAS.contains(&keyword) => subschema(value),
            (_, Value::Object(members)) if is_by_name(keyword) => {
                let member = |(name, member): (&String, &Value)| match member {
                    Value::Array(names) => (name.clone(), set(names)),
                    schema => (name.clone(), self.schema(schema)),
                };
                members.iter().map(member).collect()
            }
            ("$ref" | "discriminator", _) => self.with_labels(value),
            _ => value.clone(),
        })
    }

    fn with_labels(&self, value: &Value) -> Value {
        match value {
            Value::String(target) => self.labels.get(target).unwrap_or(target).as_str().into(),
            Value::Object(members) => {
                members.iter().map(|(key, member)| (key, self.with_labels(member))).collect()
            }
            _ => value.clone(),
        }
    }
}

fn default(value: &Value, schema: &Value) -> Value {
    let is_set = schema.get("uniqueItems") == Some(&Value::Bool(true))
        || schema.pointer("/items/enum").is_some();
    match value {
        Value::Array(elements) if is_set => set(elements),
        _ => value.clone(),
    }
}

fn set(elements: &[Value]) -> Value {
    let by_text = elements.iter().map(|element| (element.to_string(), element.clone()));
    BTreeMap::from_iter(by_text).into_values().collect()
}
