//! Our HTTP client behind the exporter's, so that a collector is reached as an upstream is:
//! through the same proxies, and with a `ca_file`.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, Request, Response, Uri};
use opentelemetry_http::{HttpClient, HttpError};
use tokio::sync::OnceCell;
use toolgate_adapter::{SendGate, UpstreamError};
use toolgate_config::{Collector, HttpEndpoint};
use toolgate_http::{Dialer, Pool, SendError};

use super::delivery::Delivery;

const MAX_RESPONSE_BYTES: usize = 64 << 10;
const UNUSABLE_URL: &str = "its URL must begin with http:// or https://, and hold no password";

pub struct CollectorClient {
    collector: Collector,
    delivery: Arc<Delivery>,
    /// Made for the first request, since the SDK may take the URL from its variables.
    pool: OnceCell<Pool>,
}

impl fmt::Debug for CollectorClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CollectorClient(..)")
    }
}

#[async_trait]
impl HttpClient for CollectorClient {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let response = self.send(request).await;
        self.delivery.set_network_error(response.as_ref().err().map(ToString::to_string));
        Ok(response?)
    }
}

impl CollectorClient {
    pub fn new(collector: Collector, delivery: Arc<Delivery>) -> Self {
        Self { collector, delivery, pool: OnceCell::new() }
    }

    async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, UpstreamError> {
        let pool = self.pool.get_or_try_init(|| self.open_pool(request.uri().clone())).await?;
        let mut request = request.map(Into::into);
        pool.dialer.address(&mut request);
        request.headers_mut().extend(self.collector.headers.clone());
        let sent = pool.send(request, &SendGate::default(), true).await;
        let (response, lease) = sent.map_err(SendError::into_cause)?;
        let (head, mut body) = toolgate_http::decoded(response).into_parts();
        // The status says whether the export was taken. To fail for its body would send it twice.
        let Ok(body) = toolgate_http::whole(&mut body, MAX_RESPONSE_BYTES).await else {
            return Ok(Response::from_parts(head, Bytes::new()));
        };
        pool.put_back(lease);
        Ok(Response::from_parts(head, body.into()))
    }

    async fn open_pool(&self, url: Uri) -> Result<Pool, UpstreamError> {
        let has_password = url.authority().is_some_and(|host| host.as_str().contains('@'));
        if has_password || !matches!(url.scheme_str(), Some("http" | "https")) {
            return Err(UpstreamError::unavailable(UNUSABLE_URL));
        }
        let ca_file = self.collector.ca_file.clone();
        let endpoint = HttpEndpoint { url, headers: HeaderMap::new(), ca_file };
        Ok(Pool::new(Dialer::new(&endpoint).await?))
    }
}
