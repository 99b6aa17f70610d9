//! Among replicas: finds the one that holds what a request needs. Most requests need nothing.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{Method, StatusCode};
use tokio::task::JoinSet;
use toolgate_engine::Affinity;
use toolgate_store::{Replicas, SessionHost};
use toolgate_wire::call::{BadCall, CallParams, Defect};
use toolgate_wire::headers;
use toolgate_wire::request::{Incoming, Kind, Request};
use toolgate_wire::rpc::{self, Malformed};

use super::McpHandler;
use super::endpoint::{has_modern_header, no_store};
use super::forward::{Delivery, Parcel, addressee, relay};
use super::reply::{Refusal, Response, refusal};
use crate::Audience;
use crate::handshake::claims_modern;
use crate::parked::HANDLE;
use crate::session::Session;

/// For all the others to take in what each must know.
const BROADCAST_PATIENCE: Duration = Duration::from_secs(2);

enum Need {
    /// A parked call, an open question or a child's task.
    Replica(String),
    /// A session's stream and subscriptions, or its children.
    Home { subject: String, needs_child: bool },
    /// A cancellation, a log level or the end of a session. This replica acts on it too.
    All,
}

pub enum Placement {
    Here,
    /// Here, as what it needed has gone with its replica.
    Gone,
    Answered(Response),
}

impl McpHandler {
    /// `messages` are those of its body.
    pub(super) async fn place(
        &self,
        replicas: &Replicas,
        head: &Parts,
        body: Bytes,
        audience: &Audience,
        messages: &[Incoming],
    ) -> Result<Placement, Refusal> {
        let request = messages.iter().find_map(|message| {
            if let Incoming::Request(request) = message { Some(&**request) } else { None }
        });
        let is_modern = has_modern_header(&head.headers) || request.is_some_and(claims_modern);
        let id = request.map_or(rpc::NO_ID, |request| &request.id);
        let session = match head
            .headers
            .get(headers::SESSION_ID)
            .and_then(|id| id.to_str().ok())
            .filter(|_| !is_modern)
        {
            Some(sealed) => self
                .sessions
                .find(sealed, &audience.principal.name)
                .await
                .map_err(|error| no_store(id, &error))?,
            None => None,
        };
        let need = match (&head.method, &session) {
            (&Method::GET, Some(session)) => Some(home(audience, &session.id.to_string(), false)),
            (&Method::DELETE, Some(_)) => Some(Need::All),
            _ if is_modern || session.is_some() => messages
                .iter()
                .find_map(|message| self.need_of(message, head, audience, session.as_ref())),
            _ => None,
        };
        let Some(need) = need else { return Ok(Placement::Here) };
        let parcel =
            Parcel { head: head.clone(), body, principal: audience.principal.name.clone() };
        let is_endless = head.method == Method::GET
            || request.is_some_and(|request| matches!(request.kind, Kind::Listen(_)));
        match self.meet(need, replicas, parcel, id).await? {
            Some(Delivery::Answered(response)) => Ok(Placement::Answered(relay(
                response,
                is_endless.then(|| self.service.draining.child_token()),
            ))),
            Some(Delivery::Gone) => Ok(Placement::Gone),
            Some(Delivery::Unreachable) => {
                let why = "The gateway replica that holds the state for this request cannot be reached. Nothing was sent. Try again shortly";
                Err(Malformed::new(id, rpc::INTERNAL_ERROR, why).into())
            }
            Some(Delivery::Broken) => {
                let why = "The gateway replica that took this request gave no answer. It may or may not have taken effect";
                Err(Refusal(StatusCode::BAD_GATEWAY, Malformed::new(id, rpc::GATEWAY_ERROR, why)))
            }
            None => Ok(Placement::Here),
        }
    }

