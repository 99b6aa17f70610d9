//! Repairs the slips in a call's arguments that have only one reading.
//!
//! The [`Repairer`] walks the arguments beside their schema. It knows only the keywords that tell
//! it what was meant, and takes all others as satisfied. So it changes nothing that the schema
//! admits, except to write an integer in plain digits, and the validator has the last word on what
//! it returns.
//!
//! Among alternatives, each is tried on a copy. One that fits as the value stands wins. Otherwise
//! those that need the mildest repair must agree on the result.

mod change;
mod defaults;
mod key_names;
mod objects;
mod scalars;
mod strays;
mod view;

use std::collections::{HashMap, HashSet};

pub use change::field_name;
use change::{Change, Finding, Severity};
pub use scalars::unwrap_json;
use serde_json::Value;
use toolgate_wire::json::{Tree, escape_step, unescape_step};
use view::SchemaView;

use super::Validator;

/// Bounds time, and the memory of the copies and findings.
const MAX_STEPS: usize = 5_000_000;
/// How deeply schemas may be applied within each other.
const MAX_CHAIN: usize = 256;
const BYTES_PER_STEP: usize = 32;
const MAX_DESCRIBED: usize = 32;
const MAX_ADVICE: usize = 4;

/// What a repair needs to know about the tool.
pub struct RepairTerms<'a> {
    /// Whether the operator has set this argument. Such an argument is never changed or left out.
    pub is_fixed: &'a dyn Fn(&str) -> bool,
    /// Whether this argument is, or is in, the body of a patch, where a null or a blank clears.
    pub is_in_patch: &'a dyn Fn(&str) -> bool,
    /// Whether a rule's condition names the value at this path.
    pub is_named_by_rule: &'a dyn Fn(&[String]) -> bool,
    /// Whether this argument chooses what the call applies to, whatever its name.
    pub is_filter: &'a dyn Fn(&str) -> bool,
    /// The gateway makes an HTTP request of the call, so the service never gets to see a stray key.
    pub is_http: bool,
    pub is_read: bool,
    pub is_destructive: bool,
}

/// Arguments after every repair that could be made. They may still not fit their schema.
pub struct Repaired {
    /// What is to be sent.
    pub json: String,
    /// What is to be checked and judged, if required members are left to their defaults.
    pub with_defaults: Option<String>,
    /// Each change, in words for the ledger. They name fields, and quote no value.
    pub changes: Vec<String>,
    /// Sentences for the caller, about the unknown keys that could not be left out.
    pub advice: Vec<String>,
    /// No change does more than write an integer in plain digits.
    pub is_only_respelt: bool,
    /// No change does more than assume a default.
    pub is_only_assumed: bool,
}

/// `None` if there is nothing to change or to advise, or if finding out would take too long.
pub fn repair(validator: &Validator, json: &str, terms: &RepairTerms<'_>) -> Option<Repaired> {
    let root = validator.schema()?;
    let mut arguments = Tree::parse(json).ok().filter(Tree::is_object)?;
    let mut repairer = Repairer {
        view: SchemaView::new(root),
        terms,
        steps_left: MAX_STEPS,
        chain: 0,
        pointer: String::new(),
        findings: Vec::new(),
        blank_matches: HashMap::new(),
    };
    repairer.apply(Place::of(root), root, &mut arguments)?;
    if repairer.findings.is_empty() {
        return None;
    }
    let is_only_respelt = repairer.findings.iter().all(|one| one.change == Change::PlainDigits);
    let (made, refused): (Vec<_>, Vec<_>) =
        repairer.findings.iter().partition(|one| one.change.severity().is_some());
    let mut changes = Vec::from_iter(made.iter().take(MAX_DESCRIBED).map(|one| one.to_string()));
    if made.len() > MAX_DESCRIBED {
        changes.push(format!("made {} more repairs", made.len() - MAX_DESCRIBED));
    }
    let mut advised = HashSet::new();
    let first_objections = refused.iter().filter(|one| advised.insert(&one.pointer));
    let advice = first_objections.take(MAX_ADVICE).map(|one| one.to_string()).collect();
    let is_only_assumed = made.iter().all(|one| one.change == Change::AssumedDefault);
    let assumed = made.iter().filter(|one| one.change == Change::AssumedDefault);
    let assumed = HashSet::from_iter(assumed.map(|one| one.pointer.as_str()));
    let mut with_defaults = None;
    if !assumed.is_empty() {
        with_defaults = Some(arguments.compact());
        defaults::remove(&mut arguments, &mut String::new(), &assumed);
    }
    let json = arguments.compact();
    Some(Repaired { json, with_defaults, changes, advice, is_only_respelt, is_only_assumed })
}

