//! The authorization code flow, with PKCE, as MCP specifies it.
//!
//! [`Login::begin`] asks the server for a challenge, discovers its authorization server, and makes
//! the URL that a person opens. [`Login::finish`] takes the address that their browser comes back
//! to, trades its code for tokens, and stores them.

use std::sync::Arc;

use oauth2::basic::BasicClient;
use oauth2::{
    AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
};
use toolgate_adapter::UpstreamError;
use toolgate_config::{HttpEndpoint, OAuth};
use url::Url;

use crate::discovery::{self, IssuerMetadata, ResourceMetadata, lists};
use crate::grant::{OAuthClient, TokenAudience, TokenEndpoint, TokenRequest};
use crate::redirect::RedirectListener;
use crate::store::StoredLogin;
use crate::{Authorizer, Challenge, quoted, registration, rejected};

/// Why a login cannot go on. A peer's words in these are already [`quoted`].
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
    #[error("cannot listen on `redirect_port`: {0}")]
    Listen(std::io::Error),
    #[error("that is not the address that the browser was sent to")]
    NotAnAddress,
    #[error("that address belongs to another login")]
    WrongState,
    #[error("the answer does not say that it is from {0}")]
    WrongIssuer(String),
    #[error("it was refused: {0}")]
    Refused(String),
}

impl From<LoginError> for UpstreamError {
    fn from(error: LoginError) -> Self {
        rejected(error)
    }
}

/// A login that waits for a person.
pub struct Login {
    /// The page for the person to open.
    pub url: Url,
    pub scopes: Vec<String>,
    authorizer: Arc<Authorizer>,
    issuer: IssuerMetadata,
    resource: String,
    client: OAuthClient,
    listener: RedirectListener,
    redirect: RedirectUrl,
    state: CsrfToken,
    verifier: PkceCodeVerifier,
}

impl Login {
    pub async fn begin(
        authorizer: Arc<Authorizer>,
        endpoint: &HttpEndpoint,
    ) -> Result<Self, UpstreamError> {
        let Authorizer { settings, server, fetcher, .. } = &*authorizer;
        let challenge = Challenge::provoke(endpoint).await?;
        let resource = discovery::resource(fetcher, server, challenge.metadata.as_deref()).await?;
        let name = settings.issuer.as_ref().or(resource.authorization_servers.first());
        let issuer = discovery::issuer(fetcher, name.ok_or(LoginError::NoIssuer)?).await?;
        check_pkce(settings, &issuer)?;
        let page = issuer.authorization_url()?;
        fetcher.vet(&page)?;
        fetcher.vet(&issuer.token_url()?)?;

        // A login that cannot be read is about to be replaced.
        let mut earlier = authorizer.with_store(|store| store.read()).await.ok().flatten();
        if let Some(foreign) = earlier.take_if(|login| login.issuer != issuer.issuer) {
            check_client_may_move(settings, &foreign, &issuer)?;
        }
        let scopes = choose_scopes(settings, &challenge, &resource, &issuer, earlier);

        let listener = RedirectListener::open(settings.redirect_port).await;
        let listener = listener.map_err(LoginError::Listen)?;
        let redirect = RedirectUrl::new(listener.uri.clone()).map_err(rejected)?;
        let client = registration::choose_client(&authorizer, &issuer, &listener.uri).await?;

        let (pkce, verifier) = PkceCodeChallenge::new_random_sha256();
        let pages = BasicClient::new(ClientId::new(client.id.clone()))
            .set_auth_uri(AuthUrl::from_url(page))
            .set_redirect_uri(redirect.clone());
        let mut request = pages
            .authorize_url(|| CsrfToken::new_random_len(32))
            .set_pkce_challenge(pkce)
            .add_scopes(scopes.iter().cloned().map(Scope::new))
            .add_extra_param("resource", resource.resource.clone());
        if let Some(audience) = settings.audience.clone().filter(|name| !name.is_empty()) {
            request = request.add_extra_param("audience", audience);
        }
        let (url, state) = request.url();
        Ok(Self {
            url,
            scopes,
            authorizer,
            issuer,
            resource: resource.resource,
            client,
            listener,
            redirect,
            state,
            verifier,
        })
    }

