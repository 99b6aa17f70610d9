//! The ledger, the governance database, PostgreSQL and Redis.

use std::fs;

use super::assert_no_start;
use crate::support::*;

fn path(d: &Deployment, name: &str) -> std::path::PathBuf {
    d.path(&format!(".toolgate/{name}.db"))
}

fn remove(d: &Deployment, name: &str) {
    for ending in ["db", "db-wal", "db-shm"] {
        let _ = fs::remove_file(path(d, name).with_extension(ending));
    }
}

fn copy_of(d: &Deployment, name: &str) -> Vec<u8> {
    let copy = d.path(&format!("{}.copy", ulid::Ulid::generate()));
    rusqlite::Connection::open(path(d, name))
        .unwrap()
        .execute("VACUUM INTO ?1", [copy.to_str()])
        .unwrap();
    fs::read(copy).unwrap()
}

/// Deleted, emptied, garbled, another deployment's, and its own from earlier.
fn substitutes(name: &str, earlier: Vec<u8>) -> [Option<Vec<u8>>; 5] {
    let other = Deployment::new();
    other.upstream("a", TRUSTED);
    (0..8).for_each(|_| _ = other.call("a__write", json!({})));
    [None, Some(Vec::new()), Some(vec![b'x'; 8192]), Some(copy_of(&other, name)), Some(earlier)]
}

fn substitute(d: &Deployment, name: &str, contents: Option<&Vec<u8>>) {
    remove(d, name);
    contents.inspect(|contents| fs::write(path(d, name), contents).unwrap());
}

#[test]
fn a_lost_ledger_repeats_no_uncertain_write_and_does_not_verify() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.call("a__read", json!({}));
    let earlier = copy_of(&d, "ledger");
    assert_eq!(outcome(&d.call("a__write", json!({ "exit": 1 }))), "outcome_uncertain");
    let whole = copy_of(&d, "ledger");
    for contents in substitutes("ledger", earlier) {
        substitute(&d, "ledger", contents.as_ref());
        assert_no_start(&d, "`toolgate accept ledger`");
        let verified = d.run(&["ledger", "verify"]).exits(1);
        assert_contains(&(verified.stdout + &verified.stderr), "`toolgate accept ledger`");
    }
    assert_eq!(upstream.calls().len(), 2);

    substitute(&d, "ledger", Some(&whole));
    assert_eq!(outcome(&d.call("a__write", json!({ "exit": 1 }))), "outcome_uncertain");
    assert_eq!(upstream.calls().len(), 2);
    assert_contains(&d.run(&["accept", "ledger"]).exits(0).stdout, "nothing was changed");
}

#[test]
fn a_lost_governance_database_lifts_no_suspension_and_refills_no_limit() {
    for suspends in [true, false] {
        let d = Deployment::new();
        let upstream = d.upstream("a", TRUSTED);
        d.policy("[[limit]]\nid = 'one'\ntools = ['a__write']\nrate = '1/day'");
        d.call("a__read", json!({}));
        let earlier = copy_of(&d, "governance");
        d.run(if suspends { &["suspend", "namespace", "a"] } else { &["call", "a__write"] })
            .exits(0);
        let calls = upstream.calls().len();
        for contents in substitutes("governance", earlier) {
            substitute(&d, "governance", contents.as_ref());
            assert_no_start(&d, "`toolgate accept governance`");
        }
        assert_eq!(upstream.calls().len(), calls);
        assert_contains(&d.run(&["accept", "governance"]).exits(0).stdout, "is taken as it is");
        d.run(&["call", "a__write"]).exits(0);
    }
}

#[test]
fn accepting_keeps_what_is_left_and_is_the_new_ledgers_first_entry() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.call("a__write", json!({}));
    let garbled = vec![b'x'; 8192];
    substitute(&d, "ledger", Some(&garbled));
    remove(&d, "governance");
    assert_contains(&d.run(&["accept", "governance"]).exits(0).stderr, "`toolgate accept ledger`");
    let said = d.run(&["accept", "ledger"]).exits(0).stdout;
    let kept = said.trim().trim_end_matches('.').rsplit(' ').next().unwrap();
    assert_eq!(fs::read(d.path(".toolgate").join(kept)).unwrap(), garbled);
    assert_eq!(d.run(&["ledger", "events", "--json"]).json_lines()[0]["event"], "loss_accepted");
    d.run(&["call", "a__write"]).exits(0);
    d.run(&["ledger", "verify"]).exits(0);
}

