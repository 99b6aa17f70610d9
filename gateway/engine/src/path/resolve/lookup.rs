//! Looks a call's tool up in one snapshot.

use std::sync::Arc;

use toolgate_catalog::Tool;
use toolgate_config::SEPARATOR;
use toolgate_core::{Code, Stage};
use toolgate_policy::{Effect, ToolPolicy};
use toolgate_wire::Method;

use super::{Outage, Resolved, absence, subject};
use crate::call::{Call, Draft, Failure, Origin, Pass};
use crate::snapshot::Snapshot;

const NO_PRINCIPAL: &str = "The principal is not configured, or its credential is revoked.";
const OUTSIDE_CONTRACT: &str = "It is outside the contract of the caller's agent.";
const CANARY_WRITES: &str = "A canary must be a read. Nothing was sent.";
const SWITCH_CHANGES_KIND: &str = "A contract switches only from a read to a read, or from a \
    change to a change. Nothing was sent.";

pub struct Lookup {
    pub snapshot: Arc<Snapshot>,
    pub pass: Pass,
    /// The one namespace that the caller's endpoint serves, unless it serves the whole gateway.
    pub only: Option<usize>,
}

/// What a request is addressed to.
pub struct Addressee<'a> {
    /// The tool, or what stands in for one.
    pub tool: &'a Arc<Tool>,
    /// The tool that began the task, for a request about one.
    pub task_tool: Option<&'a Arc<Tool>>,
    /// The arguments with the upstream's own names in them, where those differ from the caller's.
    pub translated: Option<String>,
}

impl<'a> Addressee<'a> {
    pub fn plain(tool: &'a Arc<Tool>) -> Self {
        Self { tool, task_tool: None, translated: None }
    }
}

impl Lookup {
    pub async fn take(call: &Call<'_>, draft: &mut Draft) -> Result<Self, Failure> {
        let suspensions = call.engine.suspensions.seen_by(&call.identity).await;
        let suspensions =
            suspensions.map_err(|cause| Failure::store_unavailable(Stage::Resolve, cause))?;
        let snapshot = call.engine.snapshot();
        let Some(pass) = Pass::over(&snapshot, suspensions, call) else {
            return Err(
                Failure::refused(Stage::Identify, Code::PolicyDenied, NO_PRINCIPAL).hidden()
            );
        };
        draft.entry.detail.groups.clone_from(&pass.principal.groups);
        draft.trace_level = draft.trace_level.min(pass.contract.trace_level);
        let only = snapshot.namespace_at(&call.endpoint).ok_or_else(absence::unknown_tool)?;
        Ok(Self { snapshot, pass, only })
    }

    pub fn serves(&self, namespace: usize) -> bool {
        self.only.is_none_or(|only| only == namespace)
    }

    /// `None` if the snapshot has no such tool. Fails if it has, and the caller may not use it.
    pub fn find(
        &self,
        call: &Call<'_>,
        draft: &mut Draft,
        outages: &[Outage],
    ) -> Result<Option<Resolved>, Failure> {
        let Some(Addressee { tool, task_tool, translated }) = self.target(call, draft)? else {
            return Ok(None);
        };
        let upstream = match self.snapshot.upstreams.get(tool.namespace) {
            Some(upstream) if self.serves(tool.namespace) => upstream,
            _ => return Ok(None),
        };
        let maker = task_tool.unwrap_or(tool);
        let shaping = maker.policy.shaping(&self.pass.principal, call.client.as_deref());
        draft.shaping = shaping.clone();
        draft.tool = Some(Arc::clone(maker));
        let detail = &mut draft.entry.detail;
        detail.schema_hash = tool.has_pin().then(|| tool.hash.to_string());
        detail.drifted = tool.is_drifted;
        detail.effect = Some(tool.behaviour.effect);

        self.check_reachable(call, draft, &tool.policy, task_tool)?;
        check_kind(call, tool)?;

        let contract_fallbacks = self.contract_fallbacks(call, tool);
        let may_switch = matches!(call.origin, Origin::Client | Origin::Compensation(_));
        let outage = outages.iter().find(|outage| outage.namespace == tool.namespace);
        Ok(Some(Resolved {
            pass: self.pass.clone(),
            tool: Arc::clone(tool),
            task_tool: task_tool.cloned(),
            arguments: translated.map(Arc::from).or_else(|| call.arguments.clone()),
            shaping,
            upstream: upstream.clone(),
            outage: outage.map(|outage| outage.cause.clone()),
            has_fallback: may_switch
                && !(tool.fallback.is_empty() && contract_fallbacks.is_empty()),
            contract_fallbacks,
        }))
    }

