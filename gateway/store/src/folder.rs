//! The files of the state folder, all readable by their owner only.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::database::{Format, LEDGER};
use crate::{Seal, StoreError};

const KEY_FORMAT: &str = "toolgate-key-1:";
const ADMIN_FORMAT: &str = "toolgate-admin-1-";

#[derive(Debug, Clone)]
pub struct StateFolder {
    root: PathBuf,
}

impl StateFolder {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned() }
    }

    pub fn file(&self, format: &Format) -> PathBuf {
        self.root.join(format.file)
    }

    pub fn database(&self) -> PathBuf {
        self.file(&LEDGER)
    }

    /// Differs once the database's path leads to another file, or to none.
    pub fn database_identity(&self) -> Option<u64> {
        let metadata = fs::metadata(self.database()).ok()?;
        #[cfg(unix)]
        return Some(std::os::unix::fs::MetadataExt::ino(&metadata));
        #[cfg(not(unix))]
        metadata.is_file().then_some(0)
    }

    pub fn owners(&self) -> PathBuf {
        self.root.join("owners")
    }

    pub fn artifacts(&self) -> PathBuf {
        self.root.join("artifacts")
    }

    pub fn admin_url(&self) -> PathBuf {
        self.root.join("admin.url")
    }

    pub fn key_file(&self) -> PathBuf {
        self.root.join("seal.key")
    }

    pub fn create(&self) -> Result<(), StoreError> {
        let is_new = !self.root.exists();
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(self.owners()).map_err(StoreError::at(&self.root))?;
        builder.create(self.artifacts()).map_err(StoreError::at(&self.root))?;
        if is_new {
            // Arguments of past calls must not ride along in someone's `git add .`.
            fs::write(self.root.join(".gitignore"), "*\n").map_err(StoreError::at(&self.root))?;
        }
        Ok(())
    }

    /// Shuts other processes out of setting up, until the guard is dropped.
    pub fn lock(&self) -> Result<File, StoreError> {
        let guard = File::open(self.owners()).map_err(StoreError::at(&self.root))?;
        guard.lock().map_err(StoreError::at(&self.root))?;
        Ok(guard)
    }

    pub fn seal_key(&self) -> Result<Seal, StoreError> {
        let path = self.key_file();
        let _guard = self.lock()?;
        if !path.exists() {
            self.write_new_key(&path, KEY_FORMAT).map_err(StoreError::at(&path))?;
        }
        let text = fs::read_to_string(&path).map_err(StoreError::at(&path))?;
        let bytes = text.trim().strip_prefix(KEY_FORMAT).and_then(|key| hex::decode(key).ok());
        bytes
            .and_then(|bytes| bytes.try_into().ok())
            .map(Seal::new)
            .ok_or(StoreError::DamagedKey(path))
    }

    /// Made when it is first wanted.
    pub fn admin_token(&self) -> Result<String, StoreError> {
        let (path, _guard) = (self.root.join("admin.token"), self.lock()?);
        if !path.exists() {
            self.write_new_key(&path, ADMIN_FORMAT).map_err(StoreError::at(&path))?;
        }
        let token = fs::read_to_string(&path).map_err(StoreError::at(&path))?.trim().to_owned();
        Some(token)
            .filter(|token| token.strip_prefix(ADMIN_FORMAT).is_some_and(|rest| rest.len() == 64))
            .ok_or(StoreError::DamagedKey(path))
    }

    fn write_new_key(&self, path: &Path, format: &str) -> io::Result<()> {
        let mut key = [0; 32];
        getrandom::fill(&mut key).map_err(|error| io::Error::other(error.to_string()))?;
        let mut draft = tempfile::NamedTempFile::new_in(&self.root)?;
        writeln!(draft, "{format}{}", hex::encode(key))?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(())
    }
}

/// Creates a file that must not exist yet.
pub fn create_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}
