//! Applies a policy's redactions. All that they do not match stays as it was written.
//!
//! JSON is redacted in up to two passes. The fast one runs the detectors over the raw text, and
//! replaces the matches that certainly lie within one string. The slow one runs only if something
//! may be left: it follows paths, and decodes each string. A string that holds JSON itself is
//! redacted as JSON, so that it stays valid.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use toolgate_policy::{Detector, JsonPath, PathSegment, Redaction};
use toolgate_wire::escapes::find_all;
use toolgate_wire::json::{self, Cursor, each_child, quote, splice};
use toolgate_wire::stand_in::REDACTED;

use crate::detectors;

/// How many levels of JSON within a JSON string are decoded.
const MAX_NESTING: usize = 3;
/// Whatever lies deeper than a path is followed is redacted whole.
const MAX_DEPTH: usize = 64;

/// The number of redacted matches, by the id of the rule.
pub type Counts = BTreeMap<String, usize>;

/// Slices of the JSON text and their replacements, for [`splice`].
type Edits<'j> = Vec<(&'j str, Cow<'static, str>)>;

/// Applies `rules` and counts their matches. Each method returns `None` if it changes nothing.
pub struct Redactor<'a> {
    rules: &'a [Arc<Redaction>],
    pub counts: Counts,
}

impl<'a> Redactor<'a> {
    pub fn new(rules: &'a [Arc<Redaction>]) -> Self {
        Self { rules, counts: Counts::new() }
    }

    /// Redacts a tool result. What a client needs in order to read it is spared, and so is Base64
    /// data.
    pub fn result(&mut self, json: &str) -> Option<String> {
        if self.rules.is_empty() {
            return None;
        }
        let mut edits = Vec::new();
        Cursor::new(json).enter(|cursor, key| match key.as_deref() {
            Some("resultType") => _ = cursor.value(),
            Some("content") if cursor.peek() == Some(b'[') => {
                _ = cursor.enter(|cursor, _| self.block(cursor, true, &mut edits))
            }
            _ => self.edit(cursor.value(), &mut edits),
        });
        splice(json, edits)
    }

