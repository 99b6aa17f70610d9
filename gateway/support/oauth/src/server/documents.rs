//! Client ID metadata documents: a `client_id` that is the URL of the client's own description.
//!
//! A stranger chooses that URL. So it is fetched by the guarded [`Fetcher`], few are fetched at
//! once, and the cache is bounded. Nothing that a failed fetch returned is told to the stranger.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use moka::sync::Cache;
use serde_json::Value;
use tokio::sync::Semaphore;
use toolgate_http::OutgoingRequest;
use url::Url;

use super::client::{self, DeclaredClient};
use super::{Client, ErrorCode, OAuthError, ServerSettings};
use crate::fetch::{Fetcher, JsonResponse};
use crate::quoted;

const MAX_URL_BYTES: usize = 512;
const MAX_URIS: usize = 100;
const MAX_URIS_BYTES: usize = 8 << 10;
const MAX_CACHED: u64 = 1000;
const MAX_FETCHES: usize = 32;
const QUEUE_PATIENCE: Duration = Duration::from_secs(10);
/// How long a document is used if its `Cache-Control` does not say, and at most.
const DEFAULT_AGE: Duration = Duration::from_secs(5 * 60);
const MAX_AGE: Duration = Duration::from_secs(3600);

const TURNED_OFF: &str = "this gateway takes no client ID metadata documents; register instead";
const BAD_URL: &str = "a `client_id` that is a URL must have a path and be in its normal form, \
    with no user name or fragment, in at most 512 bytes";
const PRIVATE: &str =
    "is private or not https; an operator can add its host to `allow_hosts` in `[auth.clients]`";
const UNREACHABLE: &str = "cannot be fetched, and the gateway's log says why. If the gateway \
    cannot reach the internet, an operator can set `metadata_documents = false` in \
    `[auth.clients]`, and clients will register instead";

pub struct Documents {
    cache: Cache<String, Arc<Cached>>,
    fetches: Semaphore,
}

struct Cached {
    declared: DeclaredClient,
    fresh_until: Instant,
}

pub fn is_url(client_id: &str) -> bool {
    client_id.starts_with("https://") || client_id.starts_with("http://")
}

impl Documents {
    pub fn new() -> Self {
        Self {
            cache: Cache::builder().max_capacity(MAX_CACHED).time_to_live(MAX_AGE).build(),
            fetches: Semaphore::new(MAX_FETCHES),
        }
    }

    pub async fn client(
        &self,
        settings: &ServerSettings,
        id: &str,
    ) -> Result<DeclaredClient, OAuthError> {
        if !settings.clients.takes_metadata_documents {
            return Err(ErrorCode::InvalidClient.because(TURNED_OFF));
        }
        let url = parse(id).ok_or_else(|| ErrorCode::InvalidClient.because(BAD_URL))?;
        let ca_file = settings.provider.ca_file.clone();
        let fetcher = Fetcher::new([], &settings.clients.allow_hosts, ca_file);
        fetcher.vet(&url).map_err(|_| unusable(id, PRIVATE))?;
        if let Some(cached) = self.cache.get(id).filter(|own| Instant::now() < own.fresh_until) {
            return Ok(cached.declared.clone());
        }
        let response = self.fetch(&fetcher, &url).await?;
        let declared = read(&url, &response.body).map_err(|fault| unusable(id, fault))?;
        let fresh_until = Instant::now() + response.max_age.unwrap_or(DEFAULT_AGE).min(MAX_AGE);
        self.cache.insert(id.into(), Arc::new(Cached { declared: declared.clone(), fresh_until }));
        Ok(declared)
    }

    async fn fetch(&self, fetcher: &Fetcher, url: &Url) -> Result<JsonResponse, OAuthError> {
        let Ok(Ok(_permit)) = tokio::time::timeout(QUEUE_PATIENCE, self.fetches.acquire()).await
        else {
            let why = "too many clients' documents are being fetched; try again shortly";
            return Err(ErrorCode::TemporarilyUnavailable.because(why));
        };
        let cause = match fetcher.send(url, OutgoingRequest::default()).await {
            Ok(response) if response.status == StatusCode::OK => return Ok(response),
            Ok(response) => format!("it answered {}", response.status),
            Err(error) => error.message,
        };
        tracing::warn!(%url, "a client's metadata document cannot be fetched: {cause}");
        Err(unusable(url.as_str(), UNREACHABLE))
    }
}

fn unusable(id: &str, fault: &str) -> OAuthError {
    ErrorCode::InvalidClient.because(format!("the client's document at {} {fault}", quoted(id)))
}

/// A URL in its normal form has no dot segments, and names the host that it appears to.
fn parse(id: &str) -> Option<Url> {
    let url = Url::parse(id).ok()?;
    let is_plain =
        url.username().is_empty() && url.password().is_none() && url.fragment().is_none();
    (id.len() <= MAX_URL_BYTES && url.as_str() == id && url.path() != "/" && is_plain)
        .then_some(url)
}

fn read(url: &Url, document: &Value) -> Result<DeclaredClient, &'static str> {
    let text = |key| document.get(key).and_then(Value::as_str);
    if text("client_id") != Some(url.as_str()) {
        return Err("is not a JSON object with that URL as its `client_id`");
    }
    if text("client_name").is_none() {
        return Err("has no `client_name`");
    }
    // A client that prefers to sign its requests may list `none` among the methods that it has.
    let methods = document.get("token_endpoint_auth_methods_supported").and_then(Value::as_array);
    let can_be_public = text("token_endpoint_auth_method").is_none_or(|method| method == "none")
        || methods.is_some_and(|all| all.iter().any(|method| method == "none"));
    if !can_be_public {
        return Err("needs a `token_endpoint_auth_method` other than `none`");
    }
    let redirect_uris = client::redirect_uris_in(document).ok_or("has no `redirect_uris`")?;
    let uris_bytes: usize = redirect_uris.iter().map(String::len).sum();
    if redirect_uris.len() > MAX_URIS || uris_bytes > MAX_URIS_BYTES {
        return Err("has over 100 `redirect_uris`, or over 8 KiB of them");
    }
    let client = Client {
        key: client::key_of(url.as_str()),
        name: client::name_in(document),
        publisher: url.host_str().map(String::from),
        is_confidential: false,
    };
    Ok(DeclaredClient { client, redirect_uris })
}
