//! Requests to addresses that a peer may have chosen.
//!
//! A host that the operator has not named must be public and speak https. That is checked on the
//! URL, and again on the addresses that its name resolves to as they are dialled. No redirect is
//! followed, and each request is bounded in time and size.

use std::path::PathBuf;
use std::time::Duration;

use http::header::{ACCEPT, CACHE_CONTROL};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::Value;
use toolgate_adapter::UpstreamError;
use toolgate_config::HttpEndpoint;
use toolgate_http::{Dialer, OutgoingRequest, is_public, whole};
use url::{Host, Url};

use crate::{quoted, rejected};

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_BYTES: usize = 1 << 20;
/// To name one of these is to name all three.
const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];
/// What to do about an address that is refused.
pub const ALLOW_HOST: &str = "add its host to `allow_hosts`";

#[derive(Clone)]
pub struct Fetcher {
    named_hosts: Vec<NamedHost>,
    ca_file: Option<PathBuf>,
}

/// A host that the operator has named.
#[derive(Clone)]
struct NamedHost {
    name: String,
    allows_http: bool,
}

impl NamedHost {
    fn covers(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        let are_loopback = LOOPBACK_NAMES.contains(&&*self.name) && LOOPBACK_NAMES.contains(&host);
        let allows_scheme = url.scheme() == "https" || (url.scheme() == "http" && self.allows_http);
        (self.name == host || are_loopback) && allows_scheme
    }
}

pub struct JsonResponse {
    pub status: StatusCode,
    /// Null if the body is not JSON.
    pub body: Value,
    /// How long it may be kept, if its `Cache-Control` says.
    pub max_age: Option<Duration>,
}

impl JsonResponse {
    /// A member of the body that is a string.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.body.get(key)?.as_str()
    }
}

impl Fetcher {
    /// The `named` URLs and the `allowed` hosts are the operator's.
    pub fn new<'a>(
        named: impl IntoIterator<Item = &'a str>,
        allowed: &[String],
        ca_file: Option<PathBuf>,
    ) -> Self {
        let named = named.into_iter().filter_map(|url| {
            let url = Url::parse(url).ok()?;
            Some(NamedHost { name: url.host_str()?.into(), allows_http: url.scheme() == "http" })
        });
        let allowed =
            allowed.iter().map(|name| NamedHost { name: name.clone(), allows_http: true });
        Self { named_hosts: named.chain(allowed).collect(), ca_file }
    }

    /// Refuses a URL that can be seen to be out of bounds without resolving its name.
    pub fn vet(&self, url: &Url) -> Result<(), UpstreamError> {
        let is_private = match url.host() {
            Some(Host::Ipv4(address)) => !is_public(address.into()),
            Some(Host::Ipv6(address)) => !is_public(address.into()),
            _ => url.host_str() == Some("localhost"),
        };
        if self.is_named(url) || (!is_private && url.scheme() == "https") {
            return Ok(());
        }
        let origin = quoted(&url.origin().ascii_serialization());
        Err(rejected(format!(
            "discovery leads to {origin}, which is private or not https; \
             if that is right, {ALLOW_HOST}"
        )))
    }

    pub async fn send(
        &self,
        url: &Url,
        request: OutgoingRequest,
    ) -> Result<JsonResponse, UpstreamError> {
        self.vet(url)?;
        tokio::time::timeout(TIMEOUT, self.send_vetted(url, request)).await.map_err(|_| {
            let origin = url.origin().ascii_serialization();
            UpstreamError::unavailable(format!("{origin} gave no answer within 15s"))
        })?
    }

    /// The first of these documents that exists.
    pub async fn first(
        &self,
        urls: impl IntoIterator<Item = Url>,
    ) -> Result<Option<Value>, UpstreamError> {
        for url in urls {
            let response = self.send(&url, OutgoingRequest::default()).await?;
            if response.status.is_success() && response.body.is_object() {
                return Ok(Some(response.body));
            }
        }
        Ok(None)
    }

    fn is_named(&self, url: &Url) -> bool {
        self.named_hosts.iter().any(|host| host.covers(url))
    }

    async fn send_vetted(
        &self,
        url: &Url,
        mut request: OutgoingRequest,
    ) -> Result<JsonResponse, UpstreamError> {
        let endpoint = HttpEndpoint {
            url: url.as_str().parse().map_err(rejected)?,
            headers: HeaderMap::new(),
            ca_file: self.ca_file.clone(),
        };
        let mut dialer = Dialer::new(&endpoint).await?;
        if !self.is_named(url) {
            dialer = dialer.public_only();
        }
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
        let (mut response, _lease) = toolgate_http::once(dialer, request).await?;
        // No setting changes this limit, so the error must not name one.
        let body = whole(response.body_mut(), MAX_BYTES).await.map_err(|error| {
            UpstreamError::unavailable(error.message.replace(" (`max_message`)", ""))
        })?;
        let body = serde_json::from_slice(&body).unwrap_or(Value::Null);
        Ok(JsonResponse { status: response.status(), body, max_age: max_age(response.headers()) })
    }
}

fn max_age(headers: &HeaderMap) -> Option<Duration> {
    let lines = headers.get_all(CACHE_CONTROL).iter().filter_map(|line| line.to_str().ok());
    let seconds = |directive: &str| match directive.trim().to_lowercase().as_str() {
        "no-store" | "no-cache" => Some(0),
        other => other.strip_prefix("max-age=")?.parse().ok(),
    };
    lines.flat_map(|line| line.split(',')).filter_map(seconds).min().map(Duration::from_secs)
}
