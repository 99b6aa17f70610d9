//! Three replicas on a real PostgreSQL and Redis, behind nginx.

mod forwarding;
mod outages;
mod setting_up;
mod team;

use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

struct Fleet {
    d: Deployment,
    postgres: Postgres,
    redis: Redis,
}

impl Fleet {
    fn new() -> Option<Self> {
        let (postgres, redis) = Postgres::new().zip(Redis::new())?;
        Some(Self { d: Deployment::sharing(&postgres.url(), Some(&redis.url())), postgres, redis })
    }
}

/// With a state folder of its own, as on another machine.
fn replica(d: &Deployment, port: u16) -> Gateway {
    let file = format!("replica-{port}.toml");
    d.write(
        &file,
        d.read("gateway.toml")
            .replace("127.0.0.1:0'", &format!("127.0.0.1:{port}'\nstate = 'state-{port}'")),
    );
    Gateway::start(d.command(&["serve", "-c", &file]))
}

fn replicas<const N: usize>(d: &Deployment) -> [Gateway; N] {
    std::array::from_fn(|_| replica(d, unused_port()))
}

fn port_of(gateway: &Gateway) -> u16 {
    gateway.address.rsplit(':').next().unwrap().parse().unwrap()
}

fn balanced(gateways: &[Gateway]) -> (Balancer, Client) {
    let balancer =
        Balancer::before(&Vec::from_iter(gateways.iter().map(|gateway| &*gateway.address)));
    let client = Client::modern(&balancer.address);
    (balancer, client)
}

/// Has six callers make writes until `meanwhile` is done. Returns each one's mark, and its outcome.
fn under_load(client: &Client, meanwhile: impl FnOnce()) -> Vec<(String, String)> {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_done = &AtomicBool::new(false);
    let caller = |caller| {
        let marks =
            (0..).take_while(|_| !is_done.load(Ordering::Relaxed)).map(|n| format!("{caller}-{n}"));
        Vec::from_iter(marks.map(|mark| {
            let response = client.start_call("a__write", json!({ "mark": mark })).response();
            (
                mark,
                if response.status == 200 {
                    outcome(&response.json())
                } else {
                    response.status.to_string()
                },
            )
        }))
    };
    std::thread::scope(|scope| {
        let (callers, stop) =
            ([0, 1, 2, 3, 4, 5].map(|n| scope.spawn(move || caller(n))), Stop(is_done));
        meanwhile();
        drop(stop);
        callers.into_iter().flat_map(|caller| caller.join().unwrap()).collect()
    })
}

/// The marks that reached the upstream, each of which did so once.
fn effects(upstream: &Upstream<'_>) -> std::collections::BTreeSet<String> {
    let marks =
        Vec::from_iter(upstream.calls().iter().filter_map(|call| {
            call["json"]["params"]["arguments"]["mark"].as_str().map(String::from)
        }));
    let distinct = std::collections::BTreeSet::from_iter(marks.clone());
    assert_eq!(marks.len(), distinct.len(), "an effect was repeated");
    distinct
}

fn wait_for_more(upstream: &Upstream<'_>) {
    upstream.wait_for_calls(upstream.calls().len() + 30);
}

#[test]
fn a_limit_of_100_admits_100_in_total() {
    let Some(Fleet { d, .. }) = &Fleet::new() else { return };
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    d.policy("[[limit]]\nid = 'l'\nrate = '100/day'");
    let gateways = replicas::<3>(d);
    let (_nginx, client) = balanced(&gateways);
    let pending = Vec::from_iter((0..180).map(|_| client.start_call("a__read", json!({}))));
    let outcomes = Vec::from_iter(pending.into_iter().map(|call| outcome(&call.response().json())));
    let count = |wanted| outcomes.iter().filter(|outcome| *outcome == wanted).count();
    assert_eq!((count("ok"), count("rate_limited"), upstream.calls().len()), (100, 80, 100));
    gateways.iter().for_each(|gateway| gateway.wait_for_log("tool=\"a__read\""));
}

#[test]
fn a_cap_counts_the_calls_of_all_and_a_dead_replicas_places_come_free() {
    let Some(Fleet { d, .. }) = &Fleet::new() else { return };
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    d.policy("[[limit]]\nid = 'l'\nconcurrency = 2");
    let [live, dying, other] = replicas(d);
    let held = [&live, &dying]
        .map(|gateway| gateway.modern().start_call("a__read", json!({ "wait": "go" })));
    upstream.wait_for_calls(2);
    let passes = || outcome(&other.modern().call("a__read", json!({}))) == "ok";
    assert!(!passes());
    drop(dying);
    until("its place is free", passes);
    let calls = upstream.calls().len();
    let second = other.modern().start_call("a__read", json!({ "wait": "go" }));
    upstream.wait_for_calls(calls + 1);
    assert!(!passes(), "the live one's has outlasted a lease");
    upstream.release("go");
    assert_eq!(outcome(&second.response().json()), "ok");
    assert!(passes());
    drop(held);
}

#[test]
fn an_approval_given_on_one_is_used_once_on_another_and_an_artifact_is_read_from_another() {
    let Some(Fleet { d, .. }) = &Fleet::new() else { return };
    let upstream = d.scripted("a", Transport::Http, "trust = 'reviewed'", json!({}));
    let gateways = replicas::<3>(d);
    let ((_nginx, client), large) = (balanced(&gateways), saying(&"word ".repeat(120_000)));
    assert_eq!(outcome(&gateways[0].modern().call("a__write", large.clone())), "approval_required");
    let token = d.read(&format!("state-{}/admin.token", port_of(&gateways[0])));
    let approve =
        format!("POST /api/approvals/{}/approve", d.requests()[0]["id"].as_str().unwrap());
    assert_eq!(gateways[1].admin(token.trim(), &approve, "{}").status, 200);
    let id = artifact_id(&gateways[2].modern().call("a__write", large.clone()));
    for _ in 0..3 {
        assert_contains(&client.call(READ_ARTIFACT, json!({ "id": id })).to_string(), "word word");
    }
    for _ in 0..3 {
        assert_eq!(outcome(&client.call("a__write", large.clone())), "approval_required");
    }
    assert_eq!(upstream.calls().len(), 1);
}

#[test]
fn a_rolling_restart_under_load_loses_no_call() {
    let Some(Fleet { d, .. }) = &Fleet::new() else { return };
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let mut gateways = Vec::from(replicas::<3>(d));
    let (_nginx, client) = balanced(&gateways);
    let outcomes = under_load(&client.initialized("2025-11-25"), || {
        for _ in 0..3 {
            wait_for_more(&upstream);
            let (port, _log) = (port_of(&gateways[0]), gateways.remove(0).stop());
            gateways.push(replica(d, port));
        }
        wait_for_more(&upstream);
    });
    assert_eq!(
        Vec::from_iter(outcomes.iter().filter(|(_, outcome)| outcome != "ok")),
        [] as [&(String, String); 0]
    );
    assert_eq!(effects(&upstream).len(), outcomes.len());
    assert!(d.ledger_of(outcomes.len()).iter().all(|call| call["state"] == "succeeded"));
    d.run(&["ledger", "verify"]).exits(0);
}
