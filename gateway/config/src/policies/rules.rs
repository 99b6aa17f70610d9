//! `[[rule]]`, and the keys that it shares with `[[limit]]`.

use toolgate_policy::{
    Action, Approver, Condition, ConditionError, Effect, Patterns, Risk, Rule, Scope, Trust,
};

use super::Origin;
use crate::field::{Field, choices, nearest};
use crate::table::Table;

pub fn read(mut table: Table<'_>) -> Option<(Rule, Origin)> {
    let (id, scope, mut origin) = read_head(&mut table);
    let uris = table.take("uris").map(|field| {
        let mut patterns = Patterns::default();
        for element in field.list() {
            let written = element.value().as_str().unwrap_or_default().trim_start_matches(['!', ' ']);
            let scheme = written.split_once(':').map_or("", |(scheme, _)| scheme);
            if written.contains(['%', '#', '?']) || written.split('/').nth(2).is_some_and(|host| host.contains('@')) || written.ends_with('/') || scheme.contains(char::is_uppercase) || written.starts_with("toolgate://") {
                element.reject::<()>("can match no URI", "write the upstream's own URI decoded, with its scheme in lower case and no user, query, fragment or last `/`");
            }
            add_pattern(element, &[], &mut patterns);
        }
        patterns
    });
    let when = table.take("when");
    origin.when = when.map(|field| field.place());
    let when = when.map(condition);
    let action =
        table.require("action").and_then(|field| field.one_of(&Action::ALL, Action::as_str));
    let reason = table.take("reason").and_then(Field::word);
    let approver = table.take("approver").and_then(|field| match action {
        Some(Action::Allow | Action::Deny) => {
            field.reject("goes only with `action = \"ask\"`", "remove it")
        }
        _ => field.one_of(&Approver::ALL, Approver::as_str),
    });
    let mode =
        table.take("mode").and_then(|field| field.one_of(&["enforce", "audit"], |mode| mode));
    table.finish(&[]);
    // A rule whose condition is broken must not be taken for one that has none.
    let when = when.map_or(Some(None), |compiled| compiled.map(Some))?;
    let (approver, is_audit) = (approver.unwrap_or_default(), mode == Some("audit"));
    Some((Rule { id: id?, scope, uris, when, action: action?, reason, approver, is_audit }, origin))
}

pub fn read_head(table: &mut Table<'_>) -> (Option<String>, Scope, Origin) {
    let id = table.require("id");
    let place = id.map_or_else(|| table.place(), |field| field.place());
    let mut origin = Origin { id: place, when: None, patterns: Vec::new() };
    let mut patterns = |key, words: &[&str]| {
        let mut patterns = Patterns::default();
        for field in table.take(key).map(Field::list).unwrap_or_default() {
            let pattern = add_pattern(field, words, &mut patterns);
            origin.patterns.extend(pattern.map(|pattern| (key, pattern, field.place())));
        }
        patterns
    };
    let scope = Scope {
        tools: patterns("tools", &[]),
        principals: patterns("principals", &[]),
        groups: patterns("groups", &[]),
        effects: patterns("effects", &Effect::ALL.map(Effect::as_str)),
        risks: patterns("risks", &Risk::ALL.map(Risk::as_str)),
        trust: patterns("trust", &Trust::ALL.map(Trust::as_str)),
        labels: patterns("labels", &[]),
    };
    (id.and_then(Field::name), scope, origin)
}

/// Where the key has a fixed set of `words`, the pattern must be one of them.
fn add_pattern(field: Field<'_>, words: &[&str], patterns: &mut Patterns) -> Option<String> {
    let pattern =
        field.word().map(|word| if words.is_empty() { word } else { word.to_lowercase() })?;
    let bare = pattern.trim_start_matches('!').trim();
    if !words.is_empty() && bare != "*" && !words.contains(&bare) {
        return field.reject_word(bare, words);
    }
    match patterns.add(&pattern) {
        Ok(()) if !bare.is_empty() => Some(pattern),
        _ => field
            .reject("has a pattern that is not a glob", "`*` matches any text, as in \"files__*\""),
    }
}

fn condition(field: Field<'_>) -> Option<Condition> {
    let error = match Condition::compile(&field.word()?) {
        Ok(condition) => return Some(condition),
        Err(error) => error,
    };
    let help = match &error {
        ConditionError::Unknown { name, known, .. } => match nearest(name, known.iter().copied()) {
            Some(known) => format!("did you mean `{known}`?"),
            None => format!("expected {}", choices(known)),
        },
        _ => r#"write CEL, like 'has(args.path) && pathName(args.path) == ".env"'"#.to_owned(),
    };
    field.reject(&format!("does not compile: {error}"), help)
}