/// Extends a JSON Pointer.
fn push_step(pointer: &mut String, step: &str) {
    pointer.extend(["/", &escape_step(step)]);
}

/// How a value fits a schema once it is repaired, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Yes,
    No,
    WrongType,
}

/// What holds for all the schemas that apply to one value.
#[derive(Clone, Copy)]
struct Place<'s> {
    /// The schema that leads to the others.
    outermost: &'s Value,
    /// A lone value may be put in a list here. Not so within a list, where `[1, 2]` could stand for
    /// `[[1], [2]]` or for `[[1, 2]]`.
    may_wrap: bool,
}

impl<'s> Place<'s> {
    fn of(outermost: &'s Value) -> Self {
        Self { outermost, may_wrap: true }
    }
}

/// A value as one alternative would have it.
struct Reading {
    fit: Fit,
    value: Tree,
    findings: Vec<Finding>,
}

impl Reading {
    fn severity(&self) -> Option<Severity> {
        self.findings.iter().filter_map(|one| one.change.severity()).max()
    }

    fn is_wrapping(&self, pointer: &str) -> bool {
        let first = self.findings.first();
        first.is_some_and(|one| one.change == Change::Wrapped && one.pointer == pointer)
    }

    fn meaning(&self) -> Tree {
        let mut value = self.value.clone();
        value.normalise_scalars();
        value
    }
}

/// Each method returns `None` once the steps have run out.
struct Repairer<'s> {
    view: SchemaView<'s>,
    terms: &'s RepairTerms<'s>,
    steps_left: usize,
    chain: usize,
    /// Where the value at hand is, as a JSON Pointer.
    pointer: String,
    findings: Vec<Finding>,
    /// Whether a pattern matches a blank.
    blank_matches: HashMap<(&'s str, String), bool>,
}

