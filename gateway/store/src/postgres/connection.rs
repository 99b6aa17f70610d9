//! A connection that blocks, as SQLite's does. Its socket is read and written by the thread that waits.

use std::cell::{Cell as Slot, RefCell};
use std::collections::HashMap;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use rusqlite::types::Value;
use tokio::runtime::{Builder, Runtime};
use tokio::task::coop::unconstrained;
use tokio::time::timeout;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Error, NoTls, Row, Statement};

use super::address::Address;
use super::cell::Cell;
use super::{described, failed};
use crate::StoreError;
use crate::error::Outcome;
use crate::sql::{Db, Parameters};

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
/// Longer than the server waits for a lock, so that it is the server that names the cause.
const PATIENCE: Duration = Duration::from_secs(10);
const LONG_PATIENCE: Duration = Duration::from_secs(3600);
/// The server must free what a stalled or vanished replica holds before others give up on it. Plans are made
/// once, and must still do when a table that was empty has grown.
const SETTINGS: &str = "SET search_path = toolgate; SET lock_timeout = '7s';
    SET idle_in_transaction_session_timeout = '4s'; SET default_transaction_isolation = 'read committed'; SET jit = off;
    SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan;
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 5; SET tcp_user_timeout = 15000;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// Watches the sockets and keeps the time. The gateway's own runtime may be absent, or be what waits.
static REACTOR: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).thread_name("postgres").enable_all().build()
});

type Socket = Pin<Box<dyn Future<Output = Result<(), Error>> + Send>>;

pub struct Connection {
    client: Client,
    /// `None` once it has ended, or has been given up on.
    socket: RefCell<Option<Socket>>,
    statements: RefCell<HashMap<String, Statement>>,
    patience: Slot<Duration>,
    is_in_transaction: Slot<bool>,
    pub opened: Instant,
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Connection(..)")
    }
}

/// Dropping it rolls it back.
pub struct Transaction<'a>(&'a Connection);

fn block_on<T>(patience: Duration, work: impl Future<Output = T>) -> Outcome<T> {
    let reactor = REACTOR
        .as_ref()
        .map_err(|error| StoreError::Postgres(format!("cannot be used: {error}")))?;
    let _inside = reactor.enter();
    pollster::block_on(unconstrained(timeout(patience, work))).map_err(|_| {
        StoreError::Postgres(format!("gave no answer within {} s", patience.as_secs()))
    })
}

impl Connection {
    pub(super) fn open(Address { config, tls }: &Address) -> Outcome<Self> {
        let connect = async {
            match tls {
                Some(tls) => config
                    .connect(tls.clone())
                    .await
                    .map(|(client, socket)| (client, Box::pin(socket) as Socket)),
                None => config
                    .connect(NoTls)
                    .await
                    .map(|(client, socket)| (client, Box::pin(socket) as Socket)),
            }
        };
        let (client, socket) = block_on(CONNECT_PATIENCE, connect)?.map_err(|error| {
            let why = described(&error);
            let advice = match () {
                () if why.contains("certificate") => {
                    "; a private authority's certificate belongs in `ca_file` of `[store]`"
                }
                () if why.contains("does not support TLS") => {
                    "; to do without, add `?sslmode=disable` to its URL"
                }
                () => "",
            };
            StoreError::Postgres(format!("cannot be reached: {why}{advice}"))
        })?;
        let connection = Self {
            client,
            socket: RefCell::new(Some(socket)),
            statements: RefCell::default(),
            patience: Slot::new(PATIENCE),
            is_in_transaction: Slot::new(false),
            opened: Instant::now(),
        };
        connection.script(SETTINGS)?;
        Ok(connection)
    }

