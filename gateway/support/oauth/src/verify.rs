//! Checks a caller's JWT, and reads who it is.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, Validation};
use serde_json::Value;
use toolgate_core::{BearerToken, Provider};

use crate::jwks::{self, KeySet};

/// How far the provider's clock may differ from ours.
const LEEWAY: Duration = Duration::from_secs(5);
const MAX_NAME_BYTES: usize = 256;
const MAX_GROUPS: usize = 1000;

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
    #[error("the token lacks a scope")]
    Scope,
    #[error("the provider's keys cannot be fetched")]
    NoKeys,
    #[error("the key has been revoked")]
    Revoked,
    #[error("the store cannot say whether it is still good")]
    NoStore,
}

pub struct Verified {
    pub name: String,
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

    /// The token must be for one of the `audiences`.
    pub async fn verify(&self, text: &str, audiences: &[String]) -> Result<Verified, Invalid> {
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
        rules.set_audience(audiences);
        rules.set_required_spec_claims(&["exp", "iss", "aud"]);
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
                Ok(token) => return self.read_claims(text, &token.claims),
                Err(Invalid::Signature) => {}
                Err(other) => return Err(other),
            }
        }
        Err(Invalid::Signature)
    }

    fn read_claims(&self, text: &str, claims: &Value) -> Result<Verified, Invalid> {
        let provider = &self.provider;
        let name = principal_name(provider, claims)?;
        let groups = groups(provider, claims)?;
        let expires = expiry(claims).filter(|time| *time > SystemTime::now());
        let token = BearerToken {
            text: text.into(),
            groups,
            expires: expires.ok_or(Invalid::Time)?,
            provider: Arc::clone(provider),
        };
        let granted = [texts(claims.get("scope")), texts(claims.get("scp"))].concat().join(" ");
        let is_granted = |scope: &String| granted.split(' ').any(|own| own == scope);
        Ok(Verified {
            name,
            token: Arc::new(token),
            audiences: texts(claims.get("aud")),
            has_scopes: provider.scopes.iter().all(is_granted),
        })
    }
}

fn principal_name(provider: &Provider, claims: &Value) -> Result<String, Invalid> {
    let is_name = |name: &str| {
        (1..=MAX_NAME_BYTES).contains(&name.len())
            && !name.contains(char::is_control)
            && name.trim() == name
    };
    // Anyone can type in another's address.
    let is_unverified_email = provider.principal_claim == "email"
        && claims.get("email_verified").is_some_and(|flag| *flag != true && *flag != "true");
    match claim(claims, &provider.principal_claim).and_then(Value::as_str) {
        Some(name) if is_name(name) && !is_unverified_email => Ok(name.to_owned()),
        _ => Err(Invalid::Claim(provider.principal_claim.clone())),
    }
}

/// `None` if the token does not say which groups its bearer is in.
fn groups(provider: &Provider, claims: &Value) -> Result<Option<Vec<String>>, Invalid> {
    let name = &provider.groups_claim;
    let groups = match claim(claims, name) {
        Some(listed) if is_texts(listed) => Some(texts(Some(listed))),
        None | Some(Value::Null) if provider.groups_optional => Some(Vec::new()),
        _ => None,
    };
    // Rules that deny a group must not miss a member whose groups were left out.
    let are_too_many = groups.as_ref().is_some_and(|groups| groups.len() > MAX_GROUPS);
    let are_elsewhere = claims.get("_claim_names").is_some_and(|names| names.get(name).is_some());
    if are_too_many || are_elsewhere { Err(Invalid::Claim(name.clone())) } else { Ok(groups) }
}

fn expiry(claims: &Value) -> Option<SystemTime> {
    let since_epoch = Duration::try_from_secs_f64(claims.get("exp")?.as_f64()?).ok()?;
    UNIX_EPOCH.checked_add(since_epoch.checked_add(LEEWAY)?)
}

fn invalid(kind: &ErrorKind) -> Invalid {
    match kind {
        ErrorKind::InvalidIssuer => Invalid::Issuer,
        ErrorKind::InvalidAudience => Invalid::Audience,
        ErrorKind::ExpiredSignature | ErrorKind::ImmatureSignature => Invalid::Time,
        ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => {
            Invalid::Claim(name.clone())
        }
        _ => Invalid::Signature,
    }
}

/// Finds a claim by its whole name, which may be a URL, or else by a path with dots.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims, |value, key| value.get(key)))
}

/// Whether a claim is a string or a list of them, and not, say, the object above the list.
fn is_texts(claim: &Value) -> bool {
    claim.is_string() || claim.as_array().is_some_and(|all| all.iter().all(Value::is_string))
}

fn texts(claim: Option<&Value>) -> Vec<String> {
    let all = claim
        .into_iter()
        .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    all.filter_map(Value::as_str).map(Into::into).collect()
}
