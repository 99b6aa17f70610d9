//! Replicas that die, and stores that go away.

use super::{Fleet, balanced, effects, replica, replicas, under_load, wait_for_more};
use crate::support::tunnel::{Damage, fragile};
use crate::support::*;

fn states(d: &Deployment) -> Vec<Value> {
    each(&d.ledger(), "state")
}

fn wait_for_status(gateway: &Gateway, status: &str) {
    until(&format!("it is {status}"), || gateway.readiness()["status"] == status);
}

#[test]
fn a_dead_replicas_call_becomes_uncertain_and_a_stalled_ones_never_does() {
    let Some(Fleet { d, .. }) = &Fleet::new() else { return };
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let ([stalled, dying, other], arguments) =
        (replicas(d), |mark| json!({ "wait": "go", "mark": mark }));
    let slow = stalled.modern().start_call("a__write", arguments("slow"));
    upstream.wait_for_calls(1);
    signal(stalled.process.0.id(), Signal::STOP);
    let _lost = dying.modern().start_call("a__write", arguments("lost"));
    upstream.wait_for_calls(2);
    drop(dying);
    // It is sent within the lease, while nobody can know yet.
    let repeat = other.modern().call("a__write", arguments("lost"));
    assert_contains(text(&repeat), "may or may not have taken effect");
    until("the repeat is recorded", || states(d).len() == 3);
    assert_eq!(states(d), ["started", "uncertain", "refused"]);
    signal(stalled.process.0.id(), Signal::CONT);
    upstream.release("go");
    assert_eq!(outcome(&slow.response().json()), "ok");
    assert_eq!((states(d)[0].as_str(), effects(&upstream).len()), (Some("succeeded"), 2));
}

#[test]
fn a_kill_and_a_database_restart_under_load_lose_no_effects_record() {
    let Some(Fleet { d, postgres, .. }) = &mut Fleet::new() else { return };
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let mut gateways = Vec::from(replicas::<3>(d));
    let (_nginx, client) = balanced(&gateways);
    let outcomes = under_load(&client, || {
        wait_for_more(&upstream);
        drop(gateways.pop());
        wait_for_more(&upstream);
        postgres.stop();
        gateways.iter().for_each(|gateway| wait_for_status(gateway, "ledger_unavailable"));
        postgres.start();
        gateways.iter().for_each(|gateway| wait_for_status(gateway, "ready"));
        wait_for_more(&upstream);
    });
    until("every call is settled", || !states(d).contains(&json!("started")));
    gateways.into_iter().for_each(|gateway| drop(gateway.stop()));
    let (ledger, effects) = (d.ledger(), effects(&upstream));
    let recorded = std::collections::HashMap::<_, _>::from_iter(
        ledger.iter().map(|call| (call["arguments"]["mark"].as_str().unwrap(), &call["state"])),
    );
    for (mark, outcome) in &outcomes {
        let state = recorded.get(&**mark).and_then(|state| state.as_str());
        match (&**outcome, effects.contains(mark), state) {
            ("ok", true, Some("succeeded")) | ("ledger_unavailable", false, Some("refused")) => {}
            // The killed replica's.
            ("502", true, Some("succeeded" | "uncertain"))
            | ("502", false, None | Some("uncertain")) => {}
            // The database went away between the call's admission and the reading of its login.
            ("upstream_unavailable", false, Some("failed")) => {
                let entry = ledger.iter().find(|call| call["arguments"]["mark"] == **mark).unwrap();
                assert_contains(entry["message"].as_str().unwrap(), "its login cannot be read");
            }
            other => panic!("{mark}: {other:?}"),
        }
    }
    assert!(outcomes.iter().any(|(_, outcome)| outcome == "ledger_unavailable"));
    d.run(&["ledger", "verify"]).exits(0);
}

