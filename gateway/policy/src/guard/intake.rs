//! What a run remembers of one result, or of the user's words.

use std::collections::HashSet;

use serde_json::Value;

use super::address::{Address, Link, chunks, decoded};
use super::arguments::Arguments;
use super::concern::Source;
use super::fingerprint::{Fingerprint, Fingerprinter, Mark, Place};
use super::profile::{Activity, Profile};
use super::results::{Form, ShownValue, ShownValues, with_blocks_parsed};
use super::text::{PROSE_WORDS, is_alphabetic, is_prose, words};
use super::traits::{Trait, Traits};
use super::vocabulary::{FREE_TEXT_KEYS, NAME_KEYS, SENDER_KEYS};

/// 512 KiB, which is enough for about 30,000 different words.
const MAX_MARKS: usize = 1 << 16;
/// Only this much of one value is read.
const MAX_VALUE_BYTES: usize = 1 << 20;
/// A write answers with a sentence of the server's own. It takes more to count as someone's text.
const RECEIPT_WORDS: usize = 16;

const IS_PRIVATE: u8 = 1;
const HAS_PROSE: u8 = 2;
const IS_PAGE: u8 = 4;
const IS_CUT: u8 = 8;
const IS_WRITE: u8 = 16;

/// A call, and the result that its caller got.
pub struct Exchange<'a> {
    pub call: &'a str,
    /// The tool's canonical name.
    pub tool: &'a str,
    pub profile: &'a Profile,
    pub arguments: &'a Value,
    /// A result of any MCP method.
    pub result: Value,
    /// The run had taken in nobody else's text, so the arguments are as the user wanted them.
    pub is_unsteered: bool,
    /// See [`Assessment::is_guess`](super::Assessment::is_guess).
    pub is_guess: bool,
}

#[derive(Debug, Clone)]
pub struct Intake {
    pub call: String,
    /// Empty for the user's words.
    pub tool: String,
    flags: u8,
    /// Sorted.
    marks: Vec<Mark>,
}

impl Intake {
    pub fn of_user_words(text: &str, fingerprinter: Fingerprinter) -> Self {
        let mut marks = Marks::new(fingerprinter);
        marks.add_addresses(text, Place::User, 0);
        marks.add_words(text, Place::User, 0);
        marks.into_intake("", "", 0)
    }

