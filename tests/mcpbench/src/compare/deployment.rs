//! A gateway's files, and its process.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use super::{Bench, OTHER_CORE, PROXY_CORE};
use crate::process::{Process, free_port};
use crate::{Result, http};

const KEY: &str = "tg_mcpbench_0123456789abcdefghijklmnopqrstuv";
pub const CREDENTIAL: &str = "authorization: Bearer tg_mcpbench_0123456789abcdefghijklmnopqrstuv";
/// One matches outright, and two have conditions to evaluate.
const APPLYING: &str = r#"
[[rule]]
id     = "developers"
groups = ["developers"]
action = "allow"

[[rule]]
id     = "no-secrets"
tools  = ["bench__*"]
action = "deny"
when   = 'args.text.matches("(?i)password|secret")'

[[rule]]
id     = "long-texts"
tools  = ["bench__echo", "bench__write", "bench__blob", "bench__slow"]
action = "ask"
when   = 'size(args.text) > 1000'

[[limit]]
id   = "rate"
rate = "1000000/s"

[[output]]
id         = "budget"
max_tokens = 8000

[[redact]]
id = "credentials"
"#;

/// The policy that `init` writes. Only its rate is raised, which would stop the load at once.
pub fn baseline() -> String {
    include_str!("../../../../policies/baseline.toml").replace("50/s", "1000000/s")
}

/// A policy of this many rules, of which 3 apply, with a rate, a budget in tokens and a redaction.
pub fn policy(rules: usize) -> String {
    let other = |n| {
        format!(
            "[[rule]]\nid = 'r{n}'\ntools = ['bench__extra_{n}']\naction = 'deny'\nwhen = 'args.text.startsWith(\"x{n}\")'\n"
        )
    };
    (3..rules).map(other).collect::<String>() + APPLYING
}

pub struct Setup {
    pub policy: String,
    /// The port of its upstream, or `None` for a child on stdio.
    pub upstream: Option<u16>,
    pub trust: &'static str,
    /// More for `gateway.toml`, and for the namespace.
    pub gateway: String,
    pub namespace: &'static str,
    /// Further files, by their paths in the folder.
    pub files: Vec<(String, String)>,
}

pub struct Deployment {
    toolgate: PathBuf,
    pub folder: PathBuf,
    port: u16,
    admin: u16,
}

impl Deployment {
    /// Writes it, and pins its tools.
    pub fn new(bench: &Bench, name: &str, setup: Setup) -> Result<Self> {
        let (folder, port, admin) = (bench.scratch.path().join(name), free_port()?, free_port()?);
        let source = match setup.upstream {
            Some(port) => format!("url = 'http://127.0.0.1:{port}/mcp'"),
            None => format!(
                "command = ['taskset', '-c', '{OTHER_CORE}', {:?}, 'upstream', '--listen', 'stdio', '--extra-tools', '95']",
                bench.me
            ),
        };
        let principal = format!("[principals.bench]\nkey = '{KEY}'\ngroups = ['developers']");
        for (file, text) in [
            (
                "gateway.toml",
                format!(
                    "listen = '127.0.0.1:{port}'\nadmin.listen = '127.0.0.1:{admin}'\n{}\n{principal}",
                    setup.gateway
                ),
            ),
            (
                "namespaces/bench.toml",
                format!(
                    "trust = '{}'\nprefix = ''\n{}\n[mcp]\n{source}",
                    setup.trust, setup.namespace
                ),
            ),
            ("policies/policy.toml", setup.policy),
        ] {
            fs::create_dir_all(folder.join(file).parent().ok_or("no folder")?)?;
            fs::write(folder.join(file), text)?;
        }
        for (file, text) in setup.files {
            fs::write(folder.join(file), text)?;
        }
        let own = Self { toolgate: bench.toolgate.clone(), folder, port, admin };
        own.json(&["lock"]).map(|_| own)
    }

    pub fn serve(&self) -> Result<Process> {
        Process::start_at(self.port, PROXY_CORE, &self.toolgate, |command, _| {
            command.args(["serve", "-c"]).arg(&self.folder);
            command.stderr(File::create(self.folder.join("log"))?);
            Ok(())
        })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/mcp", self.port)
    }

    pub fn stdio_command(&self) -> Vec<String> {
        let [toolgate, folder] = [&self.toolgate, &self.folder].map(|path| path.to_string_lossy());
        ["taskset", "-c", PROXY_CORE, &toolgate, "stdio", "--principal", "bench", "-c", &folder]
            .map(String::from)
            .into()
    }

    pub fn json(&self, words: &[&str]) -> Result<Value> {
        let output = Command::new(&self.toolgate)
            .args(words)
            .arg("--json")
            .current_dir(&self.folder)
            .output()?;
        serde_json::from_slice(&output.stdout)
            .map_err(|_| format!("{words:?}: {}", String::from_utf8_lossy(&output.stderr)).into())
    }

    /// The sum over its labels.
    pub fn metric(&self, name: &str) -> Result<f64> {
        let token = fs::read_to_string(self.folder.join(".toolgate/admin.token"))?;
        let text = http::get(self.admin, "/metrics", token.trim())?;
        let values = Vec::from_iter(
            text.lines()
                .filter(|line| line.starts_with(name))
                .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()),
        );
        if values.is_empty() {
            Err(format!("there is no metric {name}").into())
        } else {
            Ok(values.iter().sum())
        }
    }

    /// A speed counts only if the calls were recorded. A write has two entries.
    pub fn check_ledger(&self, expected: u64) -> Result<()> {
        std::thread::sleep(Duration::from_millis(200));
        let report = self.json(&["ledger", "verify"])?;
        let events = Command::new(&self.toolgate)
            .args(["ledger", "events", "--json", "--limit", "1000"])
            .current_dir(&self.folder)
            .output()?;
        let events = String::from_utf8(events.stdout)?.lines().count() as u64;
        if report["ok"] == true && report["entries"] == expected + events {
            return Ok(());
        }
        Err(format!(
            "{} does not hold {expected} entries and {events} events: {report}",
            self.folder.display()
        )
        .into())
    }
}
