use std::io;
use std::path::{Path, PathBuf};

use crate::witness::Database;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {}: {source}; check `state` and its permissions", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("cannot open {}: {source}", path.display())]
    Open { path: PathBuf, source: rusqlite::Error },
    #[error("the database failed: {0}")]
    Database(#[from] rusqlite::Error),
    #[error(
        "{} has format version {found}, and this toolgate reads version {known}; upgrade toolgate",
        path.display()
    )]
    Version { path: PathBuf, found: i64, known: i64 },
    #[error("{} is not toolgate's; move it away, or choose another `state`", .0.display())]
    NotOurs(PathBuf),
    #[error(
        "{place} {what}; restore it, or run `toolgate accept {}` to go on without what it knew of {}",
        database.as_str(),
        database.contents()
    )]
    Gone { database: Database, place: String, what: &'static str },
    #[error("{} was removed, emptied or replaced; put it back, or restart the gateway to learn how to go on without it", .0.display())]
    Moved(PathBuf),
    #[error("a gateway is still using {}; stop it first", .0.display())]
    InUse(PathBuf),
    #[error("{} is damaged; delete it, which ends all client sessions", .0.display())]
    DamagedKey(PathBuf),
    #[error("{count} calls could not be written to the ledger: {cause}")]
    Lost { count: usize, cause: String },
    #[error("the gateway is shutting down")]
    Closed,
    #[error("the database failed: {0}")]
    Transaction(String),
    #[error("it is larger than the `quota` of `[artifacts]`")]
    OverQuota,
    #[error("nothing was pruned, as the ledger has been altered: {0}")]
    Altered(String),
    #[error(transparent)]
    Outage(#[from] crate::Unavailable),
    #[error("the database is locked")]
    Busy,
    #[error("PostgreSQL {0}")]
    Postgres(String),
    #[error("Redis {0}")]
    Redis(String),
    #[error("`{key}` of `[store]` cannot be used: {why}")]
    Setting { key: &'static str, why: String },
    #[error("nothing was moved, as {0}")]
    NotMoved(String),
    #[error("call {0} is unreadable; run `toolgate ledger verify`")]
    Unreadable(String),
}

pub(crate) type Outcome<T> = Result<T, StoreError>;

impl StoreError {
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::File { path: path.to_owned(), source }
    }
}
