//! Path values that span segments, and parameters that are null.

use super::*;

fn getting(id: &str, more: Value) -> Value {
    json!({ "get": { "operationId": id, "parameters": [parameter("v", "path", more)] } })
}

#[test]
fn a_value_spans_segments_where_that_is_declared_and_still_cannot_climb_or_end_the_path() {
    let written = ["{+v}", "{v+}", "{*v}", "{**v}", "{v...}", "{v:path}", "{v:.*}", "{v=**}", "*v"];
    let marked = ["allowReserved", "x-ms-skip-url-encoding", "x-multi-segment", "x-multiSegment"];
    let forms = written.map(|form| (form, json!({})));
    let forms = forms.into_iter().chain(marked.map(|key| ("{v}", json!({ key: true }))));
    let paths = forms
        .enumerate()
        .map(|(n, (form, more))| (format!("/p{n}/{form}/end"), getting(&format!("op{n}"), more)));
    let api = Setup::new(&description(paths.collect()), "");
    for n in 0..written.len() + marked.len() {
        let tool = format!("op{n}");
        assert_eq!(keys(&api.schema(&tool)["properties"]), ["v"]);
        assert_eq!(
            api.sent(&tool, json!({ "v": "a b/%2e%2e/..;/c?d#e" })).target,
            format!("/v2/p{n}/a%20b/%252e%252e/..%3B/c%3Fd%23e/end")
        );
        for value in ["a/../b", "a/.", "..\\b", "/", ""] {
            api.refused(&tool, json!({ "v": value }));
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
    assert_eq!(target("shelf", "shelves/1:purge"), "/v2/shelves/1%3Apurge");
    for value in ["shelves/1/books/2", "users/1", "shelves/"] {
        assert_contains(&api.refused("shelf", json!({ "v": value })), "the form `shelves/*`");
    }
    assert_eq!(target("tags", "/subscriptions/1/a:b"), "/v2/subscriptions/1/a:b/tags");
    assert_eq!(target("one", "a/b"), "/v2/one/a%2Fb");
    api.refused("dot", json!({ "v": "a/" }));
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
