//! Whether `ledger.db` is still the ledger that was here. Its [witness](crate::witness) has the
//! number and the hash of an entry that was once its last.

use rusqlite::Connection;

use crate::error::Result;
use crate::folder::StateFolder;
use crate::sqlite::format::LEDGER;
use crate::sqlite::statements::Statements;
use crate::witness::Position;

/// Whether the ledger lacks the last entry that its witness has seen.
pub fn is_replaced(db: &Connection, folder: &StateFolder) -> Result<bool> {
    match folder.witness(LEDGER.database).read()? {
        Some(seen) => Ok(!contains(db, &seen)?),
        None => Ok(false),
    }
}

/// Whether the ledger has this entry. One that has been pruned counts.
pub fn contains(db: &Connection, entry: &Position) -> Result<bool> {
    let last = position(db)?;
    if last.count <= entry.count {
        return Ok(last == *entry);
    }
    let sql = "SELECT lower(hex(hash)) FROM entries WHERE seq = ?1";
    let hash: Option<String> = db.value(sql, [entry.count])?;
    Ok(hash.is_none_or(|hash| hash == entry.id))
}

/// The ledger's last entry.
pub fn position(db: &Connection) -> Result<Position> {
    let mut query = db.prepare_cached("SELECT seq, lower(hex(hash)) FROM head")?;
    Ok(query.query_row([], |row| Ok(Position { count: row.get(0)?, id: row.get(1)? }))?)
}
