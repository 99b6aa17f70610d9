//! Prints what the `lock` commands found or did.

use std::io::{self, Write};

use serde_json::{Value, json};
use toolgate_catalog::{Change, Drift, FieldChange, Finding, Strength, word_diff};
use toolgate_ops::pins::{PinEntry, PinReport, PinStatus, SHORT_HASH_CHARS};
use toolgate_wire::text::{printable, visible_json};

use crate::args::FormatArgs;
use crate::commands::{CommandResult, Verdict, verdict_after_output};
use crate::output::{counted, shell_word};

const STALE: &str =
    "it has pins, but is no longer configured; `toolgate lock approve` with its name drops them";

pub fn print(report: &PinReport, if_empty: &str, format: FormatArgs) -> CommandResult {
    let is_good = !report.has_problems();
    let out = &mut io::stdout().lock();
    let written = if format.json {
        let findings = Vec::from_iter(report.entries.iter().map(to_json));
        let json = json!({ "ok": is_good, "findings": findings });
        writeln!(out, "{}", visible_json(&json.to_string()))
    } else if report.entries.is_empty() {
        writeln!(out, "{if_empty}")
    } else {
        report.entries.iter().try_for_each(|entry| print_entry(out, entry))
    };
    verdict_after_output(Verdict::good_if(is_good), written)
}

/// The word for a status that programs read.
fn kind(status: &PinStatus) -> &'static str {
    match status {
        PinStatus::Pinned { .. } => "pinned",
        PinStatus::Warning(_) => "warning",
        PinStatus::Quarantined(_) => "quarantined",
        PinStatus::Approved(_) => "approved",
        PinStatus::Dropped => "dropped",
        PinStatus::Drifted(change) => change.drift.kind(),
        PinStatus::Unpinned => "unpinned",
        PinStatus::Stale => "stale",
        PinStatus::Unreadable(_) => "unreadable",
        PinStatus::Unreachable(_) => "unreachable",
    }
}

fn describe(status: &PinStatus) -> String {
    match status {
        PinStatus::Pinned { tools } => format!("pinned {}", counted(*tools, "tool")),
        PinStatus::Warning(warning) => format!("warning: {warning}"),
        PinStatus::Quarantined(_) => "not pinned, and withheld until it is approved".into(),
        PinStatus::Approved(change) => format!("approved ({})", change.drift.kind()),
        PinStatus::Dropped => "its pins are dropped".into(),
        PinStatus::Drifted(change) => change.drift.to_string(),
        PinStatus::Unpinned => "it has no pins; run `toolgate lock`".into(),
        PinStatus::Stale => STALE.into(),
        PinStatus::Unreadable(why) => format!("cannot be pinned: {why}"),
        PinStatus::Unreachable(cause) => format!("cannot be listed: {cause}"),
    }
}

fn to_json(PinEntry { name, status }: &PinEntry) -> Value {
    let change = status.change();
    let fields = change.map(Change::fields).unwrap_or_default();
    let findings = change.iter().flat_map(|change| &change.findings);
    json!({
        "name": name,
        "kind": kind(status),
        "detail": describe(status),
        "hash": change.map(Change::version),
        "widens": change.is_some_and(Change::widens),
        "served_as_pinned": change.is_some_and(|change| change.is_served_as_pinned),
        "run_time": change.is_some_and(|change| change.is_at_run_time),
        "changes": Vec::from_iter(fields.iter().map(FieldChange::to_json)),
        "scan": Vec::from_iter(findings.map(Finding::to_json)),
    })
}

fn print_entry(out: &mut impl Write, PinEntry { name, status }: &PinEntry) -> io::Result<()> {
    writeln!(out, "{}", printable(&format!("{name}: {}", describe(status))))?;
    let Some(change) = status.change() else { return Ok(()) };
    change.fields().iter().try_for_each(|field| print_field(out, field))?;
    for finding in &change.findings {
        writeln!(
            out,
            "  {}: {finding}",
            if finding.strength == Strength::Strong { "SUSPICIOUS" } else { "warning" }
        )?;
    }
    if change.is_at_run_time {
        writeln!(out, "  A running server offered this, and one that has just started does not.")?;
    }
    if change.is_served_as_pinned {
        writeln!(out, "  It is only reworded, so clients still get it, with the pinned text.")?;
    } else if change.item.as_tool().is_some() && change.live.is_some() {
        let verdict = match change.drift {
            Drift::New => "A new tool widens what the namespace can do.",
            _ if change.widens() => "This widens what the tool can do.",
            _ => "Its parameters and hints allow no more than before.",
        };
        writeln!(out, "  {verdict}")?;
    }
    if status.is_problem() {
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
