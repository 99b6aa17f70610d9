//! When an upstream fails: what the caller is told, what is recorded, and that nothing runs twice.

use crate::support::*;

/// Makes the same call as a read, with retries off, and as a write. The read must fail with `code`;
/// the write must be `uncertain` if its attempt's `outcome` is unknown, and else fail in the same
/// way.
fn assert_fault(
    transport: Transport,
    settings: &str,
    arguments: Value,
    outcome: &str,
    code: &str,
    words: &str,
) {
    let d = Deployment::new();
    let upstream = d.scripted(
        "a",
        transport,
        &format!("{TRUSTED}\ntools.read.retries = 0\n{settings}"),
        json!({}),
    );
    let gateway = d.serve();
    let for_write =
        if outcome == "unknown" { ("uncertain", "outcome_uncertain") } else { ("failed", code) };
    for (tool, (state, code)) in [("a__read", ("failed", code)), ("a__write", for_write)] {
        let response = gateway.modern().call(tool, arguments.clone());
        let entry = d.entry(&assert_failure(&response, code, tool));
        assert_contains(text(&response), words);
        assert_eq!(
            (&entry["state"], &entry["code"], &entry["stage"]),
            (&json!(state), &json!(code), &json!("dispatch"))
        );
        assert_eq!(each(entry["attempts"].as_array().unwrap(), "outcome"), [outcome]);
    }
    gateway.stop();
    assert_eq!(upstream.calls().len(), 2, "each call must arrive exactly once");
}

#[test]
fn a_timeout() {
    for transport in Transport::BOTH {
        let wait = json!({ "wait": "never" });
        assert_fault(
            transport,
            "timeout = '1s'",
            wait,
            "unknown",
            "tool_timeout",
            "timed out after 1s",
        );
    }
}

#[test]
fn a_death_mid_call() {
    assert_fault(
        Transport::Stdio,
        "",
        json!({ "exit": 7 }),
        "unknown",
        "upstream_unavailable",
        "exit status: 7",
    );
}

#[test]
fn a_connection_cut_after_sending() {
    assert_fault(
        Transport::Http,
        "",
        json!({ "hang_up": true }),
        "unknown",
        "upstream_unavailable",
        "connection closed",
    );
}

#[test]
fn a_stream_that_ends_without_an_answer() {
    let arguments = json!({ "progress": "almost", "silence": true });
    assert_fault(
        Transport::Http,
        "",
        arguments,
        "unknown",
        "upstream_unavailable",
        "closed the stream without an answer",
    );
}

#[test]
fn a_server_error_may_have_acted_and_a_client_error_has_not() {
    let answer = |status: u16| json!({ "status": status, "body": "its own words" });
    assert_fault(
        Transport::Http,
        "",
        answer(503),
        "unknown",
        "upstream_unavailable",
        "503 Service Unavailable: its own words",
    );
    assert_fault(
        Transport::Http,
        "",
        answer(401),
        "refused",
        "upstream_unavailable",
        "401 Unauthorized: its own words",
    );
}

#[test]
fn a_protocol_error_is_an_answer() {
    for transport in Transport::BOTH {
        assert_fault(
            transport,
            "",
            json!({ "error": "no such row" }),
            "answered",
            "tool_error",
            "error -32603: no such row",
        );
    }
}

