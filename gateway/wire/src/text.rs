//! Other people's text, made safe to put in a message, a log or a terminal.

use std::borrow::Cow;

/// At most `max_bytes` of `text`, cut between characters, saying how much is missing.
pub fn excerpt(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let kept = (0..=max_bytes).rev().find_map(|end| text.get(..end)).unwrap_or_default();
    format!("{kept}… ({} more bytes)", text.len() - kept.len()).into()
}

/// `text` on one line, with control and direction-changing characters written as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    let hidden =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(hidden) {
        return text.into();
    }
    let mut visible = String::with_capacity(text.len());
    for c in text.chars() {
        if hidden(c) { visible.extend(c.escape_default()) } else { visible.push(c) }
    }
    visible.into()
}

#[cfg(test)]
mod tests {
    use super::*;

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
