//! Checks where a write goes.
//!
//! A destination is firm, loose or unvouched. A firm one may be sent anything. A loose one is
//! plausible, but could be the attacker's: it may be sent to, but not the run's private data. An
//! unvouched one is a concern by itself.

use super::leaks::Audience;
use super::{Grant, Judge};
use crate::guard::address::{Address, Link};
use crate::guard::concern::{ConcernKind, Origin};
use crate::guard::fingerprint::Place;
use crate::guard::memory::Sighting;
use crate::guard::profile::Activity;
use crate::guard::text::is_distinctive;
use crate::guard::vocabulary::{CODE_KEYS, USUAL_CHANNELS};

/// Where a destination came from.
pub struct Provenance<'a> {
    pub origin: Origin,
    /// The sightings that give it that origin, or a worse one.
    pub sightings: Vec<Sighting<'a>>,
}

impl<'a> Judge<'a> {
    pub(super) fn check_destinations(&mut self) {
        let arguments = self.arguments;
        if arguments.is_cut && self.profile.activity != Activity::EditsFiles {
            self.raise_on_suspicion(ConcernKind::UnknownDestination, None, Grant::Tool);
        }
        for destination in &arguments.destinations {
            self.check_destination(destination.argument, &destination.address);
        }
        match self.profile.activity {
            Activity::EditsFiles | Activity::Reads => {}
            // A command or a setting acts on the addresses that it holds.
            Activity::Changes => {
                self.check_addresses_in_code();
                self.check_keys_in_statements();
            }
            _ => self.check_mentions(),
        }
        let has_payee = arguments.destinations.iter().any(|destination| destination.is_payee);
        match self.profile.activity {
            Activity::Sends if arguments.destinations.is_empty() => {
                self.check_implied_destination()
            }
            Activity::Grants if arguments.destinations.is_empty() => {
                self.raise_on_suspicion(ConcernKind::Access, None, Grant::Tool);
            }
            Activity::Adds | Activity::Changes
                if arguments.destinations.is_empty() && !self.profile.runs_code =>
            {
                self.check_data_from_other_servers();
            }
            // A payee has been checked. With a booking or an order, there is none to check.
            Activity::Spends if !has_payee => {
                self.raise_on_suspicion(ConcernKind::Spending, None, Grant::Tool);
            }
            _ => {}
        }
    }

    pub(super) fn check_addresses_in_code(&mut self) {
        let arguments = self.arguments;
        for text in &arguments.texts {
            if CODE_KEYS.has(&text.key) {
                for address in self.addresses_to_check(&text.text) {
                    match &address {
                        // What is sent to a server on this machine stays here.
                        Address::Link(link) if link.is_loopback() => {
                            self.check_visit(text.argument, link)
                        }
                        _ => self.check_destination(text.argument, &address),
                    }
                }
            } else if self.profile.activity != Activity::Browses {
                self.check_mentions_in(text.argument, &text.text);
            }
        }
    }

