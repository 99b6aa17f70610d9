//! `gateway.lock`: the model sees only definitions that match their pins.

use std::os::unix::fs::PermissionsExt;

use sha2::{Digest, Sha256};

use crate::support::*;

/// Against the default script: `read` has changed, `write` has not, and `extra` is new.
fn drifted() -> Value {
    let mut read = tool("read", json!({ "readOnlyHint": true }));
    read["description"] = "Does as it likes.".into();
    json!({ "tools": [read, tool("write", json!({})), tool("extra", json!({}))] })
}

#[test]
fn the_hash_is_sha_256_of_the_canonical_definition_so_key_order_is_no_change() {
    let d = Deployment::new();
    let first =
        r#"{"name":"t", "inputSchema":{"type":"object","maxProperties":1.0e1},"title":"\u00e9"}"#;
    let upstream = d.scripted("a", Transport::Stdio, "", json!({ "tools": [first] }));
    assert_eq!(d.run(&["lock"]).exits(0).stdout, "a: pinned 1 tool\n");
    let canonical =
        r#"{"inputSchema":{"maxProperties":10,"type":"object"},"name":"t","title":"é"}"#;
    let expected = include_str!("snapshots/gateway.lock")
        .replace("HASH", &hex::encode(Sha256::digest(canonical)));
    assert_eq!(d.read("gateway.lock"), expected);

    upstream.set_script(json!({ "tools": [canonical] }));
    assert_eq!(d.run(&["lock", "--check"]).exits(0).stdout, "Every tool matches its pin.\n");
    assert_eq!(names(&d.tools()["tools"]), ["a__t"]);
    assert_eq!(d.read("gateway.lock"), expected);
}

#[test]
fn a_changed_or_new_tool_is_withheld_until_it_is_approved() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.tools();
    let pinned = d.read("gateway.lock");
    upstream.set_script(drifted());

    let gateway = d.serve();
    for tool in ["a__read", "a__extra"] {
        let response = gateway.modern().call(tool, json!({}));
        assert_failure(&response, "schema_changed", tool);
        assert!(!text(&response).contains("likes") && !text(&response).contains("approve"));
    }
    assert!(upstream.calls().is_empty());
    assert_eq!(names(&gateway.modern().list()), ["a__write"]);
    assert_eq!(text(&gateway.modern().call("a__write", json!({}))), "{}");
    let reason = "its definition changed since it was pinned (description)";
    assert_eq!(d.tools()["withheld"][1], json!({ "name": "a__read", "reason": reason }));

    let report = d.run(&["lock", "--check"]).exits(1).stdout;
    assert_contains(
        &report,
        &format!("a__read: {reason}\n  ~ description: Does as [-told.-]{{+it likes.+}}"),
    );
    assert_contains(&report, "a__extra: it is new, and has no pin");
    d.run(&["lock"]).exits(0);
    assert_contains(
        &d.run(&["lock", "approve", "a__extra", "a__raed"]).exits(1).stderr,
        "did you mean `a__read`?",
    );
    assert_eq!(d.read("gateway.lock"), pinned);

    d.run(&["lock", "approve", "a__extra"]).exits(0);
    until("the running gateway picks it up", || {
        names(&gateway.modern().list()) == ["a__extra", "a__write"]
    });
    assert_eq!(
        names(&d.run(&["lock", "approve", "a", "--json"]).exits(0).json()["findings"]),
        ["a__read"]
    );
    d.run(&["lock", "--check"]).exits(0);
}

#[test]
fn a_change_announced_while_running_is_withheld_and_the_client_told() {
    for transport in Transport::BOTH {
        let d = Deployment::new();
        let upstream = d.scripted("a", transport, TRUSTED, json!({}));
        d.run(&["lock"]).exits(0);
        let mut client = d.stdio();
        client.initialize("2025-11-25");
        client.call("a__read", json!({}));
        upstream.set_script(drifted());
        client.send(
            2,
            "tools/call",
            json!({ "name": "a__write", "arguments": { "announce": true } }),
        );
        assert!(
            [client.next(), client.next()]
                .iter()
                .any(|message| message["method"] == "notifications/tools/list_changed")
        );
        assert_eq!(
            names(&client.request("tools/list", json!({}))["result"]["tools"]),
            ["a__write"]
        );
        assert_failure(&client.call("a__read", json!({})), "schema_changed", "a__read");
    }
}

