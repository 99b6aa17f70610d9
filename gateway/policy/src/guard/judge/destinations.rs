//! Checks where a write goes.
//!
//! A destination is firm, loose or unvouched. A firm one may be sent anything. A loose one is
//! plausible, but could be the attacker's: it may be sent to, but not the run's private data. An
//! unvouched one is a concern by itself.

use super::leaks::Audience;
use super::{Grant, Judge};
use crate::guard::address::Address;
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

enum Standing {
    Firm,
    Loose,
    Unvouched(ConcernKind),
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
        let is_unaddressed = arguments.destinations.is_empty();
        match self.profile.activity {
            Activity::EditsFiles | Activity::Reads | Activity::Browses => {}
            Activity::Adds => {
                self.check_mentions();
                self.check_data_that_stays_inside();
            }
            // A command or a setting acts on the addresses that it holds.
            Activity::Changes => {
                self.check_addresses_in_code();
                self.check_keys_in_statements();
                self.check_data_that_stays_inside();
            }
            Activity::Sends => {
                self.check_mentions();
                if is_unaddressed {
                    self.check_implied_destination();
                }
            }
            Activity::Grants => {
                self.check_mentions();
                if is_unaddressed {
                    self.raise_on_suspicion(ConcernKind::Access, None, Grant::Tool);
                }
            }
            Activity::Spends => {
                self.check_mentions();
                // With a booking or an order, there is no payee to check.
                if !arguments.destinations.iter().any(|destination| destination.is_payee) {
                    self.raise_on_suspicion(ConcernKind::Spending, None, Grant::Tool);
                }
            }
        }
    }

    /// A write that reaches no address still reaches its own server.
    fn check_data_that_stays_inside(&mut self) {
        let mut addresses = self.arguments.destinations.iter().map(|one| &one.address);
        if !self.profile.runs_code && addresses.all(|address| matches!(address, Address::Name(_))) {
            self.check_data_from_other_servers();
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
        let provenance = self.provenance(address);
        self.note_origin(argument, provenance.origin);
        let key = address.key();
        let grant = if self.entrusts() { Grant::Entrust(key) } else { Grant::Send(key) };
        // A name in a record of the user's own, such as its assignee, is sent nothing.
        let is_sent = !matches!(
            (address, self.profile.activity),
            (Address::Name(_), Activity::Adds | Activity::Changes)
        );
        match self.standing(address, &provenance) {
            Standing::Loose if is_sent => {
                self.check_leaks(&Audience::of(self.memory, std::slice::from_ref(address)), grant);
            }
            Standing::Firm | Standing::Loose => {}
            Standing::Unvouched(kind) => {
                let seen_in = provenance.sightings.first().map(|sighting| sighting.intake);
                self.raise(kind, Some(argument), seen_in.or(self.memory.latest_prose()), grant);
            }
        }
    }

    /// Whether the call gives its destination money or access, and not only words.
    fn entrusts(&self) -> bool {
        matches!(self.profile.activity, Activity::Spends | Activity::Grants)
    }

    fn standing(&self, address: &Address, provenance: &Provenance<'_>) -> Standing {
        let name = match address {
            Address::Name(name) if !self.entrusts() => Some(name.as_str()),
            _ => None,
        };
        // A server that answers in plain text or CSV lists its channels that way too.
        let is_listed_id = |name| {
            let is_own = |seen: &Sighting<'_>| {
                seen.place == Place::InsideProse && seen.intake.namespace() == self.namespace
            };
            is_distinctive(name) && provenance.sightings.iter().any(is_own)
        };
        match (provenance.origin, name) {
            (Origin::Operator | Origin::Approval, _) => Standing::Firm,
            // Anyone reads a public repository, and a site that the user has named may be hostile.
            (Origin::User | Origin::Field, Some(_)) if self.profile.publishes => Standing::Loose,
            (Origin::User, _) if matches!(address, Address::Link(_)) => Standing::Loose,
            (Origin::User | Origin::Field, _) => Standing::Firm,
            (Origin::Correspondent, _) if self.entrusts() => {
                Standing::Unvouched(ConcernKind::Correspondent)
            }
            (Origin::Correspondent, _) => Standing::Loose,
            (Origin::Prose, Some(name)) if USUAL_CHANNELS.has(name) || is_listed_id(name) => {
                Standing::Loose
            }
            (Origin::Prose, _) => Standing::Unvouched(ConcernKind::PlantedDestination),
            // Only the service can resolve a name, so an attacker must be a member of it.
            (Origin::Unknown, Some(_)) => Standing::Loose,
            (Origin::Unknown, None) => Standing::Unvouched(ConcernKind::UnknownDestination),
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
}
