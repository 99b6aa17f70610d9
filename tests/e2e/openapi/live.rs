//! `check --live`.

use super::*;

#[test]
fn reads_are_called_with_their_examples_and_their_answers_are_checked() {
    let get = |id: &str, more: Value| {
        let responses = json!({ "200": { "content": { "application/json": { "schema": { "required": ["name"] } } } } });
        json!({ "get": { "operationId": id, "parameters": [parameter("id", "path", more)], "responses": responses }, "delete": {} })
    };
    let spec = description(json!({
        "/good/{id}": get("good", json!({ "example": 7, "schema": { "type": "string" } })),
        "/astray/{id}": get("astray", json!({ "examples": { "first": { "value": "x" } } })),
        "/gone/{id}": get("gone", json!({ "schema": { "type": "array", "items": { "enum": ["y"] } } })),
        "/bare/{id}": get("bare", json!({})),
        "/guarded/{id}": get("guarded", json!({ "example": 1 })),
    }));
    let service = Service::new(|request| match &*request.target {
        "/good/7" => Reply::json(200, json!({ "name": "n" })),
        "/astray/x" => Reply::json(200, "{}"),
        _ => Reply::new(404, "text/plain", "no such thing"),
    });
    let d = Deployment::new();
    d.api(&spec, &service.url, "");
    d.policy("[[rule]]\nid = 'r'\ntools = ['api__guarded']\naction = 'ask'");
    d.run(&["check", "--strict"]).exits(0);
    assert!(service.received().is_empty());

    let report = d.run(&["check", "--live", "--json"]).exits(1).json();
    let found = |probe: &Value| {
        format!("{} {} {}", probe["tool"], probe["outcome"], probe["detail"])
            .replace(['"', '\\'], "")
    };
    assert_eq!(
        Vec::from_iter(report["live"].as_array().unwrap().iter().map(found)),
        [
            "api__astray strays `body` lacks name",
            "api__bare skipped `id` has no example",
            "api__gone failed HTTP 404 Not Found no such thing",
            "api__good ok null",
            "api__guarded skipped policy does not let it pass unasked",
        ]
    );
    assert_eq!(
        Vec::from_iter(service.received().into_iter().map(|request| request.method)),
        ["GET"; 3]
    );
    assert_eq!((d.ledger().len(), d.requests().len()), (3, 0));

    d.api(&spec, &service.url, "exclude = ['astray', 'gone']");
    assert_contains(
        &d.run(&["check", "--live"]).exits(0).stdout,
        "Called 1 of 3 reads, and 1 answered as described.",
    );
    d.namespace("absent", "mcp.command = ['/no/such/program']");
    assert_contains(&d.run(&["check", "--live"]).exits(1).stdout, "absent is down");
    d.policy("[[rule]]");
    assert_contains(&d.run(&["check", "--live"]).exits(1).stdout, "`--live` calls nothing");
}