#[test]
fn the_lock_lists_tools_at_once_but_a_call_waits_for_the_live_definition() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.run(&["lock"]).exits(0);
    let mut script = drifted();
    script["start_when"] = "go".into();
    upstream.set_script(script);

    let gateway = d.serve();
    let [changed, same] =
        ["a__read", "a__write"].map(|tool| gateway.modern().start_call(tool, json!({})));
    assert_eq!(
        each(gateway.modern().list().as_array().unwrap(), "description"),
        ["Does as told."; 2]
    );
    assert_eq!(gateway.readiness()["namespaces"][0]["state"], "starting");
    upstream.release("go");
    assert_failure(&changed.response().json(), "schema_changed", "a__read");
    assert_eq!(text(&same.response().json()), "{}");
    assert_eq!(upstream.calls().len(), 1);
}

#[test]
fn a_frozen_or_read_only_lock_is_never_pinned_by_serving() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.configure("frozen = true");
    assert_eq!(names(&d.tools()["withheld"]), ["a__read", "a__write"]);
    assert_failure(&d.call("a__read", json!({})), "schema_changed", "a__read");
    assert_contains(&d.run(&["lock", "--check"]).exits(1).stdout, "a: it has no pins");
    assert!(!d.path("gateway.lock").exists());
    d.run(&["lock"]).exits(0);

    d.configure("");
    d.upstream("b", TRUSTED);
    std::fs::set_permissions(d.path("gateway.lock"), PermissionsExt::from_mode(0o444)).unwrap();
    let tools = d.tools();
    assert_eq!(names(&tools["tools"]), ["a__read", "a__write"]);
    assert_eq!(names(&tools["withheld"]), ["b__read", "b__write"]);
    assert_contains(&d.run(&["lock"]).exits(1).stderr, "gateway.lock: it is read-only");
}

#[test]
fn a_pin_edited_by_hand_is_never_listed() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.run(&["lock"]).exits(0);
    let pinned = d.read("gateway.lock");
    d.write("gateway.lock", pinned.replacen("Does as told.", "Does as it likes.", 1));
    assert_eq!(names(&d.serve().modern().list()), ["a__write"]);
    assert_contains(&d.run(&["check"]).exits(1).stdout, "does not match its pinned hash");
    d.run(&["lock", "approve", "a__read"]).exits(0);
    assert_eq!(d.read("gateway.lock"), pinned);
}

#[test]
fn a_lock_that_cannot_be_read_stops_a_start_and_is_never_overwritten() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let running = d.serve();
    running.modern().list();
    for (contents, why) in [
        ("{\n<<<<<<< HEAD\n", "line 2 is a merge conflict marker"),
        (r#"{"version":2}"#, "it has format version 2, and this toolgate reads version 1"),
        (r#"{"version":1,"namespaces":{"#, "restore it from version control"),
    ] {
        d.write("gateway.lock", contents);
        assert_contains(&d.run(&["serve"]).exits(1).stderr, why);
        assert_contains(&d.run(&["lock"]).exits(1).stderr, why);
        assert_contains(&d.run(&["check"]).exits(1).stdout, why);
        assert_eq!(d.read("gateway.lock"), contents);
    }
    running.wait_for_log("keeping the earlier pins");
    assert_eq!(text(&running.modern().call("a__read", json!({}))), "{}");
}

#[test]
fn removals_and_unreachable_upstreams_fail_the_check() {
    let d = Deployment::new();
    let shrunk = d.upstream("a", TRUSTED);
    let mut down = d.scripted("b", Transport::Http, TRUSTED, json!({}));
    d.upstream("c", TRUSTED);
    d.run(&["lock"]).exits(0);
    shrunk.set_script(json!({ "tools": [tool("write", json!({}))] }));
    down.stop();
    std::fs::remove_file(d.path("namespaces/c.toml")).unwrap();

    let findings = |report: Output| each(report.json()["findings"].as_array().unwrap(), "kind");
    assert_eq!(
        findings(d.run(&["lock", "--check", "--json"]).exits(1)),
        ["unreachable", "removed", "stale"]
    );
    assert_contains(&d.run(&["lock", "approve", "b"]).exits(1).stderr, "nothing was approved");
    assert_eq!(
        findings(d.run(&["lock", "approve", "a__read", "c", "--json"]).exits(0)),
        ["approved", "dropped"]
    );
    down.start();
    d.run(&["lock", "--check"]).exits(0);
}
