//! Why an operation of the store failed. No message holds a URL or a key.

use std::io;
use std::path::{Path, PathBuf};

use crate::{CursorError, Database, MigrationRefusal, Unavailable};

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {}: {source}; check `state` and its permissions", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("cannot open {}: {source}", path.display())]
    Open { path: PathBuf, source: rusqlite::Error },
    #[error(
        "{} has format version {found}, and this toolgate reads version {known}; upgrade toolgate",
        path.display()
    )]
    Version { path: PathBuf, found: i64, known: i64 },
    #[error(
        "{} has format version {found}, which is from before the first release; \
         run that release on it once, or choose another `state`",
        path.display()
    )]
    Unreleased { path: PathBuf, found: i64 },
    #[error("{} is not toolgate's; move it away, or choose another `state`", .0.display())]
    NotOurs(PathBuf),
    /// A database is not as its witness remembers it.
    #[error(
        "{place} {what}; restore it, or run `toolgate accept {}` \
         to go on without what it knew of {}",
        database.as_str(),
        database.contents()
    )]
    Gone { database: Database, place: String, what: &'static str },
    /// A file went away while this process had it open.
    #[error(
        "{} was removed, emptied or replaced; \
         put it back, or restart the gateway to learn how to go on without it",
        .0.display()
    )]
    Moved(PathBuf),
    #[error("a gateway is still using {}; stop it first", .0.display())]
    InUse(PathBuf),
    #[error("{} is damaged; delete it, which ends all client sessions", .0.display())]
    DamagedKey(PathBuf),
    #[error(
        "{} is damaged; restore it, or delete it and log in to each upstream again",
        .0.display()
    )]
    DamagedEncryptionKey(PathBuf),
    #[error(
        "it is encrypted with the key {0}, which this gateway lacks; \
         add that key to `encryption_key` in `[store]`"
    )]
    UnknownKey(String),
    #[error(
        "{records} of the stored accounts and sign-ins are under the key {key_id}, which this \
         gateway lacks; correct `encryption_key` in `[store]`, or their owners must connect again"
    )]
    KeyLacking { key_id: String, records: usize },
    #[error("encryption failed")]
    Encryption,
    #[error("`{key}` of `[store]` cannot be used: {why}")]
    Setting { key: &'static str, why: String },

    #[error("the database failed: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("PostgreSQL {0}")]
    Postgres(String),
    /// PostgreSQL has rolled a transaction back, as another held a lock for too long.
    #[error("PostgreSQL failed: {0}")]
    Contended(String),
    /// PostgreSQL has rolled a transaction back, so that another could go on.
    #[error("PostgreSQL failed: deadlock detected")]
    Deadlock,
    #[error("Redis {0}")]
    Redis(String),
    /// A transaction that several operations shared has failed.
    #[error("the database failed: {0}")]
    Transaction(String),
    /// The words of an error that was met once, on behalf of several callers.
    #[error("{0}")]
    Shared(String),
    #[error("the database is locked")]
    Busy,
    #[error("the database holds {0}, which this toolgate cannot read")]
    Malformed(String),
    #[error("call {0} is unreadable; run `toolgate ledger verify`")]
    Unreadable(String),
    #[error(transparent)]
    Cursor(#[from] CursorError),

    #[error(transparent)]
    Outage(#[from] Unavailable),
    #[error("{count} calls could not be written to the ledger: {cause}")]
    Lost { count: usize, cause: String },
    #[error("the ledger's writer cannot be started: {0}")]
    Writer(io::Error),
    #[error("the system gave no random bytes: {0}")]
    Random(getrandom::Error),
    #[error("the gateway is shutting down")]
    Closed,
    #[error("the store failed, as a test asked it to")]
    Injected,

    #[error("it is larger than the `quota` of `[artifacts]`")]
    OverQuota,
    #[error("nothing was pruned, as the ledger has been altered: {0}")]
    Altered(String),
    #[error("nothing was moved, as {0}")]
    NotMoved(#[from] MigrationRefusal),
}

impl StoreError {
    /// For `map_err` on an operation on the file at `path`.
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::File { path: path.to_owned(), source }
    }
}
