//! Reads one TOML or YAML document, and collects every problem in it.
//!
//! Reading never stops at a problem. A value that is wrong is reported to the [`Reader`] with its
//! span, and reads as `None` or as its key's default, so that the rest can still be checked.
//! Settings that were read beside an error are therefore good only for finding more errors.
//!
//! Each table declares its keys with [`keys!`]. The JSON Schemas come from the same declarations.

mod batch;
mod expand;
mod field;
mod keys;
mod spelling;
mod table;
pub mod types;
mod yaml;

use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use batch::{BatchReader, Findings};
use expand::Missing;
pub use expand::{Expanded, is_variable_name};
pub use field::Field;
pub use keys::{
    DefaultValue, Defaulted, Flatten, Key, KeyDeclaration, Keys, KeysMember, Required, ValueType,
};
pub(crate) use keys::{key_type, keys};
pub use spelling::{nearest, one_of_list};
pub use table::Table;
use toml::de::DeTable;
use toolgate_core::Secrets;
use toolgate_wire::text::BOM;

use crate::document::DocumentText;
use crate::{Diagnostic, Environment, MemoryEnvironment, Place, Severity};

/// Whether `${…}` in a document's strings is expanded.
#[derive(Clone, Copy)]
pub enum Variables {
    /// `unset` is the severity of a variable or secret file that is missing.
    Expanded { unset: Severity },
    /// For policies and contracts, which must mean the same on every machine.
    Literal,
}

/// One document, and what has been found in it so far.
pub struct Reader<'e> {
    document: Arc<DocumentText>,
    pub environment: &'e dyn Environment,
    /// The absolute folder that the document's relative paths start from.
    pub folder: PathBuf,
    variables: Variables,
    findings: RefCell<Findings>,
    /// A message for each variable or secret file that the environment lacks.
    missing: RefCell<Vec<String>>,
}

impl<'e> Reader<'e> {
    fn new(
        document: Arc<DocumentText>,
        environment: &'e dyn Environment,
        variables: Variables,
    ) -> Self {
        let path = environment.absolute(&document.path);
        Self {
            folder: path.parent().map(Path::to_owned).unwrap_or_default(),
            document,
            environment,
            variables,
            findings: RefCell::default(),
            missing: RefCell::default(),
        }
    }

