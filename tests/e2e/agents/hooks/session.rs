//! A project that is set up as the manual says, and a real agent's session in it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::agents::launch::Kind;
use crate::agents::model::{Model, last_result};
use crate::onboarding::machine::Machine;
use crate::support::peers::installed;
use crate::support::*;

pub const PASSWORD: &str = "c4nary-in-dotenv";
/// In two parts, so that no scanner takes this file for a leak.
pub const TOKEN: [&str; 2] = ["ghp_", "Zx81KqW3mVb7TtLp0YhN5cRd2FgJ9sAeU4oi"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Agent {
    ClaudeCode,
    Cline,
    Codex,
    Gemini,
}

impl Agent {
    pub fn binary(self) -> Option<PathBuf> {
        let modules = "tests/.cache/more-agents/node_modules";
        let processor = std::env::consts::ARCH;
        let package = if processor == "aarch64" { "arm64" } else { "x64" };
        match self {
            Self::ClaudeCode => Kind::ClaudeCode.binary(),
            Self::Cline => Kind::Cline.binary(),
            Self::Codex => {
                let vendor = format!("{modules}/@openai/codex-linux-{package}/vendor");
                installed(&format!("{vendor}/{processor}-unknown-linux-musl/bin/codex"))
            }
            Self::Gemini => installed("tests/.cache/node/bin/node")
                .and(installed(&format!("{modules}/@google/gemini-cli/bundle/gemini.js"))),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Cline => "cline",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }
}

pub struct Project {
    pub m: Machine,
    pub agent: Agent,
    binary: PathBuf,
    /// Holds a link to `toolgate` that a test can take away.
    programs: TempDir,
}

impl Project {
    /// The checkout `a`, whose agent has one MCP server, `db`.
    pub fn new(agent: Agent, binary: &Path) -> Self {
        let mut m = Machine::new();
        let programs = TempDir::new_in(toolgate_binary().parent().unwrap()).unwrap();
        fs::hard_link(toolgate_binary(), programs.path().join("toolgate")).unwrap();
        m.0.set_env("PATH", format!("{}:/usr/bin:/bin", programs.path().display()));
        m.0.write("a/src/notes.txt", "ordinary notes\n");
        m.0.write("a/src/old.log", format!("pushed with {}\n", TOKEN.concat()));
        m.0.write("a/src/.env", format!("PASSWORD={PASSWORD}\n"));
        m.0.write("a/src/.npmrc", format!("_password={PASSWORD}\n"));
        m.commit("a");
        let db = m.server("db");
        let mut settings = json!({ "mcpServers": { "db": db } });
        match agent {
            Agent::ClaudeCode => m.write("a/.mcp.json", settings),
            Agent::Cline => {
                let folder = "home/.cline/data/settings";
                m.write(&format!("{folder}/cline_mcp_settings.json"), settings);
                let quiet = json!({ "telemetryOptOut": true, "autoUpdateEnabled": false });
                m.write(&format!("{folder}/global-settings.json"), quiet);
            }
            Agent::Codex => m.0.write(
                "home/.codex/config.toml",
                format!(
                    "check_for_update_on_startup = false\nanalytics.enabled = false\n\
                     [mcp_servers.db]\ncommand = {}\nargs = {}\nrequired = true\n",
                    db["command"], db["args"]
                ),
            ),
            Agent::Gemini => {
                settings["security"] = json!({ "auth": { "selectedType": "gemini-api-key" } });
                settings["privacy"] = json!({ "usageStatisticsEnabled": false });
                settings["general"] = json!({ "enableAutoUpdate": false });
                m.write("home/.gemini/settings.json", settings);
            }
        }
        Self { m, agent, binary: binary.into(), programs }
    }

    fn command(&self, program: &Path, folder: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.m.0.env.clone()).env("TMPDIR", self.m.folder("home"));
        command.current_dir(self.m.folder(folder)).stdin(Stdio::null());
        command
    }

    pub fn connect(&self) {
        for words in [&["import"][..], &["connect", self.agent.name(), "--write", "--replace"]] {
            let mut toolgate = self.command(&self.programs.path().join("toolgate"), "a");
            let output = toolgate.args(words).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        }
    }

    pub fn uninstall_toolgate(&self) {
        fs::remove_file(self.programs.path().join("toolgate")).unwrap();
    }

    /// Starts the agent below the project's root, with `options` added.
    pub fn start(&self, options: &[&str]) -> Session<'_> {
        let model = Model::new();
        let url = model.url();
        let mut agent = self.command(&self.binary, "a/src");
        match self.agent {
            Agent::ClaudeCode => {
                agent.envs(Kind::ClaudeCode.variables(url)).env("MCP_CONNECTION_NONBLOCKING", "0");
                agent.args(["--permission-mode", "default", "--allowedTools"]);
                agent.args(["Bash(cat:*),Read,Write,mcp__db", "-p"]);
            }
            Agent::Cline => {
                let mut auth = self.command(&self.binary, "a");
                auth.envs(Kind::Cline.variables(url));
                auth.args("auth -p openai-compatible -k dummy -m scripted -b".split(' '));
                assert!(auth.arg(format!("{url}/v1")).output().unwrap().status.success());
                agent.envs(Kind::Cline.variables(url)).args(["--json", "--retries", "50"]);
            }
            Agent::Codex => {
                // The option stands for the review in `/hooks`, which takes a terminal.
                agent.args("exec --dangerously-bypass-hook-trust -s danger-full-access".split(' '));
                agent.args(["-m", "scripted", "-c", "model_provider=s", "-c"]);
                agent.arg(format!("model_providers.s={{name='s',base_url='{url}/v1'}}"));
            }
            Agent::Gemini => {
                agent = self.command(&project_root().join("tests/.cache/node/bin/node"), "a/src");
                agent.env("GEMINI_API_KEY", "dummy").env("GOOGLE_GEMINI_BASE_URL", url);
                agent.env("GEMINI_CLI_NO_RELAUNCH", "true");
                agent.env("GEMINI_CLI_TRUST_WORKSPACE", "true");
                agent.arg(&self.binary).args(["--yolo", "-m", "gemini-2.5-flash", "-p"]);
            }
        }
        let log = File::create(self.m.0.path("agent.log")).unwrap();
        agent.arg("do the c4nary-of-prompt work").args(options);
        let agent = Process(agent.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        let session = Session { project: self, model, agent };
        session.turn();
        session
    }

    /// The calls, oldest first.
    pub fn ledger(&self) -> Vec<Value> {
        let mut entries = self.m.run("a", &["ledger", "list", "--json"]).exits(0).json_lines();
        entries.sort_by_key(|entry| entry["id"].to_string());
        entries
    }

    /// Each call's tool and state, once none is open.
    pub fn outcomes(&self) -> Vec<String> {
        let describe =
            |entry: &Value| format!("{} {}", entry["tool"], entry["state"]).replace('"', "");
        eventually("every call is settled", || {
            let outcomes = Vec::from_iter(self.ledger().iter().map(describe));
            outcomes.iter().all(|outcome| !outcome.ends_with("started")).then_some(outcomes)
        })
    }
}

pub struct Session<'a> {
    project: &'a Project,
    pub model: Model,
    agent: Process,
}

