//! Tells a client that is turned away how to get a token (RFC 6750, RFC 9728).

use http::header::{HOST, RETRY_AFTER, WWW_AUTHENTICATE};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, StatusCode};
use toolgate_config::Gateway;
use toolgate_oauth::Invalid;

use super::door::Denied;
use super::reply::{self, Response, refusal};
use super::throttle::WINDOW;

pub const METADATA: &str = "/.well-known/oauth-protected-resource";

/// What the client has put before `/mcp`.
pub fn base(gateway: &Gateway, sent: &HeaderMap, is_tls: bool) -> String {
    let host = sent.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let own = || {
        format!(
            "http{}://{}",
            if is_tls { "s" } else { "" },
            host.as_ref().map_or("localhost", Authority::as_str)
        )
    };
    gateway.network.base().map_or_else(own, Into::into)
}

/// One document describes every endpoint, since one token is good at all of them.
pub fn metadata(gateway: &Gateway, base: &str) -> Response {
    let Some(provider) = &gateway.principals.provider else {
        return refusal(StatusCode::NOT_FOUND, "This gateway takes no OAuth tokens").into();
    };
    let mut document = serde_json::json!({
        "resource": format!("{base}/mcp"), "resource_name": "toolgate",
        "authorization_servers": [provider.issuer], "bearer_methods_supported": ["header"],
    });
    if let Some(members) = document.as_object_mut().filter(|_| !provider.scopes.is_empty()) {
        members.insert("scopes_supported".into(), provider.scopes.clone().into());
    }
    reply::json(StatusCode::OK, document.to_string())
}

/// The status, the words, and the header that goes with them. Without a `base` it names no metadata.
pub fn explain(
    denied: &Denied,
    gateway: &Gateway,
    base: Option<&str>,
) -> (StatusCode, String, Option<(http::HeaderName, HeaderValue)>) {
    let (status, error, words) = match denied {
        Denied::Throttled => {
            let words = "Too many logins from this address have failed. Try again in a minute";
            return (
                StatusCode::TOO_MANY_REQUESTS,
                words.into(),
                Some((RETRY_AFTER, WINDOW.as_secs().into())),
            );
        }
        Denied::Invalid(why @ (Invalid::NoKeys | Invalid::NoStore)) => {
            return (
                StatusCode::SERVICE_UNAVAILABLE,
                format!("No token can be checked: {why}"),
                None,
            );
        }
        Denied::NoCredential => (
            StatusCode::UNAUTHORIZED,
            None,
            "Send a key or a token as `Authorization: Bearer KEY`".to_owned(),
        ),
        Denied::Invalid(why @ Invalid::Scope) => {
            (StatusCode::FORBIDDEN, Some("insufficient_scope"), format!("Not accepted: {why}"))
        }
        Denied::Invalid(why) => {
            (StatusCode::UNAUTHORIZED, Some("invalid_token"), format!("Not accepted: {why}"))
        }
    };
    let mut challenge = r#"Bearer realm="toolgate""#.to_owned();
    if let Some((provider, base)) = gateway.principals.provider.as_ref().zip(base) {
        // Under the prefix, which is the one place that a proxy is sure to pass on.
        let params = [
            ("error", error.map(String::from)),
            ("resource_metadata", Some(format!("{base}{METADATA}/mcp"))),
            ("scope", Some(provider.scopes.join(" "))),
        ];
        challenge.extend(params.into_iter().filter_map(|(key, value)| {
            Some(format!(r#", {key}="{}""#, value.filter(|value| !value.is_empty())?))
        }));
    }
    (status, words, HeaderValue::try_from(challenge).ok().map(|value| (WWW_AUTHENTICATE, value)))
}
