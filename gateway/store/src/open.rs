//! Opens the backends that the configuration names.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use toolgate_config::{Gateway, Stores};

use crate::backend::Backend;
use crate::blocking::blocking;
use crate::encryption::Keyring;
use crate::error::Result;
use crate::faults::Faults;
use crate::folder::StateFolder;
use crate::ledger::Ledger;
use crate::loops::SeenCalls;
use crate::postgres::{self, Postgres, Server};
use crate::sqlite::{self, Sqlite};
use crate::store::{Batchers, Inner};
use crate::{LedgerReader, Seal, SharedLimits, Store};

impl Store {
    /// Opens the store that the configuration names, and creates it if it is new.
    pub async fn open(gateway: &Gateway) -> Result<Self> {
        let folder = StateFolder::new(&gateway.state);
        let limits = SharedLimits::named_in(&gateway.stores).await?;
        let keys = Keyring::new(&gateway.stores, folder.clone())?;
        match Server::named_in(&gateway.stores).await? {
            Some(server) => Self::in_postgres(server, folder, keys, limits).await,
            None => blocking(|| Self::in_sqlite(folder, keys, limits)).await,
        }
    }

    /// Opens the store in this folder alone, whatever any configuration says.
    pub async fn open_folder(path: &Path) -> Result<Self> {
        let folder = StateFolder::new(path);
        let keys = Keyring::new(&Stores::default(), folder.clone())?;
        blocking(|| Self::in_sqlite(folder, keys, None)).await
    }

    /// Blocks.
    fn in_sqlite(folder: StateFolder, keys: Keyring, limits: Option<SharedLimits>) -> Result<Self> {
        folder.create()?;
        let (backend, journal) = Sqlite::open(&folder)?;
        let faults = Faults::default();
        let backend: Arc<dyn Backend> = Arc::new(backend);
        let inner = Inner {
            batchers: Batchers::new(&backend),
            seen_calls: SeenCalls::default(),
            fingerprinter: OnceLock::new(),
            backend,
            // A folder that has the key counts as used, so it is made after the databases.
            seal: Seal::new(folder.seal_key()?),
            ledger: Ledger::on_thread(journal, faults.clone())?,
            keys,
            limits,
            replicas: None,
            folder,
            faults,
        };
        Ok(Self { inner: Arc::new(inner) })
    }

    async fn in_postgres(
        server: Server,
        folder: StateFolder,
        keys: Keyring,
        limits: Option<SharedLimits>,
    ) -> Result<Self> {
        folder.in_background(StateFolder::create).await?;
        let (backend, journal) = Postgres::open(server, &folder).await?;
        let old_ledger = folder.in_background(|folder| Ok(sqlite::ledger_in(folder))).await?;
        if let Some(path) = old_ledger
            && !backend.has_imported().await?
        {
            tracing::warn!(
                "{} is not in use, and nor are the suspensions beside it; \
                 `toolgate ledger migrate` moves them to PostgreSQL",
                path.display()
            );
        }
        let faults = Faults::default();
        let seal = Seal::new(backend.seal_key().await?);
        let replicas = Some(backend.replicas());
        let backend: Arc<dyn Backend> = Arc::new(backend);
        let inner = Inner {
            seal,
            replicas,
            batchers: Batchers::new(&backend),
            seen_calls: SeenCalls::default(),
            fingerprinter: OnceLock::new(),
            backend,
            ledger: Ledger::on_runtime(journal, faults.clone()),
            keys,
            limits,
            folder,
            faults,
        };
        Ok(Self { inner: Arc::new(inner) })
    }
}

impl LedgerReader {
    /// Opens the ledger alone, and creates nothing. `None` if no gateway has written one yet.
    pub async fn open(gateway: &Gateway) -> Result<Option<Self>> {
        let folder = StateFolder::new(&gateway.state);
        Ok(match Server::named_in(&gateway.stores).await? {
            Some(server) => postgres::open_reader(server, &folder).await?.map(Self::new),
            None => folder.in_background(sqlite::open_reader).await?.map(Self::new),
        })
    }
}

/// Tries each server that `[store]` names, and sets nothing up. Returns each one's name and result.
pub async fn probe(stores: &Stores) -> Vec<(&'static str, Result<()>)> {
    let mut results = Vec::new();
    if let Some(server) = Server::named_in(stores).await.transpose() {
        let result = async { postgres::probe(&server?).await };
        results.push(("PostgreSQL", result.await));
    }
    if let Some(limits) = SharedLimits::named_in(stores).await.transpose() {
        let result = async { limits?.probe().await };
        results.push(("Redis", result.await));
    }
    results
}
