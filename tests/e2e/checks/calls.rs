//! What a check's verdict does to a call.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::hooks::session::project;

fn answered(verdict: &str) -> Value {
    json!({ "answer": { "verdict": verdict, "reason": "Because." } })
}

fn rewritten_to(arguments: Value) -> Value {
    json!({ "answer": { "verdict": "rewrite", "arguments": arguments } })
}

#[test]
fn a_check_can_refuse_or_ask_but_never_lifts_a_rule() {
    let service = obedient();
    let d = Deployment::new();
    d.configure(&check("gate", &service, "tools = ['a__write']"));
    d.policy(
        "[[rule]]\nid = 'no'\nwhen = 'has(args.denied)'\naction = 'deny'\n\
         [[rule]]\nid = 'maybe'\nwhen = 'has(args.asked)'\naction = 'ask'",
    );
    let upstream = d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let write = |arguments| gateway.modern().call("a__write", arguments);

    assert_eq!(outcome(&gateway.modern().call("a__read", answered("refuse"))), "ok");
    assert_eq!(outcome(&write(json!({ "denied": 1 }))), "policy_denied");
    assert!(service.received().is_empty());

    let refusal = write(answered("refuse"));
    let entry = d.entry(&assert_failure(&refusal, "policy_denied", "a__write"));
    assert_contains(text(&refusal), "check:gate: Because.");
    assert_eq!([&entry["decision"], &entry["rule"]], ["deny", "check:gate"]);
    assert_eq!(verdicts(&entry), ["gate call refuse"]);

    assert_eq!(outcome(&write(answered("ask"))), "approval_required");
    d.rule_on_request("approve", &["--for", "1h"]);
    assert_eq!(outcome(&write(answered("ask"))), "ok");
    let mut other = answered("ask");
    other["amount"] = 1_000_000.into();
    assert_eq!(outcome(&write(other)), "approval_required");
    assert_eq!(outcome(&write(json!({ "asked": 1 }))), "approval_required");
    assert_eq!(upstream.calls().len(), 2);

    d.ledger_of(7);
    d.run(&["policy", "replay", "--strict"]).exits(0);
    let explained = d.run(&["policy", "explain", "a__write", "--json"]).exits(0).json();
    assert_eq!(explained["checks"], json!(["gate"]));
}

#[test]
fn a_rewritten_call_is_validated_judged_and_shown_to_the_other_checks() {
    let rewriter = obedient();
    let scanner = dlp();
    let d = Deployment::new();
    d.configure(&(check("a-dlp", &scanner, "") + &check("b-rewriter", &rewriter, "")));
    d.policy("[[rule]]\nid = 'small'\nwhen = 'has(args.n) && args.n > 5'\naction = 'deny'");
    let mut write = tool("write", json!({}));
    write["inputSchema"]["properties"] = json!({ "n": { "type": "integer" }, "answer": {} });
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, json!({ "tools": [write] }));
    let gateway = d.serve();
    let write = |arguments| gateway.modern().call("a__write", rewritten_to(arguments));

    assert_eq!(outcome(&write(json!({ "n": 6 }))), "policy_denied");
    let invalid = write(json!({ "n": "5" }));
    assert_failure(&invalid, "args_invalid", "a__write");
    assert_contains(text(&invalid), "As the check b-rewriter rewrote them");
    assert_eq!(outcome(&write(json!({ "n": 5 }))), "ok");
    assert_eq!(sent(&upstream, "arguments"), [json!({ "n": 5 })]);
    let entry = d.ledger_of(3).remove(2);
    assert_eq!(entry["arguments"], json!({ "n": 5 }));
    assert_eq!(verdicts(&entry), ["a-dlp call pass", "b-rewriter call rewrite", "a-dlp call pass"]);
    assert_eq!(question(&scanner.last())["arguments"], json!({ "n": 5 }));
}

#[test]
fn a_rewrite_that_differs_each_time_does_not_get_a_write_sent_twice() {
    let count = AtomicUsize::new(0);
    let service = service(move |mut question| {
        question["arguments"]["token"] = count.fetch_add(1, Ordering::Relaxed).into();
        json!({ "verdict": "rewrite", "arguments": question["arguments"] })
    });
    let d = Deployment::new();
    d.configure(&check("tokenizer", &service, ""));
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let gateway = d.serve();
    for _ in 0..2 {
        let lost = gateway.modern().call("a__write", json!({ "hang_up": true }));
        assert_eq!(outcome(&lost), "outcome_uncertain");
        assert_eq!(outcome(&gateway.modern().call_keyed("a__write", json!({}), "k")), "ok");
    }
    assert_eq!(upstream.calls().len(), 2);
}

