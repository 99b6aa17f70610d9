//! A server behind Streamable HTTP. Each request is a POST on a pooled connection.

mod bearer;
mod channel;
mod cookies;
mod exchange;
mod expiry;
mod response;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bearer::Bearer;
use bytes::Bytes;
pub use channel::EventChannel;
use cookies::{Cookies, redact_error};
use exchange::{Reply, Target};
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use http_body_util::Full;
use parking_lot::RwLock;
use tokio::sync::Semaphore;
use toolgate_adapter::{SendGate, SendOutcome, UpstreamError};
use toolgate_config::HttpEndpoint;
use toolgate_http::{CookieJar, Dialer, OutgoingRequest, Pool, SendError};
use toolgate_wire::{Era, Version, headers, sse};
use url::Url;

use crate::identity::Identity;
use crate::inbound::Replier;
use crate::transport::{TransportContext, UpstreamRequest};

/// The time given to a message that no caller waits for.
const SIDE_MESSAGE_TIMEOUT: Duration = Duration::from_secs(10);
const DELETE_TIMEOUT: Duration = Duration::from_secs(2);

const MAX_SIDE_MESSAGES: usize = 256;
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

/// Why a GET opened no event stream.
enum NoStream {
    NotNow,
    NotOffered,
}

#[derive(Clone)]
pub struct Http(Arc<Shared>);

struct Shared {
    context: Arc<TransportContext>,
    pool: Pool,
    bearer: Bearer,
    /// Sent with every request.
    headers: HeaderMap,
    session: OnceLock<HeaderValue>,
    /// The legacy version that `initialize` settled on.
    negotiated: OnceLock<Version>,
    /// Where messages are posted: the URL, where the handshake was redirected to, or the address
    /// that an HTTP+SSE stream has named.
    target: RwLock<Arc<Target>>,
    /// The transport is HTTP+SSE.
    is_channel: AtomicBool,
    cookies: Cookies,
    side_messages: Arc<Semaphore>,
}

