//! Why a call would get its answer, worked out from the files and without making it.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde_json::{Value, json};
use toolgate_catalog::{Lock, NoSuchTool, arguments_offline, facts_offline};
use toolgate_config::Config;
use toolgate_policy::{
    Action, CallFacts, Decision, Labels, Principal, Rule, Shaping, ToolFacts, ToolPolicy,
};
use toolgate_store::Suspension;

pub struct Supposed<'a> {
    pub tool: &'a str,
    pub arguments: Value,
    pub principal: &'a Principal,
    pub client: Option<&'a str>,
    /// Empty for none.
    pub run: &'a str,
    pub labels: &'a Labels,
    pub suspensions: &'a [Suspension],
}

pub struct Explanation {
    pub action: Action,
    pub reason: String,
    pub rule: Option<String>,
    pub policy: ToolPolicy,
    pub is_listed: bool,
    /// Each rule's id, action and outcome.
    pub rules: Vec<[String; 3]>,
    pub limits: Vec<String>,
    pub shaping: Shaping,
    policy_hash: String,
}

impl Supposed<'_> {
    pub fn explain(self, config: &Config, lock: &Lock) -> Result<Explanation, NoSuchTool> {
        let Self { principal, client, run, labels, .. } = self;
        let policy =
            ToolPolicy::new(&config.policies.policy, facts_offline(config, lock, self.tool)?);
        let arguments = &arguments_offline(config, &policy.tool, self.arguments);
        let decision = policy.decide(&CallFacts {
            principal,
            client,
            run,
            labels,
            arguments,
            now: SystemTime::now(),
        });
        let suspension = self
            .suspensions
            .iter()
            .find(|suspension| suspension.stops(&principal.name, &policy.tool));
        let (action, reason) = match suspension {
            Some(stop) => {
                (Action::Deny, format!("the {} was suspended by {}", stop.target.as_str(), stop.by))
            }
            None => (decision.action, decision.reason().into_owned()),
        };
        let row = |rule: &Rule| {
            [
                rule.id.clone(),
                rule.action.as_str().into(),
                outcome(rule, &policy.tool, principal, &decision),
            ]
        };
        Ok(Explanation {
            action,
            reason,
            rule: decision.rule().filter(|_| suspension.is_none()).map(|rule| rule.id.clone()),
            is_listed: suspension.is_none()
                && policy.standing_decision(principal).action != Action::Deny,
            rules: config.policies.policy.rules().iter().map(|rule| row(rule)).collect(),
            limits: policy.limits_for(principal).map(|limit| limit.id.clone()).collect(),
            shaping: policy.shaping(principal, client),
            policy_hash: config.policies.policy.hash().into(),
            policy,
        })
    }
}

impl Explanation {
    pub fn redactions(&self) -> BTreeSet<String> {
        self.shaping
            .results
            .iter()
            .chain(&self.shaping.arguments)
            .map(|rule| rule.id.clone())
            .collect()
    }

    pub fn max_bytes(&self) -> Option<usize> {
        Some(self.shaping.budget.bytes).filter(|bytes| *bytes != usize::MAX)
    }

    pub fn to_json(&self) -> Value {
        let rules = self
            .rules
            .iter()
            .map(|[id, action, outcome]| json!({ "id": id, "action": action, "outcome": outcome }));
        let budget = self.shaping.budget;
        json!({
            "decision": self.action, "reason": self.reason, "rule": self.rule, "tool": self.policy.tool.name,
            "listed": self.is_listed, "rules": Vec::from_iter(rules), "limits": self.limits, "policy_hash": self.policy_hash,
            "output": { "max_tokens": budget.tokens, "max_bytes": self.max_bytes(), "overflow": budget.overflow, "redactions": self.redactions() },
        })
    }
}

fn outcome(rule: &Rule, tool: &ToolFacts, principal: &Principal, decision: &Decision) -> String {
    let Some(finding) = decision.findings.iter().find(|finding| finding.rule.id == rule.id) else {
        let key = rule.tool_mismatch(tool).or(rule.scope.caller_mismatch(principal));
        return format!("left out by `{}`", key.unwrap_or_default());
    };
    let verdict = match finding.matches() {
        false if finding.condition.is_ok() => "its condition is false",
        false => "does not match",
        true if rule.is_audit => "matches, in audit mode",
        true if decision.deciding().any(|deciding| deciding.rule.id == rule.id) => "decides",
        true => "matches, and is overruled",
    };
    match &finding.condition {
        Ok(_) => verdict.to_owned(),
        Err(why) => format!("{verdict}, as its condition cannot be evaluated: {why}"),
    }
}
