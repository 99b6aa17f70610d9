//! The files of the state folder, all readable by their owner only.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::StoreError;
use crate::database::{Format, LEDGER};
use crate::seal::{Key, random_key};
use crate::witness::{Database, Witness};

const KEY_FORMAT: &str = "toolgate-key-1:";
const ADMIN_FILE: &str = "admin.token";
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

    pub fn witness(&self, database: Database) -> Witness {
        Witness::new(&self.root, database)
    }

    pub fn root(&self) -> &Path {
        &self.root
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
        toolgate_config::memory::create_state_folder(&self.root)
            .map_err(StoreError::at(&self.root))?;
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(self.owners()).map_err(StoreError::at(&self.root))?;
        builder.create(self.artifacts()).map_err(StoreError::at(&self.root))
    }

    /// Shuts other processes out of setting up, until the guard is dropped.
    pub fn lock(&self) -> Result<File, StoreError> {
        let guard = File::open(self.owners()).map_err(StoreError::at(&self.root))?;
        guard.lock().map_err(StoreError::at(&self.root))?;
        Ok(guard)
    }

    pub fn seal_key(&self) -> Result<Key, StoreError> {
        decode(&self.secret(&self.key_file(), KEY_FORMAT)?)
            .ok_or_else(|| StoreError::DamagedKey(self.key_file()))
    }

    /// Made when it is first wanted.
    pub fn admin_token(&self) -> Result<String, StoreError> {
        let path = self.root.join(ADMIN_FILE);
        Some(self.secret(&path, ADMIN_FORMAT)?)
            .filter(|secret| secret.len() == 64)
            .map(|secret| format!("{ADMIN_FORMAT}{secret}"))
            .ok_or(StoreError::DamagedKey(path))
    }

    /// `None` for a token that someone has made up, and not in hex.
    pub fn admin_key(&self) -> Option<Key> {
        decode(self.admin_token().ok()?.strip_prefix(ADMIN_FORMAT)?)
    }

    /// For one that is kept elsewhere. It is still in the file, for whoever reads it there.
    pub fn show_admin_token(&self, key: Key) -> Result<String, StoreError> {
        let path = self.root.join(ADMIN_FILE);
        self.write_key(&path, ADMIN_FORMAT, key).map_err(StoreError::at(&path))?;
        self.admin_token()
    }

    fn secret(&self, path: &Path, format: &str) -> Result<String, StoreError> {
        let _guard = self.lock()?;
        if !path.exists() {
            random_key()
                .and_then(|key| self.write_key(path, format, key))
                .map_err(StoreError::at(path))?;
        }
        let text = fs::read_to_string(path).map_err(StoreError::at(path))?;
        Ok(text.trim().strip_prefix(format).unwrap_or_default().to_owned())
    }

    fn write_key(&self, path: &Path, format: &str, key: Key) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.root)?;
        writeln!(draft, "{format}{}", hex::encode(key))?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(())
    }
}

/// A database's file as it was when it was opened. SQLite would go on using one that nobody else can open again.
#[derive(Debug, Clone)]
pub struct OpenedFile {
    path: PathBuf,
    identity: Option<u64>,
}

impl OpenedFile {
    pub fn new(path: PathBuf) -> Self {
        Self { identity: identity_of(&path), path }
    }

    pub fn check_in_place(&self) -> Result<(), StoreError> {
        match identity_of(&self.path) {
            now @ Some(_) if now == self.identity => Ok(()),
            _ => Err(StoreError::Moved(self.path.clone())),
        }
    }
}

/// `None` for a file that is missing or empty.
fn identity_of(path: &Path) -> Option<u64> {
    let metadata = fs::metadata(path).ok().filter(|file| file.len() > 0)?;
    #[cfg(unix)]
    return Some(std::os::unix::fs::MetadataExt::ino(&metadata));
    #[cfg(not(unix))]
    metadata.is_file().then_some(0)
}

fn decode(digits: &str) -> Option<Key> {
    hex::decode(digits).ok()?.try_into().ok()
}

/// Creates a file that must not exist yet.
pub fn create_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}