    fn need_of(
        &self,
        message: &Incoming,
        head: &Parts,
        audience: &Audience,
        session: Option<&Session>,
    ) -> Option<Need> {
        let own_home = |params: Option<&CallParams>, needs_child| {
            let named = head
                .headers
                .get(headers::RUN)
                .map(|run| String::from_utf8_lossy(run.as_bytes()))
                .filter(|run| !run.is_empty());
            let run = named
                .as_deref()
                .or(params.and_then(|params| params.run.as_deref()))
                .unwrap_or_default();
            home(
                audience,
                &session.map_or_else(|| format!("run {run}"), |session| session.id.to_string()),
                needs_child,
            )
        };
        let postmarked =
            |id: &str| Some(Need::Replica(id.rsplit_once('.')?.1.trim_end_matches('"').into()));
        let Request { kind, .. } = match message {
            Incoming::Request(request) => &**request,
            Incoming::Cancelled(id) => {
                return (!self.service.is_running(session?.id, id)).then_some(Need::All);
            }
            Incoming::Answer(id, _) => return postmarked(id),
            Incoming::Ignored => return None,
        };
        match kind {
            Kind::SetLogLevel(Some(_)) => session.map(|_| Need::All),
            Kind::Subscribe(_) | Kind::Unsubscribe(_) => session.map(|_| own_home(None, false)),
            Kind::Listen(filter)
                if !filter.uris.is_empty() && self.service.engine.has_children_of_sessions() =>
            {
                Some(own_home(None, false))
            }
            Kind::Call(params) => match params.as_ref().as_ref().ok()? {
                params @ CallParams { state: Some(state), .. } if params.resumes() => {
                    postmarked(state.strip_prefix(HANDLE)?)
                }
                params => Some(
                    match self.service.engine.affinity(
                        &audience.principal.name,
                        &audience.endpoint,
                        params,
                    )? {
                        Affinity::Replica(id) => Need::Replica(id),
                        Affinity::Session => own_home(Some(params), true),
                    },
                ),
            },
            _ => None,
        }
    }

    /// `None` if it is for this replica.
    async fn meet(
        &self,
        need: Need,
        replicas: &Replicas,
        parcel: Parcel,
        id: &str,
    ) -> Result<Option<Delivery>, Refusal> {
        let service = &self.service;
        let unavailable = |error| no_store(id, &error);
        let is_forwarded =
            match addressee(&parcel.head.headers, service.store.seal(), &parcel.principal) {
                Some(addressee) if addressee != &*replicas.id => {
                    return Err(refusal(
                        StatusCode::MISDIRECTED_REQUEST,
                        "This is another replica",
                    ));
                }
                addressee => addressee.is_some(),
            };
        match need {
            Need::Replica(owner) if is_forwarded || owner == *replicas.id => {}
            Need::Replica(owner) => {
                return Ok(Some(match replicas.find(owner).await.map_err(unavailable)? {
                    Some(owner) => parcel.send(Arc::clone(service), owner).await,
                    None => Delivery::Gone,
                }));
            }
            Need::Home { subject, needs_child } => {
                let mut unreachable = None;
                // Another replica may take over at the same moment, and then be the one to ask.
                for _ in 0..3 {
                    match replicas
                        .home(subject.clone(), needs_child, unreachable.take())
                        .await
                        .map_err(unavailable)?
                    {
                        SessionHost::At(owner) if !is_forwarded => {
                            match parcel.clone().send(Arc::clone(service), owner.clone()).await {
                                Delivery::Gone => unreachable = Some(owner.id),
                                delivery => return Ok(Some(delivery)),
                            }
                        }
                        SessionHost::Lost => break,
                        _ => return Ok(None),
                    }
                }
                return Ok(Some(Delivery::Gone));
            }
            Need::All if is_forwarded => {}
            Need::All => {
                let others = replicas.others().await.map_err(unavailable)?.into_iter();
                let sending = JoinSet::from_iter(
                    others.map(|other| parcel.clone().send(Arc::clone(service), other)),
                );
                let _ = tokio::time::timeout(BROADCAST_PATIENCE, sending.join_all()).await;
            }
        }
        Ok(None)
    }
}

fn home(audience: &Audience, scope: &str, needs_child: bool) -> Need {
    Need::Home {
        subject: toolgate_wire::digest::sha256(
            format!("{}\n{scope}", audience.principal.name).as_bytes(),
        ),
        needs_child,
    }
}

/// Whether it may be sent to every replica.
pub fn is_for_all(message: &Incoming) -> bool {
    matches!(message, Incoming::Cancelled(_))
        || matches!(message, Incoming::Request(request) if matches!(request.kind, Kind::SetLogLevel(_)))
}

/// A call is then refused and recorded like any other.
pub fn bereave(message: &mut Incoming) {
    if let Incoming::Request(request) = message
        && let Kind::Call(call) = &mut request.kind
        && let Ok(params) = &mut **call
    {
        **call =
            Err(Box::new(BadCall { params: std::mem::take(params), defect: Defect::ReplicaGone }));
    }
}
