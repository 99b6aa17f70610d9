//! How many subschemas a schema applies to one value. A few references that each name the next one
//! twice make that billions, and no timeout can stop a validator.

use std::collections::HashMap;

use serde_json::Value;

use super::walk::IN_PLACE;

pub const MAX_APPLIED: usize = 20_000;
const MAX_CHAIN: usize = 512;

/// Whether any part of `root` applies more than [`MAX_APPLIED`] subschemas to one value.
pub fn is_excessive(root: &Value) -> bool {
    FanOut { root, known: HashMap::new() }.exceeds_within(root)
}

struct FanOut<'a> {
    root: &'a Value,
    /// The count for each reference. It is 0 while being counted, so that a cycle adds nothing.
    known: HashMap<&'a str, usize>,
}

impl<'a> FanOut<'a> {
    fn exceeds_within(&mut self, node: &'a Value) -> bool {
        match node {
            Value::Object(members) => {
                self.applied(node, 0) > MAX_APPLIED
                    || members.values().any(|inner| self.exceeds_within(inner))
            }
            Value::Array(elements) => elements.iter().any(|inner| self.exceeds_within(inner)),
            _ => false,
        }
    }

    fn applied(&mut self, schema: &'a Value, chain: usize) -> usize {
        if chain > MAX_CHAIN {
            return usize::MAX;
        }
        let held = IN_PLACE.iter().filter_map(|keyword| schema.get(keyword));
        let dependent = schema.get("dependentSchemas").and_then(Value::as_object);
        let own =
            schema.get("$ref").and_then(Value::as_str).map_or(0, |to| self.referred(to, chain));
        held.flat_map(|held| held.as_array().map_or(std::slice::from_ref(held), Vec::as_slice))
            .chain(dependent.into_iter().flat_map(|all| all.values()))
            .fold(own.saturating_add(1), |sum, branch| {
                sum.saturating_add(self.applied(branch, chain + 1))
            })
    }

    fn referred(&mut self, reference: &'a str, chain: usize) -> usize {
        if let Some(count) = self.known.get(reference) {
            return *count;
        }
        self.known.insert(reference, 0);
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        let count = target.map_or(0, |target| self.applied(target, chain + 1));
        self.known.insert(reference, count);
        count
    }
}
