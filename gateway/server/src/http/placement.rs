//! Session affinity among replicas: gets a request to the replica that holds its state.
//!
//! A load balancer may send any request to any replica, and most can be served anywhere. The rest
//! have a [`Destination`]:
//!
//! - A parked call, an open question or a child process's task lives in one replica's memory, and
//!   its id names that replica.
//! - A session's stream, subscriptions and child processes live on its *home* replica. The store
//!   records the home, which is the first replica that needed to be it.
//! - A cancellation, a log level or the end of a session may matter anywhere, so it is broadcast.
//!
//! A request is forwarded at most once. If its replica has gone, it is served here: a home moves,
//! and a call that needed the lost state is refused.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode};
use tokio::task::JoinSet;
use toolgate_engine::Affinity;
use toolgate_store::{Replicas, SessionHost, StoreError};
use toolgate_wire::call::{BadCall, CallParams, CallParamsError};
use toolgate_wire::digest::sha256;
use toolgate_wire::headers;
use toolgate_wire::request::{Incoming, RequestKind};
use toolgate_wire::rpc::{self, Malformed};

use super::McpHandler;
use super::endpoint::{as_request, has_modern_header, sessions_unavailable};
use super::forward::{ForwardOutcome, ForwardedRequest, intended_replica, relay};
use super::reply::{HttpError, Response, http_error};
use crate::Requester;
use crate::handshake::claims_modern;
use crate::parked::HANDLE_PREFIX;
use crate::service::MAX_BATCH;
use crate::session::Session;

/// How long a broadcast waits for the other replicas to take it in.
const BROADCAST_TIMEOUT: Duration = Duration::from_secs(2);
/// Another replica may take over a home at the same moment as this one, and is then the one to ask.
const HOME_ATTEMPTS: usize = 3;

const UNREACHABLE: &str = "The gateway replica that holds the state for this request cannot be \
    reached. Nothing was sent. Try again shortly";
const NO_ANSWER: &str = "The gateway replica that took this request gave no answer. It may or may \
    not have taken effect";

enum Destination {
    /// The replica with this id.
    Replica(String),
    /// The home of a session or a run, of which `subject` is a hash. `needs_child` says that the
    /// request may reach a child process, which cannot move with the home.
    Home { subject: String, needs_child: bool },
    /// Every replica, this one included.
    All,
}

pub enum Placement {
    Here,
    /// The request is served here, because the state that it needed has gone with its replica.
    ReplicaGone,
    /// Another replica has answered.
    Forwarded(Box<Response>),
}

impl McpHandler {
    /// Forwards the request if it belongs elsewhere. `messages` are what `body` parses to.
    pub(super) async fn place(
        &self,
        replicas: &Replicas,
        head: &Parts,
        body: Bytes,
        requester: &Requester,
        messages: &[Incoming],
    ) -> Result<Placement, HttpError> {
        let principal = &requester.principal.name;
        let request = messages.iter().find_map(as_request);
        let request_id = request.map_or(rpc::NO_ID, |request| &request.id);
        let unavailable = |error| sessions_unavailable(request_id, &error);
        let is_modern = has_modern_header(&head.headers) || request.is_some_and(claims_modern);
        let session = match head.headers.get(headers::SESSION_ID).map(|id| id.to_str()) {
            Some(Ok(id)) if !is_modern => {
                self.sessions.find(id, principal).await.map_err(unavailable)?
            }
            _ => None,
        };
        let destination = match (&head.method, &session) {
            (&Method::GET, Some(session)) => Some(session_home(principal, session, false)),
            (&Method::DELETE, Some(_)) => Some(Destination::All),
            _ if is_modern || session.is_some() => messages.iter().find_map(|message| {
                self.destination_of(message, &head.headers, requester, session.as_ref())
            }),
            _ => None,
        };
        let Some(destination) = destination else { return Ok(Placement::Here) };

        let intended = intended_replica(&head.headers, self.service.store.seal(), principal);
        if intended.is_some_and(|intended| intended != &*replicas.id) {
            return Err(http_error(StatusCode::MISDIRECTED_REQUEST, "This is another replica"));
        }
        let was_forwarded = intended.is_some();
        let forwarded = ForwardedRequest { head: head.clone(), body, principal: principal.clone() };
        let outcome = self.forward(destination, replicas, forwarded, was_forwarded).await;
        match outcome.map_err(unavailable)? {
            None => Ok(Placement::Here),
            Some(ForwardOutcome::Answered(response)) => {
                let is_endless = head.method == Method::GET
                    || request
                        .is_some_and(|request| matches!(request.kind, RequestKind::Listen(_)));
                let until = is_endless.then(|| self.service.draining.child_token());
                Ok(Placement::Forwarded(Box::new(relay(response, until))))
            }
            Some(ForwardOutcome::Gone) => Ok(Placement::ReplicaGone),
            Some(ForwardOutcome::Unreachable) => {
                Err(Malformed::new(request_id, rpc::INTERNAL_ERROR, UNREACHABLE).into())
            }
            Some(ForwardOutcome::Broken) => Err(HttpError {
                status: StatusCode::BAD_GATEWAY,
                body: Malformed::new(request_id, rpc::GATEWAY_ERROR, NO_ANSWER),
            }),
        }
    }

