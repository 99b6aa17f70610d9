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
    d.policy("# No rules.");
    assert_eq!(outcome(&d.serve().modern().call("a__write", json!({}))), "unknown");
    assert!(upstream.calls().is_empty());
}

#[test]
fn a_name_that_would_stop_nothing_fails_whatever_else_is_broken() {
    for is_pinned in [true, false] {
        let d = Deployment::new();
        d.configure(ANN_AND_BOB);
        d.upstream("a", TRUSTED);
        if is_pinned {
            d.run(&["lock"]).exits(0);
            d.namespace("a", "trsut =");
        }
        d.policy("[[rule");
        for (kind, names) in [
            ("tool", ["a__wr*", "a__wirte", "a__Write"]),
            ("namespace", ["*", "b", "A"]),
            ("principal", ["a*", "anne", "Ann"]),
        ] {
            names.iter().for_each(|name| _ = d.run(&["suspend", kind, name]).exits(1));
        }
        for (kind, name) in [("tool", "a__write"), ("namespace", "a"), ("principal", "ann")] {
            d.run(&["suspend", kind, name]).exits(0);
        }
        assert_eq!(d.run(&["suspend", "--json"]).json_lines().len(), 3);
    }
}

#[test]
fn with_a_provider_a_principals_name_is_held_against_those_that_have_called() {
    let (d, provider) = (Deployment::new(), Provider::new());
    d.configure(&provider.settings());
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    gateway.modern().with_key(&provider.token(json!({}))).call("a__write", json!({}));
    let admin_token = d.read(".toolgate/admin.token");
    for name in ["Cleo", "cloe", "c*"] {
        d.run(&["suspend", "principal", name]).exits(1);
        assert_eq!(
            gateway
                .admin(admin_token.trim(), &format!("PUT /api/suspensions/principal/{name}"), "")
                .status,
            404
        );
    }
    d.run(&["suspend", "principal", "cleo"]).exits(0);
    assert_contains(
        &d.run(&["suspend", "principal", "newcomer"]).exits(0).stderr,
        "has made a call yet",
    );
}

#[test]
fn a_write_that_waits_for_its_child_is_not_sent_once_it_is_stopped() {
    for stop in [
        &["suspend", "namespace", "a"],
        &["suspend", "principal", "ann"],
        &["keys", "revoke", "ann"],
    ] {
        let d = Deployment::new();
        d.configure(ANN_AND_BOB);
        let upstream = d.upstream("a", TRUSTED);
        let gateway = d.serve();
        let ann = gateway.modern().with_key("ann-key");
        ann.list();
        upstream.set_script(json!({ "start_when": "go" }));
        let waiting = ann.start_call("a__write", json!({}));
        until("her own child is starting", || upstream.starts().len() == 2);
        d.run(stop).exits(0);
        upstream.release("go");
        assert_eq!(outcome(&waiting.response().json()), "policy_denied");
        assert_eq!(
            (d.ledger_of(1)[0]["state"].as_str(), upstream.calls().len()),
            (Some("refused"), 0)
        );
    }
}

#[test]
fn an_answer_does_not_carry_a_suspended_call_on() {
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, json!({ "modern": true }));
    let gateway = d.serve();
    let client = gateway.modern().eliciting().initialized("2025-11-25");
    let questions =
        json!({ "q": { "method": "elicitation/create", "params": { "message": "Pay?" } } });
    let mut stream = client.start_call("a__write", json!({ "questions": questions })).response();
    let question = stream.next_event().unwrap();
    assert_eq!(question["params"]["message"], "The server a asks: Pay?");
    d.run(&["suspend", "namespace", "a"]).exits(0);
    client.answer(&question, json!({ "action": "accept" }));
    assert_contains(text(&stream.json()), "was stopped");
    assert_eq!(upstream.calls().len(), 1);
}
