//! The approvals in force that let more than one call pass.

use std::collections::HashMap;

use futures_util::TryStreamExt;
use toolgate_config::Config;
use toolgate_policy::{GUARD, TRUST_TABLE};
use toolgate_store::{Approval, GrantScope, Ruling, Store, StoreError};

use super::tools::Offered;
use crate::approvals;

pub struct StandingGrant(Approval);

/// By principal. One that is wider than its rules now allow answers no call, and is left out.
pub async fn in_force(
    config: &Config,
    store: &Store,
) -> Result<HashMap<String, Vec<StandingGrant>>, StoreError> {
    let mut grants: HashMap<_, Vec<_>> = HashMap::new();
    let mut all = approvals::list(store, true);
    while let Some(listed) = all.try_next().await? {
        let approval = listed.approval;
        if matches!(approval.ruling, Some(Ruling::Approved(scope)) if scope != GrantScope::Once)
            && is_honoured(config, store, &approval).await?
        {
            grants.entry(approval.ask.principal.clone()).or_default().push(StandingGrant(approval));
        }
    }
    Ok(grants)
}

async fn is_honoured(
    config: &Config,
    store: &Store,
    approval: &Approval,
) -> Result<bool, StoreError> {
    let ask = &approval.ask;
    let terms = config.terms_in_force(&ask.rules, &ask.terms);
    let max_grant = config.max_grant(&ask.rules, &terms);
    let approver_of = |id: &String| match terms.iter().find(|own| own.rule == *id) {
        Some(own) => Some(own.terms.approver),
        None if id.starts_with(GUARD) => Some(config.gateway.guard.approver),
        None if id == TRUST_TABLE => Some(config.gateway.approvals.approver),
        None => None,
    };
    let approver = ask.rules.iter().filter_map(approver_of).max().unwrap_or(ask.approver);
    let permitted = store.grants(&ask.principal, &ask.run, approver, max_grant).await?;
    Ok(permitted.iter().any(|grant| grant.id == approval.id)
        && terms.iter().all(|own| approval.satisfies(&own.rule, &own.terms)))
}

impl StandingGrant {
    pub fn is_for(&self, tool: &Offered) -> bool {
        self.0.ask.tool == tool.policy.tool.name && self.0.ask.schema_hash == *tool.hash
    }

    /// Whether it answers the rule with this id or, for [`GUARD`], a concern of the guard's.
    pub fn answers(&self, asker: &str) -> bool {
        let is_guards = |id: &str| asker == GUARD && id.starts_with(asker);
        self.0.ask.rules.iter().any(|id| id == asker || is_guards(id))
    }

    /// Whether it holds only in one run, or for some arguments, destinations or targets.
    pub fn is_partial(&self) -> bool {
        self.0.ruling == Some(Ruling::Approved(GrantScope::Run))
            || self.0.ask.is_for_arguments()
            || self.0.is_for_destinations()
    }

    pub fn describe(&self) -> String {
        let Approval { id, ask, ruling, decided_by, expires_at, .. } = &self.0;
        let reach = match ruling {
            Some(Ruling::Approved(GrantScope::Always)) => "always".to_owned(),
            Some(Ruling::Approved(GrantScope::Run)) => format!("for the run {}", ask.run),
            _ => format!("until {}", humantime::format_rfc3339_seconds(*expires_at)),
        };
        let by = decided_by.as_deref().unwrap_or("someone");
        let what = if ask.is_for_arguments() { "the same arguments" } else { "it" };
        format!("{by} approved {what} {reach}, in the request {id}")
    }
}
