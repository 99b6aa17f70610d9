//! No argument changes where a request goes, or what the gateway puts in it.

use super::*;

#[test]
fn no_value_leaves_its_segment_and_a_refusal_leaves_no_doubt() {
    let get = json!({ "get": {}, "delete": {} });
    let api = Setup::new(
        &description(
            json!({ "/files/{name}/meta": get, "/{a}{b}": get, "/x/../admin": get, "@host.invalid/y": get }),
        ),
        "breaker.failures = 1",
    );
    for name in ["..", ".", "", "../admin", "a/../../b", "..\\admin"] {
        assert_contains(
            &api.refused("delete_files_name_meta", json!({ "name": name })),
            "part of a path",
        );
    }
    api.refused("get_a_b", json!({ "a": "", "b": "" }));
    assert_eq!(each(&api.d.ledger_of(7), "state"), ["refused"; 7]);
    for (name, written) in [
        ("%2e%2e", "%252e%252e"),
        ("..;", "..%3B"),
        ("//host.invalid", "%2F%2Fhost.invalid"),
        ("a\r\nX: y", "a%0D%0AX%3A%20y"),
    ] {
        assert_eq!(
            api.sent("get_files_name_meta", json!({ "name": name })).target,
            format!("/v2/files/{written}/meta")
        );
    }
    assert_eq!(api.sent("get_host_invalid_y", json!({})).target, "/v2/@host.invalid/y");
    assert_contains(reason(&api.d.tools(), "get_x_admin"), "leads out of");
}

#[test]
fn no_argument_adds_a_header_or_replaces_a_credential_or_another_argument() {
    let headers =
        ["Authorization", "Host", "Content-Length", "X-HTTP-Method-Override", "X-Tenant", "X-Note"];
    let mut parameters = Vec::from_iter(
        headers.map(|name| parameter(name, "header", json!({ "required": name != "X-Note" }))),
    );
    parameters.extend(
        ["api_key", "version", "owner", "options"].map(|name| parameter(name, "query", json!({}))),
    );
    parameters.push(parameter("raw", "cookie", json!({ "style": "cookie" })));
    let open = json!({ "properties": { "role": {} }, "additionalProperties": true });
    let mut spec = description(json!({ "/a": {
        "get": { "operationId": "get", "parameters": parameters },
        "post": taking("form", "application/x-www-form-urlencoded", open),
    } }));
    spec["components"] = json!({ "securitySchemes": { "key": { "type": "apiKey", "in": "query", "name": "api_key" } } });
    spec["security"] = json!([{ "key": [] }]);
    let api = Setup::new(
        &spec,
        "openapi.auth.key.key = 'the-real-key'\nopenapi.headers.x-tenant = 'ours'\nopenapi.query.version = '7'",
    );

    assert_eq!(keys(&api.schema("get")["properties"]), ["X-Note", "options", "owner", "raw"]);
    let request = api.sent("get", json!({ "X-Note": "é", "options": { "page": 2 } }));
    assert_eq!(
        (&*request.target, request.header("x-tenant"), request.header("x-note")),
        ("/v2/a?page=2&version=7&api_key=the-real-key", "ours", "é")
    );
    for arguments in [
        json!({ "Authorization": "x" }),
        json!({ "api_key": "x" }),
        json!({ "X-Note": "a\r\nX-Admin: 1" }),
        json!({ "raw": "a;session=1" }),
    ] {
        api.refused("get", arguments);
    }
    for key in ["api_key", "API.KEY", "api_key[0]", "version", "owner", "_method"] {
        assert_contains(
            &api.refused("get", json!({ "options": { key: "x" } })),
            "would take the place",
        );
    }
    assert_eq!(api.sent("form", json!({ "other": 1 })).text(), "other=1");
    for key in ["api_key", "role[x]", "_method"] {
        api.refused("form", json!({ key: "x" }));
    }
}

#[test]
fn no_redirect_leads_a_call_to_another_private_origin() {
    let elsewhere = Service::agreeing();
    let away = elsewhere.url.clone();
    let service = Service::new(move |request| match request.target.rsplit('/').next().unwrap() {
        "moved" => Reply::new(307, "", "").with("location", "here"),
        "away" => Reply::new(302, "", "").with("location", &away),
        "loop" => Reply::new(301, "", "").with("location", "loop"),
        "done" => Reply::new(303, "", "").with("location", "/things/7"),
        _ => Reply::json(200, "{}"),
    });
    let api = Setup::with(
        service,
        &description(json!({ "/{to}": { "get": {}, "post": {} } })),
        "openapi.headers.authorization = 'Bearer the-real-key'",
    );
    let request = api.sent("get_to", json!({ "to": "moved" }));
    assert_eq!(
        (&*request.target, request.header("authorization")),
        ("/v2/here", "Bearer the-real-key")
    );
    let response = api.call("get_to", json!({ "to": "away" }));
    assert_eq!(
        (text(&response), &response["result"]["isError"]),
        (&*format!("HTTP 302 Found to {}, which is not followed", elsewhere.url), &json!(true))
    );
    assert_contains(text(&api.call("get_to", json!({ "to": "loop" }))), "HTTP 301");

    let before = api.service.received().len();
    assert_eq!(api.sent("post_to", json!({ "to": "moved" })).target, "/v2/here");
    assert_eq!(outcome(&api.call("post_to", json!({ "to": "away" }))), "outcome_uncertain");
    assert_eq!(
        block(&api.call("post_to", json!({ "to": "done" })), 1),
        "Response headers:\nlocation: /things/7"
    );
    assert_eq!((api.service.received().len(), elsewhere.received().len()), (before + 5, 0));
}

