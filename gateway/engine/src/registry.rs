//! Holds the current snapshot, and builds a new one whenever the configuration, the lock or a
//! listing changes. All that takes `inputs` blocks.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_adapter::{Adapter, Connection, Event, UpstreamError};
use toolgate_catalog::{Catalog, Listing, Lock, LockError, LockFile, Stamp};
use toolgate_config::{Config, Namespace, Secrets};
use toolgate_wire::text::printable;

use crate::Snapshot;
use crate::supervisor::supervise;
use crate::upstream::{Lease, Upstream, may_start};

const MAX_LISTINGS_IN_A_ROW: usize = 3;

/// Gives `None` for a namespace that is not to be started.
pub type AdapterFactory = Box<dyn Fn(&Namespace) -> Option<Box<dyn Adapter>> + Send + Sync>;

pub struct Registry {
    adapter_for: AdapterFactory,
    lock_file: LockFile,
    inputs: Mutex<Inputs>,
    snapshot: ArcSwap<Snapshot>,
    changed: watch::Sender<()>,
    stop: CancellationToken,
    tasks: TaskTracker,
}

struct Inputs {
    config: Arc<Config>,
    upstreams: Vec<Lease>,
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
    /// It serves nothing until it is [configured](Self::configure).
    pub fn open(
        config: &Arc<Config>,
        adapter_for: AdapterFactory,
        stop: CancellationToken,
        tasks: TaskTracker,
    ) -> Result<Arc<Self>, LockError> {
        let lock_file = LockFile::new(&config.gateway.lock);
        let (stamp, lock, config) = (lock_file.stamp(), lock_file.read()?, Arc::clone(config));
        let snapshot = ArcSwap::from_pointee(Snapshot::new(
            Arc::clone(&config),
            Catalog::default(),
            Vec::new(),
        ));
        let inputs = Mutex::new(Inputs {
            config,
            upstreams: Vec::new(),
            lock,
            stamp,
            listings: HashMap::new(),
        });
        Ok(Arc::new(Self {
            adapter_for,
            lock_file,
            inputs,
            snapshot,
            changed: watch::Sender::new(()),
            stop,
            tasks,
        }))
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    pub fn announcer(&self) -> watch::Sender<()> {
        self.changed.clone()
    }

    /// Returns the namespaces that were started for it. The others keep their upstreams.
    pub fn configure(self: &Arc<Self>, config: Arc<Config>) -> Vec<String> {
        let mut inputs = self.inputs.lock();
        inputs.config = config;
        self.restart_unless(&mut inputs, |_| true)
    }

    /// Picks up pins that another process has added or approved.
    pub fn reload_lock(self: &Arc<Self>) {
        let mut inputs = self.inputs.lock();
        let stamp = self.lock_file.stamp();
        // Editors and git remove a file for a moment as they replace it.
        if stamp.is_none() || stamp == inputs.stamp {
            return;
        }
        inputs.stamp = stamp;
        let lock = match self.lock_file.read() {
            Ok(lock) if lock == inputs.lock => return,
            Ok(lock) => lock,
            Err(error) => {
                return tracing::error!(
                    "keeping the earlier pins: {}",
                    printable(&error.to_string())
                );
            }
        };
        tracing::info!("gateway.lock has changed");
        // What was approved may be a newer version of a server than the one that is running.
        let is_behind = |name: &String| {
            let (before, listing) = (inputs.lock.namespaces.get(name), inputs.listings.get(name));
            lock.namespaces.get(name).into_iter().flatten().any(|(tool, pin)| {
                before.and_then(|pins| pins.get(tool)) != Some(pin)
                    && listing.is_some_and(|l| {
                        l.tools.get(tool).is_none_or(|live| live.hash != pin.definition.hash)
                    })
            })
        };
        let behind: Vec<_> =
            lock.namespaces.keys().filter(|name| is_behind(name)).cloned().collect();
        inputs.lock = lock;
        self.restart_unless(&mut inputs, |name| !behind.contains(name));
    }

    /// Lists an upstream's tools and publishes the snapshot that follows from them.
    pub async fn refresh(
        self: &Arc<Self>,
        upstream: &Arc<Upstream>,
        connection: &dyn Connection,
    ) -> Result<Arc<Listing>, UpstreamError> {
        let listing = Arc::new(fetch_listing(connection, &upstream.namespace.secrets).await?);
        let (registry, upstream, published) =
            (Arc::clone(self), Arc::clone(upstream), Arc::clone(&listing));
        spawn_blocking(move || registry.publish(&upstream, published))
            .await
            .map_err(interrupted)?;
        Ok(listing)
    }

    /// An upstream that is let go of here stops once its last call has ended.
    fn restart_unless(
        self: &Arc<Self>,
        inputs: &mut Inputs,
        may_stay: impl Fn(&String) -> bool,
    ) -> Vec<String> {
        let (running, mut started) = (std::mem::take(&mut inputs.upstreams), Vec::new());
        for namespace in &inputs.config.namespaces {
            let same = running.iter().find(|upstream| upstream.namespace.starts_like(namespace));
            inputs.upstreams.push(
                same.filter(|_| may_stay(&namespace.name)).cloned().unwrap_or_else(|| {
                    started.push(namespace.name.clone());
                    self.start(namespace)
                }),
            );
        }
        let is_kept = |name: &String| {
            !started.contains(name) && inputs.config.namespaces.iter().any(|n| n.name == *name)
        };
        inputs.listings.retain(|name, _| is_kept(name));
        self.rebuild(inputs);
        started
    }

    fn start(self: &Arc<Self>, namespace: &Arc<Namespace>) -> Lease {
        let adapter = may_start(namespace).then(|| (self.adapter_for)(namespace)).flatten();
        let (upstream, stop) = (
            Arc::new(Upstream::new(Arc::clone(namespace), adapter.is_some())),
            self.stop.child_token(),
        );
        if let Some(adapter) = adapter {
            self.tasks.spawn(supervise(
                Arc::clone(&upstream),
                adapter,
                Arc::clone(self),
                stop.clone(),
            ));
        }
        Lease::new(upstream, stop)
    }

    fn publish(&self, upstream: &Upstream, listing: Arc<Listing>) {
        let (mut inputs, namespace) = (self.inputs.lock(), &upstream.namespace.name);
        // One that has been replaced is only finishing its calls.
        if !inputs.upstreams.iter().any(|current| std::ptr::eq(&**current, upstream)) {
            return;
        }
        let may_pin = !inputs.listings.contains_key(namespace) && !inputs.config.gateway.frozen;
        if may_pin && !inputs.lock.namespaces.contains_key(namespace) {
            let mut is_ours = false;
            match self.lock_file.update(|lock| is_ours = lock.pin_first(namespace, &listing)) {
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
        inputs.listings.insert(namespace.clone(), listing);
        self.rebuild(&inputs);
    }

    fn rebuild(&self, inputs: &Inputs) {
        let (old, nothing) = (self.snapshot(), Catalog::default());
        let reusable =
            if Arc::ptr_eq(&old.config, &inputs.config) { &old.catalog } else { &nothing };
        let catalog = Catalog::build(&inputs.config, &inputs.lock, &inputs.listings, reusable);
        for tool in catalog
            .withheld()
            .iter()
            .filter(|tool| old.catalog.withheld_as(&tool.name) != Some(tool))
        {
            tracing::warn!(tool = tool.name, "withheld: {}", printable(&tool.reason.to_string()));
        }
        for tool in catalog.listed().iter().filter(|tool| old.catalog.tool(&tool.name).is_none()) {
            for warning in &tool.warnings {
                tracing::warn!(tool = tool.name, "{}", printable(warning));
            }
        }
        self.snapshot.store(Arc::new(Snapshot::new(
            Arc::clone(&inputs.config),
            catalog,
            inputs.upstreams.clone(),
        )));
        self.changed.send_replace(());
    }
}
