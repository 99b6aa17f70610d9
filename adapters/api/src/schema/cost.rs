//! Estimates the work of validating one value before that begins, since no timeout can stop a
//! validator.
//!
//! The estimate walks the schema and the value as a validator would, and spends steps from a
//! budget. It assumes that every alternative is tried, so it errs on the high side.

use std::collections::HashSet;

use super::walk::IN_PLACE;
use serde_json::Value;

/// About a second of work.
pub const MAX_STEPS: usize = 5_000_000;
/// How deeply schemas may be applied within each other.
const MAX_CHAIN: usize = 1024;
const BYTES_PER_STEP: usize = 64;
/// The cost of each match of a pattern that can backtrack.
const BACKTRACKING_STEPS: usize = 1000;
/// The validator caches the result of a reference for a value, if that took this many visits.
const CACHED_VISITS: usize = 16;

/// Whether `pattern` has lookaround or a backreference.
pub fn can_backtrack(pattern: &str) -> bool {
    ["(?=", "(?!", "(?<=", "(?<!", "\\k"].iter().any(|mark| pattern.contains(mark))
        || pattern.split('\\').skip(1).any(|rest| rest.starts_with(|c| matches!(c, '1'..='9')))
}

/// Whether validating `value` against `root` takes no more than `steps`.
pub fn is_within(root: &Value, value: &Value, steps: usize) -> bool {
    let mut estimator =
        Estimator { root, steps_left: steps, visits: 0, cached: HashSet::new(), tracking: 0 };
    estimator.apply(root, value, &mut Vec::new(), 0).is_some()
}

/// Each method returns `None` once the steps have run out.
struct Estimator<'a> {
    root: &'a Value,
    steps_left: usize,
    /// How many references have been followed.
    visits: usize,
    /// The pairs of a schema and a value that the validator would have cached. Each has cost steps,
    /// which bounds their number.
    cached: HashSet<(*const Value, *const Value)>,
    /// How many of the enclosing schemas track what is unevaluated. Nothing is cached under those.
    tracking: usize,
}

