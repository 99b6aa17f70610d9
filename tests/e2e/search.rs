//! Search mode.

use crate::support::*;

const SEARCH: &str = "toolgate__search_tools";
const DESCRIBE: &str = "toolgate__describe_tool";
const CALL: &str = "toolgate__call_tool";

fn found(client: &Client, query: &str) -> Vec<Value> {
    names(
        &serde_json::from_str::<Value>(text(&client.call(SEARCH, json!({ "query": query }))))
            .unwrap()["tools"],
    )
}

#[test]
fn it_is_set_for_the_gateway_or_for_one_endpoint() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    assert_eq!(outcome(&gateway.modern().call(CALL, json!({ "name": "a__read" }))), "unknown");
    assert_eq!(
        names(&gateway.modern().at("/mcp?search").initialized("2025-03-26").list()),
        [CALL, DESCRIBE, SEARCH]
    );
    let alone = gateway.modern().at("/mcp/a?search=true");
    assert_eq!(found(&alone, "reading"), ["read"]);
    assert_eq!(outcome(&alone.call(CALL, json!({ "name": "read" }))), "ok");
    assert_eq!(
        gateway.modern().at("/mcp?search=maybe").start_call(CALL, json!({})).response().status,
        400
    );

    d.configure("search = true");
    until("the setting applies", || names(&gateway.modern().list()) == [CALL, DESCRIBE, SEARCH]);
    assert_eq!(names(&gateway.modern().at("/mcp?search=false").list()), ["a__read", "a__write"]);
    assert_contains(text(&d.call(SEARCH, json!({ "query": "write" }))), "a__write");
}

#[test]
fn a_caller_finds_and_reads_only_what_it_may_use() {
    let d = Deployment::new();
    d.configure(&format!("search = true\n{ANN_AND_BOB}"));
    let mut by_parameter = tool("lookup", json!({}));
    by_parameter["inputSchema"]["properties"] = json!({ "invoiceNumber": {} });
    d.scripted("a", Transport::Stdio, TRUSTED, json!({ "tools": [by_parameter, tool("list_invoices", json!({})), tool("other", json!({}))] }));
    d.offering("payroll", TRUSTED, &["pay_invoice"]);
    d.policy("[[rule]]\nid = 'r'\ntools = ['payroll__*']\nprincipals = ['bob']\naction = 'deny'");
    let gateway = d.serve();
    let [ann, bob] = ["ann-key", "bob-key"].map(|key| gateway.modern().with_key(key));
    assert_eq!(found(&ann, "pay an invoice")[0], "payroll__pay_invoice");
    assert_eq!(found(&bob, "pay an invoice"), ["a__list_invoices", "a__lookup"]);
    assert!(
        ann.list().to_string().contains("payroll") && !bob.list().to_string().contains("payroll")
    );

    let describe = |client: &Client, name: &str| {
        text(&client.call(DESCRIBE, json!({ "name": name }))).split_once(' ').unwrap().1.to_owned()
    };
    assert_eq!(describe(&bob, "payroll__pay_invoice"), describe(&bob, "payroll__nothing"));
    let definition: Value =
        serde_json::from_str(text(&bob.call(DESCRIBE, json!({ "name": "a__lookup" })))).unwrap();
    assert_eq!(definition["inputSchema"], by_parameter["inputSchema"]);
    assert_eq!(outcome(&bob.call(CALL, json!({ "name": "payroll__pay_invoice" }))), "unknown");

    d.run(&["suspend", "tool", "a__lookup"]).exits(0);
    assert_eq!(found(&bob, "invoice"), ["a__list_invoices"]);
}

#[test]
fn the_inner_call_is_validated_judged_limited_and_recorded_as_itself() {
    let d = Deployment::new();
    d.configure("search = true");
    let upstream = d.upstream("a", "trust = 'reviewed'");
    d.policy("[[rule]]\nid = 'r'\nwhen = 'has(args.bad)'\naction = 'deny'\n[[limit]]\nid = 'l'\ntools = ['a__read']\nrate = '1/h'");
    let gateway = d.serve();
    let call = |name: &str, arguments: Value| {
        gateway.modern().call(CALL, json!({ "name": name, "arguments": arguments }))
    };
    assert_failure(&call("a__read", json!([1])), "args_invalid", "a__read");
    assert_failure(&call("a__read", json!({ "bad": 1 })), "policy_denied", "a__read");
    assert_failure(&call("a__write", json!({})), "approval_required", "a__write");
    let exact = gateway.legacy().call_raw(r#"{"name":"toolgate__call_tool","arguments":{"name":"a__read","arguments":{"z":9007199254740993,"a":1}}}"#);
    assert_eq!(text(&exact.json()), r#"{"z":9007199254740993,"a":1}"#);
    assert_failure(&gateway.modern().call("a__read", json!({})), "rate_limited", "a__read");
    assert_eq!(outcome(&call(CALL, json!({ "name": "a__read" }))), "unknown");
    for arguments in
        [r#"{"name":"a__read","name":"a__write"}"#, r#"{"name":"a__read","path":"x"}"#, "{}"]
    {
        let response =
            gateway.legacy().call_raw(&format!(r#"{{"name":"{CALL}","arguments":{arguments}}}"#));
        assert_failure(&response.json(), "args_invalid", CALL);
    }
    assert_failure(
        &gateway.modern().call(SEARCH, json!({ "query": "x", "limit": 0 })),
        "args_invalid",
        SEARCH,
    );
    assert_eq!(upstream.calls().len(), 1);
    let entry = &d.ledger_of(10)[3];
    assert_eq!(
        [&entry["tool"], &entry["via"], &entry["arguments"]["a"]],
        [&json!("a__read"), &json!(CALL), &json!(1)]
    );
}

/// The figures of docs/tools.md, which must be the ones measured here.
#[test]
fn recall_and_savings_on_the_corpus_are_as_the_manual_says() {
    let d = Deployment::new();
    let Some(tools) = d.corpus() else { return };
    let [all, searching] = [&[][..], &["--search"]]
        .map(|option| d.run(&[&["tools", "--json"], option].concat()).json());
    let of_namespaces: u64 = each(all["namespaces"].as_array().unwrap(), "tokens")
        .iter()
        .map(|n| n.as_u64().unwrap())
        .sum();
    assert!(all["tokens"].as_u64().unwrap().abs_diff(of_namespaces) < 2 * tools.len() as u64);

    let gateway = d.serve();
    let (mut queries, mut first, mut among_five) = (0, 0, 0);
    for (query, wanted) in
        include_str!("data/search_queries.txt").lines().filter_map(|line| line.split_once(" -> "))
    {
        let wanted: Vec<_> = wanted.split(' ').map(Value::from).collect();
        assert!(
            wanted.iter().all(|name| tools.iter().any(|tool| tool["name"] == *name)),
            "{query}"
        );
        let place = found(&gateway.modern().at("/mcp?search"), query)
            .iter()
            .position(|name| wanted.contains(name));
        (queries, first, among_five) = (
            queries + 1,
            first + usize::from(place == Some(0)),
            among_five + usize::from(place.is_some()),
        );
    }
    let figures = format!(
        "| Tokens to list {} tools | {} |\n| Tokens to list the search tools | {} |\n| A fitting tool is among the first five | {among_five} of {queries} |\n| A fitting tool is first | {first} of {queries} |",
        tools.len(),
        all["tokens"],
        searching["tokens"]
    );
    let manual = std::fs::read_to_string(project_root().join("docs/tools.md")).unwrap();
    assert!(manual.contains(&figures), "measured:\n{figures}");
}
