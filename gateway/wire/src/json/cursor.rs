//! Walks JSON that is known to be valid, in one pass however deep it is entered. It checks nothing,
//! which makes it several times as fast as a parser. On other text it gives nonsense, but no panic.

use std::borrow::Cow;

use super::as_str;

/// A position in valid JSON text, which only moves forward.
pub struct Cursor<'a> {
    json: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(json: &'a str) -> Self {
        Self { json, at: 0 }
    }

    /// The first byte of the next value. Skips the whitespace, `,` and `:` before it.
    pub fn peek(&mut self) -> Option<u8> {
        let rest = self.rest();
        let blank = rest
            .iter()
            .take_while(|byte| byte.is_ascii_whitespace() || matches!(byte, b',' | b':'))
            .count();
        self.at += blank;
        rest.get(blank).copied()
    }

    /// Moves past the next value, and returns its text.
    pub fn value(&mut self) -> &'a str {
        let first = self.peek();
        let start = self.at;
        self.at += match first {
            Some(b'"') => string_length(self.rest()),
            Some(b'{' | b'[') => container_length(self.rest()),
            _ => scalar_length(self.rest()),
        };
        self.json.get(start..self.at).unwrap_or_default()
    }

    /// Like [`value`](Self::value), but calls `visit` at each member or element, with its key.
    ///
    /// `visit` must move the cursor past the child's value. An element has no key, and a key that
    /// cannot be decoded is given as it is written.
    pub fn enter(&mut self, mut visit: impl FnMut(&mut Self, Option<Cow<'a, str>>)) -> &'a str {
        let Some(opening @ (b'{' | b'[')) = self.peek() else { return self.value() };
        let start = self.at;
        self.at += 1;
        while !matches!(self.peek(), None | Some(b'}' | b']')) {
            let key = (opening == b'{')
                .then(|| self.value())
                .map(|key| as_str(key).unwrap_or(key.into()));
            visit(self, key);
        }
        self.at += 1;
        self.json.get(start..self.at).unwrap_or_default()
    }

    fn rest(&self) -> &'a [u8] {
        self.json.as_bytes().get(self.at..).unwrap_or_default()
    }
}

/// The length of a number, a boolean or `null`. Never 0, so that the cursor always advances.
fn scalar_length(bytes: &[u8]) -> usize {
    let is_end = |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, b',' | b']' | b'}');
    bytes.iter().take_while(|byte| !is_end(byte)).count().max(1)
}

/// The length of the string that `bytes` begin with, quotes included.
fn string_length(bytes: &[u8]) -> usize {
    /// Short strings are quicker to go through a byte at a time.
    const SHORT: usize = 48;
    match bytes.iter().skip(1).take(SHORT).position(|byte| matches!(byte, b'"' | b'\\')) {
        Some(end) if bytes.get(end + 1) == Some(&b'"') => end + 2,
        _ => long_string_length(bytes),
    }
}

/// Skips whole chunks in which no quote can end the string.
///
/// A quote after exactly one backslash is certain to be escaped, and JSON within a string has many
/// of those. Only a chunk with any other quote is searched a byte at a time.
fn long_string_length(bytes: &[u8]) -> usize {
    const CHUNK: usize = 32;
    let chunk = |at: usize| bytes.get(at..)?.first_chunk::<CHUNK>();
    // This has no branch, so that the compiler checks a whole chunk at once.
    let may_end = |any: bool, ((here, before), earlier): ((&u8, &u8), &u8)| {
        any | (*here == b'"') & ((*before != b'\\') | (*earlier == b'\\'))
    };
    let ends_at = |at: usize| {
        bytes.get(at) == Some(&b'"')
            && bytes.iter().take(at).rev().take_while(|byte| **byte == b'\\').count() % 2 == 0
    };
    let mut at = 1;
    while at < bytes.len() {
        while let (Some(here), Some(before), Some(earlier)) =
            (chunk(at), chunk(at - 1), at.checked_sub(2).and_then(chunk))
            && !here.iter().zip(before).zip(earlier).fold(false, may_end)
        {
            at += CHUNK;
        }
        if let Some(end) = (at..at + CHUNK).find(|at| ends_at(*at)) {
            return end + 1;
        }
        at += CHUNK;
    }
    bytes.len()
}

fn container_length(bytes: &[u8]) -> usize {
    let mut at = 0;
    let mut depth = 0_usize;
    while let Some(byte) = bytes.get(at) {
        at += match byte {
            b'"' => string_length(bytes.get(at..).unwrap_or_default()),
            b'{' | b'[' => {
                depth += 1;
                1
            }
            b'}' | b']' if depth <= 1 => return at + 1,
            b'}' | b']' => {
                depth -= 1;
                1
            }
            _ => 1,
        };
    }
    bytes.len()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn rebuild(cursor: &mut Cursor<'_>, depth: usize) -> Value {
        let first = cursor.peek();
        let mut children = Vec::new();
        let whole = if depth == 0 {
            cursor.value()
        } else {
            cursor.enter(|cursor, key| {
                children.push((key.unwrap_or_default().into_owned(), rebuild(cursor, depth - 1)))
            })
        };
        match first {
            Some(b'{') if depth > 0 => children.into_iter().collect(),
            Some(b'[') if depth > 0 => children.into_iter().map(|(_, value)| value).collect(),
            _ => serde_json::from_str(whole).unwrap(),
        }
    }

    #[test]
    fn it_agrees_with_the_parser_at_every_depth() {
        let mut rng = fastrand::Rng::with_seed(3);
        for round in 0..2000 {
            let mut text = || {
                String::from_iter(
                    (0..rng.usize(0..150))
                        .map(|_| ['"', '\\', '\\', 'a', ']', '{', ',', 'é', '\n'][rng.usize(..9)]),
                )
            };
            let value = json!({
                text(): [text(), -1.5e3, { text(): null, "": [[], {}] }, true],
                "z": text(),
            });
            let json = if round % 2 == 0 { value.to_string() } else { format!("{value:#}") };
            assert_eq!(rebuild(&mut Cursor::new(&json), round % 5), value, "{json}");
        }
    }
}
