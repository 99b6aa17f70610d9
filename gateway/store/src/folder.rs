//! The files of the state folder, all readable by their owner only. Everything here blocks, except
//! [`StateFolder::in_background`].

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::blocking::blocking;
use crate::error::{Result, StoreError};
use crate::seal::{Key, random_bytes};
use crate::witness::{Database, Witness};

const KEY_FORMAT: &str = "toolgate-key-1:";
const ADMIN_FORMAT: &str = "toolgate-admin-1-";
/// The length of the admin token after its prefix.
const ADMIN_DIGITS: usize = 64;
const ID_FORMAT: &str = "toolgate-folder-1:";
const ID_DIGITS: usize = 16;

#[derive(Debug, Clone)]
pub struct StateFolder {
    root: PathBuf,
}

impl StateFolder {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned() }
    }

    /// Runs `work` on a blocking thread.
    pub async fn in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let folder = self.clone();
        blocking(move || work(&folder)).await
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn witness(&self, database: Database) -> Witness {
        Witness::new(&self.root, database)
    }

    pub fn owners(&self) -> PathBuf {
        self.root.join("owners")
    }

    pub fn artifacts(&self) -> PathBuf {
        self.root.join("artifacts")
    }

    pub fn kept_contents(&self) -> PathBuf {
        self.root.join("undo")
    }

    pub fn previews(&self) -> PathBuf {
        self.root.join("previews")
    }

    pub fn serving(&self) -> PathBuf {
        self.root.join("serving")
    }

    pub fn admin_url(&self) -> PathBuf {
        self.root.join("admin.url")
    }

    pub fn key_file(&self) -> PathBuf {
        self.root.join("seal.key")
    }

    fn encryption_key_file(&self) -> PathBuf {
        self.root.join("encryption.key")
    }

    fn admin_token_file(&self) -> PathBuf {
        self.root.join("admin.token")
    }

    pub fn create(&self) -> Result<()> {
        let create = || {
            toolgate_config::memory::create_state_folder(&self.root)?;
            let mut builder = DirBuilder::new();
            builder.mode(0o700).recursive(true);
            builder.create(self.owners())?;
            builder.create(self.artifacts())
        };
        create().map_err(StoreError::at(&self.root))
    }

    /// Shuts other processes out of setting up, until the guard is dropped.
    pub fn lock(&self) -> Result<File> {
        let guard = File::open(self.owners()).map_err(StoreError::at(&self.root))?;
        guard.lock().map_err(StoreError::at(&self.root))?;
        Ok(guard)
    }

    /// The key that seals ids, which is made when it is first wanted.
    pub fn seal_key(&self) -> Result<Key> {
        let path = self.key_file();
        let digits = self.read_or_make_secret(&path, KEY_FORMAT)?;
        decode(&digits).ok_or(StoreError::DamagedKey(path))
    }

    /// The secret that credentials are encrypted with by default. It is made when it is first
    /// wanted.
    pub fn encryption_key(&self) -> Result<Key> {
        let path = self.encryption_key_file();
        let digits = self.read_or_make_secret(&path, KEY_FORMAT);
        let key = match digits {
            Err(StoreError::DamagedKey(_)) => None,
            digits => decode(&digits?),
        };
        key.ok_or(StoreError::DamagedEncryptionKey(path))
    }

    pub fn has_encryption_key(&self) -> Result<bool> {
        let path = self.encryption_key_file();
        path.try_exists().map_err(StoreError::at(&path))
    }

    /// The admin token, which is made when it is first wanted.
    pub fn admin_token(&self) -> Result<String> {
        let path = self.admin_token_file();
        let digits = self.read_or_make_secret(&path, ADMIN_FORMAT)?;
        if digits.len() != ADMIN_DIGITS {
            return Err(StoreError::DamagedKey(path));
        }
        Ok(format!("{ADMIN_FORMAT}{digits}"))
    }

    /// A random id of this folder, which is made when it is first wanted.
    pub fn id(&self) -> Result<String> {
        let digits = self.read_or_make_secret(&self.root.join("undo.id"), ID_FORMAT)?;
        Ok(digits.chars().take(ID_DIGITS).collect())
    }

    /// The admin token as a key. `None` if there is no usable token, or if someone has made one up
    /// that is not in hex.
    pub fn admin_key(&self) -> Option<Key> {
        decode(self.admin_token().ok()?.strip_prefix(ADMIN_FORMAT)?)
    }

    /// Copies a token that is kept elsewhere into the file, for whoever reads it there.
    pub fn show_admin_token(&self, key: Key) -> Result<String> {
        self.write_key(&self.admin_token_file(), ADMIN_FORMAT, key)?;
        self.admin_token()
    }

    /// What follows `format` in the file.
    fn read_or_make_secret(&self, path: &Path, format: &str) -> Result<String> {
        let _guard = self.lock()?;
        if !path.exists() {
            self.write_key(path, format, random_bytes()?)?;
        }
        let text = fs::read_to_string(path).map_err(StoreError::at(path))?;
        let secret = text.trim().strip_prefix(format);
        secret.map(String::from).ok_or_else(|| StoreError::DamagedKey(path.to_owned()))
    }

    fn write_key(&self, path: &Path, format: &str, key: Key) -> Result<()> {
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(&self.root)?;
            writeln!(draft, "{format}{}", hex::encode(key))?;
            draft.as_file().sync_all()?;
            draft.persist(path)?;
            Ok(())
        };
        write().map_err(StoreError::at(path))
    }
}

fn decode(digits: &str) -> Option<Key> {
    hex::decode(digits).ok()?.try_into().ok()
}

/// Creates a folder within the state folder, unless it exists.
pub fn ensure_private_folder(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        created => created,
    }
}

/// Creates a file that must not exist yet.
pub fn create_private(path: &Path) -> io::Result<File> {
    File::options().mode(0o600).write(true).create_new(true).open(path)
}
