//! What happens to the gateway, as opposed to through it: reloads, drift, suspensions and rulings.

use std::sync::Arc;
use std::time::SystemTime;

use serde_json::Value;
use ulid::Ulid;

use super::Settlement;
use super::queue::{Queue, Record};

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

/// A handle on the ledger for what happens outside the path of a call.
#[derive(Debug, Clone)]
pub struct EventLog(pub(super) Arc<Queue>);

impl EventLog {
    /// Events are few, so they are queued whatever the backlog.
    pub fn append(&self, event: Event) {
        self.0.push(Record::Event(event), None);
    }

    pub fn settle(&self, settlement: Settlement) {
        self.0.push(Record::Settlement(settlement), None);
    }
}