    fn block<'j>(&mut self, cursor: &mut Cursor<'j>, is_outermost: bool, edits: &mut Edits<'j>) {
        if cursor.peek() != Some(b'{') {
            return self.edit(cursor.value(), edits);
        }
        cursor.enter(|cursor, key| match key.as_deref() {
            Some("type" | "mimeType" | "data" | "blob") if cursor.peek() == Some(b'"') => {
                _ = cursor.value()
            }
            Some("annotations") => _ = cursor.value(),
            Some("resource") if is_outermost => self.block(cursor, false, edits),
            _ => self.edit(cursor.value(), edits),
        });
    }

    /// Redacts any JSON value.
    pub fn json(&mut self, json: &str) -> Option<String> {
        let mut edits = Vec::new();
        self.edit(json, &mut edits);
        splice(json, edits)
    }

    /// Adds the edits for one JSON value: the fast pass, and the slow one if it is needed.
    fn edit<'j>(&mut self, json: &'j str, edits: &mut Edits<'j>) {
        let has_escapes = json.contains("\\u") || json.contains("\\/");
        let mut needs_decoding = has_escapes;
        let mut raw_hits = Vec::new();
        for rule in self.rules {
            needs_decoding |= !rule.patterns.is_empty() || !rule.paths.is_empty();
            for detector in &rule.detectors {
                let mut count = 0;
                for hit in detectors::find_outside_signed_links(*detector, json) {
                    if can_replace_raw(*detector, json, &hit, has_escapes)
                        && let Some(hit) = json.get(hit)
                    {
                        raw_hits.push(hit);
                        count += 1;
                    } else {
                        needs_decoding = true;
                    }
                }
                self.count(rule, count);
            }
        }
        raw_hits.sort_by_key(|hit| hit.as_ptr());
        let raw_edits = raw_hits.into_iter().map(|hit| (hit, Cow::Borrowed(REDACTED)));
        if !needs_decoding {
            return edits.extend(raw_edits);
        }
        let after_fast = splice(json, raw_edits);
        let after_slow = self.nested_json(after_fast.as_deref().unwrap_or(json), 0);
        edits.extend(after_slow.or(after_fast).map(|new| (json, new.into())));
    }

    /// Redacts a text that need not be JSON.
    pub fn text(&mut self, text: &str) -> Option<String> {
        if self.rules.is_empty() {
            return None;
        }
        self.nested_text(text, 0)
    }

    /// The slow pass. `nesting` is the number of JSON strings that `json` was found within.
    fn nested_json(&mut self, json: &str, nesting: usize) -> Option<String> {
        // No path leads into a lone string, and its own quotes are no part of a match.
        if let Some(text) = json::as_str_lossy(json) {
            // The string is often the whole of a large result, so free it before the next copy.
            let redacted = self.nested_text(&text, nesting);
            drop(text);
            return redacted.map(|text| quote(&text));
        }
        let mut values = Vec::new();
        for rule in self.rules {
            let mut selected = Vec::new();
            rule.paths.iter().for_each(|path| select(&path.0, json, 0, &mut selected));
            selected.sort_by_key(|value| value.as_ptr());
            selected
                .dedup_by(|inner, outer| outer.as_bytes().as_ptr_range().contains(&inner.as_ptr()));
            selected.extend(spanned_values(rule, json));
            self.count(rule, selected.len());
            values.append(&mut selected);
        }
        values.sort_by_key(|value| value.as_ptr());
        let stand_in = quote(REDACTED);
        let after_values = splice(json, values.into_iter().map(|value| (value, &stand_in)));
        let after_strings =
            json::replace_strings(after_values.as_deref().unwrap_or(json), |token| {
                self.nested_text(&json::as_str_lossy(token)?, nesting).map(|text| quote(&text))
            });
        after_strings.or(after_values)
    }

    /// Text that is JSON or JSON Lines is redacted as such, and so stays valid.
    fn nested_text(&mut self, text: &str, nesting: usize) -> Option<String> {
        let is_json =
            |text: &str| text.trim_start().starts_with(['{', '[']) && json::is_valid(text);
        if nesting >= MAX_NESTING || !text.trim_start().starts_with(['{', '[']) {
            self.plain_text(text)
        } else if is_json(text) {
            self.nested_json(text, nesting + 1)
        } else if text.lines().all(|line| line.trim().is_empty() || is_json(line)) {
            let edits =
                text.lines().filter_map(|line| Some((line, self.nested_json(line, nesting + 1)?)));
            splice(text, edits)
        } else {
            self.plain_text(text)
        }
    }

    fn plain_text(&mut self, text: &str) -> Option<String> {
        let mut all = Vec::new();
        for rule in self.rules {
            let found = find_all(text, |text| matches_in_text(rule, text));
            self.count(rule, found.len());
            all.extend(found);
        }
        all.sort_by_key(|hit| hit.as_ptr());
        splice(text, all.into_iter().map(|hit| (hit, REDACTED)))
    }

    fn count(&mut self, rule: &Redaction, count: usize) {
        if count > 0 {
            *self.counts.entry(rule.id.clone()).or_default() += count;
        }
    }
}

/// Whether a detector's match in raw JSON is whole and lies within one string, at any level of
/// nesting. `has_escapes` says that the JSON has optional escapes somewhere.
fn can_replace_raw(detector: Detector, json: &str, hit: &Range<usize>, has_escapes: bool) -> bool {
    // A card can be a JSON number, and a private key can span several strings.
    if matches!(detector, Detector::Cards | Detector::PrivateKeys) {
        return false;
    }
    // An escape after a match may spell more of it, and one within an address may have cut its
    // start off.
    let is_before_escape = json.get(hit.end..).is_some_and(|after| after.starts_with('\\'));
    if has_escapes && (detector != Detector::ApiKeys || is_before_escape) {
        return false;
    }
    !json.get(..hit.start).is_some_and(|before| before.ends_with('\\'))
}

