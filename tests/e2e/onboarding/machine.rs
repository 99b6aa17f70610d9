//! A home and several projects beside it, with a client that starts an entry as real ones do.

use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

pub const REPLACE: [&str; 4] = ["connect", "claude-code", "--write", "--replace"];
pub const SINGLE: [&str; 5] = ["connect", "claude-code", "--write", "--replace", "--single"];
pub const STATE: &str = "home/.claude.json";
pub const TOOLS: [&str; 4] = ["get_one", "get.two", "getaway", "read"];

pub struct Machine(pub Deployment);

impl Machine {
    pub fn new() -> Self {
        let mut d = super::fresh();
        let programs = toolgate_binary().with_file_name("");
        d.set_env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
        Self(d)
    }

    /// The real path of a folder, which is made if there is none.
    pub fn folder(&self, name: &str) -> PathBuf {
        std::fs::create_dir_all(self.0.path(name)).unwrap();
        self.0.path(name).canonicalize().unwrap()
    }

    /// An entry for a server with [`TOOLS`], whose variable `WHO` is `who`.
    pub fn server(&self, who: &str) -> Value {
        let tools = TOOLS.map(|name| tool(name, json!({ "readOnlyHint": true })));
        // A real client wants `serverInfo`, which the scripted server leaves out.
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} }, "serverInfo": { "name": who, "version": "1" } });
        let script = json!({ "tools": tools, "results": { "initialize": hello.to_string() } });
        self.write(&format!("peers/{who}/script.json"), script);
        let folder = self.folder(&format!("peers/{who}"));
        json!({ "command": scripted_binary(), "args": [folder], "env": { "WHO": who } })
    }

    pub fn was_started(&self, who: &str) -> bool {
        self.0.path(&format!("peers/{who}/journal")).exists()
    }

    /// `ROOT` in `contents` stands for the folder that holds the home and the projects.
    pub fn write(&self, file: &str, contents: Value) {
        let root = self.folder("");
        self.0.write(file, contents.to_string().replace("ROOT", root.to_str().unwrap()));
    }

    pub fn read(&self, file: &str) -> Value {
        serde_json::from_str(&self.0.read(file)).unwrap()
    }

    pub fn local_servers(&self, state: &str, project: &str) -> Value {
        self.read(state)["projects"][self.folder(project).to_str().unwrap()]["mcpServers"].take()
    }

    pub fn run(&self, folder: &str, args: &[&str]) -> Output {
        let output = self.0.command(args).current_dir(self.folder(folder)).output().unwrap();
        Output {
            code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn adopt(&self, folder: &str, client: &str) {
        self.run(folder, &["import"]).exits(0);
        self.run(folder, &["connect", client, "--write", "--replace"]).exits(0);
    }

    /// Imports, and puts one entry for all namespaces in the place of Claude Code's own.
    #[track_caller]
    pub fn adopt_as_one(&self, folder: &str) {
        self.run(folder, &["import"]).exits(0);
        self.run(folder, &SINGLE).exits(0);
    }

    #[track_caller]
    pub fn git(&self, folder: &str, words: &str) {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=Tester", "-c", "user.email=tester@example.com"]);
        git.args(words.split(' ')).current_dir(self.folder(folder));
        let output = git.env_clear().envs(self.0.env.clone()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    pub fn commit(&self, folder: &str) {
        for words in ["init", "add -A", "commit --allow-empty -m Work"] {
            self.git(folder, words);
        }
    }

    /// Starts `entry` for a client that is open in `folder`.
    pub fn start(&self, folder: &str, entry: &Value) -> StdioClient {
        let folder = self.folder(folder);
        let expand = |word: &Value| {
            word.as_str().unwrap().replace("${workspaceFolder}", folder.to_str().unwrap())
        };
        let mut command = Command::new(expand(&entry["command"]));
        command.args(entry["args"].as_array().unwrap().iter().map(expand)).current_dir(&folder);
        command.env_clear().envs(self.0.env.clone()).env("CLAUDE_PROJECT_DIR", &folder);
        for (name, value) in entry["env"].as_object().into_iter().flatten() {
            command.env(name, expand(value));
        }
        StdioClient::start(command)
    }

    /// Starts `entry`, and returns the answer to one call.
    pub fn call(&self, folder: &str, entry: &Value, tool: &str, arguments: Value) -> Value {
        let mut client = self.start(folder, entry);
        client.initialize("2025-11-25");
        client.call(tool, arguments)
    }

    /// The variable `name` of the server that answers `tool`.
    #[track_caller]
    pub fn variable(&self, folder: &str, entry: &Value, tool: &str, name: &str) -> Value {
        let answer = self.call(folder, entry, tool, json!({ "env": true }));
        serde_json::from_str::<Value>(text(&answer["result"])).unwrap()[name].take()
    }

    #[track_caller]
    pub fn working_folder(&self, folder: &str, entry: &Value, tool: &str) -> PathBuf {
        text(&self.call(folder, entry, tool, json!({ "cwd": true }))["result"]).into()
    }
}

pub fn keys(table: &Value) -> Vec<&str> {
    let mut keys = Vec::from_iter(table.as_object().into_iter().flatten().map(|(key, _)| &**key));
    keys.sort_unstable();
    keys
}
