//! Upstreams behind Streamable HTTP.

mod codings;
mod connections;
mod cookies;
mod expiry;
mod pages;
mod redirects;
mod server;

use crate::support::*;

fn at(d: &Deployment, url: &str, settings: &str) {
    d.namespace("a", format!("{TRUSTED}\nmcp.url = '{url}'\n{settings}"));
}

#[test]
fn each_hop_has_its_own_version_session_and_credentials() {
    let d = Deployment::new();
    let legacy = d.scripted(
        "legacy",
        Transport::Http,
        &format!("{TRUSTED}\nmcp.headers.X-Team = 'blue'"),
        json!({}),
    );
    let modern = d.scripted("modern", Transport::Http, TRUSTED, json!({ "modern": true }));
    let gateway = d.serve();
    let own = [("authorization", "Bearer callers-own"), ("cookie", "a=b")];
    gateway.modern().send("tools/call", json!({ "name": "legacy__read" }), &own).response();
    gateway.legacy().send("tools/call", json!({ "name": "modern__read" }), &own).response();

    let (old, new) = (&legacy.calls()[0], &modern.calls()[0]);
    let session = format!("session-{}", legacy.starts()[0]);
    let seen = |call: &Value| {
        json!(
            [
                "mcp-protocol-version",
                "mcp-session-id",
                "mcp-name",
                "x-team",
                "authorization",
                "cookie"
            ]
            .map(|h| &call["headers"][h])
        )
    };
    assert_eq!(seen(old), json!(["2025-11-25", session, null, "blue", null, null]));
    assert_eq!(seen(new), json!(["2026-07-28", null, "read", null, null, null]));
    assert_eq!(old["json"]["params"].get("_meta"), None);
    assert_eq!(
        new["json"]["params"]["_meta"]["io.modelcontextprotocol/clientInfo"]["name"],
        "toolgate"
    );
    gateway.stop();
    assert_eq!(legacy.journal().last().unwrap()["request"], "DELETE /mcp HTTP/1.1");
}

#[test]
fn mirrored_headers_are_made_anew_and_cannot_be_broken_out_of() {
    let d = Deployment::new();
    let properties = json!({ "r": { "type": "string", "x-mcp-header": "Region" }, "n": { "type": "integer", "x-mcp-header": "N" } });
    let tools =
        json!([{ "name": "t", "inputSchema": { "type": "object", "properties": properties } }]);
    let upstream =
        d.scripted("a", Transport::Http, TRUSTED, json!({ "modern": true, "tools": tools }));
    d.call("a__t", json!({ "r": "a\r\nEvil: b", "n": 7 }));
    let headers = &upstream.calls()[0]["headers"];
    assert_eq!(
        [&headers["mcp-param-region"], &headers["mcp-param-n"]],
        ["=?base64?YQ0KRXZpbDogYg==?=", "7"]
    );
    assert_eq!(headers.get("evil"), None);
}

#[test]
fn connections_are_reused() {
    for stream in [false, true] {
        let d = Deployment::new();
        let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({ "stream": stream }));
        let gateway = d.serve();
        for _ in 0..40 {
            assert_eq!(text(&gateway.modern().call("a__read", json!({}))), "{}");
        }
        let opened =
            std::collections::HashSet::<_>::from_iter(each(&upstream.calls(), "connection")).len();
        // A stream's connection is free only once its end has been read, a moment after its answer.
        assert!(opened <= if stream { 5 } else { 1 }, "{opened} connections");
    }
}

#[test]
fn a_write_turned_away_by_a_restarted_upstream_runs_once_on_a_new_session() {
    let d = Deployment::new();
    let mut upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let gateway = d.serve();
    gateway.modern().list();
    // The first write finds out as it opens its own session, and the second on that session.
    for (count, first_attempt) in [(1, "not_sent"), (2, "refused")] {
        upstream.stop();
        upstream.start();
        assert_eq!(text(&gateway.modern().call("a__write", json!({}))), "{}");
        assert_eq!(
            each(d.ledger_of(count)[count - 1]["attempts"].as_array().unwrap(), "outcome"),
            [first_attempt, "answered"]
        );
        assert_eq!(
            (upstream.calls().len(), upstream.received("tools/list").len()),
            (count, count + 1)
        );
    }
}

#[test]
fn a_call_is_not_sent_again_to_a_tool_that_changed_in_the_restart() {
    let d = Deployment::new();
    let mut upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let gateway = d.serve();
    gateway.modern().list();
    upstream.stop();
    upstream.set_script(json!({ "tools": [tool("write", json!({ "title": "Something else" }))] }));
    upstream.start();
    assert_failure(&gateway.modern().call("a__write", json!({})), "schema_changed", "a__write");
    assert!(upstream.calls().is_empty());
}

