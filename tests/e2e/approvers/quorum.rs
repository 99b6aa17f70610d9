//! `approvers` and `quorum`.

use super::*;

#[test]
fn refunds_over_500_need_finance() {
    let d = shop(&manual::recipe("refunds", "rule"));
    let gateway = d.serve();
    let outcomes = [500, 9000, 9000].map(|amount| refund(&gateway, "helpdesk", amount));
    assert_eq!(outcomes, ["ok", ASKED, ASKED]);
    let id = &newest_request(&d);

    assert_eq!(each(&d.requests(), "max_grant"), ["once"]);

    let refusal = rule_as(&gateway, "sue", "approve", id, "");
    assert_eq!(refusal.status, 403);
    assert_contains(&refusal.text(), "1 person in finance, and your groups are staff, support");
    for (name, verb) in [("root", "approve"), ("vic", "approve"), ("sue", "reject")] {
        assert_eq!(rule_as(&gateway, name, verb, id, "").status, 403, "{name}");
    }
    let shared = d.read(".toolgate/admin.token");
    let route = format!("POST /api/approvals/{id}/approve");
    assert_eq!(gateway.admin(shared.trim(), &route, "").status, 403);
    let typed = d.run(&["approvals", "approve", id, "--by", "fay"]).exits(1);
    assert_contains(&typed.stderr, "set TOOLGATE_OPERATOR_KEY");
    assert_eq!(rule_as(&gateway, "fay", "approve", id, r#"{"for":"30d"}"#).status, 403);
    assert_eq!(refund(&gateway, "helpdesk", 9000), ASKED);

    let said = approvals_with(&d, "fay-admin", &["approve", id]).exits(0).stdout;
    assert_contains(&said, "approved by authenticated operator:fay for one call");
    let outcomes = [1_000_000, 9000, 9000].map(|amount| refund(&gateway, "helpdesk", amount));
    assert_eq!(outcomes, [ASKED, "ok", ASKED]);

    let requested = d.events("approval_requested", 3);
    assert_eq!(requested.iter().filter(|event| event["id"] == **id).count(), 1);
    let event = requested.iter().find(|event| event["id"] == **id).unwrap();
    assert_eq!(
        json!(["groups", "rules", "approvers", "quorum"].map(|key| &event[key])),
        json!([["staff", "support"], ["large-refunds"], ["finance"], 1])
    );
    assert!(!requested.iter().any(|event| event.to_string().contains("amount")));
}

#[test]
fn production_needs_two_people_other_than_the_caller() {
    let d =
        shop(&manual::recipe("production", "rule").replace("\"platform\"", "'staff', 'security'"));
    let gateway = d.serve();
    let client = gateway.modern().with_key("sue-key").eliciting();
    let deploy = |to: &str| client.call("shop__deploy", json!({ "environment": to }));
    assert_eq!(outcome(&deploy("staging")), "ok");
    assert_contains(text(&deploy("production")), "needs the approval of 2 people");
    let id = &newest_request(&d);
    assert_eq!(rule_as(&gateway, "sue", "approve", id, "").status, 403);
    d.run(&["approvals", "approve", id, "--by", "one"]).exits(1);

    let first = rule_as(&gateway, "sal", "approve", id, "").json();
    assert_eq!([&first["state"], &first["approvals_needed"]], [&json!("open"), &json!(1)]);
    let again = approvals_with(&d, "sal-spare", &["approve", id]).exits(1);
    assert_contains(&again.stderr, "you have approved the request already");
    d.run(&["approvals", "approve", id, "--by", "two"]).exits(1);
    assert_contains(text(&deploy("production")), "needs the approval of 1 more person");
    assert_contains(&d.run(&["approvals", "list"]).stdout, "operator:sal; needs 1 more person");

    assert_eq!(rule_as(&gateway, "sec", "approve", id, "").json()["state"], "approved");
    assert_eq!(outcome(&deploy("production")), "ok");
    let both = json!([
        { "name": "operator:sal", "authenticated": true },
        { "name": "operator:sec", "authenticated": true },
    ]);
    assert_eq!(d.ledger_of(4)[3]["approval"]["approved_by"], both);
    let events = d.events("approved", 2);
    assert_eq!(each(&events, "approvals_needed"), [1, 0]);
    assert_eq!(events[1]["approved_by"], both);
}

#[test]
fn every_rule_must_be_met_and_the_narrowest_vote_holds() {
    let money = rule("money", "approvers = ['finance']\nquorum = 2");
    let d = shop(&(money + &rule("risk", "approvers = ['security']") + &rule("any", "")));
    let gateway = d.serve();
    assert_eq!(refund(&gateway, "helpdesk", 1), ASKED);
    let id = &newest_request(&d);
    assert_eq!(rule_as(&gateway, "fay", "approve", id, r#"{"for":"always"}"#).status, 200);
    assert_eq!(rule_as(&gateway, "fred", "approve", id, r#"{"for":"1h"}"#).status, 200);
    assert_contains(&rule_as(&gateway, "flo", "approve", id, "").text(), "1 person in security");
    assert_eq!(refund(&gateway, "helpdesk", 1), ASKED);
    assert_eq!(rule_as(&gateway, "sec", "approve", id, r#"{"for":"2h"}"#).json()["grant"], "time");
    assert_eq!(refund(&gateway, "helpdesk", 2), "ok");
    d.age("approvals", 61);
    assert_eq!(refund(&gateway, "helpdesk", 2), ASKED);

    let id = &newest_request(&d);
    assert_eq!(rule_as(&gateway, "fay", "approve", id, "").status, 200);
    assert_eq!(rule_as(&gateway, "sec", "reject", id, "").status, 200);
    assert_eq!(rule_as(&gateway, "fred", "approve", id, "").status, 409);
    assert_eq!(refund(&gateway, "helpdesk", 2), "approval_rejected");
}

#[test]
fn a_grant_is_taken_back_by_its_approvers_its_caller_or_an_admin() {
    let d = shop(&rule("money", "approvers = ['finance']"));
    let gateway = d.serve();
    for (amount, name) in (1..).zip(["fred", "sue", "root"]) {
        assert_eq!(refund(&gateway, "sue", amount), ASKED);
        let id = &newest_request(&d);
        assert_eq!(rule_as(&gateway, "fay", "approve", id, r#"{"for":"always"}"#).status, 200);
        assert_eq!(rule_as(&gateway, "sal", "revoke", id, "").status, 403);
        assert_eq!(refund(&gateway, "sue", 0), "ok");
        assert_eq!(rule_as(&gateway, name, "revoke", id, "").status, 200);
    }
    assert_eq!(refund(&gateway, "sue", 0), ASKED);
}

#[test]
fn nothing_given_before_a_rule_was_tightened_answers_it() {
    let d = shop(&rule("r", ""));
    let approve = |name: &str, id: &str| {
        approvals_with(&d, &format!("{name}-admin"), &["approve", id, "--for", "1h", "--json"])
    };
    assert_eq!(refund_once(&d, 1), ASKED);
    approve("fay", &newest_request(&d)).exits(0);
    assert_eq!(refund_once(&d, 1), "ok");

    d.policy(&rule("r", "quorum = 2"));
    assert_eq!(refund_once(&d, 1), ASKED);
    let id = &newest_request(&d);
    approve("fay", id).exits(0);
    d.policy(&rule("r", "quorum = 2\napprovers = ['finance']"));
    approve("sue", id).exits(1);
    assert_eq!(approve("fred", id).json()["approvals_needed"], 1);

    d.run(&["suspend", "principal", "fred"]).exits(0);
    assert_contains(&approve("fred", id).exits(1).stderr, "you are suspended");
    assert_eq!(approve("flo", id).json()["approvals_needed"], 1, "fred's no longer counts");
    assert_eq!(approve("fay", id).json()["state"], "approved");
    assert_eq!(refund_once(&d, 1), "ok");
}

#[test]
fn a_vote_lapses_when_its_voter_leaves_the_group_or_loses_their_keys() {
    let d = shop(&rule("r", "quorum = 2\napprovers = ['finance']"));
    assert_eq!(refund_once(&d, 1), ASKED);
    let id = &newest_request(&d);
    let approve = |name: &str| {
        let key = format!("{name}-admin");
        approvals_with(&d, &key, &["approve", id, "--json"]).exits(0).json()["state"].take()
    };
    assert_eq!(approve("fay"), "open");
    // Hers is the first such line.
    d.write("gateway.toml", d.read("gateway.toml").replacen("['finance']", "['sales']", 1));
    assert_eq!(approve("fred"), "open");
    let keys = d.run(&["keys", "list", "--json"]).exits(0).json_lines();
    for key in keys.iter().filter(|key| key["principal"] == "fred" && key["for"] == "approver") {
        d.run(&["keys", "revoke", "fred", key["id"].as_str().unwrap()]).exits(0);
    }
    assert_eq!(approve("flo"), "open");
}

#[test]
fn approvers_are_told_the_reason_of_each_rule_and_check_that_asks() {
    let answer = json!({ "verdict": "ask", "reason": "It has the card 4111." });
    let service = Service::new(move |_| Reply::json(200, answer.clone()));
    let d = shop(&rule("r", "quorum = 2\nreason = 'It is large.'"));
    staff(&d, &format!("[checks.dlp]\nurl = '{}'\napprovers = ['security']", service.url));
    assert_eq!(refund_once(&d, 1), ASKED);
    let reason = "rule r: It is large; rule check:dlp";
    assert_eq!(d.requests()[0]["reason"], format!("{reason}: It has the card 4111."));
    let event = d.events("approval_requested", 1).remove(0);
    assert_eq!(event["reason"], reason);
    assert_eq!(event["waiting_for"], "2 people, and 1 person in security");
}

#[test]
fn a_check_that_asks_has_approvers_of_its_own() {
    let answer = json!({ "verdict": "ask", "reason": "It has the card 4111." });
    let service = Service::new(move |_| Reply::json(200, answer.clone()));
    let d = shop("");
    let check = |group: &str| {
        staff(&d, &format!("[checks.dlp]\nurl = '{}'\napprovers = ['{group}']", service.url));
    };
    check("finanse");
    assert_contains(&d.run(&["check"]).stdout, "among the approvers of `check:dlp`");
    assert_eq!(refund_once(&d, 1), ASKED);
    assert_eq!(d.requests()[0]["reason"], "rule check:dlp: It has the card 4111.");
    assert_eq!(d.events("approval_requested", 1)[0]["reason"], "rule check:dlp");
    check("security");
    let id = &newest_request(&d);
    approvals_with(&d, "fay-admin", &["approve", id]).exits(1);
    approvals_with(&d, "sec-admin", &["approve", id, "--for", "1h"]).exits(0);
    assert_eq!([1, 2].map(|amount| refund_once(&d, amount)), ["ok", ASKED]);
}

#[test]
fn a_ruling_without_votes_as_an_earlier_release_makes_it_answers_no_quorum() {
    let d = shop(&rule("r", "quorum = 2"));
    assert_eq!(refund_once(&d, 1), ASKED);
    let db = rusqlite::Connection::open(d.path(".toolgate/governance.db")).unwrap();
    db.execute("UPDATE approvals SET ruling = 'once', decided_by = 'operator'", []).unwrap();
    assert_eq!(refund_once(&d, 1), ASKED);
}

#[test]
fn the_command_line_takes_what_the_admin_api_takes() {
    let d = shop(&rule("r", "approvers = ['Finance Team', 'finance']"));
    let provider = Provider::new();
    let admin = "[admin]\naudience = 'console'\nroles = { 'Finance Team' = 'approver' }";
    let kim = "[principals.kim]\nrole = 'approver'";
    staff(&d, &format!("{}{admin}\n{kim}", provider.settings()));
    let token =
        |audience: &str| provider.token(json!({ "aud": audience, "groups": ["Finance Team"] }));
    assert_eq!(refund_once(&d, 1), ASKED);
    let id = &newest_request(&d);
    d.run(&["keys", "revoke", "flo"]).exits(0);
    let without_groups = provider.token(json!({ "aud": "console", "sub": "kim" }));
    for (credential, words) in [
        (token("gateway"), "for another audience"),
        (without_groups, "did not list your groups in the claim `groups`"),
        ("fay-key".into(), "TOOLGATE_OPERATOR_KEY cannot be used"),
        ("flo-admin".into(), "TOOLGATE_OPERATOR_KEY cannot be used"),
        ("vic-admin".into(), "needs the role approver"),
    ] {
        let refusal = approvals_with(&d, &credential, &["approve", id]).exits(1).stderr;
        assert_contains(&refusal, words);
        assert!(!refusal.contains(&credential));
    }
    approvals_with(&d, "fay-admin", &["approve", id, "--by", "fred"]).exits(2);
    let approved = approvals_with(&d, &token("console"), &["approve", id, "--json"]).json();
    assert_eq!(approved["decided_by"], "operator:cleo");
    assert_eq!(approved["authenticated"], true);
    assert_eq!(refund_once(&d, 1), "ok");
}

#[test]
fn approvers_who_race_on_two_gateways_are_each_counted_once() {
    let postgres = Postgres::new();
    let shared = postgres.as_ref().map(|postgres| Deployment::sharing(&postgres.url(), None));
    for d in [Deployment::new()].into_iter().chain(shared) {
        staff(&d, "");
        d.offering("shop", TRUSTED, &["refund"]);
        d.policy(&rule("r", "approvers = ['finance']\nquorum = 2"));
        let gateways = [d.serve(), d.serve()];
        let race = |id: &str, names: [&str; 4]| {
            let addresses = gateways.each_ref().map(|gateway| gateway.admin_address());
            let route = &format!("POST /api/approvals/{id}/approve");
            let mut statuses = std::thread::scope(|scope| {
                let votes = names.into_iter().zip(addresses.into_iter().cycle());
                let votes = Vec::from_iter(votes.map(|(name, address)| {
                    scope.spawn(move || {
                        let key = format!("Bearer {name}-admin");
                        HttpResponse::fetch(address, route, &[("authorization", &key)], "").status
                    })
                }));
                Vec::from_iter(votes.into_iter().map(|vote| vote.join().unwrap()))
            });
            statuses.sort_unstable();
            statuses
        };
        assert_eq!(refund(&gateways[0], "helpdesk", 1), ASKED);
        assert_eq!(race(&newest_request(&d), ["fay"; 4]), [200, 409, 409, 409]);
        assert_eq!(refund(&gateways[1], "helpdesk", 1), ASKED);

        assert_eq!(refund(&gateways[1], "helpdesk", 2), ASKED);
        let names = ["fay", "fred", "flo", "fay"];
        assert_eq!(race(&newest_request(&d), names), [200, 200, 409, 409]);
        let outcomes = gateways.each_ref().map(|gateway| refund(gateway, "helpdesk", 2));
        assert_eq!(outcomes, ["ok", ASKED]);
    }
}
