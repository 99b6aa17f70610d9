//! A required argument that has a default is left to the server, unless that could hide something.

use super::{assert_arrives, call, open, refused, with_schema};
use crate::support::*;

fn with_defaults(folder: &str) -> Value {
    let mut row = open(json!({ "a/b": { "type": "integer", "default": 1 } }));
    row["required"] = json!(["a/b"]);
    let mut schema = open(json!({
        "folder": { "type": "string", "default": folder },
        "note": { "type": "string" },
        "rows": { "type": "array", "items": row },
    }));
    schema["required"] = json!(["folder"]);
    schema
}

#[test]
fn the_default_is_never_sent() {
    let d = Deployment::new();
    with_schema(&d, with_defaults("/srv"));
    d.policy("[[redact]]\nid = 'codes'\nin = ['arguments']\npatterns = ['CODE-1']");
    let gateway = d.serve();
    assert_arrives(&gateway, "{}", "{}");
    assert_eq!(d.ledger_of(1)[0]["repairs"], json!(["left the required `folder` to its default"]));
    assert_arrives(&gateway, r#"{"folder":null,"callRef":"c"}"#, r#"{"callRef":"c"}"#);
    let rows = r#"{"rows":[{"a/b":""},{"a/b":2},{}]}"#;
    assert_arrives(&gateway, rows, r#"{"rows":[{},{"a/b":2},{}]}"#);
    assert_arrives(&gateway, r#"{"note":"CODE-1"}"#, r#"{"note":"[redacted-by-toolgate]"}"#);
}

#[test]
fn a_key_that_may_be_meant_for_it_keeps_it_required() {
    let d = Deployment::new();
    let upstream = with_schema(&d, with_defaults("/srv"));
    let gateway = d.serve();
    for given in [r#"{"directory":"/srv/a"}"#, r#"{"folder":null,"foldr":"/srv/a"}"#] {
        assert_contains(&refused(&gateway, given), "did you mean `folder`?");
    }
    assert_contains(&refused(&gateway, r#"{"rows":[{"n":2}]}"#), "`rows[0].a/b` is required");
    assert!(upstream.calls().is_empty());
}

#[test]
fn an_argument_that_a_rule_names_must_be_given() {
    let d = Deployment::new();
    with_schema(&d, with_defaults("/srv"));
    d.policy(
        "[[rule]]\nid = 'r'\naction = 'deny'\nwhen = 'has(args.folder) && args.folder == \"/\"'",
    );
    let gateway = d.serve();
    for given in ["{}", r#"{"folder":null}"#] {
        assert_contains(&refused(&gateway, given), "`folder` is required");
    }
    let given = r#"{"folder":"/srv","rows":[{}]}"#;
    assert_arrives(&gateway, given, given);
}

#[test]
fn a_rule_over_all_arguments_sees_the_default_live_and_offline() {
    let d = Deployment::new();
    with_schema(&d, with_defaults("/home/ann/.ssh"));
    d.policy("[[rule]]\nid = 'r'\naction = 'deny'\nwhen = 'size(credentialFiles(args)) > 0'");
    assert_eq!(outcome(&call(&d.serve(), "{}")), "policy_denied");
    let explain = ["policy", "explain", "a__t", "--args", "{}", "--json"];
    assert_eq!(d.run(&explain).json()["decision"], "deny");
}
