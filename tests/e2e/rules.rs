//! Rules: what they match, what their conditions see, and what a caller cannot see.

use crate::support::*;

/// The outcome of each call, where a rule denies whatever meets `condition`.
fn denied_when(condition: &str, calls: &[Value]) -> Vec<bool> {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.policy(&format!("[[rule]]\nid = 'r'\naction = 'deny'\nwhen = '''{condition}'''"));
    let gateway = d.serve();
    let is_denied = |arguments: &Value| {
        outcome(&gateway.modern().call("a__read", arguments.clone())) == "policy_denied"
    };
    let denied: Vec<_> = calls.iter().map(is_denied).collect();
    assert_eq!(upstream.calls().len(), denied.iter().filter(|denied| !**denied).count());
    denied
}

#[test]
fn deny_beats_ask_beats_allow_beats_the_trust_table_on_every_front() {
    let d = Deployment::new();
    let upstream = d.upstream("a", "");
    for (file, action, from) in [("z", "allow", 1), ("a", "ask", 2), ("m", "deny", 3)] {
        let rule = format!(
            "[[rule]]\nid = '{action}-it'\naction = '{action}'\nwhen = 'args.n >= {from}'\nreason = 'Because.'"
        );
        d.write(&format!("policies/{file}.toml"), rule);
    }
    let (gateway, mut stdio) = (d.serve(), d.stdio());
    stdio.initialize("2024-11-05");
    for (n, expected) in
        ["approval_required", "ok", "approval_required", "policy_denied"].into_iter().enumerate()
    {
        let arguments = || json!({ "n": n });
        let answers = [
            gateway.modern().call("a__write", arguments()),
            gateway.legacy().call("a__write", arguments()),
            stdio.call("a__write", arguments()),
            d.call("a__write", arguments()),
        ];
        assert_eq!(answers.each_ref().map(outcome), [expected; 4]);
    }
    assert_eq!(upstream.calls().len(), 4);
    let ledger = d.ledger_of(16);
    assert_eq!(
        json!(each(ledger.iter().step_by(4), "rule")),
        json!([null, "allow-it", "ask-it", "deny-it"])
    );
    assert_eq!(
        ledger[12]["message"],
        "The call is denied. Reason: rule deny-it: Because. Nothing was sent."
    );
    let explained = d.run(&["policy", "explain", "a__write", "--json"]).exits(0).json();
    assert_eq!(each(&ledger, "policy_hash"), vec![explained["policy_hash"].clone(); 16]);
}

#[test]
fn each_matcher_takes_exceptions() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    d.upstream("a", "trust = 'trusted'\ntools.read.risk = 'high'\ntools.write.labels = ['mail']");
    d.upstream("b", "trust = 'reviewed'");
    d.run(&["lock"]).exits(0);
    let all = "a__read a__write b__read b__write";
    for (matcher, hidden_from_ann, hidden_from_bob) in [
        ("tools = ['*__read', '!b__*']", "a__read", "a__read"),
        ("tools = ['!a__read']\nprincipals = ['!ann']", "", "a__write b__read b__write"),
        ("groups = ['ops']", all, ""),
        ("groups = ['!ops']\neffects = ['!read']", "", "a__write b__write"),
        ("risks = ['High']\nprincipals = 'b*'", "", "a__read"),
        ("trust = ['reviewed']\neffects = ['read']", "b__read", "b__read"),
        ("labels = ['mail']", "a__write", "a__write"),
        ("when = 'tool.namespace == \"b\" && \"ops\" in principal.groups'", "b__read b__write", ""),
    ] {
        d.policy(&format!("[[rule]]\nid = 'r'\naction = 'deny'\n{matcher}"));
        for (principal, hidden) in [("ann", hidden_from_ann), ("bob", hidden_from_bob)] {
            let tools = d.run(&["tools", "--json", "--principal", principal]).exits(0).json();
            assert_eq!(
                tools["hidden"],
                json!(Vec::from_iter(hidden.split_whitespace())),
                "{matcher}"
            );
        }
    }
}

#[test]
fn conditions_see_arguments_at_any_depth_the_client_the_run_and_the_time() {
    let nested = |mode| json!({ "edits": [{ "to": { "mode": 1 } }, { "to": { "mode": mode } }] });
    assert_eq!(
        denied_when("args.edits.exists(e, e.to.mode > 7)", &[nested(json!(7)), nested(json!(7.5))]),
        [false, true]
    );
    // A call is judged as it will be sent, and big integers keep their digits.
    let ids = [json!({ "id": 9007199254740993_u64 }), json!({ "id": 9007199254740992_u64 })];
    assert_eq!(denied_when("args.id == 9007199254740993", &ids), [true, false]);
    let circumstances = "client.name == 'modern' && client.version == '1' && size(run.id) == 26 \
        && principal.name == 'local' && now > timestamp('2026-01-01T00:00:00Z') && args.go";
    assert_eq!(
        denied_when(circumstances, &[json!({ "go": true }), json!({ "go": false })]),
        [true, false]
    );
}

#[test]
fn a_condition_judges_the_arguments_after_their_repair() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.policy("[[rule]]\nid = 'r'\naction = 'deny'\nwhen = 'has(args.path)'");
    assert_eq!(outcome(&d.call("a__read", json!("```json\n{\"path\": 1}\n```"))), "policy_denied");
}

