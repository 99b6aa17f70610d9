//! Which client the gateway logs in as: the configured one, one that a metadata document describes,
//! or one that it registers (RFC 7591).

use serde_json::json;
use toolgate_adapter::UpstreamError;
use toolgate_core::Secrets;
use toolgate_wire::headers;

use crate::discovery::{self, IssuerMetadata, lists};
use crate::grant::{self, OAuthClient};
use crate::{Authorizer, quoted, rejected};

/// In order of preference.
const AUTH_METHODS: [&str; 3] = ["none", "client_secret_basic", "client_secret_post"];
const REGISTER_BY_HAND: &str =
    "register a client there, and set `client_id` and `redirect_port` in `[mcp.oauth]`";

pub async fn choose_client(
    authorizer: &Authorizer,
    issuer: &IssuerMetadata,
    redirect_uri: &str,
) -> Result<OAuthClient, UpstreamError> {
    let settings = &authorizer.settings;
    match (&settings.client_id, &settings.client_url) {
        (Some(id), _) => Ok(OAuthClient::of(issuer, id.clone(), settings.client_secret.clone())),
        (None, Some(url)) if issuer.client_id_metadata_document_supported => {
            Ok(OAuthClient::of(issuer, url.clone(), None))
        }
        _ => register(authorizer, issuer, redirect_uri).await,
    }
}

async fn register(
    authorizer: &Authorizer,
    issuer: &IssuerMetadata,
    redirect_uri: &str,
) -> Result<OAuthClient, UpstreamError> {
    let url = discovery::parse("registration_endpoint", issuer.registration_endpoint.as_deref());
    let url = url.map_err(|_| {
        rejected(format!("{} takes no registration; {REGISTER_BY_HAND}", quoted(&issuer.issuer)))
    })?;
    let asked_method = AUTH_METHODS
        .into_iter()
        .find(|method| lists(&issuer.token_endpoint_auth_methods_supported, method))
        .unwrap_or("client_secret_basic");
    let metadata = json!({
        "client_name": "toolgate",
        "application_type": "native",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": asked_method,
    });
    let request = toolgate_http::post(headers::JSON, metadata.to_string());
    let response = authorizer.fetcher.send(&url, request).await?;
    let id = match response.text("client_id") {
        Some(id) if response.status.is_success() => id,
        _ => return Err(grant::refusal(&url, &response, &Secrets::default())),
    };
    let method = response.text("token_endpoint_auth_method").unwrap_or(asked_method);
    let secret = if method == "none" { None } else { response.text("client_secret") };
    Ok(OAuthClient {
        id: id.into(),
        secret: secret.map(Into::into),
        posts_secret: method == "client_secret_post",
    })
}
