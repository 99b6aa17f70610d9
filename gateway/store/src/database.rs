//! Opens the SQLite files and checks their format versions.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use crate::StoreError;
use crate::folder::{StateFolder, create_private};

pub struct Format {
    pub file: &'static str,
    /// Four letters in the file's header.
    application_id: i64,
    version: i64,
    schema: &'static str,
}

pub const LEDGER: Format = Format {
    file: "ledger.db",
    application_id: 0x5447_4154,
    version: 1,
    schema: include_str!("ledger/schema.sql"),
};
pub const GOVERNANCE: Format = Format {
    file: "governance.db",
    application_id: 0x5447_4756,
    version: 1,
    schema: include_str!("governance/schema.sql"),
};

/// How long another process may hold the write lock before calls are refused.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// Creates the database if no process has yet.
pub fn create(folder: &StateFolder, format: &Format) -> Result<(), StoreError> {
    let (path, Format { application_id, version, .. }) = (folder.file(format), format);
    // Switching to WAL does not wait for other connections, so first starts must take turns.
    let _guard = folder.lock()?;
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
                 PRAGMA user_version = {version}; COMMIT;",
                format.schema
            ))?;
        }
        Ok(())
    };
    set_up().map_err(|source| StoreError::Open { path: path.clone(), source })
}

pub fn open(folder: &StateFolder, format: &Format) -> Result<Connection, StoreError> {
    let (path, Format { application_id, version, .. }) = (folder.file(format), format);
    let identify = || {
        let db = connect(&path)?;
        let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        Ok((pragma("application_id")?, pragma("user_version")?, db))
    };
    match identify() {
        Ok((id, ..)) if id != *application_id => Err(StoreError::NotOurs(path)),
        Ok((_, found, db)) if found == *version => Ok(db),
        Ok((_, found, _)) => Err(StoreError::Version { path, found, known: *version }),
        Err(source) => Err(StoreError::Open { path, source }),
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(32);
    // A commit is on the disk when it returns. On macOS only `fullfsync` makes it so.
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")?;
    Ok(db)
}
