//! Finds text that is disguised by JSON's optional escapes or by Base64.

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

/// The slices of `text` that `find` matches, as written or with optional escapes undone, in order.
pub fn find_all(text: &str, find: impl Fn(&str) -> Vec<Range<usize>>) -> Vec<&str> {
    let mut found = find(text);
    let unescaped = UnescapedText::new(text);
    if !unescaped.shifts.is_empty() {
        found.extend(
            find(&unescaped.text).into_iter().map(|hit| {
                unescaped.original_offset(hit.start)..unescaped.original_offset(hit.end)
            }),
        );
    }
    found.sort_by_key(|range| range.start);
    found.dedup();
    found.into_iter().filter_map(|range| text.get(range)).collect()
}

/// The three ways in which `text` can appear within Base64, one for each position in a group of
/// three bytes where it can begin. Digits that depend on the bytes around it are left off.
pub fn base64_forms(text: &str) -> [String; 3] {
    [0_usize, 1, 2].map(|offset| {
        let shifted = " ".repeat(offset) + text;
        let digits = BASE64_STANDARD_NO_PAD.encode(&shifted);
        let first = (8 * offset).div_ceil(6);
        let end = 8 * shifted.len() / 6;
        digits.get(first..end).unwrap_or_default().to_owned()
    })
}

/// Text with JSON's optional escapes undone: PHP writes `/` as `\/`, and .NET writes `+` as
/// `\u002B`.
#[derive(Default)]
struct UnescapedText {
    /// Left empty if the original has no such escape.
    text: String,
    /// One for each escape, in order.
    shifts: Vec<Shift>,
}

/// The position just after an escape, in both texts.
struct Shift {
    unescaped: usize,
    original: usize,
}

impl UnescapedText {
    fn new(original: &str) -> Self {
        let mut text = String::new();
        let mut shifts = Vec::new();
        let mut copied = 0;
        for (at, _) in original.match_indices('\\') {
            let Some((character, length)) = optional_escape_at(original, at) else { continue };
            let Some(before) = original.get(copied..at) else { continue };
            text.push_str(before);
            text.push(character);
            copied = at + length;
            shifts.push(Shift { unescaped: text.len(), original: copied });
        }
        if copied > 0 {
            text.extend(original.get(copied..));
        }
        Self { text, shifts }
    }

    fn original_offset(&self, offset: usize) -> usize {
        let last = self.shifts.partition_point(|shift| shift.unescaped <= offset).checked_sub(1);
        match last.and_then(|index| self.shifts.get(index)) {
            Some(shift) => shift.original + offset - shift.unescaped,
            None => offset,
        }
    }
}

/// The character that the escape at `at` stands for, and the escape's length.
fn optional_escape_at(text: &str, at: usize) -> Option<(char, usize)> {
    match text.as_bytes().get(at + 1)? {
        b'/' => Some(('/', 2)),
        b'u' => {
            let code = u32::from_str_radix(text.get(at + 2..at + 6)?, 16).ok()?;
            Some((char::from_u32(code)?, 6))
        }
        _ => None,
    }
}
