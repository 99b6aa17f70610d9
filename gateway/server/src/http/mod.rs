//! Streamable HTTP at `/mcp`, with `/health` and `/ready` beside it.

mod endpoint;
mod guard;
mod mirror;
mod reply;
mod route;
mod sessions;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use reply::Response;
use sessions::Sessions;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use toolgate_engine::Status;

use crate::{Audience, Service};

const MAX_CONNECTIONS: usize = 16_384;
/// Also how long a connection may idle. Clients must be the first to close one: a request that
/// crossed our close would fail, and could not safely be sent again.
const HEADER_TIMEOUT: Duration = Duration::from_secs(620);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

struct Front {
    service: Arc<Service>,
    sessions: Sessions,
}

/// Takes the port. It needs no runtime, so it can be done before anything else is started.
pub fn bind(address: SocketAddr) -> std::io::Result<std::net::TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Accepts connections until the future is dropped. Those that are open go on until the service
/// has drained.
pub async fn serve(service: Arc<Service>, listener: TcpListener) {
    let front = Arc::new(Front { sessions: Sessions::new(service.engine.store()), service });
    let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = Arc::clone(&connections).acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                let connection = Arc::clone(&front).connection(stream);
                front.service.tasks.spawn(async move {
                    connection.await;
                    drop(permit);
                });
            }
            // Most likely out of file descriptors, which passes.
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

impl Front {
    async fn connection(self: Arc<Self>, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let route = service_fn(|request| async { Ok::<_, Infallible>(self.route(request).await) });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), route));
        // A token of its own keeps connections from contending for the shared one at each wake-up.
        if self.service.draining.child_token().run_until_cancelled(&mut connection).await.is_none()
        {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    async fn route(&self, request: Request<Incoming>) -> Response {
        if let Err(why) = guard::check(&request) {
            return reply::refusal(StatusCode::FORBIDDEN, why).into();
        }
        match (request.uri().path(), request.method()) {
            (path, _) if route::is_mcp(path) => {
                match guard::principal(&request, &self.service.engine) {
                    Some(principal) => match route::endpoint(request.uri(), &self.service.engine) {
                        Ok(endpoint) => self
                            .mcp(request, &Audience { principal, endpoint })
                            .await
                            .unwrap_or_else(Into::into),
                        Err(refusal) => refusal.into(),
                    },
                    None => reply::unauthorized(),
                }
            }
            ("/health", &Method::GET | &Method::HEAD) => {
                reply::json(StatusCode::OK, r#"{"status":"ok"}"#.into())
            }
            ("/ready", &Method::GET | &Method::HEAD) => self.readiness(),
            ("/health" | "/ready", _) => reply::method_not_allowed("GET, HEAD"),
            _ => reply::refusal(StatusCode::NOT_FOUND, "Nothing is here. MCP is served at /mcp")
                .into(),
        }
    }

    /// A dead upstream costs only itself, so it is reported but leaves the gateway ready.
    fn readiness(&self) -> Response {
        let engine = &self.service.engine;
        let outage = engine.store().ledger.outage().map(|cause| cause.to_string());
        let status = match () {
            () if self.service.draining.is_cancelled() => "draining",
            () if outage.is_some() => "ledger_unavailable",
            () if engine.snapshot().is_starting() => "starting",
            () => "ready",
        };
        let namespaces: Vec<_> = engine.statuses().iter().map(Status::to_json).collect();
        let body = serde_json::json!({ "status": status, "detail": outage, "reload_failure": engine.reload_failure(), "namespaces": namespaces });
        let code = if status == "ready" { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        reply::json(code, body.to_string())
    }
}
