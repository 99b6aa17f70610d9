//! Whatever Ann takes of a pool, some is left for Bob.

use std::io::Write;
use std::net::TcpStream;

use crate::support::*;

fn deployment(limits: &str) -> Deployment {
    let d = Deployment::new();
    d.configure(&format!("{ANN_AND_BOB}\n[limits]\nheader_timeout = '1m'\n{limits}"));
    d
}

fn ann_and_bob(gateway: &Gateway) -> [Client; 2] {
    ["ann-key", "bob-key"].map(|key| gateway.modern().with_key(key))
}

fn start_waiting(client: &Client, count: usize) -> Vec<Pending> {
    (0..count).map(|n| client.start_call("a__read", json!({ "wait": "go", "n": n }))).collect()
}

#[track_caller]
fn assert_all_succeed(calls: Vec<Pending>) {
    calls.into_iter().for_each(|call| assert_eq!(outcome(&call.response().json()), "ok"));
}

#[test]
fn of_running_requests_and_of_connections() {
    for (limit, refusal) in [
        ("requests = 8", "at its share"),
        ("connections = 8", "its share of the gateway's connections"),
    ] {
        let d = deployment(limit);
        let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({ "modern": true }));
        let gateway = d.serve_capped();
        let [ann, bob] = ann_and_bob(&gateway);
        let running = start_waiting(&ann, 6);
        upstream.wait_for_calls(6);
        let refused = ann.start_call("a__read", json!({})).response();
        assert_eq!(refused.status, 503);
        assert_contains(&refused.text(), refusal);
        assert_eq!(outcome(&bob.call("a__read", json!({}))), "ok");
        upstream.release("go");
        assert_all_succeed(running);
    }
}

#[test]
fn of_an_upstreams_running_calls_and_of_its_queue() {
    let d = deployment("");
    let settings = format!("{TRUSTED}\nmax_in_flight = 4\nmax_queue = 4");
    let upstream = d.scripted("a", Transport::Http, &settings, json!({ "modern": true }));
    let gateway = d.serve_capped();
    let [ann, bob] = ann_and_bob(&gateway);
    let queued = || gateway.readiness()["namespaces"][0]["queued"].clone();
    let anns = start_waiting(&ann, 6);
    until("three of Ann's calls queue", || queued() == 3);
    assert_contains(text(&ann.call("a__read", json!({}))), "the caller's share");
    assert_eq!(outcome(&bob.call("a__read", json!({}))), "ok");

    let bobs = start_waiting(&bob, 2);
    until("one of Bob's calls queues", || queued() == 4);
    upstream.release("go");
    assert_all_succeed(anns);
    assert_all_succeed(bobs);
}

#[test]
fn a_gateway_with_one_caller_keeps_nothing_back() {
    let d = Deployment::new();
    let upstream = d.upstream("a", &format!("{TRUSTED}\nmax_in_flight = 4"));
    let gateway = d.serve();
    let running = start_waiting(&gateway.modern(), 4);
    upstream.wait_for_calls(4);
    upstream.release("go");
    assert_all_succeed(running);
}

#[test]
fn of_large_bodies_and_of_memory() {
    let d = deployment("");
    d.upstream("a", TRUSTED);
    let gateway = d.serve_capped();
    let head = "POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer ann-key\r\n\
        content-type: application/json\r\ncontent-length: 4194304\r\n\r\n{";
    let begin = |_| {
        let mut stream = TcpStream::connect(&gateway.address).unwrap();
        stream.write_all(head.as_bytes()).unwrap();
        stream
    };
    let unfinished = Vec::from_iter((0..20).map(begin));
    let is_refused = |stream: &&TcpStream| {
        stream.set_nonblocking(true).unwrap();
        stream.peek(&mut [0]).is_ok()
    };
    until("Ann has her share", || unfinished.iter().filter(is_refused).count() >= 8);
    let [_, bob] = ann_and_bob(&gateway);
    let large = json!({ "content": "x".repeat(1 << 20), "bytes": 1 });
    assert_eq!(outcome(&bob.call("a__write", large)), "ok");
}

#[test]
fn of_the_children_that_sessions_have_to_themselves() {
    let d = deployment("");
    d.upstream("a", "trust = 'trusted'\nmcp.isolation = 'session'\nmcp.max_instances = 4");
    let gateway = d.serve();
    let [ann, bob] = ann_and_bob(&gateway);
    let in_run = |client: &Client, run: &str| {
        outcome(&client.clone().in_run(run).call("a__read", json!({})))
    };
    let anns = ["1", "2", "3", "4"].map(|run| in_run(&ann, run));
    assert_eq!(anns, ["ok", "ok", "ok", "rate_limited"]);
    assert_eq!(in_run(&bob, "1"), "ok");
}
