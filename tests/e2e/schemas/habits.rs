//! A sloppy schema is read as it was meant, and listed in a form that strict readers take.

use super::{offering, taking, with_output, with_property};
use crate::support::peers::Node;
use crate::support::*;

/// A property's schema as a server writes it, and as it is listed.
fn habits() -> Vec<(Value, Value)> {
    let int = json!({ "type": "integer" });
    let text = json!({ "type": "string" });
    let pairs = json!([
        [{ "type": "String", "required": false }, text],
        [{ "type": ["int", "long", null] }, { "type": ["integer", "null"] }],
        [
            { "type": "dict", "properties": [], "required": null },
            { "type": "object", "properties": {} },
        ],
        [{ "type": "any", "enum": [], "anyOf": [], "format": null }, {}],
        [{ "type": "file", "title": 7, "examples": "a" }, { "type": "string", "examples": ["a"] }],
        [{ "type": "date", "minLength": -1, "multipleOf": 0 }, {}],
        [
            { "minimum": "1", "exclusiveMinimum": true, "maximum": 9, "exclusiveMaximum": false },
            { "exclusiveMinimum": 1, "maximum": 9 },
        ],
        [
            { "maxItems": "3", "uniqueItems": "true", "additionalProperties": "false" },
            { "maxItems": 3, "uniqueItems": true, "additionalProperties": false },
        ],
        [{ "type": "string", "const": null, "enum": null }, text],
        [
            { "type": "string", "enum": [80], "nullable": true },
            { "type": ["string", "null"], "enum": ["80", null] },
        ],
        [
            { "allOf": [int], "x-nullable": true, "title": "T" },
            { "anyOf": [{ "allOf": [int] }, { "type": "null" }], "title": "T" },
        ],
        [
            { "type": "array", "items": [int, text], "additionalItems": false },
            { "type": "array", "prefixItems": [int, text], "items": false },
        ],
        [{ "items": [text] }, { "prefixItems": [text] }],
        [{ "type": "integer", "enum": ["on", "off"] }, { "type": "string", "enum": ["on", "off"] }],
        [
            { "type": "integer", "enum": [1, "auto"] },
            { "type": ["string", "integer"], "enum": [1, "auto"] },
        ],
        [{ "type": "list", "items": "str" }, { "type": "array", "items": text }],
        [{ "type": "array", "items": true }, { "type": "array", "items": {} }],
        [
            { "pattern": "/^a+$/", "$id": "#/properties/p", "$schema": "urn:own" },
            { "pattern": "^a+$" },
        ],
        [
            { "properties": { "a": { "required": true }, "b": "int" }, "required": ["b", "b"] },
            { "properties": { "a": {}, "b": int }, "required": ["b", "a"] },
        ],
        [{ "properties": "a, b", "additionalProperties": false }, {}],
        [
            { "required": ["a"], "additionalProperties": false },
            { "required": ["a"], "additionalProperties": false, "properties": { "a": {} } },
        ],
        [{ "$ref": "#/components/schemas/Gone", "title": "T" }, { "title": "T" }],
        [
            { "$ref": "#/$defs/A B", "$defs": { "A B": int } },
            { "$ref": "#/properties/p/$defs/A%20B", "$defs": { "A B": int } },
        ],
        [
            { "items": [int, { "$ref": "#/properties/p/items/0" }] },
            { "prefixItems": [int, { "$ref": "#/properties/p/prefixItems/0" }] },
        ],
    ]);
    pairs.as_array().unwrap().iter().map(|pair| (pair[0].clone(), pair[1].clone())).collect()
}

/// A tool for each habit, which has it in its input and in its output.
fn sloppy_tools(dialect: &str) -> Value {
    let tools = habits().into_iter().enumerate().map(|(index, (written, _))| {
        let mut tool = with_property(&format!("t{index:02}"), written);
        tool["inputSchema"]["$schema"] = dialect.into();
        tool["outputSchema"] = tool["inputSchema"].clone();
        tool
    });
    tools.collect()
}

#[test]
fn each_habit_is_listed_as_it_was_meant_in_any_dialect() {
    for draft in ["draft-03", "draft-04", "draft-07", "draft/2020-12"] {
        let d = Deployment::new();
        offering(&d, sloppy_tools(&format!("http://json-schema.org/{draft}/schema#")));
        let tools = d.tools();
        assert_eq!(tools["withheld"], json!([]));
        for (index, (written, meant)) in habits().into_iter().enumerate() {
            let tool = &tools["tools"][index];
            assert_eq!(tool["inputSchema"]["properties"]["p"], meant, "{written} in {draft}");
            for schema in [&tool["inputSchema"], &tool["outputSchema"]] {
                assert!(
                    schema.is_object() && jsonschema::validator_for(schema).is_ok(),
                    "{schema}"
                );
                assert!(jsonschema::draft202012::meta::is_valid(schema), "{schema}");
            }
        }
        d.run(&["lock", "--check"]).exits(0);
    }
}

