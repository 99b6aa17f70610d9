//! The admin listener: the API, the console and `/metrics`, on axum.
//!
//! A route is added to [`api`] under the least role that may use it. That one listing both
//! enforces the role and puts the route in the OpenAPI description, which is generated from the
//! handlers and their types. Handlers only translate: what an operator does is in `toolgate_ops`.

mod access;
mod activity;
mod approvals;
mod calls;
mod console;
mod description;
mod error;
mod extract;
mod filters;
mod offboarding;
mod schemas;
mod sessions;
mod status;
mod stream;
mod suspensions;
mod tools;

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Router};
use hyper::body::Incoming;
use tokio::sync::Semaphore;
use toolgate_config::{Gateway, Role};
use tower_service::Service as _;
use url::Url;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Service;
use crate::browser::CALLBACK;
use crate::http::auth::Authenticator;
use crate::http::body::BodyReader;
use crate::http::listener::RequestHandler;
use crate::http::{PeerAddress, strip_prefix, without_prefix};
use crate::site::page::redirect;

/// The admin listener has connections of its own, so that agents cannot keep an operator out.
pub const MAX_CONNECTIONS: usize = 256;
/// Each takes a thread, and operators must not crowd out calls.
const MAX_QUERIES: usize = 2;

/// What all handlers share.
struct AdminState {
    service: Arc<Service>,
    authenticator: Arc<Authenticator>,
    bodies: BodyReader,
    is_tls: bool,
    /// `public_url` in `[admin]` leads here. It does not to the console of `toolgate console`.
    is_public: bool,
    /// A permit is held for each query of the ledger, and for work that blocks.
    queries: Semaphore,
    /// Reports read many calls. They take turns, and leave the permits for queries to others.
    reports: Semaphore,
    /// A permit is held for each action, which may outlast its connection.
    actions: Arc<Semaphore>,
}

type SharedAdmin = Arc<AdminState>;

pub struct AdminHandler {
    admin: SharedAdmin,
    router: Router,
}

impl AdminHandler {
    pub fn new(service: &Arc<Service>, authenticator: &Arc<Authenticator>, is_tls: bool) -> Self {
        Self::of(AdminState { is_tls, is_public: true, ..AdminState::new(service, authenticator) })
    }

    /// For a listener that no proxy leads to.
    pub fn on_loopback(service: &Arc<Service>, authenticator: &Arc<Authenticator>) -> Self {
        Self::of(AdminState::new(service, authenticator))
    }

    fn of(admin: AdminState) -> Self {
        let admin = Arc::new(admin);
        Self { router: router(Arc::clone(&admin)), admin }
    }
}

impl AdminState {
    fn new(service: &Arc<Service>, authenticator: &Arc<Authenticator>) -> Self {
        Self {
            service: Arc::clone(service),
            authenticator: Arc::clone(authenticator),
            bodies: BodyReader::new(0),
            is_tls: false,
            is_public: false,
            queries: Semaphore::new(MAX_QUERIES),
            reports: Semaphore::new(1),
            actions: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
        }
    }

    fn public_url<'a>(&self, gateway: &'a Gateway) -> Option<&'a Url> {
        if self.is_public { gateway.admin.public_url.as_ref() } else { None }
    }
}

fn router(admin: SharedAdmin) -> Router {
    let (api, paths) = api(&admin).split_for_parts();
    api.route("/", get(console::page))
        .route("/console/{file}", get(console::file))
        .route("/signin", get(sessions::sign_on).post(sessions::sign_in))
        .route(CALLBACK, get(sessions::come_back))
        .fallback(access::no_such_route)
        .method_not_allowed_fallback(access::no_such_route)
        .layer(Extension(Arc::new(description::complete(paths))))
        .layer(map_response(console::add_safety_headers))
        .with_state(admin)
}

fn api(admin: &SharedAdmin) -> OpenApiRouter<SharedAdmin> {
    let for_role = |role, mut routes: OpenApiRouter<SharedAdmin>| {
        description::set_role(routes.get_openapi_mut(), role);
        routes.route_layer(from_fn_with_state((Arc::clone(admin), role), access::require_role))
    };
    let for_viewers = OpenApiRouter::default()
        .routes(routes!(access::who_am_i))
        .routes(routes!(sessions::end_session))
        .routes(routes!(activity::report))
        .routes(routes!(activity::runs))
        .routes(routes!(approvals::get))
        .routes(routes!(approvals::list))
        .routes(routes!(approvals::list_grants))
        .routes(routes!(calls::contents))
        .routes(routes!(calls::find))
        .routes(routes!(calls::list))
        .routes(routes!(calls::get))
        .routes(routes!(calls::overview))
        .routes(routes!(description::describe))
        .routes(routes!(status::status))
        .routes(routes!(stream::read))
        .routes(routes!(suspensions::list))
        .routes(routes!(tools::list))
        .routes(routes!(tools::explain));
    let for_approvers = OpenApiRouter::default()
        .routes(routes!(approvals::approve))
        .routes(routes!(approvals::list_covered))
        .routes(routes!(approvals::reject))
        .routes(routes!(approvals::revoke))
        .routes(routes!(calls::resolve));
    let for_admins = OpenApiRouter::default()
        .routes(routes!(offboarding::offboard))
        .routes(routes!(suspensions::suspend))
        .routes(routes!(suspensions::resume))
        .routes(routes!(tools::approve_drift));
    // These two check a credential of their own kind.
    OpenApiRouter::default()
        .routes(routes!(sessions::open_session))
        .routes(routes!(status::metrics))
        .merge(for_role(Role::Viewer, for_viewers))
        .merge(for_role(Role::Approver, for_approvers))
        .merge(for_role(Role::Admin, for_admins))
}

impl RequestHandler for AdminHandler {
    type Body = Body;
    type Connection = ();

    async fn handle(
        &self,
        mut request: http::Request<Incoming>,
        from: IpAddr,
        (): &(),
    ) -> Response {
        let config = Arc::clone(&self.admin.service.engine.snapshot().config);
        if let Some(public_url) = self.admin.public_url(&config.gateway) {
            let path = request.uri().path();
            let rest = without_prefix(path, Some(public_url));
            // The console's links are relative, so its address must end with a slash.
            if rest == "/" && !path.ends_with('/') {
                return redirect(&format!("{}/", public_url.as_str().trim_end_matches('/')));
            }
            // A proxy may have taken the prefix off, and the prefix may be `/console` too.
            let first = rest.split('/').nth(1).unwrap_or_default();
            if matches!(first, "" | "api" | "console" | "metrics" | "oauth" | "signin") {
                strip_prefix(&mut request, Some(public_url));
            }
        }
        request.extensions_mut().insert(PeerAddress(from));
        // A router is always ready, so it need not be polled first.
        let Ok(response) = self.router.clone().call(request).await;
        response
    }
}
