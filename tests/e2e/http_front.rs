//! Streamable HTTP, as clients meet it.

use std::io::Write;

use crate::support::*;

fn status_and_code(response: HttpResponse) -> (u16, i64) {
    (response.status, response.json()["error"]["code"].as_i64().unwrap_or_default())
}

fn ping(client: &Client) -> u16 {
    client.send("ping", json!({}), &[]).response().status
}

#[test]
fn every_revision_is_served_at_once() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let known = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"].map(|v| (v, v));
    for (asked, agreed) in known.into_iter().chain([("1999-01-01", "2025-11-25")]) {
        let client = Client::legacy(&gateway.address, asked);
        assert_eq!(client.version(), agreed);
        assert_eq!(
            client.call("a__read", json!({}))["result"],
            json!({ "content": [{ "type": "text", "text": "{}" }] })
        );
    }
    let discovered = gateway.modern().send("server/discover", json!({}), &[]).response();
    assert!(!discovered.headers.contains_key("mcp-session-id"));
    let discovered = discovered.json()["result"].take();
    assert_eq!(discovered["supportedVersions"][0], "2026-07-28");
    for result in [
        discovered,
        gateway.modern().send("tools/list", json!({}), &[]).response().json()["result"].take(),
    ] {
        assert_eq!(
            json!([result["resultType"], result["ttlMs"], result["cacheScope"]]),
            json!(["complete", 0, "private"])
        );
    }
}

#[test]
fn foreign_hosts_and_origins_are_refused_before_anything_runs() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let status = |header| {
        gateway
            .modern()
            .send("tools/call", json!({ "name": "a__write" }), &[header])
            .response()
            .status
    };
    for host in [
        "evil.example",
        "localhost.evil.example:80",
        "127.0.0.1.evil.example",
        "localhost:80@evil.example",
        "",
    ] {
        assert_eq!(status(("host", host)), 403, "{host}");
    }
    for origin in
        ["https://evil.example", "null", "http://localhost.evil.example", "file://localhost"]
    {
        assert_eq!(status(("origin", origin)), 403, "{origin}");
    }
    assert_eq!(status(("content-type", "text/plain")), 415);
    assert_eq!(gateway.http("GET /ready", &[("host", "evil.example")], "").status, 403);
    assert!(upstream.calls().is_empty());

    for header in [
        ("host", "LocalHost:1"),
        ("host", "[::1]"),
        ("origin", "http://localhost:6274"),
        ("content-type", "Application/JSON; charset=utf-8"),
    ] {
        assert_eq!(status(header), 200, "{header:?}");
    }
}

#[test]
fn a_session_outlives_a_crash_and_only_an_ended_or_forged_one_is_unknown() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let before = d.serve();
    let (mut kept, mut ended) = (before.legacy(), before.legacy());
    kept.call("a__write", json!({}));
    assert_eq!(ended.http("DELETE", &[], "").response().status, 200);
    assert_eq!(ping(&ended), 404);
    drop(before);

    let after = d.serve();
    (kept.address, ended.address) = (after.address.clone(), after.address.clone());
    assert_eq!(text(&kept.call("a__write", json!({}))), "{}");
    let ledger = d.ledger_of(2);
    assert_eq!(
        (&ledger[1]["run"], &ledger[1]["step"], &ledger[1]["client"]),
        (&ledger[0]["run"], &json!(2), &json!("legacy/1"))
    );
    assert_eq!(ping(&ended), 404);

    let other = Deployment::new();
    let genuine = kept.session.clone().unwrap();
    for forged in [
        "made-up".into(),
        genuine.replace("2025-11-25", "2025-06-18"),
        other.serve().legacy().session.unwrap(),
    ] {
        kept.session = Some(forged);
        assert_eq!(ping(&kept), 404);
    }
}

