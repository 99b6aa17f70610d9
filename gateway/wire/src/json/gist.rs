//! A call's arguments in one short line, for lists.

use super::{as_str_lossy, first_children, is_valid};
use crate::text::{head, printable};

const MAX_BYTES: usize = 160;
const MAX_VALUE_BYTES: usize = 80;
/// No more of an object's members than this could fit.
const MAX_MEMBERS: usize = 40;

/// The members of the object `json` as `key=value`. A text of many lines and a large list or object
/// are only counted, and come last, so that they leave room for a path or an id.
pub fn gist(json: &str) -> String {
    // The ledger also keeps arguments that were refused as unreadable.
    if !json.trim_start().starts_with('{') || !is_valid(json) {
        return shortened(json.trim(), MAX_VALUE_BYTES);
    }
    let mut quoted = Vec::new();
    let mut counted = Vec::new();
    for (key, value) in first_children(json, MAX_MEMBERS).0 {
        let key = one_word(&key);
        match count_of(value) {
            Some(count) => counted.push(format!("{key}=({count})")),
            None => quoted.push(format!("{key}={}", words_of(value))),
        }
    }
    // Where not all fit, an amount or a name says more than the start of a description.
    if quoted.iter().map(|member| member.len() + 1).sum::<usize>() > MAX_BYTES {
        quoted.sort_by_key(String::len);
    }
    quoted.append(&mut counted);
    shortened(&quoted.join(" "), MAX_BYTES)
}

/// `None` for a value that can be quoted.
fn count_of(json: &str) -> Option<String> {
    let (count, noun) = match json.as_bytes().first()? {
        b'"' => (as_str_lossy(json)?.lines().count(), "line"),
        b'[' => (first_children(json, 0).1, "item"),
        b'{' => (first_children(json, 0).1, "field"),
        _ => return None,
    };
    let is_quotable = json.len() <= MAX_VALUE_BYTES || (noun == "line" && count <= 3);
    (!is_quotable).then(|| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }))
}

fn words_of(json: &str) -> String {
    as_str_lossy(json).map_or_else(|| shortened(json, MAX_VALUE_BYTES), |text| one_word(&text))
}

/// `text`, in quotes if it could otherwise pass for several members.
fn one_word(text: &str) -> String {
    let words = shortened(text, MAX_VALUE_BYTES);
    if words.is_empty() || words.contains([' ', '"']) {
        return format!("\"{}\"", words.replace('"', "\\\""));
    }
    words
}

/// `text` on one line, with its hidden characters as escapes.
fn shortened(text: &str, max_bytes: usize) -> String {
    let kept = head(text, max_bytes);
    let lines = kept.lines().map(|line| Vec::from_iter(line.split_ascii_whitespace()).join(" "));
    let line = Vec::from_iter(lines.filter(|line| !line.is_empty())).join(" ⏎ ");
    let mark = if kept.len() < text.len() { "…" } else { "" };
    format!("{}{mark}", printable(&line))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn long_values_are_counted_after_the_short_ones() {
        let content = "fn main() {}\n".repeat(240);
        let edits = vec!["one edit of many"; 12];
        let json = format!(
            r#"{{"content":{},"edits":{},"path":"src/a b.rs","n":9007199254740993}}"#,
            json!(content),
            json!(edits)
        );
        assert_eq!(
            gist(&json),
            r#"path="src/a b.rs" n=9007199254740993 content=(240 lines) edits=(12 items)"#
        );
    }

    #[test]
    fn any_text_comes_to_one_short_visible_line() {
        assert_eq!(gist("{}"), "");
        assert_eq!(gist(r#"{"to":"ann\u202e\nbob"}"#), r#"to="ann\u{202e} ⏎ bob""#);
        let long = gist(&json!({ "a": "é".repeat(900), "b": "x".repeat(900), "c": 1 }).to_string());
        assert!(long.starts_with("c=1 ") && long.ends_with('…') && long.len() < MAX_BYTES + 4);
        assert_eq!(gist(r#"{"n=5 to":"a\" b=\"c"}"#), r#""n=5 to"="a\" b=\"c""#);
        for broken in ["", "[1,", r#"{"a":"#, r#"{"a":"b"#, "{"] {
            assert!(gist(broken).len() < 10, "{broken}");
        }
    }
}
