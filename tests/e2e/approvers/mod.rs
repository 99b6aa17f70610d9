//! Who may approve, how many, and how widely.

mod closing;
mod grants;
mod quorum;
mod teams;

use aws_lc_rs::digest::{SHA256, digest};

use crate::support::*;

const ASKED: &str = "approval_required";
/// Each operator's name, role and groups. Their keys are `NAME-admin` and `NAME-spare`, and
/// `NAME-key` for tools.
const OPERATORS: [(&str, &str, &str); 8] = [
    ("fay", "approver", "'finance'"),
    ("fred", "approver", "'finance'"),
    ("flo", "approver", "'finance'"),
    ("sec", "approver", "'security'"),
    ("sue", "approver", "'staff', 'support'"),
    ("sal", "approver", "'staff', 'sales'"),
    ("vic", "viewer", "'finance', 'audit'"),
    ("root", "admin", ""),
];
const CALLERS: &str = "
    [principals.helpdesk]
    key = 'helpdesk-key'
    groups = ['staff', 'support']
    [principals.seller]
    key = 'seller-key'
    groups = ['staff', 'sales']
";

/// Writes `gateway.toml` with two callers and the operators. `settings` go before any table.
pub fn staff(d: &Deployment, settings: &str) {
    let hash = |key: String| {
        let hash = digest(&SHA256, key.as_bytes());
        String::from_iter(hash.as_ref().iter().map(|byte| format!("{byte:02x}")))
    };
    let operators = OPERATORS.map(|(name, role, groups)| {
        let keys = ["admin", "spare"].map(|kind| hash(format!("{name}-{kind}")));
        format!(
            "[principals.{name}]\nkey = '{name}-key'\nrole = '{role}'\ngroups = [{groups}]\n\
             admin_key_sha256 = {keys:?}\n"
        )
    });
    d.configure(&format!("{settings}\n{CALLERS}{}", operators.concat()));
}

/// A deployment with the [`staff`], and the trusted tools `shop__refund` and `shop__deploy`.
fn shop(policy: &str) -> Deployment {
    let d = Deployment::new();
    staff(&d, "");
    d.offering("shop", TRUSTED, &["refund", "deploy"]);
    d.policy(policy);
    d
}

/// A rule that asks about every call, with further `keys`.
fn rule(id: &str, keys: &str) -> String {
    format!("[[rule]]\nid = '{id}'\naction = 'ask'\n{keys}\n")
}

/// The outcome of a refund through the gateway.
fn refund(gateway: &Gateway, caller: &str, amount: u32) -> String {
    let client = gateway.modern().with_key(&format!("{caller}-key"));
    outcome(&client.call("shop__refund", json!({ "amount": amount })))
}

/// The outcome of a refund by `helpdesk` in a process of its own, which reads the policy afresh.
fn refund_once(d: &Deployment, amount: u32) -> String {
    let arguments = json!({ "amount": amount }).to_string();
    let words = ["call", "shop__refund", "--json", "--principal", "helpdesk", "--args", &arguments];
    outcome(&d.run(&words).json())
}

fn newest_request(d: &Deployment) -> String {
    let request = eventually("approval is requested", || d.requests().pop());
    request["id"].as_str().unwrap().to_owned()
}

/// `verb` is `approve`, `reject` or `revoke`.
fn rule_as(gateway: &Gateway, name: &str, verb: &str, id: &str, body: &str) -> HttpResponse {
    gateway.admin(&format!("{name}-admin"), &format!("POST /api/approvals/{id}/{verb}"), body)
}

/// Runs `toolgate approvals` with an operator's own `credential`.
fn approvals_with(d: &Deployment, credential: &str, words: &[&str]) -> Output {
    let mut command = d.command(&[&["approvals"], words].concat());
    let output = command.env("TOOLGATE_OPERATOR_KEY", credential).output().unwrap();
    Output {
        code: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

#[test]
fn a_rejection_tells_the_model_why_whether_the_call_is_held_or_comes_again() {
    let mut d = shop(&rule("all", ""));
    d.set_env("API_TOKEN", "s3cr3t-value");
    d.offering("shop", &format!("{TRUSTED}\nmcp.env.T = '${{API_TOKEN}}'"), &["refund"]);
    staff(&d, "approvals.wait = '50s'");
    let gateway = d.serve();
    let held = gateway.modern().with_key("helpdesk-key").start_call("shop__refund", json!({}));
    let body = json!({ "reason": "Attach the <b>ticket</b> first." }).to_string();
    assert_eq!(rule_as(&gateway, "fay", "reject", &newest_request(&d), &body).status, 200);
    let refusal = held.response().json();
    assert_failure(&refusal, "approval_rejected", "shop__refund");
    assert_contains(text(&refusal), "Their reason: Attach the <b>ticket</b> first.");
    let event = d.events("rejected", 1).remove(0);
    assert_eq!(event["reason"], "Attach the <b>ticket</b> first.");
    assert_eq!([&event["by"], &event["authenticated"]], [&json!("operator:fay"), &json!(true)]);
    gateway.stop();

    staff(&d, "");
    assert_eq!(outcome(&d.call("shop__refund", json!({}))), ASKED);
    let long = format!("Not s3cr3t-value\u{1b}[2K {}", "é".repeat(5000));
    d.rule_on_request("reject", &["--reason", &long]);
    let refusal = d.call("shop__refund", json!({}));
    assert_contains(text(&refusal), r"Their reason: Not [redacted-by-toolgate]\u{1b}[2K éé");
    assert!(text(&refusal).len() < 2500);

    // `script` gives the command a terminal.
    assert_eq!(outcome(&d.call("shop__refund", json!({}))), ASKED);
    let answer = format!("{} approvals answer", toolgate_binary().display());
    let typed = format!(r"printf 'n\nToo much\n' | script -qec '{answer}' /dev/null");
    std::process::Command::new("sh").args(["-c", &typed]).current_dir(d.root()).output().unwrap();
    assert_contains(text(&d.call("shop__refund", json!({}))), "Their reason: Too much");
}

#[test]
fn check_finds_terms_that_nobody_could_meet() {
    let d = shop("");
    for (keys, status, words) in [
        ("approvers = ['finance']\nquorum = 3", 0, ""),
        ("approvers = ['finance']\nquorum = 4", 1, "a quorum of 4, but only 3 may approve"),
        ("approvers = ['finance', 'secruity']", 1, "did you mean `security`?"),
        ("approvers = ['audit']", 1, "none of the approvers of `r` has the role"),
        ("approvers = ['fin*']", 1, "takes no patterns"),
        ("quorum = 2\napprover = 'user'", 1, r#"cannot be "user" beside"#),
    ] {
        d.policy(&rule("r", keys));
        assert_contains(&d.run(&["check", "--strict"]).exits(status).stdout, words);
    }
    d.policy(&rule("r", "approvers = ['Finance Team']\nquorum = 2"));
    let provider = "[auth]\nissuer = 'https://login.example.com'\naudience = 'gateway'";
    for (roles, is_reported) in [("it = 'admin'", true), ("'Finance Team' = 'approver'", false)] {
        d.configure(&format!("{provider}\n[admin.roles]\n{roles}"));
        assert_eq!(d.run(&["check"]).stdout.contains("`roles` in `[admin]`"), is_reported);
    }
}
