//! `[[output]]`: bounds the results of the calls that it matches.

use serde_json::{Value, json};
use toolgate_policy::{Budget, OutputRule, Overflow, Patterns};

use super::PolicyOrigin;
use super::scope::{PatternList, ScopeKeys, Scoped};
use crate::reader::types::{Choice, Count, OneOf, Size, Word};
use crate::reader::{Field, Flatten, Keys, ValueType, keys};

const MAX_BYTES: usize = 1 << 30;

keys! {
    /// Bounds the results of the calls that it matches.
    pub struct OutputKeys<'a> {
        scope: Flatten<ScopeKeys<'a>>,
        /// Globs over clients' names, or name/version.
        clients: PatternList<'a, Word>,
        /// The most tokens that a result may take.
        max_tokens: Count<1, 1_000_000_000>,
        /// The most bytes of JSON that a result may take, as a number or like "64KiB".
        max_bytes: ByteCount,
        /// What becomes of a larger result.
        overflow: OneOf<Overflow> = Budget::default().overflow,
        /// What becomes of a result that does not fit its output schema.
        schema: OneOf<SchemaMode> = SchemaMode::Warn,
    }
}

pub fn read(keys: OutputKeys<'_>) -> Option<(OutputRule, PolicyOrigin)> {
    let Scoped { id, scope, origin } = Scoped::read(&keys.scope);
    let mut clients = Patterns::default();
    for element in keys.clients.read().into_iter().flatten() {
        if element.read().is_some_and(|pattern| clients.add(&pattern.to_lowercase()).is_err()) {
            let help = r#"`*` matches any text, as in "cline*""#;
            element.field.report("has a pattern that is not a glob", help);
        }
    }
    let max_tokens = keys.max_tokens.read();
    let max_bytes = keys.max_bytes.read();
    // The policy applies the default only where no matching rule sets the key.
    let overflow = keys.overflow.key.read();
    let enforces_schema = keys.schema.read() == SchemaMode::Enforce;
    keys.check_keys();
    let rule =
        OutputRule { id: id?, scope, clients, max_tokens, max_bytes, overflow, enforces_schema };
    Some((rule, origin))
}

/// A number of bytes, bare or with a unit.
pub struct ByteCount;

impl ValueType<'_> for ByteCount {
    type Value = usize;

    fn read(field: Field<'_>) -> Option<usize> {
        if field.value().is_str() { field.read::<Size>() } else { field.count_in(1..=MAX_BYTES) }
    }

    fn schema() -> Value {
        json!({ "type": ["integer", "string"], "minimum": 1, "maximum": MAX_BYTES })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum SchemaMode {
    Warn,
    Enforce,
}

impl Choice for SchemaMode {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![("warn", Self::Warn), ("enforce", Self::Enforce)]
    }
}
