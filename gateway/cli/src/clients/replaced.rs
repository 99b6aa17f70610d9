//! The record of what `connect` has changed in clients' files, by which it can be undone.
//!
//! It is kept in the state folder, as the entries may hold credentials.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolgate_config::{Config, memory};

use super::{ClientFile, ServerEntry};
use crate::checkout::{real_path, relative_path};
use crate::drafting;
use crate::error::Error;

const FILE_KIND: &str = "replaced";
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct ReplacedEntries {
    version: u32,
    entries: Vec<RecordedEntry>,
}

#[derive(Serialize, Deserialize)]
struct RecordedEntry {
    /// A project's file is relative to the deployment, so that the two can be moved together.
    file: PathBuf,
    #[serde(flatten)]
    entry: ReplacedEntry,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ReplacedEntry {
    pub table: Vec<String>,
    pub name: String,
    /// `None` if `connect` added the entry.
    pub earlier: Option<Value>,
}

impl ReplacedEntry {
    pub fn of(entry: &ServerEntry) -> Self {
        let earlier = Some(entry.written.clone());
        Self { table: entry.table.clone(), name: entry.name.clone(), earlier }
    }

    pub fn is_at(&self, table: &[String], name: &str) -> bool {
        self.table == table && self.name == name
    }
}

impl ReplacedEntries {
    pub fn read(config: &Config) -> Result<Self, Error> {
        let path = memory::in_state(&config.gateway, FILE_KIND);
        let unreadable = |cause: &str| Error::Unreadable {
            file: path.clone(),
            cause: format!("{cause}; delete it, and `disconnect` goes by the backups alone"),
        };
        // The cause of a failure to parse could quote a credential.
        match memory::read::<Self>(&path).map_err(|error| unreadable(&error.kind().to_string()))? {
            Some(record) if record.version == FORMAT_VERSION => Ok(record),
            Some(_) => Err(unreadable("it is of a newer toolgate")),
            None => Ok(Self { version: FORMAT_VERSION, entries: Vec::new() }),
        }
    }

    pub fn write(&self, config: &Config) -> Result<(), Error> {
        let path = memory::in_state(&config.gateway, FILE_KIND);
        let write = || {
            memory::create_state_folder(&config.gateway.state)?;
            drafting::write(&path, &serde_json::to_string(self)?, true)
        };
        write().map_err(|error| Error::NotEdited { file: path, cause: error.to_string() })
    }

    /// Every file that has entries on record.
    pub fn files(&self, config: &Config) -> Vec<PathBuf> {
        let in_deployment = |file: &Path| real_path(&config.gateway.folder.join(file));
        self.entries.iter().map(|recorded| in_deployment(&recorded.file)).collect()
    }

    pub fn of_file(&self, config: &Config, file: &ClientFile) -> Vec<ReplacedEntry> {
        let key = key_of(config, file);
        let own = self.entries.iter().filter(|recorded| recorded.file == key);
        own.map(|recorded| recorded.entry.clone()).collect()
    }

    pub fn add(&mut self, config: &Config, file: &ClientFile, entry: ReplacedEntry) {
        self.forget(config, file, &entry);
        self.entries.push(RecordedEntry { file: key_of(config, file), entry });
    }

    pub fn forget(&mut self, config: &Config, file: &ClientFile, entry: &ReplacedEntry) {
        let key = key_of(config, file);
        self.entries.retain(|own| own.file != key || !own.entry.is_at(&entry.table, &entry.name));
    }
}

fn key_of(config: &Config, file: &ClientFile) -> PathBuf {
    let path = real_path(&file.path);
    if file.location.is_shared {
        relative_path(&real_path(&config.gateway.folder), &path)
    } else {
        path
    }
}
