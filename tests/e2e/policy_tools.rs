//! Knowing what a policy does before it is live: `check`, `policy test`, `explain` and `replay`.

use crate::support::*;

/// Pins `a__open`, which needs `path` and may have `options.mode`. Its upstream is then gone.
fn pinned() -> Deployment {
    let d = Deployment::new();
    let mut open = tool("open", json!({}));
    open["inputSchema"] = json!({
        "type": "object", "required": ["path"], "$defs": { "options": { "properties": { "mode": {} } } },
        "properties": { "path": { "type": "string" }, "options": { "$ref": "#/$defs/options" } },
    });
    d.scripted("a", Transport::Stdio, TRUSTED, json!({ "tools": [open] }));
    d.run(&["lock"]).exits(0);
    d.remove_state();
    d.namespace("a", "trust = 'trusted'\nmcp.command = ['gone']");
    d
}

#[test]
fn check_holds_the_policy_against_the_pinned_schemas() {
    let d = pinned();
    let deny = |rest: &str| format!("[[rule]]\nid = 'r'\naction = 'deny'\n{rest}\n");
    let limit = |rest: &str| format!("[[limit]]\nid = 'l'\n{rest}\n");
    for (policy, severity, line, words) in [
        (deny("tools = ['a__opne']"), "error", 4, "matches no pinned tool did you mean `a__open`?"),
        (deny("tools = ['*', '!a__x*']"), "error", 4, "`a__x*` matches no pinned tool"),
        (deny("tools = ['*__delete']"), "warning", 4, "matches no pinned tool"),
        (deny("groups = ['opps']"), "warning", 4, "matches no principal's group"),
        (deny("when = 'args.pth == \"x\"'"), "error", 4, "has `args.pth` did you mean `path`?"),
        (
            deny("when = 'has(args.options) && has(args.options.mod)'"),
            "error",
            4,
            "did you mean `mode`?",
        ),
        (
            deny("when = 'has(args.options) && args.options.mode == 1'"),
            "warning",
            4,
            "`has(args.options.mode) && …`",
        ),
        (
            deny("") + &limit("rate = '1/s'").replace("'l'", "'r'"),
            "error",
            6,
            "is used twice it is also at policies/policy.toml:2",
        ),
        (
            deny("") + "[[rule]]\nid = 'vain'\naction = 'allow'",
            "warning",
            6,
            "`vain` can never take effect: `r` (deny)",
        ),
        (deny("when = 'args.path =='"), "error", 4, "does not compile"),
        (deny("when = 'arg.path == 1'"), "error", 4, "did you mean `args`?"),
        (deny("when = 'args.path.endswith(\"x\")'"), "error", 4, "did you mean `endsWith`?"),
        (
            deny("when = 'args.path.matches(\"(\")'"),
            "error",
            4,
            "the pattern of `matches` does not compile",
        ),
        (deny("effects = ['wirte']"), "error", 4, "did you mean `write`?"),
        (deny("tools = []"), "error", 4, "could mean all or none"),
        ("[[rule]]\nid = 'r'".into(), "error", 1, "has no `action`"),
        ("[rule]\nid = 'r'".into(), "error", 1, "write it like `[[rule]]`"),
        (limit("rate = '5/month'"), "error", 3, "is not a rate"),
        (limit(""), "error", 2, "limits nothing"),
    ] {
        d.policy(&policy);
        let report = d.run(&["check", "--json"]).exits(i32::from(severity == "error")).json();
        let [problem] = &report["problems"].as_array().unwrap()[..] else {
            panic!("{policy}\n{report:#}")
        };
        assert_eq!(
            (&problem["severity"], &problem["line"]),
            (&json!(severity), &json!(line)),
            "{policy}"
        );
        assert_contains(
            &["message", "help"].map(|key| problem[key].as_str().unwrap()).join(" "),
            words,
        );
        d.run(&["check", "--strict"]).exits(1);
    }
    d.policy(&deny(
        "when = '!has(args.options) || !has(args.options.mode) || args.options.mode == args.path'",
    ));
    d.run(&["check", "--strict"]).exits(0);
}

const TWO_RULES: &str = "[[rule]]\nid = 'no-x'\naction = 'deny'\nwhen = 'args.path == \"x\"'\nreason = 'Not x.'\n\
    [[rule]]\nid = 'bots-ask'\ngroups = ['bots']\naction = 'ask'\n";

