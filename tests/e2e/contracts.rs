//! Agent contracts as files, and as endpoints for an outside client.

use crate::resources::shelf;
use crate::support::*;

#[test]
fn an_endpoint_serves_only_the_contracts_tools_and_only_as_policy_allows() {
    let d = Deployment::new();
    let a = d.offering(
        "a",
        &format!("{TRUSTED}\ntools.denied.rename = 'other'"),
        &["one", "two", "denied"],
    );
    let b = d.scripted("b", Transport::Stdio, TRUSTED, shelf("b", &["x://page"]));
    d.policy("[[rule]]\nid = 'r'\naction = 'deny'\ntools = ['a__denied']");
    d.agent(
        "narrow",
        "version: 1.10\ninstructions: Be brief.\ntools: [a__one, {id: a__denied}, 'b__re*']",
    );
    let gateway = d.serve();
    for path in ["/agents/narrow/mcp", "/mcp/agents/narrow"] {
        let modern = gateway.modern().at(path);
        assert_eq!(
            modern.request("server/discover", json!({}))["result"]["instructions"],
            "Be brief."
        );
        for client in [modern.clone(), modern.initialized("2025-11-25")] {
            assert_eq!(names(&client.list()), ["a__one", "b__read"]);
            assert_eq!(
                ["a__one", "a__two", "a__other"].map(|tool| outcome(&client.call(tool, json!({})))),
                ["ok", "unknown", "unknown"]
            );
            assert_eq!(
                client.request("resources/list", json!({}))["result"]["resources"],
                json!([])
            );
            assert!(client.read("x://page")["error"].is_object());
        }
    }
    let searching = gateway.modern().at("/agents/narrow/mcp?search");
    assert_eq!(
        outcome(&searching.call("toolgate__call_tool", json!({ "name": "a__two" }))),
        "unknown"
    );
    assert_eq!((a.calls().len(), b.received("resources/read").len()), (4, 0));
    let first = &d.ledger_of(17)[0];
    assert_eq!([&first["agent"], &first["agent_version"]], ["narrow", "1.10"]);
    assert_eq!(
        gateway
            .modern()
            .at("/agents/nobody/mcp")
            .send("tools/list", json!({}), &[])
            .response()
            .status,
        404
    );

    let large = saying(&"word ".repeat(120_000));
    let artifact = json!({ "id": artifact_id(&gateway.modern().call("a__two", large)) });
    assert_eq!(
        [gateway.modern(), searching]
            .map(|client| outcome(&client.call(READ_ARTIFACT, artifact.clone()))),
        ["ok", "args_invalid"]
    );

    let mut piped = d.stdio_with(&["--agent", "narrow"]);
    piped.initialize("2025-11-25");
    assert_eq!(
        names(&piped.request("tools/list", json!({}))["result"]["tools"]),
        ["a__one", "b__read"]
    );
    d.agent("narrow", "tools: []");
    until("the narrower contract holds", || outcome(&piped.call("a__one", json!({}))) == "unknown");
}

#[test]
fn steps_and_time_are_limited_for_each_run() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.agent("few", "tools: a__*\nplan: {max_steps: 2}");
    d.agent("quick", "tools: a__*\nplan: {max_steps: 1000, timeout_ms: 300}");
    let gateway = d.serve();
    let call = |agent, run| {
        outcome(
            &gateway
                .modern()
                .at(&format!("/agents/{agent}/mcp"))
                .in_run(run)
                .call("a__read", json!({})),
        )
    };
    assert_eq!(
        ["1", "1", "1", "2"].map(|run| call("few", run)),
        ["ok", "ok", "budget_exhausted", "ok"]
    );
    assert_eq!(call("quick", "1"), "ok");
    until("its time is up", || call("quick", "1") == "budget_exhausted");
    assert_contains(
        d.ledger().iter().filter_map(|call| call["message"].as_str()).next_back().unwrap(),
        "Limit agent__",
    );
}

#[test]
fn a_confined_principal_has_only_its_agents() {
    let d = Deployment::new();
    d.configure("[principals.ann]\nkey = 'ann-key'\nagents = ['own']");
    let upstream = d.upstream("a", TRUSTED);
    ["own", "other"].into_iter().for_each(|name| d.agent(name, "tools: a__*"));
    d.write("script.yaml", "turns: [{say: Done.}]");
    let gateway = d.serve();
    let status = |path| {
        gateway
            .modern()
            .with_key("ann-key")
            .at(path)
            .start_call("a__read", json!({}))
            .response()
            .status
    };
    assert_eq!(
        ["/agents/own/mcp", "/agents/other/mcp", "/mcp", "/mcp/a"].map(status),
        [200, 403, 403, 403]
    );
    assert_contains(&d.run(&["call", "a__read", "--principal", "ann"]).exits(2).stderr, "confined");
    assert_contains(
        &d.run(&["run", "--agent", "other", "--principal", "ann", "--script", "script.yaml"])
            .exits(1)
            .stderr,
        "no agent `other`",
    );
    assert_eq!(upstream.calls().len(), 1);
}

