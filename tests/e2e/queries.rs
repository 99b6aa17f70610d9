//! The ledger's filters, following and export, and ledgers of the earlier format.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::*;

fn listed(d: &Deployment, options: &str) -> Vec<Value> {
    each(
        &d.run(&[&["ledger", "list", "--json"], &Vec::from_iter(options.split(' '))[..]].concat())
            .exits(0)
            .json_lines(),
        "id",
    )
}

#[test]
fn each_filter_narrows_the_list_and_a_call_counts_in_its_last_state() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let upstream = d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let (ann, bob) = (
        gateway.modern().with_key("ann-key").in_run("one"),
        gateway.modern().with_key("bob-key").in_run("two"),
    );
    ann.call("a__write", json!({}));
    ann.call("a__read", json!({ "is_error": "no" }));
    bob.call("other", json!({}));
    let _running = bob.start_call("a__write", json!({ "wait": "never" }));
    upstream.wait_for_calls(3);
    let ids = each(&d.ledger_of(4), "id");
    for (options, expected) in [
        ("--run one", &[0, 1][..]),
        ("--principal bob", &[2, 3]),
        ("--tool a__write", &[0, 3]),
        ("--tool a__* --limit 2", &[1, 3]),
        ("--state started", &[3]),
        ("--state FAILED,refused", &[1, 2]),
        ("--code tool_error --principal ann --since 1h", &[1]),
        ("--until 1h", &[]),
        ("--since 2000-01-01 --until 2999-01-01T00:00:00+02:00", &[0, 1, 2, 3]),
    ] {
        assert_eq!(
            listed(&d, options),
            Vec::from_iter(expected.iter().map(|index| ids[*index].clone())),
            "{options}"
        );
    }
}

#[test]
fn following_begins_before_there_is_a_ledger_and_shows_only_matches() {
    let d = Deployment::new();
    let mut follower = Process(
        d.command(&["ledger", "list", "--follow", "--json", "--run", "mine"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut lines = BufReader::new(follower.0.stdout.take().unwrap()).lines();
    for tool in ["first", "second"] {
        d.run(&["call", "unwanted"]);
        d.run(&["call", tool, "--run", "mine"]);
        assert_contains(&lines.next().unwrap().unwrap(), &format!(r#""tool":"{tool}""#));
    }
}

#[test]
fn an_export_has_every_digit_and_no_cell_that_a_spreadsheet_would_run() {
    let d = Deployment::new();
    d.run(&[
        "call",
        "=cmd|'/c calc'!A1",
        "--run",
        "@SUM(1,\"2\")",
        "--args",
        r#"{"n":9007199254740993}"#,
    ]);
    d.run(&["call", "other", "--run", " +1"]);
    let lines = d.run(&["ledger", "export"]).exits(0).stdout;
    assert!(
        lines == d.run(&["ledger", "list", "--json"]).stdout && lines.contains("9007199254740993")
    );
    assert_eq!(
        d.run(&["ledger", "export", "-o", "calls.CSV"]).exits(0).stdout,
        "Wrote 2 calls to calls.CSV.\n"
    );
    d.write("target", "an earlier export, which is longer than nothing");
    std::os::unix::fs::symlink("target", d.path("link")).unwrap();
    d.run(&["ledger", "export", "-o", "link"]).exits(0);
    assert!(d.path("link").is_symlink() && d.read("target") == lines);
    let table = d.read("calls.CSV");
    for part in [
        "id,started_at,run,",
        r#","'@SUM(1,""2"")","#,
        ",'=cmd|",
        ",' +1,",
        "\"{\"\"n\"\":9007199254740993}\"\r\n",
    ] {
        assert_contains(&table, part);
    }
    assert_eq!(
        d.run(&["ledger", "export", "--format", "csv", "--tool", "other"])
            .exits(0)
            .stdout
            .lines()
            .count(),
        2
    );
}

#[test]
fn a_running_gateway_indexes_the_ledger_and_verify_checks_the_index() {
    let d = Deployment::new();
    let mut client = d.stdio();
    client.initialize("2025-11-25");
    for round in 0..42 {
        (0..100)
            .for_each(|id| client.send(id, "tools/call", json!({ "name": format!("t{round}") })));
        (0..100).for_each(|_| drop(client.response()));
    }
    until("a block is summarised", || {
        d.database().prepare("SELECT 1 FROM blocks").unwrap().exists([]).unwrap()
    });
    d.ledger_of(4200);
    assert_eq!(
        [listed(&d, "--tool t3 --limit 0").len(), listed(&d, "--tool t40 --limit 0").len()],
        [100, 100]
    );
    d.run(&["ledger", "verify"]).exits(0);
    d.database().execute("DELETE FROM postings WHERE value = 't3'", []).unwrap();
    assert_contains(
        &d.run(&["ledger", "verify"]).exits(1).stdout,
        "the index of entries 1 to 4095 was edited",
    );
}
