//! Results over their budget, and results against their schema.

mod defaults;

use crate::support::peers::Node;
use crate::support::*;

/// Of all that a model could be shown, by the tokenizer itself.
fn tokens(response: &Value) -> usize {
    let result = &response["result"];
    let texts = result["content"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|block| block["text"].as_str().map(str::to_owned));
    let all = texts.chain(result.get("structuredContent").map(Value::to_string));
    all.map(|text| tiktoken_rs::o200k_base_singleton().count_ordinary(&text)).sum()
}

fn with_budget(rest: &str) -> Deployment {
    let d = Deployment::new();
    d.policy(&format!("[[output]]\nid = 'o'\n{rest}"));
    d
}

#[test]
fn words_that_are_remembered_are_held_to_the_budget_like_new_ones() {
    let d = with_budget("max_tokens = 1000");
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    for (repeats, fits) in [(100, true), (100, true), (200, false)] {
        let words = " unsurprisingly zxqv 1234".repeat(repeats);
        let response = gateway.modern().call("a__read", saying(&words));
        assert!((text(&response) == words) == fits && tokens(&response) <= 1000, "{repeats}");
    }
}

#[test]
fn an_overflow_with_no_bound_begins_at_8000_tokens_whatever_the_script() {
    let d = with_budget("overflow = 'spill'");
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let prose = "word ".repeat(7900);
    assert_eq!(text(&gateway.modern().call("a__read", saying(&prose))), prose);
    // Each has far fewer characters than that.
    for dense in ["龘靐齉".repeat(2000), "q8Zx+1Kp/T0v".repeat(1200)] {
        let response = gateway.modern().call("a__read", saying(&format!("START{dense}END")));
        assert!((6000..=8000).contains(&tokens(&response)), "{}", tokens(&response));
        assert!(
            text(&response).starts_with("toolgate: ")
                && block(&response, 1).starts_with("START")
                && block(&response, 1).ends_with("END")
        );
        assert_contains(block(&response, 1), "[omitted-by-toolgate: ");
    }
    assert_eq!(each(&d.ledger_of(3), "overflow"), [Value::Null, "spill".into(), "spill".into()]);
}

#[test]
fn the_tightest_match_by_tool_principal_or_client_wins() {
    let output = |id: &str, rest: &str| format!("[[output]]\nid = '{id}'\n{rest}\n");
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    d.upstream("a", TRUSTED);
    let rules = [
        output("wide", "max_tokens = 50000"),
        output("tool", "tools = ['a__write']\nmax_tokens = 1000\noverflow = 'truncate'"),
        output("bob", "principals = ['bob']\nmax_tokens = 300\noverflow = 'spill'"),
        output("client", "clients = ['LEGACY']\nmax_bytes = 2000"),
    ];
    d.policy(&rules.concat());
    let (gateway, long) = (d.serve(), saying(&"word ".repeat(20_000)));
    let [ann, bob] = ["ann-key", "bob-key"].map(|key| gateway.modern().with_key(key));
    assert!(tokens(&ann.call("a__read", long.clone())) > 20_000);
    let truncated = ann.call("a__write", long.clone());
    assert!((700..=1000).contains(&tokens(&truncated)) && text(&truncated).contains("not kept"));
    assert_eq!(
        (outcome(&truncated), d.path(".toolgate/artifacts").read_dir().unwrap().count()),
        ("ok".into(), 0)
    );
    let spilled = bob.call("a__write", long.clone());
    assert!(tokens(&spilled) <= 300 && text(&spilled).contains(READ_ARTIFACT));
    assert!((1500..=2000).contains(
        &ann.initialized("2025-11-25").call("a__read", long)["result"].to_string().len()
    ));
}

