//! Small questions about runs, repeats and sessions. They have a connection of their own, so they never
//! queue behind the ledger's writer.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use rusqlite::Connection;
use toolgate_core::micros;
use ulid::Ulid;

use crate::error::Outcome;
use crate::folder::StateFolder;
use crate::postgres::Postgres;
use crate::sql::Db;
use crate::{EarlierCall, RepeatKey, StoreError, database};

#[derive(Debug, Clone)]
pub struct Lookups {
    home: Home,
    /// This process, as the ledger knows it.
    owner: Arc<str>,
}

#[derive(Debug, Clone)]
enum Home {
    Sqlite(Arc<Mutex<Connection>>),
    Postgres(Arc<Postgres>),
}

impl Lookups {
    pub(crate) fn open(folder: &StateFolder) -> Outcome<Self> {
        let db = Arc::new(Mutex::new(database::open(folder, &database::LEDGER)?));
        Ok(Self { home: Home::Sqlite(db), owner: "".into() })
    }

    pub(crate) fn in_postgres(postgres: &Arc<Postgres>, owner: &str) -> Self {
        Self { home: Home::Postgres(Arc::clone(postgres)), owner: owner.into() }
    }

    /// The principal's latest implicit run, if any process has used it since `since`. In PostgreSQL
    /// one is begun if there is none, so that replicas that are asked at once agree on it.
    pub async fn implicit_run(
        &self,
        principal: &str,
        since: SystemTime,
    ) -> Outcome<Option<String>> {
        let principal = principal.to_owned();
        self.with(move |db| {
            let latest = |hint: &str| {
                let sql = format!("SELECT run, active_at FROM runs {hint} WHERE principal = ?1 AND implicit ORDER BY run DESC LIMIT 1");
                let latest = db.row(&sql, &[&principal], |row| Ok((row.get(0)?, row.get::<i64>(1)?)))?;
                Ok(latest.filter(|(_, at)| *at >= micros(since)).map(|(run, _)| run))
            };
            let Db::Postgres(connection) = db else { return latest("INDEXED BY implicit_runs") };
            let transaction = connection.begin()?;
            db.exclude("implicit run", &principal)?;
            if let Some(run) = latest("")? {
                return Ok(Some(run));
            }
            let run = Ulid::generate().to_string();
            db.run("INSERT INTO runs VALUES (?1, ?2, TRUE, 0, now_us())", &[&principal, &run])?;
            transaction.commit().map(|()| Some(run))
        })
        .await
    }

    /// The principals that have made calls.
    pub async fn callers(&self) -> Outcome<Vec<String>> {
        self.with(|db| db.column("SELECT DISTINCT principal FROM runs LIMIT 100000", &[])).await
    }

    pub async fn precedent(&self, likeness: RepeatKey) -> Outcome<Option<EarlierCall>> {
        let owner = Arc::clone(&self.owner);
        self.with(move |db| {
            crate::ledger::precedent(db, &likeness, &owner, micros(SystemTime::now()))
        })
        .await
    }

    pub async fn session_has_ended(&self, id: String) -> Outcome<bool> {
        self.with(move |db| {
            Ok(db.number("SELECT count(*) FROM ended_sessions WHERE id = ?1", &[&id])? > 0)
        })
        .await
    }

    /// Remembers that a session has ended, for as long as its id would otherwise be good.
    pub async fn end_session(&self, id: String, expires: SystemTime) -> Outcome<()> {
        self.use_up(id, expires).await.map(drop)
    }

    /// The same for any id, and says whether it was still good.
    pub(crate) async fn use_up(&self, id: String, expires: SystemTime) -> Outcome<bool> {
        self.with(move |db| {
            db.run(
                "DELETE FROM ended_sessions WHERE expires_at < ?1",
                &[&micros(SystemTime::now())],
            )?;
            Ok(db.run(
                "INSERT INTO ended_sessions VALUES (?1, ?2) ON CONFLICT DO NOTHING",
                &[&id, &micros(expires)],
            )? > 0)
        })
        .await
    }

    async fn with<T: Send + 'static>(
        &self,
        query: impl FnOnce(Db<'_>) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let db = match &self.home {
            Home::Sqlite(db) => Arc::clone(db),
            Home::Postgres(postgres) => {
                return postgres.with(|connection| query(connection.db())).await;
            }
        };
        tokio::task::spawn_blocking(move || query(Db::Sqlite(&db.lock())))
            .await
            .map_err(|_| StoreError::Closed)?
    }
}
