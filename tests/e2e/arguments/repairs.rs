//! A slip with one reading is repaired and recorded, and one with two is refused.

use super::{assert_arrives, call, closed, open, refused, with_effect, with_schema};
use crate::support::*;

fn scalars() -> Value {
    let int = json!({ "type": "integer" });
    open(json!({
        "int": { "type": "integer" },
        "num": { "type": "number" },
        "flag": { "type": "boolean" },
        "text": { "type": "string" },
        "word": { "type": "string", "minLength": 1 },
        "date": { "type": "string", "pattern": "^\\d{4}$" },
        "order": { "enum": ["asc", "desc", "mb", "MB", 2] },
        "list": { "type": "array", "items": { "type": "integer" }, "minItems": 1 },
        "words": { "type": "array", "items": { "type": "string" } },
        "grid": { "type": "array", "items": { "type": "array" } },
        "scope": { "anyOf": [{ "const": "all" }, { "type": "array" }] },
        "maybe": { "type": ["integer", "null"] },
        "either": { "anyOf": [{ "type": "integer" }, { "type": "boolean" }] },
        "some": { "anyOf": [{ "type": "array", "items": int }, int] },
    }))
}

#[test]
fn a_value_takes_the_one_type_that_fits_and_keeps_its_digits() {
    let d = Deployment::new();
    with_schema(&d, scalars());
    let gateway = d.serve();
    let cases = [
        ("int", r#"" -12 ""#, "-12"),
        ("int", r#""123456789012345678901234567890""#, "123456789012345678901234567890"),
        ("int", r#""7.0""#, "7"),
        ("int", "9007199254740993.0", "9007199254740993"),
        ("num", r#""0.10""#, "0.10"),
        ("flag", r#""False""#, "false"),
        ("flag", "1", "true"),
        ("text", "-9007199254740991", r#""-9007199254740991""#),
        ("text", "true", r#""true""#),
        ("order", r#""DESC""#, r#""desc""#),
        ("order", r#""2""#, "2"),
        ("list", r#"["1",2]"#, "[1,2]"),
        ("list", r#""3""#, "[3]"),
        ("words", r#""a.txt""#, r#"["a.txt"]"#),
        ("maybe", r#""null""#, "null"),
        ("either", r#""true""#, "true"),
        ("some", r#""4""#, "4"),
    ];
    for (key, given, sent) in cases {
        assert_arrives(
            &gateway,
            &format!(r#"{{"{key}":{given}}}"#),
            &format!(r#"{{"{key}":{sent}}}"#),
        );
    }
    let repairs = each(&d.ledger_of(cases.len()), "repairs");
    assert_eq!(repairs[0], json!(["converted `int` to a number"]));
    assert!(repairs.iter().all(Value::is_array), "{repairs:?}");
}

#[test]
fn what_has_two_readings_or_none_is_refused() {
    let d = Deployment::new();
    let upstream = with_schema(&d, scalars());
    let gateway = d.serve();
    for (key, given) in [
        ("int", r#""5.5""#),
        ("int", r#""0755""#),
        ("int", "true"),
        ("num", r#""1,000""#),
        ("num", r#""NaN""#),
        ("num", r#""1e999""#),
        ("flag", "2"),
        ("text", "1e21"),
        ("text", "9007199254740992"),
        ("text", "3.1"),
        ("words", "3.1"),
        ("text", r#"{"a":1}"#),
        ("order", r#""Mb""#),
        ("list", "[]"),
        ("list", "[1,null]"),
        ("words", r#""a,b""#),
        ("words", r#""ls -l""#),
        ("grid", "[1,2]"),
        ("scope", r#""al""#),
        ("either", r#""1""#),
    ] {
        assert_contains(&refused(&gateway, &format!(r#"{{"{key}":{given}}}"#)), key);
    }
    // The error is about what is still wrong.
    assert!(!refused(&gateway, r#"{"int":"5","flag":"perhaps"}"#).contains("`int`"));
    assert!(upstream.calls().is_empty());
}

#[test]
fn an_unused_argument_is_left_out_only_if_the_schema_refuses_it() {
    let d = Deployment::new();
    with_schema(&d, scalars());
    let gateway = d.serve();
    let unused =
        r#"{"int":"","num":null,"flag":"undefined","word":"","date":" ","order":"","list":""}"#;
    assert_arrives(&gateway, unused, "{}");
    assert_eq!(d.ledger_of(1)[0]["repairs"][1], "left out `num`, which was null");
    assert_arrives(&gateway, r#""""#, "{}");
    assert_arrives(&gateway, "[ ]", "{}");
    let valid = r#"{"text":"", "maybe":null,"words":[],"num":5.0,"word":"null","other":null}"#;
    assert_arrives(&gateway, valid, valid);
    assert_eq!(d.ledger_of(4)[3].get("repairs"), None);
    assert_arrives(&gateway, r#"{"text":"","num":1.0,"int":null}"#, r#"{"text":"","num":1.0}"#);
}

#[test]
fn a_required_argument_is_never_left_out_but_takes_null() {
    let d = Deployment::new();
    let mut schema = open(json!({
        "id": { "type": "integer" },
        "until": { "type": ["integer", "null"] },
    }));
    schema["required"] = json!(["id", "until"]);
    with_schema(&d, schema);
    let gateway = d.serve();
    assert_arrives(&gateway, r#"{"id":1,"until":""}"#, r#"{"id":1,"until":null}"#);
    assert_contains(&refused(&gateway, r#"{"id":null,"until":1}"#), "`id`: null is not");
    assert_contains(&refused(&gateway, r#"{"until":1}"#), "`id` is required");
}

#[test]
fn a_blank_that_may_select_nothing_is_not_left_out_of_a_write() {
    let properties = json!({
        "owner": { "type": "string" },
        "user_id": { "type": "integer" },
        "where": { "type": "object" },
        "options": { "type": "object" },
    });
    // What a read, a write and a destructive tool are sent.
    let cases = [
        (r#"{"owner":[]}"#, [Some("{}"), None, None]),
        (r#"{"owner":{}}"#, [Some("{}"), None, None]),
        (r#"{"where":[]}"#, [Some("{}"), None, None]),
        (r#"{"user_id":""}"#, [Some("{}"), Some("{}"), None]),
        (r#"{"user_id":null}"#, [Some("{}"); 3]),
        (r#"{"options":[]}"#, [Some("{}"), Some(r#"{"options":{}}"#), Some(r#"{"options":{}}"#)]),
    ];
    for (index, effect) in ["read", "write", "destructive"].into_iter().enumerate() {
        let d = Deployment::new();
        with_effect(&d, effect, open(properties.clone()));
        let gateway = d.serve();
        for (given, sent) in cases {
            match sent[index] {
                Some(sent) => assert_arrives(&gateway, given, sent),
                None => _ = refused(&gateway, given),
            }
        }
    }
}

#[test]
fn a_stand_in_is_looked_for_in_what_would_be_sent() {
    let d = Deployment::new();
    with_schema(&d, closed(json!({ "lines": { "type": "array" } })));
    let gateway = d.serve();
    let lines = r#"["[omitted\u002Dby\u002Dtoolgate: 9 bytes]"]"#;
    for given in [json!({ "lines": lines }), json!(format!(r#"{{"lines":{lines}}}"#))] {
        assert_contains(&refused(&gateway, &given.to_string()), "narrower edit");
    }
    let remark = r#"{"lines":[1],"reason":"spares [redacted-by-toolgate]"}"#;
    assert_arrives(&gateway, remark, r#"{"lines":[1]}"#);
}

#[test]
fn repairs_reach_through_references_alternatives_and_long_lists() {
    let d = Deployment::new();
    let shape = |kind: &str, size: &str| {
        let mut shape = closed(json!({ "kind": { "const": kind }, "size": { "type": size } }));
        shape["required"] = json!(["kind"]);
        shape
    };
    let shapes = [shape("box", "integer"), shape("shirt", "string")];
    let node = closed(json!({
        "n": { "type": "integer", "nullable": true },
        "next": { "anyOf": [{ "$ref": "#/$defs/node" }, { "type": "null" }] },
    }));
    let mut schema = open(json!({
        "node": { "allOf": [{ "$ref": "#/$defs/node" }] },
        "shapes": { "type": "array", "items": { "oneOf": shapes } },
        "counts": { "type": "object", "additionalProperties": { "type": "integer" } },
    }));
    schema["$defs"] = json!({ "node": node });
    let upstream = with_schema(&d, schema);
    let gateway = d.serve();
    let nested =
        |last: &str| format!(r#"{{"node":{}{last}{}}}"#, r#"{"next":"#.repeat(80), "}".repeat(80));
    assert_arrives(&gateway, &nested(r#"{"n":"1","trace":7}"#), &nested(r#"{"n":1}"#));
    assert_arrives(&gateway, r#"{"counts":{"a/b":"1"}}"#, r#"{"counts":{"a/b":1}}"#);
    let shapes = |pair: &str| format!(r#"{{"shapes":[{}]}}"#, vec![pair; 3000].join(","));
    let sent = shapes(r#"{"kind":"box","size":8},{"kind":"shirt","size":"8"}"#);
    let given = shapes(r#"{"kind":"box","size":"8"},{"kind":"shirt","size":8}"#);
    assert_eq!(outcome(&call(&gateway, &given)), "ok");
    let entry = &d.ledger_of(3)[2];
    assert_eq!(entry["repairs"][1], "converted `shapes[1].size` to a string");
    assert_eq!(entry["repairs"][32], "made 5968 more repairs");
    assert!(upstream.calls()[2]["message"].as_str().unwrap().contains(&sent));
}

#[test]
fn policy_judges_the_repaired_arguments_live_and_offline() {
    let d = Deployment::new();
    with_schema(&d, closed(json!({ "amount": { "type": "number" } })));
    d.policy(
        "[[rule]]\nid = 'large'\naction = 'deny'\nwhen = 'args.amount > 500'\n\
         [[test]]\ntool = 'a__t'\nargs = { amount = '90' }\nexpect = 'allow'",
    );
    for (amount, live, offline) in [("900", "policy_denied", "deny"), ("90", "ok", "allow")] {
        let arguments = json!({ "amount": amount });
        assert_eq!(outcome(&d.call("a__t", arguments.clone())), live);
        let explain = ["policy", "explain", "a__t", "--args", &arguments.to_string(), "--json"];
        assert_eq!(d.run(&explain).json()["decision"], offline);
    }
    d.run(&["policy", "test"]).exits(0);
    assert_eq!(d.run(&["policy", "replay", "--json"]).json()["unchanged"], 2);
}

#[test]
fn a_strict_namespace_repairs_nothing() {
    let d = Deployment::new();
    let schema = closed(json!({ "n": { "type": "integer" }, "o": { "type": "object" } }));
    let script = json!({ "tools": [{ "name": "t", "inputSchema": schema }] });
    d.scripted("a", Transport::Stdio, "trust = 'trusted'\narguments = 'strict'", script);
    let gateway = d.serve();
    for given in [r#"{"n":"5"}"#, r#"{"n":null}"#, r#"{"n":1,"ref":1}"#, r#"{"o":"{}"}"#, r#""{}""#]
    {
        refused(&gateway, given);
    }
    assert_arrives(&gateway, r#"{"n":5.0}"#, r#"{"n":5.0}"#);
}

#[test]
fn a_repair_keeps_no_key_where_nothing_is_captured() {
    let d = Deployment::new();
    d.configure("capture = 'none'");
    with_schema(&d, json!({ "type": "object", "additionalProperties": { "type": "integer" } }));
    d.call("a__t", json!({ "ann@example.com": "5" }));
    assert_eq!(d.ledger_of(1)[0]["repairs"], json!(["converted `…` to a number"]));
}

#[test]
fn a_repeat_is_known_however_its_numbers_are_spelt() {
    let d = Deployment::new();
    with_schema(&d, open(json!({})));
    let gateway = d.serve();
    let numbers = ["0", "0.00", "-0e5", "1", "1.00000000000000000", "1.00000000000000001", "10"];
    for number in numbers {
        call(&gateway, &format!(r#"{{"n":{number}}}"#));
    }
    let hashes = each(&d.ledger_of(numbers.len()), "call_hash");
    let first_alike = hashes.iter().map(|hash| hashes.iter().position(|other| other == hash));
    assert_eq!(Vec::from_iter(first_alike.flatten()), [0, 0, 0, 3, 3, 5, 6]);
}

#[test]
fn a_destructive_call_is_not_left_without_any_argument_by_dropping_a_blank() {
    let d = Deployment::new();
    let mut purge = tool("t", json!({ "destructiveHint": true }));
    purge["inputSchema"] = open(json!({ "status": { "enum": ["done"] }, "list": {} }));
    d.scripted("a", Transport::Stdio, TRUSTED, json!({ "tools": [purge] }));
    let gateway = d.serve();
    assert_contains(&refused(&gateway, r#"{"status":""}"#), "`status`");
    assert_arrives(&gateway, r#"{"status":"","list":"a"}"#, r#"{"list":"a"}"#);
}
