//! Lists of resources, and subscriptions to them. Reading one is a call, and takes the path.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::{Notify, oneshot, watch};
use toolgate_adapter::Progress;
use toolgate_catalog::{Endpoint, Tool, resource_arguments};
use toolgate_core::{Identity, cpu_heavy};
use toolgate_output::Redactor;
use toolgate_policy::guard::Assessment;
use toolgate_policy::{Action, CallFacts, Footprint, Labels, Principal};
use toolgate_store::{StoreError, Suspension};
use toolgate_wire::{ClientCapabilities, Method};

use crate::engine::Engine;
use crate::history::RunSoFar;
use crate::snapshot::is_within_contract;
use crate::upstream::{Lease, Owner, Permit};

/// Who subscribes.
#[derive(Clone)]
pub struct Watcher {
    pub principal: Identity,
    pub endpoint: Endpoint,
    pub abilities: ClientCapabilities,
    /// See [`crate::Caller`].
    pub named_run: Option<String>,
    pub session_run: Option<String>,
}

/// Where a subscribed URI leads.
struct Subscribed {
    upstream: Lease,
    /// As the upstream knows it.
    uri: String,
}

/// One watcher's subscription to one URI. It follows the URI across restarts and reloads.
struct Subscription {
    engine: Arc<Engine>,
    watcher: Watcher,
    uri: String,
    changed: Progress,
    snapshots: watch::Receiver<()>,
    /// Dropped once the upstream has been told for the first time.
    subscribing: Option<oneshot::Sender<()>>,
}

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
        let suspensions = self.suspensions.seen_by(principal).await?;
        let snapshot = self.snapshot();
        let Some(own) = snapshot.caller_view(principal, endpoint, &suspensions) else {
            return Ok(Arc::new(["[]".into(), "[]".into()]));
        };
        let caller = snapshot.config.gateway.principals.resolve(principal);
        let only = snapshot.namespace_at(endpoint);
        let show = |namespace, uri: &str, entry: String| {
            let caller = caller.as_deref()?;
            let reader = snapshot.method(namespace, Method::ReadResource)?;
            let is_visible = only?.is_none_or(|only| only == namespace)
                && is_within_contract(&snapshot.config, &caller.name, endpoint, None)
                && !is_suspended(reader, caller, &suspensions)
                && !reader.policy.denies_uri(caller, uri);
            if !is_visible {
                return None;
            }
            let rules = reader.policy.shaping(caller, None).results;
            Some(Redactor::new(&rules).json(&entry).unwrap_or(entry))
        };
        let build = || cpu_heavy(|| own.view.resource_lists(&snapshot.catalog, show));
        Ok(snapshot.views.resource_lists(&own, build))
    }

    /// Subscribes to `uri`, unless a read of it would not simply be allowed. The future that it
    /// returns calls `changed` at each change, until it is dropped. The receiver hears when the
    /// upstream has been told.
    pub async fn watch(
        self: &Arc<Self>,
        watcher: Watcher,
        uri: String,
        changed: Progress,
    ) -> Option<(impl Future<Output = ()> + use<>, oneshot::Receiver<()>)> {
        let permit = self.watches.try_take(&self.pool_holder(&watcher.principal), 1)?;
        let (subscribing, subscribed) = oneshot::channel();
        let mut subscription = Subscription {
            engine: Arc::clone(self),
            watcher,
            uri,
            changed,
            snapshots: self.changes(),
            subscribing: Some(subscribing),
        };
        let mut target = subscription.target().await;
        if target.is_none() {
            self.first_resources().await;
            target = Some(subscription.target().await?);
        }
        let watching = async move {
            let _permit = permit;
            loop {
                target = subscription.follow(target).await;
            }
        };
        Some((watching, subscribed))
    }
}

