//! Reads the ledger, beside any number of running gateways. Everything here blocks.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rusqlite::types::FromSqlError;
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params_from_iter};
use ulid::Ulid;

use super::chain::{self, Appender};
use super::filter::MATCHES;
use super::{
    Call, Event, Filter, Head, Progress, Pruned, Settlement, State, Verification, blocks, prune,
    recovery, settlement, tally, verify,
};
use crate::folder::StateFolder;
use crate::{StoreError, database};

/// A call's entry, with the arguments from its first.
const SELECT: &str = "
    SELECT id, started_at, run, step, principal, client, tool, state, code, detail,
           coalesce(arguments, (SELECT arguments FROM entries WHERE id = e.id ORDER BY seq LIMIT 1))
    FROM entries e";
/// More calls than this are not looked up, but picked out of all.
const MAX_LOOKED_UP: u32 = 100_000;

#[derive(Debug)]
pub struct LedgerReader {
    db: Connection,
    folder: StateFolder,
}

impl LedgerReader {
    /// `None` if no gateway has used the folder yet.
    pub fn open(state: &Path) -> Result<Option<Self>, StoreError> {
        let folder = StateFolder::new(state);
        if !folder.owners().exists() && !folder.database().exists() {
            return Ok(None);
        }
        // Waits for a first start that is still creating the database. A copy may have no lock.
        let _guard = folder.lock().ok();
        match (folder.database().exists(), folder.key_file().exists()) {
            (true, _) => Self::at(folder).map(Some),
            (false, true) => Err(StoreError::LedgerMissing(folder.database())),
            (false, false) => Ok(None),
        }
    }

    pub(crate) fn at(folder: StateFolder) -> Result<Self, StoreError> {
        Ok(Self { db: database::open(&folder, &database::LEDGER)?, folder })
    }

    /// Marks as `uncertain` the calls that dead processes left `started`.
    pub fn settle_orphans(&mut self) -> Result<(), StoreError> {
        Ok(recovery::settle_orphans(&mut self.db, &self.folder, &Ulid::generate().to_string())?)
    }

