//! The gateway's state at this moment, for the console and for Prometheus.

use std::net::IpAddr;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use serde::Serialize;
use toolgate_config::Gateway;
use toolgate_core::cpu_heavy;
use toolgate_engine::{Awaited, Engine, Health, OngoingCall, Status, ongoing_calls};
use toolgate_ops::status::health;
use toolgate_ops::{Operator, approvals};
use toolgate_store::{ServedNamespace, StoreError};
use toolgate_telemetry::Gauge;
use utoipa::ToSchema;

use super::error::ApiError;
use super::{PeerAddress, SharedAdmin, schemas};
use crate::Service;
use crate::http::origin;

const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";
const COUNTS_ALL_TEAMS: &str =
    "The metrics count every team's calls, so they need a group in `all_teams`, or the role admin";
const FORWARDING_HEADERS: [&str; 3] = ["forwarded", "x-forwarded-for", "x-real-ip"];

#[derive(Serialize, ToSchema)]
pub struct GatewayStatus {
    version: &'static str,
    /// The number of open requests for approval.
    approvals: i64,
    /// The number of uncertain calls that nobody has resolved.
    uncertain: i64,
    /// The number of definitions that are not as pinned.
    drift: usize,
    #[schema(required)]
    ledger_outage: Option<String>,
    #[schema(required)]
    reload_failure: Option<String>,
    /// False for a console of its own, whose `namespaces` are as the gateways have reported them.
    is_gateway: bool,
    namespaces: Vec<NamespaceStatus>,
}

#[derive(Serialize, ToSchema)]
struct NamespaceStatus {
    name: String,
    #[schema(schema_with = schemas::health)]
    state: String,
    /// What the upstream speaks when it is up, and the cause when it is down.
    #[schema(required)]
    detail: Option<String>,
    #[schema(schema_with = schemas::breaker)]
    breaker: String,
    queued: usize,
    /// Whether the last canary succeeded.
    #[schema(required)]
    canary: Option<bool>,
    /// For how many seconds the oldest call has waited for it, in any gateway, if that is over one.
    #[schema(required)]
    unanswered_for: Option<u64>,
}

impl NamespaceStatus {
    fn new(served: ServedNamespace, ongoing: &[OngoingCall]) -> Self {
        let ServedNamespace { name, state, cause, detail, breaker, queued, canary, .. } = served;
        let is_unanswered = |call: &&OngoingCall| {
            call.namespace == name && matches!(call.awaits, Awaited::Start | Awaited::Answer)
        };
        let oldest = ongoing.iter().filter(is_unanswered).map(|call| call.since).min();
        Self {
            unanswered_for: oldest.map(|since| since.elapsed().unwrap_or_default().as_secs()),
            detail: cause.or(detail),
            breaker: breaker.unwrap_or_else(|| "closed".to_owned()),
            name,
            state,
            queued,
            canary,
        }
    }
}

/// How much waits for a person.
#[derive(Clone, Copy)]
struct Backlog {
    approvals: i64,
    uncertain: i64,
}

async fn backlog(admin: &SharedAdmin, operator: &Operator) -> Result<Backlog, StoreError> {
    let _permit = admin.queries.acquire().await;
    let store = &admin.service.store;
    let config = &admin.service.engine.snapshot().config;
    Ok(Backlog {
        approvals: approvals::count_open(config, store, operator).await?,
        uncertain: store.reader().count_uncertain(operator.visibility.groups()).await?,
    })
}

/// The upstreams' health, and what waits for a person
#[utoipa::path(
    get,
    path = "/api/status",
    operation_id = "getStatus",
    responses((status = OK, body = GatewayStatus)),
)]
pub async fn status(
    State(admin): State<SharedAdmin>,
    Extension(operator): Extension<Operator>,
) -> Result<Json<GatewayStatus>, ApiError> {
    let Backlog { approvals, uncertain } = backlog(&admin, &operator).await?;
    let Service { engine, store, .. } = &*admin.service;
    let ongoing = ongoing_calls(store).await?;
    let namespaces = health(engine, store).await?.into_iter();
    Ok(Json(GatewayStatus {
        version: env!("CARGO_PKG_VERSION"),
        approvals,
        uncertain,
        drift: engine.snapshot().catalog.changes().len(),
        ledger_outage: store.outage().map(|cause| cause.to_string()),
        reload_failure: engine.reload_failure(),
        is_gateway: !engine.is_observer(),
        namespaces: namespaces.map(|served| NamespaceStatus::new(served, &ongoing)).collect(),
    }))
}

