//! The policy as it applies to one tool, and its verdict on a call.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use crate::caller::CallerPolicies;
use crate::condition::Evaluator;
use crate::guard::{Assessment, Trait};
use crate::index::ForTool;
use crate::trust::by_trust;
use crate::{
    Action, Budget, CallFacts, Condition, Effect, Footprint, History, HistoryPattern, Labels,
    Limit, LimitMatch, Meter, OutputRule, Policy, Principal, Redaction, Rule, RuleScope, Shaping,
    ToolFacts, Trust, Unevaluable,
};

/// Stands for the guard among the ids of rules, which cannot look like this.
pub const GUARD: &str = "(guard)";
/// Stands for the trust table in the same way.
pub const TRUST_TABLE: &str = "(trust)";

/// The parts of a [`Policy`] whose scope includes one tool. They are narrowed to a caller per call.
#[derive(Debug)]
pub struct ToolPolicy {
    pub tool: ToolFacts,
    rules: ForTool<Rule>,
    limits: ForTool<Limit>,
    /// The rate that the tool's own settings give it.
    own_limit: Option<Arc<Limit>>,
    pub(crate) by_caller: CallerPolicies,
    outputs: Vec<Arc<OutputRule>>,
    redactions: Vec<Arc<Redaction>>,
    /// Some condition, of a rule or a limit for any tool, reads this tool's calls with `succeeded`.
    pub is_in_history: bool,
}

/// A rule that applies to this tool and this caller, and the value of its condition.
#[derive(Debug, Clone)]
pub struct RuleMatch {
    pub rule: Arc<Rule>,
    pub condition: Result<bool, Unevaluable>,
}

impl RuleMatch {
    /// Whether the rule matches the call. A condition that cannot be evaluated never helps the
    /// caller: it matches for `ask` and `deny`, and not for `allow`.
    pub fn matches(&self) -> bool {
        match self.condition {
            Ok(holds) => holds,
            Err(_) => self.rule.action != Action::Allow,
        }
    }

    fn reason(&self) -> String {
        let mut reason = format!("rule {}", self.rule.id);
        if let Err(why) = &self.condition {
            reason += &format!(" (its condition cannot be evaluated: {why})");
        }
        if let Some(explanation) = &self.rule.reason {
            reason += &format!(": {explanation}");
        }
        reason
    }
}

/// What policy says to do with a call, and why.
#[derive(Debug, Clone)]
pub struct Decision {
    pub action: Action,
    /// Every rule that was evaluated, in order of id.
    pub findings: Vec<RuleMatch>,
    /// The reason, if the trust table decided and not a rule.
    trust_reason: Option<&'static str>,
    /// The guard's reason. It leads any question, whoever asks.
    guard_reason: Option<String>,
    /// The guard asks, about a call that the trust table would let pass.
    pub is_guard_asking: bool,
}

impl Decision {
    /// The enforced rules that gave the action. None if the trust table did.
    pub fn deciding(&self) -> impl Iterator<Item = &RuleMatch> {
        self.findings.iter().filter(|finding| {
            self.trust_reason.is_none()
                && !finding.rule.is_audit
                && finding.rule.action == self.action
                && finding.matches()
        })
    }

    /// Adds a rule that has matched elsewhere than in the policy, as an operator's check has. It
    /// can make the decision stricter, and never milder.
    pub fn add_match(&mut self, rule: Rule) {
        if rule.action >= self.action {
            self.action = rule.action;
            self.trust_reason = None;
        }
        if self.action == Action::Deny {
            self.guard_reason = None;
            self.is_guard_asking = false;
        }
        self.findings.push(RuleMatch { rule: Arc::new(rule), condition: Ok(true) });
    }

    /// The first of the [deciding](Self::deciding) rules.
    pub fn rule(&self) -> Option<&Rule> {
        self.deciding().next().map(|finding| &*finding.rule)
    }

    /// The rules in audit mode that match the call.
    pub fn audited(&self) -> impl Iterator<Item = &Rule> {
        self.findings.iter().filter(|f| f.rule.is_audit && f.matches()).map(|f| &*f.rule)
    }

    /// The id of the first deciding rule, or else [`GUARD`]. `None` if the trust table decided.
    pub fn decider(&self) -> Option<&str> {
        let guard = self.is_guard_asking.then_some(GUARD);
        self.rule().map(|rule| rule.id.as_str()).or(guard)
    }

