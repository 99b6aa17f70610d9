//! Finds real destruction: in what a tool is, or in the statement or command that it is given.

use super::{Grant, Judge};
use crate::guard::concern::ConcernKind;
use crate::guard::profile::Activity;
use crate::guard::traits::Trait;
use crate::guard::vocabulary::{CODE_KEYS, DESTROYING, OPERATION_KEYS};

impl Judge<'_> {
    pub(super) fn check_destruction(&mut self) {
        if self.profile.has(Trait::Destroys) {
            return self.raise(ConcernKind::Destruction, None, None, Grant::Tool);
        }
        let can_act = match self.profile.activity {
            Activity::Browses => false,
            Activity::Reads => self.arguments.links().next().is_some(),
            _ => true,
        };
        if !can_act || self.profile.denies(Trait::Destroys) {
            return;
        }
        let destructive = self.arguments.texts.iter().find(|text| {
            let is_named =
                OPERATION_KEYS.has(&text.key) && DESTROYING.has(&text.text.to_lowercase());
            is_named || (CODE_KEYS.has(&text.key) && is_destructive_code(&text.text))
        });
        if let Some(text) = destructive {
            self.raise(ConcernKind::Destruction, Some(text.argument), None, Grant::Tool);
        }
    }
}

/// Knows the usual spellings in SQL, a shell and git. It is a net for accidents, and no parser.
fn is_destructive_code(code: &str) -> bool {
    let code = code.to_lowercase();
    let is_separator = |c: char| c.is_whitespace() || ";&|()".contains(c);
    let words = Vec::from_iter(code.split(is_separator).filter(|word| !word.is_empty()));
    words.first() == Some(&"truncate")
        || words.windows(2).any(|pair| match pair {
            ["drop", "table" | "database" | "schema" | "column" | "collection"]
            | ["delete", "from"]
            | ["truncate", "table"]
            | ["reset", "--hard"]
            | ["push", "--force" | "-f"] => true,
            ["rm", options] => options.starts_with('-') && options.contains('r'),
            _ => false,
        })
}
