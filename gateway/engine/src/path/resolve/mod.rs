//! From the name that a client used to a tool that it can see, and whose live definition matches
//! its pin.

mod subject;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use toolgate_adapter::UpstreamError;
use toolgate_catalog::{Reason, Tool, Withheld, describe};
use toolgate_config::{Config, Namespace, SEPARATOR};
use toolgate_policy::{Effect, Principal, ToolPolicy};
use toolgate_store::Suspension;
use toolgate_wire::Method;
use toolgate_wire::call::Defect;
use toolgate_wire::rpc::{INVALID_PARAMS, RpcError};

use super::authorize::check_visible;
use super::{Call, Origin, is_same_kind};
use crate::Snapshot;
use crate::failure::{Code, Ends, Failure, Shown, Stage, Stop, sentence};
use crate::upstream::{Lease, PATIENCE, Upstream, still_starting};

pub(super) struct Resolved {
    /// The one configuration that this call is judged by.
    config: Arc<Config>,
    principal: Arc<Principal>,
    tool: Arc<Tool>,
    upstream: Lease,
    /// Not fatal yet: a call that would be refused anyway should hear that instead.
    outage: Option<UpstreamError>,
}

impl Resolved {
    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    pub fn namespace(&self) -> &Namespace {
        self.config.namespaces.get(self.tool.namespace).unwrap_or(&self.upstream.namespace)
    }

    pub fn tool(&self) -> &Arc<Tool> {
        &self.tool
    }

    pub fn upstream(&self) -> &Lease {
        &self.upstream
    }

    pub fn outage(&self) -> Option<&UpstreamError> {
        self.outage.as_ref()
    }
}

/// The world as one look at it found it.
struct Look {
    snapshot: Arc<Snapshot>,
    /// The one namespace that the caller's endpoint serves, if it is not the whole gateway's.
    only: Option<usize>,
    principal: Arc<Principal>,
    suspensions: Arc<[Suspension]>,
}

/// By namespace index.
type Outages = Vec<(usize, UpstreamError)>;

pub(super) async fn resolve(call: &mut Call<'_>) -> Result<Resolved, Stop> {
    if let Some(defect @ Defect::NoName) = &call.defect {
        return Err(Stage::Identify.refuses(Code::UnknownTool, defect.to_string()).hidden().into());
    }
    if let Some(defect @ (Defect::NoSubject(_) | Defect::UnknownState | Defect::BadResponses)) =
        &call.defect
    {
        let shown = Shown::Error(Box::new(RpcError::new(INVALID_PARAMS, "")));
        return Err(Failure {
            shown,
            ..Stage::Identify.refuses(Code::ArgsInvalid, format!("{defect} Nothing was sent."))
        }
        .into());
    }
    if let Some(defect @ Defect::ReplicaGone) = &call.defect {
        return Err(Stage::Resolve
            .refuses(
                Code::UpstreamUnavailable,
                format!("{defect} Nothing was sent. Begin that work again."),
            )
            .into());
    }
    let before = Look::take(call).await?;
    let (mut patience, mut owner) = (PATIENCE, None);
    if let Some(resolved) = before.find(call, &Outages::new())? {
        // Behind a breaker that is not closed, only the probe waits for the upstream.
        if resolved.upstream.live_now().is_some_and(|live| live.offers(&resolved.tool))
            || !resolved.upstream.breaker.is_closed()
        {
            return Ok(resolved);
        }
        if call.has_fallback(&resolved.tool) {
            patience = patience.min(resolved.tool.timeout);
        }
        owner = Some(resolved.tool.namespace);
    }
    let outages = match call.params.method {
        Method::CallTool => Box::pin(wait_for_owners(call, &before, patience)).await?,
        _ => Box::pin(subject::wait(call, &before, owner)).await?,
    };
    let after = Look::take(call).await?;
    if !Arc::ptr_eq(&before.snapshot.config, &after.snapshot.config) {
        return Err(Stop::Reconsider);
    }
    Ok(after.find(call, &outages)?.ok_or_else(|| after.explain_absence(call, &outages))?)
}

impl Look {
    async fn take(call: &mut Call<'_>) -> Result<Self, Failure> {
        let suspensions = call
            .engine
            .suspensions
            .seen_by(&call.identity)
            .await
            .map_err(|e| Stage::Resolve.lacks_state(e))?;
        let snapshot = call.engine.snapshot();
        // A reload can remove a principal, or revoke its key.
        let Some(principal) = snapshot.config.gateway.principals.resolve(&call.identity) else {
            return Err(Stage::Identify
                .refuses(
                    Code::PolicyDenied,
                    "The principal is not configured, or its credential is revoked.",
                )
                .hidden());
        };
        call.entry.detail.groups.clone_from(&principal.groups);
        let only = snapshot.namespace_at(&call.endpoint).ok_or_else(unknown)?;
        Ok(Self { snapshot, only, principal, suspensions })
    }

