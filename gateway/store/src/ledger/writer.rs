//! The thread that writes the ledger.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::queue::{Pending, Queue, Unavailable};
use crate::StoreError;
use crate::error::Outcome;

/// Entries that nobody waits for are committed no more often than this. An idle ledger writes
/// one at once.
const GATHER: Duration = Duration::from_millis(5);
const RETRY: Duration = Duration::from_millis(250);

/// A process's hold on the database that it writes to.
pub trait Journal: Send + 'static {
    const MAX_BATCH: usize;
    const UPKEEP: Duration;

    /// All or nothing. Returns the step of each call that was written.
    fn write(&mut self, batch: &[Pending]) -> Outcome<Vec<Option<i64>>>;

    /// After the callers of a batch have been told.
    fn tidy(&mut self) {}

    /// Says whether entries can be written, if it has found out.
    fn upkeep(&mut self, is_working: bool) -> Option<Outcome<()>>;
}

pub struct Writer<J> {
    pub journal: J,
    pub queue: Arc<Queue>,
}

impl<J: Journal> Writer<J> {
    pub fn run(mut self) -> Outcome<()> {
        let (mut gather_until, mut next_upkeep) = (Instant::now(), Instant::now() + J::UPKEEP);
        loop {
            let (batch, is_last) = self.queue.take(gather_until, next_upkeep);
            gather_until = Instant::now() + GATHER;
            let outcome = self.commit(batch);
            match outcome {
                _ if is_last => return outcome,
                Ok(()) => self.journal.tidy(),
                Err(_) => gather_until = Instant::now() + RETRY,
            }
            if Instant::now() >= next_upkeep {
                match self.journal.upkeep(self.queue.outage().is_none()).filter(|_| outcome.is_ok())
                {
                    Some(Ok(())) => self.end_outage(),
                    Some(Err(error)) => drop(self.begin_outage(Vec::new(), &error)),
                    None => {}
                }
                next_upkeep = Instant::now() + J::UPKEEP;
            }
        }
    }

    /// The error says what would be lost if there were no further try.
    fn commit(&mut self, mut batch: Vec<Pending>) -> Outcome<()> {
        while let Some(part) = batch.chunks(J::MAX_BATCH).next() {
            let steps = match self.journal.write(part) {
                Ok(steps) => steps,
                Err(error) => return Err(self.begin_outage(batch, &error)),
            };
            self.end_outage();
            for (Pending { waiter, .. }, step) in batch.drain(..part.len()).zip(steps) {
                let _ = waiter.map(|waiter| waiter.send(Ok(step)));
            }
        }
        Ok(())
    }

    fn begin_outage(&self, unwritten: Vec<Pending>, error: &StoreError) -> StoreError {
        if self.queue.outage().is_none() {
            tracing::error!("cannot write the ledger, so calls are refused: {error}");
        }
        let count = self.queue.put_back(unwritten, &Unavailable::new(error));
        StoreError::Lost { count, cause: error.to_string() }
    }

    fn end_outage(&self) {
        if self.queue.end_outage() {
            tracing::info!("the ledger can be written again");
        }
    }
}

impl<J> Drop for Writer<J> {
    /// However the thread ends, no caller may wait for it forever.
    fn drop(&mut self) {
        self.queue.close();
        self.queue.put_back(Vec::new(), &Unavailable::closed());
    }
}
