//! Retries, restarts, reloads and replicas.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use super::*;

/// Answers with the status that the test sets.
fn switchable(first: u16) -> (Service, Arc<AtomicU16>) {
    let status = Arc::new(AtomicU16::new(first));
    let current = Arc::clone(&status);
    let answer = move |_: &Received| Reply::json(current.load(Ordering::SeqCst), "");
    (Service::new(answer), status)
}

fn governance(d: &Deployment) -> rusqlite::Connection {
    rusqlite::Connection::open(d.path(".toolgate/governance.db")).unwrap()
}

/// Replaces the body of each outbox with what the SQL `expression` makes of `json`.
fn edit_outboxes(d: &Deployment, expression: &str) {
    let expression = expression.replace("(json,", "(CAST(body AS TEXT),");
    let sql = format!("UPDATE auth_records SET body = CAST({expression} AS BLOB) WHERE kind = ?");
    assert!(governance(d).execute(&sql, ["outbox"]).unwrap() > 0);
}

/// Lets the wait before the next attempt pass.
pub fn make_due(d: &Deployment) {
    edit_outboxes(d, "json_remove(json, '$.retry_at')");
}

fn ids(posts: &[Received]) -> Vec<&str> {
    posts.iter().map(|post| post.header("webhook-id")).collect()
}

#[test]
fn a_failure_is_retried_under_one_id_and_a_hanging_destination_delays_no_other() {
    let d = Deployment::new();
    let attempts = AtomicUsize::new(0);
    let flaky = Service::new(move |_| {
        Reply::json(if attempts.fetch_add(1, Ordering::SeqCst) == 0 { 503 } else { 200 }, "")
    });
    let hanging = Service::new(|_| {
        loop {
            std::thread::park();
        }
    });
    d.configure(&(destination("dead", &hanging, "") + &destination("flaky", &flaky, "")));
    d.upstream("a", "");
    let gateway = d.serve();
    request(&gateway, 1);
    request(&gateway, 2);

    let got = each(&messages(&flaky, "flaky", 3), "id");
    let asked = each(&d.requests(), "id");
    assert_eq!(got, [&asked[0], &asked[0], &asked[1]].map(Value::clone));
    let received = flaky.received();
    let ids = ids(&received);
    assert!(ids[0] == ids[1] && ids[1] != ids[2] && !ids[0].is_empty());
    assert_eq!(hanging.received().len(), 1);
    assert!(!gateway.log().contains("T0K3N"));
}

#[test]
fn what_waits_at_a_restart_is_sent_in_order_once_retry_after_has_passed() {
    let d = Deployment::new();
    let attempts = AtomicUsize::new(0);
    let service = Service::new(move |_| match attempts.fetch_add(1, Ordering::SeqCst) {
        0 => Reply::json(429, "").with("retry-after", "600"),
        _ => Reply::json(200, ""),
    });
    d.upstream("a", "");
    d.run(&["call", "a__write"]).exits(1);
    d.configure(&destination("late", &service, ""));
    toggle(&d, "suspend");
    toggle(&d, "resume");
    d.serve().stop();
    assert_eq!(service.received().len(), 1);
    let sql = "SELECT CAST(body AS TEXT) ->> '$.retry_at.secs_since_epoch' FROM auth_records
        WHERE kind = 'outbox'";
    let retry_at: i64 = governance(&d).query_row(sql, [], |row| row.get(0)).unwrap();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    assert!(retry_at.unsigned_abs() > now + 300);
    let status = d.run(&["status"]).exits(0).stdout;
    assert_contains(&status, "late: it answered 429 Too Many Requests; 2 waiting, 0 given up");

    make_due(&d);
    d.serve().stop();
    let events = each(&messages(&service, "late", 0), "event");
    assert_eq!(events, ["suspended", "suspended", "resumed"]);
    assert!(!d.run(&["status"]).exits(0).stdout.contains("late"));
}

#[test]
fn a_message_that_is_refused_or_a_day_old_is_given_up_visibly() {
    let d = Deployment::new();
    let (service, status) = switchable(404);
    d.configure(&destination("gone", &service, ""));
    d.upstream("a", "");
    toggle(&d, "suspend");
    status.store(500, Ordering::SeqCst);
    toggle(&d, "resume");
    assert_eq!(d.events("notification_failed", 1).len(), 1);

    make_due(&d);
    edit_outboxes(
        &d,
        "json_set(json, '$.queue[0].notice.at.secs_since_epoch', unixepoch() - 90000)",
    );
    d.serve().stop();
    let received = service.received();
    let [refused, aged, _] = ids(&received)[..] else { panic!("{received:?}") };
    let lost = d.events("notification_failed", 2);
    assert_eq!(each(&lost, "entries"), [json!([refused]), json!([aged])]);
    assert_eq!(lost[0]["problem"], "it answered 404 Not Found");
    let report = d.run(&["status", "--json"]).exits(0).json();
    assert_eq!(
        [&report["notifications"][0]["given_up"], &report["notifications"][0]["waiting"]],
        [2, 0]
    );
}

#[test]
fn a_reload_begins_and_ends_a_destination_and_none_costs_nothing() {
    let d = Deployment::new();
    let service = Service::agreeing();
    d.upstream("a", "");
    let gateway = d.serve();
    let outboxes = || -> i64 {
        let sql = "SELECT count(*) FROM auth_records WHERE kind = 'outbox'";
        governance(&d).query_row(sql, [], |row| row.get(0)).unwrap()
    };
    request(&gateway, 1);
    d.events("approval_requested", 1);
    assert_eq!(outboxes(), 0);

    d.configure(&destination("first", &service, ""));
    d.events("reloaded", 1);
    request(&gateway, 2);
    messages(&service, "first", 1);
    d.configure(&destination("second", &service, ""));
    d.events("reloaded", 2);
    request(&gateway, 3);
    gateway.stop();
    assert_eq!(
        each(&service.received().iter().map(body).collect::<Vec<_>>(), "id"),
        each(&d.requests()[1..], "id")
    );
    assert_eq!((posts(&service, "second").len(), outboxes()), (1, 1));
}

#[test]
fn of_several_processes_one_sends_each_message_in_either_database() {
    let postgres = Postgres::new();
    let shared = postgres.as_ref().map(|server| Deployment::sharing(&server.url(), None));
    for d in [Deployment::new()].into_iter().chain(shared) {
        let service = Service::agreeing();
        d.configure(&destination("one", &service, ""));
        d.upstream("a", "");
        let gateways = [d.serve(), d.serve(), d.serve()];
        for (number, gateway) in gateways.iter().cycle().take(9).enumerate() {
            request(gateway, number);
        }
        toggle(&d, "suspend");
        messages(&service, "one", 10);
        for gateway in gateways {
            gateway.stop();
        }
        let received = service.received();
        assert_eq!((received.len(), BTreeSet::from_iter(ids(&received)).len()), (10, 10));
    }
}
