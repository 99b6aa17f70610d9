//! Keeps one upstream supplied with an access token. However many calls want a new one, in however
//! many processes, it is fetched once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::HeaderValue;
use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate_adapter::{Delegation, UpstreamError};
use toolgate_config::{Grant, HttpEndpoint, OAuth};
use toolgate_core::Secrets;
use url::Url;

use crate::discovery::{self, Issuer};
use crate::fetch::Fetcher;
use crate::grant::{self, Client, Granted};
use crate::store::{Shelf, Stored};
use crate::{Challenge, rejected};

const MAX_MARGIN: Duration = Duration::from_secs(60);
const UNKNOWN_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// If a new token is turned away like the old, no further one is fetched for this long.
const FUTILITY: Duration = Duration::from_secs(30);
/// A running gateway stops using a login at most this long after it is deleted.
pub const FORGET_DELAY: Duration = Duration::from_millis(100);
const MAX_SCOPES: usize = 100;
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";

pub struct Token {
    pub header: HeaderValue,
    /// To take it out of whatever echoes it.
    pub secret: Secrets,
    text: String,
    /// The caller's token that it was exchanged for.
    subject: Option<Arc<str>>,
    renew_at: Instant,
    is_rejected: AtomicBool,
    /// A newer login may have taken its place.
    is_too_narrow: AtomicBool,
    futile_until: Mutex<Option<Instant>>,
}

impl Token {
    fn new(
        text: String,
        lifetime: Option<(Duration, Duration)>,
        subject: Option<Arc<str>>,
    ) -> Result<Self, UpstreamError> {
        let mut header = HeaderValue::try_from(format!("Bearer {text}"))
            .map_err(|_| rejected("its access token cannot be put in a header"))?;
        header.set_sensitive(true);
        let (whole, left) = lifetime.unwrap_or((UNKNOWN_LIFETIME, UNKNOWN_LIFETIME));
        let renew_at =
            Instant::now() + left.min(UNKNOWN_LIFETIME).saturating_sub(MAX_MARGIN.min(whole / 10));
        let (is_rejected, is_too_narrow, futile_until) = Default::default();
        Ok(Self {
            secret: Secrets::everywhere(vec![text.clone()]),
            header,
            text,
            subject,
            renew_at,
            is_rejected,
            is_too_narrow,
            futile_until,
        })
    }

    fn is_good(&self) -> bool {
        Instant::now() < self.renew_at
            && !self.is_rejected.load(Ordering::Relaxed)
            && !self.is_too_narrow.load(Ordering::Relaxed)
    }

    fn is_futile_to_renew(&self) -> bool {
        self.futile_until.lock().is_some_and(|until| Instant::now() < until.min(self.renew_at))
    }
}

pub struct Authorizer {
    pub(crate) settings: Arc<OAuth>,
    pub(crate) server: Url,
    pub(crate) fetcher: Fetcher,
    pub(crate) shelf: Shelf,
    /// What an operator would run.
    login_command: String,
    delegation: Option<Arc<Delegation>>,
    held: Mutex<Option<Arc<Token>>>,
    renewing: tokio::sync::Mutex<()>,
    /// When the login was last seen to be still on disk.
    seen_at: Mutex<Option<Instant>>,
}

