//! Hands a request to another replica, and relays that replica's response.
//!
//! The request goes as the client sent it, so the other replica checks its credential again. One
//! header is added, which names the intended replica and is signed with the store's key. A replica
//! that finds its own name there never forwards the request again, so there are no loops. One that
//! finds another's name has taken over that replica's address, and answers 421.
//!
//! A failure says whether the other replica may have acted: see [`ForwardOutcome`].

use std::io::ErrorKind;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri};
use http_body_util::{Either, Full};
use hyper::body::{Body, Frame, Incoming};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};
use toolgate_adapter::SendGate;
use toolgate_config::HttpEndpoint;
use toolgate_http::{Dialer, Pool, SendError};
use toolgate_store::{Replica, Seal};

use super::reply::Response;
use crate::Service;

/// Holds the signed id of the replica that a request is meant for.
const FORWARDED: HeaderName = HeaderName::from_static("toolgate-forwarded");
const MARK_FORMAT: &str = "f1.";
const HOP_BY_HOP_HEADERS: [&str; 7] =
    ["connection", "keep-alive", "transfer-encoding", "te", "upgrade", "expect", "date"];

#[derive(Clone)]
pub struct ForwardedRequest {
    pub head: Parts,
    pub body: Bytes,
    pub principal: String,
}

pub enum ForwardOutcome {
    Answered(http::Response<Incoming>),
    /// The replica no longer listens, so what it held is lost.
    Gone,
    /// Nothing reached the replica, which may well be alive.
    Unreachable,
    /// The exchange broke off, and the replica may have acted.
    Broken,
}

/// The replica that a request was forwarded to. `None` if it came straight from a client.
pub fn intended_replica<'a>(
    request_headers: &'a HeaderMap,
    seal: &Seal,
    principal: &str,
) -> Option<&'a str> {
    seal.open(request_headers.get(FORWARDED)?.to_str().ok()?, principal)?.strip_prefix(MARK_FORMAT)
}

impl ForwardedRequest {
    pub async fn send(
        self,
        service: Arc<Service>,
        Replica { id, address }: Replica,
    ) -> ForwardOutcome {
        let mut request = http::Request::from_parts(self.head, Full::new(self.body));
        *request.version_mut() = http::Version::HTTP_11;
        let mark = service.store.seal().close(&format!("{MARK_FORMAT}{id}"), &self.principal);
        remove_hop_headers(request.headers_mut());
        request.headers_mut().remove(http::header::CONTENT_LENGTH);
        request
            .headers_mut()
            .extend(HeaderValue::try_from(mark).ok().map(|mark| (FORWARDED, mark)));
        let ca_file = service.engine.snapshot().config.gateway.stores.ca_file.clone();
        let endpoint = HttpEndpoint {
            url: address.parse().unwrap_or_default(),
            headers: HeaderMap::new(),
            ca_file,
        };
        let sent = match Dialer::direct(&endpoint).await {
            Ok(dialer) => Pool::new(dialer).send(request, &SendGate::default(), false).await,
            Err(error) => Err(SendError::NotSent(error)),
        };
        let (outcome, error) = match sent {
            // Another replica has taken this one's address.
            Ok((response, _)) if response.status() == StatusCode::MISDIRECTED_REQUEST => {
                return ForwardOutcome::Gone;
            }
            Ok((response, _)) => return ForwardOutcome::Answered(response),
            Err(SendError::NotSent(error)) if refuses_connections(&endpoint.url).await => {
                (ForwardOutcome::Gone, error)
            }
            Err(SendError::NotSent(error)) => (ForwardOutcome::Unreachable, error),
            Err(SendError::Unknown(error)) => (ForwardOutcome::Broken, error),
        };
        tracing::warn!(replica = id, "a request cannot be forwarded: {error}");
        outcome
    }
}

async fn refuses_connections(url: &Uri) -> bool {
    let port = url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 });
    let connect = TcpStream::connect(format!("{}:{port}", url.host().unwrap_or_default()));
    let connected = timeout(Duration::from_secs(1), connect).await;
    matches!(connected, Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused)
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP_HEADERS {
        headers.remove(name);
    }
}

/// Passes a replica's response on. `until` ends a stream that would never end by itself.
pub fn relay(mut response: http::Response<Incoming>, until: Option<CancellationToken>) -> Response {
    remove_hop_headers(response.headers_mut());
    let until = until.map(|token| Box::pin(token.cancelled_owned()));
    response.map(|body| Either::Right(Either::Right(RelayedBody { body, until })))
}

pub struct RelayedBody {
    body: Incoming,
    until: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
}

impl Body for RelayedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        if self.until.as_mut().is_some_and(|until| until.as_mut().poll(cx).is_ready()) {
            return Poll::Ready(None);
        }
        Pin::new(&mut self.body).poll_frame(cx)
    }
}
