//! MCP over HTTP: works out each request's era and session, and hands it to the service.

use std::net::IpAddr;
use std::time::SystemTime;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use hyper::body::Incoming as IncomingBody;
use tokio::sync::mpsc;
use toolgate_store::StoreError;
use toolgate_wire::call::{Defect, is_run_name};
use toolgate_wire::request::{Incoming, Request};
use toolgate_wire::rpc::{self, Malformed, RpcError};
use toolgate_wire::trace::{Context, Hop};
use toolgate_wire::{Version, headers};
use ulid::Ulid;

use super::body::WholeBody;
use super::placement::{Placement, bereave, is_for_all};
use super::reply::{self, Refusal, Response, refusal};
use super::{McpHandler, forward, mirror};
use crate::Audience;
use crate::handshake::{check_modern, claims_modern};
use crate::service::{MAX_BATCH, Peer};
use crate::session::Session;

/// How far a client may fall behind its stream before it misses notifications.
const STREAM_MESSAGES: usize = 32;

impl McpHandler {
    pub(super) async fn mcp(
        &self,
        request: http::Request<IncomingBody>,
        audience: &Audience,
        from: IpAddr,
    ) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let has_session = head.headers.contains_key(headers::SESSION_ID);
        if let Some(replicas) =
            self.service.store.replicas().filter(|_| head.method != Method::POST)
            && let Placement::Answered(response) =
                Box::pin(self.place(replicas, &head, Default::default(), audience, &[])).await?
        {
            return Ok(response);
        }
        match head.method {
            Method::POST => self.post(&head, audience, from, body).await,
            Method::GET if has_session => {
                let session = self.session(&head.headers, audience, rpc::NO_ID).await?;
                let (outlet, messages) = mpsc::channel(STREAM_MESSAGES);
                self.service.open_stream(session.id, audience, outlet).await;
                Ok(reply::stream(None, messages, None))
            }
            Method::DELETE if has_session => {
                let session = match self.forwarded_session(&head, audience) {
                    Some(session) => session,
                    None => self.session(&head.headers, audience, rpc::NO_ID).await?,
                };
                self.sessions
                    .end(&session, &audience.principal.name)
                    .await
                    .map_err(|error| no_store(rpc::NO_ID, &error))?;
                self.service.wishes.forget(session.id);
                self.service.engine.end_session(&audience.principal.name, session.id.to_string());
                Ok(reply::empty(StatusCode::OK))
            }
            _ => Ok(reply::method_not_allowed(if has_session {
                "GET, POST, DELETE"
            } else {
                "POST"
            })),
        }
    }

    async fn post(
        &self,
        head: &Parts,
        audience: &Audience,
        from: IpAddr,
        body: IncomingBody,
    ) -> Result<Response, Refusal> {
        let (sent, replicas) = (&head.headers, self.service.store.replicas());
        // A page cannot send this type to another origin without a preflight, which is refused.
        if !headers::is_media_type(sent.get(CONTENT_TYPE), headers::JSON) {
            return Err(refusal(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "Content-Type must be application/json",
            ));
        }
        let WholeBody { bytes: body, reservation: room } = self.bodies.read(body).await?;
        let text = std::str::from_utf8(&body)
            .map_err(|_| Malformed::new(rpc::NO_ID, rpc::PARSE_ERROR, "A message must be UTF-8"))?;
        let text = text.trim_start_matches('\u{feff}');
        let hop = Hop { context: Context::in_headers(sent), address: Some(from), ..Hop::default() };
        if let Some(batch) = rpc::batch(text) {
            let peer = Peer {
                room,
                hop,
                ..legacy_peer(
                    self.session(sent, audience, rpc::NO_ID).await?,
                    sent,
                    audience,
                    rpc::NO_ID,
                )?
            };
            return Box::pin(self.batch(&batch, head, &body, peer)).await;
        }

        let mut incoming = Incoming::parse(text)?;
        if let Some(replicas) = replicas {
            match Box::pin(self.place(
                replicas,
                head,
                body.clone(),
                audience,
                std::slice::from_ref(&incoming),
            ))
            .await?
            {
                Placement::Answered(response) => return Ok(response),
                Placement::Gone => bereave(&mut incoming),
                Placement::Here => {}
            }
        }
        let (outlet, messages) = mpsc::channel(STREAM_MESSAGES);
        let request = match &incoming {
            Incoming::Request(request) => Some(&**request),
            _ => None,
        };
        let is_modern_throughout =
            |request: &Request| has_modern_header(sent) && claims_modern(request);
        let opened = request
            .filter(|request| !is_modern_throughout(request))
            .and_then(|request| Session::opened_by(request, Ulid::generate));
        if opened.is_none() && (has_modern_header(sent) || request.is_some_and(claims_modern)) {
            let Incoming::Request(mut request) = incoming else {
                return Ok(reply::empty(StatusCode::ACCEPTED));
            };
            self.check_modern_post(&request, sent, audience)
                .await
                .map_err(|error| Malformed { id: request.id.clone(), error })?;
            mirror::pass_on(&mut request, sent);
            let peer = Peer {
                audience: audience.clone(),
                session: None,
                scope: None,
                named_run: named_run(sent, &request.id)?,
                room,
                hop,
            };
            // In the modern era, and only there, closing the connection cancels the request.
            let cancel = self.service.spawn(request, peer, outlet)?;
            return Ok(reply::from_messages(messages, Some(cancel.drop_guard())).await);
        }

        let id = request.map_or(rpc::NO_ID, |request| &request.id);
        let new_id = opened.as_ref().and_then(|s| {
            HeaderValue::try_from(self.sessions.id_of(s, &audience.principal.name)).ok()
        });
        let session = match opened {
            Some(session) => session,
            None => self.session(sent, audience, id).await?,
        };
        let (peer, is_request) =
            (Peer { room, hop, ..legacy_peer(session, sent, audience, id)? }, request.is_some());
        self.service.receive(incoming, peer, outlet)?;
        if !is_request {
            return Ok(reply::empty(StatusCode::ACCEPTED));
        }
        let mut response = reply::from_messages(messages, None).await;
        response.headers_mut().extend(new_id.map(|id| (headers::SESSION_ID, id)));
        Ok(response)
    }

    /// Among replicas, all of it goes where the first of its messages that needs one does.
    async fn batch(
        &self,
        batch: &[&str],
        head: &Parts,
        body: &Bytes,
        peer: Peer,
    ) -> Result<Response, Refusal> {
        let (mut is_gone, mut is_owed) = (false, false);
        if let Some(replicas) = self.service.store.replicas() {
            let mut messages = Vec::new();
            for (text, message) in batch
                .iter()
                .take(MAX_BATCH)
                .filter_map(|text| Some((text, Incoming::parse(text).ok()?)))
            {
                if is_for_all(&message) {
                    // Alone, or each replica would run the calls beside it.
                    self.place(replicas, head, text.to_string().into(), &peer.audience, &[message])
                        .await?;
                } else {
                    messages.push(message);
                }
            }
            match self.place(replicas, head, body.clone(), &peer.audience, &messages).await? {
                Placement::Answered(response) => return Ok(response),
                placement => is_gone = matches!(placement, Placement::Gone),
            }
        }
        let start = |text: &str, outlet| {
            let mut incoming = Incoming::parse(text);
            is_owed |= !matches!(
                incoming,
                Ok(Incoming::Cancelled(_) | Incoming::Answer(..) | Incoming::Ignored)
            );
            incoming.iter_mut().filter(|_| is_gone).for_each(bereave);
            self.service.receive(incoming?, peer.clone(), outlet)
        };
        let (outlet, messages) = mpsc::channel(STREAM_MESSAGES);
        self.service.spawn_batch(batch, outlet, start)?;
        Ok(if is_owed {
            reply::from_messages(messages, None).await
        } else {
            reply::empty(StatusCode::ACCEPTED)
        })
    }

    /// One that is ended on every replica at once may have been ended by another already.
    fn forwarded_session(&self, head: &Parts, audience: &Audience) -> Option<Session> {
        let (seal, principal) = (self.service.store.seal(), &audience.principal.name);
        forward::addressee(&head.headers, seal, principal)?;
        Session::open(
            head.headers.get(headers::SESSION_ID)?.to_str().ok()?,
            seal,
            principal,
            SystemTime::now(),
        )
    }

    async fn check_modern_post(
        &self,
        request: &Request,
        sent: &HeaderMap,
        audience: &Audience,
    ) -> Result<(), RpcError> {
        let in_header = sent.get(headers::PROTOCOL_VERSION).and_then(|value| value.to_str().ok());
        if let (None, Some(version)) = (&request.stated.version, in_header)
            && Version::parse(version).is_none()
        {
            return Err(RpcError::unsupported_version(version));
        }
        mirror::check_version(request, sent)?;
        check_modern(request)?;
        mirror::check_rest(request, sent, &self.service.engine, audience).await
    }

    async fn session(
        &self,
        sent: &HeaderMap,
        audience: &Audience,
        request_id: &str,
    ) -> Result<Session, Refusal> {
        let refuse =
            |status, why| Refusal(status, Malformed::new(request_id, rpc::INVALID_REQUEST, why));
        let Some(id) = sent.get(headers::SESSION_ID) else {
            let why =
                "Mcp-Session-Id is missing: send `initialize` first, or use protocol 2026-07-28";
            return Err(refuse(StatusCode::BAD_REQUEST, why));
        };
        let found =
            self.sessions.find(id.to_str().unwrap_or_default(), &audience.principal.name).await;
        found.map_err(|error| no_store(request_id, &error))?.ok_or_else(|| {
            refuse(StatusCode::NOT_FOUND, "The session is unknown or over: send `initialize` again")
        })
    }
}

