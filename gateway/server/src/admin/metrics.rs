//! The gateway's state at this moment, for Prometheus and for the console.

use std::net::IpAddr;

use http::{Request, StatusCode};
use serde_json::json;
use toolgate_config::Gateway;
use toolgate_engine::{Health, Status};
use toolgate_store::StoreError;
use toolgate_telemetry::Gauge;

use super::Admin;
use super::problem::{Answer, Problem};
use crate::http::guard;
use crate::http::reply::{self, Response};

/// Neither a proxy on this machine nor a web page may pass for a local scraper.
pub fn is_local<B>(request: &Request<B>, gateway: &Gateway, from: IpAddr) -> bool {
    let is_forwarded = ["forwarded", "x-forwarded-for", "x-real-ip"]
        .iter()
        .any(|name| request.headers().contains_key(*name));
    let is_proxy = gateway.network.proxies.iter().any(|range| range.contains(&from));
    from.is_loopback()
        && !is_forwarded
        && !is_proxy
        && guard::check(request, &Default::default(), false).is_ok()
}

impl Admin {
    /// Open requests for approval, and uncertain calls.
    async fn waiting(&self) -> Result<(i64, i64), StoreError> {
        let (store, _turn) = (&self.store, self.queries.acquire().await);
        Ok((store.count_open_approvals().await?, store.reader().count_uncertain().await?))
    }

    pub(super) async fn status(&self) -> Answer {
        let ((approvals, uncertain), engine) = (self.waiting().await?, &self.engine);
        Ok(json!({
            "version": env!("CARGO_PKG_VERSION"), "approvals": approvals, "uncertain": uncertain, "drift": engine.snapshot().catalog.changes().len(),
            "ledger_outage": self.store.outage().map(|cause| cause.to_string()), "reload_failure": engine.reload_failure(),
            "namespaces": Vec::from_iter(engine.statuses().iter().map(Status::to_json)),
        })
        .to_string())
    }

    pub(super) async fn metrics(&self) -> Result<Response, Problem> {
        // The other figures matter most when the databases cannot be read.
        let (approvals, uncertain) = self.waiting().await.ok().unzip();
        let store = self.store.clone();
        let text = self.aside(move |engine| {
            let (statuses, snapshot, ledger) = (engine.statuses(), engine.snapshot(), &store);
            let one = |name, help, value: Option<f64>| Gauge {
                name,
                help,
                values: Vec::from_iter(value.map(|value| (None, value))),
            };
            let each = |name, help, value: &dyn Fn(&Status) -> usize| Gauge {
                name,
                help,
                values: statuses
                    .iter()
                    .map(|status| (Some(status.namespace.clone()), value(status) as f64))
                    .collect(),
            };
            let drifted = |status: &Status| {
                snapshot
                    .catalog
                    .changes()
                    .iter()
                    .filter(|change| change.namespace == status.namespace)
                    .count()
            };
            let (backlog, lag) = (ledger.backlog(), ledger.lag());
            let gauges = vec![
                each("upstream_up", "Whether it is up, or idle until it is needed.", &|status| {
                    matches!(status.health, Health::Up | Health::Idle).into()
                }),
                each("breaker_open", "Whether its breaker holds calls back.", &|status| {
                    (status.breaker != "closed").into()
                }),
                each("queued_calls", "Calls that wait for a place at it.", &|status| status.queued),
                each("drifted_items", "Definitions that are not as pinned.", &drifted),
                one(
                    "pending_approvals",
                    "Open requests for approval.",
                    approvals.map(|count| count as f64),
                ),
                one(
                    "uncertain_calls",
                    "Uncertain calls that nobody has resolved.",
                    uncertain.map(|count| count as f64),
                ),
                one(
                    "ledger_up",
                    "Whether the ledger can be written.",
                    Some(u8::from(ledger.outage().is_none()).into()),
                ),
                one(
                    "redis_up",
                    "Whether Redis can be used, where there is one.",
                    store.shared_limits().map(|limits| u8::from(limits.outage().is_none()).into()),
                ),
                one(
                    "reload_failed",
                    "Whether the files on disk are not the configuration in force.",
                    Some(u8::from(engine.reload_failure().is_some()).into()),
                ),
                one(
                    "ledger_backlog_entries",
                    "Entries that are not on disk yet.",
                    Some(backlog as f64),
                ),
                one(
                    "ledger_lag_seconds",
                    "The age of the oldest entry that is not on disk yet.",
                    Some(lag.as_secs_f64()),
                ),
                one(
                    "traces_dropped_total",
                    "Calls whose spans no collector took.",
                    Some(engine.dropped_traces() as f64),
                ),
            ];
            engine
                .metrics()
                .render(gauges)
                .map_err(|error| Problem(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
        });
        Ok(reply::typed(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", text.await?))
    }
}
