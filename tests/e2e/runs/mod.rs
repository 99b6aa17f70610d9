//! The gateway's own runs of an agent.

mod model;
mod resuming;

use std::process::Stdio;

use crate::support::*;

fn calling(calls: &[(&str, Value)]) -> Value {
    json!({ "calls": Vec::from_iter(calls.iter().map(|(tool, args)| json!({ "tool": tool, "args": args }))) })
}

fn script(d: &Deployment, turns: Value) {
    d.write("script.yaml", json!({ "turns": turns }).to_string());
}

const RUN: [&str; 6] = ["run", "--json", "--script", "script.yaml", "--agent", "x"];

#[track_caller]
fn run(d: &Deployment, more: &[&str]) -> Value {
    let output = d.run(&[&RUN, more].concat());
    let answer = output.json();
    output.exits((answer["status"] != "completed").into());
    answer
}

/// With its id.
fn start(d: &Deployment) -> (Process, String) {
    let mut child =
        Process(d.command(&RUN).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let mut line = [0; 31];
    std::io::Read::read_exact(child.0.stderr.as_mut().unwrap(), &mut line).unwrap();
    (child, str::from_utf8(&line).unwrap().trim().strip_prefix("Run ").unwrap().into())
}

fn answer_of(mut child: Process) -> Value {
    serde_json::from_reader(child.0.stdout.take().unwrap()).unwrap()
}

fn steps(answer: &Value, key: &str) -> Vec<Value> {
    each(answer["steps"].as_array().unwrap(), key)
}

fn trace(d: &Deployment, answer: &Value) -> Value {
    d.run(&["trace", "show", answer["execution_id"].as_str().unwrap(), "--json"]).exits(0).json()
}

#[test]
fn mistakes_and_refusals_are_steps_and_the_answer_has_every_field() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.policy("[[rule]]\nid = 'r'\naction = 'deny'\nwhen = 'has(args.no)'");
    d.agent("x", "tools: a__read");
    let calls = [
        ("a__read", json!("{\"broken")),
        ("a__write", json!({})),
        ("a__read", json!({ "no": 1 })),
        ("a__read", json!(r#"{"n":9007199254740993}"#)),
    ];
    script(&d, json!([calling(&calls), { "say": "All done." }]));
    let answer = run(&d, &[]);
    assert_eq!(
        [&answer["status"], &answer["reason"], &answer["final_output"]],
        [&json!("completed"), &Value::Null, &json!("All done.")]
    );
    assert_eq!(steps(&answer, "state"), ["refused", "refused", "refused", "succeeded"]);
    for (error, start) in
        steps(&answer, "error").iter().zip(["args_invalid:", "Unknown tool", "policy_denied:"])
    {
        assert!(error.as_str().unwrap().starts_with(start), "{error}");
    }
    let last = &answer["steps"][3];
    assert_eq!(
        (&last["tool_id"], &last["output"], &last["error"]),
        (&json!("a__read"), &json!(r#"{"n":9007199254740993}"#), &Value::Null)
    );
    assert!(
        last["duration_ms"].is_u64()
            && last["input"]["n"] == 9_007_199_254_740_993_u64
            && answer["usage"]["total_tokens"].as_u64() > Some(100)
    );

    let traced = trace(&d, &answer);
    assert_eq!(
        (each(traced["steps"].as_array().unwrap(), "id"), upstream.calls().len()),
        (steps(&answer, "call_id"), 1)
    );
    assert_eq!(
        traced["turns"][1]["context"]["included"],
        json!(["instructions", "task", "tools", "turn 1"])
    );
    let drawn = d.run(&["trace", "show", answer["execution_id"].as_str().unwrap()]).stdout;
    assert!(
        drawn.find("x, turn 1") < drawn.find("a__read")
            && drawn.find("a__read") < drawn.find("x, turn 2"),
        "{drawn}"
    );
    assert_eq!(d.events("agent_run", 1)[0]["steps"], 4);
}

#[test]
fn each_way_of_stopping_has_its_own_reason() {
    let read = |arguments| calling(&[("a__read", arguments)]);
    let thrice = json!([read(json!({})), read(json!({})), read(json!({})), { "say": "Done." }]);
    for (reason, contract, settings, turns, calls) in [
        ("max_steps_exceeded", "plan: {max_steps: 2}", "", thrice.clone(), 2),
        ("budget_exhausted", "plan: {max_tokens: 10}", "", thrice.clone(), 0),
        ("budget_exhausted", "", "policy", thrice.clone(), 1),
        (
            "context_overflow",
            "",
            "model = { context_tokens = 256, max_output_tokens = 250 }",
            thrice.clone(),
            0,
        ),
        ("invalid_input", "input_schema: {required: [task]}", "", thrice.clone(), 0),
        (
            "model_output_truncated",
            "",
            "",
            json!([{ "calls": [{ "tool": "a__read" }], "truncated": true }]),
            0,
        ),
        ("model_request_failed", "", "", json!([read(json!({})), { "fail": "It is down." }]), 1),
    ] {
        let d = Deployment::new();
        let upstream = d.upstream("a", TRUSTED);
        if settings == "policy" {
            d.policy("[[limit]]\nid = 'l'\nmax_calls = 1")
        } else {
            d.configure(settings)
        }
        d.agent("x", &format!("tools: a__*\n{contract}"));
        script(&d, turns);
        let answer = run(&d, &[]);
        assert_eq!(
            (&answer["status"], &answer["reason"], &answer["final_output"], upstream.calls().len()),
            (&json!("failed"), &json!(reason), &Value::Null, calls),
            "{answer}"
        );
    }

    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    script(&d, json!([read(json!({ "wait": "never" }))]));
    d.agent("x", "tools: a__*");
    let (child, _) = start(&d);
    upstream.wait_for_calls(1);
    signal(child.0.id(), Signal::INT);
    assert_eq!(each([&answer_of(child)], "reason"), ["cancelled"]);
    d.agent("x", "tools: a__*\nplan: {timeout_ms: 500}");
    assert_eq!(run(&d, &[])["reason"], "timeout");
}

#[test]
fn a_parallel_plan_runs_a_turns_calls_together_and_keeps_their_order() {
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    d.agent("x", "tools: a__*\nplan: {strategy: parallel}");
    script(
        &d,
        json!([
            calling(&[
                ("a__write", json!({ "wait": "go" })),
                ("a__read", json!({ "wait": "go" })),
                ("a__read", json!({}))
            ]),
            {}
        ]),
    );
    let (child, _) = start(&d);
    upstream.wait_for_calls(3);
    upstream.release("go");
    assert_eq!(steps(&answer_of(child), "output"), [r#"{"wait":"go"}"#, r#"{"wait":"go"}"#, "{}"]);
}

#[test]
fn an_agent_that_is_handed_a_task_has_no_more_than_its_parents_tools_and_steps() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.agent(
        "helper",
        "tools: a__*\nplan: {strategy: hierarchical}\ninput_schema: {required: [task]}",
    );
    let as_helper = |tool| json!({ "agent": "helper", "calls": [{ "tool": tool }] });
    let handing =
        calling(&[("agent__helper", json!({})), ("agent__helper", json!({ "task": "Look." }))]);
    script(
        &d,
        json!([handing, as_helper("a__write"), as_helper("agent__x"), as_helper("a__read"), { "agent": "helper", "say": "Seen." }, { "say": "Done." }]),
    );
    d.agent("x", "tools: a__read\nplan: {strategy: hierarchical}");
    let answer = run(&d, &[]);
    assert_eq!(
        steps(&answer, "tool_id"),
        ["agent__helper", "a__write", "agent__x", "a__read", "agent__helper"]
    );
    assert_eq!(
        steps(&answer, "state"),
        ["refused", "refused", "refused", "succeeded", "succeeded"]
    );
    assert_eq!(
        (&answer["steps"][4]["output"], &answer["usage"]["turns"]),
        (&json!("Seen."), &json!(6))
    );
    assert_eq!(run(&d, &["--resume", answer["execution_id"].as_str().unwrap()]), answer);

    d.agent("x", "tools: a__read\nplan: {strategy: hierarchical, max_steps: 4}");
    assert_eq!(run(&d, &[])["reason"], "max_steps_exceeded");
    d.agent("x", "tools: a__read");
    assert_eq!(steps(&run(&d, &[]), "state"), ["refused"; 2]);
    assert_eq!(upstream.calls().len(), 1);
}

#[test]
fn a_run_over_http_is_its_principals_and_can_be_asked_for_again() {
    let d = Deployment::new();
    d.configure(&format!("model.script = 'script.yaml'\n{ANN_AND_BOB}"));
    let upstream = d.upstream("a", TRUSTED);
    d.agent("x", "tools: a__*");
    script(&d, json!([calling(&[("a__write", json!({}))]), { "say": "Done." }]));
    let gateway = d.serve();
    let post = |key: &str, agent, body: Value| {
        gateway.http(
            &format!("POST /agents/{agent}/runs"),
            &[("authorization", &format!("Bearer {key}"))],
            &body.to_string(),
        )
    };
    let job = json!({ "input": { "n": 1 }, "execution_id": "night" });
    let answer = post("ann-key", "x", job.clone()).json();
    assert_eq!(
        (&answer["final_output"], &d.ledger_of(1)[0]["principal"]),
        (&json!("Done."), &json!("ann"))
    );
    assert_eq!((post("ann-key", "x", job.clone()).json(), upstream.calls().len()), (answer, 1));
    let statuses = [
        post("wrong", "x", job.clone()),
        post("ann-key", "y", job),
        post("bob-key", "x", json!({ "execution_id": "night" })),
        post("ann-key", "x", json!({ "input": { "n": 2 }, "execution_id": "night" })),
        post("ann-key", "x", json!({ "inptu": {} })),
    ];
    assert_eq!(statuses.map(|response| response.status), [401, 404, 404, 409, 400]);
    d.run(&["suspend", "principal", "bob"]).exits(0);
    assert_eq!(post("bob-key", "x", json!({ "input": {} })).status, 403);
    let page = gateway
        .admin(d.read(".toolgate/admin.token").trim(), "GET /api/calls?run=night", "")
        .json();
    assert_eq!(each(page["turns"].as_array().unwrap(), "said"), [Value::Null, json!("Done.")]);
}

#[test]
fn a_lower_trace_level_keeps_no_conversation_and_leaves_the_ledger_on() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    script(&d, json!([calling(&[("a__read", json!({}))]), { "say": "Private words." }]));
    for (number, (level, logs)) in [("minimal", false), ("none", true)].into_iter().enumerate() {
        d.agent(
            "x",
            &format!("tools: a__*\nobservability: {{trace_level: {level}, log_output: {logs}}}"),
        );
        let output = d.run(&[&RUN[..], &["--log-level", "info"]].concat()).exits(0);
        let traced = trace(&d, &output.json());
        assert_eq!(
            (
                output.stderr.contains("Private"),
                traced.to_string().contains("Private"),
                traced["turns"].as_array().unwrap().len()
            ),
            (logs, false, 2)
        );
        assert_contains(
            &d.run(&[&RUN[..], &["--resume", traced["run"].as_str().unwrap()]].concat())
                .exits(1)
                .stderr,
            "was not kept",
        );
        d.ledger_of(number + 1);
    }
}
