//! Listing requests for approval, and ruling on them.
//!
//! An operator who is also the caller counts as that call's user and no more: they can approve it
//! only where the rules let a user answer. Anyone may reject their own request.
//!
//! An operator sees the requests of the callers that they may see, and those whose rules name one
//! of their groups among the `approvers`. The store counts the approvals.

mod listing;

use std::str::FromStr;
use std::time::Duration;

pub use listing::{Coverage, Selection, ShownRequest, count_open, covered_by, list, list_shown};
use toolgate_config::{Config, Gateway, Role};
use toolgate_core::Digest;
use toolgate_policy::{GrantLimit, RuleTerms};
use toolgate_store::{
    Approval, Decided, Decider, GrantScope, NewRuling, Ruling, RulingRefusal, RulingTarget, Store,
    StoreError, Target,
};
use toolgate_wire::text::printable;

use crate::{Operator, storable_note};

const MAX_GRANT_SECONDS: u64 = 30 * 86_400;

/// An operator's answer to a request.
#[derive(Debug, Clone)]
pub enum ApprovalAnswer {
    Approve {
        scope: ApprovalScope,
        /// The ids of the other requests that the operator knows it to cover. `None` allows any.
        covers: Option<Vec<String>>,
    },
    /// Refuses the call, or takes back an approval that is still in force, as `target` allows. The
    /// model is told the reason.
    Reject { reason: Option<String>, target: RulingTarget },
}

/// Which calls an approval lets through.
#[derive(Debug, Clone, Copy, Default)]
pub enum ApprovalScope {
    /// These arguments, one time.
    #[default]
    Once,
    /// Further calls, in the run that asked.
    Run,
    /// Further calls, for this long.
    Time(Duration),
    /// Further calls, until it is taken back.
    Always,
}

#[derive(Debug, thiserror::Error)]
#[error("write `run`, `always`, or a time from 1 s to 30 days")]
pub struct InvalidScope;

impl FromStr for ApprovalScope {
    type Err = InvalidScope;

