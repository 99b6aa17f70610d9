//! People's pages on the MCP listener: signing in, their accounts, and their consent to clients.
//!
//! Pages are rendered on the server and have no script. Routes match the path without the prefix
//! of `public_url`, and every link and form begins with the [`BaseUrl`]. The MCP listener's check
//! of `Origin` does not apply here: a route that acts for a person takes a
//! [`SignedForm`](session::SignedForm).

mod account;
pub mod authorization;
mod keys;
pub mod page;
pub mod session;
pub mod sign_in;

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::FromRequestParts;
use axum::middleware::map_response;
use axum::response::Response;
use http::request::Parts;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use toolgate_config::{Config, Network};
use toolgate_ops::sessions::Realm;
use tower_service::Service as _;

use self::page::PageError;
use crate::Service;
use crate::browser::Visit;
use crate::http::auth::Authenticator;
use crate::http::body::BodyReader;
use crate::http::{PeerAddress, challenge, strip_prefix};

/// What all handlers share.
pub struct SiteState {
    pub service: Arc<Service>,
    pub authenticator: Arc<Authenticator>,
    pub bodies: BodyReader,
    /// Whether other machines can reach the listener.
    pub is_exposed: bool,
    pub is_tls: bool,
}

pub type SharedSite = Arc<SiteState>;

pub struct Site(Router);

/// Whether a path, without the prefix of `public_url`, is the site's.
pub fn serves(path: &str) -> bool {
    let first = path.split('/').nth(1).unwrap_or_default();
    matches!(first, "signin" | "signout" | "account" | "oauth" | ".well-known")
        && !path.starts_with(challenge::METADATA)
}

fn routes() -> Router<SharedSite> {
    account::routes().merge(keys::routes()).merge(authorization::routes()).merge(sign_in::routes())
}

impl Site {
    pub fn new(
        service: &Arc<Service>,
        authenticator: &Arc<Authenticator>,
        is_exposed: bool,
        is_tls: bool,
    ) -> Self {
        let state = SiteState {
            service: Arc::clone(service),
            authenticator: Arc::clone(authenticator),
            bodies: BodyReader::new(0),
            is_exposed,
            is_tls,
        };
        let router = routes()
            .fallback(async || PageError::new(StatusCode::NOT_FOUND, "There is no such page."))
            .layer(map_response(page::add_safety_headers));
        Self(router.with_state(Arc::new(state)))
    }

    pub async fn handle(
        &self,
        mut request: Request<Incoming>,
        network: &Network,
        from: IpAddr,
    ) -> Response {
        strip_prefix(&mut request, network.public_url.as_ref());
        request.extensions_mut().insert(PeerAddress(from));
        // A router is always ready, so it need not be polled first.
        let Ok(response) = self.0.clone().call(request).await;
        response
    }
}

impl SiteState {
    /// The configuration in force.
    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.service.engine.snapshot().config)
    }

    pub fn visit<'a>(&'a self, head: &'a Parts) -> Visit<'a> {
        let config = self.config();
        Visit {
            service: &self.service,
            authenticator: &self.authenticator,
            base: challenge::base_url(&config.gateway, &head.headers, self.is_tls),
            config,
            realm: Realm::Site,
            head,
        }
    }
}

/// What users put before `/mcp`, with no slash at its end.
pub struct BaseUrl(pub String);

impl FromRequestParts<SharedSite> for BaseUrl {
    type Rejection = Infallible;

    async fn from_request_parts(head: &mut Parts, site: &SharedSite) -> Result<Self, Infallible> {
        Ok(Self(site.visit(head).base))
    }
}
