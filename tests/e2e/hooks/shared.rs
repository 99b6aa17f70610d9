//! Hooks over HTTP, at a gateway that a team shares.

use super::session::*;
use crate::support::*;

fn post(gateway: &Gateway, key: &str, event: &Value) -> HttpResponse {
    let authorization = format!("Bearer {key}");
    let headers = [("Content-Type", "application/json"), ("Authorization", &*authorization)];
    gateway.http("POST /hooks/claude-code", &headers, &event.to_string())
}

fn before(gateway: &Gateway, key: &str, event: Value) -> ToolUse {
    let response = post(gateway, key, &event);
    assert_eq!(response.status, 200);
    ToolUse::of(Output { code: 0, stdout: response.text(), stderr: String::new() }, event)
}

#[test]
fn an_event_is_judged_under_its_callers_credential() {
    let d = project();
    d.configure(ANN_AND_BOB);
    d.policy(
        "[[rule]]\nid = 'r'\nprincipals = ['bob']\ntools = ['builtin__shell']\naction = 'deny'",
    );
    let gateway = d.serve();
    let session = d.session("s1");
    let bash = |command: &str| session.announcement("Bash", json!({ "command": command }));
    assert_eq!(post(&gateway, "wrong-key", &bash("ls")).status, 401);
    before(&gateway, "bob-key", bash("ls")).gets("deny", "rule r");
    before(&gateway, "ann-key", bash("cat ~/.aws/credentials")).gets("deny", "credential");
    before(&gateway, "ann-key", bash("rm .claude/settings.json")).gets("deny", "keep-controls");
    before(&gateway, "ann-key", bash("git push -f")).gets("ask", "force-push");
    let list = before(&gateway, "ann-key", bash("ls")).passes();

    // Nobody ends another's call, even in a session of the same name.
    post(&gateway, "bob-key", &session.event("Stop", json!({}))).text();
    assert_eq!(d.ledger().pop().unwrap()["state"], "started");
    assert_eq!(post(&gateway, "ann-key", &list.report(printed("a"))).text(), "");
    let call = d.ledger().pop().unwrap();
    assert_eq!((&call["state"], &call["principal"]), (&json!("succeeded"), &json!("ann")));
    before(&gateway, "ann-key", json!({ "hook_event_name": "PreToolUse" })).gets("deny", "check");
}

#[test]
fn a_remote_clients_paths_are_not_looked_up_on_the_gateways_machine() {
    let d = project();
    d.write(".env", "A=1");
    std::os::unix::fs::symlink(d.path(".env"), d.path("notes.md")).unwrap();
    let gateway = d.serve();
    let read = d.session("s1").announcement("Read", json!({ "file_path": d.path("notes.md") }));
    before(&gateway, "", read).passes();
}

#[test]
fn the_command_asks_a_shared_gateway_and_fails_closed_without_it() {
    let d = project();
    d.configure(ANN_AND_BOB);
    let gateway = d.serve();
    let url = gateway.url();
    let session = d.session("s1");
    let hook = |key: &str, command: &str| {
        let event = session.announcement("Bash", json!({ "command": command }));
        let mut hook = d.command(&["hook", "claude-code", "--url", &url, "-c", "nowhere.toml"]);
        hook.env("TOOLGATE_KEY", key);
        ToolUse::of(with_input(hook, event.to_string().as_bytes()), event)
    };
    hook("ann-key", "ls").passes();
    hook("ann-key", "cat .env").gets("deny", "credential");
    hook("wrong-key", "ls").gets("deny", "TOOLGATE_KEY");
    assert_eq!(each(&d.ledger(), "principal"), ["ann"; 2]);
    assert_eq!(d.ledger()[0]["client_call"]["home"], "/home/ann");
    gateway.stop();
    assert_eq!(hook("ann-key", "ls").gets("deny", "cannot be asked").answer.code, 2);
}

#[test]
fn the_events_of_one_call_may_reach_different_replicas() {
    let Some(postgres) = Postgres::new() else { return };
    let d = Deployment::sharing(&postgres.url(), None);
    d.upstream("a", TRUSTED);
    let [first, second] = [d.serve(), d.serve()];
    let session = d.session("s1");
    let bash = |command: &str| session.announcement("Bash", json!({ "command": command }));
    let build = before(&first, "", bash("make")).passes();
    before(&first, "", bash("make deploy")).passes();
    let announced = before(&first, "", session.announcement("mcp__a__write", json!({}))).passes();
    first.stop();

    let mut meta = modern_meta();
    meta["claudecode/toolUseId"] = announced.event["tool_use_id"].clone();
    second.modern().request("tools/call", json!({ "name": "a__write", "_meta": meta }));
    for event in
        [announced.report(json!([])), build.report(printed("")), session.event("Stop", json!({}))]
    {
        assert_eq!(post(&second, "", &event).text(), "");
    }
    let calls = d.ledger();
    assert_eq!(each(&calls, "state"), ["succeeded", "cancelled", "succeeded"]);
    assert_eq!(each(&calls, "run"), ["s1"; 3]);
    assert_eq!(postgres.sql("SELECT count(*) FROM toolgate.announcements").trim(), "0");
}
