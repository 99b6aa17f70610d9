//! Undo of what a client's own tools do, as Claude Code's hooks report them.

use std::io::Write;
use std::process::Stdio;

use super::*;

/// A session `job` of a client that works in `work/`.
struct Session<'a> {
    deployment: &'a Deployment,
    /// The options of `toolgate hook`.
    options: Vec<String>,
}

impl<'a> Session<'a> {
    fn new(deployment: &'a Deployment) -> Self {
        Self { deployment, options: Vec::new() }
    }

    /// Returns the hook's answer.
    fn event(&self, name: &str, mut event: Value) -> String {
        event["hook_event_name"] = name.into();
        event["session_id"] = "job".into();
        event["permission_mode"] = "default".into();
        event["cwd"] = json!(self.deployment.path("work"));
        let mut command = self.deployment.command(&["hook", "claude-code"]);
        command.args(&self.options).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut hook = command.spawn().unwrap();
        hook.stdin.take().unwrap().write_all(event.to_string().as_bytes()).unwrap();
        String::from_utf8(hook.wait_with_output().unwrap().stdout).unwrap()
    }

    /// Announces a call, and returns what its later event must repeat.
    fn before(&self, tool: &str, input: Value) -> Value {
        let id = format!("toolu_{}", &hash(&input.to_string())[7..20]);
        let event = json!({ "tool_name": tool, "tool_input": input, "tool_use_id": id });
        let answer = self.event("PreToolUse", event.clone());
        assert!(!answer.contains("permissionDecision"), "{answer}");
        event
    }

    fn after(&self, mut event: Value) {
        event["tool_response"] = json!({ "stdout": "", "stderr": "" });
        self.event("PostToolUse", event);
    }

    fn before_write(&self, name: &str, content: &str) -> Value {
        let path = self.deployment.path("work").join(name);
        self.before("Write", json!({ "file_path": path, "content": content }))
    }

    fn write(&self, name: &str, content: &str) {
        let event = self.before_write(name, content);
        self.deployment.write(&format!("work/{name}"), content);
        self.after(event);
    }

    fn shell(&self, command: &str) {
        let event = self.before("Bash", json!({ "command": command }));
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", command]).current_dir(self.deployment.path("work"));
        assert!(shell.status().unwrap().success(), "{command}");
        self.after(event);
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.event("SessionEnd", json!({}));
    }
}

#[test]
fn a_session_of_writes_and_commands_is_undone() {
    let files = [("a.txt", "one\n"), ("b.txt", "b\n"), ("src/c.rs", "c\n"), ("old/deep/d", "d\n")];
    let d = deployment(&files);
    let before = tree(&d.path("work"));
    let session = Session::new(&d);
    session.write("a.txt", "two\n");
    session.write("new/folder/file.txt", "new\n");
    session.shell("echo more >> a.txt && chmod +x a.txt");
    session.shell("mv b.txt src/ && cp -r src copy");
    session.shell("cd src && sed -i.orig s/c/C/ c.rs && rm c.rs.orig");
    session.shell("rm -rf old; mkdir -p made/here && touch made/here/empty");
    session.shell("rm -r src && mkdir src && cp a.txt src/a.txt && sh -c 'echo > src/$0.txt' x");
    session.shell("rm src/*.txt");

    let output = undo(&d, "job").exits(0).stdout;
    assert_eq!(tree(&d.path("work")), before, "{output}");
    assert_contains(&output, "Cannot undo the effects of a shell command");
    assert_contains(&output, r#"builtin__shell  {"command":"rm src/*.txt"}"#);
}

#[test]
fn what_a_user_writes_after_refusing_a_call_is_not_taken_for_the_calls() {
    let d = deployment(&["refused", "failed", "unreported"].map(|name| (name, "original")));
    let session = Session::new(&d);
    session.before_write("refused", "agent");
    session.before_write("created", "agent");
    let mut failed = session.before_write("failed", "agent");
    session.before_write("unreported", "agent");
    for name in ["refused", "created", "failed"] {
        d.write(&format!("work/{name}"), "user");
    }
    d.write("work/unreported", "agent");
    failed["error"] = "File has been modified since read".into();
    session.event("PostToolUseFailure", failed);
    session.event("Stop", json!({}));

    assert_contains(&undo(&d, "job").exits(1).stdout, "nothing shows that the call changed it");
    let contents = ["refused", "created", "failed", "unreported"];
    let contents = contents.map(|name| d.read(&format!("work/{name}")));
    assert_eq!(contents, ["user", "user", "user", "original"]);
}

#[test]
fn a_refused_call_leaves_no_copy_and_does_not_stand_in_the_way() {
    let d = deployment(&[("a", "first"), ("b", "untouched words")]);
    let session = Session::new(&d);
    session.before_write("a", "refused");
    session.before_write("b", "refused");
    session.write("a", "allowed");
    session.event("Stop", json!({}));
    assert!(holding(&d, "untouched words").is_empty());
    undo(&d, "job").exits(0);
    assert_eq!(d.read("work/a"), "first");
}

#[test]
fn an_edit_that_waits_for_approval_shows_as_a_diff() {
    let d = deployment(&[("a", "one\ntwo\n")]);
    d.policy("[[rule]]\nid = 'writes'\ntools = ['builtin__write']\naction = 'ask'");
    let input = json!({ "file_path": d.path("work/a"), "old_string": "two", "new_string": "2" });
    let answer =
        Session::new(&d).event("PreToolUse", json!({ "tool_name": "Edit", "tool_input": input }));
    assert!(answer.contains("approval_required") && !answer.contains("one\\n"), "{answer}");
    assert_contains(d.requests()[0]["diff"].as_str().unwrap(), "@@ -1,2 +1,2 @@\n one\n-two\n+2\n");
}

#[test]
fn a_shared_gateway_never_takes_a_clients_paths_for_its_own() {
    let mut d = deployment(&[("a", "the gateway's words"), ("b", "the gateway's words")]);
    d.configure(ANN_AND_BOB);
    d.policy("[[rule]]\nid = 'b'\nwhen = 'args.path.endsWith(\"/b\")'\naction = 'ask'");
    d.set_env("TOOLGATE_KEY", "ann-key");
    let gateway = d.serve();
    let options = vec!["--url".to_owned(), format!("http://{}", gateway.address)];
    let session = Session { deployment: &d, options };
    session.write("a", "new");
    let input = json!({ "file_path": d.path("work/b"), "content": "new" });
    session.event("PreToolUse", json!({ "tool_name": "Write", "tool_input": input }));
    assert_contains(d.requests()[0]["diff"].as_str().unwrap(), "@@ the whole file @@\n+new\n");
    assert!(holding(&d, "the gateway's words").is_empty());
    undo(&d, "job").exits(1);
    assert_eq!(d.read("work/a"), "new");
}
