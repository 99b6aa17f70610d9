//! A problem in a file: what, where, and what to do about it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use serde::Serialize;
use toolgate_wire::text::printable;

use crate::document::DocumentText;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

/// A stretch of a file's text.
#[derive(Debug, Clone)]
pub struct Place {
    pub(crate) file: Arc<DocumentText>,
    pub(crate) span: Range<usize>,
}

/// `file:line`.
impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let before = self.file.text.get(..self.span.start).unwrap_or_default();
        write!(f, "{}:{}", self.file.path.display(), before.matches('\n').count() + 1)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub file: Option<PathBuf>,
    pub line: Option<usize>,
    pub help: Option<String>,
    /// The line as it may be shown, and the part of it to underline.
    #[serde(skip)]
    excerpt: Option<(String, Range<usize>)>,
}

/// On one line, for a log.
impl std::fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(file) = &self.file {
            write!(
                f,
                "{}:{} ",
                file.display(),
                self.line.map(|line| format!("{line}:")).unwrap_or_default()
            )?;
        }
        write!(
            f,
            "{}{}",
            self.message,
            self.help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default()
        )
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
        let Place { file, span } = place;
        let (before, after) = file.text.split_at_checked(span.start).unwrap_or((&file.text, ""));
        let lead = before.rsplit('\n').next().unwrap_or_default();
        let rest = after.lines().next().unwrap_or_default();
        let underline = lead.len()..lead.len() + span.len().min(rest.len());
        let header = before.lines().rfind(|line| line.trim_start().starts_with('['));
        let mut line = format!("{lead}{rest}");
        // A policy speaks of secrets, and holds none.
        if !matches!(
            header.map(str::trim),
            Some("[[rule]]" | "[[limit]]" | "[[output]]" | "[[redact]]" | "[[test]]")
        ) {
            line = toolgate_core::mask_line(&line, header.unwrap_or_default());
        }
        Self {
            line: Some(before.matches('\n').count() + 1),
            excerpt: Some((line, underline)),
            ..self.in_file(&file.path)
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
        if let Some(((text, underline), line)) = self.excerpt.as_ref().zip(self.line) {
            let mark = AnnotationKind::Primary.span(underline.clone());
            group =
                group.element(Snippet::source(text).line_start(line).path(path).annotation(mark));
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
