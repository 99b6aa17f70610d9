//! `/metrics`.

use crate::support::*;

#[test]
fn each_kind_of_outcome_is_counted() {
    let d = Deployment::new();
    let a = d.upstream("a", "trust = 'reviewed'");
    let _upstream = d.scripted(
        "b",
        Transport::Http,
        "trust = 'trusted'\nretries = 1\nbreaker.failures = 1\ntools.read.fallback = ['a__read']",
        json!({ "fault": { "status": 503 } }),
    );
    d.policy("[[rule]]\nid = 'no-x'\nwhen = 'has(args.x)'\naction = 'deny'\n[[output]]\nid = 'small'\nmax_tokens = 200");
    let gateway = d.serve();
    let call = |tool, arguments| outcome(&gateway.modern().call(tool, arguments));
    assert_eq!(call("b__read", json!({})), "ok");
    assert_eq!(call("a__read", json!({ "bytes": 44_000 })), "ok");
    assert_eq!(call("a__read", json!({ "x": 1 })), "policy_denied");
    assert_eq!(call("a__write", json!({})), "approval_required");
    a.set_script(json!({ "tools": [tool("read", json!({ "readOnlyHint": true }))] }));
    call("a__read", json!({ "announce": true }));
    until("the drift is counted", || {
        gateway.metric(r#"drifted_items{namespace="a"}"#) == Some(1.0)
    });
    for (series, expected) in [
        (r#"calls_total{code="",state="succeeded",tool="a__read"}"#, 3.0),
        (r#"calls_total{code="approval_required",state="refused",tool="a__write"}"#, 1.0),
        (r#"denials_total{code="policy_denied",rule="no-x"}"#, 1.0),
        (r#"retries_total{tool="b__read"}"#, 1.0),
        (r#"switches_total{tool="a__read"}"#, 1.0),
        (r#"breaker_open{namespace="b"}"#, 1.0),
        (r#"breaker_open{namespace="a"}"#, 0.0),
        (r#"upstream_duration_seconds_count{tool="b__read"}"#, 2.0),
        (r#"gateway_duration_seconds_count{namespace="a"}"#, 5.0),
        ("pending_approvals", 1.0),
    ] {
        assert_eq!(gateway.metric(series), Some(expected), "{series}");
    }
    assert!(
        (10_000.0..11_000.0)
            .contains(&gateway.metric(r#"tokens_saved_total{tool="a__read"}"#).unwrap())
    );
    // The pause before the retry belongs to neither.
    let [own, upstream] = [
        r#"gateway_duration_seconds_sum{namespace="b"}"#,
        r#"upstream_duration_seconds_sum{tool="b__read"}"#,
    ]
    .map(|series| gateway.metric(series).unwrap());
    assert!(own + upstream + 0.1 <= d.ledger()[0]["duration_us"].as_f64().unwrap() / 1e6);
}

#[test]
fn a_ledger_that_cannot_be_written_shows_as_lag() {
    let d = Deployment::new();
    let (gateway, db) = (d.serve(), d.database());
    db.execute_batch("BEGIN IMMEDIATE").unwrap();
    gateway.modern().call("nothing", json!({}));
    assert_eq!(gateway.metric("ledger_backlog_entries"), Some(1.0));
    assert!(gateway.metric("ledger_lag_seconds").unwrap() > 0.0);
    db.execute_batch("COMMIT").unwrap();
    until("it has caught up", || gateway.metric("ledger_lag_seconds") == Some(0.0));
}

#[test]
fn nothing_that_a_caller_chooses_becomes_a_label() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    for name in ["chosen", "a__chosen", "toolgate__chosen", "a__prompts/chosen"] {
        let client = gateway.modern().in_run("chosen");
        client.call(name, json!({}));
        client.request("prompts/get", json!({ "name": name }));
        client.read(&format!("file:///{name}"));
    }
    let all = HttpResponse::fetch(gateway.admin_address(), "GET /metrics", &[], "").text();
    assert!(!all.contains("chosen"), "{all}");
    assert_eq!(
        gateway.metric(r#"calls_total{code="unknown_tool",state="refused",tool="(unknown)"}"#),
        Some(12.0)
    );
}

#[test]
fn only_a_scraper_on_this_machine_needs_no_credential() {
    let d = Deployment::new();
    let gateway = d.serve();
    let token = format!("Bearer {}", d.read(".toolgate/admin.token").trim());
    for header in [
        ("x-forwarded-for", "203.0.113.9"),
        ("host", "rebound.example"),
        ("origin", "https://page.example"),
    ] {
        let status = |headers: &[_]| {
            HttpResponse::fetch(gateway.admin_address(), "GET /metrics", headers, "").status
        };
        assert_eq!(
            [status(&[]), status(&[header]), status(&[header, ("authorization", &token)])],
            [200, 401, 200]
        );
    }
    assert_eq!(gateway.http("GET /metrics", &[], "").status, 404);
}