#[test]
fn a_changed_method_path_or_server_is_drift_and_nothing_is_sent_until_it_is_approved() {
    let (service, other, d) = (Service::agreeing(), Service::agreeing(), Deployment::new());
    let spec = |method: &str, path: &str, server: &Service| {
        let mut spec = description(
            json!({ path: { method: { "operationId": "it", "summary": "Does it." } }, "/same": { "get": {}, "servers": [{ "url": service.url }] } }),
        );
        spec["servers"] = json!([{ "url": server.url }]);
        spec
    };
    d.api(&spec("put", "/a", &service), "", "");
    let gateway = d.serve();
    let client = gateway.modern();
    assert_eq!(outcome(&client.call("api__it", json!({}))), "ok");
    assert_eq!(
        keys(listed(&client.list(), "it")),
        ["annotations", "description", "inputSchema", "name"]
    );
    for (changed, field) in [
        (spec("patch", "/a", &service), "method"),
        (spec("put", "/b", &service), "path"),
        (spec("put", "/a", &other), "server.url"),
    ] {
        d.write("specs/api.json", changed.to_string());
        let diff = d.run(&["lock", "diff", "--json"]).exits(0).json();
        let changes = diff["findings"][0]["changes"].as_array().unwrap();
        assert!(
            changes.iter().any(|change| change["field"] == format!("toolgate.request.{field}")
                && change["widens"].is_string()),
            "{diff}"
        );
    }
    until("the tool is withheld", || names(&client.list()) == ["api__get_same"]);
    assert_eq!(outcome(&client.call("api__it", json!({}))), "schema_changed");
    assert_eq!((service.received().len(), other.received().len()), (1, 0));
    d.run(&["lock", "approve", "api"]).exits(0);
    until("the tool is back", || outcome(&client.call("api__it", json!({}))) == "ok");
    assert_eq!(other.last().target, "/a");
}

#[test]
fn a_declared_name_cannot_stand_for_a_credential_nor_a_nested_key_for_an_argument() {
    let mut form = taking(
        "form",
        "application/x-www-form-urlencoded",
        json!({ "properties": { "API_KEY": {}, "a": {} }, "required": ["API_KEY"] }),
    );
    form["parameters"] = json!([
        parameter("access_token", "query", json!({})),
        parameter("filter", "query", json!({ "style": "deepObject" })),
        parameter("filter[owner]", "query", json!({ "schema": { "enum": ["me"] } })),
    ]);
    let mut spec = description(json!({ "/a": { "post": form } }));
    spec["components"] = json!({ "securitySchemes": { "key": { "type": "apiKey", "in": "query", "name": "api_key" }, "token": { "type": "http", "scheme": "bearer" } } });
    spec["security"] = json!([{ "key": [] }, { "token": [] }]);
    let api = Setup::new(&spec, "openapi.auth.key.key = 'the-real-key'");
    assert_eq!(keys(&api.schema("form")["properties"]), ["a", "filter", "filter_owner"]);
    for key in ["owner", "Owner]x", "owner]["] {
        assert_contains(
            &api.refused("form", json!({ "filter": { key: "root" } })),
            "would take the place",
        );
    }
    assert_eq!(
        api.sent("form", json!({ "filter": { "owners": 2 } })).target,
        "/v2/a?filter%5Bowners%5D=2&api_key=the-real-key"
    );
}

#[test]
fn references_that_multiply_cost_their_tool_and_no_more() {
    let level = |n: usize| json!({ "$ref": format!("#/components/schemas/L{n}") });
    let mut spec = description(json!({ "/a": {
        "post": taking_json("deep", json!({ "properties": { "p": level(0) } })),
        "put": taking_json("shallow", json!({ "properties": { "p": level(35) } })),
    } }));
    let levels =
        (0..40).map(|n| (format!("L{n}"), json!({ "allOf": [level(n + 1), level(n + 1)] })));
    spec["components"]["schemas"] =
        levels.chain([("L40".into(), json!({ "type": "object" }))]).collect();
    let api = Setup::new(&spec, "");
    assert_contains(reason(&api.d.tools(), "deep"), "over 20000 schemas to one value");
    api.sent("shallow", json!({ "p": {} }));
    api.refused("shallow", json!({ "p": 1 }));
}
