//! `report`: what was changed, asked and refused within some time, and what was never used.

use std::io::{self, Write};
use std::sync::Arc;

use toolgate_config::Config;
use toolgate_ops::activity::{
    self, CallGroup, ChangedFile, Mention, NamespaceUse, Question, Report, Scope,
};
use toolgate_store::{Filter, parse_time};

use super::ledger::PeriodArgs;
use super::{CommandResult, Verdict};
use crate::args::FormatArgs;
use crate::error::Error;
use crate::output::{counted, local_time, section};
use crate::process::with_observer;

/// The calls of a group, and the unused tools of a namespace, that the text names.
const MAX_NAMED: usize = 5;

#[derive(Debug, clap::Args)]
pub struct ReportArgs {
    #[command(flatten)]
    period: PeriodArgs,
    #[command(flatten)]
    format: FormatArgs,
}

pub fn report(config: &Arc<Config>, ReportArgs { period, format }: ReportArgs) -> CommandResult {
    let mut filter = Filter::from(period);
    if filter.since.is_none() && filter.until.is_none() && filter.run.is_none() {
        filter.since = Some(parse_time("today").map_err(|why| Error::Usage(why.into()))?);
    }
    let run = filter.run.clone();
    let report = with_observer(config, async |engine, store, mut signals| {
        store.reader().settle_orphans().await?;
        let snapshot = engine.snapshot();
        let report = activity::report(&snapshot, store, Scope { filter, max_calls: None });
        Ok(signals.or_interrupted(report).await??)
    })?;
    if let Some(run) = run.filter(|_| report.calls == 0) {
        let hint = "`toolgate ledger runs` lists the runs";
        return Err(Error::NotFound(format!("no call of the run {run} matches; {hint}")));
    }
    let out = &mut io::stdout().lock();
    if format.json {
        writeln!(out, "{}", serde_json::json!(report))?;
    } else {
        print(out, &report)?;
    }
    Ok(Verdict::Good)
}

fn print(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let bound = |word, time: &Option<String>| {
        time.as_deref().map(|time| format!(" {word} {}", local_time(time))).unwrap_or_default()
    };
    writeln!(
        out,
        "{} in {}{}{}.",
        counted(report.calls, "call"),
        counted(report.runs, "run"),
        bound("since", &report.since),
        bound("until", &report.until)
    )?;
    section(out, "Files changed", report.files.iter().map(describe_file))?;
    section(out, "Other changes", report.changes.iter().flat_map(describe_group))?;
    section(out, "Asked", report.asked.iter().flat_map(describe_question))?;
    section(out, "Refused", report.refused.iter().flat_map(describe_group))?;
    section(out, "Failed", report.failed.iter().flat_map(describe_group))?;
    let wasteful = report.namespaces.iter().filter(|namespace| !namespace.unused.is_empty());
    section(
        out,
        "Never used, with the tokens that listing them takes",
        wasteful.map(describe_unused),
    )?;
    if report.left_out > 0 {
        writeln!(out, "\nThese lists have no room for {} more; ask about less.", report.left_out)?;
    }
    Ok(())
}

fn describe_file(file: &ChangedFile) -> String {
    let by = if file.calls == 1 { file.last.tool.clone() } else { counted(file.calls, "call") };
    format!("{:8} {}, by {by}", file.change, file.path)
}

fn describe_call(call: &Mention) -> String {
    format!(
        "  {}  {}",
        local_time(&call.at),
        call.gist.as_deref().unwrap_or("(arguments not recorded)")
    )
}

fn describe_group(group: &CallGroup) -> Vec<String> {
    let mut heading = format!("{}: {}", group.tool, counted(group.calls, "call"));
    for detail in [group.code, group.reason.as_deref()].into_iter().flatten() {
        heading += &format!("; {detail}");
    }
    let skipped = group.latest.len().saturating_sub(MAX_NAMED);
    let mut lines = vec![heading];
    if group.calls > MAX_NAMED as u64 {
        lines.push(format!("  The last {MAX_NAMED}:"));
    }
    lines.extend(group.latest.iter().skip(skipped).map(describe_call));
    lines
}

fn describe_question(question: &Question) -> [String; 2] {
    let Question { first, answer, by, passed, reason, .. } = question;
    let by = by.as_ref().map(|name| format!(" by {name}")).unwrap_or_default();
    let passed = if *passed > 1 { format!(", for {passed} calls") } else { String::new() };
    let reason = reason.as_ref().map(|reason| format!("; {reason}")).unwrap_or_default();
    [format!("{}: {answer}{by}{passed}{reason}", first.tool), describe_call(first)]
}

fn describe_unused(namespace: &NamespaceUse) -> String {
    let NamespaceUse { name, calls, tools, unused, unused_tokens, .. } = namespace;
    if *calls == 0 {
        return format!(
            "{name}: the whole server, {}, {unused_tokens} tokens",
            counted(*tools, "tool")
        );
    }
    let names = Vec::from_iter(unused.iter().take(MAX_NAMED).map(|tool| tool.name.as_str()));
    let rest = if unused.len() > MAX_NAMED { ", …" } else { "" };
    format!(
        "{name}: {} of {tools} tools, {unused_tokens} tokens: {}{rest}",
        unused.len(),
        names.join(", ")
    )
}
