//! Keeps one upstream supplied with an access token.
//!
//! However many calls want a new token, it is fetched once: renewals take turns, and each first
//! looks whether the one before has left a usable token. A login is shared with other processes
//! as well, which `refresh` deals with. If the upstream rejects a new token like the last, renewal
//! backs off, so that a broken upstream cannot make the gateway flood the provider.

mod refresh;

use std::sync::Arc;

use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use toolgate_adapter::{Delegation, ErrorKind, UpstreamError};
use toolgate_config::{GrantType, HttpEndpoint, OAuth, ResourceIndicator};
use toolgate_store::Stored;
use toolgate_wire::text::shell_word;

use crate::accounts::{Account, Lookup, StoredLogin};
use crate::discovery::{self, IssuerMetadata};
use crate::grant::{OAuthClient, TokenAudience, TokenEndpoint, TokenError, TokenRequest};
use crate::{AccountKey, Accounts, Challenge, OAuthUpstream, Token, providers, quoted, rejected};

const SHUTTING_DOWN: &str = "the gateway is shutting down";
const SAME_TOKEN: &str = "the exchange gave back the caller's own token, which is never passed on";

pub struct Authorizer {
    upstream: OAuthUpstream,
    accounts: Accounts,
    /// The login that it uses, if its grant is a login.
    key: AccountKey,
    delegation: Option<Arc<Delegation>>,
    current: Mutex<Option<Arc<Token>>>,
    renewing: tokio::sync::Mutex<()>,
}

impl Authorizer {
    /// Without a `delegation`, the tokens are for the gateway's own requests.
    pub fn new(
        accounts: &Accounts,
        namespace: &str,
        endpoint: &HttpEndpoint,
        settings: Arc<OAuth>,
        delegation: Option<Arc<Delegation>>,
    ) -> Result<Arc<Self>, UpstreamError> {
        let principal = match &delegation {
            Some(delegation) if settings.per_principal => Some(delegation.principal.as_str()),
            _ => None,
        };
        let upstream = OAuthUpstream::new(namespace, endpoint, settings)?;
        Ok(Arc::new(Self {
            key: upstream.key(principal),
            upstream,
            accounts: accounts.clone(),
            delegation,
            current: Mutex::default(),
            renewing: tokio::sync::Mutex::default(),
        }))
    }

    /// Whether requests are to carry a token: OAuth is configured, or somebody has logged in.
    pub async fn is_in_use(&self) -> bool {
        if !self.upstream.settings.is_implicit {
            return true;
        }
        // Most servers need no login, so a command that could not open the store tries without.
        self.accounts.open_failure().is_none()
            && !matches!(self.accounts.find_cached(&self.key).await, Ok(Lookup::Missing))
    }

    /// A clause for a refusal that a login could cure.
    pub fn advice(&self) -> Option<String> {
        if !self.is_login() {
            return None;
        }
        if let Some(failure) = self.accounts.open_failure() {
            return Some(format!("any login to it is in the store, which is not open: {failure}"));
        }
        let AccountKey { namespace, principal, .. } = &self.key;
        let option = principal.as_ref().map(|name| format!(" --principal {}", shell_word(name)));
        let option = option.unwrap_or_default();
        Some(format!("an operator can run `toolgate login {namespace}{option}`"))
    }

    /// The current token, or a new one if that is no longer usable. A principal's own login that
    /// cannot give one fails with [`ErrorKind::NotConnected`].
    pub async fn token(self: &Arc<Self>) -> Result<Arc<Token>, UpstreamError> {
        if self.is_login() {
            self.drop_token_of_earlier_login().await?;
        }
        let subject = match (&self.delegation, self.upstream.settings.grant) {
            (Some(delegation), GrantType::Exchange) => delegation.subject.lock().clone(),
            _ => None,
        };
        if let Some(token) = self.current_for(&subject).filter(|token| token.is_usable()) {
            return Ok(token);
        }
        // In a task, as a refresh that is given up halfway would lose the only good refresh token.
        let renewal = tokio::spawn(Arc::clone(self).renew(subject)).await;
        renewal.map_err(|_| UpstreamError::unavailable(SHUTTING_DOWN))?
    }

    /// Notes how the upstream answered `token`, and says whether another token might fare better.
    pub async fn report(&self, token: &Token, status: StatusCode, headers: &HeaderMap) -> bool {
        if status == StatusCode::UNAUTHORIZED {
            token.reject();
            return true;
        }
        let is_its_login =
            |account: &Stored<Account>| Some(account.value.connected_at) == token.connected_at;
        if status.is_success() {
            token.end_backoff();
            if self.is_login()
                && let Some(account) = self.accounts.last_read(&self.key)
                && is_its_login(&account)
                && account.value.login().is_some_and(|login| login.was_refused)
            {
                self.note_refusal(&account, false).await;
            }
            return false;
        }
        let Some(scope) = self.missing_scope(status, headers) else { return false };
        let Ok(Lookup::Found(account)) = self.accounts.find_cached(&self.key).await else {
            return false;
        };
        // A refresh would not widen the scope, but a newer login may have.
        if !is_its_login(&account) {
            return true;
        }
        self.note(&account, |login| login.add_scopes(&scope)).await;
        false
    }

    /// The error for a response that says that a principal's own login lacks a scope, if connecting
    /// again would ask for it. It is for after [`Self::report`], with no other token to try.
    pub fn scope_error(&self, status: StatusCode, headers: &HeaderMap) -> Option<UpstreamError> {
        let scope = self.missing_scope(status, headers)?;
        let configured = &self.upstream.settings.scopes;
        let is_asked_for =
            |wanted| configured.is_empty() || configured.iter().any(|it| it == wanted);
        if self.key.principal.is_none() || !scope.split_whitespace().all(is_asked_for) {
            return None;
        }
        Some(self.needs_login(&match &*scope {
            "" => "its login lacks a scope".to_owned(),
            scope => format!("its login lacks the scope `{}`", quoted(scope)),
        }))
    }

