//! What a client wants to hear between calls: by `subscriptions/listen`, or on its session's own stream.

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
use toolgate_wire::request::{Filter, Listed};
use toolgate_wire::result::{COMPLETE, RESULT_TYPE};
use toolgate_wire::rpc::{self, RpcError};
use toolgate_wire::{Abilities, Level, meta};
use ulid::Ulid;

use crate::outgoing::{self, Outbound, Outlet};
use crate::service::Peer;
use crate::session::Session;
use crate::{Audience, Service};

/// Of one session, or one `subscriptions/listen`.
const MAX_URIS: usize = 256;
const MAX_SESSIONS: u64 = 20_000;
/// How long a client waits for upstreams to confirm its subscriptions.
const CONFIRMATION: Duration = Duration::from_secs(5);
/// A session's subscription ends when it is found without a stream, which is looked for this often.
const DESERTION: Duration = Duration::from_secs(1800);
const UPDATED: &str = "notifications/resources/updated";

/// What legacy sessions have asked for. Their ids cannot hold it, so it ends with the process.
pub struct Wishes(Cache<Ulid, Arc<Mutex<Wish>>>);

#[derive(Default)]
struct Wish {
    log_level: Option<Level>,
    /// The newest. Weak, so that it keeps no stream open.
    stream: Option<WeakSender<Outbound>>,
    watches: HashMap<String, AbortOnDropHandle<()>>,
}

impl Wish {
    fn stream(&self) -> Option<Outlet> {
        self.stream.as_ref()?.upgrade().filter(|outlet| !outlet.is_closed())
    }
}

impl Wishes {
    pub fn new() -> Self {
        Self(
            Cache::builder()
                .max_capacity(MAX_SESSIONS)
                .eviction_policy(EvictionPolicy::lru())
                .build(),
        )
    }

    fn of(&self, session: Ulid) -> Arc<Mutex<Wish>> {
        self.0.get_with(session, Arc::default)
    }

    pub fn log_level(&self, session: Ulid) -> Option<Level> {
        self.0.get(&session)?.lock().log_level
    }

    pub fn set_log_level(&self, session: Ulid, level: Level) {
        self.of(session).lock().log_level = Some(level);
    }

    pub fn unsubscribe(&self, session: Ulid, uri: &str) {
        self.0.get(&session).inspect(|wish| drop(wish.lock().watches.remove(uri)));
    }

    pub fn forget(&self, session: Ulid) {
        self.0.remove(&session).inspect(|wish| wish.lock().watches.clear());
    }
}

impl Service {
    /// Makes `outlet` the session's own stream.
    pub(crate) async fn open_stream(&self, session: Ulid, audience: &Audience, outlet: Outlet) {
        self.wishes.of(session).lock().stream = Some(outlet.downgrade());
        tokio::spawn(
            self.announce_changes(audience, Listed::ALL.into(), outlet, "{}".into()).await,
        );
    }

    pub(crate) async fn subscribe(
        &self,
        session: &Session,
        peer: &Peer,
        uri: String,
    ) -> Result<String, RpcError> {
        let (wish, params) =
            (self.wishes.of(session.id), ObjectWriter::default().string("uri", &uri).finish());
        let stream = {
            let wish = Arc::downgrade(&wish);
            move || wish.upgrade()?.lock().stream()
        };
        let (has_stream, data) = (stream.clone(), Some(params.clone()));
        let changed = Arc::new(move |_: &str| {
            stream().iter().for_each(|outlet| outgoing::notify(outlet, UPDATED, &params))
        });
        let (watching, told) =
            self.watch(peer, session.abilities, &uri, changed).await.ok_or_else(|| RpcError {
                data: data.filter(|_| uri.len() <= MAX_URI_BYTES),
                ..RpcError::new(
                    rpc::RESOURCE_NOT_FOUND,
                    "Resource not found, or policy does not allow reading it unasked",
                )
            })?;
        let deserted = async move {
            sleep(DESERTION).await;
            while has_stream().is_some() {
                sleep(DESERTION).await;
            }
        };
        {
            let watches = &mut wish.lock().watches;
            if watches.len() >= MAX_URIS && !watches.contains_key(&uri) {
                return Err(RpcError::new(
                    rpc::GATEWAY_ERROR,
                    format!("A session can subscribe to {MAX_URIS} resources"),
                ));
            }
            let task = self.draining.clone().run_until_cancelled_owned(async {
                tokio::select! {
                    () = watching => {}
                    () = deserted => {}
                }
            });
            watches.insert(uri, AbortOnDropHandle::new(tokio::spawn(async { _ = task.await })));
        }
        let _ = timeout(CONFIRMATION, told).await;
        Ok("{}".into())
    }

