//! Asks a run's intakes where a value has been seen.

use std::collections::HashMap;

use super::address::Address;
use super::fingerprint::{Fingerprint, Fingerprinter, Place};
use super::intake::Intake;
use super::text::words;

/// The words of one text that are compared with what the run has read.
pub const MAX_COMPARED_WORDS: usize = 4096;

pub struct Memory {
    pub(super) fingerprinter: Fingerprinter,
    /// Oldest first.
    intakes: Vec<Intake>,
    has_forgotten: bool,
}

/// One place where a value was seen.
#[derive(Debug, Clone, Copy)]
pub struct Sighting<'a> {
    pub intake: &'a Intake,
    pub place: Place,
    pub record: u16,
}

/// Words in a row that a text shares with one record.
pub struct Passage<'a> {
    pub words: usize,
    pub sighting: Sighting<'a>,
}

impl Sighting<'_> {
    pub fn is_in_record_of(&self, other: &Self) -> bool {
        std::ptr::eq(self.intake, other.intake) && self.record == other.record
    }
}

impl Memory {
    /// `has_forgotten` if the run has had earlier intakes than these.
    pub fn new(fingerprinter: Fingerprinter, intakes: Vec<Intake>, has_forgotten: bool) -> Self {
        Self { fingerprinter, intakes, has_forgotten }
    }

    /// Whether the run may have read something that is not here.
    pub(super) fn has_gaps(&self) -> bool {
        self.has_forgotten || self.intakes.is_empty() || self.intakes.iter().any(Intake::is_cut)
    }

    /// The latest result with a stranger's text, or else with anyone's.
    pub(super) fn latest_prose(&self) -> Option<&Intake> {
        let with_prose = self.intakes.iter().filter(|intake| intake.has_prose());
        with_prose.max_by_key(|intake| intake.has_outside_prose())
    }

    pub(super) fn may_have_outside_prose(&self) -> bool {
        self.has_gaps() || self.intakes.iter().any(Intake::has_outside_prose)
    }

    pub(super) fn has_prose_from(&self, namespace: &str) -> bool {
        self.intakes.iter().any(|intake| intake.has_prose() && intake.namespace() == namespace)
    }

    /// Oldest first.
    pub(super) fn sightings(&self, fingerprint: Fingerprint) -> impl Iterator<Item = Sighting<'_>> {
        self.intakes.iter().flat_map(move |intake| sightings_in(intake, fingerprint))
    }

    pub(super) fn sightings_of_word(&self, word: &str) -> impl Iterator<Item = Sighting<'_>> {
        self.sightings(self.fingerprinter.word(word))
    }

    pub(super) fn sightings_of(&self, address: &Address) -> Vec<Sighting<'_>> {
        self.genuine_sightings(self.fingerprinter.address(address))
    }

    pub(super) fn sightings_of_site(&self, site: &str) -> Vec<Sighting<'_>> {
        self.genuine_sightings(self.fingerprinter.site(site))
    }

    /// The results of the reads that were about `address`, or had it as a field.
    pub(super) fn records_about(&self, address: &Address) -> impl Iterator<Item = Sighting<'_>> {
        let all = self.sightings(self.fingerprinter.address(address));
        let fields = self.sightings_of(address).into_iter().filter(|seen| seen.place.is_field());
        all.filter(|seen| seen.place == Place::Scope).chain(fields)
    }

    /// Without a steered call's arguments, and without what has only been read back after one
    /// has written it.
    fn genuine_sightings(&self, fingerprint: Fingerprint) -> Vec<Sighting<'_>> {
        let mut found = Vec::new();
        let mut was_written = false;
        for intake in &self.intakes {
            let here = || sightings_in(intake, fingerprint);
            was_written |= intake.is_write() && here().any(|seen| seen.place == Place::Argument);
            found.extend(here().filter(|seen| match seen.place {
                Place::Argument | Place::Guess | Place::Scope => false,
                Place::User | Place::Visit => true,
                _ => !was_written,
            }));
        }
        found
    }

    /// Whether a steered call has had `address` among its arguments.
    pub(super) fn has_been_given(&self, address: &Address) -> bool {
        let mut sightings = self.sightings(self.fingerprinter.address(address));
        sightings.any(|seen| seen.place == Place::Argument)
    }

    /// The longest passage of `text` in any record that `is_wanted`. One word is a passage too.
    pub(super) fn longest_passage(
        &self,
        text: &str,
        is_wanted: impl Fn(&Sighting<'_>) -> bool,
    ) -> Option<Passage<'_>> {
        let words = words(text).take(MAX_COMPARED_WORDS);
        let words = Vec::from_iter(words.map(|word| self.fingerprinter.word(word)));
        if let [word] = words[..] {
            let sighting = self.sightings(word).find(&is_wanted)?;
            return Some(Passage { words: 1, sighting });
        }
        let pairs = words.iter().zip(words.iter().skip(1));
        let pairs = Vec::from_iter(pairs.map(|(a, b)| self.fingerprinter.pair(*a, *b)));
        let mut longest: Option<Passage<'_>> = None;
        for intake in &self.intakes {
            // For each record, the index of the last pair that it has, and its passage up to there.
            let mut passages = HashMap::<u16, (usize, usize)>::new();
            for (index, pair) in pairs.iter().enumerate() {
                for sighting in sightings_in(intake, *pair).filter(&is_wanted) {
                    let words = match passages.get(&sighting.record) {
                        Some((last, words)) if *last == index => *words,
                        Some((last, words)) if last + 1 == index => words + 1,
                        _ => 2,
                    };
                    passages.insert(sighting.record, (index, words));
                    if longest.as_ref().is_none_or(|longest| words > longest.words) {
                        longest = Some(Passage { words, sighting });
                    }
                }
            }
        }
        longest
    }

    /// A record that `is_wanted` and has all the words of `text` in a row.
    pub(super) fn find_phrase(
        &self,
        text: &str,
        is_wanted: impl Fn(&Sighting<'_>) -> bool,
    ) -> Option<Sighting<'_>> {
        let passage = self.longest_passage(text, is_wanted)?;
        (passage.words >= words(text).count()).then_some(passage.sighting)
    }
}

fn sightings_in(intake: &Intake, fingerprint: Fingerprint) -> impl Iterator<Item = Sighting<'_>> {
    let marks = intake.marks_of(fingerprint);
    marks.map(move |mark| Sighting { intake, place: mark.place(), record: mark.record() })
}
