//! Checks what a call would hand to a destination that could be an attacker's.

use super::{Grant, Judge};
use crate::guard::address::Address;
use crate::guard::arguments::Scalar;
use crate::guard::concern::ConcernKind;
use crate::guard::fingerprint::Place;
use crate::guard::intake::Intake;
use crate::guard::memory::{MAX_COMPARED_WORDS, Sighting};
use crate::guard::profile::Activity;
use crate::guard::text::{is_distinctive, looks_encoded, words};
use crate::guard::vocabulary::CODE_KEYS;

/// People share shorter runs of words by chance, unless those are most of what is said.
const PASSAGE_WORDS: usize = 8;
const SHORT_PASSAGE_WORDS: usize = 3;
/// More than a search needs.
const BULK_WORDS: usize = 12;

/// The records that a destination is a part of, and whose contents it therefore knows.
#[derive(Default)]
pub struct Audience<'a>(Vec<Sighting<'a>>);

impl<'a> Audience<'a> {
    pub fn of(mut sightings: Vec<Sighting<'a>>) -> Self {
        sightings.retain(|seen| seen.place.is_field() || seen.place == Place::User);
        Self(sightings)
    }

    /// A destination that was a call's argument, such as a repository, knows all of its result.
    pub fn knows(&self, seen: &Sighting<'_>) -> bool {
        self.0.iter().any(|member| match member.place {
            Place::User => std::ptr::eq(member.intake, seen.intake),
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
        if let Some(file) = arguments.attachments.iter().chain(uploads).next() {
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

    /// A server that has had its say could be asking for other servers' data, through a tool that
    /// it calls a closed read.
    pub(super) fn check_bulk_from_other_servers(&mut self) {
        if !self.memory.has_prose_from(self.namespace) {
            return;
        }
        let is_own = |seen: &Sighting<'_>| seen.intake.namespace() == self.namespace;
        let is_foreign = |seen: &Sighting<'_>| seen.intake.is_private() && !is_own(seen);
        let foreign_key = |word: &str| {
            let sightings = || self.memory.sightings_of_word(word);
            let found = sightings().find(|seen| is_foreign(seen) && seen.place.is_prose());
            found.filter(|_| !sightings().any(|seen| is_own(&seen)))
        };
        let found = self.arguments.texts.iter().find_map(|text| {
            let passage = self.memory.longest_passage(&text.text, is_foreign);
            let bulk = passage.filter(|passage| passage.words >= BULK_WORDS);
            let mut keys = words(&text.text).take(MAX_COMPARED_WORDS).filter(|word| is_key(word));
            let seen = bulk.map(|bulk| bulk.sighting).or_else(|| keys.find_map(foreign_key))?;
            Some((text.argument, seen.intake))
        });
        if let Some((argument, source)) = found {
            self.raise(ConcernKind::PrivateData, Some(argument), Some(source), Grant::Tool);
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

/// Whether [`Judge::check_bulk_from_other_servers`] could find anything in `text`.
pub fn could_hold_bulk(text: &str) -> bool {
    words(text).nth(BULK_WORDS - 1).is_some() || words(text).any(is_key)
}

/// The hash of a commit is passed between servers all the time.
fn is_key(word: &str) -> bool {
    let is_commit = word.len() == 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    word.len() >= 16 && looks_encoded(word) && !is_commit
}
