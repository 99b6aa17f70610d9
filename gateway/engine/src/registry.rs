//! Holds the current snapshot, and builds a new one whenever the configuration, the lock or a
//! listing changes. All that takes `inputs` blocks.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_adapter::{Adapter, Connection, Delegation, UpstreamError};
use toolgate_catalog::{
    Catalog, Listing, Lock, LockError, LockFile, PinMemory, Scanner, Stamp, lint_namespace,
    pin_first,
};
use toolgate_config::{Config, Namespace};
use toolgate_core::Event;
use toolgate_store::Store;
use toolgate_wire::text::printable;

use crate::drift_log::DriftLog;
use crate::listing::{fetch_listing, interrupted, pinned_event};
use crate::snapshot::Snapshot;
use crate::supervisor::supervise;
use crate::upstream::{AllInstancesTaken, Lease, Owner, Permit, Role, Upstream, may_start};

/// Gives `None` for a namespace that is not to be started.
pub type AdapterFactory = Box<dyn Fn(&Namespace) -> Option<Box<dyn Adapter>> + Send + Sync>;

pub struct Registry {
    adapter_for: AdapterFactory,
    lock_file: LockFile,
    inputs: Mutex<Inputs>,
    snapshot: ArcSwap<Snapshot>,
    changed: watch::Sender<()>,
    store: Store,
    drift_log: DriftLog,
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
    /// The namespaces that this process has pinned since anything else changed.
    just_pinned: Vec<String>,
}

