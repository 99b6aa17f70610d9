//! What toolgate keeps. That is in the state folder, which any number of processes may use at once:
//!
//! ```text
//! ledger.db      SQLite: the hash-chained ledger, runs, idempotency keys and ended sessions
//! governance.db  SQLite: approvals, counters of limits, labels, suspensions, reviews and agents' runs
//! *.mark         which database was here and how far it had got, so that another is noticed
//! artifacts/     whole results, whose owners and lifetimes are in governance.db
//! seal.key       signs the ids of sessions and tasks
//! admin.token    opens the admin API
//! admin.url      where the admin listener is, for as long as a gateway holds the file locked
//! tokens/        logins to upstreams, which the OAuth crate keeps
//! owners/        a locked file for each process that is writing to the ledger
//! ```
//!
//! With PostgreSQL, that has what is in the first five, and the counters are in Redis if there is one.

mod accept;
mod api;
mod artifacts;
mod console;
mod database;
mod error;
mod folder;
mod governance;
mod ledger;

mod lookups;
mod migration;
mod operate;
mod owners;
mod postgres;
mod redis;
mod replicas;
mod seal;
mod sql;
mod witness;

use std::path::Path;

pub use self::redis::{Reservation, SharedLimits};
pub use accept::accept;
pub use api::{
    Admission, AdmitOutcome, CallStream, Charge, Claims, Decider, LedgerReader, LedgerTail,
    ListedApproval, ProgressFn, RequestOutcome, RulingRefusal, ShownUpdate, Start, StoredArtifact,
};
pub use artifacts::Artifacts;
pub use console::{Announcement, Pass};
pub use error::StoreError;
use folder::StateFolder;
pub use governance::{
    Approval, ApprovalRequest, Artifact, Checkpoint, Durability, Governance, GrantScope, Ruling,
    ShownChanges, Stopped, Suspension, Tables, Target,
};
pub use ledger::{
    BlockingReader, EarlierCall, EventLog, Filter, Flaw, Head, LateAnswer, Ledger, Mark, Progress,
    Pruned, RepeatKey, Settlement, Unavailable, Verification, parse_time,
};
pub use lookups::Lookups;
pub use migration::{Moved, migrate};
pub use operate::{NotRuled, Reach};
use postgres::Postgres;
pub use replicas::{Replica, Replicas, SessionHost};
pub use seal::Seal;
use toolgate_config::{Gateway, Stores};
pub use witness::Database;
use witness::Position;

/// A process's hold on what is kept.
#[derive(Debug, Clone)]
pub struct Store(std::sync::Arc<Parts>);

impl std::ops::Deref for Store {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

#[derive(Debug)]
pub struct Parts {
    pub ledger: Ledger,
    pub lookups: Lookups,
    pub governance: Governance,
    pub artifacts: Artifacts,
    pub seal: Seal,
    /// With Redis.
    pub limits: Option<SharedLimits>,
    /// With PostgreSQL.
    pub replicas: Option<Replicas>,
    folder: StateFolder,
}

impl Store {
    /// Wherever the configuration keeps it. Blocks.
    pub fn of(Gateway { state, stores, .. }: &Gateway) -> Result<Self, StoreError> {
        let limits = SharedLimits::named_in(stores)?;
        let Some(postgres) = Postgres::named_in(stores)? else {
            return Self::in_folder(state, limits);
        };
        let (folder, replicas) = (StateFolder::new(state), Replicas::new(&postgres));
        folder.create()?;
        let (key, identity) = postgres.borrow(|connection| {
            postgres::check_identity(connection, &folder)?;
            postgres::set_up(connection)?;
            if folder.database().exists() && !migration::has_been_done(connection.db())? {
                tracing::warn!("{} is not in use, and nor are the suspensions beside it; `toolgate ledger migrate` moves them to PostgreSQL", folder.database().display());
            }
            let key = postgres::key(connection.db(), postgres::SEAL_KEY, None)?;
            Ok((key, postgres::remember_identity(connection, &folder)?))
        })?;
        let governance = Governance::in_postgres(&postgres);
        Ok(Self(std::sync::Arc::new(Parts {
            ledger: Ledger::in_postgres(&postgres, &replicas.id, identity)?,
            lookups: Lookups::in_postgres(&postgres, &replicas.id),
            artifacts: Artifacts::new(None, governance.clone()),
            governance,
            seal: Seal::new(key),
            limits,
            replicas: Some(replicas),
            folder,
        })))
    }

