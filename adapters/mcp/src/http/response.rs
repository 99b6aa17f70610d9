//! Turns an HTTP response into an outcome: above all, into whether the server may have acted.

use std::time::Duration;

use http::StatusCode;
use http::header::{CONTENT_TYPE, LOCATION};
use http::response::Parts;
use toolgate_adapter::{ErrorKind, SendOutcome, UpstreamError};
use toolgate_core::cpu_bound;
use toolgate_http::{Body, Lease, next_chunk, retry_after, whole, whole_result};
use toolgate_wire::rpc::{self, Message, RpcError};
use toolgate_wire::{Era, headers, sse};

use super::exchange::Reply;
use super::expiry::{self, Complaint};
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

/// What one response comes to.
pub struct Reading {
    outcome: SendOutcome,
    /// What the server said, if it gave no result.
    pub complaint: Option<Complaint>,
}

pub async fn read(http: &Http, request: &UpstreamRequest, reply: Reply) -> SendOutcome {
    let may_have_written = reply.may_have_run && !request.is_read;
    let Reading { mut outcome, complaint } = receive(http, request, reply).await;
    if let Some(complaint) = complaint {
        outcome = Box::pin(expiry::judge(http, request, outcome, complaint)).await;
    }
    match outcome {
        // What was turned away is only the request for the result.
        SendOutcome::Refused(cause) if may_have_written => {
            SendOutcome::Unknown(UpstreamError { kind: ErrorKind::Unavailable, ..cause })
        }
        outcome => outcome,
    }
}

/// Reads a response, without asking whether its session has expired.
pub async fn receive(http: &Http, request: &UpstreamRequest, reply: Reply) -> Reading {
    let Reply { head, mut body, lease, .. } = reply;
    let mut reader = ResponseReader::new(http, Some(request));
    if !head.status.is_success() {
        let words = whole(&mut body, MAX_ERROR_BODY_BYTES).await;
        // A new connection resolves the name again, and so finds a service that has moved.
        if words.is_ok() && !head.status.is_server_error() {
            http.0.pool.put_back(lease);
        }
        return reader.unsuccessful(request, &head, &words.unwrap_or_default());
    }
    let outcome = if headers::is_media_type(head.headers.get(CONTENT_TYPE), headers::EVENT_STREAM) {
        let mut events = sse::Decoder::new(http.0.context.max_message_bytes);
        match reader.stream(&mut body, &mut events).await {
            Ok(outcome) => {
                let http = http.clone();
                tokio::spawn(async move { release(&http, body, lease).await });
                outcome
            }
            Err(cause) => Box::pin(reader.resume(request, events, cause)).await,
        }
    } else {
        match whole_result(&mut body, http.0.context.max_message_bytes, &request.memory).await {
            Ok(message) => {
                http.0.pool.put_back(lease);
                cpu_bound(message.len(), || reader.single(head.status, &message))
            }
            Err(error) => SendOutcome::Unknown(error),
        }
    };
    let complaint = match &outcome {
        SendOutcome::Answered(Err(error)) => {
            let words = reader.quote(error.message.as_bytes());
            Some(Complaint::new(&head, Some(error.code), words, true))
        }
        SendOutcome::Unknown(_) => {
            reader.stray.map(|Stray { code, words }| Complaint::new(&head, code, words, false))
        }
        _ => None,
    };
    Reading { outcome, complaint }
}

/// Reads a body that nobody needs to its end, so that its connection can be used again.
pub async fn release(http: &Http, mut body: Body, lease: Lease) {
    let rest = tokio::time::timeout(STREAM_END, whole(&mut body, MAX_ERROR_BODY_BYTES)).await;
    if matches!(rest, Ok(Ok(_))) {
        http.0.pool.put_back(lease);
    }
}

/// Reads a stream that answers no request.
pub async fn read_announcements(http: &Http, mut body: Body, events: &mut sse::Decoder) {
    let _ = ResponseReader::new(http, None).stream(&mut body, events).await;
}

