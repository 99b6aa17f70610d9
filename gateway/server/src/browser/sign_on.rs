//! A browser's trip to the provider and back.
//!
//! All that must be remembered meanwhile is in an encrypted cookie, named after the `state`. So
//! only the browser that set out can come back, it can do so to any replica, several tabs can be
//! under way at once, and a stranger's visit leaves nothing in the store.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::response::Response;
use http::{HeaderMap, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toolgate_core::Digest;
use toolgate_oauth::sign_on::{PendingSignOn, ProviderLogin, SignOn, SignOnError};
use toolgate_ops::holders::{self, Vouched};
use toolgate_ops::sessions::{Realm, SessionProof};
use toolgate_ops::users;
use toolgate_policy::Principal;

use super::{NewSession, Visit, provider_fingerprint};
use crate::http::auth::ListenerKind;
use crate::site::page::{PageError, redirect};

/// Where the provider sends a browser back to, on either listener.
pub const CALLBACK: &str = "/oauth/callback";

const COOKIE_STEM: &str = "signon-";
/// Long enough to reset a password or enrol a second factor on the way.
const PATIENCE: Duration = Duration::from_secs(30 * 60);
/// Beyond this the oldest trips are forgotten, as proxies refuse large headers.
const MAX_PENDING_BYTES: usize = 5000;
/// Browsers drop a cookie of over 4096 bytes, its name included.
const MAX_COOKIE_BYTES: usize = 3900;

const NO_SIGN_ON: &str = "This gateway has no sign-on. That needs `client_id` in `[auth]`.";
const NOT_BEGUN_HERE: &str = "This sign-in was not begun in this browser, or took too long, or is \
    already done. Signing in needs cookies.";

#[derive(Serialize, Deserialize)]
struct Trip<T> {
    pending: PendingSignOn,
    expires: SystemTime,
    next: T,
}

/// A person who is back from the provider, and whom the gateway lets in.
pub struct SignedOn {
    pub login: ProviderLogin,
    pub principal: Arc<Principal>,
    provider_fingerprint: String,
}

impl SignedOn {
    pub fn new_session(&self) -> NewSession<'_> {
        let proof = SessionProof::SignOn {
            provider: self.provider_fingerprint.clone(),
            groups: self.login.groups.clone(),
        };
        NewSession { principal: &self.login.name, proof, expires: None }
    }
}

