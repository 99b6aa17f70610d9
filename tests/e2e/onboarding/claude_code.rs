//! The manual's two commands, judged by what the real Claude Code then hands its model.

use std::path::Path;
use std::process::{Command, Stdio};

use super::machine::Machine;
use crate::agents::launch::{Kind, isolated};
use crate::agents::model::{Model, last_result};
use crate::support::*;

fn claude(m: &Machine, binary: &Path, folder: &str, model: &str) -> Command {
    let mut command = Command::new(binary);
    command.env_clear().envs(m.0.env.clone()).envs(Kind::ClaudeCode.variables(model));
    command.env("TMPDIR", m.folder("home")).current_dir(m.folder(folder));
    command.stdin(Stdio::null()).stdout(Stdio::null());
    command
}

/// The MCP tools that a session in `folder` offers, and the result of `db`'s `read` if it has that.
fn session(m: &Machine, binary: &Path, folder: &str, arguments: Value) -> (Vec<String>, String) {
    let model = Model::new();
    let mut command = claude(m, binary, folder, model.url());
    command.args("-p go --permission-mode default --allowedTools mcp__db".split(' '));
    let _agent = Process(command.spawn().unwrap());
    let request = model.turn().unwrap();
    let names = request["tools"].as_array().unwrap().iter().filter_map(|one| one["name"].as_str());
    let tools = Vec::from_iter(names.filter(|name| name.starts_with("mcp__")).map(String::from));
    let read = "mcp__db__read".to_owned();
    if !tools.contains(&read) {
        return (tools, String::new());
    }
    model.call(read, arguments);
    (tools, last_result(&model.turn().unwrap()))
}

#[test]
fn two_projects_are_each_answered_by_their_own_server() {
    isolated(Kind::ClaudeCode, |binary| {
        let m = Machine::new();
        for project in ["a", "b"] {
            m.commit(project);
            let mut add = claude(&m, binary, project, "");
            add.args(["mcp", "add-json", "db", &m.server(project).to_string()]);
            assert!(add.status().unwrap().success());
            m.adopt(project, "claude-code");
        }
        for project in ["a", "b"] {
            let (_, variables) = session(&m, binary, project, json!({ "env": true }));
            assert_contains(&variables, &format!(r#""WHO":"{project}""#));
        }
        assert_eq!(session(&m, binary, "c", json!({})).0, [""; 0]);
        m.git("a", "worktree add ../fix");
        let (_, folder) = session(&m, binary, "fix", json!({ "cwd": true }));
        assert_eq!(folder.lines().next(), m.folder("fix").to_str());
    });
}

#[test]
fn a_worktree_has_its_own_gateway_and_denials_hold() {
    isolated(Kind::ClaudeCode, |binary| {
        let m = Machine::new();
        let servers = json!({ "db": m.server("db"), "hr": m.server("hr") });
        m.write("main/.mcp.json", json!({ "mcpServers": servers }));
        m.write(
            "main/.claude/settings.json",
            json!({ "permissions": { "deny": ["mcp__db__get_*"] } }),
        );
        m.write("home/.claude/settings.json", json!({ "disabledMcpjsonServers": ["hr"] }));
        m.commit("main");
        assert_eq!(session(&m, binary, "main", json!({})).0, ["mcp__db__getaway", "mcp__db__read"]);
        m.adopt("main", "claude-code");
        m.commit("main");
        m.git("main", "worktree add ../fix");

        let (tools, folder) = session(&m, binary, "fix/src", json!({ "cwd": true }));
        assert_eq!(tools, ["mcp__db__getaway", "mcp__db__read"]);
        assert_eq!(folder.lines().next(), m.folder("fix/src").to_str());
        assert!(m.0.path("fix/.toolgate/ledger.db").exists() && !m.was_started("hr"));
    });
}
