//! `[[rule]]`: allows, asks about or denies the calls that it matches.

use serde_json::Value;
use toolgate_policy::{Action, Condition, ConditionError, Patterns, Rule};

use super::PolicyOrigin;
use super::scope::{PatternList, ScopeKeys, Scoped, add_pattern};
use super::terms::TermsKeys;
use crate::reader::types::{Choice, Deferred, OneOf, Word, string_schema};
use crate::reader::{Field, Flatten, Keys, Required, ValueType, keys, nearest, one_of_list};

const URI_HELP: &str = "write the upstream's own URI decoded, with its scheme in lower case \
    and no user, query, fragment or last `/`";
const CEL_HELP: &str = r#"write CEL, like 'has(args.path) && pathName(args.path) == ".env"'"#;

keys! {
    /// Allows, asks about or denies the calls that it matches.
    pub struct RuleKeys<'a> {
        scope: Flatten<ScopeKeys<'a>>,
        /// Globs over a resource's URI. The rule is then about resource reads alone. "!pattern"
        /// excepts.
        uris: PatternList<'a, Word>,
        /// A CEL condition over args, tool, principal, client, run, guard and now.
        when: Condition,
        /// deny beats ask, and ask beats allow.
        action: Required<OneOf<Action>>,
        /// Shown to the model and to approvers.
        reason: Word,
        terms: Flatten<TermsKeys<'a>>,
        /// An audit rule is recorded and not enforced.
        mode: OneOf<RuleMode> = RuleMode::Enforce,
    }
}

pub fn read(keys: RuleKeys<'_>) -> Option<(Rule, PolicyOrigin)> {
    let Scoped { id, scope, mut origin } = Scoped::read(&keys.scope);
    let uris = keys.uris.read().map(|elements| read_uris(&elements));
    origin.when = keys.when.field().map(|field| field.place());
    let when = keys.when.read();
    origin.note_history(when.as_ref(), origin.when.clone());
    let action = keys.action.read();
    let reason = keys.reason.read();
    let may_ask = !matches!(action, Some(Action::Allow | Action::Deny));
    let terms = keys.terms.read(may_ask);
    let is_audit = keys.mode.read() == RuleMode::Audit;
    keys.check_keys();
    // A rule whose condition is broken must not be taken for one that has none.
    if keys.when.is_given() && when.is_none() {
        return None;
    }
    let action = action?;
    Some((Rule { id: id?, scope, uris, when, action, reason, terms, is_audit }, origin))
}

fn read_uris(elements: &[Deferred<'_, Word>]) -> Patterns {
    let mut patterns = Patterns::default();
    for element in elements {
        let written = element.field.value().as_str().unwrap_or_default();
        if !can_match_a_uri(written.trim_start_matches(['!', ' '])) {
            element.field.report("can match no URI", URI_HELP);
        }
        add_pattern(element, &mut patterns);
    }
    patterns
}

/// Rules see the upstream's own URI in a normal form, so a pattern in another form never matches.
fn can_match_a_uri(pattern: &str) -> bool {
    let scheme = pattern.split_once(':').map_or("", |(scheme, _)| scheme);
    let has_user = pattern.split('/').nth(2).is_some_and(|authority| authority.contains('@'));
    !(pattern.contains(['%', '#', '?'])
        || has_user
        || pattern.ends_with('/')
        || scheme.contains(char::is_uppercase)
        || pattern.starts_with("toolgate://"))
}

impl ValueType<'_> for Condition {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        match Self::compile(&field.word()?) {
            Ok(condition) => Some(condition),
            Err(error) => field.reject(&format!("does not compile: {error}"), help_with(&error)),
        }
    }

    fn schema() -> Value {
        string_schema()
    }
}

fn help_with(error: &ConditionError) -> String {
    let ConditionError::Unknown { name, known, .. } = error else { return CEL_HELP.to_owned() };
    match nearest(name, known.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("expected {}", one_of_list(known)),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum RuleMode {
    Enforce,
    Audit,
}

impl Choice for RuleMode {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![("enforce", Self::Enforce), ("audit", Self::Audit)]
    }
}
