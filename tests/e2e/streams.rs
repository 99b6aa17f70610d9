//! Upstream event streams: those that are resumed, and the old HTTP+SSE transport.

use std::io::{BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use crate::support::peers::Node;
use crate::support::*;

fn events(text: impl Into<Vec<u8>>) -> Reply {
    Reply::new(200, "text/event-stream", text)
}

/// A legacy server that ends a call's stream with `opening`, and then answers each GET by
/// `resumed`, which gets the `Last-Event-ID` and the call's answer.
fn breaking_off(opening: &'static str, resumed: fn(&str, &str) -> Reply) -> (Deployment, Service) {
    let answer = Mutex::new(String::new());
    let service = Service::new(move |request| {
        let message: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let response = |result| json!({ "jsonrpc": "2.0", "id": message["id"], "result": result });
        match message["method"].as_str().unwrap_or(&request.method) {
            "initialize" => {
                let result =
                    json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} } });
                Reply::json(200, response(result)).with("mcp-session-id", "s1")
            }
            "tools/list" => Reply::json(
                200,
                response(
                    json!({ "tools": [{ "name": "pay", "inputSchema": { "type": "object" } }] }),
                ),
            ),
            "tools/call" => {
                *answer.lock().unwrap() =
                    response(json!({ "content": [{ "type": "text", "text": "paid" }] }))
                        .to_string();
                events(opening)
            }
            "GET" if request.header("last-event-id").is_empty() => Reply::new(405, "", ""),
            "GET" => resumed(request.header("last-event-id"), &answer.lock().unwrap()),
            _ => Reply::new(202, "", ""),
        }
    });
    let d = Deployment::new();
    d.namespace(
        "a",
        format!("{TRUSTED}\nmcp.url = '{}/mcp'\nmcp.protocol = '2025-11-25'", service.url),
    );
    (d, service)
}

/// How often the tool was called, and the event that each resumption named.
fn traffic(service: &Service) -> (usize, Vec<String>) {
    let all = service.received();
    let resumptions =
        all.iter().filter(|request| !request.header("last-event-id").is_empty()).map(|request| {
            assert_eq!(request.header("mcp-session-id"), "s1");
            request.header("last-event-id").to_owned()
        });
    (
        all.iter().filter(|request| request.text().contains("tools/call")).count(),
        resumptions.collect(),
    )
}

#[test]
fn a_stream_that_ends_early_is_resumed_after_its_last_whole_event_and_the_write_runs_once() {
    let (d, service) =
        breaking_off("id: 1\nretry: 1\ndata:\n\nid: cut\ndata: {", |after, answer| match after {
            "1" => events("id: 2\ndata:\n\n"),
            _ => events(format!("id: 3\ndata: {answer}\n\n")),
        });
    assert_eq!(text(&d.call("a__pay", json!({}))), "paid");
    assert_eq!(traffic(&service), (1, vec!["1".into(), "2".into()]));
}

#[test]
fn a_write_whose_stream_cannot_be_resumed_is_uncertain() {
    let primed = "id: 1\nretry: 1\ndata:\n\n";
    for ((d, service), resumptions) in [
        (breaking_off(": no id\n\n", |_, answer| events(format!("data: {answer}\n\n"))), 0),
        (breaking_off(primed, |_, _| Reply::new(404, "", "")), 1),
        (breaking_off(primed, |_, _| events("")), 3),
    ] {
        assert_eq!(outcome(&d.call("a__pay", json!({}))), "outcome_uncertain");
        assert_eq!(traffic(&service), (1, vec!["1".into(); resumptions]));
    }
}

#[test]
fn the_old_transport_is_found_by_itself_and_opened_anew_after_a_restart() {
    let Some(node) = Node::find() else { return };
    let (d, port) = (Deployment::new(), unused_port());
    let server = node.serve_everything("sse", port);
    d.namespace("old", format!("{TRUSTED}\nmcp.url = 'http://127.0.0.1:{port}/sse'"));
    d.run(&["lock"]).exits(0);
    let gateway = d.serve();
    std::thread::scope(|scope| {
        for (n, client) in
            [gateway.modern(), gateway.legacy(), gateway.modern()].into_iter().enumerate()
        {
            scope.spawn(move || {
                let response = client.call("old__echo", json!({ "message": format!("é{n}") }));
                assert_eq!(text(&response), format!("Echo: é{n}"));
            });
        }
    });
    drop(server);
    let echo = || gateway.modern().call("old__echo", json!({ "message": "again" }));
    assert_eq!(outcome(&echo()), "upstream_unavailable");
    let _server = node.serve_everything("sse", port);
    until("it is back", || text(&echo()) == "Echo: again");
}

#[test]
fn the_old_transport_cannot_send_credentials_to_another_origin() {
    let elsewhere = Service::agreeing();
    let endpoint = format!("event: endpoint\ndata: {}/messages\n\n", elsewhere.url);
    let service = Service::new(move |request| match &*request.method {
        "GET" => events(endpoint.clone()),
        _ => Reply::new(405, "", ""),
    });
    let d = Deployment::new();
    d.namespace(
        "a",
        format!(
            "mcp.url = '{}/sse'\nmcp.headers.authorization = 'Bearer the-real-key'",
            service.url
        ),
    );
    let run = d.run(&["lock"]).exits(1);
    assert_contains(&format!("{}{}", run.stdout, run.stderr), "another origin");
    assert!(elsewhere.received().is_empty());
}

#[test]
fn on_the_old_transport_a_404_from_a_live_session_sends_nothing_again() {
    let (d, listener) = (Deployment::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    d.namespace(
        "a",
        format!("{TRUSTED}\nmcp.url = 'http://{}/sse'", listener.local_addr().unwrap()),
    );
    let (calls, channel) = (Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(None::<TcpStream>)));
    let counted = Arc::clone(&calls);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map_while(Result::ok) {
            let Some(request) = Received::read(&mut BufReader::new(stream.try_clone().unwrap()))
            else {
                continue;
            };
            if request.method == "GET" {
                let opening = "HTTP/1.1 200 \r\ncontent-type: text/event-stream\r\n\r\nevent: endpoint\ndata: /in\n\n";
                stream.write_all(opening.as_bytes()).unwrap();
                *channel.lock().unwrap() = Some(stream);
                continue;
            }
            let message: Value = serde_json::from_slice(&request.body).unwrap();
            let is_call = message["method"] == "tools/call";
            counted.fetch_add(is_call.into(), Ordering::Relaxed);
            let status = if is_call || request.target != "/in" { 404 } else { 202 };
            if status == 202 && message.get("id").is_some() {
                let result =
                    json!({ "protocolVersion": "2024-11-05", "tools": [tool("pay", json!({}))] });
                let answer = json!({ "jsonrpc": "2.0", "id": message["id"], "result": result });
                let _ = write!(channel.lock().unwrap().as_mut().unwrap(), "data: {answer}\n\n");
            }
            let _ = write!(
                stream,
                "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
            );
        }
    });
    assert_eq!(outcome(&d.call("a__pay", json!({}))), "upstream_unavailable");
    assert_eq!(calls.load(Ordering::Relaxed), 1);
}