#[test]
fn policy_test_fails_on_a_wrong_expectation_and_names_uncovered_rules() {
    let d = pinned();
    let with_case =
        |case: &str| d.policy(&format!("{TWO_RULES}[[test]]\nname = 'the case'\n{case}"));
    d.policy(TWO_RULES);
    assert_contains(&d.run(&["policy", "test"]).exits(1).stderr, "nothing was tested");

    with_case("tool = 'a__open'\nargs.path = 'x'\ngroups = ['bots']\nexpect = 'deny'");
    assert_eq!(
        d.run(&["policy", "test"]).exits(0).stdout,
        "No case is decided by: bots-ask\nCases: 1 passed, 0 failed.\n"
    );
    assert_eq!(
        d.run(&["policy", "test", "--strict", "--json"]).exits(1).json()["uncovered"],
        json!(["bots-ask"])
    );
    for (case, words) in [
        (
            "tool = 'a__open'\nargs.path = 'y'\nexpect = 'deny'",
            "the case: expected deny, got allow (the namespace is trusted)",
        ),
        (
            "tool = 'a__open'\nargs.path = 'x'\nexpect = 'deny'\nrule = 'bots-ask'",
            "got deny, but not by `bots-ask`",
        ),
        ("tool = 'a__opne'\nexpect = 'deny'", "did you mean `a__open`?"),
    ] {
        with_case(case);
        let report = d.run(&["policy", "test"]).exits(1).stdout;
        assert_contains(&report, words);
        assert_contains(&report, "policies/policy.toml:10");
    }
    assert!(!d.path(".toolgate").exists());
}

#[test]
fn policy_explain_accounts_for_every_rule() {
    let d = pinned();
    d.policy(&format!(
        "{TWO_RULES}[[rule]]\nid = 'fine'\naction = 'allow'\n[[limit]]\nid = 'pace'\nrate = '1/s'"
    ));
    let written = d.root().canonicalize().unwrap().join("x");
    let expected = format!(
        "deny: rule no-x: Not x.\n\n\
        tool       a__open: write, medium risk, trusted; labels: none\n\
        principal  local; groups: none\n\
        gathered   by the run: none; by the principal: none\n\
        writes     {}\n\
        traits     of the tool: none; of the run: none\n\
        limits     pace\noutput     no budget is set; redactions: none\n\
        rule       at policies/policy.toml:1\n\n\
        RULE      ACTION  OUTCOME\n\
        bots-ask  ask     left out by `groups`\n\
        fine      allow   matches, and is overruled\n\
        no-x      deny    decides\n",
        written.display()
    );
    assert_eq!(
        d.run(&["policy", "explain", "a__open", "--args", r#"{"path":"x"}"#]).exits(0).stdout,
        expected
    );
    assert_contains(
        &d.run(&["policy", "explain", "a__open"]).exits(0).stdout,
        "cannot be evaluated: `path` is missing",
    );
}

#[test]
fn policy_replay_shows_what_a_draft_would_change_and_calls_nothing() {
    let mut d = Deployment::new();
    d.set_env("API_TOKEN", "s3cr3t-value");
    let upstream = d.upstream(
        "a",
        "trust = 'reviewed'\nmcp.env.T = '${API_TOKEN}'\ntools.read.labels = 'seen'",
    );
    let gateway = d.serve();
    let client = gateway.legacy();
    client.call("a__write", json!({}));
    for path in ["x", "x", "y", "s3cr3t-value"] {
        client.call("a__read", json!({ "path": path }));
    }
    client.call("a__write", json!({}));
    client.call("a__nothing", json!({}));
    gateway.stop();
    let (ledger, heard) = (d.ledger(), upstream.journal().len());

    d.write(
        "draft/new.toml",
        "[[rule]]\nid = 'no-x'\ntools = 'a__read'\naction = 'deny'\nwhen = 'args.path == \"x\"'\n\
         [[rule]]\nid = 'after-reading'\ntools = 'a__write'\naction = 'allow'\n\
         when = '\"seen\" in run.labels'",
    );
    let change = |rule, from, to, calls: &[Value]| json!({ "rule": rule, "was_rule": null, "from": from, "to": to, "calls": calls.len(), "examples": each(calls, "id") });
    let changes = [
        change("after-reading", "ask", "allow", &ledger[5..6]),
        change("no-x", "allow", "deny", &ledger[1..3]),
    ];
    assert_eq!(
        d.run(&["policy", "replay", "--policies", "draft", "--json"]).exits(0).json(),
        json!({ "calls": 7, "changed": 3, "unchanged": 2, "undecidable": 1, "skipped": 1, "changes": changes })
    );
    assert_contains(
        &d.run(&["policy", "replay", "--policies", "draft", "--strict"]).exits(1).stdout,
        "allow (trust table)  deny (no-x)",
    );
    assert_contains(&d.run(&["policy", "replay", "--strict"]).exits(0).stdout, "0 would change");
    assert_contains(
        &d.run(&["policy", "replay", "--policies", "drfat"]).exits(1).stderr,
        "no such folder",
    );
    assert_eq!((d.ledger().len(), upstream.journal().len()), (7, heard));
}