#[test]
fn a_commit_whose_answer_is_lost_is_neither_written_twice_nor_left_running() {
    let Some(postgres) = Postgres::new() else { return };
    let (way, damage) = fragile(postgres.port);
    let d = Deployment::sharing(
        &postgres.url().replace(&postgres.port.to_string(), &way.port.to_string()),
        None,
    );
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let gateway = d.serve();
    let call = |key| outcome(&gateway.modern().in_run("r").call_keyed("a__write", json!({}), key));
    assert_eq!(call("warm"), "ok");
    // First that of `started`, and then that of the outcome.
    for (commits, expected, calls) in [(0, "ledger_unavailable", 2), (1, "ok", 3)] {
        *damage.lock().unwrap() = Damage::LostCommit(commits);
        assert_eq!(call("k"), expected);
        until("it is all written", || {
            gateway.metric("ledger_backlog_entries") == Some(0.0)
                && gateway.metric("ledger_up") == Some(1.0)
        });
        d.ledger_of(calls);
    }
    assert!(*damage.lock().unwrap() == Damage::None);
    assert_eq!(
        (states(&d), upstream.calls().len()),
        (vec![json!("succeeded"), json!("refused"), json!("succeeded")], 2)
    );
    assert_eq!(
        postgres.sql(
            "SELECT count(*) FROM entries WHERE kind = 'call'; SELECT count(*) FROM open_calls"
        ),
        "6\n0"
    );
}

#[test]
fn a_replica_that_was_cut_off_for_longer_than_its_lease_brings_the_true_outcome() {
    let Some(postgres) = Postgres::new() else { return };
    let (d, (way, damage)) = (Deployment::sharing(&postgres.url(), None), fragile(postgres.port));
    let (upstream, direct) =
        (d.scripted("a", Transport::Http, TRUSTED, json!({})), d.read("gateway.toml"));
    d.write("gateway.toml", direct.replace(&postgres.port.to_string(), &way.port.to_string()));
    let gateway = replica(&d, unused_port());
    d.write("gateway.toml", direct);
    let call = gateway.modern().start_call("a__write", json!({ "wait": "go" }));
    upstream.wait_for_calls(1);
    *damage.lock().unwrap() = Damage::Cut;
    until("it is taken for dead", || states(&d) == ["uncertain"]);
    upstream.release("go");
    assert_eq!(outcome(&call.response().json()), "ok");
    *damage.lock().unwrap() = Damage::None;
    until("it is corrected", || states(&d) == ["succeeded"]);
    assert_eq!(gateway.metric("uncertain_calls"), Some(0.0));
}

#[test]
fn without_postgres_calls_are_refused_clearly_and_running_ones_are_recorded_later() {
    let Some(Fleet { d, postgres, .. }) = &mut Fleet::new() else { return };
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let [gateway, judge] = replicas(d);
    let running = gateway.modern().start_call("a__write", json!({ "wait": "go" }));
    upstream.wait_for_calls(1);
    postgres.stop();
    wait_for_status(&gateway, "ledger_unavailable");
    assert_eq!(
        [gateway.http("GET /ready", &[], "").status, gateway.http("GET /health", &[], "").status],
        [503, 200]
    );
    let refusal = gateway.modern().call("a__read", json!({}));
    assert_failure(&refusal, "ledger_unavailable", "a__read");
    assert_contains(text(&refusal), "PostgreSQL");
    assert_contains(&d.run(&["serve"]).exits(1).stderr, "PostgreSQL cannot be reached");
    upstream.release("go");
    assert_eq!(outcome(&running.response().json()), "ok");
    postgres.start();
    [&gateway, &judge].into_iter().for_each(|gateway| wait_for_status(gateway, "ready"));
    assert_eq!(outcome(&gateway.modern().call("a__read", json!({}))), "ok");
    assert_eq!(each(&d.ledger_of(3), "state"), ["succeeded", "refused", "succeeded"]);
}

