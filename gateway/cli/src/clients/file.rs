//! A client's JSON file. It may have comments and trailing commas, and keeps them when it is edited.

use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;
use toolgate_config::{RESERVED_PREFIX, read_text_up_to};

use crate::error::Error;

/// Claude Code keeps its history beside its servers.
const MAX_MIB: u64 = 32;

pub struct ClientFile {
    pub path: PathBuf,
    /// Dropping it would empty `root`.
    document: CstRootNode,
    root: CstObject,
}

pub struct Entry {
    pub name: String,
    pub settings: Value,
    pub place: CstObjectProp,
}

impl ClientFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = read_text_up_to(path, MAX_MIB)
            .map_err(|error| Error::Unreadable { file: path.into(), cause: error.to_string() })?;
        Self::parse(path, &text)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self, Error> {
        let unreadable = |cause: String| Error::Unreadable { file: path.into(), cause };
        let options = ParseOptions {
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            ..ParseOptions::default()
        };
        let document = CstRootNode::parse(text, &options)
            .map_err(|error| unreadable(format!("it is not JSON: {error}")))?;
        let root = document
            .object_value_or_create()
            .ok_or_else(|| unreadable("it must hold a JSON object".into()))?;
        Ok(Self { path: path.into(), document, root })
    }

    /// The object under `key`, which is made if there is none.
    pub fn table(&self, key: &str) -> Option<CstObject> {
        self.root.object_value_or_create(key)
    }

    pub fn text(&self) -> String {
        self.document.to_string()
    }

    /// Those that Claude Code keeps for the current folder come first, as they win there.
    pub fn servers(&self) -> Vec<Entry> {
        let here = std::env::current_dir().unwrap_or_default();
        let paths: [&[&str]; 4] = [
            &["projects", &here.to_string_lossy(), "mcpServers"],
            &["mcpServers"],
            &["servers"],
            &["mcp", "servers"],
        ];
        let tables = paths.into_iter().filter_map(|path| {
            path.iter().try_fold(self.root.clone(), |table, key| table.object_value(key))
        });
        let entry = |place: CstObjectProp| {
            let mut settings = place.value()?.to_serde_value()?;
            // Cline's nested shape.
            if let Some((Value::Object(inner), outer)) =
                settings.get("transport").cloned().zip(settings.as_object_mut())
            {
                outer.extend(inner);
            }
            Some(Entry { name: place.name()?.decoded_value().ok()?, settings, place })
        };
        tables.flat_map(|table| table.properties()).filter_map(entry).collect()
    }
}

pub fn is_toolgate(entry: &Entry) -> bool {
    let program = entry
        .settings
        .get("command")
        .and_then(Value::as_str)
        .and_then(|path| Path::new(path).file_stem());
    entry.name.eq_ignore_ascii_case(RESERVED_PREFIX)
        || program.is_some_and(|name| name == RESERVED_PREFIX)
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
