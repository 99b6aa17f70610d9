//! Importing never widens what an agent can do.

use super::machine::{Machine, REPLACE, SINGLE, STATE, TOOLS, keys};
use crate::support::*;

const SHARED: &str = "a/.claude/settings.json";
const PERSONAL: &str = "a/.claude/settings.local.json";
const USERS: &str = "home/.claude/settings.json";
const GEMINI: &str = "home/.gemini/settings.json";
const VS_CODE_STATE: &str = "home/.config/Code/User/workspaceStorage/1/state.vscdb";
const CURSOR_STATE: &str = "home/.config/Cursor/User/workspaceStorage/1/state.vscdb";

/// The client's file of servers, and the key of their table.
fn file_of(client: &str) -> (&'static str, &'static str) {
    match client {
        "claude-code" => ("a/.mcp.json", "mcpServers"),
        "cursor" => ("a/.cursor/mcp.json", "mcpServers"),
        "vscode" => ("a/.vscode/mcp.json", "servers"),
        "cline" => ("home/.cline/data/settings/cline_mcp_settings.json", "mcpServers"),
        "gemini" => ("a/.gemini/settings.json", "mcpServers"),
        _ => ("home/.config/Claude/claude_desktop_config.json", "mcpServers"),
    }
}

/// A client with the servers `hr` and `ok`. `settings` go into `file`, or with none into `hr`'s
/// entry.
fn client_with(client: &str, file: &str, settings: Value) -> Machine {
    let m = Machine::new();
    let mut hr = m.server("hr");
    if file.is_empty() {
        hr.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    } else if let Some(folder) = file.strip_suffix("/state.vscdb") {
        m.write(&format!("{folder}/workspace.json"), json!({ "folder": "file://ROOT/a" }));
        let database = rusqlite::Connection::open(m.0.path(file)).unwrap();
        database.execute("CREATE TABLE ItemTable (key TEXT UNIQUE, value BLOB)", []).unwrap();
        for (key, value) in settings.as_object().unwrap() {
            let row = [key.clone(), value.to_string()];
            database.execute("INSERT INTO ItemTable VALUES (?1, ?2)", row).unwrap();
        }
    } else if let Some(text) = settings.as_str() {
        m.0.write(file, text);
    } else {
        m.write(file, settings);
    }
    let (servers, table) = file_of(client);
    m.write(servers, json!({ table: { "hr": hr, "ok": m.server("ok") } }));
    m
}

fn deny(rule: &str) -> Value {
    json!({ "permissions": { "deny": ["Bash(rm *)", rule] } })
}

#[track_caller]
fn assert_left_alone(client: &str, file: &str, settings: Value, why: &str) {
    let m = client_with(client, file, settings);
    let (servers, table) = file_of(client);
    let before = m.read(servers)[table]["hr"].take();
    let report = m.run("a", &["import", "--json"]).exits(0).json();
    assert_eq!(each(report["skipped"].as_array().unwrap(), "name"), ["hr"], "{why}: {report}");
    assert_contains(report["skipped"][0]["reason"].as_str().unwrap(), why);
    assert!(
        m.was_started("ok") && !m.was_started("hr") && !m.0.path("a/namespaces/hr.toml").exists()
    );
    m.run("a", &["connect", client, "--write", "--replace"]).exits(0);
    let after = &m.read(servers)[table];
    assert_eq!((keys(after), &after["hr"]), (vec!["hr", "ok"], &before), "{why}");
}

#[test]
fn a_server_that_claude_code_keeps_off_or_guards_is_left_alone() {
    let in_project = |settings: Value| json!({ "projects": { "ROOT/a": settings } });
    let rejected = json!({ "disabledMcpjsonServers": ["hr"] });
    let hook = json!({ "hooks": { "PreToolUse": [{ "matcher": "*" }, { "matcher": "mcp__(hr|db)__.*" }] } });
    let command = json!({ "serverCommand": [scripted_binary(), "ROOT/peers/hr"] });
    let subagent = "---\nname: intern\ndisallowedTools:\n  - mcp__hr__read\ndescription: ok\n---\n";
    for (file, settings, why) in [
        (STATE, in_project(json!({ "disabledMcpServers": ["hr"] })), "disabledMcpServers"),
        (STATE, in_project(rejected.clone()), "disabledMcpjsonServers"),
        (SHARED, rejected.clone(), "settings.json"),
        (PERSONAL, json!({ "enabledMcpjsonServers": ["ok"] }), "approve it in the client"),
        (PERSONAL, rejected.clone(), "settings.local.json"),
        (USERS, rejected, "home/.claude/settings.json"),
        (USERS, json!({ "deniedMcpServers": [command] }), "deniedMcpServers"),
        (
            "home/.claude/remote-settings.json",
            json!({ "allowedMcpServers": [{ "serverName": "ok" }] }),
            "allowedMcp",
        ),
        (SHARED, deny("mcp__hr"), "`mcp__hr`"),
        (SHARED, deny("mcp__h*"), "`mcp__h*`"),
        (SHARED, deny("mcp__hr__read(table:salaries)"), "cannot be carried over"),
        (SHARED, hook, "the hook for"),
        ("a/.claude/agents/intern.md", json!(subagent), "intern.md"),
    ] {
        assert_left_alone("claude-code", file, settings, why);
    }
}

