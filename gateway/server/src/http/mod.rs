//! The HTTP listeners. The MCP listener serves Streamable HTTP at `/mcp`, with `/hooks`,
//! `/health`, `/ready` and people's pages beside it. Every call passes through it, so it routes by
//! hand, directly on hyper.

pub(crate) mod auth;
pub(crate) mod body;
pub(crate) mod challenge;
mod endpoint;
mod forward;
mod hooks;
pub(crate) mod listener;
mod mirror;
pub(crate) mod origin;
mod pace;
mod placement;
mod reply;
mod route;
mod runs;
mod sessions;
mod throttle;
mod tls;

use std::net::IpAddr;
use std::sync::Arc;

use auth::Authenticator;
pub use auth::{CommandLoginError, operator_of_command};
use body::BodyReader;
use challenge::{AuthChallenge, Resource};
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use listener::{RequestHandler, accept};
pub use listener::{bind, reserve};
use parking_lot::Mutex;
use reply::{Response, ResponseBody};
use serde_json::json;
use sessions::SessionIds;
pub use tls::{Certificate, TlsError};
use tokio::net::TcpListener;
use toolgate_config::Gateway;
use toolgate_core::{Holder, Pool, Share};
use toolgate_engine::Status;
use toolgate_store::SharedLimits;
use url::Url;

use crate::admin::AdminHandler;
use crate::site::{self, Site};
use crate::{Requester, Service, admin};

/// How many agents' runs may go on at once. Each holds its whole conversation.
const MAX_RUNS: usize = 64;
const OVER_SHARE: &str = "The caller has its share of the gateway's connections. Close some first";
const NOT_JSON: &str = "Content-Type must be application/json";

pub struct Listeners {
    pub mcp: TcpListener,
    pub admin: TcpListener,
    pub admin_token: String,
    pub tls: Option<Arc<Certificate>>,
}

/// Answers the MCP listener's requests.
struct McpHandler {
    service: Arc<Service>,
    sessions: SessionIds,
    bodies: BodyReader,
    run_permits: Pool,
    /// A place for each connection that has been let in.
    connections: Pool,
    authenticator: Arc<Authenticator>,
    site: Site,
    /// Whether other machines can reach the listener.
    is_exposed: bool,
    is_tls: bool,
}

/// Accepts connections until the future is dropped. Those that are open go on until the service
/// has drained.
pub async fn serve(service: Arc<Service>, Listeners { mcp, admin, admin_token, tls }: Listeners) {
    let engine = &service.engine;
    let authenticator = Arc::new(Authenticator::new(&service, admin_token));
    let admin_handler = AdminHandler::new(&service, &authenticator, tls.is_some());
    let is_exposed = !mcp.local_addr().is_ok_and(|address| address.ip().is_loopback());
    if let Ok(address) = mcp.local_addr()
        && !address.ip().is_unspecified()
    {
        let scheme = if tls.is_some() { "https" } else { "http" };
        engine.set_own_address(format!("{scheme}://{address}"));
    }
    let handler = McpHandler {
        service: Arc::clone(&service),
        sessions: SessionIds::new(&service.store),
        // Bodies that have arrived need room for their copies.
        bodies: BodyReader::new(service.limits.body_bytes.min(service.limits.memory_bytes / 2)),
        run_permits: Pool::new(MAX_RUNS),
        connections: Pool::new(service.limits.connections),
        site: Site::new(&service, &authenticator, is_exposed, tls.is_some()),
        authenticator,
        is_exposed,
        is_tls: tls.is_some(),
    };
    tokio::join!(
        accept(Arc::clone(&service), mcp, tls.clone(), service.limits.connections, handler),
        accept(Arc::clone(&service), admin, tls.clone(), admin::MAX_CONNECTIONS, admin_handler),
        async { tls.clone()?.follow(Arc::clone(engine)).await },
    );
}

/// The admin listener alone.
pub async fn serve_admin(service: Arc<Service>, listener: TcpListener, admin_token: String) {
    let authenticator = Arc::new(Authenticator::new(&service, admin_token));
    let handler = AdminHandler::on_loopback(&service, &authenticator);
    accept(service, listener, None, admin::MAX_CONNECTIONS, handler).await;
}

impl RequestHandler for McpHandler {
    type Body = ResponseBody;
    /// Its place among the connections of the principal that last used it.
    type Connection = Mutex<Option<Share>>;

