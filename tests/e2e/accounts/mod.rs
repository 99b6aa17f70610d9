//! Accounts at upstreams: how people connect theirs, and how they are kept.

mod offboarding;
mod owners;
mod page;
mod providers;
mod service;
mod storage;
mod team;

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use service::{CLIENT, Manner, OAuthService};

use crate::support::*;

/// Runs a command that prints an address to open, and opens that as `user`.
fn authorizing(mut command: Command, user: &str) -> Output {
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut process = Process(child);
    let mut stderr = String::new();
    for line in BufReader::new(process.0.stderr.take().unwrap()).lines().map(Result::unwrap) {
        if line.starts_with("http") {
            Browser::of(user).open(&line).assert(200, "You can close this page");
        }
        stderr += &format!("{line}\n");
    }
    let mut stdout = String::new();
    process.0.stdout.take().unwrap().read_to_string(&mut stdout).unwrap();
    Output { code: process.exit_code().unwrap(), stdout, stderr }
}

/// Makes the shared login, as the service's user `operator`.
fn log_in(d: &Deployment, namespace: &str) -> Output {
    authorizing(d.command(&["login", namespace]), "operator")
}

/// Each account as its namespace, principal and state.
fn accounts(d: &Deployment) -> Vec<String> {
    let all = d.run(&["accounts", "list", "--json"]).exits(0).json_lines();
    let word = |value: &Value| value.as_str().unwrap_or("shared").to_owned();
    let line = |it: &Value| ["namespace", "principal", "state"].map(|key| word(&it[key])).join(" ");
    all.iter().map(line).collect()
}

fn governance(d: &Deployment) -> rusqlite::Connection {
    rusqlite::Connection::open(d.path(".toolgate/governance.db")).unwrap()
}

/// Whether any file of the state folder has `secret` in it.
pub fn is_in_state_folder(d: &Deployment, secret: &str) -> bool {
    fn has(path: &Path, secret: &str) -> bool {
        match std::fs::read_dir(path) {
            Ok(entries) => entries.flatten().any(|entry| has(&entry.path(), secret)),
            Err(_) => {
                std::fs::read(path).is_ok_and(|it| String::from_utf8_lossy(&it).contains(secret))
            }
        }
    }
    has(&d.path(".toolgate"), secret)
}
