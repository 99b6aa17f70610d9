//! `suspend` and `resume`.

use crate::support::*;

#[test]
fn a_suspension_holds_in_a_running_gateway_as_soon_as_the_command_returns() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    d.upstream("a", "trust = 'trusted'\nprefix = 'p'");
    d.upstream("b", TRUSTED);
    let gateway = d.serve();
    let calls = [
        ("ann-key", "p__read"),
        ("ann-key", "p__write"),
        ("ann-key", "b__read"),
        ("bob-key", "b__read"),
    ];
    let passing = || {
        calls.map(|(key, tool)| {
            outcome(&gateway.modern().with_key(key).call(tool, json!({}))) == "ok"
        })
    };
    for (kind, name, expected, listed) in [
        ("tool", "p__read", [false, true, true, true], 3),
        ("namespace", "a", [false, false, true, true], 2),
        ("principal", "ann", [false, false, false, true], 0),
    ] {
        assert_eq!(passing(), [true; 4]);
        d.run(&["suspend", kind, name, "--reason", "a drill"]).exits(0);
        assert_eq!(passing(), expected, "{kind}");
        assert_eq!(names(&gateway.modern().with_key("ann-key").list()).len(), listed);
        assert_contains(&d.run(&["suspend"]).exits(0).stdout, "a drill");
        d.run(&["resume", kind, name]).exits(0);
    }
    assert_eq!(each(&d.events("suspended", 3), "name"), ["a__read", "a", "ann"]);
    assert_eq!(d.ledger_of(24)[4]["message"], "The tool was suspended by operator: a drill.");
    assert_contains(
        &d.run(&["suspend", "tool", "a__raed"]).exits(1).stderr,
        "did you mean `a__read`?",
    );
    assert_contains(&d.run(&["resume", "namespace", "a"]).exits(1).stderr, "is not suspended");
}

#[test]
fn it_ends_held_calls_tells_clients_and_works_beside_a_broken_policy() {
    let d = Deployment::new();
    d.configure("approvals.wait = '50s'");
    let upstream = d.upstream("a", "");
    d.run(&["lock"]).exits(0);
    let gateway = d.serve();
    let mut notifications = gateway.legacy().http("GET", &[], "").response();
    let held = gateway.modern().start_call("a__write", json!({}));
    until("it is held", || d.requests().len() == 1);
    d.policy("[[rule");
    d.run(&["suspend", "namespace", "a"]).exits(0);
    assert_eq!(outcome(&held.response().json()), "unknown");
    assert_eq!(notifications.next_event().unwrap()["method"], "notifications/tools/list_changed");
    d.rule_on_request("approve", &[]);
    d.policy("");
    assert_eq!(outcome(&d.serve().modern().call("a__write", json!({}))), "unknown");
    assert!(upstream.calls().is_empty());
}