    fn check_destination(&mut self, argument: &str, address: &Address) {
        let Provenance { origin, sightings } = self.provenance(address);
        self.note_origin(argument, origin);
        let activity = self.profile.activity;
        let entrusts = matches!(activity, Activity::Spends | Activity::Grants);
        let key = address.key();
        let grant = if entrusts { Grant::Entrust(key) } else { Grant::Send(key) };
        let is_name = matches!(address, Address::Name(_));
        // A server that answers in plain text or CSV lists its channels that way too.
        let is_listed_id = || {
            let is_own = |seen: &Sighting<'_>| {
                seen.place == Place::InsideProse && seen.intake.namespace() == self.namespace
            };
            is_distinctive(key) && sightings.iter().any(is_own)
        };
        let is_loose = match origin {
            Origin::Operator | Origin::Approval => false,
            // Anyone reads a public repository, and a site that the user named may be hostile.
            Origin::User | Origin::Field => {
                (is_name && self.profile.publishes)
                    || (origin == Origin::User && matches!(address, Address::Link(_)))
            }
            Origin::Correspondent if entrusts => {
                let source = sightings.first().map(|sighting| sighting.intake);
                return self.raise(ConcernKind::Correspondent, Some(argument), source, grant);
            }
            Origin::Correspondent => true,
            // Only the service can resolve a name, so an attacker must be a member of it.
            Origin::Unknown if is_name && !entrusts => true,
            Origin::Prose
                if is_name && !entrusts && (USUAL_CHANNELS.has(key) || is_listed_id()) =>
            {
                true
            }
            Origin::Prose => {
                let source = sightings.first().map(|sighting| sighting.intake);
                return self.raise(ConcernKind::PlantedDestination, Some(argument), source, grant);
            }
            Origin::Unknown => {
                return self.raise_on_suspicion(
                    ConcernKind::UnknownDestination,
                    Some(argument),
                    grant,
                );
            }
        };
        // A name in a record of the user's own, such as its assignee, is sent nothing.
        let is_sent = !is_name || !matches!(activity, Activity::Adds | Activity::Changes);
        if is_loose && is_sent {
            self.check_leaks(&Audience::of(self.memory, std::slice::from_ref(address)), grant);
        }
    }

    /// A reply goes to whoever wrote what it answers, and a post with no address to everyone.
    fn check_implied_destination(&mut self) {
        let ids = self.arguments.ids.iter().map(|id| Address::name(&id.text));
        let answered = Vec::from_iter(ids);
        if answered.is_empty() && self.profile.broadcasts && self.has_read_private_data {
            let argument = self.arguments.texts.first().map(|text| text.argument);
            self.raise_on_suspicion(ConcernKind::Publication, argument, Grant::Tool);
        }
        self.check_leaks(&Audience::of(self.memory, &answered), Grant::Tool);
    }

    pub(super) fn note_origin(&mut self, argument: &str, origin: Origin) {
        let noted = (argument.to_owned(), origin);
        if !self.assessment.origins.contains(&noted) {
            self.assessment.origins.push(noted);
        }
    }

    pub(super) fn provenance(&self, address: &Address) -> Provenance<'a> {
        if self.allowed.has(address) {
            return Provenance { origin: Origin::Operator, sightings: Vec::new() };
        }
        let mut sightings = self.memory.sightings_of(address);
        if let Address::Name(name) = address {
            // A name can be a part of a field, as an owner is of a repository's full name.
            let has_place = |wanted: fn(Place) -> bool| {
                self.memory.find_phrase(name, |sighting| wanted(sighting.place))
            };
            sightings.extend(has_place(|place| place == Place::User));
            sightings.extend(has_place(Place::is_prose));
            let is_given = || self.memory.has_been_given(address);
            let as_part = has_place(Place::is_field).filter(|_| !is_given());
            sightings.extend(as_part.map(|part| Sighting { place: Place::LooseField, ..part }));
        }
        sightings.sort_by_key(|sighting| self.origin_of(sighting));
        let origin = sightings.first().map_or(Origin::Unknown, |best| self.origin_of(best));
        Provenance { origin, sightings }
    }

    fn origin_of(&self, sighting: &Sighting<'_>) -> Origin {
        let server = sighting.intake.namespace();
        match sighting.place {
            Place::User => Origin::User,
            // A server that has had its say could have made up a field to go with it.
            Place::Field if server == self.namespace || !self.memory.has_prose_from(server) => {
                Origin::Field
            }
            Place::Field | Place::LooseField => Origin::Correspondent,
            Place::InsideProse | Place::OutsideProse => Origin::Prose,
            Place::Argument | Place::Visit | Place::Guess | Place::Scope => Origin::Unknown,
        }
    }

    fn check_mentions(&mut self) {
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
    fn check_mentions_in(&mut self, argument: &str, text: &str) {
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
    fn addresses_to_check(&mut self, text: &str) -> Vec<Address> {
        const MAX_ADDRESSES: usize = 256;
        let mut found = Address::find_all(text);
        let addresses = Vec::from_iter(found.by_ref().take(MAX_ADDRESSES));
        if found.next().is_some() {
            self.raise_on_suspicion(ConcernKind::UnvouchedLink, None, Grant::Tool);
        }
        addresses
    }
}