#[test]
fn a_structured_copy_of_the_text_is_not_counted_again_but_other_data_is() {
    let d = with_budget("max_tokens = 1000");
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let is_whole = |texts: &[String], structured: Value| {
        let blocks =
            Vec::from_iter(texts.iter().map(|text| json!({ "type": "text", "text": text })));
        let result = json!({ "content": blocks, "structuredContent": structured });
        let response = gateway.legacy().call("a__read", answering(result.clone()));
        assert!(tokens(&json!({ "result": result })) > 1000);
        response["result"] == result
    };
    let lines = |word: &str, count| String::from_iter((0..count).map(|n| format!("{word} {n}\n")));
    let file = lines("étape", 170);
    assert!(is_whole(std::slice::from_ref(&file), json!({ "content": file })));

    let rows = Vec::from_iter((0..42).map(|n| json!({ "id": n, "note": "für\n\"all\" of you" })));
    let ascii = |json: String| json.replace('ü', "\\u00fc");
    let as_one = ascii(json!({ "rows": rows }).to_string());
    assert!(is_whole(&[as_one], json!({ "rows": rows })));
    let words = Vec::from_iter((0..10).map(|n| lines(&format!("part{n}"), 15)));
    assert!(is_whole(&words, json!({ "result": words })));

    assert!(!is_whole(std::slice::from_ref(&file), json!({ "content": lines("other", 170) })));
    assert!(!is_whole(std::slice::from_ref(&file), json!({ "twice": [file, file] })));
    let long = lines("étape", 400);
    assert!(!is_whole(std::slice::from_ref(&long), json!({ "content": long })));
}

#[test]
fn deny_withholds_the_result_and_says_that_a_write_has_happened() {
    let d = with_budget("max_tokens = 100\noverflow = 'deny'");
    let upstream = d.upstream("a", TRUSTED);
    let (gateway, long) = (d.serve(), saying(&"secret ".repeat(200)));
    for (tool, state) in [("a__read", "failed"), ("a__write", "succeeded")] {
        let response = gateway.modern().call_keyed(tool, long.clone(), tool);
        assert_eq!(d.entry(&assert_failure(&response, "output_too_large", tool))["state"], state);
        assert_eq!(
            (text(&response).contains("took effect"), text(&response).contains("secret")),
            (tool == "a__write", false)
        );
    }
    assert_eq!(
        (
            outcome(&gateway.modern().call_keyed("a__write", long, "a__write")),
            upstream.calls().len()
        ),
        ("output_too_large".into(), 2)
    );
}

#[test]
fn json_keeps_its_shape_and_html_becomes_its_text() {
    let d = with_budget("max_tokens = 600");
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let rows: Vec<_> = (0..2000)
        .map(|n| json!({ "id": 9_007_199_254_740_993_u64 + n, "name": format!("row {n}") }))
        .collect();
    let response = gateway
        .modern()
        .call("a__read", saying(&json!({ "rows": rows, "total": 2000 }).to_string()));
    let preview: Value = serde_json::from_str(block(&response, 1)).unwrap();
    let shown = preview["rows"].as_array().unwrap();
    assert_eq!((&preview["total"], &shown[..3]), (&json!(2000), &rows[..3]));
    assert_eq!(
        shown[shown.len() - 1],
        format!("[omitted-by-toolgate: {} of 2000 items]", 2001 - shown.len())
    );

    let page = format!(
        "<!DOCTYPE html><style>{0}</style><script>if (a<b) {0}</script><h1>Fish &amp; <b>chips</b></h1><p>Fried.",
        "x{y:z}".repeat(2000)
    );
    assert_eq!(
        block(&gateway.modern().call("a__read", saying(&page)), 1),
        "[omitted-by-toolgate: all but the readable text of an HTML page]\nFish & chips\nFried."
    );
}

#[test]
fn every_kind_of_block_and_error_counts_and_media_is_never_cut() {
    let d = with_budget("max_tokens = 1000");
    d.upstream("a", "trust = 'trusted'\nretries = 0");
    let (gateway, long) = (d.serve(), "many words ".repeat(3000));
    let media = |kind: &str, bytes: usize| json!({ "type": kind, "mimeType": "x/y", "data": "QUJD".repeat(bytes / 4) });
    let content = [media("image", 40), media("image", 90_000), media("audio", 90_000)];
    let response = gateway.modern().call("a__read", answering(json!({ "content": content })));
    assert_contains(text(&response), "Left out whole: block 1 (image), block 2 (audio).");
    assert_eq!(response["result"]["content"].as_array().unwrap()[1..], [media("image", 40)]);

    for result in [
        json!({ "content": vec![json!({ "type": "text", "text": "a few words" }); 500] }),
        json!({ "content": [{ "type": "resource", "resource": { "uri": "x:y", "text": long } }] }),
        json!({ "content": [], "structuredContent": { "long": long } }),
        json!({ "content": [], "_meta": { "long": long } }),
        json!({ "content": [{ "type": "text", "text": long }], "isError": true }),
    ] {
        let response = gateway.modern().call("a__read", answering(result.clone()));
        assert!(tokens(&response) <= 1000 && response.to_string().len() < 8000, "{response}");
        assert_eq!(
            (artifact_id(&response).len(), &response["result"]["isError"]),
            (32, &result["isError"])
        );
    }
    let response = gateway.modern().call("a__read", json!({ "error": "龘".repeat(2000) }));
    assert!(outcome(&response) == "tool_error" && tokens(&response) <= 1000);
}

