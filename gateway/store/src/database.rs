//! Opens the SQLite file and checks its format version.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use crate::StoreError;
use crate::folder::{StateFolder, create_private};

const FORMAT_VERSION: i64 = 1;
/// "TGAT", in the file's header.
const APPLICATION_ID: i64 = 0x5447_4154;
/// How long another process may hold the write lock before calls are refused.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// Creates the database if no process has yet.
pub fn create(folder: &StateFolder) -> Result<(), StoreError> {
    let path = folder.database();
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
                "BEGIN IMMEDIATE; {}; PRAGMA application_id = {APPLICATION_ID};
                 PRAGMA user_version = {FORMAT_VERSION}; COMMIT;",
                include_str!("schema.sql")
            ))?;
        }
        Ok(())
    };
    set_up().map_err(|source| StoreError::Open { path: path.clone(), source })
}

pub fn open(folder: &StateFolder) -> Result<Connection, StoreError> {
    let path = folder.database();
    let identify = || {
        let db = connect(&path)?;
        let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        Ok((pragma("application_id")?, pragma("user_version")?, db))
    };
    match identify() {
        Ok((APPLICATION_ID, FORMAT_VERSION, db)) => Ok(db),
        Ok((APPLICATION_ID, found, _)) => {
            Err(StoreError::Version { path, found, known: FORMAT_VERSION })
        }
        Ok(_) => Err(StoreError::NotALedger(path)),
        Err(source) => Err(StoreError::Open { path, source }),
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    // A commit is on the disk when it returns. On macOS only `fullfsync` makes it so.
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")?;
    Ok(db)
}