fn matches_in_text(rule: &Redaction, text: &str) -> Vec<Range<usize>> {
    let by_detector = rule
        .detectors
        .iter()
        .flat_map(|detector| detectors::find_outside_signed_links(*detector, text));
    let by_pattern = rule
        .patterns
        .iter()
        .flat_map(|pattern| pattern.find_iter(text))
        .filter(|hit| !hit.is_empty())
        .map(|hit| hit.range());
    let by_path = rule.paths.iter().flat_map(|path| values_after_last_key(path, text));
    by_detector.chain(by_pattern).chain(by_path).collect()
}

/// The string values that are touched by a match which reaches from one string into another, as
/// from a key to its value. They are redacted whole.
fn spanned_values<'j>(rule: &Redaction, json: &'j str) -> Vec<&'j str> {
    let private_keys = rule
        .detectors
        .iter()
        .filter(|detector| **detector == Detector::PrivateKeys)
        .flat_map(|detector| detectors::find(*detector, json));
    let by_pattern =
        rule.patterns.iter().flat_map(|pattern| pattern.find_iter(json)).map(|hit| hit.range());
    let spans_strings = |hit: &Range<usize>| {
        json.get(hit.clone()).is_some_and(|hit| hit.replace("\\\"", "").contains('"'))
    };
    let mut hits: Vec<_> = by_pattern.chain(private_keys).filter(spans_strings).collect();
    if hits.is_empty() {
        return Vec::new();
    }
    // A stack with the earliest match on top.
    hits.sort_by_key(|hit| std::cmp::Reverse(hit.start));
    let mut values = Vec::new();
    for token in json::strings(json) {
        let start = token.as_ptr().addr() - json.as_ptr().addr();
        let end = start + token.len();
        while hits.pop_if(|hit| hit.end <= start + 1).is_some() {}
        let is_key = json.get(end..).unwrap_or_default().trim_start().starts_with(':');
        if !is_key && hits.last().is_some_and(|hit| hit.start + 1 < end) {
            values.push(token);
        }
    }
    values
}

/// The values that follow the last key of `path`. In text that is only partly JSON, such as the
/// head of a file, that key is all there is to go by.
fn values_after_last_key(path: &JsonPath, text: &str) -> Vec<Range<usize>> {
    let mut names = path.0.iter().filter_map(|segment| segment.name.as_deref());
    let Some(key) = names.rfind(|name| name.parse::<usize>().is_err()) else { return Vec::new() };
    let key = quote(key);
    let mut rest = text;
    let mut found = Vec::new();
    while let Some((_, after)) = rest.split_once(&key) {
        rest = after;
        if let Some(value) = after.trim_start().strip_prefix(':').map(str::trim_start) {
            let start = text.len() - value.len();
            let length = Cursor::new(value).value().len();
            if length > 0 {
                found.push(start..start + length);
            }
            rest = value.get(length..).unwrap_or(value);
        }
    }
    found
}

/// Adds the values within `json` that `path` selects to `selected`.
fn select<'j>(path: &[PathSegment], json: &'j str, depth: usize, selected: &mut Vec<&'j str>) {
    let (segment, rest) = match path.split_first() {
        Some(split) if depth < MAX_DEPTH => split,
        _ => return selected.push(json),
    };
    let wanted_index = segment.name.as_ref().and_then(|name| name.parse().ok());
    let mut index = 0_usize;
    each_child(json, |key, child| {
        let is_named = match (&segment.name, key) {
            (None, _) => true,
            (Some(name), Some(key)) => key == *name,
            (Some(_), None) => wanted_index == Some(index),
        };
        if is_named {
            select(rest, child, depth + 1, selected);
        }
        if segment.descends && !(is_named && rest.is_empty()) {
            select(path, child, depth + 1, selected);
        }
        index += 1;
    });
}
