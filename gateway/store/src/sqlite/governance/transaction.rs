//! A write transaction on `governance.db` that several operations share.
//!
//! Each operation has a savepoint, so one that fails costs the others nothing. After some errors
//! SQLite rolls back the whole transaction instead. It then takes no further change, which would
//! otherwise be committed by itself, and its commit fails.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use rusqlite::Connection;

use super::{Durability, Governance, copy_of, identity};
use crate::clock;
use crate::error::{Result, StoreError};
use crate::sqlite::format::GOVERNANCE;
use crate::sqlite::statements::Statements;
use crate::witness::Position;

/// Dropping it rolls it back.
pub struct Transaction<'a> {
    governance: &'a Governance,
    db: MutexGuard<'a, Connection>,
    /// What the witness is told after the commit, if that is synced.
    position: Option<Position>,
    /// Why the transaction as a whole has failed, if it has.
    failure: Option<StoreError>,
}

impl Governance {
    /// Takes the write lock, for which it waits up to `timeout`. Blocks.
    pub fn begin(&self, durability: Durability, timeout: Duration) -> Result<Transaction<'_>> {
        self.check_files()?;
        let deadline = Instant::now() + timeout;
        let db = self.writer.try_lock_until(deadline).ok_or(StoreError::Busy)?;
        db.busy_timeout(deadline.saturating_duration_since(Instant::now()))?;
        let synchronous = match durability {
            Durability::Written => "NORMAL",
            Durability::Synced => "FULL",
        };
        db.pragma_update(None, "synchronous", synchronous)?;
        db.run("BEGIN IMMEDIATE", [])?;
        let mut transaction = Transaction { governance: self, db, position: None, failure: None };
        if durability == Durability::Synced {
            transaction.position = Some(identity::advance(&transaction.db, &self.folder)?);
        }
        Ok(transaction)
    }
}

impl Transaction<'_> {
    /// Runs `change`, which is also given the time, and undoes it if it fails.
    pub fn atomically<T>(
        &mut self,
        change: impl FnOnce(&Connection, i64) -> Result<T>,
    ) -> Result<T> {
        self.check()?;
        self.control("SAVEPOINT change")?;
        let result = change(&self.db, clock::now());
        if let Err(error) = &result
            && self.db.run("ROLLBACK TO change", []).is_err()
        {
            self.failure = Some(copy_of(error));
            return result;
        }
        self.control("RELEASE change")?;
        result
    }

    pub fn commit(mut self) -> Result<()> {
        self.check()?;
        self.db.run("COMMIT", [])?;
        let Governance { is_ahead_of_witness, folder, .. } = self.governance;
        is_ahead_of_witness.store(self.position.is_none(), Ordering::Relaxed);
        if let Some(position) = self.position.take() {
            folder.witness(GOVERNANCE.database).advance(&position);
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        match &self.failure {
            Some(failure) => Err(copy_of(failure)),
            None => Ok(()),
        }
    }

    /// Runs a statement without which the transaction's state is unknown.
    fn control(&mut self, sql: &str) -> Result<()> {
        if let Err(error) = self.db.run(sql, []) {
            self.failure = Some(copy_of(&error));
            return Err(error);
        }
        Ok(())
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if !self.db.is_autocommit() {
            // If this fails, so does the next `BEGIN`, which reports it.
            let _ = self.db.run("ROLLBACK", []);
        }
    }
}
