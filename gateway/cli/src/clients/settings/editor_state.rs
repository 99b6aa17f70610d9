//! The `state.vscdb` databases, where VS Code and its forks record what was switched off in the UI.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, OptionalExtension};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::{is_absent, list_folder, read_settings, unreadable};
use crate::checkout::real_path;
use crate::clients::locations::among_settings;
use crate::error::Error;

const DATABASE: &str = "state.vscdb";

/// The `workspace.json` beside a workspace's database.
#[derive(Default, Deserialize)]
struct Workspace {
    folder: Option<String>,
}

#[derive(Default)]
pub struct EditorState {
    global_database: Option<PathBuf>,
    /// Each local folder that has been opened in the editor, with its database.
    workspaces: Vec<(PathBuf, PathBuf)>,
}

impl EditorState {
    /// `editor` is the name of its folder among the user's settings.
    pub fn read(editor: &str) -> Result<Self, Error> {
        let Some(settings) = among_settings(editor) else { return Ok(Self::default()) };
        let mut workspaces = Vec::new();
        for storage in list_folder(&settings.join("User/workspaceStorage"))? {
            let workspace: Workspace = read_settings(&storage.join("workspace.json"))?;
            let url = workspace.folder.and_then(|folder| Url::parse(&folder).ok());
            if let Some(folder) = url.and_then(|url| url.to_file_path().ok()) {
                workspaces.push((real_path(&folder), storage.join(DATABASE)));
            }
        }
        let global_database = Some(settings.join("User/globalStorage").join(DATABASE));
        Ok(Self { global_database, workspaces })
    }

    /// The database for all folders, and then those for `project`.
    pub fn databases(&self, project: &Path) -> Vec<PathBuf> {
        let own = self.workspaces.iter().filter(|(folder, _)| folder == project);
        self.global_database.iter().chain(own.map(|(_, database)| database)).cloned().collect()
    }

    pub fn known_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.workspaces.iter().map(|(folder, _)| folder.clone())
    }
}

/// The JSON under `key`, or the default if the database or the key does not exist.
pub fn read_item<T: DeserializeOwned + Default>(database: &Path, key: &str) -> Result<T, Error> {
    if is_absent(database) {
        return Ok(T::default());
    }
    let query = || {
        let connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        let sql = "SELECT CAST(value AS TEXT) FROM ItemTable WHERE key = ?1";
        connection.query_row(sql, [key], |row| row.get::<_, String>(0)).optional()
    };
    match query().map_err(|error| unreadable(database, error))? {
        Some(json) => serde_json::from_str(&json)
            .map_err(|error| unreadable(database, format!("in `{key}`: {error}"))),
        None => Ok(T::default()),
    }
}
