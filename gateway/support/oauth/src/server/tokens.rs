//! The text of codes, access tokens and refresh tokens. To a client it is opaque.
//!
//! None of them is stored. Each names its grant, and is signed twice:
//!
//! - with the grant's own key, which is encrypted in the store. This signature is what lets a token
//!   in, so a copy of the database does not suffice to make one.
//! - with the store's seal. By this one a guess is refused without a query, and is told from a real
//!   token whose grant has ended.

use std::time::SystemTime;

use toolgate_core::{from_micros, micros};
use toolgate_store::Seal;

use super::{ErrorCode, OAuthError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenKind {
    Code,
    Access,
    Refresh,
}

impl TokenKind {
    fn prefix(self) -> &'static str {
        match self {
            Self::Code => "tgac_",
            Self::Access => "tgat_",
            Self::Refresh => "tgrt_",
        }
    }
}

/// What a token says.
pub struct Claims<'a> {
    pub kind: TokenKind,
    pub grant_id: &'a str,
    /// Which of the grant's answers it was part of.
    pub generation: u64,
    /// Only an access token has an expiry of its own. The others last as their grant's row does.
    pub expires: Option<SystemTime>,
}

/// A token that this gateway has issued. Its grant may have ended since.
pub struct Presented<'a> {
    pub claims: Claims<'a>,
    signed_by_grant: &'a str,
}

/// Whether a bearer credential has the form of this server's access tokens.
pub fn is_access_token(credential: &str) -> bool {
    credential.starts_with(TokenKind::Access.prefix())
}

impl Claims<'_> {
    pub fn sign(&self, grant_seal: &Seal, store_seal: &Seal) -> String {
        let Self { kind, grant_id, generation, expires } = self;
        let expires = expires.map(|time| micros(time).to_string()).unwrap_or_default();
        let body = format!("{}{grant_id}~{generation}~{expires}", kind.prefix());
        store_seal.close(&grant_seal.close(&body, ""), "")
    }
}

impl<'a> Presented<'a> {
    pub fn read(text: &'a str, kind: TokenKind, store_seal: &Seal) -> Option<Self> {
        let signed_by_grant = store_seal.open(text, "")?;
        let (body, _signature) = signed_by_grant.rsplit_once('.')?;
        let (grant_id, rest) = body.strip_prefix(kind.prefix())?.split_once('~')?;
        let (generation, expires) = rest.split_once('~')?;
        let claims = Claims {
            kind,
            grant_id,
            generation: generation.parse().ok()?,
            expires: expires.parse().ok().map(from_micros),
        };
        Some(Self { claims, signed_by_grant })
    }

    pub fn is_signed_by(&self, grant_seal: &Seal) -> bool {
        grant_seal.open(self.signed_by_grant, "").is_some()
    }
}

pub fn random_text() -> Result<String, OAuthError> {
    let failed = |_| ErrorCode::TemporarilyUnavailable.because("the system gave no random bytes");
    crate::random_text().map_err(failed)
}
