//! Strings, numbers, times, sizes and choices.

use std::marker::PhantomData;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::string_schema;
use crate::reader::{DefaultValue, Expanded, Field, ValueType};

impl ValueType<'_> for bool {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        let value = field.value().as_bool();
        value.or_else(|| field.wrong_type("true or false", "write it without quotes"))
    }

    fn schema() -> Value {
        json!({ "type": "boolean" })
    }
}

impl DefaultValue<'_> for bool {
    fn written(value: Self) -> Value {
        value.into()
    }
}

/// A string, with any spaces at its ends.
pub struct Text;

impl ValueType<'_> for Text {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        field.text()
    }

    fn schema() -> Value {
        string_schema()
    }
}

/// A string, for a reader that must know which parts came from variables.
impl ValueType<'_> for Expanded {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        field.expanded()
    }

    fn schema() -> Value {
        string_schema()
    }
}

/// A string, trimmed.
pub struct Word;

impl ValueType<'_> for Word {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        field.word()
    }

    fn schema() -> Value {
        string_schema()
    }
}

impl DefaultValue<'_> for Word {
    fn written(value: String) -> Value {
        value.into()
    }
}

/// An id, a group or a label.
pub struct Name;

impl ValueType<'_> for Name {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        let name = field.word()?;
        let is_allowed = |c: char| c.is_alphanumeric() || "-_.:/@".contains(c);
        if !(1..=128).contains(&name.len()) || !name.chars().all(is_allowed) {
            return field.reject("is not a name", "use letters, digits and `-_.:/@`");
        }
        Some(name)
    }

    fn schema() -> Value {
        string_schema()
    }
}

/// A path that begins with `~/`, or else is relative to the document's folder. It reads as
/// absolute.
impl ValueType<'_> for PathBuf {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        let path = field.word()?;
        if path.is_empty() {
            return field.reject("is empty", "give a path, or remove the key");
        }
        match path.strip_prefix("~/").zip(field.reader.environment.home()) {
            Some((rest, home)) => Some(home.join(rest)),
            None => Some(field.reader.folder.join(path)),
        }
    }

    fn schema() -> Value {
        string_schema()
    }
}

impl DefaultValue<'_> for PathBuf {
    fn written(value: Self) -> Value {
        value.to_string_lossy().into()
    }
}

/// A whole number from `MIN` to `MAX`.
pub struct Count<const MIN: usize, const MAX: usize>;

impl<const MIN: usize, const MAX: usize> ValueType<'_> for Count<MIN, MAX> {
    type Value = usize;

    fn read(field: Field<'_>) -> Option<usize> {
        field.count_in(MIN..=MAX)
    }

    fn schema() -> Value {
        json!({ "type": "integer", "minimum": MIN, "maximum": MAX })
    }
}

impl<const MIN: usize, const MAX: usize> DefaultValue<'_> for Count<MIN, MAX> {
    fn written(value: usize) -> Value {
        value.into()
    }
}

/// A duration with its unit, from `MIN_MS` milliseconds to `MAX_DAYS` days.
pub struct Time<const MIN_MS: u64 = 1, const MAX_DAYS: u64 = 7>;

impl<const MIN_MS: u64, const MAX_DAYS: u64> ValueType<'_> for Time<MIN_MS, MAX_DAYS> {
    type Value = Duration;

    fn read(field: Field<'_>) -> Option<Duration> {
        let help =
            format!(r#"write a time from 1 ms to {MAX_DAYS} days, like "500ms", "30s" or "2m""#);
        if !field.value().is_str() {
            return field.wrong_type("a time with its unit", help);
        }
        let range = Duration::from_millis(MIN_MS)..=Duration::from_secs(MAX_DAYS * 24 * 3600);
        match humantime::parse_duration(&field.word()?.to_lowercase()) {
            Ok(duration) if range.contains(&duration) => Some(duration),
            _ => field.reject("is not a usable time", help),
        }
    }

    fn schema() -> Value {
        let min = with_unit(MIN_MS.into(), TIME_UNITS);
        let description = format!(r#"A time with its unit, from "{min}" to "{MAX_DAYS}d"."#);
        json!({ "type": "string", "description": description })
    }
}

impl<const MIN_MS: u64, const MAX_DAYS: u64> DefaultValue<'_> for Time<MIN_MS, MAX_DAYS> {
    fn written(value: Duration) -> Value {
        with_unit(value.as_millis(), TIME_UNITS).into()
    }
}

