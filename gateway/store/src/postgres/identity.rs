//! Whether the database is still the one that this replica has used. A dropped schema, or a new
//! server at the old address, would otherwise be set up afresh, with nothing suspended or in doubt.

use super::connection::Connection;
use super::{Server, format, keys};
use crate::error::{Result, StoreError};
use crate::folder::StateFolder;
use crate::witness::{Database, Position, Witness};

/// Gives the database an identity if it has none, and remembers that in the state folder.
pub async fn remember(connection: &Connection, folder: &StateFolder) -> Result<String> {
    let identity = hex::encode(keys::get_or_make(connection, keys::IDENTITY).await?);
    let position = Position { count: 0, id: identity.clone() };
    folder.in_background(move |folder| witness(folder).write(&position)).await?;
    Ok(identity)
}

/// Holds the database against what the state folder remembers. It need not be set up.
pub async fn check(connection: &Connection, folder: &StateFolder) -> Result<()> {
    let Some(seen) = folder.in_background(|folder| witness(folder).read()).await? else {
        return Ok(());
    };
    if !format::is_set_up(connection).await? {
        return Err(replaced());
    }
    check_is(connection, &seen.id).await
}

pub async fn check_is(connection: &Connection, identity: &str) -> Result<()> {
    match keys::get(connection, keys::IDENTITY).await? {
        Some(own) if hex::encode(own) == identity => Ok(()),
        _ => Err(replaced()),
    }
}

/// Goes on with the database as it is. Returns what was done, or `None` if nothing was wrong.
pub async fn accept(server: &Server, folder: &StateFolder) -> Result<Option<String>> {
    match check(&*server.for_call().await?, folder).await {
        Ok(()) => Ok(None),
        Err(StoreError::Gone { .. }) => {
            folder.in_background(|folder| witness(folder).forget()).await?;
            Ok(Some("PostgreSQL is taken as it is".into()))
        }
        Err(error) => Err(error),
    }
}

fn witness(folder: &StateFolder) -> Witness {
    folder.witness(Database::Postgres)
}

fn replaced() -> StoreError {
    StoreError::Gone {
        database: Database::Postgres,
        place: "PostgreSQL".into(),
        what: "has been emptied, or is not the database that this gateway has used",
    }
}