#[test]
fn a_plan_retries_and_then_switches_but_repeats_no_write() {
    let d = Deployment::new();
    let mut failing = d.scripted(
        "a",
        Transport::Http,
        &format!("{TRUSTED}\nretries = 0"),
        json!({ "fault": { "hang_up": true } }),
    );
    let spare = d.upstream("b", TRUSTED);
    let plan = "fallback: {strategy: retry_then_switch, max_retries: 2, switch_to: b__read}";
    d.agent("x", &format!("tools: ['a__*', b__read]\nplan:\n  {plan}"));
    let gateway = d.serve();
    let client = gateway.modern().at("/agents/x/mcp");
    assert_contains(
        &client.call("a__read", json!({ "n": 1 })).to_string(),
        "b__read answered in its place",
    );
    assert_eq!(
        (failing.calls().len(), &spare.calls()[0]["json"]["params"]["arguments"]),
        (3, &json!({ "n": 1 }))
    );
    assert_eq!(outcome(&client.call("a__write", json!({}))), "outcome_uncertain");
    failing.stop();
    assert_ne!(
        outcome(&client.call("a__write", json!({ "n": 2 }))),
        "ok",
        "a read is no stand-in for it"
    );
    assert_eq!((failing.calls().len(), spare.calls().len()), (4, 1));
}

#[test]
fn a_plan_waits_for_a_fallback_whose_server_has_never_been_listed() {
    let d = Deployment::new();
    let settings = format!("{TRUSTED}\nretries = 0");
    let failing =
        d.scripted("a", Transport::Http, &settings, json!({ "fault": { "hang_up": true } }));
    let spare = d.scripted("b", Transport::Stdio, TRUSTED, json!({ "start_when": "go" }));
    let plan = "fallback: {strategy: retry_then_switch, switch_to: [b__write, b__read]}";
    d.agent("x", &format!("tools: [a__read, 'b__*']\nplan:\n  {plan}"));
    let gateway = d.serve();
    let call = gateway.modern().at("/agents/x/mcp").start_call("a__read", json!({}));
    failing.wait_for_calls(1);
    assert_eq!(gateway.readiness()["namespaces"][1]["state"], "starting");
    assert_eq!(d.ledger(), Vec::<Value>::new(), "the call has not ended");
    spare.release("go");
    assert_contains(&call.response().json().to_string(), "b__read answered in its place");
    // The write was found to be one only now, and is still not made for a read.
    let sent = spare.calls();
    assert_eq!(sent.len(), 1);
    assert_eq!(sent[0]["json"]["params"]["name"], "read");
}

#[test]
fn check_names_each_mistake_in_a_contract_with_its_line() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.run(&["lock"]).exits(0);
    let untidy = "\u{feff}---\r\nname: x \r\ndescription:\r\ntools:\r\n- a__read \r\n\
                  plan:\r\n  strategy: Parallel\r\n";
    d.write("agents/x.Agent.YML", untidy);
    d.run(&["check", "--strict"]).exits(0);
    std::fs::remove_file(d.path("agents/x.Agent.YML")).unwrap();
    for (yaml, line, words) in [
        ("tools: []\nplan:\n  max_step: 3", 3, "did you mean `max_steps`"),
        ("description: é\ntools: [a__raed]", 2, "did you mean `a__read`"),
        ("name: y\ntools: []", 1, "is not the file's"),
        ("description: Has none.", 1, "this file has no `tools`"),
        ("tools: []\ntools: ['*']", 2, "given twice"),
        ("tools:\n  - *", 2, "not valid YAML"),
        ("name:\u{a0}x", 1, "U+00A0"),
        ("tools: []\nmax_steps: 3", 2, "indent it under `plan:`"),
        ("tools: []\nplan: {max_steps: 0}", 2, "out of range"),
        (
            "tools: [a__read]\nplan:\n  fallback: {switch_to: a__write}",
            3,
            "not among this agent's `tools`",
        ),
        ("tools: []\ninput_schema: {type: thing}", 2, "`input_schema` cannot be used"),
        ("tools: []\nobservability: {trace_level: off}", 2, "`full`, `minimal` or `none`"),
        (&format!("tools: {}", "[".repeat(5000)), 1, "not valid YAML"),
    ] {
        d.agent("x", yaml);
        let problem = &d.run(&["check", "--strict", "--json"]).exits(1).json()["problems"][0];
        assert_contains(&problem.to_string(), words);
        assert_eq!(problem["line"], line, "{problem}");
    }
}
