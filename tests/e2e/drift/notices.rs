//! What a client is told of withheld tools and dead servers.

use crate::support::*;

fn notice<'a>(tools: &'a Value, name: &str) -> Option<&'a str> {
    tools.as_array().unwrap().iter().find(|tool| tool["name"] == name)?["description"].as_str()
}

/// `write` has changed, and there is a new tool. All that is not pinned says NOVEL.
fn upgraded() -> Value {
    let mut write = tool("write", json!({}));
    write["description"] = "NOVEL".into();
    write["NOVEL_member"] = true.into();
    let read = tool("read", json!({ "readOnlyHint": true }));
    json!({ "tools": [read, write, tool("NOVEL_tool", json!({}))] })
}

#[test]
fn the_first_list_at_a_namespaces_own_endpoint_says_what_is_withheld_and_what_to_run() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.namespace("b", "mcp.command = ['./absent']");
    d.run(&["lock"]).exits(1);
    let mut client = d.stdio_with(&["--namespace", "a"]);
    assert_eq!(client.initialize("2024-11-05")["result"].get("instructions"), None);
    let tools = client.request("tools/list", json!({}))["result"]["tools"].take();
    assert_eq!(each(tools.as_array().unwrap(), "name"), ["read", "write"]);

    upstream.set_script(upgraded());
    let mut client = d.stdio_with(&["--namespace", "a"]);
    client.initialize("2024-11-05");
    let tools = client.request("tools/list", json!({}))["result"]["tools"].take();
    let told = notice(&tools, WITHHELD).unwrap();
    assert_contains(told, "Changed since the last review: write. Not reviewed yet: 1 definition.");
    let file = d.path("gateway.toml");
    assert_contains(told, &format!("`toolgate lock diff -c '{}'`", file.display()));
    assert!(!tools.to_string().contains("NOVEL") && notice(&tools, DOWN).is_none());
    assert_eq!(client.initialize("2024-11-05")["result"]["instructions"], told);
    assert_eq!(text(&client.call(WITHHELD, json!({}))), told);
    assert_contains(text(&client.call("write", json!({}))), "`toolgate lock diff`");

    d.run(&["lock", "approve", "a"]).exits(0);
    assert_eq!(client.next()["method"], "notifications/tools/list_changed");
    let tools = client.request("tools/list", json!({}))["result"]["tools"].take();
    assert_eq!(notice(&tools, WITHHELD), None);
    assert_contains(text(&client.call(WITHHELD, json!({}))), "Nothing is withheld or down now");
}

#[test]
fn a_server_that_has_never_started_leaves_a_notice_in_place_of_an_empty_list() {
    let d = Deployment::new();
    d.namespace("a", "mcp.command = ['sh', '-c', 'echo NOVEL cause >&2; exit 3']");
    let mut client = d.stdio_with(&["--namespace", "a"]);
    client.initialize("2024-11-05");
    let tools = client.request("tools/list", json!({}))["result"]["tools"].take();
    assert_eq!(each(tools.as_array().unwrap(), "name"), [DOWN]);
    assert_contains(notice(&tools, DOWN).unwrap(), "cannot start or reach a,");
    assert_contains(notice(&tools, DOWN).unwrap(), "`toolgate status -c ");
    assert!(!tools.to_string().contains("NOVEL"));
    assert_contains(text(&client.call(DOWN, json!({}))), "NOVEL cause");
}

#[test]
fn a_dead_servers_pinned_tools_stay_listed_and_its_notice_goes_when_it_is_back() {
    let d = Deployment::new();
    let mut upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    d.run(&["lock"]).exits(0);
    upstream.stop();
    let mut client = d.stdio_with(&["--namespace", "a"]);
    client.initialize("2025-11-25");
    let tools = client.request("tools/list", json!({}))["result"]["tools"].take();
    assert_eq!(each(tools.as_array().unwrap(), "name"), ["read", "write", DOWN]);
    assert_contains(text(&client.call("read", json!({}))), "`toolgate status`");

    upstream.start();
    until("the notice goes", || {
        assert_eq!(client.next()["method"], "notifications/tools/list_changed");
        notice(&client.request("tools/list", json!({}))["result"]["tools"], DOWN).is_none()
    });
}

#[test]
fn a_principal_hears_only_of_what_it_could_use_and_on_a_network_of_no_cause_or_path() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let upstream = d.upstream("a", TRUSTED);
    d.run(&["lock"]).exits(0);
    upstream.set_script(upgraded());
    d.namespace("dead", "trust = 'trusted'\nmcp.command = ['sh', '-c', 'echo NOVEL >&2; exit 3']");
    d.namespace("off", "trust = 'blocked'\nmcp.command = ['./absent']");
    d.policy(
        "[[rule]]\nid = 'not-bob'\nprincipals = ['bob']\naction = 'deny'\n\
         tools = ['a__write', 'a__NOVEL*', 'dead__*']",
    );
    let gateway = d.serve();
    let [ann, bob] = ["ann-key", "bob-key"].map(|key| gateway.modern().with_key(key));
    let tools = eventually("ann is told", || {
        Some(ann.list()).filter(|tools| notice(tools, WITHHELD).and(notice(tools, DOWN)).is_some())
    });
    assert_contains(notice(&tools, WITHHELD).unwrap(), "a__write");
    assert_contains(notice(&tools, DOWN).unwrap(), "reach dead, whose");
    let all = format!("{tools} {}", ann.call(DOWN, json!({})));
    assert_contains(&all, "run by the gateway's operator");
    assert!(!all.contains("NOVEL") && !all.contains(d.root().to_str().unwrap()), "{all}");

    assert_eq!(each(bob.list().as_array().unwrap(), "name"), ["a__read"]);
    assert_eq!(bob.request("server/discover", json!({}))["result"].get("instructions"), None);
    assert_contains(text(&bob.call(WITHHELD, json!({}))), "Nothing is withheld or down now");
}

#[test]
fn a_hidden_tool_or_one_that_its_server_has_dropped_is_no_news() {
    let d = Deployment::new();
    let upstream = d.upstream("a", "trust = 'trusted'\ntools.write.hide = true");
    d.run(&["lock"]).exits(0);
    upstream.set_script(json!({ "tools": [upgraded()["tools"][1]] }));
    let gateway = d.serve();
    assert_contains(text(&gateway.modern().call("a__read", json!({}))), "no longer offers it");
    assert_eq!(gateway.modern().list(), json!([]));
}
