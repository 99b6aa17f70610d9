//! The engine's state, and its life from start to close.
//!
//! It stops in three steps, each a token. `stop_holding` ends the waits for people, `abort_calls`
//! ends the calls that are still running, and `stop` ends the upstreams and all background tasks.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_catalog::{Lock, LockError, LockFile};
use toolgate_config::{Config, Namespace};
use toolgate_core::{CallIds, Event, Holder, Identity, Pool, Secrets, memory};
use toolgate_store::{Store, StoreError};
use toolgate_telemetry::{Exporter, Metrics, MetricsError};

use crate::checks::CheckClient;
use crate::desktop::Desktop;
use crate::in_flight::InFlight;
use crate::meters::Meters;
use crate::notifications::Notifier;
use crate::ongoing::OngoingCalls;
use crate::refusals::Refusals;
use crate::registry::{AdapterFactory, Registry};
use crate::runs::ImplicitRuns;
use crate::snapshot::Snapshot;
use crate::suspensions::Suspensions;
use crate::upstream::{Lease, Status};

/// Calls that wait for approval. Any further one is answered at once.
const MAX_HELD_CALLS: usize = 256;
/// Each holds a whole result before its size is known, and so before that is counted.
const MAX_ARTIFACT_READS: usize = 2;
/// Writes that were given up on, and whose answers are still listened for.
const MAX_LATE_ANSWERS: usize = 1024;
/// Subscriptions to resources.
const MAX_WATCHES: usize = 16_384;

const REPORT_INTERVAL: Duration = Duration::from_secs(60);
const FIRST_SWEEP: Duration = Duration::from_secs(10);
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Metrics(#[from] MetricsError),
}

pub struct Engine {
    pub(crate) registry: Arc<Registry>,
    /// Stands where the upstream would, in calls of a client's own tools.
    pub(crate) client_upstream: Option<Lease>,
    pub(crate) store: Store,
    pub(crate) secrets: Secrets,
    /// The MCP listener's own URL, if it has an address that a browser can use.
    pub(crate) own_address: OnceLock<String>,
    has_started: OnceLock<()>,

    // This process's own state about calls.
    pub(crate) call_ids: CallIds,
    pub(crate) runs: ImplicitRuns,
    pub(crate) suspensions: Arc<Suspensions>,
    pub(crate) meters: Meters,
    pub(crate) in_flight: InFlight,
    pub(crate) ongoing: OngoingCalls,
    pub(crate) refusals: Refusals,
    pub(crate) checks: Arc<CheckClient>,

    // Bounds on what waits.
    pub(crate) held_calls: Pool,
    pub(crate) artifact_reads: Pool,
    pub(crate) late_answers: Pool,
    pub(crate) watches: Pool,

    // What it tells the outside.
    pub(crate) metrics: Metrics,
    pub(crate) exporter: Option<Arc<Exporter>>,
    notifier: Notifier,
    pub(crate) desktop: Desktop,
    /// Why the files on disk are not the configuration in force.
    reload_failure: Mutex<Option<String>>,
    /// Why the store failed, until it has passed an examination.
    pub(crate) store_fault: Mutex<Option<String>>,

    pub(crate) stop_holding: CancellationToken,
    pub(crate) abort_calls: CancellationToken,
    stop: CancellationToken,
    pub(crate) canaries: TaskTracker,
    tasks: TaskTracker,
}

impl Engine {
    /// Opens the lock, which blocks, and then starts all upstreams in the background.
    pub fn start(
        config: Arc<Config>,
        store: Store,
        adapter_for: AdapterFactory,
    ) -> Result<Arc<Self>, StartError> {
        let lock = Registry::read_lock(&config)?;
        let engine = Self::start_on(config, store, lock, Some(adapter_for))?;
        engine.spawn_until_stopped(Arc::clone(&engine.registry).watch_lock());
        Ok(engine)
    }

    /// An engine for [hooks](Self::hook) alone. It starts no upstream and reads no lock, so nothing
    /// that is wrong with those keeps an agent from its own tools.
    pub fn start_for_hooks(config: Arc<Config>, store: Store) -> Result<Arc<Self>, StartError> {
        Self::start_on(config, store, Lock::default(), None)
    }

