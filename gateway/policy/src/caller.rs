//! What policy says about one tool and one caller, whatever the call. It is worked out once.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::condition::Evaluator;
use crate::{CallFacts, Decision, HistoryPattern, Limit, LimitMatch, Principal, Rule, ToolPolicy};

/// For each tool. Past this, they are worked out afresh.
const MAX_CALLERS: usize = 32;

#[derive(Debug)]
pub struct CallerPolicy {
    /// In order of id.
    rules: Vec<Arc<Rule>>,
    limits: Vec<Arc<Limit>>,
    /// See [`ToolPolicy::standing_decision`].
    pub standing: Decision,
    /// See [`ToolPolicy::reads_labels`].
    pub reads_labels: bool,
    /// See [`ToolPolicy::reads_guard`].
    pub reads_guard: bool,
    /// See [`ToolPolicy::history_patterns`].
    pub history_patterns: Vec<HistoryPattern>,
}

#[derive(Debug, Default)]
pub(crate) struct CallerPolicies(Mutex<HashMap<Principal, Arc<CallerPolicy>>>);

impl ToolPolicy {
    pub fn for_caller(&self, caller: &Principal) -> Arc<CallerPolicy> {
        if let Some(known) = self.by_caller.0.lock().get(caller) {
            return Arc::clone(known);
        }
        let new = Arc::new(CallerPolicy {
            rules: self.rules_for(caller).cloned().collect(),
            limits: self.limits_for(caller).cloned().collect(),
            standing: self.standing_decision(caller),
            reads_labels: self.reads_labels(caller),
            reads_guard: self.reads_guard(caller),
            history_patterns: self.history_patterns(caller).into_iter().cloned().collect(),
        });
        let mut all = self.by_caller.0.lock();
        if all.len() >= MAX_CALLERS {
            all.clear();
        }
        all.insert(caller.clone(), Arc::clone(&new));
        new
    }

    /// [`decide`](Self::decide), and the limits that count the call. `own` is this tool's policy for
    /// the call's principal.
    pub fn judge(&self, own: &CallerPolicy, call: &CallFacts<'_>) -> (Decision, Vec<LimitMatch>) {
        let mut evaluator = Evaluator::new(&self.tool, *call);
        // The standing rules are in the same order as all of them.
        let mut standing = own.standing.findings.iter().peekable();
        let evaluate = |rule| {
            let known = standing.next_if(|finding| Arc::ptr_eq(&finding.rule, rule));
            known.cloned().unwrap_or_else(|| evaluator.finding(rule))
        };
        let decision = self.decision_from(own.rules.iter().map(evaluate).collect(), call);
        let counting = |limit| LimitMatch::of(limit, call.principal, &mut evaluator);
        (decision, own.limits.iter().filter_map(counting).collect())
    }
}