impl Http {
    pub async fn new(
        endpoint: &HttpEndpoint,
        identity: Arc<Identity>,
        context: Arc<TransportContext>,
    ) -> Result<Self, UpstreamError> {
        let dialer = Dialer::new(endpoint).await?;
        let mut headers = dialer.headers();
        headers.insert(USER_AGENT, toolgate_http::USER_AGENT);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(headers::JSON));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.extend(endpoint.headers.clone());
        let url = Url::parse(&endpoint.url.to_string()).map_err(|error| {
            UpstreamError::unavailable(format!("its `url` is invalid: {error}"))
        })?;
        let target = Target { url, uri: dialer.request_target().clone() };
        let cookies = Cookies::new(context.cookies.clone());
        Ok(Self(Arc::new(Shared {
            context,
            pool: Pool::new(dialer),
            bearer: Bearer::new(identity).await,
            headers,
            session: OnceLock::new(),
            negotiated: OnceLock::new(),
            target: RwLock::new(Arc::new(target)),
            is_channel: AtomicBool::new(false),
            cookies,
            side_messages: Arc::new(Semaphore::new(MAX_SIDE_MESSAGES)),
        })))
    }

    pub async fn request(&self, mut request: UpstreamRequest) -> SendOutcome {
        let mut post =
            self.prepare(Method::POST, std::mem::take(&mut request.message), request.version);
        if request.version.is_some_and(|version| version.era() == Era::Modern) {
            post.headers_mut().insert(headers::METHOD, HeaderValue::from_static(request.method));
            post.headers_mut().extend(request.mirrored.drain(..));
        }
        let mut cancel = CancelOnDrop { http: self, request: Some(&request) };
        let cookies = self.cookies_of(&request);
        let outcome = match self.send(post, &request.gate, request.is_read, &cookies).await {
            Ok(reply) => {
                self.note_handshake(request.method, &reply);
                response::read(self, &request, reply).await
            }
            Err(SendError::NotSent(error)) => {
                // What answers at that address next may be another server, with other tools.
                self.0.context.lose(error.clone());
                SendOutcome::NotSent(error)
            }
            Err(SendError::Unknown(error)) => SendOutcome::Unknown(error),
        };
        cancel.request = None;
        redact_error(outcome, &cookies)
    }

    /// Keeps the session that a handshake opens, and the address that it was redirected to. Calls
    /// then go straight there, as not every redirect can be followed with a write.
    fn note_handshake(&self, method: &str, reply: &Reply) {
        if method == "initialize"
            && let Some(id) = reply.head.headers.get(headers::SESSION_ID)
        {
            let _ = self.0.session.set(id.clone());
        }
        if matches!(method, "initialize" | "server/discover")
            && reply.is_from_endpoint
            && reply.head.status.is_success()
        {
            *self.0.target.write() = Arc::clone(&reply.target);
        }
    }

    pub fn has_session(&self) -> bool {
        self.0.session.get().is_some()
    }

    /// Whether the server sees nothing that ties one principal's call to another's.
    pub fn is_stateless(&self) -> bool {
        !self.has_session() && !self.0.cookies.tie_calls()
    }

    fn is_channel(&self) -> bool {
        self.0.is_channel.load(Ordering::Relaxed)
    }

    /// Whether there is a session of either transport.
    fn keeps_session(&self) -> bool {
        self.has_session() || self.is_channel()
    }

    fn cookies_of(&self, request: &UpstreamRequest) -> CookieJar {
        match &request.principal {
            Some(principal) => self.0.cookies.of(principal, self.keeps_session()),
            None => self.0.cookies.own().clone(),
        }
    }

    pub async fn notify(&self, message: String, version: Version) {
        let _ = self.0.negotiated.set(version);
        self.send_side_message(Method::POST, message).await;
    }

    /// Reads a legacy session's own stream to its end. Says whether the server may offer another.
    pub async fn listen(&self, events: &mut sse::Decoder) -> bool {
        *events = std::mem::take(events).resumed();
        let opened = self.open_stream(events.last_id.take().as_deref(), self.0.cookies.own()).await;
        self.0.context.acknowledged.notify_waiters();
        match opened {
            Ok(Reply { body, lease: _lease, .. }) => {
                response::read_announcements(self, body, events).await
            }
            Err(NoStream::NotNow) => {}
            Err(NoStream::NotOffered) => return false,
        }
        true
    }

    async fn open_stream(
        &self,
        after: Option<&[u8]>,
        cookies: &CookieJar,
    ) -> Result<Reply, NoStream> {
        let mut request =
            self.prepare(Method::GET, String::new(), self.0.negotiated.get().copied());
        request.headers_mut().extend(
            after.and_then(|id| HeaderValue::from_bytes(id).ok()).map(|id| (LAST_EVENT_ID, id)),
        );
        let sent = self.send(request, &SendGate::default(), true, cookies).await;
        let reply = sent.map_err(|_| NoStream::NotNow)?;
        let status = reply.head.status;
        if status.is_success()
            && headers::is_media_type(reply.head.headers.get(CONTENT_TYPE), headers::EVENT_STREAM)
        {
            return Ok(reply);
        }
        response::release(self, reply.body, reply.lease).await;
        Err(if status.is_server_error() || status == 409 {
            NoStream::NotNow
        } else {
            NoStream::NotOffered
        })
    }

    pub async fn close(&self) {
        if self.0.session.get().is_some() && !self.0.context.is_lost() {
            let ending = self.send_side_message(Method::DELETE, String::new());
            let _ = tokio::time::timeout(DELETE_TIMEOUT, ending).await;
        }
        self.0.context.lose(UpstreamError::unavailable("its connection was closed"));
    }

    fn prepare(&self, method: Method, body: String, version: Option<Version>) -> OutgoingRequest {
        let mut request = http::Request::new(Full::new(Bytes::from(body)));
        *request.method_mut() = method;
        let headers = request.headers_mut();
        headers.clone_from(&self.0.headers);
        if let Some(version) = version {
            headers.insert(headers::PROTOCOL_VERSION, HeaderValue::from_static(version.as_str()));
        }
        if let Some(session) = self.0.session.get() {
            headers.insert(headers::SESSION_ID, session.clone());
        }
        request
    }

    /// Sends a message of the legacy session whose reply says nothing.
    async fn send_side_message(&self, method: Method, message: String) {
        let request = self.prepare(method, message, self.0.negotiated.get().copied());
        let sent = self.send(request, &SendGate::default(), false, self.0.cookies.own()).await;
        if let Ok(reply) = sent {
            response::release(self, reply.body, reply.lease).await;
        }
    }
}

impl Replier for Http {
    fn reply(&self, message: String) {
        let Ok(permit) = Arc::clone(&self.0.side_messages).try_acquire_owned() else { return };
        let http = self.clone();
        let sending = async move {
            let _permit = permit;
            http.send_side_message(Method::POST, message).await
        };
        tokio::spawn(tokio::time::timeout(SIDE_MESSAGE_TIMEOUT, sending));
    }
}

/// Dropping a request closes its connection, which cancels it in the modern era. A legacy server
/// has to be told.
struct CancelOnDrop<'a> {
    http: &'a Http,
    /// `None` once the request has ended.
    request: Option<&'a UpstreamRequest>,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(request) = self.request
            && request.version.is_some_and(|version| version.era() == Era::Legacy)
            && request.gate.shut()
            && let Some(message) = UpstreamRequest::cancellation(request.method, request.id)
        {
            self.http.reply(message);
        }
    }
}
