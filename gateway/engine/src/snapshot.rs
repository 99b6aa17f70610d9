//! Everything that a call is judged by, at one moment. A reload or a new listing swaps it whole.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use toolgate_catalog::{Catalog, Endpoint, Tool, View};
use toolgate_config::{Config, Gateway, Namespace, Role, SEPARATOR};
use toolgate_core::{Identity, Proof, cpu_bound};
use toolgate_policy::{Action, Location, Principal, ToolPolicy};
use toolgate_store::Suspension;
use toolgate_wire::Method;

use crate::upstream::{Lease, PATIENCE, Upstream};
use crate::views::{CallerView, Views};

/// Deciding whether a caller sees a tool takes about as long as reading this much JSON.
const BYTES_OF_WORK_PER_TOOL: usize = 128;
const RESOURCE_PATIENCE: Duration = Duration::from_secs(5);
/// How long after its start a list at a pinned upstream's own endpoint waits for it.
const OWN_PATIENCE: Duration = Duration::from_secs(10);

pub struct Snapshot {
    pub config: Arc<Config>,
    pub catalog: Arc<Catalog>,
    /// In the order of the configuration's namespaces, which the catalog's indexes refer to.
    pub(crate) upstreams: Vec<Lease>,
    /// See [`Config::needs_guard`].
    pub(crate) needs_guard: bool,
    pub(crate) views: Views,
}

impl Snapshot {
    pub(crate) fn new(config: Arc<Config>, catalog: Catalog, upstreams: Vec<Lease>) -> Self {
        let needs_guard = config.needs_guard();
        Self { config, catalog: Arc::new(catalog), upstreams, needs_guard, views: Views::default() }
    }

    /// A tool that is denied to a caller whatever the arguments is not listed for it.
    pub(crate) fn view(
        &self,
        identity: &Identity,
        endpoint: &Endpoint,
        suspensions: &Arc<[Suspension]>,
    ) -> Arc<View> {
        let own = self.caller_view(identity, endpoint, suspensions);
        own.map(|own| Arc::clone(&own.view)).unwrap_or_default()
    }

    /// `None` if there is no such principal, or no such endpoint.
    pub(crate) fn caller_view(
        &self,
        identity: &Identity,
        endpoint: &Endpoint,
        suspensions: &Arc<[Suspension]>,
    ) -> Option<Arc<CallerView>> {
        let principal = self.config.gateway.principals.resolve(identity)?;
        let only = self.namespace_at(endpoint)?;
        let is_visible = |policy: &ToolPolicy, is_tool| {
            self.is_visible(&principal, endpoint, suspensions, policy, is_tool)
        };
        let build = || View::new(&self.catalog, only, self.is_search(endpoint), is_visible);
        let cost = self.catalog.listed().len() * BYTES_OF_WORK_PER_TOOL;
        let viewer = (Arc::clone(&principal), endpoint.clone());
        Some(self.views.of(viewer, suspensions, || cpu_bound(cost, build)))
    }

    /// Whether a caller can see the tool or the prompt that has these rules.
    pub(crate) fn is_visible(
        &self,
        principal: &Principal,
        endpoint: &Endpoint,
        suspensions: &[Suspension],
        policy: &ToolPolicy,
        is_tool: bool,
    ) -> bool {
        let name = is_tool.then_some(&policy.tool.name);
        let stops_it = |stop: &Suspension| stop.stops(&principal.name, &policy.tool);
        is_within_contract(&self.config, &principal.name, endpoint, name)
            && !suspensions.iter().any(stops_it)
            && policy.standing_decision(principal).action != Action::Deny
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
        if let Some(Some(index)) = self.namespace_at(endpoint)
            && let Some(namespace) = self.config.namespaces.get(index)
        {
            return self.catalog.full_name(index, namespace, name).into();
        }
        name.into()
    }

