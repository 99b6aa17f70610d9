//! What is running, down, withheld, waiting or stopped. It starts no upstream: each serving gateway
//! reports on its own.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::TryStreamExt;
use serde::Serialize;
use toolgate_config::{Config, Namespace, UpstreamSource};
use toolgate_engine::{Engine, Health};
use toolgate_policy::Trust;
use toolgate_store::{
    Presence, PresenceFile, ServedNamespace, Store, StoreError, Suspension, WithheldItem,
};

use crate::{approvals, suspensions};

/// The state of a namespace that no gateway serves.
pub const NOT_RUNNING: &str = "not running";
/// Of a namespace's states in several gateways, the first of these is shown.
const WORST_FIRST: [Health; 4] = [Health::Down, Health::Starting, Health::Up, Health::Idle];
const REPORT_INTERVAL: Duration = Duration::from_millis(500);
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

fn summarize(namespace: &Namespace, gateways: &[Presence]) -> ServedNamespace {
    let served = gateways.iter().flat_map(|gateway| &gateway.namespaces);
    let reports = Vec::from_iter(served.filter(|report| report.name == namespace.name));
    let in_state = |health: &Health| reports.iter().find(|report| report.state == health.as_str());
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
    loop {
        let current = Presence {
            reload_failure: engine.reload_failure(),
            namespaces: served_namespaces(engine, &serves),
            ..reported.clone()
        };
        if current != reported {
            match file.update(current.clone()).await {
                Ok(()) => reported = current,
                Err(error) => tracing::debug!("the gateway's status cannot be kept: {error}"),
            }
        }
        tokio::time::sleep(REPORT_INTERVAL).await;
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
        served.push(ServedNamespace {
            name: status.namespace,
            state: status.health.as_str().into(),
            cause: if status.health == Health::Down { status.detail } else { None },
            tools: catalog.listed().iter().filter(|tool| Some(tool.namespace) == index).count(),
            withheld: withheld.collect(),
        });
    }
    served
}
