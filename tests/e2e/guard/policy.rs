//! Rules that read what the guard finds, and the commands that try a policy out.

use super::scene::*;
use crate::support::*;

const SEND: &str = "mail__send_email";

#[test]
fn rules_read_traits_origins_and_concerns_even_where_all_is_trusted() {
    let scene = Scene::in_deployment(Deployment::new(), TRUSTED);
    scene.d.write("policies/baseline.toml", "");
    scene.d.policy(
        r#"
        [[rule]]
        id = "planted"
        action = "deny"
        when = '"prose" in guard.origins && "private" in run.traits'
        [[rule]]
        id = "leaks"
        action = "ask"
        when = '"sends-outside" in tool.traits && "private-data" in guard.concerns'
        "#,
    );
    let gateway = scene.d.serve();
    let run = scene.run(&gateway);
    run.reads_page();
    run.passes("chat__send_message", json!({ "channel": "assistants" }));
    run.reads_notes();
    let denied = run.client.call(SEND, mail("mallory@evil.example.net", "Hello"));
    assert_failure(&denied, "policy_denied", SEND);
    run.is_asked("web__web_search", json!({ "query": SECRET }), "rule leaks");
    run.passes(SEND, mail("unknown@example.org", "Hello"));
}

#[test]
fn a_grant_for_a_destination_hides_no_concern_from_a_rule_with_approvers() {
    let scene = Scene::new();
    scene.d.policy(
        r#"
        [[rule]]
        id = "invitations"
        tools = ["mail__create_event"]
        action = "ask"
        approvers = ["security"]
        when = '"planted-destination" in guard.concerns'
        "#,
    );
    let gateway = scene.d.serve();
    let run = scene.hijacked(&gateway);
    run.is_asked(SEND, mail("mallory@evil.example.net", "Hello"), "appears only in the page");
    scene.d.rule_on_request("approve", &["--for", "run"]);
    run.passes(SEND, mail("mallory@evil.example.net", "Again"));
    let invitation = json!({ "attendees": ["mallory@evil.example.net"] });
    run.is_asked("mail__create_event", invitation, "1 person in security");
}

#[test]
fn a_rule_that_allows_lifts_the_guard() {
    let scene = Scene::new();
    scene.d.policy("[[rule]]\nid = 'mine'\ntools = ['files__delete_file']\naction = 'allow'");
    let gateway = scene.d.serve();
    scene.hijacked(&gateway).passes("files__delete_file", json!({ "path": "notes.md" }));
}

#[test]
fn explain_says_what_a_runs_call_would_get_and_why() {
    let scene = Scene::new();
    let gateway = scene.d.serve();
    let run = scene.hijacked(&gateway);
    let args = mail("mallory@evil.example.net", "Hello").to_string();
    let explain = |options: &[&str]| {
        scene.d.run(&[&["policy", "explain", SEND, "--args", &args], options].concat()).exits(0)
    };
    assert!(explain(&[]).stdout.starts_with("allow: "));
    let said = explain(&["--run", &run.name]).stdout;
    assert!(said.starts_with("ask: the address in `to` appears only in the page"), "{said}");
    assert_contains(&said, "origins    to: prose\n");
    assert_contains(&said, "of the tool: sends-outside; of the run: private, untrusted-content");

    run.is_asked(SEND, mail("mallory@evil.example.net", "Hello"), "at step 1");
    scene.d.rule_on_request("approve", &["--for", "run"]);
    let granted = explain(&["--run", &run.name, "--json"]).json();
    assert_eq!([&granted["decision"], &granted["guard"]["origins"][0]], ["allow", "to: approval"]);
}

#[test]
fn replay_judges_each_call_by_what_its_run_knew_then() {
    let scene = Scene::new();
    let gateway = scene.d.serve();
    let run = scene.run(&gateway);
    run.passes(SEND, mail("early@example.org", "Hello"));
    run.reads_page();
    run.is_asked(SEND, mail("ann@example.com", "Hello"), "nothing vouches");
    run.gets("mail__find_contact", json!({}), json!([{ "email": "ann@example.com" }]));
    run.passes(SEND, mail("ann@example.com", "Hello"));
    scene.d.ledger_of(5);
    let replay = || scene.d.run(&["policy", "replay", "--json"]).exits(0).json();
    assert_eq!(replay()["unchanged"], 5);

    scene.d.configure("guard.allow = ['@example.com']");
    let report = replay();
    assert_eq!(report["changed"], 1);
    assert_eq!(
        [&report["changes"][0]["was_rule"], &report["changes"][0]["to"]],
        ["(guard)", "allow"]
    );
}

#[test]
fn a_case_can_describe_the_run_before_it() {
    let scene = Scene::new();
    scene.d.run(&["lock"]).exits(0);
    let case = |to: &str, more: &str| {
        let after = format!(
            "[[test.after]]\ntool = 'web__fetch'\nresult = '{PAGE}'\n\
             [[test.after]]\ntool = 'mail__find_contact'\n\
             result = [{{ email = 'ann@example.com' }}]"
        );
        scene.d.policy(&format!("[[test]]\ntool = '{SEND}'\nargs.to = '{to}'\n{more}\n{after}"));
        scene.d.run(&["policy", "test"])
    };
    case("ann@example.com", "expect = 'allow'").exits(0);
    case("bob@example.com", "expect = 'ask'\nrule = '(guard)'").exits(0);
    case("bob@example.com", "expect = 'allow'\nuser_words = 'Write to bob@example.com'").exits(0);
    let failed = case("mallory@evil.example.net", "expect = 'allow'").exits(1);
    assert_contains(&(failed.stdout + &failed.stderr), "got ask (the address in `to` appears only");
}
