//! The record of which files the configuration had when a gateway last ran on it. It is kept in the
//! state folder, and [`losses`](super::losses) compares the files with it.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::memory;
use crate::{Diagnostic, Gateway};

pub const FORMAT_VERSION: u32 = 1;
/// The main file's entry among the files, whatever it is called.
pub const MAIN_ENTRY: &str = "";
pub const RESTORE_OR_ACCEPT: &str = "restore it; if you meant it, run `toolgate accept files`";
/// What the name of the inventory's file begins with.
const FILE_KIND: &str = "files";

/// The files that a configuration had, by which their loss is noticed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inventory {
    pub(super) version: u32,
    /// The files that had settings, relative to the main file's folder.
    pub(super) files: BTreeSet<String>,
    /// The main file asked for credentials, or named another store than the default.
    pub(super) is_guarded: bool,
    /// Differs once another folder stands in the place of `policies`.
    pub(super) policies_id: Option<FolderId>,
    /// The state folder, unless it is the default.
    pub(super) state: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is of a newer toolgate")]
    NewerFormat,
}

impl Inventory {
    /// The inventory that was last [recorded](Self::record). It is empty before a first start.
    /// Blocks.
    pub fn recorded(gateway: &Gateway) -> Result<Self, Box<Diagnostic>> {
        for file in
            [memory::in_state(gateway, FILE_KIND), memory::in_default_state(gateway, FILE_KIND)]
        {
            let stored = Self::read(&file).map_err(|error| {
                let message =
                    format!("the list of the configuration's files cannot be read: {error}");
                Diagnostic::error(message).in_file(&file).help(RESTORE_OR_ACCEPT)
            })?;
            if let Some(inventory) = stored {
                return Ok(inventory);
            }
        }
        Ok(Self::default())
    }

    fn read(file: &Path) -> Result<Option<Self>, ReadError> {
        match memory::read::<Self>(file)? {
            Some(stored) if stored.version != FORMAT_VERSION => Err(ReadError::NewerFormat),
            stored => Ok(stored),
        }
    }

    /// Records files that have been put in force, or that an operator has accepted. Blocks.
    pub fn record(&self, gateway: &Gateway) -> io::Result<()> {
        memory::write(&memory::in_state(gateway, FILE_KIND), self)?;
        // An emptied main file leads to the default state folder, so a copy is kept there. If that
        // cannot be written, a gateway could not start on that folder either.
        if self.state.is_some() {
            let _ = memory::write(&memory::in_default_state(gateway, FILE_KIND), self);
        }
        Ok(())
    }
}

/// Tells one folder from another that later has its path. A file system soon gives a removed
/// folder's inode to the next, so the time of creation counts too.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FolderId {
    inode: u64,
    born: Option<SystemTime>,
}

impl FolderId {
    pub fn of(folder: &Path) -> Option<Self> {
        let metadata = folder.metadata().ok()?;
        let inode = metadata.ino();
        Some(Self { inode, born: metadata.created().ok().filter(|time| *time >= UNIX_EPOCH) })
    }
}
