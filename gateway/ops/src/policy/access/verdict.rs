//! What the rules, the trust table, the guard, checks and grants make of a caller and a tool.

use serde::Serialize;
use toolgate_config::Config;
use toolgate_core::CheckPoint;
use toolgate_policy::guard::Trait;
use toolgate_policy::{
    Action, Decision, Effect, GUARD, Principal, Rule, TRUST_TABLE, ToolPolicy, Trust,
};

use super::grants::StandingGrant;

const GRANT: &str = "(grant)";
const CHECK_REASON: &str = "when the check says so";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Allow,
    Ask,
    Deny,
    /// Calls get different decisions, by their arguments, their run or their time.
    Depends,
}

/// A decision, and what gives it.
#[derive(Debug, Clone, Serialize)]
pub struct Ground {
    pub decision: Action,
    /// A rule's id, or a word in parentheses for what is no rule.
    pub rule: String,
    pub reason: String,
}

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub access: Access,
    /// What a call gets if none of `exceptions` applies.
    #[serde(flatten)]
    pub usual: Ground,
    pub exceptions: Vec<Ground>,
}

impl Access {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
            Self::Depends => "depends",
        }
    }
}

impl Ground {
    fn new(decision: Action, rule: &str, reason: String) -> Self {
        Self { decision, rule: rule.to_owned(), reason }
    }

    pub(super) fn denial(rule: &str, reason: String) -> Self {
        Self::new(Action::Deny, rule, reason)
    }

    fn of_varying_rule(rule: &Rule) -> Self {
        let reason = match &rule.when {
            Some(when) => {
                format!("when {}", Vec::from_iter(when.source().split_whitespace()).join(" "))
            }
            None => "for the URIs that the rule names".into(),
        };
        Self::new(rule.action, &rule.id, reason)
    }
}

impl Verdict {
    pub(super) fn certain(usual: Ground) -> Self {
        Self::with_exceptions(usual, Vec::new())
    }

    /// `grants` are those that the principal has for the tool.
    pub(super) fn of(
        config: &Config,
        policy: &ToolPolicy,
        principal: &Principal,
        grants: &[&StandingGrant],
    ) -> Self {
        let standing = policy.standing_decision(principal);
        let decider = standing.decider().unwrap_or(TRUST_TABLE);
        let mut usual = Ground::new(standing.action, decider, standing.reason().into_owned());
        if standing.action == Action::Deny {
            return Self::certain(usual);
        }
        let mut exceptions = Vec::new();
        let mut askers = Vec::from_iter(standing.deciding().map(|found| found.rule.id.as_str()));
        if is_guard_watching(policy, &standing) {
            if policy.tool.profile.has(Trait::Destroys) {
                askers.push(GUARD);
                if standing.rule().is_none() {
                    usual = Ground::new(Action::Ask, GUARD, "the tool destroys data".into());
                }
            }
            if policy.tool.effect != Effect::Read || policy.tool.profile.has(Trait::SendsOutside) {
                let reason = "when the guard has a reason to ask".into();
                exceptions.push(Ground::new(Action::Ask, GUARD, reason));
            }
        }
        if askers.is_empty() {
            askers.push(TRUST_TABLE);
        }
        if usual.decision == Action::Ask {
            for grant in grants.iter().filter(|one| askers.iter().all(|id| one.answers(id))) {
                let granted = Ground::new(Action::Allow, GRANT, grant.describe());
                if grant.is_partial() {
                    exceptions.push(granted);
                } else {
                    usual = granted;
                }
            }
        }
        let varying =
            policy.rules_for(principal).filter(|rule| can_win(rule, &standing, principal));
        exceptions.extend(varying.map(|rule| Ground::of_varying_rule(rule)));
        for check in &config.gateway.checks {
            if !check.rule.is_audit && check.sees(CheckPoint::Call, &policy.tool, principal) {
                let ground = |action| Ground::new(action, &check.rule.id, CHECK_REASON.into());
                exceptions.extend([Action::Ask, Action::Deny].map(ground));
            }
        }
        Self::with_exceptions(usual, exceptions)
    }

    fn with_exceptions(usual: Ground, mut exceptions: Vec<Ground>) -> Self {
        exceptions.retain(|exception| exception.decision != usual.decision);
        let access = match usual.decision {
            _ if !exceptions.is_empty() => Access::Depends,
            Action::Allow => Access::Allow,
            Action::Ask => Access::Ask,
            Action::Deny => Access::Deny,
        };
        Self { access, usual, exceptions }
    }
}

/// The guard looks at what the trust table would let pass, unless a rule allows it.
fn is_guard_watching(policy: &ToolPolicy, standing: &Decision) -> bool {
    let passes_table = match policy.tool.trust {
        Trust::Guarded => true,
        Trust::Reviewed => policy.tool.effect == Effect::Read,
        Trust::Trusted | Trust::Untrusted | Trust::Blocked => false,
    };
    passes_table && standing.rule().is_none_or(|rule| rule.action != Action::Allow)
}

/// Whether `rule` matches only some calls, and decides those.
fn can_win(rule: &Rule, standing: &Decision, principal: &Principal) -> bool {
    // No `allow` matches on the strength of groups that the caller may or may not have.
    let groups = principal.groups.iter().map(String::as_str);
    let is_helpless = rule.action == Action::Allow && !rule.scope.groups.matches_set(groups);
    let is_overruled = standing.rule().is_some() && rule.action < standing.action;
    !(rule.is_audit || rule.is_standing() || is_helpless || is_overruled)
}
