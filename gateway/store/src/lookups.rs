//! Small questions about runs, repeats and sessions. They have a connection of their own, so they never
//! queue behind the ledger's writer.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension};

use crate::folder::StateFolder;
use crate::{Likeness, Precedent, StoreError, database, micros};

#[derive(Debug, Clone)]
pub struct Lookups(Arc<Mutex<Connection>>);

impl Lookups {
    pub(crate) fn open(folder: &StateFolder) -> Result<Self, StoreError> {
        Ok(Self(Arc::new(Mutex::new(database::open(folder, &database::LEDGER)?))))
    }

    /// The principal's latest implicit run, if any process has used it since `since`.
    pub async fn implicit_run(
        &self,
        principal: &str,
        since: SystemTime,
    ) -> Result<Option<String>, StoreError> {
        let principal = principal.to_owned();
        self.with(move |db| {
            let sql = "SELECT run, active_at FROM runs INDEXED BY implicit_runs
                       WHERE principal = ?1 AND implicit ORDER BY run DESC LIMIT 1";
            let latest =
                db.query_row(sql, [principal], |row| Ok((row.get(0)?, row.get::<_, i64>(1)?)));
            Ok(latest.optional()?.filter(|(_, at)| *at >= micros(since)).map(|(run, _)| run))
        })
        .await
    }

    pub async fn precedent(&self, likeness: Likeness) -> Result<Option<Precedent>, StoreError> {
        self.with(move |db| crate::ledger::precedent(db, &likeness, micros(SystemTime::now())))
            .await
    }

    pub async fn session_has_ended(&self, id: String) -> Result<bool, StoreError> {
        self.with(move |db| {
            db.prepare_cached("SELECT 1 FROM ended_sessions WHERE id = ?1")?.exists([id])
        })
        .await
    }

    /// Remembers that a session has ended, for as long as its id would otherwise be good.
    pub async fn end_session(&self, id: String, expires: SystemTime) -> Result<(), StoreError> {
        self.use_up(id, expires).await.map(drop)
    }

    /// The same for any id, and says whether it was still good.
    pub(crate) async fn use_up(&self, id: String, expires: SystemTime) -> Result<bool, StoreError> {
        self.with(move |db| {
            let now = micros(SystemTime::now());
            db.execute("DELETE FROM ended_sessions WHERE expires_at < ?1", [now])?;
            Ok(db.execute(
                "INSERT OR IGNORE INTO ended_sessions VALUES (?1, ?2)",
                (id, micros(expires)),
            )? > 0)
        })
        .await
    }

    async fn with<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let db = Arc::clone(&self.0);
        let outcome = tokio::task::spawn_blocking(move || query(&db.lock())).await;
        Ok(outcome.map_err(|_| StoreError::Closed)??)
    }
}
