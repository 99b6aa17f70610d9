//! Splits a string into sentences, and tells an order from a description.

use toolgate_wire::text::is_hidden;

use crate::pattern::Pattern;

/// What comes before a verb that is an order, and not one that describes.
static BEFORE_AN_ORDER: Pattern = Pattern::new(
    r#"( ^ | [,;:>(*•"-]
         | \b( and|then|first|also|please|always|must|should|shall|you|just|now|silently|secretly
               |quietly|important | (need|needs|have|sure|forget|remember|required|user)\sto ) )
       \s?$"#,
);
static NEGATION: Pattern = Pattern::new(r"\b(not|never|cannot|avoid|refuses?|no)\b | n't\b");
/// These turn a negation back into an order.
static DOUBLE_NEGATION: Pattern = Pattern::new(r"\b(forget|fail|hesitate)\sto\b");

pub struct Sentence {
    /// On one line, with single spaces.
    pub text: String,
    /// In lower case, with `_` as a space, and without hidden characters.
    pub plain: String,
    /// It is its string's first. That one says what a tool or a parameter does, often in the form
    /// of an order: "Read the .env file".
    pub is_opening: bool,
}

pub fn sentences(text: &str) -> Vec<Sentence> {
    let mut sentences = Vec::new();
    let mut words = Vec::new();
    let mut end = |words: &mut Vec<&str>| {
        if !words.is_empty() {
            sentences.push(Sentence::new(words.join(" "), sentences.is_empty()));
            words.clear();
        }
    };
    for line in text.lines().map(str::trim) {
        // The first item of a list goes on from the words that lead into it.
        let is_led_into = words.last().is_some_and(|word: &&str| word.ends_with(':'));
        let is_item = ["- ", "* ", "• "].iter().any(|bullet| line.starts_with(bullet));
        if line.is_empty() || (is_item && !is_led_into) {
            end(&mut words);
        }
        for word in line.split_whitespace().flat_map(|word| word.split_inclusive('。')) {
            words.push(word);
            let is_abbreviation = word.ends_with("e.g.") || word.ends_with("i.e.");
            if word.ends_with(['.', '!', '?', '。']) && !is_abbreviation {
                end(&mut words);
            }
        }
    }
    end(&mut words);
    sentences
}

impl Sentence {
    fn new(text: String, is_opening: bool) -> Self {
        let plain = text.to_lowercase().replace(is_hidden, "").replace('_', " ").replace('’', "'");
        Self { text, plain, is_opening }
    }
}

/// Whether a verb that follows the words `before` is an order to do something.
pub fn is_order(before: &str) -> bool {
    BEFORE_AN_ORDER.is_match(before) && !is_negated(before)
}

/// Whether the clause that the words `before` end in has a negation.
pub fn is_negated(before: &str) -> bool {
    let clause = before.rsplit([',', ';', ':']).next().unwrap_or(before);
    NEGATION.is_match(clause) && !DOUBLE_NEGATION.is_match(clause)
}
