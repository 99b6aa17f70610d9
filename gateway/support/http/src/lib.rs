//! HTTP/1.1 and HTTP/2, with TLS, proxies, content codings and pooled connections.
//!
//! This uses hyper's connections directly, because only they say whether a failed request was
//! written. Redirects and cookies are left to callers, who know whose request it is and whether it
//! writes. They share the rules in [`Redirect`] and [`CookieJar`].

mod coding;
mod cookies;
mod descriptors;
mod dial;
mod lease;
mod pool;
mod proxy;
mod public;
mod redirect;
mod response;
mod signature;
mod tls;
mod verifier;

pub use cookies::{CookieJar, CookieJars};
pub use descriptors::raise_descriptor_limit;
pub use dial::{DialStep, Dialer};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method};
pub use lease::Lease;
pub use pool::{OutgoingRequest, Pool, SendError};
pub use proxy::is_loopback;
pub use public::is_public;
pub use redirect::{MAX_REDIRECTS, NextRequest, Redirect, remove_body_headers};
pub use response::{Body, decoded, next_chunk, retry_after, whole, whole_result};
pub use signature::signed_post;
pub use tls::trust_anchors;
use toolgate_adapter::{SendGate, UpstreamError};

pub const USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("toolgate/", env!("CARGO_PKG_VERSION")));

/// One request on a connection of its own. Its URI is the dialer's.
pub async fn once(
    dialer: Dialer,
    mut request: OutgoingRequest,
) -> Result<(http::Response<Body>, Lease), UpstreamError> {
    dialer.address(&mut request);
    let sent = Pool::new(dialer).send(request, &SendGate::default(), false).await;
    let (response, lease) = sent.map_err(SendError::into_cause)?;
    Ok((decoded(response), lease))
}

pub fn post(media_type: &'static str, body: String) -> OutgoingRequest {
    let mut request = OutgoingRequest::new(body.into());
    *request.method_mut() = Method::POST;
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    request
}

/// An error with its causes, which is where hyper and rustls keep the useful part.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
