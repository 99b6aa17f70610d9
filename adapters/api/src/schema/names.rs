//! The names that model APIs accept for a tool's arguments.

/// Claude Code drops a tool that has a longer argument name.
pub const MAX_NAME_BYTES: usize = 64;

fn is_safe_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_.-".contains(c)
}

pub fn is_safe_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_safe_char)
}

/// `name` in safe characters, with words for the signs that compare. It may be empty or too long.
pub fn made_safe(name: &str) -> String {
    let spelt = [("<=", " lte"), (">=", " gte"), ("<", " lt"), (">", " gt"), ("!", " not")]
        .iter()
        .fold(name.to_owned(), |name, (sign, word)| name.replace(sign, word));
    Vec::from_iter(spelt.split(|c| !is_safe_char(c)).filter(|word| !word.is_empty())).join("_")
}
