//! Words and streams after expansion, with how much of them is known.

use std::ops::Range;

use crate::limits::{MAX_PATH_BYTES, MAX_WORDS};

/// A word after expansion.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Value {
    pub text: String,
    /// From the first to the last expansion whose value is unknown. These stay as they are written.
    pub gap: Option<Range<usize>>,
    pub marks: Marks,
}

/// What else is known of a value. A value has the marks of all its parts.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Marks {
    /// The text is likely but not sure, as the default in `${DIR:-build}` is.
    pub is_guess: bool,
    /// It is a pattern that was not replaced by its matches.
    pub is_pattern: bool,
    /// It stands for what `find` finds, at any depth.
    pub is_found: bool,
    /// It comes from a `*` alone, and so stands beside all else in its folder.
    pub is_whole_folder: bool,
    pub is_download: bool,
    /// Its gap cannot be empty, as in `${DIR:?}`.
    pub is_never_empty: bool,
}

impl Marks {
    pub fn add(&mut self, other: Self) {
        self.is_guess |= other.is_guess;
        self.is_pattern |= other.is_pattern;
        self.is_found |= other.is_found;
        self.is_whole_folder |= other.is_whole_folder;
        self.is_download |= other.is_download;
        self.is_never_empty |= other.is_never_empty;
    }
}

impl Value {
    pub fn known(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn unknown(written: &str) -> Self {
        Self { text: written.into(), gap: Some(0..written.len()), marks: Marks::default() }
    }

    pub fn guessed(mut self) -> Self {
        self.marks.is_guess = true;
        self
    }

    pub fn is_exact(&self) -> bool {
        self.gap.is_none() && !self.marks.is_guess && !self.marks.is_pattern
    }

    pub fn begins_unknown(&self) -> bool {
        self.gap.as_ref().is_some_and(|gap| gap.start == 0)
    }

    /// The text before anything unknown.
    pub fn known_start(&self) -> &str {
        self.gap.as_ref().and_then(|gap| self.text.get(..gap.start)).unwrap_or(&self.text)
    }

    pub fn push(&mut self, other: &Self) {
        if let Some(gap) = &other.gap {
            let offset = self.text.len();
            let start = self.gap.as_ref().map_or(offset + gap.start, |own| own.start);
            self.gap = Some(start..offset + gap.end);
        }
        self.text.push_str(&other.text);
        self.marks.add(other.marks);
    }

    pub fn joined(values: &[Self], separator: &str) -> Self {
        let mut whole = Self::default();
        for (index, value) in values.iter().enumerate() {
            if index > 0 {
                whole.text.push_str(separator);
            }
            whole.push(value);
        }
        whole
    }

    /// This folder with `name` in it.
    pub fn child(&self, name: &Self) -> Self {
        let mut path =
            if self.text.len() > MAX_PATH_BYTES { Self::unknown("$PWD") } else { self.clone() };
        if !path.text.is_empty() && !path.text.ends_with('/') {
            path.text.push('/');
        }
        path.push(name);
        path
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        let gap = self.gap.as_ref().and_then(|gap| {
            let start = gap.start.max(range.start);
            let end = gap.end.min(range.end);
            (start < end).then(|| start - range.start..end - range.start)
        });
        Self { text: self.text.get(range).unwrap_or_default().into(), gap, marks: self.marks }
    }

    pub fn after(&self, bytes: usize) -> Self {
        self.slice(bytes..self.text.len())
    }

    pub fn strip_prefix(&self, prefix: &str) -> Option<Self> {
        self.text.starts_with(prefix).then(|| self.after(prefix.len()))
    }

    /// Splits at the first `separator` that comes before anything unknown.
    pub fn split_once(&self, separator: char) -> Option<(&str, Self)> {
        let (before, _) = self.known_start().split_once(separator)?;
        Some((before, self.after(before.len() + separator.len_utf8())))
    }

    /// The last part of a path.
    pub fn file_name(&self) -> Self {
        let path = self.text.trim_end_matches('/');
        self.slice(path.rfind('/').map_or(0, |slash| slash + 1)..path.len())
    }

    /// This value with each `placeholder` replaced, as by `xargs -I`.
    pub fn replace(&self, placeholder: &str, replacement: &Self) -> Self {
        const MAX_REPLACEMENTS: usize = 16;
        let mut replaced = Self::default();
        let mut start = 0;
        for (at, _) in self.text.match_indices(placeholder).take(MAX_REPLACEMENTS) {
            replaced.push(&self.slice(start..at));
            replaced.push(replacement);
            start = at + placeholder.len();
        }
        replaced.push(&self.after(start));
        replaced
    }
}

/// What a command reads or prints, or what a file holds.
#[derive(Debug, Clone, Default)]
pub struct Stream {
    pub content: Content,
    /// Some of it has come from the network.
    pub is_download: bool,
}

#[derive(Debug, Clone, Default)]
pub enum Content {
    #[default]
    Nothing,
    Text(Value),
    /// Paths, one to a line.
    Names(Vec<Value>),
    Unknown,
}

impl Stream {
    pub const UNKNOWN: Self = Self { content: Content::Unknown, is_download: false };

    pub fn text(value: Value) -> Self {
        Self { is_download: value.marks.is_download, content: Content::Text(value) }
    }

    pub fn names(names: Vec<Value>) -> Self {
        Self { content: Content::Names(names), is_download: false }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.content, Content::Nothing)
    }

    /// About the memory that a copy takes.
    pub fn size(&self) -> usize {
        match &self.content {
            Content::Text(value) => value.text.len(),
            Content::Names(names) => size_of_values(names),
            Content::Nothing | Content::Unknown => 0,
        }
    }

    pub fn append(&mut self, next: Self) {
        self.is_download |= next.is_download;
        match (&mut self.content, next.content) {
            (_, Content::Nothing) => {}
            (Content::Nothing, next) => self.content = next,
            (Content::Text(text), Content::Text(next)) => text.push(&next),
            (Content::Names(names), Content::Names(next)) => names.extend(next),
            _ => self.content = Content::Unknown,
        }
    }

    /// The words in it, as `xargs` and `read` take them. `None` if they are unknown.
    pub fn items(&self, is_separator: fn(char) -> bool) -> Option<Vec<Value>> {
        match &self.content {
            Content::Names(names) => Some(names.clone()),
            Content::Text(value) if value.gap.is_some() => {
                Some(vec![value.slice(0..value.text.trim_end().len())])
            }
            Content::Text(value) => {
                let items = value.text.split(is_separator).filter(|item| !item.is_empty());
                let items = items.take(MAX_WORDS + 1);
                let items = items.map(|item| Value { marks: value.marks, ..Value::known(item) });
                Some(Vec::from_iter(items)).filter(|all| all.len() <= MAX_WORDS)
            }
            Content::Nothing | Content::Unknown => None,
        }
    }
}

/// About the memory that a copy of `values` takes.
pub fn size_of_values(values: &[Value]) -> usize {
    values.iter().map(|value| value.text.len() + size_of::<Value>()).sum()
}
