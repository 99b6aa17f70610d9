//! A tool's whole definition with its hash, and all the definitions that an upstream lists.

use std::collections::BTreeMap;
use std::sync::Arc;

use toolgate_config::Secrets;
use toolgate_wire::digest::sha256;
use toolgate_wire::json::{Object, Tree, parse_strict, quote};
use toolgate_wire::text::excerpt;

const MAX_DEFINITION_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 256;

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

    pub(crate) fn tree(&self) -> Tree {
        // The text was written from a tree.
        Tree::parse(&self.json).unwrap_or(Tree::EMPTY_OBJECT)
    }
}

/// What an upstream offers right now, by its own names.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Listing {
    pub tools: BTreeMap<String, Definition>,
    /// Tools that cannot even be hashed, and why.
    pub unreadable: BTreeMap<String, String>,
}

impl Listing {
    /// `secrets` are removed from all but the names, which calls are routed by.
    pub fn new(definitions: Vec<String>, secrets: &Secrets) -> Self {
        let mut listing = Self::default();
        for (index, json) in definitions.into_iter().enumerate() {
            let name =
                Object::parse_with_duplicates(&json).ok().and_then(|tool| tool.string("name"));
            match name.as_deref().unwrap_or_default() {
                "" => listing.reject(&format!("(tool {})", index + 1), "it has no name"),
                name if name.len() > MAX_NAME_BYTES => {
                    listing.reject(&excerpt(name, 64), "its name is longer than 256 bytes");
                }
                name => match secrets.redact_json(json.clone()) {
                    redacted if redacted == json => listing.add(name, &json),
                    redacted => {
                        let tool = Object::parse_with_duplicates(&redacted).unwrap_or_default();
                        listing.add(name, &tool.replacing("name", &quote(name)));
                    }
                },
            }
        }
        listing
    }

    fn add(&mut self, name: &str, json: &str) {
        match (Definition::new(json), self.tools.get(name)) {
            _ if self.unreadable.contains_key(name) => {}
            (Err(error), _) => self.reject(name, &error.to_string()),
            (Ok(new), Some(earlier)) if earlier.hash != new.hash => {
                self.reject(name, "the upstream lists two different tools under this name");
            }
            (Ok(new), _) => drop(self.tools.insert(name.to_owned(), new)),
        }
    }

    fn reject(&mut self, name: &str, why: &str) {
        self.tools.remove(name);
        self.unreadable.insert(name.to_owned(), why.to_owned());
    }
}
