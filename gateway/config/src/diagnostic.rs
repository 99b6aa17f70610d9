//! A problem in a document: what, where, and what to do about it.
//!
//! A diagnostic is safe to print. Hidden characters in its message are escaped, and a line that may
//! hold a credential is masked before it is quoted.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use serde::Serialize;
use toolgate_wire::text::printable;

use crate::document::DocumentText;

/// The tables of a policy. Their lines speak of secrets and hold none, so they are not masked.
const POLICY_HEADERS: [&str; 5] = ["[[rule]]", "[[limit]]", "[[output]]", "[[redact]]", "[[test]]"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

/// A span of a document's text.
#[derive(Debug, Clone)]
pub struct Place {
    pub(crate) file: Arc<DocumentText>,
    pub(crate) span: Range<usize>,
}

impl Place {
    /// The document's text before the span's start, and from there on.
    fn split_text(&self) -> (&str, &str) {
        self.file.text.split_at_checked(self.span.start).unwrap_or((&self.file.text, ""))
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// The text of the span.
    pub fn text(&self) -> &str {
        self.file.text.get(self.span.clone()).unwrap_or_default()
    }

    /// The number of the span's first line, from 1.
    pub fn line(&self) -> usize {
        let (before, _) = self.split_text();
        before.matches('\n').count() + 1
    }

    fn excerpt(&self) -> Excerpt {
        let (before, after) = self.split_text();
        let line_start = before.rsplit('\n').next().unwrap_or_default();
        let line_end = after.lines().next().unwrap_or_default();
        let underline = line_start.len()..line_start.len() + self.span.len().min(line_end.len());
        let header = before.lines().rfind(|line| line.trim_start().starts_with('['));
        let header = header.unwrap_or_default();
        let mut line = format!("{line_start}{line_end}");
        if !POLICY_HEADERS.contains(&header.trim()) {
            line = toolgate_core::mask_line(&line, header);
        }
        Excerpt { line, underline }
    }
}

/// Shows the place as `file:line`.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.path.display(), self.line())
    }
}

/// A line as it may be shown, and the part of it to underline.
#[derive(Debug, Clone)]
struct Excerpt {
    line: String,
    underline: Range<usize>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub file: Option<PathBuf>,
    pub line: Option<usize>,
    pub help: Option<String>,
    #[serde(skip)]
    excerpt: Option<Excerpt>,
}

/// Shows the problem on one line, for a log.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{}:{line}: ", file.display())?,
            (Some(file), None) => write!(f, "{}: ", file.display())?,
            (None, _) => {}
        }
        f.write_str(&self.message)?;
        match &self.help {
            Some(help) => write!(f, " ({help})"),
            None => Ok(()),
        }
    }
}

impl Diagnostic {
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        let message = printable(&message.into()).into_owned();
        Self { severity, message, file: None, line: None, help: None, excerpt: None }
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Severity::Error, message)
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, message)
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(printable(&help.into()).into_owned()), ..self }
    }

    pub fn in_file(self, path: &Path) -> Self {
        Self { file: Some(path.to_owned()), ..self }
    }

    pub fn at(self, place: &Place) -> Self {
        Self {
            line: Some(place.line()),
            excerpt: Some(place.excerpt()),
            ..self.in_file(&place.file.path)
        }
    }

    /// The problem in the style of a compiler's message.
    pub fn render(&self, colour: bool) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let mut group = Group::with_title(level.primary_title(&self.message));
        let path = self.file.as_ref().map(|path| path.to_string_lossy());
        if let Some((excerpt, line)) = self.excerpt.as_ref().zip(self.line) {
            let mark = AnnotationKind::Primary.span(excerpt.underline.clone());
            let snippet = Snippet::source(&excerpt.line).line_start(line).path(path);
            group = group.element(snippet.annotation(mark));
        } else if let Some(path) = path {
            group = group.element(Origin::path(path));
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(help));
        }
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[group])
    }
}
