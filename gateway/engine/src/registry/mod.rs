//! Holds the current snapshot, and builds a new one when the configuration, the lock or a listing
//! changes.
//!
//! Those three are the [`Inputs`]. They change under one mutex, and each change ends by swapping a
//! whole new [`Snapshot`] in, so a call never sees half of one and never takes the mutex. Building
//! a catalog and writing the lock are slow, so every method that takes the mutex blocks.

mod checked;
mod drift_log;
mod pins;
mod publishing;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
pub use checked::CheckedListing;
use drift_log::DriftLog;
use parking_lot::Mutex;
pub use pins::remember_pins;
use publishing::Publication;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_adapter::{Adapter, Connection, Delegation, UpstreamError};
use toolgate_catalog::{Catalog, Listing, Lock, LockError, LockFile, PinMemory, Scanner};
use toolgate_config::{Config, Namespace};
use toolgate_core::Holder;
use toolgate_oauth::Accounts;
use toolgate_store::Store;

use crate::listing::fetch_listing_of;
use crate::snapshot::Snapshot;
use crate::supervisor::supervise;
use crate::upstream::{AllInstancesTaken, Lease, Owner, Permit, Upstream, UpstreamRole, may_start};

/// Gives `None` for a namespace that is not to be started.
pub type AdapterFactory =
    Box<dyn Fn(&Namespace, &Accounts) -> Option<Box<dyn Adapter>> + Send + Sync>;

pub struct Registry {
    /// `None` if no upstream is ever started.
    adapter_for: Option<AdapterFactory>,
    pub accounts: Accounts,
    lock_path: PathBuf,
    inputs: Mutex<Inputs>,
    /// `None` while no task is publishing. Each has a supervisor waiting, which bounds them.
    unpublished: Mutex<Option<Vec<Publication>>>,
    snapshot: ArcSwap<Snapshot>,
    changed: watch::Sender<()>,
    store: Store,
    drift_log: DriftLog,
    stop: CancellationToken,
    tasks: TaskTracker,
}

/// What a snapshot is built from.
struct Inputs {
    config: Arc<Config>,
    upstreams: Vec<Lease>,
    lock: Lock,
    /// A listing is kept while its upstream is down, so that what had drifted stays withheld.
    listings: HashMap<String, Arc<Listing>>,
    /// The listing of each connection, those of instances too.
    in_use: Vec<Weak<CheckedListing>>,
    /// The namespaces that this process has pinned since anything else changed.
    just_pinned: Vec<String>,
}

impl Inputs {
    fn scanner(&self) -> Scanner<'_> {
        let listings = self.listings.iter().map(|(name, listing)| (name.as_str(), &**listing));
        Scanner::new(&self.config, &self.lock).beside(listings)
    }
}

impl Registry {
    /// Fails if the lock has lost pins that it had.
    pub fn read_lock(config: &Config) -> Result<Lock, LockError> {
        let lock = LockFile::new(&config.gateway.lock).read()?;
        let memory = PinMemory::of(config);
        memory.check_present(&lock)?;
        memory.remember(&lock)?;
        Ok(lock)
    }

