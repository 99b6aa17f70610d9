//! The store in a state folder: two SQLite files, which any number of processes may share.
//!
//! `ledger.db` is synced at every commit. `governance.db` is a file of its own so that a rate limit
//! need not wait for those syncs. [`ledger::journal`] explains how an admission spans the two.
//!
//! SQLite blocks, so the async methods here hand their work to a blocking thread, and all the
//! functions that take a `Connection` block.

mod accept;
mod admissions;
mod approvals;
mod artifacts;
mod auth_records;
mod client_calls;
mod controls;
mod export;
mod format;
mod governance;
mod intakes;
mod ledger;
mod opened_file;
mod owners;
mod runs;
mod statements;

use std::path::PathBuf;
use std::sync::Arc;

pub use accept::{accept_governance, accept_ledger};
use async_trait::async_trait;
pub use export::Export;
use format::{GOVERNANCE, LEDGER};
use governance::{Durability, Governance};
use ledger::journal::FileJournal;
pub use ledger::reader::open_reader;
use rusqlite::Connection;
use statements::Statements;
use tokio::sync::Mutex;

use crate::backend::{Backend, EXPIRING_TABLES, Runs};
use crate::blocking::blocking;
use crate::error::Result;
use crate::folder::StateFolder;
use crate::ledger::reader::LedgerQueries;
use crate::witness::Position;

pub struct Sqlite {
    folder: StateFolder,
    governance: Arc<Governance>,
    /// For small questions to `ledger.db`, so that they never queue behind its writer.
    lookups: Arc<Mutex<Connection>>,
}

/// The path of the folder's ledger, if it has one. Blocks.
pub fn ledger_in(folder: &StateFolder) -> Option<PathBuf> {
    Some(LEDGER.path(folder)).filter(|path| path.exists())
}

impl Sqlite {
    /// Creates the files if they are new, and settles the calls that dead processes left `started`.
    /// Blocks.
    pub fn open(folder: &StateFolder) -> Result<(Self, FileJournal)> {
        LEDGER.create(folder)?;
        let ledger = LEDGER.open(folder)?;
        if ledger::identity::is_replaced(&ledger, folder)? {
            return Err(LEDGER.replaced(folder));
        }
        let governance = Arc::new(Governance::open(folder)?);
        let journal = FileJournal::new(ledger, folder, Arc::clone(&governance))?;
        let lookups = Arc::new(Mutex::new(LEDGER.open(folder)?));
        Ok((Self { folder: folder.clone(), governance, lookups }, journal))
    }

    /// Runs `query` on `ledger.db`. Callers queue on the runtime, and take no thread while they do.
    async fn look_up<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let db = Arc::clone(&self.lookups).lock_owned().await;
        blocking(move || query(&db)).await
    }

    async fn remove_expired_rows(&self) -> Result<()> {
        let remove = |db: &Connection, now| {
            for table in EXPIRING_TABLES {
                db.run(&format!("DELETE FROM {table} WHERE expires_at < ?1"), [now])?;
            }
            Ok(())
        };
        self.governance.write(Durability::Written, remove).await
    }
}

#[async_trait]
impl Backend for Sqlite {
    fn ledger(&self) -> Arc<dyn LedgerQueries> {
        Arc::new(ledger::reader::FileReader::new(&self.folder))
    }

    async fn admin_token(&self) -> Result<String> {
        self.folder.in_background(StateFolder::admin_token).await
    }

    async fn sync(&self) -> Result<()> {
        self.governance.sync().await
    }

    async fn examine(&self) -> Result<()> {
        if !self.governance.read(|db, _| format::is_sound(db)).await? {
            return Err(GOVERNANCE.damaged(&self.folder));
        }
        self.remove_expired_rows().await?;
        self.session_has_ended("").await?;
        Ok(())
    }

    async fn sweep(&self) -> Result<()> {
        self.remove_expired_rows().await?;
        self.sweep_artifacts().await
    }

    async fn close(&self) -> Result<()> {
        self.folder.in_background(mark_if_removed).await
    }
}

/// If the whole folder was removed, this process alone still knows that there were databases. So it
/// leaves witnesses that keep the next start from passing for a first.
fn mark_if_removed(folder: &StateFolder) -> Result<()> {
    let is_project_gone = !folder.root().parent().is_some_and(std::path::Path::exists);
    let has_traces = folder.key_file().exists() || ledger_in(folder).is_some();
    if is_project_gone || has_traces {
        return Ok(());
    }
    folder.create()?;
    for format in [&LEDGER, &GOVERNANCE] {
        let witness = folder.witness(format.database);
        if witness.read()?.is_none() {
            witness.write(&Position::unknown())?;
        }
    }
    Ok(())
}
