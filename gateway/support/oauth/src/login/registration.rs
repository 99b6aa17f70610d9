//! Which client the gateway logs in as: the configured one, one that a metadata document describes,
//! or one that it registers (RFC 7591).
//!
//! A login from a terminal registers a client for its own port. The account page has one redirect
//! URI for everybody, so its client is registered once and kept in the store.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use oauth2::{PkceCodeChallenge, RedirectUrl};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolgate_adapter::UpstreamError;
use toolgate_config::OAuth;
use toolgate_core::Secrets;
use toolgate_store::{AuthRecord, StoreError, Stored};
use toolgate_wire::digest::sha256_hex;
use toolgate_wire::headers;

use super::LoginError;
use super::plan::LoginPlan;
use crate::discovery::{self, IssuerMetadata, lists};
use crate::grant::{self, OAuthClient, TokenAudience, TokenEndpoint, TokenRequest};
use crate::{AccountError, Accounts, OAuthUpstream, providers, quoted, rejected};

/// In order of preference.
const AUTH_METHODS: [&str; 3] = ["none", "client_secret_basic", "client_secret_post"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClientKind {
    /// Its redirect URI is on loopback.
    Native,
    Web,
}

#[derive(Serialize, Deserialize)]
pub struct RegisteredClient {
    pub client: OAuthClient,
    #[serde(skip)]
    expires: Option<SystemTime>,
}

impl AuthRecord for RegisteredClient {
    const KIND: &'static str = "upstream_client";
    const IS_SECRET: bool = true;
}

/// The client that needs no registration, if there is one.
pub fn configured_client(settings: &OAuth, issuer: &IssuerMetadata) -> Option<OAuthClient> {
    match (&settings.client_id, &settings.client_url) {
        (Some(id), _) => Some(OAuthClient::of(issuer, id.clone(), settings.client_secret.clone())),
        (None, Some(url)) if issuer.client_id_metadata_document_supported => {
            Some(OAuthClient::of(issuer, url.clone(), None))
        }
        _ => None,
    }
}

/// The client that all users of the account page share for this plan. With `is_in_doubt`, the
/// issuer is first asked whether it still knows that client.
pub async fn shared_client(
    accounts: &Accounts,
    upstream: &OAuthUpstream,
    plan: &LoginPlan,
    redirect_uri: &str,
    is_in_doubt: bool,
) -> Result<OAuthClient, UpstreamError> {
    let records = accounts.store()?.records::<RegisteredClient>();
    // An issuer may hold a client to the scopes that it was registered with.
    let key = json!([plan.issuer.issuer, plan.issuer.token_endpoint, redirect_uri, plan.scopes]);
    let id = sha256_hex(key.to_string().as_bytes());
    let stored = async || match records.get(&id).await {
        Ok(found) => Ok(found.map(|stored| stored.value.client)),
        // A lost key costs a registration, and no more.
        Err(StoreError::UnknownKey(_) | StoreError::Malformed(_)) => {
            records.remove(&id).await.map(|_| None).map_err(AccountError::from)
        }
        Err(error) => Err(error.into()),
    };

    let turn = accounts.registration_turn(&id);
    let _turn = turn.lock().await;
    if let Some(client) = stored().await? {
        if !is_in_doubt || is_known(upstream, plan, &client, redirect_uri).await? {
            return Ok(client);
        }
        forget_client(accounts, &client.id).await?;
    }
    let registered = register(upstream, plan, redirect_uri, ClientKind::Web).await?;
    let expires = registered.expires;
    let mut record = Stored::new(&id, "", registered, expires);
    if records.add(&mut record).await.map_err(AccountError::from)? {
        return Ok(record.value.client);
    }
    // Another replica has registered one at the same time.
    Ok(stored().await?.unwrap_or(record.value.client))
}

/// Drops a shared client that its issuer no longer knows, so that the next login registers anew.
pub async fn forget_client(accounts: &Accounts, client_id: &str) -> Result<(), AccountError> {
    let records = accounts.store()?.records::<RegisteredClient>();
    for listed in records.list(Some("")).await? {
        if listed.value.is_ok_and(|registered| registered.client.id == client_id) {
            records.remove(&listed.id).await?;
        }
    }
    Ok(())
}

/// An issuer that has forgotten a client shows the person an error, and never sends them back. Its
/// token endpoint tells: it refuses such a client before it looks at the code.
async fn is_known(
    upstream: &OAuthUpstream,
    plan: &LoginPlan,
    client: &OAuthClient,
    redirect_uri: &str,
) -> Result<bool, UpstreamError> {
    let url = plan.issuer.token_url()?;
    let (_, verifier) = PkceCodeChallenge::new_random_sha256();
    let redirect = RedirectUrl::new(redirect_uri.to_owned()).map_err(rejected)?;
    let request = TokenRequest::Code { code: "none", verifier: &verifier, redirect: &redirect };
    let endpoint = TokenEndpoint { fetcher: &upstream.fetcher, url: &url, client };
    let refusal = endpoint.request(request, TokenAudience::Unstated).await.err();
    Ok(!refusal.is_some_and(|error| {
        error.is_about_the_client() || error.code.as_deref() == Some("unauthorized_client")
    }))
}

pub async fn register(
    upstream: &OAuthUpstream,
    LoginPlan { issuer, scopes, .. }: &LoginPlan,
    redirect_uri: &str,
    kind: ClientKind,
) -> Result<RegisteredClient, UpstreamError> {
    let url = discovery::parse("registration_endpoint", issuer.registration_endpoint.as_deref());
    let url = url.map_err(|_| no_registration(upstream, issuer, redirect_uri, kind))?;
    let asked_method = AUTH_METHODS
        .into_iter()
        .find(|method| lists(&issuer.token_endpoint_auth_methods_supported, method))
        .unwrap_or("client_secret_basic");
    let is_web = kind == ClientKind::Web && redirect_uri.starts_with("https:");
    let send = async |scope: Option<String>| {
        let mut metadata = json!({
            "client_name": "toolgate",
            "application_type": if is_web { "web" } else { "native" },
            "redirect_uris": [redirect_uri],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": asked_method,
        });
        if let (Some(members), Some(scope)) = (metadata.as_object_mut(), scope) {
            members.insert("scope".into(), scope.into());
        }
        upstream.fetcher.send(&url, toolgate_http::post(headers::JSON, metadata.to_string())).await
    };
    // Some issuers allow a client only the scopes that it names here, and some refuse any.
    let names_scopes = !scopes.is_empty() && !providers::drops_default_scopes(&url);
    let mut response = send(names_scopes.then(|| scopes.join(" "))).await?;
    if names_scopes && matches!(response.status.as_u16(), 400 | 403 | 422) {
        response = send(None).await?;
    }
    let id = match response.text("client_id") {
        Some(id) if response.status.is_success() => id,
        _ => return Err(grant::refusal(&url, &response, &Secrets::default())),
    };
    let method = response.text("token_endpoint_auth_method").unwrap_or(asked_method);
    let secret = if method == "none" { None } else { response.text("client_secret") };
    let expires = match response.body.get("client_secret_expires_at").and_then(Value::as_u64) {
        None | Some(0) => None,
        Some(seconds) => UNIX_EPOCH.checked_add(Duration::from_secs(seconds)),
    };
    let client = OAuthClient {
        id: id.into(),
        secret: secret.map(Into::into),
        posts_secret: method == "client_secret_post",
    };
    Ok(RegisteredClient { client, expires })
}

fn no_registration(
    upstream: &OAuthUpstream,
    issuer: &IssuerMetadata,
    redirect_uri: &str,
    kind: ClientKind,
) -> LoginError {
    let settings = &upstream.settings;
    let (redirect_uri, keys) = match kind {
        ClientKind::Native if settings.redirect_port == 0 => {
            let host = redirect_uri.rsplit_once(':').map_or(redirect_uri, |(host, _)| host);
            (format!("{host}:PORT/callback"), "`client_id` and `redirect_port`")
        }
        _ => (redirect_uri.to_owned(), "`client_id`"),
    };
    LoginError::NoRegistration { issuer: quoted(&issuer.issuer), redirect_uri, keys }
}
