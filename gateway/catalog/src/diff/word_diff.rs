//! Two texts as one, with `[-removed-]` and `{+added+}` words marked.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};
use toolgate_wire::text::printable;

/// Past this, the diff is still correct, only coarser.
const TIMEOUT: Duration = Duration::from_millis(500);

/// One line, in which invisible characters are escapes and the texts cannot forge a mark.
pub fn word_diff(old: &str, new: &str) -> String {
    let diff = TextDiff::configure().timeout(TIMEOUT).diff_words(old, new);
    let words = Vec::from_iter(diff.iter_all_changes().map(|word| (word.tag(), word.value())));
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
    into_runs(&words).into_iter().map(mark).collect()
}

/// Joins the words of a rewritten phrase into one removal and one addition. Otherwise the spaces
/// that both texts have would break it up, and neither text could be read.
fn into_runs(words: &[(ChangeTag, &str)]) -> Vec<(ChangeTag, String)> {
    let is_change = |index: Option<usize>| {
        index.and_then(|index| words.get(index)).is_some_and(|(tag, _)| *tag != ChangeTag::Equal)
    };
    let mut runs = Vec::new();
    let [mut equal, mut removed, mut added] = [(); 3].map(|()| String::new());
    let mut end_run = |tag, text: &mut String| {
        if !text.is_empty() {
            runs.push((tag, std::mem::take(text)));
        }
    };
    for (index, &(tag, word)) in words.iter().enumerate() {
        let is_within_change =
            word.trim().is_empty() && is_change(index.checked_sub(1)) && is_change(Some(index + 1));
        if tag == ChangeTag::Equal && !is_within_change {
            end_run(ChangeTag::Delete, &mut removed);
            end_run(ChangeTag::Insert, &mut added);
            equal.push_str(word);
            continue;
        }
        end_run(ChangeTag::Equal, &mut equal);
        if tag != ChangeTag::Insert {
            removed.push_str(word);
        }
        if tag != ChangeTag::Delete {
            added.push_str(word);
        }
    }
    end_run(ChangeTag::Equal, &mut equal);
    end_run(ChangeTag::Delete, &mut removed);
    end_run(ChangeTag::Insert, &mut added);
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rewritten_phrase_is_one_removal_and_one_addition() {
        let diff = word_diff("It does as told. Twice.", "It keeps a short note. Twice.");
        assert_eq!(diff, "It [-does as told.-]{+keeps a short note.+} Twice.");
    }
}
