//! The state folder, which any number of toolgate processes may use at once.
//!
//! ```text
//! ledger.db    SQLite: the hash-chained ledger, runs and ended sessions
//! seal.key     signs session ids
//! owners/      a locked file for each process that is writing to the ledger
//! ```

mod database;
mod error;
mod folder;
mod ledger;
mod lookups;
mod owners;

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

pub use error::StoreError;
pub use folder::SealKey;
use folder::StateFolder;
pub use ledger::{
    Attempt, Call, Detail, Flaw, Ledger, LedgerReader, State, Unavailable, Verification,
};
pub use lookups::Lookups;

/// A process's hold on the state folder.
#[derive(Debug)]
pub struct Store {
    pub ledger: Ledger,
    pub lookups: Lookups,
    pub seal_key: SealKey,
}

impl Store {
    /// Creates what is missing, and settles the calls that dead processes left `started`. Blocks.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let folder = StateFolder::new(path);
        folder.create()?;
        let ledger = Ledger::open(&folder)?;
        Ok(Self { ledger, lookups: Lookups::open(&folder)?, seal_key: folder.seal_key()? })
    }
}

/// Microseconds since 1970, as the database keeps times.
fn micros(time: SystemTime) -> i64 {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_micros().try_into().unwrap_or(i64::MAX)
}
