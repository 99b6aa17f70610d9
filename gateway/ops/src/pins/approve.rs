//! Approving changes: all that were asked for, or none.

use std::collections::HashMap;

use serde_json::json;
use toolgate_catalog::{Change, Lock, LockFile, Sightings, changes};
use toolgate_config::Config;
use toolgate_core::{Event, cpu_heavy};
use toolgate_engine::{Engine, remember_pins};
use toolgate_store::{ShownChanges, ShownUpdate, Store, StoreError};

use super::{
    Listed, PinError, PinReport, PinStatus, Selection, listed, scanner, stale, with_sightings,
};
use crate::{Operator, Survey};

/// What reviewers were last shown, by namespace.
type Shown = HashMap<String, ShownChanges>;

/// An edit of the lock.
#[derive(Default)]
struct LockEdit {
    changes: Vec<Change>,
    /// Stale namespaces, whose pins go.
    dropped: Vec<String>,
}

/// Approves the selected changes of upstreams that have just been listed.
pub async fn approve_surveyed(
    config: &Config,
    store: &Store,
    lock: &Lock,
    survey: &Survey<'_>,
    selection: &Selection,
    operator: &Operator,
) -> Result<PinReport, PinError> {
    for (namespace, listing) in survey {
        if let Err(cause) = listing {
            let namespace = namespace.name.clone();
            return Err(PinError::Unreachable { namespace, cause: cause.clone() });
        }
    }
    let survey = cpu_heavy(|| with_sightings(config, lock, survey))?;
    let listings = listed(&survey);
    selection.check_known(config, lock, &listings)?;
    let mut shown = Shown::new();
    for (namespace, _) in &listings {
        shown.insert(namespace.name.clone(), store.shown(&namespace.name).await?);
    }
    let choose = |lock: &Lock| {
        Ok(LockEdit {
            changes: reviewed_changes(config, lock, &listings, selection, &shown)?,
            dropped: stale(config, lock).filter(|name| selection.has(name)).cloned().collect(),
        })
    };
    let edit = approve(config, store, &shown, operator, choose).await?;

    let mut report = PinReport::default();
    edit.changes.into_iter().for_each(|change| report.add_change(change, PinStatus::Approved));
    edit.dropped.iter().for_each(|name| report.add(name, PinStatus::Dropped));
    Ok(report)
}

/// Approves exactly the version `hash` of one item that a running gateway has seen change, and
/// puts that in force there. `name` is canonical.
pub async fn approve_served(
    engine: &Engine,
    store: &Store,
    name: &str,
    hash: &str,
    operator: &Operator,
) -> Result<Change, PinError> {
    let snapshot = engine.snapshot();
    let Some(change) = snapshot.catalog.changes().iter().find(|own| own.canonical_name == name)
    else {
        return Err(PinError::Unchanged(name.into()));
    };
    if snapshot.config.gateway.frozen {
        return Err(PinError::Frozen);
    } else if change.version() != hash {
        return Err(PinError::NotReviewed(name.into()));
    }
    let shown = Shown::from([(change.namespace.clone(), store.shown(&change.namespace).await?)]);
    let choose = |lock: &Lock| {
        let is_at_run_time = is_run_time_item(&snapshot.config, lock, change)?;
        let changes = vec![Change { is_at_run_time, ..change.clone() }];
        Ok(LockEdit { changes, dropped: Vec::new() })
    };
    approve(&snapshot.config, store, &shown, operator, choose).await?;
    cpu_heavy(|| engine.reload_lock());
    Ok(change.clone())
}

/// Whether the running server did not list the item of `change` at its start. Blocks.
fn is_run_time_item(config: &Config, lock: &Lock, change: &Change) -> Result<bool, PinError> {
    let pin = lock.namespaces.get(&change.namespace).and_then(|pins| pins.get(&change.item));
    Ok(match (pin, config.namespace(&change.namespace)) {
        (None, Some(namespace)) => Sightings::of(config, namespace).is_late(&change.item)?,
        (pin, _) => pin.is_some_and(|pin| pin.is_run_time),
    })
}

