//! One key's value, read as the type it should have. A reading that fails reports why and
//! returns `None`, so that the caller can carry on with the default.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use toml::Spanned;
use toml::de::{DeString, DeValue};
use toolgate_core::url_password;

use crate::expand::{Expanded, Problem, expand};
use crate::table::{Reader, Table, Variables};
use crate::{Diagnostic, Place};

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub reader: &'a Reader,
    pub key: &'a str,
    spanned_key: &'a Spanned<DeString<'a>>,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Field<'a> {
    pub fn new(
        reader: &'a Reader,
        key: &'a Spanned<DeString<'a>>,
        value: &'a Spanned<DeValue<'a>>,
    ) -> Self {
        Self { reader, key: key.get_ref(), spanned_key: key, value }
    }

    pub fn value(&self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    pub fn key_place(&self) -> Place {
        self.reader.place(self.spanned_key.span())
    }

    pub fn place(&self) -> Place {
        self.reader.place(self.value.span())
    }

    /// Reports that the value is wrong. `problem` continues a sentence that begins with the key.
    pub fn reject<T>(&self, problem: &str, help: impl Into<String>) -> Option<T> {
        let diagnostic = Diagnostic::error(format!("`{}` {problem}", self.key));
        self.reader.report(diagnostic.at(&self.place()).help(help));
        None
    }

    fn wrong_type<T>(&self, expected: &str, help: impl Into<String>) -> Option<T> {
        let found = self.value.get_ref().type_str();
        let article = if found.starts_with(['a', 'i']) { "an" } else { "a" };
        self.reject(&format!("must be {expected}, not {article} {found}"), help)
    }

    pub fn table(self) -> Option<Table<'a>> {
        match self.value.get_ref().as_table() {
            Some(entries) => {
                Some(Table::new(self.reader, entries, Some(self.key), self.value.span()))
            }
            None if self.reader.is_yaml() => {
                self.wrong_type("a mapping", "put its keys on the lines below it, indented")
            }
            None => self.wrong_type("a table", format!("write `{} = {{ KEY = VALUE }}`", self.key)),
        }
    }

    pub fn elements(self, example: &str) -> Option<Vec<Self>> {
        match self.value.get_ref().as_array() {
            Some(array) => Some(array.iter().map(|value| Self { value, ..self }).collect()),
            None => self.wrong_type("an array", format!("write it like `{example}`")),
        }
    }

    /// An array that must not be empty, or a lone string in place of an array of one.
    pub fn list(self) -> Vec<Self> {
        let elements =
            if self.value().is_str() { Some(vec![self]) } else { self.elements(r#"["a", "b"]"#) };
        if elements.as_ref().is_some_and(Vec::is_empty) {
            self.reject::<()>(
                "is empty, which could mean all or none",
                "list some, or remove the key",
            );
        }
        elements.unwrap_or_default()
    }

    /// An id, a group or a label.
    pub fn name(self) -> Option<String> {
        let is_name = |name: &String| {
            (1..=128).contains(&name.len())
                && name.chars().all(|c| c.is_alphanumeric() || "-_.:/@".contains(c))
        };
        Some(self.word()?)
            .filter(is_name)
            .or_else(|| self.reject("is not a name", "use letters, digits and `-_.:/@`"))
    }

    pub fn names(self) -> Vec<String> {
        self.each(Self::name)
    }

    /// Like [`list`](Self::list), but it may be empty.
    pub fn each<T>(self, read: impl Fn(Self) -> Option<T>) -> Vec<T> {
        let is_empty = self.value().as_array().is_some_and(|array| array.is_empty());
        if is_empty { Vec::new() } else { self.list().into_iter().filter_map(read).collect() }
    }

    pub fn boolean(self) -> Option<bool> {
        let value = self.value.get_ref().as_bool();
        value.or_else(|| self.wrong_type("true or false", "write it without quotes"))
    }

    pub fn count(self, max: usize) -> Option<usize> {
        self.count_in(1..=max)
    }

    pub fn count_in(self, range: std::ops::RangeInclusive<usize>) -> Option<usize> {
        let Some(integer) = self.value.get_ref().as_integer() else {
            return self.wrong_type("a whole number", "write it without quotes or a unit");
        };
        let count = usize::from_str_radix(integer.as_str(), integer.radix()).ok();
        count.filter(|count| range.contains(count)).or_else(|| {
            self.reject(
                "is out of range",
                format!("use a number from {} to {}", range.start(), range.end()),
            )
        })
    }

    /// The string with its variables filled in. Credentials among them are noted as secrets.
    pub fn expanded(self) -> Option<Expanded> {
        let Some(template) = self.value.get_ref().as_str() else {
            return self.wrong_type("a string", "put it in quotes");
        };
        if matches!(self.reader.variables, Variables::Literal) {
            return Some(Expanded { text: template.to_owned(), ..Expanded::default() });
        }
        let outcome = expand(template, &self.reader.folder, |name| std::env::var(name).ok());
        let expanded = outcome.map_err(|problems| self.report_expansion(problems)).ok()?;
        expanded.files.iter().for_each(|file| self.reader.keep_secret_file(file.clone()));
        let credentials = expanded.inserted.iter().filter(|inserted| inserted.is_credential);
        for secret in credentials.map(|c| c.text.as_str()).chain(url_password(&expanded.text)) {
            self.reader.keep_secret(secret);
        }
        Some(expanded)
    }

    fn report_expansion(&self, problems: Vec<Problem>) {
        const FORMS: &str =
            "write `${VAR}`, `${VAR:-default}` or `${file:PATH}`; `$${` stands for a plain `${`";
        for problem in problems {
            match problem {
                Problem::Missing { message, help } => {
                    self.reader.report_missing(message, help, &self.place());
                }
                Problem::Syntax(why) => {
                    self.reject::<()>(&format!("cannot be expanded: {why}"), FORMS);
                }
            }
        }
    }

    pub fn string(self) -> Option<String> {
        self.expanded().map(|expanded| expanded.text)
    }

    /// A string in which spaces at the ends can only be a slip.
    pub fn word(self) -> Option<String> {
        self.string().map(|text| text.trim().to_owned())
    }

    /// Any value, with variables filled in. A time becomes a string.
    pub fn json(self) -> Option<Value> {
        let number = |number: Option<Value>| {
            number
                .filter(Value::is_number)
                .or_else(|| self.reject("is a number that JSON cannot hold", "put it in quotes"))
        };
        match self.value() {
            DeValue::String(text) if text == crate::yaml::NULL => Some(Value::Null),
            DeValue::String(_) => self.string().map(Value::from),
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

    pub fn path(self) -> Option<PathBuf> {
        let path = self.word()?;
        if path.is_empty() {
            return self.reject("is empty", "give a path, or remove the key");
        }
        match path.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((rest, home)) => Some(home.join(rest)),
            None => Some(self.reader.folder.join(path)),
        }
    }

    pub fn one_of<T: Copy>(self, all: &[T], name: impl Fn(T) -> &'static str) -> Option<T> {
        let word = self.word()?;
        let found = all.iter().copied().find(|choice| name(*choice).eq_ignore_ascii_case(&word));
        found
            .or_else(|| self.reject_word(&word, &all.iter().copied().map(name).collect::<Vec<_>>()))
    }

    pub fn reject_word<T>(&self, word: &str, known: &[&str]) -> Option<T> {
        let hint =
            nearest(word, known.iter().copied()).map(|name| format!("did you mean `{name}`? "));
        self.reject(
            "has an unknown value",
            format!("{}it can be {}", hint.unwrap_or_default(), choices(known)),
        )
    }

    pub fn duration(self) -> Option<Duration> {
        self.duration_from(Duration::from_millis(1))
    }

    pub fn duration_from(self, min: Duration) -> Option<Duration> {
        self.duration_in(min, 7)
    }

    pub fn duration_in(self, min: Duration, max_days: u64) -> Option<Duration> {
        let help =
            format!(r#"write a time from 1 ms to {max_days} days, like "500ms", "30s" or "2m""#);
        if !self.value.get_ref().is_str() {
            return self.wrong_type("a time with its unit", help);
        }
        let duration = humantime::parse_duration(&self.word()?.to_lowercase()).ok();
        duration
            .filter(|duration| (min..=Duration::from_secs(max_days * 24 * 3600)).contains(duration))
            .or_else(|| self.reject("is not a usable time", help))
    }

    pub fn size(self) -> Option<usize> {
        self.size_up_to(1)
    }

    pub fn size_up_to(self, max_gib: u64) -> Option<usize> {
        let help = format!(r#"write a size from 1 KB to {max_gib} GiB, like "512KiB" or "16MiB""#);
        if !self.value.get_ref().is_str() {
            return self.wrong_type("a size with its unit", help);
        }
        let size = self.word()?.parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64());
        size.filter(|size| (1000..=max_gib << 30).contains(size))
            .and_then(|size| size.try_into().ok())
            .or_else(|| self.reject("is not a usable size", help))
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.trim().to_lowercase();
    let distance = |candidate: &str| strsim::osa_distance(&word, &candidate.to_lowercase());
    let best = candidates.into_iter().min_by_key(|candidate| distance(candidate))?;
    (distance(best) <= word.len().max(best.len()).div_ceil(3)).then_some(best)
}

/// "`a`, `b` or `c`".
pub fn choices(names: &[&str]) -> String {
    match names {
        [rest @ .., last] if !rest.is_empty() => format!("`{}` or `{last}`", rest.join("`, `")),
        _ => format!("`{}`", names.concat()),
    }
}
