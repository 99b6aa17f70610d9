//! `lock approve`: all of the names, or none of them.

use std::collections::BTreeSet;

use toolgate_catalog::{Listing, Lock, LockFile, Pins, canonical_name, drift, listed_name};
use toolgate_config::{Config, Namespace, nearest};

use super::is_stale;
use super::report::{Finding, Report};
use super::survey::survey;
use crate::error::Error;

pub fn approve(
    config: &Config,
    file: &LockFile,
    lock: &Lock,
    names: &[String],
) -> Result<Report, Error> {
    let mut listings = Vec::new();
    for (namespace, listing) in
        survey(config, |n| names.iter().any(|name| could_name(config, name, n)))?
    {
        let unreachable = |cause| Error::Unreachable { namespace: namespace.name.clone(), cause };
        listings.push((namespace, listing.map_err(unreachable)?));
    }
    let mut known: BTreeSet<_> =
        lock.namespaces.keys().filter(|name| is_stale(config, name)).cloned().collect();
    for (namespace, listing) in &listings {
        let pinned = lock.namespaces.get(&namespace.name).into_iter().flat_map(Pins::keys);
        known
            .extend(pinned.chain(listing.tools.keys()).flat_map(|tool| names_for(namespace, tool)));
        known.insert(namespace.name.clone());
    }
    if let Some(name) = names.iter().find(|name| !known.contains(*name)) {
        let hint = match nearest(name, known.iter().map(String::as_str)) {
            Some(known) => format!("did you mean `{known}`?"),
            None => "`toolgate lock --check` shows what can be approved".to_owned(),
        };
        return Err(Error::NothingToApprove { name: name.clone(), hint });
    }

    let mut report = Report::new("Nothing to approve: the pins match already.");
    file.update(|lock| {
        for (namespace, listing) in &listings {
            approve_in(lock, namespace, listing, names, &mut report);
        }
        for name in names.iter().filter(|name| is_stale(config, name)) {
            if lock.namespaces.remove(name).is_some() {
                report.add(name, Finding::Dropped);
            }
        }
    })?;
    Ok(report)
}

fn approve_in(
    lock: &mut Lock,
    namespace: &Namespace,
    listing: &Listing,
    names: &[String],
    report: &mut Report,
) {
    let pins = lock.namespaces.get(&namespace.name).cloned().unwrap_or_default();
    for (tool, drift) in drift(&pins, Some(listing)) {
        if names_for(namespace, tool).iter().any(|name| names.contains(name)) {
            lock.approve(&namespace.name, tool, listing);
            report.add_tool(namespace, tool, Finding::Approved(drift), &pins, listing);
        }
    }
}

/// The names that select a tool.
fn names_for(namespace: &Namespace, tool: &str) -> [String; 3] {
    [
        namespace.name.clone(),
        canonical_name(&namespace.name, tool),
        listed_name(&namespace.prefix, tool),
    ]
}

fn could_name(config: &Config, name: &str, namespace: &Namespace) -> bool {
    let is_under = |namespace: &Namespace| {
        name == namespace.name
            || name.starts_with(&canonical_name(&namespace.name, ""))
            || namespace.is_prefix_of(name)
    };
    is_under(namespace)
        || (namespace.prefix.is_empty() && !config.namespaces.iter().any(|other| is_under(other)))
}
