//! The one writer that a process has, whichever database it writes to.
//!
//! It commits a batch at once if a caller waits for it, and otherwise lets entries gather for a few
//! milliseconds. A batch that fails begins an outage, during which calls are refused, and is tried
//! again until it is written or the queue is closed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::queue::{Batch, Queue, QueuedRecord, Unavailable, Waiter};
use crate::AdmitOutcome;
use crate::error::{Result, StoreError};
use crate::faults::{Fault, Faults};

/// Entries that nobody waits for are committed no more often than this. An idle ledger writes
/// one at once.
const GATHER: Duration = Duration::from_millis(5);
/// The pause after a batch has failed.
const RETRY: Duration = Duration::from_millis(250);

/// A process's hold on the database that it writes the ledger to.
#[async_trait]
pub trait Journal: Send + 'static {
    /// The time between two calls of [`upkeep`](Self::upkeep).
    const UPKEEP: Duration;

    /// How many records from the front of `batch` one transaction can take: at least one.
    fn capacity(batch: &[QueuedRecord]) -> usize {
        batch.len()
    }

    /// Writes all of `batch`, or fails. Returns what became of each of its admissions, in order.
    ///
    /// After a failure it is given the same records again, less the admissions, and must not write
    /// any twice. An admission that fails, alone or with its batch, must leave nothing claimed.
    async fn write(&mut self, batch: &[QueuedRecord]) -> Result<Vec<Result<AdmitOutcome>>>;

    /// Work that can wait until the callers of a batch have been told.
    fn after_batch(&mut self) {}

    /// Periodic work, such as settling the calls of dead processes. An error begins an outage.
    async fn upkeep(&mut self, is_in_outage: bool) -> Result<WriteProbe>;

    /// Called after the last batch.
    async fn close(&mut self) {}
}

/// What upkeep has found out about the database.
pub enum WriteProbe {
    /// It took a write, which ends an outage.
    Writable,
    Untested,
}

pub struct Writer<J> {
    journal: J,
    queue: Arc<Queue>,
    faults: Faults,
}

impl<J: Journal> Writer<J> {
    pub fn new(journal: J, queue: Arc<Queue>, faults: Faults) -> Self {
        Self { journal, queue, faults }
    }

    /// Runs until the queue is closed. The error says what could not be written by then.
    pub async fn run(mut self) -> Result<()> {
        let mut gather_until = Instant::now();
        let mut next_upkeep = Instant::now() + J::UPKEEP;
        loop {
            let Batch { pending, is_last } = self.queue.take(gather_until, next_upkeep).await;
            gather_until = Instant::now() + GATHER;
            let written = self.write(pending).await;
            if is_last {
                self.journal.close().await;
                return written;
            }
            match written {
                Ok(()) => self.journal.after_batch(),
                Err(_) => gather_until = Instant::now() + RETRY,
            }
            if Instant::now() >= next_upkeep {
                let health = self.journal.upkeep(self.queue.outage().is_some()).await;
                // A batch that has just failed says more than upkeep can.
                if written.is_ok() {
                    self.note(health);
                }
                next_upkeep = Instant::now() + J::UPKEEP;
            }
        }
    }

    async fn write(&mut self, mut batch: Vec<QueuedRecord>) -> Result<()> {
        while let Some(part) = batch.chunks(J::capacity(&batch).max(1)).next() {
            let written = match self.faults.check(Fault::LedgerWrite) {
                Ok(()) => self.journal.write(part).await,
                Err(injected) => Err(injected),
            };
            let outcomes = match written {
                Ok(outcomes) => outcomes,
                Err(error) => {
                    let count = self.begin_outage(batch, &error);
                    return Err(StoreError::Lost { count, cause: error.to_string() });
                }
            };
            self.end_outage();
            tell_waiters(batch.drain(..part.len()), outcomes);
        }
        Ok(())
    }

    fn note(&self, health: Result<WriteProbe>) {
        match health {
            Ok(WriteProbe::Writable) => self.end_outage(),
            Ok(WriteProbe::Untested) => {}
            Err(error) => {
                self.begin_outage(Vec::new(), &error);
            }
        }
    }

    /// Returns the backlog.
    fn begin_outage(&self, unwritten: Vec<QueuedRecord>, error: &StoreError) -> usize {
        if self.queue.outage().is_none() {
            tracing::error!("cannot write the ledger, so calls are refused: {error}");
        }
        self.queue.put_back(unwritten, &Unavailable::new(error))
    }

    fn end_outage(&self) {
        if self.queue.end_outage() {
            tracing::info!("the ledger can be written again");
        }
    }
}

fn tell_waiters(written: impl Iterator<Item = QueuedRecord>, outcomes: Vec<Result<AdmitOutcome>>) {
    let mut outcomes = outcomes.into_iter();
    for waiter in written.filter_map(|pending| pending.waiter) {
        // A caller that has gone needs no answer.
        match waiter {
            Waiter::Commit(sender) => drop(sender.send(Ok(()))),
            Waiter::Admission(sender) => {
                drop(sender.send(outcomes.next().unwrap_or(Err(StoreError::Closed))));
            }
        }
    }
}

impl<J> Drop for Writer<J> {
    /// However the writer ends, no caller may wait for it forever.
    fn drop(&mut self) {
        self.queue.close();
        self.queue.put_back(Vec::new(), &Unavailable::closed());
    }
}
