//! What a call costs, and what `check` says of a limit.

use super::{REFUNDS, refund, shop};
use crate::support::*;

/// A gateway where each tool of `a` has a limit of its own, given as its name, quota and cost.
fn priced<'a>(d: &'a Deployment, limits: &[(&str, &str, &str)]) -> (Upstream<'a>, Gateway) {
    let names = Vec::from_iter(limits.iter().map(|(name, ..)| *name));
    let upstream = d.offering("a", TRUSTED, &names);
    d.policy(&String::from_iter(limits.iter().map(|(name, quota, cost)| {
        format!("[[limit]]\nid = '{name}'\ntools = 'a__{name}'\nquota = '{quota}'\ncost = {cost}\n")
    })));
    (upstream, d.serve())
}

#[test]
fn costs_add_up_exactly() {
    let d = Deployment::new();
    let (_upstream, gateway) = priced(
        &d,
        &[
            ("tenths", "0.3/day", "'args.n'"),
            ("text", "2000.50/day", "'args.n'"),
            ("large", "9007199254740993/day", "'args.n'"),
            ("product", "59.97/day", "'args.price * args.quantity'"),
            ("cents", "19.99/day", "'args.n / 100'"),
            ("order", "0.9/day", "'sum(args.items.map(item, item.price * item.quantity))'"),
            ("flat", "0.3/day", "0.1"),
        ],
    );
    let n = |n: Value| json!({ "n": n });
    let item = |price: Value, quantity: u32| json!({ "price": price, "quantity": quantity });
    let order = |items: &[Value]| json!({ "items": items });
    // The calls of each row use up its quota, and the last is one too many.
    for (tool, calls) in [
        ("tenths", vec![n(json!(0.1)), n(json!(0.2)), n(json!(1e-30))]),
        ("text", vec![n(json!("19.99")), n(json!(1980)), n(json!("0.51")), n(json!("0.01"))]),
        ("large", vec![n(json!(9_007_199_254_740_993_u64)), n(json!(0.001))]),
        ("product", vec![item(json!(19.99), 2), item(json!("19.99"), 1), item(json!(1), 1)]),
        ("cents", vec![n(json!(1999)), n(json!(1))]),
        (
            "order",
            vec![
                order(&[item(json!(0.1), 3), item(json!("0.2"), 3)]),
                order(&[]),
                order(&[item(json!(0.01), 1)]),
            ],
        ),
        ("flat", vec![json!({}); 4]),
    ] {
        let call =
            |arguments: &Value| gateway.modern().call(&format!("a__{tool}"), arguments.clone());
        let (last, fitting) = calls.split_last().unwrap();
        for arguments in fitting {
            assert_eq!(outcome(&call(arguments)), "ok", "{tool} {arguments}");
        }
        assert_contains(text(&call(last)), "has 0 left, which is too little");
    }
}

