//! The breaker, canaries and the queue.

use crate::support::*;

fn status(gateway: &Gateway, key: &str) -> Value {
    gateway.readiness()["namespaces"][0][key].take()
}

#[test]
fn failures_open_it_a_refusal_spends_nothing_and_a_fallback_goes_on() {
    let d = Deployment::new();
    let settings =
        "trust = 'trusted'\nretries = 0\nbreaker.cool_down = '1h'\ntools.read.fallback = 'b__read'";
    let upstream = d.scripted(
        "a",
        Transport::Http,
        settings,
        json!({ "fault": { "status": 500, "body": "an echo of arguments" } }),
    );
    d.upstream("b", TRUSTED);
    d.policy("[[limit]]\nid = 'l'\ntools = ['a__write']\nrate = '6/h'");
    let gateway = d.serve();
    let outcomes: Vec<_> =
        (0..8).map(|n| outcome(&gateway.modern().call("a__write", json!({ "n": n })))).collect();
    assert_eq!(outcomes, [["outcome_uncertain"; 5].as_slice(), &["circuit_open"; 3]].concat());
    assert!(!text(&gateway.modern().call("a__write", json!({}))).contains("echo"));
    assert_eq!(outcome(&gateway.modern().call("a__read", json!({}))), "ok");
    assert_eq!((upstream.calls().len(), status(&gateway, "breaker")), (5, json!("open")));
}

#[test]
fn bad_arguments_never_open_it() {
    let d = Deployment::new();
    let _a = d.scripted(
        "a",
        Transport::Http,
        "trust = 'trusted'\nretries = 0\nbreaker.failures = 1",
        json!({}),
    );
    let gateway = d.serve();
    for arguments in [
        json!([1]),
        json!({ "is_error": "bad" }),
        json!({ "error": "bad" }),
        json!({ "status": 422 }),
        json!({ "status": 429 }),
    ] {
        assert_ne!(outcome(&gateway.modern().call("a__read", arguments)), "ok");
        assert_eq!(status(&gateway, "breaker"), "closed");
    }
    gateway.modern().call("a__read", json!({ "status": 500 }));
    assert_ne!(status(&gateway, "breaker"), "closed");
}

#[test]
fn one_probe_goes_at_a_time_and_its_answer_closes_it() {
    let d = Deployment::new();
    let upstream = d.scripted(
        "a",
        Transport::Http,
        "trust = 'trusted'\nretries = 0\nbreaker = { failures = 1, cool_down = '10ms' }",
        json!({}),
    );
    let gateway = d.serve();
    gateway.modern().call("a__read", json!({ "status": 500 }));
    until("it cools down", || status(&gateway, "breaker") == "half_open");
    let probe = gateway.modern().start_call("a__read", json!({ "wait": "go" }));
    upstream.wait_for_calls(2);
    assert_failure(&gateway.modern().call("a__read", json!({})), "circuit_open", "a__read");
    upstream.release("go");
    assert_eq!(outcome(&probe.response().json()), "ok");
    assert_eq!(status(&gateway, "breaker"), "closed");
}

#[test]
fn a_server_that_returns_is_used_without_waiting_out_the_cool_down() {
    let d = Deployment::new();
    let mut upstream = d.scripted(
        "a",
        Transport::Http,
        "trust = 'trusted'\nretries = 0\nbreaker = { failures = 1, cool_down = '1h' }",
        json!({}),
    );
    let gateway = d.serve();
    gateway.modern().list();
    upstream.stop();
    gateway.modern().call("a__read", json!({}));
    assert_contains(text(&gateway.modern().call("a__read", json!({}))), "circuit_open:a__read");
    upstream.start();
    until("calls pass again", || outcome(&gateway.modern().call("a__read", json!({}))) == "ok");
}

#[test]
fn a_canary_finds_an_outage_and_its_end_with_no_caller() {
    let d = Deployment::new();
    let settings = "trust = 'trusted'\nretries = 0\n\
        breaker = { failures = 2, cool_down = '10ms' }\n\
        canary = { tool = 'read', args = { ping = 1 }, every = '10ms' }\n\
        tools.read.fallback = 'b__read'";
    let upstream =
        d.scripted("a", Transport::Http, settings, json!({ "fault": { "status": 500 } }));
    let spare = d.upstream("b", TRUSTED);
    let gateway = d.serve();
    gateway.wait_for_log("the breaker is open");
    assert_eq!(status(&gateway, "canary"), false);
    upstream.set_script(json!({}));
    until("it is found to be back", || {
        status(&gateway, "breaker") == "closed" && status(&gateway, "canary") == true
    });
    gateway.stop();
    let entry = &d.ledger()[0];
    assert_eq!(
        (&entry["client"], &entry["arguments"], spare.calls().len()),
        (&json!("toolgate-canary"), &json!({ "ping": 1 }), 0)
    );
}

#[test]
fn a_canary_never_writes() {
    let d = Deployment::new();
    let upstream = d.upstream("a", "trust = 'trusted'\ncanary.tool = 'write'");
    let _gateway = d.serve();
    assert_eq!(d.ledger_of(1)[0]["code"], "policy_denied");
    assert!(upstream.calls().is_empty());
    assert_contains(&d.run(&["check"]).exits(1).stdout, "a canary must be a read");
}

#[test]
fn calls_over_the_cap_queue_up_to_a_bound_and_are_judged_again_when_their_turn_comes() {
    let d = Deployment::new();
    let upstream = d.upstream("a", "trust = 'trusted'\nmax_in_flight = 1\nmax_queue = 2");
    let gateway = d.serve();
    let running = gateway.modern().start_call("a__read", json!({ "wait": "go" }));
    upstream.wait_for_calls(1);
    let queued = ["a__read", "a__write"].map(|tool| gateway.modern().start_call(tool, json!({})));
    until("both queue", || status(&gateway, "queued") == 2);
    assert_contains(text(&gateway.modern().call("a__read", json!({}))), "its queue is full");
    d.run(&["suspend", "tool", "a__write"]).exits(0);
    assert_eq!(upstream.calls().len(), 1);
    upstream.release("go");
    assert_eq!(outcome(&running.response().json()), "ok");
    assert_eq!(queued.map(|call| outcome(&call.response().json())), ["ok", "unknown"]);
}
