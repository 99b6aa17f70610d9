//! How far an approval reaches when a rule asks because of a call's arguments.

use super::*;

const LARGE: &str = "when = 'args.amount > 500'";

#[test]
fn a_long_approval_of_one_refund_lets_no_other_pass_unless_the_rule_says_so() {
    let d = shop(&rule("large", LARGE));
    assert_eq!(refund_once(&d, 9000), ASKED);
    let said = d.run(&["approvals", "approve", &newest_request(&d), "--for", "30d"]).exits(0);
    assert_contains(&said.stdout, "for these arguments, until");
    assert_eq!([9000, 9000, 1_000_000].map(|n| refund_once(&d, n)), ["ok", "ok", ASKED]);

    d.policy(&rule("large", &format!("{LARGE}\nmax_grant = 'always'")));
    assert_eq!(refund_once(&d, 700), ASKED, "the earlier approval is not widened");
    let said = d.run(&["approvals", "approve", &newest_request(&d), "--for", "1h"]).exits(0);
    assert_contains(&said.stdout, "for any arguments, until");
    assert_eq!(refund_once(&d, 800), "ok");
}

#[test]
fn a_grant_of_an_earlier_version_is_read_by_the_new_default() {
    let d = shop(&rule("large", LARGE));
    assert_eq!(refund_once(&d, 9000), ASKED);
    d.rule_on_request("approve", &["--for", "30d"]);
    let db = rusqlite::Connection::open(d.path(".toolgate/governance.db")).unwrap();
    db.execute("UPDATE approvals SET detail = NULL", []).unwrap();
    assert_contains(&d.run(&["approvals", "list", "--all"]).stdout, "for these arguments");
    assert_eq!([9000, 1_000_000].map(|amount| refund_once(&d, amount)), ["ok", ASKED]);
}

#[test]
fn a_condition_that_reads_no_arguments_is_answered_for_any() {
    let d = shop(&rule("staff", r#"when = '"staff" in principal.groups && run.id != ""'"#));
    assert_eq!(refund_once(&d, 1), ASKED);
    d.rule_on_request("approve", &["--for", "1h"]);
    assert_eq!(refund_once(&d, 2), "ok");
}

#[test]
fn the_users_always_is_for_the_arguments_that_they_were_shown() {
    let d = shop(&rule("large", &format!("{LARGE}\napprover = 'user'")));
    let gateway = d.serve();
    let client = gateway.modern().with_key("helpdesk-key").eliciting();
    let arguments = json!({ "amount": 600 });
    let question = client.call("shop__refund", arguments.clone())["result"].take();
    assert_contains(&question.to_string(), "which cover only these arguments");
    let answer = json!({ "action": "accept", "content": { "approve": "always" } });
    let params = json!({
        "name": "shop__refund",
        "arguments": arguments,
        "requestState": question["requestState"],
        "inputResponses": { "toolgate-approval": answer },
    });
    assert_eq!(outcome(&client.send("tools/call", params, &[]).response().json()), "ok");
    assert_eq!([600, 601].map(|amount| refund(&gateway, "helpdesk", amount)), ["ok", ASKED]);
}
