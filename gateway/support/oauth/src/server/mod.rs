//! The gateway as an OAuth 2.1 authorization server, in front of the `[auth]` provider.
//!
//! The provider knows one client, the gateway. An MCP client gets in by these steps:
//!
//! 1. It names itself by a `registration` or by a metadata document (`documents`).
//! 2. Its `request` is checked, and a person gives their `consent` to it.
//! 3. Only then does the person sign in at the provider. That login becomes a [`Grant`].
//! 4. The client trades a code for tokens (`code`), and later trades those for newer (`refresh`).
//!
//! Nothing is stored before the third step, so a stranger cannot add a row. The provider's tokens
//! stay in the grant, and no client sees them.

mod access;
mod client;
mod code;
mod consent;
mod documents;
mod error;
mod grant;
mod params;
mod redirect_uri;
mod refresh;
mod registration;
mod request;
mod resource;
mod rotation;
mod tokens;

use std::sync::Arc;

pub use access::{Access, REVOCATION_DELAY};
pub use client::{Client, ClientCredentials};
pub use consent::AuthorizedClient;
pub use error::{ErrorCode, OAuthError};
pub use grant::{Grant, IssuedTokens};
pub use params::Params;
pub use redirect_uri::Destination;
pub use refresh::Refreshed;
pub use request::{AuthorizationRequest, Callback, RefusedRequest};
pub use resource::requested_endpoint;
pub use tokens::is_access_token;
use toolgate_config::{ClientSettings, Config, GrantType};
use toolgate_core::Provider;
use toolgate_store::Store;

/// What one process keeps of the authorization server. All that lasts is in the store.
pub struct AuthorizationServer {
    store: Store,
    documents: documents::Documents,
    checked_tokens: access::CheckedTokens,
}

/// The part of the configuration that one request is judged by.
#[derive(Clone)]
pub struct ServerSettings {
    pub provider: Arc<Provider>,
    pub clients: ClientSettings,
    /// A namespace exchanges the provider's access tokens, so none of ours may outlast that.
    exchanges_tokens: bool,
}

impl AuthorizationServer {
    pub fn new(store: Store) -> Self {
        Self {
            store,
            documents: documents::Documents::new(),
            checked_tokens: access::CheckedTokens::new(),
        }
    }
}

impl ServerSettings {
    /// `None` unless the gateway is to be the authorization server.
    pub fn of(config: &Config) -> Option<Self> {
        let gateway = &config.gateway;
        let sign_on = gateway.sign_on.as_ref().filter(|own| own.is_authorization_server)?;
        let mut oauth_tables =
            config.namespaces.iter().filter_map(|namespace| namespace.source.personal()?.1);
        Some(Self {
            provider: Arc::clone(gateway.principals.provider.as_ref()?),
            clients: sign_on.clients.clone(),
            exchanges_tokens: oauth_tables.any(|oauth| oauth.grant == GrantType::Exchange),
        })
    }
}
