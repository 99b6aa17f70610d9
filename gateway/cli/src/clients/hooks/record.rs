//! The files that `connect` has put hooks into, and what each held before.
//!
//! With it `disconnect` finds a project's hooks from any folder, and restores to the byte a file
//! that nobody has edited since. It is kept in the state folder, as the files may hold credentials.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toolgate_config::{Config, memory};
use toolgate_hooks::HookClient;

use super::change::FileChange;
use crate::checkout::real_path;
use crate::drafting;
use crate::error::Error;

const FILE_KIND: &str = "hooks";

#[derive(Default, Serialize, Deserialize)]
pub struct HookRecord {
    files: Vec<RecordedFile>,
}

#[derive(Serialize, Deserialize)]
struct RecordedFile {
    client: String,
    path: PathBuf,
    /// `None` once the file has been edited between two runs of `connect`.
    texts: Option<Texts>,
}

#[derive(Serialize, Deserialize)]
struct Texts {
    /// `None` if `connect` made the file.
    earlier: Option<String>,
    written: Option<String>,
}

impl HookRecord {
    pub fn read(config: &Config) -> Result<Self, Error> {
        if !config.gateway.is_state_known {
            return Ok(Self::default());
        }
        let path = memory::in_state(&config.gateway, FILE_KIND);
        // The cause of a failure to parse could quote a credential.
        let record = memory::read(&path).map_err(|error| Error::Unreadable {
            cause: format!("{}; delete it, as the hooks can be removed without it", error.kind()),
            file: path.clone(),
        })?;
        Ok(record.unwrap_or_default())
    }

    pub fn write(&self, config: &Config) -> Result<(), Error> {
        let path = memory::in_state(&config.gateway, FILE_KIND);
        if !config.gateway.is_state_known || (self.files.is_empty() && !path.exists()) {
            return Ok(());
        }
        let write = || {
            memory::create_state_folder(&config.gateway.state)?;
            drafting::write(&path, &serde_json::to_string(self)?, true)
        };
        write().map_err(|error| Error::NotEdited { file: path, cause: error.to_string() })
    }

    pub fn files(&self, client: HookClient) -> impl Iterator<Item = PathBuf> {
        let own = self.files.iter().filter(move |file| file.client.parse() == Ok(client));
        own.map(|file| file.path.clone())
    }

    /// The file as it was without the hooks, if it is still as `connect` left it.
    pub fn earlier_text(&self, change: &FileChange) -> Option<Option<String>> {
        let path = key_of(&change.path);
        let texts = self.files.iter().find(|file| file.path == path)?.texts.as_ref()?;
        (texts.written == change.before).then(|| texts.earlier.clone())
    }

    /// `had_hooks` says that the text before `change` had some that it replaces.
    pub fn add(&mut self, client: HookClient, change: &FileChange, had_hooks: bool) {
        let earlier =
            if had_hooks { self.earlier_text(change) } else { Some(change.before.clone()) };
        let texts = earlier.map(|earlier| Texts { earlier, written: change.after.clone() });
        self.forget(&change.path);
        let client = <&str>::from(client).to_owned();
        self.files.push(RecordedFile { client, path: key_of(&change.path), texts });
    }

    pub fn forget(&mut self, path: &Path) {
        let path = key_of(path);
        self.files.retain(|file| file.path != path);
    }
}

/// The file may be a link, and its own place tells its project.
fn key_of(path: &Path) -> PathBuf {
    real_path(path.parent().unwrap_or(path)).join(path.file_name().unwrap_or_default())
}
