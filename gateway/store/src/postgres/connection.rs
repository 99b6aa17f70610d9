//! One session with the server.
//!
//! A connection is closed as soon as its state is in doubt: when a request times out or is
//! cancelled, or when a transaction is dropped before its commit. The server then rolls back and
//! frees its locks, and the pool discards it. So no caller ever gets another's open transaction.

use std::error::Error as _;
use std::ops::Deref;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use deadpool_postgres::ClientWrapper;
use futures_util::future::join_all;
use tokio::task::AbortHandle;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSqlOwned, ToSql};
use tokio_postgres::{Client, Error, NoTls, Statement};

use super::address::Address;
use super::text::{Escaped, Unescaped};
use crate::error::{Result, StoreError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the server waits for a lock, so that it is the server that names the cause.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// For a request within a job that an operator waits for.
const LONG_REQUEST_TIMEOUT: Duration = Duration::from_secs(3600);

/// The server must free what a stalled or vanished replica holds before others give up on it. Plans
/// are made once, and must still do when a table that was empty has grown.
const SETTINGS: &str = "
    SET search_path = toolgate;
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '7s';
    SET idle_in_transaction_session_timeout = '4s';
    SET tcp_keepalives_idle = 5;
    SET tcp_keepalives_interval = 2;
    SET tcp_keepalives_count = 5;
    SET tcp_user_timeout = 15000;
    SET jit = off;
    SET enable_seqscan = off;
    SET plan_cache_mode = force_generic_plan;
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off'";
const BEGIN_LONG: &str = "
    BEGIN;
    SET LOCAL idle_in_transaction_session_timeout = 0;
    SET LOCAL lock_timeout = 0";
const BEGIN_SNAPSHOT: &str = "
    BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL idle_in_transaction_session_timeout = 0;
    SET LOCAL plan_cache_mode = force_custom_plan;
    SET LOCAL enable_seqscan = on";

pub type Param<'a> = &'a (dyn ToSql + Sync);

/// Text goes in and comes out [escaped](super::text).
pub struct Connection {
    /// It caches each statement. They are the program's own, which bounds their number.
    client: ClientWrapper,
    /// The task that reads and writes the socket.
    socket: AbortHandle,
    /// The error in which that task ended, if it has.
    socket_error: Arc<OnceLock<String>>,
    /// Makes [`pipelined`] requests prepare their statement once.
    preparing: tokio::sync::Mutex<()>,
    is_given_up: AtomicBool,
    is_in_long_job: AtomicBool,
}

/// Dropping it closes the connection, which rolls it back.
#[must_use]
pub struct Transaction<'a>(CloseOnDrop<'a>);

pub struct Row(tokio_postgres::Row);

impl Connection {
    pub async fn open(address: &Address) -> Result<Self> {
        let connect = async {
            match &address.tls {
                Some(tls) => address.config.connect(tls.clone()).await.map(Self::spawn),
                None => address.config.connect(NoTls).await.map(Self::spawn),
            }
        };
        let connection = within(CONNECT_TIMEOUT, connect).await?.map_err(unreachable)?;
        connection.script(SETTINGS).await?;
        Ok(connection)
    }

