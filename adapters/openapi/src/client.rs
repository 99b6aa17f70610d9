//! Sends requests, with a pool of connections for each origin.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, LOCATION, USER_AGENT};
use http::response::Parts;
use http::{HeaderValue, Method};
use toolgate_adapter::{SendGate, UpstreamError};
use toolgate_config::HttpEndpoint;
use toolgate_core::cpu_bound;
use toolgate_http::{Dialer, OutgoingRequest, Pool, SendError, whole};
use url::{Origin, Url};

use crate::request::HttpRequest;

const MAX_ORIGINS: u64 = 64;
const MAX_REDIRECTS: usize = 5;

pub struct HttpClient {
    pools: moka::sync::Cache<Origin, Arc<Pool>>,
    ca_file: Option<PathBuf>,
}

pub struct Response {
    pub head: Parts,
    /// Decompressed. The status may say enough even where this could not be read.
    pub body: Result<Vec<u8>, UpstreamError>,
}

impl HttpClient {
    pub fn new(ca_file: Option<PathBuf>) -> Self {
        Self { pools: moka::sync::Cache::new(MAX_ORIGINS), ca_file }
    }

    /// Sends one of the gateway's own requests, which can be repeated.
    pub async fn fetch(
        &self,
        request: HttpRequest,
        max_bytes: usize,
    ) -> Result<Response, UpstreamError> {
        let sent = self.send(request, &SendGate::default(), false, max_bytes).await;
        sent.map_err(cause)
    }

    /// Sends a call's request. A GET or HEAD follows redirects within its origin. No request is
    /// led to another origin, with or without its credentials, and no other method is sent twice.
    pub async fn send(
        &self,
        mut request: HttpRequest,
        gate: &SendGate,
        is_read: bool,
        max_bytes: usize,
    ) -> Result<Response, SendError> {
        let mut response = self.send_once(&request, gate, is_read, max_bytes).await?;
        for _ in 0..MAX_REDIRECTS {
            let Some(next) = redirection(&request, &response.head) else { break };
            request.url = next;
            let sent = self.send_once(&request, &SendGate::default(), is_read, max_bytes).await;
            // The first request has been sent, whatever becomes of this one.
            response = sent.map_err(|error| SendError::Unknown(cause(error)))?;
        }
        Ok(response)
    }

    async fn send_once(
        &self,
        request: &HttpRequest,
        gate: &SendGate,
        is_read: bool,
        max_bytes: usize,
    ) -> Result<Response, SendError> {
        let unusable = |_| SendError::NotSent(UpstreamError::unavailable("its URL cannot be used"));
        let uri = request.url.as_str().parse().map_err(unusable)?;
        let pool = self.pool(&request.url, &uri).await.map_err(SendError::NotSent)?;
        let mut outbound = OutgoingRequest::new(request.body.clone().into());
        *outbound.method_mut() = request.method.clone();
        *outbound.uri_mut() = pool.dialer.target_of(&uri);
        let headers = outbound.headers_mut();
        *headers = pool.dialer.headers();
        headers.insert(USER_AGENT, toolgate_http::USER_AGENT);
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip, deflate"));
        if request.body.is_empty()
            && matches!(request.method, Method::POST | Method::PUT | Method::PATCH)
        {
            headers.insert(CONTENT_LENGTH, HeaderValue::from(0));
        }
        headers.extend(request.headers.clone());

        let (response, lease) = pool.send(outbound, gate, is_read).await?;
        let (head, mut body) = response.into_parts();
        let body = whole(&mut body, max_bytes).await;
        // A new connection resolves the name again, and so finds a service that has moved.
        if body.is_ok() && !head.status.is_server_error() {
            pool.put_back(lease);
        }
        Ok(Response { body: body.and_then(|body| decompress(&head, body, max_bytes)), head })
    }

    async fn pool(&self, url: &Url, uri: &http::Uri) -> Result<Arc<Pool>, UpstreamError> {
        if let Some(pool) = self.pools.get(&url.origin()) {
            return Ok(pool);
        }
        let endpoint = HttpEndpoint {
            url: uri.clone(),
            headers: Default::default(),
            ca_file: self.ca_file.clone(),
        };
        let dialer = Dialer::new(&endpoint).await?;
        Ok(self.pools.get_with(url.origin(), || Arc::new(Pool::new(dialer))))
    }
}

fn cause(error: SendError) -> UpstreamError {
    match error {
        SendError::NotSent(cause) | SendError::Unknown(cause) => cause,
    }
}

/// Where the response redirects to, if that may be followed.
fn redirection(request: &HttpRequest, head: &Parts) -> Option<Url> {
    let may_follow = matches!(request.method, Method::GET | Method::HEAD)
        && matches!(head.status.as_u16(), 301..=303 | 307 | 308);
    if !may_follow {
        return None;
    }
    let location = head.headers.get(LOCATION)?.to_str().ok()?;
    let mut next = request.url.join(location).ok()?;
    next.set_fragment(None);
    (next.origin() == request.url.origin() && next.username().is_empty()).then_some(next)
}

fn decompress(head: &Parts, body: Vec<u8>, max_bytes: usize) -> Result<Vec<u8>, UpstreamError> {
    let coding = head
        .headers
        .get(CONTENT_ENCODING)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    let decoder: Box<dyn Read> = match &*coding.trim().to_ascii_lowercase() {
        _ if body.is_empty() => return Ok(body),
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(&*body)),
        // It should be zlib's format, and some servers leave that wrapping off.
        "deflate" if body.first().is_some_and(|byte| byte & 0xf == 8) => {
            Box::new(ZlibDecoder::new(&*body))
        }
        "deflate" => Box::new(DeflateDecoder::new(&*body)),
        unasked @ ("br" | "zstd" | "compress") => {
            return Err(UpstreamError::malformed(format!(
                "its answer is compressed with {unasked}, which was not asked for"
            )));
        }
        // Some servers name a charset here.
        _ => return Ok(body),
    };
    // Deflate makes up to a thousand bytes of one.
    cpu_bound(body.len().saturating_mul(100), || {
        let mut plain = Vec::new();
        match decoder.take(max_bytes as u64 + 1).read_to_end(&mut plain) {
            Ok(length) if length > max_bytes => Err(UpstreamError::too_large(max_bytes)),
            Ok(_) => Ok(plain),
            Err(error) => {
                Err(UpstreamError::malformed(format!("its answer cannot be decompressed: {error}")))
            }
        }
    })
}
