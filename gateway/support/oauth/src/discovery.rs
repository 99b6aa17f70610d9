//! Finds a server's authorization server (RFC 9728), and that one's endpoints (RFC 8414, OpenID
//! Connect). Each document must name the server or issuer that it was fetched for.

use serde::Deserialize;
use toolgate_adapter::UpstreamError;
use url::Url;

use crate::fetch::Fetcher;
use crate::{quoted, rejected};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ResourceMetadata {
    pub resource: String,
    pub authorization_servers: Vec<String>,
    pub scopes_supported: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct IssuerMetadata {
    pub issuer: String,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    pub registration_endpoint: Option<String>,
    pub jwks_uri: Option<String>,
    pub scopes_supported: Option<Vec<String>>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub client_id_metadata_document_supported: bool,
    pub authorization_response_iss_parameter_supported: bool,
}

impl IssuerMetadata {
    pub fn authorization_url(&self) -> Result<Url, UpstreamError> {
        parse("authorization_endpoint", self.authorization_endpoint.as_deref())
    }

    pub fn token_url(&self) -> Result<Url, UpstreamError> {
        parse("token_endpoint", self.token_endpoint.as_deref())
    }
}

/// Whether a list of the metadata is there, and has `word`.
pub fn lists(list: &Option<Vec<String>>, word: &str) -> bool {
    list.iter().flatten().any(|own| own == word)
}

/// The URL that the metadata gives under `name`.
pub fn parse(name: &str, url: Option<&str>) -> Result<Url, UpstreamError> {
    url.and_then(|url| Url::parse(url).ok())
        .ok_or_else(|| rejected(format!("discovery gives no usable `{name}`")))
}

fn at(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(path);
    url.set_query(None);
    url.set_fragment(None);
    url
}

/// The server's URL as RFC 8707 wants it, without a query, which may hold a credential.
pub fn canonical(server: &Url) -> String {
    let url = String::from(at(server, server.path()));
    if server.path() == "/" { url.trim_end_matches('/').to_owned() } else { url }
}

/// `hint` is where the server's challenge says that the metadata is.
pub async fn resource(
    fetcher: &Fetcher,
    server: &Url,
    hint: Option<&str>,
) -> Result<ResourceMetadata, UpstreamError> {
    const PLACE: &str = "/.well-known/oauth-protected-resource";
    let mut places = vec![
        at(server, &format!("{PLACE}{}", server.path().trim_end_matches('/'))),
        at(server, PLACE),
    ];
    places.dedup();
    let places = hint.and_then(|hint| server.join(hint).ok()).into_iter().chain(places);
    let Some(document) = fetcher.first(places).await? else {
        // Under 2025-03-26, a server is its own authorization server.
        let authorization_servers = vec![server.origin().ascii_serialization()];
        return Ok(ResourceMetadata {
            resource: canonical(server),
            authorization_servers,
            scopes_supported: None,
        });
    };
    let found: ResourceMetadata = serde_json::from_value(document).map_err(|error| {
        rejected(format!("its metadata cannot be read: {}", quoted(&error.to_string())))
    })?;
    // Otherwise it could have the gateway get, and then hand it, a token for some other service.
    let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    let covers_server = Url::parse(&found.resource).is_ok_and(|named| {
        named.origin() == server.origin() && folder(server).starts_with(&folder(&named))
    });
    if !covers_server {
        return Err(rejected(format!(
            "its metadata is that of another resource, {}",
            quoted(&found.resource)
        )));
    }
    Ok(found)
}

pub async fn issuer(fetcher: &Fetcher, name: &str) -> Result<IssuerMetadata, UpstreamError> {
    let found = metadata_at(fetcher, name).await?;
    if is_same_issuer(name, &found.issuer) {
        return Ok(found);
    }
    // Entra's metadata for all tenants has a placeholder where each tenant's has its id.
    let advice = if found.issuer.contains("{tenantid}") {
        "set `issuer` to that, with your tenant's id in place of {tenantid}"
    } else {
        "if that is right, set `issuer` to it"
    };
    Err(rejected(format!(
        "the metadata of {} names another issuer, {}; {advice}",
        quoted(name),
        quoted(&found.issuer)
    )))
}

/// Libraries differ in whether they write a slash after a bare host.
pub fn is_same_issuer(name: &str, other: &str) -> bool {
    let is_bare_host = Url::parse(name).is_ok_and(|url| url.path() == "/");
    name == other || (is_bare_host && name.trim_end_matches('/') == other.trim_end_matches('/'))
}

/// The metadata that is published for `name`, whichever issuer it says that it is of.
pub async fn metadata_at(fetcher: &Fetcher, name: &str) -> Result<IssuerMetadata, UpstreamError> {
    let url = parse("issuer", Some(name))?;
    let path = url.path().trim_end_matches('/');
    let mut places = vec![
        format!("/.well-known/oauth-authorization-server{path}"),
        format!("/.well-known/openid-configuration{path}"),
        format!("{path}/.well-known/openid-configuration"),
    ];
    places.dedup();
    let document =
        fetcher.first(Vec::from_iter(places.iter().map(|place| at(&url, place)))).await?;
    document
        .and_then(|document| serde_json::from_value(document).ok())
        .ok_or_else(|| rejected(format!("{} publishes no usable OAuth metadata", quoted(name))))
}
