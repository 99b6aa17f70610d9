//! `lock`, `lock --check` and `lock approve`.

mod approve;
mod report;
mod survey;

use report::{Finding, Report};
use survey::survey;
use toolgate_catalog::{Lock, LockFile, drift};
use toolgate_config::Config;

use super::Outcome;
use crate::args::{LockArgs, LockCommand};
use crate::error::Error;

pub fn lock(config: &Config, LockArgs { check, format, command }: LockArgs) -> Outcome {
    let file = LockFile::new(&config.gateway.lock);
    let lock = file.read()?;
    let report = match (command, check) {
        (None, false) => pin_new(config, &file, &lock)?,
        (None, true) => compare(config, &lock)?,
        (Some(LockCommand::Approve { names }), false) => {
            approve::approve(config, &file, &lock, &names)?
        }
        (Some(_), true) => return Err(Error::Usage("`--check` does not go with `approve`".into())),
    };
    report.print(format)
}

/// Unlike serving, this pins even when the configuration is `frozen`: it is how pins get there.
fn pin_new(config: &Config, file: &LockFile, lock: &Lock) -> Result<Report, Error> {
    let listings = survey(config, |namespace| !lock.namespaces.contains_key(&namespace.name))?;
    let mut report =
        Report::new("Every namespace has pins already. `toolgate lock --check` looks for drift.");
    file.update(|lock| {
        for (namespace, listing) in &listings {
            match listing {
                Ok(listing) if lock.pin_first(&namespace.name, listing) => {
                    report.add(&namespace.name, Finding::Pinned(listing.tools.len()));
                }
                Ok(_) => {}
                Err(cause) => report.add(&namespace.name, Finding::Unreachable(cause.clone())),
            }
        }
    })?;
    Ok(report)
}

fn compare(config: &Config, lock: &Lock) -> Result<Report, Error> {
    let mut report = Report::new("Every tool matches its pin.");
    for (namespace, listing) in survey(config, |_| true)? {
        match (lock.namespaces.get(&namespace.name), listing) {
            (_, Err(cause)) => report.add(&namespace.name, Finding::Unreachable(cause)),
            (None, Ok(_)) => report.add(&namespace.name, Finding::Unpinned),
            (Some(pins), Ok(listing)) => {
                for (tool, drift) in drift(pins, Some(&listing)) {
                    report.add_tool(namespace, tool, Finding::Drifted(drift), pins, &listing);
                }
            }
        }
    }
    for name in lock.namespaces.keys().filter(|name| is_stale(config, name)) {
        report.add(name, Finding::Stale);
    }
    Ok(report)
}

/// Such pins stay until they are approved away. Otherwise moving a namespace's file out and back
/// would pin its tools afresh, unreviewed.
fn is_stale(config: &Config, pinned_namespace: &str) -> bool {
    !config.namespaces.iter().any(|namespace| namespace.name == pinned_namespace)
}
