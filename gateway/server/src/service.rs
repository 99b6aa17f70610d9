//! Answers MCP requests of either era, whatever transport they came by.
//!
//! Each request is a [`RequestTask`], and holds one of a limited number of permits. Its messages go
//! back through a channel that its transport reads. A transport can drop both at any time, and a
//! call that has been sent upstream is still recorded.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_catalog::Endpoint;
use toolgate_config::Limits;
use toolgate_core::memory::Claim;
use toolgate_core::{Holder, Identity, Pool, Share};
use toolgate_engine::Engine;
use toolgate_store::Store;
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::request::{Incoming, Request, RequestKind};
use toolgate_wire::rpc::{self, Malformed, RpcError};
use toolgate_wire::trace::Hop;
use toolgate_wire::{Era, Method};
use ulid::Ulid;

use crate::batch::answer_batch;
use crate::handshake::{discover_result, initialize_result, method_not_found};
use crate::http::body::BodyReservation;
use crate::outgoing::{ClientSender, MessageKind, OutgoingMessage};
use crate::parked::ParkedCalls;
use crate::questions::OpenQuestions;
use crate::request_task::RequestTask;
use crate::session::Session;
use crate::subscriptions::SessionStates;

pub const MAX_BATCH: usize = 100;
/// How long aborted calls get to write their entries and replies. It outlasts the ledger's own
/// wait for a locked database.
const LAST_REPLIES_TIMEOUT: Duration = Duration::from_secs(6);
const BAD_LOG_LEVEL: &str =
    "`level` must be one of debug, info, notice, warning, error, critical, alert and emergency";

/// Who is served, and at which endpoint: all that a view depends on.
#[derive(Debug, Clone)]
pub struct Requester {
    pub principal: Identity,
    pub endpoint: Endpoint,
}

/// What a transport knows about a request, beside the request itself.
#[derive(Debug, Clone)]
pub struct RequestContext {
    pub requester: Requester,
    /// `None` for a modern request.
    pub session: Option<Session>,
    /// The session or stdio process, which is the scope of request ids.
    pub scope: Option<Ulid>,
    /// The run of calls that name none. Without it, that is the `scope`.
    pub default_run: Option<Arc<str>>,
    pub named_run: Option<String>,
    pub hop: Hop,
    /// The request's share of `limits.bodies`.
    pub body_reservation: Option<BodyReservation>,
    pub memory: Claim,
    pub request_bytes: usize,
}

impl RequestContext {
    pub(crate) fn era(&self) -> Era {
        if self.session.is_some() { Era::Legacy } else { Era::Modern }
    }
}

pub struct Service {
    pub(crate) engine: Arc<Engine>,
    pub(crate) store: Store,
    /// The limits that were configured at the start. A reload does not change these.
    pub(crate) limits: Limits,
    /// Once cancelled, the fronts take nothing new and long-lived streams end.
    pub(crate) draining: CancellationToken,
    /// Requests, and the connections that have yet to deliver their replies.
    pub(crate) tasks: TaskTracker,
    request_permits: Pool,
    /// The running requests that `notifications/cancelled` can name, by scope and request id.
    cancellable: Mutex<HashMap<(Ulid, String), CancellationToken>>,
    pub(crate) questions: OpenQuestions,
    pub(crate) parked: ParkedCalls,
    pub(crate) session_states: SessionStates,
    /// `.REPLICA_ID` among replicas, and otherwise empty. It ends the ids of parked calls and open
    /// questions, so that any replica can tell which one holds them.
    pub(crate) replica_suffix: Arc<str>,
}

/// What a request holds until it is answered.
struct RunningRequest {
    service: Arc<Service>,
    cancel_key: Option<(Ulid, String)>,
    cancel: CancellationToken,
    to_client: ClientSender,
    _permit: Share,
}

impl RunningRequest {
    async fn finish(self, response: Option<OutgoingMessage>) {
        if let Some(key) = &self.cancel_key {
            self.service.cancellable.lock().remove(key);
        }
        if let Some(response) = response
            && !self.cancel.is_cancelled()
        {
            let _ = self.to_client.send(response).await;
        }
    }
}

