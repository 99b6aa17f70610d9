//! What is running, down, withheld, waiting or stopped. It starts no upstream: each serving gateway
//! reports on its own.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use futures_util::TryStreamExt;
use serde::Serialize;
use tokio::time::{Instant, sleep};
use toolgate_catalog::{Drift, LockError};
use toolgate_config::{Config, Namespace, UpstreamSource};
use toolgate_core::cpu_heavy;
use toolgate_engine::{Engine, Health};
use toolgate_policy::Trust;
use toolgate_store::{
    PRESENCE_RENEWAL, Presence, PresenceFile, ServedNamespace, Store, StoreError, Suspension,
    WithheldItem,
};

use crate::{approvals, suspensions};

/// The state of a namespace that no gateway serves.
pub const NOT_RUNNING: &str = "not running";
/// Of a namespace's states in several gateways, the first of these is shown.
const WORST_FIRST: [Health; 4] = [Health::Down, Health::Starting, Health::Up, Health::Idle];
const REPORT_INTERVAL: Duration = Duration::from_millis(500);
const OBSERVE_INTERVAL: Duration = Duration::from_secs(1);
const MAX_REQUESTS: usize = 100;

pub struct DeploymentStatus {
    pub gateways: Vec<Presence>,
    /// Every namespace of the configuration.
    pub namespaces: Vec<ServedNamespace>,
    /// The first of the open requests for approval.
    pub requests: Vec<OpenRequest>,
    /// The number of uncertain calls that nobody has resolved.
    pub uncertain: i64,
    pub suspensions: Vec<Suspension>,
}

#[derive(Serialize)]
pub struct OpenRequest {
    pub id: String,
    pub tool: String,
}

pub async fn status(config: &Config, store: &Store) -> Result<DeploymentStatus, StoreError> {
    let gateways = store.serving().await?;
    let namespaces = config.namespaces.iter().map(|namespace| summarize(namespace, &gateways));
    let mut requests = Vec::new();
    let mut open = approvals::list(store, false);
    while requests.len() < MAX_REQUESTS
        && let Some(listed) = open.try_next().await?
    {
        requests.push(OpenRequest { id: listed.approval.id, tool: listed.approval.ask.tool });
    }
    drop(open);
    Ok(DeploymentStatus {
        namespaces: namespaces.collect(),
        gateways,
        requests,
        uncertain: store.reader().count_uncertain(None).await?,
        suspensions: suspensions::list(store).await?,
    })
}

/// How each namespace is doing: in `engine`, or in the gateways that are serving if it only looks on.
pub async fn health(engine: &Engine, store: &Store) -> Result<Vec<ServedNamespace>, StoreError> {
    if !engine.is_observer() {
        return Ok(served_namespaces(engine, |_| true));
    }
    let gateways = store.serving_anywhere().await?;
    let config = &engine.snapshot().config;
    Ok(config.namespaces.iter().map(|namespace| summarize(namespace, &gateways)).collect())
}

#[derive(Debug, thiserror::Error)]
pub enum ObserveError {
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Brings the catalog of an observer up to what the gateways have seen their upstreams list.
pub async fn observe(engine: &Engine, store: &Store) -> Result<(), ObserveError> {
    let mut removed = HashMap::<_, Vec<_>>::new();
    for gateway in store.serving_anywhere().await? {
        for namespace in gateway.namespaces {
            removed.entry(namespace.name).or_default().extend(namespace.removed);
        }
    }
    Ok(cpu_heavy(|| engine.take_up_sightings(&removed))?)
}

/// Goes on [observing](observe). It never returns.
pub async fn keep_observing(engine: &Engine, store: &Store) {
    loop {
        sleep(OBSERVE_INTERVAL).await;
        if let Err(error) = observe(engine, store).await {
            tracing::warn!("the tools that are shown may be out of date: {error}");
        }
    }
}

fn summarize(namespace: &Namespace, gateways: &[Presence]) -> ServedNamespace {
    let served = gateways.iter().flat_map(|gateway| &gateway.namespaces);
    let reports = Vec::from_iter(served.filter(|report| report.name == namespace.name));
    let in_state = |health: &Health| {
        let alike = reports.iter().filter(|report| report.state == health.as_str());
        alike.min_by_key(|report| report.breaker.is_none())
    };
    if let Some(worst) = WORST_FIRST.iter().find_map(in_state) {
        let withheld = BTreeSet::from_iter(reports.iter().flat_map(|report| &report.withheld));
        let withheld = withheld.into_iter().cloned().collect();
        return ServedNamespace { withheld, ..(*worst).clone() };
    }
    let name = namespace.name.clone();
    let mut report = ServedNamespace { name, state: NOT_RUNNING.into(), ..Default::default() };
    if namespace.trust == Trust::Blocked {
        report.state = Health::Blocked.as_str().into();
    } else if let UpstreamSource::Unavailable(cause) = &namespace.source {
        report.cause = Some(cause.clone());
    }
    report
}

/// Keeps `file` saying how `engine` and the namespaces that it `serves` are doing. It never
/// returns.
pub async fn keep_reporting(
    engine: &Engine,
    serves: impl Fn(&Namespace) -> bool,
    file: PresenceFile,
    mut reported: Presence,
) {
    let mut renew_at = Instant::now();
    loop {
        let current = Presence {
            reload_failure: engine.reload_failure(),
            namespaces: served_namespaces(engine, &serves),
            ..reported.clone()
        };
        if current != reported || Instant::now() >= renew_at {
            renew_at = Instant::now() + PRESENCE_RENEWAL;
            match file.update(current.clone()).await {
                Ok(()) => reported = current,
                Err(error) => tracing::debug!("the gateway's status cannot be kept: {error}"),
            }
        }
        sleep(REPORT_INTERVAL).await;
    }
}

fn served_namespaces(engine: &Engine, serves: impl Fn(&Namespace) -> bool) -> Vec<ServedNamespace> {
    let snapshot = engine.snapshot();
    let catalog = &snapshot.catalog;
    let mut served = Vec::new();
    for status in engine.statuses() {
        let index = snapshot.config.index_of(&status.namespace);
        if !snapshot.config.namespace(&status.namespace).is_some_and(|known| serves(known)) {
            continue;
        }
        let withheld = catalog.withheld().iter().filter(|item| Some(item.namespace) == index);
        let withheld = withheld
            .map(|item| WithheldItem { name: item.name.clone(), reason: item.reason.to_string() });
        let removed = catalog.changes().iter().filter(|change| {
            change.namespace == status.namespace && change.drift == Drift::Removed
        });
        let is_down = status.health == Health::Down;
        served.push(ServedNamespace {
            removed: removed.map(|change| change.item.to_string()).collect(),
            name: status.namespace,
            state: status.health.as_str().into(),
            cause: status.detail.clone().filter(|_| is_down),
            detail: status.detail.filter(|_| !is_down),
            breaker: (status.breaker != "closed").then(|| status.breaker.to_owned()),
            queued: status.queued,
            canary: status.canary,
            tools: catalog.listed().iter().filter(|tool| Some(tool.namespace) == index).count(),
            withheld: withheld.collect(),
        });
    }
    served
}