    /// Hands the latest `limit` calls, or all of them, to `visit`, from the oldest to the newest.
    pub fn each_call<B>(
        &mut self,
        limit: Option<u32>,
        visit: impl FnMut(Call) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>, StoreError> {
        self.each_match(&Filter::default(), limit, visit)
    }

    /// The same, of those that match.
    pub fn each_match<B>(
        &self,
        filter: &Filter,
        limit: Option<u32>,
        mut visit: impl FnMut(Call) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>, StoreError> {
        let snapshot = self.snapshot()?;
        let ids = filter.latest(&self.db, limit.unwrap_or(MAX_LOOKED_UP))?;
        let outcome = if limit.is_some() || ids.len() < MAX_LOOKED_UP as usize {
            visit_all(ids.iter().filter_map(|id| find_call(&self.db, id).transpose()), &mut visit)
        } else {
            let mut query = self.db.prepare(&format!(
                "{SELECT} WHERE id >= ?1 AND id < ?2 AND {MATCHES} ORDER BY id"
            ))?;
            visit_all(
                query.query_map(params_from_iter(filter.parameters()), read_call)?,
                &mut visit,
            )
        };
        drop(snapshot);
        outcome
    }

    /// Visits the latest `limit` matches, and returns the entry from which to [`follow`](Self::follow).
    pub fn begin_following<B>(
        &self,
        filter: &Filter,
        limit: Option<u32>,
        visit: impl FnMut(Call) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B, i64>, StoreError> {
        let (_snapshot, (last, _)) = (self.snapshot()?, chain::head(&self.db)?);
        Ok(self.each_match(filter, limit, visit)?.map_continue(|()| last))
    }

    /// Visits the matches that have begun or ended since the entry `after`, and returns the last entry.
    pub fn follow<B>(
        &self,
        filter: &Filter,
        after: i64,
        mut visit: impl FnMut(Call) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B, i64>, StoreError> {
        let (_snapshot, (last, _)) = (self.snapshot()?, chain::head(&self.db)?);
        let mut query = self
            .db
            .prepare_cached(&format!("{SELECT} WHERE seq > ?8 AND {MATCHES} ORDER BY seq"))?;
        let parameters = params_from_iter(filter.parameters().into_iter().chain([after.into()]));
        Ok(visit_all(query.query_map(parameters, read_call)?, &mut visit)?.map_continue(|()| last))
    }

    /// `None` within one.
    fn snapshot(&self) -> rusqlite::Result<Option<rusqlite::Transaction<'_>>> {
        self.db.is_autocommit().then(|| self.db.unchecked_transaction()).transpose()
    }

    /// Summarises what no gateway has yet. Queries are right without it, and slower.
    pub fn catch_up(&mut self, progress: Progress<'_>) -> Result<(), StoreError> {
        Ok(blocks::catch_up(&mut self.db, i64::MAX, progress)?)
    }

    pub fn overview(&self, window: Duration) -> Result<serde_json::Value, StoreError> {
        let _snapshot = self.snapshot()?;
        Ok(tally::overview(&self.db, window)?)
    }

    /// The number of uncertain calls that nobody has resolved.
    pub fn doubts(&self) -> Result<i64, StoreError> {
        Ok(self.db.query_row("SELECT count(*) FROM doubts", [], |row| row.get(0))?)
    }

    pub fn head(&self) -> Result<Head, StoreError> {
        Ok(chain::head(&self.db).map(|(seq, hash)| Head { seq: Some(seq), hash })?)
    }

    /// What [`prune`](Self::prune) would do.
    pub fn prunable(&self, before: SystemTime) -> Result<Pruned, StoreError> {
        let _snapshot = self.snapshot()?;
        Ok(prune::plan(&self.db, before)?.2)
    }

    pub fn prune(
        &mut self,
        before: SystemTime,
        by: &str,
        progress: Progress<'_>,
    ) -> Result<Pruned, StoreError> {
        prune::prune(&mut self.db, before, by, progress)
    }

    pub fn call(&self, id: &str) -> Result<Option<Call>, StoreError> {
        Ok(find_call(&self.db, id)?)
    }

    /// The calls of `run` that were let through to change something, from the oldest to the newest.
    pub fn each_change<B>(
        &self,
        run: &str,
        mut visit: impl FnMut(Call) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>, StoreError> {
        let is_change = |call: &Call| {
            call.state != State::Refused
                && call.detail.effect.as_ref().is_some_and(|effect| effect != "read")
        };
        let filter = Filter { run: Some(run.into()), ..Filter::default() };
        self.each_match(&filter, None, |call| {
            if is_change(&call) { visit(call) } else { ControlFlow::Continue(()) }
        })
    }

    /// Returns the calls that it settled, which are none unless the call was uncertain.
    pub fn settle(&mut self, settlement: &Settlement) -> Result<Vec<String>, StoreError> {
        let (transaction, owner) = (
            self.db.transaction_with_behavior(TransactionBehavior::Immediate)?,
            Ulid::generate().to_string(),
        );
        let mut appender = Appender::new(&transaction, &owner)?;
        let settled = settlement::apply(&transaction, &mut appender, settlement)?;
        appender.finish()?;
        transaction.commit()?;
        Ok(settled)
    }

    /// The latest `limit` events, from the oldest to the newest.
    pub fn events(&self, limit: u32) -> Result<Vec<Event>, StoreError> {
        let sql = "SELECT id, started_at, code, detail FROM entries WHERE kind = 'event' ORDER BY seq DESC LIMIT ?1";
        let read = |row: &Row<'_>| {
            let detail = serde_json::from_str(row.get_ref(3)?.as_str()?).unwrap_or_default();
            Ok(Event { id: row.get(0)?, at: crate::time(row.get(1)?), name: row.get(2)?, detail })
        };
        let mut events: Vec<_> =
            self.db.prepare(sql)?.query_map([limit], read)?.collect::<Result<_, _>>()?;
        events.reverse();
        Ok(events)
    }

    pub fn verify(&mut self) -> Result<Verification, StoreError> {
        self.verify_against(None, &mut |_, _| {})
    }

    /// `kept` is a head from earlier, which must still be in the chain.
    pub fn verify_against(
        &mut self,
        kept: Option<&Head>,
        progress: Progress<'_>,
    ) -> Result<Verification, StoreError> {
        let snapshot = self.db.transaction()?;
        Ok(verify::verify(&snapshot, kept, progress)?)
    }
}

fn visit_all<B>(
    calls: impl Iterator<Item = rusqlite::Result<Call>>,
    visit: &mut impl FnMut(Call) -> ControlFlow<B>,
) -> Result<ControlFlow<B>, StoreError> {
    for call in calls {
        if let ControlFlow::Break(value) = visit(call?) {
            return Ok(ControlFlow::Break(value));
        }
    }
    Ok(ControlFlow::Continue(()))
}

pub fn find_call(db: &Connection, id: &str) -> rusqlite::Result<Option<Call>> {
    let sql = format!("{SELECT} WHERE id = ?1 AND kind = 'call' ORDER BY seq DESC LIMIT 1");
    db.prepare_cached(&sql)?.query_row([id], read_call).optional()
}

fn read_call(row: &Row<'_>) -> rusqlite::Result<Call> {
    let id: String = row.get(0)?;
    let unreadable = || {
        FromSqlError::Other(format!("call {id} is unreadable; run `toolgate ledger verify`").into())
    };
    Ok(Call {
        started_at: crate::time(row.get(1)?),
        run: row.get(2)?,
        run_is_implicit: false,
        step: row.get(3)?,
        principal: row.get(4)?,
        client: row.get(5)?,
        tool: row.get(6)?,
        state: State::parse(row.get_ref(7)?.as_str()?).ok_or_else(unreadable)?,
        code: row.get::<_, Option<String>>(8)?.map(Into::into),
        detail: serde_json::from_str(row.get_ref(9)?.as_str()?).map_err(|_| unreadable())?,
        arguments: row.get(10)?,
        result: None,
        id,
    })
}
