//! A request is closed by whatever lets its call pass, and a late ruling changes nothing.

use super::*;

fn refund_in(gateway: &Gateway, run: &str, amount: u32) -> String {
    let client = gateway.modern().with_key("helpdesk-key").in_run(run);
    outcome(&client.call("shop__refund", json!({ "amount": amount })))
}

fn open_three(d: &Deployment, gateway: &Gateway) -> Vec<String> {
    for (run, amount) in [("one", 1), ("one", 2), ("two", 3)] {
        assert_eq!(refund_in(gateway, run, amount), ASKED);
    }
    d.requests().iter().map(|request| request["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_grant_closes_just_the_requests_that_it_was_said_to_cover() {
    let d = shop(&rule("all", ""));
    let gateway = d.serve();
    let ids = open_three(&d, &gateway);
    assert_eq!(refund(&gateway, "seller", 4), ASKED);
    let covers = |scope: &str| {
        let request = format!("GET /api/approvals/{}/covers?for={scope}", ids[0]);
        each(gateway.admin("fay-admin", &request, "").json()["covers"].as_array().unwrap(), "gist")
    };
    assert_eq!(covers("run"), ["amount=2"]);
    assert_eq!(covers("1h"), ["amount=2", "amount=3"]);

    let unaware = json!({ "for": "1h", "covers": [ids[1]] }).to_string();
    assert_eq!(rule_as(&gateway, "fay", "approve", &ids[0], &unaware).status, 409);
    assert_eq!(d.requests().len(), 4);
    let said = d.run(&["approvals", "approve", &ids[0], "--for", "run"]).exits(0);
    assert_contains(&said.stdout, &format!("this also answers 1 other request: {}", ids[1]));
    assert_eq!(d.events("approved", 1)[0]["answered"], json!([ids[1]]));
    assert_eq!(each(&d.requests(), "arguments"), [json!({ "amount": 3 }), json!({ "amount": 4 })]);

    // Once the grant is gone, nothing is left that could let the second refund pass again.
    assert_eq!(rule_as(&gateway, "fred", "approve", &ids[1], "").status, 409);
    assert_eq!(rule_as(&gateway, "fred", "revoke", &ids[0], "").status, 200);
    assert_eq!(refund_in(&gateway, "one", 2), ASKED);
}

#[test]
fn a_late_rejection_leaves_a_grant_and_only_a_revocation_takes_it_back() {
    let d = shop(&rule("all", ""));
    let gateway = d.serve();
    let ids = open_three(&d, &gateway);
    assert_eq!(rule_as(&gateway, "fay", "revoke", &ids[0], "").status, 409);
    assert_eq!(rule_as(&gateway, "fay", "approve", &ids[0], r#"{"for":"1h"}"#).status, 200);
    let late = rule_as(&gateway, "fred", "reject", &ids[0], "");
    assert_eq!(late.status, 409);
    assert_contains(&late.text(), "decided already, by operator:fay");
    let grants = || gateway.admin("vic-admin", "GET /api/grants", "").json()["approvals"].take();
    assert_eq!(grants()[0]["id"], ids[0]);

    let said = d.run(&["approvals", "reject", &ids[0]]).exits(0);
    assert_contains(&said.stdout, "this takes back the approval of operator:fay");
    assert_eq!(grants(), json!([]));
}

#[test]
fn a_held_call_shows_as_waiting_and_closes_its_request_if_it_passes_without_it() {
    let d = shop(&rule("all", ""));
    staff(&d, "approvals.wait = '50s'");
    let gateway = d.serve();
    let client = gateway.modern().with_key("helpdesk-key").in_run("one");
    let [held, repeat] = [(); 2].map(|()| client.start_call("shop__refund", json!({})));
    until("both wait", || each(&d.requests(), "waiting_calls") == [2]);
    drop(repeat);
    until("one has given up", || each(&d.requests(), "waiting_calls") == [1]);
    d.policy(&rule("all", "tools = ['shop__deploy']"));
    assert_eq!(outcome(&held.response().json()), "ok");
    assert!(d.requests().is_empty());
}

#[test]
fn at_a_terminal_a_grant_is_confirmed_with_what_it_covers() {
    let d = shop(&rule("all", ""));
    open_three(&d, &d.serve());
    let answer = format!("{} approvals answer", toolgate_binary().display());
    let typed = format!(r"printf 'a\nn\na\ny\n' | script -qec '{answer}' /dev/null");
    let mut shell = std::process::Command::new("sh");
    let shown = shell.args(["-c", &typed]).current_dir(d.root()).output().unwrap().stdout;
    let shown = String::from_utf8(shown).unwrap();
    assert_eq!(shown.matches("That also answers 2 other requests").count(), 2, "{shown}");
    assert_eq!(d.events("approved", 1).len(), 1);
    assert!(d.requests().is_empty());
}

#[test]
fn a_grant_shows_no_arguments_that_are_not_to_be_kept_and_a_request_its_suspension() {
    let d = shop(&rule("all", ""));
    staff(&d, "capture = 'none'");
    let gateway = d.serve();
    let ids = open_three(&d, &gateway);
    d.run(&["approvals", "approve", &ids[0], "--for", "run"]).exits(0);
    let list = |path: &str| gateway.admin("vic-admin", &format!("GET /api/{path}"), "").json();
    assert_eq!(each(list("grants")["approvals"].as_array().unwrap(), "arguments"), [Value::Null]);

    d.run(&["suspend", "namespace", "shop"]).exits(0);
    let open = list(&format!("approvals?id={}", ids[2]))["approvals"][0].take();
    assert_eq!([&open["arguments"]["amount"], &open["suspended"]], [&json!(3), &json!(true)]);
    assert_eq!(list(&format!("approvals?id={}", ids[1]))["approvals"], json!([]));
}
