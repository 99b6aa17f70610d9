//! `[[redact]]`: removes matches from the data of the calls that it matches.

use regex::{Regex, RegexBuilder};
use serde_json::Value;
use toolgate_policy::{Detector, JsonPath, Redaction};

use super::PolicyOrigin;
use super::scope::{ScopeKeys, Scoped};
use crate::reader::types::{Choice, Deferred, NonEmptyList, OneOf, string_schema};
use crate::reader::{Field, Flatten, Keys, ValueType, keys};

const MAX_COMPILED_REGEX_BYTES: usize = 1 << 20;

keys! {
    /// Removes matches from the data of the calls that it matches.
    pub struct RedactionKeys<'a> {
        scope: Flatten<ScopeKeys<'a>>,
        /// Built-in detectors. Without this, patterns and paths, those that find credentials.
        detect: NonEmptyList<OneOf<Detector>>,
        /// Regular expressions.
        patterns: NonEmptyList<Deferred<'a, Regex>>,
        /// JSON paths, like $..password.
        paths: NonEmptyList<Deferred<'a, JsonPath>>,
        /// Where it looks.
        r#in: NonEmptyList<OneOf<CallData>> = vec![CallData::Results],
        /// What a match in the arguments does.
        action: OneOf<MatchAction> = MatchAction::Redact,
    }
}

pub fn read(keys: RedactionKeys<'_>) -> Option<(Redaction, PolicyOrigin)> {
    let Scoped { id, scope, origin } = Scoped::read(&keys.scope);
    let detectors = keys.detect.read();
    let patterns = keys.patterns.read();
    let paths = keys.paths.read();
    let detectors = match detectors {
        None if patterns.is_none() && paths.is_none() => Detector::CREDENTIALS.to_vec(),
        named => named.unwrap_or_default(),
    };
    let searched = keys.r#in.read();
    let in_arguments = searched.contains(&CallData::Arguments);
    let action = keys.action.read_checked(|action, field| {
        if action == MatchAction::Refuse && !in_arguments {
            return field.reject("can refuse only arguments", r#"add `in = ["arguments"]`"#);
        }
        Some(action)
    });
    keys.check_keys();
    let redaction = Redaction {
        id: id?,
        scope,
        detectors,
        patterns: patterns.iter().flatten().filter_map(Deferred::read).collect(),
        paths: paths.iter().flatten().filter_map(Deferred::read).collect(),
        in_results: searched.contains(&CallData::Results),
        in_arguments,
        refuses: action == MatchAction::Refuse,
    };
    Some((redaction, origin))
}

#[derive(Clone, Copy, PartialEq)]
pub enum CallData {
    Results,
    Arguments,
}

impl Choice for CallData {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![("results", Self::Results), ("arguments", Self::Arguments)]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum MatchAction {
    Redact,
    Refuse,
}

impl Choice for MatchAction {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![("redact", Self::Redact), ("refuse", Self::Refuse)]
    }
}

/// A regular expression that does not match the empty text.
impl ValueType<'_> for Regex {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        match RegexBuilder::new(&field.text()?).size_limit(MAX_COMPILED_REGEX_BYTES).build() {
            Ok(regex) if regex.is_match("") => {
                let problem = "has a pattern that matches the empty text";
                field.reject(problem, "write `+` where it has `*`")
            }
            Ok(regex) => Some(regex),
            Err(error) => {
                // The lines before the last repeat the pattern, which the diagnostic already shows.
                let message = error.to_string();
                let why = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
                let help = "write a regular expression without lookaround, in 'single quotes'";
                field.reject(&format!("has a pattern that does not compile: {why}"), help)
            }
        }
    }

    fn schema() -> Value {
        string_schema()
    }
}

impl ValueType<'_> for JsonPath {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        let help = r#"write it like "$.user.ssn", "$.rows[*].card" or "$..password""#;
        field.word()?.parse().ok().or_else(|| field.reject("has a path that cannot be read", help))
    }

    fn schema() -> Value {
        string_schema()
    }
}
