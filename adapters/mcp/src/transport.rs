//! What the transports have in common.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use toolgate_adapter::{ConnectionEvent, Progress, SendGate, SendOutcome, UpstreamError};
use toolgate_core::memory::Claim;
use toolgate_core::{Holder, Secrets};
use toolgate_http::CookieJar;
use toolgate_wire::text::excerpt;
use toolgate_wire::{ClientCapabilities, Version, json};

use crate::callers::Callers;
use crate::chatter::Chatter;
use crate::http::{EventChannel, Http};
use crate::roots::Roots;
use crate::stdio::Stdio;

/// How many lines that answer nothing are logged a minute.
const MAX_STRAY_LINES: usize = 20;

pub enum Transport {
    Stdio(Stdio),
    Http(Http),
    Sse(EventChannel),
}

/// One JSON-RPC request on its way to the server.
pub struct UpstreamRequest {
    /// Also the request's progress token.
    pub id: u64,
    pub method: &'static str,
    pub message: String,
    /// None until `initialize` has settled it.
    pub version: Option<Version>,
    /// The headers that mirror a modern call's name and arguments.
    pub mirrored: Vec<(http::HeaderName, http::HeaderValue)>,
    pub is_read: bool,
    pub gate: SendGate,
    /// Whose call it is. `None` for a request of the gateway's own.
    pub principal: Option<Arc<str>>,
    /// Holds its answer.
    pub memory: Claim,
}

impl UpstreamRequest {
    /// What to send if the request is abandoned. A handshake cannot be cancelled.
    pub fn cancellation(method: &str, id: u64) -> Option<String> {
        let params = format!(r#"{{"requestId":{id}}}"#);
        let is_handshake = matches!(method, "initialize" | "server/discover");
        (!is_handshake)
            .then(|| toolgate_wire::rpc::notification("notifications/cancelled", &params))
    }
}

impl Transport {
    pub async fn request(&self, request: UpstreamRequest) -> SendOutcome {
        match self {
            Self::Stdio(stdio) => stdio.request(request).await,
            Self::Http(http) => http.request(request).await,
            Self::Sse(channel) => Box::pin(channel.request(request)).await,
        }
    }

    /// A notification that fails is not reported: the next request will meet the same cause.
    pub async fn notify(&self, message: String, version: Version) {
        match self {
            Self::Stdio(stdio) => stdio.notify(message).await,
            Self::Http(http) => http.notify(message, version).await,
            Self::Sse(channel) => channel.notify(message).await,
        }
    }

    pub async fn close(&self) {
        match self {
            Self::Stdio(stdio) => stdio.close().await,
            Self::Http(http) => http.close().await,
            Self::Sse(channel) => channel.close(),
        }
    }
}

/// One connection's settings and signals, shared with its background tasks.
pub struct TransportContext {
    pub namespace: String,
    pub max_message_bytes: usize,
    /// The abilities that a legacy session is opened with. A modern call declares its own caller's.
    pub declared: ClientCapabilities,
    pub callers: Callers,
    pub roots: Roots,
    /// For the output that answers nothing.
    pub chatter: Chatter,
    /// Takes the URI of a resource that has changed.
    pub updated: Mutex<Option<Progress>>,
    /// Notified when a subscription comes into force.
    pub acknowledged: Notify,
    /// Access tokens, which the engine does not know, and so cannot remove.
    pub tokens: Secrets,
    /// The cookies of the gateway's own requests, which the engine does not know either.
    pub cookies: CookieJar,
    secrets: Secrets,
    changed: Notify,
    lost: CancellationToken,
    cause: OnceLock<UpstreamError>,
}

impl TransportContext {
    pub fn new(
        namespace: String,
        max_message_bytes: usize,
        declared: ClientCapabilities,
        roots: Roots,
        secrets: Secrets,
    ) -> Self {
        Self {
            chatter: Chatter::new(&namespace, MAX_STRAY_LINES),
            namespace,
            max_message_bytes,
            declared,
            callers: Callers::default(),
            roots,
            updated: Mutex::default(),
            acknowledged: Notify::new(),
            tokens: Secrets::default(),
            cookies: CookieJar::default(),
            secrets,
            changed: Notify::new(),
            lost: CancellationToken::new(),
            cause: OnceLock::new(),
        }
    }

    /// The upstream's own words, fit for a message. Credentials go before the text is cut, or
    /// half of one could remain.
    pub fn quote(&self, words: &[u8]) -> String {
        let text = self.text(words);
        let text = self.secrets.redact(&text);
        excerpt(self.cookies.secrets().redact(&text).trim(), 500).into_owned()
    }

    /// A message as text, without the access tokens. MCP is UTF-8, and one bad byte must not cost a
    /// call its answer.
    pub fn text<'a>(&self, message: &'a [u8]) -> Cow<'a, str> {
        // The strict check is much the faster, and nearly always passes.
        let text = str::from_utf8(message)
            .map_or_else(|_| String::from_utf8_lossy(message), Cow::Borrowed);
        if self.tokens.is_empty() {
            text
        } else if json::is_valid(&text) {
            self.tokens.redact_json(text.into_owned()).into()
        } else {
            self.tokens.redact(&text).into_owned().into()
        }
    }

    /// A claim for what the server sends that is no caller's, or not yet known to be.
    pub fn own_claim(&self) -> Claim {
        // No principal's name has a space.
        Claim::new(Holder::Named(format!("upstream {}", self.namespace).into()))
    }

    pub fn announce_change(&self) {
        self.changed.notify_one();
    }

    /// Marks the connection as lost. The first cause is the one that counts.
    pub fn lose(&self, cause: UpstreamError) {
        let _ = self.cause.set(cause);
        self.lost.cancel();
    }

    pub fn is_lost(&self) -> bool {
        self.cause.get().is_some()
    }

    pub async fn lost(&self) -> UpstreamError {
        self.lost.cancelled().await;
        self.cause.get().cloned().unwrap_or_else(|| UpstreamError::unavailable("it is gone"))
    }

    pub async fn next_event(&self) -> ConnectionEvent {
        tokio::select! {
            biased;
            cause = self.lost() => ConnectionEvent::Lost(cause),
            () = self.changed.notified() => ConnectionEvent::Changed,
        }
    }
}