    /// The instructions of the endpoint's contract, and of each namespace that has tools in `view`.
    pub(crate) fn instructions(&self, view: &View, endpoint: &Endpoint) -> Option<String> {
        let mut sections = Vec::new();
        if let Some(agent) = endpoint.agents.last().and_then(|name| self.config.agent(name))
            && !agent.instructions.is_empty()
        {
            sections.push(agent.instructions.clone());
        }
        for (index, text) in self.catalog.instructions() {
            if let Some(namespace) = self.config.namespaces.get(*index)
                && view.tools.iter().any(|tool| tool.namespace == *index)
            {
                let is_alone = endpoint.namespace.is_some();
                sections.push(if is_alone { text.clone() } else { with_heading(namespace, text) });
            }
        }
        let text = sections.join("\n\n");
        if text.is_empty() { None } else { Some(text) }
    }

    /// Whether `upstream` has no pins because it refuses the gateway itself.
    pub(crate) fn is_unlisted(&self, upstream: &Upstream) -> bool {
        upstream.is_left_to_callers() && !self.catalog.is_pinned(&upstream.namespace.name)
    }

    /// Whether what this caller's own connection lists is to become the first pins of `upstream`.
    /// All others will read that, and an account's tools may be private or of its owner's making.
    /// So only an operator's account counts.
    pub(crate) fn takes_pins_from(&self, upstream: &Upstream, caller: &Identity) -> bool {
        let Gateway { frozen, principals, admin, .. } = &self.config.gateway;
        let is_operator = || {
            let role = principals.resolve(caller).and_then(|own| admin.role_of(&own, principals));
            role == Some(Role::Admin) || matches!(caller.proof, Proof::Process | Proof::None)
        };
        !frozen
            && self.is_unlisted(upstream)
            && (!upstream.namespace.takes_own_accounts() || is_operator())
    }

    /// Whether a list would have to wait for an upstream's first listing.
    pub(crate) fn is_starting(&self) -> bool {
        self.untried(false).any(|upstream| Instant::now() < upstream.patience_ends)
    }

    /// Whether an upstream that is started at once has yet to be heard from, and still may be.
    pub(crate) fn has_upstreams_starting(&self) -> bool {
        let mut eager = self.untried(true).filter(|upstream| !upstream.is_idle());
        eager.any(|upstream| Instant::now() < upstream.patience_ends)
    }

    pub(crate) async fn first_attempts(&self, even_if_pinned: bool) {
        self.untried(even_if_pinned).for_each(|upstream| upstream.wake_if_idle());
        for upstream in self.untried(even_if_pinned) {
            let _ = timeout_at(upstream.patience_ends, upstream.tried()).await;
        }
    }

    /// Waits a while for the first listing of the one upstream that `endpoint` serves, unless that
    /// is idle. Its client would have waited for the server itself, and may list only once.
    pub(crate) async fn own_first_attempt(&self, endpoint: &Endpoint) {
        let own = self.namespace_at(endpoint).flatten().and_then(|index| self.upstreams.get(index));
        if let Some(upstream) = own.filter(|own| !own.has_been_tried() && !own.is_idle()) {
            let until = upstream.patience_ends - (PATIENCE - OWN_PATIENCE);
            let _ = timeout_at(until, upstream.tried()).await;
        }
    }

    /// Waits a little for the upstreams that are starting, and starts none. Resources are not in
    /// the lock, so only an upstream that has listed has any.
    pub(crate) async fn starting_attempts(&self) {
        let until = Instant::now() + RESOURCE_PATIENCE;
        for upstream in self.untried(true).filter(|upstream| !upstream.is_idle()) {
            let _ = timeout_at(until.min(upstream.patience_ends), upstream.tried()).await;
        }
    }

    /// The `Tool` that governs reads of `uri`, and the URI as its upstream knows it.
    pub(crate) fn reader(&self, only: Option<usize>, uri: &str) -> Option<(&Arc<Tool>, String)> {
        let (index, upstream_uri) = match only {
            Some(index) => (index, uri.to_owned()),
            None => self.catalog.resources.route(uri)?,
        };
        if Location::is_ambiguous(&upstream_uri) {
            return None;
        }
        Some((self.method(index, Method::ReadResource)?, upstream_uri))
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

fn with_heading(Namespace { name, prefix, .. }: &Namespace, text: &str) -> String {
    if prefix.is_empty() {
        return format!("# {name}\n\n{text}");
    }
    format!("# {name} (its tools' names begin `{prefix}{SEPARATOR}`)\n\n{text}")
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