#[test]
fn no_verdict_refuses_unless_the_check_fails_open_or_only_audits() {
    let service =
        Service::new(|received| match question(received)["arguments"]["fault"].as_str().unwrap() {
            "status" => Reply::json(500, r#"{"verdict": "pass"}"#),
            "redirect" => Reply::redirect(307, "/elsewhere"),
            "late" => Reply::json(200, r#"{"verdict": "pass"}"#).left_open(),
            body => Reply::json(200, body),
        });
    let d = Deployment::new();
    let down = format!("[checks.down]\nurl = 'http://127.0.0.1:{}'\n", unused_port());
    d.configure(
        &[
            check("closed", &service, "tools = ['closed__write']"),
            check("hasty", &service, "tools = ['audit__read']\ntimeout = '200ms'"),
            check("open", &service, "tools = ['open__*']\nfail_open = true"),
            check("audit", &service, "tools = ['audit__write']\nmode = 'audit'"),
            down + "tools = ['closed__read']",
        ]
        .concat(),
    );
    let [closed, ..] = ["closed", "open", "audit"].map(|name| d.upstream(name, TRUSTED));
    let gateway = d.serve();
    let call = |tool, fault: &str| gateway.modern().call(tool, json!({ "fault": fault }));
    let refuse = r#"{"verdict": "refuse"}"#;

    for (fault, words) in [
        ("status", "HTTP status 500"),
        ("redirect", "HTTP status 307"),
        ("<html>", "no JSON object"),
        ("{}", "no `verdict`"),
        (r#"{"verdict": "refuse", "verdict": "pass"}"#, "repeats a key"),
        (r#"{"verdict": "rewrite"}"#, "no object under `arguments`"),
    ] {
        let response = call("closed__write", fault);
        assert_failure(&response, "check_unavailable", "closed__write");
        assert_contains(text(&response), words);
    }
    assert_eq!(outcome(&call("closed__read", r#"{"verdict": "pass"}"#)), "check_unavailable");
    assert_contains(text(&call("audit__read", "late")), "did not answer within 200ms");
    assert!(closed.calls().is_empty());
    let probes = &d.run(&["doctor", "--json"]).exits(1).json()["checks"];
    assert_eq!(each(probes.as_array().unwrap(), "ok"), [true, true, false, true, true]);

    assert_eq!(outcome(&call("open__write", refuse)), "policy_denied");
    let rewrite = r#"{"verdict": "rewrite", "arguments": {}}"#;
    for (tool, fault) in
        [("open__write", "status"), ("audit__write", refuse), ("audit__write", rewrite)]
    {
        let response = call(tool, fault);
        assert_eq!(text(&response), json!({ "fault": fault }).to_string());
    }
    let records = Vec::from_iter(d.ledger_of(12).iter().skip(9).map(|e| e["checks"][0].clone()));
    assert_eq!(each(&records, "verdict"), ["failed", "refuse", "rewrite"]);
    assert_eq!(each(&records, "enforced"), [false; 3]);
}

#[test]
fn without_capture_a_services_words_are_not_recorded() {
    let service = obedient();
    let d = Deployment::new();
    d.configure(&format!("capture = 'none'\n{}", check("gate", &service, "")));
    d.upstream("a", TRUSTED);
    assert_contains(text(&d.call("a__write", answered("refuse"))), "Because.");
    let entry = d.ledger_of(1).remove(0);
    assert_eq!(verdicts(&entry), ["gate call refuse"]);
    assert!(!entry.to_string().contains("Because"), "{entry}");
}

#[test]
fn a_clients_own_call_is_checked_and_cannot_be_rewritten() {
    let service = dlp();
    let d = project();
    d.configure(&check("dlp", &service, ""));
    let session = d.session("s1");
    session.bash("echo hello").passes();
    session.bash("echo CONFIDENTIAL").gets("deny", "It is classified.");
    session.bash(&format!("echo {CARD}")).gets("deny", "cannot be rewritten");
    assert_eq!(d.ledger().pop().unwrap()["rule"], "check:dlp");
}
