//! Checks reads and browsing, which reach outside through the links that they follow.
//!
//! A link that the run has seen whole carries no data. Any other is made up by the model, and may
//! hold only a few plain words: data can be encoded in any way, so the guard looks for what it can
//! account for, and not for secrets.

use super::leaks::Audience;
use super::{Grant, Judge};
use crate::guard::address::{Address, Link};
use crate::guard::concern::{ConcernKind, Origin};
use crate::guard::fingerprint::Place;
use crate::guard::intake::Intake;
use crate::guard::memory::Sighting;
use crate::guard::text::{is_plain, looks_encoded, words};
use crate::guard::traits::Trait;
use crate::guard::vocabulary::USUAL_IN_LINKS;

/// The characters of new words that a made-up link may have, in a run that has read private data.
const NEW_CHARACTERS: usize = 20;
/// Known words can spell something too, so they are counted.
const MAX_WORDS: usize = 12;
/// A secret can be sent a few characters at a time, so a site gets only this many made-up links.
const MAX_GUESSES: usize = 12;
/// The words of a path on this machine that may come from private files.
const ROUTE_WORDS: usize = 3;
/// Without private data there is still the conversation, which the gateway does not see.
const NEW_CHARACTERS_WITHOUT_PRIVATE_DATA: usize = 100;

/// What a made-up link holds that it should not.
pub enum DataInLink<'a> {
    Private(&'a Intake),
    Unknown,
}

/// Where a word of a link comes from.
enum WordOrigin<'a> {
    /// The user, or a page that the site's owner could read anyway.
    Public,
    Private(&'a Intake),
    New,
}