impl<'s> Repairer<'s> {
    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(steps)?;
        Some(())
    }

    fn note(&mut self, change: Change) -> Option<()> {
        self.spend(16 + self.pointer.len() / 4)?;
        self.findings.push(Finding { pointer: self.pointer.clone(), change });
        Some(())
    }

    /// The keys and indexes that lead to the value at hand.
    fn path(&self) -> Vec<String> {
        let steps = self.pointer.split('/').skip(1);
        steps.map(unescape_step).collect()
    }

    /// Whether the value at hand is in the body of a patch.
    fn is_in_patch(&self) -> bool {
        self.path().first().is_some_and(|argument| (self.terms.is_in_patch)(argument))
    }

    /// Does `work` at a member or an element of the value at hand.
    fn within<T>(&mut self, step: &str, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.spend(1 + step.len() / BYTES_PER_STEP)?;
        let length = self.pointer.len();
        push_step(&mut self.pointer, step);
        let result = work(self);
        self.pointer.truncate(length);
        result
    }

    fn apply(&mut self, place: Place<'s>, schema: &'s Value, value: &mut Tree) -> Option<Fit> {
        let bytes = value.as_scalar().map_or(0, str::len);
        self.spend(if self.chain < MAX_CHAIN { 2 + bytes / 1024 } else { usize::MAX })?;
        self.chain += 1;
        let fit = self.apply_keywords(place, schema, value)?;
        self.chain -= 1;
        Some(fit)
    }

    fn apply_keywords(
        &mut self,
        place: Place<'s>,
        schema: &'s Value,
        value: &mut Tree,
    ) -> Option<Fit> {
        if view::admits_nothing(schema) {
            return Some(Fit::WrongType);
        }
        let mut fit = Fit::Yes;
        if !self.view.is_only_a_reference(schema) {
            fit = self.convert(place, schema, value)?;
            if fit == Fit::WrongType {
                return Some(fit);
            }
            fit = fit.max(self.match_options(schema, value)?);
            fit = fit.max(match value {
                Tree::Object(members) => self.members(place, schema, members)?,
                Tree::Array(elements) => self.elements(schema, elements)?,
                Tree::Scalar(_) => self.check_blank(schema, value)?,
            });
            for part in view::list(schema, "allOf") {
                fit = fit.max(self.apply(place, part, value)?);
            }
            for choice in ["anyOf", "oneOf"] {
                fit = fit.max(self.choose(place, view::list(schema, choice), value)?);
            }
        }
        if let Some(target) = self.view.target(schema) {
            fit = fit.max(self.apply(place, target, value)?);
        }
        Some(fit)
    }

    fn elements(&mut self, schema: &'s Value, all: &mut [Tree]) -> Option<Fit> {
        let mut fit = Fit::Yes;
        for (index, element) in all.iter_mut().enumerate() {
            let Some(outermost) = self.view.element_schema(schema, index) else { break };
            let place = Place { outermost, may_wrap: false };
            let own = self.within(&index.to_string(), |me| me.apply(place, outermost, element))?;
            fit = fit.max(own.min(Fit::No));
        }
        Some(fit)
    }

    fn choose(&mut self, place: Place<'s>, branches: &'s [Value], value: &mut Tree) -> Option<Fit> {
        if branches.is_empty() {
            return Some(Fit::Yes);
        }
        let copying = size(value);
        let mut readings = Vec::new();
        for branch in branches {
            self.spend(copying)?;
            let start = self.findings.len();
            let mut copy = value.clone();
            let fit = self.apply(place, branch, &mut copy)?;
            let findings = self.findings.split_off(start);
            if fit == Fit::Yes && findings.is_empty() {
                return Some(fit);
            }
            if fit != Fit::WrongType {
                readings.push(Reading { fit, value: copy, findings });
            }
        }
        if readings.is_empty() {
            return Some(Fit::WrongType);
        }
        // A list is the last resort: it must not hide a mistake in a form of the value's own type.
        if !readings.iter().all(|reading| reading.is_wrapping(&self.pointer)) {
            readings.retain(|reading| !reading.is_wrapping(&self.pointer));
        }
        let Some(reading) = sole_reading(readings) else { return Some(Fit::No) };
        *value = reading.value;
        self.findings.extend(reading.findings);
        Some(reading.fit)
    }
}

/// The reading that fits with the mildest repair, if no other as mild disagrees with it. Where none
/// fits, the only one of the right type still tells the caller what is wrong.
fn sole_reading(mut readings: Vec<Reading>) -> Option<Reading> {
    let fitting = readings.iter().filter(|reading| reading.fit == Fit::Yes);
    let Some(mildest) = fitting.map(Reading::severity).min() else {
        return if readings.len() == 1 { readings.pop() } else { None };
    };
    readings.retain(|reading| reading.fit == Fit::Yes && reading.severity() == mildest);
    let mut others = readings.into_iter();
    let first = others.next()?;
    let meaning = first.meaning();
    others.all(|other| other.meaning() == meaning).then_some(first)
}

/// The steps that a copy of `value` costs.
fn size(value: &Tree) -> usize {
    let members = value.members().iter();
    let members = members.map(|(key, member)| key.len() / BYTES_PER_STEP + size(member));
    let own = 2 + value.as_scalar().map_or(0, str::len) / BYTES_PER_STEP;
    own + members.chain(value.elements().iter().map(size)).sum::<usize>()
}