    /// Waits for the browser, and returns the address that it came back to.
    pub async fn redirected(&self) -> Result<String, UpstreamError> {
        self.listener.visit(self.state.secret()).await.map(Into::into).map_err(rejected)
    }

    /// `address` is from [`Self::redirected`], or was pasted by a person on another machine.
    pub async fn finish(self, address: &str) -> Result<(), UpstreamError> {
        let code = self.code_in(address)?;
        let Self { authorizer, issuer, resource, mut client, redirect, verifier, scopes, .. } =
            self;
        let url = issuer.token_url()?;
        let endpoint = TokenEndpoint { fetcher: &authorizer.fetcher, url: &url, client: &client };
        let request = TokenRequest::Code { code: &code, verifier: &verifier, redirect: &redirect };
        let issued = endpoint.request(request, TokenAudience::Resource(&resource)).await;
        let issued = issued.map_err(|error| error.cause)?;
        if authorizer.settings.client_id.is_some() {
            // A configured secret stays in the configuration only.
            client.secret = None;
        }
        let login = StoredLogin::new(issuer.issuer, url.into(), resource, client, scopes, issued);
        authorizer
            .with_store(move |store| {
                let _lock = store.lock()?;
                store.write(&login)
            })
            .await
    }

    fn code_in(&self, address: &str) -> Result<String, LoginError> {
        let address = Url::parse(address.trim()).map_err(|_| LoginError::NotAnAddress)?;
        let param = |name| {
            address.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
        };
        if param("state").as_ref() != Some(self.state.secret()) {
            return Err(LoginError::WrongState);
        }
        // RFC 9207: the code of one issuer must not be taken to another.
        let is_from_issuer = match param("iss") {
            Some(named) => named == self.issuer.issuer,
            None => !self.issuer.authorization_response_iss_parameter_supported,
        };
        if !is_from_issuer {
            return Err(LoginError::WrongIssuer(quoted(&self.issuer.issuer)));
        }
        param("code").ok_or_else(|| {
            let words = ["error", "error_description"].into_iter().filter_map(param);
            LoginError::Refused(quoted(&Vec::from_iter(words).join(": ")))
        })
    }
}

/// Deletes the login, and says whether there was one.
pub async fn forget(authorizer: &Authorizer) -> Result<bool, UpstreamError> {
    authorizer.with_store(|store| store.forget()).await
}

fn check_pkce(settings: &OAuth, issuer: &IssuerMetadata) -> Result<(), LoginError> {
    let methods = &issuer.code_challenge_methods_supported;
    // Some issuers support it and do not say so, which the operator vouches for by naming one.
    let is_vouched_for = methods.is_none() && settings.issuer.is_some();
    if lists(methods, "S256") || is_vouched_for {
        return Ok(());
    }
    Err(LoginError::NoPkce(quoted(&issuer.issuer)))
}

/// A server must not be able to have the configured client's secret sent to another issuer.
fn check_client_may_move(
    settings: &OAuth,
    earlier: &StoredLogin,
    issuer: &IssuerMetadata,
) -> Result<(), LoginError> {
    if settings.issuer.is_some() || settings.client_id.as_ref() != Some(&earlier.client.id) {
        return Ok(());
    }
    Err(LoginError::IssuerChanged { old: quoted(&earlier.issuer), new: quoted(&issuer.issuer) })
}

/// The configured scopes, or else those that the server wants together with the `earlier` login's.
fn choose_scopes(
    settings: &OAuth,
    challenge: &Challenge,
    resource: &ResourceMetadata,
    issuer: &IssuerMetadata,
    earlier: Option<StoredLogin>,
) -> Vec<String> {
    let mut scopes = settings.scopes.clone();
    if scopes.is_empty() {
        match &challenge.scope {
            Some(scope) => scopes.extend(scope.split_whitespace().map(String::from)),
            None => scopes.extend(resource.scopes_supported.iter().flatten().cloned()),
        }
        scopes.extend(earlier.into_iter().flat_map(|login| login.scopes));
    }
    if !scopes.is_empty() && lists(&issuer.scopes_supported, "offline_access") {
        scopes.push("offline_access".into());
    }
    scopes.sort();
    scopes.dedup();
    scopes
}
