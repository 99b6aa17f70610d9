//! `lock approve`: all of the names, or none of them.

use std::collections::HashMap;

use serde_json::json;
use toolgate_catalog::{Change, Listing, Lock, LockFile, PinMemory, Scanner, changes};
use toolgate_config::{Config, Namespace};
use toolgate_core::Event;
use toolgate_store::{ShownChanges, ShownUpdate};

use super::report::{Line, Report};
use super::{Selection, stale, survey};
use crate::error::Error;
use crate::process::with_store;

pub fn approve(
    config: &Config,
    file: &LockFile,
    lock: &Lock,
    selection: &Selection,
    by: &str,
) -> Result<Report, Error> {
    let mut listings = Vec::new();
    for (namespace, listing) in
        survey(config, |namespace| selection.may_concern(config, namespace))?
    {
        let unreachable = |cause| Error::Unreachable { namespace: namespace.name.clone(), cause };
        listings.push((namespace, listing.map_err(unreachable)?));
    }
    selection.check_known(config, lock, &listings)?;

    with_store(config, async |store| {
        let mut shown = HashMap::new();
        for (namespace, _) in &listings {
            shown.insert(namespace.name.clone(), store.shown(&namespace.name).await?);
        }

        let (mut approved, mut dropped) = (Ok(Vec::new()), Vec::new());
        let updated = file.update(|lock| {
            approved = reviewed_changes(config, lock, &listings, selection, &shown);
            if let Ok(changes) = &approved {
                changes.iter().for_each(|change| lock.approve(&change.namespace, change));
                dropped = stale(config, lock).filter(|name| selection.has(name)).cloned().collect();
                lock.namespaces.retain(|name, _| !dropped.contains(name));
            }
        })?;

        PinMemory::of(config).remember(&updated)?;
        let mut report = Report::new("Nothing to approve: the pins match already.");
        for change in approved? {
            store.append_event(Event::now("pin_approved", change.approval(by)));
            shown.get_mut(&change.namespace).map(|shown| shown.remove(&change.item.to_string()));
            report.add(&change.name.clone(), Line::Approved(change));
        }
        for name in dropped {
            store.append_event(Event::now(
                "pin_approved",
                json!({ "namespace": name, "name": name, "drift": "removed", "by": by }),
            ));
            report.add(&name, Line::Dropped);
        }
        let update = |(namespace, shown)| ShownUpdate {
            namespace,
            shown,
            kept: Vec::new(),
            may_replace: true,
        };
        store.update_shown(shown.into_iter().map(update).collect()).await?;
        Ok(report)
    })
}

/// Once anything of a namespace has been shown, only what was shown can be approved.
fn reviewed_changes(
    config: &Config,
    lock: &Lock,
    listings: &[(&Namespace, Listing)],
    selection: &Selection,
    shown: &HashMap<String, ShownChanges>,
) -> Result<Vec<Change>, Error> {
    let scanner = Scanner::new(config, lock)
        .beside(listings.iter().map(|(namespace, listing)| (&*namespace.name, listing)));
    for (namespace, listing) in listings {
        let mut live = listing
            .items
            .iter()
            .map(|(item, live)| ([item.name(namespace), item.canonical_name(namespace)], live));
        if let Some(([name, _], _)) = live.find(|(names, live)| {
            selection.version_for(names).is_some_and(|version| !live.hash.starts_with(version))
        }) {
            return Err(Error::NotReviewed(name));
        }
    }
    let all = listings
        .iter()
        .flat_map(|(namespace, listing)| changes(namespace, Some(listing), &scanner));
    let check = |change: Change| {
        let shown = shown.get(&change.namespace).filter(|shown| !shown.is_empty());
        let is_reviewed = match (
            selection.version_for(&[&change.namespace, &change.name, &change.canonical_name]),
            shown,
        ) {
            (Some(version), _) => change.version().starts_with(version),
            (None, Some(shown)) => shown
                .get(&change.item.to_string())
                .is_some_and(|version| version == change.version()),
            (None, None) => true,
        };
        if is_reviewed { Ok(change) } else { Err(Error::NotReviewed(change.name)) }
    };
    all.filter(|change| selection.covers(change)).map(check).collect()
}
