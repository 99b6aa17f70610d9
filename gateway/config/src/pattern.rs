//! An upstream's name for a tool, or a glob over such names.

use globset::{Glob, GlobMatcher};

use crate::field::Field;
use crate::{Diagnostic, Place};

#[derive(Debug)]
pub struct NamePattern {
    pub text: String,
    pub place: Place,
    glob: Option<GlobMatcher>,
}

impl NamePattern {
    pub(crate) fn of_key(field: Field<'_>) -> Option<Self> {
        Self::new(field, field.key.trim(), field.key_place())
    }

    pub(crate) fn list(field: Field<'_>) -> Vec<Self> {
        let read = |element: Field<'_>| match element.word()? {
            word if word.starts_with('!') => element.reject(
                "takes no `!`",
                "list exceptions under the other of `include` and `exclude`",
            ),
            word => Self::new(element, &word, element.place()),
        };
        field.list().into_iter().filter_map(read).collect()
    }

    pub(crate) fn of_value(field: Field<'_>) -> Option<Self> {
        match field.word()? {
            word if word.starts_with('!') => {
                field.reject("takes no `!`", "list only the tools that are meant")
            }
            word => Self::new(field, &word, field.place()),
        }
    }

    fn new(field: Field<'_>, text: &str, place: Place) -> Option<Self> {
        match text.contains(['*', '?', '[', '{']).then(|| Glob::new(text)).transpose() {
            Ok(glob) => Some(Self {
                text: text.to_owned(),
                place,
                glob: glob.map(|glob| glob.compile_matcher()),
            }),
            Err(error) => {
                let problem = Diagnostic::error(format!("this is not a glob: {}", error.kind()));
                field
                    .reader
                    .report(problem.at(&place).help("`*` matches any text, as in \"get_*\""));
                None
            }
        }
    }

    pub fn is_exact(&self) -> bool {
        self.glob.is_none()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.text == name || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }
}
