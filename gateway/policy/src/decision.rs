//! The policy as it applies to one tool, and its verdict on a call.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use crate::condition::Evaluator;
use crate::trust::by_trust;
use crate::{
    Action, Budget, CallFacts, Condition, Labels, Limit, Location, Meter, OutputRule, Per, Policy,
    Principal, Redaction, Rule, Scope, Shaping, ToolFacts, Trust, Unevaluable,
};

#[derive(Debug)]
pub struct ToolPolicy {
    pub tool: ToolFacts,
    rules: Vec<Arc<Rule>>,
    limits: Vec<Arc<Limit>>,
    outputs: Vec<Arc<OutputRule>>,
    redactions: Vec<Arc<Redaction>>,
}

/// A rule that is about this tool and this caller, and what its condition came to.
#[derive(Debug, Clone)]
pub struct Finding {
    pub rule: Arc<Rule>,
    pub condition: Result<bool, Unevaluable>,
}

impl Finding {
    /// A condition that cannot be evaluated never helps the caller.
    pub fn matches(&self) -> bool {
        *self.condition.as_ref().unwrap_or(&(self.rule.action != Action::Allow))
    }
}

#[derive(Debug, Clone)]
pub struct Decision {
    pub action: Action,
    /// In order of id.
    pub findings: Vec<Finding>,
    /// `Some` where the trust table decided.
    trust_reason: Option<&'static str>,
}

impl Decision {
    /// The enforced rules that gave the action. None if the trust table did.
    pub fn deciding(&self) -> impl Iterator<Item = &Finding> {
        let decides =
            |f: &&Finding| !f.rule.is_audit && f.rule.action == self.action && f.matches();
        self.findings.iter().filter(decides).filter(|_| self.trust_reason.is_none())
    }

    pub fn rule(&self) -> Option<&Rule> {
        self.deciding().next().map(|finding| &*finding.rule)
    }

    /// The rules in audit mode that would have had a say.
    pub fn audited(&self) -> impl Iterator<Item = &Rule> {
        self.findings.iter().filter(|f| f.rule.is_audit && f.matches()).map(|f| &*f.rule)
    }

    pub fn reason(&self) -> std::borrow::Cow<'static, str> {
        let Some(Finding { rule, condition }) = self.deciding().next() else {
            return self.trust_reason.unwrap_or_default().into();
        };
        let mut reason = format!("rule {}", rule.id);
        if let Err(why) = condition {
            reason += &format!(" (its condition cannot be evaluated: {why})");
        }
        rule.reason.iter().fold(reason, |head, words| format!("{head}: {words}")).into()
    }
}

impl ToolPolicy {
    pub fn new(policy: &Policy, tool: ToolFacts) -> Self {
        let rules = policy.rules().iter().filter(|rule| rule.tool_mismatch(&tool).is_none());
        let limits =
            policy.limits().iter().filter(|limit| limit.scope.tool_mismatch(&tool).is_none());
        let own_limit = tool.own_limit.clone().map(|(id, rate)| Limit {
            id,
            scope: Scope::default(),
            per: Per::default(),
            meters: vec![Meter::Rate { rate, burst: rate.calls }],
        });
        Self {
            rules: rules.cloned().collect(),
            limits: limits.cloned().chain(own_limit.map(Arc::new)).collect(),
            outputs: policy
                .outputs
                .iter()
                .filter(|rule| rule.scope.tool_mismatch(&tool).is_none())
                .cloned()
                .collect(),
            redactions: policy
                .redactions
                .iter()
                .filter(|rule| rule.scope.tool_mismatch(&tool).is_none())
                .cloned()
                .collect(),
            tool,
        }
    }

