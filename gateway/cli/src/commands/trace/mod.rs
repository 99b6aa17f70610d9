//! `trace show`: a call or a run, drawn from the ledger.

mod run;

use std::io::{self, BufWriter, Write};

use futures_util::TryStreamExt;
use toolgate_config::Config;
use toolgate_core::{CallRecord, CallState, Stage};
use toolgate_store::{Filter, LedgerReader};
use toolgate_telemetry::{PartKind, Traced, call_of_trace, otlp_json, step_json, timeline};
use toolgate_wire::json::{quote, single_line};
use toolgate_wire::text::{excerpt, printable};

use super::ledger::open_for_queries;
use super::{Outcome, Verdict};
use crate::args::Format;
use crate::error::Error;
use crate::output::{shell_word, table};

const BAR_CHARS: u64 = 24;
const MAX_STEPS: u32 = 10_000;
const MAX_RUN_BYTES: usize = 256 << 20;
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
    crate::process::block_on(show(config, command))
}

async fn show(
    config: &Config,
    TraceCommand::Show { id, principal, otlp, format }: TraceCommand,
) -> Outcome {
    let unknown = || {
        Error::NotFound(format!(
            "the ledger has no call or run {id}; `toolgate ledger list` shows the ids"
        ))
    };
    let ledger = open_for_queries(config).await?.ok_or_else(unknown)?;
    let (calls, is_run) = match of_call(&ledger, &id).await? {
        Some(calls) => (calls, false),
        None => (of_run(&ledger, &id, principal.clone()).await?, true),
    };
    let principal = calls.first().map(|call| call.principal.clone()).or(principal);
    let turns = if is_run { ledger.turns(&id, principal.as_deref()).await? } else { Vec::new() };
    if calls.is_empty() && turns.is_empty() {
        return Err(unknown());
    }
    let (run, out) = (
        calls.first().map_or(id.clone(), |call| call.run.clone()),
        &mut BufWriter::new(io::stdout().lock()),
    );
    if otlp {
        let spans = otlp_json(&Vec::from_iter(calls.into_iter().map(Traced::from)));
        writeln!(out, "{}", spans.map_err(io::Error::from)?)?;
    } else if format.json {
        writeln!(
            out,
            r#"{{"run":{},"steps":[{}],"turns":{}}}"#,
            quote(&run),
            Vec::from_iter(calls.iter().map(step_json)).join(","),
            serde_json::json!(turns)
        )?;
    } else if let Some(call) = calls.first().filter(|_| !is_run) {
        draw_call(out, call)?;
    } else {
        run::draw(out, &run, &calls, turns)?;
    }
    Ok(out.flush().map(|()| Verdict::Good)?)
}

/// The call, and then its fallbacks.
async fn of_call(ledger: &LedgerReader, given: &str) -> Result<Option<Vec<CallRecord>>, Error> {
    let id = given.split_once("call_id=").map_or(given.trim(), |(_, rest)| {
        rest.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or(rest)
    });
    let Some(call) = ledger.call(&call_of_trace(id).unwrap_or_else(|| id.to_uppercase())).await?
    else {
        return Ok(None);
    };
    let mut fallbacks =
        Vec::from_iter(call.detail.attempts.iter().filter_map(|attempt| attempt.call.clone()));
    fallbacks.dedup();
    let mut calls = vec![call];
    for id in fallbacks {
        calls.extend(ledger.call(&id).await?);
    }
    Ok(Some(calls))
}

async fn of_run(
    ledger: &LedgerReader,
    run: &str,
    principal: Option<String>,
) -> Result<Vec<CallRecord>, Error> {
    let (filter, mut calls, mut bytes) =
        (Filter { run: Some(run.into()), principal, ..Filter::default() }, Vec::new(), 0);
    let mut found = ledger.calls(filter, Some(MAX_STEPS + 1));
    while bytes <= MAX_RUN_BYTES
        && let Some(call) = found.try_next().await?
    {
        bytes += call.arguments.as_ref().map_or(0, String::len);
        calls.push(call);
    }
    if calls.len() > MAX_STEPS as usize || bytes > MAX_RUN_BYTES {
        return Err(Error::NotFound(format!(
            "the run has over {MAX_STEPS} calls or 256 MiB of arguments; use `toolgate ledger list --run {}`",
            shell_word(run)
        )));
    }
    let mut principals = calls.iter().map(|call| &call.principal);
    if let Some((one, other)) =
        principals.next().and_then(|one| Some((one, principals.find(|other| *other != one)?)))
    {
        return Err(Error::Usage(format!(
            "both `{one}` and `{other}` have a run of this name; choose with --principal"
        )));
    }
    Ok(calls)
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
