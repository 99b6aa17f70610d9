//! Tells a client that is turned away how to get a token (RFC 6750, RFC 9728).

use http::header::{HOST, RETRY_AFTER, WWW_AUTHENTICATE};
use http::uri::Authority;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use toolgate_config::Gateway;
use toolgate_oauth::Invalid;

use super::auth::Denied;
use super::reply::{self, Response, http_error};
use super::route;
use super::throttle::WINDOW;

pub const METADATA: &str = "/.well-known/oauth-protected-resource";

const THROTTLED: &str = "Too many logins from this address have failed. Try again in a minute";
const NO_CREDENTIAL: &str = "Send a key or a token as `Authorization: Bearer KEY`";

/// The URL that the client has put before `/mcp`.
pub fn base_url(gateway: &Gateway, headers: &HeaderMap, is_tls: bool) -> String {
    gateway.network.base().map_or_else(|| own_origin(headers, is_tls), Into::into)
}

/// The listener's address as the request's `Host` gives it.
pub fn own_origin(headers: &HeaderMap, is_tls: bool) -> String {
    let scheme = if is_tls { "https" } else { "http" };
    let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    format!("{scheme}://{}", host.as_ref().map_or("localhost", Authority::as_str))
}

/// An endpoint as a client has written its URL. RFC 9728 has the client drop metadata that names
/// it in any other way.
pub struct Resource<'a> {
    base_url: &'a str,
    /// The path after the base URL, with any query.
    target: String,
}

impl<'a> Resource<'a> {
    /// What is no MCP endpoint, such as `/hooks`, takes the tokens of `/mcp`.
    pub fn at(base_url: &'a str, path: &str, query: Option<&str>) -> Self {
        let target = query.map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"));
        // It goes into a quoted string of a header.
        let is_plain = target.chars().all(|c| c.is_ascii_graphic() && c != '"' && c != '\\');
        let target = if route::is_mcp(path) && is_plain { target } else { "/mcp".into() };
        Self { base_url, target }
    }
}

pub fn metadata(gateway: &Gateway, Resource { base_url, target }: &Resource<'_>) -> Response {
    let Some(provider) = &gateway.principals.provider else {
        return http_error(StatusCode::NOT_FOUND, "This gateway takes no OAuth tokens").into();
    };
    let server = if gateway.is_authorization_server() { *base_url } else { &provider.issuer };
    let mut document = serde_json::json!({
        "resource": format!("{base_url}{target}"),
        "resource_name": "toolgate",
        "authorization_servers": [server],
        "bearer_methods_supported": ["header"],
    });
    let scopes = scopes_to_ask_for(gateway);
    if !scopes.is_empty()
        && let Some(members) = document.as_object_mut()
    {
        members.insert("scopes_supported".into(), scopes.into());
    }
    reply::json(StatusCode::OK, document.to_string())
}

/// The provider's scopes mean nothing to a client that logs in at the gateway.
fn scopes_to_ask_for(gateway: &Gateway) -> &[String] {
    match &gateway.principals.provider {
        Some(provider) if !gateway.is_authorization_server() => &provider.advertised_scopes,
        _ => &[],
    }
}

/// The answer to a login that was denied.
pub struct AuthChallenge {
    pub status: StatusCode,
    pub message: String,
    /// `WWW-Authenticate` or `Retry-After`.
    pub header: Option<(HeaderName, HeaderValue)>,
}

impl AuthChallenge {
    /// Without a `resource`, it points to no metadata.
    pub fn new(denied: &Denied, gateway: &Gateway, resource: Option<&Resource<'_>>) -> Self {
        let bearer = |error| www_authenticate(gateway, resource, error);
        match denied {
            Denied::Throttled => Self {
                status: StatusCode::TOO_MANY_REQUESTS,
                message: THROTTLED.into(),
                header: Some((RETRY_AFTER, WINDOW.as_secs().into())),
            },
            Denied::NoCredential => Self {
                status: StatusCode::UNAUTHORIZED,
                message: NO_CREDENTIAL.into(),
                header: bearer(None),
            },
            Denied::Invalid(why @ (Invalid::NoKeys | Invalid::NoStore)) => Self {
                status: StatusCode::SERVICE_UNAVAILABLE,
                message: format!("No token can be checked: {why}"),
                header: None,
            },
            Denied::Invalid(why @ Invalid::Scope) => Self {
                status: StatusCode::FORBIDDEN,
                message: format!("Not accepted: {why}"),
                header: bearer(Some("insufficient_scope")),
            },
            Denied::Invalid(why) => Self {
                status: StatusCode::UNAUTHORIZED,
                message: format!("Not accepted: {why}"),
                header: bearer(Some("invalid_token")),
            },
        }
    }
}

impl From<AuthChallenge> for Response {
    fn from(AuthChallenge { status, message, header }: AuthChallenge) -> Self {
        let mut response = Self::from(http_error(status, message));
        response.headers_mut().extend(header);
        reply::closing(response)
    }
}

fn www_authenticate(
    gateway: &Gateway,
    resource: Option<&Resource<'_>>,
    error: Option<&str>,
) -> Option<(HeaderName, HeaderValue)> {
    let mut value = r#"Bearer realm="toolgate""#.to_owned();
    if let Some(Resource { base_url, target }) = resource
        && gateway.principals.provider.is_some()
    {
        if let Some(error) = error {
            value += &format!(r#", error="{error}""#);
        }
        // Under the base URL's prefix, which is the one place that a proxy is sure to pass on.
        value += &format!(r#", resource_metadata="{base_url}{METADATA}{target}""#);
        let scopes = scopes_to_ask_for(gateway);
        if !scopes.is_empty() {
            value += &format!(r#", scope="{}""#, scopes.join(" "));
        }
    }
    Some((WWW_AUTHENTICATE, value.try_into().ok()?))
}
