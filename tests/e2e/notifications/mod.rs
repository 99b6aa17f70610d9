//! Which events reach which destination, and what they say there.

mod chat;
mod delivery;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::*;

fn destination(name: &str, service: &Service, settings: &str) -> String {
    format!("[notifications.{name}]\nurl = '{}/{name}/T0K3N'\n{settings}\n", service.url)
}

fn body(post: &Received) -> Value {
    serde_json::from_slice(&post.body).unwrap()
}

/// What the destination `name` has received so far.
fn posts(service: &Service, name: &str) -> Vec<Received> {
    let mut all = service.received();
    all.retain(|post| post.target.starts_with(&format!("/{name}/")));
    all
}

/// Its messages, once there are at least `count`.
#[track_caller]
fn messages(service: &Service, name: &str, count: usize) -> Vec<Value> {
    until(&format!("{name} has {count} messages"), || posts(service, name).len() >= count);
    posts(service, name).iter().map(body).collect()
}

/// Writes one event for each call, as the namespace `a` is suspended and resumed in turn.
fn toggle(d: &Deployment, command: &str) {
    d.run(&[command, "namespace", "a"]).exits(0);
}

/// Opens a request, in a namespace `a` that is not trusted.
fn request(gateway: &Gateway, number: usize) {
    let response = gateway.modern().call("a__write", json!({ "number": number }));
    assert_eq!(outcome(&response), "approval_required");
}

#[test]
fn each_destination_gets_its_events_and_its_rules_and_no_arguments() {
    let d = Deployment::new();
    let service = Service::agreeing();
    d.configure(
        &[
            "admin.public_url = 'https://ops.example.com/gate/'\n".to_owned(),
            destination("all", &service, ""),
            destination("finance", &service, "rules = ['refunds-*']"),
            destination("oncall", &service, "events = ['uncertain', 'drift']"),
        ]
        .concat(),
    );
    d.policy(
        "[[rule]]\nid = 'refunds-large'\nwhen = 'has(args.large)'\naction = 'ask'\n\
         reason = 'Over the limit.'\n\
         [[rule]]\nid = 'refunds-never'\nwhen = 'has(args.never)'\naction = 'deny'\n\
         [[rule]]\nid = 'other'\nwhen = 'has(args.other)'\naction = 'ask'",
    );
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let gateway = d.serve();
    let call = |key: &str| gateway.modern().call("a__write", json!({ key: true, "x": "private" }));

    call("large");
    let asked = d.rule_on_request("reject", &["--by", "eve", "--reason", "Not today."]);
    call("other");
    call("never");
    let uncertain = assert_failure(&call("hang_up"), "outcome_uncertain", "a__write");
    d.run(&["suspend", "tool", "a__write", "--reason", "Under review."]).exits(0);
    gateway.stop();
    let tools = [tool("read", json!({})), tool("write", json!({}))];
    upstream.set_script(json!({ "tools": tools }));
    // Each process finds the same drift, and records it.
    d.tools();
    d.tools();
    d.events("quarantined", 2);

    let events = |name| each(&messages(&service, name, 0), "event");
    assert_eq!(events("finance"), ["approval_requested", "rejected", "call_denied"]);
    assert_eq!(events("oncall"), ["call_uncertain", "drifted", "quarantined"]);
    let [request, rejected, _, doubt, suspended, drifted, _] = &messages(&service, "all", 0)[..]
    else {
        panic!("{:?}", events("all"))
    };
    let console = "https://ops.example.com/gate/#/";
    for (message, tool, reason, page) in [
        (request, "a__write", "rule refunds-large: Over the limit.", "approvals"),
        (rejected, "a__write", "Not today.", "approvals"),
        (doubt, "a__write", "may or may not have run", "uncertain"),
        (suspended, "a__write", "Under review.", ""),
        (drifted, "a__read", "differed from its pin", "tools"),
    ] {
        assert_eq!([&message["tool"], &message["url"]], [tool, &format!("{console}{page}")]);
        assert_contains(message["reason"].as_str().unwrap(), reason);
    }
    assert_eq!([&request["id"], &rejected["id"]], [&asked["id"]; 2]);
    assert_eq!([&rejected["by"], &doubt["id"]], ["operator:eve", &uncertain]);
    assert!(service.received().iter().all(|post| !post.text().contains("private")));
}

#[test]
fn a_test_message_is_signed_and_a_destination_that_refuses_it_is_named() {
    let mut d = Deployment::new();
    let service =
        Service::new(|post| Reply::json(if post.target.contains("bad") { 404 } else { 202 }, ""));
    let key = b"a key of some thirty-two bytes...";
    let settings = "secret = '${SIGNING}'\nheaders = { X-Team = 'ops' }";
    d.configure(&(destination("good", &service, settings) + &destination("bad", &service, "")));

    let unsigned = d.run(&["notifications", "test", "good"]).exits(1);
    assert_contains(&unsigned.stdout, "good: failed: a variable");
    assert!(service.received().is_empty());

    d.set_env("SIGNING", format!("whsec_{}", STANDARD.encode(key)));
    let tried = d.run(&["notifications", "test"]).exits(1);
    assert_contains(&tried.stdout, "good: accepted\n");
    assert_contains(&tried.stdout, "bad: failed: it answered 404 Not Found\n");
    let post = &posts(&service, "good")[0];
    let [id, time] = ["webhook-id", "webhook-timestamp"].map(|name| post.header(name));
    let signed = format!("{id}.{time}.{}", post.text());
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), signed.as_bytes());
    assert_eq!(post.header("webhook-signature"), format!("v1,{}", STANDARD.encode(tag)));
    assert_eq!((post.header("x-team"), &body(post)["event"]), ("ops", &json!("test")));
    assert_contains(&d.run(&["notifications", "test", "god"]).exits(2).stderr, "notifications.god");
}

#[test]
fn check_finds_a_destination_that_would_stay_silent() {
    let d = Deployment::new();
    d.policy("[[rule]]\nid = 'refunds'\naction = 'ask'");
    for (settings, words) in [
        ("rules = ['refnuds']", "did you mean `refunds`?"),
        ("events = ['request']", "did you mean `requests`?"),
        ("events = []", "could mean all or none"),
        ("events = ['drift']\nrules = ['refunds']", "selects nothing"),
        ("headers = { webhook-id = 'x' }", "set by the gateway itself"),
    ] {
        d.configure(&format!("[notifications.a]\nurl = 'http://127.0.0.1:1/'\n{settings}"));
        assert_contains(&d.run(&["check", "--strict"]).exits(1).stdout, words);
    }
}

#[test]
fn the_approvals_webhook_keeps_its_fields_and_hears_from_call_and_from_hooks() {
    let d = Deployment::new();
    let service = Service::agreeing();
    d.configure(&format!("approvals.webhook = '{}/old/T0K3N'", service.url));
    d.upstream("a", "");
    d.policy("[[rule]]\nid = 'shell'\ntools = ['builtin__shell']\naction = 'ask'");
    d.run(&["call", "a__write"]).exits(1);
    let message = body(&service.last());
    let asked = d.rule_on_request("approve", &[]);
    for key in ["id", "principal", "tool", "rules", "reason", "expires_at"] {
        assert_eq!(message[key], asked[key], "{key}");
    }
    let text = format!("A call by local needs approval: {}", asked["id"].as_str().unwrap());
    assert_eq!([&message["event"], &message["text"]], ["approval_requested", &text]);

    d.session("one").bash("ls");
    assert_eq!(each(&messages(&service, "old", 2), "tool"), ["a__write", "builtin__shell"]);
}
