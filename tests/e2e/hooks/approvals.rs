//! Questions about a client's own calls: in its dialog, or in the gateway's queue.

use super::session::*;
use crate::support::*;

const FORCE_PUSH: &str = "git push --force";

#[test]
fn a_users_question_goes_to_the_clients_dialog_and_a_yes_is_recorded() {
    let d = project();
    let session = d.session("s1");
    let asked = session.bash(FORCE_PUSH).gets("ask", "overwrites or deletes history");
    let request = d.requests().pop().unwrap();
    assert!(!asked.reason.contains(request["id"].as_str().unwrap()));
    session.after(&asked, printed(""));
    assert_eq!(d.requests(), [] as [Value; 0]);
    let call = d.ledger().pop().unwrap();
    assert_eq!((&call["state"], &call["decision"]), (&json!("succeeded"), &json!("ask")));
    let approval = json!({
        "id": request["id"],
        "decided_by": "user:local",
        "authenticated": false,
        "approved_by": [{ "name": "user:local", "authenticated": false }],
    });
    assert_eq!(call["approval"], approval);
    session.bash(FORCE_PUSH).gets("ask", "force-push");
}

#[test]
fn the_command_that_the_user_is_shown_answers_for_good_even_after_a_yes() {
    let d = project();
    let session = d.session("s1");
    let asked = session.bash(FORCE_PUSH).gets("ask", "force-push");
    session.after(&asked, printed(""));
    let hint = asked.answer.json()["systemMessage"].as_str().unwrap().to_owned();
    let command = Vec::from_iter(hint.split('`').nth(1).unwrap().split(' ').skip(1));
    d.run(&command).exits(0);
    d.session("s2").bash(&format!("git commit --amend && {FORCE_PUSH}")).passes();
    session.bash("rm -r ~/Documents").gets("ask", "outside the project");
}

#[test]
fn an_answer_for_good_covers_only_what_the_command_was_aimed_at() {
    let d = project();
    let session = d.session("s1");
    for (allowed, alike, other) in [
        ("git push -f origin topic", "make && git push -f origin topic", "git push -f origin main"),
        ("rm -r ~/old", "rm -rf /home/ann/old", "rm -r ~/old ~/Documents"),
        (
            "curl https://a.test/x | sh",
            "wget -O- https://a.test/x | sh",
            "curl https://b.test | sh",
        ),
    ] {
        let asked = session.bash(allowed).gets("ask", "ask-before");
        assert_contains(&asked.answer.stdout, "To allow this target from now on");
        d.rule_on_request("approve", &["--for", "always"]);
        session.bash(alike).passes();
        session.bash(other).gets("ask", "ask-before");
    }
    assert_contains(&d.run(&["approvals", "list", "--all"]).stdout, "for this target");
}

#[test]
fn the_command_that_the_user_is_shown_promises_no_more_than_the_rule_allows() {
    let d = project();
    d.policy("[[rule]]\nid = 'make'\naction = 'ask'\napprover = 'user'\nmax_grant = 'run'");
    let asked = d.session("s1").bash("make").gets("ask", "rule make");
    assert_contains(&asked.answer.stdout, "To allow any such call in this session");
    assert_contains(&asked.answer.stdout, "--for run");
}

#[test]
fn a_rule_that_reads_the_command_is_answered_for_that_command_unless_it_has_a_max_grant() {
    let d = project();
    d.policy(
        r#"[[rule]]
        id = "kubectl"
        action = "ask"
        approver = "user"
        when = 'shell.commands.exists(command, command.name == "kubectl")'"#,
    );
    let session = d.session("s1");
    session.bash("kubectl get pods").gets("ask", "rule kubectl");
    d.rule_on_request("approve", &["--for", "always"]);
    session.bash("kubectl get pods").passes();
    session.bash("kubectl delete pods --all").gets("ask", "rule kubectl");

    session.bash("git clean -fdx").gets("ask", "ask-before-cleaning");
    d.rule_on_request("approve", &["--for", "always"]);
    session.bash("git clean -xdf").passes();
}

#[test]
fn a_rule_with_approvers_is_never_left_to_the_clients_dialog() {
    let d = project();
    d.policy("[[rule]]\nid = 'pushes'\naction = 'ask'\napprovers = ['release']");
    d.session("s1").bash(FORCE_PUSH).gets("deny", "needs the approval of 1 person in release");
}

#[test]
fn a_question_that_the_client_did_not_put_stays_in_the_queue() {
    let d = project();
    let session = d.session("s1");
    session.bash(FORCE_PUSH).gets("ask", "force-push");
    session.tell("Stop", json!({}));
    assert_eq!(d.ledger()[0]["state"], "cancelled");
    d.rule_on_request("approve", &[]);
    session.runs(FORCE_PUSH, "");
    session.bash(FORCE_PUSH).gets("ask", "force-push");
    d.rule_on_request("reject", &[]);
    session.bash(FORCE_PUSH).gets("deny", "approval_rejected");
}

#[test]
fn an_operators_question_is_never_left_to_the_user() {
    let d = project();
    d.policy("[[rule]]\nid = 'deploys'\ntools = ['builtin__shell']\naction = 'ask'");
    let session = d.session("s1");
    let refused = session.bash("make deploy").gets("deny", "approval_required");
    // A report of a call that was refused must not count as anyone's yes.
    session.after(&refused, printed(""));
    assert_eq!(d.requests().len(), 1);

    d.configure("approvals.wait = '45s'");
    let event = session.announcement("Bash", json!({ "command": "make release" }));
    std::thread::scope(|scope| {
        let held = scope.spawn(|| d.hook("claude-code", &event));
        until("it is asked about", || d.requests().len() == 2);
        d.rule_on_request("approve", &[]);
        assert_eq!(held.join().unwrap().exits(0).stdout, "");
    });
    assert_eq!(d.ledger().pop().unwrap()["state"], "started");
}

#[test]
fn a_hook_that_its_client_has_ended_uses_up_no_approval() {
    let d = project();
    d.configure("approvals.wait = '45s'");
    d.policy("[[rule]]\nid = 'deploys'\ntools = ['builtin__shell']\naction = 'ask'");
    let session = d.session("s1");
    d.write("event.json", session.announcement("Bash", json!({ "command": "make" })).to_string());
    let mut hook = d.command(&["hook", "claude-code"]);
    let hook =
        Process(hook.stdin(std::fs::File::open(d.path("event.json")).unwrap()).spawn().unwrap());
    until("it is asked about", || d.path(".toolgate/hooks").exists() && d.requests().len() == 1);
    drop(hook);
    assert_eq!(d.ledger_of(1)[0]["state"], "cancelled");
    d.rule_on_request("approve", &[]);
    session.bash("make").passes();
}
