//! Which processes are alive. Each holds a lock on a file of its own, and the kernel releases it
//! however the process ends, so there is no heartbeat to miss and no process id to be reused.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use ulid::Ulid;

use crate::error::{Result, StoreError};
use crate::folder::{StateFolder, create_private};

/// This process, as the ledger knows it.
#[derive(Debug)]
pub struct ProcessLock {
    pub id: String,
    path: PathBuf,
    _locked: File,
}

impl ProcessLock {
    /// Joins the folder, and clears away the files of owners that have died.
    pub fn register(folder: &StateFolder) -> Result<Self> {
        // Otherwise a file could be cleared away between its creation and its locking.
        let _guard = folder.lock()?;
        let owners = folder.owners();
        for entry in fs::read_dir(&owners).map_err(StoreError::at(&owners))?.flatten() {
            if is_dead(folder, &entry.file_name().to_string_lossy()) {
                let _ = fs::remove_file(entry.path());
            }
        }
        let id = Ulid::generate().to_string();
        let path = owners.join(&id);
        let file = create_private(&path).map_err(StoreError::at(&path))?;
        file.lock().map_err(StoreError::at(&path))?;
        Ok(Self { id, path, _locked: file })
    }
}

impl Drop for ProcessLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// True only when that is certain: a live owner's calls must never be declared `uncertain`.
pub fn is_dead(folder: &StateFolder, owner: &str) -> bool {
    match File::open(folder.owners().join(owner)) {
        Ok(file) => file.try_lock_shared().is_ok(),
        Err(error) => error.kind() == ErrorKind::NotFound,
    }
}

pub fn any_alive(folder: &StateFolder) -> Result<bool> {
    let all = fs::read_dir(folder.owners()).map_err(StoreError::at(&folder.owners()))?;
    Ok(all.flatten().any(|entry| !is_dead(folder, &entry.file_name().to_string_lossy())))
}
