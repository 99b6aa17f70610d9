//! Moves all that a state folder holds into PostgreSQL, in one transaction.
//!
//! The folder's ledger becomes chain 0, with every hash as it was. It is verified before the move,
//! and its copy before the commit. The folder stays locked meanwhile, so that no process can join
//! it, and is left as it is.

use std::path::PathBuf;

use tokio::sync::mpsc;
use toolgate_config::Gateway;

use crate::blocking::blocking;
use crate::error::Result;
use crate::folder::StateFolder;
use crate::ledger::chain::Cell;
use crate::postgres::{Import, Server};
use crate::sqlite::Export;
use crate::{Flaw, Head, ProgressFn, SharedLimits};

/// The table whose rows are the ledger.
pub(crate) const ENTRIES: &str = "entries";

/// What [`migrate`] has moved.
#[derive(Debug)]
pub struct Moved {
    pub entries: u64,
    pub head: Head,
    /// False if PostgreSQL had a key of its own, so that sessions from before do not go on.
    pub kept_sessions: bool,
}

/// Why [`migrate`] moved nothing.
#[derive(Debug, thiserror::Error)]
pub enum MigrationRefusal {
    #[error("`[store]` of gateway.toml names no `postgres`")]
    NoTarget,
    #[error("there is no ledger in {}", .0.display())]
    NoLedger(PathBuf),
    #[error("a process is still using {}; stop it first", .0.display())]
    InUse(PathBuf),
    #[error("the ledger has been altered: {0}")]
    Altered(Flaw),
    #[error("a ledger has been moved to this database already")]
    AlreadyMoved,
    #[error("the copy does not verify: {0}")]
    BadCopy(Flaw),
}

/// Some rows of a table. Both databases give a table the same name, and the same columns first.
pub(crate) struct Rows {
    pub table: &'static str,
    pub rows: Vec<Vec<Cell>>,
}

/// Moves the state folder's databases and artifacts to the PostgreSQL that `[store]` names.
pub async fn migrate(gateway: &Gateway, mut progress: ProgressFn) -> Result<Moved> {
    let server = Server::named_in(&gateway.stores).await?.ok_or(MigrationRefusal::NoTarget)?;
    let connection = server.for_operator().await?;
    let folder = StateFolder::new(&gateway.state);
    // Verifying counts as the first half of the work, and copying as the second.
    let open = move || {
        let export = Export::open(folder, &mut |done, all| progress(done, 2 * all))?;
        Ok((export, progress))
    };
    let (export, mut progress) = blocking(open).await?;

    let import = Import::begin(&connection).await?;
    let export = copy(export, &import, &mut progress).await?;
    import.close_chain(&export.head).await?;
    if let Some(limits) = SharedLimits::named_in(&gateway.stores).await? {
        limits.adopt(&export.counters).await?;
    }
    let kept_sessions = import.offer_keys(export.seal_key, export.admin_key).await?;
    import.commit().await?;
    Ok(Moved { entries: export.entries, head: export.head.clone(), kept_sessions })
}

/// Reads on a blocking thread while it writes. Returns `export`, which holds the folder's lock.
async fn copy(export: Export, import: &Import<'_>, progress: &mut ProgressFn) -> Result<Export> {
    let all = i64::try_from(export.entries).unwrap_or(i64::MAX);
    let (sender, mut receiver) = mpsc::channel::<Rows>(1);
    let read = blocking(move || {
        export.send_tables(&sender)?;
        Ok(export)
    });
    let write = async move {
        let mut done = 0;
        while let Some(rows) = receiver.recv().await {
            if rows.table == ENTRIES {
                done += rows.rows.len() as i64;
            }
            import.insert(rows).await?;
            progress(all + done, 2 * all);
        }
        Ok(())
    };
    let (export, ()) = tokio::try_join!(read, write)?;
    Ok(export)
}
