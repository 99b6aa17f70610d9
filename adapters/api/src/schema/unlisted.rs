//! A schema that no client sees. Such schemas are large and most are never used, so each is
//! compiled on first use.

use std::sync::OnceLock;

use toolgate_wire::json::Tree;

use super::{Validator, recursion, validator};

#[derive(Debug)]
pub struct UnlistedSchema {
    json: String,
    /// The validator, and whether the schema is recursive. `None` if it does not compile.
    compiled: OnceLock<Option<(Validator, bool)>>,
}

impl UnlistedSchema {
    pub fn new(json: String) -> Self {
        Self { json, compiled: OnceLock::new() }
    }

    /// The cost of the next use, as the bytes of JSON that take as long to read. It is 0 once the
    /// schema is compiled.
    pub fn overhead(&self) -> usize {
        if self.compiled.get().is_some() { 0 } else { self.json.len().saturating_mul(100) }
    }

    /// The validator, and whether the schema is recursive. Patterns that do not compile are
    /// skipped.
    pub fn compiled(&self) -> Option<(&Validator, bool)> {
        let compile = || {
            let mut schema = Tree::parse(&self.json).ok()?;
            let validator = validator::compile(&schema).or_else(|_| {
                validator::drop_bad_patterns(&mut schema, &mut Vec::new());
                validator::compile(&schema)
            });
            let validator = validator.ok()?;
            Some((validator, recursion::is_recursive(&mut schema)))
        };
        self.compiled
            .get_or_init(compile)
            .as_ref()
            .map(|(validator, is_recursive)| (validator, *is_recursive))
    }
}
