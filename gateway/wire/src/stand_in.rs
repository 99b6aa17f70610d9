//! Stand-ins: what the gateway puts in place of text that it has redacted or left out.
//!
//! A model that reads a file through the gateway and writes it back would save a stand-in over the
//! user's own text. So each one names the gateway, which no honest file does by chance, and a call
//! that can change something is refused if it [holds](is_in) one.

use std::fmt::Display;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use crate::escapes::{base64_forms, find_all};

/// The stand-in for redacted text.
pub const REDACTED: &str = "[redacted-by-toolgate]";
/// Begins the notice on a result that was shortened.
pub const PREVIEW_NOTICE: &str = "toolgate: this is part of a result";
/// Begins the notice on a page of a stored result.
pub const PAGE_NOTICE: &str = "toolgate: bytes ";
/// Marks the gateway's own form of structured content, which every listed output schema admits.
pub const NOTICE_KEY: &str = "toolgate_notice";
/// Every notice on an altered result says this.
pub const WARNING: &str = "Never write it back";

/// What is left of a stand-in when a model drops or escapes its brackets.
const WORDS: [&str; 2] = ["redacted-by-toolgate", "omitted-by-toolgate"];
/// Beyond this many, a text is binary data, which stand-ins would only make many times longer.
const MAX_UNDECODABLE: usize = 100;

/// The stand-in for something that is left out. `what` describes it, such as `120 bytes`.
pub fn omitted(what: impl Display) -> String {
    format!("[omitted-by-toolgate: {what}]")
}

/// For text that was decoded with errors: a stand-in in place of each replacement character.
pub fn mark_undecodable(text: &str) -> String {
    text.replacen(char::REPLACEMENT_CHARACTER, &omitted("not text"), MAX_UNDECODABLE)
}

/// Whether a result holds a stand-in as the gateway writes it.
pub fn is_in_result(json: &str) -> bool {
    memchr::memmem::find(json.as_bytes(), b"ted-by-toolgate").is_some()
}

/// Whether a caller's text holds a stand-in or a notice, in any letter case, JSON escapes or
/// Base64.
pub fn is_in(text: &str) -> bool {
    static SPELLINGS: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
        let mut spellings = Vec::from(WORDS.map(String::from));
        spellings.push(PREVIEW_NOTICE.to_owned());
        spellings.extend((0..10).map(|digit| format!("{PAGE_NOTICE}{digit}")));
        spellings.extend(WORDS.into_iter().flat_map(base64_forms));
        AhoCorasick::builder().ascii_case_insensitive(true).build(spellings).ok()
    });
    // Building fails only for billions of states. If it did, no text could be shown to be safe.
    let Some(spellings) = &*SPELLINGS else { return true };
    let first_match = |text: &str| Vec::from_iter(spellings.find(text).map(|hit| hit.range()));
    !find_all(text, first_match).is_empty()
        || (has_wrapped_base64(text)
            && spellings.is_match(&text.replace(r"\r", "").replace(r"\n", "")))
}

/// Whether `json` may hold Base64 in lines. PEM wraps at 64 columns and MIME at 76, which can split
/// a stand-in.
fn has_wrapped_base64(json: &str) -> bool {
    let is_full_line = |line: &str| {
        let digits = line.trim_end_matches(r"\r").rsplit('"').next().unwrap_or_default();
        matches!(digits.len(), 64 | 76) && !digits.contains(' ')
    };
    json.split(r"\n").any(is_full_line)
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;

    use super::*;

    #[test]
    fn a_stand_in_is_found_however_it_is_spelt() {
        for stand_in in [REDACTED.to_owned(), omitted("9 bytes")] {
            assert!(is_in_result(&stand_in));
            assert!(is_in(&stand_in.to_uppercase()));
            assert!(is_in(&stand_in.replace('-', "\\u002d")));
            for before in ["", "a", "ab", "abc"] {
                assert!(is_in(&BASE64_STANDARD.encode(format!("{before}{stand_in}!"))));
            }
        }
        for offset in 0..57 {
            let mut wrapped =
                BASE64_STANDARD.encode(format!("{}{REDACTED}{:57}", "x".repeat(offset), ""));
            wrapped.insert_str(76, r"\n");
            assert!(is_in(&format!(r#"{{"data":"{wrapped}"}}"#)), "{offset}");
        }
        assert!(!is_in("[redacted] by toolgate, and omitted; toolgate: bytes are counted"));
    }
}
