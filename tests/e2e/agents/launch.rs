//! Starts the tests' own copy of an agent, with an empty environment and home and no network.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::peers::{agent, announce_skip};
use crate::support::*;

const IS_ISOLATED: &str = "TOOLGATE_TEST_IS_ISOLATED";

#[derive(Clone, Copy)]
pub enum Kind {
    ClaudeCode,
    Cline,
}

/// Runs the current test anew where there is only loopback, and there calls `test` with the agent's
/// binary.
pub fn isolated(kind: Kind, test: impl FnOnce(&Path)) {
    isolated_with(kind.binary(), test);
}

/// The same for any agent's `binary`, which is `None` if it is not installed.
pub fn isolated_with(binary: Option<PathBuf>, test: impl FnOnce(&Path)) {
    let in_namespace = || {
        let mut unshare = Command::new("unshare");
        unshare.args([
            "--map-root-user",
            "--net",
            "sh",
            "-c",
            r#"ip link set lo up && exec "$@""#,
            "sh",
        ]);
        unshare
    };
    let is_isolated = std::env::var_os(IS_ISOLATED).is_some();
    if !is_isolated
        && !in_namespace().arg("true").output().is_ok_and(|tried| tried.status.success())
    {
        return announce_skip("it needs `unshare`, `ip` and the right to make a network namespace");
    }
    let Some(binary) = binary else { return };
    if is_isolated {
        return test(&binary);
    }
    let mut again = in_namespace();
    again.arg(std::env::current_exe().unwrap()).env(IS_ISOLATED, "1");
    let run = again.args(["--exact", std::thread::current().name().unwrap()]).output().unwrap();
    let report = String::from_utf8_lossy(&[run.stdout, run.stderr].concat()).into_owned();
    assert!(run.status.success() && report.contains(" 1 passed"), "{report}");
}

impl Kind {
    pub fn binary(self) -> Option<PathBuf> {
        match self {
            Self::ClaudeCode => agent("@anthropic-ai/claude-code", "claude"),
            Self::Cline => agent("@cline/cli", "bin/cline"),
        }
    }

    /// What the model calls the gateway's tool.
    pub fn name_of(self, tool: &str) -> String {
        match self {
            Self::ClaudeCode => format!("mcp__toolgate__{tool}"),
            Self::Cline => format!("toolgate__{tool}"),
        }
    }

    /// Adds the gateway as the manual says: at `url`, or without one over stdio.
    pub fn start(self, binary: &Path, d: &Deployment, model: &str, url: Option<&str>) -> Process {
        d.write(
            "home/.cline/data/settings/global-settings.json",
            r#"{"telemetryOptOut":true,"autoUpdateEnabled":false}"#,
        );
        let command = |words: &str| {
            let (mut command, home) = (Command::new(binary), d.path("home"));
            command
                .env_clear()
                .envs(d.env.clone())
                .env("HOME", &home)
                .env("TMPDIR", &home)
                .current_dir(home);
            command.envs(self.variables(model)).args(words.split(' ')).stdin(Stdio::null());
            command
        };
        let run = |command: &mut Command| {
            let output = command.output().unwrap();
            assert!(output.status.success(), "{output:?}");
        };
        let mut add = command(match self {
            Self::ClaudeCode => "mcp add toolgate",
            Self::Cline => "mcp add toolgate --yes",
        });
        run(match url {
            Some(url) => add.args(["--transport", "http", url]),
            None => add
                .arg("--")
                .arg(toolgate_binary())
                .args(["stdio", "-c"])
                .arg(d.path("gateway.toml")),
        });
        let mut agent = match self {
            Self::ClaudeCode => {
                command("-p go --permission-mode default --allowedTools mcp__toolgate")
            }
            Self::Cline => {
                run(&mut command(&format!(
                    "auth -p openai-compatible -k dummy -m scripted -b {model}/v1"
                )));
                let mut cline = command("--json --retries 50");
                cline.arg("run the script");
                cline
            }
        };
        let log = File::create(d.path("agent.log")).unwrap();
        Process(agent.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    pub fn variables(self, model: &str) -> Vec<(&str, &str)> {
        match self {
            Self::ClaudeCode => vec![
                ("ANTHROPIC_API_KEY", "dummy"),
                ("ANTHROPIC_BASE_URL", model),
                ("ENABLE_TOOL_SEARCH", "false"),
                ("DISABLE_TELEMETRY", "1"),
                ("DISABLE_ERROR_REPORTING", "1"),
                ("DISABLE_AUTOUPDATER", "1"),
                ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ],
            Self::Cline => vec![
                ("CLINE_NO_AUTO_UPDATE", "1"),
                ("CLINE_TELEMETRY_DISABLED", "1"),
                ("CLINE_SESSION_BACKEND_MODE", "local"),
            ],
        }
    }
}
