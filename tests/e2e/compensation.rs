//! `ledger changes`, and undoing what it shows.

use crate::support::*;

#[test]
fn a_run_shows_what_it_changed_and_a_command_that_undoes_it_on_the_ordinary_path() {
    let d = Deployment::new();
    let undo = "{ tool = 'a__delete', args = { id = 'result:/id', title = 'title' }, fixed = { why = 'undo' } }";
    let settings = format!(
        "{TRUSTED}\ntools.create.compensate = {undo}\ntools.delete.hide = true\ntools.look.effect = 'read'"
    );
    let upstream = d.offering("a", &settings, &["create", "delete", "look", "send"]);
    let call = |tool: &str, arguments: Value, run: &str| {
        d.run(&["call", tool, "--args", &arguments.to_string(), "--run", run])
    };
    call(
        "a__create",
        json!({ "id": 9_007_199_254_740_993_u64, "title": "it's $(touch pwned)" }),
        "r",
    );
    call("a__look", json!({}), "r");
    call("a__send", json!({ "is_error": "no" }), "r");
    call("a__create", json!({ "exit": 1 }), "r");
    call("a__send", json!({}), "r");
    call("a__send", json!({}), "other");

    let changes = || d.run(&["ledger", "changes", "r", "--json"]).exits(0).json_lines();
    assert_eq!(each(&changes(), "state"), ["succeeded", "uncertain", "succeeded"]);
    let report = d.run(&["ledger", "changes", "r"]).exits(0).stdout;
    for part in [
        "No result gave `id`",
        "toolgate ledger resolve",
        "no compensating tool is named",
        "made 2 changes, and 1 more may have been made",
    ] {
        assert_contains(&report, part);
    }
    assert_eq!(upstream.calls().len(), 6);

    let command = report.split("to undo    toolgate").nth(1).unwrap().lines().next().unwrap();
    let undo = || {
        std::process::Command::new("sh")
            .args(["-c", &format!("\"$0\" {command}")])
            .arg(toolgate_binary())
            .current_dir(d.root())
            .output()
            .unwrap()
            .status
            .success()
    };
    d.policy("[[rule]]\nid = 'r'\ntools = ['a__delete']\naction = 'ask'");
    assert!(!undo() && changes()[0]["compensated_by"].is_null());
    d.rule_on_request("approve", &[]);
    assert!(undo() && !d.path("pwned").exists());
    let expected =
        json!({ "id": 9_007_199_254_740_993_u64, "title": "it's $(touch pwned)", "why": "undo" });
    assert_eq!(upstream.calls()[6]["json"]["params"]["arguments"], expected);
    assert_eq!(changes()[0]["compensated_by"], changes()[3]["id"]);
}
