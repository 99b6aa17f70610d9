//! Who may use the admin API, and that it does what the command line does.

use std::os::unix::fs::PermissionsExt;

use crate::keys::{add, key};
use crate::support::*;

const ROUTES: [&str; 6] = [
    "GET /api/me",
    "GET /api/approvals",
    "POST /api/approvals/X/approve",
    "GET /api/suspensions",
    "PUT /api/suspensions/namespace/a",
    "GET /api/nothing",
];

fn request_of(gateway: &Gateway, d: &Deployment, key: &str, tool: &str) -> String {
    assert_eq!(outcome(&gateway.modern().with_key(key).call(tool, json!({}))), "approval_required");
    format!("POST /api/approvals/{}", d.requests().pop().unwrap()["id"].as_str().unwrap())
}

#[test]
fn it_always_wants_a_credential_and_by_default_that_is_the_state_folders_token() {
    let d = Deployment::new();
    d.upstream("a", "");
    let gateway = d.serve();
    ROUTES.iter().for_each(|route| assert_eq!(gateway.admin("", route, "").status, 401));
    assert_eq!(
        d.path(".toolgate/admin.token").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    let token = d.read(".toolgate/admin.token");
    let request = request_of(&gateway, &d, "", "a__write");
    assert_eq!(
        gateway.admin(token.trim(), "GET /api/approvals", "").json()["approvals"],
        json!(d.requests())
    );
    assert_eq!(
        gateway.admin(token.trim(), &format!("{request}/approve"), r#"{"For":"1h"}"#).status,
        400
    );
    assert_eq!(
        gateway.admin(token.trim(), &format!("{request}/approve"), r#"{"for":"1h"}"#).json()["grant"],
        "time"
    );
    assert_eq!(gateway.admin(token.trim(), &format!("{request}/approve"), "").status, 409);
    assert_eq!(outcome(&gateway.modern().call("a__write", json!({ "n": 1 }))), "ok");
    assert_eq!(
        gateway
            .http("GET /api/me", &[("authorization", &format!("Bearer {}", token.trim()))], "")
            .status,
        404
    );
    assert!(!(gateway.welcome.clone() + &gateway.stop()).contains(token.trim()));
}

#[test]
fn an_agents_key_opens_none_of_it_and_each_role_reaches_only_so_far() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    d.upstream("a", TRUSTED);
    let [admin, approver, viewer] = [("ann", "admin"), ("bob", "approver"), ("viv", "viewer")]
        .map(|(name, role)| add(&d, &[name, "--role", role]));
    let gateway = d.serve();
    let statuses = |key: &str| ROUTES.map(|route| gateway.admin(key, route, "").status);
    assert_eq!(statuses("ann-key"), [401; 6]);
    assert_eq!(statuses(key(&viewer)), [200, 200, 403, 200, 403, 404]);
    assert_eq!(statuses(key(&approver)), [200, 200, 404, 200, 403, 404]);
    assert_eq!(statuses(key(&admin)), [200, 200, 404, 200, 200, 404]);
    assert_eq!(
        [key(&admin), d.read(".toolgate/admin.token").trim()].map(|key| gateway.status_with(key)),
        [401, 401]
    );

    let read = || outcome(&gateway.modern().with_key("bob-key").call("a__read", json!({})));
    assert_eq!(
        (read(), &d.events("suspended", 1)[0]["by"]),
        ("unknown".into(), &json!("operator:ann"))
    );
    assert_eq!(gateway.admin(key(&admin), "PUT /api/suspensions/tool/a__raed", "").status, 404);
    assert_eq!(
        (gateway.admin(key(&admin), "DELETE /api/suspensions/namespace/a", "").status, read()),
        (200, "ok".into())
    );
    assert_eq!(d.events("login_failed", 1)[0]["listener"], "admin");

    d.run(&["suspend", "principal", "ann"]).exits(0);
    assert_eq!(statuses(key(&admin)), [403; 6]);
    assert_eq!(gateway.admin(key(&admin), "DELETE /api/suspensions/principal/ann", "").status, 403);
    assert_eq!(gateway.admin(key(&viewer), "GET /api/me", "").status, 200);
    assert_contains(
        &d.run(&["keys", "add", "viv", "--role", "admin"]).exits(2).stderr,
        "would change too",
    );
}

#[test]
fn nobody_gives_an_operators_approval_to_a_call_of_their_own() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    d.policy(
        "[[rule]]\nid = 'mine'\ntools = ['a__read']\naction = 'ask'\n\
        approver = 'user'\nmax_grant = 'once'",
    );
    let upstream = d.upstream("a", "");
    let [ann, bob] = ["ann", "bob"].map(|name| add(&d, &[name, "--role", "admin"]));
    let gateway = d.serve();
    let approve = |who: &Value, request: &str, body| {
        gateway.admin(key(who), &format!("{request}/approve"), body).status
    };
    let request = request_of(&gateway, &d, "ann-key", "a__write");
    assert_eq!(
        [approve(&ann, &request, ""), approve(&ann, &request, r#"{"for":"run"}"#)],
        [403, 403]
    );
    assert_eq!(
        (request_of(&gateway, &d, "ann-key", "a__write"), upstream.calls().len()),
        (request.clone(), 0)
    );
    assert_eq!(approve(&bob, &request, ""), 200);
    assert_eq!(outcome(&gateway.modern().with_key("ann-key").call("a__write", json!({}))), "ok");

    let request = request_of(&gateway, &d, "ann-key", "a__read");
    assert_eq!(
        [approve(&ann, &request, r#"{"for":"1h"}"#), approve(&ann, &request, "")],
        [403, 200],
        "as any user could"
    );
}

#[test]
fn a_providers_token_needs_the_admins_own_audience_and_a_role() {
    let (d, provider) = (Deployment::new(), Provider::new());
    d.configure(&format!(
        "{}[admin]\naudience = 'console'\nroles = {{ security = 'approver' }}",
        provider.settings()
    ));
    let gateway = d.serve();
    let token = |audience: Value, group: &str| {
        provider.token(json!({ "aud": audience, "groups": [group] }))
    };
    let (good, agents) = (token(json!("console"), "security"), token(json!("gateway"), "security"));
    assert_eq!(
        gateway.admin(&good, "GET /api/me", "").json(),
        json!({ "principal": "cleo", "role": "approver" })
    );
    assert_eq!([gateway.status_with(&good), gateway.status_with(&agents)], [401, 200]);
    for token in
        [agents, token(json!(["gateway", "console"]), "security"), token(json!("console"), "sales")]
    {
        assert_eq!(gateway.admin(&token, "GET /api/me", "").status, 401);
    }
    d.configure(&format!("{}[admin]\naudience = 'gateway'", provider.settings()));
    d.run(&["check"]).exits(1);
}

fn admin_token(d: &Deployment) -> String {
    d.read(".toolgate/admin.token").trim().to_owned()
}

/// A script with the tool `read`, described in these words, and with the `others`.
fn offering(description: &str, others: &[&str]) -> Value {
    let mut read = tool("read", json!({}));
    read["description"] = description.into();
    let others = others.iter().map(|name| tool(name, json!({})));
    json!({ "tools": Value::from_iter([read].into_iter().chain(others)) })
}

#[test]
fn both_fronts_take_secrets_out_of_an_operators_words_and_cap_them() {
    let d = Deployment::new();
    d.upstream("a", &format!("{TRUSTED}\nmcp.env.API_TOKEN = 's3cr3t-env'"));
    d.upstream("b", TRUSTED);
    let gateway = d.serve();
    let token = admin_token(&d);
    for name in ["a__write", "b__write"] {
        let response = gateway.modern().call(name, json!({ "exit": 1 }));
        assert_eq!(outcome(&response), "outcome_uncertain");
    }
    let ids = each(&d.ledger_of(2), "id");
    let words = format!("Checked with s3cr3t-env. {}", "x".repeat(5000));

    let id = ids[0].as_str().unwrap();
    d.run(&["ledger", "resolve", id, "--as", "failed", "--note", &words]).exits(0);
    let resolve = format!("POST /api/calls/{}/resolve", ids[1].as_str().unwrap());
    let body = json!({ "as": "failed", "note": words }).to_string();
    assert_eq!(gateway.admin(&token, &resolve, &body).status, 200);
    assert_eq!(gateway.admin(&token, &resolve, &body).status, 409);
    d.run(&["suspend", "namespace", "a", "--reason", &words]).exits(0);
    let body = json!({ "reason": words }).to_string();
    assert_eq!(gateway.admin(&token, "PUT /api/suspensions/namespace/b", &body).status, 200);

    let mut stored = each(&each(&d.ledger(), "resolution"), "note");
    stored.extend(each(&d.events("suspended", 2), "reason"));
    let first = stored[0].as_str().unwrap();
    assert!(first.starts_with("Checked with ") && !first.contains("s3cr3t"), "{first}");
    assert!(first.len() < 2100);
    assert_eq!(stored, [first; 4]);
}

#[test]
fn both_fronts_suspend_a_withheld_tool_by_either_of_its_names() {
    let d = Deployment::new();
    let settings = "trust = 'trusted'\nprefix = 'p'";
    let upstream = d.scripted("a", Transport::Stdio, settings, offering("One.", &[]));
    d.run(&["lock"]).exits(0);
    upstream.set_script(offering("Two.", &["fresh"]));
    let gateway = d.serve();
    let token = admin_token(&d);
    until("both tools are withheld", || {
        let tools = gateway.admin(&token, "GET /api/tools", "").json();
        each(tools["withheld"].as_array().unwrap(), "name") == ["a__fresh", "a__read"]
    });
    for (name, canonical) in [
        ("a__read", "a__read"),
        ("p__read", "a__read"),
        ("a__fresh", "a__fresh"),
        ("p__fresh", "a__fresh"),
        ("a__resources/read", "a__resources/read"),
    ] {
        let route = format!("/api/suspensions/tool/{name}");
        let by_command = d.run(&["suspend", "tool", name, "--json"]).exits(0).json();
        assert_eq!(by_command["name"], canonical);
        assert_eq!(gateway.admin(&token, &format!("DELETE {route}"), "").status, 200);
        assert_eq!(gateway.admin(&token, &format!("PUT {route}"), "").json(), by_command);
        d.run(&["resume", "tool", name]).exits(0);
    }
    let refusal = gateway.admin(&token, "PUT /api/suspensions/tool/a__frsh", "").json();
    let refusal = refusal["error"].as_str().unwrap();
    assert_contains(refusal, "did you mean `a__fresh`?");
    assert_contains(&d.run(&["suspend", "tool", "a__frsh"]).exits(1).stderr, refusal);
}

#[test]
fn an_approval_by_either_front_ends_the_review_of_that_change_and_no_other() {
    for is_by_api in [false, true] {
        let d = Deployment::new();
        let upstream = d.scripted("a", Transport::Stdio, TRUSTED, offering("One.", &[]));
        d.run(&["lock"]).exits(0);
        upstream.set_script(offering("Two.", &["fresh"]));
        let findings = d.run(&["lock", "diff", "--json"]).exits(0).json()["findings"].take();
        let gateway = d.serve();
        let token = admin_token(&d);
        until("the gateway has seen the drift", || {
            gateway.admin(&token, "GET /api/status", "").json()["drift"] == 2
        });
        let approve = |finding: &Value| {
            if is_by_api {
                let body = json!({ "name": finding["name"], "hash": finding["hash"] }).to_string();
                assert_eq!(gateway.admin(&token, "POST /api/pins", &body).status, 200);
            } else {
                let [name, hash] = ["name", "hash"].map(|key| finding[key].as_str().unwrap());
                d.run(&["lock", "approve", &format!("{name}@{hash}")]).exits(0);
            }
        };

        assert_eq!(findings[1]["name"], "a__read");
        approve(&findings[1]);
        upstream.set_script(offering("Three.", &["fresh"]));
        // The review of `fresh` is still open, so a bare name is still held to what it showed.
        assert_contains(&d.run(&["lock", "approve", "a__read"]).exits(1).stderr, "not shown");
        approve(&findings[0]);
        d.run(&["lock", "approve", "a__read"]).exits(0);
        assert_eq!(each(&d.events("pin_approved", 3), "by"), ["operator"; 3]);
    }
}

#[test]
fn both_fronts_explain_a_call_alike() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.policy("[[rule]]\nid = 'big'\nwhen = 'args.amount > 5'\naction = 'ask'");
    d.run(&["lock"]).exits(0);
    let gateway = d.serve();
    let arguments = r#"{"amount":9}"#;
    let decision = || {
        let command = ["policy", "explain", "a__write", "--args", arguments, "--json"];
        let by_command = d.run(&command).exits(0).json();
        let body = json!({ "tool": "a__write", "args": arguments }).to_string();
        assert_eq!(gateway.admin(&admin_token(&d), "POST /api/explain", &body).json(), by_command);
        by_command["decision"].clone()
    };
    assert_eq!(decision(), "ask");
    d.run(&["suspend", "tool", "a__write"]).exits(0);
    assert_eq!(decision(), "deny");
}

#[test]
fn every_refusal_is_json_and_has_the_consoles_safety_headers() {
    let d = Deployment::new();
    let gateway = d.serve();
    let token = admin_token(&d);
    for (credential, request, body, status) in [
        ("", "POST /api/status", "", 401),
        ("", "POST /", "", 401),
        ("", "GET /console/nothing.js", "", 401),
        ("", "POST /api/sessions", "", 401),
        (&token, "POST /api/status", "", 404),
        (&token, "GET /api/sessions", "", 404),
        (&token, "PUT /api/suspensions/colour/red", "", 404),
        (&token, "GET /api/calls/%ff", "", 400),
        (&token, "POST /api/explain", "", 400),
        (&token, "POST /api/explain", r#"["a__read"]"#, 400),
        (&token, "POST /api/explain", r#"{"tool":"a__read","args":{}}"#, 400),
        (&token, "POST /api/calls/X/resolve", r#"{"as":"uncertain"}"#, 400),
    ] {
        let response = gateway.admin(credential, request, body);
        assert_eq!(response.status, status, "{request} {body}");
        assert_eq!(response.headers["x-content-type-options"], "nosniff", "{request}");
        assert_eq!(response.headers.contains_key("www-authenticate"), status == 401, "{request}");
        assert!(response.json()["error"].is_string(), "{request}");
    }
}
