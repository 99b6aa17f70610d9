//! The definition of a tool, a prompt or a server's instructions, with its hash.

use std::sync::Arc;

use serde_json::Value;
use toolgate_wire::digest::sha256;
use toolgate_wire::json::{Tree, parse_strict};

const MAX_DEFINITION_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Definition {
    /// Compact JSON, in the upstream's key order and with its digits.
    pub json: Arc<str>,
    /// SHA-256 of the canonical form (RFC 8785), which no reordering of keys changes.
    pub hash: Arc<str>,
}

#[derive(Debug, thiserror::Error)]
pub enum DefinitionError {
    #[error("its definition is larger than 1 MiB")]
    TooLarge,
    #[error("its definition has no single reading as JSON ({0})")]
    Ambiguous(#[from] toolgate_wire::json::JsonError),
}

impl Definition {
    pub fn new(json: &str) -> Result<Self, DefinitionError> {
        let ambiguous = |error: serde_json::Error| DefinitionError::Ambiguous(error.into());
        let value = parse_strict(json).map_err(ambiguous)?;
        let canonical = serde_json_canonicalizer::to_vec(&value).map_err(ambiguous)?;
        if canonical.len() > MAX_DEFINITION_BYTES {
            return Err(DefinitionError::TooLarge);
        }
        Ok(Self { json: Tree::parse(json)?.compact().into(), hash: sha256(&canonical).into() })
    }

    /// The definition as a reviewer compares it: with each number in the one spelling that is
    /// hashed, and with a binding's whole schema parsed.
    pub(crate) fn value(&self) -> Value {
        let canonical = serde_json_canonicalizer::pipe(&self.json).ok();
        let mut value =
            canonical.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
        if let Some(whole) = toolgate_adapter::binding::whole_schema(&mut value)
            && let Some(parsed) = whole.as_str().and_then(|json| serde_json::from_str(json).ok())
        {
            *whole = parsed;
        }
        value
    }

    pub(crate) fn tree(&self) -> Tree {
        // The text was written from a tree.
        Tree::parse(&self.json).unwrap_or(Tree::EMPTY_OBJECT)
    }
}
