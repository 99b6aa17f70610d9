//! Appends to the ledger from outside the path of a call.

use std::sync::Arc;

use toolgate_core::Event;

use super::Settlement;
use super::queue::{Queue, Record};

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
