//! The policy's own `[[test]]` cases.

use std::collections::BTreeSet;
use std::time::SystemTime;

use toolgate_catalog::{Lock, arguments_offline, facts_offline};
use toolgate_config::{Config, Diagnostic, LOCAL_PRINCIPAL, PolicyTest, SEPARATOR};
use toolgate_policy::{CallFacts, Decision, Principal, Risk, Rule, ToolFacts, ToolPolicy};

pub struct CaseReport {
    pub passed: usize,
    pub failures: Vec<Diagnostic>,
    /// The ids of the rules that decide no case.
    pub uncovered: BTreeSet<String>,
}

pub fn run_cases(config: &Config, lock: &Lock) -> CaseReport {
    let uncovered = config.policies.policy.rules().iter().map(|rule| rule.id.clone()).collect();
    let mut report = CaseReport { passed: 0, failures: Vec::new(), uncovered };
    for case in &config.policies.cases {
        let result = decide(config, lock, case).and_then(|decision| {
            for rule in decisive_rules(&decision) {
                report.uncovered.remove(&rule.id);
            }
            compare(case, &decision)
        });
        match result {
            Ok(()) => report.passed += 1,
            Err(why) => {
                let failure = Diagnostic::error(format!("{}: {why}", case.name));
                report.failures.push(failure.at(&case.place));
            }
        }
    }
    report
}

/// A rule that matches but is overruled is not among them: it could go without failing the case.
fn decisive_rules(decision: &Decision) -> impl Iterator<Item = &Rule> {
    decision.deciding().map(|finding| &*finding.rule).chain(decision.audited())
}

fn decide(config: &Config, lock: &Lock, case: &PolicyTest) -> Result<Decision, String> {
    let mut tool = match case.imagined {
        Some(imagined) => ToolFacts {
            name: case.tool.clone(),
            namespace: case.tool.split(SEPARATOR).next().unwrap_or_default().into(),
            effect: imagined.effect,
            risk: Risk::of(imagined.effect),
            trust: imagined.trust,
            labels: BTreeSet::new(),
            own_limit: None,
        },
        None => facts_offline(config, lock, &case.tool).map_err(|error| error.to_string())?,
    };
    tool.labels.extend(case.tool_labels.iter().cloned());
    let name = case.principal.as_deref().unwrap_or(LOCAL_PRINCIPAL);
    let configured =
        || config.gateway.principals.named(name).map(|principal| principal.groups.clone());
    let call = CallFacts {
        principal: &Principal {
            name: name.into(),
            groups: case.groups.clone().or_else(configured).unwrap_or_default(),
            missing_groups_claim: None,
        },
        client: case.client.as_deref(),
        run: "test",
        labels: &case.labels,
        arguments: &arguments_offline(config, &tool, case.arguments.clone()),
        now: case.now.unwrap_or_else(SystemTime::now),
    };
    Ok(ToolPolicy::new(&config.policies.policy, tool).decide(&call))
}

fn compare(case: &PolicyTest, decision: &Decision) -> Result<(), String> {
    let got = decision.action.as_str();
    let reason = decision.reason();
    if decision.action != case.expect {
        return Err(format!("expected {}, got {got} ({reason})", case.expect.as_str()));
    }
    match &case.rule {
        Some(id) if !decisive_rules(decision).any(|rule| rule.id == *id) => {
            Err(format!("got {got}, but not by `{id}` ({reason})"))
        }
        _ => Ok(()),
    }
}
