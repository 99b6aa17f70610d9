//! A console without `serve`, and the answers that it gives about calls that are not made.

use super::own_console;
use crate::support::*;

/// Asks the console that `link` leads to, as the machine's owner.
fn api(link: &str) -> impl Fn(&str, Value) -> Value + use<> {
    let address = link.split('/').nth(2).unwrap().to_owned();
    let send = move |request: &str, credential: &str, body: &str| {
        let bearer = format!("Bearer {credential}");
        HttpResponse::fetch(&address, request, &[("authorization", &bearer)], body).json()
    };
    let session = send("POST /api/sessions", link.rsplit('=').next().unwrap(), "");
    move |request, body| {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        send(request, session["token"].as_str().unwrap(), &body)
    }
}

fn described(name: &str, description: &str) -> Value {
    json!({ "name": name, "description": description, "inputSchema": { "type": "object" } })
}

#[test]
fn it_starts_no_server_shows_what_the_gateways_see_and_ends_with_its_terminal() {
    let d = Deployment::new();
    let tools = [described("note", "Keeps a note."), described("old", "Goes away.")];
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, json!({ "tools": tools }));
    d.run(&["lock"]).exits(0);
    d.namespace("broken", "mcp.command = ['no-such-program']");
    let (mut console, link) = own_console(&d);
    let ask = api(&link);
    let states =
        || each(ask("GET /api/status", Value::Null)["namespaces"].as_array().unwrap(), "state");
    assert_eq!(states(), ["not running", "not running"]);
    assert_eq!(names(&ask("GET /api/tools", Value::Null)["tools"]), ["a__note", "a__old"]);
    assert_eq!(upstream.starts().len(), 1, "only `lock` has started it");

    upstream.set_script(json!({ "tools": [described("note", "Keeps a long note.")] }));
    let mut client = d.stdio();
    client.initialize("2025-11-25");
    until("the gateway's own health is shown", || states() == ["up", "down"]);
    let drift = eventually("its drift is shown", || {
        Some(ask("GET /api/tools", Value::Null)["drift"].take()).filter(|all| all[1].is_object())
    });
    assert_eq!(each(drift.as_array().unwrap(), "kind"), ["changed", "removed"]);
    let answer = ask("POST /api/explain", json!({ "tool": "a__note" }))["answer"].take();
    assert_eq!((&answer["decision"], &answer["code"]), (&json!("deny"), &json!("schema_changed")));
    ask("POST /api/pins", json!({ "name": "a__note", "hash": drift[0]["hash"] }));
    until("the gateway serves it", || outcome(&client.call("a__note", json!({}))) == "ok");
    assert_eq!(upstream.starts().len(), 2);

    signal(console.0.id(), Signal::HUP);
    assert_eq!(console.exit_code(), Some(0));
    assert_eq!(d.events("drifted", 2).len(), 2, "the console has recorded none of its own");
}

#[test]
fn with_postgresql_it_shows_the_health_of_a_gateway_on_another_machine() {
    let Some(postgres) = Postgres::new() else { return };
    let [there, here] = [(); 2].map(|()| Deployment::sharing(&postgres.url(), None));
    for d in [&there, &here] {
        d.namespace("broken", "mcp.command = ['no-such-program']");
    }
    let _gateway = there.serve();
    let (_console, link) = own_console(&here);
    let ask = api(&link);
    let down = eventually("it is shown as down", || {
        Some(ask("GET /api/status", Value::Null)["namespaces"][0].take())
            .filter(|it| it["state"] == "down")
    });
    assert_contains(down["detail"].as_str().unwrap(), "no-such-program");
}

#[test]
fn an_explanation_has_the_answer_that_the_real_call_then_gets() {
    let d = Deployment::new();
    let schema = json!({
        "type": "object",
        "properties": { "amount": { "type": "integer" } },
        "required": ["amount"],
    });
    let tools = ["pay", "send", "stop"].map(|name| json!({ "name": name, "inputSchema": schema }));
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, json!({ "tools": tools }));
    let rule =
        "[[rule]]\nid = 'large'\ntools = ['a__pay']\nwhen = 'args.amount > 5'\naction = 'ask'";
    let quota = "[[limit]]\nid = 'q'\ntools = ['a__pay']\nquota = '100/day'\ncost = 'args.amount'";
    d.policy(&format!("# Money\n\n{rule}\n\n# Quotas\n{quota}"));
    let gateway = d.serve();
    let client = gateway.modern().in_run("job");
    client.list();
    let (_console, link) = own_console(&d);
    let ask = api(&link);
    let agree = |tool: &str, arguments: Value, expected: &str| {
        let sent = upstream.calls().len();
        let body = json!({ "tool": tool, "args": arguments.to_string(), "run": "job" });
        let explained = ask("POST /api/explain", body);
        let json = arguments.to_string();
        let words = ["policy", "explain", tool, "--run", "job", "--json", "--args", &json];
        assert_eq!(d.run(&words).exits(0).json(), explained);
        assert_eq!(upstream.calls().len(), sent);
        let foretold = match explained["answer"]["decision"].as_str().unwrap() {
            "allow" => "ok",
            "ask" => "approval_required",
            _ => explained["answer"]["code"].as_str().unwrap(),
        };
        assert_eq!([foretold, &outcome(&client.call(tool, arguments))], [expected; 2]);
        explained
    };
    agree("a__pay", json!({ "amount": "2" }), "ok");
    agree("a__pay", json!({ "amount": "lots" }), "args_invalid");
    agree("a__pay", json!({ "amount": 500 }), "budget_exhausted");
    let asked = agree("a__pay", json!({ "amount": 9 }), "approval_required");
    let source = json!({ "file": "policies/policy.toml", "line": 3, "text": rule });
    assert_eq!(asked["rules"][0]["source"], source);
    d.rule_on_request("approve", &[]);
    agree("a__pay", json!({ "amount": 9 }), "ok");
    agree("a__pay", json!({ "amount": 9 }), "approval_required");
    d.rule_on_request("reject", &[]);
    agree("a__pay", json!({ "amount": 9 }), "approval_rejected");
    client.call("a__send", json!({ "amount": 1, "exit": 1 }));
    agree("a__send", json!({ "amount": 1, "exit": 1 }), "outcome_uncertain");
    assert_eq!(d.ledger_of(9).len(), 9, "no explanation is recorded as a call");

    let said = d.run(&["policy", "explain", "a__pay", "--args", r#"{"amount":[6,7]}"#]).exits(0);
    assert_contains(&said.stdout, "But the call would be refused with args_invalid.");
    ask("PUT /api/suspensions/tool/a__stop", Value::Null);
    let catalog = ask("GET /api/tools", Value::Null);
    assert_eq!(names(&catalog["tools"]), ["a__pay", "a__send"]);
    assert_eq!(names(&catalog["suspended"]), ["a__stop"]);
}
