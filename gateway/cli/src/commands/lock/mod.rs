//! `lock`, `lock --check`, `lock diff` and `lock approve`.

mod approve;
mod report;
mod review;
mod selection;

use crate::survey::survey;
use report::{Line, Report};
use selection::Selection;
use toolgate_catalog::{
    Lock, LockFile, PinMemory, Scanner, changes, lint_namespace, pin_first, pinned_tools,
};
use toolgate_config::Config;
use toolgate_core::Event;
use toolgate_engine::pinned_event;
use toolgate_store::ShownUpdate;

use super::{Outcome, Verdict};
use crate::args::{LockArgs, LockCommand};
use crate::error::Error;
use crate::process::with_store;

pub fn lock(config: &Config, LockArgs { check, format, command }: LockArgs) -> Outcome {
    let file = LockFile::new(&config.gateway.lock);
    let lock = file.read()?;
    match (command, check) {
        (None, false) => pin_new(config, &file, &lock)?.print(format),
        (None, true) => review::check(config, &lock)?.print(format),
        (Some(LockCommand::Diff { names }), false) => {
            let report = review::diff(config, &lock, &Selection::new(&names)?)?;
            // Showing a difference is this command's job, and no failure.
            report.print(format).map(|_| Verdict::good_if(report.is_complete()))
        }
        (Some(LockCommand::Approve { names, operator }), false) => {
            approve::approve(config, &file, &lock, &Selection::new(&names)?, &operator.name())?
                .print(format)
        }
        (Some(_), true) => {
            Err(Error::Usage("`--check` does not go with `diff` or `approve`".into()))
        }
    }
}

/// Unlike serving, this pins even when the configuration is `frozen`: it is how pins get there.
fn pin_new(config: &Config, file: &LockFile, lock: &Lock) -> Result<Report, Error> {
    let mut report =
        Report::new("Every namespace has pins already. `toolgate lock diff` looks for drift.");
    let survey = survey(config, |namespace| !lock.namespaces.contains_key(&namespace.name))?;
    let listings: Vec<_> = survey
        .iter()
        .filter_map(|(namespace, listing)| Some((*namespace, listing.as_ref().ok()?)))
        .collect();
    for (namespace, cause) in
        survey.iter().filter_map(|(namespace, listing)| Some((namespace, listing.as_ref().err()?)))
    {
        report.add(&namespace.name, Line::Unreachable(cause.clone()));
    }
    if listings.is_empty() {
        return Ok(report);
    }
    with_store(config, async |store| {
        let mut pinned = Vec::new();
        let lock = file.update(|lock| pinned = pin_first(config, lock, &listings, &[]))?;
        PinMemory::of(config).remember(&lock)?;
        let scanner = Scanner::new(config, &lock)
            .beside(listings.iter().map(|(namespace, listing)| (&*namespace.name, *listing)));
        for (namespace, listing) in
            listings.iter().filter(|(namespace, _)| pinned.contains(&namespace.name))
        {
            let Some(pins) = lock.namespaces.get(&namespace.name) else { continue };
            let warnings = scanner.scan_pinned(namespace, listing);
            store.append_event(pinned_event(&namespace.name, pins, &warnings));
            report.add(&namespace.name, Line::Pinned(pinned_tools(pins).count()));
            warnings
                .iter()
                .for_each(|(name, finding)| report.add(name, Line::Warning(finding.to_string())));
            for problem in lint_namespace(namespace, &Vec::from_iter(listing.tool_names()), true) {
                report.add(&namespace.name, Line::Warning(problem.to_string()));
            }
            let left_out = changes(namespace, Some(listing), &scanner);
            let (name, shown) = (
                namespace.name.clone(),
                left_out
                    .iter()
                    .map(|change| (change.item.to_string(), change.version().to_owned()))
                    .collect(),
            );
            store
                .update_shown(vec![ShownUpdate {
                    namespace: name,
                    shown,
                    kept: Vec::new(),
                    may_replace: true,
                }])
                .await?;
            for change in left_out {
                store.append_event(Event::now("quarantined", change.summary()));
                report.add(&change.name.clone(), Line::Quarantined(change));
            }
        }
        Ok(report)
    })
}

/// Such pins stay until they are approved away. Otherwise moving a namespace's file out and back
/// would pin its tools afresh, unreviewed.
fn stale<'a>(config: &'a Config, lock: &'a Lock) -> impl Iterator<Item = &'a String> {
    lock.namespaces.keys().filter(|name| config.namespace(name).is_none())
}
