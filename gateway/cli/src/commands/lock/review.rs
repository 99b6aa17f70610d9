//! `lock diff` and `lock --check`. Both note what they showed, for `lock approve` to hold to.

use toolgate_catalog::{Item, Lock, Scanner, changes};
use toolgate_config::Config;
use toolgate_store::{ShownChanges, ShownUpdate};

use super::report::{Line, Report};
use super::{Selection, stale, survey};
use crate::error::Error;
use crate::process::with_store;

/// For a namespace: the changes that were shown, and the items that differ and were not asked for.
struct Seen {
    namespace: String,
    shown: ShownChanges,
    passed_over: Vec<String>,
}

pub fn diff(config: &Config, lock: &Lock, selection: &Selection) -> Result<Report, Error> {
    let (report, seen) = compare(config, lock, selection, true)?;
    if config.gateway.state.exists() || seen.iter().any(|seen| !seen.shown.is_empty()) {
        remember(config, seen, true)?;
    }
    Ok(report)
}

/// It runs unattended, so it never replaces what a reviewer was shown, and needs no state folder.
pub fn check(config: &Config, lock: &Lock) -> Result<Report, Error> {
    let (report, mut seen) = compare(config, lock, &Selection::default(), false)?;
    seen.retain(|seen| !seen.shown.is_empty());
    if !seen.is_empty()
        && config.gateway.state.exists()
        && let Err(error) = remember(config, seen, false)
    {
        tracing::warn!("what was shown cannot be noted: {error}");
    }
    Ok(report)
}

fn compare(
    config: &Config,
    lock: &Lock,
    selection: &Selection,
    shows_unpinned: bool,
) -> Result<(Report, Vec<Seen>), Error> {
    let (mut report, mut listings) = (Report::new("Every tool matches its pin."), Vec::new());
    for (namespace, listing) in
        survey(config, |namespace| selection.may_concern(config, namespace))?
    {
        match listing {
            Ok(listing) => listings.push((namespace, listing)),
            Err(cause) => report.add(&namespace.name, Line::Unreachable(cause)),
        }
    }
    let scanner = Scanner::new(config, lock)
        .beside(listings.iter().map(|(namespace, listing)| (&*namespace.name, listing)));
    let mut all_seen = Vec::new();
    for (namespace, listing) in &listings {
        let is_new = |item: &Item| {
            item.is_included(namespace)
                && lock.namespaces.get(&namespace.name).is_none_or(|pins| !pins.contains_key(item))
        };
        for (item, why) in listing.unreadable.iter().filter(|(item, _)| is_new(item)) {
            // Few descriptions convert whole, and one that is as it was must not fail a check.
            let line = if namespace.has_bindings { Line::Warning } else { Line::Unreadable };
            report.add(&item.name(namespace), line(why.clone()));
        }
        if let Some(why) = &listing.prompts_unlisted {
            report.add(&format!("{}:prompts", namespace.name), Line::Unreachable(why.clone()));
        }
        let is_pinned = lock.namespaces.contains_key(&namespace.name);
        if !is_pinned {
            report.add(&namespace.name, Line::Unpinned);
        }
        let mut seen = Seen {
            namespace: namespace.name.clone(),
            shown: ShownChanges::new(),
            passed_over: Vec::new(),
        };
        for change in changes(namespace, Some(listing), &scanner)
            .into_iter()
            .filter(|_| is_pinned || shows_unpinned)
        {
            if selection.covers(&change) {
                seen.shown.insert(change.item.to_string(), change.version().to_owned());
                report.add(&change.name.clone(), Line::Drifted(change));
            } else {
                seen.passed_over.push(change.item.to_string());
            }
        }
        all_seen.push(seen);
    }
    stale(config, lock)
        .filter(|name| selection.has(name))
        .for_each(|name| report.add(name, Line::Stale));
    if report.is_complete() {
        selection.check_known(config, lock, &listings)?;
    }
    Ok((report, all_seen))
}

fn remember(config: &Config, seen: Vec<Seen>, may_replace: bool) -> Result<(), Error> {
    let update = |Seen { namespace, shown, passed_over }| ShownUpdate {
        namespace,
        shown,
        kept: passed_over,
        may_replace,
    };
    with_store(config, async |store| {
        Ok(store.update_shown(seen.into_iter().map(update).collect()).await?)
    })
}
