//! One value of a document, with its key and its span.
//!
//! These are the readings that the [types](super::types) are built from. A reading that fails
//! reports why and returns `None`, so that the caller can carry on.

use std::ops::RangeInclusive;

use serde_json::Value;
use toml::Spanned;
use toml::de::{DeString, DeValue};
use toolgate_core::url_password;

use super::expand::{Expanded, ExpansionError, expand};
use super::{Reader, Table, ValueType, Variables, nearest, one_of_list, yaml};
use crate::{CallerText, CallerValue, Diagnostic, Place};

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub reader: &'a Reader<'a>,
    /// For an element of an array, the array's key.
    pub key: &'a str,
    spanned_key: &'a Spanned<DeString<'a>>,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Field<'a> {
    pub(super) fn new(
        reader: &'a Reader<'a>,
        key: &'a Spanned<DeString<'a>>,
        value: &'a Spanned<DeValue<'a>>,
    ) -> Self {
        Self { reader, key: key.get_ref(), spanned_key: key, value }
    }

    pub fn value(&self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    pub fn is_null(&self) -> bool {
        self.value().as_str() == Some(yaml::NULL)
    }

    pub fn key_place(&self) -> Place {
        self.reader.place(self.spanned_key.span())
    }

    pub fn place(&self) -> Place {
        self.reader.place(self.value.span())
    }

    /// Reports an error at the value. `problem` continues a sentence that begins with the key.
    pub fn report(&self, problem: &str, help: impl Into<String>) {
        let diagnostic = Diagnostic::error(format!("`{}` {problem}", self.key));
        self.reader.report(diagnostic.at(&self.place()).help(help));
    }

    /// [`report`](Self::report), as the result of a reading that has failed.
    pub fn reject<T>(&self, problem: &str, help: impl Into<String>) -> Option<T> {
        self.report(problem, help);
        None
    }

    /// Reports an error at the key.
    pub fn report_key(&self, message: String, help: &str) {
        self.reader.report(Diagnostic::error(message).at(&self.key_place()).help(help));
    }

    /// Rejects `word` for not being among `known`.
    pub fn reject_word<T>(&self, word: &str, known: &[&str]) -> Option<T> {
        let hint =
            nearest(word, known.iter().copied()).map(|name| format!("did you mean `{name}`? "));
        let help = format!("{}it can be {}", hint.unwrap_or_default(), one_of_list(known));
        self.reject("has an unknown value", help)
    }

    /// Checks that the value is `keyword`, in any case.
    pub fn keyword(self, keyword: &str) -> Option<()> {
        let word = self.word()?;
        if word.eq_ignore_ascii_case(keyword) {
            Some(())
        } else {
            self.reject_word(&word, &[keyword])
        }
    }

    pub(super) fn wrong_type<T>(&self, expected: &str, help: impl Into<String>) -> Option<T> {
        let found = self.value().type_str();
        let article = if found.starts_with(['a', 'i']) { "an" } else { "a" };
        self.reject(&format!("must be {expected}, not {article} {found}"), help)
    }

    pub fn read<T: ValueType<'a>>(self) -> Option<T::Value> {
        T::read(self)
    }

    pub fn table(self) -> Option<Table<'a>> {
        match self.value().as_table() {
            Some(entries) => Some(Table::nested(self, entries)),
            None if self.reader.is_yaml() => {
                self.wrong_type("a mapping", "put its keys on the lines below it, indented")
            }
            None => self.wrong_type("a table", format!("write `{} = {{ KEY = VALUE }}`", self.key)),
        }
    }

    /// The elements of an array. `example` is shown if the value is no array.
    pub fn elements(self, example: &str) -> Option<Vec<Self>> {
        match self.value().as_array() {
            Some(array) => Some(array.iter().map(|value| Self { value, ..self }).collect()),
            None => self.wrong_type("an array", format!("write it like `{example}`")),
        }
    }

    pub fn count_in(self, range: RangeInclusive<usize>) -> Option<usize> {
        let Some(integer) = self.value().as_integer() else {
            return self.wrong_type("a whole number", "write it without quotes or a unit");
        };
        match usize::from_str_radix(integer.as_str(), integer.radix()) {
            Ok(count) if range.contains(&count) => Some(count),
            _ => {
                let help = format!("use a number from {} to {}", range.start(), range.end());
                self.reject("is out of range", help)
            }
        }
    }

    /// The string with its variables filled in. Credentials among them are kept secret.
    pub fn expanded(self) -> Option<Expanded> {
        self.expanded_with(&[])
    }

    /// [`expanded`](Self::expanded), for a string that can refer to these values of the caller.
    pub fn expanded_with(self, allowed: &[CallerValue]) -> Option<Expanded> {
        let Some(template) = self.value().as_str() else {
            return self.wrong_type("a string", "put it in quotes");
        };
        if matches!(self.reader.variables, Variables::Literal) {
            return Some(Expanded { text: template.to_owned(), ..Expanded::default() });
        }
        let result = expand(template, &self.reader.folder, self.reader.environment);
        let expanded = result.map_err(|errors| self.report_expansion(errors)).ok()?;
        for file in &expanded.secret_files {
            self.reader.keep_secret_file(file.clone());
        }
        let credentials = expanded.inserted.iter().filter(|inserted| inserted.is_credential);
        for secret in credentials.map(|c| c.text.as_str()).chain(url_password(&expanded.text)) {
            self.reader.keep_secret(secret);
        }
        let mut used = expanded.caller_values.iter().map(|(_, value)| value);
        match used.find(|value| !allowed.contains(value)) {
            Some(value) => {
                self.reject(&format!("cannot hold `${{{}}}`", value.reference()), value.places())
            }
            None => Some(expanded),
        }
    }

    fn report_expansion(&self, errors: Vec<ExpansionError>) {
        const FORMS: &str =
            "write `${VAR}`, `${VAR:-default}` or `${file:PATH}`; `$${` stands for a plain `${`";
        for error in errors {
            match error {
                ExpansionError::Missing(missing) => {
                    self.reader.report_missing(&missing, &self.place());
                }
                ExpansionError::Syntax(why) => {
                    self.report(&format!("cannot be expanded: {why}"), FORMS);
                }
            }
        }
    }

    /// The string with its variables filled in.
    pub fn text(self) -> Option<String> {
        self.expanded().map(|expanded| expanded.text)
    }

    /// [`text`](Self::text), or the string as it is written if that cannot be filled in.
    pub fn text_or_template(self) -> Option<String> {
        let DeValue::String(template) = self.value() else { return self.text() };
        let expanded = expand(template, &self.reader.folder, self.reader.environment);
        Some(
            expanded
                .map_or_else(|_| template.to_string(), |own| CallerText::of(&own).with_name(None)),
        )
    }

    /// [`text`](Self::text), trimmed, for a string in which spaces at the ends can only be a slip.
    pub fn word(self) -> Option<String> {
        self.text().map(|text| text.trim().to_owned())
    }

    /// Any value, with variables filled in. A date or time becomes a string.
    pub fn json(self) -> Option<Value> {
        let number = |number: Option<Value>| {
            number
                .filter(Value::is_number)
                .or_else(|| self.reject("is a number that JSON cannot hold", "put it in quotes"))
        };
        match self.value() {
            DeValue::String(_) if self.is_null() => Some(Value::Null),
            DeValue::String(_) => self.text().map(Value::from),
            DeValue::Integer(n) => {
                number(i64::from_str_radix(n.as_str(), n.radix()).ok().map(Value::from))
            }
            DeValue::Float(n) => number(n.as_str().parse::<f64>().ok().map(Value::from)),
            DeValue::Boolean(flag) => Some((*flag).into()),
            DeValue::Datetime(time) => Some(time.to_string().into()),
            DeValue::Array(array) => {
                array.iter().map(|value| Self { value, ..self }.json()).collect()
            }
            DeValue::Table(_) => {
                self.table()?.fields().map(|field| Some((field.key, field.json()?))).collect()
            }
        }
    }
}
