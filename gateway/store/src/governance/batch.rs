//! In SQLite, writes that arrive together share one transaction, each inside a savepoint of its own.

use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use super::{Durability, Outcome, Tables};
use crate::StoreError;
use crate::sql::Db;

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
    /// `None` while no task is writing. Each entry has a caller waiting, which bounds them.
    waiting: Mutex<Option<Vec<Waiting>>>,
}

impl std::fmt::Debug for Batcher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Batcher(..)")
    }
}

impl Batcher {
    pub fn new(db: Connection) -> Arc<Self> {
        Arc::new(Self { db: Mutex::new(db), waiting: Mutex::default() })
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
        if let Err(error) = transact(&mut self.db.lock(), is_synced, jobs) {
            failed.into_iter().for_each(|failed| drop(failed.send(error.to_string())));
        }
    }
}

fn transact(db: &mut Connection, is_synced: bool, jobs: Vec<Job>) -> rusqlite::Result<()> {
    db.pragma_update(None, "synchronous", if is_synced { "FULL" } else { "NORMAL" })?;
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let run = |sql| transaction.prepare_cached(sql)?.execute([]);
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
    replies.into_iter().for_each(|reply| reply());
    Ok(())
}