    fn target(&self, call: &Call<'_>, draft: &mut Draft) -> Result<Option<Addressee<'_>>, Failure> {
        if call.method != Method::CallTool {
            return subject::find(self, call, draft);
        }
        let catalog = &self.snapshot.catalog;
        let tool = match call.origin {
            Origin::Client => catalog.tool(&self.snapshot.full_name(&call.endpoint, &call.name)),
            _ => catalog.canonical(&call.name),
        };
        Ok(tool.map(Addressee::plain))
    }

    /// Refuses a tool that the caller cannot see. From here on, the entry names it as policies do.
    pub fn check_reachable(
        &self,
        call: &Call<'_>,
        draft: &mut Draft,
        policy: &ToolPolicy,
        task_tool: Option<&Arc<Tool>>,
    ) -> Result<(), Failure> {
        let entry = &mut draft.entry;
        if entry.tool != policy.tool.name {
            let called_as = std::mem::replace(&mut entry.tool, policy.tool.name.clone());
            entry.detail.called_as.get_or_insert(called_as);
        }
        let tool = match call.method {
            Method::CallTool => Some(&policy.tool.name),
            _ => task_tool.map(|tool| &tool.canonical_name),
        };
        // A fallback is part of the tool that it stands in for.
        let is_exempt = matches!(call.origin, Origin::Fallback(_) | Origin::Canary);
        if !is_exempt && !self.pass.is_within_contract(&call.endpoint, tool) {
            let refusal = Failure::refused(Stage::Resolve, Code::PolicyDenied, OUTSIDE_CONTRACT);
            return Err(refusal.hidden());
        }
        self.pass.check_visible(draft, policy)
    }

    fn contract_fallbacks(&self, call: &Call<'_>, tool: &Tool) -> Vec<String> {
        let (Some(agent), Method::CallTool) = (&self.pass.contract.agent, tool.method) else {
            return Vec::new();
        };
        let catalog = &self.pass.catalog;
        let may_fit = |name: &str| match catalog.canonical(name) {
            Some(fallback) => is_same_kind(tool, fallback),
            // A server that has never been listed may still be starting. The fallback's own call
            // waits for it, and checks the tool's kind then.
            None => name.split_once(SEPARATOR).is_some_and(|(stem, _)| !catalog.is_pinned(stem)),
        };
        let names = agent.plan.switch_to.iter().map(|(name, _)| name);
        names
            .filter(|name| **name != tool.canonical_name && may_fit(name))
            .filter(|name| self.pass.is_within_contract(&call.endpoint, Some(name)))
            .cloned()
            .collect()
    }
}

/// Refuses a tool whose effect does not suit a call that the gateway makes of its own accord.
fn check_kind(call: &Call<'_>, tool: &Tool) -> Result<(), Failure> {
    if call.origin == Origin::Canary && tool.behaviour.effect != Effect::Read {
        return Err(Failure::refused(Stage::Resolve, Code::PolicyDenied, CANARY_WRITES));
    }
    let switched_from = call.fallback.as_ref().and_then(|terms| terms.switched_from.as_ref());
    if switched_from.is_some_and(|failed| !is_same_kind(failed, tool)) {
        return Err(Failure::refused(Stage::Resolve, Code::PolicyDenied, SWITCH_CHANGES_KIND));
    }
    Ok(())
}

/// Whether both tools read or both change. A read must not pass for a change that has failed, nor
/// a change be made for a read.
fn is_same_kind(one: &Tool, other: &Tool) -> bool {
    let is_read = |tool: &Tool| tool.behaviour.effect == Effect::Read;
    is_read(one) == is_read(other)
}
