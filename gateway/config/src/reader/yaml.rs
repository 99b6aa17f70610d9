//! YAML, parsed into the tree that TOML gives, so that both get the same checks and messages.

use std::ops::Range;

use granit_parser::{Event, Parser, ScalarStyle};
use toml::Spanned;
use toml::de::{DeArray, DeString, DeTable, DeValue};

/// The string that stands for null, which TOML's tree lacks. YAML forbids its first character.
pub const NULL: &str = "\0null";
const MAX_DEPTH: usize = 64;

pub struct YamlError {
    pub kind: YamlErrorKind,
    pub span: Range<usize>,
}

#[derive(Debug, thiserror::Error)]
pub enum YamlErrorKind {
    /// The parser's own message.
    #[error("{0}")]
    Syntax(String),
    #[error("it is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("aliases are not read; write the value out, or put a `*` in quotes")]
    Alias,
    #[error("the file must be one mapping of keys")]
    NotOneMapping,
    #[error("the key `{0}` is given twice")]
    DuplicateKey(String),
    #[error("a key must be text")]
    KeyNotText,
}

impl YamlErrorKind {
    fn at(self, span: Range<usize>) -> YamlError {
        YamlError { kind: self, span }
    }
}

/// A mapping or a sequence whose end has not been reached.
struct OpenCollection<'a> {
    value: DeValue<'a>,
    start: usize,
    /// In a mapping, the key whose value comes next.
    key: Option<Spanned<DeString<'a>>>,
}

pub fn parse(text: &str) -> Result<DeTable<'_>, YamlError> {
    let mut stack: Vec<OpenCollection<'_>> = Vec::new();
    let mut document = None;
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let at = error.marker().byte_offset().unwrap_or_default();
            YamlErrorKind::Syntax(error.info().to_string()).at(at..at)
        })?;
        let mut span = span.byte_range().unwrap_or_default();
        let mut begin = |value| {
            stack.push(OpenCollection { value, start: span.start, key: None });
            if stack.len() > MAX_DEPTH {
                return Err(YamlErrorKind::TooDeep.at(span.clone()));
            }
            Ok(None)
        };
        let complete_value = match event {
            Event::MappingStart { .. } => begin(DeValue::Table(DeTable::new()))?,
            Event::SequenceStart { .. } => begin(DeValue::Array(DeArray::new()))?,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => stack.pop().map(|ended| {
                span = ended.start..ended.start + 1;
                ended.value
            }),
            Event::Scalar { value, style, tag, .. } => {
                let is_key = stack.last().is_some_and(OpenCollection::awaits_key);
                let is_plain =
                    matches!(style, ScalarStyle::Plain { .. }) && tag.is_none() && !is_key;
                let typed = match text.get(span.clone()) {
                    Some(_) if is_plain && (value.is_empty() || value == "~") => plain_scalar(""),
                    Some(written) if is_plain => plain_scalar(written),
                    _ => None,
                };
                Some(typed.unwrap_or(DeValue::String(value.into_owned().into())))
            }
            Event::Alias { .. } => return Err(YamlErrorKind::Alias.at(span)),
            _ => None,
        };
        match (complete_value, stack.last_mut()) {
            (Some(value), Some(parent)) => parent.add(value, span)?,
            (Some(DeValue::Table(table)), None) if document.is_none() => document = Some(table),
            (Some(other), None) if other.as_str() != Some(NULL) => {
                return Err(YamlErrorKind::NotOneMapping.at(span));
            }
            _ => {}
        }
    }
    Ok(document.unwrap_or_default())
}

impl<'a> OpenCollection<'a> {
    fn awaits_key(&self) -> bool {
        self.value.is_table() && self.key.is_none()
    }

    fn add(&mut self, value: DeValue<'a>, span: Range<usize>) -> Result<(), YamlError> {
        match (&mut self.value, self.key.take(), value) {
            (DeValue::Array(array), _, value) => array.push(Spanned::new(span, value)),
            (DeValue::Table(table), Some(key), value) => {
                table.insert(key, Spanned::new(span, value));
            }
            (DeValue::Table(table), None, DeValue::String(key)) if table.contains_key(&*key) => {
                return Err(YamlErrorKind::DuplicateKey(key.into_owned()).at(span));
            }
            (_, _, DeValue::String(key)) => self.key = Some(Spanned::new(span, key)),
            _ => return Err(YamlErrorKind::KeyNotText.at(span)),
        }
        Ok(())
    }
}

/// The null, boolean or number that an unquoted scalar is by YAML 1.2, in which `no` is a string.
fn plain_scalar(text: &str) -> Option<DeValue<'_>> {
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