#[test]
fn a_write_to_a_dead_upstream_is_known_not_to_have_run_and_the_upstream_comes_back() {
    let d = Deployment::new();
    let mut upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let gateway = d.serve();
    gateway.modern().list();
    upstream.stop();
    let response = gateway.modern().call("a__write", json!({}));
    assert_contains(
        text(&response),
        &format!("cannot connect to 127.0.0.1:{}: Connection refused", upstream.port),
    );
    let entry = d.entry(&assert_failure(&response, "upstream_unavailable", "a__write"));
    assert_eq!([&entry["state"], &entry["attempts"][0]["outcome"]], ["failed", "not_sent"]);

    upstream.start();
    until("it comes up by itself", || gateway.readiness()["namespaces"][0]["state"] == "up");
    assert_eq!(text(&gateway.modern().call("a__write", json!({}))), "{}");
}

#[test]
fn tls_is_verified_against_the_system_roots_and_the_ca_file() {
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Http, "", json!({}));
    let (front, authority) = tunnel::tls(upstream.port);
    d.write("ca.pem", authority);
    let url = format!("https://localhost:{}/mcp", front.port);
    at(&d, &url, "");
    assert_contains(
        text(&d.call("a__read", json!({}))),
        "a private authority's certificate belongs in `ca_file`",
    );
    at(&d, &url.replace("localhost", "127.0.0.1"), "mcp.ca_file = '../ca.pem'");
    assert_contains(text(&d.call("a__read", json!({}))), "certificate not valid for name");
    at(&d, &url, "mcp.ca_file = '../gateway.toml'");
    assert_contains(text(&d.call("a__read", json!({}))), "it holds no certificate in PEM form");
    assert_eq!(upstream.journal().len(), 1, "it should only have started");

    at(&d, &url, "mcp.ca_file = '../ca.pem'");
    assert_eq!(text(&d.call("a__read", json!({}))), "{}");
    at(&d, &url, "");
    assert!(
        d.command(&["call", "a__read"])
            .env("SSL_CERT_FILE", d.path("ca.pem"))
            .output()
            .unwrap()
            .status
            .success()
    );
}

#[test]
fn the_usual_proxy_variables_are_honoured() {
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Http, "", json!({}));
    let (front, authority) = tunnel::tls(upstream.port);
    d.write("ca.pem", authority);
    let heads_seen = |url: String, leading_to: u16, variable: &str, no_proxy: &str| {
        let (proxy, heads) = tunnel::proxy(leading_to);
        at(&d, &url, "mcp.ca_file = '../ca.pem'");
        let mut call = d.command(&["call", "a__read"]);
        call.env(variable, format!("http://me:pw@127.0.0.1:{}", proxy.port))
            .env("NO_PROXY", format!("<-loopback>,{no_proxy}"));
        assert!(call.output().unwrap().status.success());
        heads.lock().unwrap().concat()
    };
    let tunnelled =
        heads_seen(format!("https://localhost:{}/mcp", front.port), front.port, "HTTPS_PROXY", "");
    assert_contains(&tunnelled, &format!("CONNECT localhost:{} HTTP/1.1", front.port));
    assert_contains(&tunnelled, "proxy-authorization: Basic bWU6cHc=");
    assert_eq!(upstream.calls()[0]["headers"].get("proxy-authorization"), None);

    let plain = format!("http://127.0.0.1:{}/mcp", upstream.port);
    assert_contains(
        &heads_seen(plain.clone(), upstream.port, "http_proxy", ""),
        &format!("POST {plain} HTTP/1.1"),
    );
    let port = upstream.port;
    let named = format!("http://tools.localhost:{port}/mcp");
    for (url, no_proxy, is_proxied) in [
        (&plain, "127.0.0.1".into(), false),
        (&plain, "*".into(), false),
        (&plain, "other 127.0.0.0/8".into(), false),
        (&plain, format!("127.0.0.1:{port}"), false),
        (&plain, "127.0.0.1:1".into(), true),
        (&named, "*.localhost".into(), false),
        (&named, format!("*.localhost:{port}"), false),
        (&named, "*.other.localhost".into(), true),
    ] {
        let heads = heads_seen(url.clone(), port, "http_proxy", &no_proxy);
        assert_eq!(!heads.is_empty(), is_proxied, "{no_proxy}");
    }
}

#[test]
fn loopback_is_reached_directly_beside_a_proxy() {
    let proxy = Service::new(|_| Reply::new(502, "", ""));
    let mut d = Deployment::new();
    d.set_env("ALL_PROXY", &proxy.url);
    let upstream = Service::new(server::plain);
    for host in ["127.0.0.1", "localhost", "tools.localhost"] {
        at(&d, &upstream.url.replace("127.0.0.1", host), "");
        assert_eq!(text(&d.call("a__write", json!({}))), "done");
    }
    assert_eq!(proxy.received().len(), 0);
}
