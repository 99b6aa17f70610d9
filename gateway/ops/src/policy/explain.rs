//! Why a call would get its answer, worked out without making it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::Serialize;
use serde_json::Value;
use toolgate_catalog::{LockError, LockFile, NoSuchTool, facts_offline};
use toolgate_config::Config;
use toolgate_core::{CheckPoint, cpu_heavy};
use toolgate_engine::{GuardedCall, RunSoFar};
use toolgate_policy::guard::{Assessment, Circumstances, Fingerprinter, Memory, Trait, assess};
use toolgate_policy::{
    Action, CallFacts, Decision, Footprint, History, Labels, LimitMatch, Overflow, Principal, Rule,
    Shaping, ToolFacts, ToolPolicy,
};
use toolgate_store::{Store, StoreError, Suspension};
use utoipa::ToSchema;

use super::arguments::{as_judged, footprint_offline};
use super::{CallAnswer, Subject, SubjectSummary};

/// The call to explain.
pub struct HypotheticalCall<'a> {
    pub tool: &'a str,
    pub arguments: Value,
    pub principal: &'a Principal,
    /// As `NAME/VERSION`.
    pub client: Option<&'a str>,
    /// The run whose labels and memory count.
    pub run: Option<&'a str>,
    /// Further labels to count as gathered.
    pub labels: &'a [String],
}

pub struct Explanation {
    pub action: Action,
    pub reason: String,
    /// The id of the rule that decides, if one does.
    pub rule: Option<String>,
    pub policy: ToolPolicy,
    /// Whether the principal would find the tool in its list.
    pub is_listed: bool,
    /// The labels that the call was judged by.
    pub labels: Labels,
    pub footprint: Footprint,
    pub guard: Assessment,
    pub rules: Vec<RuleExplanation>,
    /// The limits that would count the call.
    pub limits: Vec<LimitMatch>,
    /// The checks that would see the call or its result. They are not asked.
    pub checks: Vec<String>,
    pub shaping: Shaping,
    pub policy_hash: String,
}

/// The part that one rule plays in a decision.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct RuleExplanation {
    pub id: String,
    #[schema(value_type = String)]
    pub action: Action,
    pub outcome: String,
    /// Set if the rule matches the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub source: Option<RuleSource>,
}

/// A rule as it was written.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct RuleSource {
    /// From the deployment's folder.
    pub file: String,
    pub line: usize,
    pub text: String,
}

/// What the policy makes of a call, as both fronts give it to programs.
#[derive(Debug, Serialize, ToSchema)]
pub struct ExplanationSummary {
    /// Null where the deployment's state is not known, or is not what was asked about.
    #[schema(required)]
    answer: Option<CallAnswer>,
    /// That of the rules alone: `allow`, `ask` or `deny`.
    #[schema(value_type = String)]
    decision: Action,
    reason: String,
    #[schema(required)]
    rule: Option<String>,
    tool: String,
    principal: SubjectSummary,
    listed: bool,
    rules: Vec<RuleExplanation>,
    guard: GuardSummary,
    limits: Vec<String>,
    /// What the call would cost, by the id of each limit that has a `cost`.
    costs: BTreeMap<String, String>,
    /// Why a limit cannot count the call, and so would refuse it, by its id.
    uncountable: BTreeMap<String, String>,
    /// The checks that would see the call or its result. They are not asked.
    checks: Vec<String>,
    output: OutputSummary,
    policy_hash: String,
}

/// What the guard makes of the call.
#[derive(Debug, Serialize, ToSchema)]
pub struct GuardSummary {
    pub tool_traits: Vec<&'static str>,
    pub run_traits: Vec<&'static str>,
    /// Each as the argument, a colon and the origin.
    pub origins: Vec<String>,
    /// Each as its kind, a colon and its reason.
    pub concerns: Vec<String>,
}

