//! Where a program that the gateway has started looks for the paths that it is given.
//!
//! Most take a relative path from their working folder. The reference filesystem server takes it
//! from the folders on its command line, or from the client's roots once it has been told of any.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::Value;
use tokio::time::timeout;
use toolgate_config::{Config, McpTransport, Program, UpstreamSource};
use toolgate_policy::{Footprint, ToolFacts};
use toolgate_store::files::{NamedPath, real_path};
use toolgate_wire::ClientCapabilities;
use toolgate_wire::abilities::LIST_ROOTS;
use toolgate_wire::input::Input;
use toolgate_wire::path::without_dots;

use super::names::{Names, path_in};
use crate::call::Call;
use crate::path::Outbound;

/// A client answers for its roots without asking its user.
const ROOTS_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ROOTS: usize = 16;

/// Without the variable, this asks the system's database of users, which is too slow for each call.
static HOME: LazyLock<Option<PathBuf>> = LazyLock::new(std::env::home_dir);

#[derive(Debug, Clone)]
pub struct ServerFolders {
    /// The client's roots, if it has been asked for them, and the folders on the command line.
    given: Vec<PathBuf>,
    cwd: PathBuf,
    /// The absolute paths among the program's variables, any of which may be its folder.
    in_variables: Vec<PathBuf>,
    home: Option<PathBuf>,
    /// All that its sandbox lets it change, if it has one.
    writable: Option<Vec<PathBuf>>,
    has_asked_for_roots: bool,
}

impl ServerFolders {
    /// `None` unless `tool` is a program on this machine.
    pub fn of(config: &Config, tool: &ToolFacts) -> Option<Self> {
        match &config.namespace(&tool.namespace)?.source {
            UpstreamSource::Mcp(mcp) => match &mcp.endpoint {
                McpTransport::Stdio(program) => Some(Self::of_program(program, &mcp.own_folders)),
                McpTransport::Http(_) => None,
            },
            UpstreamSource::Command(commands) => {
                let is_called = |name: &str| tool.name.ends_with(&format!("__{name}"));
                let tool = commands.tools.iter().find(|tool| is_called(&tool.name))?;
                Some(Self::of_program(&tool.program, &[]))
            }
            _ => None,
        }
    }

    /// For a server that a client has started itself, and of which nothing else is known.
    pub fn of_client(footprint: &Footprint) -> Option<Self> {
        Some(Self {
            given: Vec::from_iter(footprint.project.clone()),
            cwd: footprint.cwd.clone()?,
            in_variables: Vec::new(),
            home: footprint.home.clone(),
            writable: None,
            has_asked_for_roots: false,
        })
    }

    fn of_program(program: &Program, given: &[PathBuf]) -> Self {
        let is_folder = |(name, value): &&(String, String)| {
            value.starts_with('/') && !value.contains(':') && name != "HOME"
        };
        let own_home = program.env.iter().find(|(name, _)| name == "HOME");
        let sandbox = program.sandbox.as_ref().filter(|sandbox| !sandbox.best_effort);
        Self {
            given: given.to_vec(),
            cwd: program.cwd.clone(),
            in_variables: program.env.iter().filter(is_folder).map(|(_, at)| at.into()).collect(),
            home: own_home.map(|(_, home)| home.into()).or_else(|| HOME.clone()),
            writable: sandbox.map(|sandbox| sandbox.write.clone()),
            has_asked_for_roots: false,
        }
    }

    /// Asks the client for its roots, if the server is going to be given them. The adapter asks
    /// too, but only as it sends the call, which is too late.
    pub async fn add_roots(&mut self, call: &Call<'_>, outbound: &Outbound) {
        let source = &outbound.resolved().namespace().source;
        let are_followed = matches!(source, UpstreamSource::Mcp(mcp) if mcp.follows_roots);
        let abilities = call.relay.abilities & outbound.tool().may_ask;
        if self.has_asked_for_roots || !are_followed || !abilities.has(ClientCapabilities::ROOTS) {
            return;
        }
        self.has_asked_for_roots = true;
        let question =
            Input { key: "roots".into(), method: LIST_ROOTS.into(), params: "{}".into() };
        let Ok(answers) = call.relay.ask(vec![question]) else { return };
        let Ok(Ok(Ok(answers))) = call.unless_interrupted(timeout(ROOTS_TIMEOUT, answers)).await
        else {
            return;
        };
        let answer: Value = serde_json::from_str(&answers.concat()).unwrap_or_default();
        let roots = answer.get("roots").and_then(Value::as_array).into_iter().flatten();
        let folders = roots.filter_map(|root| path_in(root.get("uri")?.as_str()?));
        self.given.splice(..0, folders.filter(|folder| folder.is_absolute()).take(MAX_ROOTS));
    }

    pub fn cwd(&self) -> &Path {
        &self.cwd
    }

    pub fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    /// Every path that the program could take one of `wanted` for, which are among `names`.
    pub fn resolve(&self, wanted: &[PathBuf], names: &Names) -> Vec<NamedPath> {
        let own = Vec::from_iter(self.given.iter().chain([&self.cwd]).chain(&self.in_variables));
        let from_own =
            |name: &Path| Vec::from_iter(own.iter().map(|base| base.join(self.expanded(name))));
        let mut paths = Vec::new();
        for name in wanted {
            let mut meanings = from_own(name);
            for folder in names.folders.iter().filter(|folder| *folder != name) {
                meanings.extend(from_own(&self.expanded(folder).join(self.expanded(name))));
            }
            // The folder that a tool works in is not one that it takes away.
            let is_workplace = names.folders.contains(name) && names.paths.len() > 1;
            let is_recursive = names.is_recursive && !is_workplace;
            // The system takes `..` after following links, and Node and Python often before.
            let meanings = meanings.into_iter().flat_map(|path| [without_dots(&path), path]);
            let meanings = BTreeSet::from_iter(meanings);
            paths.extend(meanings.into_iter().map(|path| NamedPath { path, is_recursive }));
        }
        paths
    }

    /// The real path that the program most likely takes `name` for. `None` if that is outside the
    /// folders that it is there to work on. Blocks.
    pub fn resolve_within(&self, name: &str) -> Option<PathBuf> {
        let folders =
            if self.given.is_empty() { std::slice::from_ref(&self.cwd) } else { &self.given };
        let path =
            real_path(&without_dots(&folders.first()?.join(self.expanded(&path_in(name)?))))?;
        let is_in = |folders: &[PathBuf]| {
            folders.iter().filter_map(|folder| real_path(folder)).any(|top| path.starts_with(top))
        };
        (is_in(folders) && self.writable.as_deref().is_none_or(is_in)).then_some(path)
    }

    fn expanded(&self, name: &Path) -> PathBuf {
        match (name.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => name.to_owned(),
        }
    }
}
