//! A table of a document, and the check that it has only the keys that were declared.

use std::ops::Range;

use toml::de::DeTable;

use super::{Field, KeyDeclaration, Keys, Reader, nearest, one_of_list};
use crate::{Diagnostic, Place};

#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub reader: &'a Reader<'a>,
    entries: &'a DeTable<'a>,
    /// The field whose value the table is. The top of a document has none.
    holder: Option<Field<'a>>,
}

impl<'a> Table<'a> {
    pub(super) fn top(reader: &'a Reader<'a>, entries: &'a DeTable<'a>) -> Self {
        Self { reader, entries, holder: None }
    }

    pub(super) fn nested(holder: Field<'a>, entries: &'a DeTable<'a>) -> Self {
        Self { reader: holder.reader, entries, holder: Some(holder) }
    }

    pub fn keys<K: Keys<'a>>(self) -> K {
        K::bind(self)
    }

    pub fn place(&self) -> Place {
        self.holder.map_or_else(|| self.reader.place(Range::default()), |holder| holder.place())
    }

    /// The place from the table's header to the end of its last value.
    pub fn whole_place(&self) -> Place {
        let mut place = self.place();
        let ends = self.entries.values().map(|value| value.span().end);
        place.span.end = ends.fold(place.span.end, usize::max);
        place
    }

    /// Reports a problem with the table as a whole.
    pub fn report(&self, problem: Diagnostic) {
        self.reader.report(problem.at(&self.place()));
    }

    /// Every entry, YAML's nulls included.
    pub fn fields(&self) -> impl Iterator<Item = Field<'a>> + use<'a> {
        let reader = self.reader;
        self.entries.iter().map(move |(key, value)| Field::new(reader, key, value))
    }

    /// A key whose value is YAML's null counts as absent.
    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        self.fields().find(|field| field.key == key && !field.is_null())
    }
}

/// Finds a table's unknown keys, and its required keys that are absent.
#[must_use = "nothing is checked until `run`"]
pub struct KeyCheck<'a> {
    table: Table<'a>,
    declared: Vec<&'static str>,
    required: Vec<&'static str>,
    misplaced: Vec<MisplacedKey>,
    top_level: &'static [&'static str],
}

struct MisplacedKey {
    name: &'static str,
    help: String,
}

impl<'a> KeyCheck<'a> {
    pub(super) fn new(table: Table<'a>, declarations: &[KeyDeclaration]) -> Self {
        let required = declarations.iter().filter(|key| key.is_required);
        Self {
            table,
            declared: declarations.iter().map(|key| key.name).collect(),
            required: required.map(|key| key.name).collect(),
            misplaced: Vec::new(),
            top_level: &[],
        }
    }

    /// Requires keys that the declaration leaves optional, as other settings can make them needed.
    pub fn require_if(mut self, is_needed: bool, keys: &[&'static str]) -> Self {
        if is_needed {
            self.required.extend(keys);
        }
        self
    }

    /// Keys that people put in this table by mistake. `help` says where they belong.
    pub fn misplaced(mut self, keys: &[&'static str], help: &str) -> Self {
        self.misplaced.extend(keys.iter().map(|name| MisplacedKey { name, help: help.to_owned() }));
        self
    }

    /// The keys of the document's top, which land in this table when they are appended to the file.
    pub fn below_top_level(self, top_level: &'static [&'static str]) -> Self {
        Self { top_level, ..self }
    }

    /// Returns the keys that seem to be misspelt, so that callers do not also report them as
    /// absent.
    pub fn run(self) -> Vec<&'static str> {
        for MisplacedKey { name, help } in &self.misplaced {
            if let Some(field) = self.table.get(name) {
                field.report_key(format!("`{name}` does not belong here"), help);
            }
        }
        let misspelt = self.report_unknown();
        for key in &self.required {
            if self.table.get(key).is_none() && !misspelt.contains(key) {
                let table = self.table.holder.map_or("file".into(), |own| format!("`{}`", own.key));
                let problem = Diagnostic::error(format!("this {table} has no `{key}`"));
                self.table.report(problem.help("add it"));
            }
        }
        misspelt
    }

    fn report_unknown(&self) -> Vec<&'static str> {
        let mut known = self.declared.clone();
        known.extend(self.misplaced.iter().map(|key| key.name));
        let mut misspelt = Vec::new();
        for field in self.table.fields().filter(|field| !known.contains(&field.key)) {
            let help = if self.top_level.contains(&field.key) {
                "move it to the top of the file, above the first `[table]`".to_owned()
            } else if let Some(meant) = nearest(field.key, known.iter().copied()) {
                misspelt.push(meant);
                format!("did you mean `{meant}`?")
            } else {
                format!("expected {}", one_of_list(&self.declared))
            };
            let within = self.table.holder.map(|own| format!(" in `{}`", own.key));
            let message = format!("unknown key `{}`{}", field.key, within.unwrap_or_default());
            field.report_key(message, &help);
        }
        misspelt
    }
}
