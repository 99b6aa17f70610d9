//! `trace show`: a call or a run, drawn from the ledger.

mod run;

use std::io::{self, BufWriter, Write};

use toolgate_config::Config;
use toolgate_core::{CallRecord, CallState, FileChange, Stage};
use toolgate_ops::reports::{self, History, HistoryError, HistorySubject};
use toolgate_telemetry::{PartKind, Traced, otlp_json, step_json, timeline};
use toolgate_wire::json::{quote, single_line};
use toolgate_wire::text::{excerpt, printable};

use super::ledger::open_for_queries;
use super::{CommandResult, Verdict};
use crate::args::FormatArgs;
use crate::output::{section, table};
use crate::process::block_on;

const BAR_CHARS: u64 = 24;
const MAX_ARGUMENTS_BYTES: usize = 500;

#[derive(Debug, clap::Subcommand)]
pub enum TraceCommand {
    /// Draw a call's stages and attempts, or a run's calls
    Show {
        /// A call's id, an error's text that holds one, a trace's id, or a run
        id: String,
        /// For a run whose name several principals have used
        #[arg(long, value_name = "NAME")]
        principal: Option<String>,
        /// Print OTLP JSON
        #[arg(long, conflicts_with = "json")]
        otlp: bool,
        #[command(flatten)]
        format: FormatArgs,
    },
}

pub fn trace(config: &Config, command: TraceCommand) -> CommandResult {
    let TraceCommand::Show { id, principal, otlp, format } = command;
    let History { subject, run, calls, turns } = block_on(async {
        let ledger = open_for_queries(config).await?;
        let ledger = ledger.ok_or_else(|| HistoryError::Unknown(id.clone()))?;
        Ok(reports::history(&ledger, &id, principal).await?)
    })?;
    let out = &mut BufWriter::new(io::stdout().lock());
    if otlp {
        let spans = otlp_json(&Vec::from_iter(calls.into_iter().map(Traced::from)));
        writeln!(out, "{}", spans.map_err(io::Error::from)?)?;
    } else if format.json {
        let steps = Vec::from_iter(calls.iter().map(step_json)).join(",");
        let turns = serde_json::json!(turns);
        writeln!(out, r#"{{"run":{},"steps":[{steps}],"turns":{turns}}}"#, quote(&run))?;
    } else if let (HistorySubject::Call, Some(call)) = (subject, calls.first()) {
        draw_call(out, call)?;
    } else {
        run::draw(out, &run, &calls, turns)?;
    }
    out.flush()?;
    Ok(Verdict::Good)
}

fn format_duration(us: u64) -> String {
    if us < 1_000_000 {
        format!("{:.2} ms", us as f64 / 1e3)
    } else {
        format!("{:.2} s", us as f64 / 1e6)
    }
}

/// A bar for a part of a timeline that is `total_us` long. At least one character is filled.
fn bar(start_us: u64, duration_us: u64, total_us: u64) -> String {
    let column = |us: u64| (us.saturating_mul(BAR_CHARS) / total_us.max(1)).min(BAR_CHARS - 1);
    let last_us = start_us.saturating_add(duration_us).saturating_sub(1).max(start_us);
    let filled = column(start_us)..=column(last_us);
    (0..BAR_CHARS).map(|at| if filled.contains(&at) { '█' } else { '·' }).collect()
}

fn ending(call: &CallRecord) -> String {
    match call.code {
        Some(code) => format!("{} ({})", call.state.as_str(), code.as_str()),
        None => call.state.as_str().into(),
    }
}

/// The labelled lines above a call's timeline. Those with `None` are left out.
fn facts(call: &CallRecord) -> [(&'static str, Option<String>); 11] {
    let detail = &call.detail;
    let started_at = humantime::format_rfc3339_millis(call.started_at);
    let client = call.client.as_ref().map(|client| format!(" with {client}")).unwrap_or_default();
    let arguments = call.arguments.clone().map(single_line);
    let resolution = detail.resolution.as_ref().map(|resolution| {
        let note = resolution.note.as_deref().unwrap_or_default();
        format!("by {} at {} {note}", resolution.by, resolution.at)
    });
    [
        ("call", Some(format!("{} at {started_at}", call.id))),
        ("run", Some(format!("{}, step {}", call.run, call.step.unwrap_or_default()))),
        ("caller", Some(format!("{}{client}", call.principal))),
        ("arguments", arguments.map(|json| excerpt(&json, MAX_ARGUMENTS_BYTES).into_owned())),
        ("rule", detail.rule.clone()),
        ("trace", detail.trace.as_ref().map(|trace| trace.parent.clone())),
        ("in place of", detail.fallback_for.clone()),
        ("replay of", detail.replay_of.clone()),
        ("undoes", detail.undoes.clone()),
        ("not kept", detail.files_omitted.clone()),
        ("resolved", resolution),
    ]
}

/// What a call did to a file, and why that cannot be undone if it cannot.
pub(super) fn describe_file(file: &FileChange) -> String {
    let not_kept = file.not_kept.as_ref().map(|reason| format!(" (not kept, as {reason})"));
    format!("{} {}{}", file.verb(), file.path, not_kept.unwrap_or_default())
}

fn draw_call(out: &mut impl Write, call: &CallRecord) -> io::Result<()> {
    let detail = &call.detail;
    let total_us = detail.duration_us.unwrap_or_default();
    let took =
        detail.duration_us.map(|us| format!(" in {}", format_duration(us))).unwrap_or_default();
    writeln!(out, "{}: {}{took}\n", printable(&call.tool), ending(call))?;
    for (label, fact) in facts(call) {
        if let Some(fact) = fact {
            writeln!(out, "{label:11} {}", printable(fact.trim_end()))?;
        }
    }
    let rows = Vec::from_iter(timeline(call).iter().map(|part| {
        let name = match part.kind {
            PartKind::Stage(stage) => stage.as_str().to_owned(),
            PartKind::Attempt { index, .. } => format!("  attempt {}", index + 1),
            PartKind::Check(_) => "  check".to_owned(),
        };
        let mark = if part.is_fault { "✗ " } else { "" };
        [
            name,
            format_duration(part.duration_us),
            bar(part.start_us, part.duration_us, total_us),
            format!("{mark}{}", part.note(call).unwrap_or_default()),
        ]
    }));
    if !rows.is_empty() {
        writeln!(out)?;
        table(out, ["STAGE", "TIME", "TIMELINE", "OUTCOME"], &rows)?;
    }
    section(out, "Files", detail.files.iter().map(describe_file))?;
    if let Some(message) = &detail.message {
        writeln!(
            out,
            "\nAt {}: {}",
            detail.stage.map_or("its end", Stage::as_str),
            printable(message)
        )?;
    }
    if call.state == CallState::Uncertain {
        writeln!(out, "Once you know: toolgate ledger resolve {} --as succeeded|failed", call.id)?;
    }
    Ok(())
}
