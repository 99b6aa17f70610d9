//! How a client's own calls are recorded.

use super::session::*;
use crate::support::*;

#[test]
fn a_call_is_started_before_it_runs_and_settled_by_the_event_after() {
    let d = project();
    let upstream = d.upstream("a", TRUSTED);
    let session = d.session("s1");
    let list = session.bash("ls -l").passes();
    let read = session.before("Read", json!({ "file_path": d.path("notes.md") })).passes();
    assert_eq!(each(&d.ledger(), "state"), ["started", "started"]);

    assert_eq!(session.after(&read, file_read("notes")), Value::Null);
    let mut failure = list.event.clone();
    failure["hook_event_name"] = "PostToolUseFailure".into();
    failure["error"] = "Exit code 2".into();
    d.hook("claude-code", &failure).exits(0);
    session.works("WebFetch", json!({ "url": "https://example.com/" }), json!({ "result": "Hi" }));
    session.works("Write", json!({ "file_path": d.path("a.md"), "content": "A" }), json!({}));
    session.works("TodoWrite", json!({ "todos": [] }), json!({}));

    let calls = d.ledger();
    let tools = ["shell", "read", "fetch", "write", "TodoWrite"].map(|it| format!("builtin__{it}"));
    assert_eq!(each(&calls, "tool"), tools);
    assert_eq!(
        each(&calls, "state"),
        ["failed", "succeeded", "succeeded", "succeeded", "succeeded"]
    );
    assert_eq!(each(&calls, "step"), [1, 2, 3, 4, 5]);
    assert_eq!(each(&calls, "run"), ["s1"; 5]);
    assert_eq!(calls[0]["arguments"], json!({ "command": "ls -l" }));
    assert_eq!(calls[0]["code"], "tool_error");
    assert_eq!(calls[1]["arguments"]["path"], json!(d.path("notes.md")));
    assert_eq!(calls[2]["arguments"]["url"], "https://example.com/");
    assert_contains(&d.run(&["trace", "show", "s1"]).exits(0).stdout, "builtin__fetch");
    d.run(&["ledger", "verify"]).exits(0);
    assert!(upstream.starts().is_empty());
}

#[test]
fn a_call_outlasts_the_process_that_started_it() {
    let d = project();
    let session = d.session("s1");
    let build = session.bash("make").passes();
    let [resident] = residents(&d)[..] else { panic!("one resident") };
    signal(resident, Signal::KILL);
    until("it has ended", || !is_running(resident));
    d.run(&["suspend"]).exits(0);
    assert_eq!(each(&d.ledger(), "state"), ["started"]);
    session.after(&build, printed("Done."));
    assert_eq!(each(&d.ledger(), "state"), ["succeeded"]);
}

#[test]
fn a_call_that_the_user_refuses_in_the_client_is_cancelled_and_blocks_nothing() {
    let d = project();
    let session = d.session("s1");
    let elsewhere = d.session("s2").bash("make").passes();
    for (event, members) in [
        ("Stop", json!({})),
        ("UserPromptSubmit", json!({ "prompt": "No, not that." })),
        ("SessionEnd", json!({})),
    ] {
        session.bash("make deploy").passes();
        session.tell(event, members);
    }
    assert_eq!(each(&d.ledger(), "state"), ["started", "cancelled", "cancelled", "cancelled"]);
    session.after(&elsewhere, printed(""));
    assert_eq!(d.ledger()[0]["state"], "succeeded");
}

#[test]
fn a_subagent_works_on_when_the_main_agent_stops_and_a_late_report_corrects_its_entry() {
    let d = project();
    let session = d.session("s1");
    let mut of_subagent = session.announcement("Bash", json!({ "command": "make" }));
    of_subagent["agent_id"] = "a1".into();
    d.hook("claude-code", &of_subagent).exits(0);
    let slow = session.bash("make test").passes();
    session.tell("UserPromptSubmit", json!({ "prompt": "And then the docs." }));
    assert_eq!(each(&d.ledger(), "state"), ["started", "cancelled"]);

    session.after(&slow, printed("ok"));
    session.after(&slow, printed("ok"));
    session.tell("SubagentStop", json!({ "agent_id": "a1" }));
    assert_eq!(each(&d.ledger(), "state"), ["cancelled", "succeeded"]);
}

#[test]
fn a_call_whose_client_has_died_is_ended_after_a_day() {
    let d = project();
    d.session("s1").bash("make deploy").passes();
    let db = d.database();
    let old = "01ARZ3NDEKTSV4RRFFQ69G5FAV";
    db.execute("UPDATE entries SET id = ?1 WHERE kind = 'call'", [old]).unwrap();
    db.execute("UPDATE open_calls SET id = ?1", [old]).unwrap();
    d.session("s2").bash("make").passes();
    until("it is ended", || d.entry(old)["state"] == "uncertain");
    assert_eq!(d.ledger()[1]["state"], "started");
    d.session("s1").bash("make deploy").passes();
}

