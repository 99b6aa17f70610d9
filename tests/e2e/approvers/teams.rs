//! Viewers and approvers who are limited to their own teams.

use super::*;

const TEAMS: &str = "admin.teams = ['s*', '!staff']\nadmin.all_teams = ['audit']";

fn get(gateway: &Gateway, name: &str, path: &str) -> HttpResponse {
    gateway.admin(&format!("{name}-admin"), &format!("GET /api/{path}"), "")
}

#[test]
fn one_teams_lead_neither_sees_nor_rules_on_another_teams_refund() {
    let huge = rule("huge", "when = 'args.amount > 9999'\napprovers = ['finance']");
    let d = shop(&(rule("large", "when = 'args.amount > 500'") + &huge));
    staff(&d, TEAMS);
    let gateway = d.serve();
    assert_eq!(refund(&gateway, "helpdesk", 9000), ASKED);
    let large = &newest_request(&d);
    assert_eq!(refund(&gateway, "helpdesk", 90_000), ASKED);
    let huge = &newest_request(&d);

    for (name, count) in [("sue", 2), ("sal", 0), ("fay", 1), ("vic", 2), ("root", 2)] {
        let listed = get(&gateway, name, "approvals").json();
        assert_eq!(listed["approvals"].as_array().unwrap().len(), count, "{name}");
        assert_eq!(get(&gateway, name, "status").json()["approvals"], count, "{name}");
    }
    for (name, verb) in [("sal", "approve"), ("sal", "reject"), ("fay", "approve")] {
        assert_eq!(rule_as(&gateway, name, verb, large, "").status, 404, "{name}");
    }
    approvals_with(&d, "sal-admin", &["approve", large]).exits(1);
    assert_eq!(approvals_with(&d, "sal-admin", &["list", "--json"]).exits(0).stdout, "");
    assert_eq!(refund(&gateway, "helpdesk", 9000), ASKED);

    assert_eq!(rule_as(&gateway, "sue", "approve", large, "").status, 200);
    assert_eq!(rule_as(&gateway, "fay", "approve", huge, "").status, 200);
    assert_eq!([9000, 90_000].map(|amount| refund(&gateway, "helpdesk", amount)), ["ok"; 2]);
}

#[test]
fn no_route_shows_a_lead_the_calls_of_another_team() {
    let d = shop("");
    staff(&d, TEAMS);
    let gateway = d.serve();
    let call = |key: &str, arguments: Value| {
        outcome(&gateway.modern().with_key(key).in_run("job").call("shop__refund", arguments))
    };
    assert_eq!(call("seller-key", json!({})), "ok");
    assert_eq!(call("helpdesk-key", json!({ "exit": 1 })), "outcome_uncertain");
    let doubt = d.ledger_of(2)[1]["id"].as_str().unwrap().to_owned();

    assert_eq!(get(&gateway, "sal", "me").json()["teams"], json!(["sales"]));
    for (name, callers) in [
        ("sal", vec!["seller"]),
        ("sue", vec!["helpdesk"]),
        ("fay", vec![]),
        ("vic", vec!["helpdesk", "seller"]),
    ] {
        let page = get(&gateway, name, "calls?run=job").json();
        assert_eq!(each(page["calls"].as_array().unwrap(), "principal"), callers, "{name}");
        let overview = get(&gateway, name, "overview").json();
        assert_eq!(overview["tools"][0]["calls"].as_u64().unwrap_or(0), callers.len() as u64);

        let sees_helpdesk = callers.contains(&"helpdesk");
        let of_support = get(&gateway, name, "calls?run=job&group=support").json();
        assert_eq!(of_support["calls"].as_array().unwrap().len(), usize::from(sees_helpdesk));
        let status = get(&gateway, name, "status").json();
        assert_eq!(status["uncertain"], u8::from(sees_helpdesk), "{name}");
        let found = get(&gateway, name, &format!("calls/{doubt}")).status;
        assert_eq!(found, if sees_helpdesk { 200 } else { 404 }, "{name}");
        let about = r#"{"tool":"shop__refund","principal":"helpdesk","groups":["sales"]}"#;
        let explained = gateway.admin(&format!("{name}-admin"), "POST /api/explain", about).status;
        assert_eq!(explained, if sees_helpdesk { 200 } else { 403 }, "{name}");
    }

    let resolve = |key: &str| {
        gateway.admin(key, &format!("POST /api/calls/{doubt}/resolve"), r#"{"as":"failed"}"#).status
    };
    assert_eq!([resolve("sal-admin"), resolve("sue-admin")], [404, 200]);
    let scrape = |key: &str| {
        let headers = [("authorization", key), ("x-forwarded-for", "192.0.2.1")];
        HttpResponse::fetch(gateway.admin_address(), "GET /metrics", &headers, "").status
    };
    assert_eq!([scrape("Bearer sal-admin"), scrape("Bearer vic-admin")], [403, 200]);
    d.run(&["suspend", "principal", "helpdesk"]).exits(0);
    let sees_it = |name| get(&gateway, name, "suspensions").text().contains("helpdesk");
    assert_eq!([sees_it("sal"), sees_it("sue")], [false, true]);
}
