//! Calls of a caller who has not connected an account, and of one who has.

use std::io::Write;
use std::process::Stdio;

use super::*;

const CONNECT: &str = "toolgate__connect_your_account";
const IN_HEADER: &str = "headers.Authorization = 'Bearer ${principal:token}'";

/// Connects an account, as its page would. Without a `principal` it is the shared one.
fn paste(d: &Deployment, namespace: &str, principal: Option<&str>, token: &str) {
    paste_file(d, namespace, principal, format!("{token}\n").as_bytes());
}

fn paste_file(d: &Deployment, namespace: &str, principal: Option<&str>, bytes: &[u8]) {
    let mut command = d.command(&["login", namespace]);
    command.args(principal.iter().flat_map(|name| ["--principal", name]));
    let command = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut process = Process(command.spawn().unwrap());
    process.0.stdin.take().unwrap().write_all(bytes).unwrap();
    assert_eq!(process.exit_code(), Some(0));
}

fn link_in(text: &str) -> String {
    let link = text.split_whitespace().find(|word| word.contains("/account/connect/"));
    link.unwrap_or_else(|| panic!("no link in {text}")).to_owned()
}

/// Answers 401 unless the request has a token that begins with `good`.
fn demanding(answer: fn(&Received) -> Reply) -> Service {
    Service::new(move |request| {
        if request.header("authorization").starts_with("Bearer good") {
            return answer(request);
        }
        Reply::json(401, json!({ "message": format!("bad: {}", request.header("authorization")) }))
    })
}

fn demanding_server() -> Service {
    demanding(|request| echo_header(request, "authorization"))
}

fn demanding_service() -> Service {
    demanding(|request| Reply::json(200, json!([request.header("authorization")])))
}

#[test]
fn a_token_is_read_from_a_file_as_windows_saves_it() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let api = demanding_service();
    service_at(&d, &api, &format!("openapi.{IN_HEADER}"));
    let saved = "\u{feff}good-token\r\n";
    let as_utf16 = Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes));
    paste_file(&d, "api", Some("ann"), saved.as_bytes());
    paste_file(&d, "api", Some("bob"), &as_utf16);
    let gateway = d.serve();

    for key in ["ann-key", "bob-key"] {
        let response = call_as(&gateway, key, "api__who");
        assert_eq!(text(&response), r#"["Bearer [redacted-by-toolgate]"]"#);
    }
}

#[test]
fn a_call_answers_with_the_link_and_works_once_the_account_is_connected() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let remote = demanding_server();
    server_at(&d, &remote, &format!("mcp.{IN_HEADER}"));
    let api = demanding_service();
    service_at(&d, &api, &format!("openapi.{IN_HEADER}"));
    paste(&d, "remote", None, "good-shared-token");
    let gateway = d.serve();

    for (namespace, service) in [("remote", &remote), ("api", &api)] {
        let tool = format!("{namespace}__who");
        let link_for = |key| {
            let refusal = call_as(&gateway, key, &tool);
            assert_failure(&refusal, "account_required", &tool);
            assert!(!text(&refusal).contains("-token"), "{refusal}");
            link_in(text(&refusal))
        };
        let link = link_for("ann-key");
        assert!(
            link.starts_with(&format!("http://{}/account/connect/{namespace}?", gateway.address))
        );

        // The service turns this one away, which is its owner's to mend.
        paste(&d, namespace, Some("bob"), "expired-token");
        for _ in 0..6 {
            assert_ne!(link_for("bob-key"), link);
        }
        paste(&d, namespace, Some("ann"), "good-token-of-ann");
        let response = call_as(&gateway, "ann-key", &tool);
        assert_contains(text(&response), "Bearer [redacted-by-toolgate]");
        assert_eq!(service.last().header("authorization"), "Bearer good-token-of-ann");

        d.run(&["login", namespace, "--principal", "ann", "--forget"]).exits(0);
        assert_eq!(link_for("ann-key"), link);
    }
    let records = format!("{}{}", json!(d.ledger()), gateway.stop());
    assert!(!records.contains("good-token") && !records.contains("expired-token"), "{records}");
}

