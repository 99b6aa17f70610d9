//! One level of a JSON object: its keys decoded, its values left as text.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Cursor, JsonError, Text, push_quoted};

/// Initial capacities, which spare most objects a second allocation.
const USUAL_MEMBERS: usize = 6;
const USUAL_BYTES: usize = 256;

/// The members of a JSON object, in their order, borrowed from its text.
#[derive(Debug, Default)]
pub struct Object<'a> {
    members: Vec<(Cow<'a, str>, &'a str)>,
}

impl<'a> Object<'a> {
    /// Refuses a repeated key, since readers disagree on which of its values counts.
    pub fn parse(text: &'a str) -> Result<Self, JsonError> {
        Self::parse_with_duplicates(text)?.reject_duplicates()
    }

    /// A faster [`parse`](Self::parse), for text that is known to be valid JSON.
    pub fn parse_valid(json: &'a str) -> Result<Self, JsonError> {
        let mut cursor = Cursor::new(json);
        let mut members = Vec::with_capacity(USUAL_MEMBERS);
        if cursor.peek() != Some(b'{') {
            return Err(JsonError::NotAnObject);
        }
        cursor.enter(|cursor, key| {
            members.push((key.unwrap_or_default(), cursor.value()));
        });
        Self { members }.reject_duplicates()
    }

    /// Accepts repeated keys, for a caller that must read a message in order to say why it refuses
    /// it.
    pub fn parse_with_duplicates(text: &'a str) -> Result<Self, JsonError> {
        if text.trim_start().starts_with('{') {
            return Ok(serde_json::from_str(text)?);
        }
        serde_json::from_str::<&RawValue>(text)?;
        Err(JsonError::NotAnObject)
    }

    fn reject_duplicates(self) -> Result<Self, JsonError> {
        match self.duplicate() {
            Some(key) => Err(JsonError::DuplicateKey(key.to_owned())),
            None => Ok(self),
        }
    }

    /// A key that occurs more than once, if any does.
    pub fn duplicate(&self) -> Option<&str> {
        let mut keys = self.members.iter().map(|(key, _)| key.as_ref());
        if self.members.len() > 16 {
            let mut seen = HashSet::new();
            return keys.find(|key| !seen.insert(*key));
        }
        while let Some(key) = keys.next() {
            if keys.clone().any(|later| later == key) {
                return Some(key);
            }
        }
        None
    }

    /// The member's value, as JSON text.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.members.iter().find(|(name, _)| name == key).map(|(_, json)| *json)
    }

    /// Like [`get`](Self::get), but `null` counts as absent.
    pub fn present(&self, key: &str) -> Option<&'a str> {
        self.get(key).filter(|json| *json != "null")
    }

    /// The member's decoded text, if it is a string.
    pub fn string(&self, key: &str) -> Option<Cow<'a, str>> {
        super::as_str(self.get(key)?)
    }

    /// The member's own members, if it is an object with no repeated key.
    pub fn object(&self, key: &str) -> Option<Self> {
        Self::parse(self.get(key)?).ok()
    }

    pub fn members(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.members.iter().map(|(key, json)| (key.as_ref(), *json))
    }

    /// The object as text, with one member's value replaced where it stands.
    pub fn replacing(&self, key: &str, json: &str) -> String {
        let mut out = ObjectWriter::default();
        for (name, value) in self.members() {
            out.raw(name, if name == key { json } else { value });
        }
        out.finish()
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor)
    }
}

struct ObjectVisitor;

impl<'de> Visitor<'de> for ObjectVisitor {
    type Value = Object<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::with_capacity(USUAL_MEMBERS);
        while let Some((key, value)) = map.next_entry::<Text<'de>, &'de RawValue>()? {
            members.push((key.0, value.get()));
        }
        Ok(Object { members })
    }
}

/// Builds a JSON object from members that are JSON text already.
#[derive(Debug, Default, Clone)]
pub struct ObjectWriter {
    /// The object so far, without its closing brace; empty until the first member.
    text: String,
}

impl ObjectWriter {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { text: String::with_capacity(bytes) }
    }

    /// Adds a member whose value is JSON text.
    pub fn raw(&mut self, key: &str, json: &str) -> &mut Self {
        self.key(key).push_str(json);
        self
    }

    /// Adds a member whose value is `text`, as a JSON string.
    pub fn string(&mut self, key: &str, text: &str) -> &mut Self {
        push_quoted(self.key(key), text);
        self
    }

    pub fn extend<'m>(
        &mut self,
        members: impl IntoIterator<Item = (&'m str, &'m str)>,
    ) -> &mut Self {
        members.into_iter().fold(self, |writer, (key, json)| writer.raw(key, json))
    }

    /// Adds all of `other`'s members.
    pub fn append(&mut self, other: &Self) -> &mut Self {
        if let Some(members) = other.text.strip_prefix('{') {
            self.separator().push_str(members);
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Returns the object and leaves the writer empty.
    pub fn finish(&mut self) -> String {
        self.text.push_str(if self.is_empty() { "{}" } else { "}" });
        std::mem::take(&mut self.text)
    }

    fn key(&mut self, key: &str) -> &mut String {
        push_quoted(self.separator(), key);
        self.text.push(':');
        &mut self.text
    }

    fn separator(&mut self) -> &mut String {
        if self.is_empty() {
            self.text.reserve(USUAL_BYTES);
        }
        self.text.push(if self.is_empty() { '{' } else { ',' });
        &mut self.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_a_duplicate_however_it_is_escaped() {
        let error = Object::parse(r#"{"name":1,"n\u0061me":2}"#).unwrap_err();
        assert_eq!(error.to_string(), r#"duplicate key "name""#);
    }

    #[test]
    fn duplicates_are_found_in_large_objects() {
        let members: String = (0..40).map(|n| format!(r#""k{n}":0,"#)).collect();
        assert!(Object::parse(&format!(r#"{{{members}"last":0}}"#)).is_ok());
        assert!(Object::parse(&format!(r#"{{{members}"k7":0}}"#)).is_err());
    }

    #[test]
    fn replacing_keeps_order_and_digits() {
        let object = Object::parse(r#"{"z":1.10,"name":"a","a":1e400}"#).unwrap();
        assert_eq!(object.replacing("name", r#""b""#), r#"{"z":1.10,"name":"b","a":1e400}"#);
    }
}
