//! Untrusted text: decoded from bytes, and made safe to put in a message, a log or a terminal.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// The byte order mark, with which Windows programs begin a text.
pub const BOM: &str = "\u{feff}";

/// Why bytes are not text. The message completes one such as "cannot read the file: ".
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("line {line} is not UTF-8")]
    Utf8 { line: usize },
    #[error("it is not valid UTF-16")]
    Utf16,
}

/// For callers that read and decode a file in one step.
impl From<DecodeError> for std::io::Error {
    fn from(error: DecodeError) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, error)
    }
}

/// Turns bytes into text, without its byte order mark. The bytes are UTF-8, unless the mark says
/// UTF-16, as Windows PowerShell's does. UTF-8 is borrowed, not copied.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, DecodeError> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    if !is_malformed {
        // A mark is doubled when one editor keeps it as text and the next adds its own.
        return Ok(match text {
            Cow::Borrowed(text) => strip_bom(text).into(),
            Cow::Owned(text) => strip_bom(&text).to_owned().into(),
        });
    }
    if encoding == UTF_8 {
        let valid = bytes.iter().take(Encoding::utf8_valid_up_to(bytes));
        return Err(DecodeError::Utf8 { line: valid.filter(|byte| **byte == b'\n').count() + 1 });
    }
    // A tool that ends every file with a newline leaves half a code unit after UTF-16.
    match text.split_once(char::REPLACEMENT_CHARACTER) {
        Some((whole, "")) if bytes.len() % 2 == 1 => Ok(strip_bom(whole).to_owned().into()),
        _ => Err(DecodeError::Utf16),
    }
}

/// For text that arrived already decoded, such as a string in JSON. Bytes go to [`decode`].
pub fn strip_bom(text: &str) -> &str {
    text.trim_start_matches(BOM)
}

/// Every ASCII character but RFC 3986's unreserved ones: all that can mean something in a URL.
pub const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// `text` as data in any part of a URL.
pub fn percent_encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// At most the first `bytes`, cut between characters.
pub fn head(text: &str, bytes: usize) -> &str {
    (0..=bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// At most `max_bytes` of `text`, cut between characters, saying how much is missing.
pub fn excerpt(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let kept = head(text, max_bytes);
    format!("{kept}… ({} more bytes)", text.len() - kept.len()).into()
}

/// Characters that show as nothing, or change how others show.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{ad}' // soft hyphen
                | '\u{34f}' // combining grapheme joiner
                | '\u{61c}' // Arabic letter mark
                | '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}' // Hangul fillers
                | '\u{17b4}' | '\u{17b5}' // Khmer inherent vowels
                | '\u{180b}'..='\u{180f}' // Mongolian selectors and vowel separator
                | '\u{200b}'..='\u{200f}' // zero-width characters, direction marks
                | '\u{2028}'..='\u{202e}' // line and paragraph separators, direction overrides
                | '\u{2060}'..='\u{206f}' // word joiner, invisible operators, direction isolates
                | '\u{fe00}'..='\u{fe0e}' // variation selectors, except that for emoji
                | '\u{feff}' // zero-width no-break space
                | '\u{fff0}'..='\u{fffb}' // unassigned, interlinear annotation
                | '\u{13430}'..='\u{1343f}' // hieroglyph format controls
                | '\u{1bca0}'..='\u{1bca3}' // shorthand format controls
                | '\u{1d173}'..='\u{1d17a}' // musical format controls
                | '\u{e0000}'..='\u{e0fff}' // tags, more variation selectors
        )
}

/// The same JSON value on one line, with its hidden characters written as JSON escapes.
pub fn visible_json(json: &str) -> String {
    let mut visible = String::with_capacity(json.len());
    // Valid JSON has these three only between tokens.
    for c in json.chars().filter(|c| !matches!(c, '\n' | '\r' | '\t')) {
        if is_hidden(c) {
            visible.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            visible.push(c);
        }
    }
    visible
}

/// `text` on one line, with its hidden characters written as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hidden) {
        return text.into();
    }
    let mut visible = String::with_capacity(text.len());
    for c in text.chars() {
        if is_hidden(c) { visible.extend(c.escape_default()) } else { visible.push(c) }
    }
    visible.into()
}

/// A JSON number such as `1.0` or `1e2` in plain digits. JSON Schema takes those for integers, and
/// few parsers of text do.
pub fn as_integer(json: &str) -> Option<String> {
    let (sign, digits) = json.strip_prefix('-').map_or(("", json), |digits| ("-", digits));
    let (mantissa, exponent) = digits.split_once(['e', 'E']).unwrap_or((digits, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let length = whole.len().checked_add_signed(exponent.parse().ok()?).filter(|n| *n <= 40)?;
    let all = format!("{:0<length$}", [whole, fraction].concat());
    let (whole, fraction) = all.split_at_checked(length)?;
    if fraction.bytes().any(|digit| digit != b'0') {
        return None;
    }
    let number = whole.parse::<u128>().ok()?;
    Some(format!("{sign}{number}"))
}

/// `word` as one argument of a POSIX shell.
pub fn shell_word(word: &str) -> String {
    if word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:".contains(c)) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
        format!("{BOM}{text}").encode_utf16().flat_map(unit).collect()
    }

    #[test]
    fn text_reads_the_same_however_it_was_saved() {
        let text = "café \u{1f980}\r\n";
        for bytes in [
            text.into(),
            format!("{BOM}{text}").into(),
            format!("{BOM}{BOM}{text}").into(),
            utf16(text, u16::to_le_bytes),
            utf16(text, u16::to_be_bytes),
            utf16(&format!("{BOM}{text}"), u16::to_le_bytes),
            [utf16(text, u16::to_le_bytes), b"\n".to_vec()].concat(),
        ] {
            assert_eq!(decode(&bytes).unwrap(), text);
        }
        assert_eq!(decode(b"").unwrap(), "");
    }

    #[test]
    fn malformed_bytes_are_refused() {
        let latin1 = ["\u{fffd}\n".as_bytes(), b"caf\xe9\n"].concat();
        assert_eq!(decode(&latin1), Err(DecodeError::Utf8 { line: 2 }));
        assert_eq!(decode(b"\xff\xfea\x00\x00\xd8"), Err(DecodeError::Utf16));
    }

    #[test]
    fn an_excerpt_never_splits_a_character() {
        assert_eq!(excerpt("caféé", 4), "caf… (4 more bytes)");
        assert_eq!(excerpt("café", 5), "café");
    }

    #[test]
    fn escapes_and_line_breaks_become_visible() {
        assert_eq!(printable("a\u{1b}[2J\nb\u{202e}é"), r"a\u{1b}[2J\nb\u{202e}é");
    }
}
