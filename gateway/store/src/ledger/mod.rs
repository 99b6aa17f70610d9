//! The ledger: an append-only, hash-chained record of every call.
//!
//! Callers put entries in a queue. One thread takes all that is waiting and writes it in one
//! transaction, so the cost of a sync is shared by however many calls are in flight.

mod append;
mod batch;
mod chain;
mod event;
mod excerpt;
mod filter;
mod head;
mod lookup;
mod postgres;

mod prune;
mod queue;
mod reader;
mod recovery;
mod repeats;
mod settlement;
mod sqlite;
mod tally;
mod verify;
mod writer;

use std::sync::Arc;
use std::thread::JoinHandle;

pub use event::EventLog;
pub(crate) use excerpt::DetailExcerpt;
pub use filter::{Filter, parse_time};
pub use head::{Head, Mark};
use parking_lot::Mutex;
pub use prune::Pruned;
pub use queue::Unavailable;
use queue::{Queue, Record};
pub use reader::BlockingReader;
pub(crate) use repeats::precedent;
pub use repeats::{EarlierCall, RepeatKey};
pub use settlement::{LateAnswer, Settlement};
pub(crate) use sqlite::is_replaced;
use toolgate_core::{CallRecord, Event};
pub(crate) use verify::verify_first_chain;
pub use verify::{Flaw, Verification};
use writer::{Journal, Writer};

use crate::StoreError;
use crate::folder::StateFolder;
use crate::postgres::Postgres;
use crate::witness::Position;

/// Told how much of a long job is done, and how much there is.
pub type Progress<'a> = &'a mut dyn FnMut(i64, i64);

#[derive(Debug)]
pub struct Ledger {
    queue: Arc<Queue>,
    writer: Mutex<Option<JoinHandle<Result<(), StoreError>>>>,
}

impl Ledger {
    pub(crate) fn open(folder: &StateFolder) -> Result<Self, StoreError> {
        Self::writing_to(sqlite::FileJournal::open(folder)?)
    }

    pub(crate) fn in_postgres(
        postgres: &Arc<Postgres>,
        owner: &str,
        identity: Position,
    ) -> Result<Self, StoreError> {
        Self::writing_to(postgres::SharedJournal::open(postgres, owner, identity)?)
    }

    fn writing_to(journal: impl Journal) -> Result<Self, StoreError> {
        let queue = Arc::new(Queue::default());
        let writer = Writer { journal, queue: Arc::clone(&queue) };
        let thread = std::thread::Builder::new().name("ledger".into()).spawn(|| writer.run());
        let thread = thread.map_err(|error| {
            StoreError::Transaction(format!("its writer cannot be started: {error}"))
        })?;
        Ok(Self { queue, writer: Mutex::new(Some(thread)) })
    }

    /// Why the ledger cannot be written to right now, if it cannot.
    pub fn outage(&self) -> Option<Unavailable> {
        self.queue.outage()
    }

    /// How many entries wait to be written, and how long the oldest has.
    pub fn backlog(&self) -> (usize, std::time::Duration) {
        self.queue.backlog()
    }

    /// Lets a call go ahead only if its record can be expected to be written. Waits while the
    /// writer is behind, which is how a slow disk pushes back on callers.
    pub async fn admit(&self) -> Result<(), Unavailable> {
        self.queue.room().await?;
        self.outage().map_or(Ok(()), Err)
    }

    /// Queues an admitted call's entry, which is on disk a few milliseconds later. During an
    /// outage it is kept until it can be written.
    pub fn append(&self, call: CallRecord) {
        self.queue.push(Record::Call(call), None);
    }

    /// Like [`append`](Self::append), for a call that was never admitted. It is dropped, with an
    /// error, only when an outage has filled the queue.
    pub async fn append_unadmitted(&self, call: CallRecord) -> Result<(), Unavailable> {
        self.queue.room().await?;
        self.append(call);
        Ok(())
    }

    pub fn events(&self) -> EventLog {
        EventLog(Arc::clone(&self.queue))
    }

    pub fn append_event(&self, event: Event) {
        self.events().append(event);
    }

    /// Returns the call's step once its `started` entry is on disk, or `None` if it has a
    /// [`EarlierCall`]. If that or anything else stops it, the entry is forgotten.
    pub async fn start(
        &self,
        call: CallRecord,
        likeness: RepeatKey,
    ) -> Result<Option<i64>, Unavailable> {
        self.wait_for(Record::Start(call, likeness)).await
    }

    /// Returns once the entry is on disk. If that fails, it is kept until it can be written.
    pub async fn commit(&self, call: CallRecord) -> Result<(), Unavailable> {
        self.wait_for(Record::Call(call)).await.map(drop)
    }

    async fn wait_for(&self, record: Record) -> Result<Option<i64>, Unavailable> {
        let (done, outcome) = tokio::sync::oneshot::channel();
        self.queue.push(record, Some(done));
        {
            let _even_if_dropped = Hurry(&self.queue);
            // The other calls that are ready get their entries in first, and so share this sync.
            tokio::task::yield_now().await;
        }
        outcome.await.unwrap_or_else(|_| Err(Unavailable::closed()))
    }

    /// Writes what is queued and stops the writer. Blocks.
    pub fn close(&self) -> Result<(), StoreError> {
        self.queue.close();
        let writer = self.writer.lock().take();
        writer.map_or(Ok(()), |writer| writer.join().unwrap_or(Err(StoreError::Closed)))
    }
}

struct Hurry<'a>(&'a Queue);

impl Drop for Hurry<'_> {
    fn drop(&mut self) {
        self.0.hurry();
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.queue.close();
    }
}