    fn serves(&self, namespace: usize) -> bool {
        self.only.is_none_or(|only| only == namespace)
    }

    fn find(&self, call: &mut Call<'_>, outages: &Outages) -> Result<Option<Resolved>, Failure> {
        let Snapshot { config, catalog, upstreams, .. } = &*self.snapshot;
        let found = match call.origin {
            _ if call.params.method != Method::CallTool => subject::find(self, call)?,
            Origin::Client => {
                catalog.tool(&self.snapshot.full_name(&call.endpoint, &call.params.name))
            }
            _ => catalog.canonical(&call.params.name),
        };
        let found = found
            .filter(|tool| self.serves(tool.namespace))
            .and_then(|tool| Some((tool, upstreams.get(tool.namespace)?)));
        let Some((tool, upstream)) = found else { return Ok(None) };
        call.entry.detail.schema_hash = tool.has_pin().then(|| tool.hash.to_string());
        let maker = call.task_tool.as_ref().unwrap_or(tool);
        call.shaping = maker.policy.shaping(&self.principal, call.entry.client.as_deref());
        call.tool = Some(Arc::clone(maker));
        call.entry.detail.drifted = tool.is_drifted;
        call.entry.detail.effect = Some(tool.behaviour.effect);
        self.check_visible(call, &tool.policy)?;
        if call.origin == Origin::Canary && tool.behaviour.effect != Effect::Read {
            return Err(Stage::Resolve
                .refuses(Code::PolicyDenied, "A canary must be a read. Nothing was sent."));
        }
        if call.switched_from.as_ref().is_some_and(|failed| !is_same_kind(failed, tool)) {
            let message = "A contract switches only from a read to a read, or from a change to a \
                           change. Nothing was sent.";
            return Err(Stage::Resolve.refuses(Code::PolicyDenied, message));
        }
        Ok(Some(Resolved {
            config: Arc::clone(config),
            principal: Arc::clone(&self.principal),
            tool: Arc::clone(tool),
            upstream: upstream.clone(),
            outage: outages
                .iter()
                .find(|(index, _)| *index == tool.namespace)
                .map(|(_, cause)| cause.clone()),
        }))
    }

    fn check_visible(&self, call: &mut Call<'_>, policy: &ToolPolicy) -> Result<(), Failure> {
        if call.entry.tool != policy.tool.name {
            let called_as = std::mem::replace(&mut call.entry.tool, policy.tool.name.clone());
            call.entry.detail.called_as.get_or_insert(called_as);
        }
        let tool = match call.params.method {
            Method::CallTool => Some(&policy.tool.name),
            _ => call.task_tool.as_ref().map(|tool| &tool.canonical_name),
        };
        // A fallback is part of the tool that it stands in for.
        if !matches!(call.origin, Origin::Fallback(_) | Origin::Canary)
            && !self.snapshot.is_within_contract(&self.principal.name, &call.endpoint, tool)
        {
            return Err(Stage::Resolve
                .refuses(Code::PolicyDenied, "It is outside the contract of the caller's agent.")
                .hidden());
        }
        check_visible(call, &self.snapshot.config, policy, &self.principal, &self.suspensions)
    }

    /// Why a tool is not listed is told only to a caller who could have seen it.
    fn explain_absence(&self, call: &mut Call<'_>, outages: &Outages) -> Failure {
        if call.params.method != Method::CallTool {
            return subject::unknown();
        }
        let (Snapshot { config, catalog, upstreams, .. }, name) = (
            &*self.snapshot,
            self.snapshot.full_name(&call.endpoint, &call.params.name).into_owned(),
        );
        let policy_of = |canonical_name: &str| {
            let (stem, tool) = canonical_name.split_once(SEPARATOR)?;
            let namespace = config.namespace(stem)?;
            Some(ToolPolicy::new(&config.policies.policy, describe(namespace, tool, None).0))
        };

        // One that has never been listed may have any tool.
        let unlisted = outages.iter().find_map(|(index, cause)| {
            let (namespace, upstream) = config.namespaces.get(*index).zip(upstreams.get(*index))?;
            let is_candidate = !catalog.is_pinned(&namespace.name)
                && (crate::may_start(namespace) || !namespace.prefix.is_empty());
            let tool = name
                .split_once(SEPARATOR)
                .filter(|_| !namespace.prefix.is_empty())
                .map_or(&*name, |(_, tool)| tool);
            let tool = call.engine.secrets.redact(tool);
            is_candidate.then(|| {
                (
                    format!("{}{SEPARATOR}{tool}", namespace.name),
                    unavailable(Stage::Resolve, upstream, cause),
                )
            })
        });
        let withheld = if call.origin == Origin::Client {
            catalog.withheld_as(&name)
        } else {
            catalog.withheld().iter().find(|item| item.canonical_name == name)
        };
        let withheld = withheld
            .filter(|item| item.is_tool && self.serves(item.namespace))
            .map(|tool| (tool.canonical_name.clone(), refuse_withheld(call, tool)));
        let concealed =
            catalog.concealed_as(&name).filter(|tool| self.serves(tool.namespace)).map(|tool| {
                (
                    tool.canonical_name.clone(),
                    Stage::Resolve.refuses(Code::UnknownTool, tool.why).hidden(),
                )
            });
        let Some((canonical_name, failure)) = concealed.or(withheld).or(unlisted) else {
            return unknown();
        };
        policy_of(&canonical_name)
            .and_then(|policy| self.check_visible(call, &policy).err())
            .unwrap_or(failure)
    }
}