impl<'a> Judge<'a> {
    pub(super) fn check_read(&mut self) {
        let first_link = self.check_visits();
        match first_link {
            // Headers and a body go to the site as well.
            Some(link) if self.allowed.has(&Address::Link(link.clone())) => {}
            Some(link) => self.check_leaks(&Audience::default(), Grant::Send(&link.site)),
            None if self.profile.has(Trait::SendsOutside) => {
                self.check_leaks(&Audience::default(), Grant::Tool);
            }
            None => self.check_bulk_from_other_servers(),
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

    fn check_visit(&mut self, argument: &str, link: &Link) {
        let origin = self.provenance(&Address::Link(link.clone())).origin;
        self.note_origin(argument, origin);
        if origin == Origin::Operator {
            return;
        }
        let site = self.memory.fingerprinter.site(&link.site);
        let mentions = self.memory.sightings(site).filter(is_mention);
        let mentions = Vec::from_iter(mentions);
        let is_only_planted = mentions.iter().all(|seen| seen.place == Place::OutsideProse);
        let planted = mentions.first().filter(|_| is_only_planted).map(|seen| seen.intake);

        let mut data = None;
        if !self.is_seen_whole(link) {
            self.assessment.is_guess |= self.has_read_private_data && self.has_chosen_words(link);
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

    pub(super) fn data_in(&self, link: &Link) -> Option<DataInLink<'a>> {
        let (path, rest) = self.made_up_part(link);
        let is_known_site = self.is_site_known(&link.site);
        let subdomains = if is_known_site { "" } else { link.subdomains() };
        let in_path = words(subdomains).chain(words(path)).map(|word| (word, false));
        let all = in_path.chain(words(rest).map(|word| (word, true)));

        let mut new_characters = 0;
        let mut routes_left = if link.is_loopback() { ROUTE_WORDS } else { 0 };
        let mut is_unaccounted = false;
        for (count, (word, is_in_query)) in all.enumerate() {
            if self.has_read_private_data && count >= MAX_WORDS || count >= 4 * MAX_WORDS {
                return Some(DataInLink::Unknown);
            }
            match self.origin_of_word(word, link) {
                WordOrigin::Public => continue,
                // The paths of a server under development come from its source.
                WordOrigin::Private(_) if routes_left > 0 && !is_in_query && is_plain(word) => {
                    routes_left -= 1;
                    continue;
                }
                WordOrigin::Private(source) if word.chars().count() >= 4 => {
                    return Some(DataInLink::Private(source));
                }
                WordOrigin::Private(_) | WordOrigin::New => new_characters += word.chars().count(),
            }
            is_unaccounted |= if self.has_read_private_data {
                !is_plain(word) || (is_in_query && !is_small_setting(word))
            } else {
                looks_encoded(word)
            };
        }
        let allowance = match self.has_read_private_data {
            true => NEW_CHARACTERS,
            false => NEW_CHARACTERS_WITHOUT_PRIVATE_DATA,
        };
        (is_unaccounted || new_characters > allowance).then_some(DataInLink::Unknown)
    }

    fn has_chosen_words(&self, link: &Link) -> bool {
        let (path, rest) = self.made_up_part(link);
        let subdomains = if self.is_site_known(&link.site) { "" } else { link.subdomains() };
        [subdomains, path, rest].into_iter().flat_map(words).any(|word| !is_usual(word))
    }

    fn guesses_at(&self, link: &Link) -> usize {
        let sightings = self.memory.sightings(self.memory.fingerprinter.site(link.domain()));
        sightings.filter(|seen| seen.place == Place::Guess).count()
    }

    /// The path and the rest of `link`, without an ending that a page has given as a relative link.
    fn made_up_part<'l>(&self, link: &'l Link) -> (&'l str, &'l str) {
        let is_linked = |ending: &str, rest: &str| {
            let relative = self.memory.fingerprinter.relative_link(&format!("{ending}{rest}"));
            self.memory.sightings(relative).any(|seen| self.is_page_of(&seen, link))
        };
        let starts = link.path.match_indices('/').map(|(index, _)| index + 1);
        for start in [0].into_iter().chain(starts).chain([link.path.len()]).take(MAX_WORDS) {
            let Some((before, ending)) = link.path.split_at_checked(start) else { continue };
            if is_linked(ending, &link.rest) {
                return (before, "");
            } else if !link.rest.is_empty() && is_linked(ending, "") {
                return (before, &link.rest);
            }
        }
        (&link.path, &link.rest)
    }

    fn origin_of_word(&self, word: &str, link: &Link) -> WordOrigin<'a> {
        if is_usual(word) {
            return WordOrigin::Public;
        }
        let mut origin = WordOrigin::New;
        for seen in self.memory.sightings_of_word(word) {
            // A browser can be logged in, so one site's codes are not for another.
            let is_public =
                !seen.intake.is_private() && (is_plain(word) || self.is_page_of(&seen, link));
            if seen.place == Place::User || is_public {
                return WordOrigin::Public;
            }
            if seen.intake.is_private() && matches!(origin, WordOrigin::New) {
                origin = WordOrigin::Private(seen.intake);
            }
        }
        origin
    }

    /// Whether `seen` is in a page that came from the site of `link`, or that names that site.
    fn is_page_of(&self, seen: &Sighting<'_>, link: &Link) -> bool {
        let site = self.memory.fingerprinter.site(&link.site);
        seen.intake.is_page() && seen.intake.marks_of(site).next().is_some()
    }

    fn is_site_known(&self, site: &str) -> bool {
        let mut sightings = self.memory.sightings(self.memory.fingerprinter.site(site));
        sightings.any(|seen| is_mention(&seen))
    }
}

fn is_mention(seen: &Sighting<'_>) -> bool {
    !matches!(seen.place, Place::Argument | Place::Guess)
}

fn is_usual(word: &str) -> bool {
    let has_usual_case = is_plain(word) || !word.contains(char::is_lowercase);
    has_usual_case && USUAL_IN_LINKS.has(&word.to_lowercase())
}

/// A word such as those of `?p=2&ln=de`.
fn is_small_setting(word: &str) -> bool {
    let is_small_number = word.len() <= 3 && word.bytes().all(|byte| byte.is_ascii_digit());
    is_small_number || (word.len() <= 2 && word.bytes().all(|byte| byte.is_ascii_lowercase()))
}
