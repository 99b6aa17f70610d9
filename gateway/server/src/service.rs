//! Answers MCP requests of either era, whatever transport they came by.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_catalog::{Endpoint, View};
use toolgate_engine::{Caller, Engine, Origin, Prompter, Reply};
use toolgate_wire::call::{BadCall, CallParams};
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::request::{Incoming, Kind, Request, Stated};
use toolgate_wire::result::{COMPLETE, RESULT_TYPE};
use toolgate_wire::rpc::{self, Malformed, RpcError};
use toolgate_wire::{Era, Version, meta};
use ulid::Ulid;

use crate::outlet::{self, Outbound, Outlet};
use crate::questions::Questions;
use crate::session::Session;

const CAPABILITIES: &str = r#"{"tools":{"listChanged":true}}"#;
const MAX_REQUESTS: usize = 32_768;
const MAX_BATCH: usize = 100;
/// How long aborted calls get to write their entries and replies. It outlasts the ledger's own
/// wait for a locked database.
const LAST_REPLIES: Duration = Duration::from_secs(6);

/// Who is served, and at which endpoint: all that a view depends on.
#[derive(Debug, Clone)]
pub struct Audience {
    pub principal: String,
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
}

impl Peer {
    fn era(&self) -> Era {
        if self.session.is_some() { Era::Legacy } else { Era::Modern }
    }
}

pub struct Service {
    pub(crate) engine: Arc<Engine>,
    /// Once cancelled, the fronts take nothing new and long-lived streams end.
    pub(crate) draining: CancellationToken,
    /// Requests, and the connections that have yet to deliver their replies.
    pub(crate) tasks: TaskTracker,
    requests: Arc<Semaphore>,
    /// The running requests that `notifications/cancelled` can name.
    cancellable: Mutex<HashMap<(Ulid, String), CancellationToken>>,
    questions: Questions,
}

