//! Reads an event one level at a time, so that a part which nothing needs cannot spoil it.

use std::rc::Rc;

use serde_json::Value;
use toolgate_wire::json::{Object, as_array, as_str_lossy, parse_strict};

use crate::EventError;

#[derive(Clone, Default)]
pub struct Fields<'a>(Rc<Object<'a>>);

impl<'a> Fields<'a> {
    pub fn parse(text: &'a str) -> Result<Self, EventError> {
        Ok(Self(Rc::new(Object::parse(text.trim_start_matches('\u{feff}'))?)))
    }

    /// No fields at all if `text` cannot be read, for an answer that must be given anyway.
    pub fn salvage(text: &'a str) -> Self {
        Self::parse(text).unwrap_or_default()
    }

    /// The field as JSON text, unless it is absent or null.
    pub fn json(&self, key: &str) -> Option<&'a str> {
        self.0.present(key)
    }

    pub fn has(&self, key: &str) -> bool {
        self.json(key).is_some()
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.json(key) == Some("true")
    }

    /// The field's text, if it is a string that is not empty.
    pub fn text(&self, key: &str) -> Option<String> {
        let text = as_str_lossy(self.json(key)?)?;
        (!text.is_empty()).then(|| text.into_owned())
    }

    pub fn required(&self, key: &'static str) -> Result<String, EventError> {
        self.text(key).ok_or(EventError::Missing(key))
    }

    /// The first string of a list.
    pub fn first(&self, key: &str) -> Option<String> {
        Some(as_str_lossy(as_array(self.json(key)?)?.first()?)?.into_owned())
    }

    pub fn object(&self, key: &'static str) -> Result<Self, EventError> {
        Self::parse(self.json(key).ok_or(EventError::Missing(key))?)
    }

    /// A tool's input. It decides what runs, so text with two readings is refused.
    pub fn input(&self, key: &str) -> Result<Value, EventError> {
        Ok(self.json(key).map(parse_strict).transpose()?.unwrap_or(Value::Null))
    }
}

/// The one of `spellings` that a tool's input has. With two, a client might pick the other.
pub fn one_of<'a>(
    input: &'a Value,
    spellings: &[&'static str],
) -> Result<Option<(&'static str, &'a Value)>, EventError> {
    let mut present = spellings
        .iter()
        .filter_map(|key| Some((*key, input.get(key)?)))
        .filter(|(_, value)| !value.is_null());
    let Some((key, value)) = present.next() else { return Ok(None) };
    match present.find(|(_, other)| *other != value) {
        Some((other, _)) => Err(EventError::TwoSpellings(key, other)),
        None => Ok(Some((key, value))),
    }
}

/// A string that a tool's input may have, under one of `spellings`.
pub fn optional<'a>(
    input: &'a Value,
    spellings: &[&'static str],
) -> Result<Option<&'a str>, EventError> {
    let Some((field, value)) = one_of(input, spellings)? else { return Ok(None) };
    value.as_str().map(Some).ok_or(EventError::Input { field, expected: "a string" })
}

/// A string that a tool's input must have. The error names the first of `spellings`.
pub fn string<'a>(input: &'a Value, spellings: &[&'static str]) -> Result<&'a str, EventError> {
    let field = spellings.first().copied().unwrap_or_default();
    optional(input, spellings)?.ok_or(EventError::Input { field, expected: "a string" })
}

/// The elements of a list, or anything else as a list of one.
pub fn listed(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The strings of a list, or one string.
pub fn strings<'a>(value: &'a Value, field: &'static str) -> Result<Vec<&'a str>, EventError> {
    let texts = listed(value).iter().map(Value::as_str).collect::<Option<_>>();
    texts.ok_or(EventError::Input { field, expected: "a list of strings" })
}