    fn is_yaml(&self) -> bool {
        self.document.path.extension().is_some_and(|ending| {
            ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known))
        })
    }

    /// Hands the document's top table to `read`, unless the document is not valid TOML.
    fn read_toml<T>(&self, read: impl FnOnce(Table<'_>) -> T) -> Option<T> {
        let (document, errors) = DeTable::parse_recoverable(&self.document.text);
        let mut reported_lines = Vec::new();
        for error in &errors {
            let problem = Diagnostic::error(format!("this is not valid TOML: {}", error.message()));
            let problem = problem.at(&self.place(error.span().unwrap_or_default()));
            // Further errors on a line follow from its first.
            if !reported_lines.contains(&problem.line) {
                reported_lines.push(problem.line);
                self.report_syntax(problem);
            }
        }
        errors.is_empty().then(|| read(Table::top(self, document.get_ref())))
    }

    /// Hands the document's top mapping to `read`, unless the document is not valid YAML.
    fn read_yaml<T>(&self, read: impl FnOnce(Table<'_>) -> T) -> Option<T> {
        match yaml::parse(&self.document.text) {
            Ok(document) => Some(read(Table::top(self, &document))),
            Err(error) => {
                let problem = Diagnostic::error(format!("this is not valid YAML: {}", error.kind));
                self.report_syntax(problem.at(&self.place(error.span)));
                None
            }
        }
    }

    fn report_syntax(&self, mut problem: Diagnostic) {
        if let Some(lookalike) = problem.line.and_then(|line| self.lookalike_in(line)) {
            let code = u32::from(lookalike);
            problem = problem.help(format!("the line has the character U+{code:04X}; retype it"));
        }
        self.report(problem);
    }

    /// A character that is invisible, or passes for a space or a quote, as pasted text often has.
    fn lookalike_in(&self, line: usize) -> Option<char> {
        let is_lookalike = |c: &char| {
            // Decoding removes a byte order mark only from the start. Joining two files leaves one
            // in the middle.
            c.is_whitespace() || BOM.contains(*c) || "\u{200b}‘’“”".contains(*c)
        };
        let line = self.document.text.lines().nth(line.checked_sub(1)?)?;
        line.chars().filter(|c| !c.is_ascii()).find(is_lookalike)
    }

    /// Adds this document's findings to `all`, with its diagnostics in order of line.
    fn finish(self, all: &mut Findings) {
        let mut findings = self.findings.into_inner();
        findings.diagnostics.sort_by_key(|diagnostic| diagnostic.line);
        all.diagnostics.append(&mut findings.diagnostics);
        all.secrets.append(&mut findings.secrets);
        all.secret_files.append(&mut findings.secret_files);
    }

    pub fn path(&self) -> &Path {
        &self.document.path
    }

    fn place(&self, span: Range<usize>) -> Place {
        Place { file: Arc::clone(&self.document), span }
    }

    pub fn report(&self, diagnostic: Diagnostic) {
        self.findings.borrow_mut().diagnostics.push(diagnostic);
    }

    fn report_missing(&self, missing: &Missing, place: &Place) {
        let message = missing.to_string();
        if let Variables::Expanded { unset } = self.variables {
            self.report(Diagnostic::new(unset, &message).at(place).help(missing.help()));
        }
        self.missing.borrow_mut().push(message);
    }

    /// What the document needs from the environment and did not get, if anything.
    pub fn missing(&self) -> Option<String> {
        let missing = self.missing.borrow();
        (!missing.is_empty()).then(|| missing.join("; "))
    }

    /// Runs `read` on values that only one caller depends on, so that nothing wrong with them costs
    /// anyone else. Errors in them become warnings, and what they lack is not
    /// [`missing`](Self::missing) for the document. Returns `None` if anything was wrong.
    pub fn in_isolation<T>(&self, read: impl FnOnce() -> T) -> Option<T> {
        let reported_before = self.findings.borrow().diagnostics.len();
        let missing_before = self.missing.take();
        let value = read();
        let mut is_usable = self.missing.replace(missing_before).is_empty();
        for diagnostic in self.findings.borrow_mut().diagnostics.iter_mut().skip(reported_before) {
            is_usable &= diagnostic.severity != Severity::Error;
            diagnostic.severity = Severity::Warning;
        }
        is_usable.then_some(value)
    }

    /// The secrets that have been read from this document so far.
    pub fn secrets(&self) -> Secrets {
        Secrets::new(self.findings.borrow().secrets.clone())
    }

    /// Closes the file at `path` to sandboxed programs.
    pub fn keep_secret_file(&self, path: PathBuf) {
        self.findings.borrow_mut().secret_files.push(path);
    }

    /// Has `value` redacted from results, logs and the ledger.
    pub fn keep_secret(&self, value: &str) {
        if !expand::is_unexpanded(value) {
            self.findings.borrow_mut().secrets.push(value.to_owned());
        }
    }
}

/// What `read` makes of an empty table. `Default` for a table's settings is this, so that an absent
/// table and an empty one mean the same.
pub fn defaults<T>(read: impl FnOnce(Table<'_>) -> T) -> T {
    defaults_at(Path::new(""), read)
}

/// What `read` makes of an empty document at the absolute `path`, in an empty environment.
pub fn defaults_at<T>(path: &Path, read: impl FnOnce(Table<'_>) -> T) -> T {
    let document = Arc::new(DocumentText { path: path.to_owned(), text: String::new() });
    let environment = MemoryEnvironment::new("");
    let reader = Reader::new(document, &environment, Variables::Literal);
    read(Table::top(&reader, &DeTable::new()))
}
