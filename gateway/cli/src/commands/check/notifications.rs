//! Finds a destination's `rules` that name no rule, and so would leave it silent.

use toolgate_config::{Config, Diagnostic, nearest};
use toolgate_policy::{GUARD, Patterns, TRUST_TABLE};

pub fn check(config: &Config) -> Vec<Diagnostic> {
    let rules = config.policies.policy.rules().iter().map(|rule| rule.id.as_str());
    let checks = config.gateway.checks.iter().map(|check| check.rule.id.as_str());
    let known = Vec::from_iter(rules.chain(checks).chain([GUARD, TRUST_TABLE]));
    let destinations = config.gateway.notifications.iter();
    let mut problems = Vec::new();
    for (written, place) in destinations.flat_map(|destination| &destination.rule_patterns) {
        let pattern = written.trim_start_matches('!').trim();
        let mut glob = Patterns::default();
        if glob.add(pattern).is_err() || known.iter().any(|id| glob.matches(id)) {
            continue;
        }
        let help = match nearest(pattern, known.iter().copied()) {
            Some(id) => format!("did you mean `{id}`?"),
            None => "give the `id` of a rule in policies/".into(),
        };
        problems
            .push(Diagnostic::warning(format!("`{pattern}` matches no rule")).at(place).help(help));
    }
    problems
}
