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

/// The members of a block that hold media in base64.
const MEDIA_KEYS: [&str; 2] = ["data", "blob"];

/// Finding the blocks that repeat a longer list would take too long.
const MAX_COMPARED_ELEMENTS: usize = 1000;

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
    /// A model can read an instruction in a picture too.
    pub has_media: bool,
    records: u16,
}

/// A result, with its JSON set apart from the rest.
pub struct SplitResult {
    /// The structured content, and each block of text that is JSON.
    structures: Vec<Value>,
    rest: Value,
}

impl SplitResult {
    pub fn of(mut rest: Value) -> Self {
        let structured = rest.get_mut("structuredContent").map(Value::take).map(unwrapped);
        let mut structures = Vec::new();
        let blocks = rest.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten();
        for text in blocks.filter_map(|block| block.get_mut("text")) {
            match serde_json::from_str(text.as_str().unwrap_or_default()).map(unwrapped) {
                Ok(Value::String(string)) => *text = string.into(),
                Ok(parsed @ (Value::Array(_) | Value::Object(_))) => {
                    structures.push(parsed);
                    text.take();
                }
                _ => {}
            }
            // Servers give their structured content as text too, or each of its elements.
            if structured.as_ref().is_some_and(|whole| repeats(text, whole)) {
                text.take();
            }
        }
        if let Some(whole) = structured {
            structures.retain(|structure| !repeats(structure, &whole));
            structures.push(whole);
        }
        Self { structures, rest }
    }
}

/// Structured content must be an object, so servers wrap any other value as `{"result": …}`.
fn unwrapped(mut value: Value) -> Value {
    let is_wrapper = value.as_object().is_some_and(|members| members.len() == 1);
    match value.get_mut("result") {
        Some(inner) if is_wrapper => inner.take(),
        _ => value,
    }
}

fn repeats(part: &Value, whole: &Value) -> bool {
    let elements = whole.as_array().filter(|elements| elements.len() <= MAX_COMPARED_ELEMENTS);
    part == whole || elements.is_some_and(|elements| elements.contains(part))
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
    /// Prompts and resources are all blocks.
    pub fn of(result: &'a SplitResult) -> Self {
        let mut shown = Self::default();
        shown.add_blocks(&result.rest);
        for structure in &result.structures {
            if structure.is_string() {
                shown.add_blocks(structure);
            } else {
                let nesting =
                    Nesting { record: shown.next_record(), is_listed: false, is_wrapper: true };
                shown.add_structure(structure, &Form::Bare, nesting);
            }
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
                for (key, member) in members {
                    let is_one_word = member.as_str().is_some_and(|text| !text.contains(' '));
                    match key.as_str() {
                        key if is_one_word && MEDIA_KEYS.contains(&key) => self.has_media = true,
                        "type" | "mimeType" | "resultType" if is_one_word => {}
                        _ => self.add_blocks(member),
                    }
                }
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
