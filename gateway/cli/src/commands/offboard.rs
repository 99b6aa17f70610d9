//! `offboard`. Like `suspend`, it does not insist that the other files are in order.

use std::io::{self, Write};

use toolgate_config::Config;
use toolgate_ops::offboarding::{self, Offboarded};
use toolgate_wire::text::printable;

use super::{CommandResult, Verdict};
use crate::args::{FormatArgs, OperatorArgs};
use crate::process::with_store;

#[derive(Debug, clap::Args)]
pub struct OffboardArgs {
    principal: String,
    /// Why, for the ledger
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    operator: OperatorArgs,
    #[command(flatten)]
    format: FormatArgs,
}

pub fn offboard(config: &Config, args: &OffboardArgs) -> CommandResult {
    let name = args.principal.trim();
    let operator = args.operator.identity();
    let report = with_store(config, async |store| {
        Ok(offboarding::offboard(config, store, name, args.reason.as_deref(), &operator).await?)
    })?;
    for warning in &report.warnings {
        writeln!(io::stderr(), "warning: {}", printable(warning))?;
    }
    let out = &mut io::stdout().lock();
    if args.format.json {
        writeln!(out, "{}", serde_json::json!(report))?;
    } else {
        print_report(out, &report)?;
    }
    Ok(Verdict::Good)
}

fn print_report(out: &mut impl Write, report: &Offboarded) -> io::Result<()> {
    let counts = [
        (report.keys, "key"),
        (report.sessions, "session"),
        (report.clients, "authorized client"),
        (report.grants, "standing approval"),
        (report.requests, "open request"),
    ];
    let counted = counts.into_iter().filter_map(|(count, noun)| match count {
        0 => None,
        1 => Some(format!("1 {noun}")),
        _ => Some(format!("{count} {noun}s")),
    });
    let accounts = report.accounts.iter().map(|namespace| format!("the account at {namespace}"));
    let removed = Vec::from_iter(counted.chain(accounts));
    writeln!(out, "The principal {} is offboarded and suspended.", printable(&report.principal))?;
    if removed.is_empty() {
        writeln!(out, "There was nothing to remove.")
    } else {
        writeln!(out, "Removed: {}.", removed.join(", "))
    }
}