impl Subscription {
    /// Passes on the updates from `target` for as long as the URI leads there. Returns where it
    /// leads then.
    async fn follow(&mut self, target: Option<Subscribed>) -> Option<Subscribed> {
        let permit = match &target {
            Some(target) => self.permit_for(&target.upstream).await,
            None => None,
        };
        let (Some(target), Some(permit)) = (target, permit) else {
            self.subscribing = None;
            // The engine holds the sender, so this cannot fail.
            let _ = self.snapshots.changed().await;
            return self.target().await;
        };
        let updates = Arc::new(Notify::new());
        let heard = Arc::clone(&updates);
        let listener: Progress = Arc::new(move |_| heard.notify_one());
        let upstream = permit.upstream();
        let _watch = upstream.watches.add(&target.uri, &listener, self.watcher.abilities);
        if let Ok(live) = upstream.live().await {
            upstream.watches.apply(&*live.connection).await;
        }
        self.subscribing = None;
        loop {
            let is_update = tokio::select! {
                biased;
                () = updates.notified() => true,
                Ok(()) = self.snapshots.changed() => false,
            };
            // Labels and the time change without notice, so each update is judged too.
            match (self.target().await, is_update) {
                (Some(_), true) => (self.changed)(&self.uri),
                (None, true) => {}
                (Some(now), false)
                    if now.upstream.is(&target.upstream) && now.uri == target.uri => {}
                (elsewhere, false) => return elsewhere,
            }
        }
    }

    /// `None` unless the watcher could read the URI now, unasked and as it is.
    async fn target(&self) -> Option<Subscribed> {
        let Watcher { principal: identity, endpoint, .. } = &self.watcher;
        let suspensions = self.engine.suspensions.seen_by(identity).await.ok()?;
        let snapshot = self.engine.snapshot();
        let principal = &*snapshot.config.gateway.principals.resolve(identity)?;
        let (reader, uri) = snapshot.reader(snapshot.namespace_at(endpoint)?, &self.uri)?;
        let upstream = snapshot.upstreams.get(reader.namespace)?;
        let namespace = snapshot.config.namespaces.get(reader.namespace)?;
        let may_read = is_within_contract(&snapshot.config, &principal.name, endpoint, None)
            && !is_suspended(reader, principal, &suspensions)
            && self.engine.delegation(namespace, identity, principal).await.is_ok()
            && self.is_allowed_as_it_is(reader, principal, &uri).await.ok()?;
        may_read.then(|| Subscribed { upstream: upstream.clone(), uri })
    }

    async fn is_allowed_as_it_is(
        &self,
        reader: &Tool,
        principal: &Principal,
        uri: &str,
    ) -> Result<bool, StoreError> {
        let run = &self.run().await?;
        let mut labels = Labels::default();
        if reader.policy.reads_labels(principal) {
            labels = self.engine.store.labels(&principal.name, run).await?;
        }
        let arguments = &resource_arguments(uri);
        let rules = reader.policy.shaping(principal, None).arguments;
        let is_redacted = Redactor::new(&rules).json(&arguments.to_string()).is_some();
        let now = SystemTime::now();
        // An update carries no content, so the guard has nothing to assess.
        let guard = &Assessment::default();
        let footprint = Footprint::none();
        let labels = &labels;
        let so_far = RunSoFar { principal: &principal.name, run, until: None };
        let patterns = reader.policy.history_patterns(principal);
        let history = &so_far.history(&self.engine.store, &patterns).await?;
        let facts = CallFacts {
            principal,
            client: None,
            run,
            labels,
            history,
            arguments,
            footprint,
            guard,
            now,
        };
        Ok(!is_redacted && reader.policy.decide(&facts).action == Action::Allow)
    }

    /// Keeps the connection that the watcher's own calls use from falling idle.
    async fn permit_for(&self, upstream: &Lease) -> Option<Permit> {
        let run = self.run().await.ok()?;
        let identity = &self.watcher.principal;
        let session = self.watcher.session_run.as_deref();
        let config = &self.engine.snapshot().config;
        let principals = &config.gateway.principals;
        let Some(owner) = Owner::at(upstream, principals, identity, session, &run) else {
            return Some(upstream.permit(None));
        };
        let namespace = config.namespace(&upstream.namespace.name)?;
        let principal = principals.resolve(identity)?;
        let credentials = self.engine.delegation(namespace, identity, &principal).await.ok()?;
        let holder = principals.pool_holder(identity);
        self.engine.registry.instance(upstream, owner, &holder, credentials.as_ref()).ok()
    }

    async fn run(&self) -> Result<String, StoreError> {
        match self.watcher.named_run.as_ref().or(self.watcher.session_run.as_ref()) {
            Some(run) => Ok(run.clone()),
            None => self.engine.runs.of(&self.watcher.principal.name).await,
        }
    }
}

fn is_suspended(reader: &Tool, principal: &Principal, suspensions: &[Suspension]) -> bool {
    suspensions.iter().any(|suspension| suspension.stops(&principal.name, &reader.policy.tool))
}
