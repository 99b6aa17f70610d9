//! The endpoints that a client calls itself: registration, tokens and revocation. They read no
//! cookie, so a page of another origin gains nothing by calling them.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{AUTHORIZATION, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use toolgate_oauth::server::{
    ClientCredentials, ErrorCode, IssuedTokens, OAuthError, Params, Refreshed, ServerSettings,
    requested_endpoint,
};
use toolgate_ops::users;
use toolgate_store::StoreError;
use toolgate_wire::text;

use super::settings_of;
use crate::site::page::PageError;
use crate::site::{BaseUrl, SharedSite, SiteState};

const MAX_BODY_BYTES: usize = 64 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_SECONDS: u16 = 5;

/// Why an endpoint has not done what it was asked to.
pub enum EndpointError {
    NotServed(PageError),
    OAuth(OAuthError),
}

pub async fn register(
    State(site): State<SharedSite>,
    body: Body,
) -> Result<(StatusCode, Json<Value>), EndpointError> {
    settings_of(&site.config())?;
    let body = read_body(body).await?;
    let metadata = text::decode(&body).ok().and_then(|json| serde_json::from_str(&json).ok());
    let registered = site.authenticator.server.register(&metadata.unwrap_or(Value::Null))?;
    Ok((StatusCode::CREATED, Json(registered)))
}

pub async fn token(
    State(site): State<SharedSite>,
    BaseUrl(base): BaseUrl,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<IssuedTokens>, EndpointError> {
    let settings = settings_of(&site.config())?;
    let params = Params::parse(&read_body(body).await?);
    let credentials = credentials_of(&headers, &params)?;
    // A grant stays with the endpoint that was consented to, so this only refuses another server.
    requested_endpoint(&settings, &base, &params)?;
    // In a task of its own, so that a disconnect cannot stop it between the provider and the store.
    let service = Arc::clone(&site.service);
    let issuing =
        service.tasks.spawn(async move { issue(&site, &settings, &credentials, &params).await });
    Ok(Json(issuing.await.map_err(|_| OAuthError::from(StoreError::Closed))??))
}

async fn issue(
    site: &SiteState,
    settings: &ServerSettings,
    credentials: &ClientCredentials,
    params: &Params,
) -> Result<IssuedTokens, OAuthError> {
    let server = &site.authenticator.server;
    match params.required("grant_type")? {
        "authorization_code" => server.redeem_code(settings, credentials, params).await,
        "refresh_token" => {
            refresh(site, settings, credentials, params.required("refresh_token")?).await
        }
        _ => Err(ErrorCode::UnsupportedGrantType
            .because("`grant_type` must be authorization_code or refresh_token")),
    }
}

async fn refresh(
    site: &SiteState,
    settings: &ServerSettings,
    credentials: &ClientCredentials,
    token: &str,
) -> Result<IssuedTokens, OAuthError> {
    let Some(sign_on) = site.authenticator.sign_on(&site.config().gateway) else {
        return Err(ErrorCode::InvalidGrant.because("this gateway has no sign-on"));
    };
    let refreshing = site.authenticator.server.refresh(settings, &sign_on, credentials, token);
    let Refreshed { tokens, login } = refreshing.await?;
    // The token has rotated by now, so the client must get its answer whatever else fails.
    if let Some(login) = login
        && let Err(error) = users::remember(&site.service.store, &login.name, login.groups).await
    {
        tracing::warn!(principal = login.name, "a user's groups cannot be noted: {error}");
    }
    Ok(tokens)
}

pub async fn revoke(
    State(site): State<SharedSite>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, EndpointError> {
    let settings = settings_of(&site.config())?;
    let params = Params::parse(&read_body(body).await?);
    let credentials = credentials_of(&headers, &params)?;
    site.authenticator.server.revoke(&settings, &credentials, params.required("token")?).await?;
    Ok(Json(json!({})))
}

async fn read_body(body: Body) -> Result<Bytes, OAuthError> {
    let why = "the body must be at most 64 KiB, and arrive within 30 s";
    match tokio::time::timeout(BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        _ => Err(ErrorCode::InvalidRequest.because(why)),
    }
}

/// Either way of sending a secret is taken, whichever the client has registered.
fn credentials_of(headers: &HeaderMap, params: &Params) -> Result<ClientCredentials, OAuthError> {
    let id = params.optional("client_id")?.map(String::from);
    let secret = params.optional("client_secret")?.map(String::from);
    let authorization = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let encoded = match authorization.and_then(|value| value.split_once(' ')) {
        Some((scheme, encoded)) if scheme.eq_ignore_ascii_case("basic") => encoded,
        _ => return Ok(ClientCredentials { id, secret }),
    };
    match read_basic(encoded.trim()) {
        Some(basic) if id.is_none() || id == basic.id => Ok(basic),
        _ => Err(ErrorCode::InvalidClient
            .because("the Authorization header cannot be read, or names another client")),
    }
}

fn read_basic(encoded: &str) -> Option<ClientCredentials> {
    let pair = String::from_utf8(STANDARD.decode(encoded).ok()?).ok()?;
    // No secret has a colon, and an id that is a URL may come with its own unencoded.
    let (id, secret) = pair.rsplit_once(':')?;
    let decode = |text| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
    Some(ClientCredentials { id: Some(decode(id)?), secret: Some(decode(secret)?) })
}

impl From<PageError> for EndpointError {
    fn from(error: PageError) -> Self {
        Self::NotServed(error)
    }
}

impl From<OAuthError> for EndpointError {
    fn from(error: OAuthError) -> Self {
        Self::OAuth(error)
    }
}

impl IntoResponse for EndpointError {
    fn into_response(self) -> Response {
        let error = match self {
            Self::NotServed(page) => return page.into_response(),
            Self::OAuth(error) => error,
        };
        let (status, header) = match error.code {
            ErrorCode::InvalidClient => {
                let challenge = HeaderValue::from_static(r#"Basic realm="toolgate""#);
                (StatusCode::UNAUTHORIZED, Some((WWW_AUTHENTICATE, challenge)))
            }
            ErrorCode::TemporarilyUnavailable => {
                (StatusCode::SERVICE_UNAVAILABLE, Some((RETRY_AFTER, RETRY_SECONDS.into())))
            }
            _ => (StatusCode::BAD_REQUEST, None),
        };
        let body =
            json!({ "error": error.code.as_str(), "error_description": error.ascii_description() });
        (status, HeaderMap::from_iter(header), Json(body)).into_response()
    }
}
