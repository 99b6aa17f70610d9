//! Parameters arrive as their description says.

use super::*;

/// The table of styles in OpenAPI 3.2.0, for a string, an array and an object.
const STYLES: [(&str, &str, bool, [&str; 3]); 13] = [
    ("path", "matrix", false, [";color=blue", ";color=blue,black", ";color=G,200,R,100"]),
    ("path", "matrix", true, [";color=blue", ";color=blue;color=black", ";G=200;R=100"]),
    ("path", "label", false, [".blue", ".blue,black", ".G,200,R,100"]),
    ("path", "label", true, [".blue", ".blue.black", ".G=200.R=100"]),
    ("path", "simple", false, ["blue", "blue,black", "G,200,R,100"]),
    ("path", "simple", true, ["blue", "blue,black", "G=200,R=100"]),
    ("query", "form", false, ["color=blue", "color=blue,black", "color=G,200,R,100"]),
    ("query", "form", true, ["color=blue", "color=blue&color=black", "G=200&R=100"]),
    (
        "query",
        "spaceDelimited",
        false,
        ["color=blue", "color=blue%20black", "color=G%20200%20R%20100"],
    ),
    (
        "query",
        "pipeDelimited",
        false,
        ["color=blue", "color=blue%7Cblack", "color=G%7C200%7CR%7C100"],
    ),
    (
        "query",
        "deepObject",
        true,
        ["color=blue", "color%5B%5D=blue&color%5B%5D=black", "color%5BG%5D=200&color%5BR%5D=100"],
    ),
    ("header", "simple", true, ["blue", "blue,black", "G=200,R=100"]),
    ("cookie", "cookie", true, ["color=blue", "color=blue; color=black", "G=200; R=100"]),
];

#[test]
fn every_style_is_written_as_in_the_specifications_table() {
    let paths = STYLES.iter().enumerate().map(|(n, (place, style, explode, _))| {
        let color = parameter("color", place, json!({ "style": style, "explode": explode }));
        let path = format!("/{n}/{}", if *place == "path" { "{color}" } else { "" });
        (path, json!({ "get": { "operationId": format!("op{n}"), "parameters": [color] } }))
    });
    let api = Setup::new(&description(paths.collect()), "");
    let values = [json!("blue"), json!(["blue", "black"]), json!({ "G": 200, "R": 100 })];
    for (n, (place, style, _, written)) in STYLES.iter().enumerate() {
        for (value, written) in values.iter().zip(written) {
            let request = api.sent(&format!("op{n}"), json!({ "color": value }));
            let found = match *place {
                "header" => request.header("color"),
                "cookie" => request.header("cookie"),
                _ => request
                    .target
                    .strip_prefix(&format!("/v2/{n}/"))
                    .unwrap()
                    .trim_start_matches('?'),
            };
            assert_eq!(found, *written, "{place} {style}");
        }
    }
}

