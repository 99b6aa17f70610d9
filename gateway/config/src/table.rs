//! Walks a TOML file key by key, so that whatever nobody asked for can be reported.

use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::de::DeTable;
use toolgate_core::Secrets;

use crate::field::{Field, choices, nearest};
use crate::source::SourceFile;
use crate::{Diagnostic, Findings, Place, Severity, folder_of, yaml};

#[derive(Clone, Copy)]
pub enum Variables {
    /// `unset` is how bad a missing one is.
    Expanded { unset: Severity },
    /// A policy means the same on every machine.
    Literal,
}

/// One file, and what has been found in it.
pub struct Reader {
    file: Arc<SourceFile>,
    pub folder: PathBuf,
    pub variables: Variables,
    findings: RefCell<Findings>,
    missing: RefCell<Vec<String>>,
}

impl Reader {
    pub fn new(file: SourceFile, variables: Variables) -> Self {
        let folder = folder_of(&file.path);
        let (findings, missing) = Default::default();
        Self { file: Arc::new(file), folder, variables, findings, missing }
    }

    pub fn is_yaml(&self) -> bool {
        self.file.path.extension().is_some_and(|ending| {
            ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known))
        })
    }

    /// Hands the file's top table to `settings`, unless the file is not TOML.
    pub fn read<T>(&self, settings: impl FnOnce(Table<'_>) -> T) -> Option<T> {
        let (document, errors) = DeTable::parse_recoverable(&self.file.text);
        let mut lines = Vec::new();
        for error in &errors {
            let problem = Diagnostic::error(format!("this is not valid TOML: {}", error.message()));
            let problem = problem.at(&self.place(error.span().unwrap_or_default()));
            // Further errors on a line are echoes of its first.
            if !lines.contains(&problem.line) {
                lines.push(problem.line);
                self.report_syntax(problem);
            }
        }
        errors.is_empty().then(|| settings(Table::new(self, document.get_ref(), None, 0..0)))
    }

    /// The same for a file of YAML.
    pub fn read_yaml<T>(&self, settings: impl FnOnce(Table<'_>) -> T) -> Option<T> {
        let report = |(why, span): yaml::Mistake| {
            self.report_syntax(
                Diagnostic::error(format!("this is not valid YAML: {why}")).at(&self.place(span)),
            )
        };
        let document = yaml::parse(&self.file.text).map_err(report).ok()?;
        Some(settings(Table::new(self, &document, None, 0..0)))
    }

    fn report_syntax(&self, problem: Diagnostic) {
        self.report(match self.lookalike(problem.line) {
            Some(c) => problem
                .help(format!("the line has the character U+{:04X}; retype it", u32::from(c))),
            None => problem,
        });
    }

    /// A character that passes for a space or a quote, as text pasted from a document often has.
    fn lookalike(&self, line: Option<usize>) -> Option<char> {
        let mut line = self.file.text.lines().nth(line?.checked_sub(1)?)?.chars();
        line.find(|c| !c.is_ascii() && (c.is_whitespace() || "\u{200b}\u{feff}‘’“”".contains(*c)))
    }

    pub fn finish(self, all: &mut Findings) {
        let mut findings = self.findings.into_inner();
        findings.diagnostics.sort_by_key(|diagnostic| diagnostic.line);
        all.diagnostics.append(&mut findings.diagnostics);
        all.secrets.append(&mut findings.secrets);
        all.secret_files.append(&mut findings.secret_files);
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    pub fn place(&self, span: Range<usize>) -> Place {
        Place { file: Arc::clone(&self.file), span }
    }

    pub fn report(&self, diagnostic: Diagnostic) {
        self.findings.borrow_mut().diagnostics.push(diagnostic);
    }

    pub fn report_missing(&self, message: String, help: String, place: &Place) {
        if let Variables::Expanded { unset } = self.variables {
            self.report(Diagnostic::new(unset, &message).at(place).help(help));
        }
        self.missing.borrow_mut().push(message);
    }

    /// What the file needs from the environment and did not get, if anything.
    pub fn missing(&self) -> Option<String> {
        Some(self.missing.borrow().join("; ")).filter(|missing| !missing.is_empty())
    }

    /// Those that this file holds.
    pub fn secrets(&self) -> Secrets {
        Secrets::new(self.findings.borrow().secrets.clone())
    }

    pub fn keep_secret_file(&self, path: PathBuf) {
        self.findings.borrow_mut().secret_files.push(path);
    }

    pub fn keep_secret(&self, value: &str) {
        self.findings.borrow_mut().secrets.push(value.to_owned());
    }
}

pub struct Table<'a> {
    pub reader: &'a Reader,
    entries: &'a DeTable<'a>,
    /// The key that holds the table; none for the top of a file.
    name: Option<&'a str>,
    span: Range<usize>,
    known: Vec<&'static str>,
    required: Vec<&'static str>,
    unsupported: Vec<&'static str>,
}

impl<'a> Table<'a> {
    pub fn new(
        reader: &'a Reader,
        entries: &'a DeTable<'a>,
        name: Option<&'a str>,
        span: Range<usize>,
    ) -> Self {
        let (known, required, unsupported) = Default::default();
        Self { reader, entries, name, span, known, required, unsupported }
    }

    pub fn place(&self) -> Place {
        self.reader.place(self.span.clone())
    }

    pub fn take(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.known.extend((!self.known.contains(&key)).then_some(key));
        self.get(key)
    }

    /// A key without a default, whose absence [`finish`](Self::finish) reports.
    pub fn require(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.required.push(key);
        self.take(key)
    }

    /// Every entry, for a table whose keys are the user's to choose.
    pub fn fields(&self) -> impl Iterator<Item = Field<'a>> + use<'a> {
        let reader = self.reader;
        self.entries.iter().map(move |(key, value)| Field::new(reader, key, value))
    }

    /// Keys that people put here by mistake, and where they belong.
    pub fn misplaced(&mut self, keys: &[&'static str], help: &str) {
        self.unsupported.extend(keys);
        for field in keys.iter().filter_map(|key| self.get(key)) {
            let problem = Diagnostic::error(format!("`{}` does not belong here", field.key));
            self.reader.report(problem.at(&field.key_place()).help(help));
        }
    }

    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        self.fields().find(|field| field.key == key && field.value().as_str() != Some(yaml::NULL))
    }

    /// Reports every key that was not taken. `outer` are keys that belong above this table, where
    /// they are easily appended by mistake. Returns the keys that were suggested instead.
    pub fn finish(&self, outer: &[&str]) -> Vec<&'static str> {
        let mut suggested = Vec::new();
        for field in self.fields() {
            let key = field.key;
            if self.known.contains(&key) || self.unsupported.contains(&key) {
                continue;
            }
            let help = if outer.contains(&key) {
                "move it to the top of the file, above the first `[table]`".to_owned()
            } else if let Some(known) = nearest(key, [&self.known[..], &self.unsupported].concat())
            {
                suggested.push(known);
                format!("did you mean `{known}`?")
            } else {
                format!("expected {}", choices(&self.known))
            };
            let within = self.name.map(|name| format!(" in `{name}`")).unwrap_or_default();
            let problem = Diagnostic::error(format!("unknown key `{key}`{within}"));
            self.reader.report(problem.at(&field.key_place()).help(help));
        }
        for key in
            self.required.iter().filter(|key| self.get(key).is_none() && !suggested.contains(key))
        {
            let problem = Diagnostic::error(format!(
                "this {} has no `{key}`",
                self.name.map_or("file".into(), |name| format!("`{name}`"))
            ));
            self.reader.report(problem.at(&self.place()).help("add it"));
        }
        suggested
    }
}