    /// An engine that only looks on. It starts no upstream, and takes each to list what it was
    /// [last seen](Self::take_up_sightings) to. Opens the lock, which blocks.
    pub fn start_as_observer(config: Arc<Config>, store: Store) -> Result<Arc<Self>, StartError> {
        let lock = LockFile::new(&config.gateway.lock).read()?;
        let engine = Self::start_on(config, store, lock, None)?;
        engine.spawn_until_stopped(Arc::clone(&engine.registry).watch_lock());
        Ok(engine)
    }

    /// Whether it starts no upstream, so that only other processes know how those are doing.
    pub fn is_observer(&self) -> bool {
        self.registry.is_observer()
    }

    /// Has an observer take up the changes that other processes have seen. `removed` has, by
    /// namespace, the pinned items that they have found gone. Blocks.
    pub fn take_up_sightings(
        &self,
        removed: &HashMap<String, Vec<String>>,
    ) -> Result<(), LockError> {
        self.registry.take_up_sightings(removed)
    }

    fn start_on(
        config: Arc<Config>,
        store: Store,
        lock: Lock,
        adapter_for: Option<AdapterFactory>,
    ) -> Result<Arc<Self>, StartError> {
        memory::allowance().resize(config.gateway.limits.memory_bytes);
        let stop = CancellationToken::new();
        let tasks = TaskTracker::new();
        let registry =
            Registry::new(&config, lock, adapter_for, store.clone(), stop.clone(), tasks.clone());
        let engine = Arc::new(Self {
            secrets: config.secrets.clone(),
            own_address: OnceLock::new(),
            has_started: OnceLock::new(),
            client_upstream: Namespace::of_client(&config.gateway).map(Lease::never_started),
            call_ids: CallIds::default(),
            runs: ImplicitRuns::new(store.clone()),
            suspensions: Arc::new(Suspensions::new(store.clone(), registry.announcer())),
            meters: Meters::new(),
            in_flight: InFlight::default(),
            ongoing: OngoingCalls::new(),
            refusals: Refusals::default(),
            checks: Arc::default(),
            held_calls: Pool::new(MAX_HELD_CALLS),
            artifact_reads: Pool::new(MAX_ARTIFACT_READS),
            late_answers: Pool::new(MAX_LATE_ANSWERS),
            watches: Pool::new(MAX_WATCHES),
            metrics: Metrics::new(config.gateway.telemetry.as_ref())?,
            exporter: config.gateway.telemetry.clone().and_then(Exporter::new),
            notifier: Notifier::start(&store, &config),
            desktop: Desktop::new(tasks.clone()),
            reload_failure: Mutex::default(),
            store_fault: Mutex::default(),
            stop_holding: CancellationToken::new(),
            abort_calls: CancellationToken::new(),
            canaries: TaskTracker::new(),
            registry,
            store,
            stop,
            tasks,
        });
        engine.registry.configure(config);
        engine.start_background_tasks();
        Ok(engine)
    }

    fn start_background_tasks(self: &Arc<Self>) {
        if let Some(limits) = self.store.shared_limits() {
            self.spawn_until_stopped(limits.clone().upkeep());
        }
        self.tasks.spawn(self.metrics.run(self.stop.clone()));
        if let Some(exporter) = self.exporter.clone() {
            self.tasks.spawn(exporter.run(self.stop.clone()));
        }
        self.spawn_until_stopped(Arc::clone(self).watch_store());
        self.spawn_until_stopped(Arc::clone(self).keep_reporting_refusals());
        self.spawn_until_stopped(Arc::clone(self).keep_publishing_ongoing());
        self.spawn_until_stopped(keep_sweeping(self.store.clone()));
        self.spawn_until_stopped(Arc::clone(self).keep_sweeping_files());
    }

