//! HTTP responses: one JSON body where that will do, else an event stream.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ALLOW, CACHE_CONTROL, CONNECTION, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body, Frame};
use tokio::sync::mpsc;
use tokio::time::{Interval, MissedTickBehavior, interval, timeout};
use tokio_util::sync::DropGuard;
use toolgate_wire::rpc::{self, Malformed};
use toolgate_wire::{headers, sse};

use super::body::BodyError;
use super::forward::RelayedBody;
use crate::outgoing::{MessageKind, OutgoingMessage};
use crate::request_task::RequestTask;

/// Claude Code gives up after 60 s without response headers, and proxies often sooner.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub type Response = http::Response<ResponseBody>;
pub type ResponseBody = Either<Full<Bytes>, Either<EventStream, RelayedBody>>;

/// The response to a request that never reaches the service.
pub struct HttpError {
    pub status: StatusCode,
    pub body: Malformed,
}

/// An error about the HTTP request as a whole, so it has no JSON-RPC id.
pub fn http_error(status: StatusCode, why: impl Into<String>) -> HttpError {
    HttpError { status, body: Malformed::new(rpc::NO_ID, rpc::INVALID_REQUEST, why) }
}

impl From<Malformed> for HttpError {
    fn from(malformed: Malformed) -> Self {
        let status = match malformed.error.code {
            rpc::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
            rpc::INTERNAL_ERROR => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self { status, body: malformed }
    }
}

impl From<BodyError> for HttpError {
    fn from(error: BodyError) -> Self {
        http_error(error.status(), error.to_string())
    }
}

impl From<HttpError> for Response {
    fn from(HttpError { status, body }: HttpError) -> Self {
        json(status, body.response())
    }
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Either::Left(Full::default()));
    *response.status_mut() = status;
    response
}

pub fn json(status: StatusCode, body: String) -> Response {
    typed(status, headers::JSON, body)
}

pub fn typed(status: StatusCode, media_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = empty(status).map(|_| Either::Left(Full::new(body.into())));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

/// A response of the site's, all of which are whole and small.
pub async fn from_page(page: axum::response::Response) -> Response {
    let (head, body) = page.into_parts();
    match body.collect().await {
        Ok(body) => Response::from_parts(head, Either::Left(Full::new(body.to_bytes()))),
        Err(_) => empty(StatusCode::INTERNAL_SERVER_ERROR),
    }
}

pub fn method_not_allowed(allowed: &'static str) -> Response {
    let why = format!("Use one of {allowed}");
    let mut response = Response::from(http_error(StatusCode::METHOD_NOT_ALLOWED, why));
    response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    response
}

/// Closes the connection after `response`, so that an unauthenticated client cannot hold it open.
pub fn closing<B>(mut response: http::Response<B>) -> http::Response<B> {
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response
}

/// Waits for the first message, and runs the request's `task` meanwhile. `on_disconnect` is dropped
/// if the client leaves before the end.
pub async fn from_messages(
    task: Option<RequestTask>,
    mut messages: mpsc::Receiver<OutgoingMessage>,
    on_disconnect: Option<DropGuard>,
) -> Response {
    let first = async {
        let Some(task) = task else { return messages.recv().await };
        tokio::select! {
            biased;
            () = task => messages.recv().await,
            first = messages.recv() => first,
        }
    };
    // A cancelled request's stream simply ends.
    let Ok(Some(first)) = timeout(KEEP_ALIVE, first).await else {
        return stream(None, messages, on_disconnect);
    };
    let status = match first.kind {
        MessageKind::Interim => return stream(Some(first), messages, on_disconnect),
        MessageKind::Response => StatusCode::OK,
        MessageKind::Rejection => StatusCode::BAD_REQUEST,
        MessageKind::Overload => StatusCode::SERVICE_UNAVAILABLE,
    };
    typed(status, headers::JSON, Bytes::from_owner(first))
}

pub fn stream(
    first: Option<OutgoingMessage>,
    messages: mpsc::Receiver<OutgoingMessage>,
    on_disconnect: Option<DropGuard>,
) -> Response {
    // Its first tick is at once, which makes hyper and any proxy pass the headers on.
    let mut keep_alive = interval(KEEP_ALIVE);
    keep_alive.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let body = EventStream { first, messages, keep_alive, _on_disconnect: on_disconnect };
    let mut response = Response::new(Either::Right(Either::Left(body)));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(headers::EVENT_STREAM));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

pub struct EventStream {
    first: Option<OutgoingMessage>,
    messages: mpsc::Receiver<OutgoingMessage>,
    keep_alive: Interval,
    _on_disconnect: Option<DropGuard>,
}

impl Body for EventStream {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = match self.first.take() {
            Some(first) => Poll::Ready(Some(first)),
            None => self.messages.poll_recv(cx),
        };
        let bytes = match next {
            Poll::Ready(Some(mut message)) => {
                if message.kind != MessageKind::Interim {
                    self.messages.close();
                }
                message.text = sse::event(message.text);
                Bytes::from_owner(message)
            }
            Poll::Ready(None) => return Poll::Ready(None),
            Poll::Pending => {
                std::task::ready!(self.keep_alive.poll_tick(cx));
                Bytes::from_static(sse::KEEP_ALIVE.as_bytes())
            }
        };
        Poll::Ready(Some(Ok(Frame::data(bytes))))
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_slow_answer_turns_into_a_stream_that_is_kept_alive() {
        let (to_client, messages) = mpsc::channel(1);
        tokio::spawn(async move {
            sleep(Duration::from_secs(50)).await;
            to_client.send(OutgoingMessage::response("{\n}".into())).await.unwrap();
        });
        let began = Instant::now();
        let response = from_messages(None, messages, None).await;
        assert_eq!(began.elapsed(), KEEP_ALIVE);
        assert_eq!(response.headers()[CONTENT_TYPE], headers::EVENT_STREAM);
        let body = response.into_body().collect().await.unwrap().to_bytes();
        assert_eq!(body, sse::KEEP_ALIVE.repeat(3) + "event: message\ndata: {}\n\n");
    }
}
