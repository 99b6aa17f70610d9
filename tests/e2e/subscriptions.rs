//! Word of changes to resources and to lists.

use crate::resources::shelf;
use crate::support::*;

const UPDATED: &str = "notifications/resources/updated";

fn listen(client: &Client, filter: Value) -> (Value, HttpResponse) {
    let mut stream =
        client.send("subscriptions/listen", json!({ "notifications": filter }), &[]).response();
    (stream.next_event().unwrap()["params"]["notifications"].take(), stream)
}

#[track_caller]
fn next_update(stream: &mut HttpResponse) -> Value {
    std::iter::from_fn(|| stream.next_event()).find(|event| event["method"] == UPDATED).unwrap()["params"]["uri"].take()
}

#[test]
fn an_update_reaches_its_subscribers_in_either_era_under_the_uri_that_they_know() {
    let d = Deployment::new();
    let a = d.scripted("a", Transport::Stdio, TRUSTED, shelf("a", &["x://same", "x://last"]));
    d.scripted("b", Transport::Stdio, TRUSTED, shelf("b", &["x://same"]));
    let gateway = d.serve();
    let (uri, legacy) = ("toolgate://a/x://same", gateway.legacy());
    let mut own_stream = legacy.http("GET", &[], "").response();
    for uri in [uri, "x://last"] {
        assert_eq!(
            legacy.request("resources/subscribe", json!({ "uri": uri }))["result"],
            json!({})
        );
    }
    let (agreed, mut modern) =
        listen(&gateway.modern(), json!({ "resourceSubscriptions": [uri, "x://same"] }));
    assert_eq!(agreed, json!({ "resourceSubscriptions": [uri] }));
    assert_eq!(a.received("resources/subscribe").len(), 2, "once for all who want it");
    let update = |tool, uri: &str| gateway.modern().call(tool, json!({ "updated": uri }));

    update("b__read", "x://same");
    update("a__read", "x://last");
    update("a__read", "x://same");
    assert_eq!(
        [next_update(&mut own_stream), next_update(&mut own_stream), next_update(&mut modern)],
        ["x://last", uri, uri]
    );

    legacy.request("resources/unsubscribe", json!({ "uri": uri }));
    drop(modern);
    until("nobody wants it", || a.received("resources/unsubscribe").len() == 1);
    update("a__read", "x://same");
    update("a__read", "x://last");
    assert_eq!(next_update(&mut own_stream), "x://last");
    legacy.http("DELETE", &[], "").response();
    until("the session's are ended", || a.received("resources/unsubscribe").len() == 2);
}

#[test]
fn a_subscription_outlasts_a_crash_and_a_reload_and_follows_policy() {
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, shelf("a", &["x://a", "x://b"]));
    d.scripted("u", Transport::Stdio, "", shelf("u", &["x://u"]));
    let gateway = d.serve();
    assert_error(
        &gateway.legacy().request("resources/subscribe", json!({ "uri": "x://u" })),
        -32002,
        "Resource not found, or policy",
    );
    let (agreed, mut stream) =
        listen(&gateway.modern(), json!({ "resourceSubscriptions": ["x://a", "x://b", "x://u"] }));
    assert_eq!(agreed["resourceSubscriptions"], json!(["x://a", "x://b"]));
    let subscribed = |count| {
        until("it is subscribed", || upstream.received("resources/subscribe").len() == count)
    };
    let update = |uri: &str| gateway.modern().call("a__read", json!({ "updated": uri }));

    gateway.modern().call("a__write", json!({ "exit": 1 }));
    subscribed(4);
    d.namespace("a", d.read("namespaces/a.toml") + "\nmcp.env = { NEW = '1' }");
    subscribed(6);
    update("x://a");
    assert_eq!(next_update(&mut stream), "x://a");

    d.policy("[[rule]]\nid = 'not-a'\nuris = ['x://a']\naction = 'deny'");
    until("it is unsubscribed", || {
        upstream
            .received("resources/unsubscribe")
            .iter()
            .any(|one| one["pid"] == upstream.starts()[2])
    });
    update("x://a");
    update("x://b");
    assert_eq!(next_update(&mut stream), "x://b");
}

