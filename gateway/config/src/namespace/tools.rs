//! `[tools.NAME]`: the operator's settings for one tool, or for all that match a glob.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};
use toolgate_core::{is_credential_name, is_plainly_credential_name};
use toolgate_policy::guard::Trait;
use toolgate_policy::{Declared, Effect, Risk};

use crate::namespace::handoff::{CompensatingCall, Fallbacks};
use crate::namespace::{Retries, top_level_keys};
use crate::reader::types::{
    Deferred, JsonObject, List, Name, NonEmptyList, OneOf, Time, Word, string_schema,
};
use crate::reader::{Field, Keys, ValueType, keys};
use crate::{CallerText, CallerValue};
use crate::{Capture, Handoff, NamePattern};

keys! {
    /// The operator's settings for a tool.
    pub struct ToolKeys<'a> {
        /// In place of the upstream's hints.
        effect: OneOf<Effect>,
        /// Whether repeating a call does no further harm.
        idempotent: bool,
        /// In place of the namespace's.
        timeout: Time,
        /// In place of the namespace's.
        max_timeout: Time,
        /// In place of the namespace's.
        attempt_timeout: Time,
        /// In place of the namespace's.
        retries: Retries,
        /// Phrases that mark one of the tool's own errors as worth a retry.
        transient: NonEmptyList<ErrorPhrase>,
        /// The tools to try in its place, in order.
        fallback: Fallbacks,
        /// The tool that undoes it.
        compensate: CompensatingCall,
        /// What the ledger keeps of a call's data.
        capture: OneOf<Capture>,
        /// For rules to match. By default it follows the effect.
        risk: OneOf<Risk>,
        /// For rules to match. A run gathers the labels of the tools that it calls. "private",
        /// "untrusted-content", "sends-outside" and "destroys" also tell the guard what the tool
        /// does, and with "!" before them what it does not.
        labels: List<Label>,
        /// The name that clients see after the prefix.
        rename: NewName,
        /// In place of the upstream's.
        description: Word,
        /// Pinned, but neither listed nor callable.
        hide: bool,
        /// Arguments that the gateway supplies, whatever the caller sends.
        fixed: FixedArguments,
    }
}

#[derive(Debug, Clone, Default)]
pub struct ToolSettings {
    pub declared: Declared,
    pub timeout: Option<Duration>,
    pub max_timeout: Option<Duration>,
    pub attempt_timeout: Option<Duration>,
    pub retries: Option<usize>,
    /// The phrases that mark one of the tool's own errors as worth a retry, in lower case.
    pub transient: Option<Vec<String>>,
    pub fallback: Option<Vec<Handoff>>,
    pub compensate: Option<Handoff>,
    pub capture: Option<Capture>,
    pub risk: Option<Risk>,
    pub labels: BTreeSet<String>,
    pub rename: Option<String>,
    pub description: Option<String>,
    pub hide: Option<bool>,
    /// Arguments that the gateway supplies, whatever the caller sends.
    pub fixed: BTreeMap<String, FixedArgument>,
}

impl ToolSettings {
    /// These settings, with `base` filling the gaps. Labels and fixed arguments add up.
    pub(crate) fn over(self, base: Self) -> Self {
        let declared = Declared {
            effect: self.declared.effect.or(base.declared.effect),
            idempotent: self.declared.idempotent.or(base.declared.idempotent),
        };
        Self {
            declared,
            timeout: self.timeout.or(base.timeout),
            max_timeout: self.max_timeout.or(base.max_timeout),
            attempt_timeout: self.attempt_timeout.or(base.attempt_timeout),
            retries: self.retries.or(base.retries),
            transient: self.transient.or(base.transient),
            fallback: self.fallback.or(base.fallback),
            compensate: self.compensate.or(base.compensate),
            capture: self.capture.or(base.capture),
            risk: self.risk.or(base.risk),
            labels: &self.labels | &base.labels,
            rename: self.rename.or(base.rename),
            description: self.description.or(base.description),
            hide: self.hide.or(base.hide),
            fixed: base.fixed.into_iter().chain(self.fixed).collect(),
        }
    }
}

/// Settings for the tools whose upstream names match a pattern.
#[derive(Debug)]
pub struct ToolRule {
    pub pattern: NamePattern,
    pub settings: ToolSettings,
}

impl ToolRule {
    /// Sorts from the least specific to the most: shorter globs, longer globs, exact names.
    pub(crate) fn sort(rules: &mut [Self]) {
        rules.sort_by_key(|rule| (rule.pattern.is_exact(), rule.pattern.text.len()));
    }

