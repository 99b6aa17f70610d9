//! Turns an HTTP response into an outcome: above all, into whether the server may have acted.

use std::time::Duration;

use http::StatusCode;
use http::header::{CONTENT_TYPE, LOCATION};
use http::response::Parts;
use hyper::body::Incoming;
use toolgate_adapter::{ErrorKind, SendOutcome, UpstreamError};
use toolgate_core::cpu_bound;
use toolgate_http::{Lease, next_chunk, retry_after, whole};
use toolgate_wire::rpc::{self, Message, RpcError};
use toolgate_wire::{Era, headers, sse};

use super::{Http, NoStream};
use crate::inbound::{Dispatcher, Inbound};
use crate::subscription::LISTEN;
use crate::transport::UpstreamRequest;

const MAX_ERROR_BODY_BYTES: usize = 64 << 10;
/// How long the end of a stream is awaited after its answer, for the sake of its connection.
const STREAM_END: Duration = Duration::from_secs(1);
const RESUME_PAUSE: Duration = Duration::from_millis(250);
const MAX_RESUME_PAUSE: Duration = Duration::from_secs(30);
/// How many resumed streams in a row may bring no new event.
const MAX_IDLE_RESUMPTIONS: usize = 3;

pub async fn read(
    http: &Http,
    request: &UpstreamRequest,
    response: http::Response<Incoming>,
    lease: Lease,
) -> SendOutcome {
    let (head, mut body) = response.into_parts();
    let reader = ResponseReader { http, request: Some(request) };
    let outcome = if !head.status.is_success() {
        let words = whole(&mut body, MAX_ERROR_BODY_BYTES).await.unwrap_or_default();
        reader.unsuccessful(request, &head, &words).await
    } else if headers::is_media_type(head.headers.get(CONTENT_TYPE), headers::EVENT_STREAM) {
        let mut events = sse::Decoder::new(http.0.context.max_message_bytes);
        let outcome = reader.stream(&mut body, &mut events).await;
        if outcome.is_ok() {
            let http = http.clone();
            tokio::spawn(async move { release(&http, body, lease).await });
        }
        return match outcome {
            Ok(outcome) => outcome,
            Err(cause) => Box::pin(reader.resume(request, events, cause)).await,
        };
    } else {
        match whole(&mut body, http.0.context.max_message_bytes).await {
            Ok(message) => cpu_bound(message.len(), || reader.single(head.status, &message)),
            Err(error) => return SendOutcome::Unknown(error),
        }
    };
    // A new connection resolves the name again, and so finds a service that has moved.
    if !head.status.is_server_error() {
        http.0.pool.put_back(lease);
    }
    outcome
}

/// Reads a body that nobody needs to its end, so that its connection can be used again.
pub async fn release(http: &Http, mut body: Incoming, lease: Lease) {
    let rest = tokio::time::timeout(STREAM_END, whole(&mut body, MAX_ERROR_BODY_BYTES)).await;
    if matches!(rest, Ok(Ok(_))) {
        http.0.pool.put_back(lease);
    }
}

/// Reads a stream that answers no request.
pub async fn read_announcements(http: &Http, mut body: Incoming, events: &mut sse::Decoder) {
    let _ = ResponseReader { http, request: None }.stream(&mut body, events).await;
}

struct ResponseReader<'a> {
    http: &'a Http,
    request: Option<&'a UpstreamRequest>,
}

