//! What is told of one entry of the ledger.
//!
//! The other end is often a chat room. So a notice takes only the members that are listed here,
//! and none of those holds a call's arguments or an upstream's answer.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use toolgate_config::Topic;
use toolgate_core::{CallRecord, CallState, CheckRecord, Code, Event, Secrets};
use toolgate_policy::Action;
use toolgate_store::{EntryFilter, EntrySubject};
use toolgate_wire::text::excerpt;
use ulid::Ulid;

/// The event of a notice that stands for several others.
pub const SUMMARY: &str = "summary";
const UNCERTAIN: &str = "call_uncertain";
const DENIED: &str = "call_denied";

const EVENTS: [(&str, Topic); 10] = [
    ("approval_requested", Topic::Requests),
    ("approved", Topic::Rulings),
    ("rejected", Topic::Rulings),
    ("drifted", Topic::Drift),
    ("drift_flood", Topic::Drift),
    ("quarantined", Topic::Drift),
    ("released", Topic::Drift),
    ("pin_approved", Topic::Drift),
    ("suspended", Topic::Suspensions),
    ("resumed", Topic::Suspensions),
];

/// The members of an event that are passed on.
const MEMBERS: [&str; 20] = [
    "principal",
    "groups",
    "tool",
    "rules",
    "reason",
    "approvers",
    "quorum",
    "waiting_for",
    "expires_at",
    "by",
    "authenticated",
    "ruling",
    "same_arguments",
    "approvals_needed",
    "namespace",
    "drift",
    "widens",
    "hash",
    "kind",
    "name",
];

const MAX_TEXT_BYTES: usize = 2000;
const MAX_ITEM_BYTES: usize = 200;
const MAX_ITEMS: usize = 50;

const NO_ANSWER: &str =
    "The call was sent and has no usable answer, so it may or may not have run.";
const REFUSED: &str = "A check has refused the call.";
const WITHHELD: &str = "A check has withheld the result of the call.";

/// It is stored in an outbox, so later releases must be able to read it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// The `webhook-id`, which is the id of the entry.
    pub message_id: String,
    pub event: String,
    pub at: SystemTime,
    pub members: Map<String, Value>,
}

/// The entries that can make notices on these topics.
pub fn filter(topics: &[Topic]) -> EntryFilter {
    let events = EVENTS.iter().filter(|(_, topic)| topics.contains(topic));
    let mut filter = EntryFilter::events(&Vec::from_iter(events.map(|(name, _)| *name)));
    filter.without_events = filter.event_names.is_empty();
    let codes = [(Code::OutcomeUncertain, Topic::Uncertain), (Code::PolicyDenied, Topic::Denials)];
    let codes = codes.into_iter().filter(|(_, topic)| topics.contains(topic));
    filter.fields.codes = codes.map(|(code, _)| code.as_str().to_owned()).collect();
    filter.without_calls = filter.fields.codes.is_empty();
    filter
}

impl Notice {
    /// `None` for an entry that nobody is told of.
    pub fn of(entry: EntrySubject, secrets: &Secrets) -> Option<Self> {
        let mut notice = match entry {
            EntrySubject::Event(event) => Self::of_event(event),
            EntrySubject::Call(call) => Self::of_call(&call)?,
        };
        for value in notice.members.values_mut() {
            *value = bounded(value.take(), MAX_TEXT_BYTES, secrets);
        }
        Some(notice)
    }

    pub fn test() -> Self {
        let id = Ulid::generate().to_string();
        let members = json!({ "id": id, "reason": "An operator is trying this destination." });
        Self::new(id, "test", SystemTime::now(), members)
    }

    /// Stands for `first` and, as its count is raised, for further notices on `topic`.
    pub fn summary(topic: Topic, first: Self) -> Self {
        let members = json!({ "topic": topic.as_str(), "count": 1 });
        Self::new(first.message_id, SUMMARY, first.at, members)
    }

