//! `ledger list`.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::Duration;

use chrono::{DateTime, Local, SecondsFormat};
use futures_util::{StreamExt, TryStreamExt, stream};
use toolgate_config::Config;
use toolgate_core::{CallRecord, Code};
use toolgate_ops::calls::{ErrorWords, widen_tool};
use toolgate_store::{Filter, Head, LedgerTail};
use toolgate_wire::json::gist;

use super::args::ListArgs;
use super::open_for_queries;
use crate::error::Error;
use crate::output::{Columns, table};

const HEADER: [&str; 9] =
    ["STARTED", "CALL", "RUN", "STEP", "TOOL", "STATE", "CODE", "TIME", "ARGUMENTS"];
/// The rows that set the columns' widths. Later ones are printed as they are read.
const ALIGNED_ROWS: usize = 1000;
const POLL: Duration = Duration::from_millis(200);

struct Printer<W> {
    out: W,
    as_json: bool,
    /// Only the calls that have this error are printed.
    error: Option<ErrorWords>,
    first_rows: Vec<[String; 9]>,
    columns: Option<Columns>,
}

pub async fn run(out: impl Write, config: &Config, args: ListArgs) -> Result<(), Error> {
    let ListArgs { limit, follow, error, filter, format } = args;
    let mut filter = Filter::from(filter);
    let limit = (limit > 0).then_some(limit);
    let error = error.as_deref().map(ErrorWords::new);
    if error.is_some() {
        ErrorWords::narrow(&mut filter);
    }
    let mut printer =
        Printer { out, as_json: format.json, error, first_rows: Vec::new(), columns: None };
    let mut ledger = open_for_queries(config).await?;
    let mut head = Head::default();
    if let Some(ledger) = &ledger {
        widen_tool(ledger, &mut filter).await?;
        let tail = match (&printer.error, limit) {
            (Some(words), Some(limit)) => {
                latest_with(words, ledger.tail(filter.clone(), None).await?, limit).await?
            }
            _ => ledger.tail(filter.clone(), limit).await?,
        };
        head = printer.print(tail).await?;
    }
    if !follow {
        if !format.json && printer.columns.is_none() {
            let is_empty = head.entries() == 0;
            let words = if is_empty { "No calls have been recorded." } else { "No calls match." };
            writeln!(printer.out, "{words}")?;
        }
        return Ok(printer.flush()?);
    }
    loop {
        tokio::time::sleep(POLL).await;
        match &ledger {
            Some(ledger) => {
                head = printer.print(ledger.calls_since(filter.clone(), head).await?).await?;
            }
            None => ledger = open_for_queries(config).await?,
        }
    }
}

/// The last `limit` calls of `all` that have this error.
async fn latest_with(
    words: &ErrorWords,
    mut all: LedgerTail,
    limit: u32,
) -> Result<LedgerTail, Error> {
    let mut latest = VecDeque::new();
    while let Some(call) = all.calls.try_next().await? {
        if words.match_call(&call) {
            latest.push_back(call);
        }
        if latest.len() > limit as usize {
            latest.pop_front();
        }
    }
    Ok(LedgerTail { head: all.head, calls: stream::iter(latest).map(Ok).boxed() })
}

impl<W: Write> Printer<W> {
    /// Prints the calls, and returns the head from which to go on.
    async fn print(&mut self, LedgerTail { head, mut calls }: LedgerTail) -> Result<Head, Error> {
        while let Some(call) = calls.try_next().await? {
            if self.error.as_ref().is_none_or(|words| words.match_call(&call)) {
                self.add(call)?;
            }
        }
        self.flush()?;
        Ok(head)
    }

    fn add(&mut self, call: CallRecord) -> io::Result<()> {
        if self.as_json {
            return writeln!(self.out, "{}", call.to_json());
        }
        if let Some(columns) = &mut self.columns {
            return columns.print(&mut self.out, &row(call));
        }
        self.first_rows.push(row(call));
        if self.first_rows.len() == ALIGNED_ROWS { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.first_rows.is_empty() {
            self.columns =
                Some(table(&mut self.out, HEADER, &std::mem::take(&mut self.first_rows))?);
        }
        self.out.flush()
    }
}

fn row(call: CallRecord) -> [String; 9] {
    [
        DateTime::<Local>::from(call.started_at).to_rfc3339_opts(SecondsFormat::Secs, true),
        call.id,
        call.run,
        call.step.unwrap_or_default().to_string(),
        call.tool,
        call.state.as_str().to_owned(),
        call.code.map_or("-", Code::as_str).to_owned(),
        call.detail.duration_us.map_or("-".into(), |us| format!("{:.1} ms", us as f64 / 1000.0)),
        call.arguments.as_deref().map(gist).unwrap_or_default(),
    ]
}
