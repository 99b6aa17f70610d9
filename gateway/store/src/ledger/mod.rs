//! The ledger: an append-only, hash-chained record of every call.
//!
//! Callers put entries in a [`queue`]. One [`writer`] takes all that is waiting and commits it in
//! one transaction, so the cost of a sync is shared by however many calls are in flight. That same
//! transaction keeps the tables that stop [`repeats`], so they cannot disagree with the ledger.
//! A [`reader`] queries it on connections of its own.

pub mod chain;
pub mod cursor;
pub mod entries;
pub mod excerpt;
pub mod filter;
pub mod head;
pub mod prune;
pub mod queue;
pub mod reader;
pub mod recovery;
pub mod repeats;
pub mod settlement;
pub mod steps;
pub mod stored;
pub mod tally;
pub mod verify;
pub mod writer;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use queue::{PendingAdmission, Queue, Record, Unavailable, Waiter};
use tokio::sync::oneshot;
use toolgate_core::{CallRecord, Event};
use writer::{Journal, Writer};

use crate::blocking::blocking;
use crate::error::{Result, StoreError};
use crate::faults::{Faults, StoreOperation};
use crate::{AdmitOutcome, Claims, Settlement, Start, Store};

impl Store {
    /// Why the ledger cannot be written to right now, if it cannot.
    pub fn outage(&self) -> Option<Unavailable> {
        self.queue().outage()
    }

    /// How many entries wait to be written.
    pub fn backlog(&self) -> usize {
        self.queue().backlog()
    }

    /// How long the oldest unwritten entry has waited.
    pub fn lag(&self) -> Duration {
        self.queue().lag()
    }

    /// Returns once a further call's entry can be expected to be written. It waits while the writer
    /// is behind, which is how a slow disk pushes back on callers, and fails during an outage.
    pub async fn wait_for_room(&self) -> Result<()> {
        self.queue().room().await?;
        match self.outage() {
            Some(outage) => Err(outage.into()),
            None => Ok(()),
        }
    }

    /// Queues an admitted call's entry, which is on disk a few milliseconds later. During an
    /// outage it is kept until it can be written.
    pub fn append(&self, call: CallRecord) {
        self.queue().push(Record::Call(call), None);
    }

    /// Like [`append`](Self::append), for a call that was never admitted. The entry is dropped,
    /// with an error, only when an outage has filled the queue.
    pub async fn append_unadmitted(&self, call: CallRecord) -> Result<()> {
        self.queue().room().await?;
        self.append(call);
        Ok(())
    }

    /// Returns once the entry is on disk. If that fails, it is kept until it can be written.
    pub async fn commit(&self, call: CallRecord) -> Result<()> {
        self.perform(StoreOperation::Commit, self.inner.ledger.commit(call)).await
    }

    /// Queues an event. Events are few, so they are queued whatever the backlog.
    pub fn append_event(&self, event: Event) {
        self.queue().push(Record::Event(event), None);
    }

    /// Queues the end of a doubt, behind the `uncertain` entry that it settles.
    pub fn append_settlement(&self, settlement: Settlement) {
        self.queue().push(Record::Settlement(settlement), None);
    }

    fn queue(&self) -> &Queue {
        &self.inner.ledger.queue
    }
}

/// The queue, and the writer that empties it.
pub struct Ledger {
    queue: Arc<Queue>,
    /// Ends when the writer has. `None` once someone has waited for that.
    writer: Mutex<Option<BoxFuture<'static, Result<()>>>>,
}

impl Ledger {
    /// Starts the writer as a task of the caller's runtime.
    pub fn on_runtime(journal: impl Journal, faults: Faults) -> Self {
        let queue = Arc::new(Queue::default());
        let task = tokio::spawn(Writer::new(journal, Arc::clone(&queue), faults).run());
        let ended = async { task.await.map_err(|_| StoreError::Closed)? };
        Self { queue, writer: Mutex::new(Some(Box::pin(ended))) }
    }

    /// Starts the writer on a thread of its own, for a journal whose methods block. That thread's
    /// runtime runs nothing else, and only keeps the writer's timers.
    pub fn on_thread(journal: impl Journal, faults: Faults) -> Result<Self> {
        let queue = Arc::new(Queue::default());
        let writer = Writer::new(journal, Arc::clone(&queue), faults);
        let run = || {
            let timers = tokio::runtime::Builder::new_current_thread().enable_time().build();
            timers.map_err(StoreError::Writer)?.block_on(writer.run())
        };
        let thread = std::thread::Builder::new().name("ledger".into());
        let thread = thread.spawn(run).map_err(StoreError::Writer)?;
        let ended = blocking(|| thread.join().map_err(|_| StoreError::Closed)?);
        Ok(Self { queue, writer: Mutex::new(Some(Box::pin(ended))) })
    }

    /// Has the writer decide an admission in its next batch.
    pub async fn admit(&self, start: Start, claims: Claims) -> Result<AdmitOutcome> {
        let Start { record, repeat_key } = start;
        let admission = Box::new(PendingAdmission { record, repeat_key, claims });
        let (sender, receiver) = oneshot::channel();
        self.queue.push(Record::Admission(admission), Some(Waiter::Admission(sender)));
        self.wait_for(receiver).await
    }

    async fn commit(&self, call: CallRecord) -> Result<()> {
        let (sender, receiver) = oneshot::channel();
        self.queue.push(Record::Call(call), Some(Waiter::Commit(sender)));
        self.wait_for(receiver).await
    }

    async fn wait_for<T>(&self, receiver: oneshot::Receiver<Result<T>>) -> Result<T> {
        let hurry = HurryOnDrop(&self.queue);
        // The other calls that are ready get their entries in first, and so share this sync.
        tokio::task::yield_now().await;
        drop(hurry);
        receiver.await.map_err(|_| Unavailable::closed())?
    }

    /// Writes what is queued, and stops the writer.
    pub async fn close(&self) -> Result<()> {
        self.queue.close();
        let writer = self.writer.lock().take();
        match writer {
            Some(ended) => ended.await,
            None => Ok(()),
        }
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.queue.close();
    }
}

/// Wakes the writer, even if the caller that queued an entry is cancelled first.
struct HurryOnDrop<'a>(&'a Queue);

impl Drop for HurryOnDrop<'_> {
    fn drop(&mut self) {
        self.0.hurry();
    }
}
