//! Calls that wait for an operator.

use std::io::{BufRead, BufReader, Read, Write};

use crate::support::*;

const HOLD: &str = "approvals.wait = '50s'";

#[test]
fn a_held_call_reports_progress_and_goes_ahead_once_approved() {
    let d = Deployment::new();
    d.configure(HOLD);
    let upstream = d.upstream("a", "");
    let gateway = d.serve();
    let params = json!({ "name": "a__write", "arguments": { "n": 1 }, "_meta": { "progressToken": "mine" } });
    let mut held = gateway.legacy().send("tools/call", params, &[]).response();
    let report = held.next_event().unwrap()["params"].take();
    assert_eq!(
        ["progressToken", "message"].map(|key| &report[key]),
        ["mine", "Waiting for approval"]
    );
    assert!(upstream.calls().is_empty());

    let request = d.rule_on_request("approve", &["--by", "duty"]);
    assert_eq!((&request["tool"], &request["arguments"]), (&json!("a__write"), &json!({ "n": 1 })));
    assert_eq!(text(&held.json()), r#"{"n":1}"#);
    assert_eq!(
        d.ledger()[0]["approval"],
        json!({
            "id": request["id"],
            "decided_by": "operator:duty",
            "authenticated": false,
            "approved_by": [{ "name": "operator:duty", "authenticated": false }],
        })
    );
    assert_eq!(d.events("approved", 1)[0]["by"], "operator:duty");
    assert_eq!(d.events("approved", 1)[0]["authenticated"], false);
    assert!(d.requests().is_empty());
    d.run(&["ledger", "verify"]).exits(0);
}

#[test]
fn an_approval_is_for_one_call_by_one_principal_to_one_version_of_one_tool() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let upstream = d.upstream("a", "");
    let call = |principal, tool, arguments| {
        d.run(&["call", tool, "--json", "--principal", principal, "--args", arguments]).json()
    };
    let refusal = call("ann", "a__write", r#"{"a":1,"b":2}"#);
    assert_failure(&refusal, "approval_required", "a__write");
    call("ann", "a__write", r#"{"a":1,"b":2}"#);
    assert_eq!(d.requests().len(), 1, "asking again opens no second request");
    let request = d.rule_on_request("approve", &[]);
    assert!(
        !text(&refusal).contains(request["id"].as_str().unwrap())
            && !text(&refusal).contains("toolgate")
    );

    for (principal, tool, arguments) in [
        ("bob", "a__write", r#"{"a":1,"b":2}"#),
        ("ann", "a__read", r#"{"a":1,"b":2}"#),
        ("ann", "a__write", r#"{"a":1,"b":2.0}"#),
        ("ann", "a__write", r#"{"a":1,"b":2,"c":null}"#),
    ] {
        assert_eq!(outcome(&call(principal, tool, arguments)), "approval_required");
    }
    assert_eq!(outcome(&call("ann", "a__write", r#"{ "b": 2, "a": 1 }"#)), "ok");
    assert_eq!(outcome(&call("ann", "a__write", r#"{"a":1,"b":2}"#)), "approval_required");

    d.rule_on_request("approve", &[]);
    upstream.set_script(json!({ "tools": [tool("write", json!({ "title": "New" }))] }));
    d.run(&["lock", "approve", "a"]).exits(0);
    assert_eq!(outcome(&call("ann", "a__write", r#"{"a":1,"b":2}"#)), "approval_required");
    assert_eq!(upstream.calls().len(), 1);
}

#[test]
fn an_approval_is_used_once_across_processes() {
    let d = Deployment::new();
    let upstream = d.upstream("a", "");
    let gateways = [d.serve(), d.serve(), d.serve()];
    for round in 1..=3 {
        gateways[0].modern().call("a__write", json!({}));
        d.rule_on_request("approve", &[]);
        let racing: Vec<_> = gateways
            .iter()
            .cycle()
            .take(12)
            .map(|g| g.modern().start_call("a__write", json!({})))
            .collect();
        let passed = racing
            .into_iter()
            .map(|call| outcome(&call.response().json()))
            .filter(|outcome| outcome == "ok");
        assert_eq!((passed.count(), upstream.calls().len()), (1, round));
    }
}

#[test]
fn requests_and_approvals_expire() {
    let d = Deployment::new();
    d.upstream("a", "");
    d.call("a__write", json!({}));
    let id = d.requests()[0]["id"].as_str().unwrap().to_owned();
    d.age("approvals", 61);
    assert_contains(&d.run(&["approvals", "approve", &id]).exits(1).stderr, "or it has expired");

    for (minutes, expected) in [(59, "ok"), (61, "approval_required")] {
        d.call("a__write", json!({}));
        d.rule_on_request("approve", &[]);
        d.age("approvals", minutes);
        assert_eq!(outcome(&d.call("a__write", json!({}))), expected);
    }
}

#[test]
fn a_wider_grant_covers_the_tool_for_a_run_or_a_time_until_it_is_taken_back() {
    let d = Deployment::new();
    d.upstream("a", "");
    let gateway = d.serve();
    let try_all = |n: u8| {
        let calls = [("one", "a__write"), ("two", "a__write"), ("one", "a__read")];
        calls.map(|(run, tool)| {
            outcome(&gateway.modern().in_run(run).call(tool, json!({ "n": n }))) == "ok"
        })
    };
    gateway.modern().in_run("one").call("a__write", json!({}));
    let request = d.rule_on_request("approve", &["--for", "run"]);
    assert_eq!([try_all(1), try_all(2)], [[true, false, false]; 2]);
    d.run(&["approvals", "reject", request["id"].as_str().unwrap()]).exits(0);
    assert_eq!(try_all(3), [false; 3]);

    gateway.modern().call("a__write", json!({ "n": 4 }));
    d.rule_on_request("approve", &["--for", "2h"]);
    d.age("approvals", 119);
    assert_eq!(try_all(5), [true, true, false]);
    d.age("approvals", 2);
    assert_eq!(try_all(6), [false; 3]);
}

#[test]
fn a_grant_answers_only_the_rules_that_asked() {
    let d = Deployment::new();
    d.upstream("a", "");
    d.policy(
        "[[rule]]\nid = 'big'\naction = 'ask'\nwhen = 'args.n > 100'\n\
         [[rule]]\nid = 'huge'\naction = 'deny'\nwhen = 'args.n > 1000'",
    );
    d.call("a__write", json!({ "n": 1 }));
    d.rule_on_request("approve", &["--for", "1h"]);
    let outcomes = [2, 200, 2000].map(|n| outcome(&d.call("a__write", json!({ "n": n }))));
    assert_eq!(outcomes, ["ok", "approval_required", "policy_denied"]);
}

#[test]
fn a_rejection_ends_a_held_call_and_cannot_be_overturned() {
    let d = Deployment::new();
    d.configure(HOLD);
    let upstream = d.upstream("a", "");
    let gateway = d.serve();
    let held = gateway.modern().start_call("a__write", json!({}));
    let request = d.rule_on_request("reject", &[]);
    assert_failure(&held.response().json(), "approval_rejected", "a__write");
    let again = d.run(&["approvals", "approve", request["id"].as_str().unwrap()]).exits(1);
    assert_contains(&again.stderr, "has been decided already");
    assert!(upstream.calls().is_empty());
    d.events("rejected", 1);
}

#[test]
fn a_held_call_that_is_cancelled_or_shut_down_is_never_sent() {
    let d = Deployment::new();
    d.configure(HOLD);
    let upstream = d.upstream("a", "");
    let gateway = d.serve();
    let abandoned = gateway.modern().start_call("a__write", json!({ "n": 1 }));
    until("it is held", || d.requests().len() == 1);
    drop(abandoned);
    assert_eq!(each(&d.ledger_of(1), "state"), ["cancelled"]);
    d.rule_on_request("approve", &[]);

    let held = gateway.modern().start_call("a__write", json!({ "n": 2 }));
    until("it is held", || d.requests().len() == 1);
    gateway.stop();
    assert_failure(&held.response().json(), "approval_required", "a__write");
    assert!(upstream.calls().is_empty());

    d.rule_on_request("approve", &[]);
    assert_eq!(outcome(&d.serve().modern().call("a__write", json!({ "n": 2 }))), "ok");
}

#[test]
fn a_held_call_is_judged_again_when_the_policy_changes() {
    let d = Deployment::new();
    d.configure(HOLD);
    d.upstream("a", "");
    let gateway = d.serve();
    let held = gateway.modern().start_call("a__write", json!({ "n": 1 }));
    until("it is held", || d.requests().len() == 1);
    d.policy("[[rule]]\nid = 'r'\naction = 'deny'\nwhen = 'has(args.n)'");
    assert_failure(&held.response().json(), "policy_denied", "a__write");
}

#[test]
fn approvers_see_hidden_characters_and_no_credential() {
    let mut d = Deployment::new();
    d.set_env("API_TOKEN", "s3cr3t-value");
    d.upstream("a", "mcp.env.T = '${API_TOKEN}'");
    let text = "ls\u{202e}\u{1b}[2K\r\u{e0041} s3cr3t-value";
    d.call("a__write", json!({ "command": text }));
    let shown = r#"{"command":"ls\u202e\u001b[2K\r\udb40\udc41 [redacted-by-toolgate]"}"#;
    assert_contains(&d.run(&["approvals", "list"]).exits(0).stdout, shown);
    assert_contains(&d.run(&["approvals", "list", "--json"]).exits(0).stdout, shown);
}

#[test]
fn a_caller_cannot_pile_up_requests() {
    let d = Deployment::new();
    d.upstream("a", "");
    let gateway = d.serve();
    let write = |n| gateway.modern().call("a__write", json!({ "n": n }));
    (0..200).for_each(|n| drop(write(n)));
    assert_contains(text(&write(200)), "too many requests are open");
    assert_eq!(d.requests().len(), 200);
}

#[test]
fn a_webhook_hears_of_each_request_and_its_failure_costs_the_call_nothing() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let d = Deployment::new();
    d.configure(&format!(
        "approvals.webhook = 'http://{}/hook/T0K3N'",
        listener.local_addr().unwrap()
    ));
    d.upstream("a", "");
    let gateway = d.serve();
    assert_eq!(
        outcome(&gateway.modern().call("a__write", json!({ "private": 1 }))),
        "approval_required"
    );

    let mut stream = BufReader::new(listener.accept().unwrap().0);
    let head: Vec<_> =
        (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = String::new();
    (&mut stream).take(length.parse().unwrap()).read_to_string(&mut body).unwrap();
    stream.get_mut().write_all(b"HTTP/1.1 500 \r\ncontent-length: 0\r\n\r\n").unwrap();
    assert_eq!(head[0], "POST /hook/T0K3N HTTP/1.1");
    assert_eq!(serde_json::from_str::<Value>(&body).unwrap()["id"], d.requests()[0]["id"]);
    assert!(!body.contains("private"));
    gateway.wait_for_log("the webhook failed: it answered 500");
    assert!(!gateway.stop().contains("T0K3N"));
}