    /// The registry serves nothing until it is [configured](Self::configure).
    pub fn new(
        config: &Arc<Config>,
        lock: Lock,
        adapter_for: Option<AdapterFactory>,
        store: Store,
        stop: CancellationToken,
        tasks: TaskTracker,
    ) -> Arc<Self> {
        let empty = Snapshot::new(Arc::clone(config), Catalog::default(), Vec::new());
        let inputs = Inputs {
            config: Arc::clone(config),
            upstreams: Vec::new(),
            lock,
            listings: HashMap::new(),
            in_use: Vec::new(),
            just_pinned: Vec::new(),
        };
        Arc::new(Self {
            adapter_for,
            accounts: Accounts::new(store.clone(), &config.gateway),
            lock_path: config.gateway.lock.clone(),
            inputs: Mutex::new(inputs),
            unpublished: Mutex::default(),
            snapshot: ArcSwap::from_pointee(empty),
            changed: watch::Sender::new(()),
            store,
            drift_log: DriftLog::default(),
            stop,
            tasks,
        })
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    pub fn is_observer(&self) -> bool {
        self.adapter_for.is_none()
    }

    /// The channel on which clients' lists are told to be out of date.
    pub fn announcer(&self) -> watch::Sender<()> {
        self.changed.clone()
    }

    /// Returns the namespaces that were started for `config`. The others keep their upstreams.
    pub fn configure(self: &Arc<Self>, config: Arc<Config>) -> Vec<String> {
        let mut inputs = self.inputs.lock();
        inputs.config = config;
        self.reconcile(&mut inputs, &[])
    }

    /// Lists an upstream's tools and publishes the snapshot that follows from them. `previous` is
    /// the last listing on the same connection.
    pub async fn refresh(
        self: &Arc<Self>,
        upstream: &Arc<Upstream>,
        connection: &dyn Connection,
        previous: Option<Arc<CheckedListing>>,
    ) -> Result<Arc<CheckedListing>, UpstreamError> {
        let owner = upstream.delegation.as_deref();
        let listing = Arc::new(fetch_listing_of(owner, connection, &upstream.namespace).await?);
        let checked = CheckedListing::new(&upstream.namespace.name, listing, previous.as_deref());
        let checked = Arc::new(checked);
        self.publish(upstream, &checked, previous).await?;
        Ok(checked)
    }

    /// The connection that `owner` has to itself in the isolated namespace of `upstream`.
    pub fn instance(
        self: &Arc<Self>,
        upstream: &Upstream,
        owner: Owner,
        holder: &Holder,
        delegation: Option<&Arc<Delegation>>,
    ) -> Result<Permit, AllInstancesTaken> {
        let max = upstream.namespace.mcp().map_or(0, |mcp| mcp.max_instances);
        let start = || self.start(&upstream.namespace, UpstreamRole::Instance, delegation.cloned());
        upstream.instances.occupy(owner, holder, delegation.map(Arc::as_ref), max, start)
    }

    /// Gives each configured namespace an upstream, and returns the names of those that got a new
    /// one. A running upstream stays, unless its settings have changed or it is in `to_restart`.
    /// One that is let go of stops once its last call has ended.
    fn reconcile(self: &Arc<Self>, inputs: &mut Inputs, to_restart: &[String]) -> Vec<String> {
        let running = std::mem::take(&mut inputs.upstreams);
        let running = running.iter().map(|upstream| (&upstream.namespace.name, upstream));
        let running = HashMap::<_, _>::from_iter(running);
        let mut started = Vec::new();
        for namespace in &inputs.config.namespaces {
            let same = running.get(&namespace.name).copied();
            let same = same.filter(|upstream| upstream.namespace.starts_like(namespace));
            let upstream = match same {
                Some(upstream) if !to_restart.contains(&namespace.name) => upstream.clone(),
                _ => {
                    started.push(namespace.name.clone());
                    let is_pinned = inputs.lock.namespaces.contains_key(&namespace.name);
                    self.start(namespace, UpstreamRole::Namespace { is_pinned }, None)
                }
            };
            inputs.upstreams.push(upstream);
        }
        let config = &inputs.config;
        inputs
            .listings
            .retain(|name, _| !started.contains(name) && config.namespace(name).is_some());
        inputs.just_pinned.clear();
        self.swap_in(inputs, self.build_catalog(inputs));
        started
    }

    fn start(
        self: &Arc<Self>,
        namespace: &Arc<Namespace>,
        role: UpstreamRole,
        delegation: Option<Arc<Delegation>>,
    ) -> Lease {
        let adapter_for = self.adapter_for.as_ref().filter(|_| may_start(namespace));
        let mut adapter = adapter_for.and_then(|make| make(namespace, &self.accounts));
        if let (Some(adapter), Some(delegation)) = (&mut adapter, &delegation) {
            adapter.delegate(Arc::clone(delegation));
        }
        let is_supervised = adapter.is_some();
        let upstream = Upstream::new(Arc::clone(namespace), is_supervised, role, delegation);
        let upstream = Arc::new(upstream);
        let stop = self.stop.child_token();
        if let Some(adapter) = adapter {
            let registry = Arc::clone(self);
            self.tasks.spawn(supervise(Arc::clone(&upstream), adapter, registry, stop.clone()));
        }
        Lease::new(upstream, stop)
    }

    fn build_catalog(&self, inputs: &Inputs) -> Catalog {
        let old = self.snapshot();
        // Compiled tools hold their rules, so they can be reused only under the same configuration.
        let nothing = Catalog::default();
        let is_same_config = Arc::ptr_eq(&old.config, &inputs.config);
        let reusable = if is_same_config { &*old.catalog } else { &nothing };
        Catalog::build(&inputs.config, &inputs.lock, &inputs.listings, reusable)
    }

    fn swap_in(&self, inputs: &Inputs, catalog: Catalog) {
        // What an observer knows, the process that saw it has recorded.
        if !self.is_observer() {
            self.drift_log.report(&self.snapshot().catalog, &catalog, &self.store);
        }
        let scanner = inputs.scanner();
        for checked in inputs.in_use.iter().filter_map(Weak::upgrade) {
            checked.check(&inputs.config, &scanner);
        }

        let new = Snapshot::new(Arc::clone(&inputs.config), catalog, inputs.upstreams.clone());
        self.snapshot.store(Arc::new(new));
        self.changed.send_replace(());
    }
}
