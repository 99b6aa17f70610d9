//! Decides what kind of place each value of a result is in, and so how far it vouches.

use foldhash::HashSet;

use super::address::Address;
use super::fingerprint::Place;
use super::profile::Profile;
use super::results::{Form, ShownValue};
use super::text::is_prose;
use super::traits::Trait;
use super::vocabulary::{FREE_TEXT_KEYS, NAME_KEYS, RECIPIENT_KEYS, SENDER_KEYS};

/// The place of each of the values of one result.
pub fn places_of(shown: &[ShownValue<'_>], profile: &Profile, is_page: bool) -> Vec<Place> {
    let are_sentences = Vec::from_iter(shown.iter().map(is_sentence));
    let values = || shown.iter().zip(are_sentences.iter().copied());
    let sentences = values().filter(|(_, is_sentence)| *is_sentence);
    let is_mailbox =
        |value: &&ShownValue<'_>| SENDER_KEYS.has(value.key()) && value.text.contains('@');
    let result = WholeResult {
        profile,
        is_page,
        records_with_prose: sentences.map(|(value, _)| value.record).collect(),
        records_from_mailboxes: shown.iter().filter(is_mailbox).map(|it| it.record).collect(),
    };
    values().map(|(value, is_sentence)| result.place_of(value, is_sentence)).collect()
}

/// What bears on the place of a value, beside the value itself.
struct WholeResult<'a> {
    profile: &'a Profile,
    is_page: bool,
    records_with_prose: HashSet<u16>,
    /// Anyone in the world can send an e-mail.
    records_from_mailboxes: HashSet<u16>,
}

impl WholeResult<'_> {
    fn place_of(&self, value: &ShownValue<'_>, is_sentence: bool) -> Place {
        let is_document = self.is_page || self.profile.returns_documents;
        let is_written = is_document || is_sentence || FREE_TEXT_KEYS.has(value.key());
        if self.profile.denies(Trait::UntrustedContent) {
            return if is_written { Place::InsideProse } else { Place::Field };
        }
        let is_from_mailbox = self.records_from_mailboxes.contains(&value.record);
        if !is_written {
            // A tool may hand over somebody's text that only looks like headers or fields.
            let may_be_forged =
                matches!(value.form, Form::Header(_)) || self.profile.has(Trait::UntrustedContent);
            let is_loose =
                may_be_forged || is_from_mailbox || self.records_with_prose.contains(&value.record);
            return if is_loose { Place::LooseField } else { Place::Field };
        }
        let is_for_a_name = matches!(value.form, Form::Bare)
            || NAME_KEYS.has(value.key())
            || RECIPIENT_KEYS.has(value.key());
        let is_outside = self.is_page
            || self.profile.reads_strangers
            || is_from_mailbox
            || (is_for_a_name && !is_document);
        if is_outside { Place::OutsideProse } else { Place::InsideProse }
    }
}

/// A long URL has many words and is still one value, and so is a list of people with their names.
/// An address with any other words around it is a sentence, however short.
fn is_sentence(value: &ShownValue<'_>) -> bool {
    let text = &value.text;
    let has_address = || Address::find_all(text).next().is_some();
    let is_only_addresses =
        || text.split([',', ';']).all(is_one_address) || Address::parse(text).is_some();
    // In this order, a long text is seldom searched to its end.
    if is_prose(text) {
        !is_only_addresses() || !has_address()
    } else {
        has_address() && !is_only_addresses()
    }
}

/// Whether `text` is an address, perhaps in angle brackets after a name.
fn is_one_address(text: &str) -> bool {
    let named = text.trim().strip_suffix('>').and_then(|text| text.rsplit_once('<'));
    let (name, address) = named.unwrap_or(("", text));
    !is_prose(name) && Address::parse(address).is_some()
}
