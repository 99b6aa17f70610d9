//! Reads all that a state folder holds, for a [migration](crate::migration). It needs no write to
//! either database unless a dead process has left calls open, so a read-only backup can be moved.

use std::fs::File;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};
use tokio::sync::mpsc::Sender;
use toolgate_policy::Counter;
use ulid::Ulid;

use super::format::{GOVERNANCE, LEDGER, Unmigrated};
use super::{admissions, artifacts, governance, ledger, owners};
use crate::error::{Result, StoreError};
use crate::folder::StateFolder;
use crate::ledger::chain::Cell;
use crate::ledger::reader::Progress;
use crate::migration::{ENTRIES, Rows};
use crate::seal::Key;
use crate::{Head, MigrationRefusal};

const BATCH_ROWS: usize = 1000;
const BATCH_BYTES: usize = 8 << 20;
const LEDGER_TABLES: [&str; 5] = [ENTRIES, "doubts", "idempotency_keys", "runs", "ended_sessions"];
const GOVERNANCE_TABLES: [&str; 6] =
    ["approvals", "checkpoints", "counters", "labels", "suspensions", "shown"];
/// The version of `governance.db` that added the tables `revoked_keys` and `identity`.
const WITH_REVOCATIONS: i64 = 3;
/// The version that added `intakes`.
const WITH_INTAKES: i64 = 4;
/// The version that added `auth_records`.
const WITH_AUTH_RECORDS: i64 = 6;
/// The version that added `quotas`.
const WITH_QUOTAS: i64 = 7;

/// A folder whose ledger has been verified, and which no process can join until this is dropped.
pub struct Export {
    pub head: Head,
    pub entries: u64,
    pub counters: Vec<(String, Counter)>,
    pub seal_key: Key,
    pub admin_key: Option<Key>,
    ledger: Connection,
    governance: Unmigrated,
    folder: StateFolder,
    _guard: File,
}

impl Export {
    pub fn open(folder: StateFolder, progress: Progress<'_>) -> Result<Self> {
        if !ledger::reader::exists(&folder)? {
            return Err(MigrationRefusal::NoLedger(folder.root().to_owned()).into());
        }
        let ledger = LEDGER.open(&folder)?;
        folder.create()?;
        let governance = open_governance(&folder)?;
        let seal_key = folder.seal_key()?;
        let admin_key = folder.admin_key();

        let guard = folder.lock()?;
        if owners::any_alive(&folder)? {
            return Err(MigrationRefusal::InUse(folder.root().to_owned()).into());
        }
        ledger::append::settle_orphans(&ledger, &folder, &Ulid::generate().to_string())?;
        let verified = ledger::verify::verify(&ledger, &folder, None, progress)?;
        if let Some(flaw) = verified.flaws.into_iter().next() {
            return Err(MigrationRefusal::Altered(flaw).into());
        }
        Ok(Self {
            head: ledger::recorded_end(&ledger)?,
            entries: verified.entries,
            counters: admissions::all_counters(&governance.db)?,
            seal_key,
            admin_key,
            ledger,
            governance,
            folder,
            _guard: guard,
        })
    }

    /// Sends the rows of every table that is moved. An artifact's row ends in its contents.
    pub fn send_tables(&self, sender: &Sender<Rows>) -> Result<()> {
        let unchanged = |row| Ok(Some(row));
        for table in LEDGER_TABLES {
            send_table(&self.ledger, table, sender, unchanged)?;
        }
        let Unmigrated { db, version } = &self.governance;
        for table in GOVERNANCE_TABLES {
            send_table(db, table, sender, unchanged)?;
        }
        if *version >= WITH_REVOCATIONS {
            send_table(db, "revoked_keys", sender, unchanged)?;
        }
        if *version >= WITH_INTAKES {
            send_table(db, "intakes", sender, unchanged)?;
        }
        if *version >= WITH_AUTH_RECORDS {
            send_table(db, "auth_records", sender, unchanged)?;
        }
        if *version >= WITH_QUOTAS {
            send_table(db, "quotas", sender, unchanged)?;
        }
        send_table(db, "artifacts", sender, |row| self.with_contents(row))
    }

    /// `None` for an artifact whose file has gone, which could not be read before either.
    fn with_contents(&self, mut row: Vec<Cell>) -> Result<Option<Vec<Cell>>> {
        let Some(Cell::Text(id)) = row.first() else {
            return Err(StoreError::Malformed("an artifact without an id".into()));
        };
        let Some(contents) = artifacts::read_file(&self.folder, id)? else { return Ok(None) };
        row.push(Cell::Text(contents));
        Ok(Some(row))
    }
}

fn open_governance(folder: &StateFolder) -> Result<Unmigrated> {
    GOVERNANCE.create(folder)?;
    let opened = GOVERNANCE.open_unmigrated(folder)?;
    let is_replaced = if opened.version >= WITH_REVOCATIONS {
        governance::identity::is_replaced(&opened.db, folder)?
    } else {
        // A witness means that the folder has had a database of a later version.
        folder.witness(GOVERNANCE.database).read()?.is_some()
    };
    if is_replaced { Err(GOVERNANCE.replaced(folder)) } else { Ok(opened) }
}

/// `complete` may add to a row, or leave it out.
fn send_table(
    db: &Connection,
    table: &'static str,
    sender: &Sender<Rows>,
    complete: impl Fn(Vec<Cell>) -> Result<Option<Vec<Cell>>>,
) -> Result<()> {
    let send = |rows| sender.blocking_send(Rows { table, rows }).map_err(|_| StoreError::Closed);
    let mut query = db.prepare(&format!("SELECT * FROM {table}"))?;
    let width = query.column_count();
    let mut batch = Vec::new();
    let mut bytes = 0;
    for row in query.query_and_then([], |row| cells(row, width))? {
        let Some(row) = complete(row?)? else { continue };
        for cell in &row {
            match cell {
                Cell::Text(text) => bytes += text.len(),
                Cell::Blob(blob) => bytes += blob.len(),
                _ => {}
            }
        }
        batch.push(row);
        if batch.len() >= BATCH_ROWS || bytes >= BATCH_BYTES {
            send(std::mem::take(&mut batch))?;
            bytes = 0;
        }
    }
    if batch.is_empty() { Ok(()) } else { send(batch) }
}

fn cells(row: &Row<'_>, width: usize) -> Result<Vec<Cell>> {
    let cell = |index| {
        Ok(match row.get_ref(index)? {
            ValueRef::Null => Cell::Null,
            ValueRef::Integer(number) => Cell::Integer(number),
            ValueRef::Real(number) => Cell::Real(number),
            ValueRef::Text(text) => Cell::Text(String::from_utf8_lossy(text).into_owned()),
            ValueRef::Blob(bytes) => Cell::Blob(bytes.to_vec()),
        })
    };
    (0..width).map(cell).collect()
}
