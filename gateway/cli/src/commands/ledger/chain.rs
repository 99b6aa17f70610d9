//! `ledger verify`, `ledger head`, `ledger prune` and `ledger migrate`.

use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use serde_json::json;
use toolgate_config::{Config, read_text};
use toolgate_store::{Flaw, Head, LedgerReader, Moved, Pruned, Verification};
use toolgate_wire::text::printable;

use super::args::PruneArgs;
use crate::args::FormatArgs;
use crate::commands::{CommandResult, Verdict, verdict_after_output};
use crate::error::Error;
use crate::progress::ProgressLine;

fn ledger_location(Config { gateway, .. }: &Config) -> String {
    if gateway.stores.postgres.is_some() {
        "PostgreSQL".into()
    } else {
        gateway.state.display().to_string()
    }
}

async fn open_existing(config: &Config) -> Result<LedgerReader, Error> {
    let missing = || Error::NotFound(format!("there is no ledger in {}", ledger_location(config)));
    LedgerReader::open(&config.gateway).await?.ok_or_else(missing)
}

pub async fn head(out: &mut impl Write, config: &Config, format: FormatArgs) -> Result<(), Error> {
    let head = open_existing(config).await?.head().await?;
    let text = if format.json { head.to_json().to_string() } else { head.to_string() };
    Ok(writeln!(out, "{text}")?)
}

fn read_head(given: &str) -> Result<Head, Error> {
    let unusable = |why: String| {
        Error::Usage(format!(
            "--head takes what `toolgate ledger head` prints, or a file that holds it: {why}"
        ))
    };
    let in_file = || {
        let text = read_text(Path::new(given))
            .map_err(|error| unusable(format!("{given} cannot be read: {error}")))?;
        // In a file that heads are appended to, the last vouches for the others.
        let last_line = || Head::parse(text.trim().lines().last()?);
        Head::parse(&text)
            .or_else(last_line)
            .ok_or_else(|| unusable(format!("{given} holds something else")))
    };
    Head::parse(given).map_or_else(in_file, Ok)
}

pub async fn verify(
    out: &mut impl Write,
    config: &Config,
    head: Option<&str>,
    format: FormatArgs,
) -> CommandResult {
    let kept = head.map(read_head).transpose()?;
    let ledger = if kept.is_some() {
        Some(open_existing(config).await?)
    } else {
        LedgerReader::open(&config.gateway).await?
    };
    let report = match ledger {
        Some(ledger) => {
            ledger.verify(kept.clone(), ProgressLine::new("Verifying").into_percentage()).await?
        }
        None if format.json => Verification::default(),
        None => {
            writeln!(out, "There is no ledger in {} yet.", ledger_location(config))?;
            return Ok(Verdict::Good);
        }
    };
    let written = print(out, &report, kept.is_some(), format).and_then(|()| out.flush());
    verdict_after_output(Verdict::good_if(report.flaws.is_empty()), written)
}

fn print(
    out: &mut impl Write,
    report: &Verification,
    has_head: bool,
    format: FormatArgs,
) -> io::Result<()> {
    let Verification { entries, head, flaws, last, pruned, further_chains } = report;
    let problems: Vec<_> = flaws.iter().map(ToString::to_string).collect();
    if format.json {
        let report = json!({
            "ok": flaws.is_empty(),
            "entries": entries,
            "last": last,
            "pruned": pruned,
            "head": (*entries > 0).then_some(head),
            "problems": problems,
        });
        return writeln!(out, "{report}");
    }
    problems.iter().try_for_each(|problem| writeln!(out, "{}", printable(problem)))?;
    if flaws.iter().any(Flaw::is_alteration) {
        return writeln!(out, "The ledger has been altered.");
    }
    if !flaws.is_empty() {
        return Ok(());
    }
    if *entries == 0 {
        return writeln!(out, "The ledger is empty.");
    }
    if *further_chains > 0 {
        writeln!(out, "The ledger is intact up to the head {head}.")?;
    } else {
        writeln!(out, "The ledger is intact up to entry {last}, whose hash is {head}.")?;
    }
    if *pruned > 0 && *further_chains > 0 {
        writeln!(out, "The oldest were pruned, {pruned} in all.")?;
    } else if *pruned > 0 {
        writeln!(out, "It begins at entry {}; those before were pruned.", pruned + 1)?;
    }
    if has_head { writeln!(out, "It holds the given head.") } else { Ok(()) }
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
    let Pruned { entries, stopped_at } = match super::open_for_queries(config).await? {
        Some(ledger) if dry_run => ledger.prunable(before).await?,
        Some(ledger) => {
            ledger
                .prune(before, &operator.name(), ProgressLine::new("Pruning").into_percentage())
                .await?
        }
        None => Pruned::default(),
    };
    if format.json {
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
    if let Some(id) = stopped_at {
        writeln!(
            out,
            "The call {id} is running or uncertain, so it and all later ones are kept. \
             `toolgate ledger resolve` settles an uncertain one."
        )?;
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