impl<'a> Estimator<'a> {
    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(steps)?;
        Some(())
    }

    /// `open` are the references that are being applied to this same value.
    fn apply(
        &mut self,
        schema: &'a Value,
        value: &Value,
        open: &mut Vec<&'a str>,
        chain: usize,
    ) -> Option<()> {
        self.spend(if chain < MAX_CHAIN { 1 } else { usize::MAX })?;
        let Some(keywords) = schema.as_object() else { return Some(()) };
        // To learn what is unevaluated, all that stands beside it is applied again.
        let again = usize::from(
            keywords.contains_key("unevaluatedProperties")
                || keywords.contains_key("unevaluatedItems"),
        );
        self.tracking += again;
        for (keyword, operand) in std::iter::repeat_n(keywords, 1 + again).flatten() {
            let apply_to_child = |estimator: &mut Self, schema, child| {
                estimator.apply(schema, child, &mut Vec::new(), chain + 1)
            };
            match (keyword.as_str(), operand, value) {
                (keyword, _, _) if IN_PLACE.contains(&keyword) => {
                    for branch in one_or_many(operand) {
                        self.apply(branch, value, open, chain + 1)?;
                    }
                }
                ("dependentSchemas" | "dependencies", Value::Object(all), Value::Object(_)) => {
                    for branch in all.values() {
                        self.apply(branch, value, open, chain + 1)?;
                    }
                }
                ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(to), _)
                    if !open.contains(&to.as_str()) =>
                {
                    open.push(to);
                    for target in self.targets(to)? {
                        self.apply_target(target, value, open, chain + 1)?;
                    }
                    open.pop();
                }
                ("properties", Value::Object(known), Value::Object(members)) => {
                    self.spend(members.len() / 4)?;
                    for (key, member) in members {
                        if let Some(schema) = known.get(key) {
                            apply_to_child(self, schema, member)?;
                        }
                    }
                }
                ("patternProperties", Value::Object(all), Value::Object(members)) => {
                    for (pattern, schema) in all {
                        for (key, member) in members {
                            self.spend(match_cost(pattern, key))?;
                            apply_to_child(self, schema, member)?;
                        }
                    }
                }
                ("additionalProperties" | "unevaluatedProperties", _, Value::Object(members)) => {
                    let known = keywords.get("properties");
                    for (key, member) in members {
                        if known.and_then(|known| known.get(key)).is_none() {
                            apply_to_child(self, operand, member)?;
                        }
                    }
                }
                ("propertyNames", _, Value::Object(members)) => {
                    for key in members.keys() {
                        self.apply(operand, &key.as_str().into(), &mut Vec::new(), chain + 1)?;
                    }
                }
                ("items" | "prefixItems", Value::Array(all), Value::Array(elements)) => {
                    for (schema, element) in all.iter().zip(elements) {
                        apply_to_child(self, schema, element)?;
                    }
                }
                (
                    "items" | "additionalItems" | "unevaluatedItems" | "contains",
                    _,
                    Value::Array(elements),
                ) => {
                    for element in elements {
                        apply_to_child(self, operand, element)?;
                    }
                }
                ("pattern", Value::String(pattern), Value::String(text)) => {
                    self.spend(match_cost(pattern, text))?
                }
                ("enum" | "required", Value::Array(all), _) => self.spend(all.len() / 16)?,
                ("uniqueItems", _, Value::Array(elements)) => self.spend(elements.len())?,
                ("minLength" | "maxLength", _, Value::String(text)) => {
                    self.spend(text.len() / (16 * BYTES_PER_STEP))?
                }
                _ => {}
            }
        }
        self.tracking -= again;
        Some(())
    }

    /// Applies the target of a reference, unless the validator would have its result cached.
    fn apply_target(
        &mut self,
        target: &'a Value,
        value: &Value,
        open: &mut Vec<&'a str>,
        chain: usize,
    ) -> Option<()> {
        let is_cacheable = self.tracking == 0 && (value.is_object() || value.is_array());
        let pair = (target as *const Value, value as *const Value);
        if is_cacheable && self.cached.contains(&pair) {
            return self.spend(1);
        }
        let before = self.visits;
        self.visits += 1;
        self.apply(target, value, open, chain)?;
        if is_cacheable && self.visits - before >= CACHED_VISITS {
            self.cached.insert(pair);
        }
        Some(())
    }

    /// The schemas that `reference` may lead to. One that is no plain pointer may lead to any
    /// schema that has a name.
    fn targets(&mut self, reference: &str) -> Option<Vec<&'a Value>> {
        let pointer = reference
            .strip_prefix('#')
            .map(|pointer| percent_encoding::percent_decode_str(pointer).decode_utf8_lossy());
        if let Some(target) = pointer.and_then(|pointer| self.root.pointer(&pointer)) {
            return Some(vec![target]);
        }
        let (base, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let mut found = Vec::new();
        let mut unseen = vec![self.root];
        while let Some(node) = unseen.pop() {
            self.spend(1)?;
            let name = |key| node.get(key).and_then(Value::as_str);
            if [name("$anchor"), name("$dynamicAnchor")].contains(&Some(fragment))
                || name("$id").or(name("id")) == Some(reference)
            {
                found.push(node);
            } else if name("$id").is_some_and(|id| {
                base.is_empty() || id.rsplit('/').next() == base.rsplit('/').next()
            }) {
                found.extend(node.pointer(fragment));
            }
            unseen.extend(
                node.as_object()
                    .into_iter()
                    .flat_map(|members| members.values())
                    .chain(node.as_array().into_iter().flatten()),
            );
        }
        Some(found)
    }
}

fn one_or_many(schemas: &Value) -> &[Value] {
    schemas.as_array().map_or(std::slice::from_ref(schemas), Vec::as_slice)
}

fn match_cost(pattern: &str, text: &str) -> usize {
    let scan = 1 + text.len() / BYTES_PER_STEP;
    match (can_backtrack(pattern), pattern.starts_with('^')) {
        (false, _) => scan,
        (true, true) => BACKTRACKING_STEPS + text.len(),
        // It is tried from every position.
        (true, false) => BACKTRACKING_STEPS.saturating_add(scan.saturating_mul(text.len())),
    }
}
