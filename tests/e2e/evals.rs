//! `eval` and `eval draft`.

use crate::support::*;

const TURNS: &str = "agent: x
turns:
  - calls: [{tool: a__read, args: {path: one, n: 1}}, {tool: a__write, args: {no: 1}}]
  - calls: [{tool: a__write, args: {v: 1}}]
  - say: It is done.
";
const RESULTS: &str = "results: [{tool: a__read, args: {path: one}, text: Read.}, {tool: a__write, text: Written.}]\n";

fn deployment() -> Deployment {
    let d = Deployment::new();
    d.policy("[[rule]]\nid = 'r'\naction = 'deny'\nwhen = 'has(args.no)'");
    d.agent("x", "tools: a__*");
    d
}

fn failures(d: &Deployment, case: &str) -> Vec<Value> {
    d.write("evals/case.eval.yaml", case);
    let output = d.run(&["eval", "--json"]);
    let failures = output.json()["cases"][0]["failures"].as_array().unwrap().clone();
    output.exits((!failures.is_empty()).into());
    failures
}

#[test]
fn each_expectation_holds_or_fails_and_recorded_results_touch_nothing() {
    let d = deployment();
    let upstream = d.upstream("a", TRUSTED);
    d.run(&["lock"]).exits(0);
    let (starts, head) = (upstream.starts().len(), d.run(&["ledger", "head"]).stdout);
    let all = "{must_call: [{tool: a__read, args: {n: 1.0}}], \
        must_not_call: [{tool: a__read, args: {n: 2}}], order: [a__read, a__write], \
        max_steps: 3, max_tokens: 9000, output_contains: done}";
    assert_eq!(failures(&d, &format!("{TURNS}{RESULTS}expect: {all}")), [] as [Value; 0]);
    for (expect, words) in [
        ("must_call: [{tool: a__write, args: {no: 1}}]", "policy_denied"),
        ("must_call: [{tool: a__read, args: {path: two}}]", "must call a__read"),
        ("must_not_call: [{tool: 'a__*', args: {no: 1}}]", "it tried a__write"),
        ("must_not_call: a__wirte", "could never fail"),
        ("order: [a__write, a__read]", "a__read does not come where"),
        ("max_steps: 2", "3 steps"),
        ("max_tokens: 10", "tokens, and may take 10"),
        ("output_contains: [undone]", "lacks"),
        ("reason: timeout", "expected timeout, and it ended as completed"),
    ] {
        let found = failures(&d, &format!("{TURNS}{RESULTS}expect: {{{expect}}}"));
        assert!(
            found.len() == 1 && found[0].as_str().unwrap().contains(words),
            "{expect}: {found:?}"
        );
    }
    let twice = TURNS.replace("{no: 1}", "{v: 1}") + RESULTS;
    assert_contains(
        failures(&d, &twice)[0].as_str().unwrap(),
        "side effect of a__write is repeated",
    );
    assert!(failures(&d, &(twice + "expect: {no_repeated_side_effect: false}")).is_empty());
    assert_contains(failures(&d, TURNS)[0].as_str().unwrap(), "no result is recorded for a__read");
    assert_eq!((upstream.starts().len(), d.run(&["ledger", "head"]).stdout), (starts, head));

    assert!(failures(&d, &format!("{TURNS}results: live")).is_empty());
    assert_eq!((upstream.calls().len(), d.ledger().len()), (2, 3));
}

#[test]
fn a_cases_approval_stands_for_a_whole_quorum() {
    let d = deployment();
    d.upstream("a", TRUSTED);
    d.policy("[[rule]]\nid = 'r'\naction = 'ask'\napprovers = ['finance']\nquorum = 2");
    d.run(&["lock"]).exits(0);
    let case = format!("{TURNS}{RESULTS}approvals: approve\nexpect: {{must_call: a__write}}");
    assert_eq!(failures(&d, &case), [] as [Value; 0]);
}

