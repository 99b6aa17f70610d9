//! What the commands print, word for word. Each `snapshots/*.console` is a shell session: its
//! commands are run again, and `UPDATE_SNAPSHOTS=1` writes down what they print now.

use std::fs;
use std::process::Command;

use regex::Regex;

use crate::onboarding::{fresh, server};
use crate::support::*;

const UNSTABLE: [(&str, &str); 8] = [
    (r"\b[0-9A-Z]{26}\b", "[ID]"),
    (r"\b[0-9a-f]{64}\b", "[HASH]"),
    (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[TIME]"),
    (r"\d+\.\d+ m?s\b", "[SPAN]"),
    (r"[█·]{24}", "[BAR]"),
    (r"toolgate-cli/[\d.]+", "toolgate-cli"),
    (r"os error \d+", "os error"),
    // A column is as wide as its times.
    (r"(TIME|\[SPAN\]) {2,}", "$1  "),
];

fn replay(name: &str) {
    let (mut d, file) =
        (fresh(), project_root().join(format!("tests/e2e/snapshots/{name}.console")));
    let programs = toolgate_binary().canonicalize().unwrap().with_file_name("");
    d.set_env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
    let servers = json!({ "notes": server(&d, "notes"), "gone": { "command": "no-such-program" } });
    d.write("servers.json", json!({ "mcpServers": servers }).to_string());
    let (expected, mut printed) = (fs::read_to_string(&file).unwrap(), String::new());
    for command in expected.lines().filter_map(|line| line.strip_prefix("$ ")) {
        let mut shell = Command::new("sh");
        let output = shell
            .arg("-c")
            .arg(format!("exec 2>&1; {command}"))
            .current_dir(d.root())
            .env_clear()
            .envs(d.env.clone())
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout)
            .unwrap()
            .replace(d.root().canonicalize().unwrap().to_str().unwrap(), "[HERE]")
            .replace(programs.to_str().unwrap(), "[BIN]/");
        let text = UNSTABLE.iter().fold(text, |text, (pattern, mark)| {
            Regex::new(pattern).unwrap().replace_all(&text, *mark).into()
        });
        let status =
            output.status.code().filter(|code| *code != 0).map(|code| format!("[exit {code}]\n"));
        printed += &format!("$ {command}\n{text}{}\n", status.unwrap_or_default());
    }
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        return fs::write(file, printed).unwrap();
    }
    for (printed, expected) in printed.split("\n$ ").zip(expected.split("\n$ ")) {
        assert!(printed == expected, "expected:\n{expected}\nprinted:\n{printed}");
    }
}

#[test]
fn getting_started() {
    replay("start");
}

#[test]
fn looking_back() {
    replay("look");
}

#[test]
fn mistakes() {
    replay("mistakes");
}
