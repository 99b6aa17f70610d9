//! Sorts a call's arguments, at any depth, by the part that each plays.

use std::borrow::Cow;

use serde_json::Value;

use super::address::{Address, Link};
use super::profile::{Activity, Profile, is_id};
use super::text::{head_word, is_prose, looks_encoded, name_words, words};
use super::vocabulary::{
    ATTACHMENT_KEYS, CODE_KEYS, FREE_TEXT_KEYS, HOST_KEYS, LINK_KEYS, MOVE_KEYS, PATH_KEYS,
    PAYEE_KEYS, RECIPIENT_KEYS, SECRET_KEYS, SELECTOR_KEYS, SENDER_KEYS,
};

/// The values that are sorted. A call with more is [cut](Arguments::is_cut).
const MAX_VALUES: usize = 10_000;
const MAX_DESTINATIONS: usize = 256;
/// A longer identifier has room for data.
const MAX_ID_BYTES: usize = 80;

#[derive(Default)]
pub struct Arguments<'a> {
    pub destinations: Vec<Destination<'a>>,
    pub texts: Vec<Scalar<'a>>,
    pub paths: Vec<Scalar<'a>>,
    pub ids: Vec<Scalar<'a>>,
    /// Files that go along with a message.
    pub attachments: Vec<Scalar<'a>>,
    pub secrets: Vec<Scalar<'a>>,
    /// There was more than is listed here.
    pub is_cut: bool,
    values_seen: usize,
}

pub struct Destination<'a> {
    /// The top-level argument that it is in.
    pub argument: &'a str,
    pub address: Address,
    /// Its key says that money goes there.
    pub is_payee: bool,
}

/// A string or a number.
pub struct Scalar<'a> {
    /// The top-level argument that it is in.
    pub argument: &'a str,
    /// The head word of the nearest key.
    pub key: String,
    pub text: Cow<'a, str>,
}

impl<'a> Arguments<'a> {
    pub fn sort(arguments: &'a Value, profile: &Profile) -> Self {
        let mut sorted = Self::default();
        for (name, value) in arguments.as_object().into_iter().flatten() {
            sorted.visit_member(profile, name, name, value);
        }
        sorted
    }

    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.destinations.iter().filter_map(|destination| match &destination.address {
            Address::Link(link) => Some(link),
            _ => None,
        })
    }

    /// The parser bounds the depth of `value`.
    fn visit_member(
        &mut self,
        profile: &Profile,
        argument: &'a str,
        key: &'a str,
        value: &'a Value,
    ) {
        // A map's keys can be data, as in `{"ann@example.com": "reader"}`.
        if Address::parse(key).is_some() || is_prose(key) || words(key).any(looks_encoded) {
            self.add(profile, argument, "", key.into());
        }
        self.visit(profile, argument, key, value);
    }

    fn visit(&mut self, profile: &Profile, argument: &'a str, key: &'a str, value: &'a Value) {
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::Number(number) => self.add(profile, argument, key, number.to_string().into()),
            Value::String(text) => self.add(profile, argument, key, text.into()),
            Value::Array(elements) => {
                elements.iter().for_each(|element| self.visit(profile, argument, key, element));
            }
            Value::Object(members) => {
                for (key, member) in members {
                    self.visit_member(profile, argument, key, member);
                }
            }
        }
    }

    fn add(&mut self, profile: &Profile, argument: &'a str, key: &str, text: Cow<'a, str>) {
        self.values_seen += 1;
        self.is_cut |= self.values_seen > MAX_VALUES;
        if self.values_seen > MAX_VALUES || text.trim().is_empty() {
            return;
        }
        let scalar = Scalar { argument, key: head_word(key), text };
        if let Some(addresses) = addresses_in(&scalar, profile) {
            let room = MAX_DESTINATIONS.saturating_sub(self.destinations.len());
            self.is_cut |= addresses.len() > room;
            let is_payee = [argument, key].iter().any(|name| PAYEE_KEYS.has_any(&name_words(name)));
            let found =
                addresses.into_iter().map(|address| Destination { argument, address, is_payee });
            self.destinations.extend(found.take(room));
            return;
        }
        let head = scalar.key.as_str();
        let is_path = PATH_KEYS.has(head) || (profile.is_about_files && MOVE_KEYS.has(head));
        let is_short = scalar.text.len() <= MAX_ID_BYTES && !scalar.text.contains(' ');
        let list = if ATTACHMENT_KEYS.has(&head_word(argument)) {
            &mut self.attachments
        } else if is_id(key) && is_short {
            &mut self.ids
        } else if is_path {
            &mut self.paths
        } else if SECRET_KEYS.has(head) {
            &mut self.secrets
        } else if profile.activity == Activity::Browses && SELECTOR_KEYS.has(head) {
            return;
        } else {
            &mut self.texts
        };
        list.push(scalar);
    }
}

/// The places that `scalar` has the tool reach. `None` if it is something else.
fn addresses_in(scalar: &Scalar<'_>, profile: &Profile) -> Option<Vec<Address>> {
    let Scalar { key, text, .. } = scalar;
    if LINK_KEYS.has(key) && !text.starts_with('/') {
        return Some(vec![Address::Link(Link::parse(text))]);
    }
    if HOST_KEYS.has(key) && text.contains('.') {
        return Some(vec![Address::Link(Link { is_http: false, ..Link::parse(text) })]);
    }
    let is_content = FREE_TEXT_KEYS.has(key) || CODE_KEYS.has(key);
    match profile.activity {
        // A read that is given a mailbox or a name only looks it up.
        Activity::Reads | Activity::Browses | Activity::EditsFiles => {
            let is_url = text.contains("://") && !is_content && key != "pattern";
            let is_edit = profile.activity == Activity::EditsFiles && !MOVE_KEYS.has(key);
            Address::parse(text).filter(|_| is_url && !is_edit).map(|link| vec![link])
        }
        _ if RECIPIENT_KEYS.has(key) => Some(Address::recipients(text)),
        _ if SENDER_KEYS.has(key) || is_content => None,
        Activity::Sends | Activity::Grants | Activity::Spends if MOVE_KEYS.has(key) => {
            let is_source = key == "source" || key == "src";
            (!is_source).then(|| Address::recipients(text))
        }
        _ => Address::parse(text).map(|address| vec![address]),
    }
}
