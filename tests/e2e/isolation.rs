//! Namespaces that give each principal or session a connection of its own.

use crate::support::*;

/// How often the process that answers has been asked before.
#[track_caller]
fn count(client: &Client, tool: &str) -> u64 {
    let response = client.call(tool, json!({ "count": true }));
    text(&response).parse().unwrap_or_else(|_| panic!("{response}"))
}

fn isolated(kind: &str, more: &str) -> String {
    format!("{TRUSTED}\nmcp.isolation = '{kind}'\n{more}")
}

#[test]
fn a_principal_keeps_its_state_across_sessions_and_reloads_and_sees_no_one_elses() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let upstream = d.upstream("a", &isolated("principal", ""));
    let gateway = d.serve();
    let [ann, bob] = ["ann-key", "bob-key"].map(|key| gateway.modern().with_key(key));
    let anns_session = gateway.modern().with_key("ann-key").initialized("2025-11-25");
    assert_eq!(
        [&ann, &ann, &bob, &anns_session].map(|client| count(client, "a__read")),
        [0, 1, 0, 2]
    );
    d.policy("[[rule]]\nid = 'r'\naction = 'deny'\ntools = ['a__write']");
    d.events("reloaded", 1);
    assert_eq!([&ann, &bob].map(|client| count(client, "a__read")), [3, 1]);

    assert_eq!(upstream.starts().len(), 3, "one lists the tools");
    gateway.stop();
    assert!(!upstream.starts().into_iter().any(is_running));
}

#[test]
fn a_session_has_its_own_connection_as_a_fallback_too_and_no_run_can_name_it() {
    let d = Deployment::new();
    d.upstream("a", &isolated("session", ""));
    d.scripted(
        "b",
        Transport::Stdio,
        &format!("{TRUSTED}\nretries = 0\ntools.read.fallback = ['a__read']"),
        json!({ "fault": { "error": "broken" } }),
    );
    let gateway = d.serve();
    let (one, other) = (gateway.legacy(), gateway.legacy());
    assert_eq!([&one, &other, &one].map(|client| count(client, "a__read")), [0, 0, 1]);
    let session = d.ledger_of(3)[0]["run"].as_str().unwrap().to_owned();
    assert_eq!(count(&one, "b__read"), 2);
    let [named, again, unnamed] =
        [gateway.modern().in_run(&session), gateway.modern().in_run(&session), gateway.modern()];
    assert_eq!([&named, &unnamed, &again].map(|client| count(client, "a__read")), [0, 0, 1]);
}

#[test]
fn past_the_cap_a_caller_is_refused_until_another_session_ends() {
    let d = Deployment::new();
    d.policy("[[rule]]\nid = 'r'\naction = 'deny'\nwhen = 'has(args.no)'");
    let upstream =
        d.upstream("a", &isolated("session", "mcp.max_instances = 1\nbreaker.failures = 1"));
    let gateway = d.serve();
    let (first, second) = (gateway.legacy(), gateway.legacy());
    assert_eq!(outcome(&second.call("a__read", json!({ "no": 1 }))), "policy_denied");
    assert_eq!(count(&first, "a__read"), 0);
    assert_failure(&second.call("a__write", json!({})), "rate_limited", "a__write");
    assert_eq!((count(&first, "a__read"), upstream.starts().len()), (1, 2));

    first.http("DELETE", &[], "").response();
    assert_eq!(count(&second, "a__read"), 0);
    until("the first one's process ends", || !is_running(upstream.starts()[1]));
}

#[test]
fn an_instance_outlasts_its_idle_time_only_while_it_has_a_call_and_then_makes_room() {
    let d = Deployment::new();
    let upstream =
        d.upstream("a", &isolated("session", "mcp.max_instances = 1\nidle_timeout = '200ms'"));
    let gateway = d.serve();
    let (first, second) = (gateway.legacy(), gateway.legacy());
    let held = first.start_call("a__write", json!({ "wait": "go" }));
    upstream.wait_for_calls(1);
    assert_eq!(outcome(&second.call("a__read", json!({}))), "rate_limited");
    upstream.release("go");
    assert_eq!(outcome(&held.response().json()), "ok");
    until("all have ended", || !upstream.starts().into_iter().any(is_running));
    assert_eq!(count(&second, "a__read"), 0);
}

#[test]
fn each_instance_is_held_to_the_pins_and_dies_alone() {
    let d = Deployment::new();
    let upstream = d.upstream("a", &isolated("session", ""));
    let gateway = d.serve();
    let (first, second) = (gateway.legacy(), gateway.legacy());
    assert_eq!([&first, &second].map(|client| count(client, "a__read")), [0, 0]);
    assert_eq!(outcome(&first.call("a__write", json!({ "exit": 1 }))), "outcome_uncertain");
    assert_eq!([&first, &second].map(|client| count(client, "a__read")), [0, 1]);

    upstream.set_script(json!({ "tools": [tool("read", json!({})), tool("write", json!({}))] }));
    let before = upstream.calls().len();
    assert_eq!(outcome(&gateway.legacy().call("a__read", json!({}))), "schema_changed");
    assert_eq!(upstream.calls().len(), before);
}