#[test]
fn a_strict_client_lists_every_sloppy_tool() {
    let Some(node) = Node::find() else { return };
    let d = Deployment::new();
    offering(&d, sloppy_tools("http://json-schema.org/draft-07/schema#"));
    let gateway = d.serve();
    for client in ["v1", "modern"] {
        let seen = node.drive(client, &d, Some(gateway.url()), json!([]));
        assert_eq!(names(&seen["tools"]).len(), habits().len(), "{client}");
    }
}

#[test]
fn what_can_be_read_is_enforced_and_what_is_lost_refuses_nothing() {
    let d = Deployment::new();
    let properties = json!({
        "days": { "type": "int", "minimum": 0, "exclusiveMinimum": true, "required": true },
        "choice": { "oneOf": [{ "$ref": "#/$defs/gone" }, { "type": "string" }] },
        "unlike": { "not": { "type": "date" } },
        "name": { "not": { "const": "root" } },
    });
    let lax = |key: &str| json!({ "type": "object", "properties": { key: {} } });
    let overlapping = json!({ "oneOf": [lax("a"), lax("b")] });
    let sloppy = taking("t", json!({ "type": "Object", "properties": properties }));
    offering(&d, json!([sloppy, with_property("u", overlapping.clone())]));
    let tools = d.tools();
    assert_contains(&tools["warnings"].to_string(), "a malformed `type` is not checked");
    assert_eq!(tools["tools"][1]["inputSchema"]["properties"]["p"], overlapping);
    let gateway = d.serve();
    let call = |tool, arguments| outcome(&gateway.modern().call(tool, arguments));
    assert_eq!(call("a__t", json!({ "days": 1, "choice": "a", "unlike": 1 })), "ok");
    assert_eq!(call("a__u", json!({ "p": { "a": 1 } })), "ok");
    for bad in [json!({}), json!({ "days": 0 }), json!({ "days": 1, "name": "root" })] {
        assert_eq!(call("a__t", bad), "args_invalid");
    }
}

#[test]
fn the_top_of_an_input_schema_is_always_an_object_with_properties() {
    let d = Deployment::new();
    let properties = json!({ "q": { "type": "string" } });
    let whole = json!({ "type": "object", "properties": properties });
    offering(
        &d,
        json!([
            taking("a", whole.to_string().into()),
            taking("b", properties.clone()),
            taking("c", json!({ "$ref": "#/definitions/In", "definitions": { "In": whole } })),
            taking("d", json!([])),
            taking("e", json!({ "type": ["object", "null"], "required": ["q"] })),
            with_output("f", json!({ "type": "object", "id": "Out" })),
        ]),
    );
    let tools = d.tools();
    let schemas = each(&tools["tools"].as_array().unwrap()[..6], "inputSchema");
    assert_eq!(each(&schemas, "type"), ["object"; 6]);
    let declared = json!([properties, properties, properties, {}, { "q": {} }, {}]);
    assert_eq!(json!(each(&schemas, "properties")), declared);
    assert_eq!(tools["tools"][5]["outputSchema"]["anyOf"][0], json!({ "type": "object" }));
    assert_eq!(tools["warnings"], json!([]));
}

#[test]
fn an_argument_whose_name_model_apis_refuse_is_listed_under_an_alias() {
    let d = Deployment::new();
    let number = json!({ "type": "integer" });
    let properties =
        json!({ "$top": number, "page[size]": number, "id": {}, "@id": {}, "名前": {} });
    let schema = json!({ "type": "object", "properties": properties, "required": ["$top"] });
    offering(&d, json!([taking("t", schema)]));
    d.policy("[[rule]]\nid = 'r'\naction = 'deny'\nwhen = 'args[\"$top\"] > 50'");
    let listed = d.tools()["tools"][0]["inputSchema"].take();
    assert_eq!(listed["required"], json!(["top"]));
    let aliases = listed["properties"].as_object().unwrap().keys();
    let arguments = Value::from_iter(aliases.map(|alias| (alias.clone(), "7")));
    assert!(arguments.to_string().chars().all(|c| c.is_ascii() && !"$[@".contains(c)));
    assert_eq!(
        serde_json::from_str::<Value>(text(&d.call("a__t", arguments))).unwrap(),
        json!({ "$top": 7, "page[size]": 7, "id": "7", "@id": "7", "名前": "7" })
    );
    assert_eq!(outcome(&d.call("a__t", json!({ "$top": 1 }))), "ok");
    assert_contains(text(&d.call("a__t", json!({}))), "`top` is required");
    let mistyped = d.call("a__t", json!({ "top": 1, "page_size": "big" }));
    assert_contains(text(&mistyped), "`page_size`: ");
    assert_eq!(outcome(&d.call("a__t", json!({ "top": 51 }))), "policy_denied");
    assert_eq!(outcome(&d.call("a__t", json!({ "top": 51, "$top": 1 }))), "args_invalid");
    let explain = ["policy", "explain", "a__t", "--args", r#"{"top":1}"#, "--json"];
    assert_eq!(d.run(&explain).json()["decision"], "allow");
}
