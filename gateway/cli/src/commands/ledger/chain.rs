//! `ledger head`, `ledger key`, `ledger prune` and `ledger migrate`.

use std::io::Write;
use std::time::SystemTime;

use serde_json::json;
use toolgate_config::Config;
use toolgate_ops::audit::heads;
use toolgate_ops::audit::signing::SigningKey;
use toolgate_store::{LedgerReader, Moved, Pruned};

use super::args::PruneArgs;
use crate::args::FormatArgs;
use crate::error::Error;
use crate::progress::ProgressLine;

pub(super) fn ledger_location(Config { gateway, .. }: &Config) -> String {
    if gateway.stores.postgres.is_some() {
        "PostgreSQL".into()
    } else {
        gateway.state.display().to_string()
    }
}

pub(super) fn no_ledger(config: &Config) -> Error {
    Error::NotFound(format!("there is no ledger in {}", ledger_location(config)))
}

pub(super) async fn open_existing(config: &Config) -> Result<LedgerReader, Error> {
    LedgerReader::open(&config.gateway).await?.ok_or_else(|| no_ledger(config))
}

pub async fn head(
    out: &mut impl Write,
    config: &Config,
    is_signed: bool,
    format: FormatArgs,
) -> Result<(), Error> {
    let head = open_existing(config).await?.head().await?;
    let text = if is_signed {
        heads::sign(&SigningKey::of(&config.gateway)?, &head, false)?
    } else if format.json {
        head.to_json().to_string()
    } else {
        head.to_string()
    };
    Ok(writeln!(out, "{text}")?)
}

pub fn key(out: &mut impl Write, config: &Config, is_new: bool) -> Result<(), Error> {
    let key = if is_new { SigningKey::create } else { SigningKey::of };
    Ok(write!(out, "{}", key(&config.gateway)?.public_pem())?)
}

pub async fn prune(
    out: &mut impl Write,
    config: &Config,
    PruneArgs { before, dry_run, operator, format }: PruneArgs,
) -> Result<(), Error> {
    let before = before.or_else(|| SystemTime::now().checked_sub(config.gateway.retention?));
    let before = before.ok_or_else(|| {
        Error::Usage(
            "say what to remove, as in `--before 90d`, or set `retention` in `[ledger]`".into(),
        )
    })?;
    let Pruned { entries, running, uncertain } = match super::open_for_queries(config).await? {
        Some(ledger) if dry_run => ledger.prunable(before).await?,
        Some(ledger) => {
            ledger
                .prune(before, &operator.name(), ProgressLine::new("Pruning").into_percentage())
                .await?
        }
        None => Pruned::default(),
    };
    if format.json {
        let stopped_at = running.as_ref().or(uncertain.first());
        return Ok(writeln!(
            out,
            "{}",
            json!({ "pruned": entries, "dry_run": dry_run, "stopped_at": stopped_at })
        )?);
    }
    writeln!(
        out,
        "{} {entries} {}.",
        if dry_run { "Would prune" } else { "Pruned" },
        if entries == 1 { "entry" } else { "entries" }
    )?;
    if let Some(id) = running {
        writeln!(out, "The call {id} is running, so it and all later ones are kept.")?;
    }
    if !uncertain.is_empty() {
        let count = uncertain.len();
        let calls = if count == 1 { "call is" } else { "calls are" };
        writeln!(out, "{count} uncertain {calls} kept. `toolgate ledger resolve` settles one.")?;
    }
    Ok(())
}

pub fn migrate(out: &mut impl Write, config: &Config, format: FormatArgs) -> Result<(), Error> {
    crate::commands::stop_residents(&config.gateway).map_err(Error::Process)?;
    let Moved { entries, head, kept_sessions } = crate::process::run(async |_| {
        Ok(toolgate_store::migrate(&config.gateway, ProgressLine::new("Moving").into_percentage())
            .await?)
    })?;
    if format.json {
        return Ok(writeln!(
            out,
            "{}",
            json!({ "entries": entries, "head": head.to_string(), "kept_sessions": kept_sessions })
        )?);
    }
    writeln!(out, "The ledger is in PostgreSQL, and verifies there up to {head}.")?;
    if !kept_sessions {
        writeln!(out, "A replica had been started already, so clients must open new sessions.")?;
    }
    Ok(writeln!(
        out,
        "The databases in {} are no longer used. Keep them as a backup.",
        config.gateway.state.display()
    )?)
}