    /// A client is matched by its name, or by `name/version`, in lower case.
    pub fn shaping(&self, caller: &Principal, client: Option<&str>) -> Shaping {
        let is_for_client = |rule: &OutputRule| {
            if rule.clients.matches_all() {
                return true;
            }
            let client = client.unwrap_or_default().to_lowercase();
            rule.clients.matches_set(
                [&*client, client.rsplit_once('/').map_or(&*client, |(name, _)| name)].into_iter(),
            )
        };
        let outputs = self
            .outputs
            .iter()
            .map(Arc::as_ref)
            .filter(|rule| rule.scope.caller_mismatch(caller).is_none() && is_for_client(rule));
        let redactions =
            self.redactions.iter().filter(|rule| rule.scope.caller_mismatch(caller).is_none());
        Shaping {
            enforces_schema: outputs.clone().any(|rule| rule.enforces_schema),
            budget: Budget::of(outputs),
            results: redactions.clone().filter(|rule| rule.in_results).cloned().collect(),
            arguments: redactions.filter(|rule| rule.in_arguments).cloned().collect(),
        }
    }

    pub fn rules_for<'a>(&'a self, caller: &'a Principal) -> impl Iterator<Item = &'a Arc<Rule>> {
        self.rules.iter().filter(|rule| rule.scope.caller_mismatch(caller).is_none())
    }

    pub fn limits_for<'a>(&'a self, caller: &'a Principal) -> impl Iterator<Item = &'a Arc<Limit>> {
        self.limits.iter().filter(|limit| limit.scope.caller_mismatch(caller).is_none())
    }

    /// If not, [`decide`](Self::decide) may be given none, and they need not be looked up.
    pub fn reads_labels(&self, caller: &Principal) -> bool {
        self.rules_for(caller)
            .any(|rule| rule.when.as_ref().is_some_and(|when| when.reads_labels()))
    }

    /// `deny` beats `ask` beats `allow`. Where no rule matches, the namespace's trust decides.
    pub fn decide(&self, call: &CallFacts<'_>) -> Decision {
        self.decide_by(call, |_| true)
    }

    /// The decision as far as it can be known without a call: by the rules that depend on nothing
    /// but the tool and the principal. If it is `deny`, so is every call's.
    pub fn standing_decision(&self, principal: &Principal) -> Decision {
        self.decide_ahead(principal, &serde_json::Value::Null, Rule::is_standing)
    }

    /// Whether every read of this resource is denied.
    pub fn denies_uri(&self, principal: &Principal, uri: &str) -> bool {
        let is_certain = |rule: &Rule| rule.when.as_ref().is_none_or(Condition::is_standing);
        self.decide_ahead(principal, &serde_json::json!({ "uri": uri }), is_certain).action
            == Action::Deny
    }

    fn decide_ahead(
        &self,
        principal: &Principal,
        arguments: &serde_json::Value,
        counts: impl Fn(&Rule) -> bool,
    ) -> Decision {
        let labels = &Labels::default();
        self.decide_by(
            &CallFacts { principal, client: None, run: "", labels, arguments, now: UNIX_EPOCH },
            counts,
        )
    }

    fn decide_by(&self, call: &CallFacts<'_>, counts: impl Fn(&Rule) -> bool) -> Decision {
        let mut evaluator = Evaluator::new(&self.tool, *call);
        let uri = || {
            Location::of(call.arguments.get("uri").and_then(|uri| uri.as_str()).unwrap_or_default())
                .uri
        };
        let judge = |rule: &Arc<Rule>| {
            let mut condition = match &rule.uris {
                Some(uris) if !uris.matches(&uri()) => Ok(false),
                _ => rule.when.as_ref().map_or(Ok(true), |when| evaluator.holds(when)),
            };
            if let (Ok(true), Some(claim)) = (&condition, rule.scope.undecided_by(call.principal)) {
                condition = Err(Unevaluable::without_claim(claim));
            }
            Finding { rule: Arc::clone(rule), condition }
        };
        let findings: Vec<_> =
            self.rules_for(call.principal).filter(|r| counts(r)).map(judge).collect();
        let enforced =
            findings.iter().filter(|finding| !finding.rule.is_audit && finding.matches());
        match enforced.map(|finding| finding.rule.action).max() {
            Some(action) if self.tool.trust != Trust::Blocked => {
                Decision { action, findings, trust_reason: None }
            }
            _ => {
                let (action, reason) = by_trust(self.tool.trust, self.tool.effect);
                Decision { action, findings, trust_reason: Some(reason) }
            }
        }
    }
}
