//! The gateway without its fronts: upstreams kept alive, the catalog kept current, and the one
//! path that every call takes. Start reading at [`Engine::call`], in `path/mod.rs`.

mod failure;
mod path;
mod registry;
mod runs;
mod supervisor;
#[cfg(test)]
mod tests;
mod upstream;

use std::sync::Arc;

pub use path::{Caller, Reply, Request, Settled};
use registry::Registry;
pub use registry::fetch_listing;
use runs::ImplicitRuns;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_adapter::Adapter;
pub use toolgate_adapter::Progress;
use toolgate_catalog::{Catalog, LockError};
use toolgate_config::{Config, Namespace, Secrets};
use toolgate_store::{Store, StoreError};
pub use upstream::{Health, Status, may_start};
use upstream::{PATIENCE, Upstream};

/// The only caller there is until callers are authenticated.
pub const LOCAL_PRINCIPAL: &str = "local";

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct Engine {
    /// In the order of the configuration's namespaces, which the catalog's indexes refer to.
    upstreams: Vec<Arc<Upstream>>,
    registry: Arc<Registry>,
    store: Store,
    secrets: Secrets,
    runs: ImplicitRuns,
    call_ids: parking_lot::Mutex<ulid::Generator>,
    /// Lists wait for unpinned namespaces until then, and never after.
    patience_ends: Instant,
    abort_calls: CancellationToken,
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Engine {
    /// Opens the lock and the state folder, which blocks, and then starts all upstreams in the
    /// background. `adapter_for` gives `None` for a namespace that is not to be started.
    pub fn start(
        config: &Config,
        adapter_for: impl Fn(&Namespace) -> Option<Box<dyn Adapter>>,
    ) -> Result<Arc<Self>, StartError> {
        let registry = Arc::new(Registry::open(config)?);
        let store = Store::open(&config.gateway.state)?;
        let (stop, tasks) = (CancellationToken::new(), TaskTracker::new());
        let mut upstreams = Vec::new();
        for namespace in &config.namespaces {
            let adapter = may_start(namespace).then(|| adapter_for(namespace)).flatten();
            let upstream = Arc::new(Upstream::new(Arc::clone(namespace), adapter.is_some()));
            if let Some(adapter) = adapter {
                let (upstream, registry) = (Arc::clone(&upstream), Arc::clone(&registry));
                tasks.spawn(supervisor::supervise(upstream, adapter, registry, stop.clone()));
            }
            upstreams.push(upstream);
        }
        tasks.spawn(stop.clone().run_until_cancelled_owned(Arc::clone(&registry).follow_lock()));
        tasks.close();
        Ok(Arc::new(Self {
            upstreams,
            registry,
            runs: ImplicitRuns::new(store.lookups.clone()),
            store,
            secrets: config.secrets.clone(),
            call_ids: parking_lot::Mutex::default(),
            patience_ends: Instant::now() + PATIENCE,
            abort_calls: CancellationToken::new(),
            stop,
            tasks,
        }))
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The catalog as it stands.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.registry.catalog()
    }

    /// The catalog for a client that is listing tools. Some clients list only once, so this waits
    /// for the namespaces whose tools the lock cannot supply.
    pub async fn complete_catalog(&self) -> Arc<Catalog> {
        self.wait_for_first_attempts(|upstream| self.lacks_pins(upstream)).await;
        self.catalog()
    }

    /// The catalog once every upstream has been heard from, or has taken too long.
    pub async fn checked_catalog(&self) -> Arc<Catalog> {
        self.wait_for_first_attempts(|_| true).await;
        self.catalog()
    }

    /// Whether [`complete_catalog`](Self::complete_catalog) would wait.
    pub fn is_starting(&self) -> bool {
        Instant::now() < self.patience_ends
            && self.upstreams.iter().any(|u| !u.has_been_tried() && self.lacks_pins(u))
    }

    /// Changes whenever the list that clients get does.
    pub fn list_changes(&self) -> watch::Receiver<()> {
        self.registry.list_changes()
    }

    pub fn statuses(&self) -> Vec<Status> {
        self.upstreams.iter().map(|upstream| upstream.status(&self.secrets)).collect()
    }

    /// Ends every running call now. Each is still settled, and its caller answered.
    pub fn abort_calls(&self) {
        self.abort_calls.cancel();
    }

    /// Flushes the ledger and stops the upstreams. No call may be running.
    pub async fn close(self: Arc<Self>) -> Result<(), StoreError> {
        self.stop.cancel();
        let tasks = self.tasks.clone();
        let flushed = tokio::task::spawn_blocking(move || self.store.ledger.close()).await;
        tasks.wait().await;
        flushed.unwrap_or(Err(StoreError::Closed))
    }

    fn lacks_pins(&self, upstream: &Upstream) -> bool {
        !self.catalog().is_pinned(&upstream.namespace.name)
    }

    async fn wait_for_first_attempts(&self, matters: impl Fn(&Upstream) -> bool) {
        for upstream in self.upstreams.iter().filter(|u| !u.has_been_tried() && matters(u)) {
            let tried = self.abort_calls.run_until_cancelled(upstream.tried());
            let _ = timeout_at(self.patience_ends, tried).await;
        }
    }
}