impl Visit<'_> {
    /// Sends the browser to the provider. `next` comes back with it.
    pub async fn begin_sign_on(
        &self,
        next: impl Serialize,
        wants_refresh: bool,
    ) -> Result<Response, PageError> {
        let redirect_uri = format!("{}{CALLBACK}", self.base);
        let begun = self.sign_on()?.begin(&redirect_uri, wants_refresh).await;
        let (url, pending) = begun.map_err(|error| self.failure(&error))?;
        let name = cookie_name(&pending.state);
        let trip = Trip { pending, expires: SystemTime::now() + PATIENCE, next };
        let trip = serde_json::to_string(&trip)
            .map_err(|error| PageError::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
        let value = self.service.store.encrypt_text(self.purpose(), &trip).await?;
        if value.len() > MAX_COOKIE_BYTES {
            let why = "This address is too long to come back to after signing in.";
            return Err(PageError::new(StatusCode::URI_TOO_LONG, why));
        }

        let mut response = redirect(url.as_str());
        let mut pending_bytes = value.len();
        let cookies = self.cookies();
        for (name, value) in cookies.iter().rev().filter(|own| own.0.starts_with(COOKIE_STEM)) {
            pending_bytes += value.len();
            if pending_bytes > MAX_PENDING_BYTES {
                self.remove_cookie(response.headers_mut(), name);
            }
        }
        self.set_cookie(response.headers_mut(), &name, &value, PATIENCE);
        Ok(response)
    }

    /// The scopes that [`Self::begin_sign_on`] asks the provider for.
    pub async fn sign_on_scopes(&self, wants_refresh: bool) -> Result<Vec<String>, PageError> {
        self.sign_on()?.scopes(wants_refresh).await.map_err(|error| self.failure(&error))
    }

    /// The trip that a visit to [`CALLBACK`] comes back from, with the `next` that it set out
    /// with. Its cookie is removed by way of `response`.
    pub async fn returning<T: DeserializeOwned>(
        &self,
        response: &mut HeaderMap,
    ) -> Result<(PendingSignOn, T), PageError> {
        let name = cookie_name(&self.parameter("state").unwrap_or_default());
        let Some(Trip { pending, next, .. }) = self.trip::<T>(&name).await else {
            return Err(self.offer_again(PageError::new(StatusCode::BAD_REQUEST, NOT_BEGUN_HERE)));
        };
        self.remove_cookie(response, &name);
        Ok((pending, next))
    }

    /// Judges the provider's answer.
    pub async fn finish_sign_on(&self, pending: &PendingSignOn) -> Result<SignedOn, PageError> {
        let sign_on = self.sign_on()?;
        let query = self.head.uri.query().unwrap_or_default();
        let login = sign_on.finish(pending, query).await.map_err(|error| self.failure(&error))?;

        let identity = login.identity(sign_on.provider(), SystemTime::now());
        let Some(principal) = self.config.gateway.principals.resolve(&identity) else {
            let why = format!("the name `{}` is kept for a principal with a key", login.name);
            return Err(self.refusal(StatusCode::FORBIDDEN, &why));
        };
        if !self.service.engine.admits(&identity).await? {
            let why = format!("`{}` is suspended", login.name);
            return Err(self.refusal(StatusCode::FORBIDDEN, &why));
        }
        let person = Vouched {
            name: &login.name,
            issuer: &sign_on.provider().issuer,
            application: format!("client {}", sign_on.settings().client_id),
            subject: Some(&login.subject),
        };
        holders::claim(&self.service.store, person).await?;
        users::remember(&self.service.store, &login.name, login.groups.clone()).await?;
        let provider_fingerprint = provider_fingerprint(sign_on.provider());
        Ok(SignedOn { login, principal, provider_fingerprint })
    }

    /// Records that signing in has failed, and tells the person why.
    pub fn refusal(&self, status: StatusCode, why: &str) -> PageError {
        let why = self.config.secrets.redact(why);
        let listener = match self.realm {
            Realm::Site => ListenerKind::Mcp,
            Realm::Console => ListenerKind::Admin,
        };
        self.authenticator.note_failure(listener, self.address(), &why);
        self.offer_again(PageError::new(status, format!("You are not signed in, as {why}.")))
    }

    fn failure(&self, error: &SignOnError) -> PageError {
        let status =
            if error.is_outage() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::FORBIDDEN };
        self.refusal(status, &error.to_string())
    }

    fn offer_again(&self, error: PageError) -> PageError {
        error.link("Sign in again", format!("{}/signin", self.base))
    }

    async fn trip<T: DeserializeOwned>(&self, cookie_name: &str) -> Option<Trip<T>> {
        let value = self.cookie(cookie_name)?;
        let text = self.service.store.decrypt_text(self.purpose(), &value).await?;
        serde_json::from_str(&text).ok().filter(|trip: &Trip<T>| SystemTime::now() < trip.expires)
    }

    fn sign_on(&self) -> Result<Arc<SignOn>, PageError> {
        let sign_on = self.authenticator.sign_on(&self.config.gateway);
        sign_on.ok_or_else(|| PageError::new(StatusCode::NOT_FOUND, NO_SIGN_ON))
    }

    fn purpose(&self) -> &'static str {
        match self.realm {
            Realm::Site => "sign-on to the site 1",
            Realm::Console => "sign-on to the console 1",
        }
    }
}

fn cookie_name(state: &str) -> String {
    COOKIE_STEM.chars().chain(Digest::of(state).hex().chars().take(12)).collect()
}
