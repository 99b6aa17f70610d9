//! Goes on with a file as it now is, or without it. What is left of a file is never deleted.

use std::fs;

use rusqlite::Connection;
use ulid::Ulid;

use super::format::{self, Format, GOVERNANCE, LEDGER};
use super::{governance, ledger, owners};
use crate::error::{Result, StoreError};
use crate::folder::StateFolder;

/// Whether a database differs from what its witness remembers.
type IsReplaced = fn(&Connection, &StateFolder) -> Result<bool>;

enum Loss {
    /// The file works, and is not the one that was here.
    Replaced,
    Unusable,
}

/// Returns what was done, or `None` if nothing was wrong.
pub fn accept_ledger(folder: &StateFolder) -> Result<Option<String>> {
    accept(folder, &LEDGER, ledger::identity::is_replaced)
}

/// Returns what was done, or `None` if nothing was wrong.
pub fn accept_governance(folder: &StateFolder) -> Result<Option<String>> {
    accept(folder, &GOVERNANCE, governance::identity::is_replaced)
}

fn accept(
    folder: &StateFolder,
    format: &Format,
    is_replaced: IsReplaced,
) -> Result<Option<String>> {
    folder.create()?;
    let _guard = folder.lock()?;
    let Some(loss) = find_loss(folder, format, is_replaced)? else { return Ok(None) };
    if owners::any_alive(folder)? {
        return Err(StoreError::InUse(folder.root().to_owned()));
    }
    let file = format.file;
    let done = match loss {
        Loss::Replaced => format!("{file} is taken as it is"),
        Loss::Unusable => {
            let kept_as = set_aside(folder, format)?;
            format.create_unchecked(folder)?;
            match kept_as {
                Some(name) => {
                    format!("{file} starts afresh, and what was left of it is kept as {name}")
                }
                None => format!("{file} starts afresh"),
            }
        }
    };
    folder.witness(format.database).forget()?;
    Ok(Some(done))
}

fn find_loss(
    folder: &StateFolder,
    format: &Format,
    is_replaced: IsReplaced,
) -> Result<Option<Loss>> {
    let was_never_there = format.check_present(folder).is_ok() && !format.path(folder).exists();
    if was_never_there {
        return Ok(None);
    }
    let db = match format.open(folder) {
        Err(StoreError::Gone { .. } | StoreError::NotOurs(_)) => return Ok(Some(Loss::Unusable)),
        opened => opened?,
    };
    if !format::is_sound(&db)? {
        return Ok(Some(Loss::Unusable));
    }
    Ok(is_replaced(&db, folder)?.then_some(Loss::Replaced))
}

/// Renames what is left of a database, and returns its new name if there was anything. SQLite's
/// side files go along, or it would apply them to the new database.
fn set_aside(folder: &StateFolder, format: &Format) -> Result<Option<String>> {
    let name = format!("lost-{}-{}", Ulid::generate(), format.file);
    let mut is_any_kept = false;
    for ending in ["", "-wal", "-shm"] {
        let path = folder.root().join(format!("{}{ending}", format.file));
        if path.symlink_metadata().is_ok() {
            let kept = folder.root().join(format!("{name}{ending}"));
            fs::rename(&path, kept).map_err(StoreError::at(&path))?;
            is_any_kept = true;
        }
    }
    Ok(is_any_kept.then_some(name))
}
