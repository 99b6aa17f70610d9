//! `notifications`.

use std::io::{self, Write};

use futures_util::future::join_all;
use serde_json::json;
use toolgate_config::{Config, Destination};
use toolgate_engine::send_test_message;
use toolgate_wire::text::printable;

use super::{CommandResult, Verdict, verdict_after_output};
use crate::args::FormatArgs;
use crate::error::Error;
use crate::process::with_store_if_any;

#[derive(Debug, clap::Subcommand)]
pub enum NotificationsCommand {
    /// Post a test message to each destination, and say whether it was accepted
    Test {
        /// Only these destinations
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        format: FormatArgs,
    },
}

pub fn notifications(config: &Config, command: NotificationsCommand) -> CommandResult {
    let NotificationsCommand::Test { names, format } = command;
    let destinations = select(config, &names)?;
    // The store knows the address of a console that is running.
    let outcomes = with_store_if_any(config, async |store| {
        Ok(join_all(destinations.iter().map(|to| send_test_message(config, store, to))).await)
    })?;
    let mut report = String::new();
    for (Destination { name, .. }, outcome) in destinations.iter().zip(&outcomes) {
        let problem = outcome.as_ref().err();
        let line = match problem {
            _ if format.json => {
                json!({ "name": name, "ok": problem.is_none(), "problem": problem }).to_string()
            }
            Some(problem) => format!("{name}: failed: {}", printable(problem)),
            None => format!("{name}: accepted"),
        };
        report += &(line + "\n");
    }
    let verdict = Verdict::good_if(outcomes.iter().all(Result::is_ok));
    verdict_after_output(verdict, io::stdout().write_all(report.as_bytes()))
}

fn select(config: &Config, names: &[String]) -> Result<Vec<Destination>, Error> {
    let mut destinations = config.gateway.destinations();
    let is_known = |name: &String| destinations.iter().any(|known| known.name == *name);
    if let Some(name) = names.iter().find(|name| !is_known(name)) {
        return Err(Error::Usage(format!("gateway.toml has no `[notifications.{name}]`")));
    }
    if destinations.is_empty() {
        let help = "there is no destination; add a `[notifications.NAME]` to gateway.toml";
        return Err(Error::NotFound(help.into()));
    }
    destinations.retain(|destination| names.is_empty() || names.contains(&destination.name));
    Ok(destinations)
}
