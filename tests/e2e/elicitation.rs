//! Approval by the person at the client.

use crate::support::peers::Node;
use crate::support::*;

/// The user may answer for `a__write`, and only an operator for `a__read`.
fn deployment(wait: &str) -> Deployment {
    let d = Deployment::new();
    d.configure(&format!("approvals.wait = '{wait}'"));
    d.policy("[[rule]]\nid = 'mine'\ntools = ['a__write']\naction = 'ask'\napprover = 'user'");
    d
}

fn accept(approve: Value) -> Value {
    json!({ "action": "accept", "content": { "approve": approve } })
}

fn retry(client: &Client, tool: &str, arguments: Value, state: &Value, answer: Value) -> Value {
    let params = json!({ "name": tool, "arguments": arguments, "requestState": state, "inputResponses": { "toolgate-approval": answer } });
    client.send("tools/call", params, &[]).response().json()
}

#[test]
fn only_an_explicit_choice_approves_in_the_modern_era() {
    let d = deployment("0s");
    let upstream = d.upstream("a", "");
    let gateway = d.serve();
    let client = gateway.modern().eliciting();
    for (answer, expected) in [
        (json!({ "action": "cancel" }), "approval_required"),
        (json!({ "action": "accept" }), "approval_required"),
        (accept(json!("true")), "approval_required"),
        (accept(json!(false)), "approval_rejected"),
        (json!({ "action": "decline" }), "approval_rejected"),
        (accept(json!(true)), "ok"),
        (accept(json!("once")), "ok"),
    ] {
        let asked = client.call("a__write", json!({ "to": "x\u{202e}" }))["result"].take();
        assert_eq!(asked["resultType"], "input_required");
        let message =
            asked["inputRequests"]["toolgate-approval"]["params"]["message"].as_str().unwrap();
        assert_contains(message, "Rule mine.\nAllow a__write?\nto: \"x\\u202e\"");
        let response = retry(
            &client,
            "a__write",
            json!({ "to": "x\u{202e}" }),
            &asked["requestState"],
            answer,
        );
        assert_eq!(outcome(&response), expected);
    }
    assert_eq!(upstream.calls().len(), 2);
    assert!(!upstream.calls()[0]["message"].as_str().unwrap().contains("requestState"));
    assert_eq!(d.events("approved", 1)[0]["by"], "user:local");
}

#[test]
fn an_answer_counts_only_for_the_question_that_was_put() {
    let d = deployment("0s");
    let upstream = d.upstream("a", "");
    let gateway = d.serve();
    let client = gateway.modern().eliciting();
    let yes = |tool, n: u8, state: &Value| {
        retry(&client, tool, json!({ "n": n }), state, accept(json!(true)))
    };
    let state = client.call("a__write", json!({ "n": 1 }))["result"]["requestState"].take();
    assert_eq!(yes("a__write", 2, &state)["result"]["resultType"], "input_required");
    assert_eq!(yes("a__write", 1, &json!("made up"))["result"]["resultType"], "input_required");
    assert_eq!(
        outcome(&yes("a__read", 1, &state)),
        "approval_required",
        "only an operator may answer"
    );
    assert_eq!(text(&yes("a__write", 1, &state)), r#"{"n":1}"#);
    assert_eq!(
        yes("a__write", 1, &state)["result"]["resultType"],
        "input_required",
        "an answer cannot be replayed"
    );
    assert_eq!(
        outcome(&gateway.modern().call("a__write", json!({}))),
        "approval_required",
        "this client cannot ask"
    );
    assert_eq!(upstream.calls().len(), 1);
}

#[test]
fn a_legacy_client_is_asked_on_its_own_stream_and_no_other_session_can_answer() {
    let d = deployment("50s");
    let upstream = d.upstream("a", "");
    let gateway = d.serve();
    let [client, other] = [(); 2].map(|()| gateway.modern().eliciting().initialized("2025-06-18"));
    let ask = || {
        let mut stream = client.start_call("a__write", json!({})).response();
        let question = stream.next_event().unwrap();
        assert_eq!(question["method"], "elicitation/create");
        (question, stream)
    };

    let (question, stream) = ask();
    other.answer(&question, accept(json!(true)));
    client.answer(&question, json!({ "action": "decline" }));
    assert_eq!(outcome(&stream.json()), "approval_rejected");

    // A dismissed question leaves the matter to an operator.
    let (question, stream) = ask();
    client.answer(&question, json!({ "action": "cancel" }));
    d.rule_on_request("reject", &[]);
    assert_eq!(outcome(&stream.json()), "approval_rejected");
    assert!(upstream.calls().is_empty());

    // One that an operator answers first is withdrawn.
    let (question, mut stream) = ask();
    d.rule_on_request("approve", &[]);
    assert_eq!(stream.next_event().unwrap()["params"], json!({ "requestId": question["id"] }));
    assert_eq!(outcome(&stream.json()), "ok");
}

#[test]
fn the_typescript_clients_ask_their_user_in_both_eras_on_both_fronts() {
    let Some(node) = Node::find() else { return };
    let d = deployment("50s");
    let upstream = d.upstream("a", "");
    let gateway = d.serve();
    let calls =
        json!(["yes", "no"].map(|say| json!({ "name": "a__write", "arguments": { "say": say } })));
    for (client, url) in
        ["modern", "legacy"].into_iter().flat_map(|era| [(era, Some(gateway.url())), (era, None)])
    {
        let seen = node.drive(&format!("{client}-asking"), &d, url, calls.clone());
        assert_eq!(
            [outcome(&seen["calls"][0]), outcome(&seen["calls"][1])],
            ["ok", "approval_rejected"],
            "{client}"
        );
    }
    assert_eq!(upstream.calls().len(), 4);
}
