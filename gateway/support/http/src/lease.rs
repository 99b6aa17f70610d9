//! One connection, in either version of HTTP, and what a failure on it says about the request.
//!
//! An HTTP/2 connection also carries one request at a time. With several, a call could wait behind
//! a server's limit on streams after it had passed its gate, and one broken connection would leave
//! many writes in doubt.

use std::error::Error;

use bytes::Bytes;
use http::header::HOST;
use http::uri::{Authority, Scheme};
use http::{Uri, Version};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::OutgoingRequest;

/// hyper's default of 16 KiB would refuse responses that it takes over HTTP/1.1.
const MAX_HTTP2_HEADER_BYTES: u32 = 256 << 10;

/// A connection in use. Dropping it, and the response's body, closes it.
pub struct Lease(Sender);

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

/// A request that got no response.
pub(crate) struct Failure {
    pub error: hyper::Error,
    /// The request, if it may be sent on another connection because the server has not acted on it.
    pub unprocessed: Option<OutgoingRequest>,
}

impl Failure {
    pub fn requires_http1(&self) -> bool {
        requires_http1(&self.error)
    }
}

impl Lease {
    pub(crate) async fn open(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        is_http2: bool,
    ) -> Result<Self, hyper::Error> {
        let stream = TokioIo::new(stream);
        if is_http2 {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder.max_header_list_size(MAX_HTTP2_HEADER_BYTES);
            let (sender, connection) = builder.handshake(stream).await?;
            tokio::spawn(connection);
            return Ok(Self(Sender::Http2(sender)));
        }
        let (sender, connection) = http1::handshake(stream).await?;
        tokio::spawn(connection);
        Ok(Self(Sender::Http1(sender)))
    }

    /// Waits until it can take a request. `false` if it has been closed.
    pub(crate) async fn is_ready(&mut self) -> bool {
        match &mut self.0 {
            Sender::Http1(sender) => sender.ready().await.is_ok(),
            Sender::Http2(sender) => sender.ready().await.is_ok(),
        }
    }

    /// `request` is in the form of HTTP/1.1.
    pub(crate) async fn send(
        &mut self,
        request: OutgoingRequest,
        is_read: bool,
    ) -> Result<http::Response<Incoming>, Box<Failure>> {
        match &mut self.0 {
            Sender::Http1(sender) => {
                sender.try_send_request(request).await.map_err(|mut failed| {
                    let unprocessed = failed.take_message();
                    Box::new(Failure { error: failed.into_error(), unprocessed })
                })
            }
            Sender::Http2(sender) => Box::pin(send_http2(sender, request, is_read)).await,
        }
    }
}

async fn send_http2(
    sender: &mut http2::SendRequest<Full<Bytes>>,
    request: OutgoingRequest,
    is_read: bool,
) -> Result<http::Response<Incoming>, Box<Failure>> {
    sender.try_send_request(for_http2(request.clone())).await.map_err(|mut failed| {
        let is_unwritten = failed.take_message().is_some();
        let error = failed.into_error();
        // A server that asks for HTTP/1.1 does not promise that it has done nothing.
        let may_repeat = is_unwritten || is_refusal(&error) || (is_read && requires_http1(&error));
        Box::new(Failure { error, unprocessed: may_repeat.then_some(request) })
    })
}

/// HTTP/2 has the host in the URI. It is spoken only over TLS.
fn for_http2(mut request: OutgoingRequest) -> OutgoingRequest {
    let mut parts = request.uri().clone().into_parts();
    let host = request.headers_mut().remove(HOST);
    parts.scheme = Some(Scheme::HTTPS);
    parts.authority = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
    // Without a host the URI stays relative, and h2 refuses to send it.
    if let Ok(uri) = Uri::from_parts(parts) {
        *request.uri_mut() = uri;
    }
    *request.version_mut() = Version::HTTP_2;
    request
}

fn protocol_error(error: &hyper::Error) -> Option<&h2::Error> {
    error.source()?.downcast_ref::<h2::Error>().filter(|error| error.is_remote())
}

/// Whether the server has promised that it did not process the request: it refused the stream, or
/// shut down in good order with a GOAWAY that left the stream out (RFC 9113, section 8.7).
fn is_refusal(error: &hyper::Error) -> bool {
    protocol_error(error).is_some_and(|error| match error.reason() {
        Some(h2::Reason::REFUSED_STREAM) => error.is_reset(),
        Some(h2::Reason::NO_ERROR) => error.is_go_away(),
        _ => false,
    })
}

fn requires_http1(error: &hyper::Error) -> bool {
    protocol_error(error).and_then(h2::Error::reason) == Some(h2::Reason::HTTP_1_1_REQUIRED)
}
