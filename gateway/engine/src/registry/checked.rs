//! A connection's listing, with the pins that its items are served under.
//!
//! A call goes to a connection only if that has listed the tool as the catalog has it. Mostly the
//! two hashes are equal. Where they are not, the comparison is too slow for each call, so the
//! registry makes it for every listing that is in use, whenever it builds a snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use toolgate_catalog::{Item, Listing, Scanner, Tool, pins_served_for};
use toolgate_config::Config;

pub struct CheckedListing {
    namespace: String,
    pub listing: Arc<Listing>,
    /// The first listing on the same connection.
    pub first: Arc<Listing>,
    /// The hash of the pin that an item is served under, where that is not the item's own.
    pins: ArcSwap<BTreeMap<Item, Arc<str>>>,
}

impl CheckedListing {
    /// Until it is [checked](Self::check), it offers only the tools that have its own hashes.
    pub(super) fn new(namespace: &str, listing: Arc<Listing>, previous: Option<&Self>) -> Self {
        let first = Arc::clone(previous.map_or(&listing, |previous| &previous.first));
        Self { namespace: namespace.to_owned(), listing, first, pins: ArcSwap::default() }
    }

    /// Compares the listing with the lock that `scanner` was made from. Blocks.
    pub(super) fn check(&self, config: &Config, scanner: &Scanner<'_>) {
        if let Some(namespace) = config.namespace(&self.namespace) {
            self.pins.store(Arc::new(pins_served_for(namespace, &self.listing, scanner)));
        }
    }

    pub fn offers(&self, tool: &Tool) -> bool {
        self.listing.items.get(&tool.item).is_some_and(|live| live.hash == tool.hash)
            || self.pins.load().get(&tool.item) == Some(&tool.hash)
    }
}