impl Service {
    pub fn new(engine: Arc<Engine>, store: Store) -> Arc<Self> {
        let replica_suffix: Arc<str> =
            store.replicas().map(|replicas| format!(".{}", replicas.id)).unwrap_or_default().into();
        let limits = engine.snapshot().config.gateway.limits;
        let request_permits = Pool::new(limits.requests);
        Arc::new(Self {
            limits,
            engine,
            store,
            draining: CancellationToken::new(),
            tasks: TaskTracker::new(),
            request_permits,
            cancellable: Mutex::default(),
            questions: OpenQuestions::new(Arc::clone(&replica_suffix)),
            replica_suffix,
            parked: ParkedCalls::new(),
            session_states: SessionStates::new(),
        })
    }

    /// Lets running calls finish until `deadline` resolves, and then ends the rest.
    pub async fn drain(&self, deadline: impl Future<Output = ()>) {
        self.draining.cancel();
        self.engine.stop_holding();
        self.tasks.close();
        tokio::select! {
            () = self.tasks.wait() => return,
            () = deadline => {}
        }
        tracing::warn!("ending the calls that are still running");
        self.engine.abort_calls();
        let _ = timeout(LAST_REPLIES_TIMEOUT, self.tasks.wait()).await;
    }

    /// The task that answers `request`.
    pub(crate) fn start(
        self: &Arc<Self>,
        request: Box<Request>,
        context: RequestContext,
        to_client: ClientSender,
    ) -> Result<RequestTask, Malformed> {
        let cancel = CancellationToken::new();
        let permit =
            self.request_permits.try_take(context.memory.holder(), 1).ok_or_else(|| {
                let why = format!(
                    "The gateway is at its limit of {} running requests, or the caller at its \
                 share of them. Try again shortly",
                    self.limits.requests
                );
                Malformed::new(&request.id, rpc::INTERNAL_ERROR, why)
            })?;
        let cancel_key = context.scope.map(|scope| (scope, request.id.clone()));
        if let Some(key) = &cancel_key {
            self.cancellable.lock().insert(key.clone(), cancel.clone());
        }
        let running = RunningRequest {
            service: Arc::clone(self),
            cancel_key,
            cancel: cancel.clone(),
            to_client,
            _permit: permit,
        };
        let work: Pin<Box<dyn Future<Output = ()> + Send>> =
            if matches!(request.kind, RequestKind::Listen(_)) && context.session.is_none() {
                Box::pin(self.listening(request, context, running))
            } else {
                Box::pin(async move {
                    let RunningRequest { service, to_client, cancel, .. } = &running;
                    let response = service.answer(request, context, to_client, cancel).await;
                    running.finish(response).await;
                })
            };
        Ok(RequestTask::new(work, cancel, self.tasks.clone()))
    }

    /// Thousands of `subscriptions/listen` can be open at once. So their tasks do without the large
    /// future of [`answer`](Self::answer), and free the one that opens them when that is done.
    fn listening(
        self: &Arc<Self>,
        request: Box<Request>,
        context: RequestContext,
        running: RunningRequest,
    ) -> impl Future<Output = ()> + use<> {
        let service = Arc::clone(self);
        let to_client = running.to_client.clone();
        let opening = Box::pin(async move {
            let Request { id, stated, kind: RequestKind::Listen(filter), .. } = *request else {
                return None;
            };
            Some(service.listen(id, &context, stated.abilities, filter, &to_client).await)
        });
        async move {
            let listening = async move {
                let subscription = opening.await?;
                Some(OutgoingMessage::response(subscription.await))
            };
            let response = running.cancel.run_until_cancelled(listening).await.flatten();
            running.finish(response).await;
        }
    }

    /// Sends the responses to a batch (2025-03-26) as one array. `start` is handed each message,
    /// and the sender for its response.
    pub(crate) fn spawn_batch(
        &self,
        messages: &[&str],
        holder: Holder,
        to_client: ClientSender,
        mut start: impl FnMut(&str, ClientSender) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        if !(1..=MAX_BATCH).contains(&messages.len()) {
            let why = format!("A batch must hold 1 to {MAX_BATCH} messages");
            return Err(Malformed::new(rpc::NO_ID, rpc::INVALID_REQUEST, why));
        }
        let (parts, gathered) = mpsc::channel(MAX_BATCH);
        let rejected = messages.iter().filter_map(|message| start(message, parts.clone()).err());
        let responses = rejected.map(|malformed| malformed.response()).collect();
        self.tasks.spawn(answer_batch(responses, gathered, holder, to_client));
        Ok(())
    }