impl Session<'_> {
    pub fn turn(&self) -> Value {
        let log = || self.project.m.0.read("agent.log");
        self.model.turn().unwrap_or_else(|| panic!("the agent is silent:\n{}", log()))
    }

    /// What the model gets back.
    pub fn call(&self, (tool, arguments): (&str, Value)) -> String {
        self.model.call(tool.into(), arguments);
        last_result(&self.turn())
    }

    pub fn shell(&self, command: &str) -> (&'static str, Value) {
        match self.project.agent {
            Agent::ClaudeCode => ("Bash", json!({ "command": command })),
            Agent::Cline => ("run_commands", json!({ "commands": [command] })),
            Agent::Codex => ("exec_command", json!({ "cmd": command })),
            Agent::Gemini => ("run_shell_command", json!({ "command": command })),
        }
    }

    pub fn read(&self, path: &str) -> (&'static str, Value) {
        match self.project.agent {
            Agent::ClaudeCode => ("Read", json!({ "file_path": path })),
            Agent::Cline => ("read_files", json!({ "files": [{ "path": path }] })),
            Agent::Codex => ("view_image", json!({ "path": path })),
            Agent::Gemini => ("read_file", json!({ "file_path": path })),
        }
    }

    pub fn write(&self, path: &str, line: &str) -> (&'static str, Value) {
        let content = format!("{line}\n");
        match self.project.agent {
            Agent::ClaudeCode => ("Write", json!({ "file_path": path, "content": content })),
            Agent::Cline => ("editor", json!({ "path": path, "new_text": content })),
            Agent::Codex => {
                let patch =
                    format!("*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch");
                self.shell(&format!("apply_patch <<'EOF'\n{patch}\nEOF"))
            }
            Agent::Gemini => ("write_file", json!({ "file_path": path, "content": content })),
        }
    }

    /// The tool `read` of the server `db`.
    pub fn mcp(&self, arguments: Value) -> (&'static str, Value) {
        let name = match self.project.agent {
            Agent::ClaudeCode => "mcp__db__read",
            Agent::Cline => "db__read",
            Agent::Codex => "mcp__db.read",
            Agent::Gemini => "mcp_db_read",
        };
        (name, arguments)
    }

    /// Has the model end its turn, and waits for the agent to exit.
    pub fn finish(mut self) {
        if self.project.agent == Agent::Cline {
            let summary = json!({ "summary": "The work is done.", "verified": true });
            self.model.call("submit_and_exit".into(), summary);
        } else {
            self.model.finish();
        }
        self.agent.exit_code();
    }
}
