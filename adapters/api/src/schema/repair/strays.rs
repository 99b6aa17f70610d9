//! Decides what becomes of a key that a closed object does not declare.
//!
//! Clients add keys of their own, and most servers ignore them, so such a key is left out. But one
//! that may be the caller's attempt at a real parameter, or at holding a write back, is kept, and
//! the call is then refused: without it the tool would do something other than what was asked, and
//! nobody would notice.

use std::collections::HashSet;

use serde_json::Value;
use toolgate_wire::json::{Object, Tree};

use super::change::{Change, Objection};
use super::key_names::KeyName;
use super::objects::{Members, property};
use super::scalars::is_empty;
use super::view::Declared;
use super::{BYTES_PER_STEP, Fit, Place, Repairer};

/// Longer names are not compared, as that takes the product of their lengths.
const MAX_NAME_BYTES: usize = 128;
/// A shorter part, such as `id`, is found in too many names to show that one was meant.
const MIN_PART_BYTES: usize = 3;
/// Looking up a key's words takes this many steps for each byte.
const LOOKUP_STEPS: usize = 4;

/// The object that a stray key is in.
struct Surroundings<'a, 's> {
    declared: Declared<'s>,
    given: HashSet<&'a str>,
    /// Without its stray keys the object would say nothing, and that matters.
    would_be_void: bool,
    /// A parameter has no value, so a stray key may have been meant for it.
    has_unset: bool,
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
            let is_unused = is_empty(value) && self.within(key, |me| Some(me.is_unused(value)))?;
            let objection = if is_unused {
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
        let set = members.iter().filter(|(_, value)| !is_empty(value));
        let set = set.filter(|(key, _)| declared.properties.contains_key(key.as_str()));
        let has_unset = set.count() < declared.properties.len();
        Some(Surroundings { declared, given, would_be_void, has_unset })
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
        self.spend((key.len() + self.pointer.len()).saturating_mul(LOOKUP_STEPS))?;
        let key_name = KeyName::new(key);
        let is_incidental = key_name.is_incidental();
        let mut nearest = None;
        for name in properties.keys().filter(|name| key.len().max(name.len()) <= MAX_NAME_BYTES) {
            self.spend(4 + key.len() * name.len() / 16)?;
            let likeness = match is_missing(name) && !is_incidental {
                true if self.terms.is_read => Likeness::Misspelling,
                true => Likeness::Extension,
                false => Likeness::Slip,
            };
            if let Some(distance) = distance(&key_name, &KeyName::new(name), likeness)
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
        Some(self.loss(&key_name, value, around))
    }

    /// What the call could lose with a stray key that is like none of its parameters.
    fn loss(&self, key: &KeyName, value: &Tree, around: &Surroundings) -> Option<Objection> {
        if key.is_incidental() {
            let is_void = around.would_be_void && !self.pointer.is_empty();
            return is_void.then_some(Objection::NothingElseGiven);
        }
        if !self.terms.is_read && key.softens(value) {
            return Some(Objection::Softens);
        }
        if around.would_be_void {
            return Some(Objection::NothingElseGiven);
        }
        if self.terms.is_http && around.has_unset && (!self.terms.is_read || key.narrows()) {
            return Some(Objection::WouldBeLost);
        }
        let may_narrow = self.is_narrowing()
            || (around.has_unset && (self.terms.is_destructive || key.narrows()));
        (may_narrow && !self.terms.is_read).then_some(Objection::MayNarrow)
    }
}

/// How unlike a parameter a key may be, and still count as an attempt at it. Each takes in those
/// before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    /// One letter differs.
    Slip,
    /// Up to a third of the letters differ, or one name is a part of the other, as with `file_path`
    /// for `path` and `dir` for `directory`.
    Misspelling,
    /// Such as `path_list` for `path`.
    Extension,
}

/// How many edits `key` is from the parameter `name`, if it has that `likeness` to it.
fn distance(key: &KeyName, name: &KeyName, likeness: Likeness) -> Option<usize> {
    let key_text = key.joined();
    let name_text = name.joined();
    let longest = key_text.chars().count().max(name_text.chars().count());
    let edits = strsim::osa_distance(&key_text, &name_text);
    let allowed = if likeness >= Likeness::Misspelling { longest.div_ceil(3) } else { 1 };
    let is_misspelt = edits <= allowed && edits < longest;
    let is_part = likeness >= Likeness::Misspelling
        && key_text.len().min(name_text.len()) >= MIN_PART_BYTES
        && (name.words.ends_with(&key.words)
            || name_text.starts_with(&key_text)
            || key.words.ends_with(&name.words)
            || (likeness == Likeness::Extension && key.words.starts_with(&name.words)));
    (is_misspelt || is_part).then_some(edits)
}
