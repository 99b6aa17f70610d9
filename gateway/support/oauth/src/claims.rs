//! What a provider's claims say of a person, in each provider's way of saying it.

use serde_json::Value;
use toolgate_core::Provider;

use crate::Invalid;

const MAX_NAME_BYTES: usize = 256;
const MAX_GROUPS: usize = 1000;

pub fn principal_name(provider: &Provider, claims: &Value) -> Result<String, Invalid> {
    let is_name = |name: &str| {
        (1..=MAX_NAME_BYTES).contains(&name.len())
            && !name.contains(char::is_control)
            && name.trim() == name
    };
    // Anyone can type in another's address.
    let is_unverified_email = provider.principal_claim == "email"
        && claims.get("email_verified").is_some_and(|flag| !is_true(flag));
    match claim(claims, &provider.principal_claim).and_then(Value::as_str) {
        Some(name) if is_name(name) && !is_unverified_email => Ok(name.to_owned()),
        _ => Err(Invalid::Claim(provider.principal_claim.clone())),
    }
}

/// `None` if the claims do not say which groups their subject is in.
pub fn groups(provider: &Provider, claims: &Value) -> Option<Vec<String>> {
    // Rules that deny a group must not miss a member whose groups were left out.
    if are_groups_left_out(provider, claims) {
        return None;
    }
    match claim(claims, &provider.groups_claim) {
        Some(listed) if is_texts(listed) => {
            Some(texts(Some(listed))).filter(|groups| groups.len() <= MAX_GROUPS)
        }
        None | Some(Value::Null) if provider.groups_optional => Some(Vec::new()),
        _ => None,
    }
}

/// Entra ID has two ways to say that someone has more groups than fit in a token.
fn are_groups_left_out(provider: &Provider, claims: &Value) -> bool {
    let name = &provider.groups_claim;
    let are_elsewhere = claims.get("_claim_names").is_some_and(|names| names.get(name).is_some());
    are_elsewhere || (name == "groups" && claims.get("hasgroups").is_some_and(is_true))
}

/// Whether an access token has all that `scopes` asks for, or else one of the `app_roles`.
pub fn has_scopes(provider: &Provider, claims: &Value) -> bool {
    let standard = texts(claims.get("scope")).join(" ");
    let short = texts(claims.get("scp")).join(" ");
    if standard.is_empty() && short.is_empty() {
        let roles = texts(claims.get("roles"));
        if roles.iter().any(|role| provider.app_roles.contains(role)) {
            return true;
        }
    }
    let has = |granted: &str, scope: &str| granted.split_whitespace().any(|own| own == scope);
    provider.scopes.iter().all(|scope| {
        // Entra ID is asked for `api://APP/NAME`, and writes `NAME` in `scp`. The audience has
        // shown whose scope that is. `.default` stands for whatever has been granted.
        let is_granted_by_name = match scope.rsplit_once('/') {
            Some((_, ".default")) => !short.is_empty(),
            Some((_, name)) => scope.contains("://") && has(&short, name),
            None => false,
        };
        has(&standard, scope) || has(&short, scope) || is_granted_by_name
    })
}

/// An ID token says that someone signed in to a client, and grants nothing. No one claim marks it,
/// and some access tokens have a `nonce` too, so the marks of an access token are sought first.
pub fn is_id_token(media_type: Option<&str>, claims: &Value) -> bool {
    let has = |name: &str| claims.get(name).is_some();
    let says = |name: &str, word: &str| {
        claims.get(name).and_then(Value::as_str).is_some_and(|own| own.eq_ignore_ascii_case(word))
    };
    // Keycloak and Cognito name the kind.
    if says("typ", "id") || says("token_use", "id") {
        return true;
    }
    let is_access_token = media_type.is_some_and(|name| name.to_lowercase().ends_with("at+jwt"))
        || says("typ", "bearer")
        || has("scope")
        || has("scp");
    // Each of Entra ID's access tokens names the client that asked for it.
    let is_from_entra = has("tid") && has("ver") && !has("azp") && !has("appid") && !has("roles");
    !is_access_token && (has("nonce") || has("at_hash") || has("c_hash") || is_from_entra)
}

fn is_true(flag: &Value) -> bool {
    *flag == true || *flag == "true"
}

/// Finds a claim by its whole name, which may be a URL, or else by a path with dots.
pub fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims, |value, key| value.get(key)))
}

/// Whether a claim is a string or a list of them, and not, say, the object above the list.
fn is_texts(claim: &Value) -> bool {
    claim.is_string() || claim.as_array().is_some_and(|all| all.iter().all(Value::is_string))
}

pub fn texts(claim: Option<&Value>) -> Vec<String> {
    let all = claim
        .into_iter()
        .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    all.filter_map(Value::as_str).map(Into::into).collect()
}
