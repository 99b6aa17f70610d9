//! The record of calls: complete, durable where it must be, and evidently tampered with.

use std::os::unix::fs::PermissionsExt;

use sha2::{Digest, Sha256};

use crate::support::*;

#[test]
fn a_call_is_recorded_with_all_that_is_known_about_it() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let result = r#"{"content":[]}"#;
    let arguments = json!({ "raw": result });
    let gateway = d.serve();
    gateway
        .modern()
        .send(
            "tools/call",
            json!({ "name": "a__write", "arguments": arguments }),
            &[("toolgate-run", "job 7")],
        )
        .response();

    let mut entry = d.ledger().remove(0);
    let attempt = entry["attempts"][0].take();
    let micros = |value: &Value| value.as_u64().unwrap();
    assert_eq!(attempt["outcome"], "answered");
    assert!(micros(&attempt["duration_us"]) > 0);
    assert!(
        micros(&attempt["start_us"]) + micros(&attempt["duration_us"])
            <= micros(&entry["duration_us"].take())
    );
    let stages = entry["stages"].take();
    let names = Vec::from_iter(stages.as_array().unwrap().iter().map(|stage| &stage[0]));
    assert_eq!(names, ["resolve", "validate", "authorize", "limit", "record", "dispatch", "shape"]);
    assert_eq!(entry["id"].take().as_str().unwrap().len(), 26);
    assert!(entry["started_at"].take().as_str().unwrap().ends_with('Z'));
    assert!(entry["call_hash"].take().as_str().unwrap().starts_with("sha256:"));
    assert!(entry["policy_hash"].take().as_str().unwrap().starts_with("sha256:"));
    let lock: Value = serde_json::from_str(&d.read("gateway.lock")).unwrap();
    let expected = json!({
        "id": null, "started_at": null, "duration_us": null, "attempts": [null],
        "policy_hash": null, "call_hash": null, "stages": null,
        "run": "job 7", "step": 1, "principal": "local", "client": "modern/1",
        "tool": "a__write", "schema_hash": lock["namespaces"]["a"]["tools"]["write"]["hash"],
        "effect": "write", "decision": "allow", "reason": "the namespace is trusted",
        "state": "succeeded", "code": null,
        "arguments": arguments, "arguments_bytes": arguments.to_string().len(),
        "result_bytes": result.len(), "result_hash": format!("sha256:{}", hex::encode(Sha256::digest(result))),
    });
    assert_eq!(entry, expected);
}

#[test]
fn refused_calls_are_recorded_too_and_the_list_ends_with_the_latest() {
    let d = Deployment::new();
    d.upstream("a", "trust = 'reviewed'");
    assert_eq!(d.run(&["ledger", "list"]).exits(0).stdout, "No calls have been recorded.\n");
    let gateway = d.serve();
    let client = gateway.legacy();
    for params in [
        r#"{"name":"a__read"}"#,
        r#"{"name":"a__write"}"#,
        r#"{"name":"x\u001b[2J"}"#,
        r#"{"name":7}"#,
    ] {
        client.call_raw(params);
    }
    let ledger = d.ledger_of(4);
    assert_eq!(
        json!(each(&ledger, "code")),
        json!([null, "approval_required", "unknown_tool", "unknown_tool"])
    );
    assert_eq!(each(&ledger, "step"), [1, 2, 3, 4]);
    assert!(each(&ledger, "id").iter().map(Value::as_str).is_sorted());

    let table = d.run(&["ledger", "list", "--limit", "2"]).exits(0).stdout;
    assert_eq!(table.lines().count(), 3);
    assert_contains(table.lines().nth(1).unwrap(), r"x\u{1b}[2J");
}

#[test]
fn a_run_is_the_named_one_else_the_session_else_the_principals_until_it_idles() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let (session, named) =
        (gateway.legacy(), json!({ "name": "a__write", "_meta": { "toolgate/run": "named" } }));
    session.send("tools/call", named, &[]).response();
    d.run(&["call", "a__write", "--run", "named"]).exits(0);
    session.call("a__write", json!({}));
    gateway.legacy().call("a__write", json!({}));
    gateway.modern().call("a__write", json!({}));
    d.call("a__write", json!({}));
    d.database().execute("UPDATE runs SET active_at = active_at - 31 * 60 * 1000000", []).unwrap();
    d.call("a__write", json!({}));

    let ledger = d.ledger();
    assert_eq!(each(&ledger, "step"), [1, 2, 1, 1, 1, 2, 1]);
    let mut runs = each(&ledger, "run");
    runs.dedup();
    assert_eq!((runs.len(), &runs[0]), (5, &json!("named")));

    let long = "r".repeat(129);
    assert_eq!(
        session
            .send("tools/call", json!({ "name": "a__write" }), &[("toolgate-run", &long)])
            .response()
            .status,
        400
    );
    let response = session.send(
        "tools/call",
        json!({ "name": "a__write", "_meta": { "toolgate/run": long } }),
        &[],
    );
    assert_failure(&response.response().json(), "args_invalid", "a__write");
}

