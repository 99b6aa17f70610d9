//! Decides, for one namespace, which definition of each item is served, if any.

use toolgate_config::{Config, Namespace, OnDrift};

use crate::{Change, Definition, Drift, Item, Listing, Lock, Reason, hints};

pub enum Fate {
    Pinned(Definition),
    /// Not as pinned, in a namespace that only warns of that.
    Tolerated(Definition),
    Withheld(Reason),
}

/// In order of item. `changes` are the namespace's own, in that order too.
pub fn sift(
    config: &Config,
    lock: &Lock,
    namespace: &Namespace,
    listing: Option<&Listing>,
    changes: &[Change],
) -> Vec<(Item, Fate)> {
    let mut fates = std::collections::BTreeMap::new();
    for (item, pin) in lock.namespaces.get(&namespace.name).into_iter().flatten() {
        fates.insert(item, Fate::Pinned(pin.definition.clone()));
    }
    fates.extend(changes.iter().map(|change| (&change.item, of_change(config, namespace, change))));
    for (item, why) in listing.into_iter().flat_map(|listing| &listing.unreadable) {
        fates.entry(item).or_insert_with(|| Fate::Withheld(Reason::Unusable(why.clone())));
    }
    fates
        .into_iter()
        .filter(|(item, _)| item.is_included(namespace))
        .map(|(item, fate)| (item.clone(), fate))
        .collect()
}

fn of_change(config: &Config, namespace: &Namespace, change: &Change) -> Fate {
    let is_tolerated = namespace.on_drift == OnDrift::Warn
        && match change.drift {
            Drift::Changed(_) => true,
            Drift::New => !config.gateway.frozen,
            Drift::Removed | Drift::Damaged => false,
        };
    match (change.objection(), &change.live) {
        (None, Some(live)) if is_tolerated => {
            Fate::Tolerated(hints::tempered(change.pinned.as_ref(), live))
        }
        (objection, _) => Fate::Withheld(Reason::Drift(change.drift.clone(), objection.cloned())),
    }
}
