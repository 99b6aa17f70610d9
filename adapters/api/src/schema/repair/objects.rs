//! Repairs an object's members: leaves out the unused and the unknown.

use serde_json::Value;
use toolgate_wire::json::Tree;

use super::change::Change;
use super::defaults::has_default;
use super::key_names::KeyName;
use super::scalars::{is_blank, is_empty};
use super::view::list;
use super::{Fit, Place, Repairer};

pub type Members = Vec<(String, Tree)>;

impl<'s> Repairer<'s> {
    pub(super) fn members(
        &mut self,
        place: Place<'s>,
        schema: &'s Value,
        members: &mut Members,
    ) -> Option<Fit> {
        let required = list(schema, "required");
        self.spend(members.len() + required.len())?;
        let suspect = self.suspect_key(place, schema, members)?;
        let mut fit = self.drop_strays(place, schema, members)?;
        // The validator alone knows which keys a pattern describes.
        let others = match schema.get("patternProperties") {
            Some(_) => None,
            None => schema.get("additionalProperties").filter(|others| others.is_object()),
        };
        // Without its blanks, such a call would apply to everything.
        let keeps_blanks = self.terms.is_destructive
            && self.pointer.is_empty()
            && members.iter().all(|(key, value)| is_empty(value) || self.is_fixed(key));
        for (key, mut value) in std::mem::take(members) {
            let declared = property(schema, &key);
            let own = match (declared, others) {
                _ if self.is_fixed(&key) => Some(Fit::Yes),
                (Some(declared), _) if keeps_blanks && value.as_str().is_some() => Some(
                    self.within(&key, |me| me.apply(Place::of(declared), declared, &mut value))?,
                ),
                (Some(declared), _) => {
                    self.spend(required.len() / 16)?;
                    let is_required = required.iter().any(|name| *name == *key);
                    self.within(&key, |me| me.declared_member(declared, is_required, &mut value))?
                }
                (None, Some(others)) => {
                    Some(self.within(&key, |me| me.apply(Place::of(others), others, &mut value))?)
                }
                (None, None) => Some(Fit::Yes),
            };
            if let Some(own) = own {
                fit = fit.max(own.min(Fit::No));
                members.push((key, value));
            }
        }
        Some(fit.max(self.assume_defaults(schema, members, suspect.as_deref())?))
    }

    pub(super) fn is_fixed(&self, key: &str) -> bool {
        self.pointer.is_empty() && (self.terms.is_fixed)(key)
    }

    /// How a member fits its schema. The inner `None` leaves it out.
    fn declared_member(
        &mut self,
        schema: &'s Value,
        is_required: bool,
        value: &mut Tree,
    ) -> Option<Option<Fit>> {
        let start = self.findings.len();
        let given = is_empty(value).then(|| value.clone());
        let fit = self.apply(Place::of(schema), schema, value)?;
        let Some(given) = given.filter(|given| fit != Fit::Yes && is_blank(given, fit)) else {
            return Some(Some(fit));
        };
        self.findings.truncate(start);
        let dropped = if given.is_null() { Change::DroppedNull } else { Change::DroppedBlank };
        self.spend(self.pointer.len())?;
        let is_unused = self.is_unused(&given);
        if is_unused && !is_required {
            self.note(dropped)?;
            return Some(None);
        }
        // PHP writes an empty object as a list.
        if matches!(given, Tree::Array(_))
            && (self.terms.is_read || !self.is_narrowing())
            && self.try_instead(schema, value, Tree::EMPTY_OBJECT, "an object")?
        {
            return Some(Some(Fit::Yes));
        }
        // A schema that requires every member has null for one that is not used.
        if is_unused && self.try_instead(schema, value, Tree::Scalar("null".into()), "null")? {
            return Some(Some(Fit::Yes));
        }
        if is_unused && has_default(Some(schema)) {
            self.note(dropped)?;
            return Some(None);
        }
        *value = given;
        Some(Some(fit))
    }

    /// Whether `blank` can only mean that the member at hand is not used. In a write, an empty list
    /// may select nothing where no list at all selects everything.
    pub(super) fn is_unused(&self, blank: &Tree) -> bool {
        if self.terms.is_read {
            return true;
        }
        if blank.as_scalar().is_none() || self.is_in_patch() {
            return false;
        }
        blank.is_null() || !(self.terms.is_destructive && self.is_narrowing())
    }

    /// Whether the value at hand is, or is in, a member that chooses what the call applies to.
    pub(super) fn is_narrowing(&self) -> bool {
        let path = self.path();
        path.first().is_some_and(|argument| (self.terms.is_filter)(argument))
            || path.iter().any(|step| KeyName::new(step).narrows())
    }

    /// Puts `other` in the place of `value`, if it fits as it stands.
    fn try_instead(
        &mut self,
        schema: &'s Value,
        value: &mut Tree,
        mut other: Tree,
        kind: &'static str,
    ) -> Option<bool> {
        let start = self.findings.len();
        let fit = self.apply(Place::of(schema), schema, &mut other)?;
        let fits = self.findings.split_off(start).is_empty() && fit == Fit::Yes;
        if fits {
            *value = other;
            self.note(Change::Converted(kind))?;
        }
        Some(fits)
    }
}

pub fn property<'s>(schema: &'s Value, name: &str) -> Option<&'s Value> {
    schema.get("properties")?.get(name)
}
