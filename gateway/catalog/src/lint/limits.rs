//! Checks each limit's `when` and `cost` against the tools that the limit covers.

use toolgate_config::{Config, Diagnostic};

use super::arguments::{Owner, check_expression};
use super::{PinnedTool, names_client_tools};

const CONDITION: Owner = Owner { noun: "limit", if_absent: "counts it", after_test: "&& …" };
const COST: Owner = Owner { noun: "limit", if_absent: "refuses it", after_test: "? … : 0" };

/// The first `real_tools` of `gateway_tools` are tools, and the rest are pseudo-tools.
pub fn check(
    config: &Config,
    gateway_tools: &[PinnedTool],
    real_tools: usize,
    client_tools: &[PinnedTool],
) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    for limit in config.policies.policy.limits() {
        let Some(origin) = config.policies.origins.get(&limit.id) else { continue };
        let is_covered = |tool: &&PinnedTool| limit.scope.tool_mismatch(&tool.facts).is_none();
        let mut covered = Vec::from_iter(gateway_tools.iter().take(real_tools).filter(is_covered));
        // As with a rule, other calls are considered only where the limit is plainly about them.
        if covered.is_empty() || limit.expressions().any(|read| read.source().contains("uri")) {
            covered.extend(gateway_tools.iter().skip(real_tools).filter(is_covered));
        }
        if names_client_tools(origin) {
            covered.extend(client_tools.iter().filter(is_covered));
        }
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
