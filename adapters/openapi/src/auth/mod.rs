//! Puts the configured credentials where an operation's security schemes want them.

mod exchange;
mod oauth;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use exchange::Exchanges;
use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderName, HeaderValue};
use oauth::Token;
pub use oauth::Tokens;
use toolgate_adapter::{ErrorKind, UpstreamError};
use toolgate_config::{Credential, OpenApi, nearest};
use toolgate_core::is_credential_name;

use crate::client::Client;
use crate::plan::{Requirement, Scheme};
use crate::request::{Request, template};

/// The first alternative that is wholly configured, or else the first that is in part.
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
        let mut schemes = security.iter().flat_map(|all| all.values());
        is_credential_name(name) || schemes.any(|scheme| matches!(scheme, Scheme::Header(key) | Scheme::Query(key) if key.eq_ignore_ascii_case(name)))
    };
    let headers =
        api.headers.iter().filter(|(_, value)| !value.is_empty()).map(|(name, _)| name.as_str());
    chosen(api, security).next().is_some()
        || api.exchange.is_some()
        || !api.principals.is_empty()
        || headers.chain(template::fixed_query_names(api, "")).any(is_wanted)
}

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

/// An access token that a request carries.
pub struct Carried {
    pub token: Arc<Token>,
    /// It was fetched for this request.
    pub is_fresh: bool,
}

/// These come last, so they take the place of anything that an argument has set.
pub async fn apply(
    request: &mut Request,
    api: &OpenApi,
    security: &[Requirement],
    base: &url::Url,
    tokens: &Tokens,
    client: &Client,
) -> Result<Option<Carried>, UpstreamError> {
    let unusable = |name: &str| {
        UpstreamError::new(
            ErrorKind::Rejected,
            format!("no header can hold the credential for `{name}`"),
        )
    };
    for (name, value) in &api.headers {
        match value.to_str().ok().filter(|_| name == COOKIE) {
            Some(cookies) => request.add_cookie(cookies).ok_or_else(|| unusable(name.as_str()))?,
            None => _ = request.headers.insert(name, value.clone()),
        }
    }
    let mut carried = None;
    for (name, scheme, credential) in chosen(api, security) {
        let (header, text) = match (credential, scheme) {
            (Credential::Token(key), Scheme::Query(name)) => {
                request.add_pair(name, key);
                continue;
            }
            (Credential::Token(key), Scheme::Cookie(cookie)) => {
                request.add_cookie(&format!("{cookie}={key}")).ok_or_else(|| unusable(name))?;
                continue;
            }
            (Credential::Token(key), Scheme::Header(header)) => {
                (HeaderName::try_from(header).map_err(|_| unusable(name))?, key.clone())
            }
            (Credential::Token(token), Scheme::Http(kind)) => {
                (AUTHORIZATION, format!("{kind} {token}"))
            }
            (Credential::Token(token), _) => (
                AUTHORIZATION,
                format!("Bearer {}", token.strip_prefix("Bearer ").unwrap_or(token)),
            ),
            (Credential::Basic(encoded), _) => (AUTHORIZATION, format!("Basic {encoded}")),
            (Credential::Client { id, secret, token_url, scopes }, scheme) => {
                let (described, scope) = match scheme {
                    Scheme::OAuth { token_url, scope } => (token_url.clone(), scope.clone()),
                    _ => Default::default(),
                };
                let url =
                    token_url.as_ref().map(ToString::to_string).or(described).unwrap_or_default();
                let url = template::absolute(&url, Some(base)).map_err(|_| {
                    UpstreamError::new(ErrorKind::Rejected, format!("`{name}` needs a `token_url`"))
                })?;
                let grant = oauth::Grant {
                    id,
                    secret,
                    url,
                    scope: scopes.as_ref().map_or(scope, |all| all.join(" ")),
                };
                let got = carried.insert(tokens.get(grant.key(), || grant.fetch(client)).await?);
                (AUTHORIZATION, format!("Bearer {}", got.token.text))
            }
        };
        let mut value = HeaderValue::from_bytes(text.as_bytes()).map_err(|_| unusable(name))?;
        value.set_sensitive(true);
        request.headers.insert(header, value);
    }
    Ok(carried)
}
