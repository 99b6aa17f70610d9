//! Hands a request to another replica, as the client sent it. That replica checks its credential again.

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

/// Names the replica that it is meant for, under the seal.
const FORWARDED: HeaderName = HeaderName::from_static("toolgate-forwarded");
const FORMAT: &str = "f1.";
const OF_ONE_HOP: [&str; 7] =
    ["connection", "keep-alive", "transfer-encoding", "te", "upgrade", "expect", "date"];

#[derive(Clone)]
pub struct Parcel {
    pub head: Parts,
    pub body: Bytes,
    pub principal: String,
}

pub enum Delivery {
    Answered(http::Response<Incoming>),
    /// It no longer listens.
    Gone,
    /// Nothing reached it, and it may well be alive.
    Unreachable,
    /// It may have acted.
    Broken,
}

/// The replica that another has sent a request for, if one has.
pub fn addressee<'a>(sent: &'a HeaderMap, seal: &Seal, principal: &str) -> Option<&'a str> {
    seal.open(sent.get(FORWARDED)?.to_str().ok()?, principal)?.strip_prefix(FORMAT)
}

impl Parcel {
    pub async fn send(self, service: Arc<Service>, Replica { id, address }: Replica) -> Delivery {
        let mut request = http::Request::from_parts(self.head, Full::new(self.body));
        *request.version_mut() = http::Version::HTTP_11;
        let mark = service.store.seal().close(&format!("{FORMAT}{id}"), &self.principal);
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
        let (delivery, error) = match sent {
            // Another has taken its address.
            Ok((response, _)) if response.status() == StatusCode::MISDIRECTED_REQUEST => {
                return Delivery::Gone;
            }
            Ok((response, _)) => return Delivery::Answered(response),
            Err(SendError::NotSent(error)) if is_closed(&endpoint.url).await => {
                (Delivery::Gone, error)
            }
            Err(SendError::NotSent(error)) => (Delivery::Unreachable, error),
            Err(SendError::Unknown(error)) => (Delivery::Broken, error),
        };
        tracing::warn!(replica = id, "a request cannot be forwarded: {error}");
        delivery
    }
}

async fn is_closed(url: &Uri) -> bool {
    let port = url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 });
    let connect = TcpStream::connect(format!("{}:{port}", url.host().unwrap_or_default()));
    matches!(timeout(Duration::from_secs(1), connect).await, Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused)
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    OF_ONE_HOP.into_iter().for_each(|name| drop(headers.remove(name)));
}

/// A stream that would never end by itself ends at `until`.
pub fn relay(mut response: http::Response<Incoming>, until: Option<CancellationToken>) -> Response {
    remove_hop_headers(response.headers_mut());
    let until = until.map(|token| Box::pin(token.cancelled_owned()));
    response.map(|body| Either::Right(Either::Right(Relayed { body, until })))
}

pub struct Relayed {
    body: Incoming,
    until: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
}

impl Body for Relayed {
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