#[test]
fn a_server_that_another_client_keeps_off_or_confines_is_left_alone() {
    let toggles = "home/.config/Claude/mcp-user-tool-toggles.json";
    for (client, file, settings, why) in [
        ("cline", "", json!({ "disabled": true }), "disabled"),
        ("cursor", "", json!({ "enabled": false }), "disabled"),
        ("cursor", "", json!({ "tools": [] }), "disabled"),
        ("cursor", "", json!({ "disabledTools": "read" }), "`disabledTools`"),
        ("cursor", "", json!({ "read_only": true }), "`read_only`"),
        (
            "cursor",
            "",
            json!({ "auth": { "CLIENT_ID": "x", "scopes": ["read"] } }),
            "`auth.scopes`",
        ),
        ("cursor", "a/.cursor/cli.json", deny("Mcp(hr:*)"), "cli.json"),
        (
            "cursor",
            CURSOR_STATE,
            json!({ "cursor/disabledMcpServers": ["project-0-a-hr"] }),
            "vscdb",
        ),
        ("vscode", "", json!({ "sandboxEnabled": true }), "sandbox"),
        ("vscode", "", json!({ "envFile": ".env" }), "`envFile`"),
        (
            "vscode",
            VS_CODE_STATE,
            json!({ "mcp.enablement": [["mcp.config.ws0.hr", false]] }),
            "enablement",
        ),
        ("gemini", GEMINI, json!({ "mcp": { "excluded": ["hr"] } }), "mcp.excluded"),
        ("gemini", GEMINI, json!({ "mcp": { "allowed": ["ok"] } }), "mcp.allowed"),
        (
            "gemini",
            "home/.gemini/mcp-server-enablement.json",
            json!({ "hr": { "enabled": false }, "ok": { "enabled": true } }),
            "enablement",
        ),
        (
            "gemini",
            "home/.gemini/policies/mine.toml",
            json!(
                "[[rule]]\nmcpName = 'hr'\ndecision = 'deny'\n[[rule]]\nmcpName = 'ok'\ndecision = 'allow'"
            ),
            "mine.toml",
        ),
        ("claude-desktop", toggles, json!({ "owners": { "me": ["local:hr:read"] } }), "switch"),
    ] {
        assert_left_alone(client, file, settings, why);
    }
}

#[test]
fn a_denied_tool_stays_denied_and_no_other_is_lost() {
    let cline = "home/.cline/data/settings/global-settings.json";
    let unticked = |id| json!({ "chat/selectedTools": { "toolEntries": [[id, false], ["mcp_hr_getaway", true]] } });
    for (client, file, settings, denied) in [
        ("claude-code", SHARED, deny("mcp__hr__read"), &["read"][..]),
        ("claude-code", PERSONAL, deny("mcp__hr__get_two"), &["get.two"]),
        ("claude-code", USERS, deny("mcp__hr__get_*"), &["get_one", "get.two"]),
        ("claude-code", USERS, deny("mcp__*__*away"), &["getaway"]),
        ("claude-code", USERS, deny("mcp__hr2__read"), &[]),
        ("claude-code", "", json!({ "tools": ["read", "getaway"] }), &["get_one", "get.two"]),
        ("cursor", "home/.cursor/cli-config.json", deny("Mcp(*:read)"), &["read"]),
        ("vscode", VS_CODE_STATE, unticked("mcp_hr_get_two"), &["get.two"]),
        ("vscode", VS_CODE_STATE, unticked("mcp_announced_nam_read"), &["read"]),
        ("vscode", VS_CODE_STATE, unticked("mcp_ok_read"), &[]),
        ("cline", "", json!({ "disabledTools": ["read"] }), &["read"]),
        (
            "gemini",
            "",
            json!({ "includeTools": ["read", "getaway"], "excludeTools": ["read"] }),
            &["get_one", "get.two", "read"],
        ),
        (
            "gemini",
            GEMINI,
            json!({ "tools": { "exclude": ["run_shell_command", "mcp_hr_read"] } }),
            &["read"],
        ),
        ("cline", cline, json!({ "disabledTools": ["hr__get_two_0123abcd"] }), &["get.two"]),
    ] {
        let m = client_with(client, file, settings.clone());
        m.adopt("a", client);
        let (servers, table) = file_of(client);
        assert_contains(&m.read(servers)[table]["hr"].to_string(), "--namespace");
        let listed = m.run("a", &["tools", "--namespace", "hr"]).exits(0).stdout;
        for name in TOOLS {
            let is_listed = listed.lines().any(|line| line.starts_with(name));
            assert_eq!(is_listed, !denied.contains(&name), "{name} under {settings}:\n{listed}");
        }
    }
}