#[test]
fn over_http_each_owner_has_its_own_upstream_session() {
    let d = Deployment::new();
    let upstream = d.scripted(
        "a",
        Transport::Http,
        &isolated("session", "mcp.protocol = '2025-11-25'"),
        json!({}),
    );
    let gateway = d.serve();
    let (first, second) = (gateway.legacy(), gateway.legacy());
    assert_eq!(
        [&first, &second, &first].map(|client| outcome(&client.call("a__read", json!({})))),
        ["ok"; 3]
    );
    let handshakes = upstream.received("initialize");
    let for_calls =
        handshakes.iter().filter(|one| one["json"]["params"]["capabilities"] == json!({}));
    assert_eq!(for_calls.count(), 2);
}

#[test]
fn an_instance_stays_for_a_write_that_timed_out_and_its_answer_settles_the_call() {
    let d = Deployment::new();
    let upstream = d.upstream(
        "a",
        &isolated("principal", "idle_timeout = '100ms'\ntools.write.timeout = '3s'"),
    );
    let gateway = d.serve();
    let response = gateway.modern().call("a__write", json!({ "wait": "go" }));
    let id = assert_failure(&response, "outcome_uncertain", "a__write");
    until("the one that lists the tools is idle", || !is_running(upstream.starts()[0]));
    upstream.release("go");
    until("it is settled", || d.entry(&id)["state"] == "succeeded");
}

#[test]
fn an_instance_whose_tools_cannot_be_listed_again_keeps_its_place() {
    let d = Deployment::new();
    let upstream = d.upstream("a", &isolated("session", "mcp.max_instances = 1"));
    let gateway = d.serve();
    let (first, second) = (gateway.legacy(), gateway.legacy());
    assert_eq!(count(&first, "a__read"), 0);
    upstream.set_script(json!({ "unlistable": true }));
    first.call("a__read", json!({ "announce": true }));
    gateway.wait_for_log("upstream is down");
    assert_eq!(outcome(&second.call("a__read", json!({}))), "rate_limited");
    upstream.set_script(json!({}));
    until("it is listed again", || outcome(&first.call("a__read", json!({}))) == "ok");
    assert_eq!(count(&first, "a__read"), 1);
}

#[test]
fn by_default_principals_share_no_child_and_one_alone_needs_no_second() {
    let d = Deployment::new();
    d.configure("principals.ann.key = 'ann-key'");
    let upstream = d.upstream("a", TRUSTED);
    d.upstream("common", &isolated("shared", ""));
    let gateway = d.serve();
    let [ann, bob] = ["ann-key", "bob-key"].map(|key| gateway.modern().with_key(key));
    assert_eq!((count(&ann, "a__read"), upstream.starts().len()), (0, 1));
    d.configure(ANN_AND_BOB);
    d.events("reloaded", 1);
    assert_eq!([&bob, &ann, &bob, &ann].map(|client| count(client, "a__read")), [0, 1, 1, 2]);
    assert_eq!([&ann, &bob].map(|client| count(client, "common__read")), [0, 1]);

    d.call("a__read", json!({}));
    assert_eq!(upstream.starts().len(), 3, "the command line starts one");
}

#[test]
fn a_server_that_can_run_only_once_is_told_how_to_be_shared() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    d.upstream("a", TRUSTED);
    let only_once = r#"command = ["sh", "-c", 'mkdir taken && exec "$@"', "sh", "#;
    d.write("namespaces/a.toml", d.read("namespaces/a.toml").replace("command = [", only_once));
    let response = d.serve().modern().with_key("ann-key").call("a__read", json!({}));
    assert_contains(text(&response), r#"`isolation = "shared"`"#);
}

#[test]
fn by_default_principals_share_no_session_and_a_server_without_any_is_not_connected_again() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let with_sessions = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let without = d.scripted("b", Transport::Http, TRUSTED, json!({ "modern": true }));
    let gateway = d.serve();
    let sessions_after_calls_of = |key| {
        for tool in ["a__read", "b__read"] {
            count(&gateway.modern().with_key(key), tool);
        }
        with_sessions.received("initialize").len()
    };
    let after_ann = sessions_after_calls_of("ann-key");
    assert_eq!(sessions_after_calls_of("ann-key"), after_ann);
    assert!(sessions_after_calls_of("bob-key") > after_ann);
    assert_eq!(without.received("tools/list").len(), 1);
}
