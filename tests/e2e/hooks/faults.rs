//! A hook that cannot judge stops the call, and one that can is not put off by what is beside it.

use super::session::*;
use crate::support::*;

#[track_caller]
fn assert_fails_closed(session: &Session<'_>, cause: &str) {
    assert_eq!(session.bash("ls").gets("deny", cause).answer.code, 2);
}

#[test]
fn a_change_of_policy_holds_from_the_next_event_on() {
    let d = project();
    let session = d.session("s1");
    for action in ["allow", "deny", "allow", "deny"] {
        d.policy(&format!("[[rule]]\nid = 'r'\naction = '{action}'"));
        assert_eq!(session.bash("ls").decision, if action == "deny" { "deny" } else { "none" });
    }
    until("only the last resident is left", || residents(&d).len() == 1);
}

#[test]
fn a_policy_that_is_broken_or_lost_stops_calls_but_not_the_prompt() {
    let d = project();
    let session = d.session("s1");
    session.bash("ls").passes();
    d.policy("[[rule]]\nid = 'r'\naction = 'dney'");
    assert_fails_closed(&session, "policy.toml");
    let prompt =
        d.hook("claude-code", &session.event("UserPromptSubmit", json!({ "prompt": "Hi" })));
    assert!(!prompt.exits(0).stdout.contains("block"));

    std::fs::remove_dir_all(d.path("policies")).unwrap();
    assert_fails_closed(&session, "the folder is gone");
    std::fs::remove_file(d.path("gateway.toml")).unwrap();
    assert_fails_closed(&session, "toolgate disconnect claude-code");
}

#[test]
fn a_broken_namespace_or_lock_costs_the_agent_nothing() {
    let d = project();
    d.namespace("a", "[mcp]\ncommand = 'not a list'");
    d.write("gateway.lock", "<<<<<<< HEAD");
    let session = d.session("s1");
    session.runs("ls", "");
    session.bash("cat .env").gets("deny", "credential");
}

#[test]
fn a_lost_ledger_stops_calls_until_its_loss_is_accepted() {
    let d = project();
    let session = d.session("s1");
    session.runs("ls", "");
    std::fs::remove_file(d.path(".toolgate/ledger.db")).unwrap();
    session.bash("ls").gets("deny", "ledger");
    assert_fails_closed(&session, "toolgate accept ledger");
    d.run(&["accept", "ledger"]).exits(0);
    session.runs("ls", "");
}

#[test]
fn input_that_is_no_event_stops_the_call() {
    let d = project();
    for (input, cause) in [
        (b"".to_vec(), "JSON"),
        (b"{\"hook_event_name\": \"PreToolUse\"}".to_vec(), "could not check"),
        (vec![b'{', 0xff, b'}'], "UTF-8"),
        (vec![b' '; (64 << 20) + 1], "64 MiB"),
    ] {
        let answer = with_input(d.command(&["hook", "claude-code"]), &input).exits(2);
        ToolUse::of(answer, Value::Null).gets("deny", cause);
    }
}

#[test]
fn hooks_that_come_at_once_share_one_resident_which_ends_with_the_session() {
    let d = project();
    let session = d.session("s1");
    let read = |n| session.announcement("Read", json!({ "file_path": format!("/srv/{n}") }));
    std::thread::scope(|scope| {
        for event in (0..8).map(read) {
            let d = &d;
            scope.spawn(move || assert_eq!(d.hook("claude-code", &event).exits(0).stdout, ""));
        }
    });
    assert_eq!(each(&d.ledger(), "state"), ["started"; 8]);
    until("one resident is left", || residents(&d).len() == 1);
    session.tell("SessionEnd", json!({}));
    until("it has ended", || residents(&d).is_empty());
}

#[test]
fn a_hook_does_the_work_itself_where_no_socket_can_be_made() {
    let d = project();
    d.run(&["suspend"]).exits(0);
    d.write(".toolgate/hooks", "");
    let session = d.session("s1");
    session.runs("ls", "");
    session.bash("cat .env").gets("deny", "credential");
    assert_eq!(each(&d.ledger(), "state"), ["succeeded", "refused"]);
}

#[test]
fn a_deployment_may_have_a_long_path() {
    let d = project();
    let state = "a-long-name/".repeat(12);
    d.configure(&format!("state = '{state}'"));
    d.session("s1").runs("ls", "");
    assert_eq!(std::fs::read_dir(d.path(&state).join("hooks")).unwrap().count(), 1);
}
