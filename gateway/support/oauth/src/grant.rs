//! A request to a token endpoint.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::AUTHORIZATION;
use http::{HeaderValue, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolgate_adapter::UpstreamError;
use toolgate_core::Secrets;
use toolgate_wire::text::percent_encode;
use url::Url;
use url::form_urlencoded::Serializer;

use crate::discovery::{Issuer, has};
use crate::fetch::Fetcher;
use crate::{quoted, rejected};

const SECRET_FIELDS: [&str; 4] = ["refresh_token", "subject_token", "code", "code_verifier"];
const MAX_LIFETIME: Duration = Duration::from_secs(366 * 24 * 3600);

#[derive(Clone, Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    pub secret: Option<String>,
    /// The secret goes in the form, and not in a header.
    pub posts_secret: bool,
}

impl Client {
    pub fn at(issuer: &Issuer, id: String, secret: Option<String>) -> Self {
        let methods = &issuer.token_endpoint_auth_methods_supported;
        Self {
            id,
            secret,
            posts_secret: has(methods, "client_secret_post")
                && !has(methods, "client_secret_basic"),
        }
    }
}

pub struct Granted {
    pub access_token: String,
    pub refresh_token: Option<String>,
    pub lifetime: Option<Duration>,
}

pub struct Denied {
    pub cause: UpstreamError,
    /// OAuth's `error`, or nothing.
    pub code: String,
}

impl From<UpstreamError> for Denied {
    fn from(cause: UpstreamError) -> Self {
        Self { cause, code: String::new() }
    }
}

/// Fields that are empty are left out.
pub async fn request(
    fetcher: &Fetcher,
    url: &Url,
    client: &Client,
    fields: &[(&str, &str)],
) -> Result<Granted, Denied> {
    let secret = client.secret.as_deref().unwrap_or_default();
    let is_basic = client.secret.is_some() && !client.posts_secret;
    let in_form =
        [("client_id", &*client.id), ("client_secret", secret)].into_iter().filter(|_| !is_basic);
    let form = Serializer::new(String::new())
        .extend_pairs(fields.iter().copied().chain(in_form).filter(|(_, value)| !value.is_empty()))
        .finish();
    let mut request = toolgate_http::post("application/x-www-form-urlencoded", form);
    let basic =
        STANDARD.encode(format!("{}:{}", percent_encode(&client.id), percent_encode(secret)));
    if is_basic {
        request.headers_mut().extend(
            HeaderValue::try_from(format!("Basic {basic}"))
                .ok()
                .map(|value| (AUTHORIZATION, value)),
        );
    }
    let (status, answer) = fetcher.send(url, request).await?;
    let member = |key| answer.get(key).and_then(Value::as_str);
    if let Some(token) =
        member("access_token").filter(|token| status.is_success() && !token.is_empty())
    {
        let seconds = answer
            .get("expires_in")
            .and_then(Value::as_f64)
            .or_else(|| member("expires_in")?.parse().ok());
        let lifetime = seconds
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .map(|time| time.min(MAX_LIFETIME));
        return Ok(Granted {
            access_token: token.to_owned(),
            refresh_token: member("refresh_token").map(Into::into),
            lifetime,
        });
    }
    let sent =
        fields.iter().filter(|(name, _)| SECRET_FIELDS.contains(name)).map(|(_, value)| *value);
    let secrets = Secrets::everywhere(sent.chain([secret, &basic]).map(Into::into).collect());
    Err(Denied {
        cause: failure(url, status, &answer, &secrets),
        code: member("error").unwrap_or_default().to_owned(),
    })
}

/// Only OAuth's own members are quoted, as the rest could hold a token.
pub fn failure(url: &Url, status: StatusCode, answer: &Value, secrets: &Secrets) -> UpstreamError {
    let words = Vec::from_iter(
        ["error", "error_description"].into_iter().filter_map(|key| answer.get(key)?.as_str()),
    )
    .join(": ");
    let message = format!(
        "{} answered HTTP {status} {}",
        url.origin().ascii_serialization(),
        quoted(&secrets.redact(&words))
    );
    if status.is_server_error() || status == 429 {
        UpstreamError::unavailable(message.trim_end())
    } else {
        rejected(message.trim_end())
    }
}