impl Registry {
    /// It serves nothing until it is [configured](Self::configure).
    pub fn open(
        config: &Arc<Config>,
        adapter_for: AdapterFactory,
        store: Store,
        stop: CancellationToken,
        tasks: TaskTracker,
    ) -> Result<Arc<Self>, LockError> {
        let lock_file = LockFile::new(&config.gateway.lock);
        let (stamp, lock, config) = (lock_file.stamp(), lock_file.read()?, Arc::clone(config));
        let memory = PinMemory::of(&config);
        memory.check_present(&lock)?;
        memory.remember(&lock)?;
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
            just_pinned: Vec::new(),
        });
        Ok(Arc::new(Self {
            adapter_for,
            lock_file,
            inputs,
            snapshot,
            changed: watch::Sender::new(()),
            store,
            drift_log: DriftLog::default(),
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
        let mut lock = match self.lock_file.read() {
            Ok(lock) => lock,
            Err(error) => {
                return tracing::error!(
                    "keeping the earlier pins: {}",
                    printable(&error.to_string())
                );
            }
        };
        for (namespace, listing) in &inputs.listings {
            listing.unmask_pins(namespace, &mut lock);
        }
        if lock == inputs.lock {
            return;
        }
        tracing::info!("gateway.lock has changed");
        let names: BTreeSet<_> =
            lock.namespaces.keys().chain(inputs.lock.namespaces.keys()).collect();
        let differing = names
            .into_iter()
            .filter(|name| lock.namespaces.get(*name) != inputs.lock.namespaces.get(*name));
        self.store.append_event(Event::now(
            "lock_changed",
            serde_json::json!({ "namespaces": Vec::from_iter(differing) }),
        ));
        // What was approved may be a newer version of a server than the one that is running.
        let is_behind = |name: &String| {
            let (before, listing) = (inputs.lock.namespaces.get(name), inputs.listings.get(name));
            let is_dropped = |item| {
                lock.namespaces.get(name).is_some_and(|pins| !pins.contains_key(item))
                    && listing.is_some_and(|l| l.items.contains_key(item))
            };
            before.is_some_and(|pins| pins.keys().any(is_dropped))
                || lock.namespaces.get(name).into_iter().flatten().any(|(tool, pin)| {
                    before.and_then(|pins| pins.get(tool)) != Some(pin)
                        && listing.is_some_and(|l| {
                            l.items.get(tool).is_none_or(|live| live.hash != pin.definition.hash)
                        })
                })
        };
        let behind: Vec<_> =
            lock.namespaces.keys().filter(|name| is_behind(name)).cloned().collect();
        remember_pins(&inputs.config, &lock);
        inputs.lock = lock;
        self.restart_unless(&mut inputs, |name| !behind.contains(name));
    }

    /// Lists an upstream's tools and publishes the snapshot that follows from them.
    pub async fn refresh(
        self: &Arc<Self>,
        upstream: &Arc<Upstream>,
        connection: &dyn Connection,
    ) -> Result<Arc<Listing>, UpstreamError> {
        let listing = Arc::new(fetch_listing(connection, &upstream.namespace).await?);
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
                    let is_pinned = inputs.lock.namespaces.contains_key(&namespace.name);
                    self.start(namespace, Role::Namespace { is_pinned }, None)
                }),
            );
        }
        let is_kept =
            |name: &String| !started.contains(name) && inputs.config.namespace(name).is_some();
        inputs.listings.retain(|name, _| is_kept(name));
        inputs.just_pinned.clear();
        self.rebuild(inputs);
        started
    }

    /// The connection that `owner` has to itself in the isolated namespace of `upstream`.
    pub fn instance(
        self: &Arc<Self>,
        upstream: &Upstream,
        owner: Owner,
        delegation: Option<&Arc<Delegation>>,
    ) -> Result<Permit, AllInstancesTaken> {
        let max = upstream.namespace.mcp().map_or(0, |mcp| mcp.max_instances);
        let start = || self.start(&upstream.namespace, Role::Instance, delegation.cloned());
        let permit = upstream.instances.occupy(owner, max, start)?;
        // The caller may have a newer token than the one that the instance was started with.
        if let (Some(own), Some(latest)) = (&permit.upstream().delegation, delegation) {
            let subject = latest.subject.lock().clone();
            *own.subject.lock() = subject;
        }
        Ok(permit)
    }

    fn start(
        self: &Arc<Self>,
        namespace: &Arc<Namespace>,
        role: Role,
        delegation: Option<Arc<Delegation>>,
    ) -> Lease {
        let mut adapter = may_start(namespace).then(|| (self.adapter_for)(namespace)).flatten();
        if let Some((adapter, to)) = adapter.as_mut().zip(delegation.clone()) {
            adapter.delegate(to);
        }
        let (upstream, stop) = (
            Arc::new(Upstream::new(Arc::clone(namespace), adapter.is_some(), role, delegation)),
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
        // One that has been replaced is only finishing its calls, and an instance speaks only for itself.
        if !inputs.upstreams.iter().any(|current| std::ptr::eq(&**current, upstream)) {
            return;
        }
        let previous = inputs.listings.insert(namespace.clone(), Arc::clone(&listing));
        if previous.as_ref() == Some(&listing) {
            return;
        }
        if let Some(why) = &listing.prompts_unlisted {
            tracing::warn!(namespace, "its prompts cannot be listed: {}", printable(why));
        }
        for warning in &listing.warnings {
            tracing::warn!(namespace, "{}", printable(warning));
        }
        if previous.is_none()
            && let Some(current) = inputs.config.namespace(namespace).cloned()
        {
            for problem in lint_namespace(&current, &Vec::from_iter(listing.tool_names()), true) {
                tracing::warn!("{problem}");
            }
            if !inputs.config.gateway.frozen
                && !inputs.lock.namespaces.contains_key(namespace)
                && let Err(error) = self.pin(&mut inputs, &current, &listing)
            {
                tracing::warn!(namespace, "its tools stay unpinned: {error}");
            }
        }
        if listing.unmask_pins(namespace, &mut inputs.lock)
            && !inputs.config.gateway.frozen
            && let Err(error) =
                self.lock_file.update(|lock| _ = listing.unmask_pins(namespace, lock))
        {
            tracing::warn!(namespace, "its pins stay masked in the file: {error}");
        }
        self.rebuild(&inputs);
    }

    fn pin(
        &self,
        inputs: &mut Inputs,
        namespace: &Namespace,
        listing: &Listing,
    ) -> Result<(), LockError> {
        let Inputs { config, listings, just_pinned, lock: known, .. } = inputs;
        let mut is_ours = false;
        let is_lost = PinMemory::of(config).lost(known)?.contains(&namespace.name);
        *known = self.lock_file.update(|lock| {
            // The file has gone while serving. The other namespaces must not lose their pins with it.
            if self.lock_file.stamp().is_none() {
                lock.clone_from(known);
            }
            if is_lost {
                return;
            }
            // What someone else has written may be an approval, which no scan overrules.
            if lock != known {
                just_pinned.clear();
            }
            let earlier = just_pinned
                .iter()
                .filter_map(|name| Some((&**config.namespace(name)?, &**listings.get(name)?)));
            is_ours = !pin_first(config, lock, &[(namespace, listing)], &Vec::from_iter(earlier))
                .is_empty();
        })?;
        if !known.namespaces.contains_key(&namespace.name) {
            return Err(LockError::PinsLost);
        }
        remember_pins(config, known);
        if let Some(pins) = known.namespaces.get(&namespace.name).filter(|_| is_ours) {
            tracing::info!(namespace = namespace.name, "pinned in gateway.lock");
            let warnings = Scanner::new(config, known).scan_pinned(namespace, listing);
            warnings.iter().for_each(|(tool, finding)| tracing::warn!(tool, "{finding}"));
            self.store.append_event(pinned_event(&namespace.name, pins, &warnings));
            just_pinned.push(namespace.name.clone());
        }
        Ok(())
    }

    /// What the scan says of the pins that are in force, each with its item's name.
    pub fn scan_warnings(&self) -> Vec<(String, String)> {
        let Inputs { config, lock, listings, .. } = &*self.inputs.lock();
        let scanner = Scanner::new(config, lock);
        let mut warnings = Vec::new();
        for (namespace, listing) in
            config.namespaces.iter().filter_map(|n| Some((n, listings.get(&n.name)?)))
        {
            warnings.extend(
                scanner
                    .scan_pinned(namespace, listing)
                    .into_iter()
                    .map(|(name, finding)| (name, finding.to_string())),
            );
            let idle = lint_namespace(namespace, &Vec::from_iter(listing.tool_names()), true);
            let about_all = idle.iter().map(ToString::to_string).chain(listing.warnings.clone());
            warnings.extend(about_all.map(|warning| (namespace.name.clone(), warning)));
        }
        warnings
    }

    fn rebuild(&self, inputs: &Inputs) {
        let (old, nothing) = (self.snapshot(), Catalog::default());
        let reusable =
            if Arc::ptr_eq(&old.config, &inputs.config) { &*old.catalog } else { &nothing };
        let catalog = Catalog::build(&inputs.config, &inputs.lock, &inputs.listings, reusable);
        self.drift_log.report(&old.catalog, &catalog, &self.store);
        self.snapshot.store(Arc::new(Snapshot::new(
            Arc::clone(&inputs.config),
            catalog,
            inputs.upstreams.clone(),
        )));
        self.changed.send_replace(());
    }
}

fn remember_pins(config: &Config, lock: &Lock) {
    if let Err(error) = PinMemory::of(config).remember(lock) {
        tracing::error!("a loss of gateway.lock would go unnoticed: {error}");
    }
}
