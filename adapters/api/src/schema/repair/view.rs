//! Reads a compiled schema's keywords as its dialect has them.

use std::collections::BTreeMap;

use jsonschema::Draft;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::schema::walk::IN_PLACE;

/// How many schemas of one value are searched for the properties that they declare.
const MAX_RELATED: usize = 512;

#[derive(Clone, Copy)]
pub struct SchemaView<'s> {
    root: &'s Value,
    draft: Draft,
}

/// What all the schemas that may apply to one object say of its keys.
#[derive(Default)]
pub struct Declared<'s> {
    pub properties: BTreeMap<&'s str, &'s Value>,
    /// One of them describes keys that it does not name.
    pub takes_others: bool,
    /// They could not all be found, so any key may be declared.
    pub is_partial: bool,
    /// The steps that finding this took.
    pub cost: usize,
}

impl<'s> SchemaView<'s> {
    pub fn new(root: &'s Value) -> Self {
        Self { root, draft: Draft::default().detect(root) }
    }

    fn is_before_2019(self) -> bool {
        matches!(self.draft, Draft::Draft4 | Draft::Draft6 | Draft::Draft7)
    }

    /// Older dialects ignore all that stands beside a `$ref`.
    pub fn is_only_a_reference(self, schema: &Value) -> bool {
        self.is_before_2019() && schema.get("$ref").is_some()
    }

    pub fn forbids_unevaluated(self, schema: &Value) -> bool {
        !self.is_before_2019() && schema.get("unevaluatedProperties") == Some(&Value::Bool(false))
    }

    /// Where the `$ref` of `schema` leads, if it is a plain pointer.
    pub fn target(self, schema: &Value) -> Option<&'s Value> {
        let pointer = schema.get("$ref")?.as_str()?.strip_prefix('#')?;
        self.root.pointer(&percent_decode_str(pointer).decode_utf8_lossy())
    }

    pub fn element_schema(self, schema: &'s Value, index: usize) -> Option<&'s Value> {
        let prefix =
            if self.draft == Draft::Draft202012 { list(schema, "prefixItems") } else { &[] };
        prefix.get(index).or_else(|| schema.get("items"))
    }

    pub fn declared(self, outermost: &'s Value) -> Declared<'s> {
        let mut declared = Declared::default();
        let mut related = vec![outermost];
        let mut next = 0;
        while let Some(schema) = related.get(next).copied() {
            next += 1;
            for (name, property) in members(schema, "properties") {
                declared.properties.entry(name).or_insert(property);
                declared.cost += 1;
            }
            declared.takes_others |= schema.get("patternProperties").is_some()
                || schema.get("additionalProperties").is_some_and(|others| others != false);
            let target = self.target(schema);
            declared.is_partial |= target.is_none() && schema.get("$ref").is_some();
            let held = IN_PLACE.iter().filter_map(|keyword| schema.get(keyword));
            let held =
                held.flat_map(|one| one.as_array().map_or(std::slice::from_ref(one), |all| all));
            let dependent = members(schema, "dependentSchemas").map(|(_, inner)| inner);
            for inner in held.chain(dependent).chain(target) {
                declared.cost += 1 + related.len() / 16;
                if related.len() == MAX_RELATED {
                    declared.is_partial = true;
                } else if !related.iter().any(|known| std::ptr::eq(*known, inner)) {
                    related.push(inner);
                }
            }
        }
        declared
    }
}

pub fn list<'s>(schema: &'s Value, keyword: &str) -> &'s [Value] {
    schema.get(keyword).and_then(Value::as_array).map(Vec::as_slice).unwrap_or_default()
}

fn members<'s>(schema: &'s Value, keyword: &str) -> impl Iterator<Item = (&'s String, &'s Value)> {
    schema.get(keyword).and_then(Value::as_object).into_iter().flatten()
}

pub fn admits_nothing(schema: &Value) -> bool {
    let admits_anything =
        |inner: &Value| inner == true || inner.as_object().is_some_and(|all| all.is_empty());
    schema == false || schema.get("not").is_some_and(admits_anything)
}

/// Whether `type` is absent, is `name`, or is a list that holds it.
pub fn allows(schema: &Value, name: &str) -> bool {
    let is_listed = || list(schema, "type").iter().any(|kind| kind == name);
    schema.get("type").is_none_or(|kind| kind == name || is_listed())
}
