//! A piece of work on real servers, by a real client, with and without the gateway. The model is
//! handed the same results, and the same files come of it.
//!
//! A client without a terminal refuses the call in place of each prompt. So a new prompt, whether
//! the client's or the gateway's, shows as a result that differs.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};

use super::machine::Machine;
use crate::agents::launch::{Kind, isolated};
use crate::agents::model::{Model, last_result};
use crate::support::peers::{Node, git_server};
use crate::support::*;

const CLINE: &str = "home/.cline/data/settings";

/// Each call's server, tool and arguments. `ROOT` stands for the folder that holds the project.
fn work() -> Vec<(&'static str, &'static str, Value)> {
    let in_repository = |mut arguments: Value| {
        arguments["repo_path"] = json!("ROOT/a");
        arguments
    };
    let status = || ("git", "git_status", in_repository(json!({})));
    let mut calls = vec![
        ("files", "list_allowed_directories", json!({})),
        ("files", "create_directory", json!({ "path": "ROOT/a/src/steps" })),
    ];
    for step in 0..11 {
        let path = format!("ROOT/a/src/steps/{step}.txt");
        calls.push((
            "files",
            "write_file",
            json!({ "path": path, "content": format!("step {step}\n") }),
        ));
        calls.push(("git", "git_add", in_repository(json!({ "files": ["src"] }))));
        calls.push(status());
    }
    let edits = json!([{ "oldText": "step 3", "newText": "the third step" }]);
    calls.extend([
        ("files", "edit_file", json!({ "path": "ROOT/a/src/steps/3.txt", "edits": edits })),
        ("files", "write_file", json!({ "path": "relative.txt", "content": "Where am I?" })),
        ("files", "write_file", json!({ "path": "ROOT/other/added.txt", "content": "Elsewhere" })),
        ("files", "read_text_file", json!({ "path": "ROOT/a/src/long.txt" })),
        ("files", "read_text_file", json!({ "path": "ROOT/a/src/missing.txt" })),
        (
            "files",
            "move_file",
            json!({ "source": "ROOT/a/src/steps/0.txt", "destination": "ROOT/a/src/0.txt" }),
        ),
        ("git", "git_reset", in_repository(json!({}))),
        ("git", "git_add", in_repository(json!({ "files": ["src"] }))),
        ("git", "git_commit", in_repository(json!({ "message": "Add the steps" }))),
    ]);
    calls
}

struct Outcome {
    tools: Vec<String>,
    results: Vec<String>,
    files: BTreeMap<String, String>,
}

fn project(kind: Kind, node: &Node, git: &Path) -> Machine {
    let mut m = Machine::new();
    // The commit's hash shows whether the server has the client's variables.
    for role in ["AUTHOR", "COMMITTER"] {
        m.0.set_env(&format!("GIT_{role}_NAME"), "Tester");
        m.0.set_env(&format!("GIT_{role}_EMAIL"), "tester@example.com");
        m.0.set_env(&format!("GIT_{role}_DATE"), "1700000000 +0000");
    }
    m.0.write(
        "a/src/long.txt",
        String::from_iter((0..180).map(|n| format!("This is line {n}.\n"))),
    );
    m.0.write("a/.gitignore", "/*\n!/src\n");
    m.folder("other");
    m.commit("a");
    let servers = json!({ "mcpServers": {
        "files": { "command": node.program, "args": [node.server("filesystem"), "src"] },
        "git": { "command": git },
    } });
    match kind {
        Kind::ClaudeCode => {
            m.write("a/.mcp.json", servers);
            let allow =
                ["mcp__files", "mcp__git__git_status", "mcp__git__git_add", "mcp__git__git_commit"];
            let permissions = json!({ "allow": allow, "deny": ["mcp__files__move_file"] });
            m.write("home/.claude/settings.json", json!({ "permissions": permissions }));
        }
        Kind::Cline => {
            m.write(&format!("{CLINE}/cline_mcp_settings.json"), servers);
            let settings = json!({ "telemetryOptOut": true, "autoUpdateEnabled": false });
            m.write(&format!("{CLINE}/global-settings.json"), settings);
        }
    }
    m
}

