//! `policy explain`.

use std::io::{self, Write};
use std::time::SystemTime;

use serde_json::json;
use toolgate_catalog::{Lock, arguments_offline, facts_offline};
use toolgate_config::Config;
use toolgate_policy::{
    Action, CallFacts, Decision, Labels, Principal, Rule, Shaping, ToolFacts, ToolPolicy,
};
use toolgate_store::{Store, Suspension};
use toolgate_wire::json::parse_strict;
use toolgate_wire::text::printable;

use crate::args::{ExplainArgs, Format};
use crate::commands::call::read_arguments;
use crate::commands::{Outcome, Verdict};
use crate::error::Error;
use crate::output::table;

pub fn run(config: &Config, lock: &Lock, args: ExplainArgs, format: Format) -> Outcome {
    let (principal, run) =
        (args.caller.principal(config)?, args.run.as_deref().unwrap_or_default());
    let policy = ToolPolicy::new(&config.policies.policy, facts_offline(config, lock, &args.tool)?);
    let arguments = parse_strict(&read_arguments(args.args)?)
        .map_err(|e| Error::Usage(format!("--args: {e}")))?;
    let (mut labels, suspensions) = current_state(config, &principal.name, run)?;
    if run.is_empty() {
        labels.run.clear();
    }
    labels.run.extend(args.labels.iter().cloned());
    labels.principal.extend(args.labels);
    let call = CallFacts {
        principal,
        client: args.client.as_deref(),
        run,
        labels: &labels,
        arguments: &arguments_offline(config, &policy.tool, arguments),
        now: SystemTime::now(),
    };
    let (decision, tool) = (policy.decide(&call), &policy.tool);

    let suspension = suspensions.iter().find(|suspension| suspension.stops(&principal.name, tool));
    let (action, reason) = match suspension {
        Some(stop) => {
            (Action::Deny, format!("the {} was suspended by {}", stop.target.as_str(), stop.by))
        }
        None => (decision.action, decision.reason().into_owned()),
    };
    let is_listed =
        suspension.is_none() && policy.standing_decision(principal).action != Action::Deny;
    let row = |rule: &Rule| {
        [rule.id.clone(), rule.action.as_str().into(), outcome(rule, tool, principal, &decision)]
    };
    let rules: Vec<_> = config.policies.policy.rules().iter().map(|rule| row(rule)).collect();
    let limits: Vec<_> = policy.limits_for(principal).map(|limit| limit.id.as_str()).collect();

    let Shaping { budget, results, arguments: of_arguments, .. } =
        policy.shaping(principal, args.client.as_deref());
    let redactions: std::collections::BTreeSet<_> =
        results.iter().chain(&of_arguments).map(|rule| rule.id.clone()).collect();
    let max_bytes = Some(budget.bytes).filter(|bytes| *bytes != usize::MAX);
    let out = &mut io::stdout().lock();
    if format.json {
        let rules: Vec<_> = rules
            .iter()
            .map(|[id, action, outcome]| json!({ "id": id, "action": action, "outcome": outcome }))
            .collect();
        let report = json!({
            "decision": action, "reason": reason, "rule": decision.rule().filter(|_| suspension.is_none()).map(|rule| &rule.id),
            "tool": tool.name, "listed": is_listed, "rules": rules, "limits": limits, "output": { "max_tokens": budget.tokens, "max_bytes": max_bytes, "overflow": budget.overflow, "redactions": redactions }, "policy_hash": config.policies.policy.hash(),
        });
        return Ok(writeln!(out, "{report}").map(|()| Verdict::Good)?);
    }
    let listed =
        |names: Vec<&str>| if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    let set = |names: &std::collections::BTreeSet<String>| {
        listed(names.iter().map(String::as_str).collect())
    };
    let (effect, risk, trust) = (tool.effect.as_str(), tool.risk.as_str(), tool.trust.as_str());
    let hidden = if is_listed { "" } else { "; it cannot see this tool" };
    writeln!(out, "{}: {}\n", action.as_str(), printable(&reason))?;
    writeln!(
        out,
        "tool       {}: {effect}, {risk} risk, {trust}; labels: {}",
        printable(&tool.name),
        set(&tool.labels)
    )?;
    writeln!(
        out,
        "principal  {}; groups: {}{hidden}",
        principal.name,
        listed(principal.groups.iter().map(String::as_str).collect())
    )?;
    writeln!(
        out,
        "gathered   by the run: {}; by the principal: {}",
        set(&labels.run),
        set(&labels.principal)
    )?;
    writeln!(out, "limits     {}", listed(limits))?;
    let bytes = max_bytes.map(|bytes| format!(" or {bytes} bytes")).unwrap_or_default();
    writeln!(
        out,
        "output     {} tokens{bytes}, then {}; redactions: {}\n",
        budget.tokens,
        budget.overflow.as_str(),
        set(&redactions)
    )?;
    table(out, ["RULE", "ACTION", "OUTCOME"], &rules)?;
    Ok(Verdict::Good)
}

/// Creates no state folder where there is none.
fn current_state(
    config: &Config,
    principal: &str,
    run: &str,
) -> Result<(Labels, Vec<Suspension>), Error> {
    if !config.gateway.state.exists() {
        return Ok(Default::default());
    }
    let store = Store::open(&config.gateway.state)?;
    let state = store
        .governance
        .read_blocking(|tables| Ok((tables.labels(principal, run)?, tables.suspensions()?)));
    Ok(store.ledger.close().and(state)?)
}

fn outcome(rule: &Rule, tool: &ToolFacts, principal: &Principal, decision: &Decision) -> String {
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
