//! Writing the ledger. Entries wait in a queue, and one writer commits them in batches.

use std::time::Duration;

use toolgate_core::{CallRecord, Event};

use crate::{Settlement, Store, StoreError, Unavailable};

impl Store {
    /// Why the ledger cannot be written to right now, if it cannot.
    pub fn outage(&self) -> Option<Unavailable> {
        self.ledger.outage()
    }

    /// How many entries wait to be written.
    pub fn backlog(&self) -> usize {
        self.ledger.backlog().0
    }

    /// How long the oldest unwritten entry has waited.
    pub fn lag(&self) -> Duration {
        self.ledger.backlog().1
    }

    /// Returns once a further call's entry can be expected to be written. It waits while the writer
    /// is behind, which is how a slow disk pushes back on callers, and fails during an outage.
    pub async fn wait_for_room(&self) -> Result<(), StoreError> {
        Ok(self.ledger.admit().await?)
    }

    /// Queues an admitted call's entry, which is on disk a few milliseconds later. During an
    /// outage it is kept until it can be written.
    pub fn append(&self, call: CallRecord) {
        self.ledger.append(call);
    }

    /// Like [`append`](Self::append), for a call that was never admitted. The entry is dropped,
    /// with an error, only when an outage has filled the queue.
    pub async fn append_unadmitted(&self, call: CallRecord) -> Result<(), StoreError> {
        Ok(self.ledger.append_unadmitted(call).await?)
    }

    /// Returns once the entry is on disk. If that fails, it is kept until it can be written.
    pub async fn commit(&self, call: CallRecord) -> Result<(), StoreError> {
        Ok(self.ledger.commit(call).await?)
    }

    /// Events are few, so they are queued whatever the backlog.
    pub fn append_event(&self, event: Event) {
        self.ledger.append_event(event);
    }

    /// Queues the end of a doubt, behind the `uncertain` entry that it settles.
    pub fn append_settlement(&self, settlement: Settlement) {
        self.ledger.events().settle(settlement);
    }
}
