//! A change to one file, worked out before anything is written.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use toolgate_config::Config;

use super::ignore;
use crate::clients::file::text_of;
use crate::clients::save::{delete_file, replace_text, save};
use crate::error::Error;

pub struct FileChange {
    pub path: PathBuf,
    /// `None` if there is no such file.
    pub before: Option<String>,
    pub after: Option<String>,
    /// The whole file is toolgate's, so it needs no backup.
    pub is_generated: bool,
}

pub struct ChangedFile {
    pub file: PathBuf,
    is_deleted: bool,
    backup: Option<PathBuf>,
}

impl ChangedFile {
    pub fn describe(&self) -> String {
        let file = self.file.display();
        match &self.backup {
            _ if self.is_deleted => format!("{file}, which held nothing else and is deleted"),
            Some(backup) => format!("{file}; the earlier one is {}", backup.display()),
            None => file.to_string(),
        }
    }

    pub fn to_json(&self) -> Value {
        json!({
            "file": self.file.to_string_lossy(),
            "deleted": self.is_deleted,
            "backup": self.backup.as_ref().map(|backup| backup.to_string_lossy()),
        })
    }
}

impl FileChange {
    /// No change yet.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let before = text_of(path)?;
        Ok(Self { path: path.into(), after: before.clone(), before, is_generated: false })
    }

    pub fn refusal(&self, cause: impl ToString) -> Error {
        Error::NotEdited { file: self.path.clone(), cause: cause.to_string() }
    }
}

/// Returns the files of hooks that have changed.
pub fn apply(config: &Config, changes: &[FileChange]) -> Result<Vec<ChangedFile>, Error> {
    let mut changed = Vec::new();
    for change in changes.iter().filter(|change| change.before != change.after) {
        let FileChange { path, before, after, is_generated } = change;
        let mut backup = None;
        match after {
            Some(text) if *is_generated => {
                write_generated(path, text).map_err(|error| change.refusal(error))?;
            }
            Some(text) => {
                backup = replace_text(config, path, before.as_deref().unwrap_or_default(), text)?;
            }
            None => delete_file(path)?,
        }
        if !ignore::is_list(path) {
            changed.push(ChangedFile { file: path.clone(), is_deleted: after.is_none(), backup });
        }
    }
    Ok(changed)
}

fn write_generated(path: &Path, text: &str) -> io::Result<()> {
    save(path, text)?;
    if text.starts_with("#!") {
        fs::set_permissions(path, Permissions::from_mode(0o755))?;
    }
    Ok(())
}
