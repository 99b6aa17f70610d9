//! `approvals list`, `approve` and `reject`.

use std::io::{self, Write};
use std::time::SystemTime;

use toolgate_config::Config;
use toolgate_store::{Approval, GrantScope, Reach, Ruling, Store};
use toolgate_wire::text::printable;

use super::{Outcome, Verdict};
use crate::args::{ApprovalsCommand, RulingArgs};
use crate::process::with_store;

pub fn approvals(config: &Config, command: ApprovalsCommand) -> Outcome {
    let expire = config.gateway.approvals.expire;
    let (RulingArgs { id, operator, format }, ruling) = match command {
        ApprovalsCommand::List { all, format } => return list(config, all, format.json),
        ApprovalsCommand::Approve { args, reach } => (args, Reach::ruling(reach, expire)),
        ApprovalsCommand::Reject(args) => (args, (Ruling::Rejected, expire)),
    };
    let approval = with_store(config, async |store| {
        Ok(store.rule(&id, ruling, operator.name(), None).await??)
    })?;
    let line = if format.json {
        approval.to_json().to_string()
    } else {
        format!("{}: {}", approval.ask.tool, status(&approval))
    };
    writeln!(io::stdout(), "{}", printable(&line))?;
    Ok(Verdict::Good)
}

fn list(config: &Config, all: bool, as_json: bool) -> Outcome {
    let store = Store::of(&config.gateway)?;
    let (out, mut printed) = (&mut io::stdout().lock(), None);
    store.governance.read_blocking(|tables| {
        tables.each_approval(all, |approval, arguments| {
            let so_far = printed.take().unwrap_or(Ok(()));
            printed = Some(so_far.and_then(|()| {
                if as_json {
                    writeln!(out, "{}", approval.to_json_with(arguments))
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

fn status(approval: &Approval) -> String {
    let (by, until) =
        (approval.decided_by.as_deref().unwrap_or_default(), time(approval.expires_at));
    match approval.ruling {
        None => format!("open until {until}"),
        Some(Ruling::Rejected) => format!("rejected by {by}"),
        Some(Ruling::Approved(GrantScope::Once)) => {
            format!("approved by {by} for one call, until {until}")
        }
        Some(Ruling::Approved(GrantScope::Run)) => {
            format!("approved by {by} for any arguments in this run, until {until}")
        }
        Some(Ruling::Approved(GrantScope::Time)) => {
            format!("approved by {by} for any arguments, until {until}")
        }
    }
}

fn time(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}
