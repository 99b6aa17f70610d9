//! Entries as events of the [Open Cybersecurity Schema Framework](https://schema.ocsf.io).
//!
//! Each entry is one event, of a class of the core schema, with no profile or extension. Its
//! `unmapped` is the entry's own [line](super::line), so that nothing is lost to the mapping. Only
//! a call's arguments are left out of that, as they are in `api.request.data`.

mod calls;
mod events;

use serde_json::{Map, Value, json};
use toolgate_store::StreamEntry;
use toolgate_wire::json::{Object, ObjectWriter};
use toolgate_wire::text::excerpt;

const VERSION: &str = "1.8.0";
/// OCSF's strings are limited, and a caller chooses some of ours.
const MAX_STRING_BYTES: usize = 8192;
const PRODUCT: &str = "toolgate";

#[derive(Debug, Clone, Copy)]
enum Class {
    BaseEvent = 0,
    DetectionFinding = 2004,
    AccountChange = 3001,
    Authentication = 3002,
    EntityManagement = 3004,
    UserAccessManagement = 3005,
    GroupManagement = 3006,
    ApiActivity = 6003,
}

/// A value of one of OCSF's enumerations: its id and its caption.
#[derive(Debug, Clone, Copy)]
struct Term<'a>(u32, &'a str);

const INFORMATIONAL: Term<'_> = Term(1, "Informational");
const LOW: Term<'_> = Term(2, "Low");
const MEDIUM: Term<'_> = Term(3, "Medium");
const HIGH: Term<'_> = Term(4, "High");
const UNKNOWN: Term<'_> = Term(0, "Unknown");
const SUCCESS: Term<'_> = Term(1, "Success");
const FAILURE: Term<'_> = Term(2, "Failure");

/// What an entry is, in OCSF's terms.
struct Mapping<'a> {
    class: Class,
    activity: Term<'a>,
    severity: Term<'a>,
    status: Term<'a>,
    /// An object with the attributes of the class. Its nulls are left out.
    attributes: Value,
}

impl<'a> Term<'a> {
    const OTHER_ID: u32 = 99;

    /// For what the enumeration has no value for. The caption is then our own word.
    fn other(caption: &'a str) -> Self {
        Self(Self::OTHER_ID, caption)
    }
}

impl Class {
    fn caption(self) -> &'static str {
        match self {
            Self::BaseEvent => "Base Event",
            Self::DetectionFinding => "Detection Finding",
            Self::AccountChange => "Account Change",
            Self::Authentication => "Authentication",
            Self::EntityManagement => "Entity Management",
            Self::UserAccessManagement => "User Access Management",
            Self::GroupManagement => "Group Management",
            Self::ApiActivity => "API Activity",
        }
    }

    fn category(self) -> Term<'static> {
        match self {
            Self::BaseEvent => Term(0, "Uncategorized"),
            Self::DetectionFinding => Term(2, "Findings"),
            Self::ApiActivity => Term(6, "Application Activity"),
            _ => Term(3, "Identity & Access Management"),
        }
    }
}

pub fn line(item: &StreamEntry) -> String {
    let entry = &item.entry;
    // One that cannot be read is still an event, and `unmapped` has its text.
    let detail = serde_json::from_str(&entry.detail).unwrap_or(Value::Null);
    let mapping =
        if entry.is_event() { events::map(entry, &detail) } else { calls::map(entry, &detail) };
    let mut event = common_attributes(item, &mapping);
    if let Value::Object(attributes) = mapping.attributes {
        event.extend(attributes);
    }
    let own = super::line::with_cursor(item);
    let own = Object::parse(&own).unwrap_or_default();
    let mut line = ObjectWriter::default();
    for (name, value) in without_nulls(event) {
        line.raw(&name, &value.to_string());
    }
    if !entry.is_event() {
        line.raw("api", &calls::api(entry, &detail, own.present("arguments")));
    }
    let unmapped = own.members().filter(|(name, _)| *name != "arguments");
    line.raw("unmapped", &ObjectWriter::default().extend(unmapped).finish()).finish()
}

fn common_attributes(
    StreamEntry { entry, .. }: &StreamEntry,
    Mapping { class, activity, severity, status, .. }: &Mapping<'_>,
) -> Map<String, Value> {
    let class_uid = *class as u32;
    let activity_caption = if activity.0 == Term::OTHER_ID { "Other" } else { activity.1 };
    let product =
        json!({ "name": PRODUCT, "vendor_name": PRODUCT, "version": env!("CARGO_PKG_VERSION") });
    let metadata = json!({
        "version": VERSION,
        "product": product,
        "uid": hex::encode(entry.hash),
        "correlation_uid": entry.id,
        "log_name": entry.kind,
        "event_code": if entry.is_event() { &entry.code } else { &entry.state },
    });
    let attributes = [
        ("time", json!(entry.written_at / 1000)),
        ("category_uid", json!(class.category().0)),
        ("category_name", json!(class.category().1)),
        ("class_uid", json!(class_uid)),
        ("class_name", json!(class.caption())),
        ("activity_id", json!(activity.0)),
        ("activity_name", json!(activity.1)),
        ("type_uid", json!(class_uid * 100 + activity.0)),
        ("type_name", json!(format!("{}: {activity_caption}", class.caption()))),
        ("severity_id", json!(severity.0)),
        ("severity", json!(severity.1)),
        ("status_id", json!(status.0)),
        ("status", json!(status.1)),
        ("metadata", metadata),
    ];
    attributes.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn without_nulls(members: Map<String, Value>) -> Map<String, Value> {
    let present = members.into_iter().filter(|(_, value)| !value.is_null());
    present.map(|(name, value)| (name, tidied(value))).collect()
}

/// Without the members that are null, which OCSF has no place for, and with no string too long.
fn tidied(value: Value) -> Value {
    match value {
        Value::Object(members) => without_nulls(members).into(),
        Value::Array(elements) => elements.into_iter().map(tidied).collect(),
        Value::String(text) => excerpt(&text, MAX_STRING_BYTES).into(),
        other => other,
    }
}

/// A member of a detail, if it is a string.
fn text<'a>(detail: &'a Value, name: &str) -> Option<&'a str> {
    detail.get(name)?.as_str()
}

/// The strings of a member that is a list.
fn texts<'a>(detail: &'a Value, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    detail.get(name).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

/// A user, with the groups that `detail` names.
fn user(name: &str, detail: &Value) -> Value {
    let groups = Vec::from_iter(texts(detail, "groups").map(|name| json!({ "name": name })));
    json!({ "name": name, "groups": (!groups.is_empty()).then_some(groups) })
}
