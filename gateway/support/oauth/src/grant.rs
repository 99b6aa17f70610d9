//! Requests to a token endpoint, made by the `oauth2` crate and sent by our guarded fetcher.
//!
//! The crate holds providers to the letter of RFC 6749, and many do not keep to it. So
//! [`TokenTransport`] stands between the two: it restates a provider's answer in the standard form,
//! and makes a refusal into an error that holds nothing secret.

use std::pin::Pin;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::AUTHORIZATION;
use http::{HeaderValue, StatusCode};
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
    BasicTokenType,
};
use oauth2::{
    AsyncHttpClient, AuthType, AuthorizationCode, ClientId, ClientSecret, ExtraTokenFields,
    HttpRequest, HttpResponse, PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError,
    Scope, StandardRevocableToken, StandardTokenResponse, TokenResponse, TokenUrl,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolgate_adapter::{ErrorKind, UpstreamError};
use toolgate_core::Secrets;
use toolgate_http::OutgoingRequest;
use url::Url;
use url::form_urlencoded::{self, byte_serialize};

use crate::discovery::{IssuerMetadata, lists};
use crate::fetch::{Fetcher, JsonResponse};
use crate::{providers, quoted, rejected};

const SECRET_FIELDS: [&str; 5] =
    ["refresh_token", "subject_token", "assertion", "code", "code_verifier"];
const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
const MAX_LIFETIME: Duration = Duration::from_secs(366 * 24 * 3600);

/// The gateway as a client of one authorization server. It is part of a stored login.
#[derive(Clone, Serialize, Deserialize)]
pub struct OAuthClient {
    pub id: String,
    pub secret: Option<String>,
    /// The secret goes in the form, and not in a header.
    pub posts_secret: bool,
}

impl OAuthClient {
    /// Authenticates by Basic, unless `issuer` says that it takes only the form.
    pub fn of(issuer: &IssuerMetadata, id: String, secret: Option<String>) -> Self {
        let methods = &issuer.token_endpoint_auth_methods_supported;
        let posts_secret =
            lists(methods, "client_secret_post") && !lists(methods, "client_secret_basic");
        Self { id, secret, posts_secret }
    }
}

/// What a token is asked for with.
#[derive(Clone, Copy)]
pub enum TokenRequest<'a> {
    Code {
        code: &'a str,
        verifier: &'a PkceCodeVerifier,
        redirect: &'a RedirectUrl,
    },
    Refresh {
        token: &'a str,
    },
    ClientCredentials {
        scope: &'a str,
    },
    /// RFC 8693. `subject` is the caller's own token.
    Exchange {
        scope: &'a str,
        subject: &'a str,
    },
    /// Microsoft Entra's form of an exchange.
    OnBehalfOf {
        scope: &'a str,
        subject: &'a str,
    },
}

/// Whom a token is to be for.
#[derive(Clone, Copy)]
pub enum TokenAudience<'a> {
    /// RFC 8707.
    Resource(&'a str),
    Audience(&'a str),
    Unstated,
}

impl<'a> TokenAudience<'a> {
    pub fn of_resource(resource: Option<&'a str>) -> Self {
        resource.map_or(Self::Unstated, Self::Resource)
    }
}

pub struct IssuedToken {
    pub access_token: String,
    pub refresh_token: Option<String>,
    pub lifetime: Option<Duration>,
    /// OpenID Connect's.
    pub id_token: Option<String>,
}

/// What OpenID Connect adds to a token endpoint's answer.
#[derive(Debug, Serialize, Deserialize)]
struct OpenIdFields {
    id_token: Option<String>,
}

impl ExtraTokenFields for OpenIdFields {}

type TokenClient = oauth2::Client<
    BasicErrorResponse,
    StandardTokenResponse<OpenIdFields, BasicTokenType>,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
>;

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct TokenError {
    pub cause: UpstreamError,
    /// OAuth's `error`, if the provider gave one.
    pub code: Option<String>,
    /// `None` if the provider did not answer.
    status: Option<StatusCode>,
}

impl From<UpstreamError> for TokenError {
    fn from(cause: UpstreamError) -> Self {
        Self { cause, code: None, status: None }
    }
}

impl TokenError {
    /// The error as a call that needed the token reports it.
    pub fn for_call(self) -> UpstreamError {
        let advice = providers::advice_for(&self.cause.message);
        let message = format!("no access token could be had: {}{advice}", self.cause);
        UpstreamError { message, ..self.cause }
    }

    /// The second code is GitHub's.
    pub fn is_about_the_client(&self) -> bool {
        matches!(self.code.as_deref(), Some("invalid_client" | "incorrect_client_credentials"))
    }

    /// Whether a refresh token will never work again. The other codes are GitHub's and Slack's.
    pub fn ends_login(&self) -> bool {
        let code = self.code.as_deref();
        matches!(code, Some("invalid_grant" | "bad_refresh_token" | "invalid_refresh_token"))
    }

    /// Whether the provider has said no, as against being away or busy.
    pub fn is_refusal(&self) -> bool {
        let is_passing = |code| matches!(code, "temporarily_unavailable" | "server_error");
        self.ends_login()
            || (self.cause.kind == ErrorKind::Rejected
                && self.code.as_deref().is_some_and(|code| !is_passing(code)))
    }

    /// Providers put a secret that they did not find under any error code.
    pub fn may_be_about_authentication(&self) -> bool {
        self.is_about_the_client()
            || matches!(self.status, Some(StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED))
    }
}

/// A token endpoint, and the client that asks there.
#[derive(Clone, Copy)]
pub struct TokenEndpoint<'a> {
    pub fetcher: &'a Fetcher,
    pub url: &'a Url,
    pub client: &'a OAuthClient,
}

