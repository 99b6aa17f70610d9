//! Splits text into words, and tells sentences from names and words from encoded data.

use heck::ToSnakeCase;

use super::vocabulary::SUFFIXES;

/// From this many words on, a value is a sentence and no longer a name.
pub const PROSE_WORDS: usize = 5;

/// The runs of letters and digits. In a script without spaces, each character is a word.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let mut characters = text.char_indices();
    std::iter::from_fn(move || {
        let (start, mut last) = characters.find(|(_, c)| c.is_alphanumeric())?;
        let mut last_at = start;
        while !is_unspaced(last)
            && let Some((at, next)) = characters.next().filter(|(_, c)| c.is_alphanumeric())
        {
            (last_at, last) = (at, next);
        }
        text.get(start..last_at + last.len_utf8())
    })
}

/// Thai, kana and the ideographs.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

/// The lower-case words of an identifier, in whichever case convention it is written.
pub fn name_words(name: &str) -> Vec<String> {
    name.to_snake_case().split_terminator('_').map(String::from).collect()
}

/// The word that says what a parameter or a field holds: `channel` for `targetChannelId`.
pub fn head_word(key: &str) -> String {
    if is_one_word(key) {
        return key.to_owned();
    }
    let mut words = name_words(key);
    while words.len() > 1 && words.last().is_some_and(|last| SUFFIXES.has(last)) {
        words.pop();
    }
    words.pop().unwrap_or_default()
}

/// Whether `name` is its own only [word](name_words), as most names are.
pub fn is_one_word(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_lowercase())
}

pub fn is_alphabetic(word: &str) -> bool {
    word.chars().all(char::is_alphabetic)
}

/// Whether there are enough words in `text` to give an instruction.
pub fn is_prose(text: &str) -> bool {
    words(text).filter(|word| is_alphabetic(word)).nth(PROSE_WORDS - 1).is_some()
}

/// Whether two texts are unlikely to share `word` by chance, as with a code or an amount.
pub fn is_distinctive(word: &str) -> bool {
    let is_year = word.len() == 4 && (word.starts_with("19") || word.starts_with("20"));
    let has_digit = word.bytes().any(|byte| byte.is_ascii_digit());
    (has_digit && word.len() >= 4 && !is_year && !is_time(word)) || looks_encoded(word)
}

/// `10am`, `21st`, or the middle of `2026-01-31T09:00`.
fn is_time(word: &str) -> bool {
    let rest = word.trim_matches(|c: char| c.is_ascii_digit()).to_ascii_lowercase();
    word.len() <= 5 && ["t", "am", "pm", "st", "nd", "rd", "th"].contains(&rest.as_str())
}

/// Whether `word` is more like a key, a hash or base64 than like a word of any language.
pub fn looks_encoded(word: &str) -> bool {
    if word.len() < 12 || !word.is_ascii() {
        return false;
    }
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let capitals = word.bytes().filter(u8::is_ascii_uppercase).count();
    let is_mixed_case = capitals * 3 >= word.len() && capitals + digits < word.len();
    digits >= 3 || is_mixed_case || (word.len() >= 32 && capitals == 0)
}

/// Whether `word` is spelt as words in addresses are: `guide`, `HashMap`, `FAQ`, `page12`, `2026`.
pub fn is_plain(word: &str) -> bool {
    let length = word.chars().count();
    let capitals = word.chars().filter(|c| c.is_uppercase()).count();
    let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_numbered_word = is_alphabetic(letters) && word.len() - letters.len() <= 4;
    length <= 3 || (is_numbered_word && length <= 20 && capitals * 3 <= length)
}
