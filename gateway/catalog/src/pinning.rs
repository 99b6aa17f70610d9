//! Trust on first use: a new namespace is pinned as it is, except where the scan objects.

use toolgate_config::{Config, Namespace};

use crate::{Listing, Lock, Pin, Scanner, scan};

/// Pins those of `listings` whose namespaces have no pins, and returns their names.
///
/// `earlier` are the namespaces that were pinned a moment ago, unreviewed. They are scanned again
/// with the new ones, so that a server gains nothing by starting before the one whose tools it
/// speaks of.
pub fn pin_first(
    config: &Config,
    lock: &mut Lock,
    listings: &[(&Namespace, &Listing)],
    earlier: &[(&Namespace, &Listing)],
) -> Vec<String> {
    let new: Vec<_> = listings
        .iter()
        .filter(|(namespace, _)| !lock.namespaces.contains_key(&namespace.name))
        .collect();
    for (namespace, listing) in &new {
        let included = listing.items.iter().filter(|(item, _)| item.is_included(namespace));
        lock.namespaces.insert(
            namespace.name.clone(),
            included.map(|(item, live)| (item.clone(), Pin::new(live))).collect(),
        );
    }
    let all = lock.clone();
    let scanner = Scanner::new(config, &all);
    for (namespace, listing) in new.iter().copied().chain(earlier) {
        if let Some(pins) = lock.namespaces.get_mut(&namespace.name) {
            pins.retain(|item, pin| {
                let findings = scanner.scan(namespace, listing, item, &pin.definition);
                scan::first_strong(&findings).is_none()
            });
        }
    }
    new.iter().map(|(namespace, _)| namespace.name.clone()).collect()
}
