//! Decides what becomes of a key that a closed object does not declare.
//!
//! Clients add keys of their own, and most servers ignore them, so such a key is left out. But one
//! that may be the caller's attempt at a real parameter is kept, and the call is then refused:
//! without it the tool would do something other than what was asked, and nobody would notice.

use std::collections::HashSet;

use serde_json::Value;
use toolgate_wire::json::{Object, Tree};

use super::change::{Change, Objection};
use super::objects::{Members, property};
use super::scalars::is_empty;
use super::view::Declared;
use super::{BYTES_PER_STEP, Fit, Place, Repairer};

/// Longer names are not compared, as that takes the product of their lengths.
const MAX_NAME_BYTES: usize = 128;
/// A shorter part, such as `id`, is found in too many names to show that one was meant.
const MIN_PART_BYTES: usize = 3;
/// Keys that ask for a call to have no effect, without their case and separators.
const REHEARSALS: [&str; 7] =
    ["dryrun", "preview", "simulate", "validateonly", "checkonly", "whatif", "noop"];

/// The object that a stray key is in.
struct Surroundings<'a, 's> {
    declared: Declared<'s>,
    given: HashSet<&'a str>,
    /// Without its stray keys the object would say nothing, and that matters.
    would_be_void: bool,
}

impl<'s> Repairer<'s> {
    pub(super) fn drop_strays(
        &mut self,
        place: Place<'s>,
        schema: &'s Value,
        members: &mut Members,
    ) -> Option<Fit> {
        let is_closed = schema.get("additionalProperties") == Some(&Value::Bool(false))
            && schema.get("patternProperties").is_none();
        let is_unknown = |key: &str| property(schema, key).is_none() && !self.is_fixed(key);
        if !(is_closed || self.view.forbids_unevaluated(schema))
            || !members.iter().any(|(key, _)| is_unknown(key))
        {
            return Some(Fit::Yes);
        }
        let unknown = Vec::from_iter(members.iter().map(|(key, _)| is_unknown(key)));
        let around = self.surroundings(place, members)?;
        if around.declared.is_partial || (!is_closed && around.declared.takes_others) {
            return Some(Fit::Yes);
        }
        let mut fit = Fit::Yes;
        let mut dropped = HashSet::new();
        for ((key, value), _) in members.iter().zip(unknown).filter(|(_, is_unknown)| *is_unknown) {
            let is_declared_elsewhere = around.declared.properties.contains_key(key.as_str());
            if is_declared_elsewhere && !is_closed {
                continue;
            }
            let objection = if is_empty(value) {
                None
            } else if is_declared_elsewhere {
                fit = Fit::No;
                continue;
            } else {
                self.objection(key, value, &around)?
            };
            match objection {
                Some(_) => fit = Fit::No,
                None => _ = dropped.insert(key.clone()),
            }
            self.within(key, |me| me.note(objection.map_or(Change::DroppedStray, Change::Kept)))?;
        }
        members.retain(|(key, _)| !dropped.contains(key));
        Some(fit)
    }

    fn surroundings<'a>(
        &mut self,
        place: Place<'s>,
        members: &'a Members,
    ) -> Option<Surroundings<'a, 's>> {
        let mut declared = self.view.declared(place.outermost);
        self.spend(declared.cost)?;
        declared.properties.retain(|name, _| !self.is_fixed(name));
        let used = members.iter().filter(|(_, value)| !value.is_null());
        let given: HashSet<&str> = used.map(|(key, _)| key.as_str()).collect();
        // A client's own keys come at the top, also in a call that needs no arguments.
        let is_harmless =
            self.pointer.is_empty() && (self.terms.is_read || declared.properties.is_empty());
        let would_be_void =
            !is_harmless && !given.iter().any(|key| declared.properties.contains_key(key));
        Some(Surroundings { declared, given, would_be_void })
    }

    /// Why a stray key cannot be left out. The inner `None` means that it can.
    fn objection(
        &mut self,
        key: &str,
        value: &Tree,
        around: &Surroundings<'_, 's>,
    ) -> Option<Option<Objection>> {
        let properties = &around.declared.properties;
        let is_missing = |name: &str| properties.contains_key(name) && !around.given.contains(name);
        let mut nearest = None;
        for name in properties.keys() {
            self.spend(4 + key.len().min(MAX_NAME_BYTES) * name.len().min(MAX_NAME_BYTES) / 16)?;
            if let Some(distance) = distance(key, name, is_missing(name))
                && nearest.is_none_or(|(best, _)| distance < best)
            {
                nearest = Some((distance, *name));
            }
        }
        if let Some((_, name)) = nearest {
            return Some(Some(Objection::Resembles(name.to_owned())));
        }
        let text = value.as_str().unwrap_or_default();
        self.spend(text.len() / BYTES_PER_STEP)?;
        let encoded = Object::parse(&text).unwrap_or_default();
        let held = value.members().iter().map(|(name, _)| name.as_str());
        if held.chain(encoded.members().map(|(name, _)| name)).any(is_missing) {
            return Some(Some(Objection::HoldsParameters));
        }
        for (name, schema) in properties.iter().filter(|(name, _)| is_missing(name)) {
            let inner = self.view.declared(schema);
            self.spend(1 + inner.cost)?;
            if inner.properties.contains_key(key) {
                return Some(Some(Objection::BelongsIn((*name).to_owned())));
            }
        }
        let is_rehearsal =
            REHEARSALS.contains(&&*words(key).concat()) && value.as_bool() != Some(false);
        Some(if is_rehearsal && !self.terms.is_read {
            Some(Objection::AsksForRehearsal)
        } else {
            around.would_be_void.then_some(Objection::NothingElseGiven)
        })
    }
}

/// How far `key` is from the parameter `name`, if it is near enough to be an attempt at it. Beside
/// a parameter that was given, only a slip of one letter counts.
fn distance(key: &str, name: &str, is_missing: bool) -> Option<usize> {
    if key.len().max(name.len()) > MAX_NAME_BYTES {
        return None;
    }
    let key_words = words(key);
    let name_words = words(name);
    let key = key_words.concat();
    let name = name_words.concat();
    let longest = key.chars().count().max(name.chars().count());
    let edits = strsim::osa_distance(&key, &name);
    let allowed = if is_missing { longest.div_ceil(3) } else { 1 };
    let is_misspelt = edits <= allowed && edits < longest;
    // Such as `file_path` for `path`, or `dir` for `directory`.
    let is_part = key.len().min(name.len()) >= MIN_PART_BYTES
        && (key_words.ends_with(&name_words)
            || name_words.ends_with(&key_words)
            || name.starts_with(&key));
    (is_misspelt || (is_missing && is_part)).then_some(edits)
}

/// The words of a name in lower case, however it separates them.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for c in name.chars() {
        if c.is_uppercase() && follows_lower_case {
            spaced.push(' ');
        }
        follows_lower_case = c.is_lowercase();
        spaced.extend(c.to_lowercase());
    }
    let parts = spaced.split(|c: char| !c.is_alphanumeric());
    parts.filter(|word| !word.is_empty()).map(String::from).collect()
}
