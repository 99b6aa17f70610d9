//! Checks an access token that this server has issued, and says whose it is.

use std::time::{Duration, Instant, SystemTime};

use moka::sync::Cache;
use toolgate_core::{Digest, Identity};
use toolgate_store::Stored;

use super::tokens::{Presented, TokenKind};
use super::{AuthorizationServer, Grant, ServerSettings};
use crate::Invalid;

/// No token is let in on the strength of a read older than this, so a burst of calls costs one
/// query. Whoever ends a grant waits as long, and then knows that it holds in every process.
pub const REVOCATION_DELAY: Duration = Duration::from_millis(500);
const MAX_REMEMBERED: u64 = 10_000;

/// What an access token grants.
#[derive(Clone)]
pub struct Access {
    /// Its token is the provider's access token, which is what can be exchanged there.
    pub identity: Identity,
    /// The path of the one endpoint that it opens. `None` for the whole gateway.
    pub endpoint: Option<String>,
}

pub struct CheckedTokens(Cache<Digest, Checked>);

#[derive(Clone)]
struct Checked {
    access: Access,
    /// Taken before the grant was read.
    at: Instant,
}

impl CheckedTokens {
    pub fn new() -> Self {
        Self(Cache::builder().max_capacity(MAX_REMEMBERED).time_to_live(REVOCATION_DELAY).build())
    }

    fn recent(&self, digest: &Digest, settings: &ServerSettings) -> Option<Access> {
        let Checked { access, at } = self.0.get(digest)?;
        let token = access.identity.token()?;
        let is_current = SystemTime::now() < token.expires && token.provider == settings.provider;
        (is_current && at.elapsed() < REVOCATION_DELAY).then_some(access)
    }
}

impl AuthorizationServer {
    pub async fn verify(&self, settings: &ServerSettings, text: &str) -> Result<Access, Invalid> {
        let digest = Digest::of(text);
        if let Some(access) = self.checked_tokens.recent(&digest, settings) {
            return Ok(access);
        }
        let token = Presented::read(text, TokenKind::Access, self.store.seal())
            .ok_or(Invalid::NotAToken)?;
        let expires = token.claims.expires.filter(|time| SystemTime::now() < *time);
        let expires = expires.ok_or(Invalid::NeedsRefresh)?;
        let at = Instant::now();
        let grant = self.grant_of(settings, &token).await.map_err(|_| Invalid::NoStore)?;
        let grant = grant.ok_or(Invalid::SignInEnded)?;
        let identity = grant.value.login.identity(&settings.provider, expires);
        let access = Access { identity, endpoint: grant.value.endpoint.clone() };
        self.note_receipt(grant, token.claims.generation).await;
        self.checked_tokens.0.insert(digest, Checked { access: access.clone(), at });
        Ok(access)
    }

    /// Notes the first use of the newest access token. If the write fails, a later use repeats it.
    async fn note_receipt(&self, mut grant: Stored<Grant>, generation: u64) {
        let Some(rotation) = &mut grant.value.rotation else { return };
        if rotation.is_received || rotation.newest != generation {
            return;
        }
        rotation.is_received = true;
        if let Err(error) = self.store.records().replace(&mut grant).await {
            tracing::warn!("the first use of a client's token cannot be noted: {error}");
        }
    }
}
