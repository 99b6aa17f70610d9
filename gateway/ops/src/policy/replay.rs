//! Past calls against the policy as it is now. The ledger is streamed, and only counts are kept.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::TryStreamExt;
use serde_json::Value;
use toolgate_catalog::{Lock, facts_offline};
use toolgate_config::Config;
use toolgate_core::{CallRecord, CheckRecord, Detail, cpu_heavy, micros};
use toolgate_engine::{GuardedCall, RunSoFar, footprint, whole_arguments};
use toolgate_policy::guard::Assessment;
use toolgate_policy::{Action, CallFacts, Labels, LimitMatch, Policy, Principal, Rule, ToolPolicy};
use toolgate_store::{Filter, Store, StoreError};
use toolgate_wire::json::parse_strict;

use super::replay_meters::{LimitVerdict, ReplayMeters, longest_memory, time_at_limits};

const MAX_EXAMPLES: usize = 3;
const MAX_CACHED_TOOLS: usize = 20_000;
/// The most calls that are held back to be put in the order in which they met their limits.
const MAX_WAITING: usize = 50_000;
/// Calls that began within so many microseconds of each other are in no particular order.
const ID_PRECISION: i64 = 2000;

#[derive(Debug, Default)]
pub struct ReplayReport {
    pub unchanged: usize,
    /// Calls whose arguments were not kept whole, or whose tool is no longer pinned.
    pub undecidable: usize,
    /// Calls that were refused before policy had a say.
    pub skipped: usize,
    pub changes: BTreeMap<DecisionChange, ChangedCalls>,
}

/// One way in which calls would be decided differently. A rule of `None` is the trust table.
///
/// A call that a limit refuses counts as denied, with that limit for its rule.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DecisionChange {
    pub rule: Option<String>,
    pub was_rule: Option<String>,
    pub from: Action,
    pub to: Action,
    /// Set if `rule` is a limit.
    pub limit: Option<String>,
    pub was_limit: Option<String>,
}

#[derive(Debug, Default)]
pub struct ChangedCalls {
    pub count: usize,
    /// The ids of the first few.
    pub examples: Vec<String>,
}

impl ReplayReport {
    pub fn changed(&self) -> usize {
        self.changes.values().map(|calls| calls.count).sum()
    }

    pub fn total(&self) -> usize {
        self.changed() + self.unchanged + self.undecidable + self.skipped
    }

    fn count(&mut self, call: CallRecord, judgement: Judgement, verdict: LimitVerdict) {
        let Detail { decision, rule: was_rule, limit: was_limit, .. } = *call.detail;
        let from = if was_limit.is_some() { Some(Action::Deny) } else { decision };
        let (to, rule, limit) = match (verdict, judgement.decision) {
            (LimitVerdict::Refuses(id), _) => (Action::Deny, Some(id.clone()), Some(id)),
            (LimitVerdict::Passes, Some((action, rule))) => (action, rule, None),
            (LimitVerdict::Passes, None) | (LimitVerdict::Unknown, _) => {
                self.undecidable += 1;
                return;
            }
        };
        let Some(from) = from.filter(|from| *from != to) else {
            self.unchanged += 1;
            return;
        };
        let was_rule = was_limit.clone().or(was_rule);
        let change = DecisionChange { rule, was_rule, from, to, limit, was_limit };
        let changed = self.changes.entry(change).or_default();
        changed.count += 1;
        if changed.examples.len() < MAX_EXAMPLES {
            changed.examples.push(call.id);
        }
    }
}

/// What to replay, and what to compare it with.
#[derive(Debug, Clone, Copy)]
pub struct ReplayOptions<'a> {
    /// Earlier calls are not reported on. What they spent of limits still counts.
    pub since: Option<SystemTime>,
    /// The deployment's own policy, if the configuration has a draft in its place.
    pub in_force: Option<&'a Policy>,
}

pub async fn replay(
    config: &Config,
    lock: &Lock,
    store: &Store,
    ReplayOptions { since, in_force }: ReplayOptions<'_>,
) -> Result<ReplayReport, StoreError> {
    let policy = &config.policies.policy;
    let mut report = ReplayReport::default();
    let mut judge = Judge { config, lock, store, tools: HashMap::new() };
    let mut meters = ReplayMeters::new(policy, in_force);
    let mut waiting = BTreeMap::<(i64, String), (CallRecord, Judgement)>::new();
    let start = since.and_then(|since| since.checked_sub(longest_memory(policy)));
    let mut calls = store.reader().calls(Filter { since: start, ..Filter::default() }, None);
    loop {
        let next = calls.try_next().await?;
        // The ledger is in order of calls' starts, and one that waited met its limits later.
        let horizon = next.as_ref().map_or(i64::MAX, |call| micros(call.started_at) - ID_PRECISION);
        let mut excess = waiting.len().saturating_sub(MAX_WAITING);
        while let Some(first) = waiting.first_entry()
            && (first.key().0 < horizon || excess > 0)
        {
            excess = excess.saturating_sub(1);
            let (call, judgement) = first.remove();
            if since.is_some_and(|since| call.started_at < since) {
                meters.spend_as_recorded(&call, &judgement);
            } else {
                let verdict = meters.replay(&call, &judgement);
                report.count(call, judgement, verdict);
            }
        }
        let Some(mut call) = next else { return Ok(report) };
        if call.detail.decision.is_some() {
            let judgement = judge.judge(&call).await?;
            call.arguments = None;
            waiting.insert((time_at_limits(&call), call.id.clone()), (call, judgement));
        } else if since.is_none_or(|since| call.started_at >= since) {
            report.skipped += 1;
        }
    }
}

