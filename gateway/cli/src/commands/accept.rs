//! `accept`: an operator confirms that lost files, or a lost database, are meant to be gone.

use std::io::{self, Write};

use clap::ValueEnum;
use serde_json::json;
use toolgate_config::{Config, Diagnostic, Severity};
use toolgate_core::Event;
use toolgate_store::{Database, Store, StoreError};
use toolgate_wire::text::printable;

use super::{CommandResult, Verdict};
use crate::args::OperatorArgs;
use crate::error::Error;
use crate::logging::Logs;
use crate::process::record_inventory;

#[derive(Debug, clap::Args)]
pub struct AcceptArgs {
    what: LossKind,
    #[command(flatten)]
    operator: OperatorArgs,
}

/// Each is accepted by name, so that nobody accepts a loss that they were not told of.
#[derive(Debug, Clone, Copy, ValueEnum)]
enum LossKind {
    /// Files or folders of the configuration that are gone or empty
    Files,
    /// A ledger.db that is missing, damaged or replaced
    Ledger,
    /// A governance.db that is missing, damaged or replaced
    Governance,
    /// A PostgreSQL database that is emptied or replaced
    Postgres,
}

pub fn accept(
    config: &Config,
    diagnostics: &[Diagnostic],
    losses: Vec<String>,
    args: &AcceptArgs,
    logs: &Logs,
) -> CommandResult {
    let errors = diagnostics.iter().filter(|problem| problem.severity == Severity::Error);
    let database = match args.what {
        LossKind::Files => None,
        LossKind::Ledger => Some(Database::Ledger),
        LossKind::Governance => Some(Database::Governance),
        LossKind::Postgres => Some(Database::Postgres),
    };
    let accepted = match database {
        // A file that cannot be read would be accepted as gone.
        None if errors.count() == losses.len() => {
            if !losses.is_empty() {
                record_inventory(config)?;
            }
            losses
        }
        Some(database) if config.gateway.is_state_known => {
            super::stop_residents(&config.gateway).map_err(Error::Process)?;
            Vec::from_iter(crate::process::run(async |_| {
                Ok(toolgate_store::accept(&config.gateway, database).await?)
            })?)
        }
        _ => {
            logs.report(diagnostics);
            return Ok(Verdict::Bad);
        }
    };
    if accepted.is_empty() {
        writeln!(io::stdout(), "Nothing of that kind is lost, so nothing was changed.")?;
        return Ok(Verdict::Good);
    }
    for loss in &accepted {
        writeln!(io::stdout(), "Accepted: {}.", printable(loss))?;
    }
    let event =
        Event::now("loss_accepted", json!({ "losses": accepted, "by": args.operator.name() }));
    crate::process::block_on(record(config, event))?;
    Ok(Verdict::Good)
}

async fn record(config: &Config, event: Event) -> Result<(), Error> {
    match Store::open(&config.gateway).await {
        Ok(store) => {
            store.append_event(event);
            Ok(store.close().await?)
        }
        Err(also @ StoreError::Gone { .. }) => {
            Ok(writeln!(io::stderr(), "This is not recorded, as more is lost: {also}")?)
        }
        Err(error) => Err(error.into()),
    }
}
