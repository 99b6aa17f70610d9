//! What happens to the gateway, as opposed to through it: reloads, drift, suspensions and rulings.

use std::time::SystemTime;

use serde_json::Value;
use ulid::Ulid;

/// An entry of the ledger that is not about a call.
#[derive(Debug, Clone)]
pub struct Event {
    pub id: String,
    pub at: SystemTime,
    pub name: String,
    /// A JSON object.
    pub detail: Value,
}

impl Event {
    pub fn now(name: &str, detail: Value) -> Self {
        Self {
            id: Ulid::generate().to_string(),
            at: SystemTime::now(),
            name: name.to_owned(),
            detail,
        }
    }
}