#[test]
fn values_stay_data_and_keep_their_digits_and_null_is_absent() {
    let parameters = [
        parameter("id", "path", json!({})),
        parameter("q", "query", json!({})),
        parameter("tags", "query", json!({ "explode": false })),
        parameter("words", "query", json!({ "style": "spaceDelimited" })),
        parameter("link", "query", json!({ "allowReserved": true })),
        json!({ "name": "where", "in": "query", "content": { "application/json": { "schema": { "type": "object" } } } }),
        parameter("filter", "query", json!({ "style": "deepObject" })),
        parameter("theme", "cookie", json!({})),
    ];
    let api = Setup::new(
        &description(
            json!({ "/items/{id}?beta=true#twin": { "get": { "operationId": "get", "parameters": parameters } } }),
        ),
        "",
    );
    let target = |arguments| api.sent("get", arguments).target;
    assert_eq!(
        target(json!({ "id": "a/b?c#d%2e é", "q": null })),
        "/v2/items/a%2Fb%3Fc%23d%252e%20%C3%A9?beta=true"
    );
    let query = |mut arguments: Value| {
        arguments["id"] = 1.into();
        target(arguments).strip_prefix("/v2/items/1?beta=true&").unwrap().to_owned()
    };
    assert_eq!(query(json!({ "q": "a&b=c+d#" })), "q=a%26b%3Dc%2Bd%23");
    assert_eq!(query(json!({ "q": "" })), "q=");
    assert_eq!(query(json!({ "q": false, "tags": ["a,b", "c"] })), "q=false&tags=a%2Cb,c");
    assert_eq!(query(json!({ "link": "x:/y?z=1&admin=1#f" })), "link=x:/y?z=1%26admin=1%23f");
    assert_eq!(query(json!({ "where": { "a": [1] } })), "where=%7B%22a%22%3A%5B1%5D%7D");
    assert_eq!(query(json!({ "filter": { "a": [{ "b": 1 }] } })), "filter%5Ba%5D%5B0%5D%5Bb%5D=1");
    assert_contains(
        &api.refused("get", json!({ "id": 1, "words": ["a b"] })),
        "separates its items",
    );
    assert_eq!(
        api.sent("get", json!({ "id": 1, "theme": "a; admin=1" })).header("cookie"),
        "theme=a%3B%20admin%3D1"
    );

    api._gateway
        .legacy()
        .call_raw(r#"{"name":"api__get","arguments":{"id":9007199254740993,"q":1.10}}"#)
        .json();
    assert_eq!(api.service.last().target, "/v2/items/9007199254740993?beta=true&q=1.10");
}

#[test]
fn names_that_clash_or_that_clients_reject_are_mapped_back() {
    let long = "n".repeat(70);
    let names =
        ["StartTime", "StartTime<", "StartTime>", "match[]", "match", "$top", "名前", "id", &long];
    let mut parameters = Vec::from_iter(names.map(|name| parameter(name, "query", json!({}))));
    parameters.push(parameter("id", "path", json!({})));
    let mut operation = taking_json("put", json!({ "properties": { "id": {}, "a b": {} } }));
    operation["parameters"] = parameters.into();
    let api = Setup::new(&description(json!({ "/items/{id}": { "put": operation } })), "");

    let schema = api.schema("put");
    let given: Value = keys(&schema["properties"]).into_iter().map(|name| (name, name)).collect();
    let is_accepted = |name: &&str| {
        name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    assert_eq!(keys(&given).into_iter().filter(is_accepted).count(), 12);
    let request = api.sent("put", given);
    assert_eq!(request.text(), r#"{"a b":"a_b","id":"body_id"}"#);
    assert!(request.target.starts_with(
        "/v2/items/id?StartTime=StartTime&StartTime%3E=StartTime_gt&StartTime%3C=StartTime_lt&"
    ));
    for pair in [
        "&match=match&",
        "&match%5B%5D=query_match",
        "&id=query_id",
        "&%24top=top",
        "&%E5%90%8D%E5%89%8D=",
        &format!("&{long}=nnn"),
    ] {
        assert_contains(&request.target, pair);
    }
}

#[test]
fn swagger_has_its_own_lists_forms_and_base_path() {
    let service = Service::agreeing();
    let list = |name: &str, place: &str, format: Option<&str>| json!({ "name": name, "in": place, "type": "array", "items": { "type": "string" }, "collectionFormat": format });
    let lists = [
        list("a", "query", None),
        list("b", "query", Some("multi")),
        list("c", "query", Some("tsv")),
        list("d", "formData", Some("pipes")),
    ];
    let swagger = json!({
        "swagger": "2.0", "host": service.url.strip_prefix("http://"), "basePath": "/api/v1", "schemes": ["http"],
        "paths": {
            "/form": { "post": { "operationId": "form", "parameters": lists } },
            "/file": { "post": { "operationId": "file", "parameters": [{ "name": "f", "in": "formData", "type": "file" }] } },
            "/body": { "post": { "operationId": "body", "parameters": [{ "name": "b", "in": "body", "schema": { "properties": { "n": { "type": "integer", "x-nullable": true } } } }] } },
        },
    });
    let d = Deployment::new();
    d.api(&swagger, "", "");
    let gateway = d.serve();
    let sent = |tool, arguments| {
        assert_eq!(outcome(&gateway.modern().call(tool, arguments)), "ok");
        service.last()
    };
    let two = ["x", "y"];
    let form = sent("api__form", json!({ "a": two, "b": two, "c": two, "d": two }));
    assert_eq!((&*form.target, &*form.text()), ("/api/v1/form?a=x,y&b=x&b=y&c=x%09y", "d=x%7Cy"));
    assert_contains(
        &sent("api__file", json!({ "f": "aGk=" })).text(),
        "name=\"f\"; filename=\"f\"\r\nContent-Type: application/octet-stream\r\n\r\nhi\r\n",
    );
    assert_eq!(sent("api__body", json!({ "n": null })).text(), r#"{"n":null}"#);
}

#[test]
fn servers_take_their_variables_and_the_newest_methods_and_places_work() {
    let service = Service::agreeing();
    let whole = json!({ "name": "q", "in": "querystring", "content": { "application/x-www-form-urlencoded": { "schema": { "type": "object" } } } });
    let mut spec = description(json!({
        "/a": { "query": taking_json("search", json!({ "properties": { "n": {} } })), "additionalOperations": { "PURGE": { "parameters": [whole] } } },
        "/b": { "servers": [{ "url": format!("{}/other", service.url) }], "get": {} },
    }));
    spec["openapi"] = "3.2.0".into();
    spec["servers"] = json!([{ "url": "http://127.0.0.1:{port}/{base}", "variables": { "port": { "default": 1 }, "base": { "default": "v3" } } }]);
    let d = Deployment::new();
    d.api(
        &spec,
        "",
        &format!("openapi.server_variables.port = '{}'", service.url.rsplit(':').next().unwrap()),
    );
    for (tool, arguments, line) in [
        ("api__search", json!({ "n": 1 }), r#"QUERY /v3/a {"n":1}"#),
        ("api__purge_a", json!({ "q": { "x": "y z" } }), "PURGE /v3/a?x=y%20z "),
        ("api__get_b", json!({}), "GET /other/b "),
    ] {
        assert_eq!(outcome(&d.call(tool, arguments)), "ok");
        let request = service.last();
        assert_eq!(format!("{} {} {}", request.method, request.target, request.text()), line);
    }
    assert_eq!(each(&d.ledger(), "effect"), ["read", "write", "read"]);
}

#[test]
fn a_whole_number_is_written_as_one_and_no_required_value_as_nothing() {
    let ids = parameter("ids", "query", json!({ "required": true, "schema": { "type": "array" } }));
    let api = Setup::new(
        &description(json!({
            "/items/{id}:cancel": { "post": { "operationId": "cancel" } },
            "/routed/:id/:other": { "get": { "operationId": "routed", "parameters": [parameter("id", "path", json!({})), ids] } },
        })),
        "",
    );
    assert_contains(&api.refused("cancel", json!({ "id": "" })), "cannot be empty");
    api.refused("routed", json!({ "id": 1, "ids": [] }));
    api._gateway.legacy().call_raw(r#"{"name":"api__routed","arguments":{"id":1.0,"ids":[1e2,-2.50e1,1.50,1e-1,"1.0",1e99]}}"#).json();
    assert_eq!(
        api.service.last().target,
        "/v2/routed/1/:other?ids=100&ids=-25&ids=1.50&ids=1e-1&ids=1.0&ids=1e99"
    );
}
