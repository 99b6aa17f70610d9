//! `policy replay` on limits.

use super::{REFUNDS, race, refund, shop};
use crate::support::*;

/// Each call that would change under `draft`, as its place in the ledger and what it would get.
fn changes(d: &Deployment, draft: &str, options: &[&str]) -> Vec<(usize, String)> {
    d.write("draft/a.toml", draft);
    let command = [&["policy", "replay", "--policies", "draft", "--json"], options].concat();
    let report = d.run(&command).exits(0).json();
    let ids = each(&d.ledger(), "id");
    let mut found = Vec::new();
    for change in report["changes"].as_array().unwrap() {
        let outcome = change.get("limit").unwrap_or(&change["to"]).as_str().unwrap();
        for id in change["examples"].as_array().unwrap() {
            found.push((ids.iter().position(|one| one == id).unwrap(), outcome.to_owned()));
        }
    }
    found.sort();
    assert_eq!(report["changed"], found.len());
    found
}

fn all(places: &[usize], outcome: &str) -> Vec<(usize, String)> {
    places.iter().map(|place| (*place, outcome.to_owned())).collect()
}

#[test]
fn a_draft_shows_which_calls_its_limits_would_refuse_or_let_through() {
    let d = Deployment::new();
    let _upstream = shop(&d, TRUSTED);
    d.policy(REFUNDS);
    // Each call has a process, so that no two begin in the same millisecond.
    let outcomes = [900, 500, 500, 500, 100].map(|amount| {
        let arguments = json!({ "amount": amount }).to_string();
        outcome(
            &d.run(&["call", "shop__refund", "--json", "--run", "r", "--args", &arguments]).json(),
        )
    });
    assert_eq!(outcomes, ["ok", "ok", "ok", "rate_limited", "ok"]);

    let with_quota = |amount| REFUNDS.replace("2000", amount);
    let denying =
        |condition| format!("[[rule]]\nid = 'r'\naction = 'deny'\nwhen = '{condition}'\n");
    let beside = |keys| format!("{REFUNDS}[[limit]]\nid = 'new'\n{keys}");
    for (draft, expected) in [
        (REFUNDS.to_owned(), vec![]),
        (String::new(), all(&[3], "allow")),
        (with_quota("1000"), all(&[1, 2], "refunds-a-day")),
        // The call that is let through takes the room of the next.
        (with_quota("2400"), [all(&[3], "allow"), all(&[4], "refunds-a-day")].concat()),
        // A call that a new rule denies leaves room under a limit that is as it was.
        (denying("args.amount == 900") + REFUNDS, [all(&[0], "deny"), all(&[3], "allow")].concat()),
        (beside("rate = '2/h'"), all(&[2, 4], "new")),
        (beside("max_calls = 3"), all(&[4], "new")),
        (beside("quota = '1/h'\nwhen = 'args.amount == 500'"), all(&[2], "new")),
    ] {
        assert_eq!(changes(&d, &draft, &[]), expected, "{draft}");
    }

    let since = ["--since", d.ledger()[2]["started_at"].as_str().unwrap()].map(String::from);
    let since = since.each_ref().map(String::as_str);
    assert_eq!(changes(&d, &with_quota("1500"), &since), all(&[2], "refunds-a-day"));
    let report = d.run(&[&["policy", "replay", "--policies", "draft"], &since[..]].concat());
    assert_contains(&report.stdout, "allow (trust table)  deny (limit refunds-a-day)");
    assert_contains(&report.stdout, "Replayed 3 calls: 1 would change");
}

#[test]
fn the_limits_in_force_change_nothing_however_calls_raced() {
    let d = Deployment::new();
    let _upstreams = [shop(&d, TRUSTED), d.scripted("a", Transport::Http, TRUSTED, json!({}))];
    // Each process counts this rate for itself, which the ledger does not show.
    let policy = format!("{REFUNDS}[[limit]]\nid = 'short'\ntools = 'a__read'\nrate = '2/59s'\n");
    d.policy(&policy);
    let gateways = [d.serve(), d.serve()];
    assert_eq!(race(&gateways, 12, "shop__refund", &json!({ "amount": 300 })), 6);
    assert_eq!(race(&gateways, 8, "a__read", &json!({})), 4);
    assert_eq!(outcome(&refund(&gateways[0].modern(), -1)), "policy_denied");
    d.ledger_of(21);

    assert_contains(&d.run(&["policy", "replay", "--strict"]).exits(0).stdout, "21 would not");
    let with_a_rule = format!("{policy}[[rule]]\nid = 'r'\naction = 'allow'");
    assert_eq!(changes(&d, &with_a_rule, &[]), []);
    // Counted anew, the winners of the race still come first.
    assert_eq!(changes(&d, &policy.replace("2000", "2001"), &[]), []);
}