    async fn handle(
        &self,
        request: Request<Incoming>,
        from: IpAddr,
        connection: &Self::Connection,
    ) -> Response {
        let config = Arc::clone(&self.service.engine.snapshot().config);
        let gateway = &config.gateway;
        let headers = request.headers();
        let network = &gateway.network;
        if let Err(why) = origin::check_host(request.uri(), headers, network, self.is_exposed) {
            return refuse_foreign(&why);
        }
        let path = without_prefix(request.uri().path(), network.public_url.as_ref());
        // The site checks the origin of each of its forms by itself.
        if site::serves(path) {
            let page = Box::pin(self.site.handle(request, network, from)).await;
            return reply::closing(reply::from_page(page).await);
        }
        if let Err(why) = origin::check_origin(headers, network) {
            return refuse_foreign(&why);
        }
        let agent_to_run = route::agent_at(path, "runs").map(str::to_owned);
        let hooks_client = path.strip_prefix("/hooks/").map(str::to_owned);
        if !route::is_mcp(path) && agent_to_run.is_none() && hooks_client.is_none() {
            return reply::closing(self.handle_public(gateway, &request, path, from).await);
        }
        let principal =
            match self.authenticator.agent(gateway, headers, path, from, self.is_exposed).await {
                Ok(principal) => principal,
                Err(denied) => {
                    let base_url = challenge::base_url(gateway, headers, self.is_tls);
                    let resource = Resource::at(&base_url, path, request.uri().query());
                    return AuthChallenge::new(&denied, gateway, Some(&resource)).into();
                }
            };
        if !self.count_connection(connection, gateway.principals.pool_holder(&principal)) {
            let refusal = reply::http_error(StatusCode::SERVICE_UNAVAILABLE, OVER_SHARE);
            return reply::closing(refusal.into());
        }
        if let Some(agent) = agent_to_run {
            return Box::pin(self.handle_run(request, agent, principal)).await;
        }
        if let Some(client) = hooks_client {
            return Box::pin(self.handle_hook(request, &client, principal, from)).await;
        }
        match route::endpoint(path, request.uri().query(), &principal.name, &self.service.engine) {
            Ok(endpoint) => self
                .handle_mcp(request, &Requester { principal, endpoint }, from)
                .await
                .unwrap_or_else(Into::into),
            Err(error) => error.into(),
        }
    }
}

fn refuse_foreign(why: &origin::ForeignRequest) -> Response {
    reply::closing(reply::http_error(StatusCode::FORBIDDEN, why.to_string()).into())
}

/// A proxy may pass the path of `public_url` on, or take it off.
pub(crate) fn without_prefix<'a>(path: &'a str, public_url: Option<&Url>) -> &'a str {
    let Some(public_url) = public_url else { return path };
    match path.strip_prefix(public_url.path().trim_end_matches('/')) {
        Some("") => "/",
        Some(rest) if rest.starts_with('/') => rest,
        _ => path,
    }
}

/// Takes the path of `public_url` off a request, for a router to match.
pub(crate) fn strip_prefix<B>(request: &mut Request<B>, public_url: Option<&Url>) {
    let path = without_prefix(request.uri().path(), public_url);
    let target = match request.uri().query() {
        Some(query) => format!("{path}?{query}"),
        None => path.to_owned(),
    };
    // The end of a valid target is one too.
    if let Ok(target) = target.parse() {
        *request.uri_mut() = target;
    }
}

/// The address that a request's connection came from, as an extension of the request.
#[derive(Clone, Copy)]
pub(crate) struct PeerAddress(pub IpAddr);

impl McpHandler {
    /// False if `holder` has its share of the connections without this one.
    fn count_connection(&self, connection: &Mutex<Option<Share>>, holder: Holder) -> bool {
        let mut place = connection.lock();
        // A proxy sends the requests of many principals over one connection.
        place.take_if(|place| *place.holder() != holder);
        if place.is_none() {
            *place = self.connections.try_take(&holder, 1);
        }
        place.is_some()
    }

    /// Answers what needs no credential.
    async fn handle_public(
        &self,
        gateway: &Gateway,
        request: &Request<Incoming>,
        path: &str,
        from: IpAddr,
    ) -> Response {
        let headers = request.headers();
        let is_get = matches!(*request.method(), Method::GET | Method::HEAD);
        let described = path
            .strip_prefix(challenge::METADATA)
            .filter(|rest| is_get && (rest.is_empty() || rest.starts_with('/')));
        if let Some(described) = described {
            let base_url = challenge::base_url(gateway, headers, self.is_tls);
            // RFC 9728 has clients put the whole of their URL's path after the well-known part.
            let described = without_prefix(described, gateway.network.public_url.as_ref());
            let resource = Resource::at(&base_url, described, request.uri().query());
            return challenge::metadata(gateway, &resource);
        }
        match path {
            "/health" | "/ready" if !is_get => reply::method_not_allowed("GET, HEAD"),
            "/health" => reply::json(StatusCode::OK, r#"{"status":"ok"}"#.into()),
            "/ready" => {
                let is_private = !self.is_exposed && gateway.network.public_url.is_none();
                let shows_details = is_private
                    || Box::pin(self.authenticator.operator(gateway, headers, from)).await.is_ok();
                self.readiness(shows_details)
            }
            _ => reply::http_error(StatusCode::NOT_FOUND, "Nothing is here. MCP is served at /mcp")
                .into(),
        }
    }

    /// A dead upstream costs only itself, so it is reported but leaves the gateway ready.
    fn readiness(&self, shows_details: bool) -> Response {
        let Service { engine, store, draining, .. } = &*self.service;
        let store_fault = engine.store_fault();
        let limits = store.shared_limits();
        let limits_outage = limits.and_then(SharedLimits::outage);
        let not_ready = if draining.is_cancelled() {
            Some("draining")
        } else if limits_outage.is_some() && !limits.is_some_and(SharedLimits::fails_open) {
            Some("limits_unavailable")
        } else if store_fault.is_some() {
            Some("ledger_unavailable")
        } else if engine.is_starting() {
            Some("starting")
        } else {
            None
        };
        let status = not_ready.unwrap_or("ready");
        let body = if shows_details {
            json!({
                "status": status,
                "detail": limits_outage.or(store_fault),
                "reload_failure": engine.reload_failure(),
                "namespaces": Vec::from_iter(engine.statuses().iter().map(Status::to_json)),
            })
        } else {
            json!({ "status": status })
        };
        let code =
            if not_ready.is_none() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        reply::json(code, body.to_string())
    }
}