fn do_work(kind: Kind, binary: &Path, m: &Machine) -> Outcome {
    let model = Model::new();
    let command = |words: &str| {
        let mut command = Command::new(binary);
        command.env_clear().envs(m.0.env.clone()).envs(kind.variables(model.url()));
        command.env("TMPDIR", m.folder("home")).current_dir(m.folder("a"));
        command.args(words.split(' ')).stdin(Stdio::null()).stdout(Stdio::null());
        command
    };
    let (prefix, mut agent) = match kind {
        Kind::ClaudeCode => {
            let mut claude = command("-p go --permission-mode default --add-dir ../other");
            // It would otherwise begin without a server that is slow to start.
            claude.env("MCP_CONNECTION_NONBLOCKING", "0").env("MCP_CONNECT_TIMEOUT_MS", "60000");
            ("mcp__", claude)
        }
        Kind::Cline => {
            let auth =
                format!("auth -p openai-compatible -k dummy -m scripted -b {}/v1", model.url());
            assert!(command(&auth).status().unwrap().success());
            let mut cline = command("--json --retries 50");
            cline.arg("do the work");
            ("", cline)
        }
    };
    let _agent = Process(agent.spawn().unwrap());

    let offered = model.turn().unwrap()["tools"].take();
    let names = offered.as_array().unwrap().iter();
    let names =
        names.filter_map(|tool| tool["name"].as_str().or(tool["function"]["name"].as_str()));
    let mut tools = Vec::from_iter(names.filter(|name| name.contains("__")).map(String::from));
    tools.sort();
    let root = m.folder("").display().to_string();
    let mut results = Vec::new();
    for (server, tool, arguments) in work() {
        let arguments =
            serde_json::from_str(&arguments.to_string().replace("ROOT", &root)).unwrap();
        model.call(format!("{prefix}{server}__{tool}"), arguments);
        let result = last_result(&model.turn().unwrap()).replace(&root, "ROOT");
        results.push(format!("{tool}: {result}"));
    }

    let found = Command::new("find")
        .args([".", "-name", "*.txt", "-not", "-path", "./home/*"])
        .current_dir(&root)
        .output();
    let paths = String::from_utf8(found.unwrap().stdout).unwrap();
    let files = paths.lines().map(|path| (path.to_owned(), m.0.read(path))).collect();
    Outcome { tools, results, files }
}

/// Returns the outcome that both ways have.
fn compare(kind: Kind, client: &str, binary: &Path) -> Option<Outcome> {
    let node = Node::find()?;
    let git = git_server()?;
    let direct = do_work(kind, binary, &project(kind, &node, &git));
    let m = project(kind, &node, &git);
    m.adopt("a", client);
    let through = do_work(kind, binary, &m);

    for (through, direct) in through.results.iter().zip(&direct.results) {
        assert_eq!(through, direct);
    }
    assert_eq!(through.files, direct.files);
    assert_eq!(through.tools, direct.tools);
    assert_eq!(direct.files["./a/src/steps/3.txt"], "the third step\n");
    assert_contains(direct.results.last().unwrap(), "committed successfully");

    let calls = eventually("the last call is recorded", || {
        let calls = m.run("a", &["ledger", "list", "--json", "--limit", "0"]).exits(0).json_lines();
        calls.iter().any(|call| call["tool"] == "git__git_commit").then_some(calls)
    });
    assert!(
        calls.len() >= 40 && calls.iter().all(|call| call["run"] == calls[0]["run"]),
        "{calls:?}"
    );
    Some(direct)
}

#[test]
fn claude_code_does_the_same_work_with_no_new_prompt() {
    isolated(Kind::ClaudeCode, |binary| {
        let Some(outcome) = compare(Kind::ClaudeCode, "claude-code", binary) else { return };
        // Its roots took the place of `src`, its denial held, and it wanted to ask about one call.
        for file in ["./a/relative.txt", "./other/added.txt", "./a/src/steps/0.txt"] {
            assert!(outcome.files.contains_key(file), "{file} is not among {:?}", outcome.files);
        }
        let prompts =
            outcome.results.iter().filter(|result| result.contains("requested permissions"));
        assert_eq!(Vec::from_iter(prompts.map(|result| &result[..9])), ["git_reset"]);
    });
}

#[test]
fn cline_does_the_same_work() {
    isolated(Kind::Cline, |binary| {
        let Some(outcome) = compare(Kind::Cline, "cline", binary) else { return };
        // It has no roots, so the server kept to `src`.
        assert!(outcome.files.contains_key("./a/src/relative.txt"), "{:?}", outcome.files);
        assert!(!outcome.files.contains_key("./other/added.txt"));
    });
}
