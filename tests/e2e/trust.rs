//! The trust table, and whose word counts on what a tool does.

use crate::support::*;

fn three_kinds() -> Value {
    let (read, destroy) = (json!({ "readOnlyHint": true }), json!({ "destructiveHint": true }));
    json!({ "tools": [tool("read", read), tool("write", json!({})), tool("destroy", destroy)] })
}

#[test]
fn the_namespaces_trust_decides_on_every_front() {
    let table = [
        ("trust = 'trusted'", ["allow", "allow", "allow"], ["read", "write", "destructive"]),
        ("trust = 'reviewed'", ["allow", "ask", "ask"], ["read", "write", "destructive"]),
        ("trust = 'untrusted'", ["ask", "ask", "ask"], ["write", "write", "destructive"]),
        ("", ["ask", "ask", "ask"], ["write", "write", "destructive"]),
    ];
    for (trust, decisions, effects) in table {
        let d = Deployment::new();
        let upstream = d.scripted("a", Transport::Stdio, trust, three_kinds());
        let (gateway, mut stdio) = (d.serve(), d.stdio());
        stdio.initialize("2025-11-25");
        for (tool, decision) in ["a__read", "a__write", "a__destroy"].into_iter().zip(decisions) {
            let none = || json!({});
            for answer in [
                gateway.modern().call(tool, none()),
                gateway.legacy().call(tool, none()),
                stdio.call(tool, none()),
                d.call(tool, none()),
            ] {
                if decision == "allow" {
                    assert_eq!(text(&answer), "{}");
                } else {
                    assert_failure(&answer, "approval_required", tool);
                }
            }
        }
        let ledger = d.ledger_of(12);
        assert_eq!(each(ledger.iter().step_by(4), "decision"), decisions, "{trust}");
        assert_eq!(each(ledger.iter().step_by(4), "effect"), effects, "{trust}");
        assert_eq!(upstream.calls().len(), 4 * decisions.iter().filter(|d| **d == "allow").count());
    }
}

#[test]
fn a_blocked_namespace_is_never_started_or_listed_and_looks_like_nothing() {
    for (prefix, name) in [("a", "a__read"), ("", "read")] {
        let d = Deployment::new();
        let upstream = d.upstream("a", TRUSTED);
        d.run(&["lock"]).exits(0);
        d.upstream("a", &format!("trust = 'blocked'\nprefix = '{prefix}'"));
        let gateway = d.serve();
        assert_eq!(gateway.modern().list(), json!([]));
        let errors =
            [name, "z__read"].map(|name| gateway.modern().call(name, json!({}))["error"].take());
        let ledger = d.ledger_of(2);
        for ((error, entry), name) in errors.iter().zip(&ledger).zip([name, "z__read"]) {
            let message =
                format!("Unknown tool: {name} (call_id={})", entry["id"].as_str().unwrap());
            assert_eq!(*error, json!({ "code": -32602, "message": message }));
        }
        assert_eq!(
            ["tool", "code", "reason"].map(|key| &ledger[0][key]),
            ["a__read", "policy_denied", "the namespace is blocked"]
        );
        assert_eq!(ledger[1]["code"], "unknown_tool");
        d.run(&["lock", "--check"]).exits(0);
        assert_eq!(upstream.starts().len(), 1, "only the first `lock` may have started it");
    }
}

#[test]
fn the_operators_word_beats_the_hints_and_a_name_beats_a_glob() {
    let d = Deployment::new();
    let settings = "trust = 'reviewed'\ntools.write.effect = 'read'\ntools.'*'.effect = 'destructive'\ntools.'des*'.effect = 'write'";
    d.scripted("a", Transport::Stdio, settings, three_kinds());
    assert_failure(&d.call("a__read", json!({})), "approval_required", "a__read");
    assert_eq!(text(&d.call("a__write", json!({}))), "{}");
    d.call("a__destroy", json!({}));
    assert_eq!(each(&d.ledger(), "effect"), ["destructive", "read", "write"]);
}
