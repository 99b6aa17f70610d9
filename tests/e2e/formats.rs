//! A sample of each version of each stored format, which every later build must open whole.
//!
//! Each holds the run `old`, with a read and then an uncertain write, and a suspension of the tool
//! that read.

use crate::support::*;

fn assert_opens_whole(d: &Deployment) {
    d.write("gateway.lock", include_str!("data/lock-v1.json"));
    d.configure("frozen = true");
    let upstream = d.upstream("a", TRUSTED);
    d.run(&["lock", "--check"]).exits(0);
    let (calls, head) = (d.ledger_of(2), d.run(&["ledger", "head"]).exits(0).stdout);
    assert_eq!(each(&calls, "state"), ["succeeded", "uncertain"]);
    assert_eq!(calls[0]["arguments"]["word"], "héllo");
    assert_contains(&d.run(&["suspend"]).exits(0).stdout, "a drill");

    d.run(&["ledger", "resolve", calls[1]["id"].as_str().unwrap(), "--as", "failed"]).exits(0);
    d.run(&["call", "a__write", "--run", "old"]).exits(0);
    assert_eq!((d.ledger_of(3)[2]["step"].as_u64(), upstream.calls().len()), (Some(3), 1));
    d.agent("x", "tools: []");
    d.write("script.yaml", "turns: [{say: Done.}]");
    d.run(&["run", "--agent", "x", "--script", "script.yaml"]).exits(0);
    d.run(&["ledger", "verify", "--head", &head]).exits(0);
}

fn with_sqlite(governance: &str) -> Deployment {
    let d = Deployment::new();
    for (file, sample) in [
        (".toolgate/ledger.db", include_str!("data/ledger-v2.sql")),
        (".toolgate/governance.db", governance),
    ] {
        d.write(file, "");
        rusqlite::Connection::open(d.path(file)).unwrap().execute_batch(sample).unwrap();
    }
    d
}

/// The later samples also hold a revocation.
fn assert_key_stays_revoked(d: &Deployment) {
    d.configure("principals.ann.key = ['withdrawn-key', 'ann-key']");
    let gateway = d.serve();
    let status =
        |key| gateway.modern().with_key(key).start_call("a__write", json!({})).response().status;
    assert_eq!([status("withdrawn-key"), status("ann-key")], [401, 200]);
}

#[test]
fn ledger_2_lock_1_and_governance_2_open() {
    assert_opens_whole(&with_sqlite(include_str!("data/governance-v2.sql")));
}

#[test]
fn a_version_that_no_release_wrote_is_refused_and_left_as_it_is() {
    let d = with_sqlite(include_str!("data/governance-v2.sql"));
    d.database().pragma_update(None, "user_version", 1).unwrap();
    assert_contains(&d.run(&["ledger", "list"]).exits(1).stderr, "version 1");
    d.database().pragma_update(None, "user_version", 2).unwrap();
    assert_opens_whole(&d);
}

#[test]
fn governance_3_opens_with_its_mark() {
    let d = with_sqlite(include_str!("data/governance-v3.sql"));
    let mark = |generation: u8| format!("toolgate-mark-1 {generation:020} {}\n", "5d".repeat(32));
    d.write(".toolgate/governance.mark", mark(8));
    assert_contains(&d.run(&["suspend"]).exits(1).stderr, "is an older copy");
    d.write(".toolgate/governance.mark", mark(7));
    assert_opens_whole(&d);
    assert_key_stays_revoked(&d);
}