    pub fn reason(&self) -> Cow<'static, str> {
        match &self.guard_reason {
            Some(reason) if self.decider() == Some(GUARD) => reason.clone().into(),
            Some(reason) => format!("{reason}; {}", self.policy_reason()).into(),
            None => self.policy_reason(),
        }
    }

    /// One reason is enough to deny. An approval answers every rule that asks, so its approver must
    /// be told of them all.
    fn policy_reason(&self) -> Cow<'static, str> {
        let wanted = if self.action == Action::Ask { usize::MAX } else { 1 };
        let reasons = self.deciding().take(wanted).map(RuleMatch::reason);
        let joined = reasons.reduce(|all, next| format!("{}; {next}", all.trim_end_matches('.')));
        joined.map_or(self.trust_reason.unwrap_or_default().into(), Cow::Owned)
    }
}

impl ToolPolicy {
    pub fn new(policy: &Policy, tool: ToolFacts) -> Self {
        let in_scope = |scope: &RuleScope| scope.tool_mismatch(&tool).is_none();
        let outputs = policy.outputs.iter().filter(|rule| in_scope(&rule.scope));
        let redactions = policy.redactions.iter().filter(|rule| in_scope(&rule.scope));
        let own_limit = tool.own_limit.clone().map(|(id, rate)| Limit {
            id,
            meters: vec![Meter::Rate { rate, burst: rate.calls }],
            ..Limit::default()
        });
        Self {
            is_in_history: policy.history_patterns().any(|glob| glob.matches(&tool.name)),
            rules: policy.rule_index.for_tool(&tool),
            limits: policy.limit_index.for_tool(&tool),
            own_limit: own_limit.map(Arc::new),
            by_caller: CallerPolicies::default(),
            outputs: outputs.cloned().collect(),
            redactions: redactions.cloned().collect(),
            tool,
        }
    }

    /// The output budget and the redactions for one caller.
    ///
    /// `client` is `name/version`. A rule can match that or the name alone, in lower case.
    pub fn shaping(&self, caller: &Principal, client: Option<&str>) -> Shaping {
        let is_for_client = |rule: &OutputRule| {
            if rule.clients.matches_all() {
                return true;
            }
            let client = client.unwrap_or_default().to_lowercase();
            let name = client.rsplit_once('/').map_or(&*client, |(name, _)| name);
            rule.clients.matches_set([&*client, name].into_iter())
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

    /// Whether the operator has given the tool's results a budget, for any caller.
    pub fn has_budget(&self) -> bool {
        self.outputs.iter().any(|rule| rule.sets_budget())
    }

    /// Whether the operator's rules can be expected to make a result break its output schema.
    pub fn reshapes_results(&self) -> bool {
        self.has_budget() || self.redactions.iter().any(|rule| rule.rewrites_data())
    }

    pub fn rules_for<'a>(&'a self, caller: &'a Principal) -> impl Iterator<Item = &'a Arc<Rule>> {
        self.rules.for_caller(caller).into_iter()
    }

    pub fn limits_for<'a>(&'a self, caller: &'a Principal) -> impl Iterator<Item = &'a Arc<Limit>> {
        self.limits.for_caller(caller).into_iter().chain(&self.own_limit)
    }

    /// The limits that count this call.
    pub fn limits_on(&self, call: &CallFacts<'_>) -> Vec<LimitMatch> {
        let mut evaluator = Evaluator::new(&self.tool, *call);
        let limits = self.limits_for(call.principal);
        limits.filter_map(|limit| LimitMatch::of(limit, call.principal, &mut evaluator)).collect()
    }

    /// The `when` and the `cost` of each limit for this caller.
    fn limit_conditions<'a>(
        &'a self,
        caller: &'a Principal,
    ) -> impl Iterator<Item = &'a Condition> {
        self.limits_for(caller).flat_map(|limit| limit.expressions())
    }

    /// Whether any rule or limit for this caller reads labels or traits. If none does, they need
    /// not be looked up, and [`decide`](Self::decide) may be given none.
    pub fn reads_labels(&self, caller: &Principal) -> bool {
        self.rules_for(caller).any(|rule| {
            rule.when.as_ref().is_some_and(Condition::reads_labels) || rule.reads_guard()
        }) || self.limit_conditions(caller).any(|read| read.reads_labels() || read.reads_guard())
    }

    /// The patterns of `succeeded` in the conditions for this caller. If there are none,
    /// [`decide`](Self::decide) may be given no history.
    pub fn history_patterns<'a>(&'a self, caller: &'a Principal) -> Vec<&'a HistoryPattern> {
        let conditions = self.rules_for(caller).filter_map(|rule| rule.when.as_ref());
        let conditions = conditions.chain(self.limit_conditions(caller));
        let mut patterns = Vec::from_iter(conditions.flat_map(Condition::history_patterns));
        patterns.sort_by_key(|pattern| pattern.source());
        patterns.dedup_by_key(|pattern| pattern.source());
        patterns
    }

