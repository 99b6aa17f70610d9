//! What one pass through the stages is judged by.
//!
//! A pass reads one snapshot as it begins, and no stage looks at a later one. A stage that finds
//! after a wait that the world has moved on ends the pass with `Stop::Reconsider`. The snapshot's
//! upstreams are left out, so that a long call keeps no other namespace's old server running.

use std::sync::Arc;

use toolgate_catalog::{Catalog, Endpoint, Tool};
use toolgate_config::{Agent, Config, TraceLevel};
use toolgate_core::{Code, Stage};
use toolgate_policy::{Action, Decision, Principal, ToolPolicy};
use toolgate_store::Suspension;

use super::{Call, Draft, Failure, sentence};
use crate::snapshot::{Snapshot, is_within_contract};

#[derive(Clone)]
pub struct Pass {
    pub config: Arc<Config>,
    pub catalog: Arc<Catalog>,
    pub principal: Arc<Principal>,
    pub contract: Contract,
    /// See [`Call::needs_guard`].
    pub needs_guard: bool,
    suspensions: Arc<[Suspension]>,
}

/// What the agent contracts of a call's endpoint come to.
#[derive(Clone)]
pub struct Contract {
    /// The innermost contract, if the endpoint names any.
    pub agent: Option<Arc<Agent>>,
    /// The lowest level among all of them.
    pub trace_level: TraceLevel,
}

impl Contract {
    pub fn at(endpoint: &Endpoint, config: &Config) -> Self {
        let mut contract = Self { agent: None, trace_level: TraceLevel::Full };
        for agent in endpoint.agents.iter().filter_map(|name| config.agent(name)) {
            contract.trace_level = contract.trace_level.min(agent.trace_level);
            contract.agent = Some(Arc::clone(agent));
        }
        contract
    }
}

impl Pass {
    /// `None` if a reload has removed the caller's principal, or its key.
    pub fn over(
        snapshot: &Snapshot,
        suspensions: Arc<[Suspension]>,
        call: &Call<'_>,
    ) -> Option<Self> {
        Some(Self {
            principal: snapshot.config.gateway.principals.resolve(&call.identity)?,
            contract: Contract::at(&call.endpoint, &snapshot.config),
            config: Arc::clone(&snapshot.config),
            catalog: Arc::clone(&snapshot.catalog),
            needs_guard: call.needs_guard(snapshot),
            suspensions,
        })
    }

    /// Whether the caller's contracts allow the tool with this canonical name. Prompts and
    /// resources have none.
    pub fn is_within_contract(&self, endpoint: &Endpoint, tool: Option<&String>) -> bool {
        is_within_contract(&self.config, &self.principal.name, endpoint, tool)
    }

    /// Refuses a tool that is suspended, or denied to the caller whatever the arguments, as if it
    /// were unknown. This comes before validation, whose errors would give its schema away.
    pub fn check_visible(&self, draft: &mut Draft, policy: &ToolPolicy) -> Result<(), Failure> {
        let stops_it = |stop: &&Suspension| stop.stops(&self.principal.name, &policy.tool);
        if let Some(Suspension { target, by, reason, .. }) = self.suspensions.iter().find(stops_it)
        {
            let why = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            let message = format!("The {} was suspended by {by}{}", target.as_str(), sentence(why));
            return Err(Failure::refused(Stage::Resolve, Code::PolicyDenied, message).hidden());
        }
        self.enforce(draft, &policy.for_caller(&self.principal).standing).map_err(Failure::hidden)
    }

    /// Refuses the call if `decision` denies it.
    pub fn enforce(&self, draft: &mut Draft, decision: &Decision) -> Result<(), Failure> {
        if decision.action != Action::Deny {
            return Ok(());
        }
        draft.note_decision(&self.config, decision);
        let reason = sentence(decision.reason());
        let message = format!("The call is denied. Reason: {reason} Nothing was sent.");
        Err(Failure::refused(Stage::Authorize, Code::PolicyDenied, message))
    }

    /// The tool that made a stored result, if the caller may still use it.
    pub fn visible_source_tool(&self, draft: &mut Draft, name: &str) -> Option<&Arc<Tool>> {
        let tool = self.catalog.by_ledger_name(name)?;
        self.check_visible(draft, &tool.policy).ok()?;
        Some(tool)
    }
}
