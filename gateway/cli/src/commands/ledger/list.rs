//! `ledger list`.

use std::io::{self, Write};
use std::time::Duration;

use futures_util::TryStreamExt;
use toolgate_config::Config;
use toolgate_core::{CallRecord, Code};
use toolgate_store::{Filter, Head, LedgerTail};

use super::args::ListArgs;
use super::open_for_queries;
use crate::error::Error;
use crate::output::{Columns, table};

const HEADER: [&str; 8] = ["STARTED", "CALL", "RUN", "STEP", "TOOL", "STATE", "CODE", "TIME"];
/// The rows that set the columns' widths. Later ones are printed as they are read.
const ALIGNED_ROWS: usize = 1000;
const POLL: Duration = Duration::from_millis(200);

struct Printer<W> {
    out: W,
    as_json: bool,
    first_rows: Vec<[String; 8]>,
    columns: Option<Columns>,
}

pub async fn run(out: impl Write, config: &Config, args: ListArgs) -> Result<(), Error> {
    let ListArgs { limit, follow, filter, format } = args;
    let filter = Filter::from(filter);
    let limit = (limit > 0).then_some(limit);
    let mut printer = Printer { out, as_json: format.json, first_rows: Vec::new(), columns: None };
    let mut ledger = open_for_queries(config).await?;
    let mut head = match &ledger {
        Some(ledger) => printer.print(ledger.tail(filter.clone(), limit).await?).await?,
        None => Head::default(),
    };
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

impl<W: Write> Printer<W> {
    /// Prints the calls, and returns the head from which to go on.
    async fn print(&mut self, LedgerTail { head, mut calls }: LedgerTail) -> Result<Head, Error> {
        while let Some(call) = calls.try_next().await? {
            self.add(call)?;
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

fn row(call: CallRecord) -> [String; 8] {
    [
        humantime::format_rfc3339_seconds(call.started_at).to_string(),
        call.id,
        call.run,
        call.step.unwrap_or_default().to_string(),
        call.tool,
        call.state.as_str().to_owned(),
        call.code.map_or("-", Code::as_str).to_owned(),
        call.detail.duration_us.map_or("-".into(), |us| format!("{:.1} ms", us as f64 / 1000.0)),
    ]
}
