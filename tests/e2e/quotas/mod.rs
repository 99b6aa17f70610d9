//! Quotas, and a limit's `cost`, `when` and groups. The window's arithmetic has property tests in
//! the policy crate.

mod costs;
mod matching;
mod refunds;
mod replay;
mod replicas;

use crate::support::*;

const REFUNDS: &str = "[[limit]]\nid = 'refunds-a-day'\ntools = ['shop__refund']\n\
    quota = '2000/day'\ncost = 'args.amount'\nper = 'all'\n";

/// An upstream with the one tool `shop__refund`.
fn shop<'a>(d: &'a Deployment, settings: &str) -> Upstream<'a> {
    d.scripted("shop", Transport::Http, settings, json!({ "tools": [tool("refund", json!({}))] }))
}

fn refund(client: &Client, amount: impl Into<Value>) -> Value {
    client.call("shop__refund", json!({ "amount": amount.into() }))
}

/// Moves all that has been charged to quotas into the past.
fn age_quotas(d: &Deployment, seconds: i64) {
    let db = rusqlite::Connection::open(d.path(".toolgate/governance.db")).unwrap();
    let sql = "UPDATE quotas SET expires_at = expires_at - ?1, spending = (
        SELECT json_group_array(
            json_set(value, '$.at', (value ->> 'at') - ?1, '$.slot', (value ->> 'slot') - ?1))
        FROM json_each(spending))";
    assert!(db.execute(sql, [seconds * 1_000_000]).unwrap() > 0);
}

/// The seconds that a refusal says to wait.
fn wait_in(refusal: &Value) -> u64 {
    let (_, wait) = text(refusal).split_once("Try again in ").unwrap();
    wait.trim_end_matches(" s.").parse().unwrap()
}

/// Starts all of the calls at once, spread over `gateways`, and counts those that pass.
fn race(gateways: &[Gateway], calls: usize, tool: &str, arguments: &Value) -> usize {
    let clients = gateways.iter().cycle().take(calls).map(Gateway::modern);
    let pending = Vec::from_iter(clients.map(|client| client.start_call(tool, arguments.clone())));
    let outcomes = Vec::from_iter(pending.into_iter().map(|call| outcome(&call.response().json())));
    assert!(outcomes.iter().all(|one| one == "ok" || one == "rate_limited"), "{outcomes:?}");
    outcomes.iter().filter(|one| *one == "ok").count()
}

#[test]
fn the_fifth_refund_of_500_is_over_a_cap_of_2000_a_day() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let upstream = shop(&d, TRUSTED);
    d.policy(&manual::recipe("refunds", "limit"));
    let gateway = d.serve();
    let [ann, bob] = ["ann-key", "bob-key"].map(|key| gateway.modern().with_key(key));
    assert_eq!(outcome(&refund(&ann, 500)), "ok");
    age_quotas(&d, 6 * 3600);
    assert_eq!([&bob, &ann, &bob].map(|client| outcome(&refund(client, 500))), ["ok"; 3]);

    let refusal = refund(&ann, 500);
    let entry = d.entry(&assert_failure(&refusal, "rate_limited", "shop__refund"));
    assert_contains(text(&refusal), "Limit refunds-a-day (2000/day) has 0 left");
    assert_eq!(entry["limit"], "refunds-a-day");
    assert_eq!(entry["costs"], json!({ "refunds-a-day": "500" }));
    // The first refund makes room for 500, and only the others make room for more.
    assert!((17 * 3600..=18 * 3600 + 1).contains(&wait_in(&refusal)));
    assert!(wait_in(&refund(&ann, 501)) > 23 * 3600);
    let too_large = refund(&ann, 1_000_000);
    assert_failure(&too_large, "budget_exhausted", "shop__refund");
    assert_contains(text(&too_large), "more than it ever allows. Waiting will not help");

    age_quotas(&d, 18 * 3600 + 1);
    assert_contains(text(&refund(&ann, 500.01)), "has 500 left");
    let outcomes = [500.0, 0.01, 0.0].map(|amount| outcome(&refund(&ann, amount)));
    assert_eq!(outcomes, ["ok", "rate_limited", "ok"]);
    assert_eq!(upstream.calls().len(), 6);
}

#[test]
fn ten_a_minute_are_ten_in_any_minute_across_processes_restarts_and_changes() {
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let set_quota = |quota| d.policy(&format!("[[limit]]\nid = 'l'\nquota = '{quota}'"));
    set_quota("10/min");
    let gateways = [d.serve(), d.serve()];
    assert_eq!(race(&gateways, 15, "a__read", &json!({})), 10);
    // By now a rate would have refilled five.
    age_quotas(&d, 30);
    assert_eq!(race(&gateways, 2, "a__write", &json!({})), 0);

    set_quota("12/min");
    gateways.iter().for_each(|gateway| gateway.wait_for_log("reloaded the configuration"));
    assert_eq!(race(&gateways, 6, "a__write", &json!({})), 2);
    drop(gateways);
    set_quota("12/h");
    assert_eq!(outcome(&d.call("a__read", json!({}))), "rate_limited");
    set_quota("12/min");
    age_quotas(&d, 61);
    assert_eq!(outcome(&d.call("a__read", json!({}))), "ok");
    assert_eq!(upstream.calls().len(), 13);
}

#[test]
fn a_short_quota_is_shared_by_processes_too_and_a_refused_call_spends_from_none() {
    let d = Deployment::new();
    let _upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    d.policy(
        "[[limit]]\nid = 'all'\nquota = '5/day'\n\
         [[limit]]\nid = 'short'\ntools = 'a__read'\nquota = '3/59s'\n\
         [[limit]]\nid = 'rate'\ntools = 'a__write'\nrate = '1/day'",
    );
    let gateways = [d.serve(), d.serve()];
    assert_eq!(race(&gateways, 8, "a__read", &json!({})), 3);
    assert_eq!(race(&gateways, 4, "a__write", &json!({})), 1);
    age_quotas(&d, 60);
    assert_eq!(race(&gateways, 4, "a__read", &json!({})), 1);
}

#[test]
fn a_rates_hash_and_counters_are_those_that_earlier_releases_stored() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.policy("[[limit]]\nid = 'old'\nrate = '5/day'\nmax_calls = 9\nper = ['run', 'tool']");
    d.run(&["call", "a__read", "--run", "r"]).exits(0);
    let hash = "sha256:e1d0dcbb1970ad71296f4a66920b1421e4ffb7f7eb2f9bd2dafc26ed41d97109";
    assert_eq!(d.ledger()[0]["policy_hash"], hash);
    let db = rusqlite::Connection::open(d.path(".toolgate/governance.db")).unwrap();
    let sql = "SELECT group_concat(key, ' ' ORDER BY key) FROM counters";
    let keys: String = db.query_row(sql, [], |row| row.get(0)).unwrap();
    assert_eq!(keys, "old\nlocal\nr\na__read\n5/day old\nlocal\nr\na__read\ncalls");
}
