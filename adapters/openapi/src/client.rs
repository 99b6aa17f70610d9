//! Sends requests, with a pool of connections for each origin, and follows their redirects.
//!
//! Within its origin a request is redirected as [`Redirect`] says. Beyond it only a download is
//! fetched: by a GET with no credential and no cookie, from an address that [`Reach`] allows.

use std::path::PathBuf;
use std::sync::Arc;

use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, LOCATION, RANGE, USER_AGENT};
use http::response::Parts;
use http::{HeaderValue, Method, StatusCode};
use toolgate_adapter::{SendGate, UpstreamError};
use toolgate_config::HttpEndpoint;
use toolgate_core::memory::Claim;
use toolgate_http::{
    CookieJar, Dialer, MAX_REDIRECTS, NextRequest, OutgoingRequest, Pool, Redirect, SendError,
    decoded, is_loopback, remove_body_headers, whole_result,
};
use url::{Origin, Url};

use crate::media;
use crate::request::HttpRequest;

const MAX_ORIGINS: u64 = 64;

pub struct HttpClient {
    /// By origin, and by whether it must be a public address.
    pools: moka::sync::Cache<(Origin, bool), Arc<Pool>>,
    ca_file: Option<PathBuf>,
}

pub struct Response {
    pub head: Parts,
    /// Decompressed. The status may say enough even where this could not be read.
    pub body: Result<Vec<u8>, UpstreamError>,
    /// Where it came from.
    pub url: Url,
}

/// What holds for a request and all that its redirects lead to.
pub struct Exchange<'a> {
    /// The URL that the configuration or the pin gives. Only its origin gets credentials.
    pub home: &'a Url,
    pub reach: Reach,
    pub is_read: bool,
    /// Whether a connection that the server may be about to close will do, as a failure is retried.
    pub takes_any_connection: bool,
    pub max_bytes: usize,
    pub cookies: &'a CookieJar,
    pub memory: &'a Claim,
}

/// Where a download may be fetched from, beyond its own origin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Public addresses, over https. An argument may have chosen the target.
    Public,
    /// Those, and other ports of the configured host.
    PublicOrSameHost,
}

impl Exchange<'_> {
    fn is_home(&self, url: &Url) -> bool {
        url.origin() == self.home.origin()
    }

    /// Whether `url` may be a private address.
    fn trusts(&self, url: &Url) -> bool {
        let is_local = |url: &Url| url.host_str().is_some_and(is_loopback);
        let is_same_host = url.host() == self.home.host() || (is_local(url) && is_local(self.home));
        let is_downgrade = self.home.scheme() == "https" && url.scheme() != "https";
        self.is_home(url)
            || (self.reach == Reach::PublicOrSameHost && is_same_host && !is_downgrade)
    }
}

impl HttpClient {
    pub fn new(ca_file: Option<PathBuf>) -> Self {
        Self { pools: moka::sync::Cache::new(MAX_ORIGINS), ca_file }
    }

    /// Sends a request, and returns the response that its redirects end in. A redirect is itself
    /// returned if it cannot be followed, or if it leads to no download or result.
    pub async fn send(
        &self,
        mut request: HttpRequest,
        gate: &SendGate,
        exchange: &Exchange<'_>,
    ) -> Result<Response, SendError> {
        let mut gate = gate.clone();
        let mut may_have_run = false;
        let mut response = self.send_once(&request, &gate, exchange).await?;
        // The URLs that a write by GET has been sent to.
        let mut tried = Vec::new();
        for _ in 0..MAX_REDIRECTS {
            let Some(redirect) =
                Redirect::read(&request.url, &request.method, exchange.is_read, &response.head)
            else {
                break;
            };
            let is_retrieval = matches!(request.method, Method::GET | Method::HEAD);
            if is_retrieval && !exchange.is_read {
                tried.push(request.url.clone());
            }
            if tried.iter().any(|url| redirect.returns_to(url)) {
                break;
            }
            let is_repeat = redirect.next == NextRequest::Repeat;
            if !is_repeat || !exchange.is_home(&redirect.to) {
                if is_repeat && !is_retrieval {
                    break;
                }
                let retrieval = self.retrieve(request, redirect, response, &tried, exchange);
                return Ok(Box::pin(retrieval).await);
            }
            if redirect.is_unprocessed {
                gate.retract();
            } else {
                // The call's own gate stays passed.
                gate = SendGate::default();
                may_have_run = true;
            }
            request.url = redirect.to;
            response = match self.send_once(&request, &gate, exchange).await {
                Err(error) if may_have_run => return Err(SendError::Unknown(error.into_cause())),
                sent => sent?,
            };
        }
        Ok(response)
    }