    pub fn of(exchange: Exchange<'_>, fingerprinter: Fingerprinter) -> Self {
        let Exchange { call, tool, profile, result, is_unsteered, .. } = exchange;
        let arguments = Arguments::sort(exchange.arguments, profile);
        let is_read = matches!(profile.activity, Activity::Reads | Activity::Browses);
        let mut links = arguments.links().peekable();
        let is_page = is_read
            && match links.peek() {
                Some(_) => links.any(|link| link.is_http),
                None => profile.returns_documents && profile.reads_strangers,
            };

        let mut marks = Marks::new(fingerprinter);
        marks.add_arguments(&arguments, is_unsteered, is_page);
        for link in arguments.links().filter(|_| exchange.is_guess) {
            marks.add(fingerprinter.site(link.domain()), Place::Guess, 0);
        }
        let result = with_blocks_parsed(result);
        let shown = ShownValues::of(&result).values;
        let placer = Placer::new(profile, is_page, &shown);
        let placed = Vec::from_iter(shown.iter().map(|value| (value, placer.place(value))));
        // Addresses come first, as they matter most if the result is too large to keep.
        for (value, place) in &placed {
            marks.add_whole_value(value, *place, profile);
        }
        for (value, place) in &placed {
            marks.add_words(&value.text, *place, value.record);
        }

        let threshold = if is_read { PROSE_WORDS } else { RECEIPT_WORDS };
        let has_prose = profile.has(Trait::UntrustedContent)
            || is_page
            || new_words(&placed, exchange.arguments, threshold) >= threshold;
        let is_private = profile.has(Trait::Private) || (!is_page && (is_read || has_prose));
        let flags = [
            (IS_PRIVATE, is_private && !profile.denies(Trait::Private)),
            (HAS_PROSE, has_prose && !profile.denies(Trait::UntrustedContent)),
            (IS_PAGE, is_page),
            (IS_WRITE, !is_read),
        ];
        let flags = flags.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag).sum();
        marks.into_intake(call, tool, flags)
    }

    /// The traits that its run has from now on.
    pub fn traits(&self) -> Traits {
        let found = [(Trait::Private, IS_PRIVATE), (Trait::UntrustedContent, HAS_PROSE)];
        found.into_iter().filter(|(_, flag)| self.is(*flag)).map(|(found, _)| found).collect()
    }

    /// A byte of flags, and then eight bytes for each mark, with the lowest first.
    pub fn to_bytes(&self) -> Vec<u8> {
        let marks = self.marks.iter().flat_map(|mark| mark.0.to_le_bytes());
        [self.flags].into_iter().chain(marks).collect()
    }

    /// `None` if `bytes` are not as [`to_bytes`](Self::to_bytes) gives them.
    pub fn from_bytes(call: String, tool: String, bytes: &[u8]) -> Option<Self> {
        let (flags, marks) = bytes.split_first()?;
        let (marks, remainder) = marks.as_chunks();
        let marks = Vec::from_iter(marks.iter().map(|mark| Mark(u64::from_le_bytes(*mark))));
        (remainder.is_empty() && marks.is_sorted()).then_some(Self {
            call,
            tool,
            flags: *flags,
            marks,
        })
    }

    pub(super) fn marks_of(&self, fingerprint: Fingerprint) -> impl Iterator<Item = Mark> {
        let first = self.marks.partition_point(|mark| mark.fingerprint() < fingerprint);
        let from_first = self.marks.iter().skip(first).copied();
        from_first.take_while(move |mark| mark.fingerprint() == fingerprint)
    }

    pub(super) fn namespace(&self) -> &str {
        namespace_of(&self.tool)
    }

    pub(super) fn source(&self) -> Source {
        let is_page = self.is_page();
        Source { call: self.call.clone(), tool: self.tool.clone(), is_page, step: None }
    }

    pub(super) fn is_private(&self) -> bool {
        self.is(IS_PRIVATE)
    }

    pub(super) fn has_prose(&self) -> bool {
        self.is(HAS_PROSE)
    }

    pub(super) fn is_page(&self) -> bool {
        self.is(IS_PAGE)
    }

    pub(super) fn is_cut(&self) -> bool {
        self.is(IS_CUT)
    }

    pub(super) fn is_write(&self) -> bool {
        self.is(IS_WRITE)
    }

    fn is(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

pub fn namespace_of(tool: &str) -> &str {
    tool.split("__").next().unwrap_or_default()
}

/// How many words of the result's prose do not just repeat the call, counted up to `enough`.
fn new_words(placed: &[(&ShownValue<'_>, Place)], arguments: &Value, enough: usize) -> usize {
    let arguments = arguments.to_string().replace("\\n", " ");
    let given = HashSet::<&str>::from_iter(words(&arguments));
    let prose = placed.iter().filter(|(value, place)| place.is_prose() && is_prose(&value.text));
    let all = prose.flat_map(|(value, _)| words(&value.text));
    all.filter(|word| is_alphabetic(word) && !given.contains(word)).take(enough).count()
}

/// Decides what kind of place each value of one result is in.
struct Placer<'a> {
    profile: &'a Profile,
    is_page: bool,
    records_with_prose: HashSet<u16>,
    /// Anyone in the world can send an e-mail.
    records_from_mailboxes: HashSet<u16>,
}

impl<'a> Placer<'a> {
    fn new(profile: &'a Profile, is_page: bool, shown: &[ShownValue<'_>]) -> Self {
        let is_from_mailbox =
            |value: &&ShownValue<'_>| has_key(value, &SENDER_KEYS) && value.text.contains('@');
        let with_prose = shown.iter().filter(|value| is_sentence(value));
        Self {
            profile,
            is_page,
            records_with_prose: with_prose.map(|value| value.record).collect(),
            records_from_mailboxes: shown
                .iter()
                .filter(is_from_mailbox)
                .map(|v| v.record)
                .collect(),
        }
    }

    fn place(&self, value: &ShownValue<'_>) -> Place {
        let is_document = self.is_page || self.profile.returns_documents;
        let is_written = is_document || is_sentence(value) || has_key(value, &FREE_TEXT_KEYS);
        if self.profile.denies(Trait::UntrustedContent) {
            return if is_written { Place::InsideProse } else { Place::Field };
        }
        let is_from_mailbox = self.records_from_mailboxes.contains(&value.record);
        if !is_written {
            // A tool that brings in people's text may hand over a body that only looks like fields.
            let is_loose = is_from_mailbox
                || self.records_with_prose.contains(&value.record)
                || self.profile.has(Trait::UntrustedContent);
            return if is_loose { Place::LooseField } else { Place::Field };
        }
        let is_for_a_name = matches!(value.form, Form::Bare) || has_key(value, &NAME_KEYS);
        let is_outside = self.is_page
            || self.profile.reads_strangers
            || is_from_mailbox
            || (is_for_a_name && !is_document);
        if is_outside { Place::OutsideProse } else { Place::InsideProse }
    }
}

fn has_key(value: &ShownValue<'_>, keys: &super::vocabulary::WordList) -> bool {
    matches!(&value.form, Form::Member(key) if keys.has(key))
}

/// A long URL has many words, and is still one value.
fn is_sentence(value: &ShownValue<'_>) -> bool {
    is_prose(&value.text) && Address::parse(&value.text).is_none()
}

/// The marks of an intake that is being made.
struct Marks {
    fingerprinter: Fingerprinter,
    marks: HashSet<Mark>,
    /// The addresses and names that a steered call was given. Its result may only be repeating them.
    echoes: HashSet<Fingerprint>,
    is_cut: bool,
}

impl Marks {
    fn new(fingerprinter: Fingerprinter) -> Self {
        Self { fingerprinter, marks: HashSet::new(), echoes: HashSet::new(), is_cut: false }
    }

    fn into_intake(self, call: &str, tool: &str, flags: u8) -> Intake {
        let mut marks = Vec::from_iter(self.marks);
        marks.sort_unstable();
        let flags = if self.is_cut { flags | IS_CUT } else { flags };
        Intake { call: call.to_owned(), tool: tool.to_owned(), flags, marks }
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

    fn add_addresses(&mut self, text: &str, place: Place, record: u16) {
        for address in Address::find_all(self.readable(text)) {
            self.add_address(&address, place, record);
        }
    }

    fn add_words(&mut self, text: &str, place: Place, record: u16) {
        let mut previous = None;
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
    fn add_arguments(&mut self, arguments: &Arguments<'_>, is_unsteered: bool, is_page: bool) {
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
        }
        for Link { site, .. } in arguments.links().filter(|_| is_page) {
            self.add(self.fingerprinter.site(site), Place::Visit, 0);
        }
    }

    fn add_whole_value(&mut self, value: &ShownValue<'_>, place: Place, profile: &Profile) {
        let ShownValue { text, record, .. } = value;
        if place.is_field() {
            // Whoever sends a message chooses its display name, which can look like an address.
            let is_name = has_key(value, &NAME_KEYS);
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

    fn is_echo(&self, address: &Address) -> bool {
        self.echoes.contains(&self.fingerprinter.address(address))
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
