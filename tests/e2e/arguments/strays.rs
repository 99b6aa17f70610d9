//! A key that a closed object does not declare is left out, unless that could lose what was meant.

use super::{assert_arrives, closed, open, refused, with_effect, with_schema};
use crate::support::*;

fn search() -> Value {
    let text = json!({ "type": "string" });
    closed(json!({
        "query": text,
        "path": text,
        "max_results": { "type": "integer" },
        "filter": { "anyOf": [closed(json!({ "state": text })), { "type": "null" }] },
    }))
}

#[test]
fn a_stray_key_is_left_out_at_any_depth_and_recorded() {
    let d = Deployment::new();
    with_schema(&d, search());
    let gateway = d.serve();
    assert_arrives(
        &gateway,
        r#"{"toolCallId":"c","query":"q","filter":{"state":"open","why":[1]},"pth":null}"#,
        r#"{"query":"q","filter":{"state":"open"}}"#,
    );
    let left_out = |field| format!("left out `{field}`, which is not a parameter");
    assert_eq!(
        d.ledger_of(1)[0]["repairs"],
        json!(["toolCallId", "pth", "filter.why"].map(left_out))
    );
}

#[test]
fn a_stray_key_that_may_mean_something_is_refused_with_advice() {
    let d = Deployment::new();
    let upstream = with_schema(&d, search());
    let gateway = d.serve();
    for (stray, advice) in [
        (r#""pth":"a""#, "`pth` is not a parameter; did you mean `path`?"),
        (r#""file_path":"a""#, "did you mean `path`?"),
        (r#""maxResults":1"#, "did you mean `max_results`?"),
        (r#""max":1"#, "did you mean `max_results`?"),
        (r#""Query":"other""#, "did you mean `query`?"),
        (r#""filter":{"stat":"open"}"#, "`filter.stat` is not a parameter; did you mean `state`?"),
        (r#""filter":{"author":"ann"}"#, "no parameter stands beside it"),
        (r#""state":"open""#, "put it in `filter`"),
        (r#""options":{"path":"a"}"#, "give what it holds"),
        (r#""kwargs":"{\"path\":\"a\"}""#, "give what it holds"),
        (r#""dryRun":true"#, "the call would take effect"),
    ] {
        assert_contains(&refused(&gateway, &format!(r#"{{"query":"q",{stray}}}"#)), advice);
    }
    assert_contains(&refused(&gateway, r#"{"words":"all that was said"}"#), "`words`");
    assert!(upstream.calls().is_empty());
}

fn cleanup() -> Value {
    let text = json!({ "type": "string" });
    let filter = closed(json!({ "state": text }));
    closed(json!({ "table": text, "region": text, "task": text, "filter": filter }))
}

#[test]
fn a_key_that_could_hold_a_write_back_is_refused() {
    let narrowing = [r#""userIds":[]"#, r#""only_stale":true"#, r#""LIMIT":1"#, r#""task_kind":1"#];
    let softening = [r#""saveAsDraft":1"#, r#""confirm":"false""#, r#""mode":"dry-run""#];
    let plain = [r#""colour":1"#, r#""sessionId":"s""#, r#""dry_run":false"#];
    let all_set = r#""table":"t","region":"r","task":"k","filter":{"state":"s"}"#;
    for effect in ["read", "write", "destructive"] {
        let d = Deployment::new();
        with_effect(&d, effect, cleanup());
        let gateway = d.serve();
        let check = |set: &str, stray: &str, is_refused: bool| {
            let given = format!("{{{set},{stray}}}");
            if is_refused {
                assert_contains(&refused(&gateway, &given), "is not a parameter");
            } else {
                assert_arrives(&gateway, &given, &format!("{{{set}}}"));
            }
        };
        for stray in narrowing {
            check(r#""table":"t""#, stray, effect != "read");
            check(all_set, stray, false);
        }
        for stray in softening {
            check(all_set, stray, effect != "read");
        }
        for stray in plain {
            check(r#""table":"t""#, stray, effect == "destructive");
            check(all_set, stray, false);
        }
        let within = r#"{"filter":{"state":"s","author":"ann"}}"#;
        match effect {
            "read" => assert_arrives(&gateway, within, r#"{"filter":{"state":"s"}}"#),
            _ => assert_contains(&refused(&gateway, within), "may change more"),
        }
    }
}

#[test]
fn a_clients_own_keys_are_left_out_of_any_call() {
    let d = Deployment::new();
    with_effect(&d, "destructive", cleanup());
    let gateway = d.serve();
    for key in ["callRef", "tool_call_id", "reason", "explanation", "task_progress", "_dummy"] {
        assert_arrives(&gateway, &json!({ key: "draft" }).to_string(), "{}");
    }
    refused(&gateway, r#"{"filter":{"reason":"spam"}}"#);
}

#[test]
fn a_tool_without_parameters_is_called_without_the_dummy_that_a_client_adds() {
    let d = Deployment::new();
    with_schema(&d, closed(json!({})));
    assert_arrives(&d.serve(), r#"{"random_string":"x"}"#, "{}");
}

#[test]
fn a_key_that_another_part_of_the_schema_declares_is_not_stray() {
    let d = Deployment::new();
    let number = json!({ "type": "integer" });
    let parts = [open(json!({ "left": number })), open(json!({ "right": number }))];
    let forms = [closed(json!({ "id": number })), closed(json!({ "url": number }))];
    let both = json!({ "allOf": parts, "unevaluatedProperties": false });
    with_schema(&d, open(json!({ "both": both, "one": { "anyOf": forms } })));
    let gateway = d.serve();
    assert_arrives(
        &gateway,
        r#"{"both":{"left":1,"right":"2","extra":3},"one":{"id":1,"url":null}}"#,
        r#"{"both":{"left":1,"right":2},"one":{"id":1}}"#,
    );
    refused(&gateway, r#"{"one":{"id":1,"url":2}}"#);
}

#[test]
fn a_fixed_argument_is_never_left_out() {
    let d = Deployment::new();
    let script = json!({ "tools": [{ "name": "t", "inputSchema": search() }] });
    d.scripted("a", Transport::Stdio, "trust = 'trusted'\ntools.t.fixed.tenant = 'us'", script);
    assert_contains(&refused(&d.serve(), r#"{"query":"q"}"#), "tenant");
}

#[test]
fn a_fallback_that_lacks_a_parameter_is_not_called_without_it() {
    let d = Deployment::new();
    let settings = format!("{TRUSTED}\nretries = 0\ntools.read.fallback = ['b__t']");
    let _first = d.scripted("a", Transport::Http, &settings, json!({}));
    let mut narrower = tool("t", json!({ "readOnlyHint": true }));
    narrower["inputSchema"] = closed(json!({ "status": {} }));
    let spare = d.scripted("b", Transport::Stdio, TRUSTED, json!({ "tools": [narrower] }));
    let response = d.serve().modern().call("a__read", json!({ "status": 502, "owner": "ann" }));
    assert_contains(text(&response), "b__t, args_invalid");
    assert!(spare.calls().is_empty());
}
