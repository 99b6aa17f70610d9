//! Tells a database from an empty one, an older copy or another deployment's in its place.
//!
//! Each database has a small file beside it, its witness, that says which one it is and how far it
//! had got. It is written after a commit that is on disk, and is itself never synced. So it can lag
//! behind the database, or be lost in a power cut, and never runs ahead of it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use crate::error::{Outcome, StoreError};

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

    /// As `toolgate accept` takes it.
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

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Position {
    /// It only ever grows.
    pub count: i64,
    /// 64 hex digits.
    pub id: String,
}

impl Position {
    /// One that no database has.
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

    /// `None` if nothing has been seen yet. Read it before the database, which may move on meanwhile.
    pub fn read(&self) -> Outcome<Option<Position>> {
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
    pub fn write(&self, Position { count, id }: &Position) -> Outcome<()> {
        let write = || {
            let mut file = match File::options().write(true).open(&self.path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => self.create()?,
                opened => opened?,
            };
            file.lock()?;
            file.rewind()?;
            file.write_all(format!("{FORMAT} {count:020} {id}\n").as_bytes())
        };
        write().map_err(StoreError::at(&self.path))
    }

    /// For after a commit, which must not be reported as failed. A witness that lags accuses nobody.
    pub fn advance(&self, position: &Position) {
        if let Err(error) = self.write(position) {
            tracing::warn!("{error}");
        }
    }

    pub fn forget(&self) -> Outcome<()> {
        fs::remove_file(&self.path).or_else(|error| match error.kind() {
            io::ErrorKind::NotFound => Ok(()),
            _ => Err(StoreError::at(&self.path)(error)),
        })
    }

    fn create(&self) -> io::Result<File> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.write(true).create(true).truncate(false).open(&self.path)?;
        #[cfg(unix)]
        if let Some(folder) = self.path.parent().and_then(|folder| folder.metadata().ok()) {
            use std::os::unix::fs::{MetadataExt, fchown};
            // For root, running a command in the folder of a gateway that runs as someone else.
            let _ = fchown(&file, Some(folder.uid()), Some(folder.gid()));
        }
        Ok(file)
    }
}

/// `None` for what a power cut has left of one.
fn parse(bytes: &[u8]) -> Option<Position> {
    let (count, id) = str::from_utf8(bytes).ok()?.strip_prefix(FORMAT)?.trim().split_once(' ')?;
    Some(Position { count: count.parse().ok()?, id: id.to_owned() }).filter(|_| id.len() == 64)
}
