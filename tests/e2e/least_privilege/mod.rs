//! Drafting a policy from the ledger, and reviewing who may call what.

mod access;
mod suggest;

use crate::hooks::session::{ToolUse, with_input};
use crate::support::*;

/// Each principal has its name and `-key` for a key.
fn principals(members: &[(&str, &[&str])]) -> String {
    let table = |(name, groups): &(&str, &[&str])| {
        format!("[principals.{name}]\nkey = '{name}-key'\ngroups = {groups:?}\n")
    };
    members.iter().map(table).collect()
}

/// The decision that a real call gets.
fn decision(gateway: &Gateway, key: &str, tool: &str, arguments: Value) -> &'static str {
    match outcome(&gateway.modern().with_key(key).call(tool, arguments)).as_str() {
        "ok" => "allow",
        "approval_required" => "ask",
        "unknown" | "policy_denied" | "schema_changed" => "deny",
        other => panic!("{key} calling {tool} got {other}"),
    }
}

/// The hook's answer before a client's own tool: `none`, `ask` or `deny`.
fn hook_decision(d: &Deployment, principal: &str, tool: &str, input: Value) -> String {
    let event = d.session(&ulid::Ulid::generate().to_string()).announcement(tool, input);
    let command = d.command(&["hook", "claude-code", "--principal", principal]);
    ToolUse::of(with_input(command, event.to_string().as_bytes()), event).decision
}

#[test]
fn contractors_read_and_change_nothing_through_servers_or_their_own_tools() {
    let d = Deployment::new();
    d.configure(&principals(&[("cleo", &["contractors", "support"]), ("sam", &["support"])]));
    let upstream = d.upstream("a", TRUSTED);
    d.policy(&manual::recipe("contractors", "rule"));
    d.run(&["check", "--strict"]).exits(0);

    let gateway = d.serve();
    let call = |key, tool| decision(&gateway, key, tool, json!({}));
    assert_eq!([call("cleo-key", "a__read"), call("cleo-key", "a__write")], ["allow", "deny"]);
    assert_eq!(call("sam-key", "a__write"), "allow");
    assert_eq!(upstream.calls().len(), 2);

    let file = json!({ "file_path": d.path("notes.md"), "content": "x" });
    let shell = json!({ "command": "touch notes.md" });
    assert_eq!(hook_decision(&d, "cleo", "Read", file.clone()), "none");
    assert_eq!(hook_decision(&d, "cleo", "Write", file), "deny");
    assert_eq!(hook_decision(&d, "cleo", "Bash", shell.clone()), "deny");
    assert_eq!(hook_decision(&d, "sam", "Bash", shell), "none");
}
