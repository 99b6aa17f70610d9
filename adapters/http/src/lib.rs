//! HTTP/1.1 with TLS, proxies and pooled connections.
//!
//! This uses hyper's connections directly, because only they say whether a failed request was
//! written. For the same reason no redirect is followed and nothing is retried.

mod dial;
mod pool;
mod response;
mod tls;

pub use dial::Dialer;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, StatusCode};
pub use pool::{Lease, Outbound, Pool, SendError};
pub use response::{next_chunk, retry_after, whole};
use toolgate_adapter::{SendGate, UpstreamError};
use toolgate_config::HttpEndpoint;

pub const USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("toolgate/", env!("CARGO_PKG_VERSION")));

/// One POST on a connection of its own.
pub async fn post_json(endpoint: &HttpEndpoint, body: String) -> Result<StatusCode, UpstreamError> {
    let dialer = Dialer::new(endpoint).await?;
    let mut request = Outbound::new(body.into());
    (*request.method_mut(), *request.uri_mut()) = (Method::POST, dialer.request_target().clone());
    *request.headers_mut() = dialer.headers();
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    match Pool::new(dialer).send(request, &SendGate::default(), false).await {
        Ok((response, _)) => Ok(response.status()),
        Err(SendError::NotSent(error) | SendError::Unknown(error)) => Err(error),
    }
}

/// An error with its causes, which is where hyper and rustls keep the useful part.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
