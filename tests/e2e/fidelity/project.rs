//! A user's project, in which one real server is used directly and then through the gateway.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::support::peers::{Node, chromium, git_server, installed};
use crate::support::*;

const PAGE: &str = "<!DOCTYPE html><meta charset=utf-8><title>Shop</title><article><h1>Café</h1>\
    <p>Fish &amp; chips, fried to order.</p><input aria-label=Name>\
    <button onclick=\"this.textContent='Bought'\">Buy</button></article>";
/// The browser can look up no name, so it reaches nothing but the tests' own site.
const BROWSER_OPTIONS: &str = "--no-sandbox --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync \
    '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'";
/// These make the ids of commits the same in both sessions.
const GIT_VARIABLES: [(&str, &str); 6] = [
    ("GIT_AUTHOR_NAME", "Ann"),
    ("GIT_AUTHOR_EMAIL", "ann@example.com"),
    ("GIT_AUTHOR_DATE", "2026-01-02T03:04:05 +0000"),
    ("GIT_COMMITTER_NAME", "Ann"),
    ("GIT_COMMITTER_EMAIL", "ann@example.com"),
    ("GIT_COMMITTER_DATE", "2026-01-02T03:04:05 +0000"),
];

pub struct Project {
    pub d: Deployment,
    node: Node,
    /// What each `{NAME}` in `servers.toml` stands for.
    pub places: Vec<(&'static str, String)>,
    _site: Service,
}

/// What a client was given, and what its work left behind.
pub struct Session {
    /// As `tests/peers/session.ts` prints it.
    pub seen: Value,
    /// By path. A file that is not text has times in it, so only its name is kept.
    pub files: BTreeMap<String, Option<String>>,
}

impl Project {
    /// `None` if the servers are not installed.
    pub fn new() -> Option<Self> {
        let node = Node::find()?;
        let mut d = Deployment::new();
        fs::remove_file(d.path("gateway.toml")).unwrap();
        d.write("home/.keep", "");
        d.set_env("HOME", d.path("home").to_str().unwrap());
        for (name, value) in GIT_VARIABLES {
            d.set_env(name, value);
        }
        let site = Service::new(|request| match request.target.as_str() {
            "/" => Reply::new(200, "text/html; charset=utf-8", PAGE),
            "/long.txt" => Reply::new(200, "text/plain; charset=utf-8", long_text()),
            _ => Reply::new(404, "text/plain", "no such page"),
        });
        let paths = [
            ("{node}", node.program.clone()),
            ("{peers}", node.modules.clone()),
            ("{npm}", installed("tests/.cache/npm-servers/node_modules")?),
            ("{python}", installed("tests/.cache/python-servers")?),
            ("{git}", git_server()?),
            ("{browser}", d.path("home/browser")),
            ("{home}", d.path("home")),
            ("{data}", d.path("data")),
        ];
        let mut places = paths.map(|(name, path)| (name, path.display().to_string())).to_vec();
        places.push(("{site}", site.url.clone()));
        Some(Self { d, node, places, _site: site })
    }

    /// `None` if the machine has no browser.
    pub fn add_browser(&self) -> Option<()> {
        let script = format!("#!/bin/sh\nexec {:?} {BROWSER_OPTIONS} \"$@\"\n", chromium()?);
        self.d.write("home/browser", script);
        fs::set_permissions(self.d.path("home/browser"), PermissionsExt::from_mode(0o755)).unwrap();
        Some(())
    }

    pub fn fill_in(&self, template: &Value) -> Value {
        let fill = |json: String, (name, place): &(&str, String)| json.replace(name, place);
        serde_json::from_str(&self.places.iter().fold(template.to_string(), fill)).unwrap()
    }

    /// Takes the two steps of the manual, and returns the entry that the client then has.
    pub fn adopt(&self, name: &str, entry: &Value) -> Value {
        let mut entries = self.adopt_all(&json!({ name: entry }));
        assert_eq!(Vec::from_iter(entries.keys()), [name]);
        assert_ne!(entries[name]["command"], entry["command"]);
        entries[name].take()
    }

