//! `ledger runs`.

use std::io::Write;

use toolgate_config::Config;
use toolgate_ops::activity::{self, RunList, RunSummary, Scope};
use toolgate_store::Filter;

use super::args::RunsArgs;
use crate::error::Error;
use crate::output::{local_time, table};
use crate::process::with_store_if_any;

const HEADER: [&str; 8] =
    ["LAST CALL", "RUN", "PRINCIPAL", "CALLS", "ASKED", "REFUSED", "FAILED", "WHAT IT DID"];
/// The latest runs are looked for among this many calls, unless a time or all are asked for.
const RECENT_CALLS: u32 = 100_000;

pub fn run(out: &mut impl Write, config: &Config, args: RunsArgs) -> Result<(), Error> {
    let RunsArgs { limit, period, format } = args;
    let filter = Filter::from(period);
    let limit = (limit > 0).then_some(limit);
    let max_calls = (filter.since.is_none() && limit.is_some()).then_some(RECENT_CALLS);
    let RunList { mut runs, more, read_from } = with_store_if_any(config, async |store| {
        let Some(store) = store else { return Ok(RunList::default()) };
        store.reader().settle_orphans().await?;
        Ok(activity::runs(store, Scope { filter, max_calls }, limit).await?)
    })?;
    runs.reverse();
    if format.json {
        for run in &runs {
            writeln!(out, "{}", serde_json::json!(run))?;
        }
        return Ok(());
    }
    if runs.is_empty() {
        return Ok(writeln!(out, "No runs match.")?);
    }
    table(out, HEADER, &Vec::from_iter(runs.into_iter().map(row)))?;
    if more {
        writeln!(out, "There are older runs; see --limit and --until.")?;
    }
    if let Some(time) = read_from {
        writeln!(out, "Calls before {} are not counted; --since goes further.", local_time(&time))?;
    }
    Ok(())
}

fn row(run: RunSummary) -> [String; 8] {
    let mut words = run.summary;
    for (calls, state) in [(run.uncertain, "uncertain"), (run.waiting, "waiting")] {
        if calls > 0 {
            words += &format!("; {calls} {state}");
        }
    }
    [
        local_time(&run.last_call_at),
        run.run,
        run.principal,
        run.calls.to_string(),
        run.asked.to_string(),
        run.refused.to_string(),
        run.failed.to_string(),
        words,
    ]
}
