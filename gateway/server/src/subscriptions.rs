//! Notifications between calls: that a list has changed, or that a resource has.
//!
//! A modern client asks for all that it wants in one `subscriptions/listen`, which lasts as long
//! as its response stream. A legacy client has one stream for its session, and subscribes to each
//! resource by a request of its own, so the gateway must remember those in [`SessionStates`].

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use parking_lot::Mutex;
use tokio::sync::mpsc::WeakSender;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use toolgate_engine::{Progress, Watcher};
use toolgate_wire::call::MAX_URI_BYTES;
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::request::{ListKind, SubscriptionFilter};
use toolgate_wire::result::{COMPLETE, RESULT_TYPE};
use toolgate_wire::rpc::{self, RpcError};
use toolgate_wire::{ClientCapabilities, Level, meta};
use ulid::Ulid;

use crate::outgoing::{self, ClientSender, OutgoingMessage};
use crate::service::RequestContext;
use crate::session::Session;
use crate::{Requester, Service};

/// How many resources can be subscribed to by one session, or one `subscriptions/listen`.
const MAX_URIS: usize = 256;
const MAX_SESSIONS: u64 = 20_000;
/// How long a client waits for upstreams to confirm its subscriptions.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(5);
/// A session's subscription ends when it is found without a stream, which is looked for this often.
const ABANDONMENT_CHECK: Duration = Duration::from_secs(1800);
const UPDATED: &str = "notifications/resources/updated";
const NOT_FOUND: &str = "Resource not found, or policy does not allow reading it unasked";

/// What legacy sessions have asked for since `initialize`. A session's id cannot hold this, so it
/// is lost when the process ends.
pub struct SessionStates(Cache<Ulid, Arc<Mutex<SessionState>>>);

#[derive(Default)]
struct SessionState {
    log_level: Option<Level>,
    /// The session's newest stream. It is weak, so that it keeps no stream open.
    stream: Option<WeakSender<OutgoingMessage>>,
    /// By URI, the task that watches each resource.
    subscriptions: HashMap<String, AbortOnDropHandle<()>>,
}

impl SessionState {
    fn stream(&self) -> Option<ClientSender> {
        self.stream.as_ref()?.upgrade().filter(|to_client| !to_client.is_closed())
    }
}

impl SessionStates {
    pub fn new() -> Self {
        Self(
            Cache::builder()
                .max_capacity(MAX_SESSIONS)
                .eviction_policy(EvictionPolicy::lru())
                .build(),
        )
    }

    fn of(&self, session: Ulid) -> Arc<Mutex<SessionState>> {
        self.0.get_with(session, Arc::default)
    }

    pub fn log_level(&self, session: Ulid) -> Option<Level> {
        self.0.get(&session)?.lock().log_level
    }

    pub fn set_log_level(&self, session: Ulid, level: Level) {
        self.of(session).lock().log_level = Some(level);
    }

    pub fn unsubscribe(&self, session: Ulid, uri: &str) {
        if let Some(state) = self.0.get(&session) {
            state.lock().subscriptions.remove(uri);
        }
    }

    pub fn forget(&self, session: Ulid) {
        if let Some(state) = self.0.remove(&session) {
            state.lock().subscriptions.clear();
        }
    }
}

impl Service {
    /// Makes `to_client` the session's own stream.
    pub(crate) async fn open_stream(
        &self,
        session: Ulid,
        requester: &Requester,
        to_client: ClientSender,
    ) {
        self.session_states.of(session).lock().stream = Some(to_client.downgrade());
        let announce =
            self.announce_changes(requester, ListKind::ALL.into(), to_client, "{}".into());
        tokio::spawn(announce.await);
    }