    /// Fetches the result or the download that `redirect` names. If that fails, the `first`
    /// response stands: the failure says nothing of the request, and must not have it sent again.
    /// No further redirect is followed to what may be a write that has been `tried`.
    async fn retrieve(
        &self,
        mut request: HttpRequest,
        mut redirect: Redirect,
        first: Response,
        tried: &[Url],
        exchange: &Exchange<'_>,
    ) -> Response {
        if redirect.next == NextRequest::FetchResult {
            request.method = Method::GET;
            request.body.clear();
            remove_body_headers(&mut request.headers);
        }
        for _ in 0..MAX_REDIRECTS {
            if !exchange.is_home(&redirect.to) {
                let harmless = [ACCEPT, RANGE].into_iter();
                let kept = harmless
                    .filter_map(|name| Some((name.clone(), request.headers.get(name)?.clone())));
                request.headers = kept.collect();
            }
            request.url = redirect.to;
            let Ok(mut last) = self.send_once(&request, &SendGate::default(), exchange).await
            else {
                break;
            };
            match Redirect::read(&request.url, &request.method, true, &last.head) {
                Some(further) if tried.iter().any(|url| further.resembles(url)) => break,
                Some(further) => redirect = further,
                None if is_retrieved(&first, &last, exchange.is_read) => {
                    // For a write, it is the address of what was made.
                    if !exchange.is_read
                        && let Some(location) = first.head.headers.get(LOCATION)
                    {
                        last.head.headers.insert(LOCATION, location.clone());
                    }
                    return last;
                }
                None => break,
            }
        }
        first
    }

    async fn send_once(
        &self,
        request: &HttpRequest,
        gate: &SendGate,
        exchange: &Exchange<'_>,
    ) -> Result<Response, SendError> {
        let url = &request.url;
        let unusable = |_| SendError::NotSent(UpstreamError::unavailable("its URL cannot be used"));
        let uri = url.as_str().parse().map_err(unusable)?;
        let is_home = exchange.is_home(url);
        let is_public_only = !is_home && !exchange.trusts(url);
        let pool = self.pool(url, &uri, is_public_only).await.map_err(SendError::NotSent)?;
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
        if is_home {
            exchange.cookies.add_to(url.path(), headers);
        }

        let (response, lease) = pool.send(outbound, gate, exchange.takes_any_connection).await?;
        let (head, mut body) = decoded(response).into_parts();
        if is_home {
            exchange.cookies.store(url.path(), &head.headers);
        }
        let body = whole_result(&mut body, exchange.max_bytes, exchange.memory).await;
        // A new connection resolves the name again, and so finds a service that has moved.
        if body.is_ok() && !head.status.is_server_error() {
            pool.put_back(lease);
        }
        Ok(Response { head, body, url: url.clone() })
    }

    async fn pool(
        &self,
        url: &Url,
        uri: &http::Uri,
        is_public_only: bool,
    ) -> Result<Arc<Pool>, UpstreamError> {
        if is_public_only && url.scheme() != "https" {
            return Err(UpstreamError::unavailable("it is on another origin, and not https"));
        }
        let key = (url.origin(), is_public_only);
        if let Some(pool) = self.pools.get(&key) {
            return Ok(pool);
        }
        let endpoint = HttpEndpoint {
            url: uri.clone(),
            headers: Default::default(),
            ca_file: self.ca_file.clone(),
        };
        let mut dialer = Dialer::new(&endpoint).await?;
        if is_public_only {
            dialer = dialer.public_only();
        }
        Ok(self.pools.get_with(key, || Arc::new(Pool::new(dialer))))
    }
}

/// Whether `last` is what the `first` response's redirect promised. A web page is more likely a
/// login form, unless the service has said with 303 that the result is there.
fn is_retrieved(first: &Response, last: &Response, is_read: bool) -> bool {
    let is_see_other = first.head.status == StatusCode::SEE_OTHER;
    let is_same_origin = first.url.origin() == last.url.origin();
    if is_read && is_same_origin && is_see_other {
        return true;
    }
    let is_page = media::essence(crate::response::content_type(&last.head)) == "text/html";
    last.head.status.is_success() && last.body.is_ok() && (is_see_other || !is_page)
}