impl TokenEndpoint<'_> {
    /// Sends one request.
    pub async fn request(
        self,
        request: TokenRequest<'_>,
        target: TokenAudience<'_>,
    ) -> Result<IssuedToken, TokenError> {
        let auth_type =
            if self.client.posts_secret { AuthType::RequestBody } else { AuthType::BasicAuth };
        let mut client = TokenClient::new(ClientId::new(self.client.id.clone()))
            .set_token_uri(TokenUrl::from_url(self.url.clone()))
            .set_auth_type(auth_type);
        if let Some(secret) = &self.client.secret {
            client = client.set_client_secret(ClientSecret::new(secret.clone()));
        }
        let transport = TokenTransport { endpoint: self, request, target };
        let response = match request {
            TokenRequest::Code { code, verifier, redirect } => {
                let client = client.set_redirect_uri(redirect.clone());
                let request = client.exchange_code(AuthorizationCode::new(code.into()));
                let verifier = PkceCodeVerifier::new(verifier.secret().clone());
                request.set_pkce_verifier(verifier).request_async(&transport).await
            }
            TokenRequest::Refresh { token } => {
                let token = RefreshToken::new(token.into());
                client.exchange_refresh_token(&token).request_async(&transport).await
            }
            TokenRequest::ClientCredentials { scope }
            | TokenRequest::Exchange { scope, .. }
            | TokenRequest::OnBehalfOf { scope, .. } => {
                let request = client.exchange_client_credentials();
                request.add_scope(Scope::new(scope.into())).request_async(&transport).await
            }
        };
        let response = response.map_err(|error| match error {
            RequestTokenError::Request(error) => error,
            // The crate's other errors can hold the whole answer.
            _ => rejected("the token endpoint cannot be used").into(),
        })?;
        Ok(IssuedToken {
            access_token: response.access_token().secret().clone(),
            refresh_token: response.refresh_token().map(|token| token.secret().clone()),
            lifetime: response.expires_in(),
            id_token: response.extra_fields().id_token.clone(),
        })
    }

    /// For a request that can be repeated. RFC 6749 has every provider accept Basic, and some take
    /// the secret only in the form, so that is tried next.
    pub async fn request_by_either_method(
        self,
        request: TokenRequest<'_>,
        target: TokenAudience<'_>,
    ) -> Result<IssuedToken, TokenError> {
        let uses_basic = self.client.secret.is_some() && !self.client.posts_secret;
        match self.request(request, target).await {
            Err(error) if uses_basic && error.may_be_about_authentication() => {
                let client = OAuthClient { posts_secret: true, ..self.client.clone() };
                match (TokenEndpoint { client: &client, ..self }).request(request, target).await {
                    // It takes only Basic, so the first refusal is the one that says what is wrong.
                    Err(second) if second.is_about_the_client() => Err(error),
                    result => result,
                }
            }
            result => result,
        }
    }

    /// Revokes `token`, which is of this `kind`. The URL is that of a revocation endpoint, which
    /// authenticates clients as the token endpoint does. The crate's own request takes only https.
    pub async fn revoke(self, token: &str, kind: &str) -> Result<(), UpstreamError> {
        let OAuthClient { id, secret, posts_secret } = self.client;
        let mut fields = vec![("token", token), ("token_type_hint", kind)];
        let mut secrets = Vec::from_iter(secret.iter().cloned().chain([token.to_owned()]));
        let mut header = None;
        match secret {
            Some(secret) if !posts_secret => {
                let encoded = |text: &str| String::from_iter(byte_serialize(text.as_bytes()));
                let pair = format!("{}:{}", encoded(id), encoded(secret));
                let basic = STANDARD.encode(portable(&pair));
                header = Some(HeaderValue::try_from(format!("Basic {basic}")).map_err(rejected)?);
                secrets.push(basic);
            }
            Some(secret) => fields.extend([("client_id", &**id), ("client_secret", secret)]),
            // The Python SDK's server wants the field even of a client that has no secret.
            None => fields.extend([("client_id", &**id), ("client_secret", "")]),
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let mut request = toolgate_http::post("application/x-www-form-urlencoded", portable(&form));
        request.headers_mut().extend(header.map(|header| (AUTHORIZATION, header)));
        let response = self.fetcher.send(self.url, request).await?;
        if response.status.is_success() && response.text("error").is_none() {
            return Ok(());
        }
        Err(refusal(self.url, &response, &Secrets::everywhere(secrets)))
    }
}