#[test]
fn a_modern_requests_headers_must_match_its_body() {
    let d = Deployment::new();
    let region = json!({ "type": "object", "properties": { "region": { "type": "string", "x-mcp-header": "Region" } } });
    let upstream = d.scripted(
        "a",
        Transport::Stdio,
        TRUSTED,
        json!({ "tools": [{ "name": "t", "inputSchema": region }] }),
    );
    let gateway = d.serve();
    gateway.modern().list();
    let right = [("mcp-param-region", "=?base64?c8O8ZA==?="), ("mcp-name", "=?base64?YV9fdA==?=")];
    let send = |wrong: &[(&str, &str)]| {
        let params = json!({ "name": "a__t", "arguments": { "region": "süd" } });
        status_and_code(
            gateway.modern().send("tools/call", params, &[wrong, &right].concat()).response(),
        )
    };
    for name in ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-region"] {
        assert_eq!(send(&[(name, "")]), (400, -32020), "without {name}");
        assert_eq!(send(&[(name, "2025-11-25")]), (400, -32020), "with another {name}");
    }
    assert!(upstream.calls().is_empty());
    assert_eq!(send(&[]), (200, 0));
}

#[test]
fn protocol_mistakes_get_the_status_and_code_that_the_specification_gives_them() {
    let d = Deployment::new();
    let gateway = d.serve();
    let post = |version: &str, meta: Value| {
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": { "_meta": meta } });
        gateway.http(
            "POST /mcp",
            &[("mcp-protocol-version", version), ("mcp-method", "tools/list")],
            &body.to_string(),
        )
    };
    let stating = |version: &str| json!({ "io.modelcontextprotocol/protocolVersion": version });
    assert_eq!(status_and_code(post("2026-07-28", json!({}))), (400, -32602));
    assert_eq!(status_and_code(post("2026-07-28", stating("2026-07-28"))), (400, -32602));
    assert_eq!(status_and_code(post("2025-11-25", json!({}))), (400, -32600));
    assert_eq!(status_and_code(post("nonsense", json!({}))), (400, -32022));
    let unsupported = post("2099-01-01", stating("2099-01-01")).json()["error"]["data"].take();
    assert_eq!(
        [&unsupported["requested"], &unsupported["supported"][0]],
        ["2099-01-01", "2026-07-28"]
    );

    let (modern, legacy) = (gateway.modern(), gateway.legacy());
    assert_eq!(status_and_code(modern.send("ping", json!({}), &[]).response()), (404, -32601));
    // A 404 would tell a legacy client that its session is gone.
    assert_eq!(
        status_and_code(legacy.send("tasks/list", json!({}), &[]).response()),
        (200, -32601)
    );
    assert_eq!(
        status_and_code(legacy.send("tools/list", json!({ "cursor": "x" }), &[]).response()),
        (200, -32602)
    );
    assert_eq!(status_and_code(modern.start_call("nope", json!({})).response()), (200, -32602));
    assert_eq!(status_and_code(gateway.http("POST /mcp", &[], "{")), (400, -32700));
    assert_eq!(gateway.http("GET /mcp", &[], "").status, 405);
    assert_eq!(gateway.http("GET /elsewhere", &[], "").status, 404);
}

#[test]
fn a_body_over_the_limit_is_refused_whether_or_not_it_says_so() {
    let d = Deployment::new();
    let gateway = d.serve();
    assert_eq!(gateway.http("POST /mcp", &[("content-length", "4194305")], "").status, 413);

    let mut stream = std::net::TcpStream::connect(&gateway.address).unwrap();
    let head = "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ntransfer-encoding: chunked";
    write!(stream, "{head}\r\n\r\nffffff\r\n{}", " ".repeat((4 << 20) + 1)).unwrap();
    assert_eq!(Pending(stream).response().status, 413);
}

#[test]
fn a_batch_is_answered_as_one_and_each_call_in_it_is_governed() {
    let d = Deployment::new();
    d.upstream("a", "trust = 'reviewed'");
    let gateway = d.serve();
    let client = Client::legacy(&gateway.address, "2025-03-26");
    let call = |id, name| json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": name, "arguments": {} } });
    let notice = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    let post = |batch: Value| client.http("POST", &[], &batch.to_string()).response();
    let mut answers = post(json!([call(1, "a__read"), notice, call(2, "a__write"), 7])).json();
    let answers = answers.as_array_mut().unwrap();
    answers.sort_by_key(|answer| answer["id"].as_i64());
    assert_eq!(
        (answers.len(), &answers[0]["error"]["code"], text(&answers[1])),
        (3, &json!(-32600), "{}")
    );
    assert_failure(&answers[2], "approval_required", "a__write");
    assert_eq!(post(json!([notice])).status, 202);
    assert_eq!(post(json!([])).status, 400);
    assert_eq!(post(json!(vec![notice; 101])).status, 400);
}
