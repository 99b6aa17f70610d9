//! `gateway.lock` on disk, shared by several processes. Everything here blocks.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use toolgate_wire::text::decode;

use crate::{Lock, LockFormatError};

#[derive(Debug, thiserror::Error)]
pub enum LockError {
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot use {}: {source}", path.display())]
    Format { path: PathBuf, source: LockFormatError },
    #[error(
        "{} is missing, and had pins; restore it from version control, \
         or run `toolgate lock` to pin afresh",
        path.display()
    )]
    Missing { path: PathBuf },
    #[error(
        "it has had pins, and gateway.lock has none; restore that from version control, \
         or run `toolgate lock` to pin afresh"
    )]
    PinsLost,
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
}

#[derive(Debug, Clone)]
pub struct LockFile {
    path: PathBuf,
}

impl LockFile {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned() }
    }

    /// A missing file is an empty lock.
    pub fn read(&self) -> Result<Lock, LockError> {
        let path = self.path.clone();
        match fs::read(&path).and_then(|bytes| Ok(decode(&bytes)?.into_owned())) {
            Ok(text) => Lock::parse(&text).map_err(|source| LockError::Format { path, source }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Lock::default()),
            Err(source) => Err(LockError::Read { path, source }),
        }
    }

    /// Applies `change` to what the file holds now, with other processes shut out, and replaces
    /// the file in one step. Returns the new contents.
    pub fn update(&self, change: impl FnOnce(&mut Lock)) -> Result<Lock, LockError> {
        let failed = |source| LockError::Write { path: self.path.clone(), source };
        let target = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        let folder = target.parent().unwrap_or(Path::new("."));
        // The file's own inode changes with each replacement, so its folder carries the lock.
        let guard = File::open(folder).map_err(failed)?;
        guard.lock().map_err(failed)?;

        let before = self.read()?;
        let mut lock = before.clone();
        change(&mut lock);
        if lock != before {
            replace(&target, folder, &lock.render())
                .and_then(|()| guard.sync_all())
                .map_err(failed)?;
        }
        Ok(lock)
    }
}

fn replace(target: &Path, folder: &Path, text: &str) -> io::Result<()> {
    let mut builder = tempfile::Builder::new();
    // Unlike a temporary file, the lock is for others to read.
    builder.permissions(fs::Permissions::from_mode(0o666));
    let mut draft = builder.prefix(".gateway.lock.").tempfile_in(folder)?;
    if let Ok(existing) = fs::metadata(target) {
        // A rename would succeed whatever the file's own mode says.
        if existing.permissions().readonly() {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is read-only"));
        }
        draft.as_file().set_permissions(existing.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(target)?;
    Ok(())
}
