//! What the tests are built from.

mod browser;
mod client;
mod deployment;
mod gateway;
mod gitea;
pub mod manual;
pub mod peers;
mod provider;
mod real_provider;
mod service;
mod stores;
pub mod tunnel;
mod upstream;

use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant};

pub use browser::{Browser, Page};
pub use client::{Client, HttpResponse, Pending, StdioClient, modern_meta};
pub use deployment::{Deployment, Output};
pub use gateway::Gateway;
pub use gitea::Gitea;
pub use provider::{ClaimsIn, Provider, Quirks, form};
pub use real_provider::RealProvider;
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use service::{Received, Reply, Service, description};
pub use stores::{Balancer, Postgres, Redis};
pub use upstream::{Transport, Upstream, tool};

pub const READ_ARTIFACT: &str = "toolgate__read_artifact";
pub const WITHHELD: &str = "toolgate__tools_are_withheld";
pub const DOWN: &str = "toolgate__server_is_down";
pub const TRUSTED: &str = "trust = 'trusted'";
/// Two principals, each with its name and `-key` for a key.
pub const ANN_AND_BOB: &str =
    "[principals.ann]\nkey = 'ann-key'\ngroups = ['ops']\n[principals.bob]\nkey = 'bob-key'\n";
/// The setting that sign-on needs, to go before any table.
pub const ENCRYPTED: &str = "store.encryption_key = 'a-key-for-tests-of-32-characters'\n";
/// Only a test that is failing waits this long.
const GIVE_UP: Duration = Duration::from_secs(60);

pub fn project_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn scripted_binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_scripted"))
}

pub fn toolgate_binary() -> PathBuf {
    scripted_binary().with_file_name("toolgate")
}

#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(began.elapsed() < GIVE_UP, "this never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn until(what: &str, mut check: impl FnMut() -> bool) {
    eventually(what, || check().then_some(()));
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// The first text block of a response, or of a bare result.
#[track_caller]
pub fn text(response: &Value) -> &str {
    let result = response.get("result").unwrap_or(response);
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {response}"))
}

/// Asserts that `response` is the gateway's own text-only error, and returns its call id.
#[track_caller]
pub fn assert_failure(response: &Value, code: &str, tool: &str) -> String {
    let result = response.get("result").unwrap_or(response);
    let rest = text(result).strip_prefix(&format!("{code}:{tool}:call_id="));
    let rest = rest.unwrap_or_else(|| panic!("expected {code} for {tool}, got {response}"));
    assert_eq!((&result["isError"], result.get("structuredContent")), (&json!(true), None));
    rest.split(' ').next().unwrap().to_owned()
}

/// `ok`, the code of the gateway's own error, or `unknown` for a tool that does not seem to exist.
#[track_caller]
pub fn outcome(response: &Value) -> String {
    if response["error"]["code"] == -32602 {
        return "unknown".into();
    }
    let is_error = response.get("result").unwrap_or(response)["isError"] == true;
    if is_error { text(response).split(':').next().unwrap() } else { "ok" }.into()
}

/// Asserts that `response` is a JSON-RPC error with this code, whose message begins so.
#[track_caller]
pub fn assert_error(response: &Value, code: i64, start: &str) {
    let message = response["error"]["message"].as_str().unwrap_or_default();
    assert!(
        response["error"]["code"] == code && message.starts_with(start),
        "expected {code} {start:?}, got {response}"
    );
}

/// The arguments that make a scripted tool answer with `result`.
pub fn answering(result: Value) -> Value {
    json!({ "raw": result.to_string() })
}

pub fn saying(text: &str) -> Value {
    answering(json!({ "content": [{ "type": "text", "text": text }] }))
}

/// The text of a response's block with this index.
#[track_caller]
pub fn block(response: &Value, index: usize) -> &str {
    response["result"]["content"][index]["text"]
        .as_str()
        .unwrap_or_else(|| panic!("no block {index} in {response}"))
}

/// The id that a shortened result's notice gives.
#[track_caller]
pub fn artifact_id(response: &Value) -> String {
    let rest = text(response)
        .split_once(&format!("{READ_ARTIFACT}, id "))
        .unwrap_or_else(|| panic!("no artifact in {response}"))
        .1;
    rest.trim_end_matches('.').to_owned()
}

/// One member of each element of an array.
pub fn each<'a>(items: impl IntoIterator<Item = &'a Value>, key: &str) -> Vec<Value> {
    items.into_iter().map(|item| item[key].clone()).collect()
}

/// Without the gateway's own tool, which every list has, and without its notices.
pub fn names(tools: &Value) -> Vec<Value> {
    let all = each(tools.as_array().unwrap_or_else(|| panic!("not a list: {tools}")), "name");
    all.into_iter()
        .filter(|name| [READ_ARTIFACT, WITHHELD, DOWN].iter().all(|own| name != own))
        .collect()
}

pub fn signal(pid: u32, signal: Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal)
        .unwrap();
}

/// A zombie counts as ended: an orphan's reaping is up to init.
pub fn is_running(pid: u32) -> bool {
    if let Ok(stat) = std::fs::read_to_string(format!("/proc/{pid}/stat")) {
        return !stat.contains(") Z ");
    }
    rustix::process::test_kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap()).is_ok()
}

/// A child that does not outlive its test.
pub struct Process(pub Child);

impl Process {
    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the process exits", || self.0.try_wait().unwrap()).code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A loopback port that nothing listens on. It is below the range that the system hands out, so
/// no other test's connection can take it before it is used.
pub fn unused_port() -> u16 {
    static NEXT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(0);
    let first = 20_000 + (std::process::id() % 100) as u16 * 100;
    let next = || first + NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    std::iter::repeat_with(next)
        .find(|port| std::net::TcpStream::connect(("127.0.0.1", *port)).is_err())
        .unwrap()
}
