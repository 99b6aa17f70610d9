//! Conditions over a run's earlier calls, and over SQL.

use crate::support::*;

/// The manual's recipe, before a server whose review is a read.
fn forge(d: &Deployment) -> Upstream<'_> {
    d.policy(&manual::example("policies", "policies/reviewed.toml"));
    let tools = [tool("review", json!({ "readOnlyHint": true })), tool("merge", json!({}))];
    d.scripted("forge", Transport::Http, TRUSTED, json!({ "tools": tools }))
}

fn merge(client: &Client, number: usize) -> String {
    outcome(&client.call("forge__merge", json!({ "number": number })))
}

fn review(client: &Client, number: usize) {
    assert_eq!(outcome(&client.call("forge__review", json!({ "number": number }))), "ok");
}

fn only_what_was_reviewed_is_merged(d: &Deployment) {
    d.configure(ANN_AND_BOB);
    let upstream = forge(d);
    let [first, second] = [d.serve(), d.serve()];
    let ann = |gateway: &Gateway, run| gateway.modern().with_key("ann-key").in_run(run);

    assert_eq!(merge(&ann(&first, "r"), 0), "policy_denied");
    // Each merge follows its review at once, and in another process.
    for number in 0..10 {
        review(&ann(&first, "r"), number);
        assert_eq!(merge(&ann(&second, "r"), number), "ok");
    }
    ann(&first, "r").call("forge__review", json!({ "number": 10, "is_error": "no such request" }));
    assert_eq!(merge(&ann(&first, "r"), 10), "policy_denied");
    assert_eq!(merge(&ann(&first, "other"), 1), "policy_denied");
    assert_eq!(merge(&first.modern().with_key("bob-key").in_run("r"), 1), "policy_denied");
    assert_eq!(upstream.calls().len(), 21);

    d.ledger_of(25);
    let replayed = d.run(&["policy", "replay", "--strict"]).exits(0).stdout;
    assert_contains(&replayed, "25 would not");
    for (run, decision) in [("r", "allow"), ("other", "deny")] {
        let explain = ["policy", "explain", "forge__merge", "--args", r#"{"number": 1}"#, "--json"];
        let explained = d.run(&[&explain[..], &["--principal", "ann", "--run", run]].concat());
        assert_eq!(explained.exits(0).json()["decision"], decision);
    }
}

#[test]
fn only_what_was_reviewed_in_the_callers_run_is_merged() {
    only_what_was_reviewed_is_merged(&Deployment::new());
}

#[test]
fn replicas_share_a_runs_history() {
    let Some(postgres) = Postgres::new() else { return };
    only_what_was_reviewed_is_merged(&Deployment::sharing(&postgres.url(), None));
}

#[test]
fn arguments_that_were_not_kept_never_help_the_caller() {
    let d = Deployment::new();
    d.upstream("a", "trust = 'trusted'\ntools.read.capture = 'none'");
    let condition = r#"succeeded("a__r*").exists(call, call.args.path == "secret")"#;
    d.policy(&format!(
        "[[rule]]\nid = 'r'\ntools = ['a__write']\naction = 'deny'\nwhen = '{condition}'"
    ));
    let gateway = d.serve();
    let client = gateway.modern().in_run("r");
    assert_eq!(outcome(&client.call("a__write", json!({}))), "ok");
    client.call("a__read", json!({ "path": "secret" }));
    assert_contains(text(&client.call("a__write", json!({}))), "has not kept the arguments");
    assert_contains(&d.run(&["check"]).stdout, "`capture` keeps none of a__read");
}

#[test]
fn a_history_that_is_cut_short_answers_only_what_its_rest_settles() {
    let d = Deployment::new();
    let _upstream = forge(&d);
    let gateway = d.serve();
    let client = gateway.modern().in_run("r");
    for number in 0..3 {
        let arguments = json!({ "number": number, "bytes": 1, "notes": "a ".repeat(200_000) });
        assert_eq!(outcome(&client.call("forge__review", arguments)), "ok");
    }
    assert_eq!(merge(&client, 2), "ok");
    assert_contains(
        text(&client.call("forge__merge", json!({ "number": 0 }))),
        "cannot be evaluated",
    );
}

#[test]
fn a_task_counts_once_it_has_completed() {
    let d = Deployment::new();
    d.policy(&manual::example("policies", "policies/reviewed.toml"));
    let begun = json!({ "resultType": "task", "taskId": "t", "status": "working", "ttlMs": null });
    let completed = json!({ "taskId": "t", "status": "completed", "result": { "content": [] } });
    let script = json!({
        "modern": true,
        "tools": [tool("review", json!({})), tool("merge", json!({}))],
        "answers": { "review": answering(begun) },
        "results": { "tasks/get": completed.to_string() },
    });
    let _upstream = d.scripted("forge", Transport::Http, TRUSTED, script);
    let gateway = d.serve();
    let tasks = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    let client = gateway.modern().in_run("r").declaring(tasks);
    let task = client.call("forge__review", json!({ "number": 1 }));
    assert_eq!(merge(&client, 1), "policy_denied");
    client.request("tasks/get", json!({ "taskId": task["result"]["taskId"] }));
    assert_eq!(merge(&client, 1), "ok");
}

#[test]
fn the_manuals_sql_recipe_passes_honest_queries_and_nothing_else() {
    let d = Deployment::new();
    d.policy(&manual::example("policies", "policies/sql.toml"));
    d.offering("db", TRUSTED, &["query"]);
    let gateway = d.serve();
    let query = |sql: &str| outcome(&gateway.modern().call("db__query", json!({ "sql": sql })));
    for sql in [
        "select current_timestamp, array(select 1), row(1, 2)",
        "select * from audit where action='delete';",
        "/* monthly */ SELECT date_trunc('month', o.at), sum(o.n)::int FROM orders o GROUP BY 1",
        "with new as (select * from orders where at > now() - interval '1 day') select 1 from new",
    ] {
        assert_eq!(query(sql), "ok", "{sql}");
    }
    let long_chain = format!("select sleep(1){}", "+1".repeat(30_000));
    for sql in [
        "select pg_catalog.pg_terminate_backend(1)",
        "select (1).pg_terminate_backend",
        "select p.pg_drop_replication_slot from current_user p",
        "select * into stolen from orders",
        "select 1 end; drop table orders",
        "explain analyze delete from orders",
        "not sql",
        "",
        &long_chain,
    ] {
        assert_eq!(query(sql), "policy_denied", "{sql}");
    }
}

#[test]
fn mistakes_with_the_helpers_are_named() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.run(&["lock"]).exits(0);
    for (condition, words) in [
        (r#"size(succeeded("a__raed")) > 0"#, "did you mean `a__read`?"),
        ("size(succeeded(tool.name)) > 0", "in quotes"),
        ("sql(args.q).statements > 1", "a text and a dialect"),
        (r#"sql(args.q, "postgress").statements > 1"#, "did you mean `postgres`?"),
    ] {
        d.policy(&format!("[[rule]]\nid = 'r'\naction = 'deny'\nwhen = '{condition}'"));
        let output = d.run(&["check"]).exits(1);
        assert_contains(&(output.stdout + &output.stderr), words);
    }
}