/// Prometheus metrics
///
/// From loopback it needs no credential.
#[utoipa::path(
    get,
    path = "/metrics",
    operation_id = "getMetrics",
    extensions(("x-role" = json!("viewer"))),
    responses((status = OK, body = String, content_type = "text/plain")),
)]
pub async fn metrics(
    State(admin): State<SharedAdmin>,
    Extension(PeerAddress(peer)): Extension<PeerAddress>,
    head: Parts,
) -> Result<impl IntoResponse, ApiError> {
    let service = &admin.service;
    if !is_local_scraper(&head, &service.engine.snapshot().config.gateway, peer)
        && admin.admit(&head).await?.visibility().groups().is_some()
    {
        return Err(ApiError::new(StatusCode::FORBIDDEN, COUNTS_ALL_TEAMS));
    }
    // The other figures matter most when the databases cannot be read.
    let backlog = backlog(&admin, &Operator::local(None)).await.ok();
    let _permit = admin.queries.acquire().await;
    let text = cpu_heavy(|| {
        let mut gauges = namespace_gauges(&service.engine);
        gauges.extend(gateway_gauges(service, backlog));
        service.engine.metrics().render(gauges)
    });
    let text = text.map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(CONTENT_TYPE, PROMETHEUS_TEXT)], text))
}

/// Neither a proxy on this machine nor a web page may pass for a local scraper.
fn is_local_scraper(head: &Parts, gateway: &Gateway, peer: IpAddr) -> bool {
    let is_forwarded = FORWARDING_HEADERS.iter().any(|name| head.headers.contains_key(*name));
    let is_proxy = gateway.network.proxies.iter().any(|range| range.contains(&peer));
    peer.is_loopback()
        && !is_forwarded
        && !is_proxy
        && origin::check_host(&head.uri, &head.headers, &Default::default(), false).is_ok()
        && origin::check_origin(&head.headers, &Default::default()).is_ok()
}

fn namespace_gauges(engine: &Engine) -> Vec<Gauge> {
    // An observer has no upstreams of its own to measure.
    let statuses = if engine.is_observer() { Vec::new() } else { engine.statuses() };
    let snapshot = engine.snapshot();
    let gauge = |name, help, value: &dyn Fn(&Status) -> usize| {
        let values = statuses.iter().map(|own| (Some(own.namespace.clone()), value(own) as f64));
        Gauge { name, help, values: values.collect() }
    };
    vec![
        gauge("upstream_up", "Whether it is up, or idle until it is needed.", &|status| {
            matches!(status.health, Health::Up | Health::Idle).into()
        }),
        gauge("breaker_open", "Whether its breaker holds calls back.", &|status| {
            (status.breaker != "closed").into()
        }),
        gauge("queued_calls", "Calls that wait for a place at it.", &|status| status.queued),
        gauge("drifted_items", "Definitions that are not as pinned.", &|status| {
            let changes = snapshot.catalog.changes().iter();
            changes.filter(|change| change.namespace == status.namespace).count()
        }),
    ]
}

fn gateway_gauges(Service { engine, store, .. }: &Service, backlog: Option<Backlog>) -> Vec<Gauge> {
    let gauge = |name, help, value: Option<f64>| Gauge {
        name,
        help,
        values: Vec::from_iter(value.map(|value| (None, value))),
    };
    vec![
        gauge(
            "pending_approvals",
            "Open requests for approval.",
            backlog.map(|backlog| backlog.approvals as f64),
        ),
        gauge(
            "uncertain_calls",
            "Uncertain calls that nobody has resolved.",
            backlog.map(|backlog| backlog.uncertain as f64),
        ),
        gauge(
            "ledger_up",
            "Whether the ledger can be written.",
            Some(store.outage().is_none().into()),
        ),
        gauge(
            "redis_up",
            "Whether Redis can be used, where there is one.",
            store.shared_limits().map(|limits| limits.outage().is_none().into()),
        ),
        gauge(
            "reload_failed",
            "Whether the files on disk are not the configuration in force.",
            Some(engine.reload_failure().is_some().into()),
        ),
        gauge(
            "ledger_backlog_entries",
            "Entries that are not on disk yet.",
            Some(store.backlog() as f64),
        ),
        gauge(
            "ledger_lag_seconds",
            "The age of the oldest entry that is not on disk yet.",
            Some(store.lag().as_secs_f64()),
        ),
        gauge(
            "traces_dropped_total",
            "Calls whose spans no collector took.",
            Some(engine.dropped_traces() as f64),
        ),
    ]
}
