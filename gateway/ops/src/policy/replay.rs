//! Past calls against the policy as it is now. The ledger is streamed, and only counts are kept.

use std::collections::{BTreeMap, HashMap};

use futures_util::TryStreamExt;
use serde_json::Value;
use toolgate_catalog::{Lock, facts_offline};
use toolgate_config::Config;
use toolgate_core::{CallRecord, MASK, cpu_heavy};
use toolgate_engine::{GuardedCall, footprint};
use toolgate_policy::guard::Assessment;
use toolgate_policy::{Action, CallFacts, Decision, Labels, Principal, ToolPolicy};
use toolgate_store::{Filter, Store, StoreError};
use toolgate_wire::json::parse_strict;
use toolgate_wire::stand_in::REDACTED;

const MAX_EXAMPLES: usize = 3;
const MAX_CACHED_TOOLS: usize = 20_000;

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
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DecisionChange {
    pub rule: Option<String>,
    pub was_rule: Option<String>,
    pub from: Action,
    pub to: Action,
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
}

pub async fn replay(
    config: &Config,
    lock: &Lock,
    store: &Store,
) -> Result<ReplayReport, StoreError> {
    let mut report = ReplayReport::default();
    let mut judge = Judge { config, lock, store, tools: HashMap::new() };
    let mut calls = store.reader().calls(Filter::default(), None);
    while let Some(call) = calls.try_next().await? {
        let Some(from) = call.detail.decision else {
            report.skipped += 1;
            continue;
        };
        match judge.decide(&call).await? {
            None => report.undecidable += 1,
            Some(decision) if decision.action == from => report.unchanged += 1,
            Some(decision) => {
                let change = DecisionChange {
                    rule: decision.decider().map(String::from),
                    was_rule: call.detail.rule,
                    from,
                    to: decision.action,
                };
                let changed = report.changes.entry(change).or_default();
                changed.count += 1;
                if changed.examples.len() < MAX_EXAMPLES {
                    changed.examples.push(call.id);
                }
            }
        }
    }
    Ok(report)
}

struct Judge<'a> {
    config: &'a Config,
    lock: &'a Lock,
    store: &'a Store,
    /// By canonical name. `None` for a tool that is not pinned.
    tools: HashMap<String, Option<ToolPolicy>>,
}

impl Judge<'_> {
    /// `None` if the call is undecidable.
    async fn decide(&mut self, call: &CallRecord) -> Result<Option<Decision>, StoreError> {
        if self.tools.len() >= MAX_CACHED_TOOLS {
            self.tools.clear();
        }
        let Some(arguments) = whole_arguments(call) else { return Ok(None) };
        // What a client's own tool does is told from each call's arguments.
        if call.detail.client_call.is_some() {
            self.tools.remove(&call.tool);
        }
        let policy = self.tools.entry(call.tool.clone()).or_insert_with(|| {
            let facts = facts_offline(self.config, self.lock, &call.tool, &arguments).ok()?;
            Some(ToolPolicy::new(&self.config.policies.policy, facts))
        });
        let Some(policy) = policy else { return Ok(None) };
        let place = call.detail.client_call.clone().unwrap_or_default();
        let footprint = &cpu_heavy(|| footprint(self.config, &policy.tool, &arguments, &place));
        let as_it_was = Principal {
            name: call.principal.clone(),
            groups: call.detail.groups.clone(),
            missing_groups_claim: None,
        };
        let principal =
            self.config.gateway.principals.named(&call.principal).map_or(&as_it_was, |now| now);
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
        Ok(Some(policy.decide(&CallFacts {
            principal,
            client: call.client.as_deref(),
            run: &call.run,
            labels: &labels,
            history: &Default::default(),
            arguments: &arguments,
            footprint,
            guard: &guard,
            now: call.started_at,
        })))
    }
}

/// The call's arguments, if the ledger has kept them with nothing taken out.
fn whole_arguments(call: &CallRecord) -> Option<Value> {
    let json = match call.arguments.as_deref() {
        None if call.detail.arguments_bytes > 0 => return None,
        None | Some("null") => "{}",
        Some(json) if json.contains(REDACTED) || json.contains(MASK) => return None,
        Some(json) => json,
    };
    parse_strict(json).ok().filter(Value::is_object)
}
