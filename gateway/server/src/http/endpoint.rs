//! MCP over HTTP: works out each request's era and session, and hands it to the service.
//!
//! A request is modern if its `MCP-Protocol-Version` header or its body says so. It then stands
//! alone, and closing its connection cancels it. Any other request is legacy: it is an
//! `initialize`, which opens a session, or it names a session in `Mcp-Session-Id`. With a session,
//! `GET` opens its stream of notifications and `DELETE` ends it.

use std::net::IpAddr;
use std::time::SystemTime;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use hyper::body::Incoming as IncomingBody;
use tokio::sync::mpsc;
use toolgate_core::memory::Claim;
use toolgate_store::StoreError;
use toolgate_wire::call::{CallParamsError, is_run_name};
use toolgate_wire::request::{Incoming, Request};
use toolgate_wire::rpc::{self, Malformed, RpcError};
use toolgate_wire::trace::{Hop, TraceContext};
use toolgate_wire::{Version, headers};
use ulid::Ulid;

use super::body::WholeBody;
use super::placement::{Placement, mark_replica_gone};
use super::reply::{self, HttpError, Response, http_error};
use super::{McpHandler, NOT_JSON, forward, mirror};
use crate::handshake::{check_modern, claims_modern};
use crate::service::RequestContext;
use crate::session::Session;
use crate::{Requester, decode_message};

/// How far a client may fall behind its stream before it misses notifications.
const STREAM_MESSAGES: usize = 32;

const NO_SESSION_ID: &str =
    "Mcp-Session-Id is missing: send `initialize` first, or use protocol 2026-07-28";
const UNKNOWN_SESSION: &str = "The session is unknown or over: send `initialize` again";

impl McpHandler {
    pub(super) async fn handle_mcp(
        &self,
        request: http::Request<IncomingBody>,
        requester: &Requester,
        from: IpAddr,
    ) -> Result<Response, HttpError> {
        let (head, body) = request.into_parts();
        if head.method == Method::POST {
            return self.post(&head, requester, from, body).await;
        }
        if let Some(replicas) = self.service.store.replicas()
            && let Placement::Forwarded(response) =
                Box::pin(self.place(replicas, &head, Bytes::new(), requester, &[])).await?
        {
            return Ok(*response);
        }
        if !head.headers.contains_key(headers::SESSION_ID) {
            return Ok(reply::method_not_allowed("POST"));
        }
        match head.method {
            Method::GET => self.open_session_stream(&head.headers, requester).await,
            Method::DELETE => self.end_session(&head.headers, requester).await,
            _ => Ok(reply::method_not_allowed("GET, POST, DELETE")),
        }
    }

    async fn open_session_stream(
        &self,
        request_headers: &HeaderMap,
        requester: &Requester,
    ) -> Result<Response, HttpError> {
        let session = self.session(request_headers, requester, rpc::NO_ID).await?;
        let (to_client, messages) = mpsc::channel(STREAM_MESSAGES);
        self.service.open_stream(session.id, requester, to_client).await;
        Ok(reply::stream(None, messages, None))
    }

    async fn end_session(
        &self,
        request_headers: &HeaderMap,
        requester: &Requester,
    ) -> Result<Response, HttpError> {
        let principal = &requester.principal.name;
        let session = match self.forwarded_session(request_headers, principal) {
            Some(session) => session,
            None => self.session(request_headers, requester, rpc::NO_ID).await?,
        };
        let ended = self.sessions.end(&session, principal).await;
        ended.map_err(|error| sessions_unavailable(rpc::NO_ID, &error))?;
        self.service.session_states.forget(session.id);
        self.service.engine.end_session(principal, session.id.to_string());
        Ok(reply::empty(StatusCode::OK))
    }

    /// The session of a `DELETE` that another replica has broadcast. The store is not asked about
    /// it, since a third replica may have ended it there already.
    fn forwarded_session(&self, request_headers: &HeaderMap, principal: &str) -> Option<Session> {
        let seal = self.service.store.seal();
        forward::intended_replica(request_headers, seal, principal)?;
        let id = request_headers.get(headers::SESSION_ID)?.to_str().ok()?;
        Session::open(id, seal, principal, SystemTime::now())
    }

