//! Finds out whether a request failed because its legacy session has expired.
//!
//! The specification asks for 404. Servers also answer 400, 401, 410 or 500, or 200 with an error
//! in the body or in an event. A tool that has run can fail in all of these ways, so the session is
//! probed with a request that no tool sees. If that fails too, the connection is given up, and the
//! supervisor opens a new session.
//!
//! A read is then sent again. But a session can also end while its tool is running, and the server
//! then fails the call in much the same way. So a write is sent again only if it got a 404, or a
//! 400 for want of a valid session, and the probe gets the very same answer.

use std::time::Duration;

use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::response::Parts;
use http::{Method, StatusCode};
use toolgate_adapter::{ErrorKind, SendGate, SendOutcome, UpstreamError};
use toolgate_wire::Era;
use toolgate_wire::rpc::{self, RpcError};

use super::{Http, response};
use crate::transport::UpstreamRequest;

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// Added to a request's id for its probe's, which no other request then has.
const PROBE_IDS: u64 = 1 << 30;
const LIST_TOOLS: &str = "tools/list";
const NOT_SENT_AGAIN: &str =
    " (the gateway opens a new session for the next call, and has not sent this one again)";

/// What servers say of a session that they do not have.
const GONE: [&str; 14] = [
    "not found",
    "not_found",
    "notfound",
    "expired",
    "invalid",
    "unknown",
    "no valid",
    "no such",
    "no active",
    "not exist",
    "terminated",
    "closed",
    "missing",
    "required",
];
/// What they say if they have put a blank session in its place.
const UNINITIALIZED: [&str; 7] = [
    "not initiali",
    "uninitiali",
    "not been initiali",
    "before initiali",
    "session initiali",
    "initialize first",
    "initialize request",
];

/// What they say of a session that may have ended under a running call.
const CUT_OFF: [&str; 2] = ["terminated", "closed"];
/// What they say of a limit, which may well be the session's.
const LIMITS: [&str; 9] = [
    "rate limit",
    "rate-limit",
    "rate_limit",
    "ratelimit",
    "limit exceeded",
    "limit reached",
    "too many",
    "quota",
    "throttl",
];
/// What they say of an outage or an account. A new session would mend neither.
const OTHER_CAUSES: [&str; 21] = [
    "limit",
    "exhausted",
    "slow down",
    "busy",
    "overload",
    "capacity",
    "unavailable",
    "maintenance",
    "temporar",
    "later",
    "timeout",
    "timed out",
    "database",
    "upstream",
    "backend",
    "credit",
    "balance",
    "billing",
    "payment",
    "subscription",
    "api key",
];

/// A response that brought no result.
pub struct Complaint {
    pub status: StatusCode,
    /// The code of its JSON-RPC error, if it has one.
    pub code: Option<i64>,
    /// That error's message, or else the start of the body.
    pub words: String,
    /// It came under the request's own id, so it may be the tool's.
    pub is_addressed: bool,
    has_challenge: bool,
    asks_for_pause: bool,
}

impl Complaint {
    pub fn new(head: &Parts, code: Option<i64>, words: String, is_addressed: bool) -> Self {
        let has_challenge = head.headers.contains_key(WWW_AUTHENTICATE);
        let asks_for_pause = head.headers.contains_key(RETRY_AFTER);
        Self { status: head.status, code, words, is_addressed, has_challenge, asks_for_pause }
    }

    /// Whether the server may be saying that the session is gone. An outage, a limit or a login
    /// that is due must not cost a session what it holds.
    fn is_suspect(&self) -> bool {
        let is_gone = matches!(self.status, StatusCode::NOT_FOUND | StatusCode::GONE);
        if !is_gone && self.names_passing_cause() {
            return false;
        }
        let has_other_cause = matches!(
            self.code,
            Some(rpc::METHOD_NOT_FOUND | rpc::URL_ELICITATION_REQUIRED | rpc::GATEWAY_ERROR)
        );
        let is_plausible = match self.status.as_u16() {
            401 | 403 => !self.has_challenge,
            408 | 429 | 499 => false,
            status => matches!(status, 200..=299 | 400..=500),
        };
        speaks_of_expiry(&self.words) || (is_plausible && !has_other_cause)
    }

    /// Whether it blames something that fails every request alike, on any session.
    fn names_passing_cause(&self) -> bool {
        // Some servers give an HTTP status as the error's code.
        let is_passing = self.asks_for_pause
            || matches!(self.code, Some(402 | 429 | 502..=504))
            || mentions(&self.words, &OTHER_CAUSES);
        let is_about_session = mentions(&self.words, &["session"]) || speaks_of_expiry(&self.words);
        mentions(&self.words, &LIMITS) || (is_passing && !is_about_session)
    }

