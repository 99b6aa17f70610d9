//! A scripted upstream as a namespace of a deployment.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{Deployment, Process, scripted_binary, until, unused_port};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Stdio,
    Http,
}

impl Transport {
    pub const BOTH: [Self; 2] = [Self::Stdio, Self::Http];
}

pub struct Upstream<'a> {
    deployment: &'a Deployment,
    folder: String,
    pub port: u16,
    server: Option<Process>,
}

/// A definition that takes any arguments.
pub fn tool(name: &str, annotations: Value) -> Value {
    json!({ "name": name, "description": "Does as told.", "inputSchema": { "type": "object" }, "annotations": annotations })
}

impl Deployment {
    /// A stdio upstream whose tools have these names and no hints.
    pub fn offering(&self, name: &str, settings: &str, tools: &[&str]) -> Upstream<'_> {
        let tools: Vec<_> = tools.iter().map(|name| tool(name, json!({}))).collect();
        self.scripted(name, Transport::Stdio, settings, json!({ "tools": tools }))
    }

    /// A namespace for each real tool list, and the definitions under their prefixes. `None`, and
    /// a notice, if there is no corpus.
    pub fn corpus(&self) -> Option<Vec<Value>> {
        let files = std::fs::read_dir(super::peers::corpus("catalogs")?).unwrap();
        let mut tools = Vec::new();
        for path in files
            .map(|file| file.unwrap().path())
            .filter(|path| path.extension().unwrap() == "json")
        {
            let namespace = path.file_stem().unwrap().to_str().unwrap();
            let catalog: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
            for mut tool in catalog["tools"].as_array().unwrap().clone() {
                tool["name"] = format!("{namespace}__{}", tool["name"].as_str().unwrap()).into();
                tools.push(tool);
            }
            self.scripted(namespace, Transport::Stdio, "trust = 'reviewed'", catalog);
        }
        tools.sort_by_key(|tool| tool["name"].as_str().unwrap().to_owned());
        assert!(tools.len() > 100);
        Some(tools)
    }

    /// A stdio upstream with the default script.
    pub fn upstream(&self, name: &str, settings: &str) -> Upstream<'_> {
        self.scripted(name, Transport::Stdio, settings, json!({}))
    }

    /// `settings` follow the `mcp.command` or `mcp.url` key at the top of the namespace's file.
    pub fn scripted(
        &self,
        name: &str,
        transport: Transport,
        settings: &str,
        script: Value,
    ) -> Upstream<'_> {
        let mut upstream =
            Upstream { deployment: self, folder: format!("peers/{name}"), port: 0, server: None };
        upstream.set_script(script);
        let source = match transport {
            Transport::Stdio => format!(
                "mcp.command = [{:?}, {:?}]",
                scripted_binary(),
                self.path(&upstream.folder)
            ),
            Transport::Http => {
                upstream.port = unused_port();
                upstream.start();
                format!("mcp.url = 'http://127.0.0.1:{}/mcp'", upstream.port)
            }
        };
        self.namespace(name, format!("{source}\n{settings}"));
        upstream
    }
}

impl Upstream<'_> {
    /// Without `tools`, the script gets `read` and `write`.
    pub fn set_script(&self, mut script: Value) {
        if script.get("tools").is_none() {
            script["tools"] =
                json!([tool("read", json!({ "readOnlyHint": true })), tool("write", json!({}))]);
        }
        self.deployment.write(&format!("{}/script.json", self.folder), script.to_string());
    }

    /// Starts an HTTP upstream, on the same port each time.
    pub fn start(&mut self) {
        let mut command = Command::new(scripted_binary());
        command.arg(self.deployment.path(&self.folder)).arg(self.port.to_string());
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(child.stdout.take().unwrap()).lines().next();
        self.server = Some(Process(child));
        assert_eq!(port.unwrap().unwrap(), self.port.to_string());
    }

    pub fn stop(&mut self) {
        self.server = None;
    }

    /// Lets go of whatever waits for `file`.
    pub fn release(&self, file: &str) {
        self.deployment.write(&format!("{}/{file}", self.folder), "");
    }

    pub fn journal(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.deployment.path(&self.folder).join("journal"));
        // The last line may be half written.
        text.unwrap_or_default()
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    /// The id of each process that was started.
    pub fn starts(&self) -> Vec<u32> {
        let started = self.journal().into_iter().filter(|entry| entry["event"] == "started");
        started.map(|entry| entry["pid"].as_u64().unwrap() as u32).collect()
    }

    /// The journal's entries for `method`, each with its message parsed as `json`.
    pub fn received(&self, method: &str) -> Vec<Value> {
        let parsed = |mut entry: Value| {
            entry["json"] = serde_json::from_str(entry["message"].as_str()?).ok()?;
            (entry["json"]["method"].as_str().unwrap_or_default() == method).then_some(entry)
        };
        self.journal().into_iter().filter_map(parsed).collect()
    }

    pub fn subscriptions(&self) -> usize {
        self.journal().iter().filter(|entry| entry["event"] == "subscribed").count()
    }

    pub fn calls(&self) -> Vec<Value> {
        self.received("tools/call")
    }

    #[track_caller]
    pub fn wait_for_calls(&self, count: usize) {
        until("the calls arrive upstream", || self.calls().len() >= count);
    }
}
