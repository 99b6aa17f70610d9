//! The policy's own `[[test]]` cases.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use serde_json::{Map, Value};
use toolgate_catalog::{Lock, facts_offline};
use toolgate_config::{Config, Diagnostic, EarlierExchange, PolicyTest, SEPARATOR};
use toolgate_policy::guard::{
    Circumstances, Exchange, Fingerprinter, Intake, Memory, Profile, ToolSketch, Trait, Traits,
    assess, parts_to_remember,
};
use toolgate_policy::{
    CallFacts, ClientTool, Decision, Effect, GUARD, Hints, History, Labels, PastCall, Principal,
    Risk, Rule, ToolFacts, ToolPolicy, Trust,
};

use super::arguments::{as_judged, footprint_offline};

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

/// A tool that a case describes itself. Its parameters are taken to be those that it is given.
fn imagine(
    name: &str,
    effect: Effect,
    trust: Trust,
    arguments: &Value,
    labels: &BTreeSet<String>,
) -> ToolFacts {
    let (namespace, own_name) = name.split_once(SEPARATOR).unwrap_or((name, name));
    let parameters = Vec::from_iter(arguments.as_object().into_iter().flat_map(Map::keys).cloned());
    let hints = Hints {
        read_only: effect == Effect::Read,
        destructive: effect == Effect::Destructive,
        ..Hints::default()
    };
    let sketch = ToolSketch {
        namespace,
        parameters: &parameters,
        hints,
        ..ToolSketch::named(own_name, labels)
    };
    ToolFacts {
        name: name.to_owned(),
        namespace: namespace.to_owned(),
        effect,
        risk: Risk::of(effect),
        trust,
        labels: BTreeSet::new(),
        profile: Profile::of(sketch),
        own_limit: None,
    }
}

/// What the case's run remembers, and its traits.
fn recall(config: &Config, lock: &Lock, case: &PolicyTest) -> Result<(Memory, Traits), String> {
    let fingerprinter = Fingerprinter::unkeyed();
    let words = case.user_words.iter().map(|words| Intake::of_user_words(words, fingerprinter));
    let mut intakes = Vec::from_iter(words);
    let mut traits = Traits::new();
    for EarlierExchange { tool, arguments, result } in &case.earlier {
        let tool = match case.imagined {
            Some(_) if ClientTool::own_name(tool).is_none() => {
                imagine(tool, Effect::Read, Trust::Guarded, arguments, &BTreeSet::new())
            }
            _ => facts_offline(config, lock, tool, arguments).map_err(|error| error.to_string())?,
        };
        let is_unsteered = !traits.contains(&Trait::UntrustedContent);
        traits.extend(&tool.profile.traits);
        let footprint = footprint_offline(config, &tool, arguments);
        for part in parts_to_remember(&tool.profile, arguments, &footprint) {
            let exchange = Exchange {
                call: "",
                tool: &tool.name,
                profile: part.profile,
                arguments: &part.arguments,
                result: result.clone(),
                is_unsteered,
                is_guess: false,
            };
            let intake = Intake::of(exchange, fingerprinter);
            traits.extend(intake.traits());
            intakes.push(intake);
        }
    }
    Ok((Memory::new(fingerprinter, intakes, false), traits))
}

fn decide(config: &Config, lock: &Lock, case: &PolicyTest) -> Result<Decision, String> {
    let mut tool = match case.imagined {
        Some(imagined) => {
            imagine(&case.tool, imagined.effect, imagined.trust, &case.arguments, &case.tool_labels)
        }
        None => facts_offline(config, lock, &case.tool, &case.arguments)
            .map_err(|error| error.to_string())?,
    };
    tool.labels.extend(case.tool_labels.iter().cloned());
    let principal = &case.caller(&config.gateway.principals);
    let arguments = &as_judged(config, lock, &tool, &principal.name, case.arguments.clone());
    let (memory, traits) = recall(config, lock, case)?;
    let allowed = &config.gateway.guard.allowed;
    let footprint = &footprint_offline(config, &tool, arguments);
    let circumstances = Circumstances { traits: &traits, memory: &memory, allowed, footprint };
    let guard = &assess(&tool, arguments, circumstances);
    let policy = ToolPolicy::new(&config.policies.policy, tool);
    let now = case.now.unwrap_or_else(SystemTime::now);
    let call = CallFacts {
        principal,
        client: case.client.as_deref(),
        run: "test",
        labels: &Labels { traits, ..case.labels.clone() },
        history: &history_of(case, &policy, principal, now),
        arguments,
        footprint,
        guard,
        now,
    };
    Ok(policy.decide(&call))
}

/// The case's earlier calls, as if each had taken half a second, with as long a pause after it.
fn history_of(
    case: &PolicyTest,
    policy: &ToolPolicy,
    principal: &Principal,
    now: SystemTime,
) -> History {
    let past_call = |(index, earlier): (usize, &EarlierExchange)| {
        let started_at = now.checked_sub(Duration::from_secs((case.earlier.len() - index) as u64));
        PastCall {
            tool: Some(earlier.tool.clone()),
            arguments: Some(earlier.arguments.clone()),
            started_at,
            ended_at: started_at.map(|start| start + Duration::from_millis(500)),
        }
    };
    let mut history = History::default();
    for pattern in policy.history_patterns(principal) {
        let matching =
            case.earlier.iter().enumerate().filter(|(_, one)| pattern.matches(&one.tool));
        history.set(pattern, matching.map(past_call).collect());
    }
    history
}

fn compare(case: &PolicyTest, decision: &Decision) -> Result<(), String> {
    let got = decision.action.as_str();
    let reason = decision.reason();
    if decision.action != case.expect {
        return Err(format!("expected {}, got {got} ({reason})", case.expect.as_str()));
    }
    match &case.rule {
        Some(id) if id == GUARD && decision.is_guard_asking => Ok(()),
        Some(id) if !decisive_rules(decision).any(|rule| rule.id == *id) => {
            Err(format!("got {got}, but not by `{id}` ({reason})"))
        }
        _ => Ok(()),
    }
}
