//! A regular expression that is compiled when it is first used.

use std::sync::OnceLock;

use regex::{Captures, Match, Regex, RegexBuilder};
use toolgate_wire::text::head;

/// Blanks in its source are for layout. `\b`, `\w` and `\d` are ASCII, which keeps it small, and
/// lets an English phrase be found in text of a script that has no spaces.
pub struct Pattern {
    source: &'static str,
    compiled: OnceLock<Option<Regex>>,
}

impl Pattern {
    pub const fn new(source: &'static str) -> Self {
        Self { source, compiled: OnceLock::new() }
    }

    fn regex(&self) -> Option<&Regex> {
        let compile = || {
            let ascii = [
                (r"\b", r"(?-u:\b)"),
                (r"\w", "[[:word:]]"),
                (r"\W", "[[:^word:]]"),
                (r"\d", "[[:digit:]]"),
                (r"\D", "[[:^digit:]]"),
            ];
            let source = ascii
                .iter()
                .fold(self.source.to_owned(), |source, (class, own)| source.replace(class, own));
            let regex = RegexBuilder::new(&source).ignore_whitespace(true).build();
            // The source is a constant, so the first test that uses it shows a mistake.
            debug_assert!(regex.is_ok(), "{regex:?}");
            regex.ok()
        };
        self.compiled.get_or_init(compile).as_ref()
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text))
    }

    pub fn find<'t>(&self, text: &'t str) -> Option<Match<'t>> {
        self.regex()?.find(text)
    }

    /// Each match, with the text on either side of it.
    pub fn splits<'t>(&'t self, text: &'t str) -> impl Iterator<Item = Split<'t>> {
        let matches = self.regex().into_iter().flat_map(move |regex| regex.find_iter(text));
        matches.filter_map(move |found| {
            let far = head(text, found.start().saturating_sub(REACH)).len();
            let before = text.get(far..found.start())?;
            let after = head(text.get(found.end()..)?, REACH);
            Some(Split { before, found: found.as_str(), after })
        })
    }

    pub fn captures<'t>(&'t self, text: &'t str) -> impl Iterator<Item = Captures<'t>> {
        self.regex().into_iter().flat_map(move |regex| regex.captures_iter(text))
    }
}

/// How many bytes on either side of a match a [`Split`] has. The bound keeps the work on a text
/// with many matches in proportion to its length.
const REACH: usize = 200;

pub struct Split<'t> {
    pub before: &'t str,
    pub found: &'t str,
    pub after: &'t str,
}