    /// Whether it is what a server answers before it reads a request on a session that it lacks.
    /// A 410 is not: the Go SDK sends that when the session closes under a running call.
    pub fn is_for_unknown_session(&self) -> bool {
        match self.status {
            StatusCode::NOT_FOUND => true,
            StatusCode::BAD_REQUEST => {
                speaks_of_expiry(&self.words) && !mentions(&self.words, &CUT_OFF)
            }
            _ => false,
        }
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.status == other.status && self.code == other.code && self.words == other.words
    }

    /// Whether this answer to a probe shows that the `first` complaint was about the session.
    fn confirms(&self, first: &Self) -> bool {
        self.is_suspect()
            && (speaks_of_expiry(&self.words)
                || matches!(self.status.as_u16(), 400 | 404 | 410)
                || self.is_same_as(first))
    }

    /// Proxies also send 408 and 499 after they have passed a request on.
    fn is_refusal(&self) -> bool {
        self.status.is_client_error() && !matches!(self.status.as_u16(), 408 | 499)
    }

    fn as_error(&self, kind: ErrorKind) -> UpstreamError {
        let why =
            format!("its session has ended: it answered HTTP {}: {}", self.status, self.words);
        UpstreamError::new(kind, why.trim_end_matches([':', ' ']))
    }
}

pub fn speaks_of_expiry(words: &str) -> bool {
    mentions(words, &UNINITIALIZED) || (mentions(words, &["session"]) && mentions(words, &GONE))
}

fn mentions(words: &str, phrases: &[&str]) -> bool {
    let words = words.to_ascii_lowercase();
    phrases.iter().any(|phrase| words.contains(phrase))
}

/// The outcome of a request that drew a complaint. It stays `outcome` if the session is alive.
pub async fn judge(
    http: &Http,
    request: &UpstreamRequest,
    outcome: SendOutcome,
    complaint: Complaint,
) -> SendOutcome {
    // No version is known until `initialize` has opened the session.
    let is_legacy = request.version.is_some_and(|version| version.era() == Era::Legacy);
    let is_explicit = speaks_of_expiry(&complaint.words);
    let may_have_session = http.keeps_session() || !http.cookies_of(request).is_empty();
    if !(is_legacy && (may_have_session || is_explicit) && complaint.is_suspect()) {
        return outcome;
    }
    let probed = tokio::time::timeout(PROBE_TIMEOUT, probe(http, request)).await.ok().flatten();
    let Some(second) = probed.filter(|second| second.confirms(&complaint)) else {
        // Some servers check the session for some methods only. These words are not a tool's.
        let is_from_transport = complaint.is_refusal() && !complaint.is_addressed;
        if is_explicit && (is_from_transport || request.method == LIST_TOOLS) {
            http.0.context.lose(complaint.as_error(ErrorKind::Unavailable));
        }
        return outcome;
    };
    http.0.context.lose(complaint.as_error(ErrorKind::Unavailable));

    let is_same = second.is_same_as(&complaint);
    if request.is_read || (is_same && complaint.is_for_unknown_session()) {
        return SendOutcome::Refused(complaint.as_error(ErrorKind::Stale));
    }
    let mut error = match outcome {
        SendOutcome::Answered(Err(error)) => error,
        // It lacks the request's id, and is the server's answer all the same.
        _ if is_explicit && is_same && matches!(complaint.status.as_u16(), 200..=299 | 500) => {
            RpcError::new(complaint.code.unwrap_or(rpc::GATEWAY_ERROR), complaint.words)
        }
        SendOutcome::Refused(_) | SendOutcome::Unknown(_) => {
            return SendOutcome::Unknown(complaint.as_error(ErrorKind::Unavailable));
        }
        outcome => return outcome,
    };
    error.message += NOT_SENT_AGAIN;
    SendOutcome::Answered(Err(error))
}

/// The complaint that another request on the session draws. That is a listing where possible,
/// since servers answer a ping on a session that was never initialized.
async fn probe(http: &Http, failed: &UpstreamRequest) -> Option<Complaint> {
    let id = failed.id + PROBE_IDS;
    let method = if failed.method == LIST_TOOLS { "ping" } else { LIST_TOOLS };
    let request = UpstreamRequest {
        id,
        method,
        message: String::new(),
        version: failed.version,
        mirrored: Vec::new(),
        is_read: true,
        gate: SendGate::default(),
        principal: failed.principal.clone(),
        memory: failed.memory.clone(),
    };
    let post = http.prepare(Method::POST, rpc::request(id, method, "{}"), request.version);
    let reply = http.send(post, &request.gate, true, &http.cookies_of(&request)).await.ok()?;
    // Over HTTP+SSE, a message that is accepted is answered on the stream.
    if http.is_channel() && reply.head.status.is_success() {
        return None;
    }
    response::receive(http, &request, reply).await.complaint
}
