//! `_meta["toolgate/idempotency-key"]`.

use crate::support::*;

#[test]
fn the_same_key_gets_the_recorded_result_at_once_from_another_process_and_after_a_restart() {
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let (gateways, arguments) = ([d.serve(), d.serve()], json!({ "wait": "go", "count": true }));
    let calls: Vec<_> = (0..10)
        .map(|n| gateways[n % 2].modern().start_keyed("a__write", arguments.clone(), "k"))
        .collect();
    upstream.wait_for_calls(1);
    upstream.release("go");
    calls.into_iter().for_each(|call| assert_eq!(text(&call.response().json()), "0"));
    gateways.into_iter().for_each(|gateway| drop(gateway.stop()));

    assert_eq!(
        d.run(&["call", "a__write", "--args", &arguments.to_string(), "--idempotency-key", "k"])
            .exits(0)
            .stdout,
        "0\n"
    );
    assert_eq!(upstream.calls().len(), 1);
    assert!(upstream.calls()[0]["json"]["params"].get("_meta").is_none());
    let ledger = d.ledger();
    let first = &ledger.iter().find(|call| call["replay_of"].is_null()).unwrap()["id"];
    assert_eq!(ledger.iter().filter(|call| call["replay_of"] == *first).count(), 10);
}

#[test]
fn a_call_that_has_waited_for_its_key_is_judged_by_the_policy_that_is_in_force_then() {
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let gateway = d.serve();
    // A read that fails frees its key, so the second call is no replay.
    let arguments = json!({ "wait": "go", "is_error": "No: never" });
    let start = || gateway.modern().start_keyed("a__read", arguments.clone(), "k");
    let first = start();
    upstream.wait_for_calls(1);
    let second = start();
    d.policy("[[rule]]\nid = 'new'\naction = 'deny'\nwhen = 'has(args.wait)'");
    gateway.wait_for_log("reloaded the configuration");
    upstream.release("go");
    assert_eq!(outcome(&first.response().json()), "No");
    assert_eq!(outcome(&second.response().json()), "policy_denied");
    assert_eq!(upstream.calls().len(), 1);
}

#[test]
fn a_key_is_one_principals_for_one_call_and_one_day() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    d.upstream("a", &format!("{TRUSTED}\nmcp.isolation = 'shared'"));
    let gateway = d.serve();
    let ([ann, bob], count) = (
        ["ann-key", "bob-key"].map(|key| gateway.modern().with_key(key)),
        json!({ "count": true }),
    );
    assert_eq!(
        [&ann, &bob, &ann]
            .map(|client| text(&client.call_keyed("a__read", count.clone(), "k")).to_owned()),
        ["0", "1", "0"]
    );
    for (tool, arguments, key) in [
        ("a__read", json!({}), "k"),
        ("a__write", count.clone(), "k"),
        ("a__read", count.clone(), ""),
        ("a__read", count.clone(), &"k".repeat(257)),
    ] {
        assert_failure(&ann.call_keyed(tool, arguments, key), "args_invalid", tool);
    }
    d.database()
        .execute("UPDATE idempotency_keys SET expires_at = expires_at - 24 * 3600 * 1000000", [])
        .unwrap();
    assert_eq!(text(&ann.call_keyed("a__read", count, "k")), "2");
}

#[test]
fn a_call_that_did_not_run_frees_its_key_and_one_that_may_have_keeps_it() {
    let d = Deployment::new();
    let upstream = d.scripted(
        "a",
        Transport::Http,
        "trust = 'trusted'\nuncertain_for = '0s'",
        json!({ "fault": { "first": 1, "status": 403 } }),
    );
    let gateway = d.serve();
    let twice = |arguments: Value, key| {
        [(); 2].map(|()| gateway.modern().call_keyed("a__write", arguments.clone(), key))
    };
    assert_eq!(
        twice(json!({}), "a").map(|response| outcome(&response)),
        ["upstream_unavailable", "ok"]
    );
    assert_eq!(
        twice(json!({ "is_error": "Half: done" }), "b").map(|response| outcome(&response)),
        ["Half"; 2]
    );
    let [first, second] = twice(json!({ "hang_up": true }), "c");
    assert_eq!((outcome(&second), upstream.calls().len()), ("outcome_uncertain".into(), 4));

    d.run(&[
        "ledger",
        "resolve",
        &assert_failure(&first, "outcome_uncertain", "a__write"),
        "--as",
        "succeeded",
    ])
    .exits(0);
    assert_contains(text(&twice(json!({ "hang_up": true }), "c")[0]), "took effect");
    assert_eq!(upstream.calls().len(), 4);
}

#[test]
fn a_replay_needs_no_second_approval_but_is_no_way_around_a_denial_or_a_label() {
    let d = Deployment::new();
    d.upstream("a", "trust = 'reviewed'\ntools.write.labels = ['private']");
    d.policy("[[rule]]\nid = 'r'\ntools = ['a__read']\nwhen = '\"private\" in run.labels'\naction = 'deny'");
    let write = |run: &str| {
        outcome(
            &d.run(&["call", "a__write", "--json", "--idempotency-key", "k", "--run", run]).json(),
        )
    };
    assert_eq!(write("one"), "approval_required");
    d.rule_on_request("approve", &[]);
    assert_eq!([write("one"), write("two")], ["ok"; 2]);
    assert_contains(&d.run(&["call", "a__read", "--run", "two"]).exits(1).stdout, "policy_denied");
    d.policy("[[rule]]\nid = 'r'\nwhen = '!has(args.x)'\naction = 'deny'");
    assert_eq!(write("one"), "policy_denied");
}

#[test]
fn calls_that_arrive_together_with_one_key_spend_one_allowance() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.policy("[[limit]]\nid = 'l'\nrate = '2/h'");
    let gateway = d.serve();
    let calls = [(); 12].map(|()| gateway.modern().start_keyed("a__write", json!({}), "k"));
    assert_eq!(calls.map(|call| outcome(&call.response().json())), ["ok"; 12]);
    assert_eq!(
        (outcome(&gateway.modern().call("a__write", json!({}))), upstream.calls().len()),
        ("ok".into(), 2)
    );
}
