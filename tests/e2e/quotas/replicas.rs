//! Quotas in PostgreSQL.

use super::{REFUNDS, race, refund, shop};
use crate::support::*;

fn two_replicas(d: &Deployment) -> [Gateway; 2] {
    ["one", "two"].map(|name| {
        let file = format!("{name}.toml");
        d.write(&file, format!("state = 'state-{name}'\n{}", d.read("gateway.toml")));
        Gateway::start(d.command(&["serve", "-c", &file]))
    })
}

#[test]
fn replicas_share_a_quota_whatever_becomes_of_redis() {
    let Some((postgres, mut redis)) = Postgres::new().zip(Redis::new()) else { return };
    let mut d = Deployment::new();
    let limits = "[[limit]]\nid = 'reads'\ntools = 'a__read'\nquota = '10/59s'\n\
        [[limit]]\nid = 'in-redis'\nrate = '1000/s'";
    d.policy(&format!("{REFUNDS}{limits}"));
    d.upstream("a", TRUSTED);
    let settings = "trust = 'trusted'\nretries = 0";
    d.offering("shop", settings, &["refund"]);
    // What was spent moves to PostgreSQL with the rest of the state.
    assert_eq!(outcome(&d.call("shop__refund", json!({ "amount": 500 }))), "ok");
    d.store = format!("store.postgres = '{}'", postgres.url());
    d.configure("");
    d.run(&["ledger", "migrate"]).exits(0);

    let upstream = shop(&d, settings);
    let gateways = two_replicas(&d);
    let turned_away = json!({ "amount": 1500, "status": 429 });
    let response = gateways[0].modern().call("shop__refund", turned_away);
    assert_eq!(outcome(&response), "upstream_unavailable");
    assert_eq!(race(&gateways, 20, "shop__refund", &json!({ "amount": 200 })), 7);
    assert_eq!(race(&gateways, 30, "a__read", &json!({})), 10);
    drop(gateways);

    d.configure(&format!("store.redis = '{}'\nstore.limits_fail_open = true", redis.url()));
    let gateways = two_replicas(&d);
    assert_eq!(race(&gateways, 10, "shop__refund", &json!({ "amount": 30 })), 3);
    redis.forget();
    assert_contains(text(&refund(&gateways[0].modern(), 11)), "has 10 left");
    redis.stop();
    assert_eq!(race(&gateways, 4, "shop__refund", &json!({ "amount": 10 })), 1);
    // The first two are the call before the move and the one that was turned away.
    assert_eq!(upstream.calls().len(), 2 + 7 + 3 + 1);
}
