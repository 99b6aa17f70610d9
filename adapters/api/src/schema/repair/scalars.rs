//! Gives a value the type and the spelling that its schema wants. A string stays a string wherever
//! the schema allows one, and a number keeps its digits.

use serde_json::{Value, json};
use toolgate_wire::json::Tree;
use toolgate_wire::text::as_integer;

use super::change::Change;
use super::view::{allows, list};
use super::{BYTES_PER_STEP, Fit, Place, Repairer};
use crate::schema::{build, keywords};

/// A longer string is taken to hold something.
const MAX_BLANK_BYTES: usize = 16;
/// From here on, a double does not hold every integer.
const FIRST_INEXACT: u64 = 1 << 53;
const PATTERN_STEPS: usize = 50_000;
/// As a tree, each value takes many times the memory of its text.
const DECODED_VALUE_STEPS: usize = 10;

/// The text inside a Markdown code fence if there is one, and what to call the wrapping.
pub fn unwrap_json(text: &str) -> (&str, &'static str) {
    let text = text.trim();
    match text.strip_prefix("```").and_then(|text| text.strip_suffix("```")) {
        Some(fenced) => (fenced.trim_start_matches(char::is_alphanumeric).trim(), "a code fence"),
        None => (text, "a string"),
    }
}

/// Whether `value` is one of the ways in which callers say that they have none, given how it fits.
pub fn is_blank(value: &Tree, fit: Fit) -> bool {
    match value {
        // Where a list is wanted, an empty one says "none of them".
        Tree::Array(all) => all.is_empty() && fit == Fit::WrongType,
        Tree::Object(all) => all.is_empty() && fit == Fit::WrongType,
        Tree::Scalar(json) if json.len() > MAX_BLANK_BYTES => false,
        _ => match value.as_str().as_deref().map(str::trim) {
            Some("" | "null" | "undefined") => true,
            Some("None") => fit == Fit::WrongType,
            _ => value.is_null(),
        },
    }
}

/// Whether `value` would be blank where its type is not wanted.
pub fn is_empty(value: &Tree) -> bool {
    is_blank(value, Fit::WrongType)
}

impl<'s> Repairer<'s> {
    /// Applies `type`.
    pub(super) fn convert(
        &mut self,
        place: Place<'s>,
        schema: &Value,
        value: &mut Tree,
    ) -> Option<Fit> {
        let kind = kind_of(value);
        if allows(schema, kind) || (kind == "integer" && allows(schema, "number")) {
            return Some(Fit::Yes);
        }
        let digits = value.as_scalar().filter(|_| kind == "number").and_then(as_integer);
        let (converted, change) = if let Some(digits) = digits
            && allows(schema, "integer")
        {
            (Tree::Scalar(digits), Change::PlainDigits)
        } else {
            let mut readings = self.readings(schema, value)?;
            match readings.pop() {
                Some(only) if readings.is_empty() => only,
                None if allows(schema, "array") && place.may_wrap && is_one_item(value) => {
                    let item = std::mem::replace(value, Tree::EMPTY_OBJECT);
                    (Tree::Array(vec![item]), Change::Wrapped)
                }
                _ => return Some(Fit::WrongType),
            }
        };
        *value = converted;
        self.note(change)?;
        Some(Fit::Yes)
    }

    /// `value` in each of the types that `schema` allows and that it can be read as.
    fn readings(&mut self, schema: &Value, value: &Tree) -> Option<Vec<(Tree, Change)>> {
        let Some(text) = value.as_text() else { return Some(Vec::new()) };
        self.spend(text.len() / BYTES_PER_STEP)?;
        let word = text.trim();
        let candidates = [
            ("a number", as_number(word, schema)),
            ("a boolean", as_boolean(word).filter(|_| allows(schema, "boolean"))),
            ("a string", as_string(value).filter(|_| allows(schema, "string"))),
            ("null", as_null(word).filter(|_| allows(schema, "null"))),
        ];
        let found = candidates.into_iter();
        let mut readings =
            Vec::from_iter(found.filter_map(|(kind, one)| Some((one?, Change::Converted(kind)))));
        let (inner, wrapping) = unwrap_json(word);
        if (inner.starts_with('{') && allows(schema, "object"))
            || (inner.starts_with('[') && allows(schema, "array"))
        {
            let quoted = toolgate_wire::json::strings(inner).map(marks).sum();
            self.spend(marks(inner).saturating_sub(quoted).saturating_mul(DECODED_VALUE_STEPS))?;
            readings.extend(Tree::parse(inner).ok().map(|one| (one, Change::Decoded(wrapping))));
        }
        Some(readings)
    }

