//! YAML, read into the tree that TOML gives, so that both get the same checks and the same messages.

use std::ops::Range;

use granit_parser::{Event, Parser, ScalarStyle};
use toml::Spanned;
use toml::de::{DeArray, DeString, DeTable, DeValue};

/// TOML has no null. No file's text can be this, as YAML forbids the character.
pub const NULL: &str = "\0null";
const MAX_DEPTH: usize = 64;

pub type Mistake = (String, Range<usize>);

/// A mapping or a sequence that has not ended.
struct Open<'a> {
    value: DeValue<'a>,
    start: usize,
    key: Option<Spanned<DeString<'a>>>,
}

pub fn parse(text: &str) -> Result<DeTable<'_>, Mistake> {
    let (mut open, mut document) = (Vec::<Open<'_>>::new(), None);
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let at = error.marker().byte_offset().unwrap_or_default();
            (error.info().to_string(), at..at)
        })?;
        let mut span = span.byte_range().unwrap_or_default();
        let mut begin = |value| {
            open.push(Open { value, start: span.start, key: None });
            if open.len() > MAX_DEPTH {
                Err((format!("it is nested more than {MAX_DEPTH} deep"), span.clone()))
            } else {
                Ok(None)
            }
        };
        let value = match event {
            Event::MappingStart { .. } => begin(DeValue::Table(DeTable::new()))?,
            Event::SequenceStart { .. } => begin(DeValue::Array(DeArray::new()))?,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => open.pop().map(|ended| {
                span = ended.start..ended.start + 1;
                ended.value
            }),
            Event::Scalar { value, style, tag, .. } => {
                let is_key = open
                    .last()
                    .is_some_and(|parent| parent.value.is_table() && parent.key.is_none());
                let is_plain =
                    matches!(style, ScalarStyle::Plain { .. }) && tag.is_none() && !is_key;
                Some(
                    text.get(span.clone())
                        .filter(|_| is_plain)
                        .and_then(|own| {
                            plain(if value.is_empty() || value == "~" { "" } else { own })
                        })
                        .unwrap_or(DeValue::String(value.into_owned().into())),
                )
            }
            Event::Alias { .. } => {
                return Err((
                    "aliases are not read; write the value out, or put a `*` in quotes".into(),
                    span,
                ));
            }
            _ => None,
        };
        match (value, open.last_mut()) {
            (Some(value), Some(parent)) => parent.add(value, span)?,
            (Some(DeValue::Table(table)), None) if document.is_none() => document = Some(table),
            (Some(other), None) if other.as_str() != Some(NULL) => {
                return Err(("the file must be one mapping of keys".into(), span));
            }
            _ => {}
        }
    }
    Ok(document.unwrap_or_default())
}

impl<'a> Open<'a> {
    fn add(&mut self, value: DeValue<'a>, span: Range<usize>) -> Result<(), Mistake> {
        match (&mut self.value, self.key.take(), value) {
            (DeValue::Array(array), _, value) => array.push(Spanned::new(span, value)),
            (DeValue::Table(table), Some(key), value) => {
                drop(table.insert(key, Spanned::new(span, value)))
            }
            (DeValue::Table(table), None, DeValue::String(key)) if table.contains_key(&*key) => {
                return Err((format!("the key `{key}` is given twice"), span));
            }
            (_, _, DeValue::String(key)) => self.key = Some(Spanned::new(span, key)),
            _ => return Err(("a key must be text".into(), span)),
        }
        Ok(())
    }
}

/// By YAML 1.2, so `no` is a string. `None` for a string.
fn plain(text: &str) -> Option<DeValue<'_>> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(DeValue::String(NULL.into())),
        "true" | "True" | "TRUE" => Some(DeValue::Boolean(true)),
        "false" | "False" | "FALSE" => Some(DeValue::Boolean(false)),
        _ => {
            text.parse::<serde_json::Number>().ok()?;
            Some(DeValue::parse(text).ok()?.into_inner())
        }
    }
}