#[test]
fn a_child_gets_its_owners_token_and_starts_afresh_with_a_new_one() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    d.upstream("child", "");
    let script = "echo $TOKEN >> seen; exec $0 peers/child";
    let command = json!(["sh", "-c", script, scripted_binary()]);
    let settings = "mcp.env.TOKEN = '${principal:token}'";
    d.namespace("child", format!("{TRUSTED}\nmcp.command = {command}\n{settings}"));
    let gateway = d.serve();
    for token in ["first-of-ann", "second-of-ann"] {
        paste(&d, "child", Some("ann"), token);
        assert_eq!(variable_of_child(&gateway, "ann-key", "TOKEN"), "[redacted-by-toolgate]");
    }
    assert_eq!(d.read("seen"), "\nfirst-of-ann\nsecond-of-ann\n");
    assert_eq!(outcome(&call_as(&gateway, "bob-key", "child__read")), "account_required");
    assert_contains(
        text(&d.call("child__read", json!({}))),
        "`toolgate login child --principal local`",
    );
}

#[test]
fn a_server_that_refuses_the_gateway_takes_its_first_pins_from_an_operators_account_alone() {
    let d = Deployment::new();
    d.configure(&format!(
        "admin.roles.ops = 'admin'
{ANN_AND_BOB}"
    ));
    let remote = demanding_server();
    server_at(
        &d,
        &remote,
        &format!(
            "mcp.{IN_HEADER}
mcp.headers.X-Name = '${{principal}}'"
        ),
    );
    let gateway = d.serve();
    let list = |key| gateway.modern().with_key(key).list();
    let listed = |key| each(list(key).as_array().unwrap(), "name");
    assert_eq!(listed("ann-key"), [CONNECT]);
    let link = link_in(list("ann-key")[0]["description"].as_str().unwrap());
    assert_eq!(link_in(text(&call_as(&gateway, "ann-key", "remote__who"))), link);

    paste(&d, "remote", Some("bob"), "good-token-of-bob");
    assert_eq!(listed("bob-key"), [DOWN]);
    assert_contains(text(&call_as(&gateway, "bob-key", "remote__who")), "an operator must run");
    until("the status says why", || d.run(&["status"]).stdout.contains("it has no pins"));

    paste(&d, "remote", Some("ann"), "good-token-of-ann");
    assert_eq!(listed("ann-key"), ["remote__who"]);
    assert_eq!(listed("bob-key"), ["remote__who"]);
    assert_eq!(outcome(&call_as(&gateway, "bob-key", "remote__who")), "ok");
    assert!(!d.read("gateway.lock").contains("You are ann"));
    assert_contains(&d.run(&["doctor"]).exits(0).stdout, "served from its pins");
    assert!(!gateway.stop().contains("upstream is down"));
}

#[test]
fn a_frozen_gateway_takes_no_pins_from_a_caller() {
    let d = Deployment::new();
    d.configure(&format!(
        "frozen = true
admin.roles.ops = 'admin'
{ANN_AND_BOB}"
    ));
    d.run(&["lock"]).exits(0);
    let remote = demanding_server();
    server_at(&d, &remote, &format!("mcp.{IN_HEADER}"));
    paste(&d, "remote", Some("ann"), "good-token-of-ann");
    let listed = d.serve().modern().with_key("ann-key").list();
    assert_eq!(each(listed.as_array().unwrap(), "name"), [DOWN]);
    let refusal = d.run(&["lock"]).exits(1);
    assert_contains(&(refusal.stdout + &refusal.stderr), "toolgate login remote");
}

