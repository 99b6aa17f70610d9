//! The changing state that decisions rest on. In SQLite it is a database of its own, so that a rate limit
//! need not wait for the ledger's syncs.

mod approvals;
mod artifacts;
mod batch;
mod checkpoints;
mod counters;
pub(crate) mod identity;
mod labels;
mod shown;
mod suspensions;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

pub use approvals::{Approval, ApprovalRequest, GrantScope, Ruling};
pub use artifacts::Artifact;
use batch::Batcher;
pub use checkpoints::Checkpoint;
use rusqlite::Connection;
pub use shown::ShownChanges;
pub use suspensions::{Stopped, Suspension, Target};
use tokio::sync::Mutex;

use toolgate_core::micros;

use crate::StoreError;
use crate::database::{self, BUSY_TIMEOUT, GOVERNANCE};
use crate::error::Outcome;
use crate::folder::StateFolder;
use crate::postgres::Postgres;
use crate::sql::Db;
use crate::witness::Database;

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
        let reader = database::open(folder, &GOVERNANCE)?;
        let position =
            identity::check(&reader, folder).map_err(|error| named_damage(error, folder))?;
        folder.witness(Database::Governance).write(&position)?;
        Ok(Self(Home::Sqlite {
            reader: Arc::new(Mutex::new(reader)),
            writer: Batcher::new(database::open(folder, &GOVERNANCE)?, folder),
        }))
    }

    pub(crate) fn in_postgres(postgres: &Arc<Postgres>) -> Self {
        Self(Home::Postgres(Arc::clone(postgres)))
    }

    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Tables<'_>) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let (reader, writer) = match &self.0 {
            Home::Sqlite { reader, writer } => (reader, Arc::clone(writer)),
            Home::Postgres(postgres) => {
                return postgres
                    .with(|connection| query(&Tables::new(connection.db(), false)))
                    .await;
            }
        };
        // Callers queue on the runtime, so that only one at a time takes up a blocking thread.
        let turn = tokio::time::timeout(BUSY_TIMEOUT, Arc::clone(reader).lock_owned()).await;
        let db = turn.map_err(|_| StoreError::Busy)?;
        let read = move || {
            writer.check_files()?;
            let found = identity::check(&db, &writer.folder)
                .and_then(|_| query(&Tables::new(Db::Sqlite(&db), false)));
            found.map_err(|error| named_damage(error, &writer.folder))
        };
        tokio::task::spawn_blocking(read).await.map_err(|_| StoreError::Closed)?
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

    /// Syncs the changes that were only written, so that a copy from before them is known as one.
    pub async fn sync(&self) -> Outcome<()> {
        match &self.0 {
            Home::Sqlite { writer, .. } if writer.is_ahead_of_witness.load(Ordering::Relaxed) => {
                self.update(Durability::Synced, |_| Ok(())).await
            }
            _ => Ok(()),
        }
    }

    /// Whether all that a call needs of it can be done: after a failure, and at more cost than a read.
    pub async fn examine(&self) -> Outcome<()> {
        let is_sound = self.read(|tables| match tables.db {
            Db::Sqlite(db) => database::is_sound(db),
            Db::Postgres(_) => Ok(true),
        });
        if let (false, Home::Sqlite { writer, .. }) = (is_sound.await?, &self.0) {
            return Err(GOVERNANCE.gone(&writer.folder, "is damaged"));
        }
        self.sweep().await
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

fn named_damage(error: StoreError, folder: &StateFolder) -> StoreError {
    match error {
        StoreError::Database(cause) if database::is_damage(&cause) => {
            GOVERNANCE.gone(folder, "is damaged")
        }
        other => other,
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
