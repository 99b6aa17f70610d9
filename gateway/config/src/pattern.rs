//! A tool's name, or a glob over such names.

use globset::{Glob, GlobMatcher};
use serde_json::Value;

use crate::reader::types::string_schema;
use crate::reader::{Field, ValueType};
use crate::{Diagnostic, Place};

#[derive(Debug)]
pub struct NamePattern {
    pub text: String,
    pub place: Place,
    /// `None` for an exact name.
    glob: Option<GlobMatcher>,
}

impl NamePattern {
    pub fn is_exact(&self) -> bool {
        self.glob.is_none()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.text == name || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }

    /// The pattern that is `field`'s key, as in `[tools."get_*"]`.
    pub(crate) fn of_key(field: Field<'_>) -> Option<Self> {
        Self::compile(field, field.key.trim(), field.key_place())
    }

    /// Policies negate a pattern with `!`, and these cannot. `help` says what to write instead.
    fn of_value(field: Field<'_>, help: &str) -> Option<Self> {
        let text = field.word()?;
        if text.starts_with('!') {
            return field.reject("takes no `!`", help);
        }
        Self::compile(field, &text, field.place())
    }

    fn compile(field: Field<'_>, text: &str, place: Place) -> Option<Self> {
        let is_glob = text.contains(['*', '?', '[', '{']);
        match is_glob.then(|| Glob::new(text)).transpose() {
            Ok(glob) => {
                let glob = glob.map(|glob| glob.compile_matcher());
                Some(Self { text: text.to_owned(), place, glob })
            }
            Err(error) => {
                let problem = Diagnostic::error(format!("this is not a glob: {}", error.kind()))
                    .help(r#"`*` matches any text, as in "get_*""#);
                field.reader.report(problem.at(&place));
                None
            }
        }
    }
}

impl ValueType<'_> for NamePattern {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        Self::of_value(field, "list only the tools that are meant")
    }

    fn schema() -> Value {
        string_schema()
    }
}

/// An element of a namespace's `include` or `exclude`.
pub struct FilterPattern;

impl ValueType<'_> for FilterPattern {
    type Value = NamePattern;

    fn read(field: Field<'_>) -> Option<NamePattern> {
        NamePattern::of_value(field, "list exceptions under the other of `include` and `exclude`")
    }

    fn schema() -> Value {
        string_schema()
    }
}
