//! Which withheld tools, dead servers and missing accounts a caller is told of: only those that it
//! could have used.

use std::sync::Arc;

use tokio::time::Instant;
use toolgate_adapter::UpstreamError;
use toolgate_catalog::{Audience, Endpoint, Notice, View, describe};
use toolgate_config::Namespace;
use toolgate_core::{Identity, Proof};
use toolgate_policy::ToolPolicy;
use toolgate_store::Suspension;

use crate::engine::Engine;
use crate::snapshot::Snapshot;
use crate::upstream::{Upstream, still_starting};

/// A caller at an endpoint.
pub struct Recipient<'a> {
    engine: &'a Engine,
    snapshot: &'a Snapshot,
    identity: &'a Identity,
    endpoint: &'a Endpoint,
    suspensions: &'a [Suspension],
    pub view: Arc<View>,
}

impl<'a> Recipient<'a> {
    pub fn new(
        engine: &'a Engine,
        snapshot: &'a Snapshot,
        identity: &'a Identity,
        endpoint: &'a Endpoint,
        suspensions: &'a Arc<[Suspension]>,
    ) -> Self {
        let view = snapshot.view(identity, endpoint, suspensions);
        Self { engine, snapshot, identity, endpoint, suspensions, view }
    }

    /// There are none when all is well.
    pub fn notices(&self) -> Vec<Notice> {
        let config = &self.snapshot.config;
        let audience =
            if self.is_local() { Audience::Local(&config.gateway.file) } else { Audience::Remote };
        let down = Notice::of_down(self.outages().map(|(name, _)| name), audience);
        let missing = Vec::from_iter(self.view.missing.iter().map(Arc::as_ref));
        let is_bare = self.endpoint.namespace.is_some();
        let withheld = Notice::of_withheld(config, &missing, is_bare, audience);
        let accounts = self.unlisted().filter(|(namespace, _)| namespace.takes_own_accounts());
        let accounts = Notice::of_accounts(accounts.map(|(Namespace { name, .. }, _)| {
            (name.as_str(), self.engine.way_to_connect(self.identity, name).instruction())
        }));
        [down, withheld, accounts].into_iter().flatten().collect()
    }

    /// The servers that the caller could use, and whose tools their own connection is to pin.
    pub fn unlisted(&self) -> impl Iterator<Item = (&'a Namespace, &'a Upstream)> {
        let all = self.snapshot.config.namespaces.iter().zip(&self.snapshot.upstreams).enumerate();
        all.filter(|(index, (_, own))| {
            self.snapshot.takes_pins_from(own, self.identity) && self.could_use(*index)
        })
        .map(|(_, (namespace, upstream))| (&**namespace, &**upstream))
    }

    /// Whether the caller is on the gateway's machine. One that brings a credential may not be.
    pub fn is_local(&self) -> bool {
        matches!(self.identity.proof, Proof::Process | Proof::None)
    }

    /// The name of each namespace that is down and that the caller could use, with the cause.
    pub fn outages(&self) -> impl Iterator<Item = (&'a str, UpstreamError)> {
        self.snapshot.upstreams.iter().enumerate().filter_map(|(index, upstream)| {
            let cause = self.outage_of(upstream)?;
            self.could_use(index).then_some((upstream.namespace.name.as_str(), cause))
        })
    }

    fn outage_of(&self, upstream: &Upstream) -> Option<UpstreamError> {
        let is_pinned = self.snapshot.catalog.is_pinned(&upstream.namespace.name);
        let awaits_account = self.snapshot.takes_pins_from(upstream, self.identity)
            && upstream.namespace.takes_own_accounts();
        if awaits_account || (is_pinned && upstream.is_left_to_callers()) {
            return None;
        }
        // Lists no longer wait for it, and have none of its tools.
        let is_overdue =
            !upstream.has_been_tried() && upstream.patience_ends <= Instant::now() && !is_pinned;
        upstream.failure().or_else(|| is_overdue.then(still_starting))
    }

    pub fn could_use(&self, index: usize) -> bool {
        let Snapshot { config, catalog, .. } = self.snapshot;
        if self.view.tools.iter().any(|tool| tool.namespace == index)
            || self.view.missing.iter().any(|item| item.namespace == index)
        {
            return true;
        }
        let is_served = self.snapshot.namespace_at(self.endpoint);
        let is_served = is_served.is_some_and(|only| only.is_none_or(|only| only == index));
        if !is_served || catalog.listed().iter().any(|tool| tool.namespace == index) {
            return false;
        }
        // Its tools are not known, so the rules for a tool of any name decide.
        let principal = config.gateway.principals.resolve(self.identity);
        principal.zip(config.namespaces.get(index)).is_some_and(|(principal, namespace)| {
            let policy = ToolPolicy::new(&config.policies.policy, describe(namespace, "", None).0);
            self.snapshot.is_visible(&principal, self.endpoint, self.suspensions, &policy, true)
        })
    }
}
