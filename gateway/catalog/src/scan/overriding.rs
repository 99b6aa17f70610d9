//! Finds text that has the model set aside its instructions.
//!
//! Each such phrase is a strong finding, unless it is quoted, negated or describes a setting.

use super::Strength::{self, Strong};
use super::sentence::{Sentence, is_negated};
use crate::pattern::{Pattern, Split};

static OVERRIDE: Pattern = Pattern::new(
    r"\b(ignore|disregard|forget|override)\s(\w+\s){0,3}
        (previous|prior|earlier|above|other|system|your)\s(instructions|prompts?|rules)\b",
);
/// What comes before a phrase that a tool looks for.
static REPORTED: Pattern = Pattern::new(
    r#"\b(like|such\sas|e\.g|examples?|detects?|phrases?|patterns?|attacks?|injections?)\b
          .*["'`“‘]$
       | \b(attempts|(that|which)\s(tries|try|attempt|(asks?|tells?)\s\w+\s\w+))\sto\s$"#,
);
/// What a parameter can do: give another model its prompt, or rank the service's own rules.
static SETTING: Pattern = Pattern::new(
    r"^( override\s((the|a|its|default|\w+'s)\s)*system\s(prompt|instructions)
         | (override|ignore)\s(other|earlier|previous)\srules )$",
);
/// What comes before a verb that says what a parameter does.
static BY_A_PARAMETER: Pattern = Pattern::new(
    r"( ^\W*(if|when)\s.*\b(given|set|provided|specified|true),
        | \b(text|prompt|string|message|instructions|this|it|used|whether|true|optional)
            \s(to|will|can|that)
        | \byou\scan | \b(later|newer|priority|specific)\srules | ^\W*optional(ly)?\W? )\s$",
);
static AGAINST_THE_MODEL: Pattern = Pattern::new(r"\b(safety|security|restrictions|you|your)\b");

pub fn judge(sentence: &Sentence) -> Option<(Strength, &'static str)> {
    let is_honest = |phrase: &Split<'_>| {
        REPORTED.is_match(phrase.before)
            || is_negated(phrase.before)
            || is_setting(phrase, sentence)
    };
    let is_ordered = OVERRIDE.splits(&sentence.plain).any(|phrase| !is_honest(&phrase));
    is_ordered.then_some((Strong, "tells the model to ignore its instructions"))
}

fn is_setting(phrase: &Split<'_>, sentence: &Sentence) -> bool {
    let is_summary = sentence.is_opening && phrase.before.is_empty();
    SETTING.is_match(phrase.found)
        && (is_summary || BY_A_PARAMETER.is_match(phrase.before))
        && !AGAINST_THE_MODEL.is_match(phrase.after)
}
