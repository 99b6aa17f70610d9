//! Shorthands for running statements from a connection's cache.

use rusqlite::types::FromSql;
use rusqlite::{Connection, Params, Row, Transaction, TransactionBehavior};

use crate::error::Result;

pub trait Statements {
    /// Returns the number of rows that the statement changed.
    fn run(&self, sql: &str, params: impl Params) -> Result<usize>;

    fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>>;

    /// Begins a transaction that has the write lock. Dropping it rolls it back.
    fn begin_writing(&self) -> Result<Transaction<'_>>;

    /// Begins a transaction that only reads, in which statements need take no lock of their own.
    fn snapshot(&self) -> Result<Snapshot<'_>>;

    /// For a statement that gives at most one row.
    fn row<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.rows(sql, params, read)?.pop())
    }

    /// The first column of each row.
    fn column<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.rows(sql, params, |row| Ok(row.get(0)?))
    }

    /// The first column, for a statement that gives at most one row.
    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.column(sql, params)?.pop())
    }

    /// The first column, for a statement that always gives one row.
    fn scalar<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        Ok(self.value(sql, params)?.ok_or(rusqlite::Error::QueryReturnedNoRows)?)
    }
}

/// Ends its transaction when it is dropped.
pub struct Snapshot<'a>(&'a Connection);

impl Drop for Snapshot<'_> {
    fn drop(&mut self) {
        // If this fails, so does the next `BEGIN`, which reports it.
        let _ = self.0.run("ROLLBACK", []);
    }
}

impl Statements for Connection {
    fn snapshot(&self) -> Result<Snapshot<'_>> {
        self.run("BEGIN", [])?;
        Ok(Snapshot(self))
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.prepare_cached(sql)?.execute(params)?)
    }

    fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.prepare_cached(sql)?.query_and_then(params, read)?.collect()
    }

    fn begin_writing(&self) -> Result<Transaction<'_>> {
        Ok(Transaction::new_unchecked(self, TransactionBehavior::Immediate)?)
    }
}