    /// Runs `task` in the background. It is dropped when the engine closes.
    pub(crate) fn spawn_until_stopped(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    /// Puts `config` in force for every call that begins from now on. Blocks.
    pub fn reload(&self, config: Arc<Config>) {
        self.secrets.absorb(&config.secrets);
        self.notifier.reload(&config);
        let policy_hash = config.policies.policy.hash().to_owned();
        let restarted = self.registry.configure(config);
        *self.reload_failure.lock() = None;
        tracing::info!(policy_hash, restarted = restarted.join(" "), "reloaded the configuration");
        let detail = json!({ "policy_hash": policy_hash, "restarted": restarted });
        self.store.append_event(Event::now("reloaded", detail));
    }

    /// Records that the files have changed into something that cannot be used.
    pub fn refuse_reload(&self, problem: &str) {
        let problem = self.secrets.redact(problem).into_owned();
        tracing::error!(
            problem,
            "NOT RELOADED: the earlier configuration and policy stay in force"
        );
        let policy_hash = self.snapshot().config.policies.policy.hash().to_owned();
        let detail = json!({ "policy_hash": policy_hash, "problem": problem });
        self.store.append_event(Event::now("reload_failed", detail));
        *self.reload_failure.lock() = Some(problem);
    }

    pub fn reload_failure(&self) -> Option<String> {
        self.reload_failure.lock().clone()
    }

    /// Takes up `gateway.lock` now, and not within a second. Blocks.
    pub fn reload_lock(&self) {
        self.registry.reload_lock();
    }

    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// The number of calls whose traces could not be exported.
    pub fn dropped_traces(&self) -> u64 {
        self.exporter.as_ref().map_or(0, |exporter| exporter.dropped())
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.registry.snapshot()
    }

    /// Whose share of the gateway's pools `caller` takes from.
    pub fn pool_holder(&self, caller: &Identity) -> Holder {
        self.snapshot().config.gateway.principals.pool_holder(caller)
    }

    /// The scan's warnings, each after the name of its tool or namespace. Blocks.
    pub fn scan_warnings(&self) -> Vec<(String, String)> {
        self.registry.scan_warnings()
    }

    /// Whether lists would wait or, just after the start, calls would. A reload that restarts a
    /// pinned upstream does not count, as the other namespaces go on working.
    pub fn is_starting(&self) -> bool {
        let snapshot = self.snapshot();
        if self.has_started.get().is_none() && snapshot.has_upstreams_starting() {
            return true;
        }
        self.has_started.get_or_init(|| ());
        snapshot.is_starting()
    }

    /// Waits for the namespaces whose tools the lock cannot supply. Some clients list only once.
    pub async fn first_listings(&self) {
        self.abort_calls.run_until_cancelled(self.snapshot().first_attempts(false)).await;
    }

    /// Starts the lazy upstreams too, and waits until each has been heard from or has timed out.
    pub async fn first_attempts(&self) {
        self.snapshot().first_attempts(true).await;
    }

    /// Changes whenever a caller's view may have.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.registry.announcer().subscribe()
    }

    pub fn statuses(&self) -> Vec<Status> {
        let snapshot = self.snapshot();
        let status = |upstream: &Lease| {
            upstream.status(&self.secrets, snapshot.catalog.is_pinned(&upstream.namespace.name))
        };
        snapshot.upstreams.iter().map(status).collect()
    }

    /// Calls that wait for approval answer now, and their requests stay open.
    pub fn stop_holding(&self) {
        self.stop_holding.cancel();
    }

    /// Ends every running call now. Each is still settled, and its caller answered.
    pub fn abort_calls(&self) {
        self.abort_calls.cancel();
    }

    /// Closes the store and stops the upstreams. No call may be running.
    pub async fn close(self: Arc<Self>) -> Result<(), StoreError> {
        self.stop_holding();
        self.canaries.close();
        self.canaries.wait().await;
        self.accounts().finish_refreshes().await;
        self.report_refusals();
        self.ongoing.publish(&self.store).await;
        self.notifier.close().await;
        self.stop.cancel();
        self.tasks.close();
        let flushed = self.store.close().await;
        self.tasks.wait().await;
        flushed
    }

    fn report_refusals(&self) {
        for event in self.refusals.report() {
            self.store.append_event(event);
        }
    }

    async fn keep_reporting_refusals(self: Arc<Self>) {
        loop {
            sleep(REPORT_INTERVAL).await;
            self.report_refusals();
        }
    }
}

async fn keep_sweeping(store: Store) {
    sleep(FIRST_SWEEP).await;
    loop {
        // What has expired counts as absent anyway, and a failing store is reported by its watch.
        if let Err(error) = store.sweep().await {
            tracing::debug!("what has expired cannot be removed yet: {error}");
        }
        sleep(SWEEP_INTERVAL).await;
    }
}
