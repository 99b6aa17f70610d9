//! Whether the database is still the one that this replica has used. A dropped schema, or a new
//! server at the old address, would otherwise be set up afresh, with nothing suspended or in doubt.

use super::{Connection, is_set_up, key};
use crate::error::{Outcome, StoreError};
use crate::folder::StateFolder;
use crate::witness::{Database, Position};

/// A row of `keys` that is no secret: it only differs from one database to the next.
const IDENTITY: &str = "identity";

/// Gives the database an identity if it has none, and remembers that in the state folder.
pub fn remember_identity(connection: &Connection, folder: &StateFolder) -> Outcome<Position> {
    let position = Position { count: 0, id: hex::encode(key(connection.db(), IDENTITY, None)?) };
    folder.witness(Database::Postgres).write(&position)?;
    Ok(position)
}

/// Holds the database against what the state folder remembers. It need not be set up.
pub fn check_identity(connection: &Connection, folder: &StateFolder) -> Outcome<()> {
    match folder.witness(Database::Postgres).read()? {
        None => Ok(()),
        Some(_) if !is_set_up(connection)? => Err(replaced()),
        Some(seen) => check_identity_is(connection, &seen),
    }
}

pub fn check_identity_is(connection: &Connection, seen: &Position) -> Outcome<()> {
    let own = connection
        .db()
        .value::<String>("SELECT encode(secret, 'hex') FROM keys WHERE name = ?1", &[&IDENTITY])?;
    if own.as_ref() == Some(&seen.id) { Ok(()) } else { Err(replaced()) }
}

fn replaced() -> StoreError {
    StoreError::Gone {
        database: Database::Postgres,
        place: "PostgreSQL".into(),
        what: "has been emptied, or is not the database that this gateway has used",
    }
}