impl ResponseReader<'_> {
    fn single(&self, status: StatusCode, message: &[u8]) -> SendOutcome {
        self.deliver(message).unwrap_or_else(|| {
            let words = self.http.0.context.quote(message);
            let why = format!("it answered HTTP {status} with no JSON-RPC response: {words}");
            SendOutcome::Unknown(UpstreamError::malformed(why.trim_end_matches([':', ' '])))
        })
    }

    /// A legacy server may end a stream before its answer, and hand over the rest when it is asked
    /// for what follows the last event. That sends no request a second time.
    async fn resume(
        &self,
        request: &UpstreamRequest,
        mut events: sse::Decoder,
        mut cause: UpstreamError,
    ) -> SendOutcome {
        let is_legacy = request.version.is_none_or(|version| version.era() == Era::Legacy);
        let mut idle = 0;
        while is_legacy
            && cause.kind != ErrorKind::TooLarge
            && idle < MAX_IDLE_RESUMPTIONS
            && let Some(last) = events.last_id.clone()
        {
            tokio::time::sleep(events.retry.unwrap_or(RESUME_PAUSE).min(MAX_RESUME_PAUSE)).await;
            events = events.resumed();
            match self.http.open_stream(Some(&last)).await {
                Ok((mut body, _lease)) => match self.stream(&mut body, &mut events).await {
                    Ok(outcome) => return outcome,
                    Err(latest) => cause = latest,
                },
                Err(NoStream::NotOffered) => break,
                Err(NoStream::NotNow) => {}
            }
            idle = if events.last_id == Some(last) { idle + 1 } else { 0 };
        }
        SendOutcome::Unknown(cause)
    }

    async fn stream(
        &self,
        body: &mut Incoming,
        events: &mut sse::Decoder,
    ) -> Result<SendOutcome, UpstreamError> {
        let limit = self.http.0.context.max_message_bytes;
        while let Some(chunk) = next_chunk(body).await? {
            let mut chunk = &chunk[..];
            while let Some(event) =
                events.next(&mut chunk).map_err(|_| UpstreamError::too_large(limit))?
            {
                if let Some(outcome) = cpu_bound(event.len(), || self.deliver(&event)) {
                    return Ok(outcome);
                }
            }
        }
        Err(UpstreamError::unavailable("it closed the stream without an answer"))
    }

    /// Acts on one message, and returns the outcome if that was the answer.
    fn deliver(&self, message: &[u8]) -> Option<SendOutcome> {
        let context = &self.http.0.context;
        let own_id = self.request.map(|request| request.id);
        let text = context.text(message);
        let mut outcome = None;
        Dispatcher { context, stream: own_id, replier: self.http }.dispatch(&text, |inbound| {
            if let Inbound::Answer { id, answer } = inbound
                && own_id.is_some()
                && (id == own_id || (id.is_none() && answer.as_ref().is_err_and(is_unread)))
            {
                outcome = Some(SendOutcome::Answered(answer.map(str::to_owned)));
            }
        });
        outcome
    }

    /// The outcome of a response whose status is not 2xx.
    async fn unsuccessful(
        &self,
        request: &UpstreamRequest,
        head: &Parts,
        body: &[u8],
    ) -> SendOutcome {
        let shared = &self.http.0;
        let status = head.status.as_u16();
        let text = shared.context.text(body);
        let (error, answers_request) = match Message::parse(&text) {
            Ok(Message::Response { id, answer: Err(error) }) => {
                (Some(error), id.parse() == Ok(request.id))
            }
            _ => (None, false),
        };
        let mut failure = self.describe(head, body, error.as_ref());
        if let Some(advice) = self.http.login_advice(head) {
            failure.message += &format!("; {advice}");
            if self.http.sends_no_token() && request.method != "server/discover" {
                shared.context.lose(UpstreamError { kind: ErrorKind::Rejected, ..failure.clone() });
            }
        }

        let is_stale = match (status, &error) {
            _ if matches!(request.method, "server/discover" | "initialize" | LISTEN) => false,
            (400, Some(e)) if matches!(e.code, rpc::HEADER_MISMATCH | rpc::UNSUPPORTED_VERSION) => {
                true
            }
            // A restarted server answers 404 to its old session, or often 400. But so might a tool
            // that has run, so the session is asked.
            (400 | 404, _) if shared.session.get().is_some() || shared.target.get().is_some() => {
                Box::pin(self.http.session_is_gone()).await
            }
            // Perhaps another server is there now. The next call finds out; this one is not resent.
            (400 | 404, _) if !answers_request => {
                shared.context.lose(failure.clone());
                false
            }
            _ => false,
        };
        if is_stale {
            shared.context.lose(failure.clone());
            return SendOutcome::Refused(UpstreamError { kind: ErrorKind::Stale, ..failure });
        }
        match (status, error) {
            (400 | 404 | 500, Some(error)) if answers_request => SendOutcome::Answered(Err(error)),
            // Proxies also send these after they have passed the request on.
            (408 | 499, _) => SendOutcome::Unknown(failure),
            (429, _) => SendOutcome::Refused(UpstreamError { kind: ErrorKind::Busy, ..failure }),
            (301 | 307 | 308 | 400..=499, _) => {
                SendOutcome::Refused(UpstreamError { kind: ErrorKind::Rejected, ..failure })
            }
            _ => SendOutcome::Unknown(failure),
        }
    }

    /// The status, with the server's own words.
    fn describe(&self, head: &Parts, body: &[u8], error: Option<&RpcError>) -> UpstreamError {
        let context = &self.http.0.context;
        let words = match (head.headers.get(LOCATION), error) {
            (Some(to), _) if head.status.is_redirection() => {
                format!("redirects are not followed; set `url` to {}", context.quote(to.as_bytes()))
            }
            (_, Some(error)) => context.quote(error.to_string().as_bytes()),
            _ => context.quote(body),
        };
        let why = format!("it answered HTTP {}: {words}", head.status);
        UpstreamError {
            retry_after: retry_after(head),
            ..UpstreamError::unavailable(why.trim_end_matches([':', ' ']))
        }
    }
}

/// A server that could not read a request has no id to answer it under.
fn is_unread(error: &RpcError) -> bool {
    matches!(error.code, rpc::PARSE_ERROR | rpc::INVALID_REQUEST)
}
