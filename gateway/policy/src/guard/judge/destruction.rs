//! Finds real destruction: in what a tool is, or in the statement or command that it is given.

use super::{Grant, Judge};
use crate::guard::code;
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
        let arguments = self.arguments;
        if let Some(filter) =
            arguments.empty_filter.filter(|_| self.profile.activity == Activity::Changes)
        {
            self.raise(ConcernKind::Destruction, Some(filter), None, Grant::Tool);
        }
        for text in &arguments.texts {
            let grant =
                if OPERATION_KEYS.has(&text.key) && DESTROYING.has(&text.text.to_lowercase()) {
                    Grant::Tool
                } else if CODE_KEYS.has(&text.key) && code::destroys(&text.text) {
                    // Whoever always allows one `rm` has not meant every other.
                    Grant::Command(&text.text)
                } else {
                    continue;
                };
            self.raise(ConcernKind::Destruction, Some(text.argument), None, grant);
        }
    }
}
