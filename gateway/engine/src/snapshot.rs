//! Everything that a call is judged by, at one moment. A reload or a new listing swaps it whole.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use toolgate_catalog::{Catalog, Endpoint, Tool, View};
use toolgate_config::{Config, SEPARATOR};
use toolgate_core::Identity;
use toolgate_policy::{Action, Location, Principal};
use toolgate_store::Suspension;

use toolgate_wire::Method;

use crate::upstream::Lease;

/// Past this many, all are made anew as they are wanted.
const MAX_VIEWS: usize = 256;
const RESOURCE_PATIENCE: Duration = Duration::from_secs(5);

pub struct Snapshot {
    pub config: Arc<Config>,
    pub catalog: Arc<Catalog>,
    /// In the order of the configuration's namespaces, which the catalog's indexes refer to.
    pub(crate) upstreams: Vec<Lease>,
    views: Mutex<Views>,
}

#[derive(Default)]
struct Views {
    /// Those that the views were made under.
    suspensions: Arc<[Suspension]>,
    by_caller: HashMap<(Arc<Principal>, Endpoint), Arc<View>>,
}

impl Snapshot {
    pub(crate) fn new(config: Arc<Config>, catalog: Catalog, upstreams: Vec<Lease>) -> Self {
        Self { config, catalog: Arc::new(catalog), upstreams, views: Mutex::default() }
    }

    /// A tool that is denied to a caller whatever the arguments is not listed for it.
    pub(crate) fn view(
        &self,
        identity: &Identity,
        endpoint: &Endpoint,
        suspensions: &Arc<[Suspension]>,
    ) -> Arc<View> {
        let (Some(principal), Some(only)) =
            (self.config.gateway.principals.resolve(identity), self.namespace_at(endpoint))
        else {
            return Arc::default();
        };
        let is_visible = |tool: &Tool| {
            is_within_contract(
                &self.config,
                &principal.name,
                endpoint,
                (tool.method == Method::CallTool).then_some(&tool.canonical_name),
            ) && !suspensions
                .iter()
                .any(|suspension| suspension.stops(&principal.name, &tool.policy.tool))
                && tool.policy.standing_decision(&principal).action != Action::Deny
        };
        let mut views = self.views.lock();
        let key = (Arc::clone(&principal), endpoint.clone());
        if views.suspensions != *suspensions
            || (views.by_caller.len() >= MAX_VIEWS && !views.by_caller.contains_key(&key))
        {
            *views = Views { suspensions: Arc::clone(suspensions), by_caller: HashMap::new() };
        }
        let view = views.by_caller.entry(key);
        Arc::clone(view.or_insert_with(|| {
            Arc::new(View::new(&self.catalog, only, self.is_search(endpoint), is_visible))
        }))
    }

    /// `None` if there is no such endpoint, and `Some(None)` for the whole gateway's.
    pub fn namespace_at(&self, endpoint: &Endpoint) -> Option<Option<usize>> {
        endpoint.agents.iter().try_for_each(|name| self.config.agent(name).map(drop))?;
        let Some(name) = &endpoint.namespace else { return Some(None) };
        self.config.index_of(name).map(Some)
    }

    pub fn is_search(&self, endpoint: &Endpoint) -> bool {
        endpoint.search.unwrap_or(self.config.gateway.search && endpoint.agents.is_empty())
    }

    /// What the whole gateway calls the tool that is `name` at `endpoint`.
    pub fn full_name<'a>(&self, endpoint: &Endpoint, name: &'a str) -> Cow<'a, str> {
        let namespace = self
            .namespace_at(endpoint)
            .flatten()
            .and_then(|index| Some((index, self.config.namespaces.get(index)?)));
        namespace.map_or(name.into(), |(index, namespace)| {
            self.catalog.full_name(index, namespace, name).into()
        })
    }

    /// Those of the namespaces that `view` has tools of.
    pub(crate) fn instructions(&self, view: &View, endpoint: &Endpoint) -> Option<String> {
        let in_view = self
            .catalog
            .instructions()
            .iter()
            .filter(|(index, _)| view.tools.iter().any(|tool| tool.namespace == **index));
        let sections =
            in_view.filter_map(|(index, text)| match self.config.namespaces.get(*index)? {
                _ if endpoint.namespace.is_some() => Some(text.clone()),
                namespace if namespace.prefix.is_empty() => {
                    Some(format!("# {}\n\n{text}", namespace.name))
                }
                namespace => Some(format!(
                    "# {} (its tools' names begin `{}{SEPARATOR}`)\n\n{text}",
                    namespace.name, namespace.prefix
                )),
            });
        let own = endpoint
            .agents
            .last()
            .and_then(|name| self.config.agent(name))
            .map(|agent| agent.instructions.clone());
        Some(
            Vec::from_iter(own.into_iter().filter(|own| !own.is_empty()).chain(sections))
                .join("\n\n"),
        )
        .filter(|text| !text.is_empty())
    }

    /// Whether a list would wait.
    pub fn is_starting(&self) -> bool {
        self.untried(false).any(|upstream| Instant::now() < upstream.patience_ends)
    }

    pub(crate) async fn first_attempts(&self, even_if_pinned: bool) {
        self.untried(even_if_pinned).for_each(|upstream| upstream.wake_if_idle());
        for upstream in self.untried(even_if_pinned) {
            let _ = timeout_at(upstream.patience_ends, upstream.tried()).await;
        }
    }

    /// Resources are not in the lock, so only an upstream that has listed has any. None is started for this.
    pub(crate) async fn starting_attempts(&self) {
        let until = Instant::now() + RESOURCE_PATIENCE;
        for upstream in self.untried(true).filter(|upstream| !upstream.is_idle()) {
            let _ = timeout_at(until.min(upstream.patience_ends), upstream.tried()).await;
        }
    }

    /// What stands in for a tool in reads of `uri`, and what its upstream calls that.
    pub(crate) fn reader(&self, only: Option<usize>, uri: &str) -> Option<(&Arc<Tool>, String)> {
        let (index, own) = only
            .map(|index| (index, uri.to_owned()))
            .or_else(|| self.catalog.resources.route(uri))?;
        Some((
            self.method(index, Method::ReadResource).filter(|_| !Location::is_ambiguous(&own))?,
            own,
        ))
    }

    pub(crate) fn method(&self, namespace: usize, method: Method) -> Option<&Arc<Tool>> {
        self.catalog.method(self.config.namespaces.get(namespace)?, method)
    }

    fn untried(&self, even_if_pinned: bool) -> impl Iterator<Item = &Lease> {
        let untried = self.upstreams.iter().filter(|upstream| !upstream.has_been_tried());
        untried.filter(move |upstream| {
            even_if_pinned || !self.catalog.is_pinned(&upstream.namespace.name)
        })
    }
}

/// Whether the contracts that `endpoint` names allow the tool with this canonical name. Without
/// one it is asked of a prompt or a resource, which no contract has.
pub fn is_within_contract(
    config: &Config,
    principal: &str,
    endpoint: &Endpoint,
    tool: Option<&String>,
) -> bool {
    let allows = |name: &String| {
        config.agent(name).zip(tool).is_some_and(|(agent, tool)| agent.allows(tool))
    };
    config.gateway.principals.may_act_as(principal, endpoint.agents.first())
        && endpoint.agents.iter().all(allows)
}