/// The HTTP client that `oauth2` is given for one request.
struct TokenTransport<'a> {
    endpoint: TokenEndpoint<'a>,
    request: TokenRequest<'a>,
    target: TokenAudience<'a>,
}

impl<'c> AsyncHttpClient<'c> for TokenTransport<'_> {
    type Error = TokenError;
    type Future = Pin<Box<dyn Future<Output = Result<HttpResponse, TokenError>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.send(request))
    }
}

impl TokenTransport<'_> {
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, TokenError> {
        let TokenEndpoint { fetcher, url, client } = self.endpoint;
        let (mut head, form) = request.into_parts();
        let form = self.complete(&form);
        let mut secrets = Vec::from_iter(client.secret.clone());
        for (name, value) in form_urlencoded::parse(form.as_bytes()) {
            if SECRET_FIELDS.contains(&&*name) {
                secrets.push(value.into_owned());
            }
        }
        if let Some(basic) = head.headers.get(AUTHORIZATION).and_then(portable_basic) {
            let header = HeaderValue::try_from(format!("Basic {basic}")).map_err(rejected)?;
            head.headers.insert(AUTHORIZATION, header);
            secrets.push(basic);
        }

        let response = fetcher.send(url, OutgoingRequest::from_parts(head, form.into())).await?;
        match standard_answer(&response) {
            Some(answer) => Ok(HttpResponse::new(answer.to_string().into_bytes())),
            None => Err(TokenError {
                cause: refusal(url, &response, &Secrets::everywhere(secrets)),
                code: response.text("error").map(Into::into),
                status: Some(response.status),
            }),
        }
    }

    /// Adds the target to the crate's form, and leaves out fields that are empty. The crate has no
    /// token exchange, so that is its client credentials request under another grant type.
    fn complete(&self, form: &[u8]) -> String {
        let mut complete = form_urlencoded::Serializer::new(String::new());
        let mut fields = Vec::from_iter(form_urlencoded::parse(form));
        if let TokenRequest::Exchange { subject, .. } = self.request {
            fields.retain(|(name, _)| name != "grant_type");
            complete
                .append_pair("grant_type", TOKEN_EXCHANGE)
                .append_pair("subject_token", subject)
                .append_pair("subject_token_type", ACCESS_TOKEN)
                .append_pair("requested_token_type", ACCESS_TOKEN);
        }
        if let TokenRequest::OnBehalfOf { subject, .. } = self.request {
            fields.retain(|(name, _)| name != "grant_type");
            complete
                .append_pair("grant_type", JWT_BEARER)
                .append_pair("assertion", subject)
                .append_pair("requested_token_use", "on_behalf_of");
        }
        match self.target {
            TokenAudience::Resource(resource) => fields.push(("resource".into(), resource.into())),
            TokenAudience::Audience(audience) => fields.push(("audience".into(), audience.into())),
            TokenAudience::Unstated => {}
        }
        complete.extend_pairs(fields.into_iter().filter(|(_, value)| !value.is_empty()));
        portable(&complete.finish())
    }
}

/// Form-encoded text, spelled so that it also reads right to a provider that only percent-decodes,
/// or, where it has nothing but unreserved characters, to one that does not decode at all.
fn portable(encoded: &str) -> String {
    encoded.replace('+', "%20").replace("%7E", "~")
}

/// The credentials of a Basic header, with the id and secret in their [`portable`] spelling.
fn portable_basic(header: &HeaderValue) -> Option<String> {
    let pair = STANDARD.decode(header.as_bytes().strip_prefix(b"Basic ")?).ok()?;
    Some(STANDARD.encode(portable(str::from_utf8(&pair).ok()?)))
}

/// The answer as RFC 6749 would have it, if it grants a token. Providers answer 201, leave out
/// `token_type`, and write `expires_in` as a string or a fraction.
fn standard_answer(response: &JsonResponse) -> Option<Value> {
    let token = response.text("access_token")?;
    if token.is_empty() || !response.status.is_success() {
        return None;
    }
    let seconds = match response.body.get("expires_in") {
        Some(Value::String(text)) => text.parse().ok(),
        other => other.and_then(Value::as_f64),
    };
    let lifetime = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    Some(json!({
        "access_token": token,
        "token_type": "bearer",
        "id_token": response.text("id_token"),
        "refresh_token": response.text("refresh_token"),
        "expires_in": lifetime.map(|lifetime| lifetime.min(MAX_LIFETIME).as_secs()),
    }))
}

/// A provider's refusal. Only OAuth's own members are quoted, as the rest could hold a token.
pub fn refusal(url: &Url, response: &JsonResponse, secrets: &Secrets) -> UpstreamError {
    let words = ["error", "error_description"].into_iter().filter_map(|key| response.text(key));
    let words = quoted(&secrets.redact(&Vec::from_iter(words).join(": ")));
    let status = response.status;
    let message = format!("{} answered HTTP {status} {words}", url.origin().ascii_serialization());
    if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
        UpstreamError::unavailable(message.trim_end())
    } else {
        rejected(message.trim_end())
    }
}