    fn from_str(text: &str) -> Result<Self, InvalidScope> {
        if text.eq_ignore_ascii_case("run") {
            return Ok(Self::Run);
        }
        if text.eq_ignore_ascii_case("always") {
            return Ok(Self::Always);
        }
        match humantime::parse_duration(text) {
            Ok(time) if (1..=MAX_GRANT_SECONDS).contains(&time.as_secs()) => Ok(Self::Time(time)),
            _ => Err(InvalidScope),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RulingError {
    #[error("there is no request {0}, or it has expired")]
    NoRequest(String),
    #[error("the request {id} has been decided already, by {by}")]
    AlreadyDecided { id: String, by: String },
    #[error("the request {0} has not been approved, so there is nothing to take back")]
    StillOpen(String),
    #[error(
        "nothing was approved, as more requests have come that it would let pass ({0}); look again"
    )]
    CoversMore(usize),
    #[error("the request is your own, so another operator must approve it")]
    OwnRequest,
    #[error("this needs the role approver, and yours is viewer")]
    OnlyViewer,
    #[error(
        "the request needs the approval of {0}, and only a key or a token of your own can show \
         who you are"
    )]
    NeedsAuthentication(String),
    #[error("the request needs the approval of {waiting_for}, and {your_groups}")]
    NotAnApprover { waiting_for: String, your_groups: String },
    #[error("you have approved the request already, and it still needs {0}")]
    AlreadyVoted(String),
    #[error("only its approvers, its caller or an admin may reject the request, and {0}")]
    MayNotReject(String),
    #[error("`max_grant` allows no approval of this request beyond {0}")]
    TooWide(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The request with this id, whatever its state, under the terms that are in force. One that
/// `operator` may not see is answered like one that there is not.
pub async fn find(
    config: &Config,
    store: &Store,
    id: &str,
    operator: &Operator,
) -> Result<(Approval, Vec<RuleTerms>), RulingError> {
    let id = id.trim().to_uppercase();
    let Some(request) = store.approval(&id).await? else {
        return Err(RulingError::NoRequest(id));
    };
    let terms = terms_of(config, &request);
    if !may_see(operator, &request, &terms) {
        return Err(RulingError::NoRequest(id));
    }
    Ok((request, terms))
}

/// Stores the operator's answer to the request `id`, and records it in the ledger. The request
/// stays open if it needs further approvals.
pub async fn rule(
    config: &Config,
    store: &Store,
    id: &str,
    answer: ApprovalAnswer,
    operator: &Operator,
) -> Result<Decided, RulingError> {
    if operator.role < Role::Approver {
        return Err(RulingError::OnlyViewer);
    }
    let (request, terms) = find(config, store, id, operator).await?;
    let id = request.id.clone();
    let expire = config.gateway.approvals.expire;
    let decider = |is_user| Decider {
        name: operator.name.clone(),
        is_user,
        principal: operator.principal.clone(),
    };
    let ruling = match answer {
        ApprovalAnswer::Reject { .. } if !may_reject(operator, &request, &terms) => {
            return Err(RulingError::MayNotReject(your_groups(operator)));
        }
        ApprovalAnswer::Reject { reason, target } => {
            let reason = reason.as_deref().map(|text| printable(text.trim()));
            let reason = storable_note(config, reason.as_deref());
            let rejection = NewRuling::new(&id, Ruling::Rejected, expire, decider(false));
            NewRuling { reason, target, ..rejection }
        }
        ApprovalAnswer::Approve { scope, covers } => {
            let max_grant = config.max_grant(&request.ask.rules, &terms);
            let (scope, lifetime) = grant_within(max_grant, scope, expire)?;
            let decider = decider(operator.is(&request.ask.principal));
            let approval = NewRuling::new(&id, Ruling::Approved(scope), lifetime, decider);
            NewRuling { may_answer: covers, ..approval }
        }
    };
    let lapsed = lapsed_voters(config, store, &request).await?;
    let ruling = NewRuling { terms: Some(terms), lapsed, ..ruling };
    store.decide_approval(ruling).await?.map_err(|refusal| match refusal {
        RulingRefusal::NoRequest => RulingError::NoRequest(id),
        RulingRefusal::AlreadyDecided { by } => RulingError::AlreadyDecided { id, by },
        RulingRefusal::StillOpen => RulingError::StillOpen(id),
        RulingRefusal::AnswersMore(count) => RulingError::CoversMore(count),
        RulingRefusal::NeedsOperator => RulingError::OwnRequest,
        RulingRefusal::NeedsAuthentication(people) => RulingError::NeedsAuthentication(people),
        RulingRefusal::AlreadyVoted(people) => RulingError::AlreadyVoted(people),
        RulingRefusal::NotAnApprover(waiting_for) => {
            RulingError::NotAnApprover { waiting_for, your_groups: your_groups(operator) }
        }
    })
}

/// Those who are suspended, or whom the configuration would no longer let vote as they did.
async fn lapsed_voters(
    config: &Config,
    store: &Store,
    request: &Approval,
) -> Result<Vec<String>, StoreError> {
    let stopped = store.stopped().await?;
    let Gateway { principals, admin, .. } = &config.gateway;
    let may_still_vote = |name: &str, groups: &[String]| {
        // Only the provider knows what has become of one of its users.
        if principals.provider_user(name, None).is_some() {
            return true;
        }
        let Some(account) = principals.account(name) else { return false };
        let is_in_force = |key: &Digest| !stopped.revoked_keys.contains(&key.hex());
        admin.role_of(&account.principal, principals) >= Some(Role::Approver)
            && groups.iter().all(|group| account.principal.groups.contains(group))
            && (account.has_unread_keys || account.admin_keys.iter().any(is_in_force))
    };
    let unqualified = request.voters().filter(|(name, groups)| !may_still_vote(name, groups));
    let suspended = stopped.suspensions.iter().filter(|stop| stop.target == Target::Principal);
    let names = unqualified.map(|(name, _)| name).chain(suspended.map(|stop| &*stop.name));
    Ok(names.map(String::from).collect())
}

fn terms_of(config: &Config, request: &Approval) -> Vec<RuleTerms> {
    config.terms_in_force(&request.ask.rules, &request.ask.terms)
}

fn may_see(operator: &Operator, request: &Approval, terms: &[RuleTerms]) -> bool {
    operator.visibility.covers(&request.ask.groups)
        || terms.iter().any(|rule| rule.terms.names_any(operator.groups()))
}

/// An admin need not be an approver, since whoever can stop the tool can stop one call of it.
fn may_reject(operator: &Operator, request: &Approval, terms: &[RuleTerms]) -> bool {
    let mut demands =
        terms.iter().map(|rule| &rule.terms).filter(|terms| terms.needs_authentication());
    operator.role == Role::Admin
        || operator.is(&request.ask.principal)
        || demands.clone().next().is_none()
        || demands.any(|terms| terms.admits(operator.groups()))
}

fn your_groups(operator: &Operator) -> String {
    let claim = operator.principal.as_ref().and_then(|own| own.missing_groups_claim.as_ref());
    match (claim, operator.groups()) {
        (Some(claim), _) => format!("the provider did not list your groups in the claim `{claim}`"),
        (None, []) => "you are in no group".to_owned(),
        (None, groups) => format!("your groups are {}", groups.join(", ")),
    }
}

/// The scope and the lifetime of the grant that is `wanted`. That of one call lasts for `expire`.
fn grant_within(
    max_grant: GrantLimit,
    wanted: ApprovalScope,
    expire: Duration,
) -> Result<(GrantScope, Duration), RulingError> {
    let (scope, lifetime) = match wanted {
        ApprovalScope::Once => (GrantScope::Once, expire),
        ApprovalScope::Run => (GrantScope::Run, GrantScope::lifetime_of_run(max_grant)),
        ApprovalScope::Time(time) => (GrantScope::Time, time),
        ApprovalScope::Always => (GrantScope::Always, Duration::MAX),
    };
    if !scope.is_within(max_grant, lifetime) {
        return Err(RulingError::TooWide(widest(max_grant)));
    }
    Ok((scope, lifetime))
}

fn widest(limit: GrantLimit) -> String {
    match limit {
        GrantLimit::Once => "one call".to_owned(),
        GrantLimit::Run => "its run".to_owned(),
        GrantLimit::Time(time) => humantime::format_duration(time).to_string(),
        GrantLimit::Always => "always".to_owned(),
    }
}