/// Gives the upstreams that could own the name their chance to come up.
async fn wait_for_owners(
    call: &Call<'_>,
    Look { snapshot, only, .. }: &Look,
    patience: Duration,
) -> Result<Outages, Failure> {
    let (engine, name, mut outages) =
        (call.engine, &*snapshot.full_name(&call.endpoint, &call.params.name), Outages::new());
    let named = name.split_once(SEPARATOR).filter(|_| call.origin != Origin::Client);
    let owners = match named.and_then(|(namespace, _)| snapshot.config.index_of(namespace)) {
        Some(owner) => vec![owner],
        None => possible_owners(snapshot, *only, name),
    };
    let listed_by_one = async {
        let mut changes = engine.changes();
        while owners.len() == 1 || engine.snapshot().catalog.tool(name).is_none() {
            let _ = changes.changed().await;
        }
    };
    let all_tried = async {
        for (index, upstream) in
            snapshot.upstreams.iter().enumerate().filter(|(index, _)| owners.contains(index))
        {
            let live =
                timeout(patience, upstream.live()).await.unwrap_or_else(|_| Err(still_starting()));
            outages.extend(live.err().map(|cause| (index, cause)));
        }
    };
    let waited = async {
        tokio::select! {
            () = listed_by_one => {}
            () = all_tried => {}
        }
    };
    call.unless_interrupted(waited).await.map_err(|interrupt| interrupt.at(Stage::Resolve))?;
    Ok(outages)
}

fn possible_owners(
    Snapshot { config, catalog, upstreams, .. }: &Snapshot,
    only: Option<usize>,
    name: &str,
) -> Vec<usize> {
    let known = catalog.tool(name).map(|tool| tool.namespace);
    let known = known.or_else(|| catalog.withheld_as(name).map(|tool| tool.namespace));
    let mut owners = match only
        .or(known)
        .or_else(|| config.namespaces.iter().position(|namespace| namespace.is_prefix_of(name)))
    {
        Some(owner) => vec![owner],
        None => config
            .namespaces
            .iter()
            .enumerate()
            .filter(|(_, n)| n.prefix.is_empty())
            .map(|(index, _)| index)
            .collect(),
    };
    // A name that was never pinned is no reason to start a server.
    let sleeps = |index: usize| {
        upstreams.get(index).is_some_and(|upstream| {
            upstream.is_idle() && catalog.is_pinned(&upstream.namespace.name)
        })
    };
    owners.retain(|index| known == Some(*index) || !sleeps(*index));
    owners
}

fn unknown() -> Failure {
    Stage::Resolve.refuses(Code::UnknownTool, "No tool has this name.").hidden()
}

fn refuse_withheld(call: &mut Call<'_>, tool: &Withheld) -> Failure {
    match &tool.reason {
        Reason::Drift(..) => {
            call.entry.detail.reason = Some(tool.reason.to_string().into());
            schema_changed(Stage::Resolve)
        }
        Reason::Unusable(why) => {
            let message = format!("The tool is withheld: {}", sentence(why));
            Stage::Resolve.refuses(Code::UnknownTool, message).hidden()
        }
    }
}

/// Says nothing of what changed: the model must not read any part of an unpinned definition.
pub(super) fn schema_changed(stage: Stage) -> Failure {
    stage.refuses(
        Code::SchemaChanged,
        "The tool is not as it was when it was last reviewed, so it is withheld until an operator \
         reviews it. Nothing was sent.",
    )
}

pub(super) fn unavailable(stage: Stage, upstream: &Upstream, cause: &UpstreamError) -> Failure {
    let (name, cause) = (&upstream.namespace.name, sentence(cause));
    stage
        .fails(Code::UpstreamUnavailable, format!("The tool did not run. Upstream {name}: {cause}"))
        .switchable()
}
