//! Applies a policy's redactions. All that they do not match stays as it was written.

use std::collections::BTreeMap;
use std::sync::Arc;

use toolgate_policy::{Redaction, Step};
use toolgate_wire::escapes::{REDACTED, find_all};
use toolgate_wire::json::{self, each_child, quote, splice};

use crate::detectors;

/// Of JSON within a string within JSON.
const MAX_WRAPPING: usize = 3;
/// Whatever lies deeper than a path is followed is redacted whole.
const MAX_DEPTH: usize = 64;

/// By the id of the rule.
pub type Counts = BTreeMap<String, usize>;

/// Each method returns `None` for what it leaves unchanged.
pub struct Redactor<'a> {
    rules: &'a [Arc<Redaction>],
    pub counts: Counts,
}

impl<'a> Redactor<'a> {
    pub fn new(rules: &'a [Arc<Redaction>]) -> Self {
        Self { rules, counts: Counts::new() }
    }

    /// What a client needs in order to read the result is spared, and so is Base64 data.
    pub fn result(&mut self, json: &str) -> Option<String> {
        let mut edits = Vec::new();
        each_child(json, |key, value| match key.as_deref() {
            Some("resultType") => {}
            Some("content") => {
                _ = each_child(value, |_, block| self.block(block, true, &mut edits))
            }
            _ => edits.extend(self.json(value).map(|new| (value, new))),
        });
        splice(json, edits)
    }

    fn block<'j>(
        &mut self,
        block: &'j str,
        is_outermost: bool,
        edits: &mut Vec<(&'j str, String)>,
    ) {
        let is_read = each_child(block, |key, value| match key.as_deref() {
            Some("type" | "mimeType" | "data" | "blob") if value.starts_with('"') => {}
            Some("resource") if is_outermost => self.block(value, false, edits),
            _ => edits.extend(self.json(value).map(|new| (value, new))),
        });
        if !is_read {
            edits.extend(self.json(block).map(|new| (block, new)));
        }
    }

    pub fn json(&mut self, json: &str) -> Option<String> {
        self.wrapped_json(json, 0)
    }

    pub fn text(&mut self, text: &str) -> Option<String> {
        self.wrapped_text(text, 0)
    }

    fn wrapped_json(&mut self, json: &str, wrapping: usize) -> Option<String> {
        let mut places = Vec::new();
        for rule in self.rules {
            let mut own = Vec::new();
            rule.paths.iter().for_each(|path| follow(&path.0, json, 0, &mut own));
            own.sort_by_key(|place| place.as_ptr());
            own.dedup_by(|inner, outer| outer.as_bytes().as_ptr_range().contains(&inner.as_ptr()));
            self.note(rule, own.len());
            places.append(&mut own);
        }
        places.sort_by_key(|place| place.as_ptr());
        let mark = quote(REDACTED);
        let by_path = splice(json, places.into_iter().map(|place| (place, &mark)));
        let json = by_path.as_deref().unwrap_or(json);
        if let Some(text) = json::as_str(json) {
            // A lone string is often the whole of a large result, so it is spared a copy.
            let redacted = self.wrapped_text(&text, wrapping);
            drop(text);
            return redacted.map(|text| quote(&text));
        }
        json::replace_strings(json, |token| match json::as_str(token) {
            Some(text) => self.wrapped_text(&text, wrapping).map(|text| quote(&text)),
            // A lone surrogate: the string cannot be decoded, so it goes whole.
            None => self.plain(token).map(|_| mark.clone()),
        })
        .or(by_path)
    }

    /// Text that is JSON, or a line of JSON each, stays that.
    fn wrapped_text(&mut self, text: &str, wrapping: usize) -> Option<String> {
        let is_json =
            |text: &str| text.trim_start().starts_with(['{', '[']) && json::is_valid(text);
        if wrapping >= MAX_WRAPPING || !text.trim_start().starts_with(['{', '[']) {
            self.plain(text)
        } else if is_json(text) {
            self.wrapped_json(text, wrapping + 1)
        } else if text.lines().all(|line| line.trim().is_empty() || is_json(line)) {
            splice(
                text,
                text.lines()
                    .filter_map(|line| Some((line, self.wrapped_json(line, wrapping + 1)?))),
            )
        } else {
            self.plain(text)
        }
    }

    fn plain(&mut self, text: &str) -> Option<String> {
        let mut all = Vec::new();
        for rule in
            self.rules.iter().filter(|rule| !rule.detectors.is_empty() || !rule.patterns.is_empty())
        {
            let found = find_all(text, |text| {
                let own = rule
                    .patterns
                    .iter()
                    .flat_map(|pattern| pattern.find_iter(text))
                    .filter(|hit| !hit.is_empty())
                    .map(|hit| hit.range());
                rule.detectors
                    .iter()
                    .flat_map(|detector| detectors::find(*detector, text))
                    .chain(own)
                    .collect()
            });
            self.note(rule, found.len());
            all.extend(found);
        }
        all.sort_by_key(|hit| hit.as_ptr());
        splice(text, all.into_iter().map(|hit| (hit, REDACTED)))
    }

    fn note(&mut self, rule: &Redaction, count: usize) {
        if count > 0 {
            *self.counts.entry(rule.id.clone()).or_default() += count;
        }
    }
}

fn follow<'j>(steps: &[Step], json: &'j str, depth: usize, places: &mut Vec<&'j str>) {
    let Some((step, rest)) = steps.split_first().filter(|_| depth < MAX_DEPTH) else {
        return places.push(json);
    };
    let (wanted, mut index) = (step.name.as_ref().and_then(|name| name.parse().ok()), 0_usize);
    let is_read = each_child(json, |key, child| {
        let is_named = step
            .name
            .as_ref()
            .is_none_or(|name| key.map_or(wanted == Some(index), |key| key == *name));
        if is_named {
            follow(rest, child, depth + 1, places);
        }
        if step.descends && !(is_named && rest.is_empty()) {
            follow(steps, child, depth + 1, places);
        }
        index += 1;
    });
    // A key that cannot be decoded hides the rest of its object.
    places.extend((!is_read && json.starts_with('{')).then_some(json));
}
