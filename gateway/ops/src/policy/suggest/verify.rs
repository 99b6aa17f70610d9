//! Tries a draft before anyone sees it. A fault that the policy has without it is not the draft's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde_json::Value;
use toolgate_catalog::{Lock, facts_offline, lint_policy};
use toolgate_config::{Config, Diagnostic};
use toolgate_policy::{Action, Principal, ToolPolicy};
use toolgate_store::Store;

use super::allowlist::Allowlist;
use super::usage::{Caller, Usage};
use super::{ID_PREFIX, SuggestError};
use crate::policy::{ReplayOptions, ReplayReport, replay, run_cases};

/// The ids of the `allow` rules of which `check` would warn that the draft always overrules them.
pub fn overruled_allows(without: &Config, with: &Config, lock: &Lock) -> Vec<String> {
    let problems = new_problems(lint_policy(without, lock), lint_policy(with, lock));
    let allows = without.policies.policy.rules().iter().filter(|rule| rule.action == Action::Allow);
    let is_named =
        |id: &String| problems.iter().any(|one| one.message.contains(&format!("`{id}`")));
    allows.map(|rule| rule.id.clone()).filter(is_named).collect()
}

/// Returns the operator's rules that still decide no case.
pub fn by_check_and_cases(
    without: &Config,
    with: &Config,
    lock: &Lock,
) -> Result<BTreeSet<String>, SuggestError> {
    let report = run_cases(with, lock);
    let mut problems = new_problems(lint_policy(without, lock), lint_policy(with, lock));
    let failing_before = run_cases(without, lock).failures;
    if report.failures.len() > failing_before.len() {
        problems.extend(new_problems(failing_before, report.failures));
    }
    if let Some(problem) = problems.first() {
        return Err(SuggestError::Unsound(problem.to_string()));
    }
    match report.uncovered.iter().find(|id| !without.policies.origins.contains_key(*id)) {
        Some(id) => Err(SuggestError::Unsound(format!("the rule `{id}` decides no case"))),
        None => Ok(report.uncovered),
    }
}

fn new_problems(before: Vec<Diagnostic>, mut after: Vec<Diagnostic>) -> Vec<Diagnostic> {
    after.retain(|problem| before.iter().all(|known| known.message != problem.message));
    after
}

/// Rules that only deny can widen nothing, but replacing an earlier draft can.
pub fn widens_nothing(
    in_force: &Config,
    drafted: &Config,
    lock: &Lock,
    usage: &Usage,
    allowlist: &Allowlist,
) -> Result<(), SuggestError> {
    let is_lost = |id: &&String| !drafted.policies.origins.contains_key(*id);
    let mut lost = in_force.policies.origins.keys().filter(is_lost);
    if let Some(id) = lost.find(|id| !id.starts_with(ID_PREFIX)) {
        return Err(SuggestError::Edited(format!("it has `{id}`")));
    }
    if !in_force.policies.origins.keys().any(|id| id.starts_with(ID_PREFIX)) {
        return Ok(());
    }
    let callers = usage.by_caller.keys().map(Caller::principal);
    let callers: Vec<Principal> =
        callers.chain(in_force.gateway.principals.all().cloned()).collect();
    for tool in allowlist.0.keys() {
        let Ok(facts) = facts_offline(in_force, lock, tool, &Value::Null) else { continue };
        let before = ToolPolicy::new(&in_force.policies.policy, facts.clone());
        let after = ToolPolicy::new(&drafted.policies.policy, facts);
        let gains = |caller: &&Principal| {
            after.standing_decision(caller).action < before.standing_decision(caller).action
        };
        if let Some(Principal { name, .. }) = callers.iter().find(gains) {
            return Err(SuggestError::Edited(format!("it keeps `{tool}` from `{name}`")));
        }
    }
    Ok(())
}

/// Returns the number of decisions that change, all of which the policy in force changes too.
pub async fn by_replay(
    in_force: &Config,
    drafted: &Config,
    lock: &Lock,
    store: &Store,
    since: Option<SystemTime>,
) -> Result<usize, SuggestError> {
    let options = ReplayOptions { since, in_force: Some(&in_force.policies.policy) };
    let with_draft = replay(drafted, lock, store, options).await?;
    if with_draft.changes.is_empty() {
        return Ok(0);
    }
    let anyway = counts(&replay(in_force, lock, store, options).await?);
    for ((from, to), count) in counts(&with_draft) {
        let further = count.saturating_sub(anyway.get(&(from, to)).copied().unwrap_or_default());
        if further > 0 {
            return Err(SuggestError::Unsound(format!(
                "it would turn `{}` into `{}` for {further} of the past calls; if a tool was first \
                 used a moment ago, run this again",
                from.as_str(),
                to.as_str()
            )));
        }
    }
    Ok(with_draft.changed())
}

/// How many calls would go from one decision to another, whichever rule is named.
fn counts(report: &ReplayReport) -> BTreeMap<(Action, Action), usize> {
    let mut counts = BTreeMap::new();
    for (change, calls) in &report.changes {
        *counts.entry((change.from, change.to)).or_default() += calls.count;
    }
    counts
}
