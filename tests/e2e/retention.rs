//! Pruning, and heads that are kept elsewhere.

use crate::support::*;

fn with_calls(tools: &[&str]) -> Deployment {
    let d = Deployment::new();
    tools.iter().for_each(|tool| drop(d.run(&["call", tool])));
    d
}

fn head(d: &Deployment) -> String {
    d.run(&["ledger", "head"]).exits(0).stdout
}

/// Prunes what began before the call with this index.
fn prune_before(d: &Deployment, index: usize, options: &[&str]) -> Output {
    d.run(
        &[
            &["ledger", "prune", "--before", d.ledger()[index]["started_at"].as_str().unwrap()],
            options,
        ]
        .concat(),
    )
}

#[test]
fn what_is_left_verifies_and_nothing_more_can_go_unnoticed() {
    let d = with_calls(&["forget-me"]);
    let early = head(&d);
    ["b", "c", "d"].iter().for_each(|tool| drop(d.run(&["call", tool])));
    d.write("heads", format!("\u{feff}{early}{}", head(&d)).replace('\n', "\r\n"));
    assert_eq!(prune_before(&d, 2, &["--dry-run"]).exits(0).stdout, "Would prune 2 entries.\n");
    assert_eq!(prune_before(&d, 2, &["--by", "ann"]).exits(0).stdout, "Pruned 2 entries.\n");
    assert_eq!(
        (each(&d.ledger(), "tool"), &d.events("pruned", 1)[0]["by"]),
        (vec![json!("c"), json!("d")], &json!("operator:ann"))
    );
    assert!(
        !String::from_utf8_lossy(&std::fs::read(d.path(".toolgate/ledger.db")).unwrap())
            .contains("forget-me")
    );
    assert_contains(
        &d.run(&["ledger", "verify", "--head", "heads"]).exits(0).stdout,
        "It begins at entry 3",
    );
    assert_contains(
        &d.run(&["ledger", "verify", "--head", &early]).exits(1).stdout,
        "has been pruned, so it proves nothing",
    );

    d.database().execute("UPDATE entries SET tool = 'x' WHERE seq = 3", []).unwrap();
    assert_contains(&d.run(&["ledger", "verify"]).exits(1).stdout, "entry 3 (");
    assert_contains(
        &prune_before(&d, 1, &[]).exits(1).stderr,
        "nothing was pruned, as the ledger has been altered",
    );
    d.database().execute("DELETE FROM entries WHERE seq = 3", []).unwrap();
    assert_contains(&d.run(&["ledger", "verify"]).exits(1).stdout, "entry 3 is missing");
}

#[test]
fn a_kept_head_catches_a_ledger_that_was_shortened_or_rewritten_with_care() {
    let d = with_calls(&["a", "b"]);
    d.write("head.json", d.run(&["ledger", "head", "--json"]).exits(0).stdout);
    d.database().execute_batch("DELETE FROM entries WHERE seq = 2; UPDATE head SET (seq, hash) = (SELECT seq, hash FROM entries)").unwrap();
    assert_contains(&d.run(&["ledger", "verify"]).exits(1).stdout, "an older copy");
    std::fs::remove_file(d.path(".toolgate/ledger.mark")).unwrap();
    for expected in
        ["the ledger ends at entry 1, and the given head is entry 2", "the ledger was rewritten"]
    {
        d.run(&["ledger", "verify"]).exits(0);
        assert_contains(
            &d.run(&["ledger", "verify", "--head", "head.json"]).exits(1).stdout,
            expected,
        );
        d.run(&["call", "innocent"]);
    }
    d.remove_state();
    assert_contains(
        &d.run(&["ledger", "verify", "--head", "head.json"]).exits(1).stderr,
        "there is no ledger",
    );
}

#[test]
fn an_uncertain_call_is_kept_until_it_is_resolved() {
    let d = with_calls(&["a"]);
    d.upstream("a", TRUSTED);
    let id =
        assert_failure(&d.call("a__write", json!({ "exit": 1 })), "outcome_uncertain", "a__write");
    let prune = || d.run(&["ledger", "prune", "--before", "0s", "--json"]).exits(0).json();
    assert_eq!(
        (&prune()["stopped_at"], each(&d.ledger(), "arguments")),
        (&json!(id), vec![json!({ "exit": 1 })])
    );
    d.run(&["ledger", "resolve", &id, "--as", "failed"]).exits(0);
    assert!(prune()["stopped_at"].is_null() && d.ledger().is_empty());
    d.call("a__write", json!({}));
    d.run(&["ledger", "verify"]).exits(0);
}

#[test]
fn a_serving_gateway_prunes_by_its_retention() {
    let d = Deployment::new();
    d.write(".toolgate/ledger.db", "");
    d.database().execute_batch(include_str!("data/ledger-v2.sql")).unwrap();
    d.run(&["call", "recent"]);
    d.configure("ledger.retention = '6m'");
    assert_contains(&d.run(&["serve"]).exits(1).stderr, "`retention`");
    d.configure("ledger.retention = '1h'");
    // The sample's calls go, but for its uncertain write.
    d.serve().wait_for_log("pruned the ledger");
    assert_eq!(each(&d.ledger(), "tool"), ["a__write", "recent"]);
    assert_eq!(each(&d.ledger(), "state"), ["uncertain", "refused"]);
    d.run(&["ledger", "verify"]).exits(0);
}
