//! `ledger list`.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::time::Duration;

use toolgate_config::Config;
use toolgate_core::{CallRecord, Code};
use toolgate_store::{Filter, Head};

use super::args::ListArgs;
use super::{open_for_queries, until_error};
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

pub fn run(
    out: impl Write,
    config: &Config,
    ListArgs { limit, follow, filter, format }: ListArgs,
) -> Result<(), Error> {
    let (filter, limit) = (Filter::from(filter), Some(limit).filter(|limit| *limit > 0));
    let mut printer = Printer { out, as_json: format.json, first_rows: Vec::new(), columns: None };
    let (mut ledger, mut last) = (open_for_queries(config)?, Head::default());
    if let Some(ledger) = &ledger {
        last = outcome(ledger.begin_following(
            &filter,
            limit,
            until_error(|call| printer.add(call)),
        )?)?;
    }
    printer.flush()?;
    if !follow && !format.json && printer.columns.is_none() {
        writeln!(
            printer.out,
            "{}",
            if last.entries() == 0 { "No calls have been recorded." } else { "No calls match." }
        )?;
        printer.flush()?;
    }
    if !follow {
        return Ok(());
    }
    loop {
        std::thread::sleep(POLL);
        match &ledger {
            Some(ledger) => {
                last = outcome(ledger.follow(
                    &filter,
                    &last,
                    until_error(|call| printer.add(call)),
                )?)?
            }
            None => ledger = open_for_queries(config)?,
        }
        printer.flush()?;
    }
}

pub fn outcome<T>(flow: ControlFlow<io::Error, T>) -> io::Result<T> {
    match flow {
        ControlFlow::Continue(value) => Ok(value),
        ControlFlow::Break(error) => Err(error),
    }
}

impl<W: Write> Printer<W> {
    fn add(&mut self, call: CallRecord) -> io::Result<()> {
        if self.as_json {
            return writeln!(self.out, "{}", call.to_json());
        } else if let Some(columns) = &mut self.columns {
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