struct ResponseReader<'a> {
    http: &'a Http,
    request: Option<&'a UpstreamRequest>,
    /// The last message that was neither the answer nor a request or notification.
    stray: Option<Stray>,
}

struct Stray {
    /// The code of its JSON-RPC error, if it is one.
    code: Option<i64>,
    words: String,
}

impl<'a> ResponseReader<'a> {
    fn new(http: &'a Http, request: Option<&'a UpstreamRequest>) -> Self {
        Self { http, request, stray: None }
    }

    /// The server's words for a message, without the cookies that the request carried.
    fn quote(&self, words: &[u8]) -> String {
        let context = &self.http.0.context;
        let Some(request) = self.request else { return context.quote(words) };
        let cookies = self.http.cookies_of(request).secrets();
        context.quote(cookies.redact(&String::from_utf8_lossy(words)).as_bytes())
    }

    fn single(&mut self, status: StatusCode, message: &[u8]) -> SendOutcome {
        self.deliver(message).unwrap_or_else(|| {
            let words = self.quote(message);
            let why = format!("it answered HTTP {status} with no JSON-RPC response: {words}");
            SendOutcome::Unknown(UpstreamError::malformed(why.trim_end_matches([':', ' '])))
        })
    }

    /// A legacy server may end a stream before its answer, and hand over the rest when it is asked
    /// for what follows the last event. That sends no request a second time.
    async fn resume(
        &mut self,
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
            match self.http.open_stream(Some(&last), &self.http.cookies_of(request)).await {
                Ok(mut reply) => match self.stream(&mut reply.body, &mut events).await {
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
        &mut self,
        body: &mut Body,
        events: &mut sse::Decoder,
    ) -> Result<SendOutcome, UpstreamError> {
        let limit = self.http.0.context.max_message_bytes;
        let own_claim = || self.http.0.context.own_claim();
        let memory = self.request.map_or_else(own_claim, |request| request.memory.clone());
        let mut is_first = true;
        while let Some(chunk) = next_chunk(body).await? {
            let mut chunk = &chunk[..];
            while let Some(event) =
                events.next(&mut chunk).map_err(|_| UpstreamError::too_large(limit))?
            {
                memory.hold_result(event.len()).await;
                if let Some(outcome) = cpu_bound(event.len(), || self.deliver(&event)) {
                    return Ok(outcome);
                }
                // A server that begins so will not answer, and may leave the stream open.
                if std::mem::take(&mut is_first)
                    && let Some(Stray { words, .. }) = &self.stray
                    && expiry::speaks_of_expiry(words)
                {
                    return Err(UpstreamError::unavailable(format!("its stream says: {words}")));
                }
            }
            memory.hold_only_result(events.held_bytes()).await;
        }
        let said = self.stray.as_ref().map(|stray| format!(", after saying: {}", stray.words));
        let why = format!("it closed the stream without an answer{}", said.unwrap_or_default());
        Err(UpstreamError::unavailable(why))
    }

    /// Acts on one message, and returns the outcome if that was the answer.
    fn deliver(&mut self, message: &[u8]) -> Option<SendOutcome> {
        let context = &self.http.0.context;
        let own_id = self.request.map(|request| request.id);
        let text = context.text(message);
        let mut outcome = None;
        let mut is_noise = false;
        Dispatcher { context, stream: own_id, replier: self.http }.dispatch(&text, |inbound| {
            match inbound {
                Inbound::Answer { id, answer }
                    if own_id.is_some()
                        && (id == own_id
                            || (id.is_none() && answer.as_ref().is_err_and(is_unread))) =>
                {
                    outcome = Some(SendOutcome::Answered(answer.map(str::to_owned)));
                }
                Inbound::Answer { answer: Err(error), .. } => {
                    let words = self.quote(error.message.as_bytes());
                    self.stray = Some(Stray { code: Some(error.code), words });
                }
                Inbound::Answer { .. } => {}
                // A batch may hold a great many of these, and `message` is all of it.
                Inbound::Noise => is_noise = true,
            }
        });
        if is_noise {
            self.stray = Some(Stray { code: None, words: self.quote(message) });
        }
        outcome
    }

    /// Reads a response whose status is not 2xx.
    fn unsuccessful(&self, request: &UpstreamRequest, head: &Parts, body: &[u8]) -> Reading {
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
        if self.http.refuses_account(head) {
            let refusal = UpstreamError { kind: ErrorKind::NotConnected, ..failure };
            return Reading { outcome: SendOutcome::Refused(refusal), complaint: None };
        }
        if let Some(advice) = self.http.login_advice(head) {
            failure.message += &format!("; {advice}");
            if self.http.sends_no_token() && request.method != "server/discover" {
                shared.context.lose(UpstreamError { kind: ErrorKind::Rejected, ..failure.clone() });
            }
        }

        match (status, &error) {
            _ if matches!(request.method, "server/discover" | "initialize" | LISTEN) => {}
            (400, Some(e)) if matches!(e.code, rpc::HEADER_MISMATCH | rpc::UNSUPPORTED_VERSION) => {
                shared.context.lose(failure.clone());
                let stale = UpstreamError { kind: ErrorKind::Stale, ..failure };
                return Reading { outcome: SendOutcome::Refused(stale), complaint: None };
            }
            // Perhaps another server is there now. The next call finds out.
            (400 | 404, _) if !answers_request && !self.http.keeps_session() => {
                shared.context.lose(failure.clone());
            }
            _ => {}
        }
        let words = error.as_ref().map_or(body, |error| error.message.as_bytes());
        let code = error.as_ref().map(|error| error.code);
        let complaint = Complaint::new(head, code, self.quote(words), answers_request);
        let outcome = match (status, error) {
            (400 | 404 | 500, Some(error)) if answers_request => SendOutcome::Answered(Err(error)),
            // Proxies also send these after they have passed the request on.
            (408 | 499, _) => SendOutcome::Unknown(failure),
            (429, _) => SendOutcome::Refused(UpstreamError { kind: ErrorKind::Busy, ..failure }),
            (301 | 307 | 308 | 400..=499, _) => {
                let failure = UpstreamError { kind: ErrorKind::Rejected, ..failure };
                if request.is_read || precedes_tool(status) || complaint.is_for_unknown_session() {
                    SendOutcome::Refused(failure)
                } else {
                    SendOutcome::Unknown(failure)
                }
            }
            _ => SendOutcome::Unknown(failure),
        };
        Reading { outcome, complaint: Some(complaint) }
    }

    /// The status, with the server's own words.
    fn describe(&self, head: &Parts, body: &[u8], error: Option<&RpcError>) -> UpstreamError {
        let words = match (head.headers.get(LOCATION), error) {
            (Some(to), _) if head.status.is_redirection() => {
                let to = self.quote(to.as_bytes());
                format!("this redirect is not followed; if the server has moved, set `url` to {to}")
            }
            (_, Some(error)) => self.quote(error.to_string().as_bytes()),
            _ => self.quote(body),
        };
        let why = format!("it answered HTTP {}: {words}", head.status);
        UpstreamError {
            retry_after: retry_after(head),
            ..UpstreamError::unavailable(why.trim_end_matches([':', ' ']))
        }
    }
}

/// Whether a status is about the address, the credentials or the form of a request, which are
/// checked before any tool runs. Others, 400 above all, also come from a handler that has failed.
fn precedes_tool(status: u16) -> bool {
    matches!(status, 301 | 307 | 308 | 401..=407 | 411 | 413..=415 | 421 | 426 | 431 | 451)
}

/// A server that could not read a request has no id to answer it under.
fn is_unread(error: &RpcError) -> bool {
    matches!(error.code, rpc::PARSE_ERROR | rpc::INVALID_REQUEST)
}
