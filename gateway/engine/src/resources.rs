//! Lists of resources and subscriptions to them. Reading one is a call.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::{Notify, oneshot};
use toolgate_adapter::Progress;
use toolgate_catalog::{Endpoint, Tool, resource_arguments};
use toolgate_core::{Identity, cpu_heavy};
use toolgate_output::Redactor;
use toolgate_policy::{Action, CallFacts, Principal};
use toolgate_store::{StoreError, Suspension};
use toolgate_wire::{Abilities, Method};

use crate::instances::{Owner, delegation};
use crate::upstream::{Lease, Slot};
use crate::{Engine, Snapshot};

pub const MAX_WATCHES: usize = 16_384;

/// Who subscribes.
#[derive(Clone)]
pub struct Watcher {
    pub principal: Identity,
    pub endpoint: Endpoint,
    pub abilities: Abilities,
    /// See [`crate::Caller`].
    pub named_run: Option<String>,
    pub session_run: Option<String>,
}

/// A namespace's upstream, and its own URI.
type Target = (Lease, String);

impl Engine {
    /// Waits a little for the upstreams that are starting, as their resources are not known yet.
    pub async fn first_resources(&self) {
        self.abort_calls.run_until_cancelled(self.snapshot().starting_attempts()).await;
    }

    /// The JSON arrays of the resources and of the templates that `principal` can see.
    pub async fn resource_lists(
        &self,
        principal: &Identity,
        endpoint: &Endpoint,
    ) -> Result<Arc<[String; 2]>, StoreError> {
        let (suspensions, snapshot) = (self.suspensions.seen_by(principal).await?, self.snapshot());
        let view = snapshot.view(principal, endpoint, &suspensions);
        let (caller, only) = (
            snapshot.config.gateway.principals.resolve(principal),
            snapshot.namespace_at(endpoint),
        );
        let show = |namespace, uri: &str, entry: String| {
            let (caller, reader) =
                (caller.as_deref()?, snapshot.method(namespace, Method::ReadResource)?);
            if only?.is_some_and(|only| only != namespace)
                || !snapshot.is_within_contract(&caller.name, endpoint, None)
                || is_suspended(reader, caller, &suspensions)
                || reader.policy.denies_uri(caller, uri)
            {
                return None;
            }
            Some(
                Redactor::new(&reader.policy.shaping(caller, None).results)
                    .json(&entry)
                    .unwrap_or(entry),
            )
        };
        Ok(view
            .resource_lists_if_ready()
            .unwrap_or_else(|| cpu_heavy(|| view.resource_lists(&snapshot.catalog, show))))
    }

    /// Subscribes to `uri`, unless a read of it would not simply be allowed. The future that it
    /// returns calls `changed` at each change, across restarts and reloads, until it is dropped.
    /// The receiver hears when the upstream has been told.
    pub async fn watch(
        self: &Arc<Self>,
        watcher: Watcher,
        uri: String,
        changed: Progress,
    ) -> Option<(impl Future<Output = ()> + use<>, oneshot::Receiver<()>)> {
        let place = Arc::clone(&self.watches).try_acquire_owned().ok()?;
        let (engine, mut changes, (told, hears)) =
            (Arc::clone(self), self.changes(), oneshot::channel());
        let mut target = self.watchable(&watcher, &uri).await;
        if target.is_none() {
            self.first_resources().await;
            target = Some(self.watchable(&watcher, &uri).await?);
        }
        let watching = async move {
            let (_place, mut told, updates) = (place, Some(told), Arc::new(Notify::new()));
            let heard = Arc::clone(&updates);
            let listener: Progress = Arc::new(move |_| heard.notify_one());
            loop {
                let slot = match &target {
                    Some((upstream, _)) => engine.slot_for(upstream, &watcher).await,
                    None => None,
                };
                let current = target.clone();
                let watch = slot.as_ref().zip(current.as_ref()).map(|(slot, (_, own))| {
                    slot.upstream().watches.add(own, &listener, watcher.abilities)
                });
                if let Some(upstream) = slot.as_ref().map(Slot::upstream)
                    && let Ok(live) = upstream.live().await
                {
                    upstream.watches.apply(&*live.connection).await;
                }
                drop(told.take());
                loop {
                    tokio::select! {
                     biased;
                     // Labels and the time change without notice, so each update is judged.
                     () = updates.notified() => {
                       if engine.watchable(&watcher, &uri).await.is_some() { changed(&uri); }
                       continue;
                     }
                     Ok(()) = changes.changed() => {}
                    }
                    target = engine.watchable(&watcher, &uri).await;
                    let is_same = target
                        .as_ref()
                        .zip(current.as_ref())
                        .is_some_and(|(new, old)| new.0.is(&old.0) && new.1 == old.1);
                    if !is_same || watch.is_none() {
                        break;
                    }
                }
            }
        };
        Some((watching, hears))
    }

    async fn watchable(&self, watcher: &Watcher, uri: &str) -> Option<Target> {
        let (suspensions, snapshot) =
            (self.suspensions.seen_by(&watcher.principal).await.ok()?, self.snapshot());
        let Snapshot { config, upstreams, .. } = &*snapshot;
        let principal = &*config.gateway.principals.resolve(&watcher.principal)?;
        let (reader, own) = snapshot.reader(snapshot.namespace_at(&watcher.endpoint)?, uri)?;
        let (name, run) = (principal.name.clone(), self.run_of(watcher).await.ok()?);
        let labels = if reader.policy.reads_labels(principal) {
            let run = run.clone();
            self.store.governance.read(move |tables| tables.labels(&name, &run)).await.ok()?
        } else {
            Default::default()
        };
        let facts = CallFacts {
            principal,
            client: None,
            run: &run,
            labels: &labels,
            arguments: &resource_arguments(&own),
            now: SystemTime::now(),
        };
        let is_redacted = Redactor::new(&reader.policy.shaping(principal, None).arguments)
            .json(&facts.arguments.to_string())
            .is_some();
        let is_allowed = !is_redacted
            && snapshot.is_within_contract(&principal.name, &watcher.endpoint, None)
            && !is_suspended(reader, principal, &suspensions)
            && reader.policy.decide(&facts).action == Action::Allow;
        let upstream = upstreams
            .get(reader.namespace)
            .filter(|upstream| is_allowed && delegation(upstream, &watcher.principal).is_ok())?;
        Some((upstream.clone(), own))
    }

    /// It keeps the connection that the watcher's own calls use from falling idle.
    async fn slot_for(&self, upstream: &Lease, watcher: &Watcher) -> Option<Slot> {
        let run = self.run_of(watcher).await.ok()?;
        let principals = &self.snapshot().config.gateway.principals;
        match Owner::at(
            upstream,
            principals,
            &watcher.principal,
            watcher.session_run.as_deref(),
            &run,
        ) {
            Some(owner) => {
                self.occupy(upstream, owner, delegation(upstream, &watcher.principal).ok()?).ok()
            }
            None => Some(upstream.slot(None)),
        }
    }

    async fn run_of(&self, watcher: &Watcher) -> Result<String, StoreError> {
        match watcher.named_run.as_ref().or(watcher.session_run.as_ref()) {
            Some(run) => Ok(run.clone()),
            None => self.runs.of(&watcher.principal.name).await,
        }
    }
}

fn is_suspended(reader: &Tool, principal: &Principal, suspensions: &[Suspension]) -> bool {
    suspensions.iter().any(|suspension| suspension.stops(&principal.name, &reader.policy.tool))
}
