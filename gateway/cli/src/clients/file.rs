//! A client's JSON file. It may have comments and trailing commas, which an edit keeps.

use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;
use toolgate_config::read_text_up_to;

use super::{ClientApp, EntryScope, FileLocation};
use crate::checkout;
use crate::error::Error;

/// Claude Code keeps its history beside its servers.
const MAX_MIB: u64 = 32;

pub struct ClientFile {
    pub path: PathBuf,
    pub location: FileLocation,
    /// The key of this project under Claude Code's `projects`.
    project_key: String,
    /// Dropping it would empty `root`.
    document: CstRootNode,
    root: CstObject,
}

#[derive(Clone)]
pub struct ServerEntry {
    pub name: String,
    pub scope: EntryScope,
    pub settings: Value,
    /// Its node in the file, through which it is edited.
    pub property: CstObjectProp,
}

impl ClientFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = read_text_up_to(path, MAX_MIB)
            .map_err(|error| Error::Unreadable { file: path.into(), cause: error.to_string() })?;
        Self::parse(path, &text)
    }

    pub fn empty(path: &Path) -> Result<Self, Error> {
        Self::parse(path, "{}\n")
    }

    fn parse(path: &Path, text: &str) -> Result<Self, Error> {
        let unreadable = |cause: String| Error::Unreadable { file: path.into(), cause };
        let document = parse_json(text).map_err(unreadable)?;
        let root = document
            .object_value_or_create()
            .ok_or_else(|| unreadable("it must hold a JSON object".into()))?;
        let location = FileLocation::of(path)?;
        let project_key = checkout::main_root(&location.project)?.to_string_lossy().into_owned();
        let file = Self { path: path.into(), location, project_key, document, root };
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

    /// The object that holds `app`'s servers of `scope`. It is made if there is none.
    pub fn table(&self, app: ClientApp, scope: EntryScope) -> Result<CstObject, Error> {
        let keys: &[&str] = match (app, scope) {
            (_, EntryScope::Local) => &["projects", &self.project_key, "mcpServers"],
            (ClientApp::VsCode, _) if self.path.ends_with("settings.json") => &["mcp", "servers"],
            (ClientApp::VsCode, _) if !self.path.ends_with(".mcp.json") => &["servers"],
            _ => &["mcpServers"],
        };
        keys.iter().try_fold(self.root.clone(), |table, key| {
            table.object_value_or_create(key).ok_or_else(|| Error::NotEdited {
                file: self.path.clone(),
                cause: format!("its `{key}` is not an object"),
            })
        })
    }

    pub fn text(&self) -> String {
        self.document.to_string()
    }

    /// Claude Code's local servers for this project come first, as they win here.
    pub fn servers(&self) -> Vec<ServerEntry> {
        let entry = |scope, property: CstObjectProp| {
            let mut settings = property.value()?.to_serde_value()?;
            // Cline's nested shape.
            if let Some((Value::Object(inner), outer)) =
                settings.get("transport").cloned().zip(settings.as_object_mut())
            {
                outer.extend(inner);
            }
            Some(ServerEntry { name: key_of(&property)?, scope, settings, property })
        };
        let mut entries = Vec::new();
        for (scope, table) in self.tables() {
            entries.extend(table.properties().into_iter().filter_map(|one| entry(scope, one)));
        }
        entries
    }

    fn tables(&self) -> Vec<(EntryScope, CstObject)> {
        let paths: [(EntryScope, &[&str]); 4] = [
            (EntryScope::Local, &["projects", &self.project_key, "mcpServers"]),
            (self.scope(), &["mcpServers"]),
            (self.scope(), &["servers"]),
            (self.scope(), &["mcp", "servers"]),
        ];
        let find = |keys: &[&str]| {
            keys.iter().try_fold(self.root.clone(), |table, key| table.object_value(key))
        };
        paths.into_iter().filter_map(|(scope, keys)| Some((scope, find(keys)?))).collect()
    }

    fn repeated_key(&self) -> Option<String> {
        let tables = self.tables().into_iter().map(|(_, table)| table);
        tables.chain([self.root.clone()]).find_map(|table| {
            let mut seen = std::collections::HashSet::new();
            let mut keys = table.properties().into_iter().filter_map(|one| key_of(&one));
            // People repeat a key such as "//" for comments.
            keys.find(|key| !key.starts_with(['/', '_', '#']) && !seen.insert(key.clone()))
        })
    }
}

/// A file's value, for reading only. It is null if the file has only comments or spaces.
pub(super) fn read_json(path: &Path) -> Result<Value, String> {
    let text = read_text_up_to(path, MAX_MIB).map_err(|error| error.to_string())?;
    let document = parse_json(&text)?;
    Ok(document.value().and_then(|value| value.to_serde_value()).unwrap_or(Value::Null))
}

fn parse_json(text: &str) -> Result<CstRootNode, String> {
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        ..ParseOptions::default()
    };
    CstRootNode::parse(text, &options).map_err(|error| format!("it is not JSON: {error}"))
}

fn key_of(property: &CstObjectProp) -> Option<String> {
    property.name()?.decoded_value().ok()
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
