//! Arguments are judged before anything leaves, and what is judged is what is sent.

mod defaults;
mod repairs;
mod strays;

use crate::support::*;

fn with_schema(d: &Deployment, schema: Value) -> Upstream<'_> {
    d.scripted(
        "a",
        Transport::Stdio,
        TRUSTED,
        json!({ "tools": [{ "name": "t", "inputSchema": schema }] }),
    )
}

/// Like [`with_schema`], for a tool with this effect.
fn with_effect<'d>(d: &'d Deployment, effect: &str, schema: Value) -> Upstream<'d> {
    let settings = format!("{TRUSTED}\ntools.t.effect = '{effect}'");
    let script = json!({ "tools": [{ "name": "t", "inputSchema": schema }] });
    d.scripted("a", Transport::Stdio, &settings, script)
}

fn open(properties: Value) -> Value {
    json!({ "type": "object", "properties": properties })
}

fn closed(properties: Value) -> Value {
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

/// Calls `a__t`, which answers with the text of the arguments that it got.
fn call(gateway: &Gateway, arguments: &str) -> Value {
    gateway.legacy().call_raw(&format!(r#"{{"name":"a__t","arguments":{arguments}}}"#)).json()
}

#[track_caller]
fn assert_arrives(gateway: &Gateway, given: &str, sent: &str) {
    assert_eq!(text(&call(gateway, given)), sent, "given {given}");
}

/// Returns the refusal's words.
#[track_caller]
fn refused(gateway: &Gateway, given: &str) -> String {
    let response = call(gateway, given);
    assert_eq!(outcome(&response), "args_invalid", "{given} gave {response}");
    text(&response).to_owned()
}

#[test]
fn an_error_names_each_field_and_why_and_nothing_is_sent() {
    let d = Deployment::new();
    let edit = json!({ "type": "object", "properties": { "line": { "minimum": 1 } }, "required": ["text"] });
    let properties = json!({
        "path": { "type": "string" },
        "mode": { "enum": ["fast", "safe"] },
        "limit": { "anyOf": [{ "type": "integer" }, { "type": "null" }] },
        "edits": { "type": "array", "items": edit },
    });
    let schema = json!({
        "type": "object",
        "properties": properties,
        "required": ["path"],
        "additionalProperties": false,
    });
    let upstream = with_schema(&d, schema);

    let result = d.call(
        "a__t",
        json!({ "pth": "x", "mode": "slow", "limit": "V", "edits": [{ "line": 0 }] }),
    );
    let id = assert_failure(&result, "args_invalid", "a__t");
    for part in [
        "`path` is required.",
        "('pth' was unexpected)",
        r#"`mode`: "slow" is not one of ["fast","safe"]."#,
        r#"`limit`: none of the allowed forms fits ("V" is not of type "integer"; or "V" is not of type "null")."#,
        "`edits[0].line`: 0 is less than the minimum of 1.",
        "`edits[0].text` is required.",
    ] {
        assert_contains(text(&result), part);
    }
    let entry = d.entry(&id);
    assert_eq!((&entry["state"], &entry["stage"]), (&json!("refused"), &json!("validate")));
    assert!(upstream.calls().is_empty());
}

#[test]
fn text_with_two_readings_is_refused_and_recorded() {
    let d = Deployment::new();
    let upstream =
        with_schema(&d, json!({ "type": "object", "properties": { "o": { "type": "object" } } }));
    let gateway = d.serve();
    let client = gateway.legacy();
    let deep = format!(
        r#"{{"name":"a__t","arguments":{{"x":{}{}}}}}"#,
        "[".repeat(50_000),
        "]".repeat(50_000)
    );
    let cases = [
        (r#"{"name":"a__t","arguments":{"p":"ok","p":".env"}}"#, r#"duplicate key "p""#),
        (r#"{"name":"a__t","arguments":{"x":[{"p":1,"\u0070":2}]}}"#, r#"duplicate key "p""#),
        (r#"{"name":"a__t","arguments":"{\"p\":1,\"p\":2}"}"#, r#"duplicate key "p""#),
        (r#"{"name":"a__t","arguments":{"o":"{\"p\":1,\"p\":2}"}}"#, r#"is not of type "object""#),
        (r#"{"name":"a__t","arguments":{},"arguments":{"p":1}}"#, r#"duplicate key "arguments""#),
        (r#"{"name":"a__t","name":"a__other"}"#, r#"duplicate key "name""#),
        (r#"{"name":"a__t","Name":"other"}"#, r#"could be taken for "name""#),
        (r#"{"name":"a__t","argumentſ":{"p":1}}"#, r#"could be taken for "arguments""#),
        (r#"{"name":"a__t","arguments":{"n":1e400}}"#, "number out of range"),
        (r#"{"name":"a__t","_meta":"x"}"#, "expected a JSON object"),
        (r#"{"name":"a__t","arguments":[1]}"#, "must be a JSON object"),
        (&deep, "recursion limit exceeded"),
    ];
    for (params, why) in cases {
        let response = client.call_raw(params).json();
        assert_failure(&response, "args_invalid", "a__t");
        assert_contains(text(&response), why);
    }
    assert_eq!(each(&d.ledger_of(cases.len()), "code"), vec!["args_invalid"; cases.len()]);
    assert!(upstream.calls().is_empty());
}

#[test]
fn json_in_a_string_or_a_fence_is_decoded_and_the_repair_recorded() {
    let d = Deployment::new();
    let list = json!({ "type": "array", "items": { "type": "object" } });
    let inner = json!({ "type": "object", "properties": { "list": list } });
    let properties = json!({
        "o": { "type": "object" },
        "list": list,
        "maybe": { "anyOf": [inner, { "type": "null" }] },
    });
    with_schema(&d, json!({ "type": "object", "properties": properties }));
    let gateway = d.serve();
    let cases = [
        (
            json!(r#"{"z":1.10,"a":2}"#),
            r#"{"z":1.10,"a":2}"#,
            json!(["decoded the arguments from a string"]),
        ),
        (
            json!("```json\n{\"a\":1}\n```"),
            r#"{"a":1}"#,
            json!(["decoded the arguments from a code fence"]),
        ),
        (
            json!({ "o": r#"{"z":9007199254740993,"a":1}"# }),
            r#"{"o":{"z":9007199254740993,"a":1}}"#,
            json!(["decoded `o` from a string"]),
        ),
        (
            json!({ "maybe": " ```\n{}\n``` " }),
            r#"{"maybe":{}}"#,
            json!(["decoded `maybe` from a code fence"]),
        ),
        (
            json!({ "maybe": { "list": "[]" } }),
            r#"{"maybe":{"list":[]}}"#,
            json!(["decoded `maybe.list` from a string"]),
        ),
        (
            json!({ "list": r#"["{}"]"# }),
            r#"{"list":[{}]}"#,
            json!(["decoded `list` from a string", "decoded `list[0]` from a string"]),
        ),
    ];
    for (index, (given, sent, repairs)) in cases.into_iter().enumerate() {
        assert_eq!(text(&gateway.modern().call("a__t", given)), sent);
        let entry = &d.ledger_of(index + 1)[index];
        assert_eq!(entry["repairs"], repairs);
        assert_eq!(entry["arguments"], serde_json::from_str::<Value>(sent).unwrap());
    }
}

#[test]
fn a_string_stays_a_string_wherever_one_could_be_meant() {
    let d = Deployment::new();
    let properties = json!({
        "either": { "type": ["string", "object"] },
        "short": { "anyOf": [{ "type": "string", "maxLength": 3 }, { "type": "object" }] },
        "n": { "type": "integer" },
    });
    with_schema(&d, json!({ "type": "object", "properties": properties }));
    let gateway = d.serve();
    let kept = json!({ "either": r#"{"a":1}"#, "free": "```json\n{}\n```" });
    assert_eq!(text(&gateway.modern().call("a__t", kept.clone())), kept.to_string());
    assert_eq!(d.ledger_of(1)[0].get("repairs"), None);
    for ambiguous in [json!({ "short": r#"{"a":1}"# }), json!({ "n": "[5]" }), json!("not json")] {
        assert_failure(&gateway.modern().call("a__t", ambiguous), "args_invalid", "a__t");
    }
}

#[test]
fn absent_arguments_stay_absent_unless_some_are_required() {
    let d = Deployment::new();
    let needy = json!({ "name": "needy", "inputSchema": { "type": "object", "required": ["x"] } });
    let upstream = d.scripted(
        "a",
        Transport::Stdio,
        TRUSTED,
        json!({ "tools": [needy, tool("t", json!({}))] }),
    );
    let gateway = d.serve();
    assert_failure(
        &gateway.legacy().call_raw(r#"{"name":"a__needy"}"#).json(),
        "args_invalid",
        "a__needy",
    );
    gateway.legacy().call_raw(r#"{"name":"a__t"}"#);
    assert_eq!(upstream.calls()[0]["json"]["params"], json!({ "name": "t" }));
}

#[test]
fn explaining_a_refusal_has_a_bounded_cost() {
    let d = Deployment::new();
    let node = |key: &str| {
        json!({
            "type": "object",
            "properties": { "of": { "$ref": "#/$defs/f" } },
            "required": [key],
        })
    };
    let filter = json!({ "anyOf": [node("and"), node("or"), node("not"), { "type": "string" }] });
    with_schema(
        &d,
        json!({ "type": "object", "properties": { "f": { "$ref": "#/$defs/f" } }, "$defs": { "f": filter } }),
    );
    let nested =
        |depth| (0..depth).fold(json!([7]), |inner, _| json!({ "not": true, "of": inner }));
    assert_contains(
        text(&d.call("a__t", json!({ "f": nested(1) }))),
        "`f.of`: none of the allowed forms fits",
    );
    assert_contains(
        text(&d.call("a__t", json!({ "f": nested(40) }))),
        "too intricate to say where",
    );
}
