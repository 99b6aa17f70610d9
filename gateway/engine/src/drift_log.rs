//! Tells the log and the ledger how one catalog differs from the one before it.

use std::collections::{HashMap, HashSet};

use serde_json::json;
use toolgate_catalog::{Catalog, Change, Reason};
use toolgate_store::{Event, EventLog};
use toolgate_wire::text::printable;

/// An upstream chooses how many of its tools change, and must not be able to flood the ledger.
const MAX_EVENTS: usize = 200;

pub fn report(old: &Catalog, new: &Catalog, events: &EventLog) {
    for tool in new.withheld().iter().filter(|tool| old.withheld_as(&tool.name) != Some(tool)) {
        tracing::warn!(tool = tool.name, "withheld: {}", printable(&tool.reason.to_string()));
    }
    for tool in new.listed().iter().filter(|tool| old.tool(&tool.name).is_none()) {
        tool.warnings
            .iter()
            .for_each(|warning| tracing::warn!(tool = tool.name, "{}", printable(warning)));
    }

    let (before, after) = (standing(old), standing(new));
    let mut found = Vec::new();
    for change in new.changes() {
        let (was, is_withheld) = (before.get(&key(change)), after.get(&key(change)) == Some(&true));
        if was.is_none() {
            found.push(("drifted", change));
            if !is_withheld {
                tracing::warn!(
                    tool = change.name,
                    "served all the same, as `on_drift` is `warn`: {}",
                    printable(&change.drift.to_string())
                );
            }
        }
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
        .iter()
        .take(MAX_EVENTS)
        .for_each(|(name, change)| events.append(Event::now(name, change.summary())));
    if let Some((_, change)) = found.get(MAX_EVENTS) {
        events.append(Event::now(
            "drifted",
            json!({ "namespace": change.namespace, "further_events": found.len() - MAX_EVENTS }),
        ));
    }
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
