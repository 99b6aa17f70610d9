//! Switching to another tool.

use crate::support::*;

fn failing(fault: Value) -> Value {
    json!({ "fault": fault })
}

#[test]
fn a_read_is_retried_then_switched_and_everyone_learns_who_answered() {
    let d = Deployment::new();
    let settings = "trust = 'trusted'\ntools.read = { fallback = ['b__read'], fixed = { token = 'only-for-a' } }";
    let primary = d.scripted("a", Transport::Http, settings, failing(json!({ "status": 500 })));
    d.upstream("b", "trust = 'trusted'\nprefix = 'spare'\ntools.read.hide = true");
    let gateway = d.serve();
    let response = gateway
        .legacy()
        .call_raw(r#"{"name":"a__read","arguments":{"n":9007199254740993}}"#)
        .json();
    assert_eq!(text(&response), r#"{"n":9007199254740993}"#);
    assert_eq!(response["result"]["_meta"]["toolgate/answered-by"], "b__read");
    assert_contains(response["result"]["content"][1]["text"].as_str().unwrap(), "b__read answered");
    assert_eq!(primary.calls().len(), 3);

    let [first, second] = <[Value; 2]>::try_from(d.ledger_of(2)).unwrap();
    assert_eq!(
        [&first["state"], &first["answered_by"], &second["tool"]],
        ["succeeded", "b__read", "b__read"]
    );
    assert_eq!(
        each(first["attempts"].as_array().unwrap(), "outcome"),
        ["unknown", "unknown", "unknown", "answered"]
    );
    assert_eq!(
        [&first["attempts"][3]["call"], &second["fallback_for"], &second["run"]],
        [&second["id"], &first["id"], &first["run"]]
    );
    assert_eq!(outcome(&gateway.modern().call("b__read", json!({}))), "unknown");
    assert_eq!(outcome(&d.call("a__read", json!({}))), "ok");
}

#[test]
fn a_write_whose_retry_is_turned_away_may_still_have_run_the_first_time() {
    let d = Deployment::new();
    let settings = "trust = 'trusted'\ntools.write = { idempotent = true, fallback = 'b__write' }";
    let once = failing(json!({ "first": 1, "error": "half done" }));
    let primary = d.scripted("a", Transport::Http, settings, once);
    let spare = d.upstream("b", TRUSTED);
    let response = d.call("a__write", json!({ "status": 403 }));
    assert_eq!(outcome(&response), "outcome_uncertain");
    assert_contains(text(&response), "half done");
    assert_eq!([primary.calls().len(), spare.calls().len()], [2, 0]);
}

#[test]
fn a_write_switches_only_if_it_provably_did_not_run() {
    for (settings, fault, expected, switches) in [
        ("", json!({ "status": 429 }), "ok", 1),
        ("", json!({ "status": 500 }), "outcome_uncertain", 0),
        ("tools.write.idempotent = true", json!({ "status": 500 }), "outcome_uncertain", 0),
        ("", json!({ "error": "half done" }), "tool_error", 0),
        ("", json!({ "is_error": "No: never" }), "No", 0),
    ] {
        let d = Deployment::new();
        let _a = d.scripted(
            "a",
            Transport::Http,
            &format!("{TRUSTED}\nretries = 1\ntools.write.fallback = 'b__write'\n{settings}"),
            failing(fault),
        );
        let spare = d.upstream("b", TRUSTED);
        assert_eq!(
            (outcome(&d.call("a__write", json!({}))), spare.calls().len()),
            (expected.into(), switches)
        );
    }
}

#[test]
fn a_fallback_is_validated_authorized_and_limited_as_itself_and_the_error_has_the_whole_chain() {
    let d = Deployment::new();
    let list = "['b__strict', 'b__denied', 'b__secret', 'b__asks', \
        { tool = 'b__once', args = { q = 'query', deep = '/o/0' }, fixed = { n = 1 } }, \
        'c__read']";
    let _a = d.scripted(
        "a",
        Transport::Http,
        &format!("{TRUSTED}\nretries = 0\ntools.read.fallback = {list}"),
        failing(json!({ "status": 502, "body": "a's own words" })),
    );
    let mut tools = ["strict", "denied", "secret", "asks", "once"]
        .map(|name| tool(name, json!({ "readOnlyHint": true })));
    tools[0]["inputSchema"]["required"] = json!(["other"]);
    let spare = d.scripted("b", Transport::Stdio, TRUSTED, json!({ "tools": tools }));
    d.scripted(
        "c",
        Transport::Stdio,
        "trust = 'trusted'\ntimeout = '1s'",
        failing(json!({ "wait": "never" })),
    );
    let rule = |tool: &str, rest: &str| {
        format!("[[rule]]\nid = '{tool}'\ntools = ['b__{tool}']\n{rest}\n")
    };
    let rules = [
        rule("denied", "when = 'has(args.query)'\naction = 'deny'"),
        rule("secret", "action = 'deny'"),
        rule("asks", "action = 'ask'"),
    ];
    d.policy(&(rules.concat() + "[[limit]]\nid = 'l'\ntools = ['b__once']\nrate = '1/h'"));
    let (gateway, arguments) = (d.serve(), json!({ "query": "x", "o": [true], "unmapped": 1 }));
    assert_eq!(
        text(&gateway.modern().call("a__read", arguments.clone())),
        r#"{"deep":true,"q":"x","n":1}"#
    );

    let response = gateway.modern().call("a__read", arguments);
    assert_failure(&response, "approval_required", "a__read");
    for part in [
        "a's own words",
        "(2) b__strict, args_invalid",
        "(3) b__denied, policy_denied",
        "(4) A fallback is not available",
        "(5) b__asks, approval_required",
        "(6) b__once, rate_limited",
        "(7) c__read, tool_timeout",
    ] {
        assert_contains(text(&response), part);
    }
    assert!(!text(&response).contains("secret"));
    assert_eq!(spare.calls().len(), 1);
}

#[test]
fn a_fallbacks_own_fallbacks_follow_and_a_cycle_ends() {
    let d = Deployment::new();
    let upstreams = [("a", "b"), ("b", "c"), ("c", "a")].map(|(name, next)| {
        d.scripted(
            name,
            Transport::Stdio,
            &format!("{TRUSTED}\ntimeout = '1s'\ntools.read.fallback = '{next}__read'"),
            failing(json!({ "wait": "never" })),
        )
    });
    assert_failure(&d.call("a__read", json!({})), "tool_timeout", "a__read");
    assert_eq!(upstreams.map(|upstream| upstream.calls().len()), [1; 3]);
    assert_contains(&d.run(&["check"]).exits(1).stdout, "the fallbacks of a__read lead back to it");
}

#[test]
fn a_fallback_that_may_have_acted_ends_the_chain_and_holds_the_first_call_too() {
    let d = Deployment::new();
    let primary = d.scripted(
        "a",
        Transport::Http,
        "trust = 'trusted'\nretries = 0\ntools.write.fallback = ['b__write', 'c__write']",
        failing(json!({ "first": 1, "status": 429 })),
    );
    let _b = d.scripted("b", Transport::Http, TRUSTED, failing(json!({ "hang_up": true })));
    let last = d.upstream("c", TRUSTED);
    let id = assert_failure(&d.call("a__write", json!({})), "outcome_uncertain", "a__write");
    assert_failure(&d.call("a__write", json!({})), "outcome_uncertain", "a__write");
    assert_eq!((primary.calls().len(), last.calls().len()), (1, 0));
    assert_eq!(
        d.run(&["ledger", "resolve", &id, "--as", "failed"]).exits(0).stdout.lines().count(),
        2
    );
    assert_eq!(outcome(&d.call("a__write", json!({}))), "ok");
}

#[test]
fn check_finds_unknown_targets_and_schemas_that_cannot_fit() {
    let d = Deployment::new();
    let taking = |name: &str, key: &str, kind: &str| {
        let schema = json!({
            "type": "object",
            "properties": { key: { "type": kind } },
            "required": [key],
            "additionalProperties": false,
        });
        json!({ "name": name, "inputSchema": schema })
    };
    let tools = [
        taking("find", "query", "string"),
        taking("search", "q", "string"),
        taking("count", "query", "integer"),
    ];
    let script = json!({ "tools": tools });
    d.scripted("a", Transport::Stdio, "", script.clone());
    d.run(&["lock"]).exits(0);
    for (fallback, status, said) in [
        ("'a__serch'", 1, "did you mean `a__search`?"),
        ("'z__search'", 1, "there is no usable tool `z__search`"),
        ("'search'", 1, "does not name a tool"),
        ("'a__find'", 1, "lead back to it"),
        ("'a__search'", 1, "nothing supplies `q`"),
        ("'a__count'", 1, "its `query` has another type"),
        ("{ tool = 'a__search', args = { q = 'qery' } }", 1, "it has no argument `qery`"),
        ("{ tool = 'a__search', args = { q = 'query', x = 'query' } }", 1, "it takes no `x`"),
        ("{ tool = 'a__search', args = { q = 'result:/id' } }", 1, "cannot come from a result"),
        ("{ tool = 'a__search', args = { q = 'query' } }", 0, "0 errors, 0 warnings"),
    ] {
        d.scripted(
            "a",
            Transport::Stdio,
            &format!("tools.find.fallback = [{fallback}]"),
            script.clone(),
        );
        assert_contains(&d.run(&["check"]).exits(status).stdout, said);
    }
}

#[test]
fn a_fallback_that_is_in_doubt_from_before_ends_the_chain() {
    let d = Deployment::new();
    let _a = d.scripted(
        "a",
        Transport::Http,
        "trust = 'trusted'\ntools.write.fallback = ['b__write', 'c__write']",
        failing(json!({ "status": 403 })),
    );
    let (_b, last) = (
        d.scripted("b", Transport::Http, TRUSTED, failing(json!({ "hang_up": true }))),
        d.upstream("c", TRUSTED),
    );
    d.call("b__write", json!({}));
    assert_eq!(
        (outcome(&d.call("a__write", json!({}))), last.calls().len()),
        ("outcome_uncertain".into(), 0)
    );
}

#[test]
fn a_key_holds_for_whatever_a_fallback_has_done_even_across_a_crash() {
    let d = Deployment::new();
    let settings = "trust = 'trusted'\ntools.write = { idempotent = true, fallback = 'b__write' }";
    let primary = d.scripted("a", Transport::Http, settings, failing(json!({ "status": 403 })));
    let (spare, gateway) = (d.scripted("b", Transport::Http, TRUSTED, json!({})), d.serve());
    for key in ["error", "is_error"].repeat(2) {
        assert_eq!(
            outcome(&gateway.modern().call_keyed(
                "a__write",
                json!({ key: "tool_error: half done" }),
                key
            )),
            "tool_error"
        );
    }
    let _lost = gateway.modern().in_run("r").start_keyed("a__write", json!({ "wait": "go" }), "k");
    spare.wait_for_calls(3);
    drop(gateway);
    primary.set_script(json!({}));
    assert_eq!(
        outcome(&d.serve().modern().call_keyed("a__write", json!({ "wait": "go" }), "k")),
        "outcome_uncertain"
    );
    assert_eq!((primary.calls().len(), spare.calls().len()), (3, 3));
    assert_eq!(
        each(&d.run(&["ledger", "changes", "r", "--json"]).json_lines(), "tool"),
        ["b__write"]
    );
}

#[test]
fn a_replay_of_a_fallbacks_result_has_the_fallbacks_labels_and_rules() {
    let d = Deployment::new();
    d.scripted(
        "a",
        Transport::Stdio,
        "trust = 'trusted'\nretries = 0\ntools.read.fallback = 'b__read'",
        failing(json!({ "error": "down" })),
    );
    d.upstream("b", "trust = 'trusted'\ntools.read.labels = ['private']");
    d.policy("[[rule]]\nid = 'r'\ntools = ['b__write']\nwhen = '\"private\" in run.labels'\naction = 'deny'");
    let gateway = d.serve();
    for client in ["one", "two"].map(|run| gateway.modern().in_run(run)) {
        assert_eq!(
            [
                outcome(&client.call_keyed("a__read", json!({}), "k")),
                outcome(&client.call("b__write", json!({})))
            ],
            ["ok", "policy_denied"]
        );
    }
    d.run(&["suspend", "tool", "b__read"]).exits(0);
    assert_eq!(outcome(&gateway.modern().call_keyed("a__read", json!({}), "k")), "policy_denied");
}

#[test]
fn one_timeout_among_other_failures_is_not_reported_as_the_cause() {
    let d = Deployment::new();
    d.scripted(
        "a",
        Transport::Stdio,
        "trust = 'trusted'\ntimeout = '1s'\ntools.read.fallback = 'b__read'",
        failing(json!({ "wait": "never" })),
    );
    let _b = d.scripted("b", Transport::Http, TRUSTED, failing(json!({ "status": 403 })));
    assert_failure(&d.call("a__read", json!({})), "upstream_unavailable", "a__read");
}
