//! An account as it is stored. The JSON of these types is a stored format.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use toolgate_adapter::UpstreamError;
use toolgate_core::micros;
use toolgate_store::AuthRecord;

use crate::grant::{IssuedToken, OAuthClient};
use crate::token::{Lifetime, Token};

const MAX_SCOPES: usize = 100;

/// One principal's credential for one namespace, or the shared one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    /// In microseconds since 1970. It also tells an account from the one that it has replaced.
    pub connected_at: i64,
    pub credential: Credential,
    /// The service turned its pasted token away the last time. That may pass, so it is still tried.
    #[serde(default)]
    pub was_token_refused: bool,
}

impl AuthRecord for Account {
    const KIND: &'static str = "account";
    const IS_SECRET: bool = true;
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    Login(Box<StoredLogin>),
    PastedToken(String),
}

impl Account {
    pub fn connected_now(credential: Credential) -> Self {
        Self { connected_at: micros(SystemTime::now()), credential, was_token_refused: false }
    }

    pub fn login(&self) -> Option<&StoredLogin> {
        match &self.credential {
            Credential::Login(login) => Some(login),
            Credential::PastedToken(_) => None,
        }
    }

    pub fn login_mut(&mut self) -> Option<&mut StoredLogin> {
        match &mut self.credential {
            Credential::Login(login) => Some(login),
            Credential::PastedToken(_) => None,
        }
    }

    pub fn can_give_token(&self) -> bool {
        self.login().is_none_or(StoredLogin::can_give_token)
    }
}

/// A login, whose client and refresh token go to its own issuer's endpoints and nowhere else.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredLogin {
    /// The token endpoint, for an authorization server that is known only by its endpoints.
    pub issuer: String,
    pub token_endpoint: String,
    pub revocation_endpoint: Option<String>,
    pub resource: Option<String>,
    /// Without the secret, if that is in the configuration.
    pub client: OAuthClient,
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// In seconds since 1970: when the access token was issued, and when it expires.
    pub times: (u64, Option<u64>),
    /// The scopes that were asked for, and those that the server has wanted since.
    pub scopes: Vec<String>,
    /// When the lease of the process that is refreshing it ends, in microseconds since 1970.
    pub leased_until: Option<i64>,
    /// The issuer has said that the refresh token is no longer good.
    #[serde(default)]
    pub has_ended: bool,
    /// Its last use was refused. That may pass, so it is still tried.
    #[serde(default)]
    pub was_refused: bool,
}

impl StoredLogin {
    /// The refresh token stays unless a new one came.
    pub fn renew(&mut self, issued: &IssuedToken) {
        self.access_token.clone_from(&issued.access_token);
        let refresh_token = issued.refresh_token.clone().filter(|token| !token.is_empty());
        self.refresh_token = refresh_token.or(self.refresh_token.take());
        // Some services write 0 for a token that does not expire.
        let is_endless = self.refresh_token.is_none() && issued.lifetime == Some(Duration::ZERO);
        let lifetime = if is_endless { None } else { issued.lifetime };
        let now = since_1970().as_secs();
        self.times = (now, lifetime.map(|lifetime| now + lifetime.as_secs()));
        self.has_ended = false;
        self.was_refused = false;
    }

    /// Notes the scopes of a challenge, so that the next login asks for them too. Says whether any
    /// was new.
    pub fn add_scopes(&mut self, scope: &str) -> bool {
        let wanted = scope.split_whitespace().map(String::from);
        let new = Vec::from_iter(wanted.filter(|scope| !self.scopes.contains(scope)));
        if new.is_empty() || self.scopes.len() + new.len() > MAX_SCOPES {
            return false;
        }
        self.scopes.extend(new);
        true
    }

    pub fn token(&self) -> Result<Token, UpstreamError> {
        Token::new(self.access_token.clone(), self.lifetime())
    }

    pub fn can_give_token(&self) -> bool {
        let has_expired = self.lifetime().is_some_and(|lifetime| lifetime.left.is_zero());
        !self.has_ended && (self.refresh_token.is_some() || !has_expired)
    }

    /// Whether the access token is known not to have expired.
    pub fn has_time_left(&self) -> bool {
        self.lifetime().is_some_and(|lifetime| !lifetime.left.is_zero())
    }

    /// When the login ends, if nothing can renew it.
    pub fn ends_at(&self) -> Option<SystemTime> {
        let (_, expires_at) = self.times;
        match self.refresh_token {
            Some(_) => None,
            None => UNIX_EPOCH.checked_add(Duration::from_secs(expires_at?)),
        }
    }

    fn lifetime(&self) -> Option<Lifetime> {
        let (issued_at, expires_at) = self.times;
        let expires_at = Duration::from_secs(expires_at?);
        Some(Lifetime {
            whole: expires_at.saturating_sub(Duration::from_secs(issued_at)),
            left: expires_at.saturating_sub(since_1970()),
        })
    }
}

fn since_1970() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}
