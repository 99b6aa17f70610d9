//! Adds entries to the end of the chain.

use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, Transaction, params_from_iter};
use toolgate_core::{CallRecord, Event};

use super::{find_call, repeats};
use crate::client_calls::ANY_CLIENT;
use crate::error::Result;
use crate::folder::StateFolder;
use crate::ledger::chain::{ChainEnd, Column, Entry};
use crate::ledger::recovery::end_orphan;
use crate::sqlite::owners;
use crate::sqlite::statements::Statements;
use crate::witness::Position;
use crate::{Settlement, clock};

/// A write transaction on the ledger, which is what keeps other processes off the chain's end.
/// Dropping it rolls it back.
pub struct Appender<'a> {
    db: &'a Connection,
    insert: CachedStatement<'a>,
    transaction: Transaction<'a>,
    end: ChainEnd<'a>,
}

impl<'a> Appender<'a> {
    /// `owner` is the process that the entries will name.
    pub fn begin(db: &'a Connection, owner: &'a str) -> Result<Self> {
        let transaction = db.begin_writing()?;
        let mut head = db.prepare_cached("SELECT seq, hash FROM head")?;
        let (seq, hash) = head.query_row([], |row| row.try_into())?;
        let insert =
            db.prepare_cached("INSERT INTO entries VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)")?;
        Ok(Self { db, insert, transaction, end: ChainEnd { seq, hash, owner, now: clock::now() } })
    }

    /// The time of this transaction's entries.
    pub fn now(&self) -> i64 {
        self.end.now
    }

    pub fn append_call(&mut self, call: &CallRecord, step: i64) -> Result<()> {
        let entry = self.end.add_call(call, step);
        self.insert(&entry)?;
        repeats::apply_effects(self.db, call, self.end.owner, self.end.now)
    }

    pub fn append_event(&mut self, event: &Event) -> Result<()> {
        let entry = self.end.add_event(event);
        self.insert(&entry)
    }

    /// Gives the call a new entry, if it is still in doubt.
    pub fn carry_over(&mut self, id: &str) -> Result<()> {
        if self.db.scalar("SELECT EXISTS (SELECT 1 FROM doubts WHERE id = ?1)", [id])?
            && let Some(mut call) = find_call(self.db, id)?
        {
            let entry = self.end.carry_over(&mut call);
            self.insert(&entry)?;
        }
        Ok(())
    }

    /// Returns the calls that it settled.
    pub fn settle(&mut self, settlement: &Settlement) -> Result<Vec<String>> {
        let ids = settlement.calls(repeats::lift_doubt(self.db, &settlement.id)?);
        for id in &ids {
            if let Some(latest) = find_call(self.db, id)? {
                self.append_again(&settlement.apply(latest))?;
            }
        }
        Ok(ids)
    }

    /// Returns the ledger's new last entry.
    pub fn commit(self) -> Result<Position> {
        let ChainEnd { seq, hash, .. } = self.end;
        self.db.run("UPDATE head SET seq = ?1, hash = ?2", (seq, hash))?;
        self.transaction.commit()?;
        Ok(Position { count: seq, id: hex::encode(hash) })
    }

    /// For a call that was read from the ledger, and so has its step.
    fn append_again(&mut self, call: &CallRecord) -> Result<()> {
        self.append_call(call, call.step.unwrap_or(0))
    }

    fn insert(&mut self, entry: &Entry<'_>) -> Result<()> {
        let columns = entry.columns().into_iter().chain([Column::Blob(&entry.hash)]);
        self.insert.execute(params_from_iter(columns.map(value_of)))?;
        Ok(())
    }
}

/// Ends the calls that dead processes left `started`. It takes the write lock only if there are
/// any.
pub fn settle_orphans(db: &Connection, folder: &StateFolder, me: &str) -> Result<()> {
    let sql = "SELECT DISTINCT owner FROM open_calls WHERE owner <> ?1 AND owner NOT LIKE ?2";
    let others: Vec<String> = db.column(sql, [me, ANY_CLIENT])?;
    for dead in others.iter().filter(|owner| owners::is_dead(folder, owner)) {
        let mut appender = Appender::begin(db, me)?;
        // Read under the lock, as another process may have settled them in the meantime.
        for id in db.column::<String>("SELECT id FROM open_calls WHERE owner = ?1", [dead])? {
            match end_orphan(find_call(db, &id)?) {
                Some(ended) => appender.append_again(&ended)?,
                None => repeats::close_call(db, &id)?,
            }
        }
        appender.commit()?;
    }
    Ok(())
}

fn value_of(column: Column<'_>) -> ValueRef<'_> {
    match column {
        Column::Null => ValueRef::Null,
        Column::Integer(number) => ValueRef::Integer(number),
        Column::Text(text) => ValueRef::Text(text),
        Column::Real(number) => ValueRef::Real(number),
        Column::Blob(bytes) => ValueRef::Blob(bytes),
    }
}
