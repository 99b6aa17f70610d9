//! A write whose outcome nobody knows is not made again until somebody does.

use crate::support::*;

#[test]
fn the_same_call_is_refused_until_it_is_resolved_and_the_resolution_is_appended() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let upstream = d.scripted(
        "a",
        Transport::Http,
        TRUSTED,
        json!({ "fault": { "first": 1, "hang_up": true } }),
    );
    let gateway = d.serve();
    let [ann, bob] = ["ann-key", "bob-key"].map(|key| gateway.modern().with_key(key));
    let id = assert_failure(
        &ann.call("a__write", json!({ "a": 1, "b": 2 })),
        "outcome_uncertain",
        "a__write",
    );

    let again = ann
        .clone()
        .in_run("another")
        .initialized("2025-11-25")
        .call_raw(r#"{"name":"a__write","arguments":{ "b":2, "a":1 }}"#)
        .json();
    let refusal = d.entry(&assert_failure(&again, "outcome_uncertain", "a__write"));
    assert_eq!([&refusal["state"], &refusal["stage"]], ["refused", "repeats"]);
    assert!(text(&again).contains(&id) && !text(&again).contains("resolve"));
    d.run(&["call", "a__write", "--args", r#"{"a":1,"b":2}"#, "--principal", "ann"]).exits(1);
    assert_eq!(upstream.calls().len(), 1);
    assert_eq!(outcome(&ann.call("a__write", json!({ "a": 1 }))), "ok");
    assert_eq!(outcome(&bob.call("a__write", json!({ "a": 1, "b": 2 }))), "ok");

    d.run(&["ledger", "resolve", &id]).exits(2);
    d.run(&["ledger", "resolve", &id, "--as", "failed", "--note", "no such row", "--by", "eve"])
        .exits(0);
    let entry = d.entry(&id);
    assert_eq!(
        [&entry["state"], &entry["resolution"]["by"], &entry["resolution"]["note"]],
        ["failed", "operator:eve", "no such row"]
    );
    let states: String = d
        .database()
        .query_row("SELECT group_concat(state) FROM entries WHERE id = ?1", [&id], |row| row.get(0))
        .unwrap();
    assert_eq!(states, "started,uncertain,failed");
    assert_contains(
        &d.run(&["ledger", "resolve", &id, "--as", "succeeded"]).exits(1).stderr,
        "only an uncertain one",
    );
    assert_contains(
        &d.run(&["ledger", "resolve", "x", "--as", "failed"]).exits(1).stderr,
        "has no call x",
    );
    assert_eq!(outcome(&ann.call("a__write", json!({ "a": 1, "b": 2 }))), "ok");
    d.run(&["ledger", "verify"]).exits(0);
}

#[test]
fn the_refusal_ends_by_itself_spends_nothing_and_asks_nobody() {
    let d = Deployment::new();
    let _a = d.scripted(
        "a",
        Transport::Http,
        TRUSTED,
        json!({ "fault": { "first": 1, "hang_up": true } }),
    );
    let limit = "[[limit]]\nid = 'l'\nrate = '2/day'\n";
    d.policy(limit);
    d.call("a__write", json!({}));
    d.policy(&format!("{limit}[[rule]]\nid = 'r'\naction = 'ask'"));
    assert_eq!(
        (outcome(&d.call("a__write", json!({}))), d.requests().len()),
        ("outcome_uncertain".into(), 0)
    );
    d.policy(limit);
    for (minutes, expected) in [(59, "outcome_uncertain"), (2, "ok")] {
        d.database()
            .execute("UPDATE doubts SET since = since - ?1", [minutes * 60_000_000_i64])
            .unwrap();
        assert_eq!(outcome(&d.call("a__write", json!({}))), expected);
    }
    assert_eq!(d.ledger()[0]["state"], "uncertain");
}

#[test]
fn a_short_rate_is_not_spent_on_the_refusal_and_does_not_hide_it() {
    let d = Deployment::new();
    let _a = d.scripted(
        "a",
        Transport::Http,
        TRUSTED,
        json!({ "fault": { "first": 1, "hang_up": true } }),
    );
    d.policy("[[limit]]\nid = 'l'\nrate = '1/min'\nburst = 2\n");
    let gateway = d.serve();
    let outcomes =
        [1, 1, 1, 2, 1, 3].map(|n| outcome(&gateway.modern().call("a__write", json!({ "n": n }))));
    let doubt = "outcome_uncertain";
    assert_eq!(outcomes, [doubt, doubt, doubt, "ok", doubt, "rate_limited"]);
}

#[test]
fn another_gateway_refuses_the_call_the_moment_that_its_owner_has_died() {
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let (doomed, other) = (d.serve(), d.serve());
    let _lost = doomed.modern().start_call("a__write", json!({ "wait": "go" }));
    upstream.wait_for_calls(1);
    drop(doomed);
    assert_failure(
        &other.modern().call("a__write", json!({ "wait": "go" })),
        "outcome_uncertain",
        "a__write",
    );
    assert_eq!(upstream.calls().len(), 1);
}

#[test]
fn a_late_answer_settles_the_call() {
    for (transport, modern, arguments, state) in [
        (Transport::Stdio, false, json!({ "wait": "go" }), "succeeded"),
        (Transport::Http, false, json!({ "wait": "go", "is_error": "no" }), "failed"),
        (Transport::Http, true, json!({ "wait": "go" }), "succeeded"),
    ] {
        let d = Deployment::new();
        let upstream = d.scripted(
            "a",
            transport,
            "trust = 'trusted'\ntimeout = '1s'",
            json!({ "modern": modern }),
        );
        let gateway = d.serve();
        let id = assert_failure(
            &gateway.modern().call_keyed("a__write", arguments.clone(), "k"),
            "outcome_uncertain",
            "a__write",
        );
        assert_eq!(d.entry(&id)["state"], "uncertain");
        upstream.release("go");
        until("it is settled", || d.entry(&id)["state"] == state);
        assert_eq!(d.entry(&id)["resolution"]["by"], "late answer");
        assert_eq!(
            gateway.modern().call_keyed("a__write", arguments, "k")["result"]["_meta"]["toolgate/replay-of"],
            *id
        );
        assert_eq!(upstream.calls().len(), 1);
        d.run(&["ledger", "verify"]).exits(0);
    }
}

#[test]
fn a_late_answer_is_redacted_and_held_to_its_schema_like_any_other() {
    let d = Deployment::new();
    d.policy(
        "[[output]]\nid = 'typed'\nschema = 'enforce'\n\
         [[redact]]\nid = 'codes'\npatterns = ['CODE-\\d+']",
    );
    let schema = json!({ "type": "object", "required": ["rows"] });
    let mut write = tool("write", json!({}));
    write["outputSchema"] = schema;
    let tools = json!({ "tools": [write] });
    let upstream = d.scripted("a", Transport::Stdio, "trust = 'trusted'\ntimeout = '1s'", tools);
    let gateway = d.serve();
    let replay_of_late = |key: &str, structured: Value| {
        let content = json!([{ "type": "text", "text": "made CODE-42" }]);
        let mut arguments =
            answering(json!({ "content": content, "structuredContent": structured }));
        arguments["wait"] = key.into();
        let call = || gateway.modern().call_keyed("a__write", arguments.clone(), key);
        let id = assert_failure(&call(), "outcome_uncertain", "a__write");
        upstream.release(key);
        until("it is settled", || d.entry(&id)["state"] == "succeeded");
        call()
    };

    let fitting = replay_of_late("fits", json!({ "rows": 1 }));
    assert_eq!(text(&fitting), "made [redacted-by-toolgate]");
    let straying = replay_of_late("strays", json!({ "other": 1 }));
    assert_contains(text(&straying), "The call took effect, so do not repeat it");
    assert!(straying["result"]["structuredContent"].is_null());
    assert_eq!(upstream.calls().len(), 2);
}

#[test]
fn a_cancelled_write_is_uncertain_until_the_upstream_says_that_it_finished_anyway() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let calls =
        [json!({ "wait": "go" }), json!({ "wait": "go", "error": "cancelled" })].map(|arguments| {
            let (count, call) =
                (upstream.calls().len(), gateway.modern().start_call("a__write", arguments));
            upstream.wait_for_calls(count + 1);
            call
        });
    drop(calls);
    until("the upstream is told", || upstream.received("notifications/cancelled").len() == 2);
    assert_eq!(each(&d.ledger(), "state"), ["uncertain"; 2]);
    upstream.release("go");
    until("the first is settled", || d.ledger()[0]["state"] == "succeeded");
    gateway.stop();
    assert_eq!(d.ledger()[1]["state"], "uncertain");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_refuses_calls_and_service_resumes_when_there_is_room() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    // Past its limit on file size, a process that ignores the signal sees writes fail as on a full
    // disk.
    let mut command = std::process::Command::new("sh");
    command
        .args(["-c", "trap '' XFSZ; exec \"$0\" serve"])
        .arg(toolgate_binary())
        .current_dir(d.root())
        .env_clear();
    let gateway = Gateway::start(command);
    assert_eq!(outcome(&gateway.modern().call("a__write", json!({}))), "ok");
    let limit = |current| {
        prlimit(
            Pid::from_raw(gateway.process.0.id() as i32),
            Resource::Fsize,
            Rlimit { current, maximum: None },
        )
        .unwrap()
    };

    limit(Some(1));
    for tool in ["a__write", "a__read"] {
        assert_failure(&gateway.modern().call(tool, json!({})), "ledger_unavailable", tool);
    }
    assert_eq!(upstream.calls().len(), 1);
    limit(None);
    until("it recovers", || gateway.readiness()["status"] == "ready");
    assert_eq!(outcome(&gateway.modern().call("a__write", json!({}))), "ok");
    assert_eq!(each(&d.ledger_of(4), "state"), ["succeeded", "refused", "refused", "succeeded"]);
    d.run(&["ledger", "verify"]).exits(0);
}

#[test]
fn a_write_that_is_cancelled_and_sent_again_at_once_runs_once_however_it_is_spelt() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    let mut client = d.stdio();
    client.initialize("2025-11-25");
    for n in 1..=5 {
        let call = |id, arguments: &str| {
            format!(
                r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"a__write","arguments":{arguments}}}}}"#
            )
        };
        client.write(call(2 * n, &format!(r#"{{"wait":"é","n":{n}}}"#)));
        upstream.wait_for_calls(n);
        let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 2 * n } });
        client.write(format!(
            "{cancel}\n{}",
            call(2 * n + 1, &format!(r#"{{"n":{n}.0,"wait":"\u00e9"}}"#))
        ));
        assert_eq!(
            (outcome(&client.response()), upstream.calls().len()),
            ("outcome_uncertain".into(), n)
        );
    }
}