#[test]
fn a_cost_that_is_no_amount_refuses_the_call_and_quotes_no_value() {
    let d = Deployment::new();
    let (upstream, gateway) = priced(
        &d,
        &[
            ("plain", "10/day", "'args.n'"),
            ("parsed", "10/day", "'double(args.n)'"),
            ("list", "10/day", "'args.n.sum()'"),
            ("table", "10/day", r#"'{"small": 1}[args.n]'"#),
        ],
    );
    for (tool, arguments, why) in [
        ("plain", json!({ "n": -77.77 }), "its cost is negative"),
        ("plain", json!({ "n": "-77.77" }), "its cost is negative"),
        ("plain", json!({ "n": 77.77e300 }), "its cost is too large"),
        ("plain", json!({ "n": "77.77 EUR" }), "its cost is not a number"),
        ("plain", json!({ "n": [77.77] }), "its cost is not a number"),
        ("plain", json!({ "n": null }), "its cost is not a number"),
        ("plain", json!({}), "`n` is missing"),
        ("parsed", json!({ "n": "NaN" }), "is not a number"),
        ("list", json!({ "n": [78, -77.77] }), "a value in it is negative"),
        ("table", json!({ "n": "77.77" }), "a key that it looks up is missing"),
    ] {
        let refusal = gateway.modern().call(&format!("a__{tool}"), arguments);
        assert_failure(&refusal, "policy_denied", &format!("a__{tool}"));
        assert_contains(text(&refusal), &format!("Limit {tool} cannot count this call"));
        assert_contains(text(&refusal), why);
        assert!(!text(&refusal).contains("77.77"), "{refusal}");
    }
    assert_eq!(upstream.calls().len(), 0);
    let outcomes = [10, 1].map(|n| outcome(&gateway.modern().call("a__plain", json!({ "n": n }))));
    assert_eq!(outcomes, ["ok", "rate_limited"]);
}

#[test]
fn explain_shows_a_calls_cost() {
    let d = Deployment::new();
    let _upstream = shop(&d, TRUSTED);
    d.policy(&REFUNDS.replace("'all'", "'group'"));
    let explain = |arguments, format: &[&str]| {
        let command = ["policy", "explain", "shop__refund", "--args", arguments];
        d.run(&[&command[..], format].concat()).exits(0)
    };
    let priced = r#"{"amount": 19.99}"#;
    let words = "refunds-a-day (cost 19.99; charged to callers in no group)";
    assert_contains(&explain(priced, &[]).stdout, words);
    assert_eq!(explain(priced, &["--json"]).json()["costs"], json!({ "refunds-a-day": "19.99" }));
    let negative = explain(r#"{"amount": -1}"#, &["--json"]).json();
    assert_eq!(negative["uncountable"], json!({ "refunds-a-day": "its cost is negative" }));
}

#[test]
fn a_ledger_that_keeps_no_arguments_keeps_no_costs() {
    let d = Deployment::new();
    d.configure("capture = 'none'");
    let _upstream = shop(&d, TRUSTED);
    d.policy(REFUNDS);
    let gateway = d.serve();
    let outcomes = [1234.56, 1234.56].map(|amount| outcome(&refund(&gateway.modern(), amount)));
    assert_eq!(outcomes, ["ok", "rate_limited"]);
    assert!(!json!(d.ledger_of(2)).to_string().contains("1234.56"));
}

#[test]
fn check_finds_mistakes_in_a_limit() {
    let d = Deployment::new();
    let mut refund = tool("refund", json!({}));
    refund["inputSchema"] = json!({
        "type": "object", "required": ["amount"], "properties": { "amount": {}, "fee": {} },
    });
    d.scripted("shop", Transport::Stdio, TRUSTED, json!({ "tools": [refund] }));
    d.run(&["lock"]).exits(0);
    let problems = |keys: &str| {
        d.policy(&format!("[[limit]]\nid = 'l'\ntools = 'shop__refund'\n{keys}"));
        let report = d.run(&["check", "--json"]).json();
        let words = |problem: &Value| {
            ["severity", "message", "help"].map(|key| problem[key].as_str().unwrap()).join(" ")
        };
        Vec::from_iter(report["problems"].as_array().unwrap().iter().map(words))
    };
    let with_quota = |keys: &str| format!("quota = '5/day'\n{keys}");
    for (keys, words) in [
        ("quota = '-5/day'".into(), "error `quota` is not a quota"),
        ("rate = '5/day'\ncost = 2".into(), "error `cost` counts only towards a `quota`"),
        ("concurrency = 1\ncost = 2".into(), "error `cost` goes only with `quota`"),
        (with_quota("cost = -1"), "would refuse every call: its cost is negative"),
        (with_quota("cost = 'summ(args.amount)'"), "did you mean `sum`?"),
        (with_quota("cost = 'args.amont * 2'"), "this limit covers has `args.amont` did you mean"),
        (with_quota("cost = 'args.fee'"), "warning `args.fee` can be absent"),
        (with_quota("when = 'args.amont > 1'"), "error no tool that this limit covers has"),
        (with_quota("when = 'args.fee > 1'"), "and then the limit counts it"),
        (with_quota("when = 'args.amount >'"), "error `when` does not compile"),
        (with_quota("per = ['all', 'group']"), "cannot combine `all` with another"),
    ] {
        let found = problems(&keys);
        assert_eq!(found.len(), 1, "{keys}: {found:?}");
        assert_contains(&found[0], words);
    }
    for keys in [
        "cost = 'args.amount + (has(args.fee) ? args.fee : 0)'",
        "when = 'has(args.fee)'\ncost = 'args.fee'",
    ] {
        assert_eq!(problems(&with_quota(keys)), [""; 0], "{keys}");
    }
}
