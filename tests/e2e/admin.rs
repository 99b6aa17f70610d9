//! The admin API's door, and its roles.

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
    d.policy("[[rule]]\nid = 'mine'\ntools = ['a__read']\naction = 'ask'\napprover = 'user'");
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
