//! A configuration in a temporary folder, and the commands run on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{each, eventually, toolgate_binary};

pub struct Deployment {
    folder: TempDir,
    /// The whole of the gateway's environment.
    pub env: Vec<(String, String)>,
    /// The keys of `[store]`, dotted.
    pub store: String,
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

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

impl Deployment {
    pub fn new() -> Self {
        let env = vec![("PATH".into(), std::env::var("PATH").unwrap())];
        let deployment = Self { folder: TempDir::new().unwrap(), env, store: String::new() };
        deployment.configure("");
        deployment
    }

    /// One whose processes are replicas, with the shortest lease.
    pub fn sharing(postgres: &str, redis: Option<&str>) -> Self {
        let redis = redis.map(|url| format!("store.redis = '{url}'")).unwrap_or_default();
        let deployment = Self {
            store: format!("store.postgres = '{postgres}'\nstore.lease = '3s'\n{redis}"),
            ..Self::new()
        };
        deployment.configure("");
        deployment
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<String>) {
        self.env.push((name.into(), value.into()));
    }

    /// Writes `gateway.toml`, on a free port. No call is held for approval, or shown on the
    /// desktop, unless `settings` say so.
    pub fn configure(&self, settings: &str) {
        let wait = if settings.contains("approvals.wait") { "" } else { "approvals.wait = '0s'" };
        let notify =
            if settings.contains("approvals.notify") { "" } else { "approvals.notify = false" };
        self.write(
            "gateway.toml",
            format!("listen = '127.0.0.1:0'\n{wait}\n{notify}\n{}\n{settings}", self.store),
        );
    }

    pub fn policy(&self, text: &str) {
        self.write("policies/policy.toml", text);
    }

    pub fn namespace(&self, name: &str, text: impl AsRef<[u8]>) {
        self.write(&format!("namespaces/{name}.toml"), text);
    }

    pub fn agent(&self, name: &str, yaml: &str) {
        self.write(&format!("agents/{name}.agent.yaml"), yaml);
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

    /// Deletes the state folder. A running gateway may put a file there meanwhile, so it takes as
    /// many tries as it needs.
    pub fn remove_state(&self) {
        let state = self.path(".toolgate");
        eventually("the state folder is removed", || fs::remove_dir_all(&state).ok());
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
        self.run(&["ledger", "list", "--json", "--limit", "0"]).exits(0).json_lines()
    }

    /// The details of the ledger's events of this name, once there are at least `count`.
    #[track_caller]
    pub fn events(&self, name: &str, count: usize) -> Vec<Value> {
        eventually(&format!("the ledger has {count} of the event `{name}`"), || {
            let all =
                self.run(&["ledger", "events", "--json", "--limit", "1000"]).exits(0).json_lines();
            Some(each(all.iter().filter(|event| event["event"] == name), "detail"))
                .filter(|found| found.len() >= count)
        })
    }

    /// The open requests for approval.
    pub fn requests(&self) -> Vec<Value> {
        self.run(&["approvals", "list", "--json"]).exits(0).json_lines()
    }

    /// Answers the newest request, once there is one.
    #[track_caller]
    pub fn rule_on_request(&self, command: &str, options: &[&str]) -> Value {
        let request = eventually("approval is requested", || self.requests().pop());
        self.run(&[&["approvals", command, request["id"].as_str().unwrap()], options].concat())
            .exits(0);
        request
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

    /// Moves every time in a table of `governance.db` into the past.
    pub fn age(&self, table: &str, minutes: i64) {
        let db = rusqlite::Connection::open(self.path(".toolgate/governance.db")).unwrap();
        let mark = if table == "counters" { ", mark = mark - ?1" } else { "" };
        let sql = format!("UPDATE {table} SET expires_at = expires_at - ?1{mark}");
        assert!(db.execute(&sql, [minutes * 60_000_000]).unwrap() > 0);
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path(".toolgate/ledger.db")).unwrap()
    }
}
