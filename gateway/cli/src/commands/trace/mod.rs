//! `trace show`: a call or a run, drawn from the ledger.

mod run;

use std::io::{self, BufWriter, Write};

use toolgate_config::Config;
use toolgate_core::{CallRecord, CallState, Stage};
use toolgate_ops::reports::{self, History, HistoryError, HistorySubject};
use toolgate_telemetry::{PartKind, Traced, otlp_json, step_json, timeline};
use toolgate_wire::json::{quote, single_line};
use toolgate_wire::text::{excerpt, printable};

use super::ledger::open_for_queries;
use super::{Outcome, Verdict};
use crate::args::Format;
use crate::output::table;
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
        format: Format,
    },
}

pub fn trace(config: &Config, command: TraceCommand) -> Outcome {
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

fn time(us: u64) -> String {
    if us < 1_000_000 {
        format!("{:.2} ms", us as f64 / 1e3)
    } else {
        format!("{:.2} s", us as f64 / 1e6)
    }
}

fn bar(start_us: u64, duration_us: u64, all_us: u64) -> String {
    let place = |us: u64| (us.saturating_mul(BAR_CHARS) / all_us.max(1)).min(BAR_CHARS - 1);
    let filled = place(start_us)
        ..=place(start_us.saturating_add(duration_us).saturating_sub(1).max(start_us));
    (0..BAR_CHARS).map(|at| if filled.contains(&at) { '█' } else { '·' }).collect()
}

fn ending(call: &CallRecord) -> String {
    format!(
        "{}{}",
        call.state.as_str(),
        call.code.map(|code| format!(" ({})", code.as_str())).unwrap_or_default()
    )
}

fn draw_call(out: &mut impl Write, call: &CallRecord) -> io::Result<()> {
    let (detail, all_us) = (&call.detail, call.detail.duration_us.unwrap_or_default());
    let took = detail.duration_us.map(|us| format!(" in {}", time(us))).unwrap_or_default();
    writeln!(out, "{}: {}{took}\n", printable(&call.tool), ending(call))?;
    let facts = [
        (
            "call",
            Some(format!("{} at {}", call.id, humantime::format_rfc3339_millis(call.started_at))),
        ),
        ("run", Some(format!("{}, step {}", call.run, call.step.unwrap_or_default()))),
        (
            "caller",
            Some(format!(
                "{}{}",
                call.principal,
                call.client.as_ref().map(|client| format!(" with {client}")).unwrap_or_default()
            )),
        ),
        (
            "arguments",
            call.arguments
                .as_ref()
                .map(|json| excerpt(&single_line(json.clone()), MAX_ARGUMENTS_BYTES).into_owned()),
        ),
        ("rule", detail.rule.clone()),
        ("trace", detail.trace.as_ref().map(|trace| trace.parent.clone())),
        ("in place of", detail.fallback_for.clone()),
        ("replay of", detail.replay_of.clone()),
        (
            "resolved",
            detail.resolution.as_ref().map(|done| {
                format!(
                    "by {} at {} {}",
                    done.by,
                    done.at,
                    done.note.as_deref().unwrap_or_default()
                )
            }),
        ),
    ];
    for (label, fact) in facts.into_iter().filter_map(|(label, fact)| Some((label, fact?))) {
        writeln!(out, "{label:11} {}", printable(fact.trim_end()))?;
    }
    let rows = Vec::from_iter(timeline(call).iter().map(|part| {
        let name = match part.kind {
            PartKind::Stage(stage) => stage.as_str().to_owned(),
            PartKind::Attempt { index, .. } => format!("  attempt {}", index + 1),
        };
        let mark = if part.is_fault { "✗ " } else { "" };
        [
            name,
            time(part.duration_us),
            bar(part.start_us, part.duration_us, all_us),
            format!("{mark}{}", part.note(call).unwrap_or_default()),
        ]
    }));
    if !rows.is_empty() {
        writeln!(out)?;
        table(out, ["STAGE", "TIME", "TIMELINE", "OUTCOME"], &rows)?;
    }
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
