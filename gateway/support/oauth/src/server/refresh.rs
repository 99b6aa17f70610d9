//! Trades a refresh token for the next, after asking the provider about the person again.
//!
//! A provider may rotate its own refresh tokens, and end a login whose token it sees twice. So one
//! request at a time asks it, under a lease in the grant's row. The others, in any process, wait
//! and then take that request's answer.

use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep};
use toolgate_store::{StoreError, Stored};

use super::grant::{ENDED, EndReason};
use super::rotation::RefreshUse;
use super::tokens::{Presented, TokenKind};
use super::{
    AuthorizationServer, ClientCredentials, ErrorCode, Grant, IssuedTokens, OAuthError,
    ServerSettings,
};
use crate::sign_on::{ProviderLogin, RefreshError, SignOn};

/// Longer than all the requests of one refresh at the provider can take.
const LEASE: Duration = Duration::from_secs(90);
/// How long a request waits for another's lease, or for the store to take the provider's answer.
const PATIENCE: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

const REUSED: &str = "the refresh token was used before, so this sign-in is revoked; sign in again";
const BUSY: &str = "another refresh of this token has not ended; try again shortly";
const PROVIDER_AWAY: &str = "the identity provider is away; try again with the same token";
const PROVIDER_ENDED: &str = "the identity provider has ended this sign-in; sign in again";

pub struct Refreshed {
    pub tokens: IssuedTokens,
    /// What the provider has just said of the person, if this request asked it.
    pub login: Option<ProviderLogin>,
}

/// How a request's wait for a grant has ended.
enum Turn {
    Leased(Box<Stored<Grant>>),
    /// Another request has rotated the token, and this is its answer.
    Answered(IssuedTokens),
}

impl AuthorizationServer {
    /// Answers the grant type `refresh_token`. It must be run to its end, or the provider's only
    /// good refresh token could be lost.
    pub async fn refresh(
        &self,
        settings: &ServerSettings,
        sign_on: &SignOn,
        credentials: &ClientCredentials,
        token: &str,
    ) -> Result<Refreshed, OAuthError> {
        let sender = self.authenticate(credentials)?;
        let token = Presented::read(token, TokenKind::Refresh, self.store.seal())
            .ok_or_else(|| ErrorCode::InvalidGrant.because(ENDED))?;
        let grant = self.live_grant_of(settings, &token).await?;
        sender.check_is(&grant.value.client)?;
        self.refuse_if_suspended(&grant.principal, ErrorCode::InvalidGrant).await?;
        let grant = match self.wait_for_turn(settings, &token, grant).await? {
            Turn::Leased(grant) => grant,
            Turn::Answered(tokens) => return Ok(Refreshed { tokens, login: None }),
        };
        let old = &grant.value.login;
        if old.refresh_token.is_none() {
            return Ok(Refreshed {
                tokens: self.rotate(settings, &token, old).await?,
                login: None,
            });
        }
        match sign_on.refresh(old).await {
            Ok(login) => {
                let tokens = self.rotate(settings, &token, &login).await?;
                Ok(Refreshed { tokens, login: Some(login) })
            }
            Err(ended @ RefreshError::Ended(_)) => {
                tracing::info!(principal = grant.principal, "a client is signed out, as {ended}");
                self.end(&grant, EndReason::Provider).await?;
                Err(ErrorCode::InvalidGrant.because(PROVIDER_ENDED))
            }
            Err(RefreshError::Away { cause, refresh_token }) => {
                tracing::warn!(principal = grant.principal, "a client's refresh failed: {cause}");
                let keep_rotated = |grant: &mut Stored<Grant>| {
                    if refresh_token.is_some() {
                        grant.value.login.refresh_token.clone_from(&refresh_token);
                    }
                };
                self.end_lease(settings, &token, keep_rotated).await?;
                Err(ErrorCode::TemporarilyUnavailable.because(PROVIDER_AWAY))
            }
        }
    }

    async fn wait_for_turn(
        &self,
        settings: &ServerSettings,
        token: &Presented<'_>,
        mut grant: Stored<Grant>,
    ) -> Result<Turn, OAuthError> {
        let ended = || ErrorCode::InvalidGrant.because(ENDED);
        let at_arrival = grant.value.rotation.clone().ok_or_else(ended)?;
        let grace = settings.clients.refresh_grace;
        let mut verdict = at_arrival.judge(token.claims.generation, SystemTime::now(), grace);
        let deadline = Instant::now() + PATIENCE;
        loop {
            let rotation = grant.value.rotation.as_ref().ok_or_else(ended)?;
            // The token was good when it came, however often the grant has rotated since.
            if rotation.newest != at_arrival.newest {
                verdict = if grace.is_zero() { RefreshUse::Reuse } else { RefreshUse::Repeat };
            }
            match verdict {
                RefreshUse::Repeat => return Ok(Turn::Answered(self.answer(&grant, rotation))),
                RefreshUse::Reuse => {
                    self.end(&grant, EndReason::RefreshTokenReused).await?;
                    return Err(ErrorCode::InvalidGrant.because(REUSED));
                }
                RefreshUse::Rotate => {}
            }
            let now = SystemTime::now();
            if grant.value.lease_until.is_none_or(|until| until <= now) {
                grant.value.lease_until = Some(now + LEASE);
                if self.store.records().replace(&mut grant).await? {
                    return Ok(Turn::Leased(Box::new(grant)));
                }
            }
            if Instant::now() >= deadline {
                return Err(ErrorCode::TemporarilyUnavailable.because(BUSY));
            }
            sleep(POLL_INTERVAL).await;
            grant = self.live_grant_of(settings, token).await?;
        }
    }

    async fn rotate(
        &self,
        settings: &ServerSettings,
        token: &Presented<'_>,
        login: &ProviderLogin,
    ) -> Result<IssuedTokens, OAuthError> {
        let advance = |grant: &mut Stored<Grant>| {
            let now = SystemTime::now();
            grant.value.login = login.clone();
            grant.expires = Some(grant.value.expiry(settings, now));
            let access_expires = grant.value.access_expiry(settings, now);
            if let Some(rotation) = &mut grant.value.rotation {
                *rotation = rotation.after(token.claims.generation, now, access_expires);
            }
        };
        let grant = self.end_lease(settings, token, advance).await?;
        let rotation = grant.value.rotation.as_ref();
        let answer = rotation.map(|rotation| self.answer(&grant, rotation));
        answer.ok_or_else(|| ErrorCode::InvalidGrant.because(ENDED))
    }

    /// Stores a `change` to the grant as it now is. This outlasts a short outage of the store, as
    /// the change may hold a token that the provider will not give again.
    async fn end_lease(
        &self,
        settings: &ServerSettings,
        token: &Presented<'_>,
        change: impl Fn(&mut Stored<Grant>),
    ) -> Result<Stored<Grant>, OAuthError> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let failure: StoreError = match self.grant_of(settings, token).await {
                Ok(None) => return Err(ErrorCode::InvalidGrant.because(ENDED)),
                Ok(Some(mut grant)) => {
                    change(&mut grant);
                    grant.value.lease_until = None;
                    match self.store.records().replace(&mut grant).await {
                        Ok(true) => return Ok(grant),
                        Ok(false) => StoreError::Busy,
                        Err(error) => error,
                    }
                }
                Err(error) => error,
            };
            if Instant::now() >= deadline {
                return Err(failure.into());
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}
