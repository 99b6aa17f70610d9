//! Many clients on one upstream: each gets its own, and only its own.

use crate::support::*;

#[test]
fn clients_with_the_same_ids_and_tokens_never_cross() {
    for transport in Transport::BOTH {
        let d = Deployment::new();
        let upstream = d.scripted("a", transport, TRUSTED, json!({}));
        let gateway = d.serve();
        let clients = [gateway.legacy(), gateway.legacy()];
        let [cancelled, kept] = [0, 1].map(|n| {
            let arguments = json!({ "progress": format!("for {n}"), "wait": format!("go{n}") });
            let meta = json!({ "progressToken": "same" });
            let params = json!({ "name": "a__read", "arguments": arguments, "_meta": meta });
            let mut stream = clients[n].send("tools/call", params, &[]).response();
            let message = format!("for {n}");
            let expected = json!({ "progressToken": "same", "progress": 1, "message": message });
            assert_eq!(stream.next_event().unwrap()["params"], expected);
            stream
        });
        assert_eq!(clients[0].notify("notifications/cancelled", json!({ "requestId": 1 })), 202);
        let notice = eventually("the upstream is told", || {
            upstream.received("notifications/cancelled").pop()
        });
        let ids: Vec<_> = upstream.calls().iter().map(|call| call["json"]["id"].clone()).collect();
        assert!(notice["json"]["params"]["requestId"] == ids[0] && ids[0] != ids[1]);
        assert_eq!(cancelled.text(), "");

        upstream.release("go1");
        let answer = kept.json();
        assert_eq!(
            (&answer["id"], text(&answer)),
            (&json!(1), r#"{"progress":"for 1","wait":"go1"}"#)
        );
        assert_eq!(each(&d.ledger_of(2), "state"), ["cancelled", "succeeded"]);
    }
}

#[test]
fn a_modern_disconnect_cancels_and_leaves_a_sent_write_uncertain() {
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({ "modern": true }));
    let gateway = d.serve();
    let call = gateway.modern().start_call("a__write", json!({ "wait": "never" }));
    upstream.wait_for_calls(1);
    drop(call);
    until("the upstream's connection closes", || {
        upstream.journal().iter().any(|entry| entry["event"] == "hung_up")
    });
    until("it is settled", || d.ledger()[0]["state"] == "uncertain");
    assert!(upstream.received("notifications/cancelled").is_empty());
}

#[test]
fn a_legacy_disconnect_does_not_cancel() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let Pending(mut call) = gateway.legacy().start_call("a__read", json!({ "wait": "go" }));
    upstream.wait_for_calls(1);
    // The gateway has seen the disconnect once it closes its own half.
    call.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(std::io::Read::read(&mut call, &mut [0]).unwrap(), 0);
    upstream.release("go");
    assert_eq!(d.ledger_of(1)[0]["state"], "succeeded");
}

#[test]
fn an_upstreams_question_is_refused_at_once_if_the_caller_cannot_answer() {
    for transport in Transport::BOTH {
        let d = Deployment::new();
        let upstream = d.scripted("a", transport, TRUSTED, json!({}));
        let gateway = d.serve();
        let reply_to = |method: &str, nth: usize| {
            gateway.modern().call("a__read", json!({ "ask": method }));
            eventually("the reply arrives", || upstream.received("").get(nth).cloned())["json"]
                .take()
        };
        assert_eq!(
            reply_to("ping", 0),
            json!({ "jsonrpc": "2.0", "id": "question", "result": {} })
        );
        assert_eq!(reply_to("elicitation/create", 1)["error"]["code"], -32601);
    }
}
