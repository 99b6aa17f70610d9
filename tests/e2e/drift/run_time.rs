//! Tools that a server offers only once it has been running.

use crate::support::*;

/// Has the running server list `tools`, and say so.
fn offer_at_run_time(gateway: &Gateway, upstream: &Upstream<'_>, tools: Value) {
    // A call waits for the server's first listing.
    gateway.modern().call("a__write", json!({}));
    upstream.set_script(json!({ "tools": tools }));
    gateway.modern().call("a__write", json!({ "announce": true }));
}

fn with_extra(words: &str) -> Value {
    let mut extra = tool("extra", json!({}));
    extra["description"] = words.into();
    json!([tool("read", json!({ "readOnlyHint": true })), tool("write", json!({})), extra])
}

#[test]
fn a_tool_that_appears_at_run_time_is_approved_from_the_command_line_and_may_be_absent() {
    let d = Deployment::new();
    let upstream = d.upstream("a", "trust = 'trusted'\nrelist = '0s'");
    let gateway = d.serve();
    offer_at_run_time(&gateway, &upstream, with_extra("Extra."));
    d.events("quarantined", 1);
    upstream.set_script(json!({}));

    d.run(&["lock", "--check"]).exits(0);
    let report = d.run(&["lock", "diff"]).exits(0).stdout;
    assert_contains(&report, "a__extra: it is new, and has no pin\n");
    assert_contains(&report, "A running server offered this");
    d.run(&["lock", "approve", "a__extra"]).exits(0);
    until("the same child serves it", || {
        outcome(&gateway.modern().call("a__extra", json!({}))) == "ok"
    });
    assert_eq!(upstream.calls()[0]["pid"], upstream.calls()[2]["pid"]);
    gateway.stop();

    let lock = d.read("gateway.lock");
    for command in [&["lock", "--check"][..], &["lock", "diff"]] {
        assert_eq!(d.run(command).exits(0).stdout, "Every tool matches its pin.\n");
    }
    d.run(&["lock", "approve", "a"]).exits(0);
    assert_eq!((d.read("gateway.lock"), d.tools()["withheld"].take()), (lock, json!([])));

    let gateway = d.serve();
    assert_eq!(outcome(&gateway.modern().call("a__extra", json!({}))), "unknown");
    assert_eq!(each(gateway.modern().list().as_array().unwrap(), "name"), ["a__read", "a__write"]);
    offer_at_run_time(&gateway, &upstream, with_extra("Extra."));
    until("it is back", || outcome(&gateway.modern().call("a__extra", json!({}))) == "ok");
}

#[test]
fn it_can_be_approved_after_its_gateway_has_ended_but_only_as_it_was_shown() {
    let d = Deployment::new();
    let upstream = d.upstream("a", "trust = 'trusted'\nrelist = '0s'");
    let gateway = d.serve();
    offer_at_run_time(&gateway, &upstream, with_extra("One."));
    d.events("quarantined", 1);
    upstream.set_script(json!({}));
    assert_contains(&d.run(&["lock", "diff"]).stdout, "One.");
    offer_at_run_time(&gateway, &upstream, with_extra("Two."));
    d.events("quarantined", 2);
    upstream.set_script(json!({}));
    gateway.stop();
    // A later start does not list it, and must not forget it.
    d.tools();

    assert_contains(&d.run(&["lock", "approve", "a__extra"]).exits(1).stderr, "were not shown");
    assert_contains(&d.run(&["lock", "diff", "a__extra"]).exits(0).stdout, "Two.");
    d.run(&["lock", "approve", "a__extra"]).exits(0);
    assert_contains(&d.read("gateway.lock"), "\"run_time\": true");
}

#[test]
fn a_definition_that_changes_at_run_time_is_pinned_beside_the_first() {
    let d = Deployment::new();
    let upstream = d.upstream("a", "trust = 'trusted'\nrelist = '0s'");
    let mut read = tool("read", json!({ "readOnlyHint": true }));
    read["description"] = "Reads the project that is open.".into();
    let later = json!([read, tool("write", json!({}))]);
    let served = |gateway: &Gateway, words: &str| {
        until(words, || gateway.modern().list()[0]["description"] == words);
        assert_eq!(outcome(&gateway.modern().call("a__read", json!({}))), "ok");
    };
    let gateway = d.serve();
    offer_at_run_time(&gateway, &upstream, later.clone());
    d.events("quarantined", 1);
    upstream.set_script(json!({}));
    d.run(&["lock", "approve", "a__read"]).exits(0);
    served(&gateway, "Reads the project that is open.");
    gateway.stop();

    d.run(&["lock", "--check"]).exits(0);
    let gateway = d.serve();
    served(&gateway, "Does as told.");
    offer_at_run_time(&gateway, &upstream, later);
    served(&gateway, "Reads the project that is open.");

    d.write("gateway.lock", d.read("gateway.lock").replace("that is open", "or any other"));
    assert_eq!(names(&d.tools()["withheld"]), ["a__read"]);
}

#[test]
fn what_an_abandoned_upgrade_listed_is_forgotten_at_the_next_start() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.run(&["lock"]).exits(0);
    upstream.set_script(json!({ "tools": with_extra("Extra.") }));
    assert_eq!(names(&d.tools()["withheld"]), ["a__extra"]);
    upstream.set_script(json!({}));
    d.tools();
    assert_eq!(d.run(&["lock", "diff"]).exits(0).stdout, "Every tool matches its pin.\n");
}
