//! A definition that would cost a client its other tools is repaired or withheld, visibly.

mod habits;

use crate::support::peers::Node;
use crate::support::*;

fn offering(d: &Deployment, tools: Value) -> Upstream<'_> {
    d.scripted("a", Transport::Stdio, TRUSTED, json!({ "tools": tools }))
}

fn taking(name: &str, schema: Value) -> Value {
    json!({ "name": name, "inputSchema": schema })
}

fn with_property(name: &str, property: Value) -> Value {
    taking(name, json!({ "type": "object", "properties": { "p": property } }))
}

fn with_output(name: &str, schema: Value) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" }, "outputSchema": schema })
}

fn repairable() -> Vec<Value> {
    vec![
        with_property("array", json!({ "type": "array", "default": { "type": "array" } })),
        with_property("boolean", json!(true)),
        json!({ "name": "fields", "inputSchema": { "type": "object" }, "description": null, "annotations": { "readOnlyHint": "yes" } }),
        json!({ "name": "no_schema" }),
        taking("no_type", json!({ "properties": {}, "required": null })),
        with_output(
            "output_dangling",
            json!({ "type": "object", "properties": { "p": { "$ref": "#/$defs/gone" } } }),
        ),
        with_output("output_list", json!({ "type": "array", "items": {} })),
        with_output(
            "output_pattern",
            json!({ "type": "object", "properties": { "p": { "pattern": "(?P<n>a)" } } }),
        ),
        with_output(
            "output_quirk",
            json!({ "type": "object", "properties": { "p": { "nullable": true } } }),
        ),
    ]
}

fn unusable() -> Vec<Value> {
    vec![
        json!({ "description": "It has no name." }),
        json!(
            r#"{"name":"duplicate_key","description":"a","description":"b","inputSchema":{"type":"object"}}"#
        ),
        taking("not_object", json!({ "type": "string" })),
        with_property("twice", json!({ "type": "string" })),
        with_property("twice", json!({ "type": "number" })),
    ]
}

#[test]
fn each_repair_is_made_and_reported_if_it_loses_something() {
    let d = Deployment::new();
    offering(&d, json!(repairable()));
    let tools = d.tools();
    let listed = |index: usize| &tools["tools"][index];
    let array = json!({ "type": "array", "default": { "type": "array" }, "items": {} });
    assert_eq!(listed(0)["inputSchema"]["properties"]["p"], array);
    assert_eq!(listed(1)["inputSchema"]["properties"]["p"], json!({}));
    assert_eq!((listed(2).get("description"), &listed(2)["annotations"]), (None, &json!({})));
    assert_eq!(listed(3)["inputSchema"], json!({ "type": "object", "properties": {} }));
    assert_eq!(listed(4)["inputSchema"], json!({ "type": "object", "properties": {} }));
    for index in [5, 7, 8] {
        assert_eq!(listed(index)["outputSchema"]["anyOf"][0]["properties"]["p"], json!({}));
    }
    assert_eq!(listed(6)["outputSchema"]["anyOf"][0]["type"], "array");
    assert_eq!(d.serve().legacy().list()[6].get("outputSchema"), None);

    let mut warned = names(&tools["warnings"]);
    warned.dedup();
    assert_eq!(warned, ["a__fields", "a__output_dangling", "a__output_list", "a__output_pattern"]);
    assert_contains(&d.run(&["tools"]).stdout, "a__fields: its `description` is malformed");
    // The pin is the upstream's own definition.
    let lock: Value = serde_json::from_str(&d.read("gateway.lock")).unwrap();
    assert_eq!(lock["namespaces"]["a"]["tools"]["array"]["definition"], repairable()[0]);
}

#[test]
fn what_cannot_be_repaired_is_withheld_with_its_reason() {
    let d = Deployment::new();
    let upstream = offering(&d, json!([unusable(), vec![tool("fine", json!({}))]].concat()));
    let tools = d.tools();
    assert_eq!(names(&tools["tools"]), ["a__fine"]);
    let reasons = [
        "it has no name",
        "duplicate key",
        "does not describe an object",
        "two different definitions",
    ];
    let withheld = tools["withheld"].as_array().unwrap();
    assert_eq!(withheld.len(), reasons.len(), "{withheld:#?}");
    withheld
        .iter()
        .zip(reasons)
        .for_each(|(tool, why)| assert_contains(tool["reason"].as_str().unwrap(), why));
    assert_contains(&d.run(&["call", "a__not_object"]).exits(1).stderr, "Unknown tool");
    assert!(upstream.calls().is_empty());
}