#[test]
fn a_modern_upstream_is_asked_to_listen_for_what_is_wanted() {
    let d = Deployment::new();
    let mut script = shelf("a", &["x://a"]);
    (script["modern"], script["subscription"]) = (true.into(), "held".into());
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, script);
    let mut client = d.stdio();
    client.initialize("2025-11-25");
    assert_eq!(
        client.request("resources/subscribe", json!({ "uri": "x://a" }))["result"],
        json!({})
    );
    assert!(
        upstream
            .received("subscriptions/listen")
            .iter()
            .any(|one| one["json"]["params"]["notifications"]
                == json!({ "resourceSubscriptions": ["x://a"] }))
    );
    client.send(2, "tools/call", json!({ "name": "a__read", "arguments": { "updated": "x://a" } }));
    let update = json!({ "jsonrpc": "2.0", "method": UPDATED, "params": { "uri": "x://a" } });
    assert!([client.next(), client.next()].contains(&update));
}

#[test]
fn each_list_announces_its_own_changes_to_those_who_asked_and_can_see_them() {
    let d = Deployment::new();
    d.policy("[[rule]]\nid = 'vault'\nuris = ['x://vault']\naction = 'deny'");
    let script = |uris: &[&str], prompts: Value| {
        let mut script = shelf("a", uris);
        (script["prompts"], script["subscription"]) = (prompts, "held".into());
        script
    };
    let upstream = d.scripted(
        "a",
        Transport::Http,
        &format!("{TRUSTED}\nmcp.may_ask = []"),
        script(&[], json!([{ "name": "p" }])),
    );
    let gateway = d.serve();
    gateway.modern().list();
    until("the upstream's stream is open", || upstream.subscriptions() == 1);
    let mut legacy = gateway.legacy().http("GET", &[], "").response();
    let (agreed, mut modern) = listen(&gateway.modern(), json!({ "resourcesListChanged": true }));
    assert_eq!(agreed, json!({ "resourcesListChanged": true }));

    upstream.set_script(script(&["x://vault"], json!([{ "name": "p" }])));
    until("it is listed again", || upstream.received("resources/templates/list").len() == 2);
    upstream.set_script(script(&["x://vault"], json!([])));
    assert_eq!(legacy.next_event().unwrap()["method"], "notifications/prompts/list_changed");
    upstream.set_script(script(&["x://new"], json!([])));
    for stream in [&mut legacy, &mut modern] {
        assert_eq!(stream.next_event().unwrap()["method"], "notifications/resources/list_changed");
    }
}

#[test]
fn each_update_is_judged_by_the_runs_labels_and_no_subscription_sends_what_a_redaction_keeps() {
    let d = Deployment::new();
    d.policy("[[rule]]\nid = 'tainted'\nuris = ['x://a']\nwhen = '\"private\" in run.labels'\naction = 'deny'\n[[redact]]\nid = 'codes'\npatterns = ['CODE-1']\nin = ['arguments']");
    d.scripted(
        "a",
        Transport::Stdio,
        &format!("{TRUSTED}\ntools.write.labels = ['private']"),
        shelf("a", &[]),
    );
    let gateway = d.serve();
    let client = gateway.modern();
    let (agreed, mut stream) =
        listen(&client, json!({ "resourceSubscriptions": ["x://a", "x://b", "x://CODE-1"] }));
    assert_eq!(agreed["resourceSubscriptions"], json!(["x://a", "x://b"]));
    client.call("a__write", json!({ "updated": "x://a" }));
    for _ in 0..2 {
        client.call("a__read", json!({ "updated": "x://b" }));
        assert_eq!(next_update(&mut stream), "x://b");
    }
}
