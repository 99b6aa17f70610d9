//! Checks a caller's JWT, and reads who it is.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, TokenData, Validation};
use serde_json::Value;
use toolgate_core::{BearerToken, Provider};

use crate::claims::{self, texts};
use crate::jwks::{self, KeySet};

/// How far the provider's clock may differ from ours.
const LEEWAY: Duration = Duration::from_secs(5);

/// Why a caller's credential is refused. None of these quotes it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("the credential is not known")]
    NotAToken,
    #[error("the token's algorithm is not accepted")]
    Algorithm,
    #[error("the token is not signed by a key of the provider")]
    Signature,
    #[error("the token is from another issuer")]
    Issuer,
    #[error("the token is for another audience")]
    Audience,
    #[error("the token has expired, or is not valid yet")]
    Time,
    #[error("the token has no usable claim {0}")]
    Claim(String),
    #[error("the token is an ID token; send an access token")]
    IdToken,
    #[error("the token lacks a scope")]
    Scope,
    #[error("the provider's keys cannot be fetched")]
    NoKeys,
    #[error("the key has been revoked")]
    Revoked,
    #[error("the sign-in has ended; sign in again")]
    SignInEnded,
    /// Of a token that the gateway has issued.
    #[error("the token has expired; refresh it")]
    NeedsRefresh,
    #[error("the store cannot say whether it is still good")]
    NoStore,
}

pub struct Verified {
    pub name: String,
    /// Its `sub`.
    pub subject: Option<String>,
    pub token: Arc<BearerToken>,
    pub audiences: Vec<String>,
    pub has_scopes: bool,
}

pub struct Verifier {
    pub provider: Arc<Provider>,
    keys: KeySet,
}

impl Verifier {
    pub fn new(provider: Arc<Provider>) -> Self {
        Self { provider, keys: KeySet::default() }
    }

    /// Checks all but whom the token is for, which depends on where it is sent.
    pub async fn verify(&self, text: &str) -> Result<Verified, Invalid> {
        let TokenData { header, claims } = self.decode(text).await?;
        if !self.provider.accepts_id_tokens && claims::is_id_token(header.typ.as_deref(), &claims) {
            return Err(Invalid::IdToken);
        }
        self.read_claims(text, &claims)
    }

    /// A JWT that the provider has signed, and that is in date. Its audience is not checked.
    pub(crate) async fn decode(&self, text: &str) -> Result<TokenData<Value>, Invalid> {
        let provider = &self.provider;
        let header = jsonwebtoken::decode_header(text).map_err(|_| Invalid::NotAToken)?;
        // No extension is understood here, so none may be critical.
        if header.crit.is_some() {
            return Err(Invalid::Algorithm);
        }
        let mut accepted = provider.algorithms.iter();
        let algorithm = accepted.find(|name| name.parse::<Algorithm>().ok() == Some(header.alg));
        let algorithm = algorithm.ok_or(Invalid::Algorithm)?;
        let mut rules = Validation::new(header.alg);
        rules.set_issuer(&[&provider.issuer]);
        rules.set_required_spec_claims(&["exp", "iss"]);
        rules.validate_aud = false;
        rules.validate_nbf = true;
        rules.leeway = LEEWAY.as_secs();

        let keys = self.keys.keys(header.kid.as_deref(), jwks::fetch(provider)).await;
        let keys = keys.map_err(|_| Invalid::NoKeys)?;
        let candidates = keys.iter().filter(|key| {
            (header.kid.is_none() || key.id == header.kid)
                && key.algorithm.as_ref().is_none_or(|own| own == algorithm)
        });
        for key in candidates {
            let decoded = jsonwebtoken::decode::<Value>(text, &key.material, &rules);
            match decoded.map_err(|error| invalid(error.kind())) {
                Ok(token) => return Ok(token),
                Err(Invalid::Signature) => {}
                Err(other) => return Err(other),
            }
        }
        Err(Invalid::Signature)
    }

    fn read_claims(&self, text: &str, claims: &Value) -> Result<Verified, Invalid> {
        let provider = &self.provider;
        let audiences = texts(claims.get("aud"));
        if audiences.is_empty() {
            return Err(Invalid::Claim("aud".into()));
        }
        let name = claims::principal_name(provider, claims)?;
        let groups = claims::groups(provider, claims);
        let expires = expiry(claims).filter(|time| *time > SystemTime::now());
        let token = BearerToken {
            text: text.into(),
            groups,
            expires: expires.ok_or(Invalid::Time)?,
            provider: Arc::clone(provider),
        };
        Ok(Verified {
            name,
            subject: claims.get("sub").and_then(Value::as_str).map(String::from),
            token: Arc::new(token),
            audiences,
            has_scopes: claims::has_scopes(provider, claims),
        })
    }
}

fn expiry(claims: &Value) -> Option<SystemTime> {
    let since_epoch = Duration::try_from_secs_f64(claims.get("exp")?.as_f64()?).ok()?;
    UNIX_EPOCH.checked_add(since_epoch.checked_add(LEEWAY)?)
}

fn invalid(kind: &ErrorKind) -> Invalid {
    match kind {
        ErrorKind::InvalidIssuer => Invalid::Issuer,
        ErrorKind::ExpiredSignature | ErrorKind::ImmatureSignature => Invalid::Time,
        ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => {
            Invalid::Claim(name.clone())
        }
        _ => Invalid::Signature,
    }
}
