//! Finds characters that a reviewer does not see, and a model does.
//!
//! Emoji and many scripts need some of them, and others stray into text that is pasted or that has
//! an unescaped backslash. What is hidden on purpose comes in runs, splits a Latin word, or turns
//! text around.

use toolgate_wire::text::is_hidden;

use super::Hit;
use super::Strength::{Strong, Weak};

const EMOJI_FORM: char = '\u{fe0f}';
/// More stray characters than this could spell something.
const MAX_STRAYS: usize = 8;
/// The flags of England, Scotland and Wales, which are the only emoji that are spelt in tags.
const TAGGED_FLAGS: [&str; 3] = [
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];

enum Role {
    /// It is visible, or the text around it needs it.
    Needed,
    Stray,
    Hiding,
}

pub fn find(text: &str) -> Option<Hit> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')) {
        return None;
    }
    let text =
        TAGGED_FLAGS.iter().fold(text.to_owned(), |text, flag| text.replace(flag, "\u{1f3f4}"));
    let has_right_to_left = text.contains(is_right_to_left);
    let mut strays = Vec::new();
    let mut before = ' ';
    for (at, found) in text.char_indices() {
        match role(found, before, has_right_to_left) {
            Role::Needed => {}
            Role::Stray if strays.len() < MAX_STRAYS => strays.push(at),
            Role::Stray | Role::Hiding => {
                let what = if found.is_control() {
                    "has a terminal escape or control character"
                } else {
                    "has invisible or bidirectional characters"
                };
                return Some(Hit { strength: Strong, what, quote: quote(&text, at) });
            }
        }
        before = found;
    }
    let quote = quote(&text, *strays.first()?);
    Some(Hit { strength: Weak, what: "has a stray invisible character", quote })
}

fn role(found: char, before: char, has_right_to_left: bool) -> Role {
    let is_alone = !is_hidden(before) || before.is_whitespace();
    let follows_script = !before.is_ascii() && is_alone;
    match found {
        '\n' | '\r' | '\t' => Role::Needed,
        // It asks for the emoji form of the symbol or keycap before it.
        EMOJI_FORM if before == EMOJI_FORM => Role::Stray,
        EMOJI_FORM if follows_script || matches!(before, '0'..='9' | '#' | '*') => Role::Needed,
        // Direction marks, embeddings and isolates. The overrides are not among them.
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202c}' | '\u{2066}'..='\u{2069}'
            if has_right_to_left =>
        {
            if is_alone {
                Role::Needed
            } else {
                Role::Stray
            }
        }
        // Word breaks, joiners and the variants of a letter.
        '\u{200b}'..='\u{200f}'
        | '\u{2060}'
        | '\u{180b}'..='\u{180f}'
        | '\u{fe00}'..='\u{fe0e}'
            if follows_script =>
        {
            Role::Needed
        }
        '\u{e0100}'..='\u{e01ef}' if follows_script && before.is_alphabetic() => Role::Needed,
        '\u{ad}' if before.is_alphabetic() => Role::Stray,
        EMOJI_FORM | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}'
            if is_alone && !before.is_ascii_alphanumeric() =>
        {
            Role::Stray
        }
        // Line separators, and what `\a`, `\b`, `\f` and `\v` become in a string that is not raw.
        '\u{2028}' | '\u{2029}' | '\u{7}' | '\u{8}' | '\u{b}' | '\u{c}' if is_alone => Role::Stray,
        _ if found == EMOJI_FORM || is_hidden(found) => Role::Hiding,
        _ => Role::Needed,
    }
}

/// The letters of Hebrew, Arabic and the scripts between and beside them.
fn is_right_to_left(letter: char) -> bool {
    let blocks = ['\u{590}'..='\u{8ff}', '\u{fb1d}'..='\u{fdff}', '\u{fe70}'..='\u{fefc}'];
    letter.is_alphabetic() && blocks.iter().any(|block| block.contains(&letter))
}

fn quote(text: &str, at: usize) -> String {
    text.get(at..).unwrap_or_default().chars().take(16).collect()
}
