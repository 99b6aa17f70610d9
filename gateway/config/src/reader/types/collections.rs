//! Lists, tables whose keys are the user's to choose, and free-form JSON.
//!
//! An element that is wrong is reported and left out, and the others are still read.

use std::marker::PhantomData;

use serde_json::{Value, json};

use crate::reader::{DefaultValue, Field, ValueType};

/// An array of `T`. A lone string stands for an array of one.
pub struct List<T, const MAY_BE_EMPTY: bool = true>(PhantomData<T>);

/// A [`List`] for a key on which `[]` could be taken to mean either all or none.
pub type NonEmptyList<T> = List<T, false>;

impl<'a, T: ValueType<'a>, const MAY_BE_EMPTY: bool> ValueType<'a> for List<T, MAY_BE_EMPTY> {
    type Value = Vec<T::Value>;

    /// A value that is no list reads as an empty one, so that the key still counts as given.
    fn read(field: Field<'a>) -> Option<Self::Value> {
        let elements = if field.value().is_str() {
            Some(vec![field])
        } else {
            field.elements(r#"["a", "b"]"#)
        };
        if !MAY_BE_EMPTY && elements.as_ref().is_some_and(Vec::is_empty) {
            field.report("is empty, which could mean all or none", "list some, or remove the key");
        }
        Some(elements.into_iter().flatten().filter_map(T::read).collect())
    }

    fn schema() -> Value {
        let items = T::schema();
        let takes_string = match items.get("type") {
            Some(Value::Array(types)) => types.contains(&json!("string")),
            only => only == Some(&json!("string")),
        };
        let types = if takes_string { json!(["array", "string"]) } else { json!("array") };
        let mut keywords = serde_json::Map::from_iter([("type".to_owned(), types)]);
        if !MAY_BE_EMPTY {
            keywords.insert("minItems".to_owned(), json!(1));
        }
        // What is said of an element also describes the lone string.
        if takes_string && let Some(description) = items.get("description") {
            keywords.insert("description".to_owned(), description.clone());
        }
        keywords.insert("items".to_owned(), items);
        keywords.into()
    }
}

impl<'a, T: DefaultValue<'a>, const MAY_BE_EMPTY: bool> DefaultValue<'a> for List<T, MAY_BE_EMPTY> {
    fn written(value: Self::Value) -> Value {
        value.into_iter().map(T::written).collect()
    }
}

/// A table of `T`, under keys that are the user's to choose.
pub struct TableOf<T>(PhantomData<T>);

impl<'a, T: ValueType<'a>> ValueType<'a> for TableOf<T> {
    type Value = Vec<Deferred<'a, T>>;

    fn read(field: Field<'a>) -> Option<Self::Value> {
        Some(field.table()?.fields().map(Deferred::new).collect())
    }

    fn schema() -> Value {
        json!({ "type": "object", "additionalProperties": T::schema() })
    }
}

/// An element or entry that has yet to be read as a `T`, for a reader that needs its key or place.
pub struct Deferred<'a, T> {
    pub field: Field<'a>,
    value_type: PhantomData<T>,
}

impl<'a, T: ValueType<'a>> Deferred<'a, T> {
    pub fn new(field: Field<'a>) -> Self {
        Self { field, value_type: PhantomData }
    }

    pub fn read(&self) -> Option<T::Value> {
        T::read(self.field)
    }
}

impl<'a, T: ValueType<'a>> ValueType<'a> for Deferred<'a, T> {
    type Value = Self;

    fn read(field: Field<'a>) -> Option<Self> {
        Some(Self::new(field))
    }

    fn schema() -> Value {
        T::schema()
    }
}

/// Any value, as JSON.
pub struct AnyJson;

impl ValueType<'_> for AnyJson {
    type Value = Value;

    fn read(field: Field<'_>) -> Option<Value> {
        field.json()
    }

    fn schema() -> Value {
        json!({})
    }
}

/// Any table, as a JSON object.
pub struct JsonObject;

impl ValueType<'_> for JsonObject {
    type Value = Value;

    fn read(field: Field<'_>) -> Option<Value> {
        field.table()?;
        field.json()
    }

    fn schema() -> Value {
        json!({ "type": "object" })
    }
}
