//! The connections that a process has to the server.
//!
//! Calls have one pool, and operators' long queries another, so that no export or verification can
//! keep a call waiting. The ledger's writer has two connections of its own.
//!
//! The pools' manager is ours, since it must also apply the session's settings, bound the time to
//! connect, and fail at once while the server is known to be away.

use std::sync::Arc;
use std::time::{Duration, Instant};

use deadpool::Runtime;
use deadpool::managed::{
    Manager, Metrics, Object, Pool, PoolError, QueueMode, RecycleError, RecycleResult,
};
use parking_lot::Mutex;
use toolgate_config::Stores;

use super::address::Address;
use super::connection::Connection;
use crate::blocking::blocking;
use crate::error::{Result, StoreError};

const CALL_CONNECTIONS: usize = 6;
const OPERATOR_CONNECTIONS: usize = 8;
/// How long to wait for a pool's connection to come free.
const WAIT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long an operators' connection is kept after it was last taken.
const OPERATOR_IDLE: Duration = Duration::from_secs(30);
/// For this long after a failure to connect, further attempts fail at once. Otherwise callers would
/// each wait in turn for a server that is away.
const COOL_DOWN: Duration = Duration::from_millis(250);

/// A connection that goes back to its pool when it is dropped.
pub type Pooled = Object<Connector>;

/// It connects only when it is used. Clones share the pools.
#[derive(Clone)]
pub struct Server {
    calls: Pool<Connector>,
    operators: Pool<Connector>,
    /// How long a replica can be out of touch before it counts as dead.
    pub lease: Duration,
}

#[derive(Clone)]
pub struct Connector {
    address: Arc<Address>,
    last_failure: Arc<Mutex<Option<ConnectFailure>>>,
}

struct ConnectFailure {
    at: Instant,
    why: String,
}

impl Server {
    /// `None` where the state folder is the store.
    pub async fn named_in(stores: &Stores) -> Result<Option<Self>> {
        if !stores.is_known {
            let why = "it could not be read; `toolgate check` says why".into();
            return Err(StoreError::Setting { key: "postgres", why });
        }
        let Some(url) = stores.postgres.clone() else { return Ok(None) };
        let ca_file = stores.ca_file.clone();
        let address = blocking(move || Address::parse(&url, ca_file.as_deref())).await?;
        let connector = Connector { address: Arc::new(address), last_failure: Arc::default() };
        Ok(Some(Self {
            calls: pool(connector.clone(), CALL_CONNECTIONS)?,
            operators: pool(connector, OPERATOR_CONNECTIONS)?,
            lease: stores.lease,
        }))
    }

    /// A connection for work that takes milliseconds.
    pub async fn for_call(&self) -> Result<Pooled> {
        take(&self.calls, "is too slow for the calls that wait for it").await
    }

    /// A connection for a query or a job that may take long.
    pub async fn for_operator(&self) -> Result<Pooled> {
        take(&self.operators, "is busy with other long queries; try again later").await
    }

    /// A new connection that belongs to no pool.
    pub async fn dedicated(&self) -> Result<Connection> {
        self.calls.manager().create().await
    }

    /// Closes the connections that operators have stopped using.
    pub fn close_idle(&self) {
        self.operators.retain(|_, metrics| metrics.last_used() < OPERATOR_IDLE);
    }
}

fn pool(connector: Connector, size: usize) -> Result<Pool<Connector>> {
    Pool::builder(connector)
        .max_size(size)
        .queue_mode(QueueMode::Lifo)
        .wait_timeout(Some(WAIT_TIMEOUT))
        .runtime(Runtime::Tokio1)
        .build()
        .map_err(|error| StoreError::Postgres(format!("cannot be used: {error}")))
}

async fn take(pool: &Pool<Connector>, if_exhausted: &str) -> Result<Pooled> {
    pool.get().await.map_err(|error| match error {
        PoolError::Backend(error) => error,
        PoolError::Timeout(_) => StoreError::Postgres(if_exhausted.into()),
        other => StoreError::Postgres(format!("cannot be used: {other}")),
    })
}

impl Manager for Connector {
    type Type = Connection;
    type Error = StoreError;

    async fn create(&self) -> Result<Connection> {
        if let Some(ConnectFailure { at, why }) = &*self.last_failure.lock()
            && at.elapsed() < COOL_DOWN
        {
            return Err(StoreError::Postgres(why.clone()));
        }
        // The box keeps this rare path out of the future of every operation.
        let opened = Box::pin(Connection::open(&self.address)).await;
        if let Err(StoreError::Postgres(why)) = &opened {
            *self.last_failure.lock() =
                Some(ConnectFailure { at: Instant::now(), why: why.clone() });
        }
        opened
    }

    async fn recycle(&self, connection: &mut Connection, _: &Metrics) -> RecycleResult<StoreError> {
        if connection.is_open() { Ok(()) } else { Err(RecycleError::message("it is closed")) }
    }
}