/// Samples from here on also hold what the run `steered` remembers of a text with an address in it.
fn assert_run_remembers(d: &Deployment) {
    d.configure("");
    d.upstream("a", "trust = 'guarded'");
    let call = ["policy", "explain", "a__write", "--args", r#"{"to": "a@example.net"}"#];
    let explained = d.run(&[&call[..], &["--run", "steered"]].concat()).exits(0).stdout;
    assert_contains(&explained, "appears only in the text that a__read returned");
}

#[test]
fn governance_4_opens() {
    let samples = [include_str!("data/governance-v3.sql"), include_str!("data/governance-v4.sql")];
    let d = with_sqlite(&samples.concat());
    d.write(".toolgate/seal.key", format!("toolgate-key-1:{}\n", "7e".repeat(32)));
    assert_opens_whole(&d);
    assert_run_remembers(&d);
}

/// Samples from here on also hold a call that the hook of the session `hooked` has announced.
fn assert_call_joins_session(d: &Deployment) {
    let mut meta = modern_meta();
    meta["claudecode/toolUseId"] = "toolu_old".into();
    d.serve().modern().request("tools/call", json!({ "name": "a__write", "_meta": meta }));
    assert_eq!(d.ledger().pop().unwrap()["run"], "hooked");
}

#[test]
fn governance_5_opens() {
    let d = with_governance(5);
    assert_opens_whole(&d);
    assert_call_joins_session(&d);
}

/// Samples from here on also hold two encrypted accounts of `local`: a pasted token and a login.
fn assert_accounts_are_connected(d: &Deployment) {
    d.configure("store.encryption_key = 'the-key-of-the-samples-0123456789abcdef'");
    d.namespace(
        "notes",
        "mcp.url = 'https://notes.example.com/mcp'\nmcp.oauth.per_principal = true",
    );
    let tool = "tools.who.argv = ['sh', '-c', 'test $T = old-pasted-token']";
    d.namespace("child", format!("{TRUSTED}\n[command]\nenv.T = '${{principal:token}}'\n{tool}"));
    let accounts = d.run(&["accounts", "list", "--json"]).exits(0).json_lines();
    assert_eq!(each(&accounts, "state"), ["connected", "connected"]);
    d.run(&["call", "child__who"]).exits(0);
}

/// A deployment on the samples from version 3 up to `version`.
fn with_governance(version: usize) -> Deployment {
    let samples = [
        include_str!("data/governance-v3.sql"),
        include_str!("data/governance-v4.sql"),
        include_str!("data/governance-v5.sql"),
        include_str!("data/governance-v6.sql"),
        include_str!("data/governance-v7.sql"),
    ];
    with_sqlite(&samples[..version - 2].concat())
}

#[test]
fn governance_6_opens_and_its_accounts_move_to_postgres() {
    let mut d = with_governance(6);
    assert_opens_whole(&d);
    assert_accounts_are_connected(&d);

    let Some(postgres) = Postgres::new() else { return };
    d.store = format!("store.postgres = '{}'", postgres.url());
    d.configure("");
    d.run(&["ledger", "migrate"]).exits(0);
    assert_accounts_are_connected(&d);
}

/// The latest samples hold a request that one of two people has approved, and a charge to a quota.
fn assert_vote_and_charge_count(d: &Deployment) {
    d.configure("");
    d.namespace("pay", format!("{TRUSTED}\ncommand.tools.send.argv = ['true']"));
    let quota = "[[limit]]\nid = 'yearly'\nquota = '2.5/366days'\nper = 'all'\n";
    d.policy(&format!("{quota}[[rule]]\nid = 'two'\naction = 'ask'\nquorum = 2"));
    d.run(&["keys", "add", "one", "--role", "approver"]).exits(0);
    let key = d.run(&["keys", "add", "other", "--role", "approver"]).exits(0).stdout;
    let mut approve = d.command(&["approvals", "approve", "01MB6H0R91352H9HNFRT9TNS97"]);
    assert!(approve.env("TOOLGATE_OPERATOR_KEY", key.trim()).output().unwrap().status.success());
    assert_eq!(outcome(&d.call("pay__send", json!({}))), "ok");
    assert_contains(text(&d.call("pay__send", json!({}))), "has 0.5 left");
}

#[test]
fn governance_7_opens() {
    let d = with_governance(7);
    assert_opens_whole(&d);
    assert_vote_and_charge_count(&d);
}

/// A deployment on the samples up to `version`. The first is a dump, so this is also a restore.
fn with_postgres(postgres: &Postgres, version: usize) -> Deployment {
    let samples = [
        include_str!("data/postgres-v1.sql"),
        include_str!("data/postgres-v2.sql"),
        include_str!("data/postgres-v3.sql"),
        include_str!("data/postgres-v4.sql"),
        include_str!("data/postgres-v5.sql"),
        include_str!("data/postgres-v6.sql"),
    ];
    for sample in &samples[..version] {
        postgres.sql(sample);
    }
    Deployment::sharing(&postgres.url(), None)
}

#[test]
fn postgres_1_opens() {
    let Some(postgres) = Postgres::new() else { return };
    assert_opens_whole(&with_postgres(&postgres, 1));
}

#[test]
fn postgres_2_opens() {
    let Some(postgres) = Postgres::new() else { return };
    let d = with_postgres(&postgres, 2);
    assert_opens_whole(&d);
    assert_key_stays_revoked(&d);
}

#[test]
fn postgres_3_opens() {
    let Some(postgres) = Postgres::new() else { return };
    let d = with_postgres(&postgres, 3);
    assert_opens_whole(&d);
    assert_run_remembers(&d);
}

#[test]
fn postgres_4_opens() {
    let Some(postgres) = Postgres::new() else { return };
    let d = with_postgres(&postgres, 4);
    assert_opens_whole(&d);
    assert_call_joins_session(&d);
}

#[test]
fn postgres_5_opens() {
    let Some(postgres) = Postgres::new() else { return };
    let d = with_postgres(&postgres, 5);
    assert_opens_whole(&d);
    assert_accounts_are_connected(&d);
}

#[test]
fn postgres_6_opens() {
    let Some(postgres) = Postgres::new() else { return };
    let d = with_postgres(&postgres, 6);
    assert_opens_whole(&d);
    assert_vote_and_charge_count(&d);
}