/// A number of bytes with its unit, from 1 KB to `MAX_GIB` GiB.
pub struct Size<const MAX_GIB: u64 = 1>;

impl<const MAX_GIB: u64> ValueType<'_> for Size<MAX_GIB> {
    type Value = usize;

    fn read(field: Field<'_>) -> Option<usize> {
        let help = format!(r#"write a size from 1 KB to {MAX_GIB} GiB, like "512KiB" or "16MiB""#);
        if !field.value().is_str() {
            return field.wrong_type("a size with its unit", help);
        }
        let size = field.word()?.parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64());
        size.filter(|size| (1000..=MAX_GIB << 30).contains(size))
            .and_then(|size| size.try_into().ok())
            .or_else(|| field.reject("is not a usable size", help))
    }

    fn schema() -> Value {
        let description = format!(r#"A size with its unit, from "1KB" to "{MAX_GIB}GiB"."#);
        json!({ "type": "string", "description": description })
    }
}

impl<const MAX_GIB: u64> DefaultValue<'_> for Size<MAX_GIB> {
    fn written(value: usize) -> Value {
        with_unit(value as u128, SIZE_UNITS).into()
    }
}

/// Each unit's name and size, from the smallest.
type Units = [(&'static str, u128); 4];
const TIME_UNITS: Units = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000)];
const SIZE_UNITS: Units = [("B", 1), ("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30)];

/// Writes `amount` of the smallest unit as a whole number of the largest unit that can hold it.
fn with_unit(amount: u128, units: Units) -> String {
    let [smallest, ..] = units;
    let fits = |(_, size): &(&str, u128)| amount >= *size && amount.is_multiple_of(*size);
    let (name, size) = units.into_iter().rfind(fits).unwrap_or(smallest);
    format!("{}{name}", amount / size)
}

/// A type with a few values, each of which has a name.
pub trait Choice: Copy + PartialEq {
    /// Each name with its value, in the order in which messages list them.
    fn choices() -> Vec<(&'static str, Self)>;

    fn names() -> Vec<&'static str> {
        Self::choices().into_iter().map(|(name, _)| name).collect()
    }

    /// The value that `word` names, in any case.
    fn named(word: &str) -> Option<Self> {
        let found = Self::choices().into_iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
        found.map(|(_, value)| value)
    }

    fn name(self) -> Option<&'static str> {
        Self::choices().into_iter().find(|(_, value)| *value == self).map(|(name, _)| name)
    }
}

/// The name of one of `T`'s values.
pub struct OneOf<T>(PhantomData<T>);

impl<T: Choice> ValueType<'_> for OneOf<T> {
    type Value = T;

    fn read(field: Field<'_>) -> Option<T> {
        let word = field.word()?;
        T::named(&word).or_else(|| field.reject_word(&word, &T::names()))
    }

    fn schema() -> Value {
        json!({ "type": "string", "enum": T::names() })
    }
}

impl<T: Choice> DefaultValue<'_> for OneOf<T> {
    fn written(value: T) -> Value {
        value.name().into()
    }
}

/// Implements [`Choice`] for enums that have `ALL` and `as_str`.
macro_rules! choice_from_as_str {
    ($($type:ty),*) => {$(
        impl Choice for $type {
            fn choices() -> Vec<(&'static str, Self)> {
                Self::ALL.map(|value| (value.as_str(), value)).into()
            }
        }
    )*};
}

choice_from_as_str!(
    crate::Role,
    toolgate_policy::Action,
    toolgate_policy::Approver,
    toolgate_policy::Detector,
    toolgate_policy::Effect,
    toolgate_policy::Overflow,
    toolgate_policy::Risk,
    toolgate_policy::Trust
);
