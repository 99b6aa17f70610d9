//! Undo of what a client's own tools do, as Claude Code's hooks report them.

use super::*;
use crate::hooks::session::{Session, ToolUse, printed, with_input};

fn announce_write(d: &Deployment, session: &Session, name: &str, content: &str) -> ToolUse {
    let path = d.path("work").join(name);
    session.before("Write", json!({ "file_path": path, "content": content })).passes()
}

fn client_writes(d: &Deployment, session: &Session, name: &str, content: &str) {
    let tool_use = announce_write(d, session, name, content);
    d.write(&format!("work/{name}"), content);
    session.after(&tool_use, json!({}));
}

fn client_runs(d: &Deployment, session: &Session, command: &str) {
    let command = format!("cd work && {command}");
    let tool_use = session.bash(&command).passes();
    let mut shell = std::process::Command::new("sh");
    assert!(shell.args(["-c", &command]).current_dir(d.root()).status().unwrap().success());
    session.after(&tool_use, printed(""));
}

#[test]
fn a_session_of_writes_and_commands_is_undone() {
    let files = [("a.txt", "one\n"), ("b.txt", "b\n"), ("src/c.rs", "c\n"), ("old/deep/d", "d\n")];
    let d = deployment(&files);
    let before = tree(&d.path("work"));
    let session = d.session("job");
    client_writes(&d, &session, "a.txt", "two\n");
    client_writes(&d, &session, "new/folder/file.txt", "new\n");
    for command in [
        "echo more >> a.txt && chmod +x a.txt",
        "mv b.txt src/ && cp -r src copy",
        "cd src && sed -i.orig s/c/C/ c.rs && rm c.rs.orig",
        "rm -rf old; mkdir -p made/here && touch made/here/empty",
        "rm src/*.txt",
        "rm -r src && mkdir src && echo > \"src/$(echo unknown)\"",
    ] {
        client_runs(&d, &session, command);
    }

    let output = undo(&d, "job").exits(0).stdout;
    assert_eq!(tree(&d.path("work")), before, "{output}");
    assert_contains(&output, "Cannot undo the effects of a shell command");
    assert_contains(&output, r#"builtin__shell  {"command":"cd work && rm src/*.txt"}"#);
}

#[test]
fn a_server_that_the_client_reaches_past_the_gateway_is_undone_too() {
    let d = deployment(&[("a", "1")]);
    let session = d.session("job");
    let input = json!({ "source": "work/a", "destination": "work/b" });
    let tool_use = session.before("mcp__direct__move_file", input).passes();
    fs::rename(d.path("work/a"), d.path("work/b")).unwrap();
    session.after(&tool_use, json!([]));
    undo(&d, "job").exits(0);
    assert!(d.read("work/a") == "1" && !d.path("work/b").exists());
}

#[test]
fn what_a_user_writes_after_refusing_a_call_is_not_taken_for_the_calls() {
    let d = deployment(&["refused", "failed", "unreported"].map(|name| (name, "original")));
    let session = d.session("job");
    let names = ["refused", "created", "unreported", "failed"];
    let [.., failed] = names.map(|name| announce_write(&d, &session, name, "agent"));
    for name in ["refused", "created", "failed"] {
        d.write(&format!("work/{name}"), "user");
    }
    d.write("work/unreported", "agent");
    let mut failure = failed.event;
    failure["hook_event_name"] = "PostToolUseFailure".into();
    failure["error"] = "File has been modified since read".into();
    d.hook("claude-code", &failure).exits(0);
    session.tell("Stop", json!({}));

    assert_contains(&undo(&d, "job").exits(1).stdout, "nothing shows that the call changed it");
    let contents = names.map(|name| d.read(&format!("work/{name}")));
    assert_eq!(contents, ["user", "user", "original", "user"]);
}

#[test]
fn a_refused_call_leaves_no_copy_and_does_not_stand_in_the_way() {
    let d = deployment(&[("a", "first"), ("b", "untouched words")]);
    let session = d.session("job");
    announce_write(&d, &session, "a", "refused");
    announce_write(&d, &session, "b", "refused");
    client_writes(&d, &session, "a", "allowed");
    session.tell("Stop", json!({}));
    assert!(holding(&d, "untouched words").is_empty());
    undo(&d, "job").exits(0);
    assert_eq!(d.read("work/a"), "first");
}

#[test]
fn an_edit_that_waits_for_approval_shows_as_a_diff() {
    let d = deployment(&[("a", "first line\ntwo\n")]);
    d.policy("[[rule]]\nid = 'writes'\ntools = ['builtin__write']\naction = 'ask'");
    let input = json!({ "file_path": d.path("work/a"), "old_string": "two", "new_string": "2" });
    let held = d.session("job").before("Edit", input).gets("deny", "approval_required");
    assert!(!held.answer.stdout.contains("first line"));
    let request = d.requests().remove(0);
    assert_contains(request["diff"].as_str().unwrap(), "@@\n first line\n-two\n+2\n");
}

#[test]
fn a_shared_gateway_never_takes_a_clients_paths_for_its_own() {
    let mut d = deployment(&[("a", "the gateway's words"), ("b", "the gateway's words")]);
    d.configure(ANN_AND_BOB);
    d.policy("[[rule]]\nid = 'b'\nwhen = 'args.path.endsWith(\"/b\")'\naction = 'ask'");
    d.set_env("TOOLGATE_KEY", "ann-key");
    let gateway = d.serve();
    let url = format!("http://{}", gateway.address);
    let session = d.session("job");
    for (name, decision) in [("work/a", "none"), ("work/b", "deny")] {
        let input = json!({ "file_path": d.path(name), "content": "new" });
        let event = session.announcement("Write", input);
        let hook = d.command(&["hook", "claude-code", "--url", &url]);
        let answer = with_input(hook, event.to_string().as_bytes());
        assert_eq!(ToolUse::of(answer, event).decision, decision);
    }
    assert_contains(d.requests()[0]["diff"].as_str().unwrap(), "@@ the whole file @@\n+new\n");
    assert!(holding(&d, "the gateway's words").is_empty());
    assert_eq!(d.ledger()[0].get("files"), None);
}

#[test]
fn a_repository_goes_back_whole_or_not_at_all() {
    let d = deployment(&[("first/a", "1")]);
    let git = |folder: &str, words: &str| {
        let mut git = std::process::Command::new("git");
        git.args(["-c", "user.name=Tester", "-c", "user.email=tester@example.com"]);
        let done = git.args(words.split(' ')).current_dir(d.path(folder)).output().unwrap();
        assert!(done.status.success(), "{words}: {done:?}");
    };
    for words in ["init", "add a", "commit --no-gpg-sign -m One"] {
        git("work/first", words);
    }
    let before = tree(&d.path("work"));
    let session = d.session("job");
    client_runs(&d, &session, "cp -r first copy && rm -rf first");
    let output = undo(&d, "job").exits(0).stdout;
    assert_eq!(tree(&d.path("work")), before);
    assert_contains(&output, "work/first/, with ");

    client_runs(&d, &session, "cp -r first copy");
    git("work/copy", "commit --no-gpg-sign --allow-empty -m Two");
    assert_contains(&undo(&d, "job").exits(1).stdout, "copy/.git: putting back only a part");
    git("work/copy", "fsck --full");
    git("work/copy", "show HEAD~:a");
}

#[test]
fn what_a_user_writes_while_the_client_asks_is_not_taken_back_with_the_edit() {
    let d = deployment(&[("both", "a = 0\n"), ("formatted", "a = 0\n")]);
    let session = d.session("job");
    for (name, result) in [("both", "a = 1\nmine\n"), ("formatted", "a=1;\n")] {
        let path = d.path("work").join(name);
        let input = json!({ "file_path": path, "old_string": "0", "new_string": "1" });
        let tool_use = session.before("Edit", input).passes();
        fs::write(path, result).unwrap();
        session.after(&tool_use, json!({}));
    }
    client_runs(&d, &session, "grep -r a . 2> /dev/null | head -1");
    let output = undo(&d, "job").exits(1).stdout;
    assert_eq!([d.read("work/both"), d.read("work/formatted")], ["a = 1\nmine\n", "a = 0\n"]);
    assert!(output.contains("work/both") && !output.contains("grep"), "{output}");
}
