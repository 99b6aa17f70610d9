//! An operator's own services, asked about calls and results.

mod authzen;
mod calls;
mod results;

use crate::support::*;

const CARD: &str = "4111 1111 1111 1111";
const STAND_IN: &str = "[redacted-by-toolgate]";

fn question(received: &Received) -> Value {
    serde_json::from_slice(&received.body).unwrap()
}

fn service(answer: impl Fn(Value) -> Value + Send + Sync + 'static) -> Service {
    Service::new(move |received| Reply::json(200, answer(question(received))))
}

/// Answers as the call's argument `answer` says, and otherwise passes.
fn obedient() -> Service {
    service(|question| match &question["arguments"]["answer"] {
        Value::Null => json!({ "verdict": "pass" }),
        answer => answer.clone(),
    })
}

/// Takes card numbers out of arguments and results, and refuses whatever is confidential.
fn dlp() -> Service {
    service(|question| {
        let key = if question["on"] == "call" { "arguments" } else { "result" };
        let data = question[key].to_string();
        if data.contains("CONFIDENTIAL") {
            return json!({ "verdict": "refuse", "reason": "It is classified." });
        }
        if !data.contains(CARD) {
            return json!({ "verdict": "pass" });
        }
        let cleaned: Value = data.replace(CARD, STAND_IN).parse().unwrap();
        json!({ "verdict": "rewrite", key: cleaned })
    })
}

fn check(name: &str, service: &Service, settings: &str) -> String {
    format!("[checks.{name}]\nurl = '{}'\n{settings}\n", service.url)
}

/// One of the params of each call that an upstream has got.
fn sent(upstream: &Upstream<'_>, key: &str) -> Vec<Value> {
    upstream.calls().iter().map(|call| call["json"]["params"][key].clone()).collect()
}

/// Each question in a call's entry, as its check's name, what it saw and its verdict.
fn verdicts(entry: &Value) -> Vec<String> {
    let words = |record: &Value| {
        ["name", "on", "verdict"].map(|key| record[key].as_str().unwrap()).join(" ")
    };
    entry["checks"].as_array().into_iter().flatten().map(words).collect()
}

#[test]
fn the_manuals_dlp_service_sees_both_ways_in_signed_requests_of_the_documented_form() {
    let service = dlp();
    let mut d = Deployment::new();
    d.set_env("DLP_SECRET", "whsec_c2VjcmV0LWZvci10ZXN0cw==");
    let recipe = manual::table(&manual::example("policies", "gateway.toml"), "checks.dlp");
    d.configure(&recipe.replace("https://dlp.example.com", &service.url));
    let answers = json!({ "answers": { "read": saying(&format!("card {CARD}")) } });
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, answers);
    let gateway = d.serve();
    let client = gateway.modern();

    assert_eq!(outcome(&client.call("a__write", json!({ "text": CARD }))), "ok");
    assert_eq!(sent(&upstream, "arguments"), [json!({ "text": STAND_IN })]);
    assert_eq!(text(&client.call("a__read", json!({}))), format!("card {STAND_IN}"));
    assert!(!json!(d.ledger_of(2)).to_string().contains(CARD));

    let first = &service.received()[0];
    let documented: Value = manual::blocks("checks", "json")[0].parse().unwrap();
    let keys = |object: &Value| Vec::from_iter(object.as_object().unwrap().keys().cloned());
    for pointer in ["", "/principal", "/tool"] {
        let [sent, shown] =
            [&question(first), &documented].map(|one| keys(one.pointer(pointer).unwrap()));
        assert_eq!(sent, shown);
    }
    let [id, time] = ["webhook-id", "webhook-timestamp"].map(|name| first.header(name));
    let key = aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, b"secret-for-tests");
    let tag = aws_lc_rs::hmac::sign(&key, format!("{id}.{time}.{}", first.text()).as_bytes());
    let signature = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, tag);
    assert_eq!(first.header("webhook-signature"), format!("v1,{signature}"));
}

#[test]
fn a_question_carries_the_checks_headers_and_the_id_of_its_span() {
    let service = obedient();
    let d = Deployment::new();
    d.configure(&check("gate", &service, "headers.Authorization = 'Bearer for-the-gate'"));
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let params = json!({ "name": "a__write", "arguments": {}, "_meta": { "traceparent": parent } });
    assert_eq!(outcome(&gateway.modern().request("tools/call", params)), "ok");

    let entry = d.ledger_of(1).remove(0);
    let id = entry["id"].as_str().unwrap();
    assert_contains(&d.run(&["trace", "show", id]).exits(0).stdout, "gate: pass");
    let export = d.run(&["trace", "show", id, "--otlp"]).exits(0).json();
    let spans = export["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap();
    let span = spans.iter().find(|span| span["name"] == "check gate").unwrap();
    assert_contains(service.last().header("traceparent"), span["spanId"].as_str().unwrap());
    assert_eq!(service.last().header("authorization"), "Bearer for-the-gate");
}

#[test]
fn weakening_a_check_is_an_event_without_its_secrets() {
    let d = Deployment::new();
    let table = "[checks.dlp]\nurl = 'https://dlp.example.com/in-path'\nsecret = 'in-secret'\n";
    d.configure(table);
    let gateway = d.serve();
    d.configure(&format!("{table}fail_open = true"));
    let changed = d.events("policy_changed", 1).remove(0)["changed"][0].take();
    assert_eq!([&changed["kind"], &changed["id"]], ["check", "dlp"]);
    assert_eq!(changed["changes"], json!({ "fail_open": { "from": null, "to": true } }));
    d.configure("");
    let removed = d.events("policy_changed", 2).remove(1)["removed"][0].take();
    assert_eq!(
        removed["definition"],
        json!({ "url": "https://dlp.example.com", "fail_open": true })
    );
    gateway.stop();
}

#[test]
fn refusals_of_calls_and_of_results_are_notified_without_the_checks_words() {
    let service = dlp();
    let room = Service::agreeing();
    let d = Deployment::new();
    let destination = format!("[notifications.room]\nurl = '{}'\nrules = ['check:dlp']", room.url);
    d.configure(&(check("dlp", &service, "on = ['call', 'result']") + &destination));
    let answers = json!({ "answers": { "write": saying("CONFIDENTIAL") } });
    d.scripted("a", Transport::Stdio, TRUSTED, answers);
    for arguments in [json!({ "text": "CONFIDENTIAL" }), json!({})] {
        assert_eq!(outcome(&d.call("a__write", arguments)), "policy_denied");
    }
    let messages = Vec::from_iter(room.received().iter().map(question));
    assert_eq!(each(&messages, "event"), ["call_denied"; 2]);
    assert!(!json!(messages).to_string().contains("classified"));
    d.run(&["policy", "replay", "--strict"]).exits(0);
}

#[test]
fn mistakes_in_a_check_are_named() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.run(&["lock"]).exits(0);
    for (settings, words) in [
        ("tools = ['a__wirte']", "did you mean `a__write`?"),
        ("on = ['results']", "`result`"),
        ("subject_type = 'person'", "goes only with `protocol = \"authzen\"`"),
        ("secret = 'whsec_!'", "has no base64"),
    ] {
        d.configure(&format!("[checks.gate]\nurl = 'https://gate.example.com'\n{settings}"));
        let output = d.run(&["check"]).exits(1);
        assert_contains(&(output.stdout + &output.stderr), words);
    }
}
