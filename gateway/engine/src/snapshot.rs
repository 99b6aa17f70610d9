//! Everything that a call is judged by, at one moment. A reload or a new listing swaps it whole.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use toolgate_catalog::{Catalog, Tool, View};
use toolgate_config::Config;
use toolgate_policy::Action;
use toolgate_store::Suspension;

use crate::upstream::Lease;

pub struct Snapshot {
    pub config: Arc<Config>,
    pub catalog: Catalog,
    /// In the order of the configuration's namespaces, which the catalog's indexes refer to.
    pub(crate) upstreams: Vec<Lease>,
    /// By principal, for when nothing is suspended.
    views: Mutex<HashMap<String, Arc<View>>>,
}

impl Snapshot {
    pub(crate) fn new(config: Arc<Config>, catalog: Catalog, upstreams: Vec<Lease>) -> Self {
        Self { config, catalog, upstreams, views: Mutex::default() }
    }

    /// A tool that is denied to a caller whatever the arguments is not listed for it.
    pub(crate) fn view(&self, name: &str, suspensions: &[Suspension]) -> Arc<View> {
        let Some(principal) = self.config.gateway.principals.named(name) else {
            return self.catalog.view(|_| false);
        };
        let is_visible = |tool: &Tool| {
            !suspensions.iter().any(|suspension| suspension.stops(name, &tool.policy.tool))
                && tool.policy.standing_decision(principal).action != Action::Deny
        };
        if !suspensions.is_empty() {
            return self.catalog.view(is_visible);
        }
        Arc::clone(
            self.views
                .lock()
                .entry(name.to_owned())
                .or_insert_with(|| self.catalog.view(is_visible)),
        )
    }

    /// Whether a list would wait.
    pub fn is_starting(&self) -> bool {
        self.untried(false).any(|upstream| Instant::now() < upstream.patience_ends)
    }

    pub(crate) async fn first_attempts(&self, even_if_pinned: bool) {
        for upstream in self.untried(even_if_pinned) {
            let _ = timeout_at(upstream.patience_ends, upstream.tried()).await;
        }
    }

    fn untried(&self, even_if_pinned: bool) -> impl Iterator<Item = &Lease> {
        let untried = self.upstreams.iter().filter(|upstream| !upstream.has_been_tried());
        untried.filter(move |upstream| {
            even_if_pinned || !self.catalog.is_pinned(&upstream.namespace.name)
        })
    }
}
