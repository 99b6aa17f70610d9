//! Reads several documents in one environment, and gathers what is found in them.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Reader, Table, Variables};
use crate::document::{DocumentText, SourceDocument};
use crate::{Diagnostic, Environment};

/// What reading has turned up besides the settings.
#[derive(Default)]
pub struct Findings {
    pub diagnostics: Vec<Diagnostic>,
    /// The values to redact.
    pub secrets: Vec<String>,
    /// The files to close to sandboxed programs.
    pub secret_files: Vec<PathBuf>,
}

pub struct BatchReader<'e> {
    pub environment: &'e dyn Environment,
    pub findings: Findings,
    /// The documents that were read, whether or not they had errors.
    pub texts: Vec<Arc<DocumentText>>,
}

impl<'e> BatchReader<'e> {
    pub fn new(environment: &'e dyn Environment) -> Self {
        Self { environment, findings: Findings::default(), texts: Vec::new() }
    }

    pub fn report(&mut self, problem: Diagnostic) {
        self.findings.diagnostics.push(problem);
    }

    pub fn report_all(&mut self, problems: Vec<Diagnostic>) {
        self.findings.diagnostics.extend(problems);
    }

    /// Hands the document's top table to `read`, unless it has no text or is not valid TOML.
    pub fn read_toml<T>(
        &mut self,
        document: SourceDocument,
        variables: Variables,
        read: impl FnOnce(Table<'_>) -> T,
    ) -> Option<T> {
        let reader = self.open(document, variables)?;
        let settings = reader.read_toml(read);
        reader.finish(&mut self.findings);
        settings
    }

    /// [`read_toml`](Self::read_toml) for YAML, in which variables are never expanded.
    pub fn read_yaml<T>(
        &mut self,
        document: SourceDocument,
        read: impl FnOnce(Table<'_>) -> T,
    ) -> Option<T> {
        let reader = self.open(document, Variables::Literal)?;
        let settings = reader.read_yaml(read);
        reader.finish(&mut self.findings);
        settings
    }

    fn open(&mut self, document: SourceDocument, variables: Variables) -> Option<Reader<'e>> {
        let text = document.text.map_err(|problem| self.report(*problem)).ok()?;
        let text = Arc::new(DocumentText { path: document.path, text });
        self.texts.push(Arc::clone(&text));
        Some(Reader::new(text, self.environment, variables))
    }
}
