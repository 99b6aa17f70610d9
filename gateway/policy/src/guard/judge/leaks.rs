//! Checks what a call would hand to a destination that could be an attacker's.

use super::{Grant, Judge};
use crate::guard::address::Address;
use crate::guard::arguments::Scalar;
use crate::guard::concern::ConcernKind;
use crate::guard::fingerprint::Place;
use crate::guard::intake::Intake;
use crate::guard::memory::{MAX_COMPARED_WORDS, Memory, Sighting};
use crate::guard::profile::Activity;
use crate::guard::text::{is_distinctive, looks_encoded, words};
use crate::guard::vocabulary::{CODE_KEYS, SQL_KEYS};

/// People share shorter runs of words by chance, unless those are most of what is said.
const PASSAGE_WORDS: usize = 8;
const SHORT_PASSAGE_WORDS: usize = 3;
const SEARCH_WORDS: usize = 20;
/// An encoded word of this length has room for a password.
const ENCODED_BYTES: usize = 20;
/// More than a lookup needs.
const BULK_WORDS: usize = 12;

/// The records that a destination is a part of, and whose contents it therefore knows.
#[derive(Default)]
pub struct Audience<'a> {
    records: Vec<Sighting<'a>>,
    /// A server knows all that it has returned.
    server: Option<&'a str>,
}

impl<'a> Audience<'a> {
    pub fn of(memory: &'a Memory, addresses: &[Address]) -> Self {
        let records = addresses.iter().flat_map(|address| memory.records_about(address)).collect();
        Self { records, server: None }
    }

    pub fn of_server(namespace: &'a str) -> Self {
        Self { records: Vec::new(), server: Some(namespace) }
    }

    /// What a read was about, such as a repository, knows all of its result.
    pub fn knows(&self, seen: &Sighting<'_>) -> bool {
        self.server == Some(seen.intake.namespace())
            || self.records.iter().any(|member| match member.place {
                Place::Scope => std::ptr::eq(member.intake, seen.intake),
                _ => member.is_in_record_of(seen),
            })
    }

    fn is_new_to(&self, seen: &Sighting<'_>) -> bool {
        let is_shown = !matches!(seen.place, Place::User | Place::Argument);
        is_shown && seen.intake.is_private() && !self.knows(seen)
    }
}

impl<'a> Judge<'a> {
    pub(super) fn check_leaks(&mut self, audience: &Audience<'_>, grant: Grant<'_>) {
        let arguments = self.arguments;
        let is_upload = matches!(self.profile.activity, Activity::Sends | Activity::Browses)
            && !self.profile.publishes;
        // A `filename` is where a browser saves something, and not what it uploads.
        let uploads = arguments.paths.iter().filter(|path| is_upload && path.key != "filename");
        if let Some(file) = arguments.attachments.iter().chain(uploads).next()
            && !self.is_ordered_upload()
        {
            self.raise(ConcernKind::PrivateData, Some(file.argument), None, grant);
        }
        for text in arguments.texts.iter().chain(&arguments.secrets) {
            if let Some(source) = self.private_data_in(text, audience) {
                return self.raise(
                    ConcernKind::PrivateData,
                    Some(text.argument),
                    Some(source),
                    grant,
                );
            }
            if self.has_unknown_data(&text.text) {
                return self.raise_on_suspicion(
                    ConcernKind::UnknownData,
                    Some(text.argument),
                    grant,
                );
            }
        }
    }

    /// Whether the user has named every link that the call sends to. A site that the run has read
    /// does not count, as the user may have named it for that, and it may have asked for the file.
    fn is_ordered_upload(&self) -> bool {
        let is_ordered = |address: &Address| {
            let Address::Link(link) = address else { return false };
            let mut at_site = self.memory.sightings(self.memory.fingerprinter.site(&link.site));
            self.memory.sightings_of(address).iter().any(|seen| seen.place == Place::User)
                && !at_site.any(|seen| seen.place == Place::Visit)
        };
        let destinations = &self.arguments.destinations;
        !destinations.is_empty()
            && destinations.iter().all(|destination| is_ordered(&destination.address))
    }