    pub fn db(&self) -> Db<'_> {
        Db::Postgres(self)
    }

    /// False too if the server has closed it while it was idle.
    pub fn is_open(&self) -> bool {
        let mut socket = self.socket.borrow_mut();
        socket.take_if(|socket| {
            socket.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready()
        });
        socket.is_some()
    }

    fn wait<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Outcome<T> {
        let lost = |why: Option<Error>| {
            let why = why.map(|error| format!(": {}", described(&error)));
            StoreError::Postgres(format!("closed the connection{}", why.unwrap_or_default()))
        };
        let mut socket = self.socket.take().ok_or_else(|| lost(None))?;
        let answer = block_on(self.patience.get(), async {
            tokio::select! {
                biased;
                answer = work => Ok(answer),
                ended = &mut socket => Err(lost(ended.err())),
            }
        })??;
        self.socket.replace(Some(socket));
        answer.map_err(failed)
    }

    /// The statements are the program's own, which bounds their number.
    fn prepared(&self, sql: &str) -> Outcome<Statement> {
        if let Some(statement) = self.statements.borrow().get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.wait(self.client.prepare(&sql.replace('?', "$")))?;
        self.statements.borrow_mut().insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    pub fn script(&self, sql: &str) -> Outcome<()> {
        self.wait(self.client.batch_execute(sql))
    }

    pub fn run(&self, sql: &str, parameters: Parameters<'_>) -> Outcome<u64> {
        let statement = self.prepared(sql)?;
        bind(&[], parameters, |values| self.wait(self.client.execute(&statement, values)))
    }

    pub fn query(&self, sql: &str, parameters: Parameters<'_>) -> Outcome<Vec<Row>> {
        self.spread::<[Value; 0]>(sql, &[], parameters)
    }

    /// Each column of `rows` becomes an array, and `parameters` follow those. For `unnest`.
    pub fn spread<R: AsRef<[Value]>>(
        &self,
        sql: &str,
        rows: &[R],
        parameters: Parameters<'_>,
    ) -> Outcome<Vec<Row>> {
        let statement = self.prepared(sql)?;
        let column = |index: usize| {
            rows.iter()
                .filter_map(|row| row.as_ref().get(index))
                .map(|value| Cell(value.into()))
                .collect()
        };
        let columns: Vec<_> =
            (0..statement.params().len().saturating_sub(parameters.len())).map(column).collect();
        bind(&columns, parameters, |values| self.wait(self.client.query(&statement, values)))
    }

    pub fn begin(&self) -> Outcome<Transaction<'_>> {
        self.begin_with("BEGIN")
    }

    /// For a job that an operator waits for, which may take its time.
    pub fn begin_long(&self) -> Outcome<Transaction<'_>> {
        let transaction = self.begin_with(
            "BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL lock_timeout = 0",
        )?;
        self.patience.set(LONG_PATIENCE);
        Ok(transaction)
    }

    /// One view of the database for a long read, with each query planned for its own values. `None` within a transaction.
    pub fn snapshot(&self) -> Outcome<Option<Transaction<'_>>> {
        if self.is_in_transaction.get() {
            return Ok(None);
        }
        let snapshot = self.begin_with(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
             SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL enable_seqscan = on",
        )?;
        self.patience.set(LONG_PATIENCE);
        Ok(Some(snapshot))
    }

    fn begin_with(&self, sql: &str) -> Outcome<Transaction<'_>> {
        self.is_in_transaction.set(true);
        let transaction = Transaction(self);
        self.script(sql).map(|()| transaction)
    }
}

fn bind<T>(
    columns: &[Vec<Cell<'_>>],
    parameters: Parameters<'_>,
    send: impl FnOnce(&[&(dyn ToSql + Sync)]) -> Outcome<T>,
) -> Outcome<T> {
    let cells = Vec::from_iter(parameters.iter().map(|parameter| Cell(parameter.value())));
    let arrays = columns.iter().map(|column| column as &(dyn ToSql + Sync));
    send(&Vec::from_iter(arrays.chain(cells.iter().map(|cell| cell as _))))
}

impl Transaction<'_> {
    pub fn commit(self) -> Outcome<()> {
        self.0.is_in_transaction.set(false);
        self.0.script("COMMIT")
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.0.patience.set(PATIENCE);
        if self.0.is_in_transaction.replace(false) && self.0.script("ROLLBACK").is_err() {
            self.0.socket.take();
        }
    }
}
