//! Patterns in which `*` stands for any text, as clients write them.

use std::collections::BTreeSet;

pub fn matches(pattern: &str, text: &str) -> bool {
    remainders(pattern, text).iter().any(|rest| rest.chars().all(|c| c == '*'))
}

/// The patterns for what can follow `prefix` in a text that `pattern` matches.
///
/// This turns a rule over whole names into rules over one server's tools: after `mcp__hr__`, the
/// pattern `mcp__hr__get_*` leaves `get_*`, and `mcp__db__*` leaves nothing.
pub fn remainders<'a>(pattern: &'a str, prefix: &str) -> BTreeSet<&'a str> {
    let mut remaining = BTreeSet::from([pattern]);
    for character in prefix.chars() {
        let mut next = BTreeSet::new();
        for rest in remaining {
            if rest.starts_with('*') {
                next.insert(rest);
            }
            next.extend(rest.trim_start_matches('*').strip_prefix(character));
        }
        remaining = next;
    }
    remaining
}
