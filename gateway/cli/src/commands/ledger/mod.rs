//! The `ledger` commands.

mod changes;
mod resolve;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::ops::ControlFlow;

use toolgate_config::Config;
use toolgate_store::{Call, Event, LedgerReader, Verification};
use toolgate_wire::text::{printable, visible_json};

use super::{Outcome, Verdict, conclude};
use crate::args::LedgerCommand;
use crate::error::Error;
use crate::output::{Columns, table};
use crate::process::with_store;

const HEADER: [&str; 8] = ["STARTED", "CALL", "RUN", "STEP", "TOOL", "STATE", "CODE", "TIME"];
/// The rows that set the columns' widths. Later ones are printed as they are read.
const ALIGNED_ROWS: usize = 1000;

pub fn ledger(config: &Config, command: LedgerCommand) -> Outcome {
    let mut reader = LedgerReader::open(&config.gateway.state)?;
    let out = &mut BufWriter::new(io::stdout().lock());
    match command {
        LedgerCommand::List { limit, format } => {
            let limit = Some(limit).filter(|limit| *limit > 0);
            if format.json {
                each_call(reader, limit, |call| writeln!(out, "{}", call.to_json()))?;
            } else {
                print_table(out, reader, limit)?;
            }
            out.flush()?;
            Ok(Verdict::Good)
        }
        LedgerCommand::Events { limit, format } => {
            let events = reader.map(|reader| reader.events(limit)).transpose()?.unwrap_or_default();
            print_events(out, events, format.json).and_then(|()| out.flush())?;
            Ok(Verdict::Good)
        }
        LedgerCommand::Changes { run, format } => {
            let mut reader =
                reader.ok_or_else(|| Error::NotFound("no calls have been recorded".into()))?;
            reader.settle_orphans()?;
            changes::print(out, config, &reader, &run, format.json)?;
            Ok(out.flush().map(|()| Verdict::Good)?)
        }
        LedgerCommand::Artifact { id } => {
            let of_call =
                reader.map(|reader| reader.call(&id.trim().to_uppercase())).transpose()?.flatten();
            let id = of_call.and_then(|call| call.detail.artifact).unwrap_or(id);
            let stored =
                with_store(config, async |store| Ok(store.artifacts.get(id.trim(), None).await?))?;
            let (_, result) = stored.ok_or_else(|| {
                Error::NotFound(format!("there is no artifact for {id}; it may have expired"))
            })?;
            writeln!(
                out,
                "{}",
                if io::stdout().is_terminal() { visible_json(&result) } else { result }
            )?;
            Ok(out.flush().map(|()| Verdict::Good)?)
        }
        LedgerCommand::Resolve(args) => {
            resolve::run(out, config, args)?;
            Ok(out.flush().map(|()| Verdict::Good)?)
        }
        LedgerCommand::Verify(format) if reader.is_none() && !format.json => {
            writeln!(out, "There is no ledger in {} yet.", config.gateway.state.display())?;
            Ok(out.flush().map(|()| Verdict::Good)?)
        }
        LedgerCommand::Verify(format) => {
            let report = reader.as_mut().map(LedgerReader::verify).transpose()?.unwrap_or_default();
            let written = print_verification(out, &report, format.json).and_then(|()| out.flush());
            conclude(Verdict::good_if(report.flaws.is_empty()), written)
        }
    }
}

pub(super) fn find_call(config: &Config, id: &str) -> Result<(LedgerReader, Call), Error> {
    let unknown = || {
        Error::NotFound(format!(
            "the ledger has no call {id}; `toolgate ledger list` shows the ids"
        ))
    };
    let mut reader = LedgerReader::open(&config.gateway.state)?.ok_or_else(unknown)?;
    reader.settle_orphans()?;
    let call = reader.call(&id.trim().to_uppercase())?.ok_or_else(unknown)?;
    Ok((reader, call))
}

fn each_call(
    reader: Option<LedgerReader>,
    limit: Option<u32>,
    mut print: impl FnMut(Call) -> io::Result<()>,
) -> Result<(), Error> {
    let Some(mut reader) = reader else { return Ok(()) };
    if let Err(error) = reader.settle_orphans() {
        tracing::error!("calls of dead processes may still show as `started`: {error}");
    }
    let printed = reader.each_call(limit, |call| {
        print(call).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    })?;
    printed.break_value().map_or(Ok(()), |error| Err(error.into()))
}

fn print_table(
    out: &mut impl Write,
    reader: Option<LedgerReader>,
    limit: Option<u32>,
) -> Result<(), Error> {
    let (mut first_rows, mut columns) = (Vec::new(), None::<Columns>);
    each_call(reader, limit, |call| {
        if let Some(columns) = &mut columns {
            return columns.print(out, &row(call));
        }
        first_rows.push(row(call));
        if first_rows.len() == ALIGNED_ROWS {
            columns = Some(table(out, HEADER, &first_rows)?);
        }
        Ok(())
    })?;
    if first_rows.is_empty() {
        writeln!(out, "No calls have been recorded.")?;
    } else if columns.is_none() {
        table(out, HEADER, &first_rows)?;
    }
    Ok(())
}

fn row(call: Call) -> [String; 8] {
    [
        humantime::format_rfc3339_seconds(call.started_at).to_string(),
        call.id,
        call.run,
        call.step.unwrap_or_default().to_string(),
        call.tool,
        call.state.as_str().to_owned(),
        call.code.unwrap_or("-".into()).into_owned(),
        call.detail.duration_us.map_or("-".into(), |us| format!("{:.1} ms", us as f64 / 1000.0)),
    ]
}

fn print_events(out: &mut impl Write, events: Vec<Event>, as_json: bool) -> io::Result<()> {
    let time = |event: &Event| humantime::format_rfc3339_seconds(event.at).to_string();
    if as_json {
        let line = |e: &Event| serde_json::json!({ "id": e.id, "at": time(e), "event": e.name, "detail": e.detail });
        return events.iter().try_for_each(|event| writeln!(out, "{}", line(event)));
    }
    let rows: Vec<_> = events
        .iter()
        .map(|event| [time(event), event.name.clone(), event.detail.to_string()])
        .collect();
    table(out, ["AT", "EVENT", "DETAIL"], &rows).map(drop)
}

fn print_verification(
    out: &mut impl Write,
    report: &Verification,
    as_json: bool,
) -> io::Result<()> {
    let Verification { entries, head, flaws } = report;
    let problems: Vec<_> = flaws.iter().map(ToString::to_string).collect();
    if as_json {
        let head = (*entries > 0).then_some(head);
        let json = serde_json::json!({ "ok": flaws.is_empty(), "entries": entries, "head": head, "problems": problems });
        return writeln!(out, "{json}");
    }
    problems.iter().try_for_each(|problem| writeln!(out, "{}", printable(problem)))?;
    match (flaws.is_empty(), entries) {
        (false, _) => writeln!(out, "The ledger has been altered."),
        (true, 0) => writeln!(out, "The ledger is empty."),
        (true, _) => {
            writeln!(out, "The ledger is intact up to entry {entries}, whose hash is {head}.")
        }
    }
}