    /// The same for a table of entries.
    pub fn adopt_all(&self, servers: &Value) -> serde_json::Map<String, Value> {
        self.reset_data();
        self.d.write(".mcp.json", json!({ "mcpServers": servers }).to_string());
        self.d.run(&["import"]).exits(0);
        self.d.run(&["connect", "claude-code", "--write", "--replace"]).exits(0);
        let file: Value = serde_json::from_str(&self.d.read(".mcp.json")).unwrap();
        file["mcpServers"].as_object().unwrap().clone()
    }

    /// Launches one of the gateway's entries, as Claude Code does within one session.
    pub fn start(&self, entry: &Value) -> StdioClient {
        let mut command =
            self.command(Path::new(entry["command"].as_str().unwrap()), self.d.root());
        command.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
        command.env("CLAUDE_CODE_SESSION_ID", "one").env("CLAUDE_PROJECT_DIR", self.d.root());
        let mut client = StdioClient::start(command);
        client.initialize("2025-11-25");
        client
    }

    /// Has the official client launch `entry` and take `steps`, on the same data each time.
    pub fn session(&self, entry: &Value, steps: &[Value]) -> Session {
        self.reset_data();
        self.d.write("home/plan.json", json!({ "entry": entry, "steps": steps }).to_string());
        let mut client = self.command(&self.node.program, self.d.root());
        client.arg(project_root().join("tests/peers/session.ts")).arg("home/plan.json");
        let output = client.output().unwrap();
        assert!(output.status.success(), "{entry}: {}", String::from_utf8_lossy(&output.stderr));
        let mut files = BTreeMap::new();
        read_files(&self.d.path("data"), &mut files);
        Session { seen: serde_json::from_slice(&output.stdout).unwrap(), files }
    }

    /// A repository with one commit, and a change that is not committed.
    fn reset_data(&self) {
        let d = &self.d;
        if d.path("data").exists() {
            fs::remove_dir_all(d.path("data")).unwrap();
        }
        d.write("data/notes.md", "# Notes\n\nhéllo \"wörld\" 世界\n");
        d.write("data/long.txt", long_text());
        d.write("data/photo.png", noise(700_000));
        d.write("data/src/app.js", "var unused = 1;\nif (a == null) console.log(a);\n");
        let rules = r#"{ "no-unused-vars": "error", "no-undef": "warn" }"#;
        d.write("data/eslint.config.mjs", format!("export default [{{ rules: {rules} }}];\n"));
        for words in ["init -q -b main", "add notes.md src", "commit -q -m first"] {
            let mut git = self.command(Path::new("git"), &d.path("data"));
            assert!(git.args(words.split(' ')).status().unwrap().success());
        }
        d.write("data/notes.md", d.read("data/notes.md") + "More.\n");
    }

    fn command(&self, program: &Path, folder: &Path) -> Command {
        let mut command = Command::new(program);
        let programs = toolgate_binary().parent().unwrap().display().to_string();
        command.current_dir(folder).env_clear().envs(self.d.env.clone());
        command.env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()));
        command
    }
}

/// About 600 kB, which is more than a client would show its model.
fn long_text() -> String {
    String::from_iter((0..14_000).map(|n| format!("{n}: the \"quick\" brown föx jumps over it\n")))
}

fn noise(bytes: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(21);
    Vec::from_iter(std::iter::repeat_with(|| rng.u8(..)).take(bytes))
}

fn read_files(folder: &Path, files: &mut BTreeMap<String, Option<String>>) {
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if !path.is_dir() {
            let text = String::from_utf8(fs::read(&path).unwrap()).ok();
            files.insert(path.display().to_string(), text);
        } else if !path.ends_with(".git") {
            read_files(&path, files);
        }
    }
}
