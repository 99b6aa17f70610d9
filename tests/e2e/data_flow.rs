//! Labels: what a run has read decides what it may send.

use crate::support::*;

/// `scope` is `run` or `principal`.
fn guarded<'a>(d: &'a Deployment, scope: &str) -> Upstream<'a> {
    d.configure(ANN_AND_BOB);
    d.policy(&format!(
        "[[rule]]\nid = 'leak'\nlabels = ['sends-outside']\naction = 'ask'\n\
         when = '\"private\" in {scope}.labels && \"untrusted-content\" in {scope}.labels'\n\
         [[rule]]\nid = 'no'\naction = 'deny'\nwhen = 'has(args.refuse)'"
    ));
    let labels = "tools.inbox.labels = ['private']\ntools.web.labels = ['untrusted-content']\ntools.send.labels = ['sends-outside']";
    d.offering("a", &format!("{TRUSTED}\n{labels}"), &["inbox", "web", "send"])
}

fn call(d: &Deployment, principal: &str, run: &str, tool: &str) -> String {
    outcome(&d.run(&["call", tool, "--json", "--principal", principal, "--run", run]).json())
}

#[test]
fn a_run_keeps_its_labels_from_process_to_process() {
    let d = Deployment::new();
    guarded(&d, "run");
    d.run(&["call", "a__web", "--principal", "ann", "--run", "1", "--args", r#"{"refuse":1}"#])
        .exits(1);
    let outcomes = ["a__inbox", "a__send", "a__web", "a__send", "a__inbox"]
        .map(|tool| call(&d, "ann", "1", tool));
    assert_eq!(outcomes, ["ok", "ok", "ok", "approval_required", "ok"]);
    assert_eq!([call(&d, "ann", "2", "a__send"), call(&d, "bob", "1", "a__send")], ["ok"; 2]);
    let explained =
        d.run(&["policy", "explain", "a__send", "--principal", "ann", "--run", "1"]).exits(0);
    assert_contains(&explained.stdout, "ask: rule leak");
}

#[test]
fn a_principals_labels_follow_it_into_new_runs_for_a_day() {
    let d = Deployment::new();
    guarded(&d, "principal");
    call(&d, "ann", "1", "a__inbox");
    call(&d, "ann", "2", "a__web");
    assert_eq!(
        [call(&d, "ann", "3", "a__send"), call(&d, "bob", "3", "a__send")],
        ["approval_required", "ok"]
    );
    d.age("labels", 24 * 60 + 1);
    assert_eq!(call(&d, "ann", "3", "a__send"), "ok");
}

#[test]
fn a_read_that_is_still_running_in_another_process_counts() {
    let d = Deployment::new();
    let upstream = guarded(&d, "run");
    let gateways = [d.serve(), d.serve()];
    let [here, there] =
        gateways.each_ref().map(|gateway| gateway.modern().with_key("ann-key").in_run("1"));
    let _reading =
        ["a__inbox", "a__web"].map(|tool| here.start_call(tool, json!({ "wait": "never" })));
    upstream.wait_for_calls(2);
    assert_eq!(outcome(&there.call("a__send", json!({}))), "approval_required");
}

#[test]
fn of_two_calls_that_exclude_each_other_only_one_passes_however_they_race() {
    let d = Deployment::new();
    d.offering("a", "trust = 'trusted'\ntools.x.labels = 'x'\ntools.y.labels = 'y'", &["x", "y"]);
    let rule = |own, other| {
        format!(
            "[[rule]]\nid = '{own}'\nlabels = '{own}'\naction = 'deny'\nwhen = '\"{other}\" in run.labels'\n"
        )
    };
    d.policy(&(rule("x", "y") + &rule("y", "x")));
    let gateways = [d.serve(), d.serve()];
    for run in 0..30 {
        let start = |gateway: &Gateway, tool| {
            gateway.modern().in_run(&run.to_string()).start_call(tool, json!({}))
        };
        let racing = [start(&gateways[0], "a__x"), start(&gateways[run % 2], "a__y")];
        let mut outcomes = racing.map(|call| outcome(&call.response().json()));
        outcomes.sort();
        assert_eq!(outcomes, ["ok", "policy_denied"]);
    }
}
