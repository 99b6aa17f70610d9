//! JSON kept as text. A `&str` named `json` in this crate is always one valid JSON value.
//!
//! | To | Use |
//! |---|---|
//! | read or write one level of an object | [`Object`], [`ObjectWriter`] |
//! | walk valid JSON in one pass | [`Cursor`] |
//! | replace slices and keep the rest byte for byte | [`splice`] |
//! | edit at any depth, off the hot path | [`Tree`] |
//! | get a `serde_json::Value` that no other parser reads differently | [`parse_strict`] |

mod cursor;
mod gist;
mod object;
mod partial;
mod strict;
mod tree;

use std::borrow::Cow;

pub use cursor::Cursor;
pub use gist::gist;
pub use object::{Object, ObjectWriter};
pub use partial::{each_child, first_children, pointer, splice};
use serde::Deserialize;
use serde_json::value::RawValue;
pub use strict::parse_strict;
pub use tree::Tree;

/// How much of a long string [`decode_in_pieces`] decodes at a time.
const PIECE_BYTES: usize = 32 << 10;

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("{0}")]
    Syntax(#[from] serde_json::Error),
    #[error("expected a JSON object")]
    NotAnObject,
    #[error("duplicate key {0:?}")]
    DuplicateKey(String),
}

/// A key as a step of a JSON Pointer.
pub fn escape_step(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// The key that a step of a JSON Pointer stands for.
pub fn unescape_step(step: &str) -> String {
    step.replace("~1", "/").replace("~0", "~")
}

/// A JSON string's text, borrowed unless it holds escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The text of `json`, if it is a string.
pub fn as_str(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    if let Some(text) = inner.filter(|text| !needs_escapes(text)) {
        return Some(text.into());
    }
    if json.len() > 4 * PIECE_BYTES && json.starts_with('"') && json.contains('\\') {
        return decode_in_pieces(json.trim_end().strip_prefix('"')?.strip_suffix('"')?)
            .map(Cow::Owned);
    }
    serde_json::from_str::<Text<'_>>(json).ok().map(|text| text.0)
}

/// Like [`as_str`], but a lone surrogate becomes replacement characters. JavaScript leaves one
/// when it cuts a string.
pub fn as_str_lossy(json: &str) -> Option<Cow<'_, str>> {
    struct Lossy;
    impl serde::de::Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }
    if !json.starts_with('"') {
        return None;
    }
    as_str(json).or_else(|| {
        let mut parser = serde_json::Deserializer::from_str(json);
        serde::Deserializer::deserialize_bytes(&mut parser, Lossy).ok().map(Cow::Owned)
    })
}

/// Decodes the inside of a long string with less memory than the parser, which holds a string with
/// escapes twice over.
fn decode_in_pieces(mut rest: &str) -> Option<String> {
    /// A surrogate pair.
    const LONGEST_ESCAPE: usize = 12;
    let mut text = String::with_capacity(rest.len());
    while !rest.is_empty() {
        // A cut within an escape leaves a piece that does not decode, so earlier cuts are tried.
        let decode = |end| {
            Some((serde_json::from_str::<String>(&format!("\"{}\"", rest.get(..end)?)).ok()?, end))
        };
        let (piece, end) =
            (1..=PIECE_BYTES.min(rest.len())).rev().take(LONGEST_ESCAPE + 1).find_map(decode)?;
        text.push_str(&piece);
        rest = rest.get(end..)?;
    }
    Some(text)
}

/// The elements of `json`, if it is an array.
pub fn as_array(json: &str) -> Option<Vec<&str>> {
    let elements: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    Some(elements.into_iter().map(RawValue::get).collect())
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    if needs_escapes(text) {
        // A string always serialises.
        return serde_json::to_string(text).unwrap_or_default();
    }
    let mut json = String::with_capacity(text.len() + 2);
    push_quoted(&mut json, text);
    json
}

pub fn is_valid(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok()
}

fn needs_escapes(text: &str) -> bool {
    let is_special = |byte: &u8| (*byte < b' ') | (*byte == b'"') | (*byte == b'\\');
    // With no early exit within a chunk, the compiler checks it all at once.
    let (chunks, rest) = text.as_bytes().as_chunks::<16>();
    chunks.iter().any(|chunk| chunk.iter().fold(false, |any, byte| any | is_special(byte)))
        || rest.iter().any(is_special)
}

fn push_quoted(json: &mut String, text: &str) {
    if needs_escapes(text) {
        json.push_str(&quote(text));
    } else {
        json.push('"');
        json.push_str(text);
        json.push('"');
    }
}

/// `json` without line breaks, which end a message on stdio and in an event stream. Valid JSON
/// has them only between tokens, so nothing is lost.
pub fn single_line(mut json: String) -> String {
    if memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_some() {
        json.retain(|c| c != '\n' && c != '\r');
    }
    json
}

/// Each string token of `json`, keys too, with its quotes.
pub fn strings(json: &str) -> impl Iterator<Item = &str> {
    let bytes = json.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + memchr::memchr(b'"', bytes.get(at..)?)?;
        at = start + 1;
        loop {
            at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)? + 1;
            if bytes.get(at - 1) == Some(&b'"') {
                return json.get(start..at);
            }
            at += 1;
        }
    })
}

/// Offers each of the [`strings`] to `replace`. Returns the new text if any was replaced.
pub fn replace_strings(
    json: &str,
    mut replace: impl FnMut(&str) -> Option<String>,
) -> Option<String> {
    splice(json, strings(json).filter_map(|token| Some((token, replace(token)?))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_string_decodes_wherever_its_escapes_fall() {
        for shift in 0..20 {
            let json =
                format!("\"{}{}\"", "a".repeat(shift), r#"\ud83d\ude00\\\"é\n"#.repeat(8000));
            assert_eq!(as_str(&json).unwrap(), serde_json::from_str::<String>(&json).unwrap());
            assert_eq!(as_str(&json.replacen(r"\ude00", "", 1)), None);
        }
    }

    #[test]
    fn strings_are_found_past_escaped_quotes_and_the_rest_is_untouched() {
        let json = r#"{"a\\": "x\"y", "n": 1e400, "x": ["x"]}"#;
        let mut seen = Vec::new();
        let replaced = replace_strings(json, |token| {
            seen.push(token.to_owned());
            (token == r#""x""#).then(|| quote("z"))
        });
        assert_eq!(seen, [r#""a\\""#, r#""x\"y""#, r#""n""#, r#""x""#, r#""x""#]);
        assert_eq!(replaced.unwrap(), r#"{"a\\": "x\"y", "n": 1e400, "z": ["z"]}"#);
        assert_eq!(replace_strings(json, |_| None), None);
    }

    #[test]
    fn quoting_round_trips() {
        let mut rng = fastrand::Rng::with_seed(1);
        let alphabet = ['a', '"', '\\', '\n', '\0', 'é', '😀', '/'];
        for _ in 0..500 {
            let text: String = (0..rng.usize(..6)).map(|_| rng.choice(alphabet).unwrap()).collect();
            assert_eq!(as_str(&quote(&text)).unwrap(), text);
        }
    }
}
