//! The `ledger` commands.

mod args;
mod chain;
mod changes;
mod export;
mod list;
mod resolve;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::ops::ControlFlow;

pub use args::LedgerCommand;
pub(super) use list::outcome;
use toolgate_config::Config;
use toolgate_core::{CallRecord, Event};
use toolgate_store::BlockingReader;
use toolgate_wire::text::visible_json;

use super::{Outcome, Verdict};
use crate::error::Error;
use crate::output::table;
use crate::process::with_store;
use crate::progress::Progress;

pub fn ledger(config: &Config, command: LedgerCommand) -> Outcome {
    let out = &mut BufWriter::new(io::stdout().lock());
    match command {
        LedgerCommand::List(args) => list::run(&mut *out, config, args)?,
        LedgerCommand::Export(args) => export::run(out, config, args)?,
        LedgerCommand::Events { limit, format } => {
            let events = BlockingReader::of(&config.gateway)?
                .map(|reader| reader.events(limit))
                .transpose()?;
            print_events(out, events.unwrap_or_default(), format.json)?;
        }
        LedgerCommand::Changes { run, format } => {
            let reader = open_for_queries(config)?
                .ok_or_else(|| Error::NotFound("no calls have been recorded".into()))?;
            changes::print(out, config, &reader, &run, format.json)?;
        }
        LedgerCommand::Artifact { id } => print_artifact(out, config, id)?,
        LedgerCommand::Resolve(args) => resolve::run(out, config, args)?,
        LedgerCommand::Verify { head, format } => {
            return chain::verify(out, config, head.as_deref(), format);
        }
        LedgerCommand::Head(format) => chain::head(out, config, format)?,
        LedgerCommand::Migrate(format) => chain::migrate(out, config, format)?,
        LedgerCommand::Prune(args) => chain::prune(out, config, args)?,
    }
    Ok(out.flush().map(|()| Verdict::Good)?)
}

fn print_artifact(out: &mut impl Write, config: &Config, id: String) -> Result<(), Error> {
    let of_call = BlockingReader::of(&config.gateway)?
        .map(|reader| reader.call(&id.trim().to_uppercase()))
        .transpose()?;
    let id = of_call.flatten().and_then(|call| call.detail.artifact).unwrap_or(id);
    let stored =
        with_store(config, async |store| Ok(store.artifacts.get(id.trim(), None).await?))?;
    let (_, result) = stored.ok_or_else(|| {
        Error::NotFound(format!("there is no artifact for {id}; it may have expired"))
    })?;
    Ok(writeln!(
        out,
        "{}",
        if io::stdout().is_terminal() { visible_json(&result) } else { result }
    )?)
}

pub(super) fn find_call(config: &Config, id: &str) -> Result<(BlockingReader, CallRecord), Error> {
    let unknown = || {
        Error::NotFound(format!(
            "the ledger has no call {id}; `toolgate ledger list` shows the ids"
        ))
    };
    let mut reader = BlockingReader::of(&config.gateway)?.ok_or_else(unknown)?;
    reader.settle_orphans()?;
    let call = reader.call(&id.trim().to_uppercase())?.ok_or_else(unknown)?;
    Ok((reader, call))
}

/// `None` if there is no ledger yet.
pub(super) fn open_for_queries(config: &Config) -> Result<Option<BlockingReader>, Error> {
    let Some(mut ledger) = BlockingReader::of(&config.gateway)? else { return Ok(None) };
    if let Err(error) = ledger.settle_orphans() {
        tracing::error!("calls of dead processes may still show as `started`: {error}");
    }
    if let Err(error) = ledger.catch_up(&mut Progress::new("Indexing").of_all()) {
        tracing::warn!("the ledger cannot be indexed, so filters are slow: {error}");
    }
    Ok(Some(ledger))
}

pub(super) fn until_error(
    mut print: impl FnMut(CallRecord) -> io::Result<()>,
) -> impl FnMut(CallRecord) -> ControlFlow<io::Error> {
    move |call| print(call).map_or_else(ControlFlow::Break, ControlFlow::Continue)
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
