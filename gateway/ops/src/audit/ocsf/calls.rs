//! A call's entry as API Activity.

use serde_json::{Value, json};
use toolgate_config::SEPARATOR;
use toolgate_core::CallState;
use toolgate_store::LedgerEntry;
use toolgate_wire::json::{Object, ObjectWriter};

use super::{
    Class, FAILURE, INFORMATIONAL, LOW, MEDIUM, Mapping, SUCCESS, Term, UNKNOWN, text, tidied, user,
};

pub(super) fn map<'a>(entry: &'a LedgerEntry, detail: &Value) -> Mapping<'a> {
    let activity = match text(detail, "effect") {
        Some("read") => Term(2, "Read"),
        Some("write") => Term(3, "Update"),
        Some("destructive") => Term(4, "Delete"),
        _ => UNKNOWN,
    };
    let state = entry.state.as_deref().unwrap_or_default();
    let (status, severity) = match CallState::parse(state) {
        Some(CallState::Succeeded) => (SUCCESS, INFORMATIONAL),
        Some(CallState::Failed) => (FAILURE, INFORMATIONAL),
        Some(CallState::Refused) => (FAILURE, LOW),
        Some(CallState::Uncertain) => (UNKNOWN, MEDIUM),
        Some(CallState::Started | CallState::Cancelled) | None => {
            (Term::other(state), INFORMATIONAL)
        }
    };
    let principal = entry.principal.as_deref().unwrap_or_default();
    let tool = entry.tool.as_deref().unwrap_or_default();
    let attributes = json!({
        "message": format!("{principal} called {tool}: {state}"),
        "actor": {
            "user": user(principal, detail),
            "session": { "uid": entry.run },
            "app_name": entry.client,
            "authorizations": authorizations(detail),
        },
        // The ledger has no addresses of callers.
        "src_endpoint": { "name": entry.client.as_deref().unwrap_or(principal) },
        "status_code": entry.code,
        "status_detail": text(detail, "message"),
        "start_time": entry.started_at / 1000,
        "duration": detail.get("duration_us").and_then(Value::as_u64).map(|micros| micros / 1000),
    });
    Mapping { class: Class::ApiActivity, activity, severity, status, attributes }
}

fn authorizations(detail: &Value) -> Option<Value> {
    let policy = text(detail, "rule")
        .map(|rule| json!({ "name": rule, "version": text(detail, "policy_hash") }));
    Some(json!([{ "decision": text(detail, "decision")?, "policy": policy }]))
}

/// The attribute `api`, as text, so that the `arguments` keep every digit.
pub(super) fn api(entry: &LedgerEntry, detail: &Value, arguments: Option<&str>) -> String {
    let tool = entry.tool.as_deref().unwrap_or_default();
    let service = tool.split_once(SEPARATOR).map(|(namespace, _)| json!({ "name": namespace }));
    let response = (entry.code.as_ref())
        .map(|code| json!({ "error": code, "error_message": text(detail, "message") }));
    let others = tidied(json!({ "operation": tool, "service": service, "response": response }));
    let others = others.to_string();
    let mut request = ObjectWriter::default();
    request.string("uid", &entry.id).extend(arguments.map(|json| ("data", json)));
    let mut api = ObjectWriter::default();
    api.extend(Object::parse(&others).unwrap_or_default().members());
    api.raw("request", &request.finish()).finish()
}
