//! Tells a database from an empty one, an older copy or another deployment's in its place.
//!
//! Each database has a witness: a small `.mark` file in the state folder that says which database
//! it is and how far it had got. The witness is written after a commit that is on disk, and is
//! itself never synced. So it can lag behind the database, or be lost in a power cut, and never
//! runs ahead of it. Everything here blocks.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use crate::error::{Result, StoreError};

const FORMAT: &str = "toolgate-mark-1";

/// One of the databases that decisions rest on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Database {
    Ledger,
    Governance,
    Postgres,
}

impl Database {
    pub const ALL: [Self; 3] = [Self::Ledger, Self::Governance, Self::Postgres];

    /// The name that `toolgate accept` takes.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ledger => "ledger",
            Self::Governance => "governance",
            Self::Postgres => "postgres",
        }
    }

    pub(crate) fn contents(self) -> &'static str {
        match self {
            Self::Ledger => "past calls, uncertain writes and idempotency keys",
            Self::Governance => "suspensions, revoked keys, approvals, limits and labels",
            Self::Postgres => "the ledger, suspensions, revoked keys, approvals and limits",
        }
    }
}

/// Which database this is, and how far it has got.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Position {
    /// A count of its changes, which only ever grows.
    pub count: i64,
    /// 64 hex digits.
    pub id: String,
}

impl Position {
    /// A position that no database has.
    pub fn unknown() -> Self {
        Self { count: 1, id: "f".repeat(64) }
    }
}

#[derive(Debug, Clone)]
pub struct Witness {
    path: PathBuf,
}

impl Witness {
    pub fn new(folder: &Path, database: Database) -> Self {
        Self { path: folder.join(database.as_str()).with_extension("mark") }
    }

    /// `None` if nothing has been seen yet. Read the witness before the database, which may move on
    /// meanwhile.
    pub fn read(&self) -> Result<Option<Position>> {
        let read = || {
            let mut file = File::open(&self.path)?;
            file.lock_shared()?;
            let mut bytes = [0; 128];
            let length = file.read(&mut bytes)?;
            Ok(parse(bytes.get(..length).unwrap_or_default()))
        };
        read().or_else(|error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => Ok(None),
            _ => Err(StoreError::at(&self.path)(error)),
        })
    }

    /// Every position has the same length, so it is written in place.
    pub fn write(&self, Position { count, id }: &Position) -> Result<()> {
        let write = || {
            let mut file = match File::options().write(true).open(&self.path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => self.create()?,
                opened => opened?,
            };
            file.lock()?;
            file.write_all(format!("{FORMAT} {count:020} {id}\n").as_bytes())
        };
        write().map_err(StoreError::at(&self.path))
    }

    /// Writes the position after a commit, which must not be reported as failed for the witness's
    /// sake. One that lags raises no false alarm.
    pub fn advance(&self, position: &Position) {
        if let Err(error) = self.write(position) {
            tracing::warn!("{error}");
        }
    }

    pub fn forget(&self) -> Result<()> {
        fs::remove_file(&self.path).or_else(|error| match error.kind() {
            io::ErrorKind::NotFound => Ok(()),
            _ => Err(StoreError::at(&self.path)(error)),
        })
    }

    fn create(&self) -> io::Result<File> {
        let mut options = File::options();
        let file = options.mode(0o600).write(true).create(true).truncate(false).open(&self.path)?;
        if let Some(folder) = self.path.parent().and_then(|folder| folder.metadata().ok()) {
            // For root, running a command in the folder of a gateway that runs as someone else.
            let _ = fchown(&file, Some(folder.uid()), Some(folder.gid()));
        }
        Ok(file)
    }
}

/// `None` for what a power cut has left of a witness.
fn parse(bytes: &[u8]) -> Option<Position> {
    let text = str::from_utf8(bytes).ok()?.strip_prefix(FORMAT)?;
    let (count, id) = text.trim().split_once(' ')?;
    if id.len() != 64 {
        return None;
    }
    Some(Position { count: count.parse().ok()?, id: id.to_owned() })
}
