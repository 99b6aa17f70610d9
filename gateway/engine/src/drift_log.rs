//! Tells the log and the ledger how one catalog differs from the one before it.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;
use toolgate_catalog::{Catalog, Change, Reason};
use toolgate_core::Event;
use toolgate_store::Store;
use toolgate_wire::text::printable;

/// An upstream chooses how much and how often it changes, and must not be able to flood the ledger.
const EVENTS_PER_WINDOW: usize = 500;
const WINDOW: Duration = Duration::from_secs(3600);

/// By namespace: when its window began, and the events that it has had since.
#[derive(Default)]
pub struct DriftLog(Mutex<HashMap<String, (Instant, usize)>>);

impl DriftLog {
    pub fn report(&self, old: &Catalog, new: &Catalog, store: &Store) {
        for tool in new.withheld().iter().filter(|tool| old.withheld_as(&tool.name) != Some(tool)) {
            tracing::warn!(tool = tool.name, "withheld: {}", printable(&tool.reason.to_string()));
        }
        for tool in new.listed().iter().filter(|tool| old.tool(&tool.name).is_none()) {
            tool.warnings
                .iter()
                .for_each(|warning| tracing::warn!(tool = tool.name, "{}", printable(warning)));
        }
        let mut windows = self.0.lock();
        windows.retain(|_, (began, _)| began.elapsed() < WINDOW);
        for (name, change) in happenings(old, new) {
            let (_, count) = windows.entry(change.namespace.clone()).or_insert((Instant::now(), 0));
            *count += 1;
            match (*count).cmp(&EVENTS_PER_WINDOW) {
                Ordering::Less => store.append_event(Event::now(name, change.summary())),
                Ordering::Equal => store.append_event(Event::now(
                    "drift_flood",
                    json!({ "namespace": change.namespace }),
                )),
                Ordering::Greater => continue,
            }
            if name == "drifted" && new.withheld_as(&change.name).is_none() {
                tracing::warn!(
                    tool = change.name,
                    "served all the same, as `on_drift` is `warn`: {}",
                    printable(&change.drift.to_string())
                );
            }
        }
    }
}

/// Each with its event's name.
fn happenings<'a>(old: &'a Catalog, new: &'a Catalog) -> Vec<(&'static str, &'a Change)> {
    let (before, after, mut found) = (standing(old), standing(new), Vec::new());
    for change in new.changes() {
        let (was, is_withheld) = (before.get(&key(change)), after.get(&key(change)) == Some(&true));
        found.extend(was.is_none().then_some(("drifted", change)));
        found.extend((is_withheld && was != Some(&true)).then_some(("quarantined", change)));
    }
    let still_withheld: HashSet<_> =
        after.iter().filter(|(_, is_withheld)| **is_withheld).map(|((name, _), _)| *name).collect();
    let is_released = |change: &&Change| {
        before.get(&key(change)) == Some(&true)
            && !still_withheld.contains(&*change.canonical_name)
            && is_served(new, change)
    };
    found.extend(old.changes().iter().filter(is_released).map(|change| ("released", change)));
    found
}

fn key(change: &Change) -> (&str, &str) {
    (&change.canonical_name, change.version())
}

/// Each change, and whether its item is withheld for it.
fn standing(catalog: &Catalog) -> HashMap<(&str, &str), bool> {
    let withheld =
        catalog.withheld().iter().filter(|item| matches!(item.reason, Reason::Drift(..)));
    let withheld: HashSet<_> = withheld.map(|item| &item.canonical_name).collect();
    catalog
        .changes()
        .iter()
        .map(|change| (key(change), withheld.contains(&change.canonical_name)))
        .collect()
}

fn is_served(catalog: &Catalog, change: &Change) -> bool {
    change.item.as_tool().is_none() || catalog.canonical(&change.canonical_name).is_some()
}
