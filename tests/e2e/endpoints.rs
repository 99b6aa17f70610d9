//! One namespace alone, at `/mcp/NAME` or with `--namespace`.

use crate::support::*;

#[test]
fn a_namespace_is_served_alone_without_its_prefix_on_the_same_path() {
    let d = Deployment::new();
    let long = "x".repeat(47);
    let upstream = d.offering("a", TRUSTED, &["one", "denied", &long, "toolgate__call_tool"]);
    let other = d.offering("b", "trust = 'trusted'\nprefix = ''", &["two"]);
    d.policy("[[rule]]\nid = 'r'\ntools = ['a__denied']\naction = 'deny'");
    let gateway = d.serve();
    for client in
        [gateway.modern().at("/mcp/a"), gateway.modern().at("/mcp/a/").initialized("2025-06-18")]
    {
        assert_eq!(names(&client.list()), ["one", &long]);
        let outcomes = ["one", &long, "denied", "a__one", "two"]
            .map(|tool| outcome(&client.call(tool, json!({}))));
        assert_eq!(outcomes, ["ok", "ok", "unknown", "unknown", "unknown"]);
    }
    assert_eq!(outcome(&gateway.modern().at("/mcp/b").call("a__one", json!({}))), "unknown");
    assert_eq!((upstream.calls().len(), other.calls().len()), (4, 0));
    let entry = &d.ledger_of(11)[0];
    assert_eq!([&entry["tool"], &entry["called_as"]], ["a__one", "one"]);
    assert_eq!(gateway.modern().at("/mcp/c").start_call("one", json!({})).response().status, 404);
}

#[test]
fn a_namespaces_endpoint_needs_the_same_key() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    for path in ["/mcp/a", "/mcp/none"] {
        assert_eq!(gateway.modern().at(path).start_call("read", json!({})).response().status, 401);
    }
    assert_eq!(
        outcome(&gateway.modern().at("/mcp/a").with_key("ann-key").call("read", json!({}))),
        "ok"
    );
}

#[test]
fn stdio_and_the_commands_start_only_that_namespace() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let other = d.upstream("b", TRUSTED);
    let mut client = d.stdio_with(&["--namespace", "a"]);
    client.initialize("2025-11-25");
    assert_eq!(
        names(&client.request("tools/list", json!({}))["result"]["tools"]),
        ["read", "write"]
    );
    d.run(&["call", "read", "--namespace", "a"]).exits(0);
    assert_eq!(names(&d.run(&["tools", "--json", "--namespace", "a"]).json()["namespaces"]), ["a"]);
    assert!(other.starts().is_empty());
    assert_contains(&d.run(&["stdio", "--namespace", "c"]).exits(2).stderr, "no namespaces/c.toml");
}
