//! A schema that no client sees. Such schemas are large and most are never used, so each is
//! compiled when it first is.

use std::sync::OnceLock;

use toolgate_wire::json::Tree;

use super::{Validator, recursion, validator};

#[derive(Debug)]
pub struct UnlistedSchema {
    json: String,
    /// With whether it is recursive.
    compiled: OnceLock<Option<(Validator, bool)>>,
}

impl UnlistedSchema {
    pub fn new(json: String) -> Self {
        Self { json, compiled: OnceLock::new() }
    }

    /// What the next use costs, as the bytes of JSON that take as long to read.
    pub fn overhead(&self) -> usize {
        if self.compiled.get().is_some() { 0 } else { self.json.len().saturating_mul(100) }
    }

    /// With whether it is recursive. Patterns that do not compile are passed over.
    pub fn compiled(&self) -> Option<(&Validator, bool)> {
        let compile = || {
            let mut schema = Tree::parse(&self.json).ok()?;
            let validator =
                validator::compile_skipping_bad_patterns(&mut schema, &mut Vec::new()).ok()?;
            Some((validator, recursion::is_recursive(&mut schema)))
        };
        self.compiled
            .get_or_init(compile)
            .as_ref()
            .map(|(validator, is_recursive)| (validator, *is_recursive))
    }
}
