//! Requests to addresses that a peer may have chosen. A host that the operator has not named must
//! be public and speak https, and no redirect is followed.

use std::path::PathBuf;
use std::time::Duration;

use http::header::ACCEPT;
use http::{HeaderValue, StatusCode};
use serde_json::Value;
use toolgate_adapter::UpstreamError;
use toolgate_config::HttpEndpoint;
use toolgate_http::{Dialer, Outbound, is_public, whole};
use url::{Host, Url};

use crate::{quoted, rejected};

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_BYTES: usize = 1 << 20;
/// Three names for one place.
const THIS_MACHINE: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

#[derive(Clone)]
pub struct Fetcher {
    /// Each with whether plain http will do.
    hosts: Vec<(String, bool)>,
    ca_file: Option<PathBuf>,
}

impl Fetcher {
    /// The `named` URLs and the `allowed` hosts are the operator's.
    pub fn new<'a>(
        named: impl IntoIterator<Item = &'a str>,
        allowed: &[String],
        ca_file: Option<PathBuf>,
    ) -> Self {
        let urls = named.into_iter().filter_map(|url| Url::parse(url).ok());
        let named =
            urls.filter_map(|url| Some((url.host_str()?.to_owned(), url.scheme() == "http")));
        Self {
            hosts: named.chain(allowed.iter().map(|host| (host.clone(), true))).collect(),
            ca_file,
        }
    }

    /// Says whether the operator has named its host. A name is resolved, and judged again, as it is dialled.
    pub fn vet(&self, url: &Url) -> Result<bool, UpstreamError> {
        let host = url.host_str().unwrap_or_default();
        let is_same = |known: &str| {
            known == host || (THIS_MACHINE.contains(&known) && THIS_MACHINE.contains(&host))
        };
        let is_named = self.hosts.iter().any(|(known, takes_http)| {
            is_same(known) && (url.scheme() == "https" || (url.scheme() == "http" && *takes_http))
        });
        let is_private = match url.host() {
            Some(Host::Ipv4(address)) => !is_public(address.into()),
            Some(Host::Ipv6(address)) => !is_public(address.into()),
            _ => host == "localhost",
        };
        if !is_named && (is_private || url.scheme() != "https") {
            let origin = quoted(&url.origin().ascii_serialization());
            return Err(rejected(format!(
                "discovery leads to {origin}, which is private or not https; if that is right, add its host to `allow_hosts`"
            )));
        }
        Ok(is_named)
    }

    /// A body that is not JSON reads as null.
    pub async fn send(
        &self,
        url: &Url,
        mut request: Outbound,
    ) -> Result<(StatusCode, Value), UpstreamError> {
        let is_named = self.vet(url)?;
        let endpoint = HttpEndpoint {
            url: url.as_str().parse().map_err(rejected)?,
            headers: Default::default(),
            ca_file: self.ca_file.clone(),
        };
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
        let exchange = async {
            let dialer = Dialer::new(&endpoint).await?;
            let (mut response, _lease) =
                toolgate_http::once(if is_named { dialer } else { dialer.public_only() }, request)
                    .await?;
            let body = whole(response.body_mut(), MAX_BYTES).await.map_err(|error| {
                UpstreamError::unavailable(error.message.replace(" (`max_message`)", ""))
            })?;
            Ok((response.status(), serde_json::from_slice(&body).unwrap_or_default()))
        };
        let silent = |_| {
            UpstreamError::unavailable(format!(
                "{} gave no answer within 15s",
                url.origin().ascii_serialization()
            ))
        };
        tokio::time::timeout(TIMEOUT, exchange).await.map_err(silent)?
    }

    /// The first of these documents that exists.
    pub async fn first(
        &self,
        urls: impl IntoIterator<Item = Url>,
    ) -> Result<Option<Value>, UpstreamError> {
        for url in urls {
            let (status, document) = self.send(&url, Outbound::default()).await?;
            if status.is_success() && document.is_object() {
                return Ok(Some(document));
            }
        }
        Ok(None)
    }
}
