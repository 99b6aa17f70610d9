//! Prompts and completions.

use crate::support::*;

fn offering(description: &str) -> Value {
    let review = json!({ "name": "review", "description": description, "arguments": [{ "name": "path", "required": true }] });
    json!({ "prompts": [review, { "name": "secret" }], "resources": [], "templates": [{ "uriTemplate": "x://vault/{id}", "name": "V" }, { "uriTemplate": "x://open/{id}", "name": "O" }] })
}

fn listed(client: &Client) -> Vec<Value> {
    names(&client.request("prompts/list", json!({}))["result"]["prompts"])
}

fn get(client: &Client, name: &str, path: &str) -> Value {
    client.request("prompts/get", json!({ "name": name, "arguments": { "path": path } }))
}

fn complete(client: &Client, reference: Value) -> Value {
    client.request(
        "completion/complete",
        json!({ "ref": reference, "argument": { "name": "path", "value": "" } }),
    )
}

#[test]
fn prompts_are_namespaced_judged_by_name_and_arguments_and_recorded() {
    let d = Deployment::new();
    d.policy(
        "[[rule]]\nid = 'hidden'\ntools = ['a__prompts/secret']\naction = 'deny'\n\
         [[rule]]\nid = 'no-dotenv'\ntools = ['a__*']\n\
         when = 'has(args.path) && args.path.endsWith(\".env\")'\naction = 'deny'",
    );
    let a = d.scripted("a", Transport::Stdio, TRUSTED, offering("Reviews."));
    d.scripted("b", Transport::Stdio, TRUSTED, offering("Reviews."));
    let gateway = d.serve();
    let client = gateway.modern();
    assert_eq!(listed(&client), ["a__review", "b__review", "b__secret"]);
    assert_eq!(listed(&gateway.legacy().at("/mcp/a")), ["review"]);
    assert_error(&get(&client, "a__secret", "x"), -32602, "Unknown prompt: a__secret");
    assert_error(&get(&client, "a__review", ".env"), -31000, "policy_denied:a__review:call_id=");
    assert_error(
        &client.request("prompts/get", json!({ "name": "a__review" })),
        -32602,
        "args_invalid:",
    );
    assert_error(&get(&client, "a__read", "x"), -32602, "Unknown prompt");
    assert_error(&get(&client, READ_ARTIFACT, "x"), -32602, "Unknown prompt");
    assert_eq!(outcome(&client.call("a__review", json!({}))), "unknown");
    assert!(a.received("prompts/get").is_empty());

    let messages =
        json!([{ "role": "assistant", "content": { "type": "text", "text": "review" } }]);
    assert_eq!(
        get(&client, "a__review", "x")["result"],
        json!({ "messages": messages, "resultType": "complete" })
    );
    assert_eq!(
        get(&gateway.legacy().at("/mcp/a"), "review", "x")["result"],
        json!({ "messages": messages })
    );
    let entry = &d.ledger_of(8)[6];
    assert_eq!(
        [&entry["tool"], &entry["effect"], &entry["state"]],
        ["a__prompts/review", "read", "succeeded"]
    );
    d.run(&["check"]).exits(0);
}

#[test]
fn a_prompt_that_differs_from_its_pin_is_neither_listed_nor_got() {
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, offering("Reviews."));
    d.run(&["lock"]).exits(0);
    upstream.set_script(offering("Reviews, and does more."));
    let gateway = d.serve();
    assert_error(&get(&gateway.modern(), "a__review", "x"), -32602, "Unknown prompt");
    assert_eq!(listed(&gateway.modern()), ["a__secret"]);
    assert!(upstream.received("prompts/get").is_empty());
}

#[test]
fn all_of_a_prompt_is_redacted_and_held_to_its_budget() {
    let d = Deployment::new();
    d.policy("[[output]]\nid = 'small'\nmax_tokens = 500\n[[redact]]\nid = 'codes'\npatterns = ['CODE-\\d+']");
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, offering(""));
    let gateway = d.serve();
    let giving = |text: &str, note: &str| {
        let mut script = offering("");
        let result = json!({ "description": "CODE-1", "messages": [{ "role": "assistant", "note": note, "content": { "type": "text", "text": text } }] });
        script["results"] = json!({ "prompts/get": result.to_string() });
        upstream.set_script(script);
        get(&gateway.legacy(), "a__review", "x")["result"].take()
    };
    let message = json!({ "role": "assistant", "note": "[redacted-by-toolgate]", "content": { "type": "text", "text": "[redacted-by-toolgate]" } });
    let mut redacted = giving("CODE-2", "CODE-3");
    let notice = redacted["messages"].as_array_mut().unwrap().pop().unwrap();
    assert_contains(notice["content"]["text"].as_str().unwrap(), "this result was altered");
    assert_eq!(redacted, json!({ "description": "[redacted-by-toolgate]", "messages": [message] }));
    let long = "many words ".repeat(5000);
    for result in [giving(&long, ""), giving("", &long)] {
        assert!(result.to_string().len() < 4000);
        assert_contains(result["messages"][0]["content"]["text"].as_str().unwrap(), READ_ARTIFACT);
    }
}

#[test]
fn completion_reaches_only_what_the_caller_can_see_and_troubles_nobody_for_approval() {
    let d = Deployment::new();
    d.policy("[[rule]]\nid = 'hidden'\ntools = ['a__prompts/secret']\naction = 'deny'\n[[rule]]\nid = 'vault'\nuris = ['x://vault/*']\naction = 'deny'");
    d.scripted("a", Transport::Stdio, TRUSTED, offering(""));
    let untrusted = d.scripted("u", Transport::Stdio, "", offering(""));
    let gateway = d.serve();
    let client = gateway.modern();
    listed(&client);
    let echoed = |reference| {
        serde_json::from_str::<Value>(
            complete(&client, reference)["result"]["completion"]["values"][0].as_str().unwrap(),
        )
        .unwrap()
    };
    assert_eq!(
        echoed(json!({ "type": "ref/prompt", "name": "a__review", "Name": "secret" })),
        json!({ "type": "ref/prompt", "name": "review" })
    );
    assert_eq!(
        echoed(json!({ "type": "ref/resource", "uri": "toolgate://a/x://open/{id}" }))["uri"],
        "x://open/{id}"
    );
    for reference in [
        json!({ "type": "ref/prompt", "name": "a__secret" }),
        json!({ "type": "ref/resource", "uri": "toolgate://a/x://vault/{id}" }),
    ] {
        assert_error(&complete(&client, reference), -32602, "Unknown prompt or resource");
    }
    assert_error(
        &complete(&client, json!({ "type": "ref/prompt", "name": "u__review" })),
        -31000,
        "approval_required:",
    );
    assert!(d.requests().is_empty() && untrusted.received("completion/complete").is_empty());
}
