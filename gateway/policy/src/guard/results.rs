//! Takes a result apart into the values that it shows to a model.
//!
//! A *record* is an object in a list, with all that it holds, such as one message of an inbox.
//! Whoever wrote a record's prose may have chosen its other fields too.

use std::borrow::Cow;
use std::rc::Rc;

use serde_json::Value;

use super::fingerprint::LAST_RECORD;
use super::text::head_word;
use super::vocabulary::{HEADER_KEYS, SENDER_KEYS};

/// The members of a result that hold media in base64, or that are for the client program.
const NOT_TEXT: [&str; 5] = ["data", "blob", "mimeType", "type", "annotations"];

pub struct ShownValue<'a> {
    pub form: Form,
    pub text: Cow<'a, str>,
    pub record: u16,
    /// It is in a list, and so a part of what was found rather than of the answer's frame.
    pub is_listed: bool,
}

/// How a value is set in its result.
#[derive(Clone)]
pub enum Form {
    /// A block of text that is not JSON.
    Block,
    /// Under a key with this head word.
    Member(Rc<str>),
    /// A line such as `From: …` at the head of a block of text.
    Header(Rc<str>),
    /// An element of a list that has no key, or a key of a map.
    Bare,
}

/// Where the walk is in a structure.
#[derive(Clone, Copy)]
struct Nesting {
    record: u16,
    is_listed: bool,
    /// The objects of a list here are records of their own.
    is_wrapper: bool,
}

#[derive(Default)]
pub struct ShownValues<'a> {
    pub values: Vec<ShownValue<'a>>,
    records: u16,
}

/// `result` with each block of text that is JSON replaced by `{"json": …}`.
pub fn with_blocks_parsed(mut result: Value) -> Value {
    let blocks = result.get_mut("content").and_then(Value::as_array_mut);
    for block in blocks.into_iter().flatten() {
        let text = block.get("text").and_then(Value::as_str).unwrap_or_default();
        if let Ok(parsed @ (Value::Array(_) | Value::Object(_))) = serde_json::from_str(text) {
            *block = Value::from_iter([("json", parsed)]);
        }
    }
    result
}

impl ShownValue<'_> {
    /// The head word of its key. Empty if it has none.
    pub fn key(&self) -> &str {
        match &self.form {
            Form::Member(key) | Form::Header(key) => key,
            Form::Block | Form::Bare => "",
        }
    }
}

impl<'a> ShownValues<'a> {
    /// `result` has been through [`with_blocks_parsed`]. Prompts and resources are all blocks.
    pub fn of(result: &'a Value) -> Self {
        let mut shown = Self::default();
        let mut structures = Vec::new();
        for (key, member) in result.as_object().into_iter().flatten() {
            match (key.as_str(), member) {
                ("structuredContent", _) => structures.push(member),
                ("content", Value::Array(blocks)) => {
                    for block in blocks {
                        match block.get("json") {
                            Some(json) => structures.push(json),
                            None => shown.add_blocks(block),
                        }
                    }
                }
                ("resultType", _) => {}
                _ => shown.add_blocks(member),
            }
        }
        // Servers give their structured content as text too.
        structures.dedup();
        for structure in structures {
            let record = shown.next_record();
            shown.add_structure(
                structure,
                &Form::Bare,
                Nesting { record, is_listed: false, is_wrapper: true },
            );
        }
        shown
    }

    fn next_record(&mut self) -> u16 {
        self.records = (self.records + 1).min(LAST_RECORD);
        self.records
    }

    fn add_blocks(&mut self, value: &'a Value) {
        match value {
            Value::String(text) => {
                let (record, text) = self.add_headers(text);
                self.values.push(ShownValue {
                    form: Form::Block,
                    text: text.into(),
                    record,
                    is_listed: false,
                });
            }
            Value::Array(elements) => elements.iter().for_each(|element| self.add_blocks(element)),
            Value::Object(members) => {
                let shown = members.iter().filter(|(key, _)| !NOT_TEXT.contains(&key.as_str()));
                shown.for_each(|(_, member)| self.add_blocks(member));
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// Servers that answer in text put a message's headers first, or list several messages as
    /// paragraphs of them. Returns the last record, and the text that follows.
    fn add_headers(&mut self, mut text: &'a str) -> (u16, &'a str) {
        let mut record = self.next_record();
        let mut has_ended = false;
        while !text.is_empty() {
            let (line, rest) = text.split_once('\n').unwrap_or((text, ""));
            if let Some((key, value)) = header(line) {
                if std::mem::take(&mut has_ended) {
                    record = self.next_record();
                }
                let form = Form::Header(head_word(key).into());
                self.add(
                    value.into(),
                    form,
                    Nesting { record, is_listed: true, is_wrapper: false },
                );
            } else if line.trim().is_empty() {
                has_ended = true;
            } else {
                break;
            }
            text = rest;
        }
        (record, text)
    }

    fn add_structure(&mut self, value: &'a Value, form: &Form, nesting: Nesting) {
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::Number(number) => self.add(number.to_string().into(), form.clone(), nesting),
            Value::String(text) => self.add(text.into(), form.clone(), nesting),
            Value::Array(elements) => {
                for element in elements {
                    let is_record = nesting.is_wrapper && element.is_object();
                    let record = if is_record { self.next_record() } else { nesting.record };
                    let is_listed = nesting.is_listed || is_record;
                    self.add_structure(
                        element,
                        form,
                        Nesting { record, is_listed, is_wrapper: false },
                    );
                }
            }
            Value::Object(members) => {
                // In an object that has prose of its own, a list is a part of that one record.
                let is_wrapper = nesting.is_wrapper && !members.values().any(is_prose);
                for (key, member) in members {
                    if key.contains([' ', '@', '.', '/']) {
                        self.add(key.into(), Form::Bare, nesting);
                    }
                    // Gmail gives each header as `{"name": "From", "value": …}`.
                    let named = members.get("name").and_then(Value::as_str).map(head_word);
                    let named = named.filter(|name| key == "value" && is_about_people(name));
                    let form = Form::Member(named.unwrap_or_else(|| head_word(key)).into());
                    self.add_structure(member, &form, Nesting { is_wrapper, ..nesting });
                }
            }
        }
    }

    fn add(&mut self, text: Cow<'a, str>, form: Form, nesting: Nesting) {
        let Nesting { record, is_listed, .. } = nesting;
        self.values.push(ShownValue { form, text, record, is_listed });
    }
}

/// The key and the value of a line such as `Reply-To: ann@example.com`.
fn header(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(": ")?;
    let is_name = key.chars().all(|c| c.is_ascii_alphabetic() || c == '-' || c == ' ');
    (is_name && (1..=2).contains(&key.split_whitespace().count())).then_some((key, value.trim()))
}

/// Whether a header with this head word says who has sent or got a message.
fn is_about_people(key: &str) -> bool {
    SENDER_KEYS.has(key) || HEADER_KEYS.has(key)
}

fn is_prose(value: &Value) -> bool {
    value.as_str().is_some_and(super::text::is_prose)
}
