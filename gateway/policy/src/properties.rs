//! What must hold for any policy, tried on seeded random ones.

use std::time::UNIX_EPOCH;

use fastrand::Rng;
use serde_json::json;

use crate::*;

const CONDITIONS: [&str; 6] = [
    "args.n > 1",
    "args.missing",
    "has(args.n)",
    "'x' in run.labels",
    "principal.name == 'bob'",
    "false",
];

fn rule(rng: &mut Rng, id: usize, conditions: &[Condition]) -> Rule {
    let mut patterns = |choices: &[&str]| {
        let mut patterns = Patterns::default();
        choices
            .iter()
            .filter(|_| rng.u8(..4) == 0)
            .for_each(|pattern| patterns.add(pattern).unwrap());
        patterns
    };
    let scope = RuleScope {
        tools: patterns(&["a__*", "*__y", "!b__x"]),
        effects: patterns(&["read", "!destructive"]),
        groups: patterns(&["ops", "!bots"]),
        ..RuleScope::default()
    };
    Rule {
        uris: None,
        id: format!("r{id}"),
        scope,
        when: rng.choice(conditions).filter(|_| rng.bool()).cloned(),
        action: rng.choice(Action::ALL).unwrap(),
        reason: None,
        terms: ApprovalTerms::default(),
        is_audit: rng.u8(..6) == 0,
    }
}

/// What one set of rules makes of a call.
struct Evaluation {
    decision: Decision,
    standing: Decision,
    hash: String,
}

/// Hands `check` a random policy's rules, and a way to judge one random call by any rules.
fn for_many(check: impl Fn(&mut Rng, Vec<Rule>, &dyn Fn(Vec<Rule>) -> Evaluation)) {
    let conditions = CONDITIONS.map(|source| Condition::compile(source).unwrap());
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let tool = ToolFacts {
            own_limit: None,
            name: rng.choice(["a__x", "a__y", "b__x"]).unwrap().into(),
            namespace: String::new(),
            effect: rng.choice(Effect::ALL).unwrap(),
            risk: Risk::Low,
            trust: rng.choice(Trust::ALL).unwrap(),
            labels: [].into(),
            profile: guard::Profile::of(guard::ToolSketch::named("x", &[].into())),
        };
        let groups = ["ops", "bots"].into_iter().filter(|_| rng.bool()).map(String::from).collect();
        let principal = &Principal {
            name: rng.choice(["ann", "bob"]).unwrap().into(),
            groups,
            ..Principal::default()
        };
        let labels = &Labels {
            run: rng.bool().then(|| "x".to_owned()).into_iter().collect(),
            ..Labels::default()
        };
        let arguments = &rng
            .choice([json!({}), json!({ "n": 1 }), json!({ "n": 2.5 }), json!({ "n": "2" })])
            .unwrap();
        let guard = &guard::Assessment::default();
        let now = UNIX_EPOCH;
        let footprint = &crate::Footprint::default();
        let call = CallFacts {
            history: crate::History::none(),
            principal,
            client: None,
            run: "r",
            labels,
            arguments,
            footprint,
            guard,
            now,
        };
        let judge = |rules| {
            let policy = Policy::new(rules, Vec::new());
            let narrowed = ToolPolicy::new(&policy, tool.clone());
            Evaluation {
                decision: narrowed.decide(&call),
                standing: narrowed.standing_decision(principal),
                hash: policy.hash().to_owned(),
            }
        };
        let rules = (0..rng.usize(..6)).map(|id| rule(rng, id, &conditions)).collect();
        check(rng, rules, &judge);
    }
}

#[test]
fn order_changes_neither_the_decision_nor_its_reason_nor_the_hash() {
    for_many(|rng, mut rules, judge| {
        let before = judge(rules.clone());
        rng.shuffle(&mut rules);
        let after = judge(rules);
        assert_eq!(after.decision.action, before.decision.action);
        assert_eq!(after.decision.reason(), before.decision.reason());
        assert_eq!(after.hash, before.hash);
    });
}

#[test]
fn adding_a_deny_never_permits_more() {
    let conditions = CONDITIONS.map(|source| Condition::compile(source).unwrap());
    for_many(|rng, mut rules, judge| {
        let before = judge(rules.clone()).decision.action;
        rules.push(Rule { action: Action::Deny, ..rule(rng, 99, &conditions) });
        assert!(judge(rules).decision.action >= before);
    });
}

#[test]
fn audit_rules_decide_nothing_and_a_hidden_tool_is_always_denied() {
    for_many(|_, mut rules, judge| {
        let Evaluation { decision, standing, .. } = judge(rules.clone());
        assert!(standing.action != Action::Deny || decision.action == Action::Deny);
        rules.retain(|rule| !rule.is_audit);
        assert_eq!(judge(rules).decision.action, decision.action);
    });
}
