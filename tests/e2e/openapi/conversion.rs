//! What becomes of operations and their schemas.

use super::*;

fn to(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

fn with_schemas(version: &str, paths: Value, schemas: Value) -> Value {
    let mut spec = description(paths);
    (spec["openapi"], spec["components"]) = (version.into(), json!({ "schemas": schemas }));
    spec
}

#[test]
fn tools_are_named_by_operation_id_or_route_and_filters_choose_among_them() {
    let (d, id) =
        (Deployment::new(), |id: &str, tag: &str| json!({ "operationId": id, "tags": [tag] }));
    let spec = description(json!({
        "/pets": { "get": id("list pets", "Pet Shop"), "post": id("pets/create", "Pet Shop") },
        "/pets/{id}": { "get": {}, "delete": id("取得", "admin") },
        "/users": { "get": id("list_pets", "admin"), "put": id("twin", "x"), "post": id("twin", "x") },
    }));
    let served = |settings: &str| {
        let _ = std::fs::remove_file(d.path("gateway.lock"));
        d.api(&spec, "http://127.0.0.1:1", settings);
        d.run(&["lock"]);
        Vec::from_iter(
            names(&d.tools()["tools"]).iter().map(|name| name.as_str().unwrap()[5..].to_owned()),
        )
        .join(" ")
    };
    assert_eq!(
        served(""),
        "delete_pets_id get_pets_id list_pets list_pets_b0bd07bf pets_create twin_735ac2cb twin_f73482dc"
    );
    assert_eq!(
        served("openapi.include = 'tag:pet shop'\nopenapi.exclude = 'method:post'"),
        "list_pets_b0bd07bf"
    );
    assert_eq!(
        served(
            "openapi.include = ['/pets/{id}', 'pets/create']\nopenapi.exclude = ['DELETE /pets/*']"
        ),
        "get_pets_id pets_create"
    );
    assert_eq!(served("openapi.include = ['GET tag:admin', 'tag:misspelt']"), "list_pets");
    assert_contains(
        &d.run(&["check"]).exits(0).stdout,
        "the filter `tag:misspelt` matches no operation",
    );
}

#[test]
fn an_operation_that_cannot_be_converted_costs_only_itself() {
    let d = Deployment::new();
    let sloppy = json!({
        "type": "object", "required": true, "properties": {
            "n": { "type": "Int", "minimum": "1", "exclusiveMinimum": true, "maxLength": -1, "required": true },
            "port": { "type": "string", "enum": [80, 443] },
            "code": { "type": "string", "pattern": "/^[a-z]+$/" },
            "kinds": { "type": "array", "items": { "type": "string" }, "enum": ["a", "b"] },
            "lost": to("Gone"), "odd": "string", "when": { "type": "date" },
        },
    });
    let paths = json!({
        "/a": {
            "post": taking_json("sloppy", sloppy),
            "get": { "parameters": [{ "$ref": "#/nowhere" }] },
            "put": taking_json("gone", to("Gone")),
        },
        "/b/{undeclared}": {
            "get": {
                "parameters": [null, { "in": "query" }, parameter("unused", "path", json!({}))],
                "responses": 7,
            },
            "put": "text",
            "trace": {},
        },
        "/c": null,
    });
    d.api(&description(paths), &Service::agreeing().url, "");
    let report = d.tools();
    assert_eq!(names(&report["tools"]), ["api__get_b_undeclared", "api__sloppy"]);
    assert_eq!(
        reason(&report, "get_a"),
        "GET /a is skipped: the reference `#/nowhere` leads nowhere"
    );
    assert_eq!(
        each(report["withheld"].as_array().unwrap(), "name"),
        ["api__get_a", "api__gone", "api__put_b_undeclared", "api__trace_b_undeclared"]
    );
    assert_contains(
        report["warnings"][0]["warning"].as_str().unwrap(),
        "Gone` leads nowhere, so any value is taken there",
    );
    assert_eq!(
        listed(&report["tools"], "get_b_undeclared")["inputSchema"]["required"],
        json!(["undeclared"])
    );

    d.run(&["lock", "--check"]).exits(0);
    let good = json!({ "n": 2, "port": "80", "code": "abc", "kinds": ["a"], "lost": 1, "odd": 1, "when": "today" });
    assert_eq!(outcome(&d.call("api__sloppy", good)), "ok");
    for bad in [
        json!({ "n": 1 }),
        json!({ "port": "81" }),
        json!({ "code": "ABC" }),
        json!({ "kinds": ["c"] }),
    ] {
        assert_eq!(outcome(&d.call("api__sloppy", bad)), "args_invalid");
    }
}

#[test]
fn circular_references_end_and_null_is_taken_in_both_dialects() {
    for (version, nullable, parent) in [
        (
            "3.0.3",
            json!({ "type": "string", "enum": ["a"], "nullable": true }),
            json!({ "allOf": [to("Comment")], "nullable": true }),
        ),
        (
            "3.1.0",
            json!({ "type": ["string", "null"] }),
            json!({ "anyOf": [to("Comment"), { "type": "null" }] }),
        ),
    ] {
        let schemas = json!({
            "Comment": { "type": "object", "required": ["id", "text"], "properties": { "id": { "readOnly": true }, "text": nullable, "parent": parent, "pet": to("Pet"), "void": to("Void") } },
            "Pet": { "oneOf": [to("Cat"), to("Dog")], "discriminator": { "propertyName": "kind" } },
            "Cat": { "allOf": [to("Pet"), { "required": ["lives"] }] },
            "Dog": { "allOf": [to("Pet"), { "required": ["tricks"] }] },
            "Void": to("Void"),
        });
        let api = Setup::new(
            &with_schemas(
                version,
                json!({ "/a": { "post": taking_json("post", to("Comment")) } }),
                schemas,
            ),
            "",
        );
        let schema = api.schema("post");
        assert_eq!(
            (keys(&schema["properties"]), &schema["required"]),
            (vec!["parent", "pet", "text", "void"], &json!(["text"]))
        );
        assert!(
            jsonschema::validator_for(&schema).is_ok()
                && !schema.to_string().contains("components")
        );
        api.sent("post", json!({ "text": null, "pet": { "lives": 9 }, "void": 1, "parent": { "text": "a", "parent": { "text": null, "parent": null } } }));
        api.refused(
            "post",
            json!({ "text": "a", "parent": { "text": "a", "parent": { "text": [7] } } }),
        );
        api.refused("post", json!({ "text": "a", "pet": {} }));
    }
}

#[test]
fn combinations_are_merged_for_the_list_and_still_hold() {
    let schemas = json!({
        "Base": { "type": "object", "additionalProperties": false, "required": ["name"], "properties": { "name": { "type": "string" } } },
        "Either": { "oneOf": [{ "required": ["email"] }, { "required": ["phone"], "properties": { "phone": { "type": "integer" } } }] },
    });
    let body = json!({ "allOf": [to("Base"), { "properties": { "name": { "maxLength": 3 }, "email": {} } }, to("Either")] });
    let api = Setup::new(
        &with_schemas(
            "3.0.0",
            json!({ "/a/{id}": { "post": taking_json("post", body) } }),
            schemas,
        ),
        "",
    );
    let schema = api.schema("post");
    assert_eq!(
        (keys(&schema), keys(&schema["properties"])),
        (
            vec!["additionalProperties", "properties", "required", "type"],
            vec!["email", "id", "name", "phone"]
        )
    );
    assert_eq!(
        api.sent("post", json!({ "id": "7", "name": "ann", "phone": 1 })).text(),
        r#"{"name":"ann","phone":1}"#
    );
    for mut bad in [
        json!({ "name": "ann" }),
        json!({ "name": "ann", "email": 1, "phone": 1 }),
        json!({ "name": "anna", "email": 1 }),
    ] {
        bad["id"] = "7".into();
        api.refused("post", bad);
    }
}

#[test]
fn a_huge_schema_is_listed_in_part_and_checked_in_whole() {
    let level = |n: usize| {
        let fields = (0..300).map(|i| {
            (
                format!("field_{n}_{i}"),
                json!({ "type": "integer", "maximum": 9, "description": "Words. ".repeat(30) }),
            )
        });
        let mut properties: Value = fields.collect();
        properties["next"] =
            if n < 8 { to(&format!("L{}", n + 1)) } else { json!({ "type": "boolean" }) };
        (format!("L{n}"), json!({ "type": "object", "properties": properties }))
    };
    let wide = json!({ "properties": Value::from_iter((0..4000).map(|n| (format!("a_rather_long_name_{n}"), json!({ "type": "integer" })))) });
    let paths = json!({ "/a": { "post": taking_json("deep", json!({ "properties": { "next": to("L0") } })), "put": taking_json("wide", wide) } });
    let api = Setup::new(&with_schemas("3.0.0", paths, (0..9).map(level).collect()), "");
    let tools = api.client.list();
    assert!(tools.as_array().unwrap().iter().all(|tool| tool.to_string().len() < 64_000));
    let deep = listed(&tools, "deep").to_string();
    assert!(deep.contains("field_0_299") && !deep.contains("field_8_0"));
    let nested = |last: Value| (0..9).fold(last, |inner, _| json!({ "next": inner }));
    api.sent("deep", nested(json!({ "field_8_0": 9 })));
    assert_contains(&api.refused("deep", nested(json!({ "field_8_0": 10 }))), "next.field_8_0");
    api.refused("wide", json!({ "a_rather_long_name_999": "text" }));
}

#[test]
fn an_mcp_server_cannot_pass_a_schema_off_as_the_gateways_own() {
    let (d, mut strict) = (Deployment::new(), tool("t", json!({})));
    (strict["inputSchema"]["required"], strict["toolgate"]) =
        (json!(["a"]), json!({ "inputSchema": {} }));
    d.scripted("api", Transport::Stdio, TRUSTED, json!({ "tools": [strict] }));
    assert_eq!(listed(&d.tools()["tools"], "t")["toolgate"], strict["toolgate"]);
    assert_eq!(outcome(&d.call("api__t", json!({}))), "args_invalid");
}
