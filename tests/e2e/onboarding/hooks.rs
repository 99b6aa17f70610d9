//! Where `connect` puts a client's hooks, and what `disconnect` leaves.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::machine::{Machine, STATE};
use crate::hooks::session::with_input;
use crate::support::*;

const LOCAL: &str = "a/.claude/settings.local.json";
const USERS: &str = "home/.claude/settings.json";

/// A checkout with a deployment.
fn project() -> Machine {
    let m = Machine::new();
    m.run("a", &["init"]).exits(0);
    m.commit("a");
    m
}

fn connect(m: &Machine, folder: &str, client: &str, options: &[&str]) -> Value {
    m.run(folder, &[&["connect", client, "--write", "--json"], options].concat()).exits(0).json()
}

fn shell(m: &Machine, folder: &str, line: &str, path: &str) -> std::process::Output {
    let mut sh = Command::new("/bin/sh");
    sh.args(["-c", line]).current_dir(m.folder(folder));
    sh.env_clear().envs(m.0.env.clone()).env("PATH", path).output().unwrap()
}

fn uncommitted(m: &Machine) -> String {
    let status = shell(m, "a", "git status --porcelain -uall", &std::env::var("PATH").unwrap());
    String::from_utf8(status.stdout).unwrap()
}

#[test]
fn each_clients_settings_keep_the_users_own_and_come_back_to_the_byte() {
    let group = |event| format!(r#""{event}":[{{"hooks":[{{"command":"mine"}}]}}]"#);
    for (client, file, hooks, switch) in [
        ("claude-code", USERS, group("PreToolUse"), r#""onFailure": "block""#),
        ("codex", "home/.codex/hooks.json", group("PreToolUse"), r#""onFailure": "block""#),
        ("gemini", "home/.gemini/settings.json", group("BeforeTool"), r#""timeout": 60000"#),
        (
            "cursor",
            "home/.cursor/hooks.json",
            r#""stop":[{"command":"mine"}]"#.into(),
            "failClosed",
        ),
    ] {
        let m = project();
        let before = format!("// Mine.\r\n{{\"z\": 1.0,\r\n\"hooks\":{{{hooks}}}}}\r\n");
        m.0.write(file, &before);
        let report = connect(&m, "a", client, &["--scope", "user"]);
        assert_eq!(report["hooks"]["files"], json!([m.0.path(file)]));
        assert_eq!(m.0.read(&format!("{file}.bak")), before);
        let installed = m.0.read(file);
        for part in ["// Mine.\r\n", "1.0", "mine", &format!(" hook {client} -c /"), "exit 2"] {
            assert_contains(&installed, part);
        }
        assert_eq!(installed.matches(switch).count(), 1);
        assert_eq!(report["hooks"]["notes"].to_string().contains("trust"), client == "codex");

        assert_eq!(connect(&m, "a", client, &[])["hooks"]["changed"], json!([]));
        assert_eq!(m.0.read(file), installed);
        assert_contains(&m.run("a", &["status"]).exits(0).stdout, &format!("  {client}: /"));
        m.run("a", &["disconnect", client]).exits(0);
        assert_eq!(m.0.read(file), before);
    }
}

#[test]
fn disconnect_keeps_the_hooks_and_settings_that_were_added_since() {
    let m = project();
    connect(&m, "a", "claude-code", &[]);
    let mut settings = m.read(LOCAL);
    let mine = json!({ "type": "command", "command": "log; toolgate hook claude-code -c x" });
    settings["hooks"]["Stop"][0]["hooks"].as_array_mut().unwrap().push(mine.clone());
    settings["model"] = json!("mine");
    m.write(LOCAL, settings);
    m.run("b", &["disconnect", "claude-code", "-c", "../a"]).exits(0);
    assert_eq!(
        m.read(LOCAL),
        json!({ "model": "mine", "hooks": { "Stop": [{ "hooks": [mine] }] } })
    );
}

#[test]
fn a_projects_hooks_stay_in_it_and_out_of_git() {
    for (client, entry, hooks) in [
        ("claude-code", ".mcp.json", ".claude/settings.local.json"),
        ("cursor", ".cursor/mcp.json", ".cursor/hooks.json"),
        ("codex", ".codex/config.toml", ".codex/hooks.json"),
    ] {
        let m = project();
        connect(&m, "a", client, &["--no-hooks"]);
        assert!(!m.folder("a").join(hooks).exists());
        let files = connect(&m, "a", client, &[])["hooks"]["files"].take();
        assert_eq!(files, json!([m.folder("a").join(hooks)]));
        assert_eq!(uncommitted(&m), format!("?? {entry}\n"));
        assert!(!m.0.path("home").exists());
        m.run("a", &["disconnect", client]).exits(0);
        assert!(!m.folder("a").join(hooks).parent().unwrap().exists());
        assert_eq!(uncommitted(&m), "");
    }
}

#[test]
fn disconnect_keeps_an_empty_file_or_table_that_was_the_users() {
    for before in ["{}", r#"{"mcpServers":{}}"#] {
        let m = project();
        m.0.write("a/.mcp.json", before);
        connect(&m, "a", "claude-code", &[]);
        m.run("a", &["disconnect", "claude-code"]).exits(0);
        assert_eq!(m.0.read("a/.mcp.json"), before);
    }
}

#[test]
fn hooks_in_a_shared_file_spare_a_clone_that_never_had_toolgate() {
    for (client, file, event) in [
        ("gemini", ".gemini/settings.json", "/hooks/BeforeTool/0/hooks/0/command"),
        ("codex", ".codex/hooks.json", "/hooks/PreToolUse/0/hooks/0/command"),
        ("cursor", ".cursor/hooks.json", "/hooks/preToolUse/0/command"),
    ] {
        let m = project();
        let file = format!("a/{file}");
        m.write(&file, json!({}));
        connect(&m, "a", client, &[]);
        assert!(!m.0.read(&file).contains(m.folder("").to_str().unwrap()));
        m.commit("a");
        m.git("", "clone a clone");
        let settings = m.read(&file);
        let line = settings.pointer(event).unwrap().as_str().unwrap();
        let below = if client == "codex" { "/src" } else { "" };
        let spared = shell(&m, &format!("clone{below}"), line, "/usr/bin:/bin");
        assert_eq!((spared.status.code(), &spared.stdout[..]), (Some(0), &b"{}\n"[..]));
        let stopped = shell(&m, &format!("a{below}"), line, "/usr/bin:/bin");
        assert_eq!(stopped.status.code(), Some(2));
        assert_contains(&String::from_utf8(stopped.stderr).unwrap(), "remove its hooks from .");
        m.run("a", &["disconnect", client]).exits(0);
        assert!(!m.0.read(&file).contains("hooks"));
    }
}

#[test]
fn one_deployment_has_one_set_of_hooks_and_anothers_are_left_and_named() {
    let m = project();
    connect(&m, "a", "claude-code", &["--scope", "local"]);
    assert!(m.0.path(LOCAL).exists() && !m.0.path(USERS).exists());
    connect(&m, "a", "claude-code", &["--scope", "user"]);
    connect(&m, "a", "claude-code", &["--scope", "project"]);
    assert!(!m.0.path(LOCAL).exists());
    let of_a = m.0.read(USERS);

    m.run("b", &["init"]).exits(0);
    let report = connect(&m, "b", "claude-code", &["--scope", "user", "--name", "b"]);
    assert_contains(&report["hooks"]["notes"].to_string(), "a/gateway.toml run here too");
    let said = m.run("b", &["disconnect", "claude-code"]).exits(0).stdout;
    assert_contains(said.split_once("another deployment").unwrap().1, "the hooks of ");
    assert_eq!(m.0.read(USERS), of_a);
}

#[test]
fn the_hooks_of_a_deleted_deployment_are_removed_from_anywhere() {
    for (client, file) in [("claude-code", USERS), ("cline", "home/.cline/hooks/PreToolUse")] {
        let m = project();
        connect(&m, "a", client, &["--scope", "user"]);
        assert!(m.0.path(file).exists());
        fs::remove_dir_all(m.0.path("a")).unwrap();
        assert_contains(&m.run("b", &["disconnect", client]).stdout, "hooks were taken out");
        assert!(!m.0.path(file).exists() && !m.0.path("b/.toolgate").exists());
    }
}

#[test]
fn a_file_that_the_client_does_not_read_gets_no_hooks() {
    let m = project();
    for (client, file) in [("claude-code", "x/.claude.json"), ("cline", "cline_mcp_settings.json")]
    {
        let said = m.run("a", &["connect", client, "--write", "--file", file]).exits(0).stdout;
        assert_contains(&said, "No hooks were installed");
    }
    assert!(!m.0.path("home").exists() && !m.0.path(LOCAL).exists());
}

#[test]
fn nothing_is_written_if_the_settings_cannot_take_the_hooks() {
    for text in ["{broken", r#"{"hooks": []}"#, r#"{"hooks": {}, "hooks": {}}"#] {
        let m = project();
        m.0.write(USERS, text);
        m.run("a", &["connect", "claude-code", "--write", "--scope", "user"]).exits(1);
        assert_eq!((m.0.read(USERS).as_str(), m.0.path(STATE).exists()), (text, false));
    }
}

#[test]
fn without_toolgate_clines_script_cancels_what_it_cannot_skip() {
    let m = project();
    connect(&m, "a", "cline", &[]);
    let script = "home/.cline/hooks/PreToolUse";
    assert_eq!(m.0.path(script).metadata().unwrap().permissions().mode() & 0o777, 0o755);
    m.0.write(script, m.0.read(script).replace(toolgate_binary().to_str().unwrap(), "/gone"));
    let lookalike = r#"{"tool_call":{"id":"1","name":"editor"}}"#;
    for (event, key) in [
        (lookalike.to_owned(), "overrideInput"),
        (
            format!(r#"{{"tool_call":{{"id":"1","name":"db__drop","input":{lookalike}}}}}"#),
            "cancel",
        ),
        (
            r#"{"preToolUse":{"toolName":"editor","parameters":{"a":"","name":"editor"}}}"#.into(),
            "cancel",
        ),
    ] {
        let mut sh = Command::new("/bin/sh");
        sh.arg(m.0.path(script));
        let answer = with_input(sh, event.as_bytes()).exits(0).json();
        assert!(answer.get(key).is_some(), "{event}: {answer}");
    }
}

#[test]
fn clines_own_hook_file_is_never_overwritten() {
    let m = project();
    let folder = "home/Documents/Cline/Hooks";
    m.0.write(&format!("{folder}/PreToolUse"), "#!/bin/sh\nmine\n");
    let report = connect(&m, "a", "cline", &[]);
    assert_contains(&report["hooks"]["notes"].to_string(), "PreToolUse.sh");
    assert_eq!(connect(&m, "a", "cline", &[])["hooks"]["changed"], json!([]));
    assert_eq!(fs::read_dir(m.0.path(folder)).unwrap().count(), 6);
    m.run("a", &["disconnect", "cline"]).exits(0);
    assert_eq!(fs::read_dir(m.0.path(folder)).unwrap().count(), 1);
    assert_eq!(m.0.read(&format!("{folder}/PreToolUse")), "#!/bin/sh\nmine\n");
    assert!(!m.0.path("home/.cline/plugins").exists());
}
