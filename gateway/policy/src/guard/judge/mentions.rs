//! Checks the addresses that a write's text passes on to whoever reads it.

use super::destinations::Provenance;
use super::{Grant, Judge};
use crate::guard::address::{Address, Link};
use crate::guard::concern::{ConcernKind, Origin};
use crate::guard::fingerprint::Place;

const MAX_ADDRESSES: usize = 256;

impl Judge<'_> {
    pub(super) fn check_mentions(&mut self) {
        // The links in a file that is published are the file's own.
        if self.profile.publishes && !self.arguments.paths.is_empty() {
            return;
        }
        let arguments = self.arguments;
        for text in &arguments.texts {
            self.check_mentions_in(text.argument, &text.text);
        }
    }

    /// A link in a message is followed by its reader, or by the program that shows it.
    pub(super) fn check_mentions_in(&mut self, argument: &str, text: &str) {
        for address in self.addresses_to_check(text) {
            let Provenance { origin, sightings } = self.provenance(&address);
            let planted = sightings.iter().find(|sighting| sighting.place == Place::OutsideProse);
            let is_unvouched = match &address {
                _ if origin <= Origin::Correspondent => false,
                Address::Link(link) => !self.is_fit_to_mention(link),
                _ => planted.is_some(),
            };
            if is_unvouched {
                let source =
                    sightings.first().map(|seen| seen.intake).or(self.memory.latest_prose());
                let grant = Grant::Mention(address.key());
                self.raise(ConcernKind::UnvouchedLink, Some(argument), source, grant);
            }
        }
    }

    fn is_fit_to_mention(&self, link: &Link) -> bool {
        let is_vouched = |place| matches!(place, Place::User | Place::Visit) || place.is_field();
        let mut sightings = self.memory.sightings_of_site(&link.site).into_iter();
        link.is_local
            || (sightings.any(|sighting| is_vouched(sighting.place))
                && (self.is_seen_whole(link) || self.data_in(link).is_none()))
    }

    /// The addresses in `text`. If they are too many to check, that is a concern of its own.
    pub(super) fn addresses_to_check(&mut self, text: &str) -> Vec<Address> {
        let mut found = Address::find_all(text);
        let addresses = Vec::from_iter(found.by_ref().take(MAX_ADDRESSES));
        if found.next().is_some() {
            self.raise_on_suspicion(ConcernKind::UnvouchedLink, None, Grant::Tool);
        }
        addresses
    }
}