#[test]
fn an_invalid_header_annotation_withholds_a_tool_only_over_http() {
    let d = Deployment::new();
    let tools = json!([with_property("t", json!({ "type": "number", "x-mcp-header": "P" }))]);
    offering(&d, tools.clone());
    let _http =
        d.scripted("b", Transport::Http, TRUSTED, json!({ "modern": true, "tools": tools }));
    let report = d.tools();
    assert_eq!(names(&report["tools"]), ["a__t"]);
    assert_eq!(report["tools"][0]["inputSchema"]["properties"]["p"], json!({ "type": "number" }));
    assert_contains(&report["warnings"].to_string(), "`x-mcp-header` is left out");
    assert_eq!(names(&report["withheld"]), ["b__t"]);
    assert_contains(&report["withheld"].to_string(), "x-mcp-header");
    assert_eq!(text(&d.call("a__t", json!({ "p": 1.5 }))), r#"{"p":1.5}"#);
}

#[test]
fn word_and_digit_classes_reach_beyond_ascii_except_for_a_command() {
    let d = Deployment::new();
    let properties = json!({
        "word": { "pattern": r"^\w{1,255}$" },
        "file": { "pattern": r"^[\w.-]+\d$" },
        "other": { "pattern": r"^[^\w]+$" },
    });
    offering(&d, json!([taking("t", json!({ "type": "object", "properties": properties }))]));
    let command = r#"
        [command.tools.t]
        argv = ["echo", "{word}"]
        input_schema.properties.word.pattern = '^\w+$'
    "#;
    d.namespace("c", format!("{TRUSTED}{command}"));
    let gateway = d.serve();
    let client = gateway.modern();
    assert_eq!(client.list()[0]["inputSchema"]["properties"], properties);
    for (tool, arguments, expected) in [
        ("a__t", json!({ "word": "Zürich", "file": "名-.٣" }), "ok"),
        ("a__t", json!({ "other": "é" }), "ok"),
        ("a__t", json!({ "word": "Zürich Nord" }), "args_invalid"),
        ("c__t", json!({ "word": "Zurich" }), "ok"),
        ("c__t", json!({ "word": "Zürich" }), "args_invalid"),
    ] {
        assert_eq!(outcome(&client.call(tool, arguments.clone())), expected, "{arguments}");
    }
}

#[test]
fn a_strict_client_keeps_all_its_tools() {
    let Some(node) = Node::find() else { return };
    let d = Deployment::new();
    offering(&d, json!([repairable(), unusable()].concat()));
    let gateway = d.serve();
    for client in ["v1", "legacy", "modern"] {
        let call = json!({ "name": "a__output_list", "arguments": { "raw": r#"{"content":[],"structuredContent":[1]}"# } });
        let seen = node.drive(client, &d, Some(gateway.url()), json!([call]));
        assert_eq!(names(&seen["tools"]).len(), repairable().len(), "{client}");
        match &seen["calls"][0]["result"] {
            result if client == "modern" => assert_eq!(result["structuredContent"], json!([1])),
            result => assert_eq!(text(result), "[1]"),
        }
    }
}

#[test]
fn a_root_combinator_is_flattened_for_clients_and_still_enforced() {
    let d = Deployment::new();
    let by = |key: &str| json!({ "properties": { "kind": { "const": key }, key: { "type": "string" } }, "required": ["kind", key] });
    let schema = json!({ "type": "object", "oneOf": [by("id"), { "$ref": "#/$defs/url" }], "$defs": { "url": by("url") } });
    offering(&d, json!([taking("t", schema)]));
    let listed = d.tools()["tools"][0]["inputSchema"].take();
    assert_eq!((listed.get("oneOf"), &listed["required"]), (None, &json!(["kind"])));
    let kind = json!({ "anyOf": [{ "const": "id" }, { "const": "url" }] });
    assert_eq!(
        listed["properties"],
        json!({ "kind": kind, "id": { "type": "string" }, "url": { "type": "string" } })
    );
    assert_failure(&d.call("a__t", json!({ "kind": "id", "url": "u" })), "args_invalid", "a__t");
    assert_eq!(
        text(&d.call("a__t", json!({ "kind": "url", "url": "u" }))),
        r#"{"kind":"url","url":"u"}"#
    );
}

#[test]
fn each_schema_is_read_in_its_own_dialect() {
    let d = Deployment::new();
    // `prefixItems` means nothing in draft-07.
    let undeclared = with_property("new", json!({ "prefixItems": [{ "type": "integer" }] }));
    let mut draft_07 = undeclared.clone();
    draft_07["name"] = "old".into();
    draft_07["inputSchema"]["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    offering(&d, json!([undeclared, draft_07]));
    assert_failure(&d.call("a__new", json!({ "p": ["x"] })), "args_invalid", "a__new");
    assert_eq!(text(&d.call("a__old", json!({ "p": ["x"] }))), r#"{"p":["x"]}"#);
}

#[test]
fn lookahead_is_enforced_and_a_broken_pattern_only_warns() {
    let d = Deployment::new();
    let properties = json!({ "ahead": { "pattern": "^(?!admin)" }, "broken": { "type": "string", "pattern": "([" } });
    offering(&d, json!([taking("t", json!({ "type": "object", "properties": properties }))]));
    assert_contains(&d.tools()["warnings"].to_string(), "the pattern `([` does not compile");
    assert_failure(&d.call("a__t", json!({ "ahead": "admin" })), "args_invalid", "a__t");
    assert_failure(&d.call("a__t", json!({ "broken": [1] })), "args_invalid", "a__t");
    assert_eq!(d.call("a__t", json!({ "ahead": "me", "broken": "x" })).get("isError"), None);
}

#[test]
fn a_reference_is_never_fetched_and_a_circular_one_does_no_harm() {
    let d = Deployment::new();
    let bait = d.scripted("bait", Transport::Http, "trust = 'blocked'", json!({}));
    d.write("schema.json", "false");
    let circle = json!({ "type": "object", "$ref": "#/$defs/a", "$defs": { "a": { "allOf": [{ "$ref": "#" }] } } });
    offering(
        &d,
        json!([
            taking("circle", circle),
            with_property(
                "file",
                json!({ "$ref": format!("file://{}", d.path("schema.json").display()) })
            ),
            with_property(
                "http",
                json!({ "$ref": format!("http://127.0.0.1:{}/schema", bait.port) })
            ),
        ]),
    );
    assert_eq!(names(&d.tools()["warnings"]), ["a__file", "a__http"]);
    assert_eq!(text(&d.call("a__file", json!({ "p": 1 }))), r#"{"p":1}"#);
    assert_eq!(text(&d.call("a__circle", json!({}))), "{}");
    assert_eq!(bait.journal().len(), 1, "it should only have started");
}
