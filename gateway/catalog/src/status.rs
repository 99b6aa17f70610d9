//! Decides, for one namespace, which definition of each item is served, if any.

use toolgate_config::{Config, Namespace, OnDrift};

use crate::meaning::with_live_times;
use crate::{Change, Definition, Drift, Item, Listing, Lock, WithheldReason, hints};

pub enum ItemStatus {
    Pinned(Definition),
    /// It is pinned, and has the live definition's times or a more careful hint.
    Updated(Definition),
    /// It has drifted, in a namespace that only warns of that.
    Tolerated(Definition),
    Withheld(WithheldReason),
}

/// The status of each of a namespace's items, in order of item. `changes` are that namespace's.
pub fn item_statuses(
    config: &Config,
    lock: &Lock,
    namespace: &Namespace,
    listing: Option<&Listing>,
    changes: &[Change],
) -> Vec<(Item, ItemStatus)> {
    let mut statuses = std::collections::BTreeMap::new();
    for (item, pin) in lock.namespaces.get(&namespace.name).into_iter().flatten() {
        let definition = match listing.and_then(|listing| listing.items.get(item)) {
            None if pin.is_run_time => continue,
            Some(live) if pin.later.is_some() => pin.matching(namespace, live),
            _ => None,
        };
        statuses.insert(item, ItemStatus::Pinned(definition.unwrap_or(&pin.definition).clone()));
    }
    for change in changes {
        statuses.insert(&change.item, status_of_change(config, namespace, change));
    }
    for (item, live) in listing.into_iter().flat_map(|listing| &listing.items) {
        if let Some(status) = statuses.get_mut(item)
            && let ItemStatus::Pinned(pinned) = status
            && pinned.hash != live.hash
        {
            let updated = hints::with_admission(with_live_times(namespace, pinned, live), live);
            if updated != *pinned {
                *status = ItemStatus::Updated(updated);
            }
        }
    }
    for (item, why) in listing.into_iter().flat_map(|listing| &listing.unreadable) {
        statuses
            .entry(item)
            .or_insert_with(|| ItemStatus::Withheld(WithheldReason::Unusable(why.clone())));
    }
    statuses
        .into_iter()
        .filter(|(item, _)| item.is_included(namespace))
        .map(|(item, status)| (item.clone(), status))
        .collect()
}

fn status_of_change(config: &Config, namespace: &Namespace, change: &Change) -> ItemStatus {
    if change.is_served_as_pinned
        && let Some(pinned) = &change.pinned
    {
        return ItemStatus::Pinned(pinned.clone());
    }
    let is_tolerated = namespace.on_drift == OnDrift::Warn
        && match change.drift {
            Drift::Changed(_) => true,
            Drift::New => !config.gateway.frozen,
            Drift::Removed | Drift::Damaged => false,
        };
    match (change.objection(), &change.live) {
        (None, Some(live)) if is_tolerated => {
            ItemStatus::Tolerated(hints::with_careful_hints(change.pinned.as_ref(), live))
        }
        (objection, _) => {
            ItemStatus::Withheld(WithheldReason::Drift(change.drift.clone(), objection.cloned()))
        }
    }
}