    fn spawn(
        (client, socket): (Client, impl Future<Output = Result<(), Error>> + Send + 'static),
    ) -> Self {
        let socket_error = Arc::new(OnceLock::new());
        let noted = Arc::clone(&socket_error);
        let task = tokio::spawn(async move {
            // Requests fail when the socket is dropped, so it lives until the cause is noted.
            let mut socket = pin!(socket);
            if let Err(error) = socket.as_mut().await {
                noted.get_or_init(|| describe(&error));
            }
        });
        Self {
            socket: task.abort_handle(),
            client: ClientWrapper::new(client, task),
            socket_error,
            preparing: tokio::sync::Mutex::default(),
            is_given_up: AtomicBool::new(false),
            is_in_long_job: AtomicBool::new(false),
        }
    }

    /// False too if the server has closed it while it was idle.
    pub fn is_open(&self) -> bool {
        !self.is_given_up.load(Ordering::Relaxed) && !self.client.is_closed()
    }

    /// Runs any number of statements that have no parameters.
    pub async fn script(&self, sql: &str) -> Result<()> {
        self.request(self.client.batch_execute(sql)).await
    }

    /// Returns the number of rows that the statement changed.
    pub async fn run(&self, sql: &str, params: &[Param<'_>]) -> Result<u64> {
        let statement = self.prepared(sql).await?;
        self.request(self.client.execute_raw(&statement, escape(params))).await
    }

    pub async fn rows(&self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        let statement = self.prepared(sql).await?;
        let escaped = escape(params);
        let params = Vec::from_iter(escaped.iter().map(|param| param as Param<'_>));
        let rows = self.request(self.client.query(&statement, &params)).await?;
        Ok(rows.into_iter().map(Row).collect())
    }

    /// For a statement that gives at most one row.
    pub async fn row(&self, sql: &str, params: &[Param<'_>]) -> Result<Option<Row>> {
        Ok(self.rows(sql, params).await?.pop())
    }

    /// For a statement that always gives one row.
    pub async fn one_row(&self, sql: &str, params: &[Param<'_>]) -> Result<Row> {
        let row = self.row(sql, params).await?;
        row.ok_or_else(|| StoreError::Postgres("has lost a row that it must have".into()))
    }

    /// The first column of each row.
    pub async fn column<T: FromSqlOwned>(&self, sql: &str, params: &[Param<'_>]) -> Result<Vec<T>> {
        self.rows(sql, params).await?.iter().map(|row| row.get(0)).collect()
    }

    /// The first column, for a statement that gives at most one row.
    pub async fn value<T: FromSqlOwned>(
        &self,
        sql: &str,
        params: &[Param<'_>],
    ) -> Result<Option<T>> {
        Ok(self.column(sql, params).await?.pop())
    }

    /// The first column, for a statement that always gives one row.
    pub async fn scalar<T: FromSqlOwned>(&self, sql: &str, params: &[Param<'_>]) -> Result<T> {
        self.one_row(sql, params).await?.get(0)
    }

    pub async fn begin(&self) -> Result<Transaction<'_>> {
        self.begin_with("BEGIN").await
    }

    /// For a job that an operator waits for, which may take its time.
    pub async fn begin_long(&self) -> Result<Transaction<'_>> {
        let transaction = self.begin_with(BEGIN_LONG).await?;
        self.is_in_long_job.store(true, Ordering::Relaxed);
        Ok(transaction)
    }

    /// One view of the database for a long read, with each query planned for its own values.
    pub async fn snapshot(&self) -> Result<Transaction<'_>> {
        let transaction = self.begin_with(BEGIN_SNAPSHOT).await?;
        self.is_in_long_job.store(true, Ordering::Relaxed);
        Ok(transaction)
    }

    async fn begin_with(&self, sql: &str) -> Result<Transaction<'_>> {
        let transaction = Transaction(CloseOnDrop(self));
        self.script(sql).await?;
        Ok(transaction)
    }

    async fn prepared(&self, sql: &str) -> Result<Statement> {
        let _turn = self.preparing.lock().await;
        self.request(self.client.prepare_cached(sql)).await
    }

    async fn request<T>(&self, request: impl Future<Output = Result<T, Error>>) -> Result<T> {
        if !self.is_open() {
            return Err(self.closed());
        }
        let is_long = self.is_in_long_job.load(Ordering::Relaxed);
        let timeout = if is_long { LONG_REQUEST_TIMEOUT } else { REQUEST_TIMEOUT };
        let in_flight = CloseOnDrop(self);
        let answer = within(timeout, request).await?;
        in_flight.disarm();
        answer.map_err(|error| if error.is_closed() { self.closed() } else { failed(&error) })
    }

    fn closed(&self) -> StoreError {
        StoreError::Postgres(match self.socket_error.get() {
            Some(why) => format!("closed the connection: {why}"),
            None => "closed the connection".into(),
        })
    }
}

impl Transaction<'_> {
    /// If this fails, the server may still have committed.
    pub async fn commit(self) -> Result<()> {
        self.script("COMMIT").await?;
        self.is_in_long_job.store(false, Ordering::Relaxed);
        self.0.disarm();
        Ok(())
    }
}

impl Deref for Transaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.0.0
    }
}

struct CloseOnDrop<'a>(&'a Connection);

impl CloseOnDrop<'_> {
    fn disarm(self) {
        std::mem::forget(self);
    }
}

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.is_given_up.store(true, Ordering::Relaxed);
        self.0.socket.abort();
    }
}

impl Row {
    pub fn get<T: FromSqlOwned>(&self, index: usize) -> Result<T> {
        match self.0.try_get(index) {
            Ok(Unescaped(value)) => Ok(value),
            Err(error) => {
                let why = describe(&error);
                Err(StoreError::Postgres(format!("holds a value that cannot be read: {why}")))
            }
        }
    }
}

/// Sends `requests`, which are of one statement on one connection, without waiting for each answer.
/// They then take one round trip together.
pub async fn pipelined<T>(requests: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    // Each is awaited to its end, as dropping one would close the connection.
    join_all(requests).await.into_iter().collect()
}

fn escape<'a>(params: &[Param<'a>]) -> Vec<Escaped<'a>> {
    params.iter().copied().map(Escaped).collect()
}

async fn within<T>(timeout: Duration, work: impl Future<Output = T>) -> Result<T> {
    let late = |_| StoreError::Postgres(format!("gave no answer within {} s", timeout.as_secs()));
    tokio::time::timeout(timeout, work).await.map_err(late)
}

/// The server's own words, or else all the causes. Neither holds the URL.
pub fn describe(error: &Error) -> String {
    if let Some(refusal) = error.as_db_error() {
        return refusal.message().to_owned();
    }
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

fn failed(error: &Error) -> StoreError {
    match error.code() {
        Some(&SqlState::LOCK_NOT_AVAILABLE) => StoreError::Contended(describe(error)),
        Some(&SqlState::T_R_DEADLOCK_DETECTED) => StoreError::Deadlock,
        _ => StoreError::Postgres(format!("failed: {}", describe(error))),
    }
}

fn unreachable(error: Error) -> StoreError {
    let why = describe(&error);
    let advice = if why.contains("certificate") {
        "; a private authority's certificate belongs in `ca_file` of `[store]`"
    } else if why.contains("does not support TLS") {
        "; to do without, add `?sslmode=disable` to its URL"
    } else {
        ""
    };
    StoreError::Postgres(format!("cannot be reached: {why}{advice}"))
}
