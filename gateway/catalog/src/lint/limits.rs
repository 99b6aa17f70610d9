//! Checks each limit's `when` and `cost` against the tools that the limit covers.

use toolgate_config::{Config, Diagnostic};
use toolgate_policy::ToolFacts;

use super::ToolKinds;
use super::arguments::{Owner, check_expression};

const CONDITION: Owner = Owner { noun: "limit", if_absent: "counts it", after_test: "&& …" };
const COST: Owner = Owner { noun: "limit", if_absent: "refuses it", after_test: "? … : 0" };

pub fn check(config: &Config, tools: &ToolKinds<'_>) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    for limit in config.policies.policy.limits() {
        let Some(origin) = config.policies.origins.get(&limit.id) else { continue };
        let is_in_scope = |tool: &ToolFacts| limit.scope.tool_mismatch(tool).is_none();
        let covered = tools.covered(origin, limit.expressions(), is_in_scope);
        if let Some((when, place)) = limit.when.as_ref().zip(origin.when.as_ref()) {
            let found = check_expression(CONDITION, when, &covered);
            problems.extend(found.into_iter().map(|problem| problem.at(place)));
        }
        if let Some((cost, place)) = limit.cost.as_ref().zip(origin.cost.as_ref()) {
            // The cost is evaluated only where the condition holds, which may test for it.
            let tested = limit.when.as_ref().and_then(|when| cost.under(when));
            let found =
                check_expression(COST, tested.as_ref().unwrap_or(cost).expression(), &covered);
            problems.extend(found.into_iter().map(|problem| problem.at(place)));
        }
    }
    problems
}