#[test]
fn a_write_is_on_disk_before_it_is_sent_and_uncertain_only_once_its_owner_is_dead() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    let (doomed, survivor) = (d.serve(), d.serve());
    let _lost = doomed.modern().start_call("a__write", json!({ "wait": "never" }));
    upstream.wait_for_calls(1);
    let kept = survivor.modern().start_call("a__write", json!({ "wait": "go" }));
    upstream.wait_for_calls(2);
    // Opening the store looks for the dead, and finds none.
    d.tools();
    assert_eq!(each(&d.ledger(), "state"), ["started", "started"]);

    drop(doomed);
    let ledger = d.ledger();
    assert_eq!(each(&ledger, "state"), ["uncertain", "started"]);
    assert_eq!(
        (&ledger[0]["code"], &ledger[0]["arguments"]),
        (&json!("outcome_uncertain"), &json!({ "wait": "never" }))
    );
    upstream.release("go");
    kept.response();
    assert_eq!(each(&d.ledger(), "state"), ["uncertain", "succeeded"]);
    assert_eq!(upstream.calls().len(), 2);
    d.run(&["ledger", "verify"]).exits(0);
}

#[test]
fn a_gateway_settles_the_calls_of_the_dead_when_it_starts_and_while_it_runs() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    let crash_mid_call = |nth| {
        let gateway = d.serve();
        let _call = gateway.legacy().start_call("a__write", json!({ "wait": "never", "n": nth }));
        upstream.wait_for_calls(nth);
    };
    // `ledger list` would settle them itself.
    let uncertain = || {
        d.database().query_row(
            "SELECT count(*) FROM entries WHERE state = 'uncertain'",
            [],
            |row| row.get::<_, i64>(0),
        )
    };
    crash_mid_call(1);
    let _running = d.serve();
    assert_eq!(uncertain(), Ok(1));
    crash_mid_call(2);
    until("the running gateway notices", || uncertain() == Ok(2));
}

#[test]
fn processes_that_wait_for_the_governance_database_leave_the_ledger_to_others() {
    let d = Deployment::new();
    d.policy("[[limit]]\nid = 'l'\ntools = ['a__*']\nmax_calls = 10");
    let limited = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let _plain = d.scripted("b", Transport::Http, TRUSTED, json!({}));
    let gateways = [(); 4].map(|()| d.serve());
    for gateway in &gateways {
        assert_eq!(outcome(&gateway.modern().call("a__write", json!({}))), "ok");
    }
    let blocker = rusqlite::Connection::open(d.path(".toolgate/governance.db")).unwrap();
    blocker.execute_batch("BEGIN IMMEDIATE").unwrap();

    let waiting = gateways.each_ref().map(|one| one.modern().start_call("a__write", json!({})));
    for call in waiting {
        assert_eq!(outcome(&call.response().json()), "ledger_unavailable");
    }
    assert_eq!(limited.calls().len(), 4);
    assert_eq!(outcome(&gateways[0].modern().call("b__write", json!({}))), "ok");
    drop(blocker);
    for gateway in gateways {
        assert!(!gateway.stop().contains("cannot write the ledger"));
    }
}

#[test]
fn while_the_ledger_cannot_be_written_calls_are_refused_and_no_record_is_lost() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let running = gateway.modern().start_call("a__write", json!({ "wait": "go" }));
    upstream.wait_for_calls(1);
    let blocker = d.database();
    blocker.execute_batch("BEGIN IMMEDIATE").unwrap();

    for tool in ["a__write", "a__read"] {
        let response = gateway.modern().call(tool, json!({}));
        assert_failure(&response, "ledger_unavailable", tool);
        assert_contains(text(&response), "database is locked");
    }
    assert_eq!(upstream.calls().len(), 1);
    assert_eq!(gateway.http("GET /ready", &[], "").status, 503);
    upstream.release("go");
    assert_eq!(text(&running.response().json()), r#"{"wait":"go"}"#);

    drop(blocker);
    until("the gateway recovers", || gateway.readiness()["status"] == "ready");
    gateway.modern().call("a__write", json!({}));
    let ledger = d.ledger_of(4);
    assert_eq!(each(&ledger, "state"), ["succeeded", "refused", "refused", "succeeded"]);
    assert_eq!(each(&ledger, "step"), [1, 2, 3, 4]);
    d.run(&["ledger", "verify"]).exits(0);
}

