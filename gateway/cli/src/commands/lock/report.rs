//! What the `lock` commands found or did.

use std::io::{self, Write};

use serde_json::{Value, json};
use toolgate_catalog::{Change, Drift, FieldChange, Finding, Strength, word_diff};
use toolgate_wire::text::{printable, visible_json};

use super::selection::SHORT_HASH_CHARS;
use crate::args::Format;
use crate::commands::{Outcome, Verdict, conclude};
use crate::output::{counted, shell_word};

pub enum Line {
    /// With the number of tools.
    Pinned(usize),
    Warning(String),
    /// Left out of a namespace's first pins.
    Quarantined(Change),
    Approved(Change),
    Dropped,
    Drifted(Change),
    Unpinned,
    Stale,
    Unreadable(String),
    Unreachable(String),
}

impl Line {
    fn is_problem(&self) -> bool {
        !matches!(self, Self::Pinned(_) | Self::Warning(_) | Self::Approved(_) | Self::Dropped)
    }

    fn change(&self) -> Option<&Change> {
        if let Self::Quarantined(change) | Self::Approved(change) | Self::Drifted(change) = self {
            Some(change)
        } else {
            None
        }
    }

    /// A word for programs, and a clause for people.
    fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Pinned(tools) => ("pinned", format!("pinned {}", counted(*tools, "tool"))),
            Self::Warning(warning) => ("warning", format!("warning: {warning}")),
            Self::Quarantined(_) => ("quarantined", "not pinned, and withheld until it is approved".into()),
            Self::Approved(change) => ("approved", format!("approved ({})", change.drift.kind())),
            Self::Dropped => ("dropped", "its pins are dropped".into()),
            Self::Drifted(change) => (change.drift.kind(), change.drift.to_string()),
            Self::Unpinned => ("unpinned", "it has no pins; run `toolgate lock`".into()),
            Self::Stale => ("stale", "it has pins, but is no longer configured; `toolgate lock approve` with its name drops them".into()),
            Self::Unreadable(why) => ("unreadable", format!("cannot be pinned: {why}")),
Self::Unreachable(cause) => ("unreachable", format!("cannot be listed: {cause}")),
        }
    }

    fn to_json(&self, name: &str) -> Value {
        let ((kind, detail), change) = (self.describe(), self.change());
        json!({
            "name": name,
            "kind": kind,
            "detail": detail,
            "hash": change.map(Change::version),
            "widens": change.is_some_and(Change::widens),
            "changes": Vec::from_iter(change.map(Change::fields).unwrap_or_default().iter().map(FieldChange::to_json)),
            "scan": Vec::from_iter(change.iter().flat_map(|change| &change.findings).map(Finding::to_json)),
        })
    }
}

pub struct Report {
    if_empty: &'static str,
    /// Each with the name of a namespace, or of one of its items.
    lines: Vec<(String, Line)>,
}

impl Report {
    pub fn new(if_empty: &'static str) -> Self {
        Self { if_empty, lines: Vec::new() }
    }

    pub fn add(&mut self, name: &str, line: Line) {
        self.lines.push((name.to_owned(), line));
    }

    pub fn is_complete(&self) -> bool {
        !self.lines.iter().any(|(_, line)| matches!(line, Line::Unreachable(_)))
    }

    pub fn print(&self, format: Format) -> Outcome {
        let is_good = !self.lines.iter().any(|(_, line)| line.is_problem());
        let out = &mut io::stdout().lock();
        let written = if format.json {
            let findings: Vec<_> =
                self.lines.iter().map(|(name, line)| line.to_json(name)).collect();
            writeln!(
                out,
                "{}",
                visible_json(&json!({ "ok": is_good, "findings": findings }).to_string())
            )
        } else if self.lines.is_empty() {
            writeln!(out, "{}", self.if_empty)
        } else {
            self.lines.iter().try_for_each(|(name, line)| print_line(out, name, line))
        };
        conclude(Verdict::good_if(is_good), written)
    }
}

fn print_line(out: &mut impl Write, name: &str, line: &Line) -> io::Result<()> {
    writeln!(out, "{}", printable(&format!("{name}: {}", line.describe().1)))?;
    let Some(change) = line.change() else { return Ok(()) };
    change.fields().iter().try_for_each(|field| print_field(out, field))?;
    for finding in &change.findings {
        writeln!(
            out,
            "  {}: {finding}",
            if finding.strength == Strength::Strong { "SUSPICIOUS" } else { "warning" }
        )?;
    }
    if change.item.as_tool().is_some() && change.live.is_some() {
        let verdict = match change.drift {
            Drift::New => "A new tool widens what the namespace can do.",
            _ if change.widens() => "This widens what the tool can do.",
            _ => "Its parameters and hints allow no more than before.",
        };
        writeln!(out, "  {verdict}")?;
    }
    if line.is_problem() {
        let version = change.version().get(..SHORT_HASH_CHARS).unwrap_or(change.version());
        writeln!(
            out,
            "  To accept: toolgate lock approve {}@{version}\n",
            shell_word(&printable(name))
        )?;
    }
    Ok(())
}

fn print_field(out: &mut impl Write, change: &FieldChange) -> io::Result<()> {
    let (sign, shown) = match (&change.pinned, &change.live) {
        (Some(Value::String(old)), Some(Value::String(new))) => ('~', word_diff(old, new)),
        (Some(old), Some(new)) => ('~', format!("{old} -> {new}")),
        (Some(old), None) => ('-', old.to_string()),
        (None, new) => ('+', new.as_ref().map(Value::to_string).unwrap_or_default()),
    };
    let widens = change.widens.map(|how| format!("  (widens: {how})")).unwrap_or_default();
    writeln!(out, "  {sign} {}{widens}", printable(&format!("{}: {shown}", change.field())))
}
