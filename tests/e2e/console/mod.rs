//! The admin API against its description, and the console in a browser.

mod browser;
mod own;

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::keys::{add, key};
use crate::support::peers::{Node, chromium};
use crate::support::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

/// A deployment with a request for approval, an uncertain call, and a drifted tool.
fn eventful(d: &Deployment, client: impl Fn(&Gateway) -> Client) -> Gateway {
    let described = |text: &str| {
        json!({
            "name": "note",
            "description": text,
            "inputSchema": { "type": "object" },
        })
    };
    let tools = |text: &str| {
        let read = tool("read", json!({ "readOnlyHint": true }));
        json!({ "tools": [read, tool("write", json!({})), described(text)] })
    };
    // A change that a principal's own child announces would be noticed only a minute later.
    let settings = "trust = 'reviewed'\nmcp.isolation = 'shared'";
    let upstream = d.scripted("a", Transport::Stdio, settings, tools("Keeps a note."));
    d.upstream("b", TRUSTED);
    d.policy(
        "[[rule]]\nid = 'no-dotenv'\nwhen = 'has(args.path) && args.path == \".env\"'\n\
         action = 'deny'",
    );
    let gateway = d.serve();
    let client = client(&gateway).in_run("job");
    client.call("a__read", json!({ "path": ".env" }));
    client.call("a__read", json!({ "is_error": MARKUP }));
    client.call("a__write", json!({ "amount": 9_007_199_254_740_993_u64, "to": "ann\u{202e}" }));
    client.call("b__write", json!({ "exit": 1 }));
    upstream.set_script(tools(&format!("Keeps a {MARKUP} note.")));
    client.call("a__read", json!({ "announce": true }));
    d.events("drifted", 1);
    d.ledger_of(5);
    gateway
}

fn link(d: &Deployment) -> String {
    d.run(&["console", "--json"]).exits(0).json()["url"].as_str().unwrap().into()
}

