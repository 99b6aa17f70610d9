//! How an upstream's tools differ from their pins.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::{Map, Value};

use crate::{Definition, Listing, Pin, Pins};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Drift {
    /// With the top-level fields that differ.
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

/// Every tool that is not as pinned. Without a `listing`, only damaged pins can be found.
pub fn drift<'a>(pins: &'a Pins, listing: Option<&'a Listing>) -> BTreeMap<&'a str, Drift> {
    let differs = |(name, pin): (&'a String, &Pin)| {
        let drift = match listing.map(|listing| listing.tools.get(name)) {
            _ if !pin.is_intact() => Drift::Damaged,
            Some(None) => Drift::Removed,
            Some(Some(live)) if live.hash != pin.definition.hash => {
                let changes = field_changes(Some(&pin.definition), live);
                Drift::Changed(changes.into_iter().map(|change| change.field).collect())
            }
            _ => return None,
        };
        Some((name.as_str(), drift))
    };
    let live = listing.into_iter().flat_map(|listing| listing.tools.keys());
    let new = live.filter(|name| !pins.contains_key(*name)).map(|name| (name.as_str(), Drift::New));
    pins.iter().filter_map(differs).chain(new).collect()
}

/// One top-level field of a definition that differs.
#[derive(Debug)]
pub struct FieldChange {
    pub field: String,
    pub pinned: Option<Value>,
    pub live: Option<Value>,
}

pub fn field_changes(pinned: Option<&Definition>, live: &Definition) -> Vec<FieldChange> {
    let fields = |definition: &Definition| -> Map<String, Value> {
        serde_json::from_str(&definition.json).unwrap_or_default()
    };
    let (mut pinned, mut live) = (pinned.map(fields).unwrap_or_default(), fields(live));
    let keys: BTreeSet<_> = pinned.keys().chain(live.keys()).cloned().collect();
    keys.into_iter()
        .map(|field| FieldChange {
            pinned: pinned.remove(&field),
            live: live.remove(&field),
            field,
        })
        .filter(|change| change.pinned != change.live)
        .collect()
}
