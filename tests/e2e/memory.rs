//! Ordinary calls, many at once, at a gateway that may allocate no more than 512 MiB. Each must be
//! served: the gateway waits for memory, and neither refuses nor aborts.

use crate::support::*;

const BASELINE: &str = include_str!("../../policies/baseline.toml");
const GUARDED: &str = "trust = 'guarded'\nretries = 0";
const TWENTY_MB: u64 = 20_000_000;

/// As shipped, but without the rate and the loop limits that such bursts would meet first.
fn deployment() -> Deployment {
    let d = Deployment::new();
    let (rules, _) = BASELINE.split_once("# It spares the servers").unwrap();
    d.policy(&format!("{rules}\n[[redact]]\nid = 'credentials'"));
    d
}

/// The outcomes of `count` calls that are made at once.
fn at_once(count: usize, call: impl Fn(usize) -> Value + Sync) -> Vec<String> {
    std::thread::scope(|scope| {
        let call = &call;
        let calls = Vec::from_iter((0..count).map(|n| scope.spawn(move || outcome(&call(n)))));
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    })
}

#[test]
fn calls_with_many_small_objects_take_turns_at_being_trees() {
    let d = deployment();
    let script = json!({ "answers": { "read": { "wait": "go", "bytes": 1 } } });
    let upstream = d.scripted("a", Transport::Stdio, GUARDED, script);
    let gateway = d.serve_capped();
    let rows = vec![r#"{"a":1}"#; 120_000].join(",");
    let params = format!(r#"{{"name":"a__read","arguments":{{"rows":[{rows}]}}}}"#);
    std::thread::scope(|scope| {
        let calls = scope.spawn(|| at_once(6, |_| gateway.legacy().call_raw(&params).json()));
        // None keeps its tree, or its turn, while it waits for the upstream.
        until("all are sent", || d.read("peers/a/journal").matches("tools/call").count() == 6);
        upstream.release("go");
        assert_eq!(calls.join().unwrap(), ["ok"; 6]);
    });
    gateway.stop();
}

#[test]
fn results_with_many_small_objects_take_turns_too() {
    let d = deployment();
    let mut read = tool("read", json!({ "readOnlyHint": true }));
    read["outputSchema"] = json!({ "type": "object" });
    let _upstream = d.scripted("a", Transport::Http, GUARDED, json!({ "tools": [read] }));
    let gateway = d.serve_capped();
    // The last would take more than the cap as a tree, and so never becomes one.
    let objects = [110_000, 110_000, 110_000, 110_000, 110_000, 110_000, 500_000];
    let call = |n: usize| gateway.modern().call("a__read", json!({ "objects": objects[n] }));
    assert_eq!(at_once(objects.len(), call), ["ok"; 7]);
    gateway.stop();
}

#[test]
fn large_results_wait_for_memory_on_every_transport_and_a_write_goes_on_beside_them() {
    let d = deployment();
    d.configure("[limits]\nmemory = '64MiB'");
    // A refusal spares the test the previews.
    d.write(
        "policies/budget.toml",
        "[[output]]\nid = 'small'\nmax_bytes = '1MiB'\noverflow = 'deny'",
    );
    let settings = "trust = 'trusted'\nretries = 0";
    let upstreams = [
        d.scripted("a", Transport::Http, settings, json!({})),
        d.scripted("b", Transport::Http, settings, json!({ "stream": true })),
        d.scripted("c", Transport::Stdio, settings, json!({})),
    ];
    let gateway = d.serve_capped();
    let large = json!({ "wait": "go", "bytes": TWENTY_MB });
    let tools = ["a__read", "b__read", "c__read"].repeat(4);
    let start = |tool: &str| gateway.modern().start_call(tool, large.clone());
    let calls = Vec::from_iter(tools.into_iter().map(start));
    upstreams.iter().for_each(|upstream| upstream.wait_for_calls(4));
    upstreams.iter().for_each(|upstream| upstream.release("go"));
    assert_eq!(outcome(&gateway.modern().call("a__write", json!({}))), "ok");
    for call in calls {
        assert_eq!(outcome(&call.response().json()), "output_too_large");
    }
    gateway.stop();
}

#[test]
fn a_child_that_stalls_in_a_large_result_does_not_hold_up_those_of_others() {
    let d = Deployment::new();
    d.configure("[limits]\nmemory = '64MiB'");
    let stalling = d.scripted("a", Transport::Stdio, TRUSTED, json!({}));
    d.upstream("b", TRUSTED);
    let gateway = d.serve_capped();
    let _stalled = gateway.modern().start_call("a__read", json!({ "half_a_line": 14_000_000 }));
    until("it stalls", || stalling.journal().iter().any(|entry| entry["event"] == "stalled"));
    let large = gateway.modern().at("/mcp/b").call("read", json!({ "bytes": 5_000_000 }));
    assert_eq!(text(&large).len(), 5_000_000);
}

#[test]
fn a_batch_gathers_only_so_much() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let gateway = d.serve_capped();
    let call = |id| {
        let params = json!({ "name": "a__read", "arguments": { "bytes": 450_000 } });
        json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params })
    };
    let batch = Value::from_iter((0..24).map(call)).to_string();
    let client = Client::legacy(&gateway.address, "2025-03-26");
    let answers = client.http("POST", &[], &batch).response().json();
    let (left_out, whole): (Vec<_>, Vec<_>) =
        answers.as_array().unwrap().iter().partition(|answer| answer["error"].is_object());
    assert_eq!((whole.len(), left_out.len()), (19, 5));
    assert!(left_out[0]["id"].is_u64());
    assert_contains(&left_out[0].to_string(), "This request was carried out");
}