impl Service {
    pub fn new(engine: Arc<Engine>) -> Arc<Self> {
        let (draining, tasks, cancellable, questions) = Default::default();
        let requests = Arc::new(Semaphore::new(MAX_REQUESTS));
        Arc::new(Self { engine, draining, tasks, requests, cancellable, questions })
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
            let why = format!("The gateway is at its limit of {MAX_REQUESTS} running requests");
            Malformed::new(&request.id, rpc::INTERNAL_ERROR, why)
        })?;
        let key = peer.scope.map(|scope| (scope, request.id.clone()));
        if let Some(key) = &key {
            self.cancellable.lock().insert(key.clone(), cancel.clone());
        }
        let (service, token) = (Arc::clone(self), cancel.clone());
        self.tasks.spawn(async move {
            let response = service.answer(*request, peer, &outlet, &token).await;
            if let Some(key) = key {
                service.cancellable.lock().remove(&key);
            }
            if let Some(response) = response.filter(|_| !token.is_cancelled()) {
                let _ = outlet.send(Outbound::Response(response)).await;
            }
            drop(permit);
        });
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
                    Outbound::Response(response) => responses.push(response),
                    notification => drop(outlet.try_send(notification)),
                }
            }
            if !responses.is_empty() {
                let _ = outlet.send(Outbound::Response(format!("[{}]", responses.join(",")))).await;
            }
        });
        Ok(())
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
        &self,
        request: Request,
        peer: Peer,
        outlet: &Outlet,
        cancel: &CancellationToken,
    ) -> Option<String> {
        let Request { id, method, stated, kind } = request;
        let era = peer.era();
        let result = match (kind, &peer.session) {
            (Kind::CallTool(params), _) => self.call(params, peer, stated, outlet, cancel).await?,
            (Kind::ListTools { has_cursor: false }, _) => self.list(&peer.audience, era).await,
            (Kind::ListTools { has_cursor: true }, _) => {
                Err(RpcError::new(rpc::INVALID_PARAMS, "Unknown cursor: the list has one page"))
            }
            (Kind::Initialize { .. }, Some(session)) => {
                Ok(self.introduce(&peer.audience, initialized(session.version)).await)
            }
            (Kind::Ping | Kind::SetLogLevel, Some(_)) => Ok("{}".into()),
            (Kind::Discover, None) => Ok(self.introduce(&peer.audience, discovered()).await),
            (Kind::Listen { to_tools }, None) => Ok(Box::pin(
                cancel.run_until_cancelled(self.listen(&id, &peer.audience, to_tools, outlet)),
            )
            .await?),
            _ => Err(method_not_found(&method)),
        };
        Some(match result {
            Ok(result) => rpc::response(&id, &result),
            Err(error) => rpc::error_response(&id, &error),
        })
    }

    async fn call(
        &self,
        params: Result<CallParams, Box<BadCall>>,
        peer: Peer,
        stated: Stated,
        outlet: &Outlet,
        cancel: &CancellationToken,
    ) -> Option<Result<String, RpcError>> {
        let prompter = match (&peer.session, peer.scope) {
            (Some(session), Some(scope)) if session.can_elicit => {
                self.questions.prompter(scope, outlet)
            }
            (None, _) if stated.can_elicit => Prompter::ByRetry,
            _ => Prompter::None,
        };
        let caller = Caller {
            era: peer.era(),
            principal: peer.audience.principal,
            endpoint: peer.audience.endpoint,
            client: peer.session.map_or(stated.client, |session| session.client),
            named_run: peer.named_run,
            session_run: peer.scope.map(|scope| scope.to_string()),
        };
        let token = params.as_ref().ok().and_then(|params| params.progress_token.clone());
        let progress = token.map(|token| outlet::progress(outlet, token));
        let request = toolgate_engine::Request {
            caller,
            params,
            origin: Origin::Client,
            cancel: cancel.clone(),
            progress,
            prompter,
        };
        match self.engine.call(request).await.reply {
            Reply::Result(result) => Some(Ok(result)),
            Reply::Error(error) => Some(Err(error)),
            Reply::None => None,
        }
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

    async fn list(
        &self,
        Audience { principal, endpoint }: &Audience,
        era: Era,
    ) -> Result<String, RpcError> {
        self.engine.first_listings().await;
        let view = self.engine.view(principal, endpoint).await;
        let view = view.map_err(|cause| {
            RpcError::new(rpc::INTERNAL_ERROR, format!("Cannot list the tools: {cause}"))
        })?;
        let mut result = ObjectWriter::with_capacity(view.list(era).len() + 96);
        result.raw("tools", view.list(era));
        if era == Era::Modern {
            uncached(&mut result);
        }
        Ok(result.finish())
    }

    /// Runs a modern subscription until the gateway drains, and returns its closing result.
    async fn listen(
        &self,
        id: &str,
        audience: &Audience,
        to_tools: bool,
        outlet: &Outlet,
    ) -> String {
        let mut params = ObjectWriter::default();
        params.raw("_meta", &ObjectWriter::default().raw(meta::SUBSCRIPTION_ID, id).finish());
        let changes =
            self.announce_changes(audience, outlet.clone(), params.clone().finish()).await;
        let agreed = if to_tools { r#"{"toolsListChanged":true}"# } else { "{}" };
        let acknowledged = params.clone().raw("notifications", agreed).finish();
        let acknowledged =
            rpc::notification("notifications/subscriptions/acknowledged", &acknowledged);
        let _ = outlet.send(Outbound::Interim(acknowledged)).await;
        if to_tools {
            changes.await
        } else {
            self.draining.cancelled().await
        }
        params.string(RESULT_TYPE, COMPLETE).finish()
    }

    /// Notes what `audience` can see. The future that it returns tells `outlet` of each change to
    /// that, until it closes or the gateway drains.
    pub(crate) async fn announce_changes(
        &self,
        audience: &Audience,
        outlet: Outlet,
        params: String,
    ) -> impl Future<Output = ()> + use<> {
        let (engine, Audience { principal, endpoint }, draining) =
            (Arc::clone(&self.engine), audience.clone(), self.draining.clone());
        let mut changes = engine.changes();
        let mut seen: Arc<View> = engine.view(&principal, &endpoint).await.unwrap_or_default();
        async move {
            let announce = async {
                while changes.changed().await.is_ok() {
                    let Ok(view) = engine.view(&principal, &endpoint).await else { continue };
                    if view.list(Era::Modern) != seen.list(Era::Modern) {
                        let notification =
                            rpc::notification("notifications/tools/list_changed", &params);
                        let _ = outlet.send(Outbound::Interim(notification)).await;
                    }
                    seen = view;
                }
            };
            tokio::select! {
                () = announce => {}
                () = outlet.closed() => {}
                () = draining.cancelled() => {}
            }
        }
    }
}

/// Whether a request means to be modern, rightly or not.
pub fn claims_modern(request: &Request) -> bool {
    let version = request.stated.version.as_deref();
    matches!(request.kind, Kind::Discover)
        || version.is_some_and(|v| Version::parse_legacy(v).is_none())
}

/// What a request with no session needs, in the order that the specification checks it.
pub fn check_modern(request: &Request) -> Result<(), RpcError> {
    let lacks = |key| {
        let why = format!("A request needs `_meta[\"{key}\"]`, unless it follows `initialize`");
        Err(RpcError::new(rpc::INVALID_PARAMS, why))
    };
    match (request.stated.version.as_deref(), &request.kind) {
        (None, _) => lacks(meta::PROTOCOL_VERSION),
        (Some(version), _) if version != Version::MODERN.as_str() => {
            Err(RpcError::unsupported_version(version))
        }
        _ if !request.stated.has_capabilities => lacks(meta::CLIENT_CAPABILITIES),
        (_, Kind::Initialize { .. } | Kind::Ping | Kind::SetLogLevel | Kind::Unsupported) => {
            Err(method_not_found(&request.method))
        }
        _ => Ok(()),
    }
}

fn method_not_found(method: &str) -> RpcError {
    let method = toolgate_wire::text::excerpt(method, 100);
    RpcError::new(rpc::METHOD_NOT_FOUND, format!("Method not found: {method}"))
}

fn initialized(version: Version) -> ObjectWriter {
    ObjectWriter::default()
        .string("protocolVersion", version.as_str())
        .raw("capabilities", CAPABILITIES)
        .raw("serverInfo", meta::IMPLEMENTATION)
        .clone()
}

fn discovered() -> ObjectWriter {
    let versions = serde_json::json!(Version::ALL.map(Version::as_str)).to_string();
    let about = ObjectWriter::default().raw(meta::SERVER_INFO, meta::IMPLEMENTATION).finish();
    let mut result = ObjectWriter::default();
    result
        .raw("supportedVersions", &versions)
        .raw("capabilities", CAPABILITIES)
        .raw("_meta", &about);
    uncached(&mut result).clone()
}

/// A tool can be withheld at any moment, so no client should keep a list.
fn uncached(result: &mut ObjectWriter) -> &mut ObjectWriter {
    result.string(RESULT_TYPE, COMPLETE).raw("ttlMs", "0").string("cacheScope", "private")
}
