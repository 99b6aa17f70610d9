//! Lets a call go without a required member that has a default.
//!
//! Generators that describe what a server's parser returns, and not what it takes, call such a
//! member required. The default is assumed while the arguments are checked, and is never sent: the
//! pinned one may be out of date, and the server applies its own.

use std::collections::HashSet;

use serde_json::Value;
use toolgate_wire::json::Tree;

use super::change::{Change, Objection};
use super::key_names::KeyName;
use super::objects::{Members, property};
use super::scalars::is_empty;
use super::view::list;
use super::{Fit, Place, Repairer, push_step};

impl<'s> Repairer<'s> {
    /// An undeclared key with a value, which may be the caller's attempt at a missing member.
    pub(super) fn suspect_key(
        &mut self,
        place: Place<'s>,
        schema: &'s Value,
        members: &Members,
    ) -> Option<Option<String>> {
        let mut required = list(schema, "required").iter().filter_map(Value::as_str);
        if !required.any(|name| has_default(property(schema, name))) {
            return Some(None);
        }
        let declared = self.view.declared(place.outermost);
        self.spend(declared.cost)?;
        let suspect = members.iter().find(|(key, value)| {
            let is_known = declared.properties.contains_key(key.as_str()) || self.is_fixed(key);
            !is_known && !is_empty(value) && !KeyName::new(key).is_incidental()
        });
        Some(suspect.map(|(key, _)| key.clone()))
    }

    /// Applies `required`.
    pub(super) fn assume_defaults(
        &mut self,
        schema: &'s Value,
        members: &mut Members,
        suspect: Option<&str>,
    ) -> Option<Fit> {
        let given: HashSet<&str> = members.iter().map(|(key, _)| key.as_str()).collect();
        let required = list(schema, "required").iter().filter_map(Value::as_str);
        let missing = Vec::from_iter(required.filter(|name| !given.contains(name)));
        let mut fit = Fit::Yes;
        for name in missing {
            let default = self.within(name, |me| me.usable_default(property(schema, name)))?;
            match (default, suspect) {
                (Some(default), None) => {
                    self.within(name, |me| me.note(Change::AssumedDefault))?;
                    members.push((name.to_owned(), default));
                }
                (Some(_), Some(key)) => {
                    let objection = Objection::Resembles(name.to_owned());
                    self.within(key, |me| me.note(Change::Kept(objection)))?;
                    fit = Fit::No;
                }
                (None, _) => fit = Fit::No,
            }
        }
        Some(fit)
    }

    /// The default of the member at hand, if that fits as it stands. A member that a rule names has
    /// none: the rule would decide on a value that the server may not use.
    fn usable_default(&mut self, schema: Option<&'s Value>) -> Option<Option<Tree>> {
        let Some((schema, default)) = schema.and_then(|one| Some((one, one.get("default")?)))
        else {
            return Some(None);
        };
        if (self.terms.is_named_by_rule)(&self.path()) {
            return Some(None);
        }
        let json = default.to_string();
        self.spend(json.len())?;
        let mut default = Tree::parse(&json).ok()?;
        let start = self.findings.len();
        let fit = self.apply(Place::of(schema), schema, &mut default)?;
        let needs_no_repair = self.findings.split_off(start).is_empty() && fit == Fit::Yes;
        Some(needs_no_repair.then_some(default))
    }
}

pub fn has_default(schema: Option<&Value>) -> bool {
    schema.is_some_and(|schema| schema.get("default").is_some())
}

/// Takes the members at the `assumed` pointers out of `value`, which is itself at `pointer`.
pub fn remove(value: &mut Tree, pointer: &mut String, assumed: &HashSet<&str>) {
    let length = pointer.len();
    let mut keeps = |step: &str, child: &mut Tree| {
        pointer.truncate(length);
        push_step(pointer, step);
        remove(child, pointer, assumed);
        !assumed.contains(pointer.as_str())
    };
    match value {
        Tree::Object(members) => members.retain_mut(|(key, member)| keeps(key, member)),
        Tree::Array(elements) => {
            for (index, element) in elements.iter_mut().enumerate() {
                keeps(&index.to_string(), element);
            }
        }
        Tree::Scalar(_) => {}
    }
    pointer.truncate(length);
}