#[test]
fn without_redis_only_limited_calls_are_refused_unless_limits_fail_open() {
    let Some(Fleet { d, redis, .. }) = &mut Fleet::new() else { return };
    let _upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    d.policy("[[limit]]\nid = 'l'\ntools = ['a__read']\nrate = '2/day'");
    let [strict] = replicas(d);
    d.configure("store.limits_fail_open = true");
    let [lenient] = replicas(d);
    let read = |gateway: &Gateway| gateway.modern().call("a__read", json!({}));
    assert_eq!(outcome(&read(&strict)), "ok");
    redis.stop();
    wait_for_status(&strict, "limits_unavailable");
    assert_contains(text(&read(&strict)), "limits cannot be checked, so it was not sent: Redis");
    assert_eq!(outcome(&strict.modern().call("a__write", json!({}))), "ok");
    // The database still knows of the first call.
    assert_eq!([0; 3].map(|_| outcome(&read(&lenient))), ["ok", "rate_limited", "rate_limited"]);
    assert_eq!(
        (lenient.readiness()["status"].as_str(), lenient.metric("redis_up")),
        (Some("ready"), Some(0.0))
    );
    assert_eq!(d.ledger_of(6).iter().filter(|call| call["limits_failed_open"] == true).count(), 3);
    redis.start();
    wait_for_status(&strict, "ready");
    // Redis has not heard of the call that passed without it, and the database has.
    assert_eq!(outcome(&read(&strict)), "rate_limited");
    assert!(!(strict.stop() + &d.run(&["ledger", "export"]).stdout).contains(Redis::PASSWORD));
}

#[test]
fn a_replica_that_stalls_within_a_transaction_is_not_dead_and_refuses_no_call_of_another() {
    let Some(Fleet { d, postgres, .. }) = &Fleet::new() else { return };
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let [stalled, other] = replicas(d);
    let running = stalled.modern().in_run("r").start_call("a__write", json!({ "wait": "go" }));
    upstream.wait_for_calls(1);
    // Keeps its next transaction open for long enough to be caught there.
    postgres.sql(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN PERFORM pg_sleep(2); RETURN new; END $$;
         CREATE TRIGGER slow BEFORE INSERT ON entries FOR EACH ROW
             WHEN (new.tool = 'a__read') EXECUTE FUNCTION dawdle()",
    );
    stalled.modern().in_run("r").call("a__read", json!({}));
    until("it is writing", || {
        postgres.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1"
    });
    signal(stalled.process.0.id(), Signal::STOP);
    assert_eq!(outcome(&other.modern().in_run("r").call("a__write", json!({}))), "ok");
    assert_eq!(states(d), ["started", "succeeded"]);
    signal(stalled.process.0.id(), Signal::CONT);
    upstream.release("go");
    assert_eq!(outcome(&running.response().json()), "ok");
    until("all is written", || states(d) == ["succeeded"; 3]);
}

#[test]
fn a_lock_that_another_replica_keeps_refuses_only_the_calls_that_need_it() {
    let Some(Fleet { d, postgres, .. }) = &Fleet::new() else { return };
    let settings = "trust = 'trusted'\ntools.write.labels = ['private']";
    let labelled = d.scripted("a", Transport::Http, settings, json!({}));
    let _plain = d.scripted("b", Transport::Http, TRUSTED, json!({}));
    let [gateway] = replicas(d);
    // The name of a run, since choosing an implicit one takes a lock too.
    let client = gateway.modern().in_run("r");
    let count = |what: &str| {
        postgres.sql(&format!("SELECT count(*) FROM pg_stat_activity WHERE wait_event = '{what}'"))
    };
    let hold =
        "SELECT pg_advisory_lock(hashtextextended('principal local', 0)); SELECT pg_sleep(60)";
    let release =
        "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    std::thread::scope(|scope| {
        scope.spawn(|| postgres.try_sql(hold));
        until("the lock is held", || count("PgSleep") == "1");
        let blocked = client.start_call("a__write", json!({}));
        until("the ledger's writer waits for it", || count("advisory") == "1");
        let bystander = outcome(&client.call("b__write", json!({})));
        postgres.sql(release);
        assert_eq!(bystander, "ok");
        assert_eq!(outcome(&blocked.response().json()), "ledger_unavailable");
    });
    assert!(labelled.calls().is_empty());
    assert_eq!(outcome(&client.call("a__write", json!({}))), "ok");
    d.run(&["ledger", "verify"]).exits(0);
}

#[test]
fn a_place_that_redis_has_lost_is_taken_again() {
    let Some(Fleet { d, redis, .. }) = &mut Fleet::new() else { return };
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    d.policy("[[limit]]\nid = 'l'\nconcurrency = 1");
    let [gateway] = replicas(d);
    let _running = gateway.modern().start_call("a__read", json!({ "wait": "go" }));
    upstream.wait_for_calls(1);
    redis.forget();
    until("the cap holds again", || {
        outcome(&gateway.modern().call("a__read", json!({}))) == "rate_limited"
    });
}
