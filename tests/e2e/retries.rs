//! What is tried again, and what never is. The pauses are tested on a paused clock.

use crate::support::*;

/// The outcome of one call, and how often it reached an upstream whose first `fault`s strike.
fn after(transport: Transport, settings: &str, tool: &str, fault: Value) -> (String, usize) {
    let d = Deployment::new();
    let upstream =
        d.scripted("a", transport, &format!("{TRUSTED}\n{settings}"), json!({ "fault": fault }));
    let outcome = outcome(&d.call(tool, json!({})));
    let attempts = d.ledger()[0]["attempts"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|attempt| attempt["outcome"] != "not_sent")
        .count();
    assert_eq!(attempts, upstream.calls().len(), "the ledger must hold every attempt");
    (outcome, attempts)
}

#[test]
fn after_an_unknown_outcome_only_what_is_safe_to_repeat_is_sent_again() {
    for (transport, fault) in [
        (Transport::Http, json!({ "first": 2, "status": 503 })),
        (Transport::Http, json!({ "first": 2, "hang_up": true })),
        (Transport::Stdio, json!({ "first": 2, "exit": 1 })),
    ] {
        assert_eq!(after(transport, "", "a__read", fault.clone()), ("ok".into(), 3));
        assert_eq!(
            after(transport, "tools.write.idempotent = true", "a__write", fault.clone()),
            ("ok".into(), 3)
        );
        assert_eq!(after(transport, "", "a__write", fault), ("outcome_uncertain".into(), 1));
    }
}

#[test]
fn an_untrusted_upstreams_hints_earn_no_retry() {
    let d = Deployment::new();
    let script = json!({ "tools": [tool("t", json!({ "readOnlyHint": true, "idempotentHint": true }))], "fault": { "status": 500 } });
    let upstream = d.scripted("a", Transport::Http, "", script);
    d.policy("[[rule]]\nid = 'r'\naction = 'allow'");
    assert_eq!(
        (outcome(&d.call("a__t", json!({}))), upstream.calls().len()),
        ("outcome_uncertain".into(), 1)
    );
}

#[test]
fn what_was_turned_away_is_retried_if_that_can_help() {
    assert_eq!(
        after(Transport::Http, "", "a__write", json!({ "first": 1, "status": 429 })),
        ("ok".into(), 2)
    );
    assert_eq!(
        after(Transport::Http, "", "a__read", json!({ "first": 1, "status": 403 })),
        ("upstream_unavailable".into(), 1)
    );
    assert_eq!(
        after(Transport::Http, "retries = 0", "a__read", json!({ "status": 429 })),
        ("upstream_unavailable".into(), 1)
    );
    assert_eq!(
        after(
            Transport::Http,
            "retries = 0\ntools.read.retries = 3",
            "a__read",
            json!({ "status": 502 })
        ),
        ("upstream_unavailable".into(), 4)
    );
}

#[test]
fn a_write_that_was_never_sent_goes_through_when_the_server_is_back() {
    let d = Deployment::new();
    let mut upstream =
        d.scripted("a", Transport::Http, "trust = 'trusted'\nretries = 10", json!({}));
    let gateway = d.serve();
    gateway.modern().list();
    upstream.stop();
    let call = gateway.modern().start_call("a__write", json!({}));
    gateway.wait_for_log("upstream is down");
    upstream.start();
    assert_eq!((outcome(&call.response().json()), upstream.calls().len()), ("ok".into(), 1));
    assert_eq!(d.ledger_of(1)[0]["attempts"][0]["outcome"], "not_sent");
}

#[test]
fn a_pause_that_would_pass_the_deadline_is_not_taken_and_not_called_a_timeout() {
    for wait in ["3600", "Fri, 01 Jan 2100 00:00:00 GMT"] {
        let d = Deployment::new();
        let upstream = d.scripted(
            "a",
            Transport::Http,
            TRUSTED,
            json!({ "fault": { "status": 503, "retry_after": wait } }),
        );
        let result = d.call("a__read", json!({}));
        assert_failure(&result, "upstream_unavailable", "a__read");
        assert_contains(text(&result), "It asks for a pause of ");
        assert_eq!(upstream.calls().len(), 1);
    }
}

