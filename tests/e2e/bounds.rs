//! The stated limits, met by a gateway that may allocate no more than 512 MiB.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::*;

/// All that comes back until the gateway closes the connection.
fn exchange(gateway: &Gateway, request: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(&gateway.address).unwrap(), Vec::new());
    let _ = stream.write_all(request.as_bytes());
    let _ = stream.read_to_end(&mut response);
    String::from_utf8(response).unwrap()
}

#[track_caller]
fn still_serves(gateway: Gateway) {
    assert_eq!(outcome(&gateway.modern().call("a__read", json!({}))), "ok");
    gateway.stop();
}

#[test]
fn a_request_that_is_too_large_too_deep_or_too_slow_is_refused() {
    let d = Deployment::new();
    d.configure("[limits]\nheader_timeout = '1s'\nidle_timeout = '2s'");
    d.upstream("a", TRUSTED);
    let gateway = d.serve_capped();
    let head = "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n";
    assert_contains(
        &exchange(&gateway, &format!("{head}content-length: 9000000000\r\n\r\n")),
        "over the limit of 4 MiB",
    );
    assert_contains(&exchange(&gateway, &format!("{head}x: {}", "x".repeat(64 << 10))), " 431 ");
    assert_contains(&exchange(&gateway, ""), " 408 ");
    let answered = format!("{head}content-length: 1\r\n\r\n{{");
    let idle = exchange(&gateway, &answered);
    assert!(idle.contains(" 400 ") && !idle.contains(" 408 "), "{idle}");
    assert_contains(&exchange(&gateway, head), " 408 ");

    let nested = format!(
        r#"{{"name":"a__read","arguments":{{"a":{}{}}}}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    assert_contains(&gateway.legacy().call_raw(&nested).text(), "recursion limit");
    still_serves(gateway);
}

#[test]
fn connections_and_running_requests_past_their_limits_are_refused_and_an_operator_still_gets_in() {
    let d = Deployment::new();
    d.configure("[limits]\nconnections = 20\nrequests = 5\nheader_timeout = '1m'");
    let upstream = d.upstream("a", TRUSTED);
    let gateway = d.serve_capped();
    let running = Vec::from_iter(
        (0..5).map(|_| gateway.modern().start_call("a__read", json!({ "wait": "go" }))),
    );
    upstream.wait_for_calls(5);
    let refused = gateway.modern().start_call("a__read", json!({})).response();
    assert_eq!(refused.status, 503);
    assert_contains(&refused.text(), "limit of 5 running requests");

    let idle = Vec::from_iter((0..20).map(|_| TcpStream::connect(&gateway.address).unwrap()));
    assert_contains(&exchange(&gateway, ""), "limit of connections");
    assert_eq!(
        gateway.admin(d.read(".toolgate/admin.token").trim(), "GET /api/me", "").status,
        200
    );
    upstream.release("go");
    running.into_iter().for_each(|call| assert_eq!(outcome(&call.response().json()), "ok"));
    drop(idle);
    still_serves(gateway);
}

#[test]
fn large_bodies_share_one_allowance_and_leave_room_for_small_calls() {
    let d = Deployment::new();
    d.configure("capture = 'none'\n[limits]\nheader_timeout = '1m'");
    d.upstream("a", TRUSTED);
    let gateway = d.serve_capped();
    let head = "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: 4194304\r\n\r\n";
    // Without the allowance, these would hold 800 MiB.
    let (almost_all, mut unfinished) = (vec![b' '; (4 << 20) - 1], Vec::new());
    for _ in 0..200 {
        let mut stream = TcpStream::connect(&gateway.address).unwrap();
        if stream.write_all(head.as_bytes()).and_then(|()| stream.write_all(&almost_all)).is_ok() {
            unfinished.push(stream);
        }
    }
    assert_contains(&exchange(&gateway, head), "too many large requests");
    assert_eq!(outcome(&gateway.modern().call("a__read", json!({}))), "ok");
    drop(unfinished);
    still_serves(gateway);
}

#[test]
fn arguments_with_too_many_values_never_become_a_tree() {
    let d = Deployment::new();
    d.configure("capture = 'none'");
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, json!({}));
    let gateway = d.serve_capped();
    // Each value of two bytes takes 32 as a tree.
    let params =
        format!(r#"{{"name":"a__read","arguments":{{"a":[{}0]}}}}"#, "0,".repeat(2_000_000));
    assert_contains(&gateway.legacy().call_raw(&params).text(), "more than 250000 values");
    assert!(upstream.calls().is_empty());
    still_serves(gateway);
}

#[test]
fn sessions_that_are_opened_and_left_cost_nothing() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let gateway = d.serve_capped();
    let (first, about) = (gateway.legacy(), json!({ "name": "x".repeat(1 << 20), "version": "1" }));
    for _ in 0..600 {
        let body = format!(
            r#"{{"jsonrpc":"2.0","id":0,"method":"initialize","params":{{"clientInfo":{about}}}}}"#
        );
        assert!(gateway.http("POST /mcp", &[], &body).headers["mcp-session-id"].len() < 300);
    }
    assert_eq!(outcome(&first.call("a__read", json!({}))), "ok");
    still_serves(gateway);
}

