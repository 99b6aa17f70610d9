//! Answers MCP requests of either era, whatever transport they came by.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_catalog::Endpoint;
use toolgate_config::Limits;
use toolgate_core::Identity;
use toolgate_engine::Engine;
use toolgate_store::Store;
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::request::{Incoming, Kind, Request};
use toolgate_wire::rpc::{self, Malformed, RpcError};
use toolgate_wire::trace::Hop;
use toolgate_wire::{Era, Method};
use ulid::Ulid;

use crate::handshake::{discovered, initialized, method_not_found};
use crate::outgoing::{Outbound, Outlet};
use crate::parked::ParkedCalls;
use crate::questions::Questions;
use crate::session::Session;
use crate::subscriptions::Wishes;

pub const MAX_BATCH: usize = 100;
/// How long aborted calls get to write their entries and replies. It outlasts the ledger's own
/// wait for a locked database.
const LAST_REPLIES: Duration = Duration::from_secs(6);

/// Who is served, and at which endpoint: all that a view depends on.
#[derive(Debug, Clone)]
pub struct Audience {
    pub principal: Identity,
    pub endpoint: Endpoint,
}

/// A request's sender, as far as its front could tell.
#[derive(Debug, Clone)]
pub struct Peer {
    pub audience: Audience,
    /// `None` for a modern request.
    pub session: Option<Session>,
    /// The session or stdio process: the default run, and the scope of request ids.
    pub scope: Option<Ulid>,
    pub named_run: Option<String>,
    pub hop: Hop,
    /// Its body's share of the memory for large ones.
    pub room: Option<Arc<OwnedSemaphorePermit>>,
}

impl Peer {
    pub(crate) fn era(&self) -> Era {
        if self.session.is_some() { Era::Legacy } else { Era::Modern }
    }
}

pub struct Service {
    pub(crate) engine: Arc<Engine>,
    pub(crate) store: Store,
    /// As they were at the start.
    pub(crate) limits: Limits,
    /// Once cancelled, the fronts take nothing new and long-lived streams end.
    pub(crate) draining: CancellationToken,
    /// Requests, and the connections that have yet to deliver their replies.
    pub(crate) tasks: TaskTracker,
    requests: Arc<Semaphore>,
    /// The running requests that `notifications/cancelled` can name.
    cancellable: Mutex<HashMap<(Ulid, String), CancellationToken>>,
    pub(crate) questions: Questions,
    pub(crate) parked: ParkedCalls,
    pub(crate) wishes: Wishes,
    /// `.REPLICA`, or nothing. It ends the ids of what only this process holds.
    pub(crate) postmark: Arc<str>,
}

/// What a request holds until it is answered.
struct Task {
    service: Arc<Service>,
    key: Option<(Ulid, String)>,
    token: CancellationToken,
    outlet: Outlet,
    _permit: OwnedSemaphorePermit,
}

impl Task {
    async fn finish(self, response: Option<Outbound>) {
        if let Some(key) = &self.key {
            self.service.cancellable.lock().remove(key);
        }
        if let Some(response) = response.filter(|_| !self.token.is_cancelled()) {
            let _ = self.outlet.send(response).await;
        }
    }
}

impl Service {
    pub fn new(engine: Arc<Engine>, store: Store) -> Arc<Self> {
        let (draining, tasks, cancellable, parked) = Default::default();
        let postmark: Arc<str> =
            store.replicas().map(|replicas| format!(".{}", replicas.id)).unwrap_or_default().into();
        let limits = engine.snapshot().config.gateway.limits;
        let requests = Arc::new(Semaphore::new(limits.requests));
        Arc::new(Self {
            limits,
            engine,
            store,
            draining,
            tasks,
            requests,
            cancellable,
            questions: Questions::new(Arc::clone(&postmark)),
            postmark,
            parked,
            wishes: Wishes::new(),
        })
    }

    /// Lets running calls finish until `cut_short` resolves, and then ends the rest.
    pub async fn drain(&self, cut_short: impl Future<Output = ()>) {
        self.draining.cancel();
        self.engine.stop_holding();
        self.tasks.close();
        tokio::select! {
            () = self.tasks.wait() => return,
            () = cut_short => {}
        }
        tracing::warn!("ending the calls that are still running");
        self.engine.abort_calls();
        let _ = timeout(LAST_REPLIES, self.tasks.wait()).await;
    }

    /// Answers `request` in a task of its own, so that a client's going away cannot stop a call
    /// between its sending and its record. Returns the token that cancels it.
    pub(crate) fn spawn(
        self: &Arc<Self>,
        request: Box<Request>,
        peer: Peer,
        outlet: Outlet,
    ) -> Result<CancellationToken, Malformed> {
        let cancel = CancellationToken::new();
        let permit = Arc::clone(&self.requests).try_acquire_owned().map_err(|_| {
            let why = format!(
                "The gateway is at its limit of {} running requests. Try again shortly",
                self.limits.requests
            );
            Malformed::new(&request.id, rpc::INTERNAL_ERROR, why)
        })?;
        let key = peer.scope.map(|scope| (scope, request.id.clone()));
        if let Some(key) = &key {
            self.cancellable.lock().insert(key.clone(), cancel.clone());
        }
        let task =
            Task { service: Arc::clone(self), key, token: cancel.clone(), outlet, _permit: permit };
        if matches!(request.kind, Kind::Listen(_)) && peer.session.is_none() {
            // There can be thousands that last, so they do without the room that a call takes.
            let (service, outlet) = (Arc::clone(self), task.outlet.clone());
            let opening = Box::pin(async move {
                let Request { id, stated, kind: Kind::Listen(filter), .. } = *request else {
                    return None;
                };
                Some(service.listen(id, &peer, stated.abilities, filter, &outlet).await)
            });
            self.tasks.spawn(async move {
                let listening = async move {
                    let lasting = opening.await?;
                    Some(Outbound::Response(lasting.await))
                };
                let response = task.token.run_until_cancelled(listening).await.flatten();
                task.finish(response).await;
            });
        } else {
            // Boxed at once, as the runtime would copy it several times on its way to the heap.
            self.tasks.spawn(Box::pin(async move {
                let response = task.service.answer(request, peer, &task.outlet, &task.token).await;
                task.finish(response).await;
            }));
        }
        Ok(cancel)
    }

