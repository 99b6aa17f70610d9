//! The state folder, which any number of toolgate processes may use at once.
//!
//! ```text
//! ledger.db      SQLite: the hash-chained ledger, runs, idempotency keys and ended sessions
//! governance.db  SQLite: approvals, counters of limits, labels, suspensions and reviews
//! artifacts/     whole results, whose owners and lifetimes are in governance.db
//! seal.key       signs the ids of sessions and tasks
//! admin.token    opens the admin API
//! admin.url      where the admin listener is, for as long as a gateway holds the file locked
//! tokens/        logins to upstreams, which the OAuth crate keeps
//! owners/        a locked file for each process that is writing to the ledger
//! ```

mod artifacts;
mod console;
mod database;
mod error;
mod folder;
mod governance;
mod ledger;
mod lookups;
mod operate;
mod owners;
mod seal;

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

pub use artifacts::Artifacts;
pub use console::{Announcement, Pass};
pub use error::StoreError;
use folder::StateFolder;
pub use governance::{
    Approval, Artifact, Ask, Durability, Governance, Grant, Ruling, Shown, Suspension, Tables,
    Target,
};
pub use ledger::{
    Approved, Asked, Attempt, Audited, Call, Compensation, Detail, Event, EventLog, Filter, Flaw,
    Head, LateAnswer, Ledger, LedgerReader, Likeness, Precedent, Progress, Pruned, Resolution,
    Settlement, State, Trace, Unavailable, Verification, parse_time,
};
pub use lookups::Lookups;
pub use operate::{NotRuled, Reach};
pub use seal::Seal;

/// A process's hold on the state folder.
#[derive(Debug)]
pub struct Store {
    pub ledger: Ledger,
    pub lookups: Lookups,
    pub governance: Governance,
    pub artifacts: Artifacts,
    pub seal: Seal,
    folder: StateFolder,
}

impl Store {
    /// Creates what is missing, and settles the calls that dead processes left `started`. Blocks.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let folder = StateFolder::new(path);
        folder.create()?;
        let ledger = Ledger::open(&folder)?;
        let governance = Governance::open(&folder)?;
        Ok(Self {
            ledger,
            artifacts: Artifacts::new(&folder, governance.clone()),
            governance,
            lookups: Lookups::open(&folder)?,
            seal: folder.seal_key()?,
            folder,
        })
    }

    /// Blocks.
    pub fn admin_token(&self) -> Result<String, StoreError> {
        self.folder.admin_token()
    }

    /// Runs `query` on a connection of its own, off the runtime.
    pub async fn read_ledger<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut LedgerReader) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let folder = self.folder.clone();
        tokio::task::spawn_blocking(move || query(&mut LedgerReader::at(folder)?))
            .await
            .map_err(|_| StoreError::Closed)?
    }
}

/// Microseconds since 1970, as the database keeps times.
pub fn micros(time: SystemTime) -> i64 {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_micros().try_into().unwrap_or(i64::MAX)
}

/// The inverse of [`micros`], kept within what RFC 3339 can write.
fn time(micros: i64) -> SystemTime {
    const END_OF_9999: u64 = 253_402_300_799_999_999;
    UNIX_EPOCH
        + std::time::Duration::from_micros(
            u64::try_from(micros).unwrap_or_default().min(END_OF_9999),
        )
}