    /// The one in this folder. Creates it if it is new, and settles the calls that dead processes left `started`. Blocks.
    fn in_folder(path: &Path, limits: Option<SharedLimits>) -> Result<Self, StoreError> {
        let folder = StateFolder::new(path);
        folder.create()?;
        let ledger = Ledger::open(&folder)?;
        let governance = Governance::open(&folder)?;
        Ok(Self(std::sync::Arc::new(Parts {
            ledger,
            artifacts: Artifacts::new(Some(&folder), governance.clone()),
            governance,
            lookups: Lookups::open(&folder)?,
            seal: Seal::new(folder.seal_key()?),
            limits,
            replicas: None,
            folder,
        })))
    }

    /// Opens the store in this folder alone, whatever any configuration says.
    pub async fn open_folder(path: &Path) -> Result<Self, StoreError> {
        Self::in_folder(path, None)
    }

    /// For a process that ends after its whole folder was removed. It alone still knows that there
    /// were databases, so it leaves marks that keep the next start from passing for a first. Blocks.
    pub fn mark_lost_folder(&self) -> Result<(), StoreError> {
        let is_project_gone = !self.folder.root().parent().is_some_and(Path::exists);
        let has_traces = self.folder.key_file().exists() || self.folder.database().exists();
        if self.replicas.is_some() || is_project_gone || has_traces {
            return Ok(());
        }
        self.folder.create()?;
        for database in [Database::Ledger, Database::Governance] {
            let witness = self.folder.witness(database);
            if witness.read()?.is_none() {
                witness.write(&Position::unknown())?;
            }
        }
        Ok(())
    }

    /// The token that opens the admin API. It is made when it is first wanted.
    pub async fn admin_token(&self) -> Result<String, StoreError> {
        let Some(Replicas { postgres, .. }) = &self.replicas else {
            return self.folder.admin_token();
        };
        self.folder.show_admin_token(
            postgres
                .borrow(|connection| postgres::key(connection.db(), postgres::ADMIN_KEY, None))?,
        )
    }

    /// Runs `query` on a connection of its own, off the runtime.
    pub async fn read_ledger<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut BlockingReader) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (folder, replicas) = (self.folder.clone(), self.replicas.clone());
        let read = move || {
            let Some(Replicas { postgres, .. }) = replicas else {
                return query(&mut BlockingReader::at(folder)?);
            };
            let mut reader = BlockingReader::on(postgres.connect()?);
            let outcome = query(&mut reader);
            reader.return_to(&postgres);
            outcome
        };
        tokio::task::spawn_blocking(read).await.map_err(|_| StoreError::Closed)?
    }
}

/// Tries each store that `[store]` names, and sets nothing up. Blocks.
pub async fn probe(stores: &Stores) -> Vec<(&'static str, Result<(), StoreError>)> {
    let postgres = Postgres::named_in(stores)
        .transpose()
        .map(|postgres| postgres?.borrow(postgres::is_set_up).map(drop));
    let redis = match SharedLimits::named_in(stores).transpose() {
        Some(Ok(limits)) => Some(limits.probe().await),
        other => other.map(|unusable| unusable.map(drop)),
    };
    [("PostgreSQL", postgres), ("Redis", redis)]
        .into_iter()
        .filter_map(|(name, outcome)| Some((name, outcome?)))
        .collect()
}