    /// The responses to a batch (2025-03-26) as one array. `start` is handed each message and the
    /// outlet for its answer.
    pub(crate) fn spawn_batch(
        &self,
        messages: &[&str],
        outlet: Outlet,
        mut start: impl FnMut(&str, Outlet) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        if !(1..=MAX_BATCH).contains(&messages.len()) {
            let why = format!("A batch must hold 1 to {MAX_BATCH} messages");
            return Err(Malformed::new(rpc::NO_ID, rpc::INVALID_REQUEST, why));
        }
        let (parts, mut gathered) = mpsc::channel(MAX_BATCH);
        let refusals = messages.iter().filter_map(|message| start(message, parts.clone()).err());
        let mut responses: Vec<_> = refusals.map(|refusal| refusal.response()).collect();
        self.tasks.spawn(async move {
            while let Some(message) = gathered.recv().await {
                match message {
                    Outbound::Response(response) | Outbound::Rejection(response) => {
                        responses.push(response)
                    }
                    notification => drop(outlet.try_send(notification)),
                }
            }
            if !responses.is_empty() {
                let _ = outlet.send(Outbound::Response(format!("[{}]", responses.join(",")))).await;
            }
        });
        Ok(())
    }

    pub(crate) fn is_running(&self, scope: Ulid, request_id: &str) -> bool {
        self.cancellable.lock().contains_key(&(scope, request_id.into()))
    }

    /// Acts on a message of a session or a stdio process.
    pub(crate) fn receive(
        self: &Arc<Self>,
        incoming: Incoming,
        peer: Peer,
        outlet: Outlet,
    ) -> Result<(), Malformed> {
        match (incoming, peer.scope) {
            (Incoming::Request(request), _) => drop(self.spawn(request, peer, outlet)?),
            (Incoming::Cancelled(id), Some(scope)) => {
                self.cancellable.lock().get(&(scope, id)).inspect(|token| token.cancel());
            }
            (Incoming::Answer(id, answer), Some(scope)) => self.questions.answer(scope, id, answer),
            _ => {}
        }
        Ok(())
    }

    async fn answer(
        self: &Arc<Self>,
        request: Box<Request>,
        mut peer: Peer,
        outlet: &Outlet,
        cancel: &CancellationToken,
    ) -> Option<Outbound> {
        let Request { id, method, stated, kind } = *request;
        let invalid = |why| Err(RpcError::new(rpc::INVALID_PARAMS, why));
        let result = match (kind, &peer.session) {
            (Kind::Call(params), session)
                if session.is_none()
                    || !Method::parse(&method).is_some_and(Method::is_of_a_task) =>
            {
                peer.hop.request_id.clone_from(&id);
                let _room = peer.room.take();
                self.call(self.course(*params, peer, stated, outlet, cancel), cancel).await?
            }
            (Kind::List { what, has_cursor: false }, _) => {
                Box::pin(self.list(what, &peer.audience, peer.era())).await
            }
            (Kind::List { has_cursor: true, .. }, _) => {
                invalid("Unknown cursor: the list has one page")
            }
            (Kind::Initialize { .. }, Some(session)) => {
                Ok(self.introduce(&peer.audience, initialized(session.version)).await)
            }
            (Kind::Ping, Some(_)) => Ok("{}".into()),
            (Kind::SetLogLevel(None), Some(_)) => invalid(
                "`level` must be one of debug, info, notice, warning, error, critical, alert and emergency",
            ),
            (Kind::SetLogLevel(Some(level)), Some(session)) => {
                self.wishes.set_log_level(session.id, level);
                Ok("{}".into())
            }
            (Kind::Subscribe(uri), Some(session)) => {
                Box::pin(self.subscribe(session, &peer, uri)).await
            }
            (Kind::Unsubscribe(uri), Some(session)) => {
                self.wishes.unsubscribe(session.id, &uri);
                Ok("{}".into())
            }
            (Kind::Discover, None) => Ok(self.introduce(&peer.audience, discovered()).await),
            _ => Err(method_not_found(&method)),
        };
        Some(match result {
            Ok(result) => Outbound::Response(rpc::response(&id, &result)),
            Err(error) if error.code == rpc::MISSING_CAPABILITY => {
                Outbound::Rejection(rpc::error_response(&id, &error))
            }
            Err(error) => Outbound::Response(rpc::error_response(&id, &error)),
        })
    }

    async fn introduce(
        &self,
        Audience { principal, endpoint }: &Audience,
        mut result: ObjectWriter,
    ) -> String {
        if let Some(instructions) = Box::pin(self.engine.instructions(principal, endpoint)).await {
            result.string("instructions", &instructions);
        }
        result.finish()
    }
}
