//! Path values that span segments, and parameters that are null.

use super::*;

fn getting(id: &str, more: Value) -> Value {
    json!({ "get": { "operationId": id, "parameters": [parameter("v", "path", more)] } })
}

#[test]
fn a_value_spans_segments_where_that_is_declared_and_still_cannot_climb_or_end_the_path() {
    let written = ["{+v}", "{v+}", "{*v}", "{**v}", "{v...}", "{v:path}", "{v:.*}", "{v=**}"];
    let marked = ["allowReserved", "x-ms-skip-url-encoding", "x-multi-segment", "x-multiSegment"];
    let forms = written.map(|form| (form, json!({})));
    let forms = forms.into_iter().chain(marked.map(|key| ("{v}", json!({ key: true }))));
    let paths = forms
        .enumerate()
        .map(|(n, (form, more))| (format!("/p{n}/{form}/end"), getting(&format!("op{n}"), more)));
    let api = Setup::new(&description(paths.collect()), "");
    for n in 0..written.len() + marked.len() {
        let tool = format!("op{n}");
        let schema = api.schema(&tool);
        let [name] = keys(&schema["properties"])[..] else { panic!("{schema}") };
        assert_eq!(
            api.sent(&tool, json!({ name: "a b/%2e%2e/..;/c?d#e" })).target,
            format!("/v2/p{n}/a%20b/%252e%252e/..%3B/c%3Fd%23e/end")
        );
        for value in ["a/../b", "a/.", "..\\b", "/", ""] {
            api.refused(&tool, json!({ name: value }));
        }
    }
}

#[test]
fn a_value_keeps_to_its_pattern_and_to_what_its_own_parameter_declares() {
    let api = Setup::new(
        &description(json!({
            "/{v=shelves/*}": getting("shelf", json!({})),
            "/{v}/tags": getting("tags", json!({ "x-ms-skip-url-encoding": true })),
            "/one/{v}": getting("one", json!({ "x-ms-skip-url-encoding": false })),
            "/dot/{+v}.": getting("dot", json!({})),
        })),
        "",
    );
    let target = |tool, value| api.sent(tool, json!({ "v": value })).target;
    let shelf = |value| json!({ "v_shelves": value });
    assert_eq!(api.sent("shelf", shelf("shelves/1:purge")).target, "/v2/shelves/1%3Apurge");
    for value in ["shelves/1/books/2", "users/1", "shelves/"] {
        assert_contains(&api.refused("shelf", shelf(value)), "the form `shelves/*`");
    }
    assert_eq!(target("tags", "/subscriptions/1/a:b"), "/v2/subscriptions/1/a:b/tags");
    assert_eq!(target("one", "a/b"), "/v2/one/a%2Fb");
    api.refused("dot", json!({ "v": "a/" }));
}

#[test]
fn a_value_cannot_make_the_path_of_a_more_specific_operation() {
    let spanning = || json!({ "x-ms-skip-url-encoding": true });
    let named = |id: &str| json!({ "get": { "operationId": id } });
    let format = parameter("format", "path", json!({ "schema": { "enum": ["diff"] } }));
    let api = Setup::new(
        &description(json!({
            "/{v}": getting("any", spanning()),
            "/{v}/tags": getting("tags", spanning()),
            "/vaults/{+v}:open": getting("open", json!({})),
            "/vaults/{id}/{part}": named("part"),
            "/admin/keys": named("keys"),
            "/admin/tags": named("adminTags"),
            "/admin/{v}": getting("admin", json!({})),
            "/hidden/{id}/log": named("hidden"),
            "/jobs/run": { "post": {} },
            "/commits/{v}": getting("commit", json!({})),
            "/commits/{v}.{format}": { "get": { "operationId": "diff", "parameters": [format] } },
        })),
        "openapi.exclude = ['hidden']",
    );
    for (tool, value, advice) in [
        ("any", "admin/keys", "`keys`"),
        ("any", "/Admin//KEYS/", "`keys`"),
        ("any", "admin/users", "`admin`"),
        ("any", "vaults/a/b:open", "`open`"),
        ("any", "a/b/tags", "`tags`"),
        ("any", "hidden/7/log", "not offered as a tool"),
        ("tags", "admin", "`adminTags`"),
        ("admin", "keys", "`keys`"),
        ("commit", "v1.diff", "`diff`"),
    ] {
        assert_contains(&api.refused(tool, json!({ "v": value })), advice);
    }
    let verb = json!({ "id": "a", "part": "b:open" });
    assert_contains(&api.refused("part", verb), "`open`");
    for (tool, value, target) in [
        ("any", "admin/keys/old", "/v2/admin/keys/old"),
        ("any", "jobs/run", "/v2/jobs/run"),
        ("any", "a/b:open", "/v2/a/b:open"),
        ("open", "a/b", "/v2/vaults/a/b:open"),
        ("tags", "vaults/a", "/v2/vaults/a/tags"),
        ("admin", "keys/", "/v2/admin/keys%2F"),
        ("commit", "v1.2", "/v2/commits/v1.2"),
    ] {
        assert_eq!(api.sent(tool, json!({ "v": value })).target, target);
    }
}

#[test]
fn a_lock_from_before_values_could_span_segments_is_valid_and_served() {
    let service = Service::agreeing();
    let d = Deployment::new();
    let spec = serde_json::from_str(include_str!("../data/spanning-api.json")).unwrap();
    d.api(&spec, &service.url, "");
    d.write("gateway.lock", include_str!("../data/spanning-lock.json"));
    d.run(&["lock", "--check"]).exits(0);
    let gateway = d.serve();
    for (tool, argument) in [
        ("azure", "v"),
        ("github", "v"),
        ("starlette", "v_path"),
        ("google", "v_a"),
        ("go", "v..."),
    ] {
        let response = gateway.modern().call(&format!("api__{tool}"), json!({ argument: "a/b" }));
        assert_eq!(outcome(&response), "ok", "{response}");
        assert_eq!(service.last().target, format!("/{tool}/a/b"));
    }
}

#[test]
fn null_for_a_nullable_parameter_is_left_out() {
    let nullable = json!({ "schema": { "type": "string", "nullable": true } });
    let parameters =
        ["query", "header", "cookie"].map(|place| parameter(place, place, nullable.clone()));
    let api =
        Setup::new(&description(json!({ "/a": { "get": { "parameters": parameters } } })), "");
    let request = api.sent("get_a", json!({ "query": null, "header": null, "cookie": null }));
    assert_eq!(request.target, "/v2/a");
    assert!(!request.headers.contains_key("header") && !request.headers.contains_key("cookie"));
}