    fn new(message_id: String, event: &str, at: SystemTime, members: Value) -> Self {
        let members = if let Value::Object(members) = members { members } else { Map::new() };
        Self { message_id, event: event.to_owned(), at, members }
    }

    fn of_event(Event { id, at, name, detail }: Event) -> Self {
        let subject = detail.get("approval").cloned().unwrap_or_else(|| id.clone().into());
        let mut notice = Self::new(id, &name, at, json!({ "id": subject }));
        let kept = MEMBERS.iter().filter_map(|key| Some(((*key).into(), detail.get(key)?.clone())));
        notice.members.extend(kept);
        let is_drift = notice.topic() == Some(Topic::Drift);
        if let Some(name) = detail.get("name")
            && (is_drift || notice.text("kind") == Some("tool"))
        {
            notice.members.insert("tool".into(), name.clone());
        }
        if let Some(reason) = notice.text("drift").and_then(drift_reason) {
            notice.members.insert("reason".into(), reason.into());
        }
        notice
    }

    fn of_call(call: &CallRecord) -> Option<Self> {
        let detail = &call.detail;
        let (event, reason) = match call.state {
            CallState::Uncertain if detail.carried_over => return None,
            CallState::Uncertain => (UNCERTAIN, Some(NO_ANSWER)),
            // A check's own words can quote the call's data.
            CallState::Refused if detail.checks.iter().any(|own| own.action() == Action::Deny) => {
                (DENIED, Some(REFUSED))
            }
            CallState::Refused if detail.decision == Some(Action::Deny) => {
                (DENIED, detail.reason.as_deref())
            }
            _ if detail.checks.iter().any(CheckRecord::has_withheld_result) => {
                (DENIED, Some(WITHHELD))
            }
            _ => return None,
        };
        let members = json!({
            "id": call.id,
            "principal": call.principal,
            "groups": detail.groups,
            "tool": call.tool,
            "rules": Vec::from_iter(&detail.rule),
            "reason": reason,
        });
        Some(Self::new(call.id.clone(), event, call.started_at, members))
    }

    /// `None` for a test message.
    pub fn topic(&self) -> Option<Topic> {
        match self.event.as_str() {
            UNCERTAIN => Some(Topic::Uncertain),
            DENIED => Some(Topic::Denials),
            SUMMARY => Topic::ALL.into_iter().find(|own| Some(own.as_str()) == self.text("topic")),
            event => EVENTS.iter().find(|(name, _)| *name == event).map(|(_, topic)| *topic),
        }
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.members.get(key)?.as_str()
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.members.get(key)?.as_u64()
    }

    pub fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        let items = self.members.get(key).and_then(Value::as_array);
        items.into_iter().flatten().filter_map(Value::as_str)
    }

    /// The ids of the rules as an operator knows them. A request also names what a grant would be
    /// bound to, which is left out.
    pub fn rules(&self) -> Vec<String> {
        let guard = toolgate_policy::GUARD;
        let ids = self.list("rules").filter(|id| !toolgate_policy::is_target_grant(id));
        let ids = ids.map(|id| if id.starts_with(guard) { guard } else { id });
        let mut ids = Vec::from_iter(ids.map(String::from));
        ids.dedup();
        ids
    }
}

fn drift_reason(kind: &str) -> Option<&'static str> {
    match kind {
        "new" => Some("Its server offers it, and it had no pin."),
        "changed" => Some("Its definition differed from its pin."),
        "removed" => Some("Its server no longer offers it."),
        "damaged" => Some("Its pin was edited, and no longer had its hash."),
        _ => None,
    }
}

/// Secrets are taken out first, so that no cut leaves a part of one.
fn bounded(value: Value, max_bytes: usize, secrets: &Secrets) -> Value {
    match value {
        Value::String(text) => excerpt(&secrets.redact(&text), max_bytes).into(),
        Value::Array(items) => {
            let items = items.into_iter().take(MAX_ITEMS);
            items.map(|item| bounded(item, MAX_ITEM_BYTES, secrets)).collect()
        }
        other => other,
    }
}
