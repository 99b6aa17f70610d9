//! The changing state that decisions rest on. In SQLite it is a database of its own, so that a rate limit
//! need not wait for the ledger's syncs.

mod approvals;
mod artifacts;
mod batch;
mod checkpoints;
mod counters;
mod labels;
mod shown;
mod suspensions;

use std::sync::Arc;
use std::time::SystemTime;

pub use approvals::{Approval, Ask, Grant, Ruling};
pub use artifacts::Artifact;
use batch::Batcher;
pub use checkpoints::Checkpoint;
use rusqlite::Connection;
pub use shown::Shown;
pub use suspensions::{Stopped, Suspension, Target};
use tokio::sync::Mutex;

use crate::database::{self, BUSY_TIMEOUT, GOVERNANCE};
use crate::error::Outcome;
use crate::folder::StateFolder;
use crate::postgres::Postgres;
use crate::sql::Db;
use crate::{StoreError, micros};

#[derive(Debug, Clone)]
pub struct Governance(Home);

#[derive(Debug, Clone)]
enum Home {
    Sqlite {
        /// Apart from the writer, so that reading goes on while another process holds the write lock.
        reader: Arc<Mutex<Connection>>,
        writer: Arc<Batcher>,
    },
    Postgres(Arc<Postgres>),
}

/// One transaction's view of the tables.
pub struct Tables<'a> {
    db: Db<'a>,
    is_writing: bool,
    pub now: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// Survives the process, and may not survive a power cut.
    Written,
    Synced,
}

impl Governance {
    pub(crate) fn open(folder: &StateFolder) -> Outcome<Self> {
        database::create(folder, &GOVERNANCE)?;
        let connect = || database::open(folder, &GOVERNANCE);
        Ok(Self(Home::Sqlite {
            reader: Arc::new(Mutex::new(connect()?)),
            writer: Batcher::new(connect()?),
        }))
    }

    pub(crate) fn in_postgres(postgres: &Arc<Postgres>) -> Self {
        Self(Home::Postgres(Arc::clone(postgres)))
    }

    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Tables<'_>) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let reader = match &self.0 {
            Home::Sqlite { reader, .. } => reader,
            Home::Postgres(postgres) => {
                return postgres
                    .with(|connection| query(&Tables::new(connection.db(), false)))
                    .await;
            }
        };
        // Callers queue on the runtime, so that only one at a time takes up a blocking thread.
        let turn = tokio::time::timeout(BUSY_TIMEOUT, Arc::clone(reader).lock_owned()).await;
        let db = turn.map_err(|_| StoreError::Busy)?;
        tokio::task::spawn_blocking(move || query(&Tables::new(Db::Sqlite(&db), false)))
            .await
            .map_err(|_| StoreError::Closed)?
    }

    /// For a caller that is not on the runtime.
    pub fn read_blocking<T>(&self, query: impl FnOnce(&Tables<'_>) -> Outcome<T>) -> Outcome<T> {
        match &self.0 {
            Home::Sqlite { reader, .. } => {
                query(&Tables::new(Db::Sqlite(&reader.blocking_lock()), false))
            }
            Home::Postgres(postgres) => {
                postgres.borrow(|connection| query(&Tables::new(connection.db(), false)))
            }
        }
    }

    /// Runs `change` with all other processes shut out of what it reads. If it refuses, nothing is changed.
    /// PostgreSQL syncs every change.
    pub async fn write<T: Send + 'static, R: Send + 'static>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Tables<'_>) -> Outcome<Result<T, R>> + Send + 'static,
    ) -> Outcome<Result<T, R>> {
        let postgres = match &self.0 {
            Home::Sqlite { writer, .. } => return writer.write(durability, change).await,
            Home::Postgres(postgres) => postgres,
        };
        let changed = postgres.with(|connection| {
            let transaction = connection.begin()?;
            let outcome = change(&Tables::new(connection.db(), true))?;
            if outcome.is_ok() {
                transaction.commit()?;
            }
            Ok(outcome)
        });
        changed.await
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
            tables.hold("sweep", "")?;
            for table in ["approvals", "checkpoints", "counters", "labels"] {
                tables
                    .db
                    .run(&format!("DELETE FROM {table} WHERE expires_at < ?1"), &[&tables.now])?;
            }
            Ok(())
        })
        .await
    }
}

impl<'a> Tables<'a> {
    pub(crate) fn new(db: Db<'a>, is_writing: bool) -> Self {
        Self { db, is_writing, now: micros(SystemTime::now()) }
    }

    /// Keeps what a change is about to read as it is. Take a principal before any counter.
    fn hold(&self, kind: &str, subject: &str) -> Outcome<()> {
        if self.is_writing { self.db.exclude(kind, subject) } else { Ok(()) }
    }

    fn after(&self, time: std::time::Duration) -> i64 {
        self.now.saturating_add(time.as_micros().try_into().unwrap_or(i64::MAX))
    }
}
