//! First starts, TLS, the move from SQLite, and what `verify` finds in PostgreSQL.

use super::{Fleet, replica};
use crate::support::*;

#[test]
fn replicas_that_start_together_agree_on_the_tables_and_the_keys() {
    let Some(Fleet { d, postgres, .. }) = &Fleet::new() else { return };
    assert_contains(
        &d.run(&["ledger", "verify"]).exits(0).stdout,
        "There is no ledger in PostgreSQL yet",
    );
    let gateways = std::thread::scope(|scope| {
        [0; 6].map(|_| scope.spawn(|| d.serve())).map(|start| start.join().unwrap())
    });
    let session = gateways[0].legacy();
    for gateway in &gateways {
        assert_eq!(
            session.clone().via(&gateway.address).request("ping", json!({}))["result"],
            json!({})
        );
    }
    assert!(!d.path(".toolgate/ledger.db").exists());

    postgres.sql("DELETE FROM keys");
    assert_eq!(
        session
            .via(&replica(d, unused_port()).address)
            .send("ping", json!({}), &[])
            .response()
            .status,
        404
    );
    postgres.sql("UPDATE format SET version = 99");
    assert_contains(
        &d.run(&["serve"]).exits(1).stderr,
        "has format version 99, and this toolgate reads version 6; upgrade",
    );
}

#[test]
fn both_stores_are_reached_over_tls_and_their_certificates_are_checked() {
    let Some(Fleet { postgres, redis, .. }) = &Fleet::new() else { return };
    let urls = |host| {
        (
            format!(
                "postgres://toolgate:sesame-for-sql@{host}:{}/postgres?sslmode=require",
                postgres.port
            ),
            format!("rediss://:{}@{host}:{}", Redis::PASSWORD, redis.tls_port),
        )
    };
    let deployment = |host, authorities: &str| {
        let d = Deployment::sharing(&urls(host).0, Some(&urls(host).1));
        d.write("ca.pem", authorities);
        d.configure("store.ca_file = 'ca.pem'");
        d.upstream("a", TRUSTED);
        d.policy("[[limit]]\nid = 'l'\nrate = '1/day'");
        d
    };
    let both = format!("{}{}", postgres.authority, redis.authority);
    let d = deployment("localhost", &both);
    let gateway = d.serve();
    assert_eq!(
        [0; 2].map(|_| outcome(&gateway.modern().call("a__read", json!({})))),
        ["ok", "rate_limited"]
    );
    let are_all_encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl \
        JOIN pg_stat_activity USING (pid) WHERE application_name = 'toolgate'";
    assert_eq!(postgres.sql(are_all_encrypted), "t");
    assert_contains(&d.run(&["doctor"]).exits(0).stdout, "Redis");

    for (host, authorities) in
        [("localhost", &redis.authority), ("localhost", &postgres.authority), ("127.0.0.1", &both)]
    {
        let d = deployment(host, authorities);
        for command in [&["call", "a__read"][..], &["doctor"]] {
            let Output { stdout, stderr, .. } = d.run(command).exits(1);
            assert_contains(&format!("{stdout}{stderr}"), "certificate");
            assert_eq!(stdout.ends_with("cannot be used.\n"), command == ["doctor"], "{stdout}");
            assert!(!(stdout + &stderr).contains("sesame"));
        }
    }
}

