//! Starting, being watched, and stopping.

use crate::support::*;

#[test]
fn a_dead_or_slow_upstream_costs_only_itself_and_clients_hear_when_it_arrives() {
    let d = Deployment::new();
    let slow = d.scripted("a-slow", Transport::Stdio, TRUSTED, json!({ "start_when": "go" }));
    d.namespace("b-dead", format!("mcp.url = 'http://127.0.0.1:{}/mcp'", unused_port()));
    d.upstream("c-fine", TRUSTED);
    let gateway = d.serve();
    assert_eq!(text(&gateway.modern().call("c-fine__read", json!({}))), "{}");
    gateway.wait_for_log("Connection refused");
    assert_eq!(gateway.http("GET /health", &[], "").status, 200);
    assert_eq!(gateway.http("GET /ready", &[], "").status, 503);

    let mut legacy = gateway.legacy().http("GET", &[], "").response();
    let filter = json!({ "notifications": { "toolsListChanged": true, "taskIds": ["t"] } });
    let mut modern = gateway.modern().send("subscriptions/listen", filter, &[]).response();
    assert_eq!(
        modern.next_event().unwrap()["params"]["notifications"],
        json!({ "toolsListChanged": true })
    );
    // This one was asked before the slow upstream was up, and must wait for it.
    let listing = gateway.legacy().send("tools/list", json!({}), &[]);
    slow.release("go");
    assert_eq!(
        names(&listing.response().json()["result"]["tools"]),
        ["a-slow__read", "a-slow__write", "c-fine__read", "c-fine__write"]
    );
    assert_eq!(legacy.next_event().unwrap()["method"], "notifications/tools/list_changed");
    assert_eq!(
        modern.next_event().unwrap()["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"],
        1
    );

    assert_eq!(gateway.http("GET /ready", &[], "").status, 200);
    let dead = eventually("it is reported", || {
        Some(gateway.readiness()["namespaces"][1].take()).filter(|n| n["state"] == "down")
    });
    assert_contains(dead["detail"].as_str().unwrap(), "Connection refused");
    gateway.stop();
    assert_eq!(legacy.next_event(), None);
    assert_eq!(modern.json()["result"]["resultType"], "complete");
}

#[test]
fn sigterm_lets_running_calls_finish_and_flushes_the_ledger() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    let mut gateway = d.serve();
    let _idle = std::net::TcpStream::connect(&gateway.address).unwrap();
    let calls = ["a__read", "a__write"]
        .map(|tool| gateway.modern().start_call(tool, json!({ "wait": "go" })));
    upstream.wait_for_calls(2);
    gateway.terminate();
    gateway.wait_for_log("shutting down");
    assert!(std::net::TcpStream::connect(&gateway.address).is_err());

    upstream.release("go");
    for call in calls {
        assert_eq!(text(&call.response().json()), r#"{"wait":"go"}"#);
    }
    assert_eq!(gateway.process.exit_code(), Some(0));
    assert!(!gateway.log().contains("still running"));
    assert_eq!(each(&d.ledger(), "state"), ["succeeded", "succeeded"]);
    assert!(!is_running(upstream.starts()[0]));
}

#[test]
fn calls_that_outlast_the_drain_or_a_second_signal_are_answered_and_settled() {
    for (drain, signals) in [("100ms", 1), ("1h", 2)] {
        let d = Deployment::new();
        d.configure(&format!("drain = '{drain}'"));
        let upstream = d.upstream("a", TRUSTED);
        let mut gateway = d.serve();
        let [read, write] = ["a__read", "a__write"]
            .map(|tool| gateway.legacy().start_call(tool, json!({ "wait": "never" })));
        upstream.wait_for_calls(2);
        for _ in 0..signals {
            gateway.terminate();
            gateway.wait_for_log("shutting down");
        }
        let read = assert_failure(&read.response().json(), "upstream_unavailable", "a__read");
        let write = assert_failure(&write.response().json(), "outcome_uncertain", "a__write");
        assert_eq!(gateway.process.exit_code(), Some(0));
        assert_eq!(d.entry(&read)["state"], "failed");
        assert_contains(d.entry(&write)["message"].as_str().unwrap(), "the gateway shut down");
    }
}

