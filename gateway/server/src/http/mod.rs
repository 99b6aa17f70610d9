//! Streamable HTTP at `/mcp`, with `/health` and `/ready` beside it.

pub(crate) mod body;
pub(crate) mod challenge;
pub(crate) mod door;
mod endpoint;
mod forward;
pub(crate) mod guard;
pub(crate) mod listener;
mod mirror;
mod pace;
mod placement;
pub(crate) mod reply;
mod route;
mod runs;
mod sessions;
mod throttle;
mod tls;

use std::net::IpAddr;
use std::sync::Arc;

use body::Bodies;
use door::Door;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use listener::{Site, accept};
pub use listener::{bind, reserve};
use reply::Response;
use sessions::Sessions;
pub use tls::{Certificate, TlsError};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use toolgate_config::Gateway;
use toolgate_engine::Status;
use toolgate_store::SharedLimits;

use crate::admin::Admin;
use crate::{Audience, Service};

/// Its own, so that agents cannot keep an operator out.
const ADMIN_CONNECTIONS: usize = 256;

/// Each holds its whole conversation.
const MAX_RUNS: usize = 64;

pub struct Listeners {
    pub mcp: TcpListener,
    pub admin: TcpListener,
    pub admin_token: String,
    pub tls: Option<Arc<Certificate>>,
}

struct Front {
    service: Arc<Service>,
    sessions: Sessions,
    bodies: Bodies,
    runs: Arc<Semaphore>,
    door: Arc<Door>,
    is_exposed: bool,
    is_tls: bool,
}

/// Accepts connections until the future is dropped. Those that are open go on until the service
/// has drained.
pub async fn serve(service: Arc<Service>, Listeners { mcp, admin, admin_token, tls }: Listeners) {
    let (engine, limits) = (Arc::clone(&service.engine), service.limits);
    let door = Arc::new(Door::new(&service, &admin_token));
    let front = Front {
        service: Arc::clone(&service),
        sessions: Sessions::new(&service.store),
        bodies: Bodies::new(limits.body_bytes),
        runs: Arc::new(Semaphore::new(MAX_RUNS)),
        door: Arc::clone(&door),
        is_exposed: !mcp.local_addr().is_ok_and(|address| address.ip().is_loopback()),
        is_tls: tls.is_some(),
    };
    tokio::join!(
        accept(Arc::clone(&service), mcp, tls.clone(), limits.connections, front),
        accept(
            Arc::clone(&service),
            admin,
            tls.clone(),
            ADMIN_CONNECTIONS,
            Admin::new(&service, door)
        ),
        async { tls.clone()?.follow(Arc::clone(&engine)).await },
    );
}

/// The admin listener alone.
pub async fn serve_admin(service: Arc<Service>, listener: TcpListener, admin_token: String) {
    let door = Arc::new(Door::new(&service, &admin_token));
    let admin = Admin::new(&service, door);
    accept(service, listener, None, ADMIN_CONNECTIONS, admin).await;
}

impl Site for Front {
    async fn answer(&self, request: Request<Incoming>, from: IpAddr) -> Response {
        let config = Arc::clone(&self.service.engine.snapshot().config);
        let gateway = &config.gateway;
        if let Err(why) = guard::check(&request, &gateway.network, self.is_exposed) {
            return reply::closing(reply::refusal(StatusCode::FORBIDDEN, why).into());
        }
        // A proxy may pass its prefix on, or take it off.
        let (whole, prefix) = (
            request.uri().path(),
            gateway.network.public_url.as_ref().map(|url| url.path().trim_end_matches('/')),
        );
        let path = prefix
            .and_then(|prefix| whole.strip_prefix(prefix))
            .filter(|rest| rest.starts_with('/'))
            .unwrap_or(whole);
        let runs_of = route::agent_at(path, "runs").map(str::to_owned);
        if !route::is_mcp(path) && runs_of.is_none() {
            return reply::closing(self.beside(gateway, &request, path, from).await);
        }
        let principal =
            match self.door.agent(gateway, request.headers(), from, self.is_exposed).await {
                Ok(principal) => principal,
                Err(denied) => {
                    let base = challenge::base(gateway, request.headers(), self.is_tls);
                    let (status, words, header) = challenge::explain(&denied, gateway, Some(&base));
                    let mut response = Response::from(reply::refusal(status, words));
                    response.headers_mut().extend(header);
                    return reply::closing(response);
                }
            };
        if let Some(agent) = runs_of {
            return Box::pin(self.run(request, agent, principal)).await;
        }
        match route::endpoint(path, request.uri().query(), &principal.name, &self.service.engine) {
            Ok(endpoint) => self
                .mcp(request, &Audience { principal, endpoint }, from)
                .await
                .unwrap_or_else(Into::into),
            Err(refusal) => refusal.into(),
        }
    }
}

impl Front {
    async fn beside(
        &self,
        gateway: &Gateway,
        request: &Request<Incoming>,
        path: &str,
        from: IpAddr,
    ) -> Response {
        let is_metadata = path
            .strip_prefix(challenge::METADATA)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        match (path, request.method()) {
            ("/health", &Method::GET | &Method::HEAD) => {
                reply::json(StatusCode::OK, r#"{"status":"ok"}"#.into())
            }
            ("/ready", &Method::GET | &Method::HEAD) => {
                let is_private = !self.is_exposed && gateway.network.public_url.is_none();
                self.readiness(
                    is_private
                        || Box::pin(self.door.operator(gateway, request.headers(), from))
                            .await
                            .is_ok(),
                )
            }
            (_, &Method::GET | &Method::HEAD) if is_metadata => challenge::metadata(
                gateway,
                &challenge::base(gateway, request.headers(), self.is_tls),
            ),
            ("/health" | "/ready", _) => reply::method_not_allowed("GET, HEAD"),
            _ => reply::refusal(StatusCode::NOT_FOUND, "Nothing is here. MCP is served at /mcp")
                .into(),
        }
    }

    /// A dead upstream costs only itself, so it is reported but leaves the gateway ready.
    fn readiness(&self, shows_details: bool) -> Response {
        let engine = &self.service.engine;
        let outage = engine.store_fault();
        let limits = self.service.store.shared_limits();
        let limits_outage = limits.and_then(SharedLimits::outage);
        let status = match () {
            () if self.service.draining.is_cancelled() => "draining",
            () if limits_outage.is_some() && !limits.is_some_and(SharedLimits::fails_open) => {
                "limits_unavailable"
            }
            () if outage.is_some() => "ledger_unavailable",
            () if engine.snapshot().is_starting() => "starting",
            () => "ready",
        };
        let namespaces: Vec<_> = engine.statuses().iter().map(Status::to_json).collect();
        let body = serde_json::json!({ "status": status, "detail": limits_outage.or(outage), "reload_failure": engine.reload_failure(), "namespaces": namespaces });
        let code = if status == "ready" { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        reply::json(
            code,
            if shows_details { body } else { serde_json::json!({ "status": status }) }.to_string(),
        )
    }
}
