//! Whether `governance.db` is still the database that was here. It has a random id, and a generation
//! that each synced change advances. Its [witness](crate::witness) has both.

use rusqlite::Connection;

use crate::database::GOVERNANCE;
use crate::error::Outcome;
use crate::folder::StateFolder;
use crate::witness::{Database, Position};

/// Fails for an older copy, and for another database. Returns its position.
pub fn check(db: &Connection, folder: &StateFolder) -> Outcome<Position> {
    let seen = folder.witness(Database::Governance).read()?;
    let mut query = db.prepare_cached("SELECT generation, id FROM identity")?;
    let own = query.query_row([], |row| Ok(Position { count: row.get(0)?, id: row.get(1)? }))?;
    if seen.is_some_and(|seen| seen.id != own.id || seen.count > own.count) {
        return Err(GOVERNANCE.replaced(folder));
    }
    Ok(own)
}

/// Within a transaction that will be synced. Returns what the witness is to be told after it.
pub fn advance(db: &Connection, folder: &StateFolder) -> Outcome<Position> {
    let own = check(db, folder)?;
    db.prepare_cached("UPDATE identity SET generation = generation + 1")?.execute([])?;
    Ok(Position { count: own.count + 1, ..own })
}