    pub(crate) fn is_running(&self, scope: Ulid, request_id: &str) -> bool {
        self.cancellable.lock().contains_key(&(scope, request_id.into()))
    }

    /// Acts on a message of a session or a stdio process.
    pub(crate) fn receive(
        self: &Arc<Self>,
        incoming: Incoming,
        context: RequestContext,
        to_client: ClientSender,
    ) -> Result<(), Malformed> {
        match (incoming, context.scope) {
            (Incoming::Request(request), _) => self.start(request, context, to_client)?.spawn(),
            (Incoming::Cancelled(id), Some(scope)) => {
                if let Some(cancel) = self.cancellable.lock().get(&(scope, id)) {
                    cancel.cancel();
                }
            }
            (Incoming::Answer(id, answer), Some(scope)) => self.questions.answer(scope, id, answer),
            _ => {}
        }
        Ok(())
    }

    async fn answer(
        self: &Arc<Self>,
        request: Box<Request>,
        mut context: RequestContext,
        to_client: &ClientSender,
        cancel: &CancellationToken,
    ) -> Option<OutgoingMessage> {
        let Request { id, method, stated, kind } = *request;
        let invalid = |why| Err(RpcError::new(rpc::INVALID_PARAMS, why));
        let memory = context.memory.clone();
        if matches!(kind, RequestKind::Call(_))
            && let Err(why) = memory.hold_request(context.request_bytes).await
        {
            let refusal = Malformed::new(&id, rpc::INTERNAL_ERROR, why.to_string()).response();
            return Some(OutgoingMessage::last(MessageKind::Overload, refusal, memory));
        }
        let result = match (kind, &context.session) {
            // The methods of tasks are served only in the modern era.
            (RequestKind::Call(params), session)
                if session.is_none()
                    || !Method::parse(&method).is_some_and(Method::is_task_method) =>
            {
                context.hop.request_id.clone_from(&id);
                let _reservation = context.body_reservation.take();
                let call = self.prepare_call(*params, context, stated, to_client, cancel);
                self.run_call(call, cancel).await?
            }
            (RequestKind::List { what, has_cursor: false }, _) => {
                Box::pin(self.list(what, &context.requester, context.era(), &memory)).await
            }
            (RequestKind::List { has_cursor: true, .. }, _) => {
                invalid("Unknown cursor: the list has one page")
            }
            (RequestKind::Initialize { .. }, Some(session)) => {
                let result = initialize_result(session.version);
                Ok(self.with_instructions(&context.requester, result).await)
            }
            (RequestKind::Ping, Some(_)) => Ok("{}".into()),
            (RequestKind::SetLogLevel(None), Some(_)) => invalid(BAD_LOG_LEVEL),
            (RequestKind::SetLogLevel(Some(level)), Some(session)) => {
                self.session_states.set_log_level(session.id, level);
                Ok("{}".into())
            }
            (RequestKind::Subscribe(uri), Some(session)) => {
                Box::pin(self.subscribe(session, &context, uri)).await
            }
            (RequestKind::Unsubscribe(uri), Some(session)) => {
                self.session_states.unsubscribe(session.id, &uri);
                Ok("{}".into())
            }
            (RequestKind::Discover, None) => {
                Ok(self.with_instructions(&context.requester, discover_result()).await)
            }
            _ => Err(method_not_found(&method)),
        };
        let (kind, text) = match result {
            Ok(result) => (MessageKind::Response, rpc::response(&id, &result)),
            Err(error) if error.code == rpc::MISSING_CAPABILITY => {
                (MessageKind::Rejection, rpc::error_response(&id, &error))
            }
            Err(error) => (MessageKind::Response, rpc::error_response(&id, &error)),
        };
        Some(OutgoingMessage::last(kind, text, memory))
    }

    async fn with_instructions(
        &self,
        Requester { principal, endpoint }: &Requester,
        mut result: ObjectWriter,
    ) -> String {
        if let Some(instructions) = Box::pin(self.engine.instructions(principal, endpoint)).await {
            result.string("instructions", &instructions);
        }
        result.finish()
    }
}