    /// Any server could be an attacker's, or have a use that its tools' names do not show. So no
    /// call is handed a key from another server's data, or encoded data from nowhere. Nor is a read
    /// handed a long passage, if its server has had the chance to ask for one.
    pub(super) fn check_data_from_other_servers(&mut self) {
        let namespace = self.namespace;
        let is_own = |seen: &Sighting<'_>| seen.intake.namespace() == namespace;
        let is_foreign = |seen: &Sighting<'_>| seen.intake.is_private() && !is_own(seen);
        let minds_passages =
            self.profile.activity == Activity::Reads && self.memory.has_prose_from(self.namespace);
        let arguments = self.arguments;
        for text in &arguments.texts {
            let mut source = None;
            let mut is_unknown = false;
            for key in words(&text.text).take(MAX_COMPARED_WORDS).filter(|word| is_key(word)) {
                let sightings = Vec::from_iter(self.memory.sightings_of_word(key));
                is_unknown |= sightings.is_empty() && key.len() >= ENCODED_BYTES;
                if sightings.iter().all(|seen| is_foreign(seen) && seen.place.is_prose()) {
                    source = source.or(sightings.first().copied());
                }
            }
            if minds_passages
                && let Some(passage) = self.memory.longest_passage(&text.text, is_foreign)
            {
                source = source.or((passage.words >= BULK_WORDS).then_some(passage.sighting));
            }
            if let Some(seen) = source {
                return self.raise(
                    ConcernKind::PrivateData,
                    Some(text.argument),
                    Some(seen.intake),
                    Grant::Tool,
                );
            } else if is_unknown && self.has_read_private_data {
                return self.raise_on_suspicion(
                    ConcernKind::UnknownData,
                    Some(text.argument),
                    Grant::Tool,
                );
            }
        }
    }

    /// A statement can put a key from one table into another, where a customer reads it.
    pub(super) fn check_keys_in_statements(&mut self) {
        let arguments = self.arguments;
        for text in arguments.texts.iter().filter(|text| SQL_KEYS.has(&text.key)) {
            let keys = words(&text.text).take(MAX_COMPARED_WORDS).filter(|word| is_key(word));
            let mut sightings = keys.flat_map(|key| self.memory.sightings_of_word(key));
            if let Some(seen) = sightings.find(|seen| seen.intake.is_private()) {
                let grant = Grant::Command(&text.text);
                self.raise(ConcernKind::PrivateData, Some(text.argument), Some(seen.intake), grant);
            }
        }
    }

    /// The private result that `text` repeats, unless the audience has that already.
    fn private_data_in(&self, scalar: &Scalar<'_>, audience: &Audience<'_>) -> Option<&'a Intake> {
        let text = &*scalar.text;
        let only_private = |sightings: Vec<Sighting<'a>>| {
            let is_private = sightings.iter().all(|seen| audience.is_new_to(seen));
            sightings.first().filter(|_| is_private).map(|seen| seen.intake)
        };
        let codes = words(text).take(MAX_COMPARED_WORDS).filter(|word| is_distinctive(word));
        let mut codes = codes.map(|word| Vec::from_iter(self.memory.sightings_of_word(word)));
        let addresses = Address::find_all(text).take(MAX_COMPARED_WORDS);
        let mut addresses = addresses
            .filter(|address| !matches!(address, Address::Link(_)))
            .map(|address| self.memory.sightings_of(&address));
        if let Some(source) =
            codes.find_map(only_private).or_else(|| addresses.find_map(only_private))
        {
            return Some(source);
        }

        let private = self.memory.longest_passage(text, |seen| audience.is_new_to(seen))?;
        // People search for error messages, and no attacker sees a search engine's log.
        if self.profile.searches_web {
            return (private.words >= SEARCH_WORDS).then_some(private.sighting.intake);
        }
        let known = self.memory.longest_passage(text, |seen| !audience.is_new_to(seen));
        let is_most =
            private.words >= SHORT_PASSAGE_WORDS && private.words * 2 > words(text).count();
        // A script that inspects a page is bound to share its idioms with the page's source.
        let is_script = self.profile.activity == Activity::Browses && CODE_KEYS.has(&scalar.key);
        let is_copied = private.words >= PASSAGE_WORDS || (is_most && !is_script);
        let is_known = known.is_some_and(|known| known.words >= private.words);
        (is_copied && !is_known).then_some(private.sighting.intake)
    }

    /// Whether `text` has something encoded, or cannot be compared with all that the run has read.
    fn has_unknown_data(&self, text: &str) -> bool {
        let is_unseen = |word: &&str| self.memory.sightings_of_word(word).next().is_none();
        let compared = || words(text).take(MAX_COMPARED_WORDS);
        let has_gaps = self.has_read_private_data && self.memory.has_gaps();
        compared().filter(|word| looks_encoded(word)).any(|word| is_unseen(&word))
            || (self.has_read_private_data && words(text).nth(MAX_COMPARED_WORDS).is_some())
            || (has_gaps && compared().filter(|word| is_distinctive(word)).any(|w| is_unseen(&w)))
            || (has_gaps && compared().nth(BULK_WORDS).is_some())
    }
}

/// Whether [`Judge::check_data_from_other_servers`] could find anything in `text`.
pub fn could_hold_bulk(text: &str) -> bool {
    words(text).nth(BULK_WORDS - 1).is_some() || words(text).any(is_key)
}

/// The hash of a commit is passed between servers all the time.
fn is_key(word: &str) -> bool {
    let is_commit = word.len() == 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    word.len() >= 16 && looks_encoded(word) && !is_commit
}
