//! The connections to `governance.db`: one that reads, and one that writes.
//!
//! Changes that arrive together share one [`Transaction`], and so one commit. The ledger's writer
//! borrows the same connection for admissions, so the two take turns at a mutex and do not poll
//! for SQLite's lock.

pub mod identity;
mod transaction;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::oneshot;
pub use transaction::Transaction;

use super::format::{BUSY_TIMEOUT, GOVERNANCE, LEDGER};
use super::opened_file::OpenedFile;
use super::statements::Statements;
use crate::blocking::blocking;
use crate::clock;
use crate::error::{Result, StoreError};
use crate::folder::StateFolder;

/// How safe a change is once it has been committed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// It survives the process, and may not survive a power cut.
    Written,
    Synced,
}

pub struct Governance {
    /// Apart from the writer, so that reading goes on while another process holds the write lock.
    reader: Arc<tokio::sync::Mutex<Connection>>,
    writer: Mutex<Connection>,
    folder: StateFolder,
    /// Both databases, as no decision is good without either.
    files: [OpenedFile; 2],
    /// There are changes that the witness knows nothing of.
    is_ahead_of_witness: AtomicBool,
    /// `None` while no task is writing. Each job has a caller waiting, which bounds them.
    jobs: Mutex<Option<Vec<Job>>>,
}

/// A change that waits for the next transaction.
struct Job {
    durability: Durability,
    change: Box<dyn FnOnce(&mut Transaction<'_>) + Send>,
    committed: oneshot::Sender<Result<()>>,
}

impl Governance {
    /// Blocks.
    pub fn open(folder: &StateFolder) -> Result<Self> {
        GOVERNANCE.create(folder)?;
        let reader = GOVERNANCE.open(folder)?;
        let position =
            identity::check(&reader, folder).map_err(|error| GOVERNANCE.explain(folder, error))?;
        folder.witness(GOVERNANCE.database).write(&position)?;
        Ok(Self {
            reader: Arc::new(reader.into()),
            writer: Mutex::new(GOVERNANCE.open(folder)?),
            folder: folder.clone(),
            files: [&LEDGER, &GOVERNANCE].map(|format| OpenedFile::new(format.path(folder))),
            is_ahead_of_witness: AtomicBool::new(false),
            jobs: Mutex::default(),
        })
    }

    /// Runs `query`, which is also given the time.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        query: impl FnOnce(&Connection, i64) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // Callers queue on the runtime, so that only one at a time takes up a blocking thread.
        let turn = tokio::time::timeout(BUSY_TIMEOUT, Arc::clone(&self.reader).lock_owned());
        let db = turn.await.map_err(|_| StoreError::Busy)?;
        let this = Arc::clone(self);
        let read = move || {
            this.check_files()?;
            // Asked before the snapshot, which another process's witness could get ahead of.
            identity::check(&db, &this.folder)?;
            let _snapshot = db.snapshot()?;
            query(&db, clock::now())
        };
        blocking(read).await.map_err(|error| GOVERNANCE.explain(&self.folder, error))
    }

    /// Runs `change`, which is also given the time, with all other processes shut out. If it fails,
    /// nothing is changed.
    pub async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        durability: Durability,
        change: impl FnOnce(&Connection, i64) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (result_sender, result) = oneshot::channel();
        let (committed, commit) = oneshot::channel();
        let change = Box::new(|transaction: &mut Transaction<'_>| {
            // A caller that has gone needs no answer.
            let _ = result_sender.send(transaction.atomically(change));
        });
        self.enqueue(Job { durability, change, committed });
        commit.await.map_err(|_| StoreError::Closed)??;
        result.await.map_err(|_| StoreError::Closed)?
    }

    /// Syncs the changes that were only written, and tells the witness of them.
    pub async fn sync(self: &Arc<Self>) -> Result<()> {
        if self.is_ahead_of_witness.load(Ordering::Relaxed) {
            self.write(Durability::Synced, |_, _| Ok(())).await?;
        }
        Ok(())
    }

    fn check_files(&self) -> Result<()> {
        self.files.iter().try_for_each(OpenedFile::check_in_place)
    }

    fn enqueue(self: &Arc<Self>, job: Job) {
        let mut jobs = self.jobs.lock();
        if jobs.is_none() {
            tokio::spawn(Arc::clone(self).drain());
        }
        jobs.get_or_insert_default().push(job);
    }

    async fn drain(self: Arc<Self>) {
        loop {
            // Calls that are ready to run get to join the batch.
            tokio::task::yield_now().await;
            let Some(batch) = self.take_jobs() else { return };
            let this = Arc::clone(&self);
            // If the thread is lost, the callers see their channels close.
            let _ = tokio::task::spawn_blocking(move || this.run_jobs(batch)).await;
        }
    }

    /// `None` if there are none, after which the next job starts a new task.
    fn take_jobs(&self) -> Option<Vec<Job>> {
        let mut jobs = self.jobs.lock();
        let batch = jobs.take().filter(|batch| !batch.is_empty())?;
        *jobs = Some(Vec::new());
        Some(batch)
    }

    fn run_jobs(&self, batch: Vec<Job>) {
        let durability = batch.iter().map(|job| job.durability).fold(Durability::Written, Ord::max);
        let mut transaction = self.begin(durability, BUSY_TIMEOUT);
        let mut callers = Vec::with_capacity(batch.len());
        for Job { change, committed, .. } in batch {
            if let Ok(transaction) = &mut transaction {
                change(transaction);
            }
            callers.push(committed);
        }
        let result = transaction.and_then(Transaction::commit);
        for caller in callers {
            let _ = caller.send(result.as_ref().copied().map_err(copy_of));
        }
    }
}

/// The failure of a shared transaction, for one of the operations that were in it.
pub fn copy_of(error: &StoreError) -> StoreError {
    match error {
        StoreError::Busy => StoreError::Busy,
        StoreError::Sqlite(cause) => StoreError::Transaction(cause.to_string()),
        StoreError::Transaction(cause) => StoreError::Transaction(cause.clone()),
        other => StoreError::Transaction(other.to_string()),
    }
}
