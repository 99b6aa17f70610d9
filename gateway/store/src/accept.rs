//! An operator's word that a database is meant to be as it now is. Nothing is deleted for it.

use std::fs;

use toolgate_config::Gateway;
use ulid::Ulid;

use crate::database::{self, Format};
use crate::error::{Outcome, StoreError};
use crate::folder::StateFolder;
use crate::postgres::{self, Postgres};
use crate::witness::Database;
use crate::{governance, ledger, owners};

/// Returns what was done, or `None` if nothing was wrong with it.
pub async fn accept(gateway: &Gateway, database: Database) -> Outcome<Option<String>> {
    let folder = StateFolder::new(&gateway.state);
    match (database, Postgres::named_in(&gateway.stores)?) {
        (Database::Ledger, None) => accept_file(&folder, &database::LEDGER),
        (Database::Governance, None) => accept_file(&folder, &database::GOVERNANCE),
        (Database::Postgres, Some(postgres)) => {
            match postgres.borrow(|connection| postgres::check_identity(connection, &folder)) {
                Err(StoreError::Gone { .. }) => {
                    folder.witness(database).forget()?;
                    Ok(Some("PostgreSQL is taken as it is".into()))
                }
                other => other.map(|()| None),
            }
        }
        _ => Ok(None),
    }
}

enum Fault {
    /// It works, and is not the one that was here.
    Replaced,
    Unusable,
}

fn accept_file(folder: &StateFolder, format: &Format) -> Outcome<Option<String>> {
    folder.create()?;
    let _guard = folder.lock()?;
    let Some(fault) = find_fault(folder, format)? else { return Ok(None) };
    if owners::any_alive(folder)? {
        return Err(StoreError::InUse(folder.root().to_owned()));
    }
    let done = match fault {
        Fault::Replaced => format!("{} is taken as it is", format.file),
        Fault::Unusable => {
            let kept_as = set_aside(folder, format)?;
            database::create_unchecked(folder, format)?;
            let kept = kept_as.map(|name| format!(", and what was left of it is kept as {name}"));
            format!("{} starts afresh{}", format.file, kept.unwrap_or_default())
        }
    };
    folder.witness(format.database).forget()?;
    Ok(Some(done))
}

fn find_fault(folder: &StateFolder, format: &Format) -> Outcome<Option<Fault>> {
    if format.check_present(folder).is_ok() && !folder.file(format).exists() {
        return Ok(None);
    }
    let db = match database::open(folder, format) {
        Err(StoreError::Gone { .. } | StoreError::NotOurs(_)) => return Ok(Some(Fault::Unusable)),
        opened => opened?,
    };
    if !database::is_sound(&db)? {
        return Ok(Some(Fault::Unusable));
    }
    let is_replaced = match format.database {
        Database::Ledger => ledger::is_replaced(&db, folder)?,
        _ => match governance::identity::check(&db, folder) {
            Err(StoreError::Gone { .. }) => true,
            checked => checked.map(|_| false)?,
        },
    };
    Ok(is_replaced.then_some(Fault::Replaced))
}

/// SQLite's side files go along, or it would apply them to the new database. Returns the name that they have now.
fn set_aside(folder: &StateFolder, format: &Format) -> Outcome<Option<String>> {
    let name = format!("lost-{}-{}", Ulid::generate(), format.file);
    let mut is_any_kept = false;
    for ending in ["", "-wal", "-shm"] {
        let path = folder.root().join(format!("{}{ending}", format.file));
        if path.symlink_metadata().is_ok() {
            fs::rename(&path, folder.root().join(format!("{name}{ending}")))
                .map_err(StoreError::at(&path))?;
            is_any_kept = true;
        }
    }
    Ok(is_any_kept.then_some(name))
}