    async fn post(
        &self,
        head: &Parts,
        requester: &Requester,
        from: IpAddr,
        body: IncomingBody,
    ) -> Result<Response, HttpError> {
        let request_headers = &head.headers;
        // A page cannot send this type to another origin without a preflight, which is refused.
        if !headers::is_media_type(request_headers.get(CONTENT_TYPE), headers::JSON) {
            return Err(http_error(StatusCode::UNSUPPORTED_MEDIA_TYPE, NOT_JSON));
        }
        let holder = self.service.engine.pool_holder(&requester.principal);
        let WholeBody { bytes: body, reservation, memory } = self.bodies.read(body, holder).await?;
        let text = decode_message(&body)?;
        let peer_of = |session: Option<Session>, request_id: &str| {
            Ok::<_, Malformed>(RequestContext {
                requester: requester.clone(),
                scope: session.as_ref().map(|session| session.id),
                default_run: None,
                session,
                named_run: named_run(request_headers, request_id)?,
                body_reservation: reservation,
                memory,
                request_bytes: body.len(),
                hop: Hop {
                    context: TraceContext::in_headers(request_headers),
                    address: Some(from),
                    ..Hop::default()
                },
            })
        };
        if let Some(batch) = rpc::batch(&text) {
            let session = self.session(request_headers, requester, rpc::NO_ID).await?;
            let context = peer_of(Some(session), rpc::NO_ID)?;
            return Box::pin(self.post_batch(&batch, head, &body, context)).await;
        }

        let mut incoming = Incoming::parse(&text)?;
        if let Some(replicas) = self.service.store.replicas() {
            let messages = std::slice::from_ref(&incoming);
            match Box::pin(self.place(replicas, head, body.clone(), requester, messages)).await? {
                Placement::Forwarded(response) => return Ok(*response),
                Placement::ReplicaGone => mark_replica_gone(&mut incoming),
                Placement::Here => {}
            }
        }
        let request = as_request(&incoming);
        let header_is_modern = has_modern_header(request_headers);
        let body_is_modern = request.is_some_and(claims_modern);
        // An `initialize` opens a session unless both its header and its body are modern.
        let new_session = match request {
            Some(_) if header_is_modern && body_is_modern => None,
            Some(request) => Session::opened_by(request, Ulid::generate),
            None => None,
        };
        let (to_client, messages) = mpsc::channel(STREAM_MESSAGES);

        if new_session.is_none() && (header_is_modern || body_is_modern) {
            let Incoming::Request(mut request) = incoming else {
                return Ok(reply::empty(StatusCode::ACCEPTED));
            };
            self.check_modern_post(&request, request_headers, requester)
                .await
                .map_err(|error| Malformed { id: request.id.clone(), error })?;
            mirror::copy_param_headers(&mut request, request_headers);
            let context = peer_of(None, &request.id)?;
            // In the modern era, and only there, closing the connection cancels the request.
            let task = self.service.start(request, context, to_client)?;
            let on_disconnect = task.cancel_token().drop_guard();
            return Ok(reply::from_messages(Some(task), messages, Some(on_disconnect)).await);
        }

        let request_id = request.map_or(rpc::NO_ID, |request| &request.id);
        let new_id = new_session.as_ref().and_then(|session| {
            HeaderValue::try_from(self.sessions.id_of(session, &requester.principal.name)).ok()
        });
        let session = match new_session {
            Some(session) => session,
            None => self.session(request_headers, requester, request_id).await?,
        };
        let context = peer_of(Some(session), request_id)?;
        let Incoming::Request(request) = incoming else {
            self.service.receive(incoming, context, to_client)?;
            return Ok(reply::empty(StatusCode::ACCEPTED));
        };
        let task = self.service.start(request, context, to_client)?;
        let mut response = reply::from_messages(Some(task), messages, None).await;
        response.headers_mut().extend(new_id.map(|id| (headers::SESSION_ID, id)));
        Ok(response)
    }

