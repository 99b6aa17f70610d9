//! `policy replay`.

use std::io::{self, Write};
use std::time::SystemTime;

use serde_json::{Value, json};
use toolgate_catalog::Lock;
use toolgate_config::{Config, Purpose};
use toolgate_ops::policy::{ReplayOptions, ReplayReport, replay};
use toolgate_policy::Action;
use toolgate_store::LedgerReader;

use crate::args::FormatArgs;
use crate::commands::{CommandResult, Verdict, verdict_after_output};
use crate::output::{counted, table};
use crate::process::{block_on, with_store_interruptible};

pub fn run(
    config: &Config,
    lock: &Lock,
    since: Option<SystemTime>,
    strict: bool,
    format: FormatArgs,
) -> CommandResult {
    // Opening the store would create one.
    let has_ledger = block_on(async { Ok(LedgerReader::open(&config.gateway).await?.is_some()) })?;
    let report = if has_ledger {
        // `config` may have a draft in place of the deployment's own policy.
        let own = toolgate_config::load(&config.gateway.file, Purpose::Check);
        let in_force = (!own.has_errors()).then_some(&own.config.policies.policy);
        let options = ReplayOptions { since, in_force };
        with_store_interruptible(config, async |store| {
            Ok(replay(config, lock, store, options).await?)
        })?
    } else {
        ReplayReport::default()
    };
    let out = &mut io::stdout().lock();
    let written =
        if format.json { writeln!(out, "{}", to_json(&report)) } else { print(out, &report) };
    verdict_after_output(Verdict::good_if(!strict || report.changes.is_empty()), written)
}

fn to_json(report: &ReplayReport) -> Value {
    let changes = report.changes.iter().map(|(change, calls)| {
        let mut row = json!({
            "rule": change.rule,
            "was_rule": change.was_rule,
            "from": change.from,
            "to": change.to,
            "calls": calls.count,
            "examples": calls.examples,
        });
        for (key, limit) in [("limit", &change.limit), ("was_limit", &change.was_limit)] {
            if let (Some(row), Some(id)) = (row.as_object_mut(), limit) {
                row.insert(key.to_owned(), json!(id));
            }
        }
        row
    });
    json!({
        "calls": report.total(),
        "changed": report.changed(),
        "unchanged": report.unchanged,
        "undecidable": report.undecidable,
        "skipped": report.skipped,
        "changes": Vec::from_iter(changes),
    })
}

fn print(out: &mut impl Write, report: &ReplayReport) -> io::Result<()> {
    let decided = |action: Action, rule: &Option<String>, limit: &Option<String>| {
        let decider = rule.as_deref().unwrap_or("trust table").trim_matches(['(', ')']);
        let kind = if limit.is_some() { "limit " } else { "" };
        format!("{} ({kind}{decider})", action.as_str())
    };
    let rows = Vec::from_iter(report.changes.iter().map(|(change, calls)| {
        [
            calls.count.to_string(),
            decided(change.from, &change.was_rule, &change.was_limit),
            decided(change.to, &change.rule, &change.limit),
            calls.examples.join(" "),
        ]
    }));
    if !rows.is_empty() {
        table(out, ["CALLS", "WAS", "WOULD BE", "FOR EXAMPLE"], &rows)?;
        writeln!(out)?;
    }
    let ReplayReport { unchanged, undecidable, skipped, .. } = report;
    writeln!(
        out,
        "Replayed {}: {} would change, {unchanged} would not, {undecidable} undecidable, \
         {skipped} never reached policy.",
        counted(report.total(), "call"),
        report.changed(),
    )
}