#[test]
fn verify_finds_an_edited_removed_or_reordered_entry() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    // The first entry is the pinning.
    (0..4).for_each(|n| drop(gateway.modern().call("a__read", json!({ "n": n }))));
    gateway.stop();
    assert_eq!(d.run(&["ledger", "verify", "--json"]).exits(0).json()["entries"], 5);
    let intact = std::fs::read(d.path(".toolgate/ledger.db")).unwrap();
    let after = |sql: &str| {
        d.write(".toolgate/ledger.db", &intact);
        d.database().execute_batch(sql).unwrap();
        d.run(&["ledger", "verify"]).exits(1).stdout
    };

    let columns = "SELECT group_concat(name) FROM pragma_table_info('entries') WHERE name <> 'seq'";
    let columns: String = d.database().query_row(columns, [], |row| row.get(0)).unwrap();
    for column in columns.split(',') {
        let value = if column == "hash" { "zeroblob(32)" } else { "77" };
        assert_contains(
            &after(&format!("UPDATE entries SET {column} = {value} WHERE seq = 3")),
            "entry 3 (",
        );
    }
    let swap = "UPDATE entries SET seq = 9 WHERE seq = 2; UPDATE entries SET seq = 2 WHERE seq = 3; UPDATE entries SET seq = 3 WHERE seq = 9";
    assert_contains(&after(swap), "entry 2 (");
    assert_contains(
        &after("DELETE FROM entries WHERE seq = 2; UPDATE entries SET seq = seq - 1 WHERE seq > 2"),
        "entry 2 (",
    );
    assert_contains(&after("DELETE FROM entries"), "entries 1 to 5 are missing");
    assert_contains(&after("DELETE FROM head"), "not the one that the ledger's head names");
    for seq in [1, 3, 5] {
        assert_contains(
            &after(&format!("DELETE FROM entries WHERE seq = {seq}")),
            &format!("entry {seq} is missing"),
        );
    }
    // Later calls do not paper over a missing end.
    d.call("a__read", json!({}));
    assert_contains(&d.run(&["ledger", "verify"]).exits(1).stdout, "entry 5 is missing");
    std::fs::remove_file(d.path(".toolgate/ledger.db")).unwrap();
    assert_contains(
        &d.run(&["ledger", "verify"]).exits(1).stderr,
        "is missing, though its folder has been used",
    );
}

#[test]
fn processes_that_start_together_share_one_chain_one_run_and_one_lock() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.upstream("b", TRUSTED);
    let mut clients: Vec<_> = (0..4).map(|_| d.stdio()).collect();
    let mut meta = modern_meta();
    meta["toolgate/run"] = "shared".into();
    for id in 0..50 {
        let name = if id % 2 == 0 { "a__write" } else { "b__read" };
        clients.iter_mut().for_each(|client| {
            client.send(id, "tools/call", json!({ "name": name, "_meta": meta }))
        });
    }
    for client in &mut clients {
        client.close_stdin();
        assert_eq!(client.process.exit_code(), Some(0));
    }
    let ledger = d.ledger();
    assert_eq!(each(&ledger, "state"), vec!["succeeded"; 200]);
    let mut steps: Vec<_> = ledger.iter().filter_map(|call| call["step"].as_u64()).collect();
    steps.sort_unstable();
    assert_eq!(steps, (1..=200).collect::<Vec<_>>());
    assert_eq!(upstream.calls().len(), 100);
    let events = d.events("pinned", 2).len() + d.events("lock_changed", 0).len();
    assert_eq!(d.run(&["ledger", "verify", "--json"]).exits(0).json()["entries"], 300 + events);
    d.run(&["lock", "--check"]).exits(0);
}

#[test]
fn the_state_is_its_owners_alone() {
    let d = Deployment::new();
    let _gateway = d.serve();
    for name in ["", "ledger.db", "ledger.db-wal", "seal.key", "owners"] {
        let mode = d.path(".toolgate").join(name).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{name}");
    }
}

#[test]
fn a_ledger_of_another_format_is_left_alone() {
    let d = Deployment::new();
    d.tools();
    d.database().pragma_update(None, "user_version", 3).unwrap();
    for command in [&["serve"][..], &["ledger", "list"], &["ledger", "verify"]] {
        assert_contains(
            &d.run(command).exits(1).stderr,
            "has format version 3, and this toolgate reads version 2",
        );
    }
    d.write(".toolgate/ledger.db", "someone else's file, and long enough to be taken for a header");
    assert_contains(&d.run(&["serve"]).exits(1).stderr, "ledger.db is damaged");
    assert_contains(&d.read(".toolgate/ledger.db"), "someone else's");
}

#[test]
fn a_broken_namespace_does_not_hide_the_ledger() {
    let d = Deployment::new();
    d.run(&["call", "nothing"]).exits(1);
    d.namespace("a", "[broken");
    assert_eq!(each(&d.ledger(), "tool"), ["nothing"]);
}

#[test]
fn a_ledger_that_is_deleted_under_a_running_gateway_stops_its_writes() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    let gateway = d.serve();
    d.remove_state();
    let response = gateway.modern().call("a__write", json!({}));
    assert_failure(&response, "ledger_unavailable", "a__write");
    assert!(upstream.calls().is_empty());
}
