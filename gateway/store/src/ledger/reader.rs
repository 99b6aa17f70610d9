//! Reads the ledger, beside any number of running gateways. Everything here blocks.

use std::ops::ControlFlow;
use std::path::Path;

use rusqlite::types::FromSqlError;
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior};
use ulid::Ulid;

use super::chain::Appender;
use super::{Call, Event, Settlement, State, Verification, recovery, settlement, verify};
use crate::folder::StateFolder;
use crate::{StoreError, database};

/// Each call's last entry, with the arguments from its first.
const SELECT_CALLS: &str = "
    SELECT id, started_at, run, step, principal, client, tool, state, code, detail,
           coalesce(arguments, (SELECT arguments FROM entries WHERE id = e.id ORDER BY seq LIMIT 1))
    FROM entries e
    WHERE kind = 'call' AND NOT EXISTS (SELECT 1 FROM entries WHERE id = e.id AND seq > e.seq)";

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
            (true, _) => Ok(Some(Self { db: database::open(&folder, &database::LEDGER)?, folder })),
            (false, true) => Err(StoreError::LedgerMissing(folder.database())),
            (false, false) => Ok(None),
        }
    }

    /// Marks as `uncertain` the calls that dead processes left `started`.
    pub fn settle_orphans(&mut self) -> Result<(), StoreError> {
        Ok(recovery::settle_orphans(&mut self.db, &self.folder, &Ulid::generate().to_string())?)
    }

    /// Hands the latest `limit` calls, or all of them, to `visit`, from the oldest to the newest.
    pub fn each_call<B>(
        &mut self,
        limit: Option<u32>,
        mut visit: impl FnMut(Call) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>, StoreError> {
        let snapshot = self.db.transaction()?;
        let nth_latest = |limit: u32| {
            let sql = "SELECT DISTINCT id FROM entries WHERE kind = 'call'
                       ORDER BY id DESC LIMIT 1 OFFSET ?1 - 1";
            snapshot.query_row(sql, [limit], |row| row.get::<_, String>(0)).optional()
        };
        let first = limit.map(nth_latest).transpose()?.flatten().unwrap_or_default();
        let mut query = snapshot.prepare(&format!("{SELECT_CALLS} AND id >= ?1 ORDER BY id"))?;
        for call in query.query_map([first], read_call)? {
            if let ControlFlow::Break(value) = visit(call?) {
                return Ok(ControlFlow::Break(value));
            }
        }
        Ok(ControlFlow::Continue(()))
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
        let mut query = self.db.prepare(&format!("{SELECT_CALLS} AND run = ?1 AND state <> 'refused' AND detail ->> 'effect' <> 'read' ORDER BY id"))?;
        for call in query.query_map([run], read_call)? {
            if let ControlFlow::Break(value) = visit(call?) {
                return Ok(ControlFlow::Break(value));
            }
        }
        Ok(ControlFlow::Continue(()))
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
        let snapshot = self.db.transaction()?;
        Ok(verify::verify(&snapshot)?)
    }
}

pub fn find_call(db: &Connection, id: &str) -> rusqlite::Result<Option<Call>> {
    db.query_row(&format!("{SELECT_CALLS} AND id = ?1"), [id], read_call).optional()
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
