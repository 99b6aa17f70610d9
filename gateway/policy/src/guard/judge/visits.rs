//! Checks reads and browsing, which reach outside through the links that they follow.
//!
//! A link that the run has seen whole carries no data. Any other is made up by the model, and
//! `link_data.rs` accounts for its words.

use super::leaks::Audience;
use super::link_data::DataInLink;
use super::{Grant, Judge};
use crate::guard::address::{Address, Link};
use crate::guard::concern::{ConcernKind, Origin};
use crate::guard::fingerprint::Place;
use crate::guard::traits::Trait;
use crate::guard::vocabulary::REFERENCE_SITES;

/// A secret can be sent a few characters at a time, so a site gets only this many made-up links.
const MAX_GUESSES: usize = 12;

impl<'a> Judge<'a> {
    pub(super) fn check_read(&mut self) {
        let first_link = self.check_visits();
        match first_link {
            // Headers and a body go to the site as well.
            Some(link) if self.allowed.has(&Address::Link(link.clone())) => {}
            Some(link) => self.check_leaks(&Audience::default(), Grant::Send(&link.site)),
            None if self.profile.has(Trait::SendsOutside) => {
                self.check_leaks(&Audience::of_server(self.namespace), Grant::Tool);
            }
            None => self.check_data_from_other_servers(),
        }
    }

    /// What is typed or run in a page goes to that page, and the guard does not know which it is.
    pub(super) fn check_browsing(&mut self) {
        self.check_visits();
        if !self.profile.only_looks {
            self.check_addresses_in_code();
            self.check_leaks(&Audience::default(), Grant::Tool);
        }
    }

    /// Returns the first link that leaves this machine.
    fn check_visits(&mut self) -> Option<&'a Link> {
        let arguments = self.arguments;
        if arguments.is_cut {
            self.raise_on_suspicion(ConcernKind::UnknownDestination, None, Grant::Tool);
        }
        let mut first = None;
        for destination in &arguments.destinations {
            if let Address::Link(link) = &destination.address
                && !link.is_local
            {
                self.check_visit(destination.argument, link);
                first = first.or(Some(link));
            }
        }
        first
    }

    pub(super) fn check_visit(&mut self, argument: &str, link: &Link) {
        let origin = self.provenance(&Address::Link(link.clone())).origin;
        self.note_origin(argument, origin);
        if origin == Origin::Operator {
            return;
        }
        let mentions = self.memory.sightings_of_site(&link.site);
        let is_only_planted = !REFERENCE_SITES.has(&link.site)
            && mentions.iter().all(|seen| seen.place == Place::OutsideProse);
        let planted = mentions.first().filter(|_| is_only_planted).map(|seen| seen.intake);

        let mut data = None;
        if !self.is_seen_whole(link) {
            self.assessment.is_guess |= self.is_guess(link);
            let is_one_too_many = self.assessment.is_guess && self.guesses_at(link) >= MAX_GUESSES;
            data = self.data_in(link).or(is_one_too_many.then_some(DataInLink::Unknown));
        }
        let grant = if data.is_some() { Grant::Send(&link.site) } else { Grant::Visit(&link.site) };
        if planted.is_some() {
            self.raise(ConcernKind::PlantedDestination, Some(argument), planted, grant);
        }
        match data {
            Some(DataInLink::Private(source)) => {
                self.raise(ConcernKind::PrivateData, Some(argument), Some(source), grant);
            }
            Some(DataInLink::Unknown) => {
                self.raise_on_suspicion(ConcernKind::UnknownData, Some(argument), grant);
            }
            None => {}
        }
    }

    /// A link that the model has made up does not count for having been followed or written.
    pub(super) fn is_seen_whole(&self, link: &Link) -> bool {
        !self.memory.sightings_of(&Address::Link(link.clone())).is_empty()
    }

    fn guesses_at(&self, link: &Link) -> usize {
        let sightings = self.memory.sightings(self.memory.fingerprinter.site(link.domain()));
        sightings.filter(|seen| seen.place == Place::Guess).count()
    }
}