    /// A whole batch goes to the destination of the first of its messages that has one.
    pub(super) async fn place_batch(
        &self,
        replicas: &Replicas,
        head: &Parts,
        body: &Bytes,
        requester: &Requester,
        batch: &[&str],
    ) -> Result<Placement, HttpError> {
        let mut messages = Vec::new();
        for text in batch.iter().take(MAX_BATCH) {
            let Ok(message) = Incoming::parse(text) else { continue };
            if may_be_broadcast(&message) {
                // It is sent alone, or each replica would run the calls beside it.
                self.place(replicas, head, text.to_string().into(), requester, &[message]).await?;
            } else {
                messages.push(message);
            }
        }
        self.place(replicas, head, body.clone(), requester, &messages).await
    }

    /// `None` if any replica can serve the message.
    fn destination_of(
        &self,
        message: &Incoming,
        request_headers: &HeaderMap,
        Requester { principal, endpoint }: &Requester,
        session: Option<&Session>,
    ) -> Option<Destination> {
        let request = match message {
            Incoming::Request(request) => request,
            Incoming::Cancelled(id) => {
                return (!self.service.is_running(session?.id, id)).then_some(Destination::All);
            }
            Incoming::Answer(id, _) => return replica_named_in(id),
            Incoming::Ignored => return None,
        };
        let engine = &self.service.engine;
        let home = |params, needs_child| match session {
            Some(session) => session_home(&principal.name, session, needs_child),
            None => run_home(&principal.name, request_headers, params, needs_child),
        };
        match &request.kind {
            RequestKind::SetLogLevel(Some(_)) if session.is_some() => Some(Destination::All),
            RequestKind::Subscribe(_) | RequestKind::Unsubscribe(_) if session.is_some() => {
                Some(home(None, false))
            }
            RequestKind::Listen(filter)
                if !filter.uris.is_empty() && engine.has_children_of_sessions() =>
            {
                Some(home(None, false))
            }
            RequestKind::Call(params) => {
                let Ok(params) = &**params else { return None };
                if let Some(handle) = &params.state
                    && params.resumes()
                {
                    return replica_named_in(handle.strip_prefix(HANDLE_PREFIX)?);
                }
                match engine.affinity(&principal.name, endpoint, params)? {
                    Affinity::Replica(id) => Some(Destination::Replica(id)),
                    Affinity::Session => Some(home(Some(params), true)),
                }
            }
            _ => None,
        }
    }

    /// `None` if this replica is to serve the request.
    async fn forward(
        &self,
        destination: Destination,
        replicas: &Replicas,
        request: ForwardedRequest,
        was_forwarded: bool,
    ) -> Result<Option<ForwardOutcome>, StoreError> {
        let service = &self.service;
        match destination {
            Destination::Replica(_) | Destination::All if was_forwarded => Ok(None),
            Destination::Replica(id) if id == *replicas.id => Ok(None),
            Destination::Replica(id) => match replicas.find(id).await? {
                Some(owner) => Ok(Some(request.send(Arc::clone(service), owner).await)),
                None => Ok(Some(ForwardOutcome::Gone)),
            },
            Destination::Home { subject, needs_child } => {
                let mut gone = None;
                for _ in 0..HOME_ATTEMPTS {
                    let owner = match replicas.home(subject.clone(), needs_child, gone).await? {
                        SessionHost::At(owner) if !was_forwarded => owner,
                        SessionHost::At(_) | SessionHost::Here => return Ok(None),
                        SessionHost::Lost => break,
                    };
                    match request.clone().send(Arc::clone(service), owner.clone()).await {
                        ForwardOutcome::Gone => gone = Some(owner.id),
                        outcome => return Ok(Some(outcome)),
                    }
                }
                Ok(Some(ForwardOutcome::Gone))
            }
            Destination::All => {
                let mut sending = JoinSet::new();
                for other in replicas.others().await? {
                    sending.spawn(request.clone().send(Arc::clone(service), other));
                }
                let _ = tokio::time::timeout(BROADCAST_TIMEOUT, sending.join_all()).await;
                Ok(None)
            }
        }
    }
}

/// Reads the replica's suffix off a parked call's handle, or off a question's id in JSON quotes.
fn replica_named_in(id: &str) -> Option<Destination> {
    let (_, replica) = id.rsplit_once('.')?;
    Some(Destination::Replica(replica.trim_end_matches('"').into()))
}

fn session_home(principal: &str, session: &Session, needs_child: bool) -> Destination {
    let subject = sha256(format!("{principal}\n{}", session.id).as_bytes());
    Destination::Home { subject, needs_child }
}

/// A modern request has no session, so its home is that of the run that it names, if any.
fn run_home(
    principal: &str,
    request_headers: &HeaderMap,
    params: Option<&CallParams>,
    needs_child: bool,
) -> Destination {
    let run = match request_headers.get(headers::RUN) {
        Some(run) if !run.is_empty() => String::from_utf8_lossy(run.as_bytes()),
        _ => params.and_then(|params| params.run.as_deref()).unwrap_or_default().into(),
    };
    let subject = sha256(format!("{principal}\nrun {run}").as_bytes());
    Destination::Home { subject, needs_child }
}

fn may_be_broadcast(message: &Incoming) -> bool {
    match message {
        Incoming::Cancelled(_) => true,
        Incoming::Request(request) => matches!(request.kind, RequestKind::SetLogLevel(_)),
        Incoming::Answer(..) | Incoming::Ignored => false,
    }
}

/// Marks a call whose state has gone with its replica. The engine then refuses and records it like
/// any other bad call.
pub fn mark_replica_gone(message: &mut Incoming) {
    if let Incoming::Request(request) = message
        && let RequestKind::Call(call) = &mut request.kind
        && let Ok(params) = &mut **call
    {
        **call = Err(Box::new(BadCall {
            params: std::mem::take(params),
            defect: CallParamsError::ReplicaGone,
        }));
    }
}
