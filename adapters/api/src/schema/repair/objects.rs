//! Repairs an object's members: leaves out the unused and the unknown, and fills in defaults.

use std::collections::HashSet;

use serde_json::Value;
use toolgate_wire::json::Tree;

use super::change::Change;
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
        let mut fit = self.drop_strays(place, schema, members)?;
        // The validator alone knows which keys a pattern describes.
        let others = match schema.get("patternProperties") {
            Some(_) => None,
            None => schema.get("additionalProperties").filter(|others| others.is_object()),
        };
        for (key, mut value) in std::mem::take(members) {
            let declared = property(schema, &key);
            let own = match (declared, others) {
                _ if self.is_fixed(&key) => Some(Fit::Yes),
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
        Some(fit.max(self.fill_required(schema, members)?))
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
        if !is_required {
            self.note(if given.is_null() { Change::DroppedNull } else { Change::DroppedBlank })?;
            return Some(None);
        }
        // A schema that requires every member has null for one that is not used.
        let mut null = Tree::Scalar("null".into());
        if self.apply(Place::of(schema), schema, &mut null)? == Fit::Yes {
            *value = null;
            self.note(Change::Converted("null"))?;
            return Some(Some(Fit::Yes));
        }
        *value = given;
        Some(Some(fit))
    }

    /// Generators that describe what a server's parser returns, and not what it takes, call a
    /// member with a default required.
    fn fill_required(&mut self, schema: &'s Value, members: &mut Members) -> Option<Fit> {
        let given: HashSet<&str> = members.iter().map(|(key, _)| key.as_str()).collect();
        let required = list(schema, "required").iter().filter_map(Value::as_str);
        let missing = Vec::from_iter(required.filter(|name| !given.contains(name)));
        let mut fit = Fit::Yes;
        for name in missing {
            match self.within(name, |me| me.fitting_default(property(schema, name)))? {
                Some(default) => members.push((name.to_owned(), default)),
                None => fit = Fit::No,
            }
        }
        Some(fit)
    }

    /// The default of a property, if it has one that fits as it stands.
    fn fitting_default(&mut self, schema: Option<&'s Value>) -> Option<Option<Tree>> {
        /// Beyond this, the parsed schema no longer has a number's digits.
        const MAX_EXACT: f64 = 9e15;
        let Some((schema, default)) = schema.and_then(|one| Some((one, one.get("default")?)))
        else {
            return Some(None);
        };
        if default.is_f64() && default.as_f64().is_some_and(|number| number.abs() > MAX_EXACT) {
            return Some(None);
        }
        let json = default.to_string();
        self.spend(json.len())?;
        let mut default = Tree::parse(&json).ok()?;
        let start = self.findings.len();
        let fit = self.apply(Place::of(schema), schema, &mut default)?;
        if !self.findings.split_off(start).is_empty() || fit != Fit::Yes {
            return Some(None);
        }
        self.note(Change::Defaulted)?;
        Some(Some(default))
    }
}

pub fn property<'s>(schema: &'s Value, name: &str) -> Option<&'s Value> {
    schema.get("properties")?.get(name)
}
