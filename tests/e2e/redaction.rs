//! `[[redact]]`, and what the ledger captures.

use crate::support::*;

/// Put together here, so that no scanner takes this file for a leak.
fn key() -> String {
    format!("AKIA{}", "Z7".repeat(8))
}

/// All that the gateway has written anywhere.
fn traces(d: &Deployment, gateway: Gateway) -> String {
    let log = gateway.stop();
    let files = [".toolgate", ".toolgate/artifacts"]
        .into_iter()
        .flat_map(|folder| d.path(folder).read_dir().unwrap());
    files
        .filter_map(|file| std::fs::read(file.unwrap().path()).ok())
        .fold(log, |all, bytes| all + &String::from_utf8_lossy(&bytes))
}

#[test]
fn no_escape_hides_a_match_json_stays_valid_and_the_ledger_counts() {
    let mut d = Deployment::new();
    d.set_env("TOKEN", "own-credential");
    d.upstream("a", "trust = 'trusted'\nmcp.env.API_TOKEN = '${TOKEN}'");
    d.policy("[[redact]]\nid = 'keys'\n[[redact]]\nid = 'own'\npatterns = ['te?xt|QUJD']\npaths = ['$..ssn', '$.rows[1]']");
    let gateway = d.serve();
    let escaped = key().replace('K', r"\u004b");
    let inner =
        format!(r#"{{"k":"{escaped}","deep":[{{"ssn":123}}],"n":1.10,"mail":"a@example.org"}}"#);
    let raw = format!(
        r#"{{"content":[{{"type":"text","text":{}}},{{"type":"text","text":"a\n{escaped} own-credential"}},{{"type":"image","data":"QUJD"}}],"structuredContent":{{"rows":[1,{{"ssn":2}},3]}}}}"#,
        json!(inner)
    );
    let response = gateway.modern().call("a__read", json!({ "raw": raw }));
    assert_eq!(
        text(&response),
        r#"{"k":"[redacted-by-toolgate]","deep":[{"ssn":"[redacted-by-toolgate]"}],"n":1.10,"mail":"a@example.org"}"#
    );
    assert_eq!(
        (block(&response, 1), &response["result"]["content"][2]),
        (
            "a\n[redacted-by-toolgate] [redacted-by-toolgate]",
            &json!({ "type": "image", "data": "QUJD" })
        )
    );
    let structured = &response["result"]["structuredContent"];
    assert_eq!(structured["rows"], json!([1, "[redacted-by-toolgate]", 3]));
    assert_contains(structured["toolgate_notice"].as_str().unwrap(), "this result was altered");
    assert_eq!(d.ledger_of(1)[0]["redacted"], json!({ "(credentials)": 1, "keys": 2, "own": 2 }));
}

#[test]
fn it_comes_before_the_budget_the_artifact_the_ledger_and_the_log() {
    let d = Deployment::new();
    d.configure("capture = 'full'");
    d.policy("[[output]]\nid = 'o'\nmax_tokens = 300\n[[redact]]\nid = 'r'\ndetect = ['api-keys', 'emails', 'cards']");
    let upstream = d.upstream("a", "trust = 'trusted'\nretries = 0");
    let gateway = d.serve();
    let secrets = format!("{} ann@example.org 4111-1111-1111-1111", key());
    let long =
        json!({ "content": [{ "type": "text", "text": format!("{secrets}\n").repeat(500) }] });
    for mut fault in [answering(long), json!({ "error": secrets }), json!({ "is_error": secrets })]
    {
        fault["progress"] = secrets.clone().into();
        upstream.set_script(json!({ "fault": fault }));
        let params = json!({ "name": "a__write", "_meta": { "progressToken": 1, "toolgate/idempotency-key": upstream.calls().len().to_string() } });
        let mut stream = gateway.modern().send("tools/call", params, &[]).response();
        let seen = Value::from_iter(std::iter::from_fn(|| stream.next_event())).to_string();
        assert!(
            seen.contains("notifications/progress")
                && seen.contains(
                    "[redacted-by-toolgate] [redacted-by-toolgate] [redacted-by-toolgate]"
                )
                && !seen.contains("AKIA"),
            "{seen}"
        );
    }
    let written = traces(&d, gateway);
    assert!(
        written.contains("[redacted-by-toolgate] [redacted-by-toolgate] [redacted-by-toolgate]")
            && ["AKIA", "ann@", "4111-"].iter().all(|part| !written.contains(part))
    );
}

#[test]
fn arguments_are_redacted_or_refused_except_those_that_are_fixed() {
    let mut d = Deployment::new();
    d.set_env("KEY", key().replace('Z', "Y"));
    let upstream = d.upstream("a", "trust = 'trusted'\ntools.write.fixed.api_key = '${KEY}'");
    let rule = |id: &str, action: &str| {
        format!(
            "[[redact]]\nid = '{id}'\ntools = ['a__{id}']\nin = ['arguments']\naction = '{action}'\n"
        )
    };
    d.policy(&(rule("read", "redact") + &rule("write", "refuse")));
    let (gateway, arguments) = (d.serve(), json!({ "note": [format!("use {}", key())] }));
    assert_eq!(
        text(&gateway.modern().call("a__read", arguments.clone())),
        r#"{"note":["use [redacted-by-toolgate]"]}"#
    );
    assert_eq!(
        d.entry(&assert_failure(
            &gateway.modern().call("a__write", arguments),
            "policy_denied",
            "a__write"
        ))["rule"],
        "write"
    );
    assert_eq!(outcome(&gateway.modern().call("a__read", json!([key()]))), "args_invalid");
    assert_eq!(outcome(&gateway.modern().call("a__raed", json!([key()]))), "unknown");
    assert_eq!(outcome(&gateway.modern().call("a__write", json!({}))), "ok");
    assert_eq!(
        upstream.calls()[1]["json"]["params"]["arguments"]["api_key"],
        key().replace('Z', "Y")
    );
    assert!(!traces(&d, gateway).contains("AKIA"));
}

#[test]
fn html_errors_partial_json_and_broken_strings_are_no_way_past() {
    let d = Deployment::new();
    d.upstream("a", "trust = 'trusted'\nretries = 0");
    d.policy("[[output]]\nid = 'o'\nmax_tokens = 300\n[[redact]]\nid = 'r'\ndetect = ['emails']\npaths = ['$..ssn']\npatterns = ['\"pin\": \"\\w+\"']");
    let gateway = d.serve();
    let read = |arguments| gateway.modern().call("a__read", arguments);
    let page = format!("<html><style>{}</style><p><b>ann</b>&#64;example.org", "a{}".repeat(900));
    assert!(block(&read(saying(&page)), 1).ends_with("\n[redacted-by-toolgate]"));
    assert_contains(
        text(&read(json!({ "error": r#"{"ssn":"987"}"# }))),
        r#"{"ssn":[redacted-by-toolgate]}"#,
    );
    assert_eq!(
        text(&read(saying("\u{feff}{\"ssn\": 987, \"cut"))),
        "\u{feff}{\"ssn\": [redacted-by-toolgate], \"cut"
    );
    assert_eq!(
        text(&read(saying(r#"{"pin": "987", "b": "c"}"#))),
        r#"{"pin": "[redacted-by-toolgate]", "b": "c"}"#
    );
    let broken = read(
        json!({ "raw": r#"{"content":[{"type":"text","text":"\ud83d rest ann@example.org"}]}"# }),
    );
    assert!(text(&broken).ends_with(" rest [redacted-by-toolgate]"));
}

#[test]
fn a_pattern_that_could_take_in_a_quote_matches_at_the_edges_of_a_text() {
    let d = Deployment::new();
    d.upstream("a", "trust = 'trusted'");
    d.policy(r"redact = [{ id = 'r', patterns = ['token=\S+', '\S+@corp'] }]");
    let gateway = d.serve();
    let read = |words| text(&gateway.modern().call("a__read", saying(words))).to_owned();
    assert_eq!(read("sign in with token=abc"), "sign in with [redacted-by-toolgate]");
    assert_eq!(read("ann@corp wrote this"), "[redacted-by-toolgate] wrote this");
    assert_eq!(d.ledger_of(2)[1]["redacted"], json!({ "r": 1 }));
}

#[test]
fn the_capture_level_says_what_the_ledger_keeps() {
    let d = Deployment::new();
    d.configure("capture = 'none'");
    d.offering(
        "a",
        "trust = 'trusted'\ntools.some.capture = 'arguments'\ntools.all.capture = 'full'",
        &["nothing", "some", "all"],
    );
    let gateway = d.serve();
    for (tool, arguments) in [
        ("a__some", json!({ "n": 1 })),
        ("a__all", json!({ "n": 2 })),
        ("a__nothing", json!({ "is_error": "private" })),
        ("a__nothing", json!({ "error": "private" })),
        ("a__unknown", json!({ "n": "private" })),
    ] {
        gateway.modern().call(tool, arguments);
    }
    let ledger = d.ledger_of(5);
    assert_eq!(
        each(&ledger, "arguments"),
        [json!({ "n": 1 }), json!({ "n": 2 }), Value::Null, Value::Null, Value::Null]
    );
    assert_eq!(
        text(&d.run(&["ledger", "artifact", ledger[1]["id"].as_str().unwrap()]).exits(0).json()),
        r#"{"n":2}"#
    );
    d.run(&["ledger", "artifact", ledger[0]["id"].as_str().unwrap()]).exits(1);
    assert_eq!(
        outcome(&gateway.modern().call(READ_ARTIFACT, json!({ "id": ledger[1]["artifact"] }))),
        "args_invalid"
    );
    assert!(!traces(&d, gateway).contains("private"));
}

#[test]
fn a_rule_that_cannot_work_is_an_error() {
    let d = Deployment::new();
    for (rest, problem) in [
        ("patterns = ['(a']", "unclosed group"),
        ("patterns = ['a*']", "matches the empty text"),
        ("paths = ['user.ssn']", "cannot be read"),
        ("paths = ['$.a[?(@.b)]']", "cannot be read"),
        ("detect = ['email']", "did you mean `emails`?"),
        ("action = 'refuse'", "can refuse only arguments"),
    ] {
        d.policy(&format!("[[redact]]\nid = 'r'\n{rest}"));
        assert_contains(&d.run(&["check"]).exits(1).stdout, problem);
    }
}

#[test]
fn a_presigned_link_survives_and_a_credential_in_or_beside_one_does_not() {
    let id = key();
    let own_id = format!("ASIA{}", "Q2".repeat(8));
    let token = format!("ghp_{}", "aB3x".repeat(9));
    let jwt = format!("eyJ{0}.eyJ{0}.{0}", "aB3x".repeat(4));
    let mut d = Deployment::new();
    d.set_env("ID", &own_id);
    d.set_env("SECRET", "the-own-secret");
    d.upstream("a", "trust = 'trusted'\nmcp.env = { AWS_ACCESS_KEY_ID = '${ID}', AWS_SECRET_ACCESS_KEY = '${SECRET}' }");
    d.policy("[[redact]]\nid = 'keys'");
    let gateway = d.serve();
    let through = |said: &str| text(&gateway.modern().call("a__read", saying(said))).to_owned();
    let at = "https://files.example/a.pdf";
    let signed = format!("{at}?X-Amz-Credential={id}%2F20260101%2Fs3&X-Amz-Signature=0f");
    for link in [
        signed.clone(),
        signed.replace(&id, &own_id),
        signed.replace('&', "&amp;"),
        format!(r#"{{"url":"{}"}}"#, signed.replace('&', r"\u0026").replace('/', r"\/")),
        format!("[it]({at}?AWSAccessKeyId={id}&Expires=1&Signature=a%2Bb)"),
        format!("{at}?Expires=1&Signature=a~hf_{}__&Key-Pair-Id=K2", "aB3x".repeat(84)),
        format!("{at}?sv=2024-11-04&sp=r&sig=a%2Bb%3D"),
        format!("https://db.example/storage/v1/object/sign/b/a.pdf?token={jwt}"),
    ] {
        assert_eq!(through(&link), link);
    }
    for (said, secret) in [
        (format!("{at}?X-Amz-Credential={id}"), &*id),
        (format!("{at}?X-Amz-Credential={id}\n{at}?X-Amz-Signature=0f"), &id),
        (format!("{signed} {own_id}"), &own_id),
        (format!("{signed}&key={token}"), &token),
        (format!("{signed}%26key%3D{token}"), &token),
        (format!("{signed}&X-Amz-Security-Token={token}"), &token),
        (signed.replace(&id, &token), &token),
        (signed.replace(&id, "the-own-secret"), "the-own-secret"),
        (format!("{signed}&token={jwt}"), &jwt),
    ] {
        assert_eq!(through(&said), said.replace(secret, "[redacted-by-toolgate]"));
    }
}
