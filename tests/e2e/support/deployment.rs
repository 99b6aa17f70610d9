//! A configuration in a temporary folder, and the commands run on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{eventually, toolgate_binary};

pub struct Deployment {
    folder: TempDir,
    /// The whole of the gateway's environment.
    pub env: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

impl Deployment {
    pub fn new() -> Self {
        let env = vec![("PATH".into(), std::env::var("PATH").unwrap())];
        let deployment = Self { folder: TempDir::new().unwrap(), env };
        deployment.configure("");
        deployment
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<String>) {
        self.env.push((name.into(), value.into()));
    }

    /// Writes `gateway.toml`, on a free port.
    pub fn configure(&self, settings: &str) {
        self.write("gateway.toml", format!("listen = '127.0.0.1:0'\n{settings}"));
    }

    pub fn namespace(&self, name: &str, text: impl AsRef<[u8]>) {
        self.write(&format!("namespaces/{name}.toml"), text);
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.root().join(file)
    }

    /// In one step, as a running process may be reading it.
    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(".draft"), contents).unwrap();
        fs::rename(self.path(".draft"), self.path(file)).unwrap();
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(toolgate_binary());
        command
            .args(args)
            .current_dir(self.root())
            .env_clear()
            .envs(self.env.clone())
            .stdin(Stdio::null());
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        let output = self.command(args).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    pub fn tools(&self) -> Value {
        self.run(&["tools", "--json"]).exits(0).json()
    }

    /// The result of `toolgate call`.
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.run(&["call", tool, "--json", "--args", &arguments.to_string()]).json()
    }

    pub fn ledger(&self) -> Vec<Value> {
        let listed = self.run(&["ledger", "list", "--json", "--limit", "0"]).exits(0);
        listed.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The ledger, once it has exactly `count` calls. A read's entry follows its answer.
    #[track_caller]
    pub fn ledger_of(&self, count: usize) -> Vec<Value> {
        let calls = eventually("the calls are recorded", || {
            Some(self.ledger()).filter(|l| l.len() >= count)
        });
        assert_eq!(calls.len(), count, "{calls:#?}");
        calls
    }

    #[track_caller]
    pub fn entry(&self, id: &str) -> Value {
        eventually("the call is recorded", || {
            self.ledger().into_iter().find(|call| call["id"] == id)
        })
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path(".toolgate/ledger.db")).unwrap()
    }
}