    pub(crate) fn read<'a>(entry: &Deferred<'a, ToolKeys<'a>>) -> Option<Self> {
        let keys = entry.read()?;
        let pattern = NamePattern::of_key(entry.field);
        let settings = ToolSettings {
            declared: Declared { effect: keys.effect.read(), idempotent: keys.idempotent.read() },
            timeout: keys.timeout.read(),
            max_timeout: keys.max_timeout.read(),
            attempt_timeout: keys.attempt_timeout.read(),
            retries: keys.retries.read(),
            transient: keys.transient.read(),
            fallback: keys.fallback.read(),
            compensate: keys.compensate.read(),
            capture: keys.capture.read(),
            risk: keys.risk.read(),
            labels: keys.labels.read().into_iter().flatten().collect(),
            rename: pattern.as_ref().and_then(|pattern| read_rename(&keys, pattern)),
            description: keys.description.read(),
            hide: keys.hide.read(),
            fixed: keys.fixed.read().unwrap_or_default(),
        };
        keys.key_check().below_top_level(top_level_keys()).run();
        Some(Self { pattern: pattern?, settings })
    }
}

fn read_rename(keys: &ToolKeys<'_>, pattern: &NamePattern) -> Option<String> {
    if pattern.is_exact() {
        return keys.rename.read();
    }
    let field = keys.rename.field()?;
    field.word()?;
    field.reject("would give several tools one name", "put it under one tool's own name")
}

/// Whether every client takes `name` as part of a tool's name.
pub fn is_safe_tool_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

/// The value of `rename`.
pub struct NewName;

impl ValueType<'_> for NewName {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        let name = field.word()?;
        if !is_safe_tool_name(&name) {
            let help = "use letters, digits, `_` and `-`; the prefix is added for you";
            return field.reject("cannot name a tool", help);
        }
        Some(name)
    }

    fn schema() -> Value {
        json!({ "type": "string", "pattern": "^[A-Za-z0-9_-]+$" })
    }
}

/// Words to look for in an error, which are put in lower case.
pub struct ErrorPhrase;

impl ValueType<'_> for ErrorPhrase {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        let phrase = field.word()?.to_lowercase();
        if phrase.is_empty() {
            let problem = "has an empty phrase, which every error would match";
            return field.reject(problem, "give words from the error");
        }
        Some(phrase)
    }

    fn schema() -> Value {
        string_schema()
    }
}

/// A table of a tool's arguments. Those that are named like credentials are kept secret.
pub struct FixedArguments;

impl ValueType<'_> for FixedArguments {
    type Value = BTreeMap<String, FixedArgument>;

    fn read(field: Field<'_>) -> Option<Self::Value> {
        Some(field.table()?.fields().filter_map(read_fixed_argument).collect())
    }

    fn schema() -> Value {
        JsonObject::schema()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FixedArgument {
    Constant(Value),
    /// A string with `${principal}` in it.
    ForCaller(CallerText),
}

impl FixedArgument {
    /// Its value in a call by `principal` or, with `None`, in one by the gateway itself.
    pub fn value(&self, principal: Option<&str>) -> Value {
        match self {
            Self::Constant(value) => value.clone(),
            Self::ForCaller(text) => text.with_name(principal).into(),
        }
    }
}

fn read_fixed_argument(field: Field<'_>) -> Option<(String, FixedArgument)> {
    let value = if field.value().is_str() && !field.is_null() {
        let expanded = field.expanded_with(&[CallerValue::Name])?;
        if !expanded.caller_values.is_empty() {
            let text = CallerText::of(&expanded);
            return Some((field.key.to_owned(), FixedArgument::ForCaller(text)));
        }
        expanded.text.into()
    } else {
        field.json()?
    };
    // `key = "settings"` is an ordinary argument, unless its value is kept out of the file.
    let is_from_variable = field.value().as_str().is_some_and(|written| value != written);
    let is_credential = if is_from_variable {
        is_credential_name(field.key)
    } else {
        is_plainly_credential_name(field.key)
    };
    if is_credential && let Some(secret) = value.as_str() {
        field.reader.keep_secret(secret);
    }
    Some((field.key.to_owned(), FixedArgument::Constant(value)))
}

/// A name, or `!` and a trait that the tool does not have.
pub struct Label;

impl ValueType<'_> for Label {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        let label = field.word()?;
        match label.strip_prefix('!') {
            None => field.read::<Name>(),
            Some(word) if Trait::parse(word).is_some() => Some(label),
            Some(word) => field.reject_word(word, &Trait::ALL.map(Trait::as_str)),
        }
    }

    fn schema() -> Value {
        Name::schema()
    }
}
