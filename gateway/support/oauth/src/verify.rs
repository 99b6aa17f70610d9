//! Checks a caller's JWT, and reads who it is.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, Validation};
use serde_json::Value;
use toolgate_core::{BearerToken, Provider};

use crate::jwks::{self, KeySet};

/// For clocks that differ.
const LEEWAY: Duration = Duration::from_secs(5);
const MAX_NAME_BYTES: usize = 256;
const MAX_GROUPS: usize = 1000;

/// None of these quotes the token.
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

    /// It must be for one of the `audiences`.
    pub async fn verify(&self, text: &str, audiences: &[String]) -> Result<Verified, Invalid> {
        let provider = &self.provider;
        let header = jsonwebtoken::decode_header(text).map_err(|_| Invalid::NotAToken)?;
        let name = provider
            .algorithms
            .iter()
            .find(|name| name.parse::<Algorithm>().ok() == Some(header.alg));
        let name = name.filter(|_| header.crit.is_none()).ok_or(Invalid::Algorithm)?;
        let mut rules = Validation::new(header.alg);
        rules.set_issuer(&[&provider.issuer]);
        rules.set_audience(audiences);
        rules.set_required_spec_claims(&["exp", "iss", "aud"]);
        (rules.validate_nbf, rules.leeway) = (true, LEEWAY.as_secs());

        let keys = self
            .keys
            .keys(header.kid.as_deref(), jwks::fetch(provider))
            .await
            .map_err(|_| Invalid::NoKeys)?;
        let fitting = keys.iter().filter(|key| {
            (header.kid.is_none() || key.id == header.kid)
                && key.algorithm.as_ref().is_none_or(|own| own == name)
        });
        let outcomes = fitting.map(|key| {
            jsonwebtoken::decode::<Value>(text, &key.material, &rules)
                .map_err(|error| invalid(error.kind()))
        });
        let claims = outcomes
            .into_iter()
            .find(|outcome| !matches!(outcome, Err(Invalid::Signature)))
            .unwrap_or(Err(Invalid::Signature))?
            .claims;
        self.read(text, &claims)
    }

    fn read(&self, text: &str, claims: &Value) -> Result<Verified, Invalid> {
        let Provider { principal_claim, groups_claim, groups_optional, scopes, .. } =
            &*self.provider;
        let is_name = |name: &&str| {
            (1..=MAX_NAME_BYTES).contains(&name.len())
                && !name.contains(char::is_control)
                && name.trim() == *name
        };
        // Anyone can type in another's address.
        let is_unproven = principal_claim == "email"
            && claims.get("email_verified").is_some_and(|flag| *flag != true && *flag != "true");
        let name = claim(claims, principal_claim)
            .and_then(Value::as_str)
            .filter(|name| is_name(name) && !is_unproven);
        let name = name.ok_or_else(|| Invalid::Claim(principal_claim.clone()))?.to_owned();
        let groups = match claim(claims, groups_claim) {
            Some(listed) if is_texts(listed) => Some(texts(Some(listed))),
            None | Some(Value::Null) if *groups_optional => Some(Vec::new()),
            _ => None,
        };
        // Rules that deny a group must not miss a member whose groups were left out.
        if groups.as_ref().is_some_and(|groups| groups.len() > MAX_GROUPS)
            || claims
                .get("_claim_names")
                .is_some_and(|elsewhere| elsewhere.get(groups_claim).is_some())
        {
            return Err(Invalid::Claim(groups_claim.clone()));
        }
        let granted = [texts(claims.get("scope")), texts(claims.get("scp"))].concat().join(" ");
        let expires = claims.get("exp").and_then(Value::as_f64).and_then(|seconds| {
            UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?.checked_add(LEEWAY)?)
        });
        let expires = expires.filter(|time| *time > SystemTime::now()).ok_or(Invalid::Time)?;
        Ok(Verified {
            token: Arc::new(BearerToken {
                text: text.into(),
                groups,
                expires,
                provider: Arc::clone(&self.provider),
            }),
            audiences: texts(claims.get("aud")),
            has_scopes: scopes.iter().all(|scope| granted.split(' ').any(|own| own == scope)),
            name,
        })
    }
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

/// By its whole name, which may be a URL, or else by a path with dots.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims, |value, key| value.get(key)))
}

/// Any other value, such as the object above the list, does not say which groups a caller is in.
fn is_texts(claim: &Value) -> bool {
    claim.is_string() || claim.as_array().is_some_and(|all| all.iter().all(Value::is_string))
}

fn texts(claim: Option<&Value>) -> Vec<String> {
    let all = claim
        .into_iter()
        .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    all.filter_map(Value::as_str).map(Into::into).collect()
}
