//! The keys that rules, limits, budgets and redactions share: an id, and the calls that they match.

use std::marker::PhantomData;

use serde_json::{Value, json};
use toolgate_policy::{Effect, Patterns, Risk, RuleScope, Trust};

use super::PolicyOrigin;
use crate::reader::types::{Choice, Deferred, Name, NonEmptyList, Word};
use crate::reader::{Field, Flatten, Key, Required, ValueType, keys, one_of_list};

pub type PatternList<'a, T> = NonEmptyList<Deferred<'a, T>>;

keys! {
    pub struct ScopeKeys<'a> {
        /// Names it in the ledger. Unique in the policy.
        id: Required<Name>,
        matchers: Flatten<MatcherKeys<'a>>,
    }
}

keys! {
    pub struct MatcherKeys<'a> {
        /// Globs over namespace__upstreamname. "!pattern" excepts.
        tools: PatternList<'a, Word>,
        /// Globs over principals' names. "!pattern" excepts.
        principals: PatternList<'a, Word>,
        /// Globs over groups. "!pattern" excepts.
        groups: PatternList<'a, Word>,
        /// The tool's effect. "!pattern" excepts.
        effects: PatternList<'a, ChoicePattern<Effect>>,
        /// The tool's risk. "!pattern" excepts.
        risks: PatternList<'a, ChoicePattern<Risk>>,
        /// The namespace's trust. "!pattern" excepts.
        trust: PatternList<'a, ChoicePattern<Trust>>,
        /// Globs over the tool's labels. "!pattern" excepts.
        labels: PatternList<'a, Word>,
    }
}

/// What [`ScopeKeys`] say in one table.
pub struct Scoped {
    /// `None` if the id is absent or wrong. The rest of the table is still checked.
    pub id: Option<String>,
    pub scope: RuleScope,
    pub origin: PolicyOrigin,
}

impl Scoped {
    pub fn read(keys: &ScopeKeys<'_>) -> Self {
        let place = keys.id.field().map_or_else(|| keys.table.place(), |field| field.place());
        let mut origin = PolicyOrigin::new(place, &keys.table);
        let scope = keys.matchers.read(&mut origin);
        Self { id: keys.id.read(), scope, origin }
    }
}

impl MatcherKeys<'_> {
    /// Notes in `origin` where each pattern was written.
    pub fn read(&self, origin: &mut PolicyOrigin) -> RuleScope {
        RuleScope {
            tools: read_patterns(&self.tools, origin),
            principals: read_patterns(&self.principals, origin),
            groups: read_patterns(&self.groups, origin),
            effects: read_patterns(&self.effects, origin),
            risks: read_patterns(&self.risks, origin),
            trust: read_patterns(&self.trust, origin),
            labels: read_patterns(&self.labels, origin),
        }
    }
}

fn read_patterns<'a, T: ValueType<'a, Value = String>>(
    key: &Key<'a, PatternList<'a, T>>,
    origin: &mut PolicyOrigin,
) -> Patterns {
    let mut patterns = Patterns::default();
    for element in key.read().into_iter().flatten() {
        if let Some(pattern) = add_pattern(&element, &mut patterns) {
            origin.patterns.push((key.name(), pattern, element.field.place()));
        }
    }
    patterns
}

/// Compiles `element` into `patterns`, and returns its text.
pub fn add_pattern<'a, T: ValueType<'a, Value = String>>(
    element: &Deferred<'a, T>,
    patterns: &mut Patterns,
) -> Option<String> {
    let pattern = element.read()?;
    if patterns.add(&pattern).is_err() || without_negation(&pattern).is_empty() {
        let help = r#"`*` matches any text, as in "files__*""#;
        return element.field.reject("has a pattern that is not a glob", help);
    }
    Some(pattern)
}

fn without_negation(pattern: &str) -> &str {
    pattern.trim_start_matches('!').trim()
}

/// `*` or the name of one of `T`'s values, with or without a `!` before it. It reads in lower case.
pub struct ChoicePattern<T>(PhantomData<T>);

impl<T: Choice> ValueType<'_> for ChoicePattern<T> {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        let pattern = field.word()?.to_lowercase();
        let name = without_negation(&pattern);
        if name != "*" && !T::names().contains(&name) {
            return field.reject_word(name, &T::names());
        }
        Some(pattern)
    }

    fn schema() -> Value {
        let description = format!("It can be {}.", one_of_list(&T::names()));
        json!({ "type": "string", "description": description })
    }
}
