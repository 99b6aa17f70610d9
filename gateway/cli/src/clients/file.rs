//! A client's file, and the entries for servers in it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use toolgate_config::read_text_up_to;

use super::document::{self, Document, in_order};
use super::{ClientApp, EntryScope, FileLocation};
use crate::checkout;
use crate::error::Error;

/// Claude Code keeps its history beside its servers.
const MAX_MIB: u64 = 32;
/// Where files of any shape keep the servers that are not local to one project.
const TABLES: [&[&str]; 6] = [
    &["mcpServers"],
    &["servers"],
    &["mcp_servers"],
    &["mcp", "servers"],
    &["settings", "mcp", "servers"],
    &["customizations", "vscode", "mcp", "servers"],
];
/// The keys of an entry that say how its server is started or reached, in their usual order. Any
/// other, such as a timeout or a list of approved tools, is the client's own business.
pub(super) const LAUNCH_KEYS: [&str; 16] = [
    "type",
    "transport",
    "transportType",
    "command",
    "args",
    "url",
    "serverUrl",
    "httpUrl",
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token_env_var",
    "cwd",
    "env",
    "env_vars",
    "dev",
];

/// An entry's members under [`LAUNCH_KEYS`].
pub type Launch = Map<String, Value>;

pub struct ClientFile {
    pub path: PathBuf,
    pub location: FileLocation,
    /// The key of this project under Claude Code's `projects`.
    project_key: String,
    document: Document,
}

#[derive(Clone)]
pub struct ServerEntry {
    pub name: String,
    pub scope: EntryScope,
    /// The keys that lead to the table which holds it.
    pub table: Vec<String>,
    /// As the file has it.
    pub written: Value,
    /// The same, with Cline's nested `transport` flattened.
    pub settings: Value,
}

impl ServerEntry {
    fn new(name: String, scope: EntryScope, table: Vec<String>, written: Value) -> Self {
        let mut settings = written.clone();
        if let Some(Value::Object(inner)) = written.get("transport").cloned()
            && let Some(outer) = settings.as_object_mut()
        {
            outer.extend(inner);
        }
        Self { name, scope, table, written, settings }
    }

    /// This entry as it would be after [`ClientFile::set_launch`].
    pub fn with_launch(&self, launch: Launch) -> Self {
        let mut members = self.written.as_object().cloned().unwrap_or_default();
        members.retain(|key, _| !LAUNCH_KEYS.contains(&key.as_str()));
        members.extend(launch);
        Self::new(self.name.clone(), self.scope, self.table.clone(), members.into())
    }

    pub fn url(&self) -> Option<&str> {
        let urls = ["httpUrl", "url", "serverUrl"].map(|key| self.settings.get(key)?.as_str());
        urls.into_iter().flatten().map(str::trim).find(|url| !url.is_empty())
    }
}

pub fn launch_of(entry: &Value) -> Launch {
    let mut members = entry.as_object().cloned().unwrap_or_default();
    members.retain(|key, _| LAUNCH_KEYS.contains(&key.as_str()));
    members
}

fn owned(keys: &[&str]) -> Vec<String> {
    keys.iter().map(|key| (*key).to_owned()).collect()
}

