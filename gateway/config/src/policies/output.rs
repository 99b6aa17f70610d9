//! `[[output]]` and `[[redact]]`.

use regex::{Regex, RegexBuilder};
use toolgate_policy::{Detector, JsonPath, OutputRule, Overflow, Patterns, Redaction};

use super::Origin;
use super::rules::read_head;
use crate::field::Field;
use crate::table::Table;

const MAX_PATTERN_BYTES: usize = 1 << 20;

pub fn read_budget(mut table: Table<'_>) -> Option<(OutputRule, Origin)> {
    let (id, scope, origin) = read_head(&mut table);
    let mut clients = Patterns::default();
    for field in table.take("clients").map(Field::list).unwrap_or_default() {
        if field.word().is_some_and(|pattern| clients.add(&pattern.to_lowercase()).is_err()) {
            field.reject::<()>(
                "has a pattern that is not a glob",
                "`*` matches any text, as in \"cline*\"",
            );
        }
    }
    let max_tokens = table.take("max_tokens").and_then(|field| field.count(1_000_000_000));
    let max_bytes = table
        .take("max_bytes")
        .and_then(|field| if field.value().is_str() { field.size() } else { field.count(1 << 30) });
    let overflow =
        table.take("overflow").and_then(|field| field.one_of(&Overflow::ALL, Overflow::as_str));
    let schema =
        table.take("schema").and_then(|field| field.one_of(&["warn", "enforce"], |word| word));
    table.finish(&[]);
    Some((
        OutputRule {
            id: id?,
            scope,
            clients,
            max_tokens,
            max_bytes,
            overflow,
            enforces_schema: schema == Some("enforce"),
        },
        origin,
    ))
}

pub fn read_redaction(mut table: Table<'_>) -> Option<(Redaction, Origin)> {
    let (id, scope, origin) = read_head(&mut table);
    let [detect, patterns, paths, places] =
        ["detect", "patterns", "paths", "in"].map(|key| table.take(key).map(Field::list));
    let detectors = match detect {
        None if patterns.is_none() && paths.is_none() => Detector::CREDENTIALS.to_vec(),
        named => named
            .into_iter()
            .flatten()
            .filter_map(|field| field.one_of(&Detector::ALL, Detector::as_str))
            .collect(),
    };
    let place = |field: Field<'_>| field.one_of(&["results", "arguments"], |word| word);
    let places =
        places.map_or(vec!["results"], |fields| fields.into_iter().filter_map(place).collect());
    let in_arguments = places.contains(&"arguments");
    let action = table.take("action").and_then(|field| {
        match field.one_of(&["redact", "refuse"], |word| word)? {
            "refuse" if !in_arguments => {
                field.reject("can refuse only arguments", "add `in = [\"arguments\"]`")
            }
            action => Some(action),
        }
    });
    table.finish(&[]);
    let redaction = Redaction {
        id: id?,
        scope,
        detectors,
        patterns: patterns.into_iter().flatten().filter_map(pattern).collect(),
        paths: paths.into_iter().flatten().filter_map(path).collect(),
        in_results: places.contains(&"results"),
        in_arguments,
        refuses: action == Some("refuse"),
    };
    Some((redaction, origin))
}

fn pattern(field: Field<'_>) -> Option<Regex> {
    match RegexBuilder::new(&field.string()?).size_limit(MAX_PATTERN_BYTES).build() {
        Ok(regex) if regex.is_match("") => {
            field.reject("has a pattern that matches the empty text", "write `+` where it has `*`")
        }
        Ok(regex) => Some(regex),
        Err(error) => {
            let why = error.to_string();
            let why = why.lines().last().unwrap_or_default().trim_start_matches("error: ");
            field.reject(
                &format!("has a pattern that does not compile: {why}"),
                "write a regular expression without lookaround, in 'single quotes'",
            )
        }
    }
}

fn path(field: Field<'_>) -> Option<JsonPath> {
    let path = field.word()?.parse().ok();
    path.or_else(|| {
        field.reject(
            "has a path that cannot be read",
            "write it like \"$.user.ssn\", \"$.rows[*].card\" or \"$..password\"",
        )
    })
}
