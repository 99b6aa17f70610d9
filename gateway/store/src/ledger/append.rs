//! Adds entries to the end of a chain.

use std::time::SystemTime;

use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, params_from_iter};
use toolgate_core::{CallRecord, CallState, Event, micros};

use super::chain::{HASHED_COLUMNS, Hash, link};
use super::postgres::Draft;
use super::{lookup, repeats};
use crate::error::Outcome;
use crate::sql::Db;

/// Lives inside one write transaction, which is what keeps other processes off its chain's end.
pub struct Appender<'a> {
    pub db: Db<'a>,
    pub owner: &'a str,
    pub now: i64,
    sink: Sink<'a>,
    seq: i64,
    hash: Hash,
}

enum Sink<'a> {
    Sqlite(CachedStatement<'a>),
    Postgres(Draft<'a>),
}

impl<'a> Appender<'a> {
    pub fn new(db: Db<'a>, owner: &'a str) -> Outcome<Self> {
        let (sink, (seq, hash, now)) = match db {
            Db::Sqlite(db) => {
                let (seq, hash) = db
                    .prepare_cached("SELECT seq, hash FROM head")?
                    .query_row([], |row| row.try_into())?;
                let insert = db.prepare_cached(
                    "INSERT INTO entries VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
                )?;
                (Sink::Sqlite(insert), (seq, hash, micros(SystemTime::now())))
            }
            Db::Postgres(connection) => {
                Draft::begin(connection).map(|(draft, end)| (Sink::Postgres(draft), end))?
            }
        };
        Ok(Self { db, owner, now, sink, seq, hash })
    }

    /// A call that has its `step` already was `started` before, and this entry settles it.
    pub fn append(&mut self, call: &CallRecord, step: i64) -> Outcome<()> {
        let detail = call.detail.to_json();
        let columns = [
            ValueRef::Integer(self.seq + 1),
            "call".into(),
            self.owner.into(),
            ValueRef::Integer(self.now),
            call.id.as_str().into(),
            ValueRef::Integer(micros(call.started_at)),
            call.run.as_str().into(),
            ValueRef::Integer(step),
            call.principal.as_str().into(),
            call.client.as_deref().into(),
            call.tool.as_str().into(),
            call.state.as_str().into(),
            call.code.map(toolgate_core::Code::as_str).into(),
            call.arguments.as_deref().filter(|_| call.step.is_none()).into(),
            detail.as_str().into(),
        ];
        self.insert(columns, Some(call))?;
        repeats::track(self.db, call, self.now)
    }

    pub fn append_event(&mut self, event: &Event) -> Outcome<()> {
        let (detail, null) = (event.detail.to_string(), ValueRef::Null);
        let [seq, now, at] = [self.seq + 1, self.now, micros(event.at)].map(ValueRef::Integer);
        let [kind, owner, id, name, detail] =
            ["event", self.owner, &event.id, &event.name, &detail].map(ValueRef::from);
        self.insert(
            [seq, kind, owner, now, id, at, null, null, null, null, null, null, name, null, detail],
            None,
        )
    }

    fn insert(
        &mut self,
        columns: [ValueRef<'_>; HASHED_COLUMNS],
        call: Option<&CallRecord>,
    ) -> Outcome<()> {
        (self.seq, self.hash) = (self.seq + 1, link(&self.hash, columns));
        let row = columns.into_iter().chain([ValueRef::Blob(&self.hash)]);
        match &mut self.sink {
            Sink::Sqlite(insert) => insert.execute(params_from_iter(row))?,
            Sink::Postgres(draft) => {
                draft.add(row, call);
                return Ok(());
            }
        };
        match call {
            Some(CallRecord { state: CallState::Started, id, .. }) => {
                self.db.run("INSERT INTO open_calls VALUES (?1, ?2)", &[id, &self.owner]).map(drop)
            }
            Some(CallRecord { step: Some(_), id, .. }) => close_call(self.db, id),
            _ => Ok(()),
        }
    }

    /// As it stands after what has been appended.
    pub fn find(&mut self, id: &str) -> Outcome<Option<CallRecord>> {
        if let Sink::Postgres(draft) = &mut self.sink {
            draft.flush(self.seq, &self.hash)?;
        }
        lookup::find_call(self.db, id)
    }

    pub fn finish(mut self) -> Outcome<()> {
        match &mut self.sink {
            Sink::Sqlite(_) => self
                .db
                .run("UPDATE head SET seq = ?1, hash = ?2", &[&self.seq, &self.hash])
                .map(drop),
            Sink::Postgres(draft) => draft.flush(self.seq, &self.hash),
        }
    }
}

pub fn close_call(db: Db<'_>, id: &str) -> Outcome<()> {
    db.run("DELETE FROM open_calls WHERE id = ?1", &[&id]).map(drop)
}
