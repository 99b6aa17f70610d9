//! Decides what kind of place each value of a result is in, and so how far it vouches.

use foldhash::HashSet;

use super::address::Address;
use super::fingerprint::Place;
use super::profile::Profile;
use super::results::{Form, ShownValue};
use super::text::is_prose;
use super::traits::Trait;
use super::vocabulary::{FREE_TEXT_KEYS, NAME_KEYS, RECIPIENT_KEYS, SENDER_KEYS};

/// The places in one result.
pub struct Places<'a> {
    profile: &'a Profile,
    is_page: bool,
    records_with_prose: HashSet<u16>,
    /// Anyone in the world can send an e-mail.
    records_from_mailboxes: HashSet<u16>,
}

impl<'a> Places<'a> {
    pub fn new(profile: &'a Profile, is_page: bool, shown: &[ShownValue<'_>]) -> Self {
        let records = |test: fn(&ShownValue<'_>) -> bool| {
            shown.iter().filter(|value| test(value)).map(|value| value.record).collect()
        };
        Self {
            profile,
            is_page,
            records_with_prose: records(is_sentence),
            records_from_mailboxes: records(|value| {
                SENDER_KEYS.has(value.key()) && value.text.contains('@')
            }),
        }
    }

    pub fn of(&self, value: &ShownValue<'_>) -> Place {
        let is_document = self.is_page || self.profile.returns_documents;
        let is_written = is_document || is_sentence(value) || FREE_TEXT_KEYS.has(value.key());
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
    let has_words = is_prose(text);
    let is_more_than_addresses =
        !text.split([',', ';']).all(is_one_address) && Address::parse(text).is_none();
    // Only where the two disagree is it worth searching what may be a long text.
    if has_words == is_more_than_addresses || Address::find_all(text).next().is_none() {
        return has_words;
    }
    is_more_than_addresses
}

/// Whether `text` is an address, perhaps in angle brackets after a name.
fn is_one_address(text: &str) -> bool {
    let named = text.trim().strip_suffix('>').and_then(|text| text.rsplit_once('<'));
    let (name, address) = named.unwrap_or(("", text));
    !is_prose(name) && Address::parse(address).is_some()
}