#[test]
fn each_command_of_a_call_is_judged_and_one_refusal_cancels_the_others() {
    let d = project();
    let cline = |commands: Value| {
        let event = json!({
            "hookName": "tool_call",
            "taskId": "t1",
            "workspaceRoots": [d.root()],
            "tool_call": { "id": "1", "name": "run_commands", "input": { "commands": commands } },
        });
        d.hook("cline", &event).exits(0).stdout
    };
    assert_contains(&cline(json!(["ls", "cat .env", "pwd"])), "no-credential");
    assert_eq!(each(&d.ledger(), "state"), ["cancelled", "refused"]);

    d.policy("[[limit]]\nid = 'pace'\nrate = '2/s'");
    assert!(!cline(json!(["a", "b", "c", "d", "e", "f", "g", "h"])).contains("true"));
}

#[test]
fn the_gateways_own_calls_are_recorded_once_and_in_the_sessions_run() {
    let d = project();
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let session = d.session("s1");
    for (server, tool, path) in [("toolgate", "a__read", "/mcp"), ("a", "read", "/mcp/a")] {
        let announced = session.before(&format!("mcp__{server}__{tool}"), json!({})).passes();
        let mut meta = modern_meta();
        meta["claudecode/toolUseId"] = announced.event["tool_use_id"].clone();
        let params = json!({ "name": tool, "arguments": {}, "_meta": meta });
        assert_eq!(outcome(&gateway.modern().at(path).request("tools/call", params)), "ok");
        session.after(&announced, json!([{ "type": "text", "text": "ok" }]));
    }
    let calls = d.ledger_of(2);
    assert_eq!(each(&calls, "tool"), ["a__read"; 2]);
    assert_eq!(each(&calls, "run"), ["s1"; 2]);
}

#[test]
fn a_client_that_gives_its_server_no_id_is_joined_by_the_tool_and_its_arguments() {
    let d = project();
    d.upstream("a", TRUSTED);
    let mut client = d.stdio();
    client.initialize("2024-11-05");
    let call = json!({ "id": "1", "name": "toolgate__a__read", "input": { "b": 1, "a": 2 } });
    let event = |name: &str, key: &str| {
        json!({
            "hookName": name, "taskId": "t1", "workspaceRoots": [d.root()], key: call,
        })
    };
    d.hook("cline", &event("tool_call", "tool_call")).exits(0);
    client.call("a__read", json!({ "a": 2, "b": 1 }));
    client.call("a__read", json!({ "a": 3 }));
    d.hook("cline", &event("tool_result", "tool_result")).exits(0);
    client.call("a__read", json!({ "a": 2, "b": 1 }));
    let is_joined = Vec::from_iter(d.ledger_of(3).iter().map(|call| call["run"] == "t1"));
    assert_eq!(is_joined, [true, false, false]);
}

#[test]
fn where_a_client_does_not_name_the_server_a_pinned_tool_is_the_gateways() {
    let d = project();
    d.upstream("a", TRUSTED);
    d.run(&["lock"]).exits(0);
    for tool in ["MCP:read", "MCP:elsewhere"] {
        let event = json!({
            "hook_event_name": "preToolUse",
            "conversation_id": "c1",
            "workspace_roots": [d.root()],
            "tool_name": tool,
            "tool_input": {},
        });
        d.hook("cursor", &event).exits(0);
    }
    assert_eq!(each(&d.ledger(), "tool"), ["builtin__mcp__unknown__elsewhere"]);
}

#[test]
fn a_server_that_is_not_behind_the_gateway_is_governed_by_its_name() {
    let d = project();
    let session = d.session("s1");
    session.before("mcp__disk__read_file", json!({ "path": ".env" })).gets("deny", "credential");
    session.works("mcp__disk__read_file", json!({ "path": "a.md" }), json!([]));
    assert_eq!(each(&d.ledger(), "tool"), ["builtin__mcp__disk__read_file"; 2]);
}

#[test]
fn the_ledger_keeps_of_a_call_what_capture_says() {
    let d = project();
    d.configure("capture = 'none'");
    let session = d.session("s1");
    session.runs("echo private-words", "private-words");
    assert_eq!(each(&d.ledger(), "state"), ["succeeded"]);
    assert!(!json!(d.ledger()).to_string().contains("private-words"));
}
