//! Two texts as one, with `[-removed-]` and `{+added+}` words marked.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};
use toolgate_wire::text::printable;

/// Past this, the diff is still correct, only coarser.
const TIMEOUT: Duration = Duration::from_millis(500);

/// One line, in which invisible characters are escapes and the texts cannot forge a mark.
pub fn word_diff(old: &str, new: &str) -> String {
    let diff = TextDiff::configure().timeout(TIMEOUT).diff_words(old, new);
    let mut runs: Vec<(ChangeTag, String)> = Vec::new();
    for word in diff.iter_all_changes() {
        match runs.last_mut() {
            Some((tag, text)) if *tag == word.tag() => text.push_str(word.value()),
            _ => runs.push((word.tag(), word.value().to_owned())),
        }
    }
    let mark = |(tag, text): (ChangeTag, String)| {
        let escapes = [
            ("\\", "\\\\"),
            ("[-", "[\\-"),
            ("-]", "-\\]"),
            ("{+", "{\\+"),
            ("+}", "+\\}"),
            ("\u{fe0f}", "\\u{fe0f}"),
        ];
        let text = escapes.iter().fold(text, |text, (plain, escaped)| text.replace(plain, escaped));
        match (tag, printable(&text)) {
            (ChangeTag::Equal, text) => text.into_owned(),
            (ChangeTag::Delete, text) => format!("[-{text}-]"),
            (ChangeTag::Insert, text) => format!("{{+{text}+}}"),
        }
    };
    runs.into_iter().map(mark).collect()
}