#[test]
fn a_state_folder_moves_to_postgres_whole_and_still_verifies() {
    let Some(Fleet { d: shared, postgres, .. }) = &Fleet::new() else { return };
    let mut d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.upstream("b", "trust = 'reviewed'");
    d.policy("[[limit]]\nid = 'l'\ntools = ['a__read']\nrate = '1/day'");
    d.run(&["call", "pruned"]);
    d.run(&["ledger", "prune", "--before", "0s"]).exits(0);
    let gateway = d.serve();
    let client = gateway.legacy();
    let artifact = artifact_id(&client.call("a__read", saying(&"word ".repeat(120_000))));
    client.call_keyed("a__write", json!({ "count": true, "nul": "\0" }), "k");
    assert_eq!(
        [("a__write", json!({ "exit": 1 })), ("b__write", json!({}))]
            .map(|(tool, arguments)| outcome(&client.call(tool, arguments))),
        ["outcome_uncertain", "approval_required"]
    );
    d.rule_on_request("approve", &[]);
    d.run(&["suspend", "tool", "b__read"]).exits(0);
    let (before, head, token) =
        (d.ledger_of(4), d.run(&["ledger", "head"]).stdout, d.read(".toolgate/admin.token"));
    let migrate = |d: &Deployment, code| d.run(&["ledger", "migrate"]).exits(code);
    assert_contains(&migrate(&d, 1).stderr, "names no `postgres`");
    d.store.clone_from(&shared.store);
    d.configure("");
    assert_contains(&migrate(&d, 1).stderr, "a process is still using");
    gateway.stop();
    d.database().execute_batch("UPDATE entries SET step = step + 1").unwrap();
    assert_contains(&migrate(&d, 1).stderr, "the ledger has been altered");
    d.database().execute_batch("UPDATE entries SET step = step - 1").unwrap();
    assert_contains(&migrate(&d, 0).stdout, "verifies there");
    assert_contains(&migrate(&d, 1).stderr, "already");

    d.remove_state();
    assert_eq!(d.ledger(), before);
    let gateway = d.serve();
    let client = client.via(&gateway.address);
    assert_contains(
        &client.call(READ_ARTIFACT, json!({ "id": artifact })).to_string(),
        "word word",
    );
    assert!(
        client
            .call_keyed("a__write", json!({ "count": true, "nul": "\0" }), "k")
            .to_string()
            .contains("replay")
    );
    assert_contains(text(&client.call("a__write", json!({ "exit": 1 }))), "This same call");
    assert_eq!(
        ["a__read", "b__read", "b__write"].map(|tool| outcome(&client.call(tool, json!({})))),
        ["rate_limited", "unknown", "ok"]
    );
    assert_eq!(
        (d.ledger_of(10)[9]["step"].as_u64(), d.read(".toolgate/admin.token")),
        (Some(10), token)
    );
    d.run(&["ledger", "verify", "--head", &head]).exits(0);
    assert_eq!(postgres.sql("SELECT count(*) FROM open_calls"), "0");
}

#[test]
fn verify_names_what_was_edited_removed_or_added_in_any_chain() {
    let Some(Fleet { d, postgres, .. }) = &Fleet::new() else { return };
    (0..4).for_each(|_| drop(d.run(&["call", "x"])));
    let head = d.run(&["ledger", "head", "--json"]).exits(0).stdout;
    postgres.sql("CREATE TABLE kept AS TABLE entries; CREATE TABLE ends AS TABLE chains");
    for (edit, finding) in [
        ("UPDATE entries SET tool = 'y' WHERE seq = 2", "in chain 1, entry 2 ("),
        ("DELETE FROM entries WHERE seq = 2", "in chain 1, entry 2 is missing"),
        (
            "DELETE FROM entries; DELETE FROM chains WHERE chain = 1",
            "in chain 1, the last entry is not",
        ),
        ("UPDATE entries SET chain = 2 WHERE seq = 1", "in chain 2, entry 1 ("),
        ("UPDATE entries SET chain = 99 WHERE seq = 4", "outside the chains"),
        (
            "DELETE FROM entries WHERE seq = 4; UPDATE chains SET (seq, hash) = \
             (SELECT seq, hash FROM entries WHERE seq = 3) WHERE chain = 1",
            "the given head is entry 4",
        ),
    ] {
        postgres.sql(edit);
        assert_contains(&d.run(&["ledger", "verify", "--head", &head]).exits(1).stdout, finding);
        postgres.sql("TRUNCATE entries, chains; INSERT INTO entries TABLE kept; INSERT INTO chains TABLE ends");
    }
    d.run(&["ledger", "verify", "--head", &head]).exits(0);
}