/// What the policy that is replayed makes of a past call, before any counter is looked at.
#[derive(Default)]
pub(super) struct Judgement {
    /// The action and what decides it. `None` if the call is undecidable.
    pub decision: Option<(Action, Option<String>)>,
    pub limits: Vec<LimitMatch>,
    /// Whether `limits` are certain, and not guessed from what is left of the arguments.
    pub are_limits_known: bool,
    /// Whether the principal is in other groups now than it was then.
    pub has_changed_groups: bool,
}

struct Judge<'a> {
    config: &'a Config,
    lock: &'a Lock,
    store: &'a Store,
    /// By canonical name. `None` for a tool that is not pinned.
    tools: HashMap<String, Option<ToolPolicy>>,
}

impl Judge<'_> {
    async fn judge(&mut self, call: &CallRecord) -> Result<Judgement, StoreError> {
        if self.tools.len() >= MAX_CACHED_TOOLS {
            self.tools.clear();
        }
        let (arguments, is_whole) = kept_arguments(call);
        // What a client's own tool does is told from each call's arguments.
        if call.detail.client_call.is_some() {
            self.tools.remove(&call.tool);
        }
        let policy = self.tools.entry(call.tool.clone()).or_insert_with(|| {
            let facts = facts_offline(self.config, self.lock, &call.tool, &arguments).ok()?;
            Some(ToolPolicy::new(&self.config.policies.policy, facts))
        });
        let Some(policy) = policy else { return Ok(Judgement::default()) };
        let place = call.detail.client_call.clone().unwrap_or_default();
        let footprint = &cpu_heavy(|| footprint(self.config, &policy.tool, &arguments, &place));
        let principal = &*principal_now(self.config, call);
        let reads_guard = policy.reads_guard(principal);
        let labels = if policy.reads_labels(principal) || reads_guard {
            self.store.labels_at(&call.principal, &call.run, call.started_at).await?
        } else {
            Labels::default()
        };
        let mut guard = Assessment::default();
        if reads_guard {
            let guarded = GuardedCall {
                tool: &policy.tool,
                arguments: &arguments,
                footprint,
                bytes: call.detail.arguments_bytes,
                principal: &call.principal,
                run: &call.run,
                traits: &labels.traits,
                started_at: Some(call.started_at),
            };
            guard = guarded.assess(self.config, self.store).await?.assessment;
        }
        // A grant for a destination may be gone by now, so the entry's word is taken for it.
        if call.detail.approval.is_some() && call.detail.decision == Some(Action::Allow) {
            guard.apply_grants(|_| true);
        }
        let until = Some(call.started_at);
        let run = RunSoFar { principal: &call.principal, run: &call.run, until };
        let history = run.history(self.store, &policy.history_patterns(principal)).await?;
        let facts = CallFacts {
            principal,
            client: call.client.as_deref(),
            run: &call.run,
            labels: &labels,
            history: &history,
            arguments: &arguments,
            footprint,
            guard: &guard,
            now: call.started_at,
        };
        let mut decision = is_whole.then(|| policy.decide(&facts));
        if let Some((decision, rule)) = decision.as_mut().zip(recorded_check(self.config, call)) {
            decision.add_match(rule);
        }
        let mut limits = policy.limits_on(&facts);
        if !is_whole {
            for matched in &mut limits {
                if let Some(cost) = call.detail.costs.get(&matched.limit.id) {
                    matched.cost = Ok(*cost);
                }
            }
        }
        let mut expressions = policy.limits_for(principal).flat_map(|limit| limit.expressions());
        Ok(Judgement {
            decision: decision.map(|made| (made.action, made.decider().map(String::from))),
            limits,
            are_limits_known: is_whole || expressions.all(|read| read.is_standing()),
            has_changed_groups: BTreeSet::from_iter(&principal.groups)
                != BTreeSet::from_iter(&call.detail.groups),
        })
    }
}

/// The caller with today's groups. Those that an identity provider gave are known only as recorded.
fn principal_now(config: &Config, call: &CallRecord) -> Arc<Principal> {
    let principals = &config.gateway.principals;
    let groups = &call.detail.groups;
    let of_provider = principals.provider_user(&call.principal, Some(groups));
    of_provider.or_else(|| principals.named(&call.principal).cloned()).unwrap_or_else(|| {
        let name = call.principal.clone();
        Arc::new(Principal { name, groups: groups.clone(), missing_groups_claim: None })
    })
}

/// The check that decided the call, as the rule that it stood for. Checks are not asked again, so
/// its answer holds for as long as the check is configured.
fn recorded_check(config: &Config, call: &CallRecord) -> Option<Rule> {
    let id = call.detail.rule.as_ref()?;
    let check = config.gateway.checks.iter().find(|check| check.rule.id == *id)?;
    let action = call.detail.decision?;
    // An entry also names a check that has only withheld the result.
    let has_decided = |own: &CheckRecord| own.name == check.name && own.action() == action;
    call.detail.checks.iter().any(has_decided).then(|| Rule { action, ..check.rule.clone() })
}

/// What the ledger has of the call's arguments, and whether that is all, with nothing taken out.
fn kept_arguments(call: &CallRecord) -> (Value, bool) {
    if let Some(arguments) = whole_arguments(call) {
        return (arguments, true);
    }
    let rest = call.arguments.as_deref().and_then(|json| parse_strict(json).ok());
    (rest.unwrap_or(Value::Null), false)
}
