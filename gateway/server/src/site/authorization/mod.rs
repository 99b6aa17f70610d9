//! The HTTP side of the gateway's authorization server. `toolgate_oauth::server` has its rules.

mod clients;
mod consent;
mod endpoints;
mod metadata;

use axum::Router;
use axum::routing::{get, post};
pub use clients::clients_section;
pub use consent::{Approved, after_sign_on};
use http::StatusCode;
use maud::{Markup, html};
use toolgate_config::Config;
use toolgate_oauth::server::{Client, ServerSettings};

use super::SharedSite;
use super::page::PageError;

const AUTHORIZE: &str = "/oauth/authorize";
const CONSENT: &str = "/oauth/consent";
const TOKEN: &str = "/oauth/token";
const REGISTER: &str = "/oauth/register";
const REVOKE: &str = "/oauth/revoke";
const REVOKE_CLIENT: &str = "/account/clients/revoke";

const NOT_A_SERVER: &str = "This gateway is not an authorization server.";

pub fn routes() -> Router<SharedSite> {
    Router::new()
        .route("/.well-known/oauth-authorization-server", get(metadata::oauth))
        .route("/.well-known/oauth-authorization-server/{*prefix}", get(metadata::oauth))
        .route("/.well-known/openid-configuration", get(metadata::open_id))
        .route("/.well-known/openid-configuration/{*prefix}", get(metadata::open_id))
        .route(AUTHORIZE, get(consent::authorize))
        .route(CONSENT, post(consent::decide))
        .route(TOKEN, post(endpoints::token))
        .route(REGISTER, post(endpoints::register))
        .route(REVOKE, post(endpoints::revoke))
        .route(REVOKE_CLIENT, post(clients::revoke))
}

fn settings_of(config: &Config) -> Result<ServerSettings, PageError> {
    ServerSettings::of(config).ok_or_else(|| PageError::new(StatusCode::NOT_FOUND, NOT_A_SERVER))
}

/// Says who vouches for a client's name.
fn provenance(client: &Client) -> Markup {
    html! {
        @if let Some(host) = &client.publisher {
            "Published by " strong { (host) }
        } @else {
            strong { "Not verified" } ": any program can give itself this name"
        }
    }
}
