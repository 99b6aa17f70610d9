//! The gateway's events, each in the class that fits it.
//!
//! An event that is not named here is a Base Event. No attribute relies on the shape of a detail,
//! so that the events of other releases are valid too.

use std::net::IpAddr;

use serde_json::{Value, json};
use toolgate_store::LedgerEntry;

use super::{
    Class, FAILURE, HIGH, INFORMATIONAL, LOW, MEDIUM, Mapping, PRODUCT, SUCCESS, Term, UNKNOWN,
    text, texts, user,
};

const LOGON: Term<'_> = Term(1, "Logon");
const LOGOFF: Term<'_> = Term(2, "Logoff");
const CREATE: Term<'_> = Term(1, "Create");
const UPDATE: Term<'_> = Term(3, "Update");
const DELETE_ENTITY: Term<'_> = Term(4, "Delete");
const SUSPEND: Term<'_> = Term(12, "Suspend");
const RESUME: Term<'_> = Term(13, "Resume");
const ENABLE_ACCOUNT: Term<'_> = Term(2, "Enable");
const DISABLE_ACCOUNT: Term<'_> = Term(5, "Disable");
const DELETE_ACCOUNT: Term<'_> = Term(6, "Delete");
const ASSIGN: Term<'_> = Term(1, "Assign Privileges");
const REVOKE: Term<'_> = Term(2, "Revoke Privileges");
const NOBODY: &str = "unknown";

struct Source<'a> {
    id: &'a str,
    name: &'a str,
    detail: &'a Value,
}

pub(super) fn map<'a>(entry: &'a LedgerEntry, detail: &'a Value) -> Mapping<'a> {
    let name = entry.code.as_deref().unwrap_or_default();
    let event = Source { id: &entry.id, name, detail };
    let mut mapping = event.classify();
    if let Some(attributes) = mapping.attributes.as_object_mut() {
        let why = ["reason", "problem"].into_iter().find_map(|key| text(detail, key));
        attributes.insert("message".into(), name.into());
        attributes.insert("status_detail".into(), why.into());
        // These two classes have no actor.
        if !matches!(mapping.class, Class::BaseEvent | Class::DetectionFinding) {
            attributes.insert("actor".into(), event.actor().into());
        }
    }
    mapping
}

