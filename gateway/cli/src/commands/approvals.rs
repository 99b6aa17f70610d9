//! `approvals list`, `approve` and `reject`.

use std::io::{self, Write};
use std::time::SystemTime;

use serde_json::json;
use toolgate_config::Config;
use toolgate_store::{Approval, Durability, Grant, Ruling, Store};
use toolgate_wire::json::{Object, ObjectWriter};
use toolgate_wire::text::{printable, visible_json};

use super::{Outcome, Verdict};
use crate::args::{ApprovalsCommand, Reach, RulingArgs};
use crate::error::Error;
use crate::process::with_store;

pub fn approvals(config: &Config, command: ApprovalsCommand) -> Outcome {
    let expire = config.gateway.approvals.expire;
    let (args, ruling, lifetime) = match command {
        ApprovalsCommand::List { all, format } => return list(config, all, format.json),
        ApprovalsCommand::Approve { args, reach: None } => {
            (args, Ruling::Approved(Grant::Once), expire)
        }
        ApprovalsCommand::Approve { args, reach: Some(Reach::Run) } => {
            (args, Ruling::Approved(Grant::Run), expire)
        }
        ApprovalsCommand::Approve { args, reach: Some(Reach::Time(time)) } => {
            (args, Ruling::Approved(Grant::Time), time)
        }
        ApprovalsCommand::Reject(args) => (args, Ruling::Rejected, expire),
    };
    let RulingArgs { id, operator, format } = args;
    let (id, by) = (id.trim().to_uppercase(), operator.name());
    let approval = with_store(config, async |store| {
        let ruled = store.governance.write(Durability::Synced, move |tables| {
            if let Some(ruled) = tables.rule(&id, ruling, &by, false, lifetime)? {
                return Ok(Ok(ruled));
            }
            Ok(Err(match tables.approval(&id)?.and_then(|approval| approval.decided_by) {
                Some(by) => Error::AlreadyDecided { id, by },
                None => Error::NoRequest(id),
            }))
        });
        let approval = ruled.await??;
        store.ledger.append_event(approval.event());
        Ok(approval)
    })?;
    let line = if format.json {
        describe(&approval).to_string()
    } else {
        format!("{}: {}", approval.ask.tool, status(&approval))
    };
    writeln!(io::stdout(), "{}", printable(&line))?;
    Ok(Verdict::Good)
}

fn list(config: &Config, all: bool, as_json: bool) -> Outcome {
    let store = Store::open(&config.gateway.state)?;
    let (out, mut printed) = (&mut io::stdout().lock(), None);
    store.governance.read_blocking(|tables| {
        tables.each_approval(all, |approval, arguments| {
            let so_far = printed.take().unwrap_or(Ok(()));
            printed = Some(so_far.and_then(|()| {
                if as_json {
                    print_json(out, &approval, arguments)
                } else {
                    print(out, &approval, arguments)
                }
            }));
        })
    })?;
    store.ledger.close()?;
    match (printed.transpose()?, as_json) {
        (_, true) => {}
        (None, _) => writeln!(out, "No requests are open.")?,
        (Some(()), _) => writeln!(
            out,
            "Answer with `toolgate approvals approve ID` or `toolgate approvals reject ID`."
        )?,
    }
    Ok(Verdict::Good)
}

/// The arguments are shown whole, since a part that is cut off could be the part that matters.
fn print(out: &mut impl Write, approval: &Approval, arguments: &str) -> io::Result<()> {
    let Approval { id, ask, .. } = approval;
    writeln!(out, "{id}  {}", printable(&ask.tool))?;
    let caller = format!("{}, in run {}", ask.principal, ask.run);
    for (label, text) in [
        ("arguments", arguments),
        ("caller", &caller),
        ("reason", &ask.reason),
        ("state", &status(approval)),
    ] {
        writeln!(out, "  {label:9}  {}", printable(text))?;
    }
    writeln!(out)
}

fn print_json(out: &mut impl Write, approval: &Approval, arguments: &str) -> io::Result<()> {
    let (known, mut line) = (describe(approval).to_string(), ObjectWriter::default());
    line.extend(Object::parse(&known).unwrap_or_default().members());
    writeln!(out, "{}", visible_json(&line.raw("arguments", arguments).finish()))
}

fn describe(approval: &Approval) -> serde_json::Value {
    let Approval { id, ask, ruling, decided_by, .. } = approval;
    let (state, grant) = match ruling {
        None => ("open", None),
        Some(Ruling::Rejected) => ("rejected", None),
        Some(granted) => ("approved", Some(granted.as_str())),
    };
    json!({
        "id": id, "tool": ask.tool, "principal": ask.principal, "run": ask.run, "schema_hash": ask.schema_hash,
        "rules": ask.rules, "reason": ask.reason, "approver": ask.approver,
        "state": state, "grant": grant, "decided_by": decided_by,
        "requested_at": time(approval.requested_at), "expires_at": time(approval.expires_at),
    })
}

fn status(approval: &Approval) -> String {
    let (by, until) =
        (approval.decided_by.as_deref().unwrap_or_default(), time(approval.expires_at));
    match approval.ruling {
        None => format!("open until {until}"),
        Some(Ruling::Rejected) => format!("rejected by {by}"),
        Some(Ruling::Approved(Grant::Once)) => {
            format!("approved by {by} for one call, until {until}")
        }
        Some(Ruling::Approved(Grant::Run)) => {
            format!("approved by {by} for any arguments in this run, until {until}")
        }
        Some(Ruling::Approved(Grant::Time)) => {
            format!("approved by {by} for any arguments, until {until}")
        }
    }
}

fn time(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}