    /// Whether its tokens are of an account that a principal has connected.
    pub fn is_for_own_account(&self) -> bool {
        self.key.principal.is_some()
    }

    fn is_login(&self) -> bool {
        self.upstream.settings.grant == GrantType::Login
    }

    /// The scopes that a response wants of a login. Empty if it does not name them.
    fn missing_scope(&self, status: StatusCode, headers: &HeaderMap) -> Option<String> {
        if status != StatusCode::FORBIDDEN || !self.is_login() {
            return None;
        }
        let challenge = Challenge::read(headers)?;
        challenge.lacks_scope.then(|| challenge.scope.unwrap_or_default())
    }

    async fn drop_token_of_earlier_login(&self) -> Result<(), UpstreamError> {
        let account = self.require_login(self.accounts.find_cached(&self.key).await?);
        let connected_at = account.as_ref().ok().map(|account| account.value.connected_at);
        self.current.lock().take_if(|token| token.connected_at != connected_at);
        account.map(drop)
    }

    /// The account that was `found`, if it is a login that may be used.
    fn require_login(&self, found: Lookup) -> Result<Arc<Stored<Account>>, UpstreamError> {
        let account = match found {
            Lookup::Found(account) => account,
            Lookup::Missing => return Err(self.no_login()),
            Lookup::Unreadable(why) => {
                return Err(self.needs_login(&format!("its login cannot be read: {why}")));
            }
        };
        let login = account.value.login().ok_or_else(|| self.no_login())?;
        if !self.upstream.has_issued(login) {
            return Err(self.needs_login("its login is from another issuer"));
        }
        if login.has_ended {
            return Err(self.needs_login("its login has ended"));
        }
        Ok(account)
    }

    async fn note_refusal(&self, account: &Stored<Account>, was_refused: bool) {
        let change = |login: &mut StoredLogin| {
            std::mem::replace(&mut login.was_refused, was_refused) != was_refused
        };
        self.note(account, change).await;
    }

    /// Stores a `change` that no call depends on.
    async fn note(&self, account: &Stored<Account>, change: impl Fn(&mut StoredLogin) -> bool) {
        if let Err(error) = Box::pin(self.accounts.update_login(account, change)).await {
            tracing::warn!("what the upstream made of a login cannot be noted: {error}");
        }
        self.accounts.read_afresh(&self.key);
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
        let new = match (&old, self.upstream.settings.grant) {
            (Some(old), _) if old.is_usable() => None,
            (_, GrantType::Login) => self.renew_login(old.as_deref()).await?,
            (Some(old), _) if old.is_in_backoff() => None,
            _ => Some(self.request_as_client(subject).await?),
        };
        let Some(new) = new else { return old.ok_or_else(|| self.no_login()) };
        if old.is_some_and(|old| old.is_rejected()) {
            new.begin_backoff();
        }
        let new = Arc::new(new);
        *self.current.lock() = Some(Arc::clone(&new));
        Ok(new)
    }

    /// In exchange for `subject` if there is one, and otherwise by the client's credentials alone.
    async fn request_as_client(&self, subject: Option<Arc<str>>) -> Result<Token, UpstreamError> {
        let OAuthUpstream { settings, fetcher, server, .. } = &self.upstream;
        let issuer = match (&settings.token_url, &settings.issuer) {
            (None, Some(name)) => discovery::issuer(fetcher, name)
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
        let is_on_behalf_of = settings.grant == GrantType::Exchange
            && settings.on_behalf_of.unwrap_or_else(|| providers::is_entra(&url));
        let scope = &if is_on_behalf_of && subject.is_none() {
            providers::entra_application_scope(&settings.scopes)
        } else {
            settings.scopes.join(" ")
        };
        let request = match subject.as_deref() {
            Some(subject) if is_on_behalf_of => TokenRequest::OnBehalfOf { scope, subject },
            Some(subject) => TokenRequest::Exchange { scope, subject },
            None => TokenRequest::ClientCredentials { scope },
        };
        let resource = match &settings.resource {
            ResourceIndicator::Upstream if is_on_behalf_of => None,
            _ => self.upstream.resource(discovery::canonical(server), &url),
        };
        let target = match &settings.audience {
            // Providers that go by audience often refuse a resource.
            Some(audience) => TokenAudience::Audience(audience),
            None => TokenAudience::of_resource(resource.as_deref()),
        };

        let endpoint = TokenEndpoint { fetcher, url: &url, client: &client };
        let issued = endpoint.request_by_either_method(request, target).await;
        let mut token = Token::issued(issued.map_err(TokenError::for_call)?)?;
        if subject.as_deref() == Some(&token.text) {
            return Err(rejected(SAME_TOKEN));
        }
        token.subject = subject;
        Ok(token)
    }

    fn no_login(&self) -> UpstreamError {
        self.needs_login(match self.key.principal {
            Some(_) => "no account is connected",
            None => "nobody has logged in to it",
        })
    }

    /// For a principal's own login the message is only the cause, as the engine adds what to do.
    fn needs_login(&self, why: &str) -> UpstreamError {
        match self.key.principal {
            Some(_) => UpstreamError::new(ErrorKind::NotConnected, why),
            None => rejected(format!("{why}; {}", self.advice().unwrap_or_default())),
        }
    }
}