impl Authorizer {
    /// Without a `delegation`, it is for the gateway's own requests.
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
        let principal = delegation
            .as_ref()
            .filter(|_| settings.per_principal)
            .map(|own| own.principal.as_str());
        let (held, renewing) = Default::default();
        Ok(Arc::new(Self {
            fetcher: Fetcher::new(
                named.into_iter().flatten(),
                &settings.allow_hosts,
                endpoint.ca_file.clone(),
            ),
            shelf: Shelf::new(
                &settings.folder,
                namespace,
                &discovery::canonical(&server),
                principal,
            ),
            login_command: format!(
                "toolgate login {namespace}{}",
                principal.map(|name| format!(" --principal {name}")).unwrap_or_default()
            ),
            settings,
            server,
            delegation,
            held,
            renewing,
            seen_at: Mutex::default(),
        }))
    }

    pub async fn is_in_use(&self) -> bool {
        !self.settings.is_implicit
            || self.on_disk(|shelf| Ok(!shelf.is_empty())).await.unwrap_or_default()
    }

    /// A clause for a refusal that a login could cure.
    pub fn advice(&self) -> Option<String> {
        (self.settings.grant == Grant::Login)
            .then(|| format!("an operator can run `{}`", self.login_command))
    }

    pub async fn token(self: &Arc<Self>) -> Result<Arc<Token>, UpstreamError> {
        self.drop_forgotten_login().await?;
        let subject = self
            .delegation
            .as_ref()
            .filter(|_| self.settings.grant == Grant::Exchange)
            .and_then(|own| own.subject.lock().clone());
        if let Some(token) = self.held_for(&subject).filter(|token| token.is_good()) {
            return Ok(token);
        }
        // A refresh that is given up halfway would lose the only good refresh token.
        let renewal = tokio::spawn(Arc::clone(self).renew(subject)).await;
        renewal.map_err(|_| UpstreamError::unavailable("the gateway is shutting down"))?
    }

    /// Takes note of how the upstream met `token`, and says whether another token might fare better.
    pub async fn report(
        &self,
        token: &Token,
        status: http::StatusCode,
        headers: &http::HeaderMap,
    ) -> bool {
        let missed = (status == 403)
            .then(|| Challenge::read(headers))
            .flatten()
            .filter(|challenge| challenge.lacks_scope);
        if let Some(challenge) = missed.filter(|_| self.settings.grant == Grant::Login) {
            token.is_too_narrow.store(true, Ordering::Relaxed);
            let _ = self
                .on_disk(move |shelf| note_scope(shelf, &challenge.scope.unwrap_or_default()))
                .await;
            return true;
        }
        token.is_rejected.fetch_or(status == 401, Ordering::Relaxed);
        token.futile_until.lock().take_if(|_| status.is_success());
        status == 401
    }

    async fn drop_forgotten_login(&self) -> Result<(), UpstreamError> {
        let now = Instant::now();
        let is_fresh = self.seen_at.lock().is_some_and(|seen| now < seen + FORGET_DELAY);
        if self.settings.grant != Grant::Login || is_fresh {
            return Ok(());
        }
        if self.on_disk(|shelf| Ok(shelf.is_empty())).await? {
            *self.held.lock() = None;
        }
        *self.seen_at.lock() = Some(now);
        Ok(())
    }

    fn held_for(&self, subject: &Option<Arc<str>>) -> Option<Arc<Token>> {
        self.held.lock().clone().filter(|token| token.subject == *subject)
    }

    async fn renew(
        self: Arc<Self>,
        subject: Option<Arc<str>>,
    ) -> Result<Arc<Token>, UpstreamError> {
        let _turn = self.renewing.lock().await;
        let old = self.held_for(&subject);
        let new = match (&old, self.settings.grant) {
            (Some(old), _) if old.is_good() => None,
            (_, Grant::Login) => self.renew_login(old.as_deref()).await?,
            (Some(old), _) if old.is_futile_to_renew() => None,
            _ => Some(self.ask_as_client(subject).await?),
        };
        let follows_rejection =
            old.as_ref().is_some_and(|old| old.is_rejected.load(Ordering::Relaxed));
        new.iter().for_each(|new| {
            *new.futile_until.lock() = follows_rejection.then(|| Instant::now() + FUTILITY)
        });
        let token = new
            .map(Arc::new)
            .or(old)
            .ok_or_else(|| self.needs_login("nobody has logged in to it"))?;
        *self.held.lock() = Some(Arc::clone(&token));
        Ok(token)
    }

    /// `None` if there is no better token than `old`.
    async fn renew_login(&self, old: Option<&Token>) -> Result<Option<Token>, UpstreamError> {
        let (guard, stored) = self.on_disk(|shelf| Ok((shelf.lock()?, shelf.read()?))).await?;
        let mut stored = stored.ok_or_else(|| self.needs_login("nobody has logged in to it"))?;
        if self.settings.issuer.as_ref().is_some_and(|issuer| {
            issuer.trim_end_matches('/') != stored.issuer.trim_end_matches('/')
        }) {
            return Err(self.needs_login("its login is from another issuer"));
        }
        let token_of =
            |stored: &Stored| Token::new(stored.access_token.clone(), stored.lifetime(), None);
        let (kept, same) = (token_of(&stored)?, old.filter(|old| old.text == stored.access_token));
        let is_rejected = same.is_some_and(|old| old.is_rejected.load(Ordering::Relaxed));
        if same.is_some_and(Token::is_futile_to_renew) {
            return Ok(None);
        } else if kept.is_good() && !is_rejected {
            same.inspect(|old| old.is_too_narrow.store(false, Ordering::Relaxed));
            return Ok(Some(kept).filter(|_| same.is_none_or(|old| !old.is_good())));
        }
        let refresh_token = stored
            .refresh_token
            .clone()
            .ok_or_else(|| self.needs_login("its login has expired"))?;
        let configured = self
            .settings
            .client_secret
            .clone()
            .filter(|_| self.settings.client_id.as_ref() == Some(&stored.client.id));
        let client =
            Client { secret: stored.client.secret.clone().or(configured), ..stored.client.clone() };
        let fields = [
            ("grant_type", "refresh_token"),
            ("refresh_token", &refresh_token),
            ("resource", &stored.resource),
        ];
        let granted = grant::request(
            &self.fetcher,
            &discovery::parse("token_endpoint", Some(&stored.token_endpoint))?,
            &client,
            &fields,
        )
        .await;
        let outcome = match granted {
            Ok(granted) => {
                stored = stored.renewed(granted);
                token_of(&stored).map(Some)
            }
            Err(denied) if ["invalid_grant", "invalid_client"].contains(&&*denied.code) => {
                stored.refresh_token.take_if(|_| denied.code == "invalid_grant");
                Err(self.needs_login(&format!("its login has ended ({})", denied.cause)))
            }
            Err(_)
                if !is_rejected && stored.lifetime().is_some_and(|(_, left)| !left.is_zero()) =>
            {
                return Ok(Some(kept));
            }
            Err(denied) => return Err(unobtainable(denied.cause)),
        };
        self.on_disk(move |shelf| shelf.write(&stored).map(|()| drop(guard))).await?;
        outcome
    }

    async fn ask_as_client(&self, subject: Option<Arc<str>>) -> Result<Token, UpstreamError> {
        let OAuth { client_id, client_secret, issuer, token_url, scopes, audience, .. } =
            &*self.settings;
        let found = match (token_url, issuer) {
            (None, Some(issuer)) => {
                discovery::issuer(&self.fetcher, issuer).await.map_err(unobtainable)?
            }
            _ => Issuer {
                token_endpoint: token_url.as_ref().map(ToString::to_string),
                ..Issuer::default()
            },
        };
        let (url, scope) = (
            discovery::parse("token_endpoint", found.token_endpoint.as_deref())?,
            scopes.join(" "),
        );
        // Providers that go by audience often refuse a resource.
        let target = audience.clone().map_or_else(
            || ("resource", discovery::canonical(&self.server)),
            |own| ("audience", own),
        );
        let mut fields = vec![("scope", &*scope), (target.0, &*target.1)];
        match subject.as_deref() {
            Some(subject) => fields.extend([
                ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
                ("subject_token", subject),
                ("subject_token_type", ACCESS_TOKEN),
                ("requested_token_type", ACCESS_TOKEN),
            ]),
            None => fields.push(("grant_type", "client_credentials")),
        }
        let client =
            Client::at(&found, client_id.clone().unwrap_or_default(), client_secret.clone());
        let granted = match grant::request(&self.fetcher, &url, &client, &fields).await {
            // RFC 6749 has servers accept Basic, and some take the secret only in the form.
            Err(denied) if denied.code == "invalid_client" && !client.posts_secret => {
                grant::request(
                    &self.fetcher,
                    &url,
                    &Client { posts_secret: true, ..client },
                    &fields,
                )
                .await
            }
            granted => granted,
        };
        let Granted { access_token, lifetime, .. } =
            granted.map_err(|denied| unobtainable(denied.cause))?;
        if subject.as_deref() == Some(&access_token) {
            return Err(rejected(
                "the exchange gave back the caller's own token, which is never passed on",
            ));
        }
        Token::new(access_token, lifetime.map(|time| (time, time)), subject)
    }

    fn needs_login(&self, why: &str) -> UpstreamError {
        rejected(format!("{why}; {}", self.advice().unwrap_or_default()))
    }

    pub(crate) async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shelf) -> std::io::Result<T> + Send + 'static,
    ) -> Result<T, UpstreamError> {
        let shelf = self.shelf.clone();
        let done = tokio::task::spawn_blocking(move || work(&shelf))
            .await
            .unwrap_or_else(|error| Err(error.into()));
        done.map_err(|error| rejected(format!("its login cannot be read or kept: {error}")))
    }
}

fn unobtainable(cause: UpstreamError) -> UpstreamError {
    UpstreamError { message: format!("no access token could be had: {cause}"), ..cause }
}

/// The next login asks for it too.
fn note_scope(shelf: &Shelf, scope: &str) -> std::io::Result<()> {
    let _guard = shelf.lock()?;
    let Some(mut stored) = shelf.read()? else { return Ok(()) };
    let new = Vec::from_iter(
        scope
            .split_whitespace()
            .filter(|one| !stored.scopes.iter().any(|known| known == one))
            .map(String::from),
    );
    if new.is_empty() || stored.scopes.len() + new.len() > MAX_SCOPES {
        return Ok(());
    }
    stored.scopes.extend(new);
    shelf.write(&stored)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_token_is_good_until_a_minute_before_it_expires() {
        let hour = Duration::from_secs(3600);
        let token = Token::new("token".into(), Some((hour, hour)), None).unwrap();
        tokio::time::advance(Duration::from_secs(3539)).await;
        assert!(token.is_good());
        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(!token.is_good());
    }
}
