//! Keeps one upstream supplied with an access token.
//!
//! However many calls want a new token, it is fetched once: renewals take turns, and each first
//! looks whether the one before has left a usable token. A login is shared with other processes
//! as well, which `refresh` deals with. If the upstream rejects a new token like the last, renewal
//! backs off, so that a broken upstream cannot make the gateway flood the provider.

mod refresh;

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate_adapter::{Delegation, UpstreamError};
use toolgate_config::{GrantType, HttpEndpoint, OAuth};
use url::Url;

use crate::discovery::{self, IssuerMetadata};
use crate::fetch::Fetcher;
use crate::grant::{OAuthClient, TokenAudience, TokenEndpoint, TokenError, TokenRequest};
use crate::store::LoginStore;
use crate::{Challenge, Token, rejected};

/// A running gateway stops using a login at most this long after it is deleted.
pub const FORGET_DELAY: Duration = Duration::from_millis(100);
const NO_LOGIN: &str = "nobody has logged in to it";
const SAME_TOKEN: &str = "the exchange gave back the caller's own token, which is never passed on";

pub struct Authorizer {
    pub(crate) settings: Arc<OAuth>,
    pub(crate) server: Url,
    pub(crate) fetcher: Fetcher,
    store: LoginStore,
    /// The command by which an operator would log in.
    login_command: String,
    delegation: Option<Arc<Delegation>>,
    current: Mutex<Option<Arc<Token>>>,
    renewing: tokio::sync::Mutex<()>,
    /// When it was last checked that the login is still on disk.
    checked_at: Mutex<Option<Instant>>,
}

impl Authorizer {
    /// Without a `delegation`, the tokens are for the gateway's own requests.
    pub fn new(
        namespace: &str,
        endpoint: &HttpEndpoint,
        settings: Arc<OAuth>,
        delegation: Option<Arc<Delegation>>,
    ) -> Result<Arc<Self>, UpstreamError> {
        let server = Url::parse(&endpoint.url.to_string()).map_err(rejected)?;
        let named = [
            Some(server.as_str()),
            settings.issuer.as_deref(),
            settings.token_url.as_ref().map(Url::as_str),
        ];
        let named = named.into_iter().flatten();
        let fetcher = Fetcher::new(named, &settings.allow_hosts, endpoint.ca_file.clone());
        let principal = match &delegation {
            Some(delegation) if settings.per_principal => Some(delegation.principal.as_str()),
            _ => None,
        };
        let resource = discovery::canonical(&server);
        Ok(Arc::new(Self {
            store: LoginStore::new(&settings.folder, namespace, &resource, principal),
            login_command: match principal {
                Some(name) => format!("toolgate login {namespace} --principal {name}"),
                None => format!("toolgate login {namespace}"),
            },
            settings,
            server,
            fetcher,
            delegation,
            current: Mutex::default(),
            renewing: tokio::sync::Mutex::default(),
            checked_at: Mutex::default(),
        }))
    }

    /// Whether requests are to carry a token: OAuth is configured, or somebody has logged in.
    pub async fn is_in_use(&self) -> bool {
        !self.settings.is_implicit
            || matches!(self.with_store(|store| Ok(store.is_empty())).await, Ok(false))
    }

    /// A clause for a refusal that a login could cure.
    pub fn advice(&self) -> Option<String> {
        (self.settings.grant == GrantType::Login)
            .then(|| format!("an operator can run `{}`", self.login_command))
    }

    /// The current token, or a new one if that is no longer usable.
    pub async fn token(self: &Arc<Self>) -> Result<Arc<Token>, UpstreamError> {
        self.drop_forgotten_login().await?;
        let subject = match (&self.delegation, self.settings.grant) {
            (Some(delegation), GrantType::Exchange) => delegation.subject.lock().clone(),
            _ => None,
        };
        if let Some(token) = self.current_for(&subject).filter(|token| token.is_usable()) {
            return Ok(token);
        }
        // In a task, as a refresh that is given up halfway would lose the only good refresh token.
        let renewal = tokio::spawn(Arc::clone(self).renew(subject)).await;
        renewal.map_err(|_| UpstreamError::unavailable("the gateway is shutting down"))?
    }