#[test]
fn an_answer_that_is_not_json() {
    for transport in Transport::BOTH {
        assert_fault(
            transport,
            "",
            json!({ "raw": r#"{"n":NaN}"# }),
            "unknown",
            "output_invalid",
            "NaN",
        );
    }
}

#[test]
fn an_answer_over_the_limit() {
    let (limit, large) = ("mcp.max_message = '64KiB'", json!({ "bytes": 500_000 }));
    let streamed = json!({ "bytes": 500_000, "progress": "here it comes" });
    for (transport, arguments) in
        [(Transport::Stdio, large.clone()), (Transport::Http, large), (Transport::Http, streamed)]
    {
        assert_fault(
            transport,
            limit,
            arguments,
            "unknown",
            "output_too_large",
            "over the limit of 65536 bytes",
        );
    }
}

#[test]
fn a_result_that_the_gateway_cannot_stand_behind_is_not_passed_on() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    for raw in [
        "7",
        r#"{"content":5}"#,
        r#"{"isError":false,"isError":true}"#,
        r#"{"resultType":"input_required"}"#,
    ] {
        assert_failure(&d.call("a__read", json!({ "raw": raw })), "output_invalid", "a__read");
        assert_failure(&d.call("a__write", json!({ "raw": raw })), "outcome_uncertain", "a__write");
    }
}

#[test]
fn a_call_that_timed_out_in_the_queue_is_never_sent() {
    let d = Deployment::new();
    let upstream =
        d.upstream("a", &format!("{TRUSTED}\ntimeout = '1s'\ntools.read.timeout = '50s'"));
    let gateway = d.serve();
    gateway.modern().list();
    // A stopped child reads nothing, so the first call fills the pipe and the second waits behind
    // it.
    signal(upstream.starts()[0], Signal::STOP);
    let first = gateway.modern().call("a__write", json!({ "fill": "x".repeat(2 << 20) }));
    let second = gateway.modern().call("a__write", json!({ "second": true }));
    signal(upstream.starts()[0], Signal::CONT);
    assert_failure(&first, "outcome_uncertain", "a__write");
    let entry = d.entry(&assert_failure(&second, "tool_timeout", "a__write"));
    assert_eq!(
        (&entry["state"], &entry["attempts"][0]["outcome"]),
        (&json!("failed"), &json!("not_sent"))
    );

    assert_eq!(text(&gateway.modern().call("a__read", json!({}))), "{}");
    let arrived: Vec<_> =
        upstream.calls().iter().map(|call| call["json"]["params"]["name"].clone()).collect();
    assert_eq!(arrived, ["write", "read"]);
}

#[test]
fn a_stuck_upstream_holds_only_its_own_share_of_calls() {
    let d = Deployment::new();
    let stuck = d.upstream("stuck", &format!("{TRUSTED}\nmax_in_flight = 1\nmax_queue = 0"));
    d.upstream("fine", TRUSTED);
    let gateway = d.serve();
    let held = gateway.modern().start_call("stuck__read", json!({ "wait": "go" }));
    stuck.wait_for_calls(1);
    assert_failure(&gateway.modern().call("stuck__read", json!({})), "rate_limited", "stuck__read");
    assert_eq!(text(&gateway.modern().call("fine__read", json!({}))), "{}");
    stuck.release("go");
    held.response().json();
    assert_eq!(text(&gateway.modern().call("stuck__read", json!({}))), "{}");
}

#[test]
fn after_an_unknown_outcome_only_an_idempotent_write_is_called_safe_to_repeat() {
    for (idempotent, advice) in
        [(false, "Check before you try it again."), (true, "It is safe to repeat.")]
    {
        let d = Deployment::new();
        d.upstream("a", &format!("{TRUSTED}\ntools.write.idempotent = {idempotent}"));
        assert_contains(text(&d.call("a__write", json!({ "exit": 1 }))), advice);
    }
}

#[test]
fn a_status_that_only_looks_like_an_expired_session_sends_nothing_again() {
    let own = r#"{"jsonrpc":"2.0","id":ID,"error":{"code":-32603,"message":"charged, but the session broke"}}"#;
    for status in [400, 404] {
        assert_fault(
            Transport::Http,
            "",
            json!({ "status": status, "body": own }),
            "answered",
            "tool_error",
            "charged",
        );
    }
    let gone = json!({ "status": 404, "body": "gone" });
    assert_fault(Transport::Http, "", gone, "refused", "upstream_unavailable", "gone");
    let anothers = own.replace("ID", "999");
    assert_fault(
        Transport::Http,
        "",
        json!({ "status": 200, "body": anothers }),
        "unknown",
        "output_invalid",
        "charged",
    );
}

#[test]
fn a_failed_listing_does_not_cut_off_a_running_write() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    let gateway = d.serve();
    gateway.modern().list();
    upstream.set_script(json!({ "unlistable": true }));
    let running =
        gateway.modern().start_call("a__write", json!({ "announce": true, "wait": "go" }));
    gateway.wait_for_log("not now");
    upstream.set_script(json!({}));
    until("it is listed again", || gateway.readiness()["namespaces"][0]["state"] == "up");
    upstream.release("go");
    assert_eq!(running.response().json()["result"].get("isError"), None);
    assert_eq!(upstream.starts().len(), 1);
}