#[test]
fn a_hung_attempt_uses_up_the_deadline_unless_it_has_a_timeout_of_its_own() {
    let hang = json!({ "first": 1, "wait": "never" });
    assert_eq!(
        after(Transport::Stdio, "timeout = '1s'", "a__read", hang.clone()),
        ("tool_timeout".into(), 1)
    );
    assert_eq!(
        after(Transport::Stdio, "attempt_timeout = '1s'", "a__read", hang),
        ("ok".into(), 2)
    );
}

#[test]
fn a_tools_own_error_is_an_answer_unless_it_is_listed_as_transient() {
    let (listed, busy) = (
        "tools.'*'.transient = ['TRY AGAIN']",
        json!({ "first": 1, "is_error": "Busy: try again" }),
    );
    assert_eq!(after(Transport::Stdio, "", "a__read", busy.clone()), ("Busy".into(), 1));
    assert_eq!(after(Transport::Stdio, listed, "a__read", busy.clone()), ("ok".into(), 2));
    assert_eq!(after(Transport::Stdio, listed, "a__write", busy), ("Busy".into(), 1));
    assert_eq!(
        after(Transport::Stdio, listed, "a__read", json!({ "is_error": "Busy: try again" })),
        ("Busy".into(), 3)
    );
    assert_eq!(
        after(Transport::Stdio, listed, "a__read", json!({ "is_error": "Gone: for good" })),
        ("Gone".into(), 1)
    );
    assert_eq!(
        after(Transport::Stdio, "", "a__read", json!({ "first": 1, "error": "internal" })),
        ("ok".into(), 2)
    );
}

#[test]
fn an_error_from_a_repeat_does_not_clear_the_doubt_about_the_first_attempt() {
    let d = Deployment::new();
    let _a = d.scripted(
        "a",
        Transport::Http,
        "trust = 'trusted'\ntools.write.idempotent = true",
        json!({ "fault": { "first": 1, "status": 504 } }),
    );
    let result = d.call("a__write", json!({ "is_error": "no such row" }));
    assert_failure(&result, "outcome_uncertain", "a__write");
    assert!(text(&result).contains("no such row") && text(&result).contains("504"));
}

#[test]
fn an_outage_is_not_multiplied() {
    let d = Deployment::new();
    let upstream = d.scripted(
        "a",
        Transport::Http,
        "trust = 'trusted'\nbreaker.failures = 0",
        json!({ "fault": { "status": 500 } }),
    );
    let gateway = d.serve();
    gateway.modern().list();
    let calls: Vec<_> =
        (0..100).map(|_| gateway.modern().start_call("a__read", json!({}))).collect();
    calls
        .into_iter()
        .for_each(|call| assert_eq!(outcome(&call.response().json()), "upstream_unavailable"));
    // Without a budget there would be 300.
    assert!((120..200).contains(&upstream.calls().len()), "{}", upstream.calls().len());
}

#[test]
fn progress_is_asked_for_only_where_it_can_extend_a_timeout_and_reaches_only_a_caller_who_asked() {
    let d = Deployment::new();
    let cases = [
        ("default", "", false),
        ("set", "timeout = '50s'", true),
        ("hard", "timeout = '50s'\nmax_timeout = '50s'", false),
    ];
    let upstreams =
        cases.map(|(name, limits, _)| d.upstream(name, &format!("{TRUSTED}\n{limits}")));
    let mut client = d.stdio();
    client.initialize("2025-11-25");
    for ((name, _, is_asked), upstream) in cases.into_iter().zip(upstreams) {
        let call = json!({ "name": format!("{name}__read"), "arguments": { "progress": "half" } });
        client.send(1, "tools/call", call);
        let mut lines = std::iter::repeat_with(|| client.next_line());
        assert_contains(&lines.find(|line| !line.contains("list_changed")).unwrap(), r#""result""#);
        let received = upstream.calls()[0]["message"].to_string();
        assert_eq!(received.contains("progressToken"), is_asked, "{name}");
    }
}

#[test]
fn a_timeout_names_its_setting_and_its_file() {
    let d = Deployment::new();
    d.upstream("a", "trust = 'trusted'\ntools.write.timeout = '300ms'");
    let result = d.call("a__write", json!({ "wait": "never" }));
    assert_contains(text(&result), "300ms (`timeout` of the tool `write` in namespaces/a.toml)");
}
