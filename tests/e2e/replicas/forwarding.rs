//! What must stay with one replica.

use super::{Fleet, balanced, port_of, replica, replicas};
use crate::resources::shelf;
use crate::support::*;

const GONE: &str = "The gateway replica that held the state for this request has gone";

fn asking() -> Value {
    json!({ "questions": { "q": { "method": "elicitation/create", "params": { "message": "Who?" } } } })
}

fn accept() -> Value {
    json!({ "action": "accept", "content": { "name": "ann" } })
}

#[test]
fn an_answer_reaches_the_replica_that_asked_or_is_told_that_it_has_gone() {
    let Some(Fleet { d, .. }) = &Fleet::new() else { return };
    let upstream = d.upstream("a", TRUSTED);
    let [owner, other] = replicas(d);
    let legacy = owner.modern().eliciting().initialized("2025-11-25");
    let mut stream = legacy.start_call("a__write", asking()).response();
    legacy.via(&other.address).answer(&stream.next_event().unwrap(), accept());
    assert_contains(text(&stream.next_event().unwrap()), "ann");

    let ask = || owner.modern().eliciting().call("a__read", asking())["result"].take();
    let answer = |asked: &Value| {
        let responses = Value::from_iter(
            asked["inputRequests"].as_object().unwrap().keys().map(|key| (key, accept())),
        );
        let params = json!({ "name": "a__read", "arguments": asking(), "requestState": asked["requestState"], "inputResponses": responses });
        other.modern().eliciting().request("tools/call", params)
    };
    assert_contains(text(&answer(&ask())), "ann");
    let (asked, port) = (ask(), port_of(&owner));
    drop(owner);
    assert_contains(text(&answer(&asked)), GONE);
    let _successor = replica(d, port);
    assert_failure(&answer(&asked), "upstream_unavailable", "a__read");
    assert_eq!(upstream.calls().len(), 3);
}

#[test]
fn a_sessions_child_is_reached_through_any_replica_and_its_loss_is_reported_once() {
    let Some(Fleet { d, .. }) = &Fleet::new() else { return };
    let upstream = d.upstream("a", &format!("{TRUSTED}\nmcp.isolation = 'session'"));
    let mut gateways = Vec::from(replicas::<3>(d));
    let (_nginx, anywhere) = balanced(&gateways);
    let count =
        |client: &Client| text(&client.call("a__read", json!({ "count": true }))).to_owned();
    let clients = [gateways[0].legacy(), gateways[0].modern().in_run("r")];
    assert_eq!(clients.each_ref().map(count), ["0"; 2]);
    let clients = clients.map(|client| client.via(&anywhere.address));
    for client in &clients {
        assert_eq!([0; 3].map(|_| count(client)), ["1", "2", "3"]);
    }
    gateways.remove(0).stop();
    for client in &clients {
        assert_contains(&count(client), GONE);
        assert_eq!([0; 3].map(|_| count(client)), ["0", "1", "2"]);
    }

    let session = gateways[0].legacy();
    count(&session);
    let child = *upstream.starts().last().unwrap();
    assert_eq!(
        session.clone().via(&gateways[1].address).http("DELETE", &[], "").response().status,
        200
    );
    until("its child ends", || !is_running(child));
    assert_eq!(session.send("ping", json!({}), &[]).response().status, 404);
}

#[test]
fn a_cancellation_a_log_level_and_a_subscription_work_through_another_replica() {
    let Some(Fleet { d, .. }) = &Fleet::new() else { return };
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, shelf("a", &["x://a"]));
    let [one, other] = replicas(d);
    let here = one.legacy();
    let there = here.clone().via(&other.address);
    let _call = here.start_call("a__read", json!({ "wait": "never" }));
    upstream.wait_for_calls(1);
    assert_eq!(there.notify("notifications/cancelled", json!({ "requestId": 1 })), 202);
    assert_eq!(d.ledger_of(1)[0]["state"], "cancelled");

    there.request("logging/setLevel", json!({ "level": "error" }));
    let mut logged = here
        .start_call("a__read", json!({ "log": { "debug": "quiet", "error": "loud" } }))
        .response();
    assert_eq!(logged.next_event().unwrap()["params"]["data"], "loud");

    drop(here.http("GET", &[], "").response());
    let mut stream = there.http("GET", &[], "").response();
    assert_eq!(
        there.request("resources/subscribe", json!({ "uri": "x://a" }))["result"],
        json!({})
    );
    here.call("a__read", json!({ "updated": "x://a" }));
    assert_eq!(stream.next_event().unwrap()["params"]["uri"], "x://a");
    assert!(
        !other.stop().contains("ending the calls"),
        "the stream that it relays does not hold it up"
    );
}

#[test]
fn a_childs_task_is_asked_after_where_it_runs() {
    let Some(Fleet { d, .. }) = &Fleet::new() else { return };
    let working =
        json!({ "resultType": "task", "taskId": "its-own", "status": "working", "ttlMs": null });
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, json!({ "modern": true, "results": { "tasks/get": r#"{"taskId":"its-own","status":"working"}"# } }));
    let [owner, other] = replicas(d);
    let client =
        owner.modern().declaring(json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } }));
    let task = json!({ "taskId": client.call("a__write", answering(working))["result"]["taskId"] });
    let get = || client.clone().via(&other.address).request("tasks/get", task.clone());
    assert_eq!(get()["result"]["status"], "working");
    assert_eq!(upstream.received("tasks/get")[0]["pid"], upstream.calls()[0]["pid"]);
    owner.stop();
    assert_contains(&get().to_string(), GONE);
}

#[test]
fn a_call_in_a_batch_runs_once_though_what_is_beside_it_goes_to_all() {
    let Some(Fleet { d, .. }) = &Fleet::new() else { return };
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let gateways = replicas::<3>(d);
    let batch = json!([
        { "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 9 } },
        { "jsonrpc": "2.0", "id": 1, "method": "logging/setLevel", "params": { "level": "error" } },
        { "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": { "name": "a__write", "arguments": {} } },
    ]);
    let answers = Client::legacy(&gateways[0].address, "2025-03-26")
        .http("POST", &[], &batch.to_string())
        .response()
        .json();
    gateways.into_iter().for_each(|gateway| drop(gateway.stop()));
    assert_eq!((answers.as_array().unwrap().len(), upstream.calls().len()), (2, 1));
}

#[test]
fn a_live_replica_that_cannot_be_reached_keeps_its_sessions() {
    let Some(Fleet { d, postgres, .. }) = &Fleet::new() else { return };
    d.upstream("a", &format!("{TRUSTED}\nmcp.isolation = 'session'"));
    let [owner, other] = replicas(d);
    let (session, count) = (owner.legacy(), json!({ "count": true }));
    assert_eq!(text(&session.call("a__read", count.clone())), "0");
    postgres.sql("UPDATE owners SET address = replace(address, 'http:', 'https:')");
    assert_eq!(
        session.clone().via(&other.address).start_call("a__read", count.clone()).response().status,
        503
    );
    assert_eq!(text(&session.call("a__read", count)), "1");
}
