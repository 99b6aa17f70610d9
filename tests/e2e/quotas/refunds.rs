//! Which calls keep their charge to a quota, and which get it back or never pay.

use super::{REFUNDS, refund, shop};
use crate::support::*;

/// What is left of the quota, as a call that can never fit is told.
fn left(client: &Client) -> String {
    let refusal = refund(client, 9999);
    let (_, rest) = text(&refusal).split_once(" has ").unwrap();
    rest.split(' ').next().unwrap().to_owned()
}

#[test]
fn a_call_pays_once_if_it_may_have_run_and_else_not_at_all() {
    let d = Deployment::new();
    let mut upstream = shop(&d, "trust = 'trusted'\nretries = 0");
    d.policy(REFUNDS);
    let gateway = d.serve();
    let client = gateway.modern();
    for (arguments, expected, then_left) in [
        (json!({ "amount": 100, "status": 429 }), "upstream_unavailable", "2000"),
        (json!({ "amount": 100, "is_error": "No: closed" }), "No", "1900"),
        (json!({ "amount": 100, "status": 500 }), "outcome_uncertain", "1800"),
        // Its repeat is refused.
        (json!({ "amount": 100, "status": 500 }), "outcome_uncertain", "1800"),
    ] {
        assert_eq!(outcome(&client.call("shop__refund", arguments)), expected);
        assert_eq!(left(&client), then_left, "{expected}");
    }
    for _ in 0..2 {
        let keyed = client.call_keyed("shop__refund", json!({ "amount": 1000 }), "key");
        assert_eq!((outcome(&keyed), left(&client)), ("ok".into(), "800".into()));
    }
    upstream.stop();
    assert_eq!(outcome(&d.call("shop__refund", json!({ "amount": 1 }))), "upstream_unavailable");
    upstream.start();
    assert_contains(text(&d.call("shop__refund", json!({ "amount": 9999 }))), "has 800 left");
}

#[test]
fn a_call_and_its_fallback_pay_once_between_them() {
    for tools in ["shop__refund", "*__refund"] {
        let d = Deployment::new();
        let refunds = json!([tool("refund", json!({}))]);
        let settings = "trust = 'trusted'\nretries = 0\ntools.refund.fallback = 'spare__refund'";
        let busy = json!({ "tools": refunds, "fault": { "status": 429 } });
        let _shop = d.scripted("shop", Transport::Http, settings, busy);
        let spare = d.offering("spare", TRUSTED, &["refund"]);
        d.policy(&REFUNDS.replace("shop__refund", tools));
        let gateway = d.serve();
        assert_eq!(outcome(&refund(&gateway.modern(), 1500)), "ok", "{tools}");
        assert_eq!((left(&gateway.modern()), spare.calls().len()), ("500".into(), 1));
        gateway.stop();
        // A replay charges it the same way.
        d.write("draft/a.toml", REFUNDS.replace("shop__refund", tools).replace("2000", "1500"));
        d.run(&["policy", "replay", "--policies", "draft", "--strict"]).exits(0);
    }
}

#[test]
fn nobody_is_asked_about_a_call_that_the_quota_refuses() {
    let d = Deployment::new();
    let _upstream = shop(&d, TRUSTED);
    d.policy(&format!("{REFUNDS}[[rule]]\nid = 'r'\nwhen = 'args.amount > 500'\naction = 'ask'"));
    let gateway = d.serve();
    let call = |amount: Value| outcome(&refund(&gateway.modern(), amount));
    assert_eq!([json!(9000), json!("lots")].map(call), ["budget_exhausted", "policy_denied"]);
    assert_eq!(d.requests().len(), 0);

    // A request holds nothing of the quota, and an approval does not lift it.
    assert_eq!(call(json!(1800)), "approval_required");
    assert_eq!(call(json!(500)), "ok");
    d.rule_on_request("approve", &[]);
    assert_eq!([json!(1800), json!(1700)].map(call), ["rate_limited"; 2]);
    assert_eq!(d.requests().len(), 0);
    d.write("policies/policy.toml", d.read("policies/policy.toml").replace("2000", "2300"));
    gateway.wait_for_log("reloaded the configuration");
    assert_eq!(call(json!(1800)), "ok");
}
