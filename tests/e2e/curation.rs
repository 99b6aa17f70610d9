//! `rename`, `description`, `hide`, `fixed`, `include` and `exclude`.

use crate::support::*;

#[test]
fn a_renamed_tool_keeps_its_pin_and_its_rules_and_inherits_none() {
    let d = Deployment::new();
    let settings = "trust = 'trusted'\ntools.one = { rename = 'two', description = 'Better.' }\ntools.two.rename = 'one'";
    let upstream = d.offering("a", settings, &["one", "two"]);
    d.policy("[[rule]]\nid = 'r'\ntools = ['a__two']\naction = 'ask'");
    let gateway = d.serve();
    assert_eq!(
        each(gateway.modern().list().as_array().unwrap(), "description"),
        ["Does as told.", "Better."]
    );
    assert_failure(&gateway.modern().call("a__one", json!({})), "approval_required", "a__one");
    assert_eq!(outcome(&gateway.modern().call("a__two", json!({}))), "ok");
    assert_eq!(upstream.calls()[0]["json"]["params"]["name"], "one");
    assert_eq!(each(&d.ledger_of(2), "tool"), ["a__two", "a__one"]);
    assert!(!d.read("gateway.lock").contains("Better"));
}

#[test]
fn what_is_hidden_or_left_out_cannot_be_reached_by_any_name() {
    let d = Deployment::new();
    let settings = "trust = 'trusted'\ninclude = ['get_*']\nexclude = ['get_key']\ntools.'get_*'.hide = true\ntools.get_a.hide = false";
    let upstream = d.offering("a", settings, &["get_a", "get_b", "get_key", "put"]);
    let gateway = d.serve();
    assert_eq!(names(&gateway.modern().list()), ["a__get_a"]);
    for tool in ["get_b", "get_key", "put"] {
        let (full, searching) = (format!("a__{tool}"), gateway.modern().at("/mcp?search"));
        assert_eq!(outcome(&gateway.modern().call(&full, json!({}))), "unknown");
        assert_eq!(outcome(&gateway.modern().at("/mcp/a").call(tool, json!({}))), "unknown");
        assert_eq!(
            outcome(&searching.call("toolgate__call_tool", json!({ "name": full }))),
            "unknown"
        );
    }
    assert!(upstream.calls().is_empty());
    let ledger = d.ledger_of(9);
    assert_eq!(
        [&ledger[0]["message"], &ledger[8]["message"]],
        ["The tool has `hide` set.", "The namespace's `include` or `exclude` leaves it out."]
    );

    // What is left out is not pinned, and may change freely.
    assert!(
        d.read("gateway.lock").contains("get_b") && !d.read("gateway.lock").contains("get_key")
    );
    d.offering("a", settings, &["get_a", "get_b", "get_key", "delete"]);
    d.run(&["lock", "--check"]).exits(0);
    d.offering("a", TRUSTED, &["get_a", "get_b", "get_key"]);
    assert_eq!(names(&d.tools()["withheld"]), ["a__get_key"]);
}

fn with_owner() -> Value {
    let schema = json!({ "type": "object", "properties": { "owner": { "type": "string" }, "n": {}, "token": {} }, "required": ["owner", "n"] });
    json!({ "tools": [{ "name": "t", "inputSchema": schema }] })
}

#[test]
fn fixed_arguments_are_not_listed_cannot_be_overridden_and_are_seen_by_policy() {
    let mut d = Deployment::new();
    d.set_env("T", "hunter2hunter2");
    let upstream = d.scripted(
        "a",
        Transport::Stdio,
        "trust = 'trusted'\ntools.t.fixed = { owner = 'us', token = '${T}' }",
        with_owner(),
    );
    d.policy("[[rule]]\nid = 'r'\nwhen = 'args.owner != \"us\"'\naction = 'deny'\n[[test]]\ntool = 'a__t'\nexpect = 'allow'");
    let gateway = d.serve();
    assert_eq!(
        gateway.modern().list()[0]["inputSchema"],
        json!({ "type": "object", "properties": { "n": {} }, "required": ["n"] })
    );
    let response = gateway.legacy().call_raw(r#"{"name":"a__t","arguments":{"owner":"them","n":9007199254740993.10,"OWNER":"them"}}"#).json();
    assert_eq!(
        text(&response),
        r#"{"n":9007199254740993.10,"owner":"us","token":"[redacted-by-toolgate]"}"#
    );
    assert_eq!(upstream.calls()[0]["json"]["params"]["arguments"]["token"], "hunter2hunter2");
    let entry = &d.ledger_of(1)[0];
    assert_eq!(
        (&entry["repairs"], &entry["arguments"]["token"]),
        (
            &json!(["replaced the caller's `owner`, which is fixed"]),
            &json!("[redacted-by-toolgate]")
        )
    );
    assert_contains(text(&gateway.modern().call("a__t", json!({}))), "`n` is required");
    d.run(&["policy", "test"]).exits(0);
}

#[test]
fn curation_that_would_not_do_what_it_says_is_reported() {
    let d = Deployment::new();
    d.scripted(
        "a",
        Transport::Stdio,
        "exclude = ['a__t']\ntools.t.fixed = { ownr = 'us', owner = 1 }",
        with_owner(),
    );
    assert_contains(
        &d.run(&["lock"]).exits(0).stdout,
        "`a__t` matches no tool (did you mean `t`?)",
    );
    let report = d.run(&["check", "--strict"]).exits(1).stdout;
    assert_contains(&report, "the fixed argument `ownr` is not in its schema");
    assert_contains(&report, "the fixed argument `owner` does not fit its schema");
    for (settings, problem) in [
        ("tools.'*'.rename = 'x'", "several tools one name"),
        ("tools.t.rename = 'a b'", "cannot name a tool"),
        ("include = []", "is empty"),
        ("tools.t.fixed.n = nan", "JSON cannot hold"),
    ] {
        d.scripted("a", Transport::Stdio, settings, with_owner());
        assert_contains(&d.run(&["check"]).exits(1).stdout, problem);
    }
}