    pub(crate) async fn subscribe(
        &self,
        session: &Session,
        context: &RequestContext,
        uri: String,
    ) -> Result<String, RpcError> {
        let state = self.session_states.of(session.id);
        let params = ObjectWriter::default().string("uri", &uri).finish();
        let current_stream = {
            let state = Arc::downgrade(&state);
            move || state.upgrade()?.lock().stream()
        };
        let on_change: Progress = {
            let current_stream = current_stream.clone();
            let params = params.clone();
            Arc::new(move |_| {
                if let Some(to_client) = current_stream() {
                    outgoing::notify(&to_client, UPDATED, &params);
                }
            })
        };
        let watch = self.watch(context, session.abilities, &uri, on_change).await;
        let Some((watching, confirmed)) = watch else {
            let data = (uri.len() <= MAX_URI_BYTES).then_some(params);
            return Err(RpcError { data, ..RpcError::new(rpc::RESOURCE_NOT_FOUND, NOT_FOUND) });
        };
        let abandoned = async move {
            sleep(ABANDONMENT_CHECK).await;
            while current_stream().is_some() {
                sleep(ABANDONMENT_CHECK).await;
            }
        };
        {
            let subscriptions = &mut state.lock().subscriptions;
            if subscriptions.len() >= MAX_URIS && !subscriptions.contains_key(&uri) {
                return Err(RpcError::new(
                    rpc::GATEWAY_ERROR,
                    format!("A session can subscribe to {MAX_URIS} resources"),
                ));
            }
            let task = self.draining.clone().run_until_cancelled_owned(async {
                tokio::select! {
                    () = watching => {}
                    () = abandoned => {}
                }
            });
            subscriptions
                .insert(uri, AbortOnDropHandle::new(tokio::spawn(async { _ = task.await })));
        }
        let _ = timeout(CONFIRMATION_TIMEOUT, confirmed).await;
        Ok("{}".into())
    }

    /// Opens a modern subscription, and acknowledges it. The future that this returns keeps the
    /// subscription open until the gateway drains, and then gives the response.
    pub(crate) async fn listen(
        &self,
        id: String,
        context: &RequestContext,
        abilities: ClientCapabilities,
        SubscriptionFilter { lists, mut uris }: SubscriptionFilter,
        to_client: &ClientSender,
    ) -> Pin<Box<impl Future<Output = String> + use<>>> {
        let mut params = ObjectWriter::default();
        params.raw("_meta", &ObjectWriter::default().raw(meta::SUBSCRIPTION_ID, &id).finish());
        let mut agreed = ObjectWriter::default();
        agreed.extend(
            lists
                .iter()
                .filter(|list| **list != ListKind::Templates)
                .map(|list| (list.announcement().0, "true")),
        );
        let changes = self
            .announce_changes(&context.requester, lists, to_client.clone(), params.clone().finish())
            .await;

        // No update may come before the acknowledgement, so this is set only after that.
        let updates_to = Arc::new(OnceLock::new());
        let mut watched = Vec::new();
        let mut tasks = JoinSet::new();
        let mut confirmations = Vec::new();
        uris.sort();
        uris.dedup();
        for uri in uris.into_iter().take(MAX_URIS) {
            let updates_to = Arc::clone(&updates_to);
            let params = params.clone().string("uri", &uri).finish();
            let on_change: Progress = Arc::new(move |_| {
                if let Some(to_client) = updates_to.get() {
                    outgoing::notify(to_client, UPDATED, &params);
                }
            });
            if let Some((watching, confirmed)) =
                Box::pin(self.watch(context, abilities, &uri, on_change)).await
            {
                tasks.spawn(watching);
                confirmations.push(confirmed);
                watched.push(uri);
            }
        }
        let all_confirmed = async {
            for confirmed in confirmations {
                let _ = confirmed.await;
            }
        };
        let _ = timeout(CONFIRMATION_TIMEOUT, all_confirmed).await;
        if !watched.is_empty() {
            agreed.raw("resourceSubscriptions", &serde_json::json!(watched).to_string());
        }
        let acknowledged = params.clone().raw("notifications", &agreed.finish()).finish();
        let acknowledgement =
            rpc::notification("notifications/subscriptions/acknowledged", &acknowledged);
        let _ = to_client.send(OutgoingMessage::interim(acknowledgement)).await;
        let _ = updates_to.set(to_client.clone());
        let response = rpc::response(&id, &params.string(RESULT_TYPE, COMPLETE).finish());
        Box::pin(async move {
            changes.await;
            drop(tasks);
            response
        })
    }

    /// See [`Engine::watch`](toolgate_engine::Engine::watch).
    async fn watch(
        &self,
        context: &RequestContext,
        abilities: ClientCapabilities,
        uri: &str,
        on_change: Progress,
    ) -> Option<(impl Future<Output = ()> + use<>, oneshot::Receiver<()>)> {
        if !(1..=MAX_URI_BYTES).contains(&uri.len()) {
            return None;
        }
        let watcher = Watcher {
            principal: context.requester.principal.clone(),
            endpoint: context.requester.endpoint.clone(),
            abilities,
            named_run: context.named_run.clone(),
            session_run: context.scope.map(|scope| scope.to_string()),
        };
        self.engine.watch(watcher, uri.to_owned(), on_change).await
    }
}
