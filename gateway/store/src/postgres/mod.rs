//! The store in a PostgreSQL database that replicas share.
//!
//! Transactions are `READ COMMITTED`. One that decides by what it reads first takes advisory
//! [`locks`] on those subjects. Every commit is synced.

mod address;
mod admissions;
mod approvals;
mod artifacts;
mod auth_records;
mod client_calls;
mod connection;
mod controls;
mod format;
mod identity;
mod import;
mod intakes;
mod keys;
mod ledger;
mod locks;
mod replicas;
mod runs;
mod server;
mod text;

use std::sync::Arc;

use async_trait::async_trait;
pub use identity::accept;
pub use import::Import;
use ledger::journal::SharedJournal;
use ledger::reader::SharedReader;
pub use replicas::{Replica, Replicas, SessionHost};
pub use server::Server;
use ulid::Ulid;

use crate::backend::{Backend, EXPIRING_TABLES, Runs};
use crate::clock;
use crate::error::Result;
use crate::folder::StateFolder;
use crate::ledger::reader::LedgerQueries;
use crate::seal::Key;

pub struct Postgres {
    server: Server,
    /// This process, as the ledger and the other replicas know it.
    me: Arc<str>,
    folder: StateFolder,
}

/// `None` if no gateway has set the database up yet.
pub async fn open_reader(
    server: Server,
    folder: &StateFolder,
) -> Result<Option<Arc<dyn LedgerQueries>>> {
    let connection = server.for_call().await?;
    identity::check(&connection, folder).await?;
    if !format::is_set_up(&connection).await? {
        return Ok(None);
    }
    format::set_up(&connection).await?;
    Ok(Some(Arc::new(SharedReader::new(server))))
}

/// Checks that the server can be reached, and has no format that is too new.
pub async fn probe(server: &Server) -> Result<()> {
    format::is_set_up(&*server.for_call().await?).await?;
    Ok(())
}

impl Postgres {
    /// Sets the database up if it is new, and joins its replicas.
    pub async fn open(server: Server, folder: &StateFolder) -> Result<(Self, SharedJournal)> {
        let connection = server.for_call().await?;
        identity::check(&connection, folder).await?;
        format::set_up(&connection).await?;
        let identity = identity::remember(&connection, folder).await?;
        let me: Arc<str> = Ulid::generate().to_string().into();
        let journal = SharedJournal::open(server.clone(), Arc::clone(&me), identity).await?;
        Ok((Self { server, me, folder: folder.clone() }, journal))
    }

    pub async fn seal_key(&self) -> Result<Key> {
        keys::get_or_make(&*self.server.for_call().await?, keys::SEAL).await
    }

    /// Whether a state folder has been moved here.
    pub async fn has_imported(&self) -> Result<bool> {
        import::has_been_done(&*self.server.for_call().await?).await
    }

    pub fn replicas(&self) -> Replicas {
        Replicas::new(self.server.clone(), Arc::clone(&self.me))
    }

    async fn remove_expired_rows(&self) -> Result<()> {
        let connection = self.server.for_call().await?;
        for table in EXPIRING_TABLES {
            // It waits for no row, so it cannot deadlock with an admission that renews some.
            let sql = format!(
                "DELETE FROM {table} WHERE ctid = ANY (ARRAY (
                    SELECT ctid FROM {table} WHERE expires_at < $1 FOR UPDATE SKIP LOCKED))"
            );
            connection.run(&sql, &[&clock::now()]).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Backend for Postgres {
    fn ledger(&self) -> Arc<dyn LedgerQueries> {
        Arc::new(SharedReader::new(self.server.clone()))
    }

    async fn admin_token(&self) -> Result<String> {
        let key = keys::get_or_make(&*self.server.for_call().await?, keys::ADMIN).await?;
        self.folder.in_background(move |folder| folder.show_admin_token(key)).await
    }

    async fn sync(&self) -> Result<()> {
        Ok(())
    }

    async fn examine(&self) -> Result<()> {
        self.remove_expired_rows().await?;
        self.session_has_ended("").await?;
        Ok(())
    }

    async fn sweep(&self) -> Result<()> {
        self.remove_expired_rows().await?;
        let connection = self.server.for_call().await?;
        artifacts::sweep(&connection).await?;
        replicas::sweep(&connection).await
    }

    async fn close(&self) -> Result<()> {
        Ok(())
    }
}
