//! Holds the current catalog, and builds a new one whenever a listing or the lock changes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use toolgate_adapter::{Connection, Event, UpstreamError};
use toolgate_catalog::{Catalog, Listing, Lock, LockError, LockFile, Stamp};
use toolgate_config::{Config, Namespace, Secrets};
use toolgate_wire::Era;
use toolgate_wire::text::printable;

const LOCK_POLL: Duration = Duration::from_secs(1);
const MAX_LISTINGS_IN_A_ROW: usize = 3;

pub struct Registry {
    namespaces: Vec<Arc<Namespace>>,
    lock_file: LockFile,
    frozen: bool,
    /// Held across file I/O, so only blocking threads take it.
    inputs: Mutex<Inputs>,
    catalog: ArcSwap<Catalog>,
    list_changed: watch::Sender<()>,
}

struct Inputs {
    lock: Lock,
    stamp: Option<Stamp>,
    /// Kept while an upstream is down, so that what had drifted stays withheld.
    listings: HashMap<String, Arc<Listing>>,
}

/// What an upstream offers, without any of the gateway's credentials that it may have echoed.
pub async fn fetch_listing(
    connection: &dyn Connection,
    secrets: &Secrets,
) -> Result<Listing, UpstreamError> {
    let mut definitions = connection.list_tools().await?;
    // Some servers add tools right after their handshake, and say so while they are being listed.
    for _ in 1..MAX_LISTINGS_IN_A_ROW {
        match timeout(Duration::ZERO, connection.next_event()).await {
            Ok(Event::ToolsChanged) => definitions = connection.list_tools().await?,
            Ok(Event::Lost(cause)) => return Err(cause),
            Err(_) => break,
        }
    }
    let secrets = secrets.clone();
    spawn_blocking(move || Listing::new(definitions, &secrets)).await.map_err(interrupted)
}

fn interrupted(error: tokio::task::JoinError) -> UpstreamError {
    UpstreamError::unavailable(format!("its tools could not be read: {error}"))
}

impl Registry {
    pub fn open(config: &Config) -> Result<Self, LockError> {
        let lock_file = LockFile::new(&config.gateway.lock);
        let stamp = lock_file.stamp();
        let registry = Self {
            namespaces: config.namespaces.clone(),
            frozen: config.gateway.frozen,
            inputs: Mutex::new(Inputs { lock: lock_file.read()?, stamp, listings: HashMap::new() }),
            lock_file,
            catalog: ArcSwap::default(),
            list_changed: watch::Sender::new(()),
        };
        registry.rebuild(&registry.inputs.lock());
        Ok(registry)
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.load_full()
    }

    pub fn list_changes(&self) -> watch::Receiver<()> {
        self.list_changed.subscribe()
    }

    /// Lists a namespace's tools and publishes the catalog that follows from them.
    pub async fn refresh(
        self: &Arc<Self>,
        namespace: &Namespace,
        connection: &dyn Connection,
    ) -> Result<Arc<Listing>, UpstreamError> {
        let listing = Arc::new(fetch_listing(connection, &namespace.secrets).await?);
        let (registry, name, published) =
            (Arc::clone(self), namespace.name.clone(), Arc::clone(&listing));
        spawn_blocking(move || registry.publish(name, published)).await.map_err(interrupted)?;
        Ok(listing)
    }

    /// Picks up pins that another process has added or approved.
    pub async fn follow_lock(self: Arc<Self>) {
        loop {
            sleep(LOCK_POLL).await;
            let registry = Arc::clone(&self);
            let _ = spawn_blocking(move || registry.reload_lock()).await;
        }
    }

    fn publish(&self, namespace: String, listing: Arc<Listing>) {
        let mut inputs = self.inputs.lock();
        let is_first_listing = !inputs.listings.contains_key(&namespace);
        if is_first_listing && !self.frozen && !inputs.lock.namespaces.contains_key(&namespace) {
            let mut is_ours = false;
            match self.lock_file.update(|lock| is_ours = lock.pin_first(&namespace, &listing)) {
                Ok(lock) => {
                    inputs.lock = lock;
                    if is_ours {
                        tracing::info!(
                            namespace,
                            tools = listing.tools.len(),
                            "pinned in gateway.lock"
                        );
                    }
                }
                Err(error) => tracing::warn!(namespace, "its tools stay unpinned: {error}"),
            }
        }
        inputs.listings.insert(namespace, listing);
        self.rebuild(&inputs);
    }

    fn reload_lock(&self) {
        let mut inputs = self.inputs.lock();
        let stamp = self.lock_file.stamp();
        // Editors and git remove a file for a moment as they replace it.
        if stamp.is_none() || stamp == inputs.stamp {
            return;
        }
        inputs.stamp = stamp;
        match self.lock_file.read() {
            Ok(lock) if lock == inputs.lock => {}
            Ok(lock) => {
                tracing::info!("gateway.lock has changed");
                inputs.lock = lock;
                self.rebuild(&inputs);
            }
            Err(error) => {
                tracing::error!("keeping the earlier pins: {}", printable(&error.to_string()))
            }
        }
    }

    fn rebuild(&self, inputs: &Inputs) {
        let old = self.catalog();
        let new = Arc::new(Catalog::build(&self.namespaces, &inputs.lock, &inputs.listings, &old));
        self.catalog.store(Arc::clone(&new));
        if new.list(Era::Modern) != old.list(Era::Modern) {
            self.list_changed.send_replace(());
        }
        for tool in new.withheld().iter().filter(|tool| old.withheld_as(&tool.name) != Some(tool)) {
            tracing::warn!(tool = tool.name, "withheld: {}", printable(&tool.reason.to_string()));
        }
        for tool in new.listed().iter().filter(|tool| old.tool(&tool.name).is_none()) {
            for warning in &tool.warnings {
                tracing::warn!(tool = tool.name, "{}", printable(warning));
            }
        }
    }
}
