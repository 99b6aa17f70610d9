//! Creates and opens the two files, and brings their formats up to date.
//!
//! SQLite takes a missing or empty file for a new database. In a folder that has been used that
//! would lift every suspension and forget every doubt, so each is checked for first.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::error::{Result, StoreError};
use crate::folder::{StateFolder, create_private};
use crate::witness::Database;

/// How long another process may hold a write lock before calls are refused.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// The version that the first release wrote, of both files.
const FIRST_VERSION: i64 = 2;

pub const LEDGER: Format = Format {
    database: Database::Ledger,
    file: "ledger.db",
    application_id: 0x5447_4154,
    schema: include_str!("ledger/schema.sql"),
    migrations: &[],
};

pub const GOVERNANCE: Format = Format {
    database: Database::Governance,
    file: "governance.db",
    application_id: 0x5447_4756,
    schema: include_str!("governance/schema.sql"),
    migrations: &[
        include_str!("governance/revocations.sql"),
        include_str!("governance/intakes.sql"),
        include_str!("governance/announcements.sql"),
        include_str!("governance/auth_records.sql"),
        concat!(include_str!("governance/approvers.sql"), include_str!("governance/quotas.sql"),),
    ],
};

pub struct Format {
    pub database: Database,
    pub file: &'static str,
    /// Four letters in the file's header.
    application_id: i64,
    /// The tables of [`FIRST_VERSION`].
    schema: &'static str,
    /// Each leads to the next version.
    migrations: &'static [&'static str],
}

/// A database that may be of an earlier version.
pub struct Unmigrated {
    pub db: Connection,
    pub version: i64,
}

impl Format {
    pub fn path(&self, folder: &StateFolder) -> PathBuf {
        folder.root().join(self.file)
    }

    fn version(&self) -> i64 {
        FIRST_VERSION + self.migrations.len() as i64
    }

    /// Creates the database if no process has yet.
    pub fn create(&self, folder: &StateFolder) -> Result<()> {
        // Switching to WAL does not wait for other connections, so first starts must take turns.
        let _guard = folder.lock()?;
        self.check_present(folder)?;
        self.create_unchecked(folder)
    }

    /// Creates the database even in place of one that was lost. The caller holds the folder's lock.
    pub fn create_unchecked(&self, folder: &StateFolder) -> Result<()> {
        let path = self.path(folder);
        if !path.exists() {
            // SQLite gives its side files the mode of this one.
            create_private(&path).map_err(StoreError::at(&path))?;
        }
        self.create_tables(&path).map_err(|source| self.cannot_open(folder, source))
    }

    /// Opens the database, and migrates it if it is of an earlier version.
    pub fn open(&self, folder: &StateFolder) -> Result<Connection> {
        let Unmigrated { mut db, version } = self.open_unmigrated(folder)?;
        if version < self.version() {
            self.migrate(&mut db).map_err(|source| self.cannot_open(folder, source))?;
        }
        Ok(db)
    }

    /// Opens the database as it is, which also works for a read-only backup.
    pub fn open_unmigrated(&self, folder: &StateFolder) -> Result<Unmigrated> {
        self.check_present(folder)?;
        let path = self.path(folder);
        let cannot_open = |source| self.cannot_open(folder, source);
        let db = connect(&path).map_err(cannot_open)?;
        if pragma(&db, "application_id").map_err(cannot_open)? != self.application_id {
            return Err(StoreError::NotOurs(path));
        }
        let known = self.version();
        match pragma(&db, "user_version").map_err(cannot_open)? {
            found if found < FIRST_VERSION => Err(StoreError::Unreleased { path, found }),
            found if found > known => Err(StoreError::Version { path, found, known }),
            version => Ok(Unmigrated { db, version }),
        }
    }

    /// Fails if the file is missing or empty although the folder has been used. It must be asked
    /// before SQLite opens an empty file, as that deletes the log beside it.
    pub fn check_present(&self, folder: &StateFolder) -> Result<()> {
        let path = self.path(folder);
        let what = match path.metadata() {
            Ok(file) if file.len() > 0 => return Ok(()),
            Ok(_) => "is empty, though its folder has been used",
            Err(error) if error.kind() == ErrorKind::NotFound => {
                "is missing, though its folder has been used"
            }
            Err(error) => return Err(StoreError::at(&path)(error)),
        };
        // The key is made after both databases.
        if folder.key_file().exists() || folder.witness(self.database).read()?.is_some() {
            return Err(self.gone(folder, what));
        }
        Ok(())
    }

    pub fn replaced(&self, folder: &StateFolder) -> StoreError {
        self.gone(folder, "is an older copy, or not the one that was here")
    }

    pub fn damaged(&self, folder: &StateFolder) -> StoreError {
        self.gone(folder, "is damaged")
    }

    /// Turns SQLite's report of a damaged file into one that says what to do.
    pub fn explain(&self, folder: &StateFolder, error: StoreError) -> StoreError {
        match error {
            StoreError::Sqlite(cause) if is_damage(&cause) => self.damaged(folder),
            other => other,
        }
    }

    fn gone(&self, folder: &StateFolder, what: &'static str) -> StoreError {
        let place = self.path(folder).display().to_string();
        StoreError::Gone { database: self.database, place, what }
    }

    fn cannot_open(&self, folder: &StateFolder, source: rusqlite::Error) -> StoreError {
        if is_damage(&source) {
            return self.damaged(folder);
        }
        StoreError::Open { path: self.path(folder), source }
    }

    fn create_tables(&self, path: &Path) -> rusqlite::Result<()> {
        let mut db = connect(path)?;
        if db.prepare("SELECT 1 FROM sqlite_schema")?.exists([])? {
            return Ok(());
        }
        db.pragma_update(None, "journal_mode", "wal")?;
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.execute_batch(self.schema)?;
        transaction.pragma_update(None, "application_id", self.application_id)?;
        transaction.pragma_update(None, "user_version", FIRST_VERSION)?;
        transaction.commit()
    }

    fn migrate(&self, db: &mut Connection) -> rusqlite::Result<()> {
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Read under the lock, as another process may have been quicker.
        let found = pragma(&transaction, "user_version")?;
        for (version, migration) in (FIRST_VERSION + 1..).zip(self.migrations) {
            if version > found {
                transaction.execute_batch(migration)?;
                transaction.pragma_update(None, "user_version", version)?;
            }
        }
        transaction.commit()
    }
}

/// Whether SQLite finds nothing wrong with the file. It reads all of it.
pub fn is_sound(db: &Connection) -> Result<bool> {
    match db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)) {
        Err(error) if is_damage(&error) => Ok(false),
        verdict => Ok(verdict? == "ok"),
    }
}

fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt))
}

fn pragma(db: &Connection, name: &str) -> rusqlite::Result<i64> {
    db.pragma_query_value(None, name, |row| row.get(0))
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(48);
    // A commit is on the disk when it returns. On macOS only `fullfsync` makes it so.
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")?;
    Ok(db)
}