    /// Opens a modern subscription. What it returns lasts until the gateway drains, and gives the response.
    pub(crate) async fn listen(
        &self,
        id: String,
        peer: &Peer,
        abilities: Abilities,
        Filter { lists, mut uris }: Filter,
        outlet: &Outlet,
    ) -> Pin<Box<impl Future<Output = String> + use<>>> {
        let (mut params, mut agreed) = (ObjectWriter::default(), ObjectWriter::default());
        params.raw("_meta", &ObjectWriter::default().raw(meta::SUBSCRIPTION_ID, &id).finish());
        agreed.extend(
            lists
                .iter()
                .filter(|list| **list != Listed::Templates)
                .map(|list| (list.announcement().0, "true")),
        );
        let changes = self
            .announce_changes(&peer.audience, lists, outlet.clone(), params.clone().finish())
            .await;

        // Nothing may come before the acknowledgement.
        let (opened, mut watched, mut tasks, mut confirmations) =
            (Arc::new(OnceLock::new()), Vec::new(), JoinSet::new(), Vec::new());
        uris.sort();
        uris.dedup();
        for uri in uris.into_iter().take(MAX_URIS) {
            let (opened, params) =
                (Arc::clone(&opened), params.clone().string("uri", &uri).finish());
            let changed = Arc::new(move |_: &str| {
                opened
                    .get()
                    .into_iter()
                    .for_each(|outlet| outgoing::notify(outlet, UPDATED, &params))
            });
            if let Some((watching, told)) =
                Box::pin(self.watch(peer, abilities, &uri, changed)).await
            {
                tasks.spawn(watching);
                confirmations.push(told);
                watched.push(uri);
            }
        }
        let all_told = async {
            for told in confirmations {
                let _ = told.await;
            }
        };
        let _ = timeout(CONFIRMATION, all_told).await;
        if !watched.is_empty() {
            agreed.raw("resourceSubscriptions", &serde_json::json!(watched).to_string());
        }
        let acknowledged = params.clone().raw("notifications", &agreed.finish()).finish();
        let _ = outlet
            .send(Outbound::Interim(rpc::notification(
                "notifications/subscriptions/acknowledged",
                &acknowledged,
            )))
            .await;
        let _ = opened.set(outlet.clone());
        let response = rpc::response(&id, &params.string(RESULT_TYPE, COMPLETE).finish());
        Box::pin(async move {
            changes.await;
            drop(tasks);
            response
        })
    }

    async fn watch(
        &self,
        peer: &Peer,
        abilities: Abilities,
        uri: &str,
        changed: Progress,
    ) -> Option<(impl Future<Output = ()> + use<>, oneshot::Receiver<()>)> {
        let Peer { audience: Audience { principal, endpoint }, scope, named_run, .. } =
            peer.clone();
        let uri = (1..=MAX_URI_BYTES).contains(&uri.len()).then(|| uri.to_owned())?;
        self.engine
            .watch(
                Watcher {
                    principal,
                    endpoint,
                    abilities,
                    named_run,
                    session_run: scope.map(|scope| scope.to_string()),
                },
                uri,
                changed,
            )
            .await
    }
}
