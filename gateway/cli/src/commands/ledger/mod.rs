//! The `ledger` commands.

mod args;
mod chain;
mod changes;
mod events;
mod export;
mod list;
mod pages;
mod resolve;
mod runs;
mod stream;
mod verify;

use std::io::{self, BufWriter, IsTerminal, Write};

pub use args::{LedgerCommand, PeriodArgs};
pub(super) use changes::compensation_command;
use toolgate_config::Config;
use toolgate_core::CallRecord;
use toolgate_ops::calls::{self, CallError};
use toolgate_store::LedgerReader;
use toolgate_wire::text::visible_json;

use super::{CommandResult, Verdict};
use crate::error::Error;
use crate::process::{block_on, with_store};
use crate::progress::ProgressLine;

pub fn ledger(config: &Config, command: LedgerCommand) -> CommandResult {
    let out = &mut BufWriter::new(io::stdout().lock());
    match command {
        LedgerCommand::List(args) => block_on(list::run(&mut *out, config, args))?,
        LedgerCommand::Runs(args) => runs::run(out, config, args)?,
        LedgerCommand::Export(args) => block_on(export::run(out, config, args))?,
        LedgerCommand::Stream(args) => block_on(stream::run(config, args))?,
        LedgerCommand::Events(args) => block_on(events::run(&mut *out, config, args))?,
        LedgerCommand::Changes { run, format } => {
            block_on(changes::print(out, config, &run, format.json))?;
        }
        LedgerCommand::Artifact { id } => print_artifact(out, config, id)?,
        LedgerCommand::Resolve(args) => block_on(resolve::run(out, config, args))?,
        LedgerCommand::Verify(args) => return block_on(verify::ledger(out, config, args)),
        LedgerCommand::Head { signed, format } => {
            block_on(chain::head(out, config, signed, format))?
        }
        LedgerCommand::Key { new } => chain::key(out, config, new)?,
        LedgerCommand::Migrate(format) => chain::migrate(out, config, format)?,
        LedgerCommand::Prune(args) => block_on(chain::prune(out, config, args))?,
    }
    Ok(out.flush().map(|()| Verdict::Good)?)
}

/// Runs the command if it is one that needs no configuration.
pub fn without_deployment(command: &LedgerCommand) -> Option<CommandResult> {
    let LedgerCommand::Verify(args) = command else { return None };
    Some(verify::export(args.export.as_deref()?, args))
}

/// `id` is an artifact's, or that of the call which made it.
fn print_artifact(out: &mut impl Write, config: &Config, id: String) -> Result<(), Error> {
    let result = with_store(config, async |store| {
        let call = store.reader().call(&id.trim().to_uppercase()).await?;
        let id = call.and_then(|call| call.detail.artifact).unwrap_or(id);
        match store.artifact(id.trim(), None).await? {
            Some(artifact) => Ok(artifact.contents),
            None => {
                Err(Error::NotFound(format!("there is no artifact for {id}; it may have expired")))
            }
        }
    })?;
    let text = if io::stdout().is_terminal() { visible_json(&result) } else { result };
    Ok(writeln!(out, "{text}")?)
}

pub(super) async fn find_call(config: &Config, id: &str) -> Result<CallRecord, Error> {
    Ok(calls::find(&open_for_call(config, id).await?, id).await?)
}

/// Opens the ledger in which the call `id` is to be found.
async fn open_for_call(config: &Config, id: &str) -> Result<LedgerReader, Error> {
    let ledger = LedgerReader::open(&config.gateway).await?;
    Ok(ledger.ok_or_else(|| CallError::NoSuchCall(id.into()))?)
}

/// Opens the ledger and brings it up to date. `None` if there is no ledger yet.
pub(super) async fn open_for_queries(config: &Config) -> Result<Option<LedgerReader>, Error> {
    let Some(ledger) = LedgerReader::open(&config.gateway).await? else { return Ok(None) };
    if let Err(error) = ledger.settle_orphans().await {
        tracing::error!("calls of dead processes may still show as `started`: {error}");
    }
    if let Err(error) = ledger.catch_up(ProgressLine::new("Indexing").into_percentage()).await {
        tracing::warn!("the ledger cannot be indexed, so filters are slow: {error}");
    }
    Ok(Some(ledger))
}

/// "1 entry", "2 entries".
fn counted_entries(count: usize) -> String {
    format!("{count} {}", if count == 1 { "entry" } else { "entries" })
}
