//! An operator's word that a database is meant to be as it now is. Nothing is deleted for it.

use toolgate_config::Gateway;

use crate::error::Result;
use crate::folder::StateFolder;
use crate::postgres::{self, Server};
use crate::{Database, sqlite};

/// Returns what was done, or `None` if nothing was wrong with the database.
pub async fn accept(gateway: &Gateway, database: Database) -> Result<Option<String>> {
    let folder = StateFolder::new(&gateway.state);
    match (database, Server::named_in(&gateway.stores).await?) {
        (Database::Ledger, None) => folder.in_background(sqlite::accept_ledger).await,
        (Database::Governance, None) => folder.in_background(sqlite::accept_governance).await,
        (Database::Postgres, Some(server)) => postgres::accept(&server, &folder).await,
        // The deployment does not use that database.
        (Database::Ledger | Database::Governance, Some(_)) | (Database::Postgres, None) => Ok(None),
    }
}
