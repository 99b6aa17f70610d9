//! `[notifications.NAME]`: who is told of what.

use std::path::PathBuf;

use http::Uri;
use toolgate_policy::Patterns;

use crate::endpoint::{Headers, read_headers};
use crate::reader::types::{Choice, Deferred, NonEmptyList, OneOf, Word};
use crate::reader::{Keys, Required, keys};
use crate::{Gateway, HttpEndpoint, NAME_RULE, Place, SigningSecret, is_valid_name};

/// The name of the destination that `[approvals]`'s `webhook` makes. No table can have it.
const WEBHOOK_NAME: &str = "approvals.webhook";

keys! {
    /// A place that notifications are posted to.
    pub struct NotificationKeys<'a> {
        /// Where to post them.
        url: Required<Uri>,
        /// The form of a message. By default "slack" for a URL at hooks.slack.com, "teams" for one
        /// of a Teams workflow, and otherwise "json".
        format: OneOf<MessageFormat>,
        /// What to send. By default all but "denials", or with `rules` all that is about a rule.
        events: NonEmptyList<OneOf<Topic>>,
        /// Globs over rules' ids. Of what is about a call, only theirs is sent. "!pattern" excepts.
        rules: NonEmptyList<Deferred<'a, Word>>,
        /// Signs each message, as Standard Webhooks specifies.
        secret: SigningSecret,
        /// Sent with every message.
        headers: Headers,
        /// PEM certificates to trust besides the system's.
        ca_file: PathBuf,
    }
}

#[derive(Debug, Clone)]
pub struct Destination {
    pub name: String,
    /// `None` in a process that lacks one of its variables. That process sends nothing there.
    pub receiver: Option<Receiver>,
    pub format: MessageFormat,
    pub topics: Vec<Topic>,
    pub rules: Option<Patterns>,
    /// Each pattern of `rules` as it is written, with its place.
    pub rule_patterns: Vec<(String, Place)>,
}

/// How a destination is reached.
#[derive(Debug, Clone)]
pub struct Receiver {
    pub endpoint: HttpEndpoint,
    pub secret: Option<SigningSecret>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MessageFormat {
    Json,
    Slack,
    Teams,
}

/// A kind of event that a destination can ask for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Requests,
    Rulings,
    Drift,
    Suspensions,
    Uncertain,
    Denials,
}

impl Topic {
    pub const ALL: [Self; 6] = [
        Self::Requests,
        Self::Rulings,
        Self::Drift,
        Self::Suspensions,
        Self::Uncertain,
        Self::Denials,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Requests => "requests",
            Self::Rulings => "rulings",
            Self::Drift => "drift",
            Self::Suspensions => "suspensions",
            Self::Uncertain => "uncertain",
            Self::Denials => "denials",
        }
    }

    /// Whether its events are about a call, and so can name rules.
    pub fn has_rules(self) -> bool {
        !matches!(self, Self::Drift | Self::Suspensions)
    }
}

impl Choice for Topic {
    fn choices() -> Vec<(&'static str, Self)> {
        Self::ALL.map(|topic| (topic.as_str(), topic)).into()
    }
}

impl Choice for MessageFormat {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![("json", Self::Json), ("slack", Self::Slack), ("teams", Self::Teams)]
    }
}

impl MessageFormat {
    /// The only format that the service at `url` takes, if it is one that is known.
    fn of_service(url: &Uri) -> Option<Self> {
        let host = url.host()?.to_lowercase();
        if host == "hooks.slack.com" && url.path().starts_with("/services/") {
            return Some(Self::Slack);
        }
        let is_workflow = [".logic.azure.com", ".api.powerplatform.com", ".webhook.office.com"]
            .iter()
            .any(|domain| host.ends_with(domain));
        is_workflow.then_some(Self::Teams)
    }
}