#[test]
fn a_burst_of_results_that_must_be_counted_takes_no_thread_each() {
    let d = Deployment::new();
    d.policy("[[output]]\nid = 'tokens'\nmax_tokens = 20000");
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, json!({}));
    let gateway = d.serve_capped();
    let arguments = json!({ "wait": "go", "bytes": 60_000 });
    let start = |_| gateway.modern().start_call("a__read", arguments.clone());
    let calls = Vec::from_iter((0..300).map(start));
    upstream.wait_for_calls(300);
    upstream.release("go");
    for call in calls {
        assert_eq!(text(&call.response().json()).len(), 60_000);
    }
    gateway.stop();
}

#[test]
fn progress_that_nobody_reads_is_dropped_and_not_piled_up() {
    let d = Deployment::new();
    let answers = json!({ "read": { "progress": "x".repeat(3_000_000), "times": 32, "bytes": 1 } });
    let _upstream = d.scripted("a", Transport::Stdio, TRUSTED, json!({ "answers": answers }));
    let gateway = d.serve_capped();
    let params = json!({ "name": "a__read", "arguments": {}, "_meta": { "progressToken": 1 } });
    let client = gateway.legacy();
    let unread = Vec::from_iter((0..6).map(|_| client.send("tools/call", params.clone(), &[])));
    assert_eq!(each(&d.ledger_of(6), "state"), ["succeeded"; 6]);
    drop(unread);
    assert_eq!(outcome(&gateway.modern().call("a__write", json!({}))), "ok");
    gateway.stop();
}

#[test]
fn a_childs_chatter_is_not_logged_line_for_line() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let chatter = json!({ "stdout": "a line of chatter", "times": 2000 });
    assert_eq!(outcome(&gateway.modern().call("a__read", chatter)), "ok");
    let log = gateway.stop();
    assert_eq!(log.matches("skipped output that answers nothing").count(), 20);
    assert_contains(&log, "only 20 lines of its output are logged a minute");
}

#[test]
fn a_rule_pays_only_for_the_arguments_that_it_reads() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let reads = ["args['mode'] == 'x'", "'force' in args", "size(args) > 9", "args[args.key] == 1"];
    let when = reads.map(|read| format!("args.ids.exists(id, {read})")).join(" || ");
    d.policy(&format!("[[rule]]\nid = 'no'\naction = 'deny'\nwhen = \"{when}\""));
    let gateway = d.serve();
    let with_mode = |mode: &str| {
        let unread = "y".repeat(1 << 20);
        json!({ "mode": mode, "key": "mode", "ids": vec![0; 50], "unread": unread, "bytes": 1 })
    };
    assert_eq!(outcome(&gateway.modern().call("a__read", with_mode("y"))), "ok");
    let refusal = gateway.modern().call("a__read", with_mode("x"));
    assert_contains(text(&refusal), "Reason: rule no. Nothing");
}
