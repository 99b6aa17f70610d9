//! `policy test`.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::SystemTime;

use serde_json::json;
use toolgate_catalog::{Lock, arguments_offline, facts_offline};
use toolgate_config::{Case, Config, Diagnostic, LOCAL_PRINCIPAL};
use toolgate_policy::{CallFacts, Decision, Principal, ToolPolicy};

use crate::args::Format;
use crate::commands::{Outcome, Verdict, conclude};
use crate::error::Error;
use crate::output::wants_colour;

pub fn run(config: &Config, lock: &Lock, strict: bool, format: Format) -> Outcome {
    let cases = &config.policies.cases;
    if cases.is_empty() {
        return Err(Error::NotFound("the policy has no `[[test]]`, so nothing was tested".into()));
    }
    let mut uncovered: BTreeSet<_> =
        config.policies.policy.rules().iter().map(|rule| rule.id.clone()).collect();
    let mut failures = Vec::new();
    for case in cases {
        let problem = judge(config, lock, case).and_then(|decision| {
            // A rule that matches but is overruled could be deleted without failing this case.
            for rule in decision.deciding().map(|finding| &*finding.rule).chain(decision.audited())
            {
                uncovered.remove(&rule.id);
            }
            compare(case, &decision)
        });
        failures.extend(
            problem
                .err()
                .map(|why| Diagnostic::error(format!("{}: {why}", case.name)).at(&case.place)),
        );
    }
    let (is_good, passed) =
        (failures.is_empty() && (!strict || uncovered.is_empty()), cases.len() - failures.len());
    let report = if format.json {
        json!({ "ok": is_good, "passed": passed, "failures": failures, "uncovered": uncovered })
            .to_string()
    } else {
        let mut text: String =
            failures.iter().map(|f| f.render(wants_colour(&io::stdout())) + "\n\n").collect();
        if !uncovered.is_empty() {
            text += &format!("No case is decided by: {}\n", Vec::from_iter(uncovered).join(", "));
        }
        format!("{text}Cases: {passed} passed, {} failed.", failures.len())
    };
    conclude(Verdict::good_if(is_good), writeln!(io::stdout(), "{report}"))
}

fn judge(config: &Config, lock: &Lock, case: &Case) -> Result<Decision, String> {
    let mut tool = facts_offline(config, lock, &case.tool).map_err(|error| error.to_string())?;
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

fn compare(case: &Case, decision: &Decision) -> Result<(), String> {
    let (expected, got, reason) =
        (case.expect.as_str(), decision.action.as_str(), decision.reason());
    let mut rules = decision.deciding().map(|finding| &*finding.rule).chain(decision.audited());
    match &case.rule {
        _ if expected != got => Err(format!("expected {expected}, got {got} ({reason})")),
        Some(id) if !rules.any(|rule| rule.id == *id) => {
            Err(format!("got {got}, but not by `{id}` ({reason})"))
        }
        _ => Ok(()),
    }
}
