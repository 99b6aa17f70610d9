//! A server behind Streamable HTTP. Each request is a POST on a pooled connection.

mod response;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method};
use http_body_util::Full;
use toolgate_adapter::{Outcome, SendGate, UpstreamError};
use toolgate_config::HttpEndpoint;
use toolgate_http::{Dialer, Outbound, Pool, SendError};
use toolgate_wire::{Era, Version, headers};

use crate::transport::{Context, Request};

/// The time given to a message that no caller waits for.
const SIDE_MESSAGE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Http(Arc<Shared>);

struct Shared {
    context: Arc<Context>,
    pool: Pool,
    /// Sent with every request.
    headers: HeaderMap,
    session: OnceLock<HeaderValue>,
    /// The legacy version that `initialize` settled on.
    negotiated: OnceLock<Version>,
}

impl Http {
    pub async fn new(
        endpoint: &HttpEndpoint,
        context: Arc<Context>,
    ) -> Result<Self, UpstreamError> {
        let dialer = Dialer::new(endpoint).await?;
        let mut headers = dialer.headers();
        headers.insert(USER_AGENT, toolgate_http::USER_AGENT);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(headers::JSON));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.extend(endpoint.headers.clone());
        let (session, negotiated) = Default::default();
        Ok(Self(Arc::new(Shared {
            context,
            pool: Pool::new(dialer),
            headers,
            session,
            negotiated,
        })))
    }

    pub async fn request(&self, mut request: Request) -> Outcome {
        let Shared { context, pool, session, .. } = &*self.0;
        let mut post =
            self.prepare(Method::POST, std::mem::take(&mut request.message), request.version);
        if request.version.is_some_and(|version| version.era() == Era::Modern) {
            post.headers_mut().insert(headers::METHOD, HeaderValue::from_static(request.method));
            post.headers_mut().extend(request.mirrored.drain(..));
        }
        let mut abandon = Abandon { http: self, request: Some(&request) };
        let outcome = match pool.send(post, &request.gate, request.is_read).await {
            Ok((response, lease)) => {
                if request.method == "initialize"
                    && let Some(id) = response.headers().get(headers::SESSION_ID)
                {
                    let _ = session.set(id.clone());
                }
                response::read(self, &request, response, lease).await
            }
            Err(SendError::NotSent(error)) => {
                // What answers at that address next may be another server, with other tools.
                context.lose(error.clone());
                Outcome::NotSent(error)
            }
            Err(SendError::Unknown(error)) => Outcome::Unknown(error),
        };
        abandon.request = None;
        outcome
    }

    pub async fn notify(&self, message: String, version: Version) {
        let _ = self.0.negotiated.set(version);
        self.send_aside(Method::POST, message).await;
    }

    /// Reads a legacy session's own stream to its end, and says whether the server may offer another.
    pub async fn listen(&self) -> bool {
        let (version, gate) = (self.0.negotiated.get().copied(), SendGate::default());
        let Ok((response, lease)) =
            self.0.pool.send(self.prepare(Method::GET, String::new(), version), &gate, true).await
        else {
            return true;
        };
        let (head, body) = response.into_parts();
        if !head.status.is_success()
            || !headers::is_media_type(head.headers.get(CONTENT_TYPE), headers::EVENT_STREAM)
        {
            response::release(self, body, lease).await;
            return head.status.is_server_error();
        }
        response::read_announcements(self, body).await;
        true
    }

    pub async fn close(&self) {
        if self.0.session.get().is_some() && !self.0.context.is_lost() {
            let ending = self.send_aside(Method::DELETE, String::new());
            let _ = tokio::time::timeout(SIDE_MESSAGE_TIMEOUT, ending).await;
        }
        self.0.context.lose(UpstreamError::unavailable("its connection was closed"));
    }

    fn prepare(&self, method: Method, body: String, version: Option<Version>) -> Outbound {
        let mut request = http::Request::new(Full::new(Bytes::from(body)));
        *request.method_mut() = method;
        *request.uri_mut() = self.0.pool.dialer.request_target().clone();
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

    async fn session_is_gone(&self) -> bool {
        let ping = toolgate_wire::rpc::request(0, "ping", "{}");
        matches!(self.send_aside(Method::POST, ping).await, Some(400 | 404))
    }

    /// Sends a message of the legacy session, and returns only its reply's status.
    async fn send_aside(&self, method: Method, message: String) -> Option<u16> {
        let request = self.prepare(method, message, self.0.negotiated.get().copied());
        let (response, lease) =
            self.0.pool.send(request, &SendGate::default(), false).await.ok()?;
        let status = response.status().as_u16();
        response::release(self, response.into_body(), lease).await;
        Some(status)
    }

    /// The same, without waiting.
    fn post_aside(&self, message: String) {
        let http = self.clone();
        let sending = async move { http.send_aside(Method::POST, message).await };
        tokio::spawn(tokio::time::timeout(SIDE_MESSAGE_TIMEOUT, sending));
    }
}

/// Dropping a request closes its connection, which cancels it in the modern era. A legacy server
/// has to be told.
struct Abandon<'a> {
    http: &'a Http,
    request: Option<&'a Request>,
}

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        if let Some(request) = self.request
            && request.version.is_some_and(|version| version.era() == Era::Legacy)
            && request.gate.shut()
            && let Some(message) = Request::cancellation(request.method, request.id)
        {
            self.http.post_aside(message);
        }
    }
}
