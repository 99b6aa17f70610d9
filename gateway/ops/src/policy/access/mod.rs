//! Who may call what, as far as that can be said without a call.
//!
//! The answer for a caller and a tool follows a call's own path: the catalog, the contracts, the
//! suspensions, the rules, and the approvals that are in force. Limits are left out, as they say
//! how often and not whether.

mod callers;
mod grants;
mod tools;
mod verdict;

use std::collections::HashMap;

use callers::Holder;
use grants::StandingGrant;
use serde::Serialize;
use toolgate_catalog::{Lock, LockError};
use toolgate_config::{Config, NoCredential};
use toolgate_policy::{CLIENT_NAMESPACE, Effect};
use toolgate_store::{Store, StoreError, Suspension};
use tools::Offered;
pub use verdict::{Access, Ground, Verdict};

use super::ExplainError;
use crate::Survey;

/// What is asked. Empty lists stand for all.
#[derive(Debug, Default)]
pub struct AccessQuery {
    /// Globs over tools' names.
    pub tools: Vec<String>,
    pub principals: Vec<String>,
    /// With `principals`, the groups to count them in. Without, the groups to answer for.
    pub groups: Option<Vec<String>>,
    /// Answers for every known group, in place of every principal.
    pub by_group: bool,
    /// The contract that calls are made under.
    pub agent: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum AccessError {
    #[error("`{0}` is not a glob; `*` matches any text, as in \"files__*\"")]
    NotAGlob(String),
    #[error("`{name}` matches no pinned tool{hint}")]
    NoSuchTool { name: String, hint: String },
    #[error("no principal in gateway.toml is in the group `{0}`")]
    NoSuchGroup(String),
    #[error("there is no agents/{0}.agent.yaml")]
    NoSuchAgent(String),
    #[error(transparent)]
    Principal(#[from] ExplainError),
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// All that the answers rest on. They are worked out one at a time, as there can be millions.
pub struct AccessReview<'a> {
    config: &'a Config,
    agent: Option<String>,
    holders: Vec<Holder>,
    tools: Vec<Offered>,
    suspensions: Vec<Suspension>,
    /// By principal.
    grants: HashMap<String, Vec<StandingGrant>>,
}

#[derive(Serialize)]
pub struct AccessRow<'a> {
    /// `None` if the row is about any member of `groups`.
    pub principal: Option<&'a str>,
    pub groups: &'a [String],
    /// False if the provider did not say, so that the principal may be in any group.
    pub groups_known: bool,
    /// When the provider last named the principal's groups.
    pub last_seen: Option<&'a str>,
    pub tool: &'a str,
    pub effect: Effect,
    #[serde(flatten)]
    pub verdict: Verdict,
}

impl<'a> AccessReview<'a> {
    /// `store` is `None` for a deployment that has no state yet. `survey` is what upstreams list
    /// now, if they have been asked.
    pub async fn prepare(
        config: &'a Config,
        lock: &Lock,
        store: Option<&Store>,
        survey: Survey<'_>,
        query: AccessQuery,
    ) -> Result<Self, AccessError> {
        if let Some(name) = query.agent.as_ref().filter(|name| config.agent(name).is_none()) {
            return Err(AccessError::NoSuchAgent(name.clone()));
        }
        let holders = callers::find(config, store, &query).await?;
        let tools = tools::find(config, lock, store, survey, &query.tools).await?;
        let mut suspensions = Vec::new();
        let mut grants = HashMap::new();
        if let Some(store) = store {
            suspensions = store.stopped().await?.suspensions;
            grants = grants::in_force(config, store).await?;
        }
        Ok(Self { config, agent: query.agent, holders, tools, suspensions, grants })
    }

    /// By caller, and then by tool.
    pub fn rows(&self) -> impl Iterator<Item = AccessRow<'_>> {
        self.holders.iter().flat_map(move |holder| {
            self.tools.iter().map(move |tool| AccessRow {
                principal: holder.name(),
                groups: &holder.principal.groups,
                groups_known: holder.principal.missing_groups_claim.is_none(),
                last_seen: holder.last_seen.as_deref(),
                tool: &tool.policy.tool.name,
                effect: tool.policy.tool.effect,
                verdict: self.verdict(holder, tool),
            })
        })
    }

    fn verdict(&self, holder: &Holder, tool: &Offered) -> Verdict {
        if let Some(obstacle) = self.obstacle(holder, tool) {
            return Verdict::certain(obstacle);
        }
        let grants = holder.name().and_then(|name| self.grants.get(name));
        let grants = grants.into_iter().flatten().filter(|grant| grant.is_for(tool));
        Verdict::of(self.config, &tool.policy, &holder.principal, &Vec::from_iter(grants))
    }

    /// What refuses every call, whatever the rules say.
    fn obstacle(&self, holder: &Holder, tool: &Offered) -> Option<Ground> {
        let name = &holder.principal.name;
        let facts = &tool.policy.tool;
        if let Some(absence) = &tool.absence {
            return Some(absence.clone());
        }
        if facts.namespace != CLIENT_NAMESPACE && !self.is_within_contract(name, tool) {
            return Some(Ground::denial("(contract)", "it is outside the agent's contract".into()));
        }
        if let Some(stop) = self.suspensions.iter().find(|stop| stop.stops(name, facts)) {
            let reason = format!("the {} was suspended by {}", stop.target.as_str(), stop.by);
            return Some(Ground::denial("(suspended)", reason));
        }
        let credentials = self.config.namespace(&facts.namespace)?.source.per_principal()?;
        if matches!(credentials.of(holder.name()?), Err(NoCredential::LeftOut)) {
            let reason = "the namespace's `principals` has no entry for the caller";
            return Some(Ground::denial("(credentials)", reason.into()));
        }
        None
    }

    /// A principal that is confined to several contracts has what any of them allows.
    fn is_within_contract(&self, principal: &str, tool: &Offered) -> bool {
        let principals = &self.config.gateway.principals;
        let allows = |agent: &String| {
            let contract = self.config.agent(agent);
            tool.is_tool && contract.is_some_and(|own| own.allows(&tool.policy.tool.name))
        };
        let confined_to = principals.account(principal).and_then(|own| own.agents.as_ref());
        match (&self.agent, confined_to) {
            (Some(agent), _) => principals.may_act_as(principal, Some(agent)) && allows(agent),
            (None, Some(agents)) => agents.iter().any(allows),
            (None, None) => true,
        }
    }
}
