//! `x-agentkit`.

use super::*;

fn marked(of_document: Value) -> Value {
    let kit = json!({ "description": "Pays a bill.", "category": "Money Matters", "rate_limit": "1req/h" });
    let mut spec = description(json!({
        "/pay": { "post": { "operationId": "pay", "summary": "For people.", "x-agentkit": kit } },
        "/a": { "get": {} },
        "/b": { "get": {} },
        "/odd": { "get": { "x-agentkit": { "rate_limit": "plenty" } } },
    }));
    if !of_document.is_null() {
        spec["x-agentkit"] = of_document;
    }
    spec
}

#[test]
fn it_describes_labels_and_limits() {
    let api = Setup::new(
        &marked(json!({ "description": "The shop.", "category": "shop", "rate_limit": "2req/h" })),
        "",
    );
    let tools = api.client.list();
    assert_eq!(
        (&listed(&tools, "pay")["description"], &listed(&tools, "pay")["_meta"]),
        (&json!("Pays a bill.\n\nPOST /pay"), &json!({ "toolgate/category": "money-matters" }))
    );
    assert_eq!(listed(&tools, "get_a")["description"], "The shop.\n\nGET /a");
    assert_contains(api.client.send("server/discover", json!({}), &[]).response().json()["result"]["instructions"].as_str().unwrap(), "The shop.");
    assert_contains(reason(&api.d.tools(), "get_odd"), "`plenty`, which is not a rate");

    let outcomes =
        ["pay", "pay", "get_a", "get_b", "get_a"].map(|tool| outcome(&api.call(tool, json!({}))));
    assert_eq!(outcomes, ["ok", "rate_limited", "ok", "ok", "rate_limited"]);
    assert_contains(
        text(&api.d.call("api__get_b", json!({}))),
        "Limit x-agentkit of api (2/h) is used up",
    );
    assert_eq!(api.service.received().len(), 3);

    api.d.policy("[[rule]]\nid = 'r'\nlabels = ['category:money-*']\naction = 'deny'");
    assert_eq!(names(&api.d.tools()["tools"]), ["api__get_a", "api__get_b"]);
}

#[test]
fn a_namespace_can_require_it() {
    let served = |spec: Value, setting: &str| {
        let d = Deployment::new();
        d.api(&spec, "http://127.0.0.1:1", &format!("openapi.require_agentkit = {setting}"));
        d.tools()
    };
    let report = served(marked(Value::Null), "true");
    assert_eq!(names(&report["tools"]), ["api__pay"]);
    assert_contains(reason(&report, "get_a"), "no `x-agentkit`, which the namespace requires");
    assert_eq!(names(&served(marked(json!({})), "true")["tools"]).len(), 3);
    assert_eq!(names(&served(marked(json!({})), "'operation'")["tools"]), ["api__pay"]);
}

#[test]
fn requires_auth_without_a_credential_is_an_error_at_load() {
    let (d, mut spec) =
        (Deployment::new(), description(json!({ "/a": { "get": {} }, "/b": { "get": {} } })));
    spec["components"] =
        json!({ "securitySchemes": { "main": { "type": "http", "scheme": "bearer" } } });
    spec["x-agentkit"] = json!({ "requires_auth": true });
    let advice =
        "`requires_auth`, and no credential is configured; give `[openapi.auth.main]` a `token`";
    d.api(&spec, "http://127.0.0.1:1", "openapi.headers.x-trace = 'on'");
    assert_contains(&d.run(&["check"]).exits(1).stdout, advice);
    let namespace = &d.tools()["namespaces"][0];
    assert_eq!(namespace["state"], "down");
    assert_contains(namespace["detail"].as_str().unwrap(), advice);

    spec["paths"]["/b"]["get"]["x-agentkit"] = json!({ "requires_auth": false });
    d.api(&spec, "http://127.0.0.1:1", "");
    assert_contains(&d.run(&["check"]).exits(1).stdout, "api__get_a: GET /a is skipped");
    assert_eq!(names(&d.tools()["tools"]), ["api__get_b"]);
    for credential in [
        "openapi.auth.main.token = 'hush-hush'",
        "openapi.headers.Authorization = 'Bearer hush-hush'",
    ] {
        d.api(&spec, "http://127.0.0.1:1", credential);
        d.run(&["check", "--strict"]).exits(0);
    }
}
