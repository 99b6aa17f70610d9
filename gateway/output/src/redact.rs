//! Applies a policy's redactions. All that they do not match stays as it was written.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use toolgate_policy::{Detector, JsonPath, Redaction, Step};
use toolgate_wire::escapes::find_all;
use toolgate_wire::json::{self, Cursor, each_child, quote, splice};
use toolgate_wire::stand_in::REDACTED;

use crate::detectors;

/// Of JSON within a string within JSON.
const MAX_WRAPPING: usize = 3;
/// Whatever lies deeper than a path is followed is redacted whole.
const MAX_DEPTH: usize = 64;

/// By the id of the rule.
pub type Counts = BTreeMap<String, usize>;

type Edits<'j> = Vec<(&'j str, Cow<'static, str>)>;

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

    pub fn json(&mut self, json: &str) -> Option<String> {
        let mut edits = Vec::new();
        self.edit(json, &mut edits);
        splice(json, edits)
    }

    /// Most matches are plain to see in the text as it is written, and lie within a string at any
    /// level of wrapping. Only if there may be others is each string decoded.
    fn edit<'j>(&mut self, json: &'j str, edits: &mut Edits<'j>) {
        let has_escapes = json.contains("\\u") || json.contains("\\/");
        let (mut plain, mut may_have_others) = (Vec::new(), has_escapes);
        for rule in self.rules {
            may_have_others |= !rule.patterns.is_empty() || !rule.paths.is_empty();
            for detector in &rule.detectors {
                let (found, before) = (detectors::find(*detector, json), plain.len());
                let is_plain = |hit: &&Range<usize>| {
                    // An escape after it may spell more of it, and one within an address may have cut its start off.
                    let (after, is_open_ended) = (
                        json.get(hit.end..).unwrap_or_default(),
                        has_escapes && *detector != Detector::ApiKeys,
                    );
                    let touches_escape =
                        json.get(..hit.start).is_some_and(|text| text.ends_with('\\'))
                            || (has_escapes && after.starts_with('\\'));
                    !matches!(detector, Detector::Cards | Detector::PrivateKeys)
                        && !is_open_ended
                        && !touches_escape
                };
                plain.extend(found.iter().filter(is_plain).filter_map(|hit| json.get(hit.clone())));
                may_have_others |= plain.len() - before < found.len();
                self.note(rule, plain.len() - before);
            }
        }
        plain.sort_by_key(|hit| hit.as_ptr());
        let plain = plain.into_iter().map(|hit| (hit, Cow::Borrowed(REDACTED)));
        if !may_have_others {
            return edits.extend(plain);
        }
        let first = splice(json, plain);
        let second = self.wrapped_json(first.as_deref().unwrap_or(json), 0);
        edits.extend(second.or(first).map(|new| (json, new.into())));
    }

    pub fn text(&mut self, text: &str) -> Option<String> {
        if self.rules.is_empty() {
            return None;
        }
        self.wrapped_text(text, 0)
    }

    fn wrapped_json(&mut self, json: &str, wrapping: usize) -> Option<String> {
        // No path leads into a lone string, and its own quotes are no part of a match.
        if let Some(text) = json::as_str_lossy(json) {
            // It is often the whole of a large result, so it is spared a copy.
            let redacted = self.wrapped_text(&text, wrapping);
            drop(text);
            return redacted.map(|text| quote(&text));
        }
        let mut places = Vec::new();
        for rule in self.rules {
            let mut own = Vec::new();
            rule.paths.iter().for_each(|path| follow(&path.0, json, 0, &mut own));
            own.sort_by_key(|place| place.as_ptr());
            own.dedup_by(|inner, outer| outer.as_bytes().as_ptr_range().contains(&inner.as_ptr()));
            self.note(rule, own.len());
            let spanned = spanned_values(rule, json);
            self.note(rule, spanned.len());
            own.extend(spanned);
            places.append(&mut own);
        }
        places.sort_by_key(|place| place.as_ptr());
        let mark = quote(REDACTED);
        let by_path = splice(json, places.into_iter().map(|place| (place, &mark)));
        let json = by_path.as_deref().unwrap_or(json);
        json::replace_strings(json, |token| {
            self.wrapped_text(&json::as_str_lossy(token)?, wrapping).map(|text| quote(&text))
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
        for rule in self.rules {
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
                    .chain(rule.paths.iter().flat_map(|path| after_last_key(path, text)))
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

/// A match that reaches from one string into another, as from a key to its value, takes the values that it touches.
fn spanned_values<'j>(rule: &Redaction, json: &'j str) -> Vec<&'j str> {
    let keys = rule
        .detectors
        .iter()
        .filter(|kind| **kind == Detector::PrivateKeys)
        .flat_map(|kind| detectors::find(*kind, json));
    let own =
        rule.patterns.iter().flat_map(|pattern| pattern.find_iter(json)).map(|hit| hit.range());
    let spans = |hit: &Range<usize>| {
        json.get(hit.clone()).is_some_and(|hit| hit.replace("\\\"", "").contains('"'))
    };
    let mut hits: Vec<_> = own.chain(keys).filter(spans).collect();
    hits.sort_by_key(|hit| std::cmp::Reverse(hit.start));
    let mut values = Vec::new();
    for token in json::strings(json).take(if hits.is_empty() { 0 } else { usize::MAX }) {
        let start = token.as_ptr().addr() - json.as_ptr().addr();
        while hits.pop_if(|hit| hit.end <= start + 1).is_some() {}
        let is_value =
            !json.get(start + token.len()..).unwrap_or_default().trim_start().starts_with(':');
        values.extend(
            (is_value && hits.last().is_some_and(|hit| hit.start + 1 < start + token.len()))
                .then_some(token),
        );
    }
    values
}

/// In text that is only partly JSON, such as the head of a file, a path's last key is all there is to go by.
fn after_last_key(path: &JsonPath, text: &str) -> Vec<Range<usize>> {
    let Some(key) = path
        .0
        .iter()
        .rev()
        .find_map(|step| step.name.as_deref().filter(|name| name.parse::<usize>().is_err()))
    else {
        return Vec::new();
    };
    let (key, mut rest, mut found) = (quote(key), text, Vec::new());
    while let Some((_, after)) = rest.split_once(&key) {
        rest = after;
        if let Some(value) = after.trim_start().strip_prefix(':').map(str::trim_start) {
            let (start, length) = (text.len() - value.len(), Cursor::new(value).value().len());
            found.extend((length > 0).then_some(start..start + length));
            rest = value.get(length..).unwrap_or(value);
        }
    }
    found
}

fn follow<'j>(steps: &[Step], json: &'j str, depth: usize, places: &mut Vec<&'j str>) {
    let Some((step, rest)) = steps.split_first().filter(|_| depth < MAX_DEPTH) else {
        return places.push(json);
    };
    let (wanted, mut index) = (step.name.as_ref().and_then(|name| name.parse().ok()), 0_usize);
    each_child(json, |key, child| {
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
}
