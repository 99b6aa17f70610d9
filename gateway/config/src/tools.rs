//! `[tools.NAME]`: the operator's word on single tools.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;
use toolgate_core::{is_credential_name, is_plainly_credential_name};
use toolgate_policy::{Declared, Effect, Risk};

use crate::field::Field;
use crate::namespace::{MAX_RETRIES, TOP_KEYS};
use crate::table::Table;
use crate::{Capture, Handoff, NamePattern};

#[derive(Debug, Clone, Default)]
pub struct ToolSettings {
    pub declared: Declared,
    pub timeout: Option<Duration>,
    pub attempt_timeout: Option<Duration>,
    pub retries: Option<usize>,
    /// In lower case: the words that mark one of the tool's own errors as worth a retry.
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
    pub fixed: BTreeMap<String, Value>,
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

#[derive(Debug)]
pub struct ToolRule {
    pub pattern: NamePattern,
    pub settings: ToolSettings,
}

impl ToolRule {
    pub(crate) fn read(tools: &Table<'_>) -> Vec<Self> {
        tools.fields().filter_map(Self::read_one).collect()
    }

    /// From the least specific to the most: shorter globs, longer globs, exact names.
    pub(crate) fn sort(rules: &mut [Self]) {
        rules.sort_by_key(|rule| (rule.pattern.is_exact(), rule.pattern.text.len()));
    }

    fn read_one(field: Field<'_>) -> Option<Self> {
        let (mut table, pattern) = (field.table()?, NamePattern::of_key(field));
        let settings = ToolSettings {
            declared: read_declared(&mut table),
            timeout: table.take("timeout").and_then(Field::duration),
            attempt_timeout: table.take("attempt_timeout").and_then(Field::duration),
            retries: table.take("retries").and_then(|field| field.count_in(0..=MAX_RETRIES)),
            transient: table
                .take("transient")
                .map(|field| field.list().into_iter().filter_map(phrase).collect()),
            fallback: table.take("fallback").map(Handoff::fallbacks),
            compensate: table.take("compensate").and_then(|field| Handoff::read(field, true)),
            capture: table.take("capture").and_then(Capture::read),
            risk: table.take("risk").and_then(|field| field.one_of(&Risk::ALL, Risk::as_str)),
            labels: table.take("labels").map(Field::names).into_iter().flatten().collect(),
            rename: table.take("rename").and_then(|field| new_name(field, pattern.as_ref()?)),
            description: table.take("description").and_then(Field::word),
            hide: table.take("hide").and_then(Field::boolean),
            fixed: table
                .take("fixed")
                .and_then(Field::table)
                .map(|fixed| arguments(&fixed))
                .unwrap_or_default(),
        };

        table.finish(TOP_KEYS);
        Some(Self { pattern: pattern?, settings })
    }
}

pub(crate) fn read_declared(table: &mut Table<'_>) -> Declared {
    Declared {
        effect: table.take("effect").and_then(|f| f.one_of(&Effect::ALL, Effect::as_str)),
        idempotent: table.take("idempotent").and_then(Field::boolean),
    }
}

fn new_name(field: Field<'_>, pattern: &NamePattern) -> Option<String> {
    let name = field.word()?;
    let is_safe = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if !pattern.is_exact() {
        field.reject("would give several tools one name", "put it under one tool's own name")
    } else if name.is_empty() || !name.chars().all(is_safe) {
        field.reject(
            "cannot name a tool",
            "use letters, digits, `_` and `-`; the prefix is added for you",
        )
    } else {
        Some(name)
    }
}

fn phrase(field: Field<'_>) -> Option<String> {
    let phrase = Some(field.word()?.to_lowercase()).filter(|phrase| !phrase.is_empty());
    phrase.or_else(|| {
        field.reject(
            "has an empty phrase, which every error would match",
            "give words from the error",
        )
    })
}

pub(crate) fn arguments(table: &Table<'_>) -> BTreeMap<String, Value> {
    let argument = |field: Field<'_>| {
        let value = field.json()?;
        // `key = "settings"` is an ordinary argument, unless its value is kept out of the file.
        let is_inserted = field.value().as_str().is_some_and(|written| value != written);
        let is_credential = if is_inserted {
            is_credential_name(field.key)
        } else {
            is_plainly_credential_name(field.key)
        };
        if let Some(secret) = value.as_str().filter(|_| is_credential) {
            field.reader.keep_secret(secret);
        }
        Some((field.key.to_owned(), value))
    };
    table.fields().filter_map(argument).collect()
}
