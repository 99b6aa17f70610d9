//! Finds text however JSON's optional escapes, or Base64, have spelt it.

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

/// The parts of `text` that `find` matches as they stand or with those escapes undone, in order.
pub fn find_all(text: &str, find: impl Fn(&str) -> Vec<Range<usize>>) -> Vec<&str> {
    let (plain, mut found) = (Unescaped::new(text), find(text));
    if !plain.shifts.is_empty() {
        found.extend(
            find(&plain.text).into_iter().map(|hit| plain.origin(hit.start)..plain.origin(hit.end)),
        );
    }
    found.sort_by_key(|range| range.start);
    found.dedup();
    found.into_iter().filter_map(|range| text.get(range)).collect()
}

/// The Base64 digits that any encoded text has if it holds `text`, for each of the three places in
/// a group of bytes where `text` can begin. Digits that depend on its neighbours are left off.
pub fn base64_forms(text: &str) -> [String; 3] {
    [0_usize, 1, 2].map(|offset| {
        let shifted = " ".repeat(offset) + text;
        let digits = BASE64_STANDARD_NO_PAD.encode(&shifted);
        let first = (8 * offset).div_ceil(6);
        let end = 8 * shifted.len() / 6;
        digits.get(first..end).unwrap_or_default().to_owned()
    })
}

/// Text with JSON's optional escapes undone: PHP writes `/` as `\/`, and .NET writes `+` as `\u002B`.
#[derive(Default)]
struct Unescaped {
    /// Left empty if there is no such escape.
    text: String,
    /// After each escape: the offset here, and the offset in the original.
    shifts: Vec<(usize, usize)>,
}

impl Unescaped {
    fn new(original: &str) -> Self {
        let (mut plain, mut copied) = (Self::default(), 0);
        for (at, _) in original.match_indices('\\') {
            let code =
                || char::from_u32(u32::from_str_radix(original.get(at + 2..at + 6)?, 16).ok()?);
            let escape = match original.as_bytes().get(at + 1) {
                Some(b'/') => Some(('/', 2)),
                Some(b'u') => code().map(|c| (c, 6)),
                _ => None,
            };
            if let Some(((c, length), before)) = escape.zip(original.get(copied..at)) {
                plain.text.push_str(before);
                plain.text.push(c);
                copied = at + length;
                plain.shifts.push((plain.text.len(), copied));
            }
        }
        plain.text.extend(original.get(copied..).filter(|_| copied > 0));
        plain
    }

    fn origin(&self, offset: usize) -> usize {
        let last = self.shifts.partition_point(|(here, _)| *here <= offset).checked_sub(1);
        last.and_then(|index| self.shifts.get(index))
            .map_or(offset, |(here, there)| there + offset - here)
    }
}