#[test]
fn a_database_that_is_lost_while_serving_refuses_calls_and_fails_ready_and_suspend() {
    let losses: [fn(&Deployment, &str); 3] = [
        remove,
        |d, name| fs::write(path(d, name), "").unwrap(),
        |d, name| fs::rename(path(d, name).parent().unwrap(), d.path("moved")).unwrap(),
    ];
    for (name, (kind, lose)) in ["ledger", "governance"]
        .into_iter()
        .flat_map(|name| losses.iter().enumerate().map(move |loss| (name, loss)))
    {
        let d = Deployment::new();
        let upstream = d.upstream("a", TRUSTED);
        let gateway = d.serve();
        assert_eq!(outcome(&gateway.modern().call("a__write", json!({}))), "ok");
        lose(&d, name);
        until("it is not ready", || gateway.readiness()["status"] == "ledger_unavailable");
        for tool in ["a__read", "a__write"] {
            assert_eq!(outcome(&gateway.modern().call(tool, json!({}))), "ledger_unavailable");
        }
        assert_eq!(upstream.calls().len(), 1);
        if kind < 2 {
            d.run(&["suspend", "namespace", "a"]).exits(1);
            assert_contains(&d.run(&["accept", name]).exits(1).stderr, "stop it first");
        }
    }
}

#[test]
fn a_state_folder_that_is_removed_under_a_gateway_does_not_pass_for_a_first_start() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    assert_eq!(outcome(&gateway.modern().call("a__write", json!({}))), "ok");
    d.remove_state();
    gateway.stop();
    for name in ["ledger", "governance"] {
        assert_no_start(&d, &format!("`toolgate accept {name}`"));
        d.run(&["accept", name]).exits(0);
    }
    assert_eq!(outcome(&d.call("a__write", json!({}))), "ok");
}

#[test]
fn ready_fails_while_governance_cannot_be_written_and_recovers() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.policy("[[limit]]\nid = 'l'\nrate = '9/day'");
    let gateway = d.serve();
    gateway.modern().list();
    let db = rusqlite::Connection::open(path(&d, "governance")).unwrap();
    db.execute_batch("ALTER TABLE counters RENAME TO away").unwrap();
    assert_eq!(outcome(&gateway.modern().call("a__read", json!({}))), "ledger_unavailable");
    assert_eq!(gateway.http("GET /ready", &[], "").status, 503);
    db.execute_batch("ALTER TABLE away RENAME TO counters").unwrap();
    until("it is ready", || gateway.readiness()["status"] == "ready");
}

#[test]
fn a_run_that_cannot_be_looked_up_is_not_replaced_by_a_clean_one() {
    let d = Deployment::new();
    let upstream = d.upstream("a", &format!("{TRUSTED}\ntools.read.labels = ['private']"));
    d.policy("[[rule]]\nid = 'leak'\ntools = ['a__write']\naction = 'deny'\nwhen = '\"private\" in run.labels'");
    let first = d.serve();
    assert_eq!(outcome(&first.modern().call("a__read", json!({}))), "ok");
    first.stop();
    let gateway = d.serve();
    d.database().execute_batch("DROP INDEX implicit_runs").unwrap();
    assert_eq!(outcome(&gateway.modern().call("a__write", json!({}))), "ledger_unavailable");
    d.database()
        .execute_batch("CREATE INDEX implicit_runs ON runs (principal, run) WHERE implicit")
        .unwrap();
    assert_eq!(outcome(&gateway.modern().call("a__write", json!({}))), "policy_denied");
    assert_eq!(upstream.calls().len(), 1);
}

#[test]
fn an_emptied_postgres_is_not_set_up_afresh_under_a_gateway_that_has_used_it() {
    let Some(postgres) = Postgres::new() else { return };
    let d = Deployment::sharing(&postgres.url(), None);
    let upstream = d.upstream("a", TRUSTED);
    let gateway = d.serve();
    d.run(&["suspend", "namespace", "a"]).exits(0);
    postgres.sql("DROP SCHEMA toolgate CASCADE");
    assert_no_start(&d, "`toolgate accept postgres`");
    d.run(&["ledger", "verify"]).exits(1);

    // A new replica knows no better.
    Deployment::sharing(&postgres.url(), None).run(&["suspend"]).exits(0);
    until("it says why", || {
        gateway.readiness()["detail"].as_str().is_some_and(|why| why.contains("accept postgres"))
    });
    assert_eq!(outcome(&gateway.modern().call("a__write", json!({}))), "ledger_unavailable");
    assert!(upstream.calls().is_empty());
    d.run(&["accept", "postgres"]).exits(0);
    d.run(&["call", "a__write"]).exits(0);
}

#[test]
fn a_limit_holds_when_redis_loses_its_counter() {
    let Some((postgres, mut redis)) = Postgres::new().zip(Redis::new()) else { return };
    let d = Deployment::sharing(&postgres.url(), Some(&redis.url()));
    d.upstream("a", TRUSTED);
    d.policy("[[limit]]\nid = 'day'\ntools = ['a__write']\nrate = '1/day'\n[[limit]]\nid = 'run'\ntools = ['a__read']\nmax_calls = 1");
    let both = || {
        ["a__write", "a__read"]
            .map(|tool| outcome(&d.run(&["call", tool, "--json", "--run", "r"]).json()))
    };
    assert_eq!(both(), ["ok", "ok"]);
    redis.forget();
    assert_eq!(both(), ["rate_limited", "budget_exhausted"]);
}
