//! OAuth's client credentials grant. A token is fetched once, however many calls want it, and again
//! shortly before it expires or when the service turns it away.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use toolgate_adapter::{ErrorKind, UpstreamError};
use toolgate_core::Secrets;
use toolgate_wire::text::{excerpt, percent_encode};
use url::Url;

use super::Carried;
use crate::client::{Client, Response};
use crate::media;
use crate::request::Request;

const MAX_GRANTS: u64 = 1024;
const MAX_RESPONSE_BYTES: usize = 256 << 10;
const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_MARGIN: Duration = Duration::from_secs(60);
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub struct Token {
    pub text: String,
    /// To take it out of a response that echoes it.
    pub secret: Secrets,
    renew_at: Instant,
    is_rejected: AtomicBool,
}

impl Token {
    fn new(text: String, lifetime: Option<Duration>) -> Self {
        let lifetime = lifetime.unwrap_or(MAX_LIFETIME).min(MAX_LIFETIME);
        Self {
            secret: Secrets::everywhere(vec![text.clone()]),
            renew_at: Instant::now() + lifetime - MAX_MARGIN.min(lifetime / 10),
            is_rejected: AtomicBool::new(false),
            text,
        }
    }

    pub fn reject(&self) {
        self.is_rejected.store(true, Ordering::Relaxed);
    }
}

type Slot = Arc<Mutex<Option<Arc<Token>>>>;

pub struct Tokens(moka::sync::Cache<String, Slot>);

impl Tokens {
    pub fn new() -> Self {
        Self(moka::sync::Cache::new(MAX_GRANTS))
    }

    pub async fn get<F: Future<Output = Result<Token, UpstreamError>>>(
        &self,
        key: String,
        fetch: impl FnOnce() -> F,
    ) -> Result<Carried, UpstreamError> {
        let slot = self.0.get_with(key, Slot::default);
        let mut held = slot.lock().await;
        let is_good = |token: &&Arc<Token>| {
            Instant::now() < token.renew_at && !token.is_rejected.load(Ordering::Relaxed)
        };
        if let Some(token) = held.as_ref().filter(is_good) {
            return Ok(Carried { token: Arc::clone(token), is_fresh: false });
        }
        Ok(Carried { token: Arc::clone(held.insert(Arc::new(fetch().await?))), is_fresh: true })
    }
}

pub struct Grant<'a> {
    pub id: &'a str,
    pub secret: &'a str,
    pub url: Url,
    pub scope: String,
}

impl Grant<'_> {
    pub fn key(&self) -> String {
        [self.url.as_str(), self.id, &self.scope].join("\n")
    }

    pub async fn fetch(&self, client: &Client) -> Result<Token, UpstreamError> {
        let asking = async {
            let response = self.ask(client, true).await?;
            // RFC 6749 has servers accept Basic, and some take the secret only in the form.
            if matches!(response.head.status.as_u16(), 400 | 401) {
                self.ask(client, false).await
            } else {
                Ok(response)
            }
        };
        let asked = timeout(TIMEOUT, asking)
            .await
            .unwrap_or_else(|_| Err(UpstreamError::unavailable("no answer within 15s")));
        asked.and_then(|response| self.read(response)).map_err(|error| {
            let from = self.url.origin().ascii_serialization();
            UpstreamError {
                message: format!("no access token could be had from {from}: {error}"),
                ..error
            }
        })
    }

    async fn ask(&self, client: &Client, is_basic: bool) -> Result<Response, UpstreamError> {
        let (id, secret) = (percent_encode(self.id), percent_encode(self.secret));
        let mut request = Request { method: Method::POST, ..Request::get(self.url.clone()) };
        let mut form = "grant_type=client_credentials".to_owned();
        if !self.scope.is_empty() {
            form += &format!("&scope={}", percent_encode(&self.scope));
        }
        if is_basic {
            let value = HeaderValue::try_from(format!(
                "Basic {}",
                STANDARD.encode(format!("{id}:{secret}"))
            ));
            request.headers.extend(value.ok().map(|value| (AUTHORIZATION, value)));
        } else {
            form += &format!("&client_id={id}&client_secret={secret}");
        }
        request.headers.insert(CONTENT_TYPE, HeaderValue::from_static(media::FORM));
        request.headers.insert(ACCEPT, HeaderValue::from_static(media::JSON));
        request.body = form.into();
        client.fetch(request, MAX_RESPONSE_BYTES).await
    }

    fn read(&self, Response { head, body }: Response) -> Result<Token, UpstreamError> {
        let (body, status) = (body?, head.status);
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let member = |key| answer.get(key).and_then(Value::as_str);
        if let Some(text) = member("access_token").filter(|_| status.is_success()) {
            let seconds = answer
                .get("expires_in")
                .and_then(Value::as_f64)
                .or_else(|| member("expires_in")?.parse().ok());
            return Ok(Token::new(
                text.to_owned(),
                seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            ));
        }
        // The rest of it could hold a token.
        let words = Vec::from_iter(["error", "error_description"].into_iter().filter_map(member))
            .join(": ");
        let words = Secrets::everywhere(vec![self.secret.to_owned()]).redact(&words).into_owned();
        let kind = if status.is_server_error() || status == 429 {
            ErrorKind::Unavailable
        } else {
            ErrorKind::Rejected
        };
        Err(UpstreamError::new(
            kind,
            format!("it answered HTTP {status} {}", excerpt(&words, 300)).trim_end(),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_token_is_renewed_a_minute_before_it_expires() {
        let tokens = Tokens::new();
        let is_fetched = async || {
            let fetch = async || Ok(Token::new("token".into(), Some(Duration::from_secs(3600))));
            tokens.get("grant".into(), fetch).await.unwrap().is_fresh
        };
        assert!(is_fetched().await);
        tokio::time::advance(Duration::from_secs(3539)).await;
        assert!(!is_fetched().await);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(is_fetched().await);
    }
}
