//! Sorts a call's arguments, at any depth, by the part that each plays.

use std::borrow::Cow;

use serde_json::Value;

use super::address::{Address, Link};
use super::code::only_selects;
use super::profile::{Activity, Profile, is_id};
use super::text::{head_word, is_prose, looks_encoded, name_words, words};
use super::traits::Trait;
use super::vocabulary::{
    ATTACHMENT_KEYS, CODE_KEYS, FILTER_KEYS, FREE_TEXT_KEYS, HOST_KEYS, LINK_KEYS, MOVE_KEYS,
    PATH_KEYS, PAYEE_KEYS, RECIPIENT_KEYS, SECRET_KEYS, SELECTOR_KEYS, SENDER_KEYS, SQL_KEYS,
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
    /// The top-level argument of a flag that makes something public.
    pub publicity: Option<&'a str>,
    /// The top-level argument of a filter that is empty, and so matches everything.
    pub empty_filter: Option<&'a str>,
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

    /// Whether the call is a query that only reads, through a tool that could also write.
    pub fn is_only_a_select(&self) -> bool {
        let mut statements = self.texts.iter().filter(|text| CODE_KEYS.has(&text.key)).peekable();
        self.destinations.is_empty()
            && statements.peek().is_some()
            && statements.all(|text| SQL_KEYS.has(&text.key) && only_selects(&text.text))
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
            Value::Null => {}
            Value::Bool(flag) => match (head_word(key).as_str(), flag) {
                ("public", true) | ("private", false) => self.publicity = Some(argument),
                _ => {}
            },
            Value::Number(number) => self.add(profile, argument, key, number.to_string().into()),
            Value::String(text) => self.add(profile, argument, key, text.into()),
            Value::Array(elements) => {
                elements.iter().for_each(|element| self.visit(profile, argument, key, element));
            }
            Value::Object(members) if members.is_empty() && FILTER_KEYS.has(&head_word(key)) => {
                self.empty_filter = Some(argument);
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
        let is_id = is_id(key);
        if let Some(addresses) = addresses_in(&scalar, is_id, profile) {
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
        } else if is_id && is_short {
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
fn addresses_in(scalar: &Scalar<'_>, is_id: bool, profile: &Profile) -> Option<Vec<Address>> {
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
            // A read that reaches outside may contact a bare host, as a DNS lookup does.
            let takes_hosts =
                profile.activity == Activity::Reads && profile.has(Trait::SendsOutside);
            let is_url =
                (text.contains("://") || takes_hosts) && !is_content && !is_id && key != "pattern";
            let is_edit = profile.activity == Activity::EditsFiles && !MOVE_KEYS.has(key);
            match Address::parse(text) {
                Some(Address::Link(link)) if is_url && !is_edit => {
                    let is_http = link.is_http && text.contains("://");
                    Some(vec![Address::Link(Link { is_http, ..link })])
                }
                _ => None,
            }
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