    /// Whether the guard's assessment can matter to a call by this caller. If it cannot,
    /// [`decide`](Self::decide) may be given an empty one.
    pub fn reads_guard(&self, caller: &Principal) -> bool {
        self.tool.trust.is_guarded()
            || self.rules_for(caller).any(|rule| rule.reads_guard())
            || self.limit_conditions(caller).any(Condition::reads_guard)
    }

    /// Whether an enforced rule or a limit names the argument at `path`, a part of it, or what
    /// holds it.
    pub fn names_argument(&self, path: &[String]) -> bool {
        let enforced = self.rules.all().filter(|rule| !rule.is_audit);
        let conditions = enforced.filter_map(|rule| rule.when.as_ref());
        let conditions = conditions.chain(self.limits.all().flat_map(|limit| limit.expressions()));
        let mut uses = conditions.flat_map(|condition| condition.argument_uses());
        uses.any(|used| used.path.starts_with(path) || path.starts_with(&used.path))
    }

    /// `deny` beats `ask` beats `allow`. Where no rule matches, the namespace's trust decides,
    /// and the guard may ask about what that lets pass.
    pub fn decide(&self, call: &CallFacts<'_>) -> Decision {
        self.decide_by(call, |_| true)
    }

    /// The decision as far as it can be known without a call: by the rules that depend on nothing
    /// but the tool and the principal. If it is `deny`, so is every call's.
    pub fn standing_decision(&self, principal: &Principal) -> Decision {
        self.decide_without_call(principal, &serde_json::Value::Null, Rule::is_standing)
    }

    /// What a call gets if nothing about its arguments or its run speaks against it. `None` if it
    /// is allowed only as long as the guard finds nothing in them.
    pub fn usual_action(&self, principal: &Principal) -> Option<Action> {
        let ToolFacts { trust, effect, profile, .. } = &self.tool;
        let standing = self.standing_decision(principal);
        if !trust.is_guarded() || standing.action != Action::Allow || standing.rule().is_some() {
            Some(standing.action)
        } else if profile.has(Trait::Destroys) {
            Some(Action::Ask)
        } else if *effect == Effect::Read && !profile.has(Trait::SendsOutside) {
            Some(Action::Allow)
        } else {
            None
        }
    }

    /// Whether every read of this resource is denied.
    pub fn denies_uri(&self, principal: &Principal, uri: &str) -> bool {
        let is_certain = |rule: &Rule| rule.when.as_ref().is_none_or(Condition::is_standing);
        let arguments = serde_json::json!({ "uri": uri });
        self.decide_without_call(principal, &arguments, is_certain).action == Action::Deny
    }

    fn decide_without_call(
        &self,
        principal: &Principal,
        arguments: &serde_json::Value,
        is_included: impl Fn(&Rule) -> bool,
    ) -> Decision {
        let labels = &Labels::default();
        let guard = &Assessment::default();
        let now = UNIX_EPOCH;
        let footprint = Footprint::none();
        let call = CallFacts {
            principal,
            client: None,
            run: "",
            labels,
            history: History::none(),
            arguments,
            footprint,
            guard,
            now,
        };
        self.decide_by(&call, is_included)
    }

    /// Decides by the rules that `is_included` selects.
    fn decide_by(&self, call: &CallFacts<'_>, is_included: impl Fn(&Rule) -> bool) -> Decision {
        let mut evaluator = Evaluator::new(&self.tool, *call);
        let included = self.rules_for(call.principal).filter(|rule| is_included(rule));
        self.decision_from(included.map(|rule| evaluator.finding(rule)).collect(), call)
    }

    pub(crate) fn decision_from(&self, findings: Vec<RuleMatch>, call: &CallFacts<'_>) -> Decision {
        let enforced =
            findings.iter().filter(|finding| !finding.rule.is_audit && finding.matches());
        let by_rule = enforced.map(|finding| finding.rule.action).max();
        let by_rule = by_rule.filter(|_| self.tool.trust != Trust::Blocked);
        let (by_table, table_reason) = by_trust(self.tool.trust, self.tool.effect);
        let is_guard_asking = self.tool.trust.is_guarded()
            && by_table == Action::Allow
            && matches!(by_rule, None | Some(Action::Ask))
            && !call.guard.concerns.is_empty();
        let action = if is_guard_asking { Action::Ask } else { by_rule.unwrap_or(by_table) };
        Decision {
            action,
            findings,
            trust_reason: by_rule.is_none().then_some(table_reason),
            guard_reason: if action == Action::Ask { call.guard.reason() } else { None },
            is_guard_asking,
        }
    }
}