    /// Notes how the upstream answered `token`, and says whether another token might fare better.
    pub async fn report(&self, token: &Token, status: StatusCode, headers: &HeaderMap) -> bool {
        if status == StatusCode::FORBIDDEN
            && self.settings.grant == GrantType::Login
            && let Some(Challenge { lacks_scope: true, scope, .. }) = Challenge::read(headers)
        {
            token.set_lacks_scope(true);
            let scope = scope.unwrap_or_default();
            if let Err(error) = self.with_store(move |store| store.add_scopes(&scope)).await {
                tracing::warn!("the scope that the upstream wants cannot be noted: {error}");
            }
            return true;
        }
        if status == StatusCode::UNAUTHORIZED {
            token.reject();
            return true;
        }
        if status.is_success() {
            token.end_backoff();
        }
        false
    }

    async fn drop_forgotten_login(&self) -> Result<(), UpstreamError> {
        let now = Instant::now();
        let is_recent = self.checked_at.lock().is_some_and(|at| now < at + FORGET_DELAY);
        if self.settings.grant != GrantType::Login || is_recent {
            return Ok(());
        }
        if self.with_store(|store| Ok(store.is_empty())).await? {
            *self.current.lock() = None;
        }
        *self.checked_at.lock() = Some(now);
        Ok(())
    }

    fn current_for(&self, subject: &Option<Arc<str>>) -> Option<Arc<Token>> {
        self.current.lock().clone().filter(|token| token.subject == *subject)
    }

    async fn renew(
        self: Arc<Self>,
        subject: Option<Arc<str>>,
    ) -> Result<Arc<Token>, UpstreamError> {
        let _turn = self.renewing.lock().await;
        let old = self.current_for(&subject);
        let new = match (&old, self.settings.grant) {
            (Some(old), _) if old.is_usable() => None,
            (_, GrantType::Login) => self.renew_login(old.as_deref()).await?,
            (Some(old), _) if old.is_in_backoff() => None,
            _ => Some(self.request_as_client(subject).await?),
        };
        let Some(new) = new else { return old.ok_or_else(|| self.needs_login(NO_LOGIN)) };
        if old.is_some_and(|old| old.is_rejected()) {
            new.begin_backoff();
        }
        let new = Arc::new(new);
        *self.current.lock() = Some(Arc::clone(&new));
        Ok(new)
    }

    /// In exchange for `subject` if there is one, and otherwise by the client's credentials alone.
    async fn request_as_client(&self, subject: Option<Arc<str>>) -> Result<Token, UpstreamError> {
        let settings = &*self.settings;
        let issuer = match (&settings.token_url, &settings.issuer) {
            (None, Some(name)) => discovery::issuer(&self.fetcher, name)
                .await
                .map_err(|cause| TokenError::from(cause).for_call())?,
            (url, _) => IssuerMetadata {
                token_endpoint: url.as_ref().map(ToString::to_string),
                ..IssuerMetadata::default()
            },
        };
        let url = issuer.token_url()?;
        let id = settings.client_id.clone().unwrap_or_default();
        let client = OAuthClient::of(&issuer, id, settings.client_secret.clone());
        let scope = &settings.scopes.join(" ");
        let request = match subject.as_deref() {
            Some(subject) => TokenRequest::Exchange { scope, subject },
            None => TokenRequest::ClientCredentials { scope },
        };
        // Providers that go by audience often refuse a resource.
        let resource = discovery::canonical(&self.server);
        let target = settings
            .audience
            .as_deref()
            .map_or(TokenAudience::Resource(&resource), TokenAudience::Audience);

        let endpoint = TokenEndpoint { fetcher: &self.fetcher, url: &url, client: &client };
        let issued = endpoint.request_by_either_method(request, target).await;
        let mut token = Token::issued(issued.map_err(TokenError::for_call)?)?;
        if subject.as_deref() == Some(&token.text) {
            return Err(rejected(SAME_TOKEN));
        }
        token.subject = subject;
        Ok(token)
    }

    fn needs_login(&self, why: &str) -> UpstreamError {
        rejected(format!("{why}; {}", self.advice().unwrap_or_default()))
    }

    /// Runs `work`, which may block, off the runtime.
    pub(crate) async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&LoginStore) -> std::io::Result<T> + Send + 'static,
    ) -> Result<T, UpstreamError> {
        let store = self.store.clone();
        let done = tokio::task::spawn_blocking(move || work(&store)).await;
        let done = done.unwrap_or_else(|error| Err(error.into()));
        done.map_err(|error| rejected(format!("its login cannot be read or kept: {error}")))
    }
}
