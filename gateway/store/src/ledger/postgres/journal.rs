//! Writes a replica's batches, each exactly once, however its connection breaks.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rusqlite::types::Value;
use toolgate_core::{CallState, micros};

use super::liveness;
use crate::error::Outcome;
use crate::ledger::append::{Appender, close_call};
use crate::ledger::queue::{Pending, Record};
use crate::ledger::writer::Journal;
use crate::ledger::{RepeatKey, batch, repeats};
use crate::postgres::{Connection, Postgres, check_identity_is, read_cell};
use crate::witness::Position;

const UPKEEPS_PER_SWEEP: u64 = 30;

pub struct SharedJournal {
    postgres: Arc<Postgres>,
    me: String,
    /// Of the database that it began with.
    identity: Position,
    connection: Option<Connection>,
    /// It holds the lock that shows this replica to be alive.
    sign_of_life: Option<Connection>,
    /// The serial of the last entry that the database had when this connection began.
    written: i64,
    /// The ids and keys of calls that were refused as their `started` entry failed, though it may have been committed.
    abandoned: Vec<(String, Option<String>)>,
    upkeeps: u64,
}

impl SharedJournal {
    pub fn open(postgres: &Arc<Postgres>, me: &str, identity: Position) -> Outcome<Self> {
        let mut journal = Self {
            postgres: Arc::clone(postgres),
            me: me.into(),
            identity,
            connection: None,
            sign_of_life: None,
            written: 0,
            abandoned: Vec::new(),
            upkeeps: 0,
        };
        journal.connected(|_, _| Ok(()))?;
        Ok(journal)
    }

    /// After any failure it connects anew, which is how it learns what was committed.
    fn connected<T>(&mut self, work: impl FnOnce(&Self, &Connection) -> Outcome<T>) -> Outcome<T> {
        if !self.sign_of_life.as_ref().is_some_and(Connection::is_open) {
            let connection = self.postgres.connect()?;
            liveness::hold(connection.db(), &self.me)?;
            self.sign_of_life = Some(connection);
        }
        let connection = match self.connection.take().filter(Connection::is_open) {
            Some(connection) => connection,
            None => self.join()?,
        };
        let done = work(self, &connection)?;
        self.connection = Some(connection);
        Ok(done)
    }

    fn join(&mut self) -> Outcome<Connection> {
        let connection = self.postgres.connect()?;
        let db = connection.db();
        check_identity_is(&connection, &self.identity)?;
        self.written = liveness::join(db, &self.me, self.postgres.lease)?;
        while let Some((id, key)) = self.abandoned.last() {
            key.iter().try_for_each(|key| repeats::release_key(db, key, id))?;
            close_call(db, id)?;
            self.abandoned.pop();
        }
        Ok(connection)
    }

    fn commit(&self, connection: &Connection, batch: &[Pending]) -> Outcome<Vec<Option<i64>>> {
        let (had, rest) =
            batch.split_at(batch.partition_point(|pending| pending.serial <= self.written));
        // Nobody waits for those any more.
        let (mut steps, db) = (vec![None; had.len()], connection.db());
        if let Some(last) = rest.last() {
            let transaction = db.begin()?;
            liveness::renew(db, &self.me, last.serial)?;
            let suspects = self.hold_likenesses(connection, rest)?;
            let is_suspect = |likeness: &RepeatKey| {
                likeness.key.is_some() || suspects.contains(&likeness.call_hash)
            };
            steps.extend(batch::append_all(Appender::new(db, &self.me)?, rest, is_suspect)?);
            transaction.commit()?;
        }
        Ok(steps)
    }

    /// Keeps other replicas from starting the like of these calls. Returns the hashes that may have a precedent.
    fn hold_likenesses(
        &self,
        connection: &Connection,
        batch: &[Pending],
    ) -> Outcome<HashSet<String>> {
        let starts = batch.iter().filter_map(|pending| {
            if let Record::Start(_, likeness) = &pending.record { Some(likeness) } else { None }
        });
        let names =
            starts.flat_map(|RepeatKey { call_hash, key, .. }| key.iter().chain([call_hash]));
        let names = Vec::from_iter(names.map(|name| [Value::from(name.clone())]));
        if names.is_empty() {
            return Ok(HashSet::new());
        }
        // In one order, so that no two replicas wait for each other.
        let hold = "SELECT count(pg_advisory_xact_lock(lock)) FROM (SELECT DISTINCT hashtextextended(name, 0) AS lock FROM unnest(?1::TEXT[]) name ORDER BY 1) sorted";
        connection.spread(hold, &names, &[])?;
        let known = "SELECT fingerprint FROM doubts WHERE fingerprint = ANY (?1::TEXT[])
                     UNION SELECT fingerprint FROM open_calls WHERE fingerprint = ANY (?1) AND owner <> ?2";
        let in_batch = batch
            .iter()
            .filter_map(|pending| pending.record.as_call())
            .filter(|call| call.state == CallState::Uncertain);
        let stored = connection.spread(known, &names, &[&self.me])?;
        stored
            .iter()
            .map(|row| read_cell(row, 0))
            .chain(in_batch.filter_map(repeats::fingerprint).cloned().map(Ok))
            .collect()
    }
}

impl Journal for SharedJournal {
    /// It bounds the locks of a transaction.
    const MAX_BATCH: usize = 256;
    const UPKEEP: Duration = Duration::from_secs(1);

    fn write(&mut self, batch: &[Pending]) -> Outcome<Vec<Option<i64>>> {
        let mut was_sent = false;
        let outcome = self.connected(|journal, connection| {
            was_sent = true;
            journal.commit(connection, batch)
        });
        for Pending { record, .. } in batch.iter().filter(|_| was_sent && outcome.is_err()) {
            if let Record::Start(call, likeness) = record {
                self.abandoned.push((call.id.clone(), likeness.key.clone()));
            }
        }
        outcome
    }

    fn upkeep(&mut self, _: bool) -> Option<Outcome<()>> {
        self.upkeeps += 1;
        Some(self.connected(|Self { me, upkeeps, identity, .. }, connection| {
            check_identity_is(connection, identity)?;
            let db = connection.db();
            liveness::renew(db, me, 0)?;
            let mut tidied = liveness::settle_orphans(connection, me, connection.opened.elapsed());
            if upkeeps.is_multiple_of(UPKEEPS_PER_SWEEP) {
                tidied = tidied
                    .and(repeats::sweep(db, micros(SystemTime::now())))
                    .and(liveness::forget_the_dead(db));
            }
            if let Err(error) = tidied {
                tracing::warn!("cannot clear up after other replicas yet: {error}");
            }
            Ok(())
        }))
    }
}

impl Drop for SharedJournal {
    fn drop(&mut self) {
        // Otherwise its lease runs out.
        let _ =
            self.connection.as_ref().map(|connection| liveness::leave(connection.db(), &self.me));
    }
}