fn typed() -> Value {
    let mut read = tool("read", json!({ "readOnlyHint": true }));
    read["outputSchema"] = json!({
        "type": "object",
        "required": ["rows"],
        "additionalProperties": false,
        "$defs": { "row": { "type": "integer" } },
        "properties": {
            "rows": { "type": "array", "items": { "$ref": "#/$defs/row" } },
            "more": { "$ref": "#/properties/rows" },
        },
    });
    json!({ "tools": [read] })
}

#[test]
fn a_shortened_or_redacted_result_fits_the_listed_schema_for_real_clients_too() {
    let d = with_budget("max_tokens = 500\n[[redact]]\nid = 'r'\npaths = ['$.more']");
    d.scripted("a", Transport::Stdio, TRUSTED, typed());
    let gateway = d.serve();
    let listed = jsonschema::validator_for(&gateway.modern().list()[0]["outputSchema"]).unwrap();
    assert!(
        listed.is_valid(&json!({ "rows": [], "more": [1] }))
            && !listed.is_valid(&json!({ "rows": [], "more": ["x"] }))
    );
    let calls = [json!({ "rows": Vec::from_iter(0..5000) }), json!({ "rows": [], "more": [1] })]
        .map(|data| answering(json!({ "content": [], "structuredContent": data })));
    let [shortened, redacted] = calls.clone().map(|arguments| {
        gateway.legacy().call("a__read", arguments)["result"]["structuredContent"].take()
    });
    assert!(listed.is_valid(&shortened) && listed.is_valid(&redacted));
    assert!(
        shortened["toolgate_notice"].as_str().unwrap().contains(READ_ARTIFACT)
            && shortened["preview"]["rows"][1] == 1
    );
    assert_eq!(redacted["preview"], json!({ "rows": [], "more": "[redacted-by-toolgate]" }));

    let Some(node) = Node::find() else { return };
    for client in ["v1", "modern"] {
        let seen = node.drive(
            client,
            &d,
            Some(gateway.url()),
            json!(
                calls.clone().map(|arguments| json!({ "name": "a__read", "arguments": arguments }))
            ),
        );
        assert_eq!(
            each(&each(seen["calls"].as_array().unwrap(), "result"), "structuredContent"),
            [shortened.clone(), redacted.clone()]
        );
    }
}

#[test]
fn a_result_that_strays_from_its_schema_warns_or_is_refused_but_an_error_never_is() {
    for (policy, expected) in [("", "ok"), ("schema = 'enforce'", "output_invalid")] {
        let d = with_budget(policy);
        d.scripted("a", Transport::Stdio, TRUSTED, typed());
        let gateway = d.serve();
        let call = |rows: Value, is_error| {
            let result = json!({
                "content": [{ "type": "text", "text": "Own: words" }],
                "structuredContent": { "rows": rows },
                "isError": is_error,
            });
            outcome(&gateway.modern().call("a__read", answering(result)))
        };
        assert_eq!(
            [call(json!(["x"]), false), call(json!([1]), false), call(json!(["x"]), true)],
            [expected, "ok", "Own"]
        );
        let problems = each(&d.ledger_of(3), "output_problem");
        assert!(
            problems[0].as_str().unwrap().ends_with("/type`")
                && problems[1..] == [Value::Null, Value::Null]
        );
        gateway.wait_for_log("does not fit the tool's output schema");
    }
}

#[test]
fn a_fallbacks_result_is_held_to_both_budgets_and_to_the_first_tools_schema() {
    let d = with_budget("tools = ['b__read']\nmax_tokens = 400");
    let mut script = typed();
    script["fault"] = json!({ "error": "down" });
    d.scripted(
        "a",
        Transport::Stdio,
        "trust = 'trusted'\nretries = 0\ntools.read.fallback = 'b__read'",
        script,
    );
    d.upstream("b", TRUSTED);
    let gateway = d.serve();
    let listed = jsonschema::validator_for(&gateway.modern().list()[0]["outputSchema"]).unwrap();
    for words in [1, 3000] {
        let response = gateway.modern().call("a__read", saying(&"word ".repeat(words)));
        assert!(
            tokens(&response) <= 400 && listed.is_valid(&response["result"]["structuredContent"]),
            "{response}"
        );
    }
}
