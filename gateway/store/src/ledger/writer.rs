//! The thread that writes the ledger.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rusqlite::{Connection, TransactionBehavior};

use super::chain::Appender;
use super::queue::{Pending, Queue, Record, Unavailable};
use super::{Call, blocks, recovery, repeats, settlement};
use crate::folder::StateFolder;
use crate::owners::Owner;
use crate::{StoreError, micros};

/// Entries that nobody waits for are committed no more often than this. An idle ledger writes
/// one at once.
const GATHER: Duration = Duration::from_millis(5);
const LOOK_EVERY: usize = 512;
const RETRY: Duration = Duration::from_millis(250);
const RECOVERY_INTERVAL: Duration = Duration::from_secs(5);

pub struct Writer {
    pub db: Connection,
    pub owner: Owner,
    pub folder: StateFolder,
    pub identity: Option<u64>,
    pub queue: Arc<Queue>,
    /// Entries written since it last looked for a full block.
    pub unsummarised: usize,
}

impl Writer {
    pub fn run(mut self) -> Result<(), StoreError> {
        let mut gather_until = Instant::now();
        let mut next_recovery = Instant::now() + RECOVERY_INTERVAL;
        loop {
            let (batch, is_last) = self.queue.take(gather_until, next_recovery);
            gather_until = Instant::now() + GATHER;
            self.unsummarised += batch.len();
            if let Err(lost) = self.commit(batch) {
                if is_last {
                    return Err(lost);
                }
                gather_until = Instant::now() + RETRY;
            } else if is_last {
                return Ok(());
            }
            if self.unsummarised >= LOOK_EVERY || Instant::now() >= next_recovery {
                self.summarise();
            }
            if Instant::now() >= next_recovery {
                self.recover();
                // What fails here fails the next write too, which reports it.
                let _ = repeats::sweep(&self.db, micros(SystemTime::now()));
                next_recovery = Instant::now() + RECOVERY_INTERVAL;
            }
        }
    }

    fn summarise(&mut self) {
        let most = 1 + std::mem::take(&mut self.unsummarised) as i64 / blocks::ENTRIES;
        if self.queue.outage().is_none() {
            // Queries are right without it.
            let _ = blocks::catch_up(&mut self.db, most, &mut |_, _| {});
        }
    }

    pub fn recover(&mut self) {
        if let Err(error) = recovery::settle_orphans(&mut self.db, &self.folder, &self.owner.id) {
            tracing::warn!("cannot settle the calls of dead processes yet: {error}");
        }
    }

    /// The error says what would be lost if there were no further try.
    fn commit(&mut self, batch: Vec<Pending>) -> Result<(), StoreError> {
        if batch.is_empty() {
            return Ok(());
        }
        match self.write(&batch) {
            Ok(steps) => {
                if self.queue.end_outage() {
                    tracing::info!("the ledger can be written again");
                }
                for (waiter, step) in
                    batch.into_iter().zip(steps).filter_map(|(p, s)| Some((p.waiter?, s)))
                {
                    let _ = waiter.send(Ok(step));
                }
                Ok(())
            }
            Err(error) => {
                if self.queue.outage().is_none() {
                    tracing::error!("cannot write the ledger, so calls are refused: {error}");
                }
                let count = self.queue.put_back(batch, &Unavailable::new(&error));
                Err(StoreError::Lost { count, cause: error.to_string() })
            }
        }
    }

    /// Returns the step of each call that was written.
    fn write(&mut self, batch: &[Pending]) -> Result<Vec<Option<i64>>, StoreError> {
        // SQLite would go on writing to a file that nobody can open again.
        if self.folder.database_identity() != self.identity {
            return Err(StoreError::LedgerMoved(self.folder.database()));
        }
        // A call that another process left behind a moment ago must count as uncertain already.
        if batch.iter().any(|pending| matches!(pending.record, Record::Start(..))) {
            recovery::settle_orphans(&mut self.db, &self.folder, &self.owner.id)?;
        }
        let transaction = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let (mut appender, mut runs, now) = (
            Appender::new(&transaction, &self.owner.id)?,
            Runs::default(),
            micros(SystemTime::now()),
        );
        let mut steps = Vec::with_capacity(batch.len());
        for Pending { record, .. } in batch {
            steps.push(match record {
                Record::Start(_, likeness)
                    if repeats::precedent(&transaction, likeness, now)?.is_some() =>
                {
                    None
                }
                Record::Call(call) | Record::Start(call, _) => {
                    let step = call.step.map_or_else(|| runs.next_step(&transaction, call), Ok)?;
                    Some(appender.append(call, step).map(|()| step)?)
                }
                Record::Event(event) => appender.append_event(event).map(|()| None)?,
                Record::Settlement(settled) => {
                    settlement::apply(&transaction, &mut appender, settled).map(|_| None)?
                }
            });
        }
        runs.save(&transaction, now)?;
        appender.finish()?;
        transaction.commit()?;
        Ok(steps)
    }
}

impl Drop for Writer {
    /// However the thread ends, no caller may wait for it forever.
    fn drop(&mut self) {
        self.queue.close();
        self.queue.put_back(Vec::new(), &Unavailable::closed());
    }
}

/// Steps are counted in the database, so that they go on across restarts and processes.
#[derive(Default)]
struct Runs<'a>(HashMap<(&'a str, &'a str), (i64, bool)>);

impl<'a> Runs<'a> {
    fn next_step(&mut self, db: &Connection, call: &'a Call) -> rusqlite::Result<i64> {
        let key = (call.principal.as_str(), call.run.as_str());
        let last = match self.0.get(&key) {
            Some((last, _)) => *last,
            None => db.prepare_cached("SELECT coalesce((SELECT steps FROM runs WHERE principal = ?1 AND run = ?2), 0)")?.query_row(key, |row| row.get(0))?,
        };
        self.0.insert(key, (last + 1, call.run_is_implicit));
        Ok(last + 1)
    }

    fn save(self, db: &Connection, now: i64) -> rusqlite::Result<()> {
        let mut write = db.prepare_cached(
            "INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET steps = excluded.steps, active_at = excluded.active_at",
        )?;
        self.0.into_iter().try_for_each(|((principal, run), (last, is_implicit))| {
            write.execute((principal, run, is_implicit, last, now)).map(drop)
        })
    }
}
