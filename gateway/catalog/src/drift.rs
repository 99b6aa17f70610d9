//! How what an upstream offers differs from its pins.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use serde_json::{Value, json};
use toolgate_config::{Namespace, OnDrift};

use crate::meaning::{only_rewords, with_live_defaults};
use crate::{Definition, FieldChange, Finding, Item, Listing, Pin, Scanner, field_changes, scan};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Drift {
    /// Holds the top-level fields that differ.
    Changed(Vec<String>),
    New,
    Removed,
    /// The pin's definition does not have the pin's hash.
    Damaged,
}

impl Drift {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Changed(_) => "changed",
            Self::New => "new",
            Self::Removed => "removed",
            Self::Damaged => "damaged",
        }
    }
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Changed(fields) => {
                write!(f, "its definition changed since it was pinned ({})", fields.join(", "))
            }
            Self::New => f.write_str("it is new, and has no pin"),
            Self::Removed => f.write_str("the upstream no longer offers it"),
            Self::Damaged => f.write_str("its pinned definition does not match its pinned hash"),
        }
    }
}

/// An item that is not as pinned.
#[derive(Debug, Clone)]
pub struct Change {
    pub namespace: String,
    pub item: Item,
    /// See [`Item::name`].
    pub name: String,
    pub canonical_name: String,
    pub drift: Drift,
    pub pinned: Option<Definition>,
    pub live: Option<Definition>,
    /// `pinned` less what only varies from start to start, which is what a review compares.
    pub compared: Option<Definition>,
    /// What the scan found in the live definition.
    pub findings: Vec<Finding>,
    /// It only rewords `pinned`, and the namespace goes on serving that.
    pub is_served_as_pinned: bool,
    /// A server that has just started does not list `live`.
    pub is_at_run_time: bool,
}

/// How `listing` differs from the lock that `scanner` was made from, in order of item. Without a
/// `listing`, only damaged pins can be found.
pub fn changes(
    namespace: &Namespace,
    listing: Option<&Listing>,
    scanner: &Scanner<'_>,
) -> Vec<Change> {
    let pins = scanner.lock.namespaces.get(&namespace.name);
    let live = listing.into_iter().flat_map(|listing| listing.items.keys());
    let items: BTreeSet<_> = pins.into_iter().flat_map(|pins| pins.keys()).chain(live).collect();
    let change = |item: &Item| {
        let pin = pins.and_then(|pins| pins.get(item));
        let live = listing.and_then(|listing| listing.items.get(item));
        let was_listed = listing.is_some_and(|listing| {
            listing.prompts_unlisted.is_none() || !matches!(item, Item::Prompt(_))
        });
        let drift = match listing.and_then(|listing| listing.unreadable.get(item)) {
            Some(why) => Drift::Changed(vec![why.clone()]),
            None => drift(namespace, pin, live, was_listed)?,
        };
        let findings = listing
            .zip(live)
            .map(|(listing, live)| scanner.scan(namespace, listing, item, live))
            .unwrap_or_default();
        let reworded = pin.zip(live).and_then(|(pin, live)| reworded(namespace, pin, live));
        let pinned = reworded.or(pin.map(|pin| &pin.definition));
        Some(Change {
            drift,
            namespace: namespace.name.clone(),
            item: item.clone(),
            name: item.name(namespace),
            canonical_name: item.canonical_name(namespace),
            pinned: pinned.cloned(),
            compared: pinned
                .zip(live)
                .map(|(pinned, live)| with_live_defaults(namespace, pinned, live)),
            live: live.cloned(),
            is_served_as_pinned: reworded.is_some() && scan::first_strong(&findings).is_none(),
            is_at_run_time: listing.is_some_and(|listing| listing.at_run_time.contains(item)),
            findings,
        })
    };
    items.into_iter().filter(|item| item.is_included(namespace)).filter_map(change).collect()
}

/// For each item of `listing` that is served under a pin with another hash than its own, that hash.
pub fn pins_served_for(
    namespace: &Namespace,
    listing: &Listing,
    scanner: &Scanner<'_>,
) -> BTreeMap<Item, Arc<str>> {
    let pins = scanner.lock.namespaces.get(&namespace.name);
    let served = |(item, live): (&Item, &Definition)| {
        let pin = pins?.get(item)?;
        let pinned = pin.matching(namespace, live).or_else(|| {
            let pinned = reworded(namespace, pin, live)?;
            let findings = scanner.scan(namespace, listing, item, live);
            scan::first_strong(&findings).is_none().then_some(pinned)
        })?;
        (pinned.hash != live.hash).then(|| (item.clone(), Arc::clone(&pinned.hash)))
    };
    listing.items.iter().filter_map(served).collect()
}

/// The pinned definition that `live` only rewords, in a namespace that would go on serving it.
fn reworded<'a>(namespace: &Namespace, pin: &'a Pin, live: &Definition) -> Option<&'a Definition> {
    if namespace.on_drift != OnDrift::Pinned || !pin.is_intact() {
        return None;
    }
    pin.definitions().find(|pinned| only_rewords(namespace, pinned, live))
}

/// `was_listed` says that the upstream has listed items of this kind, so that a missing one is
/// gone.
fn drift(
    namespace: &Namespace,
    pin: Option<&Pin>,
    live: Option<&Definition>,
    was_listed: bool,
) -> Option<Drift> {
    match (pin, live) {
        (None, _) => Some(Drift::New),
        (Some(pin), _) if !pin.is_intact() => Some(Drift::Damaged),
        (Some(pin), None) => (was_listed && !pin.is_run_time).then_some(Drift::Removed),
        (Some(pin), Some(live)) if pin.matches(namespace, live) => None,
        (Some(pin), Some(live)) => {
            let compared = with_live_defaults(namespace, &pin.definition, live);
            let changes = field_changes(Some(&compared), live);
            let mut fields: Vec<_> =
                changes.into_iter().filter_map(|change| change.path.into_iter().next()).collect();
            fields.dedup();
            Some(Drift::Changed(fields))
        }
    }
}

impl Change {
    /// Identifies the version that an approval is for: the live hash, or `removed`.
    pub fn version(&self) -> &str {
        self.live.as_ref().map_or("removed", |live| &live.hash)
    }

    pub fn fields(&self) -> Vec<FieldChange> {
        self.live
            .as_ref()
            .map(|live| field_changes(self.compared.as_ref(), live))
            .unwrap_or_default()
    }

    /// Whether approving it lets a caller do more, or the tool be trusted further.
    pub fn widens(&self) -> bool {
        self.item.as_tool().is_some()
            && !self.is_served_as_pinned
            && (self.drift == Drift::New
                || self.fields().iter().any(|field| field.widens.is_some()))
    }

    /// The scan's first strong finding, which withholds the item until it is approved.
    pub fn objection(&self) -> Option<&Finding> {
        scan::first_strong(&self.findings)
    }

    /// The ledger's record of its approval.
    pub fn approval(&self, by: &str) -> Value {
        let mut detail = self.summary();
        if let Some(members) = detail.as_object_mut() {
            members.insert("by".into(), by.into());
        }
        detail
    }

    /// The ledger's record of the change.
    pub fn summary(&self) -> Value {
        json!({
            "namespace": self.namespace,
            "name": self.canonical_name,
            "drift": self.drift.kind(),
            "pinned_hash": self.pinned.as_ref().map(|pinned| &*pinned.hash),
            "hash": self.live.as_ref().map(|live| &*live.hash),
            "widens": self.widens(),
            "findings": Vec::from_iter(self.findings.iter().map(Finding::to_json)),
        })
    }
}
