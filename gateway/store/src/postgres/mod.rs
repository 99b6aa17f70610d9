//! The PostgreSQL database that replicas share: connections to it, and its format.

mod address;
mod cell;
mod connection;
mod format;
mod identity;
mod keys;

use std::sync::Arc;
use std::time::{Duration, Instant};

use address::Address;
pub use address::authorities;
pub use cell::{owned, read_cell, read_value};
pub use connection::{Connection, Transaction};
pub use format::{is_set_up, set_up};
pub use identity::{check_identity, check_identity_is, remember_identity};
pub use keys::{ADMIN_KEY, SEAL_KEY, key};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use toolgate_config::Stores;

use crate::StoreError;
use crate::database::BUSY_TIMEOUT;
use crate::error::Outcome;

/// For calls, beside the ledger's own and those of an operator's queries.
const CONNECTIONS: usize = 6;
/// After a failed try, so that callers do not each wait in turn for a server that is away.
const REST: Duration = Duration::from_millis(250);

pub struct Postgres {
    address: Address,
    pub lease: Duration,
    idle: Mutex<Vec<Connection>>,
    turns: Arc<Semaphore>,
    last_failure: Mutex<Option<(Instant, String)>>,
}

impl std::fmt::Debug for Postgres {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Postgres(..)")
    }
}

impl Postgres {
    /// `None` where the state folder is the store. It connects only when it is used.
    pub fn named_in(stores: &Stores) -> Outcome<Option<Arc<Self>>> {
        if !stores.is_known {
            return Err(StoreError::Setting {
                key: "postgres",
                why: "it could not be read; `toolgate check` says why".into(),
            });
        }
        let Some(url) = &stores.postgres else { return Ok(None) };
        Ok(Some(Arc::new(Self {
            address: Address::parse(url, stores.ca_file.as_deref())?,
            lease: stores.lease,
            idle: Mutex::default(),
            turns: Arc::new(Semaphore::new(CONNECTIONS)),
            last_failure: Mutex::default(),
        })))
    }

    /// One that is the caller's to keep. Blocks.
    pub fn connect(&self) -> Outcome<Connection> {
        while let Some(connection) = { self.idle.lock().pop() } {
            if connection.is_open() {
                return Ok(connection);
            }
        }
        if let Some((_, why)) =
            self.last_failure.lock().as_ref().filter(|(at, _)| at.elapsed() < REST)
        {
            return Err(StoreError::Postgres(why.clone()));
        }
        Connection::open(&self.address).inspect_err(|error| {
            if let StoreError::Postgres(why) = error {
                *self.last_failure.lock() = Some((Instant::now(), why.clone()));
            }
        })
    }

    /// For a connection that has nothing of its own left in its session.
    pub fn give_back(&self, connection: Connection) {
        let mut idle = self.idle.lock();
        if idle.len() < CONNECTIONS && connection.is_open() {
            idle.push(connection);
        }
    }

    /// Blocks.
    pub fn borrow<T>(&self, work: impl FnOnce(&Connection) -> Outcome<T>) -> Outcome<T> {
        let connection = self.connect()?;
        let outcome = work(&connection);
        self.give_back(connection);
        outcome
    }

    /// The same, off the runtime. Callers queue on the runtime, and take up no thread while they do.
    pub async fn with<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Connection) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let turn =
            tokio::time::timeout(BUSY_TIMEOUT, Arc::clone(&self.turns).acquire_owned()).await;
        let turn = turn.map_err(|_| {
            StoreError::Postgres("is too slow for the calls that wait for it".into())
        })?;
        let pool = Arc::clone(self);
        tokio::task::spawn_blocking(move || (pool.borrow(work), turn).0)
            .await
            .map_err(|_| StoreError::Closed)?
    }
}

/// The server's own words, or else all the causes. Neither holds the URL.
fn described(error: &tokio_postgres::Error) -> String {
    if let Some(refusal) = error.as_db_error() {
        return refusal.message().to_owned();
    }
    let causes =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn failed(error: tokio_postgres::Error) -> StoreError {
    StoreError::Postgres(format!("failed: {}", described(&error)))
}