pub(super) fn has_modern_header(sent: &HeaderMap) -> bool {
    let is_legacy =
        |value: &HeaderValue| value.to_str().ok().and_then(Version::parse_legacy).is_some();
    sent.get(headers::PROTOCOL_VERSION).is_some_and(|value| !is_legacy(value))
}

fn legacy_peer(
    session: Session,
    sent: &HeaderMap,
    audience: &Audience,
    request_id: &str,
) -> Result<Peer, Malformed> {
    Ok(Peer {
        audience: audience.clone(),
        scope: Some(session.id),
        session: Some(session),
        named_run: named_run(sent, request_id)?,
        room: None,
        hop: Hop::default(),
    })
}

fn named_run(sent: &HeaderMap, request_id: &str) -> Result<Option<String>, Malformed> {
    let Some(value) = sent.get(headers::RUN).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    match std::str::from_utf8(value.as_bytes()) {
        Ok(run) if is_run_name(run) => Ok(Some(run.to_owned())),
        _ => Err(Malformed::new(
            request_id,
            rpc::INVALID_REQUEST,
            format!("Toolgate-Run: {}", Defect::BadRun),
        )),
    }
}

/// Not a 404, which would make the client throw its session away.
pub(super) fn no_store(request_id: &str, error: &StoreError) -> Refusal {
    Malformed::new(request_id, rpc::INTERNAL_ERROR, format!("Sessions are unavailable: {error}"))
        .into()
}
