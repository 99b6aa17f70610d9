//! `toolgate stdio`.

use crate::support::*;

#[test]
fn both_eras_are_served_on_one_pipe_as_one_run_with_no_port() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    d.write("gateway.toml", format!("listen = '{}'", taken.local_addr().unwrap()));
    let mut client = d.stdio();
    assert_eq!(client.request("tools/list", json!({}))["error"]["code"], -32602);
    assert_eq!(client.request("ping", json!({}))["result"], json!({}));
    assert_eq!(
        client.request("server/discover", json!({ "_meta": modern_meta() }))["result"]["resultType"],
        "complete"
    );
    assert_eq!(client.initialize("2024-11-05")["result"]["protocolVersion"], "2024-11-05");

    assert_eq!(
        names(&client.request("tools/list", json!({}))["result"]["tools"]),
        ["a__read", "a__write"]
    );
    assert_eq!(client.call("a__read", json!({}))["result"].get("resultType"), None);
    let modern = client.request("tools/call", json!({ "name": "a__read", "_meta": modern_meta() }));
    assert_eq!(modern["result"]["resultType"], "complete");
    let ledger = d.ledger_of(2);
    assert_eq!(each(&ledger, "client"), ["legacy/1", "modern/1"]);
    assert_eq!(ledger[0]["run"], ledger[1]["run"]);
}

#[test]
fn a_bad_line_is_answered_and_the_next_one_is_served() {
    let d = Deployment::new();
    let mut client = d.stdio();
    let large = format!(
        r#"{{"jsonrpc":"2.0","id":9,"method":"ping","params":{{"x":"{}"}}}}"#,
        "x".repeat(5 << 20)
    );
    let cases: [(&[u8], _); 3] = [
        (b"not json", json!([null, -32700])),
        (b"\xff", json!([null, -32700])),
        (large.as_bytes(), json!([9, -32600])),
    ];
    for (line, expected) in cases {
        client.write(line);
        let refusal = client.next();
        assert_eq!(json!([refusal["id"], refusal["error"]["code"]]), expected);
    }
    client.write("\r\n\u{feff}[{\"jsonrpc\":\"2.0\",\"id\":2,\"method\":\"ping\"}]\r");
    assert_eq!(client.next(), json!([{ "jsonrpc": "2.0", "id": 2, "result": {} }]));
}

#[test]
fn the_end_of_stdin_lets_a_running_call_finish_and_then_ends_everything() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    let mut client = d.stdio();
    client.initialize("2025-11-25");
    client.send(5, "tools/call", json!({ "name": "a__read", "arguments": { "wait": "go" } }));
    client.close_stdin();
    upstream.wait_for_calls(1);
    upstream.release("go");
    assert_eq!(text(&client.response()), r#"{"wait":"go"}"#);
    assert_eq!(client.process.exit_code(), Some(0));
    assert_eq!(each(&d.ledger(), "state"), ["succeeded"]);
    assert!(!is_running(upstream.starts()[0]));
}

#[test]
fn a_cancelled_call_is_cancelled_upstream_and_gets_no_response() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    let mut client = d.stdio();
    client.initialize("2025-11-25");
    client.send(
        "slow",
        "tools/call",
        json!({ "name": "a__read", "arguments": { "wait": "never" } }),
    );
    upstream.wait_for_calls(1);
    client.write(
        r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"slow"}}"#,
    );
    until("the upstream is told", || upstream.received("notifications/cancelled").len() == 1);
    assert_eq!(d.ledger_of(1)[0]["state"], "cancelled");
    assert_eq!(client.request("ping", json!({}))["id"], 1);
}

#[test]
fn sockets_and_files_serve_as_pipes_do_and_a_shared_stream_is_left_blocking() {
    use std::io::{BufRead, BufReader, Write};
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    let d = Deployment::new();
    let (ping, pong) = (
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n",
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\n",
    );
    let [(mut input, stdin), (output, stdout)] = [(); 2].map(|()| UnixStream::pair().unwrap());
    let [own_stdin, own_stdout] =
        [&stdin, &stdout].map(|end| OwnedFd::from(end.try_clone().unwrap()));
    let mut child = d.command(&["stdio"]).stdin(own_stdin).stdout(own_stdout).spawn().unwrap();
    input.write_all(ping.as_bytes()).unwrap();
    assert_eq!(BufReader::new(output).lines().next().unwrap().unwrap() + "\n", pong);
    drop(input);
    assert!(child.wait().unwrap().success());
    for end in [stdin, stdout] {
        assert!(!rustix::fs::fcntl_getfl(end).unwrap().contains(rustix::fs::OFlags::NONBLOCK));
    }

    d.write("in", ping);
    let (from, to) = (std::fs::File::open(d.path("in")), std::fs::File::create(d.path("out")));
    assert!(
        d.command(&["stdio"]).stdin(from.unwrap()).stdout(to.unwrap()).status().unwrap().success()
    );
    assert_eq!(d.read("out"), pong);
}
