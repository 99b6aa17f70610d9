//! The [value types](super::ValueType) that many tables use. A type that only one table uses is
//! defined beside that table.

mod collections;
mod scalars;

pub use collections::{AnyJson, Deferred, JsonObject, List, NonEmptyList, TableOf};
pub use scalars::{Choice, Count, Name, OneOf, Size, Text, Time, Word};
use serde_json::{Value, json};

pub fn string_schema() -> Value {
    json!({ "type": "string" })
}

/// The schema of a table, widened to take a string in the table's place.
pub fn table_or_string_schema(mut table: Value) -> Value {
    if let Some(keywords) = table.as_object_mut() {
        keywords.insert("type".to_owned(), json!(["object", "string"]));
    }
    table
}