#[test]
fn a_token_that_is_turned_away_shows_as_ended_until_it_works_again() {
    let d = Deployment::new();
    let api = Service::new(|request| match request.header("x-user") {
        "refuse" => Reply::json(401, "{}"),
        _ => Reply::json(200, "{}"),
    });
    let gateway = waiting_gateway(&d, &api);
    paste(&d, "api", Some("ann"), "token-of-ann");
    for (header, state) in [("refuse", "ended"), ("", "connected")] {
        gateway.modern().with_key("ann-key").call("api__who", json!({ "X-User": header }));
        assert_eq!(d.run(&["accounts", "list", "--json"]).json()["state"], state);
    }
}

#[test]
fn a_child_does_not_outlast_its_owners_token() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let settings = "relist = '50ms'
mcp.env.TOKEN = '${principal:token}'";
    let child = d.upstream(
        "child",
        &format!(
            "{TRUSTED}
{settings}"
        ),
    );
    let gateway = d.serve();
    let [of_ann, of_bob] = ["ann", "bob"].map(|name| {
        paste(&d, "child", Some(name), "a-personal-token");
        assert_eq!(outcome(&call_as(&gateway, &format!("{name}-key"), "child__read")), "ok");
        child.starts().pop().unwrap()
    });
    d.run(&["offboard", "ann"]).exits(0);
    until("the leaver's child ends", || !is_running(of_ann));
    assert!(is_running(of_bob));
}

fn waiting_gateway(d: &Deployment, api: &Service) -> Gateway {
    d.configure(&format!("approvals.wait = '1m'\n{ANN_AND_BOB}"));
    service_at(d, api, &format!("openapi.{IN_HEADER}"));
    d.serve()
}

fn opening_urls(gateway: &Gateway, key: &str) -> Client {
    gateway.modern().with_key(key).declaring(json!({ "elicitation": { "url": {} } }))
}

#[test]
fn a_legacy_client_that_opens_urls_is_asked_to_and_its_call_goes_on() {
    let d = Deployment::new();
    let api = demanding_service();
    let gateway = waiting_gateway(&d, &api);
    let client = opening_urls(&gateway, "ann-key").initialized("2025-11-25");
    for (action, ending) in [("cancel", "account_required"), ("accept", "ok")] {
        let mut stream = client.start_call("api__who", json!({})).response();
        let question = stream.next_event().unwrap();
        assert_eq!(question["params"]["mode"], "url");
        assert!(question["params"]["elicitationId"].is_string());
        link_in(question["params"]["url"].as_str().unwrap());
        client.answer(&question, json!({ "action": action }));
        if action == "accept" {
            paste(&d, "api", Some("ann"), "good-token-of-ann");
        }
        assert_eq!(outcome(&stream.json()), ending);
    }
    assert_eq!(api.received().len(), 1);
}

#[test]
fn a_modern_clients_call_goes_on_only_if_its_user_has_agreed() {
    let d = Deployment::new();
    let api = demanding_service();
    let gateway = waiting_gateway(&d, &api);
    for (name, action, ending) in [("ann", "decline", "account_required"), ("bob", "accept", "ok")]
    {
        let client = opening_urls(&gateway, &format!("{name}-key"));
        let asked = client.call("api__who", json!({}))["result"].take();
        let question = &asked["inputRequests"]["toolgate-connect"]["params"];
        link_in(question["url"].as_str().unwrap());
        paste(&d, "api", Some(name), "good-token");
        let retry = json!({
            "name": "api__who",
            "arguments": {},
            "requestState": asked["requestState"],
            "inputResponses": { "toolgate-connect": { "action": action } },
        });
        assert_eq!(outcome(&client.request("tools/call", retry)), ending);
    }
    assert_eq!(api.received().len(), 1);
}

#[test]
fn a_client_that_has_only_forms_gets_the_link_as_text() {
    let d = Deployment::new();
    let gateway = waiting_gateway(&d, &demanding_service());
    let refusal = gateway.modern().with_key("ann-key").eliciting().call("api__who", json!({}));
    link_in(text(&refusal));
}