impl<'a> Source<'a> {
    fn classify(&self) -> Mapping<'a> {
        let other = Term::other(self.name);
        let target = self.text("kind").unwrap_or("target");
        match self.name {
            "login_failed" => failed(self.authentication(LOGON), LOW),
            "signed_in" | "client_authorized" | "logged_in" => self.authentication(LOGON),
            "signed_out" | "client_revoked" | "logged_out" => self.authentication(LOGOFF),

            "principal_added" => self.account(CREATE),
            "principal_removed" => self.account(DELETE_ACCOUNT),
            "offboarded" => self.account(DISABLE_ACCOUNT),
            "suspended" if target == "principal" => self.account(DISABLE_ACCOUNT),
            "resumed" if target == "principal" => self.account(ENABLE_ACCOUNT),
            "key_added" | "key_removed" | "keys_revoked" | "name_reassigned" => self.account(other),
            "principal_changed" => self.change_of_privileges(),
            "role_changed" => self.role(),
            "approved" => self.ruling(),
            "rejected" => failed(self.ruling(), INFORMATIONAL),

            "approval_requested" | "asked" => self.entity(CREATE, "approval", "approval"),
            "suspended" => self.entity(SUSPEND, target, "name"),
            "resumed" => self.entity(RESUME, target, "name"),
            "pinned" => self.entity(CREATE, "namespace", "namespace"),
            "namespace_removed" => self.entity(DELETE_ENTITY, "namespace", "namespace"),
            "pin_approved" => self.entity(UPDATE, "definition", "name"),
            "quarantined" => {
                Mapping { severity: MEDIUM, ..self.entity(SUSPEND, "definition", "name") }
            }
            "released" => self.entity(RESUME, "definition", "name"),
            "lock_changed" => self.setting(UPDATE, "gateway.lock"),
            "policy_changed" => self.setting(UPDATE, "policy"),
            "provider_changed" => self.setting(UPDATE, "identity provider"),
            "admin_changed" => self.setting(UPDATE, "admin API"),
            "reloaded" => self.setting(UPDATE, "configuration"),
            "reload_failed" => failed(self.setting(UPDATE, "configuration"), MEDIUM),
            "reencrypted" => self.setting(UPDATE, "encryption key"),
            "pruned" => self.setting(DELETE_ENTITY, "ledger entries"),

            "drifted" => self.finding("A definition is not as pinned", MEDIUM),
            "drift_flood" => self.finding("A namespace keeps changing its definitions", HIGH),
            "refusals_counted" => self.finding("A principal has many calls refused", LOW),

            "loss_accepted" => Mapping { severity: MEDIUM, ..self.base() },
            "head_not_published" => failed(self.base(), MEDIUM),
            name if name.ends_with("_failed") => failed(self.base(), LOW),
            _ => self.base(),
        }
    }

    fn base(&self) -> Mapping<'a> {
        Mapping { status: UNKNOWN, ..done(Class::BaseEvent, Term::other(self.name), json!({})) }
    }

    fn authentication(&self, activity: Term<'a>) -> Mapping<'a> {
        let address = self.text("address").filter(|address| address.parse::<IpAddr>().is_ok());
        let attributes = json!({
            "user": self.user(),
            // A login at an upstream names its namespace.
            "service": { "name": self.text("namespace").unwrap_or(PRODUCT) },
            "src_endpoint": address.map(|address| json!({ "ip": address })),
        });
        done(Class::Authentication, activity, attributes)
    }

    fn account(&self, activity: Term<'a>) -> Mapping<'a> {
        done(Class::AccountChange, activity, json!({ "user": self.user() }))
    }

    /// Its privileges are what the principal has gained or lost, such as `groups:finance`.
    fn change_of_privileges(&self) -> Mapping<'a> {
        let mut gained = Vec::new();
        let mut lost = Vec::new();
        let changes = self.detail.get("changes").and_then(Value::as_object);
        for (key, change) in changes.into_iter().flatten() {
            let values = |side| Vec::from_iter(texts(change, side).chain(text(change, side)));
            let only_in = |these: &[&str], others: &[&str]| {
                let only = these.iter().filter(|value| !others.contains(value));
                Vec::from_iter(only.map(|value| format!("{key}:{value}")))
            };
            gained.extend(only_in(&values("to"), &values("from")));
            lost.extend(only_in(&values("from"), &values("to")));
        }
        let activity = match (gained.is_empty(), lost.is_empty()) {
            (false, true) => ASSIGN,
            (true, false) => REVOKE,
            _ => Term::other(self.name),
        };
        let attributes = json!({ "user": self.user(), "privileges": ([gained, lost].concat()) });
        done(Class::UserAccessManagement, activity, attributes)
    }

    fn role(&self) -> Mapping<'a> {
        let (activity, role) = match self.text("to") {
            Some(role) => (ASSIGN, role),
            None => (REVOKE, self.text("from").unwrap_or(NOBODY)),
        };
        let group = self.text("group").unwrap_or(NOBODY);
        let attributes = json!({ "group": { "name": group }, "privileges": [role] });
        done(Class::GroupManagement, activity, attributes)
    }

    /// An approval lets a principal use a tool, once enough people have given it.
    fn ruling(&self) -> Mapping<'a> {
        let privileges = Vec::from_iter(self.text("tool"));
        let attributes = json!({ "user": self.user(), "privileges": privileges });
        let mapping = done(Class::UserAccessManagement, ASSIGN, attributes);
        match self.detail.get("approvals_needed").and_then(Value::as_u64) {
            Some(1..) => Mapping { status: Term::other("pending"), ..mapping },
            _ => mapping,
        }
    }

    /// `key` is the member of the detail that names the entity.
    fn entity(&self, activity: Term<'a>, kind: &str, key: &str) -> Mapping<'a> {
        let entity = json!({ "type": kind, "name": self.text(key).unwrap_or(NOBODY) });
        done(Class::EntityManagement, activity, json!({ "entity": entity }))
    }

    fn setting(&self, activity: Term<'a>, name: &str) -> Mapping<'a> {
        let entity = json!({ "name": name, "version": self.text("policy_hash") });
        done(Class::EntityManagement, activity, json!({ "entity": entity }))
    }

    fn finding(&self, title: &str, severity: Term<'a>) -> Mapping<'a> {
        let subject = ["name", "namespace", "principal"].into_iter().find_map(|key| self.text(key));
        let attributes = json!({
            "finding_info": { "uid": self.id, "title": title },
            "resources": subject.map(|name| json!([{ "name": name }])),
        });
        let status = Term(1, "New");
        Mapping { class: Class::DetectionFinding, activity: CREATE, severity, status, attributes }
    }

    /// The principal that the event is about.
    fn user(&self) -> Value {
        user(self.text("principal").or_else(|| self.text("name")).unwrap_or(NOBODY), self.detail)
    }

    /// Who did it, if the event says. A request for approval is its principal's doing.
    fn actor(&self) -> Option<Value> {
        let is_request = matches!(self.name, "approval_requested" | "asked");
        let name = self.text(if is_request { "principal" } else { "by" })?;
        Some(json!({ "user": { "name": name } }))
    }

    fn text(&self, key: &str) -> Option<&'a str> {
        text(self.detail, key)
    }
}

fn done(class: Class, activity: Term<'_>, attributes: Value) -> Mapping<'_> {
    Mapping { class, activity, severity: INFORMATIONAL, status: SUCCESS, attributes }
}

fn failed<'a>(mapping: Mapping<'a>, severity: Term<'a>) -> Mapping<'a> {
    Mapping { status: FAILURE, severity, ..mapping }
}