impl Destination {
    pub(crate) fn read_all<'a>(
        entries: Option<Vec<Deferred<'a, NotificationKeys<'a>>>>,
    ) -> Vec<Self> {
        entries.iter().flatten().filter_map(Self::read).collect()
    }

    fn read<'a>(entry: &Deferred<'a, NotificationKeys<'a>>) -> Option<Self> {
        let name = entry.field.key;
        if !is_valid_name(name) {
            entry.field.report_key(format!("`{name}` cannot name a destination"), NAME_RULE);
        }
        let keys = entry.read()?;
        let receiver = read_receiver(&keys);
        let by_url = receiver.as_ref().and_then(|to| MessageFormat::of_service(&to.endpoint.url));
        let format = keys.format.read().or(by_url).unwrap_or(MessageFormat::Json);
        let mut rule_patterns = Vec::new();
        let rules = keys.rules.read().map(|list| read_rules(&list, &mut rule_patterns));
        let is_default = |topic: &Topic| match rules {
            Some(_) => topic.has_rules(),
            None => *topic != Topic::Denials,
        };
        let default_topics = || Topic::ALL.into_iter().filter(is_default).collect();
        let topics: Vec<_> = keys.events.read().unwrap_or_else(default_topics);
        if !topics.is_empty() && !topics.iter().any(|topic| topic.has_rules()) {
            keys.rules.report("selects nothing, as none of `events` is about a call", "remove it");
        }
        keys.check_keys();
        Some(Self { name: name.to_owned(), receiver, format, topics, rules, rule_patterns })
    }

    /// Whether it is to get an event of this topic, which names these rules.
    pub fn wants(&self, topic: Topic, rules: &[String]) -> bool {
        let is_selected = match &self.rules {
            Some(patterns) if topic.has_rules() => {
                rules.iter().any(|rule| patterns.matches(rule))
                    || (rules.is_empty() && patterns.matches_set(std::iter::empty()))
            }
            _ => true,
        };
        is_selected && self.topics.contains(&topic)
    }
}

/// `None` unless every value could be read, as a message must not go out unsigned or without its
/// credentials.
fn read_receiver(keys: &NotificationKeys<'_>) -> Option<Receiver> {
    let url = keys.url.read();
    if let Some(url) = &url {
        // For most chat services the URL is the credential.
        keys.table.reader.keep_secret(&url.to_string());
    }
    let secret = keys.secret.read();
    let entries = keys.headers.read();
    let headers_written = entries.as_ref().map_or(0, Vec::len);
    let headers = read_headers(entries, |name| name.starts_with("webhook-"));
    let ca_file = keys.ca_file.read();
    let is_whole = secret.is_some() == keys.secret.is_given()
        && ca_file.is_some() == keys.ca_file.is_given()
        && headers.len() == headers_written;
    let endpoint = HttpEndpoint { url: url?, headers, ca_file };
    is_whole.then_some(Receiver { endpoint, secret })
}

fn read_rules(elements: &[Deferred<'_, Word>], written: &mut Vec<(String, Place)>) -> Patterns {
    let mut patterns = Patterns::default();
    for element in elements {
        let Some(pattern) = element.read() else { continue };
        if patterns.add(&pattern).is_ok() {
            written.push((pattern, element.field.place()));
        } else {
            let help = r#"`*` matches any text, as in "refunds-*""#;
            element.field.report("has a pattern that is not a glob", help);
        }
    }
    patterns
}

impl Gateway {
    /// The tables of `[notifications]`, and `[approvals]`'s `webhook` as one more.
    pub fn destinations(&self) -> Vec<Destination> {
        let webhook = self.approvals.webhook.clone().map(|endpoint| Destination {
            name: WEBHOOK_NAME.to_owned(),
            receiver: Some(Receiver { endpoint, secret: None }),
            format: MessageFormat::Json,
            topics: vec![Topic::Requests],
            rules: None,
            rule_patterns: Vec::new(),
        });
        self.notifications.iter().cloned().chain(webhook).collect()
    }
}
