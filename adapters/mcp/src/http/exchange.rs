//! One request and its response, with cookies, and through redirects within the server's origin.
//!
//! Every request carries the namespace's credentials, so none is led to another origin.

use std::sync::Arc;

use http::response::Parts;
use http::{Method, StatusCode, Uri};
use toolgate_adapter::{SendGate, UpstreamError};
use toolgate_http::{
    Body, CookieJar, Dialer, Lease, MAX_REDIRECTS, NextRequest, OutgoingRequest, Redirect,
    SendError, remove_body_headers,
};
use url::Url;

use super::{Http, response};

/// An address on the server.
pub struct Target {
    pub url: Url,
    /// As the request line has it.
    pub uri: Uri,
}

impl Target {
    /// `None` if no request can be made for `url`.
    pub fn new(url: Url, dialer: &Dialer) -> Option<Arc<Self>> {
        let uri = dialer.target_of(&url.as_str().parse().ok()?);
        Some(Arc::new(Self { url, uri }))
    }
}

/// The last response of an exchange.
pub struct Reply {
    pub head: Parts,
    pub body: Body,
    pub lease: Lease,
    /// Where it came from.
    pub target: Arc<Target>,
    /// Each redirect on the way said that the endpoint itself is elsewhere.
    pub is_from_endpoint: bool,
    /// The server may have acted on the request before it redirected, whatever this response says.
    pub may_have_run: bool,
}

impl Http {
    pub(super) async fn send(
        &self,
        mut request: OutgoingRequest,
        gate: &SendGate,
        is_read: bool,
        cookies: &CookieJar,
    ) -> Result<Reply, SendError> {
        let mut target = Arc::clone(&self.0.target.read());
        let mut gate = gate.clone();
        let mut is_from_endpoint = true;
        let mut may_have_run = false;
        let mut redirects = 0;
        loop {
            let mut hop = request.clone();
            *hop.uri_mut() = target.uri.clone();
            cookies.add_to(target.url.path(), hop.headers_mut());
            let (response, lease) = match self.send_authorized(hop, &gate, is_read).await {
                Err(error) if may_have_run => return Err(SendError::Unknown(error.into_cause())),
                sent => sent?,
            };
            let (head, body) = response.into_parts();
            cookies.store(target.url.path(), &head.headers);

            // No MCP server writes on a GET, which here may fetch the result of a write.
            let is_harmless = is_read || request.method() == Method::GET;
            let redirect = Redirect::read(&target.url, request.method(), is_harmless, &head);
            let Some(Redirect { to, next, is_unprocessed }) = redirect.filter(|redirect| {
                redirect.to.origin() == target.url.origin() && redirects < MAX_REDIRECTS
            }) else {
                return Ok(Reply { head, body, lease, target, is_from_endpoint, may_have_run });
            };
            redirects += 1;
            if is_unprocessed {
                gate.retract();
            } else {
                // The call's own gate stays passed.
                gate = SendGate::default();
                may_have_run = true;
            }
            if next == NextRequest::FetchResult {
                *request.method_mut() = Method::GET;
                *request.body_mut() = Default::default();
                remove_body_headers(request.headers_mut());
            }
            is_from_endpoint &=
                next == NextRequest::Repeat && is_move(head.status, &target.url, &to);
            Box::pin(response::release(self, body, lease)).await;
            target = Target::new(to, &self.0.pool.dialer).ok_or_else(|| {
                SendError::Unknown(UpstreamError::unavailable("it redirects to an unusable URL"))
            })?;
        }
    }
}

/// A 307 may lead to an address that is good only once. But it is also how Starlette, and so most
/// Python servers, add or remove a final slash.
fn is_move(status: StatusCode, from: &Url, to: &Url) -> bool {
    let is_same_but_for_slash = from.path().trim_end_matches('/')
        == to.path().trim_end_matches('/')
        && from.query() == to.query();
    status != StatusCode::TEMPORARY_REDIRECT || is_same_but_for_slash
}
