//! Tells the log and the ledger how one catalog differs from the one before it.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;
use toolgate_catalog::{Catalog, Change, WithheldReason};
use toolgate_core::Event;
use toolgate_store::Store;
use toolgate_wire::text::printable;

/// An upstream chooses how much and how often it changes, and must not be able to flood the ledger.
const EVENTS_PER_WINDOW: usize = 500;
const WINDOW: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct DriftLog {
    by_namespace: Mutex<HashMap<String, EventCount>>,
}

struct EventCount {
    since: Instant,
    events: usize,
}

/// What has happened to a changed item between two catalogs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Transition {
    Drifted,
    Quarantined,
    Released,
}

impl Transition {
    fn event_name(self) -> &'static str {
        match self {
            Self::Drifted => "drifted",
            Self::Quarantined => "quarantined",
            Self::Released => "released",
        }
    }
}

/// One version of one item.
#[derive(PartialEq, Eq, Hash)]
struct ChangeKey<'a> {
    name: &'a str,
    version: &'a str,
}

impl<'a> ChangeKey<'a> {
    fn of(change: &'a Change) -> Self {
        Self { name: &change.canonical_name, version: change.version() }
    }
}

impl DriftLog {
    pub fn report(&self, old: &Catalog, new: &Catalog, store: &Store) {
        log_new_warnings(old, new);
        let mut by_namespace = self.by_namespace.lock();
        by_namespace.retain(|_, count| count.since.elapsed() < WINDOW);
        for (transition, change) in transitions(old, new) {
            let first = EventCount { since: Instant::now(), events: 0 };
            let count = by_namespace.entry(change.namespace.clone()).or_insert(first);
            count.events += 1;
            store.append_event(match count.events.cmp(&EVENTS_PER_WINDOW) {
                Ordering::Less => Event::now(transition.event_name(), change.summary()),
                Ordering::Equal => {
                    Event::now("drift_flood", json!({ "namespace": change.namespace }))
                }
                Ordering::Greater => continue,
            });
            if transition == Transition::Drifted && new.withheld_as(&change.name).is_none() {
                let drift = printable(&change.drift.to_string()).into_owned();
                let tool = &change.name;
                if change.is_served_as_pinned {
                    tracing::info!(tool, "only reworded, and served as it was pinned: {drift}");
                } else {
                    tracing::warn!(tool, "served all the same, as `on_drift` is `warn`: {drift}");
                }
            }
        }
    }
}

fn log_new_warnings(old: &Catalog, new: &Catalog) {
    for tool in new.withheld().iter().filter(|tool| old.withheld_as(&tool.name) != Some(tool)) {
        tracing::warn!(tool = tool.name, "withheld: {}", printable(&tool.reason.to_string()));
    }
    for tool in new.listed().iter().filter(|tool| old.tool(&tool.name).is_none()) {
        for warning in &tool.warnings {
            tracing::warn!(tool = tool.name, "{}", printable(warning));
        }
    }
}

fn transitions<'a>(old: &'a Catalog, new: &'a Catalog) -> Vec<(Transition, &'a Change)> {
    let known: HashSet<_> = old.changes().iter().map(ChangeKey::of).collect();
    let withheld_before = withheld_changes(old);
    let withheld_now = withheld_changes(new);
    let mut found = Vec::new();
    for change in new.changes() {
        let key = ChangeKey::of(change);
        if !known.contains(&key) {
            found.push((Transition::Drifted, change));
        }
        if withheld_now.contains(&key) && !withheld_before.contains(&key) {
            found.push((Transition::Quarantined, change));
        }
    }
    // An item that has drifted on to yet another version is not released.
    let still_withheld: HashSet<_> = withheld_now.iter().map(|key| key.name).collect();
    for change in old.changes() {
        let key = ChangeKey::of(change);
        let is_lifted = withheld_before.contains(&key) && !still_withheld.contains(key.name);
        if is_lifted && is_served(new, change) {
            found.push((Transition::Released, change));
        }
    }
    found
}

/// The changes whose items are withheld because of them.
fn withheld_changes(catalog: &Catalog) -> HashSet<ChangeKey<'_>> {
    let drifted =
        catalog.withheld().iter().filter(|item| matches!(item.reason, WithheldReason::Drift(..)));
    let names: HashSet<_> = drifted.map(|item| &item.canonical_name).collect();
    let changes = catalog.changes().iter().filter(|change| names.contains(&change.canonical_name));
    changes.map(ChangeKey::of).collect()
}

fn is_served(catalog: &Catalog, change: &Change) -> bool {
    change.item.as_tool().is_none() || catalog.canonical(&change.canonical_name).is_some()
}