    /// Applies `enum` and `const`, whose values a caller may have written in another case or type.
    pub(super) fn match_options(&mut self, schema: &Value, value: &mut Tree) -> Option<Fit> {
        let options = schema.get("const").map_or(list(schema, "enum"), std::slice::from_ref);
        if options.is_empty() {
            return Some(Fit::Yes);
        }
        let Some(json) = value.as_scalar() else {
            let may_fit = options.iter().any(|option| option.is_object() || option.is_array());
            return Some(if may_fit { Fit::Yes } else { Fit::WrongType });
        };
        self.spend(options.len() / 4 + json.len() / BYTES_PER_STEP)?;
        let given: Value = serde_json::from_str(json).ok()?;
        let is_equal = |option: &Value| {
            *option == given || (given.is_number() && option.as_f64() == given.as_f64())
        };
        if options.iter().any(is_equal) {
            return Some(Fit::Yes);
        }
        let Some(text) = value.as_text() else { return Some(Fit::No) };
        let word = text.trim();
        let mut alike = options.iter().filter(|option| match option {
            Value::String(option) => option.eq_ignore_ascii_case(word),
            Value::Number(_) | Value::Bool(_) => option.to_string().eq_ignore_ascii_case(word),
            _ => false,
        });
        let (Some(only), None) = (alike.next(), alike.next()) else { return Some(Fit::No) };
        *value = Tree::Scalar(only.to_string());
        self.note(Change::MatchedOption)?;
        Some(Fit::Yes)
    }

    /// Applies `minLength` and `pattern`, but only to a blank: no other string is changed for them.
    pub(super) fn check_blank(&mut self, schema: &'s Value, value: &Tree) -> Option<Fit> {
        if !is_blank(value, Fit::No) {
            return Some(Fit::Yes);
        }
        let Some(text) = value.as_str() else { return Some(Fit::Yes) };
        let shortest = schema.get("minLength").and_then(Value::as_u64).unwrap_or_default();
        if (text.chars().count() as u64) < shortest {
            return Some(Fit::No);
        }
        let Some(pattern) = schema.get("pattern").and_then(Value::as_str) else {
            return Some(Fit::Yes);
        };
        self.spend(pattern.len() / BYTES_PER_STEP)?;
        let key = (pattern, text.into_owned());
        if !self.blank_matches.contains_key(&key) {
            self.spend(PATTERN_STEPS)?;
            let matcher = build(&json!({ "pattern": pattern })).ok()?;
            self.blank_matches.insert(key.clone(), matcher.is_valid(&key.1.as_str().into()));
        }
        Some(if self.blank_matches.get(&key) == Some(&true) { Fit::Yes } else { Fit::No })
    }
}

/// How many values may begin in `text`.
fn marks(text: &str) -> usize {
    text.bytes().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count()
}

/// The type of `value`, where only plain digits count as an integer.
fn kind_of(value: &Tree) -> &'static str {
    match value {
        Tree::Object(_) => "object",
        Tree::Array(_) => "array",
        Tree::Scalar(json) if json.starts_with('"') => "string",
        Tree::Scalar(json) => match json.as_str() {
            "null" => "null",
            "true" | "false" => "boolean",
            digits if digits.contains(['.', 'e', 'E']) => "number",
            _ => "integer",
        },
    }
}

/// Only JSON's own way to write a number counts: `010` may be octal, and `1,000` a fraction.
fn as_number(word: &str, schema: &Value) -> Option<Tree> {
    if !word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
        return None;
    }
    let number = keywords::number(&Tree::Scalar(word.to_owned()))?;
    match kind_of(&number) {
        _ if allows(schema, "number") => Some(number),
        _ if !allows(schema, "integer") => None,
        "integer" => Some(number),
        _ => as_integer(word).map(Tree::Scalar),
    }
}

fn as_boolean(word: &str) -> Option<Tree> {
    let is_among = |words: [&str; 3]| words.iter().any(|one| one.eq_ignore_ascii_case(word));
    let is_true = is_among(["true", "yes", "1"]);
    (is_true || is_among(["false", "no", "0"])).then(|| Tree::boolean(is_true))
}

/// A client that reads a number as a double rounds a long identifier, and drops the last zeros of a
/// fraction such as a version or a timestamp. So only a small integer is surely what was written.
fn as_string(value: &Tree) -> Option<Tree> {
    let json = value.as_scalar()?;
    let is_exact = json.parse::<i64>().is_ok_and(|integer| integer.unsigned_abs() < FIRST_INEXACT);
    (is_exact || value.as_bool().is_some()).then(|| Tree::string(json))
}

fn as_null(word: &str) -> Option<Tree> {
    matches!(word, "null" | "None").then(|| Tree::Scalar("null".into()))
}

/// Whether `value` cannot be a list in some other notation, such as `a, b` or `['a']`.
fn is_one_item(value: &Tree) -> bool {
    let may_separate = |c: char| c.is_whitespace() || ",;|[]".contains(c);
    !is_empty(value) && value.as_str().is_none_or(|text| !text.contains(may_separate))
}
