//! The gateway without its fronts: upstreams kept alive, the catalog kept current, and the one
//! path that every call takes. Start reading at [`Engine::call`], in `path/mod.rs`.

mod affinity;
mod breaker;
mod canary;
mod capacity;
mod drift_log;
mod explain;
mod failure;
mod instances;
mod listing;
mod path;
mod refusals;
mod registry;
mod resources;
mod retention;
mod retry_budget;
mod runs;
mod snapshot;
mod store_health;
mod supervisor;
mod suspensions;
mod task_id;
#[cfg(test)]
mod tests;
mod twins;
mod upstream;
mod watches;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

pub use affinity::Affinity;
pub use explain::{Explanation, Supposed};
use instances::{Owner, Scope};
pub use listing::{fetch_listing, pinned_event, read_offer};
pub use path::{CallRequest, Caller, Origin, Prompter, Reply, Settled};
use path::{MAX_ARTIFACT_READS, MAX_HELD_CALLS, MAX_LATE_ANSWERS, Meters};
pub use registry::AdapterFactory;
use registry::Registry;
use resources::MAX_WATCHES;
pub use resources::Watcher;
use runs::ImplicitRuns;
use serde_json::json;
pub use snapshot::Snapshot;
use suspensions::Suspensions;
pub use suspensions::{PrincipalName, SUSPENSION_DELAY};
pub use task_id::TaskId;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub use toolgate_adapter::{Answers, Asker, Progress, Relay};
use toolgate_catalog::{Endpoint, LockError, View};
use toolgate_config::Config;
use toolgate_core::{Digest, Event, Identity, Proof, Secrets};
use toolgate_store::{Store, StoreError, Target};
use toolgate_telemetry::{Exporter, Metrics, MetricsError};
pub use upstream::{Health, Status, may_start};
use webhook::Webhook;