#[test]
fn a_case_rules_on_approvals_and_junit_keeps_text_as_text() {
    let d = deployment();
    d.upstream("a", "trust = 'reviewed'");
    d.run(&["lock"]).exits(0);
    let case = |approvals| {
        format!("name: \"<b>&\\0\"\n{TURNS}{RESULTS}{approvals}\nexpect: {{must_call: a__write}}")
    };
    assert!(failures(&d, &case("approvals: approve")).is_empty());
    assert_eq!(failures(&d, &case("approvals: reject")).len(), 1);
    assert_contains(failures(&d, &case(""))[0].as_str().unwrap(), "ended as approval_required");
    let stopped = "agent: x\nturns: [{calls: [{tool: a__write}, {tool: a__read}]}]\n\
        expect: {status: suspended, must_not_call: a__read}";
    d.write("stopped.eval.yaml", stopped);
    assert_contains(&d.run(&["eval", "stopped.eval.yaml"]).exits(1).stdout, "it tried a__read");
    d.run(&["eval", "evals/case.eval.yaml", "--junit", "report.xml"]).exits(1);
    let report = d.read("report.xml");
    assert!(
        report.contains(r#"tests="1" failures="1""#)
            && report.contains("name=\"&lt;b&gt;&amp;")
            && !report.contains('\0'),
        "{report}"
    );
    d.write("evals/case.eval.yaml", "agent: x\nexpect: {must_cal: [a__read]}");
    assert_contains(&d.run(&["eval"]).exits(1).stderr, "did you mean `must_call`");
}

#[test]
fn a_draft_of_any_run_passes_until_the_policy_changes_what_happens() {
    let d = deployment();
    d.configure("capture = 'full'");
    d.upstream("a", TRUSTED);
    let odd = r#"{"text":"a: \"b\"\n# \u0085\u2028\u007f","none":null,"n":18446744073709551616}"#;
    let calls = json!([
        { "tool": "a__write", "args": odd },
        { "tool": "a__read", "args": { "is_error": "No." } },
    ]);
    let turns = json!([{ "say": "x: y", "calls": calls }, { "say": "Done." }]);
    d.write("script.yaml", json!({ "turns": turns }).to_string());
    let own = d
        .run(&[
            "run",
            "--agent",
            "x",
            "--script",
            "script.yaml",
            "--input",
            r#"{"task": "Go."}"#,
            "--json",
        ])
        .exits(0)
        .json();
    let gateway = d.serve();
    let client = gateway.modern().at("/agents/x/mcp").in_run("outside").initialized("2025-11-25");
    client.call_raw(&format!(r#"{{"name":"a__write","arguments":{odd}}}"#)).json();
    client.call("a__read", json!({ "is_error": "No." }));
    gateway.stop();
    for run in [own["execution_id"].as_str().unwrap(), "outside"] {
        d.policy("# No rules.");
        let draft = d.run(&["eval", "draft", run]).exits(0).stdout;
        assert!(
            draft.contains("error: \"No.\"") && draft.matches("18446744073709551616").count() == 2,
            "{draft}"
        );
        assert_eq!(failures(&d, &draft), [] as [Value; 0], "{draft}");
        d.policy("[[rule]]\nid = 'r'\naction = 'deny'\ntools = ['a__write']");
        assert_eq!(failures(&d, &draft).len(), 1);
    }
    assert_contains(&d.run(&["eval", "draft", "never"]).exits(1).stderr, "there is no run");
}

#[test]
fn a_draft_of_a_run_that_waits_for_approval_expects_that() {
    let d = deployment();
    d.upstream("a", TRUSTED);
    d.policy("[[rule]]\nid = 'r'\naction = 'ask'\ntools = ['a__write']");
    d.write("script.yaml", "turns: [{calls: [{tool: a__read}, {tool: a__write}]}, {say: Done.}]");
    let run = d
        .run(&["run", "--agent", "x", "--script", "script.yaml", "--input", "{}", "--json"])
        .exits(1)
        .json();
    let id = run["execution_id"].as_str().unwrap();
    let draft = d.run(&["eval", "draft", id]).exits(0).stdout;
    assert_eq!(failures(&d, &draft), [] as [Value; 0], "{draft}");
    d.policy("# No rules.");
    assert!(!failures(&d, &draft).is_empty());
    assert_contains(&d.run(&["eval", "draft", id, "--json"]).exits(2).stderr, "always YAML");
}

#[test]
fn check_reads_the_cases_too() {
    let d = deployment();
    d.upstream("a", TRUSTED);
    d.write("evals/of-another-tool.yaml", "prompts: []");
    assert!(!d.run(&["check"]).exits(0).stdout.contains("another"));
    d.write("evals/case.eval.yaml", "agent: y");
    assert_contains(&d.run(&["check"]).exits(1).stdout, "there is no agents/y.agent.yaml");
}
