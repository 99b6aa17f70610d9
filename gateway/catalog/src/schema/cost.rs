//! How much work it can be to check one value, counted before that is begun, since no timeout can
//! stop a validator. It assumes that every alternative is tried, so it errs on the high side.

use std::collections::HashSet;

use serde_json::Value;

/// About a second.
pub const MAX_STEPS: usize = 5_000_000;
const MAX_CHAIN: usize = 1024;
const BYTES_PER_STEP: usize = 64;
/// Of each match of a pattern that can backtrack.
const BACKTRACKING_STEPS: usize = 1000;
/// The validator remembers what a reference gave for a value, if that took this many more.
const REMEMBERED_VISITS: usize = 16;
const IN_PLACE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];

pub fn can_backtrack(pattern: &str) -> bool {
    ["(?=", "(?!", "(?<=", "(?<!", "\\k"].iter().any(|mark| pattern.contains(mark))
        || pattern.split('\\').skip(1).any(|rest| rest.starts_with(|c| matches!(c, '1'..='9')))
}

pub fn is_within(root: &Value, value: &Value, steps: usize) -> bool {
    let mut walk = Walk { root, left: steps, visits: 0, remembered: HashSet::new(), tracking: 0 };
    walk.apply(root, value, &mut Vec::new(), 0).is_some()
}

struct Walk<'a> {
    root: &'a Value,
    left: usize,
    visits: usize,
    /// Pairs of a schema and a value. Each has cost steps, which bounds them.
    remembered: HashSet<(*const Value, *const Value)>,
    /// How many schemas above ask what is unevaluated, which is not remembered.
    tracking: usize,
}

impl<'a> Walk<'a> {
    fn spend(&mut self, steps: usize) -> Option<()> {
        self.left = self.left.checked_sub(steps)?;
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
        for (keyword, own) in std::iter::repeat_n(keywords, 1 + again).flatten() {
            let below = |walk: &mut Self, schema, value| {
                walk.apply(schema, value, &mut Vec::new(), chain + 1)
            };
            match (keyword.as_str(), own, value) {
                (keyword, _, _) if IN_PLACE.contains(&keyword) => {
                    each(own).try_for_each(|branch| self.apply(branch, value, open, chain + 1))?
                }
                ("dependentSchemas" | "dependencies", Value::Object(all), Value::Object(_)) => all
                    .values()
                    .try_for_each(|branch| self.apply(branch, value, open, chain + 1))?,
                ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(to), _)
                    if !open.contains(&to.as_str()) =>
                {
                    open.push(to);
                    self.targets(to)?
                        .into_iter()
                        .try_for_each(|target| self.visit(target, value, open, chain + 1))?;
                    open.pop();
                }
                ("properties", Value::Object(known), Value::Object(members)) => {
                    self.spend(members.len() / 4)?;
                    members
                        .iter()
                        .filter_map(|(key, member)| Some((known.get(key)?, member)))
                        .try_for_each(|(own, member)| below(self, own, member))?;
                }
                ("patternProperties", Value::Object(all), Value::Object(members)) => {
                    for ((pattern, own), (key, member)) in
                        all.iter().flat_map(|one| members.iter().map(move |member| (one, member)))
                    {
                        self.spend(matching(pattern, key))?;
                        below(self, own, member)?;
                    }
                }
                ("additionalProperties" | "unevaluatedProperties", _, Value::Object(members)) => {
                    let is_named = |key: &str| {
                        keywords.get("properties").is_some_and(|known| known.get(key).is_some())
                    };
                    members
                        .iter()
                        .filter(|(key, _)| !is_named(key))
                        .try_for_each(|(_, member)| below(self, own, member))?;
                }
                ("propertyNames", _, Value::Object(members)) => {
                    members.keys().try_for_each(|key| {
                        self.apply(own, &key.as_str().into(), &mut Vec::new(), chain + 1)
                    })?
                }
                ("items" | "prefixItems", Value::Array(all), Value::Array(elements)) => all
                    .iter()
                    .zip(elements)
                    .try_for_each(|(own, element)| below(self, own, element))?,
                (
                    "items" | "additionalItems" | "unevaluatedItems" | "contains",
                    _,
                    Value::Array(elements),
                ) => elements.iter().try_for_each(|element| below(self, own, element))?,
                ("pattern", Value::String(pattern), Value::String(text)) => {
                    self.spend(matching(pattern, text))?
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

    fn visit(
        &mut self,
        target: &'a Value,
        value: &Value,
        open: &mut Vec<&'a str>,
        chain: usize,
    ) -> Option<()> {
        let pair = (self.tracking == 0 && (value.is_object() || value.is_array()))
            .then_some((target as *const Value, value as *const Value));
        if pair.is_some_and(|pair| self.remembered.contains(&pair)) {
            return self.spend(1);
        }
        let before = self.visits;
        self.visits += 1;
        self.apply(target, value, open, chain)?;
        self.remembered.extend(pair.filter(|_| self.visits - before >= REMEMBERED_VISITS));
        Some(())
    }

    /// A reference that is no plain pointer may lead to any schema that has a name.
    fn targets(&mut self, reference: &str) -> Option<Vec<&'a Value>> {
        let pointer = reference
            .strip_prefix('#')
            .map(|pointer| percent_encoding::percent_decode_str(pointer).decode_utf8_lossy());
        if let Some(target) = pointer.and_then(|pointer| self.root.pointer(&pointer)) {
            return Some(vec![target]);
        }
        let (base, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let (mut found, mut unseen) = (Vec::new(), vec![self.root]);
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

fn each(held: &Value) -> impl Iterator<Item = &Value> {
    held.as_array().map_or(std::slice::from_ref(held), Vec::as_slice).iter()
}

fn matching(pattern: &str, text: &str) -> usize {
    let scan = 1 + text.len() / BYTES_PER_STEP;
    match (can_backtrack(pattern), pattern.starts_with('^')) {
        (false, _) => scan,
        (true, true) => BACKTRACKING_STEPS + text.len(),
        // It is tried from every position.
        (true, false) => BACKTRACKING_STEPS.saturating_add(scan.saturating_mul(text.len())),
    }
}