#[test]
fn a_taken_port_is_explained_and_starts_nothing() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    d.write("gateway.toml", format!("listen = '{}'", taken.local_addr().unwrap()));
    assert_contains(&d.run(&[]).exits(1).stderr, "stop what is using it, or change `listen`");
    assert!(upstream.starts().is_empty());
}

#[test]
fn each_call_has_one_log_line_with_its_ids_in_either_format() {
    let d = Deployment::new();
    d.upstream("a", &format!("{TRUSTED}\nretries = 1"));
    let log_of = |format| {
        let gateway = Gateway::start(d.command(&["serve", "--log-format", format]));
        gateway.modern().call("a__read", json!({ "error": "one\ntwo\u{1b}[2J" }));
        (gateway.stop(), d.ledger().pop().unwrap())
    };
    let (log, entry) = log_of("json");
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = lines.iter().find(|line| line["call_id"] == entry["id"]).unwrap();
    assert_eq!(
        [&line["run"], &line["tool"], &line["code"]],
        [&entry["run"], &entry["tool"], &entry["code"]]
    );

    let (log, entry) = log_of("text");
    let line = log.lines().find(|line| line.contains("call failed")).unwrap();
    assert_contains(line, &format!("call_id={} run={}", entry["id"], entry["run"]));
    assert!(line.contains("two") && !log.contains('\u{1b}'), "{log}");
}

#[test]
fn call_prints_text_starts_only_what_it_needs_and_exits_by_the_outcome() {
    let d = Deployment::new();
    d.upstream("a", "trust = 'reviewed'");
    let other = d.upstream("b", TRUSTED);
    assert_eq!(
        d.run(&["call", "a__read", "--args", r#"{"n":1.10}"#]).exits(0).stdout,
        "{\"n\":1.10}\n"
    );
    assert!(
        d.run(&["call", "a__write"])
            .exits(1)
            .stdout
            .starts_with("approval_required:a__write:call_id=")
    );
    assert_contains(&d.run(&["call", "a__raed"]).exits(1).stderr, "Unknown tool: a__raed");
    assert_contains(
        &d.run(&["call", "a__read", "--args", "{n:1}"]).exits(2).stderr,
        "--args is not JSON",
    );

    d.write("args.json", "\u{feff}{\"from\":\"stdin\"}\r\n");
    let piped = d
        .command(&["call", "a__read", "--args", "-"])
        .stdin(std::fs::File::open(d.path("args.json")).unwrap())
        .output();
    assert_eq!(piped.unwrap().stdout, b"{\"from\":\"stdin\"}\n");
    assert!(other.starts().is_empty());
}

#[test]
fn an_interrupted_call_command_still_leaves_its_record() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    let mut command = d.command(&["call", "a__write", "--args", r#"{"wait":"never"}"#]);
    let mut call = Process(command.stderr(std::process::Stdio::null()).spawn().unwrap());
    upstream.wait_for_calls(1);
    signal(call.0.id(), Signal::INT);
    assert_eq!(call.exit_code(), Some(1));
    assert_contains(d.ledger()[0]["message"].as_str().unwrap(), "the caller cancelled it");
}

#[test]
fn a_slow_unprefixed_upstream_does_not_hold_up_anothers_first_call() {
    let d = Deployment::new();
    d.scripted("a", Transport::Stdio, "prefix = ''", json!({ "start_when": "never" }));
    d.upstream("b", &format!("{TRUSTED}\nprefix = ''"));
    let gateway = d.serve();
    assert_eq!(text(&gateway.modern().call("read", json!({}))), "{}");
    assert_eq!(gateway.readiness()["status"], "starting");
}