/// Makes and records the edit that `choose` finds for the lock as it is now, with other processes
/// shut out. Once the lock is written the approval holds, so what fails after that is only logged.
async fn approve(
    config: &Config,
    store: &Store,
    shown: &Shown,
    operator: &Operator,
    choose: impl FnOnce(&Lock) -> Result<LockEdit, PinError>,
) -> Result<LockEdit, PinError> {
    let edit = cpu_heavy(|| {
        let mut chosen = Ok(LockEdit::default());
        let lock = LockFile::new(&config.gateway.lock).update(|lock| {
            chosen = choose(lock).inspect(|edit| edit.apply(lock));
        })?;
        let edit = chosen?;
        edit.record(store, operator);
        remember_pins(config, &lock);
        edit.forget_sightings(config);
        Ok::<_, PinError>(edit)
    })?;
    if let Err(error) = edit.take_off(shown, store).await {
        tracing::warn!("the change is approved, and still counts as under review: {error}");
    }
    Ok(edit)
}

impl LockEdit {
    fn apply(&self, lock: &mut Lock) {
        self.changes.iter().for_each(|change| lock.approve(&change.namespace, change));
        lock.namespaces.retain(|name, _| !self.dropped.contains(name));
    }

    fn record(&self, store: &Store, Operator { name: by, .. }: &Operator) {
        let removal =
            |name| json!({ "namespace": name, "name": name, "drift": "removed", "by": by });
        let approvals = self.changes.iter().map(|change| change.approval(by));
        for detail in approvals.chain(self.dropped.iter().map(removal)) {
            store.append_event(Event::now("pin_approved", detail));
        }
    }

    fn forget_sightings(&self, config: &Config) {
        for namespace in &config.namespaces {
            let own = self.changes.iter().filter(|change| change.namespace == namespace.name);
            let own = Vec::from_iter(own);
            if !own.is_empty()
                && let Err(error) = Sightings::of(config, namespace).forget(&own)
            {
                tracing::warn!("the change is approved, and still counts as seen: {error}");
            }
        }
    }

    /// Takes the approved changes off the record of what was shown.
    async fn take_off(&self, shown: &Shown, store: &Store) -> Result<(), StoreError> {
        let mut updates = Vec::new();
        for (namespace, items) in shown {
            let mut rest = items.clone();
            for change in self.changes.iter().filter(|change| change.namespace == *namespace) {
                rest.remove(&change.item.to_string());
            }
            if rest.len() < items.len() {
                updates.push(ShownUpdate {
                    namespace: namespace.clone(),
                    shown: ShownChanges::new(),
                    kept: rest.into_keys().collect(),
                    may_replace: true,
                });
            }
        }
        if updates.is_empty() { Ok(()) } else { store.update_shown(updates).await }
    }
}

/// The selected changes. Fails if one is not in the version that the selection names or, once
/// anything of its namespace has been shown, in the version that was shown.
fn reviewed_changes(
    config: &Config,
    lock: &Lock,
    listings: &[Listed<'_>],
    selection: &Selection,
    shown: &Shown,
) -> Result<Vec<Change>, PinError> {
    let scanner = scanner(config, lock, listings);
    let mut reviewed = Vec::new();
    for &(namespace, listing) in listings {
        // A named version must be the live one even where that matches its pin.
        for (item, live) in &listing.items {
            let name = item.name(namespace);
            let named = selection.version_for(&[&name, &item.canonical_name(namespace)]);
            let pin = lock.namespaces.get(&namespace.name).and_then(|pins| pins.get(item));
            let pinned = pin.and_then(|pin| pin.matching(namespace, live));
            let mut same = pinned.into_iter().chain([live]);
            if named.is_some_and(|version| !same.any(|own| own.hash.starts_with(version))) {
                return Err(PinError::NotReviewed(name));
            }
        }
        let shown = shown.get(&namespace.name).filter(|shown| !shown.is_empty());
        for change in changes(namespace, Some(listing), &scanner) {
            if !selection.covers(&change) {
                continue;
            }
            let names = [&change.namespace, &change.name, &change.canonical_name];
            let is_reviewed = match (selection.version_for(&names), shown) {
                (Some(version), _) => change.version().starts_with(version),
                (None, Some(shown)) => shown
                    .get(&change.item.to_string())
                    .is_some_and(|version| version == change.version()),
                (None, None) => true,
            };
            if !is_reviewed {
                return Err(PinError::NotReviewed(change.name));
            }
            reviewed.push(change);
        }
    }
    Ok(reviewed)
}
