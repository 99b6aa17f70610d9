//! Opens the SQLite files and checks their format versions.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::StoreError;
use crate::folder::{StateFolder, create_private};
use crate::witness::Database;

pub struct Format {
    pub database: Database,
    pub file: &'static str,
    /// Four letters in the file's header.
    application_id: i64,
    /// Version 1.
    schema: &'static str,
    /// Each leads to the next version.
    migrations: &'static [&'static str],
}

impl Format {
    fn version(&self) -> i64 {
        1 + self.migrations.len() as i64
    }

    pub fn gone(&self, folder: &StateFolder, what: &'static str) -> StoreError {
        StoreError::Gone {
            database: self.database,
            place: folder.file(self).display().to_string(),
            what,
        }
    }

    pub fn replaced(&self, folder: &StateFolder) -> StoreError {
        self.gone(folder, "is an older copy, or not the one that was here")
    }

    /// SQLite takes an empty file for a new database, and deletes the log beside it. So ask this first.
    pub fn check_present(&self, folder: &StateFolder) -> Result<(), StoreError> {
        let path = folder.file(self);
        let what = match path.metadata() {
            Ok(file) if file.len() > 0 => return Ok(()),
            Ok(_) => "is empty, though its folder has been used",
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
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
}

pub const LEDGER: Format = Format {
    database: Database::Ledger,
    file: "ledger.db",
    application_id: 0x5447_4154,
    schema: include_str!("ledger/sqlite/schema.sql"),
    migrations: &[include_str!("ledger/sqlite/blocks.sql")],
};
pub const GOVERNANCE: Format = Format {
    database: Database::Governance,
    file: "governance.db",
    application_id: 0x5447_4756,
    schema: include_str!("governance/schema.sql"),
    migrations: &[
        include_str!("governance/checkpoints.sql"),
        include_str!("governance/revocations.sql"),
    ],
};

/// How long another process may hold the write lock before calls are refused.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// Creates the database if no process has yet.
pub fn create(folder: &StateFolder, format: &Format) -> Result<(), StoreError> {
    // Switching to WAL does not wait for other connections, so first starts must take turns.
    let _guard = folder.lock()?;
    format.check_present(folder)?;
    create_unchecked(folder, format)
}

/// The same in place of one that was lost. The caller holds the folder's lock.
pub fn create_unchecked(folder: &StateFolder, format: &Format) -> Result<(), StoreError> {
    let (path, application_id) = (folder.file(format), format.application_id);
    if !path.exists() {
        // SQLite gives its side files the mode of this one.
        create_private(&path).map_err(StoreError::at(&path))?;
    }
    let set_up = || {
        let db = connect(&path)?;
        if db.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get::<_, i64>(0))? == 0
        {
            db.pragma_update(None, "journal_mode", "wal")?;
            db.execute_batch(&format!(
                "BEGIN IMMEDIATE; {}; PRAGMA application_id = {application_id};
                 PRAGMA user_version = 1; COMMIT;",
                format.schema
            ))?;
        }
        Ok(())
    };
    set_up().map_err(|source| unopened(folder, format, source))
}

/// Brings a database of an earlier version up to date.
pub fn open(folder: &StateFolder, format: &Format) -> Result<Connection, StoreError> {
    let (path, known) = (folder.file(format), format.version());
    format.check_present(folder)?;
    let identify = || {
        let db = connect(&path)?;
        Ok((pragma(&db, "application_id")?, pragma(&db, "user_version")?, db))
    };
    match identify() {
        Ok((id, ..)) if id != format.application_id => Err(StoreError::NotOurs(path)),
        Ok((_, found, db)) if found == known => Ok(db),
        Ok((_, found, db)) if (1..known).contains(&found) => {
            migrate(db, format).map_err(|source| unopened(folder, format, source))
        }
        Ok((_, found, _)) => Err(StoreError::Version { path, found, known }),
        Err(source) => Err(unopened(folder, format, source)),
    }
}

/// Reads the whole file.
pub fn is_sound(db: &Connection) -> Result<bool, StoreError> {
    match db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)) {
        Err(error) if is_damage(&error) => Ok(false),
        verdict => Ok(verdict? == "ok"),
    }
}

pub fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt))
}

fn unopened(folder: &StateFolder, format: &Format, source: rusqlite::Error) -> StoreError {
    if is_damage(&source) {
        return format.gone(folder, "is damaged");
    }
    StoreError::Open { path: folder.file(format), source }
}

fn migrate(mut db: Connection, format: &Format) -> rusqlite::Result<Connection> {
    let remaining = |db: &Connection| {
        let done = usize::try_from(pragma(db, "user_version")? - 1).unwrap_or_default();
        Ok::<_, rusqlite::Error>(format.migrations.get(done..).unwrap_or_default().concat())
    };
    let migrated =
        db.transaction_with_behavior(TransactionBehavior::Immediate).and_then(|transaction| {
            // Read only now, as another process may have been quicker.
            transaction.execute_batch(&remaining(&transaction)?)?;
            transaction.pragma_update(None, "user_version", format.version())?;
            transaction.commit()
        });
    match migrated {
        // A backup must open as it is. All that it lacks are tables that can be empty.
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::ReadOnly) => {
            db.execute_batch(&remaining(&db)?.replace("CREATE TABLE", "CREATE TEMP TABLE"))?
        }
        other => other?,
    }
    Ok(db)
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
