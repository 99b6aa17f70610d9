//! The JSON Schema of each kind of document, made from the keys that the reader declares.
//!
//! A schema states each key's type, range and default. Rules between keys, such as `burst` needing
//! `rate`, are the reader's alone. The files in `schemas/` are copies for editors, which a test
//! keeps equal to these.

use serde_json::{Value, json};

use crate::DocumentKind;
use crate::agents::ContractKeys;
use crate::gateway::GatewayKeys;
use crate::namespace::NamespaceKeys;
use crate::namespace::upstream::UpstreamKeys;
use crate::policies::PolicyKeys;
use crate::reader::Keys;

/// The JSON Schema, in draft 7, of the documents of `kind`. It holds no `$ref`.
pub fn json_schema(kind: DocumentKind) -> Value {
    let mut schema = match kind {
        DocumentKind::Gateway => GatewayKeys::table_schema(),
        DocumentKind::Namespace => NamespaceKeys::table_schema(),
        DocumentKind::Policy => PolicyKeys::table_schema(),
        DocumentKind::Agent => ContractKeys::table_schema(),
    };
    if let Some(keywords) = schema.as_object_mut() {
        keywords.insert("$schema".to_owned(), json!("http://json-schema.org/draft-07/schema#"));
        if kind == DocumentKind::Namespace {
            let sources = UpstreamKeys::declarations().into_iter();
            let one_each = sources.map(|key| json!({ "required": [key.name] }));
            keywords.insert("oneOf".to_owned(), one_each.collect());
        }
    }
    schema
}
