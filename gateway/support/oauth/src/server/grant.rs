//! A grant: one sign-in of one client as one person. Removing its row ends all of its tokens.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::json;
use toolgate_core::{Digest, Event};
use toolgate_store::{AuthRecord, Seal, StoreError, Stored, Target};

use super::rotation::Rotation;
use super::tokens::{Claims, Presented, TokenKind};
use super::{
    AuthorizationServer, Client, ClientCredentials, ErrorCode, OAuthError, REVOCATION_DELAY,
    ServerSettings,
};
use crate::sign_on::ProviderLogin;

pub(super) const ENDED: &str = "it is unknown, has expired or has been revoked; sign in again";
/// An access token lasts this long even if the provider's is about to expire.
const MIN_TOKEN_LIFETIME: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    pub(super) client: Client,
    pub(super) redirect_uri: String,
    /// The path of the one endpoint that its tokens open. `None` for the whole gateway.
    pub(super) endpoint: Option<String>,
    pub(super) code_challenge: String,
    /// The random secret that its tokens are signed with.
    pub(super) key: String,
    /// The provider and the claim that gave the principal its name.
    pub(super) issuer: String,
    pub(super) principal_claim: String,
    pub(super) login: ProviderLogin,
    pub(super) created_at: SystemTime,
    /// `None` until its code has been traded.
    pub(super) rotation: Option<Rotation>,
    /// A process is asking the provider, and no other may before this time.
    pub(super) lease_until: Option<SystemTime>,
}

impl AuthRecord for Grant {
    const KIND: &'static str = "client_grant";
    const IS_SECRET: bool = true;
}

/// An answer of the token endpoint.
#[derive(Serialize)]
pub struct IssuedTokens {
    access_token: String,
    token_type: &'static str,
    expires_in: u64,
    refresh_token: String,
}

/// Why a grant was ended, for the ledger.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum EndReason {
    User,
    Client,
    Provider,
    CodeReused,
    RefreshTokenReused,
    TooMany,
}

impl Grant {
    pub(super) fn seal(&self) -> Seal {
        Seal::new(Digest::of(&self.key).0)
    }

    pub(super) fn last_refreshed(&self) -> SystemTime {
        self.rotation.as_ref().map_or(self.created_at, |rotation| rotation.issued_at)
    }

    /// When it ends unless it is refreshed after `now`.
    pub(super) fn expiry(&self, settings: &ServerSettings, now: SystemTime) -> SystemTime {
        let idle_end = now + settings.clients.idle_lifetime.max(settings.clients.token_lifetime);
        if self.login.refresh_token.is_some() {
            return idle_end;
        }
        // The provider cannot be asked again, so only time can end a leaver's access.
        let fixed_end = idle_end.min(self.created_at + settings.clients.fixed_lifetime);
        self.exchange_deadline(settings).map_or(fixed_end, |deadline| deadline.min(fixed_end))
    }

    /// When an access token that is issued `now` expires.
    pub(super) fn access_expiry(&self, settings: &ServerSettings, now: SystemTime) -> SystemTime {
        let own = self.expiry(settings, now).min(now + settings.clients.token_lifetime);
        let capped = self.exchange_deadline(settings).map_or(own, |deadline| deadline.min(own));
        capped.max(now + MIN_TOKEN_LIFETIME)
    }

    fn exchange_deadline(&self, settings: &ServerSettings) -> Option<SystemTime> {
        if settings.exchanges_tokens { self.login.expires } else { None }
    }

    /// Under another provider or claim, the same name may be another person's.
    fn is_under(&self, settings: &ServerSettings) -> bool {
        let provider = &settings.provider;
        self.issuer == provider.issuer && self.principal_claim == provider.principal_claim
    }
}

impl AuthorizationServer {
    /// Ends the grant of an access or a refresh token (RFC 7009). An unknown token is no error.
    pub async fn revoke(
        &self,
        settings: &ServerSettings,
        credentials: &ClientCredentials,
        token: &str,
    ) -> Result<(), OAuthError> {
        let sender = self.authenticate(credentials)?;
        let read = |kind| Presented::read(token, kind, self.store.seal());
        let Some(token) = read(TokenKind::Refresh).or_else(|| read(TokenKind::Access)) else {
            return Ok(());
        };
        let Some(grant) = self.grant_of(settings, &token).await? else { return Ok(()) };
        sender.check_is(&grant.value.client)?;
        Ok(self.end(&grant, EndReason::Client).await?)
    }

    /// `None` if the token's grant has ended.
    pub(super) async fn grant_of(
        &self,
        settings: &ServerSettings,
        token: &Presented<'_>,
    ) -> Result<Option<Stored<Grant>>, StoreError> {
        let grant = match self.store.records::<Grant>().get(token.claims.grant_id).await {
            // Signing in again mends this, and a client does that only if it is told to.
            Err(error @ (StoreError::UnknownKey(_) | StoreError::Malformed(_))) => {
                tracing::warn!("a client must sign in again, as its grant is unreadable: {error}");
                None
            }
            other => other?,
        };
        Ok(grant
            .filter(|own| token.is_signed_by(&own.value.seal()) && own.value.is_under(settings)))
    }

    /// Like [`Self::grant_of`], for the token endpoint.
    pub(super) async fn live_grant_of(
        &self,
        settings: &ServerSettings,
        token: &Presented<'_>,
    ) -> Result<Stored<Grant>, OAuthError> {
        self.grant_of(settings, token).await?.ok_or_else(|| ErrorCode::InvalidGrant.because(ENDED))
    }

    pub(super) async fn refuse_if_suspended(
        &self,
        principal: &str,
        code: ErrorCode,
    ) -> Result<(), OAuthError> {
        let all = self.store.stopped().await?.suspensions;
        if all.iter().any(|stop| stop.target == Target::Principal && stop.name == principal) {
            return Err(code.because("an operator has suspended you"));
        }
        Ok(())
    }

    /// The tokens of one generation. They are the same each time that they are made.
    pub(super) fn answer(&self, grant: &Stored<Grant>, rotation: &Rotation) -> IssuedTokens {
        let sign = |kind, expires| {
            let claims = Claims { kind, grant_id: &grant.id, generation: rotation.newest, expires };
            claims.sign(&grant.value.seal(), self.store.seal())
        };
        let left = rotation.access_expires.duration_since(SystemTime::now()).unwrap_or_default();
        IssuedTokens {
            access_token: sign(TokenKind::Access, Some(rotation.access_expires)),
            token_type: "Bearer",
            // To some clients, zero means that it never expires.
            expires_in: (left + Duration::from_millis(500)).as_secs().max(1),
            refresh_token: sign(TokenKind::Refresh, None),
        }
    }

    /// Ends a grant, and returns once that holds in every process.
    pub(super) async fn end(
        &self,
        grant: &Stored<Grant>,
        reason: EndReason,
    ) -> Result<(), StoreError> {
        if self.store.records::<Grant>().remove(&grant.id).await? {
            self.record_end(&grant.principal, &grant.value.client, reason);
        }
        tokio::time::sleep(REVOCATION_DELAY).await;
        Ok(())
    }

    pub(super) fn record_end(&self, principal: &str, client: &Client, reason: EndReason) {
        let detail = json!({
            "principal": principal,
            "client": client.name,
            "publisher": client.publisher,
            "reason": reason,
        });
        self.store.append_event(Event::now("client_revoked", detail));
    }
}
