//! The names of namespaces, prefixes and agents.

/// Stands between a namespace, or its prefix, and a tool's own name.
pub const SEPARATOR: &str = "__";
/// The prefix of the gateway's own tools, which no namespace may take.
pub const RESERVED_PREFIX: &str = "toolgate";
/// [`is_valid_name`], as help for a user.
pub const NAME_RULE: &str = "use up to 32 letters, digits, `-` and single `_` between them";

/// Names hold no separator, so `namespace__tool` has one reading whatever the tool is called.
pub fn is_valid_name(name: &str) -> bool {
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    name.len() <= 32 && name.split('_').all(is_word)
}
