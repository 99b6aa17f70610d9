//! `ledger changes`: what a run did to the world, and what would undo it. It runs nothing.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use futures_util::TryStreamExt;
use toolgate_config::{Config, LOCAL_PRINCIPAL};
use toolgate_core::{CallRecord, CallState, Compensation};
use toolgate_store::Filter;
use toolgate_wire::json::{Object, quote};
use toolgate_wire::text::{printable, visible_json};

use crate::error::Error;
use crate::output::{counted, shell_word};

pub async fn print(
    out: &mut impl Write,
    config: &Config,
    run: &str,
    as_json: bool,
) -> Result<(), Error> {
    let ledger = super::open_for_queries(config)
        .await?
        .ok_or_else(|| Error::NotFound("no calls have been recorded".into()))?;
    let changes = || {
        let filter = Filter { run: Some(run.into()), ..Filter::default() };
        ledger.calls(filter, None).try_filter(|call| {
            let is_write =
                call.detail.effect.is_some_and(|effect| effect != toolgate_policy::Effect::Read);
            std::future::ready(is_write && call.state != CallState::Refused)
        })
    };
    let (mut undone, mut stood_in_for) = (HashMap::new(), HashSet::new());
    let mut calls = changes();
    while let Some(call) = calls.try_next().await? {
        stood_in_for.extend(
            call.detail
                .fallback_for
                .filter(|_| !matches!(call.state, CallState::Failed | CallState::Cancelled)),
        );
        undone.extend(
            call.detail
                .compensates
                .filter(|_| call.state == CallState::Succeeded)
                .map(|first| (first, call.id)),
        );
    }
    let (mut made, mut uncertain) = (0, 0);
    let mut calls = changes();
    while let Some(call) = calls.try_next().await? {
        // What a fallback did has an entry of its own, and a replay did nothing.
        let is_own = call.detail.answered_by.is_none()
            && !stood_in_for.contains(&call.id)
            && call.detail.replay_of.is_none();
        match call.state {
            CallState::Succeeded if is_own => made += 1,
            CallState::Uncertain | CallState::Started if is_own => uncertain += 1,
            _ => continue,
        }
        let undone_by = undone.get(&call.id).map(String::as_str);
        let written = if as_json {
            print_json(out, &call, undone_by)
        } else {
            print_one(out, config, &call, undone_by)
        };
        written?;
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

fn print_json(out: &mut impl Write, call: &CallRecord, undone_by: Option<&str>) -> io::Result<()> {
    let (json, mut line) = (call.to_json(), toolgate_wire::json::ObjectWriter::default());
    line.extend(Object::parse(&json).unwrap_or_default().members());
    writeln!(
        out,
        "{}",
        line.raw("compensated_by", &undone_by.map_or("null".into(), quote)).finish()
    )
}

fn print_one(
    out: &mut impl Write,
    config: &Config,
    call: &CallRecord,
    undone_by: Option<&str>,
) -> io::Result<()> {
    writeln!(out, "{}  {}  {}", call.id, printable(&call.tool), call.state.as_str())?;
    writeln!(
        out,
        "  arguments  {}",
        toolgate_wire::text::excerpt(&visible_json(call.arguments.as_deref().unwrap_or("{}")), 500)
    )?;
    if call.state == CallState::Uncertain {
        writeln!(out, "  check it   toolgate ledger resolve {} --as succeeded|failed", call.id)?;
    }
    match (&call.detail.compensates, undone_by, &call.detail.compensation) {
        (Some(first), ..) => writeln!(out, "  undoes     {first}")?,
        (_, Some(id), _) => writeln!(out, "  undone by  {id}")?,
        (_, _, Some(compensation)) => print_compensation(out, config, call, compensation)?,
        (_, _, None) => writeln!(out, "  to undo    no compensating tool is named")?,
    }
    writeln!(out)
}

fn print_compensation(
    out: &mut impl Write,
    config: &Config,
    call: &CallRecord,
    Compensation { tool, arguments, missing }: &Compensation,
) -> io::Result<()> {
    let word = |text: &str| shell_word(&printable(text));
    let arguments =
        arguments.as_deref().map_or("ARGUMENTS".into(), |json| shell_word(&visible_json(json)));
    let is_other = call.principal != LOCAL_PRINCIPAL
        && config.gateway.principals.named(&call.principal).is_some();
    let principal =
        if is_other { format!(" --principal={}", word(&call.principal)) } else { String::new() };
    writeln!(
        out,
        "  to undo    toolgate call {} --args {arguments} --run={}{principal} --compensates {}",
        word(tool),
        word(&call.run),
        call.id
    )?;
    if !missing.is_empty() {
        writeln!(
            out,
            "             No result gave `{}`, so add that yourself.",
            printable(&missing.join("`, `"))
        )?;
    }
    Ok(())
}
