//! Whether `governance.db` is still the database that was here. It has a random id, and a
//! generation that each synced change advances. Its [witness](crate::witness) has both.

use rusqlite::Connection;

use crate::error::{Result, StoreError};
use crate::folder::StateFolder;
use crate::sqlite::format::GOVERNANCE;
use crate::sqlite::statements::Statements;
use crate::witness::Position;

/// Returns the database's position. It fails for an older copy, and for another database.
pub fn check(db: &Connection, folder: &StateFolder) -> Result<Position> {
    let seen = folder.witness(GOVERNANCE.database).read()?;
    let mut query = db.prepare_cached("SELECT generation, id FROM identity")?;
    let own = query.query_row([], |row| Ok(Position { count: row.get(0)?, id: row.get(1)? }))?;
    if seen.is_some_and(|seen| seen.id != own.id || seen.count > own.count) {
        return Err(GOVERNANCE.replaced(folder));
    }
    Ok(own)
}

pub fn is_replaced(db: &Connection, folder: &StateFolder) -> Result<bool> {
    match check(db, folder) {
        Ok(_) => Ok(false),
        Err(StoreError::Gone { .. }) => Ok(true),
        Err(error) => Err(error),
    }
}

/// For a transaction that will be synced. Returns what the witness is to be told after it.
pub fn advance(db: &Connection, folder: &StateFolder) -> Result<Position> {
    let own = check(db, folder)?;
    db.run("UPDATE identity SET generation = generation + 1", [])?;
    Ok(Position { count: own.count + 1, ..own })
}
