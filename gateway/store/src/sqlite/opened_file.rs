//! Notices that a database's file has gone while it is open. SQLite would go on using one that
//! nobody else can open again.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{Result, StoreError};

#[derive(Debug)]
pub struct OpenedFile {
    path: PathBuf,
    inode: Option<u64>,
}

impl OpenedFile {
    pub fn new(path: PathBuf) -> Self {
        Self { inode: inode_of(&path), path }
    }

    pub fn check_in_place(&self) -> Result<()> {
        if self.inode.is_some() && inode_of(&self.path) == self.inode {
            return Ok(());
        }
        Err(StoreError::Moved(self.path.clone()))
    }
}

/// `None` for a file that is missing or empty.
fn inode_of(path: &Path) -> Option<u64> {
    path.metadata().ok().filter(|file| file.len() > 0).map(|file| file.ino())
}
