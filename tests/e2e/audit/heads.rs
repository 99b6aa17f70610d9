//! Signed heads, and their schedule.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;

const TO_FILE: &str = "ledger.heads.file = 'heads'\n";

fn published(d: &Deployment) -> Vec<Value> {
    let text = std::fs::read_to_string(d.path("heads")).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn verify(d: &Deployment, heads: &str) -> Output {
    d.run(&["ledger", "verify", "--head", heads, "--key", "ledger.pub"])
}

#[test]
fn of_two_gateways_one_publishes_each_head_and_the_last_covers_the_last_call() {
    let d = Deployment::new();
    let receiver = Service::agreeing();
    let to_url =
        format!("ledger.heads.url = '{}'\nledger.heads.secret = 'shared-words'", receiver.url);
    let headers = "ledger.heads.headers.Authorization = 'Bearer for-the-archive'";
    d.configure(&format!("{SIGNING}{TO_FILE}{to_url}\n{headers}"));
    assert_contains(&d.run(&["serve"]).exits(1).stderr, "toolgate ledger key --new");
    d.run(&["check", "--strict"]).exits(1);
    make_key(&d);
    assert_eq!(d.path("ledger.pem").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_contains(&d.run(&["ledger", "key", "--new"]).exits(1).stderr, "exists already");

    let gateways = [d.serve(), d.serve()];
    until("the first head is posted", || !receiver.received().is_empty());
    gateways[0].modern().call("a", json!({}));
    for gateway in gateways {
        gateway.stop();
    }
    assert_eq!(each(&published(&d), "last"), [0, 1]);
    let posts = receiver.received();
    assert_eq!(posts.iter().map(|post| post.text() + "\n").collect::<String>(), d.read("heads"));
    assert!(posts[1].header("webhook-signature").starts_with("v1,"));
    assert_eq!(posts[1].header("authorization"), "Bearer for-the-archive");
    assert_contains(&verify(&d, "heads").exits(0).stdout, "It holds all 2 given heads.");

    // What the manual does with OpenSSL.
    let line = posts[1].text();
    let (start, signature) = line.split_once(r#","signature":""#).unwrap();
    let signature = STANDARD.decode(signature.trim_end_matches(['"', '}'])).unwrap();
    let public = STANDARD.decode(d.read("ledger.pub").lines().nth(1).unwrap()).unwrap();
    let public = UnparsedPublicKey::new(&ED25519, public);
    public.verify(format!("{start}}}").as_bytes(), &signature).unwrap();

    d.write("forged", d.read("heads").replace(r#""last":1"#, r#""last":2"#));
    assert_contains(&verify(&d, "forged").exits(1).stderr, "the head on line 2 was edited");
    d.write("stripped", format!("{}{start}}}", d.read("heads")));
    assert_contains(&verify(&d, "stripped").exits(1).stderr, "line 3 has no signature");
}

#[test]
fn a_head_that_is_signed_after_a_rewrite_does_not_cover_it_up() {
    let d = Deployment::new();
    d.configure(&format!("{SIGNING}{TO_FILE}"));
    make_key(&d);
    refuse(&d, &["a", "incriminating"]);
    d.serve().stop();
    roll_back(&d, 1);
    refuse(&d, &["harmless", "b"]);
    d.serve().stop();
    assert_eq!(each(&published(&d), "previous_head_lost"), [Value::Null, json!(true)]);
    d.run(&["ledger", "verify"]).exits(0);
    assert_contains(&verify(&d, "heads").exits(1).stdout, "the first of them on line 1");

    d.run(&["ledger", "export", "--signed", "-o", "export"]).exits(0);
    let of_export = ["ledger", "verify", "--export", "export", "--key", "ledger.pub"];
    d.run(&of_export).exits(0);
    let with_heads = d.run(&[&of_export[..], &["--head", "heads"]].concat()).exits(1);
    assert_contains(&with_heads.stdout, "the head on line 1 of its file is not in the export");
}

#[test]
fn a_head_that_cannot_be_posted_is_one_event_and_is_tried_again() {
    let d = Deployment::new();
    let is_up = Arc::new(AtomicBool::new(false));
    let seen = Arc::clone(&is_up);
    let receiver = Service::new(move |_| {
        Reply::json(if seen.swap(true, Ordering::SeqCst) { 200 } else { 503 }, "{}")
    });
    let url = format!("ledger.heads.url = '{}?token=in-the-url'", receiver.url);
    d.configure(&format!("{SIGNING}{url}\nledger.heads.every = '1s'"));
    make_key(&d);
    let gateway = d.serve();
    until("it is posted again", || receiver.received().len() > 1);
    assert!(!gateway.stop().contains("in-the-url"));
    let problems = each(&d.events("head_not_published", 1), "problem");
    assert_eq!(problems, ["the post to `url` failed: it answered 503 Service Unavailable"]);
}

#[test]
fn check_names_what_a_schedule_lacks() {
    let d = Deployment::new();
    d.write("ledger.pem", "not a key");
    for (settings, problem) in [
        (TO_FILE.to_owned(), "needs `signing_key`"),
        (format!("{SIGNING}ledger.heads.every = '1h'"), "nowhere to publish"),
        (format!("{SIGNING}{TO_FILE}ledger.heads.secret = 'x'"), "goes only with `url`"),
        (SIGNING.to_owned(), "is not a private Ed25519 key"),
    ] {
        d.configure(&settings);
        assert_contains(&d.run(&["check"]).exits(1).stdout, problem);
    }
}