#[test]
fn an_upstream_with_too_many_tools_or_too_large_a_schema_costs_only_itself() {
    let d = Deployment::new();
    d.scripted(
        "many",
        Transport::Stdio,
        TRUSTED,
        json!({ "tools": Vec::from_iter((0..10_001).map(|n| json!({ "name": n.to_string() }))) }),
    );
    let huge = json!({ "name": "huge", "inputSchema": { "type": "object", "description": "x".repeat(1 << 20) } });
    d.scripted("a", Transport::Stdio, TRUSTED, json!({ "tools": [huge, tool("read", json!({}))] }));
    let gateway = d.serve_capped();
    assert_eq!(names(&gateway.modern().list()), ["a__read"]);
    gateway.wait_for_log("limit of 10000 tools");
    gateway.wait_for_log("larger than 1 MiB");
    still_serves(gateway);
}

#[test]
fn a_value_that_would_take_too_long_to_check_is_refused_unchecked() {
    let d = Deployment::new();
    let doubling = |to: &str| {
        let branch = json!({ "properties": { "a": { "$ref": to } } });
        json!({ "type": "object", "properties": { "a": { "$ref": to } }, "$defs": { "n": { "$anchor": "n", "allOf": [branch, branch] } } })
    };
    let mut closed = doubling("#/$defs/n");
    closed["$defs"]["n"]["unevaluatedProperties"] = json!(false);
    let matching = |pattern: &str| json!({ "type": "object", "properties": { "a": { "type": "array", "items": { "pattern": pattern } } } });
    let schemas = [
        ("pointer", doubling("#/$defs/n")),
        ("anchor", doubling("#n")),
        ("closed", closed.clone()),
        (
            "wide",
            json!({ "type": "object", "properties": { "a": { "items": { "anyOf": Vec::from_iter((0..500).map(|n| json!({ "const": n }))) } } } }),
        ),
        ("nested", matching("^(?=a)(a|a?)+(?!a)b$")),
        ("ahead", matching("(?=.*b)c")),
    ];
    let mut tools = Vec::from_iter(
        schemas.iter().map(|(name, schema)| json!({ "name": name, "inputSchema": schema })),
    );
    tools.push(
        json!({ "name": "read", "inputSchema": { "type": "object" }, "outputSchema": closed }),
    );
    d.scripted("a", Transport::Stdio, TRUSTED, json!({ "tools": tools }));
    let gateway = d.serve_capped();
    let (client, nest) =
        (gateway.modern(), |depth| (0..depth).fold(json!({}), |inner, _| json!({ "a": inner })));
    for (tool, arguments) in [
        ("a__closed", nest(60)),
        ("a__wide", json!({ "a": vec![499; 100_000] })),
        ("a__nested", json!({ "a": vec!["aaaaaaaaaaab"; 100_000] })),
        ("a__ahead", json!({ "a": ["a".repeat(1 << 20)] })),
    ] {
        assert_contains(text(&client.call(tool, arguments)), "would take too long");
    }
    assert_eq!(
        outcome(&client.call("a__nested", json!({ "a": ["a".repeat(60)] }))),
        "args_invalid"
    );
    // These would double with each level too, if the validator did not remember.
    for tool in ["a__pointer", "a__anchor"] {
        assert_eq!(outcome(&client.call(tool, nest(60))), "ok");
    }
    assert_eq!(outcome(&client.call("a__closed", nest(4))), "ok");
    assert_eq!(
        outcome(
            &client.call(
                "a__read",
                answering(json!({ "content": [], "structuredContent": nest(60) }))
            )
        ),
        "ok"
    );
    still_serves(gateway);
}

#[test]
fn a_denied_principals_refusals_take_bounded_room_and_cost_nobody_else_a_record() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    d.upstream("a", TRUSTED);
    d.policy("[[rule]]\nid = 'no'\ntools = ['a__write']\naction = 'deny'");
    let gateway = d.serve();
    let [ann, bob] = ["ann-key", "bob-key"].map(|key| gateway.modern().with_key(key));
    ann.call("a__write", json!({ "path": "big.txt", "content": "word ".repeat(600_000) }));
    let kept = d.ledger_of(1)[0]["arguments"].clone();
    assert!(kept["path"] == "big.txt" && kept.to_string().len() < 5000, "{kept}");

    let sent = 2000;
    (1..sent).for_each(|_| _ = ann.call("a__write", json!({ "content": "y".repeat(4000) })));
    bob.call("a__write", json!({}));
    assert_eq!(outcome(&ann.call("a__read", json!({}))), "ok");
    gateway.stop();
    let counted: u64 =
        d.events("refusals_counted", 1).iter().map(|event| event["calls"].as_u64().unwrap()).sum();
    let ledger = d.ledger_of((sent + 2 - counted) as usize);
    assert!(counted > 0 && ledger.iter().any(|call| call["principal"] == "bob"));
    assert_eq!(ledger.last().unwrap()["tool"], "a__read");
}

#[test]
fn a_principals_open_requests_hold_a_bounded_number_of_bytes() {
    let d = Deployment::new();
    d.upstream("a", "");
    let gateway = d.serve();
    let call =
        |n| gateway.modern().call("a__write", json!({ "n": n, "content": "y".repeat(3_500_000) }));
    let is_turned_away =
        Vec::from_iter((0..6).map(|n| text(&call(n)).contains("too many requests are open")));
    assert_eq!(is_turned_away, [false, false, false, false, false, true]);
}