/// How the call's result would be shaped.
#[derive(Debug, Serialize, ToSchema)]
struct OutputSummary {
    #[schema(required)]
    max_tokens: Option<usize>,
    #[schema(required)]
    max_bytes: Option<usize>,
    #[schema(value_type = String)]
    overflow: Overflow,
    redactions: BTreeSet<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ExplainError {
    #[error(transparent)]
    NoSuchTool(#[from] NoSuchTool),
    #[error("gateway.toml has no `[principals.{0}]`")]
    NoSuchPrincipal(String),
    #[error("`{0}` has not signed in or called, and is not in gateway.toml; give their groups")]
    NeverSeen(String),
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// `store` is `None` for a deployment that has no state yet, and so no labels or suspensions.
pub async fn explain(
    config: &Config,
    store: Option<&Store>,
    call: HypotheticalCall<'_>,
) -> Result<Explanation, ExplainError> {
    let run = call.run.unwrap_or_default();
    let mut labels = Labels::default();
    let mut suspensions = Vec::new();
    if let Some(store) = store {
        labels = store.labels(&call.principal.name, run).await?;
        suspensions = store.stopped().await?.suspensions;
    }
    if run.is_empty() {
        labels.run.clear();
        labels.traits.clear();
    }
    labels.run.extend(call.labels.iter().cloned());
    labels.principal.extend(call.labels.iter().cloned());
    labels.traits.extend(call.labels.iter().filter_map(|label| Trait::parse(label)));

    let lock = cpu_heavy(|| LockFile::new(&config.gateway.lock).read())?;
    let tool = facts_offline(config, &lock, call.tool.trim(), &call.arguments)?;
    let name = &call.principal.name;
    let arguments = cpu_heavy(|| as_judged(config, &lock, &tool, name, call.arguments));
    let call = HypotheticalCall { arguments, ..call };
    let footprint = cpu_heavy(|| footprint_offline(config, &tool, &call.arguments));
    let guard = assess_guard(config, store, &call, &tool, &footprint, &labels).await?;
    let policy = ToolPolicy::new(&config.policies.policy, tool);
    let patterns = policy.history_patterns(call.principal);
    let history = match store {
        Some(store) => {
            RunSoFar { principal: name, run, until: None }.history(store, &patterns).await?
        }
        None => History::of_new_run(&patterns),
    };
    let grounds = Grounds { footprint, labels, history, guard, suspensions };
    Ok(cpu_heavy(|| judge(config, &call, policy, grounds)))
}

/// What a call is judged by, beside itself and the policy.
struct Grounds {
    footprint: Footprint,
    labels: Labels,
    history: History,
    guard: Assessment,
    suspensions: Vec<Suspension>,
}

async fn assess_guard(
    config: &Config,
    store: Option<&Store>,
    call: &HypotheticalCall<'_>,
    tool: &ToolFacts,
    footprint: &Footprint,
    labels: &Labels,
) -> Result<Assessment, StoreError> {
    let traits = &labels.traits;
    let Some(store) = store else {
        let memory = &Memory::new(Fingerprinter::unkeyed(), Vec::new(), false);
        let allowed = &config.gateway.guard.allowed;
        let circumstances = Circumstances { traits, memory, allowed, footprint };
        return Ok(assess(tool, &call.arguments, circumstances));
    };
    let guarded = GuardedCall {
        tool,
        arguments: &call.arguments,
        footprint,
        bytes: usize::MAX,
        principal: &call.principal.name,
        run: call.run.unwrap_or_default(),
        traits,
        started_at: None,
    };
    Ok(guarded.assess(config, store).await?.assessment)
}

fn judge(
    config: &Config,
    call: &HypotheticalCall<'_>,
    policy: ToolPolicy,
    grounds: Grounds,
) -> Explanation {
    let Grounds { footprint, labels, history, guard, suspensions } = grounds;
    let HypotheticalCall { ref arguments, principal, client, run, .. } = *call;
    let whole_policy = &config.policies.policy;
    let facts = CallFacts {
        principal,
        client,
        run: run.unwrap_or_default(),
        labels: &labels,
        history: &history,
        arguments,
        footprint: &footprint,
        guard: &guard,
        now: SystemTime::now(),
    };
    let decision = policy.decide(&facts);
    let limits = policy.limits_on(&facts);
    let rules = whole_policy.rules().iter().map(|rule| RuleExplanation {
        id: rule.id.clone(),
        action: rule.action,
        outcome: outcome_of(rule, &policy.tool, principal, &decision),
        source: source_of(config, rule, &decision),
    });
    let checks = config.gateway.checks.iter().filter(|check| {
        let points = [CheckPoint::Call, CheckPoint::Result];
        points.into_iter().any(|point| check.sees(point, &policy.tool, principal))
    });
    let mut explanation = Explanation {
        action: decision.action,
        reason: decision.reason().into_owned(),
        rule: decision.decider().map(String::from),
        is_listed: policy.standing_decision(principal).action != Action::Deny,
        labels,
        footprint,
        guard,
        rules: rules.collect(),
        limits,
        checks: checks.map(|check| check.name.clone()).collect(),
        shaping: policy.shaping(principal, client),
        policy_hash: whole_policy.hash().into(),
        policy,
    };
    let stops_it = |one: &&Suspension| one.stops(&principal.name, &explanation.policy.tool);
    if let Some(Suspension { target, by, .. }) = suspensions.iter().find(stops_it) {
        explanation.action = Action::Deny;
        explanation.reason = format!("the {} was suspended by {by}", target.as_str());
        explanation.rule = None;
        explanation.is_listed = false;
    }
    explanation
}

impl Explanation {
    /// The ids of the redactions that apply, to arguments or to results.
    pub fn redactions(&self) -> BTreeSet<String> {
        let Shaping { results, arguments, .. } = &self.shaping;
        results.iter().chain(arguments).map(|rule| rule.id.clone()).collect()
    }

    /// The result's budget in tokens, if it has one.
    pub fn max_tokens(&self) -> Option<usize> {
        Some(self.shaping.budget.tokens).filter(|tokens| *tokens != usize::MAX)
    }

    /// The result's budget in bytes, if it has one.
    pub fn max_bytes(&self) -> Option<usize> {
        Some(self.shaping.budget.bytes).filter(|bytes| *bytes != usize::MAX)
    }

    pub fn guard_summary(&self) -> GuardSummary {
        let Assessment { concerns, origins, .. } = &self.guard;
        GuardSummary {
            tool_traits: Trait::words(&self.policy.tool.profile.traits),
            run_traits: Trait::words(&self.labels.traits),
            origins: origins
                .iter()
                .map(|(name, from)| format!("{name}: {}", from.as_str()))
                .collect(),
            concerns: concerns.iter().map(|one| format!("{}: {one}", one.kind.as_str())).collect(),
        }
    }

    fn by_limit(&self, words: impl Fn(&LimitMatch) -> Option<String>) -> BTreeMap<String, String> {
        self.limits.iter().filter_map(|one| Some((one.limit.id.clone(), words(one)?))).collect()
    }

    pub fn summary(&self, subject: &Subject, answer: Option<CallAnswer>) -> ExplanationSummary {
        ExplanationSummary {
            answer,
            decision: self.action,
            reason: self.reason.clone(),
            rule: self.rule.clone(),
            tool: self.policy.tool.name.clone(),
            principal: subject.summary(),
            listed: self.is_listed,
            rules: self.rules.clone(),
            guard: self.guard_summary(),
            limits: self.limits.iter().map(|one| one.limit.id.clone()).collect(),
            costs: self.by_limit(|one| Some(one.stated_cost()?.to_string())),
            uncountable: self.by_limit(|one| Some(one.fault()?.to_string())),
            checks: self.checks.clone(),
            output: OutputSummary {
                max_tokens: self.max_tokens(),
                max_bytes: self.max_bytes(),
                overflow: self.shaping.budget.overflow,
                redactions: self.redactions(),
            },
            policy_hash: self.policy_hash.clone(),
        }
    }
}

/// `None` unless the rule matches.
fn source_of(config: &Config, rule: &Rule, decision: &Decision) -> Option<RuleSource> {
    decision.findings.iter().find(|finding| finding.rule.id == rule.id && finding.matches())?;
    let place = &config.policies.origins.get(&rule.id)?.table;
    let file = place.path().strip_prefix(&config.gateway.folder).unwrap_or(place.path());
    Some(RuleSource {
        file: file.display().to_string(),
        line: place.line(),
        text: config.secrets.redact(place.text()).into_owned(),
    })
}

fn outcome_of(rule: &Rule, tool: &ToolFacts, principal: &Principal, decision: &Decision) -> String {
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
