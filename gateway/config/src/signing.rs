//! The secret that the gateway shares with a service, which tells the gateway's requests by it.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use serde_json::Value;

use crate::program::warn_of_bare_variable;
use crate::reader::types::string_schema;
use crate::reader::{Field, ValueType};

/// Standard Webhooks writes a key as this, followed by base64.
const ENCODED_PREFIX: &str = "whsec_";

#[derive(Clone, PartialEq, Eq)]
pub struct SigningSecret(Vec<u8>);

impl SigningSecret {
    pub fn key(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for SigningSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SigningSecret(..)")
    }
}

impl ValueType<'_> for SigningSecret {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        let text = field.word()?;
        warn_of_bare_variable(field, &text);
        field.reader.keep_secret(&text);
        let Some(encoded) = text.strip_prefix(ENCODED_PREFIX) else {
            return Some(Self(text.into_bytes()));
        };
        match STANDARD_PAD_INDIFFERENT.decode(encoded) {
            Ok(key) if !key.is_empty() => Some(Self(key)),
            _ => field.reject(
                "has no base64 after `whsec_`",
                "make one with: echo whsec_$(openssl rand -base64 32)",
            ),
        }
    }

    fn schema() -> Value {
        string_schema()
    }
}