    async fn post_batch(
        &self,
        batch: &[&str],
        head: &Parts,
        body: &Bytes,
        context: RequestContext,
    ) -> Result<Response, HttpError> {
        let mut is_replica_gone = false;
        if let Some(replicas) = self.service.store.replicas() {
            match self.place_batch(replicas, head, body, &context.requester, batch).await? {
                Placement::Forwarded(response) => return Ok(*response),
                Placement::ReplicaGone => is_replica_gone = true,
                Placement::Here => {}
            }
        }
        let mut needs_response = false;
        let start = |text: &str, to_client| {
            let parsed = Incoming::parse(text);
            needs_response |= matches!(parsed, Ok(Incoming::Request(_)) | Err(_));
            let mut incoming = parsed?;
            if is_replica_gone {
                mark_replica_gone(&mut incoming);
            }
            let memory = Claim::new(context.memory.holder().clone());
            let own = RequestContext { memory, request_bytes: text.len(), ..context.clone() };
            self.service.receive(incoming, own, to_client)
        };
        let (to_client, messages) = mpsc::channel(STREAM_MESSAGES);
        self.service.spawn_batch(batch, context.memory.holder().clone(), to_client, start)?;
        if !needs_response {
            return Ok(reply::empty(StatusCode::ACCEPTED));
        }
        drop(context);
        Ok(reply::from_messages(None, messages, None).await)
    }

    async fn check_modern_post(
        &self,
        request: &Request,
        request_headers: &HeaderMap,
        requester: &Requester,
    ) -> Result<(), RpcError> {
        let in_header =
            request_headers.get(headers::PROTOCOL_VERSION).and_then(|value| value.to_str().ok());
        if let (None, Some(version)) = (&request.stated.version, in_header)
            && Version::parse(version).is_none()
        {
            return Err(RpcError::unsupported_version(version));
        }
        mirror::check_version(request, request_headers)?;
        check_modern(request)?;
        mirror::check_other_headers(request, request_headers, &self.service.engine, requester).await
    }

    async fn session(
        &self,
        request_headers: &HeaderMap,
        requester: &Requester,
        request_id: &str,
    ) -> Result<Session, HttpError> {
        let refuse = |status, why| HttpError {
            status,
            body: Malformed::new(request_id, rpc::INVALID_REQUEST, why),
        };
        let Some(id) = request_headers.get(headers::SESSION_ID) else {
            return Err(refuse(StatusCode::BAD_REQUEST, NO_SESSION_ID));
        };
        let id = id.to_str().unwrap_or_default();
        match self.sessions.find(id, &requester.principal.name).await {
            Ok(Some(session)) => Ok(session),
            Ok(None) => Err(refuse(StatusCode::NOT_FOUND, UNKNOWN_SESSION)),
            Err(error) => Err(sessions_unavailable(request_id, &error)),
        }
    }
}

pub(super) fn has_modern_header(request_headers: &HeaderMap) -> bool {
    let is_legacy =
        |value: &HeaderValue| value.to_str().ok().and_then(Version::parse_legacy).is_some();
    request_headers.get(headers::PROTOCOL_VERSION).is_some_and(|value| !is_legacy(value))
}

pub(super) fn as_request(message: &Incoming) -> Option<&Request> {
    match message {
        Incoming::Request(request) => Some(request),
        _ => None,
    }
}

fn named_run(request_headers: &HeaderMap, request_id: &str) -> Result<Option<String>, Malformed> {
    let Some(value) = request_headers.get(headers::RUN).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    match std::str::from_utf8(value.as_bytes()) {
        Ok(run) if is_run_name(run) => Ok(Some(run.to_owned())),
        _ => Err(Malformed::new(
            request_id,
            rpc::INVALID_REQUEST,
            format!("Toolgate-Run: {}", CallParamsError::BadRun),
        )),
    }
}

/// This must not be a 404, which would make the client throw its session away.
pub(super) fn sessions_unavailable(request_id: &str, error: &StoreError) -> HttpError {
    Malformed::new(request_id, rpc::INTERNAL_ERROR, format!("Sessions are unavailable: {error}"))
        .into()
}