impl ClientFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::read_copy(path, path)
    }

    /// Reads `copy` as if it were the file `path`.
    pub fn read_copy(path: &Path, copy: &Path) -> Result<Self, Error> {
        let text = read_text_up_to(copy, MAX_MIB)
            .map_err(|error| Error::Unreadable { file: copy.into(), cause: error.to_string() })?;
        Self::new(path, Document::parse(path, &text))
    }

    pub fn empty(path: &Path) -> Result<Self, Error> {
        Self::new(path, Document::empty(path))
    }

    /// A copy to edit.
    pub fn draft(&self) -> Result<Self, Error> {
        self.with_text(&self.text())
    }

    pub(super) fn with_text(&self, text: &str) -> Result<Self, Error> {
        Self::new(&self.path, Document::parse(&self.path, text))
    }

    fn new(path: &Path, document: Result<Document, String>) -> Result<Self, Error> {
        let unreadable = |cause: String| Error::Unreadable { file: path.into(), cause };
        let document = document.map_err(unreadable)?;
        let location = FileLocation::of(path)?;
        let project_key = checkout::main_root(&location.project)?.to_string_lossy().into_owned();
        let file = Self { path: path.into(), location, project_key, document };
        // Clients read the last of two equal keys, and removing that one would revive the first.
        match file.repeated_key() {
            Some(key) => Err(unreadable(format!("it has the key `{key}` twice; remove one"))),
            None => Ok(file),
        }
    }

    /// The scope of the servers at the top of the file.
    pub fn scope(&self) -> EntryScope {
        if self.location.is_shared { EntryScope::Project } else { EntryScope::User }
    }

    /// The keys that lead to the table for `app`'s servers of `scope`.
    pub fn table(&self, app: ClientApp, scope: EntryScope) -> Vec<String> {
        if let Some(entry) = self.servers().into_iter().find(|entry| entry.scope == scope) {
            return entry.table;
        }
        match (app, scope) {
            (_, EntryScope::Local) => local_table(&self.project_key),
            (ClientApp::Codex, _) => owned(&["mcp_servers"]),
            (ClientApp::VsCode, _) if self.path.ends_with("settings.json") => {
                owned(&["mcp", "servers"])
            }
            (ClientApp::VsCode, _) if !self.path.ends_with(".mcp.json") => owned(&["servers"]),
            _ => owned(&["mcpServers"]),
        }
    }

    pub fn text(&self) -> String {
        self.document.text()
    }

    /// Claude Code's local servers for this project come first, as they win here.
    pub fn servers(&self) -> Vec<ServerEntry> {
        self.servers_of(std::slice::from_ref(&self.project_key))
    }

    /// With Claude Code's local servers of every project.
    pub fn servers_of_all_projects(&self) -> Vec<ServerEntry> {
        self.servers_of(&self.document.keys(&owned(&["projects"])))
    }

    fn servers_of(&self, projects: &[String]) -> Vec<ServerEntry> {
        let mut entries = Vec::new();
        for (scope, table) in self.tables(projects) {
            for name in self.document.keys(&table) {
                let written = self.document.get(&table, &name).unwrap_or_default();
                if !is_comment(&name) || written.is_object() {
                    entries.push(ServerEntry::new(name, scope, table.clone(), written));
                }
            }
        }
        entries
    }

    fn tables(&self, projects: &[String]) -> Vec<(EntryScope, Vec<String>)> {
        let local = projects.iter().map(|project| (EntryScope::Local, local_table(project)));
        local.chain(TABLES.map(|table| (self.scope(), owned(table)))).collect()
    }

    fn repeated_key(&self) -> Option<String> {
        let tables = self.tables(std::slice::from_ref(&self.project_key));
        tables.into_iter().map(|(_, table)| table).chain([Vec::new()]).find_map(|table| {
            let mut seen = HashSet::new();
            let mut keys = self.document.keys(&table).into_iter();
            keys.find(|key| !is_comment(key) && !seen.insert(key.clone()))
        })
    }

    /// Makes the entry `name` start or reach its server as `launch` says, and keeps its other keys.
    pub fn set_launch(
        &mut self,
        table: &[String],
        name: &str,
        launch: &Launch,
    ) -> Result<(), Error> {
        let path = [table, &[name.to_owned()]].concat();
        for (position, member) in in_order(launch, &LAUNCH_KEYS).into_iter().enumerate() {
            if self.document.get(&path, member.0).as_ref() != Some(member.1) {
                self.set(&path, member, Some(position))?;
            }
        }
        for key in LAUNCH_KEYS.iter().filter(|key| !launch.contains_key(**key)) {
            self.document.remove(&path, key);
        }
        Ok(())
    }

    /// Sets each of `members` in the entry `name`, which is made if there is none.
    pub fn set_members(
        &mut self,
        table: &[String],
        name: &str,
        members: &Map<String, Value>,
    ) -> Result<(), Error> {
        let path = [table, &[name.to_owned()]].concat();
        let mut members = in_order(members, &LAUNCH_KEYS).into_iter();
        members.try_for_each(|member| self.set(&path, member, None))
    }

    fn set(
        &mut self,
        path: &[String],
        member: (&str, &Value),
        position: Option<usize>,
    ) -> Result<(), Error> {
        let edited = self.document.set(path, member, position, &LAUNCH_KEYS);
        edited
            .map_err(|cause| Error::NotEdited { file: self.path.clone(), cause: cause.to_string() })
    }

    pub fn remove(&mut self, entry: &ServerEntry) {
        self.document.remove(&entry.table, &entry.name);
    }

    /// Removes `table` and those around it, as far as they are empty and `original` lacks them.
    pub fn prune(&mut self, mut table: &[String], original: Option<&Self>) {
        while let Some((key, outer)) = table.split_last()
            && self.document.keys(table).is_empty()
            && original.is_none_or(|original| original.document.get(outer, key).is_none())
        {
            self.document.remove(outer, key);
            table = outer;
        }
    }

    /// Whether the two say the same, with the same comments.
    pub fn differs_only_in_layout(&self, other: &Self) -> bool {
        let own = self.text();
        let others = other.text();
        let words = |text: &str| String::from_iter(text.split_whitespace());
        words(&own) == words(&others)
            && document::value_of(&self.path, &own) == document::value_of(&self.path, &others)
    }
}

fn local_table(project: &str) -> Vec<String> {
    owned(&["projects", project, "mcpServers"])
}

/// People use a key such as "//" for a comment.
fn is_comment(key: &str) -> bool {
    key.starts_with(['/', '_', '#'])
}

/// `None` if there is no such file.
pub(super) fn text_of(path: &Path) -> Result<Option<String>, Error> {
    let unreadable =
        |error: std::io::Error| Error::Unreadable { file: path.into(), cause: error.to_string() };
    path.exists().then(|| read_text_up_to(path, MAX_MIB).map_err(unreadable)).transpose()
}

/// A file's value, for reading only.
pub(super) fn read_value(path: &Path) -> Result<Value, String> {
    let text = read_text_up_to(path, MAX_MIB).map_err(|error| error.to_string())?;
    document::value_of(path, &text)
}

/// The nearest name that a namespace can have. Empty if there is none.
pub fn namespace_for(server: &str) -> String {
    let words = server
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_')
        .filter(|word| !word.is_empty());
    let name = Vec::from_iter(words).join("-");
    let name = Vec::from_iter(name.split('_').filter(|word| !word.is_empty())).join("_");
    toolgate_wire::text::head(&name, 32).trim_end_matches('_').to_owned()
}
