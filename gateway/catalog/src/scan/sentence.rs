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
/// A negation that governs the verb after it, alone or in a list: "never read, copy or".
static NEGATION: Pattern = Pattern::new(
    r"(\b(not|never|cannot|avoid|without|refuses?\sto|no\sneed\sto|instead\sof)|n't)\s
        ((ever|be|need\sto|have\sto|(try|attempt)\sto|use\s(this|it|this\stool)\sto)\s)?
        ((\w+,\s)*\w+,?\sor\s | ((read|open|send|copy|print|log),\s)+)? (\w+\sthe\s)?$",
);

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

/// Whether a verb that follows the words `before` is negated.
pub fn is_negated(before: &str) -> bool {
    NEGATION.is_match(before)
}