/// How often the lock is looked at.
const UPKEEP: Duration = Duration::from_secs(1);
const UPKEEPS_PER_REPORT: u64 = 60;
const UPKEEPS_PER_SWEEP: u64 = 600;
/// A handshake waits this long for first listings. Clients give it less time than a list.
const INSTRUCTIONS_PATIENCE: Duration = Duration::from_secs(2);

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
    registry: Arc<Registry>,
    store: Store,
    secrets: Secrets,
    runs: ImplicitRuns,
    suspensions: Arc<Suspensions>,
    meters: Meters,
    refusals: refusals::Refusals,
    metrics: Metrics,
    exporter: Option<Arc<Exporter>>,
    webhook: Webhook,
    held_calls: Semaphore,
    twins: twins::Twins,
    artifact_reads: Semaphore,
    late_answers: Arc<Semaphore>,
    watches: Arc<Semaphore>,
    canaries: TaskTracker,
    call_ids: toolgate_core::CallIds,
    /// Why the files on disk are not the configuration in force.
    reload_failure: parking_lot::Mutex<Option<String>>,
    store_fault: parking_lot::Mutex<Option<String>>,
    stop_holding: CancellationToken,
    abort_calls: CancellationToken,
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Engine {
    /// Opens the lock, which blocks, and then starts all upstreams in the
    /// background.
    pub fn start(
        config: Arc<Config>,
        store: Store,
        adapter_for: AdapterFactory,
    ) -> Result<Arc<Self>, StartError> {
        let (stop, tasks) = (CancellationToken::new(), TaskTracker::new());
        let registry = Registry::open(
            &config,
            adapter_for,
            store.ledger.events(),
            stop.clone(),
            tasks.clone(),
        )?;
        let engine = Arc::new(Self {
            runs: ImplicitRuns::new(store.lookups.clone()),
            suspensions: Arc::new(Suspensions::new(store.governance.clone(), registry.announcer())),
            secrets: config.secrets.clone(),
            meters: Meters::new(),
            refusals: Default::default(),
            metrics: Metrics::new(config.gateway.telemetry.as_ref())?,
            exporter: config.gateway.telemetry.clone().and_then(Exporter::new),
            webhook: Webhook::new(tasks.clone()),
            held_calls: Semaphore::new(MAX_HELD_CALLS),
            twins: twins::Twins::default(),
            artifact_reads: Semaphore::new(MAX_ARTIFACT_READS),
            late_answers: Arc::new(Semaphore::new(MAX_LATE_ANSWERS)),
            watches: Arc::new(Semaphore::new(MAX_WATCHES)),
            canaries: TaskTracker::new(),
            call_ids: Default::default(),
            reload_failure: parking_lot::Mutex::default(),
            store_fault: parking_lot::Mutex::default(),
            stop_holding: CancellationToken::new(),
            abort_calls: CancellationToken::new(),
            registry,
            store,
            stop,
            tasks,
        });
        engine.registry.configure(config);
        if let Some(limits) = engine.store.limits.clone() {
            engine.tasks.spawn(engine.stop.clone().run_until_cancelled_owned(limits.upkeep()));
        }
        engine.tasks.spawn(engine.metrics.run(engine.stop.clone()));
        if let Some(exporter) = engine.exporter.clone() {
            engine.tasks.spawn(exporter.run(engine.stop.clone()));
        }
        engine
            .tasks
            .spawn(engine.stop.clone().run_until_cancelled_owned(Arc::clone(&engine).upkeep()));
        engine.tasks.spawn(
            engine.stop.clone().run_until_cancelled_owned(Arc::clone(&engine).watch_store()),
        );
        Ok(engine)
    }

    /// Puts `config` in force for every call that begins from now on. Blocks.
    pub fn reload(&self, config: Arc<Config>) {
        self.secrets.absorb(&config.secrets);
        let policy_hash = config.policies.policy.hash().to_owned();
        let restarted = self.registry.configure(config);
        *self.reload_failure.lock() = None;
        tracing::info!(policy_hash, restarted = restarted.join(" "), "reloaded the configuration");
        let detail = json!({ "policy_hash": policy_hash, "restarted": restarted });
        self.store.ledger.append_event(Event::now("reloaded", detail));
    }

    /// Records that the files have changed into something that cannot be used.
    pub fn refuse_reload(&self, problem: &str) {
        let problem = self.secrets.redact(problem).into_owned();
        tracing::error!(
            problem,
            "NOT RELOADED: the earlier configuration and policy stay in force"
        );
        let detail = json!({ "policy_hash": self.snapshot().config.policies.policy.hash(), "problem": problem });
        self.store.ledger.append_event(Event::now("reload_failed", detail));
        *self.reload_failure.lock() = Some(problem);
    }

    pub fn reload_failure(&self) -> Option<String> {
        self.reload_failure.lock().clone()
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// The calls whose traces could not be exported.
    pub fn dropped_traces(&self) -> u64 {
        self.exporter.as_ref().map_or(0, |exporter| exporter.dropped())
    }

    /// Takes up `gateway.lock` now, and not within a second. Blocks.
    pub fn reload_lock(&self) {
        self.registry.reload_lock();
    }

    /// Prunes the ledger every hour, while a retention is set. For a process that stays up.
    pub fn start_retention(self: &Arc<Self>) {
        self.tasks.spawn(
            self.stop.clone().run_until_cancelled_owned(retention::enforce(Arc::clone(self))),
        );
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.registry.snapshot()
    }

    /// The tools that `principal` can see now.
    pub async fn view(
        &self,
        principal: &Identity,
        endpoint: &Endpoint,
    ) -> Result<Arc<View>, StoreError> {
        let suspensions = self.suspensions.seen_by(principal).await?;
        Ok(self.snapshot().view(principal, endpoint, &suspensions))
    }

    /// False once it is suspended, or its credential is revoked.
    pub async fn admits(&self, principal: &Identity) -> Result<bool, StoreError> {
        let is_stopped = self
            .suspensions
            .seen_by(principal)
            .await?
            .iter()
            .any(|stop| stop.target == Target::Principal && stop.name == principal.name);
        Ok(!is_stopped && self.snapshot().config.gateway.principals.resolve(principal).is_some())
    }

    pub async fn is_revoked(&self, key: &Digest) -> Result<bool, StoreError> {
        self.suspensions.is_revoked(key).await
    }

    /// Whether the credential that `principal` came with is known to be good no longer.
    pub async fn has_lost_credential(&self, principal: &Identity) -> bool {
        let is_revoked = match &principal.proof {
            Proof::Key(key) => matches!(self.is_revoked(key).await, Ok(true)),
            _ => false,
        };
        is_revoked || self.snapshot().config.gateway.principals.resolve(principal).is_none()
    }

    /// What the upstreams that `principal` can use have to say to its model.
    pub async fn instructions(&self, principal: &Identity, endpoint: &Endpoint) -> Option<String> {
        let _ = timeout(INSTRUCTIONS_PATIENCE, self.first_listings()).await;
        let (suspensions, snapshot) =
            (self.suspensions.seen_by(principal).await.ok()?, self.snapshot());
        snapshot.instructions(&snapshot.view(principal, endpoint, &suspensions), endpoint)
    }

    /// Each with the name of its tool or namespace. Blocks.
    pub fn scan_warnings(&self) -> Vec<(String, String)> {
        self.registry.scan_warnings()
    }

    /// Waits for the namespaces whose tools the lock cannot supply. Some clients list only once.
    pub async fn first_listings(&self) {
        self.abort_calls.run_until_cancelled(self.snapshot().first_attempts(false)).await;
    }

    /// Starts the lazy upstreams too, and waits until each has been heard from, or has taken too long.
    pub async fn first_attempts(&self) {
        self.snapshot().first_attempts(true).await;
    }

    /// Changes whenever a caller's view may have.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.registry.announcer().subscribe()
    }

    pub fn statuses(&self) -> Vec<Status> {
        self.snapshot().upstreams.iter().map(|upstream| upstream.status(&self.secrets)).collect()
    }

    /// Stops what isolated namespaces run for this session.
    pub fn end_session(&self, principal: &str, session: String) {
        let owner = Owner { principal: principal.to_owned(), scope: Scope::Session(session) };
        self.snapshot().upstreams.iter().for_each(|upstream| upstream.instances.release(&owner));
    }

    /// Calls that wait for approval answer now, and their requests stay open.
    pub fn stop_holding(&self) {
        self.stop_holding.cancel();
    }

    /// Ends every running call now. Each is still settled, and its caller answered.
    pub fn abort_calls(&self) {
        self.abort_calls.cancel();
    }

    /// Flushes the ledger and stops the upstreams. No call may be running.
    pub async fn close(self: Arc<Self>) -> Result<(), StoreError> {
        self.stop_holding();
        self.canaries.close();
        self.canaries.wait().await;
        self.report_refusals();
        if let Err(error) = self.store.governance.sync().await {
            tracing::warn!("the latest changes are not synced: {error}");
        }
        self.stop.cancel();
        self.tasks.close();
        let tasks = self.tasks.clone();
        let close_store = move || {
            let flushed = self.store.ledger.close();
            self.store.mark_lost_folder().and(flushed)
        };
        let flushed = tokio::task::spawn_blocking(close_store).await;
        tasks.wait().await;
        flushed.unwrap_or(Err(StoreError::Closed))
    }

    fn report_refusals(&self) {
        self.refusals.report().into_iter().for_each(|event| self.store.ledger.append_event(event));
    }

    /// Notices what other processes have done. A failure here is met again, and reported, by a call.
    async fn upkeep(self: Arc<Self>) {
        for round in 0.. {
            sleep(UPKEEP).await;
            let registry = Arc::clone(&self.registry);
            let _ = tokio::task::spawn_blocking(move || registry.reload_lock()).await;
            if round % UPKEEPS_PER_REPORT == 0 {
                self.report_refusals();
            }
            if round % UPKEEPS_PER_SWEEP == 10 {
                let _ = self.store.governance.sweep().await;
                let _ = self.store.artifacts.sweep().await;
                if let Some(replicas) = &self.store.replicas {
                    let _ = replicas.sweep().await;
                }
            }
        }
    }
}
