//! The tasks extension.

use crate::support::*;

fn tasking(client: Client) -> Client {
    client.declaring(json!({ "elicitation": {}, "sampling": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } }))
}

fn begin() -> Value {
    answering(
        json!({ "resultType": "task", "taskId": "its-own", "status": "working", "ttlMs": null }),
    )
}

#[track_caller]
fn start(client: &Client, tool: &str) -> Value {
    let task = client.call(tool, begin());
    assert_eq!(
        [&task["result"]["resultType"], &task["result"]["status"]],
        ["task", "working"],
        "{task}"
    );
    json!({ "taskId": task["result"]["taskId"] })
}

fn reporting(mut task: Value) -> Value {
    task["taskId"] = "its-own".into();
    json!({ "modern": true, "results": { "tasks/get": task.to_string() } })
}

fn completed(text: &str) -> Value {
    reporting(
        json!({ "status": "completed", "result": { "content": [{ "type": "text", "text": text }] } }),
    )
}

#[test]
fn a_task_leads_to_its_own_upstream_for_its_own_principal_even_after_a_restart() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let upstreams =
        ["a", "b"].map(|name| d.scripted(name, Transport::Http, TRUSTED, completed(name)));
    let first = d.serve();
    let [of_a, of_b] = ["a__write", "b__write"]
        .map(|tool| start(&tasking(first.modern()).with_key("ann-key"), tool));
    first.stop();
    let gateway = d.serve();
    let [ann, bob] = ["ann-key", "bob-key"].map(|key| tasking(gateway.modern()).with_key(key));
    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        assert_error(&bob.request(method, of_a.clone()), -32602, "Unknown task");
        assert_error(&ann.request(method, json!({ "taskId": "its-own" })), -32602, "Unknown task");
        assert_error(
            &gateway.modern().with_key("ann-key").request(method, of_a.clone()),
            -32021,
            "The client lacks",
        );
        assert_error(
            &gateway
                .modern()
                .with_key("ann-key")
                .initialized("2025-11-25")
                .request(method, of_a.clone()),
            -32601,
            "Method not found",
        );
        assert!(upstreams[0].received(method).is_empty());
    }
    for (task, name) in [(&of_a, "a"), (&of_b, "b")] {
        let state = ann.request("tasks/get", task.clone())["result"].take();
        assert_eq!(
            (text(&state), &state["taskId"], &state["resultType"]),
            (name, &task["taskId"], &json!("complete"))
        );
    }
    assert_eq!(ann.request("tasks/cancel", of_b)["result"], json!({ "resultType": "complete" }));
    let cancelled = &upstreams[1].received("tasks/cancel")[0];
    assert_eq!(
        [&cancelled["json"]["params"]["taskId"], &cancelled["headers"]["mcp-name"]],
        ["its-own"; 2]
    );

    let ledger = d.ledger_of(11);
    assert_eq!(
        [&ledger[0]["task"], &ledger[8]["task"], &ledger[8]["tool"]],
        ["working", "completed", "a__tasks/get"]
    );
    assert_eq!(ledger[8]["task_of"], ledger[0]["id"]);
}

#[test]
fn a_tasks_result_is_under_the_rules_of_the_tool_that_began_it() {
    let d = Deployment::new();
    let policy = "[[output]]\nid = 'small'\ntools = ['a__write']\nmax_tokens = 500\n[[redact]]\nid = 'codes'\ntools = ['a__write']\npatterns = ['CODE-\\d+']\n";
    d.policy(policy);
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, reporting(json!({ "status": "failed", "statusMessage": "CODE-1", "error": { "code": 1, "message": "CODE-2" } })));
    let gateway = d.serve();
    let client = tasking(gateway.modern());
    let task = start(&client, "a__write");
    let get = || client.request("tasks/get", task.clone());
    let failed = get()["result"].take();
    assert_eq!(
        [&failed["statusMessage"], &failed["error"]["message"]],
        ["[redacted-by-toolgate]"; 2]
    );

    let long = format!("CODE-3 {}", "many words ".repeat(5000));
    upstream.set_script(reporting(json!({ "status": "working", "statusMessage": long })));
    assert_error(&get(), -31000, "output_too_large:tasks/get:");
    upstream.set_script(completed(&long));
    let done = get()["result"].take();
    assert!(done.to_string().len() < 4000);
    let page = || client.call(READ_ARTIFACT, json!({ "id": artifact_id(&done) }));
    assert!(block(&page(), 1).starts_with("[redacted-by-toolgate] many"));

    d.policy(&format!("{policy}[[rule]]\nid = 'no'\ntools = ['a__write']\naction = 'deny'"));
    d.events("reloaded", 1);
    assert_error(&get(), -32602, "Unknown task");
    assert_eq!(outcome(&page()), "args_invalid");
}

#[test]
fn a_task_asks_only_what_its_namespace_may_and_gets_its_answers() {
    let d = Deployment::new();
    let asking = |method: &str| {
        reporting(
            json!({ "status": "input_required", "inputRequests": { "q": { "method": method, "params": { "message": "Who?" } } } }),
        )
    };
    let upstream = d.scripted(
        "a",
        Transport::Stdio,
        &format!("{TRUSTED}\nmcp.may_ask = ['elicitation']"),
        asking("elicitation/create"),
    );
    let gateway = d.serve();
    let client = tasking(gateway.modern());
    let mut task = start(&client, "a__write");
    assert_eq!(
        client.request("tasks/get", task.clone())["result"]["inputRequests"]["q"]["params"]["message"],
        "The server a asks: Who?"
    );
    upstream.set_script(asking("sampling/createMessage"));
    assert_error(&client.request("tasks/get", task.clone()), -31000, "policy_denied:");

    task["inputResponses"] = json!({ "q": { "action": "decline" } });
    assert_eq!(client.request("tasks/update", task.clone())["result"]["resultType"], "complete");
    assert_eq!(
        upstream.received("tasks/update")[0]["json"]["params"]["inputResponses"],
        task["inputResponses"]
    );
}

#[test]
fn no_task_is_offered_or_passed_on_where_the_result_itself_is_needed() {
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, json!({ "modern": true }));
    let gateway = d.serve();
    let legacy = tasking(gateway.modern()).initialized("2025-11-25");
    for response in [
        gateway.modern().call("a__read", begin()),
        legacy.call("a__read", begin()),
        tasking(gateway.modern()).call_keyed("a__read", begin(), "k"),
    ] {
        assert_eq!(outcome(&response), "output_invalid");
    }
    assert!(!json!(upstream.calls()).to_string().contains("modelcontextprotocol/tasks"));
}
