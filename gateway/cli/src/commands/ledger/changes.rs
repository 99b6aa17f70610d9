//! `ledger changes`: what a run did to the world, and what would undo it. It runs nothing.

use std::io::{self, Write};

use futures_util::TryStreamExt;
use toolgate_config::{Config, LOCAL_PRINCIPAL};
use toolgate_core::{CallRecord, CallState, Compensation};
use toolgate_ops::reports::{self, RunChange};
use toolgate_wire::json::{Object, ObjectWriter, quote};
use toolgate_wire::text::{excerpt, printable, visible_json};

use crate::commands::trace::describe_file;
use crate::error::Error;
use crate::output::{counted, shell_word};

pub async fn print(
    out: &mut impl Write,
    config: &Config,
    run: &str,
    as_json: bool,
) -> Result<(), Error> {
    let Some(ledger) = super::open_for_queries(config).await? else {
        return Err(Error::NotFound("no calls have been recorded".into()));
    };
    let mut changes = reports::changes(&ledger, run).await?;
    let mut made = 0;
    let mut uncertain = 0;
    while let Some(change) = changes.try_next().await? {
        if change.is_certain() {
            made += 1;
        } else {
            uncertain += 1;
        }
        if as_json {
            writeln!(out, "{}", to_json(&change))?;
        } else {
            print_one(out, config, &change)?;
        }
    }
    if !as_json {
        writeln!(
            out,
            "The run {} made {}, and {uncertain} more may have been made.",
            printable(run),
            counted(made, "change")
        )?;
    }
    Ok(())
}

fn to_json(RunChange { call, undone_by }: &RunChange) -> String {
    let entry = call.to_json();
    ObjectWriter::default()
        .extend(Object::parse(&entry).unwrap_or_default().members())
        .raw("compensated_by", &undone_by.as_deref().map_or("null".into(), quote))
        .finish()
}

fn print_one(out: &mut impl Write, config: &Config, change: &RunChange) -> io::Result<()> {
    let RunChange { call, undone_by } = change;
    writeln!(out, "{}  {}  {}", call.id, printable(&call.tool), call.state.as_str())?;
    writeln!(
        out,
        "  arguments  {}",
        excerpt(&visible_json(call.arguments.as_deref().unwrap_or("{}")), 500)
    )?;
    for file in &call.detail.files {
        writeln!(out, "  file       {}", printable(&describe_file(file)))?;
    }
    if call.state == CallState::Uncertain {
        writeln!(out, "  check it   toolgate ledger resolve {} --as succeeded|failed", call.id)?;
    }
    match (&call.detail.compensates, undone_by, &call.detail.compensation) {
        (Some(first), ..) => writeln!(out, "  undoes     {first}")?,
        (_, Some(id), _) => writeln!(out, "  undone by  {id}")?,
        (_, _, Some(compensation)) => print_compensation(out, config, call, compensation)?,
        (_, _, None) if !call.detail.files.is_empty() => {
            writeln!(out, "  to undo    toolgate undo {}", call.id)?;
        }
        (_, _, None) => writeln!(out, "  to undo    no compensating tool is named")?,
    }
    writeln!(out)
}

fn print_compensation(
    out: &mut impl Write,
    config: &Config,
    call: &CallRecord,
    compensation: &Compensation,
) -> io::Result<()> {
    writeln!(out, "  to undo    {}", compensation_command(config, call, compensation))?;
    if !compensation.missing.is_empty() {
        writeln!(
            out,
            "             No result gave `{}`, so add that yourself.",
            printable(&compensation.missing.join("`, `"))
        )?;
    }
    Ok(())
}

/// The command that makes the compensation of `call`, for a person to paste into a shell.
pub fn compensation_command(
    config: &Config,
    call: &CallRecord,
    Compensation { tool, arguments, .. }: &Compensation,
) -> String {
    let word = |text: &str| shell_word(&printable(text));
    let arguments =
        arguments.as_deref().map_or("ARGUMENTS".into(), |json| shell_word(&visible_json(json)));
    let is_other = call.principal != LOCAL_PRINCIPAL
        && config.gateway.principals.named(&call.principal).is_some();
    let principal =
        if is_other { format!(" --principal={}", word(&call.principal)) } else { String::new() };
    format!(
        "toolgate call {} --args {arguments} --run={}{principal} --compensates {}",
        word(tool),
        word(&call.run),
        call.id
    )
}