#[test]
fn a_tool_that_always_asked_still_asks_whatever_the_trust() {
    let m = client_with(
        "claude-code",
        SHARED,
        json!({ "permissions": { "ask": ["mcp__*__get_one", "mcp__ok"] } }),
    );
    let report = m.run("a", &["import", "--json", "--trust", "trusted"]).exits(0).json();
    let asking = each(report["imported"].as_array().unwrap(), "ask");
    assert_eq!(
        (&asking[0], asking[1].as_array().unwrap().len()),
        (&json!(["get_one"]), TOOLS.len())
    );
    m.run("a", &["lock"]).exits(0);
    m.run("a", &["check"]).exits(0);
    m.run("a", &SINGLE).exits(0);
    assert_eq!(keys(&m.read("a/.mcp.json")["mcpServers"]), ["toolgate"]);
}

#[test]
fn a_worktree_and_a_subfolder_have_the_main_checkouts_restrictions() {
    let m = client_with("claude-code", "a/README", json!(""));
    m.commit("a");
    m.git("a", "worktree add ../fix");
    m.write(PERSONAL, json!({ "disabledMcpjsonServers": ["hr"] }));
    m.write(
        STATE,
        json!({ "projects": { "ROOT/a": { "mcpServers": { "ok": m.server("other") } } } }),
    );
    let said = m.run("fix/src", &["import"]).exits(0).stdout;
    for part in ["hr: it is switched off", "ok: the client uses another entry"] {
        assert_contains(&said, part);
    }
}

#[test]
fn servers_are_denied_by_url_however_it_is_spelt() {
    let m = Machine::new();
    let urls = [
        "https://MCP.example.com./a",
        "https://x.example.com:443/a?b",
        "http://localhost:9/a",
        "https://example.com/a",
    ];
    let servers = Value::from_iter(
        ["w", "x", "y", "z"].into_iter().zip(urls.map(|url| json!({ "url": url }))),
    );
    m.write("a/.mcp.json", json!({ "mcpServers": servers }));
    let denied =
        json!([{ "serverUrl": "https://*.example.com" }, { "serverUrl": "*://localhost:*/a" }]);
    m.write(USERS, json!({ "deniedMcpServers": denied }));
    let report = m.run("a", &["import", "--offline", "--json"]).exits(0).json();
    assert_eq!(each(report["imported"].as_array().unwrap(), "name"), ["z"]);
}

#[test]
fn settings_that_cannot_be_read_stop_the_import() {
    for (client, file, text) in [
        ("claude-code", SHARED, r#"{"permissions": {"deny": ["mcp__hr""#),
        ("claude-code", USERS, r#"{"permissions": {"deny": "mcp__hr"}}"#),
        ("claude-code", STATE, "{broken"),
        ("cursor", "a/.cursor/cli.json", "{broken"),
        ("vscode", "a/.vscode/settings.json", "{broken"),
    ] {
        let m = client_with(client, file, json!(text));
        let said = m.run("a", &["import"]).exits(1).stderr;
        assert_contains(&said, file.split_once('/').unwrap().1);
        assert_contains(&said, "mend it or remove it");
        assert!(!said.contains("mcp__hr"), "a value may be a credential: {said}");
        assert!(!m.was_started("hr") && !m.0.path("a/gateway.toml").exists());
    }
    let m = client_with("claude-code", SHARED, json!("// None yet.\n"));
    m.run("a", &["import", "--offline"]).exits(0);
    std::os::unix::fs::symlink("gone", m.0.path(PERSONAL)).unwrap();
    assert_contains(&m.run("a", &["import"]).exits(1).stderr, "settings.local.json");
}

#[test]
fn connect_does_not_lift_a_restriction_that_came_after_the_import() {
    let m = client_with("claude-code", SHARED, json!({}));
    m.run("a", &["import", "--offline"]).exits(0);
    m.write(SHARED, deny("mcp__hr__read"));
    let before = m.read("a/.mcp.json");
    assert_contains(&m.run("a", &["import"]).exits(1).stdout, "the client denies its tool `read`");
    let refused = m.run("a", &["connect", "claude-code", "--write"]).exits(1);
    assert_contains(&refused.stderr, "would lift a restriction on `hr`");
    assert_eq!(m.read("a/.mcp.json"), before);

    assert_contains(&m.run("a", &REPLACE).exits(0).stdout, "Left alone:\n  hr: ");
    let after = &m.read("a/.mcp.json")["mcpServers"];
    assert_eq!((keys(after), &after["hr"]), (vec!["hr", "ok"], &before["mcpServers"]["hr"]));
    assert!(m.call("a", &after["ok"], "hr__read", json!({}))["error"].is_object());
}
