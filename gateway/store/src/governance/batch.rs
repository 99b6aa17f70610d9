//! In SQLite, writes that arrive together share one transaction, each inside a savepoint of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use super::identity;
use super::{Durability, Outcome, Tables};
use crate::StoreError;
use crate::database::{GOVERNANCE, LEDGER};
use crate::folder::{OpenedFile, StateFolder};
use crate::sql::Db;
use crate::witness::Database;

/// Makes one change. Returns whether to keep it, and what tells its caller once that is committed.
type Job = Box<dyn FnOnce(&Tables<'_>) -> (bool, Box<dyn FnOnce() + Send>) + Send>;

struct Waiting {
    durability: Durability,
    job: Job,
    /// Closed after the commit, or told why there was none.
    failed: oneshot::Sender<String>,
}

pub struct Batcher {
    db: Mutex<Connection>,
    pub folder: StateFolder,
    /// Both databases, as no decision is good without either.
    files: [OpenedFile; 2],
    /// It has made changes that the witness knows nothing of.
    pub is_ahead_of_witness: AtomicBool,
    /// `None` while no task is writing. Each entry has a caller waiting, which bounds them.
    waiting: Mutex<Option<Vec<Waiting>>>,
}

impl std::fmt::Debug for Batcher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Batcher(..)")
    }
}

impl Batcher {
    pub fn new(db: Connection, folder: &StateFolder) -> Arc<Self> {
        Arc::new(Self {
            db: Mutex::new(db),
            folder: folder.clone(),
            files: [&LEDGER, &GOVERNANCE].map(|format| OpenedFile::new(folder.file(format))),
            is_ahead_of_witness: AtomicBool::new(false),
            waiting: Mutex::default(),
        })
    }

    pub fn check_files(&self) -> Outcome<()> {
        self.files.iter().try_for_each(OpenedFile::check_in_place)
    }

    pub async fn write<T: Send + 'static, R: Send + 'static>(
        self: &Arc<Self>,
        durability: Durability,
        change: impl FnOnce(&Tables<'_>) -> Outcome<Result<T, R>> + Send + 'static,
    ) -> Outcome<Result<T, R>> {
        let ((done, outcome), (failed, failure)) = (oneshot::channel(), oneshot::channel());
        let job: Job = Box::new(|tables| {
            let outcome = change(tables);
            (matches!(outcome, Ok(Ok(_))), Box::new(|| drop(done.send(outcome))))
        });
        self.enqueue(Waiting { durability, job, failed });
        match outcome.await {
            Ok(outcome) => outcome,
            Err(_) => Err(failure.await.map_or(StoreError::Closed, StoreError::Transaction)),
        }
    }

    fn enqueue(self: &Arc<Self>, entry: Waiting) {
        let mut waiting = self.waiting.lock();
        if waiting.is_none() {
            tokio::spawn(Arc::clone(self).drain());
        }
        waiting.get_or_insert_default().push(entry);
    }

    async fn drain(self: Arc<Self>) {
        loop {
            // Calls that are ready to run get to join the batch.
            tokio::task::yield_now().await;
            let Some(batch) = self.take() else { return };
            let batcher = Arc::clone(&self);
            let _ = tokio::task::spawn_blocking(move || batcher.commit(batch)).await;
        }
    }

    fn take(&self) -> Option<Vec<Waiting>> {
        let mut waiting = self.waiting.lock();
        let batch = waiting.take().filter(|batch| !batch.is_empty())?;
        *waiting = Some(Vec::new());
        Some(batch)
    }

    fn commit(&self, batch: Vec<Waiting>) {
        let is_synced = batch.iter().any(|waiting| waiting.durability == Durability::Synced);
        let (jobs, failed): (Vec<_>, Vec<_>) =
            batch.into_iter().map(|waiting| (waiting.job, waiting.failed)).unzip();
        if let Err(error) = self.transact(is_synced, jobs) {
            let cause = match error {
                StoreError::Database(cause) => cause.to_string(),
                other => other.to_string(),
            };
            failed.into_iter().for_each(|failed| drop(failed.send(cause.clone())));
        }
    }

    fn transact(&self, is_synced: bool, jobs: Vec<Job>) -> Outcome<()> {
        self.check_files()?;
        let mut db = self.db.lock();
        db.pragma_update(None, "synchronous", if is_synced { "FULL" } else { "NORMAL" })?;
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let run = |sql| transaction.prepare_cached(sql)?.execute([]);
        let position =
            is_synced.then(|| identity::advance(&transaction, &self.folder)).transpose()?;
        let mut replies = Vec::new();
        for job in jobs {
            run("SAVEPOINT job")?;
            let (keeps, reply) = job(&Tables::new(Db::Sqlite(&transaction), true));
            if !keeps {
                run("ROLLBACK TO job")?;
            }
            run("RELEASE job")?;
            replies.push(reply);
        }
        transaction.commit()?;
        self.is_ahead_of_witness.store(!is_synced, Ordering::Relaxed);
        if let Some(position) = position {
            self.folder.witness(Database::Governance).advance(&position);
        }
        replies.into_iter().for_each(|reply| reply());
        Ok(())
    }
}
