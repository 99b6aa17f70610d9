//! Masks the values that a server makes up as it starts: times, random names, ports and addresses.
//!
//! Each kind has a mask of its own, so a time that becomes a path is still a change.

use std::borrow::Cow;

use regex::Captures;
use serde_json::Value;

use super::sorted;
use crate::pattern::Pattern;

/// A date, with or without its weekday and its time of day.
static DATE: Pattern = Pattern::new(
    r"( (Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},?\s )?
      ( \d{4}[-/]\d\d?[-/]\d\d? | \b\d\d?[/.]\d\d?[/.]\d{4} | 20\d{6}[-_T]?\d{6}
        | \b(\d\d?\s)? (Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}
            (\s\s?\d\d?,?)? (\s\d\d:\d\d:\d\d(\s[A-Z]{3,4})?)? \s\d{4} )
      ( (T|_|,?\s|\sat\s) \d\d?[:-]\d\d([:-]\d\d([.,-]\d+)?)? (\s?[AP]M)? (Z|[+-]\d\d:?\d\d)? )?
      ( \s\(?(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\)? )?",
);
/// A Unix time between 2020 and 2036, in seconds or in their thousandth parts.
static UNIX_TIME: Pattern =
    Pattern::new(r"(?<kept>^|\D) (1[6-9]|20)\d{8} (\d{3}){0,3} (\.\d+)? \b");
/// The versions of UUID that are made from chance or from a clock.
static UUID: Pattern = Pattern::new(
    r"(?<kept>^|[^0-9a-f])
      [0-9a-f]{8}-?[0-9a-f]{4}-?[147][0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}\b",
);
/// An entry of the system's temporary folder.
static TEMPORARY: Pattern = Pattern::new(
    r"(?<kept> (^|[^\w/.]|://) (/private)?
        ( (/var)?/tmp | /var/folders/[\w+]+/[\w+]+/T | \$\{toolgate:env\.TMPDIR\} ) / )
      \.?\w[\w.-]{3,}\w",
);
/// A name as `tempfile` and `mktemp` make them, in any folder.
static TEMPORARY_NAME: Pattern =
    Pattern::new(r"(?<kept>/) (tmp\w{8} | tmp\.\w{10} | \.tmp\w{6}) \b");
/// A port that the system has chosen.
static PORT: Pattern = Pattern::new(r"(?<kept> localhost | 127\.0\.0\.1 | \[::1\] ) :[3-6]\d{4}\b");
/// As in Python's `<object at 0x7f3a5c1d2e80>`.
static ADDRESS: Pattern = Pattern::new(r"\sat\s0x[0-9a-fA-F]{6,16}>");
static PROCESS_ID: Pattern =
    Pattern::new(r"(?<kept> \b(pid|PID|[Pp]rocess(\s(id|ID))?) [:=\s]{1,2} ) \d+");
static TIME_OF_DAY: Pattern = Pattern::new(r"\b\d\d?:\d\d:\d\d(\.\d+)?(\s?[AP]M)?");
/// Three or more names with commas between them, as a set is printed.
static LIST: Pattern = Pattern::new(r#"(['"`]?[\w./+-]*\w['"`]?,\s){2,} ['"`]?[\w./+-]*\w['"`]?"#);

/// Each pattern with its replacement. A mask holds a NUL, which honest text does not.
static IN_VALUES: [(&Pattern, &str); 7] = [
    (&TEMPORARY, "${kept}\0temporary"),
    (&TEMPORARY_NAME, "${kept}\0temporary"),
    (&UUID, "${kept}\0uuid"),
    (&DATE, "\0time"),
    (&UNIX_TIME, "${kept}\0time"),
    (&PORT, "${kept}\0port"),
    (&ADDRESS, "\0address"),
];
/// In a default, what these match could be a duration or a choice.
static IN_WORDING: [(&Pattern, &str); 2] =
    [(&TIME_OF_DAY, "\0time"), (&PROCESS_ID, "${kept}\0pid")];

/// For a default.
pub fn mask_value(value: &Value) -> Value {
    map_scalars(value, &|text| masked(text, &IN_VALUES))
}

/// For a description, a title or an example.
pub fn mask_wording(value: &Value) -> Value {
    map_scalars(value, &|text| {
        let text = masked(&masked(text, &IN_VALUES), &IN_WORDING);
        let in_order = |list: &Captures<'_>| {
            let mut names = Vec::from_iter(list.get_match().as_str().split(',').map(str::trim));
            names.sort_unstable();
            names.join(", ")
        };
        LIST.replace_all(&text, in_order).into_owned()
    })
}

/// For a server's own `_meta`, whose numbers and single words are counters and ids.
pub fn mask_bookkeeping(value: &Value) -> Value {
    match value {
        Value::Number(_) => 0.into(),
        Value::String(word) if !word.contains(char::is_whitespace) => "".into(),
        Value::Array(elements) => sorted(elements.iter().map(mask_bookkeeping)),
        Value::Object(members) => {
            members.iter().map(|(key, member)| (key, mask_bookkeeping(member))).collect()
        }
        _ => mask_wording(value),
    }
}

fn masked(text: &str, masks: &[(&Pattern, &str)]) -> String {
    let mut text = text.to_owned();
    for (pattern, mask) in masks {
        if let Cow::Owned(changed) = pattern.replace_all(&text, *mask) {
            text = changed;
        }
    }
    text
}

fn map_scalars(value: &Value, mask: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => mask(text).into(),
        Value::Number(number) if is_unix_time(&number.to_string()) => "\0time".into(),
        Value::Array(elements) => elements.iter().map(|one| map_scalars(one, mask)).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, member)| (key, map_scalars(member, mask))).collect()
        }
        _ => value.clone(),
    }
}

/// A round number is a limit that someone chose.
fn is_unix_time(digits: &str) -> bool {
    UNIX_TIME.find(digits).is_some_and(|found| found.len() == digits.len())
        && digits.trim_end_matches('0').len() > 3
}
