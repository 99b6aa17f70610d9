//! Begins, finds and ends the session of a visit. `toolgate_ops::sessions` keeps them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use serde_json::json;
use toolgate_core::{BearerToken, Digest, Event, Identity, Proof, Provider};
use toolgate_ops::sessions::{self, BrowserSession, SessionProof};
use toolgate_store::{StoreError, Stored};

use super::Visit;

const SESSION_COOKIE: &str = "session";
/// How long a session lasts that did not begin at the provider.
const LIFETIME: Duration = Duration::from_secs(12 * 3600);

/// Someone who has just proved who they are.
pub struct NewSession<'a> {
    /// Empty for whoever has the state folder's token.
    pub principal: &'a str,
    pub proof: SessionProof,
    /// When the proof expires, if it does.
    pub expires: Option<SystemTime>,
}

/// A session that has been neither ended nor outlived. Its proof has yet to be judged.
pub struct OpenSession {
    pub record: Stored<BrowserSession>,
}

/// Changes when a name or a group from the provider may have come to mean something else.
pub fn provider_fingerprint(provider: &Provider) -> String {
    let Provider { issuer, principal_claim, groups_claim, groups_optional, .. } = provider;
    Digest::of(&json!([issuer, principal_claim, groups_claim, groups_optional]).to_string()).hex()
}

impl Visit<'_> {
    /// Stores a session in place of any that the browser had, sets its cookie, and returns its
    /// secret.
    pub async fn begin_session(
        &self,
        new: NewSession<'_>,
        response: &mut HeaderMap,
    ) -> Result<String, StoreError> {
        if let Some(earlier) = self.session().await? {
            sessions::end(&self.service.store, &earlier.record.id).await?;
        }
        let lifetime = self.lifetime(&new.proof);
        let secret = self.store_session(new).await?;
        self.set_cookie(response, SESSION_COOKIE, &secret, lifetime);
        Ok(secret)
    }

    /// Stores a session, and returns its secret.
    pub async fn store_session(&self, new: NewSession<'_>) -> Result<String, StoreError> {
        let store = &self.service.store;
        let secret = toolgate_oauth::random_text().map_err(|_| StoreError::Encryption)?;
        let began = SystemTime::now();
        let latest = began + self.lifetime(&new.proof);
        let expires = new.expires.map_or(latest, |own| own.min(latest));
        let with = match new.proof {
            SessionProof::SignOn { .. } => "provider",
            SessionProof::Token { .. } => "token",
            SessionProof::Key { .. } => "key",
            SessionProof::AdminToken { .. } => "admin_token",
        };
        let session = BrowserSession { realm: self.realm, proof: new.proof, began };
        sessions::begin(store, &secret, new.principal, session, expires).await?;
        let detail = json!({
            "principal": non_empty(new.principal),
            "to": self.realm,
            "with": with,
            "address": self.address().to_string(),
        });
        store.append_event(Event::now("signed_in", detail));
        Ok(secret)
    }

    /// What shows that a request comes from a page of the session. The cookie does not yield it.
    pub fn csrf_token(&self, session_id: &str) -> String {
        Digest::of(&self.service.store.seal().close("csrf1", session_id)).hex()
    }

    pub fn has_session_cookie(&self) -> bool {
        self.cookie(SESSION_COOKIE).is_some()
    }

    /// The session that the request's cookie names.
    pub async fn session(&self) -> Result<Option<OpenSession>, StoreError> {
        match self.cookie(SESSION_COOKIE) {
            Some(secret) => self.session_with(&secret).await,
            None => Ok(None),
        }
    }

    pub async fn session_with(&self, secret: &str) -> Result<Option<OpenSession>, StoreError> {
        let found = sessions::find(&self.service.store, self.realm, secret).await?;
        // A lifetime that has been shortened holds for the sessions that are open, too.
        let is_in_time = |record: &Stored<BrowserSession>| {
            SystemTime::now() < record.value.began + self.lifetime(&record.value.proof)
        };
        Ok(found.filter(is_in_time).map(|record| OpenSession { record }))
    }

    /// Ends a session at its owner's wish, and removes the cookie.
    pub async fn sign_out(
        &self,
        session_id: &str,
        principal: &str,
        response: &mut HeaderMap,
    ) -> Result<(), StoreError> {
        let store = &self.service.store;
        if sessions::end(store, session_id).await? {
            let detail = json!({ "principal": non_empty(principal), "of": self.realm });
            store.append_event(Event::now("signed_out", detail));
        }
        self.remove_cookie(response, SESSION_COOKIE);
        Ok(())
    }

    /// Whom the provider vouched for when the session began. `None` if it began in another way, or
    /// if the settings under which it did are gone.
    pub fn provider_identity(&self, session: &OpenSession) -> Option<Identity> {
        let gateway = &self.config.gateway;
        let record = &session.record;
        let (fingerprint, groups) = match &record.value.proof {
            SessionProof::SignOn { provider, groups } if gateway.sign_on.is_some() => {
                (provider, groups)
            }
            SessionProof::Token { provider, groups, audience }
                if gateway.admin.audience.as_ref() == Some(audience) =>
            {
                (provider, groups)
            }
            _ => return None,
        };
        let provider = gateway.principals.provider.as_ref()?;
        if provider_fingerprint(provider) != *fingerprint {
            return None;
        }
        // No token is kept, as no call is made in a session.
        let token = BearerToken {
            text: "".into(),
            groups: groups.clone(),
            expires: record.expires?,
            provider: Arc::clone(provider),
        };
        Some(Identity { name: record.principal.clone(), proof: Proof::Token(Arc::new(token)) })
    }

    fn lifetime(&self, proof: &SessionProof) -> Duration {
        match (proof, &self.config.gateway.sign_on) {
            (SessionProof::SignOn { .. }, Some(settings)) => settings.session_lifetime,
            _ => LIFETIME,
        }
    }
}

impl OpenSession {
    /// The key among `keys` that the session began with.
    pub fn key_among(&self, keys: &[Digest]) -> Option<Digest> {
        let SessionProof::Key { sha256 } = &self.record.value.proof else { return None };
        keys.iter().copied().find(|key| key.hex() == *sha256)
    }
}

fn non_empty(principal: &str) -> Option<&str> {
    (!principal.is_empty()).then_some(principal)
}
