//! Turns the values of a call and of its result into marks, up to a bound.

use foldhash::HashSet;

use super::address::{Address, Link, chunks, decoded};
use super::arguments::Arguments;
use super::fingerprint::{Fingerprint, Fingerprinter, Mark, Place};
use super::profile::Profile;
use super::results::ShownValue;
use super::text::{is_prose, words};
use super::vocabulary::{NAME_KEYS, RECIPIENT_KEYS};

/// 512 KiB, which is enough for about 30,000 different words.
const MAX_MARKS: usize = 1 << 16;
/// About how much text brings one new mark.
const BYTES_PER_MARK: usize = 6;
/// Only this much of one value is read.
const MAX_VALUE_BYTES: usize = 1 << 20;

/// The marks of an intake that is being made.
pub struct Marks {
    fingerprinter: Fingerprinter,
    marks: HashSet<Mark>,
    /// The addresses and names that a steered call was given, which its result may just repeat.
    echoes: HashSet<Fingerprint>,
    /// The words of such a call's texts, from which a tool could have put an address together.
    given_words: HashSet<Fingerprint>,
    pub has_address_in_prose: bool,
    pub is_cut: bool,
}

impl Marks {
    pub fn new(fingerprinter: Fingerprinter) -> Self {
        Self {
            fingerprinter,
            marks: HashSet::default(),
            echoes: HashSet::default(),
            given_words: HashSet::default(),
            has_address_in_prose: false,
            is_cut: false,
        }
    }

    pub fn into_sorted(self) -> Vec<Mark> {
        let mut marks = Vec::from_iter(self.marks);
        marks.sort_unstable();
        marks
    }

    fn add(&mut self, fingerprint: Fingerprint, place: Place, record: u16) {
        if self.marks.len() < MAX_MARKS {
            self.marks.insert(Mark::new(fingerprint, place, record));
        } else {
            self.is_cut = true;
        }
    }

    fn add_address(&mut self, address: &Address, place: Place, record: u16) {
        self.add(self.fingerprinter.address(address), place, record);
        if let Address::Link(link) = address {
            self.add(self.fingerprinter.site(&link.site), place, record);
        }
    }

    pub fn add_addresses(&mut self, text: &str, place: Place, record: u16) {
        for address in Address::find_all(self.readable(text)) {
            self.add_address(&address, place, record);
        }
    }

    pub fn add_words(&mut self, text: &str, place: Place, record: u16) {
        let mut previous = None;
        self.marks.reserve((text.len() / BYTES_PER_MARK).min(MAX_MARKS - self.marks.len()));
        for word in words(self.readable(text)) {
            if self.marks.len() >= MAX_MARKS {
                self.is_cut = true;
                return;
            }
            let fingerprint = self.fingerprinter.word(word);
            self.add(fingerprint, place, record);
            if let Some(previous) = previous.replace(fingerprint) {
                self.add(self.fingerprinter.pair(previous, fingerprint), place, record);
            }
        }
    }

    /// What was written can come back as a field, and must not vouch for itself then.
    pub fn add_arguments(&mut self, arguments: &Arguments<'_>, is_unsteered: bool, is_page: bool) {
        let place = if is_unsteered { Place::User } else { Place::Argument };
        for destination in &arguments.destinations {
            self.add_address(&destination.address, place, 0);
        }
        for scalar in arguments.texts.iter().chain(&arguments.ids).chain(&arguments.paths) {
            self.add_addresses(&scalar.text, place, 0);
            if !is_prose(&scalar.text) {
                self.add_address(&Address::name(&scalar.text), place, 0);
            }
        }
        if !is_unsteered {
            self.echoes = self.marks.iter().map(|mark| mark.fingerprint()).collect();
            let given = arguments.texts.iter().flat_map(|text| words(&text.text)).take(MAX_MARKS);
            self.given_words = given.map(|word| self.fingerprinter.word(word)).collect();
        }
        for Link { site, .. } in arguments.links().filter(|_| is_page) {
            self.add(self.fingerprinter.site(site), Place::Visit, 0);
        }
    }

    /// Marks the names of what a read is about.
    pub fn add_scopes(&mut self, arguments: &Arguments<'_>) {
        let names = arguments.texts.iter().filter(|text| RECIPIENT_KEYS.has(&text.key));
        for name in names.chain(&arguments.ids).filter(|name| !name.text.contains('@')) {
            self.add_address(&Address::name(&name.text), Place::Scope, 0);
        }
    }

    pub fn add_guesses(&mut self, arguments: &Arguments<'_>) {
        for link in arguments.links() {
            self.add(self.fingerprinter.site(link.domain()), Place::Guess, 0);
        }
    }

    pub fn add_whole_value(&mut self, value: &ShownValue<'_>, place: Place, profile: &Profile) {
        let ShownValue { text, record, .. } = value;
        if place.is_field() {
            // Whoever sends a message chooses its display name, which can look like an address.
            let is_name = NAME_KEYS.has(value.key());
            for address in Address::recipients(text) {
                let is_out_of_place = is_name && !matches!(address, Address::Name(_));
                let place = if is_out_of_place { Place::OutsideProse } else { place };
                // A search by sender finds that sender's messages, which are no echo.
                if !self.is_echo(&address) {
                    self.add_address(&address, place, *record);
                } else if value.is_listed && place == Place::LooseField {
                    self.add(self.fingerprinter.address(&address), place, *record);
                }
            }
            return;
        }
        for address in Address::find_all(self.readable(text)) {
            let is_hit = profile.searches_web && matches!(address, Address::Link(_));
            if !self.is_echo(&address) {
                self.has_address_in_prose |= !self.has(&address, Place::User);
                self.add_address(
                    &address,
                    if is_hit { Place::InsideProse } else { place },
                    *record,
                );
            }
        }
        if place == Place::OutsideProse {
            self.add_relative_links(text, *record);
        }
    }

    fn has(&self, address: &Address, place: Place) -> bool {
        self.marks.contains(&Mark::new(self.fingerprinter.address(address), place, 0))
    }

    fn is_echo(&self, address: &Address) -> bool {
        let is_given = |word| self.given_words.contains(&self.fingerprinter.word(word));
        let is_assembled =
            matches!(address, Address::Mailbox(mailbox) if words(mailbox).all(is_given));
        is_assembled || self.echoes.contains(&self.fingerprinter.address(address))
    }

    fn add_relative_links(&mut self, text: &str, record: u16) {
        let is_relative = |chunk: &&str| chunk.contains(['/', '?', '.']) && !chunk.contains("://");
        for chunk in chunks(self.readable(text)).filter(is_relative) {
            let target = decoded(chunk.trim_start_matches(['.', '/']).trim_end_matches('/'));
            self.add(self.fingerprinter.relative_link(&target), Place::OutsideProse, record);
        }
    }

    fn readable<'t>(&mut self, text: &'t str) -> &'t str {
        self.is_cut |= text.len() > MAX_VALUE_BYTES;
        toolgate_wire::text::head(text, MAX_VALUE_BYTES)
    }
}
