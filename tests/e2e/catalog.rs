//! Names, and the one list that clients get.

use crate::support::peers::Node;
use crate::support::*;

fn offering<'a>(
    d: &'a Deployment,
    namespace: &str,
    settings: &str,
    tools: &[&str],
) -> Upstream<'a> {
    let tools: Vec<_> = tools.iter().map(|name| tool(name, json!({}))).collect();
    d.scripted(
        namespace,
        Transport::Stdio,
        &format!("{TRUSTED}\n{settings}"),
        json!({ "tools": tools }),
    )
}

#[test]
fn pages_upstream_become_one_ordered_list() {
    let d = Deployment::new();
    let tools: Vec<_> = (0..120).rev().map(|n| tool(&format!("t{n:03}"), json!({}))).collect();
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({ "tools": tools, "page": 50 }));
    let gateway = d.serve();
    let result =
        gateway.legacy().send("tools/list", json!({}), &[]).response().json()["result"].take();
    assert_eq!(
        names(&result["tools"]),
        (0..120).map(|n| format!("a__t{n:03}")).collect::<Vec<_>>()
    );
    assert_eq!(result.get("nextCursor"), None);
    assert_eq!(upstream.received("tools/list").len(), 3);
}

#[test]
fn a_list_that_never_ends_costs_only_its_own_namespace() {
    let d = Deployment::new();
    d.scripted("loop", Transport::Stdio, TRUSTED, json!({ "endless": true }));
    d.upstream("ok", TRUSTED);
    let tools = d.tools();
    assert_eq!(names(&tools["tools"]), ["ok__read", "ok__write"]);
    assert_contains(&tools["namespaces"][0].to_string(), "goes past the limit");
}

#[test]
fn calls_are_routed_by_table_and_not_by_splitting_names() {
    let d = Deployment::new();
    let my = offering(&d, "my", "", &["search", "db__get__row"]);
    let my_db = offering(&d, "my_db", "", &["search", "get__row"]);
    let gateway = d.serve();
    for name in ["my__search", "my_db__get__row", "my_db__search", "my__db__get__row"] {
        assert_eq!(text(&gateway.modern().call(name, json!({}))), "{}");
    }
    let called = |upstream: &Upstream<'_>| -> Vec<_> {
        upstream.calls().iter().map(|call| call["json"]["params"]["name"].clone()).collect()
    };
    assert_eq!(called(&my), ["search", "db__get__row"]);
    assert_eq!(called(&my_db), ["get__row", "search"]);
}

#[test]
fn awkward_names_become_safe_distinct_and_stable() {
    let d = Deployment::new();
    let long = "x".repeat(70);
    let originals = ["a:b", "a.b", "a_b", "größe", &long, &format!("{long}y")];
    let upstream = offering(&d, "n", "", &originals);
    let listed = names(&d.tools()["tools"]);
    assert_eq!(listed.len(), originals.len());
    // A released name never changes: clients keep their permissions under it.
    assert!(
        listed.contains(&json!("n__a_b")) && listed.contains(&json!("n__a_b_6783a31e")),
        "{listed:?}"
    );

    offering(&d, "m", "", &["a:b"]);
    let gateway = d.serve();
    assert_eq!(names(&gateway.modern().list())[1..], listed);
    for name in listed.iter().map(|name| name.as_str().unwrap()) {
        assert!(
            name.len() <= 48 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        );
        gateway.modern().call(name, json!({}));
    }
    let reached: Vec<_> =
        upstream.calls().iter().map(|call| call["json"]["params"]["name"].clone()).collect();
    let recorded = each(&d.ledger_of(originals.len()), "tool");
    for original in originals {
        assert!(
            reached.contains(&json!(original))
                && recorded.contains(&json!(format!("n__{original}")))
        );
    }
}

#[test]
fn the_ledger_names_a_tool_by_its_namespace_whatever_its_prefix() {
    let d = Deployment::new();
    offering(&d, "bare", "prefix = ''", &["search"]);
    offering(&d, "github", "prefix = 'gh'", &["search"]);
    assert_eq!(names(&d.tools()["tools"]), ["gh__search", "search"]);
    d.call("search", json!({}));
    d.call("gh__search", json!({}));
    d.run(&["call", "github__search"]).exits(1);
    let ledger = d.ledger();
    assert_eq!(each(&ledger[..2], "tool"), ["bare__search", "github__search"]);
    assert_eq!(each(&ledger[..2], "called_as"), ["search", "gh__search"]);
    assert_eq!(ledger[2]["code"], "unknown_tool");
}

#[test]
fn no_namespace_can_take_a_name_that_is_not_its_own() {
    let d = Deployment::new();
    let greedy = offering(
        &d,
        "a",
        "prefix = ''",
        &["files__read", "files__new", "toolgate__x", "both", "mine"],
    );
    offering(&d, "b", "prefix = ''", &["both"]);
    let files = offering(&d, "files", "", &["read"]);
    let tools = d.tools();
    assert_eq!(names(&tools["tools"]), ["files__read", "mine"]);
    assert_eq!(
        names(&tools["withheld"]),
        ["both", "both", "files__new", "files__read", "toolgate__x"]
    );

    let gateway = d.serve();
    gateway.modern().call("files__read", json!({}));
    for name in ["both", "files__new", "toolgate__x"] {
        assert_eq!(gateway.modern().call(name, json!({}))["error"]["code"], -32602);
    }
    assert_eq!((files.calls().len(), greedy.calls().len()), (1, 0));
}

#[test]
fn every_tool_list_in_the_corpus_is_served_whole() {
    let d = Deployment::new();
    let Some(expected) = d.corpus() else { return };
    let gateway = d.serve();
    for listed in [gateway.modern().list(), gateway.legacy().list()] {
        assert_eq!(names(&listed), each(&expected, "name"));
        listed
            .as_array()
            .unwrap()
            .iter()
            .zip(&expected)
            .for_each(|(got, wanted)| assert_eq!(&unwidened(got.clone()), wanted));
    }
    let Some(node) = Node::find() else { return };
    for client in ["v1", "modern"] {
        let seen = node.drive(client, &d, Some(gateway.url()), json!([]));
        assert_eq!(names(&seen["tools"]), each(&expected, "name"));
    }
}

/// The tool with its upstream's own output schema, which is listed beside the gateway's overflow
/// form.
fn unwidened(mut tool: Value) -> Value {
    if let Some(Value::Object(root)) = tool.get_mut("outputSchema") {
        let own = root.remove("anyOf").unwrap()[0].take();
        root.extend(own.as_object().unwrap().clone());
    }
    tool
}
