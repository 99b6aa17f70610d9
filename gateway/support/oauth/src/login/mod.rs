//! The authorization code flow, with PKCE, as MCP specifies it.
//!
//! `plan` finds the authorization server and the scopes, `registration` the client, and `pending`
//! makes the URL that a person opens and trades the code that comes back for tokens. There are two
//! ways through these: [`Login`] from a terminal, and [`BrowserLogin`] from the account page.

mod browser;
mod pending;
mod plan;
mod redirect;
mod registration;

pub use browser::{BrowserLogin, Visitor};
pub use pending::Connected;
use pending::PendingLogin;
use plan::LoginPlan;
use redirect::RedirectListener;
use registration::ClientKind;
pub(crate) use registration::forget_client;
use toolgate_adapter::UpstreamError;
use url::Url;

use crate::{Accounts, Challenge, OAuthUpstream, discovery, rejected};

/// Why a login cannot go on. A peer's words in these are already [`quoted`](crate::quoted).
#[derive(Debug, thiserror::Error)]
enum LoginError {
    #[error("its metadata names no authorization server")]
    NoIssuer,
    #[error("{0} does not say that it supports PKCE; if it does, set `issuer`")]
    NoPkce(String),
    #[error(
        "`client_id` is a client of {old}, and the server now names {new}; \
         if that is right, set `issuer`"
    )]
    IssuerChanged { old: String, new: String },
    #[error(
        "{issuer} takes no registration; register a client there with the redirect URI \
         {redirect_uri}, and set {keys} in the namespace's `oauth`"
    )]
    NoRegistration { issuer: String, redirect_uri: String, keys: &'static str },
    #[error("cannot listen on `redirect_port`: {0}")]
    Listen(std::io::Error),
    #[error("that is not the address that the browser was sent to")]
    NotAnAddress,
    #[error("that address belongs to another login")]
    WrongState,
    #[error("the answer does not say that it is from {0}")]
    WrongIssuer(String),
    #[error("the answer is from {0}; if that is the service's issuer, set `issuer` to it")]
    UnknownIssuer(String),
    #[error("the namespace's settings have changed since the login began")]
    SettingsChanged,
    #[error("it was refused: {0}")]
    Refused(String),
}

impl From<LoginError> for UpstreamError {
    fn from(error: LoginError) -> Self {
        rejected(error)
    }
}

/// A login from a terminal, which waits for a person.
pub struct Login {
    /// The page for the person to open.
    pub url: Url,
    pub scopes: Vec<String>,
    accounts: Accounts,
    upstream: OAuthUpstream,
    principal: Option<String>,
    listener: RedirectListener,
    pending: PendingLogin,
}

impl Login {
    /// Without a `principal`, it makes the shared login.
    pub async fn begin(
        accounts: &Accounts,
        upstream: OAuthUpstream,
        principal: Option<&str>,
    ) -> Result<Self, UpstreamError> {
        let plan = LoginPlan::discover(accounts, &upstream, principal).await?;
        let settings = &upstream.settings;
        let listener = RedirectListener::open(settings.redirect_host, settings.redirect_port).await;
        let listener = listener.map_err(LoginError::Listen)?;
        let client = match registration::configured_client(settings, &plan.issuer) {
            Some(client) => client,
            None => {
                let kind = ClientKind::Native;
                registration::register(&upstream, &plan, &listener.uri, kind).await?.client
            }
        };
        let scopes = plan.scopes.clone();
        let (url, pending) = PendingLogin::begin(&upstream, plan, client, listener.uri.clone())?;
        let principal = principal.map(String::from);
        Ok(Self { url, scopes, accounts: accounts.clone(), upstream, principal, listener, pending })
    }

    /// Waits for the browser, and returns the address that it came back to.
    pub async fn redirected(&self) -> Result<String, UpstreamError> {
        self.listener.visit(&self.pending.state).await.map(Into::into).map_err(rejected)
    }

    /// `address` is from [`Self::redirected`], or was pasted by a person on another machine.
    pub async fn finish(self, address: &str) -> Result<Connected, UpstreamError> {
        let address = Url::parse(address.trim()).map_err(|_| LoginError::NotAnAddress)?;
        let query = address.query().unwrap_or_default();
        self.pending.finish(&self.accounts, &self.upstream, self.principal.as_deref(), query).await
    }
}

/// Whether an MCP server wants a bearer token, and has an authorization server that gives one. A
/// server that takes only API keys has none.
pub async fn is_asking_for_login(upstream: &OAuthUpstream) -> bool {
    let OAuthUpstream { endpoint, fetcher, server, .. } = upstream;
    let Ok(challenge) = Challenge::provoke(endpoint).await else { return false };
    if challenge.metadata.is_some() {
        return true;
    }
    let Ok(resource) = discovery::resource(fetcher, server, None).await else { return false };
    let Some(name) = resource.authorization_servers.first() else { return false };
    discovery::metadata_at(fetcher, name).await.is_ok()
}
