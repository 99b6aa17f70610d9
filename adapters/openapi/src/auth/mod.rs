//! Puts the configured credentials where an operation's security schemes want them.

mod authorizers;
mod carried;

use std::collections::BTreeMap;

pub use authorizers::{AuthorizedToken, Authorizers};
pub use carried::{AccessToken, Carried};
use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderName, HeaderValue};
use toolgate_adapter::{ErrorKind, UpstreamError};
use toolgate_config::{Credential, OpenApi, nearest};
use toolgate_core::is_credential_name;
use toolgate_oauth::{ClientGrant, ClientToken, ClientTokens};
use url::Url;

use crate::plan::{Requirement, Scheme};
use crate::request::{HttpRequest, template};

/// The credentials to send: those of the first alternative that is wholly configured, or else of
/// the first that is configured in part.
fn chosen<'a>(
    api: &'a OpenApi,
    security: &'a [Requirement],
) -> impl Iterator<Item = (&'a String, &'a Scheme, &'a Credential)> {
    let is_configured = |name| api.auth.contains_key(name);
    let whole = security.iter().find(|all| all.keys().all(is_configured));
    let best = whole.or_else(|| security.iter().find(|all| all.keys().any(is_configured)));
    best.into_iter()
        .flatten()
        .filter_map(|(name, scheme)| Some((name, scheme, api.auth.get(name)?)))
}

/// Whether a call would carry anything like a credential.
pub fn is_provided(api: &OpenApi, security: &[Requirement]) -> bool {
    let is_wanted = |name: &str| {
        let is_its_key = |scheme: &Scheme| match scheme {
            Scheme::Header(key) | Scheme::Query(key) => key.eq_ignore_ascii_case(name),
            _ => false,
        };
        is_credential_name(name) || security.iter().flat_map(|all| all.values()).any(is_its_key)
    };
    let headers =
        api.headers.iter().filter(|(_, value)| !value.is_empty()).map(|(name, _)| name.as_str());
    chosen(api, security).next().is_some()
        || api.oauth.is_some()
        || !api.principals.is_empty()
        || headers.chain(template::fixed_query_names(api, "")).any(is_wanted)
}

/// How to configure a credential for an operation that lacks one.
pub fn advice(security: &[Requirement]) -> String {
    match security.iter().flatten().next() {
        Some((name, scheme)) => format!("give `[openapi.auth.{name}]` {}", keys_for(scheme)),
        None => r#"set one in `headers`, as in `{ Authorization = "Bearer ${TOKEN}" }`"#.into(),
    }
}

fn keys_for(scheme: &Scheme) -> &'static str {
    match scheme {
        Scheme::Basic => "a `username` and a `password`",
        Scheme::Header(_) | Scheme::Query(_) | Scheme::Cookie(_) => "a `key`",
        Scheme::Bearer | Scheme::Http(_) => "a `token`",
        Scheme::OAuth { token_url: None, .. } => {
            "a `token`, or a `client_id`, `client_secret` and `token_url`"
        }
        Scheme::OAuth { .. } => "a `token`, or a `client_id` and a `client_secret`",
    }
}

/// A credential that fits no scheme would never be sent, so it is an error.
pub fn check(api: &OpenApi, schemes: &BTreeMap<String, Scheme>) -> Result<(), String> {
    for (name, credential) in &api.auth {
        let Some(scheme) = schemes.get(name) else {
            let known = schemes.keys().map(String::as_str);
            let hint = match nearest(name, known.clone()) {
                Some(near) => format!("did you mean `{near}`?"),
                None if schemes.is_empty() => "it has none, so use `headers` or `query`".into(),
                None => format!("it has `{}`", Vec::from_iter(known.take(20)).join("`, `")),
            };
            return Err(format!("its description has no security scheme `{name}`; {hint}"));
        };
        let fits = match (credential, scheme) {
            (Credential::Basic(_), scheme) => *scheme == Scheme::Basic,
            (Credential::Token(_), scheme) => *scheme != Scheme::Basic,
            (
                Credential::Client { token_url: Some(_), .. },
                Scheme::OAuth { .. } | Scheme::Bearer,
            ) => true,
            (Credential::Client { .. }, scheme) => {
                matches!(scheme, Scheme::OAuth { token_url: Some(_), .. })
            }
        };
        if !fits {
            return Err(format!("the security scheme `{name}` takes {}", keys_for(scheme)));
        }
    }
    Ok(())
}

/// Adds the configured headers and credentials. They come last, so they take the place of anything
/// that an argument has set. Returns the access token that the request now carries, if it does.
pub async fn apply(
    request: &mut HttpRequest,
    api: &OpenApi,
    security: &[Requirement],
    base: &Url,
    tokens: &ClientTokens,
) -> Result<Option<ClientToken>, UpstreamError> {
    for (name, value) in &api.headers {
        match value.to_str() {
            Ok(cookies) if name == COOKIE => {
                request.add_cookie(cookies).ok_or_else(|| unusable(name.as_str()))?;
            }
            _ => _ = request.headers.insert(name, value.clone()),
        }
    }
    let mut carried = None;
    for (name, scheme, credential) in chosen(api, security) {
        match credential {
            Credential::Token(key) => {
                add_key(request, scheme, key).ok_or_else(|| unusable(name))?;
            }
            Credential::Basic(encoded) => {
                let added = set_secret(request, AUTHORIZATION, &format!("Basic {encoded}"));
                added.ok_or_else(|| unusable(name))?;
            }
            Credential::Client { id, secret, token_url, scopes } => {
                let (described_url, described_scope) = match scheme {
                    Scheme::OAuth { token_url, scope } => (token_url.clone(), scope.as_str()),
                    _ => (None, ""),
                };
                let url = token_url.as_ref().map(ToString::to_string).or(described_url);
                let url = template::absolute(&url.unwrap_or_default(), Some(base));
                let url = url.map_err(|_| rejected(format!("`{name}` needs a `token_url`")))?;
                let scope = scopes.as_ref().map_or(described_scope.into(), |all| all.join(" "));
                let token = tokens.get(&ClientGrant { id, secret, url, scope }).await?;
                request.headers.insert(AUTHORIZATION, token.token.header.clone());
                carried = Some(token);
            }
        }
    }
    Ok(carried)
}

/// Puts a fixed key or token where `scheme` wants it. `None` if no header can hold it.
fn add_key(request: &mut HttpRequest, scheme: &Scheme, key: &str) -> Option<()> {
    match scheme {
        Scheme::Query(name) => {
            request.add_pair(name, key);
            Some(())
        }
        Scheme::Cookie(name) => request.add_cookie(&format!("{name}={key}")),
        Scheme::Header(name) => set_secret(request, HeaderName::try_from(name).ok()?, key),
        Scheme::Http(kind) => set_secret(request, AUTHORIZATION, &format!("{kind} {key}")),
        Scheme::Basic | Scheme::Bearer | Scheme::OAuth { .. } => {
            let token = key.strip_prefix("Bearer ").unwrap_or(key);
            set_secret(request, AUTHORIZATION, &format!("Bearer {token}"))
        }
    }
}

fn set_secret(request: &mut HttpRequest, header: HeaderName, text: &str) -> Option<()> {
    let mut value = HeaderValue::from_bytes(text.as_bytes()).ok()?;
    value.set_sensitive(true);
    request.headers.insert(header, value);
    Some(())
}

fn unusable(name: &str) -> UpstreamError {
    rejected(format!("no header can hold the credential for `{name}`"))
}

fn rejected(why: String) -> UpstreamError {
    UpstreamError::new(ErrorKind::Rejected, why)
}