#[test]
fn the_helpers_are_not_fooled_by_spelling() {
    let paths =
        ["/srv/a/../data/x", "/srv/data/../etc", "/srv/database", "data/x", r"/srv/data/a\..\..\x"];
    let paths = paths.map(|path| json!({ "path": path }));
    assert_eq!(
        denied_when("!pathWithin(args.path, '/srv/data')", &paths),
        [false, true, true, true, true]
    );
    let urls = [
        "https://API.example.com./x",
        "https://example.com@evil.test/",
        "https://notexample.com",
        "example.com",
    ];
    let urls = urls.map(|url| json!({ "url": url }));
    assert_eq!(
        denied_when("!hostWithin(urlHost(args.url), 'example.com')", &urls),
        [false, true, true, true]
    );
}

#[test]
fn a_condition_that_fails_or_costs_too_much_never_helps_the_caller() {
    let square = "args.xs.exists(a, args.xs.exists(b, a + b < 0))";
    let calls =
        [json!({ "xs": [1, 2] }), json!({}), json!({ "xs": 5 }), json!({ "xs": vec![1; 20_000] })];
    assert_eq!(denied_when(square, &calls), [false, true, true, true]);

    let d = Deployment::new();
    d.upstream("a", "");
    d.policy("[[rule]]\nid = 'r'\naction = 'allow'\nwhen = 'args.safe'");
    let outcomes = [json!({ "safe": true }), json!({ "safe": "true" }), json!({})]
        .map(|a| outcome(&d.call("a__read", a)));
    assert_eq!(outcomes, ["ok", "approval_required", "approval_required"]);
}

#[test]
fn a_hidden_tool_answers_like_an_unknown_one_by_any_name() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let mut secret = tool("secret", json!({}));
    secret["inputSchema"]["required"] = json!(["code"]);
    let upstream = d.scripted(
        "a",
        Transport::Stdio,
        "trust = 'trusted'\nprefix = 'p'",
        json!({ "tools": [secret, tool("open", json!({}))] }),
    );
    d.policy("[[rule]]\nid = 'r'\ntools = ['a__secret']\ngroups = ['!ops']\naction = 'deny'");
    let gateway = d.serve();
    let (ann, bob) = (gateway.modern().with_key("ann-key"), gateway.modern().with_key("bob-key"));
    assert_eq!(names(&ann.list()), ["p__open", "p__secret"]);
    assert_eq!(names(&bob.list()), ["p__open"]);
    assert_eq!(outcome(&ann.call("p__secret", json!({}))), "args_invalid");
    for name in ["p__secret", "a__secret", "secret", "P__SECRET", "p__nothing"] {
        let message = bob.call(name, json!({}))["error"]["message"].take();
        assert_eq!(
            message.as_str().unwrap().split(" (call_id").next().unwrap(),
            format!("Unknown tool: {name}")
        );
    }
    let entry = d.ledger_of(6).remove(1);
    assert_eq!(
        ["principal", "tool", "code", "rule"].map(|key| &entry[key]),
        ["bob", "a__secret", "policy_denied", "r"]
    );
    assert!(upstream.calls().is_empty());

    // Nor does its drifting give it away.
    gateway.stop();
    upstream.set_script(json!({ "tools": [tool("secret", json!({}))] }));
    let gateway = d.serve();
    let outcomes = ["ann-key", "bob-key"]
        .map(|key| outcome(&gateway.modern().with_key(key).call("p__secret", json!({}))));
    assert_eq!(outcomes, ["schema_changed", "unknown"]);
}

#[test]
fn no_rule_lifts_a_block() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.run(&["lock"]).exits(0);
    d.upstream("a", "trust = 'blocked'");
    d.policy("[[rule]]\nid = 'r'\naction = 'allow'");
    assert_eq!(outcome(&d.serve().modern().call("a__read", json!({}))), "unknown");
}

#[test]
fn with_principals_a_request_needs_a_key_and_a_session_is_its_owners() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let gateway = d.serve();
    for client in
        [gateway.modern(), gateway.modern().with_key("ann-ke"), gateway.modern().with_key("")]
    {
        let response = client.start_call("a__read", json!({})).response();
        assert_eq!(
            (response.status, &*response.headers["www-authenticate"]),
            (401, r#"Bearer realm="toolgate""#)
        );
    }
    let ann = gateway.modern().with_key("ann-key").initialized("2025-11-25");
    assert_eq!(
        text(&ann.call("a__read", json!({ "k": "bob-key" }))),
        r#"{"k":"[redacted-by-toolgate]"}"#
    );
    assert_eq!(ann.with_key("bob-key").start_call("a__read", json!({})).response().status, 404);
    assert_eq!(each(&d.ledger_of(1), "groups"), [json!(["ops"])]);
    assert!(
        !json!(upstream.journal()).to_string().contains("ann-key")
            && !gateway.stop().contains("ann-key")
    );
    assert_contains(
        &d.run(&["stdio", "--principal", "eve"]).exits(2).stderr,
        "no `[principals.eve]`",
    );
}

#[test]
fn a_rule_in_audit_mode_is_recorded_and_not_enforced() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.policy("[[rule]]\nid = 'trial'\ntools = ['a__write']\naction = 'deny'\nmode = 'audit'");
    assert_eq!(names(&d.tools()["tools"]), ["a__read", "a__write"]);
    assert_eq!(["a__write", "a__read"].map(|tool| outcome(&d.call(tool, json!({})))), ["ok"; 2]);
    assert_eq!(
        json!(each(&d.ledger(), "audit")),
        json!([[{ "rule": "trial", "action": "deny" }], null])
    );
}
