//! The changing state that decisions rest on. It is a database of its own, so that a rate limit
//! need not wait for the ledger's syncs.

mod approvals;
mod artifacts;
mod batch;
mod counters;
mod labels;
mod shown;
mod suspensions;

use std::sync::Arc;
use std::time::SystemTime;

pub use approvals::{Approval, Ask, Grant, Ruling};
pub use artifacts::Artifact;
use batch::Batcher;
use rusqlite::Connection;
pub use shown::Shown;
pub use suspensions::{Suspension, Target};
use tokio::sync::Mutex;

use crate::database::{self, BUSY_TIMEOUT, GOVERNANCE};
use crate::folder::StateFolder;
use crate::{StoreError, micros};

#[derive(Debug, Clone)]
pub struct Governance {
    /// Apart from the writer, so that reading goes on while another process holds the write lock.
    reader: Arc<Mutex<Connection>>,
    writer: Arc<Batcher>,
}

/// One transaction's view of the tables.
pub struct Tables<'a> {
    db: &'a Connection,
    pub now: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// Survives the process, and may not survive a power cut.
    Written,
    Synced,
}

type Outcome<T> = Result<T, StoreError>;

impl Governance {
    pub(crate) fn open(folder: &StateFolder) -> Outcome<Self> {
        database::create(folder, &GOVERNANCE)?;
        let connect = || database::open(folder, &GOVERNANCE);
        Ok(Self { reader: Arc::new(Mutex::new(connect()?)), writer: Batcher::new(connect()?) })
    }

    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Tables<'_>) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        // Callers queue on the runtime, so that only one at a time takes up a blocking thread.
        let turn = tokio::time::timeout(BUSY_TIMEOUT, Arc::clone(&self.reader).lock_owned()).await;
        let db = turn.map_err(|_| StoreError::Busy)?;
        tokio::task::spawn_blocking(move || query(&Tables::new(&db)))
            .await
            .map_err(|_| StoreError::Closed)?
    }

    /// For a caller that is not on the runtime.
    pub fn read_blocking<T>(&self, query: impl FnOnce(&Tables<'_>) -> Outcome<T>) -> Outcome<T> {
        query(&Tables::new(&self.reader.blocking_lock()))
    }

    /// Runs `change` with all other processes shut out. If it refuses, nothing is changed.
    pub async fn write<T: Send + 'static, R: Send + 'static>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Tables<'_>) -> Outcome<Result<T, R>> + Send + 'static,
    ) -> Outcome<Result<T, R>> {
        self.writer.write(durability, change).await
    }

    /// [`write`](Self::write), for a change that cannot refuse.
    pub async fn update<T: Send + 'static>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Tables<'_>) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let Ok(done) = self
            .write(durability, |tables| change(tables).map(Ok::<_, std::convert::Infallible>))
            .await?;
        Ok(done)
    }

    /// Removes what has expired.
    pub async fn sweep(&self) -> Outcome<()> {
        self.update(Durability::Written, |tables| {
            for table in ["approvals", "counters", "labels"] {
                tables
                    .db
                    .execute(&format!("DELETE FROM {table} WHERE expires_at < ?1"), [tables.now])?;
            }
            Ok(())
        })
        .await
    }
}

impl<'a> Tables<'a> {
    fn new(db: &'a Connection) -> Self {
        Self { db, now: micros(SystemTime::now()) }
    }

    fn after(&self, time: std::time::Duration) -> i64 {
        self.now.saturating_add(time.as_micros().try_into().unwrap_or(i64::MAX))
    }
}