/// A console of its own, with its link.
fn own_console(d: &Deployment) -> (Process, String) {
    let mut command = d.command(&["console", "--no-open", "--listen", "127.0.0.1:0"]);
    let mut console =
        Process(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let link = BufReader::new(console.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (console, link)
}

#[test]
fn every_route_answers_as_described_and_only_to_its_role() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let keys = ["viewer", "approver", "admin"]
        .map(|role| (role, key(&add(&d, &[role, "--role", role])).to_owned()));
    let own = key(&add(&d, &["ann", "--role", "admin"])).to_owned();
    let gateway = eventful(&d, |gateway| gateway.modern().with_key("ann-key"));
    let get = |path: &str| gateway.admin(&keys[0].1, &format!("GET /api/{path}"), "").json();
    let (description, drift, doubt) = (
        get("openapi.json"),
        get("tools")["drift"][0].take(),
        get("calls?state=uncertain")["calls"][0]["id"].take(),
    );
    let resolve = format!("POST /api/calls/{}/resolve", doubt.as_str().unwrap());
    assert_eq!(gateway.admin(&own, &resolve, r#"{"as":"failed"}"#).status, 403);
    assert_eq!(
        gateway.admin(&own, "POST /api/pins", r#"{"name":"a__note","hash":"sha256:other"}"#).status,
        409
    );

    gateway.modern().with_key("ann-key").call("a__write", json!({}));
    let [approval, to_reject] = [0, 1].map(|index| d.requests()[index]["id"].take());
    for (path, operations) in description["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, _)| path.starts_with("/api/") && *path != "/api/sessions")
    {
        // So a suspension is made before it is lifted.
        for (method, operation) in operations.as_object().unwrap().iter().rev() {
            let id = match operation["operationId"].as_str().unwrap() {
                "reject" => &to_reject,
                _ if path.contains("approvals") => &approval,
                _ => &doubt,
            };
            let request = format!("{} {path}", method.to_uppercase())
                .replace("{id}", id.as_str().unwrap())
                .replace("{kind}/{name}", "namespace/b")
                .replace("{name}", "bob");
            let body = match operation["operationId"].as_str().unwrap() {
                "resolveCall" => json!({ "as": "failed" }).to_string(),
                "approveDrift" => {
                    json!({ "name": drift["name"], "hash": drift["hash"] }).to_string()
                }
                "find" => json!({ "text": "job" }).to_string(),
                "explainCall" => json!({ "tool": "a__write", "principal": "bob" }).to_string(),
                _ => String::new(),
            };
            let least = keys.iter().position(|(role, _)| operation["x-role"] == *role).unwrap();
            assert_eq!(gateway.admin("", &request, &body).status, 401, "{request}");
            keys[..least].iter().for_each(|(_, key)| {
                assert_eq!(gateway.admin(key, &request, &body).status, 403, "{request}")
            });
            let response = gateway.admin(&keys[least].1, &request, &body);
            let media = response.headers["content-type"].clone();
            let mut schema = operation["responses"]["200"]["content"][&media]["schema"].clone();
            assert!(response.status == 200 && schema.is_object(), "{request}: {media}");
            schema["components"] = description["components"].clone();
            let answer =
                if media == "application/json" { response.json() } else { response.text().into() };
            jsonschema::validate(&schema, &answer)
                .unwrap_or_else(|error| panic!("{request}: {error} in {answer}"));
        }
    }
    assert_eq!(
        (get("status")["drift"].take(), d.events("pin_approved", 1)[0]["by"].take()),
        (json!(0), json!("operator:admin"))
    );
    assert_eq!(get("calls?limit=0"), get("calls?limit=1000"));
    let page = get("calls?limit=3");
    assert_eq!(
        (
            &page["more"],
            get(&format!("calls?before={}", page["calls"][2]["id"].as_str().unwrap()))["calls"]
                .as_array()
                .unwrap()
                .len()
        ),
        (&json!(true), 3)
    );
    ["calls?limit=1001", "calls?state=fine", "calls?colour=red", "overview?window=x"]
        .iter()
        .for_each(|path| assert!(get(path)["error"].is_string(), "{path}"));
}

#[test]
fn a_link_signs_in_once_with_or_without_a_running_gateway() {
    let d = Deployment::new();
    let gateway = d.serve();
    let (first, fetch) = (link(&d), |address: &str, request, token: &str| {
        HttpResponse::fetch(address, request, &[("authorization", &format!("Bearer {token}"))], "")
    });
    let ticket =
        first.strip_prefix(&format!("http://{}/#ticket=", gateway.admin_address())).unwrap();
    assert_eq!(gateway.admin(ticket, "GET /api/me", "").status, 401);
    let session = gateway.admin(ticket, "POST /api/sessions", "").json()["token"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        [
            gateway.admin(ticket, "POST /api/sessions", "").status,
            gateway.admin(&session, "POST /api/sessions", "").status
        ],
        [401, 400]
    );
    // It is killed, so its address is still on disk.
    drop(gateway);

    for status in [200, 401] {
        let mut console = Process(
            d.command(&["console"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(),
        );
        let own = BufReader::new(console.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        assert_eq!(
            fetch(own.split('/').nth(2).unwrap(), "GET /api/calls", &session).status,
            status
        );
        std::fs::remove_file(d.path(".toolgate/admin.token")).unwrap();
    }
}

#[test]
fn signing_out_ends_that_session_for_every_gateway() {
    let d = Deployment::new();
    let gateway = d.serve();
    let [ended, other] = [(); 2].map(|()| {
        let session =
            gateway.admin(link(&d).rsplit('=').next().unwrap(), "POST /api/sessions", "").json();
        session["token"].as_str().unwrap().to_owned()
    });
    assert_eq!(gateway.admin(&ended, "DELETE /api/sessions", "").status, 200);
    for gateway in [&gateway, &d.serve()] {
        assert_eq!(
            [&ended, &other].map(|session| gateway.admin(session, "GET /api/me", "").status),
            [401, 200]
        );
    }
}

#[test]
fn an_operator_can_do_it_all_in_a_browser_and_no_text_becomes_markup() {
    let Some((node, browser)) = Node::find().zip(chromium()) else { return };
    let d = Deployment::new();
    d.agent("x", "tools: b__read");
    d.write(
        "script.yaml",
        json!({ "turns": [{ "calls": [{ "tool": "b__read" }] }, { "say": MARKUP }] }).to_string(),
    );
    let gateway = eventful(&d, Gateway::modern);
    let plan = json!({
        "browser": browser,
        "link": link(&d),
        "token": d.read(".toolgate/admin.token"),
        "markup": MARKUP,
        "toolgate": toolgate_binary(),
    });
    node.run_script("console.ts", &d, &plan);

    assert_eq!(d.events("approved", 1)[0]["ruling"], "once");
    let resolved = d.ledger().remove(3);
    assert_eq!(
        (&resolved["state"], &resolved["resolution"]["note"]),
        (&json!("succeeded"), &json!("the row is there"))
    );
    assert!(names(&gateway.modern().list()).contains(&json!("a__note")));
}
