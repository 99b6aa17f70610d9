//! Appends entries, each with a hash over its predecessor's and its own columns.

use std::time::SystemTime;

use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, params_from_iter};
use sha2::{Digest, Sha256};

use super::{Call, Event, State};
use crate::micros;

pub type Hash = [u8; 32];

/// What the first entry follows.
pub const GENESIS: Hash = [0; 32];
/// The columns that the hash covers, in order. `hash` itself comes next.
pub const HASHED_COLUMNS: usize = 15;

/// Types and lengths are hashed too, so no two different rows give the same input.
pub fn link<'a>(previous: &[u8], columns: impl IntoIterator<Item = ValueRef<'a>>) -> Hash {
    let mut hasher = Sha256::new_with_prefix(previous);
    let mut add = |tag: u8, bytes: &[u8]| {
        hasher.update([tag]);
        hasher.update((bytes.len() as u64).to_be_bytes());
        hasher.update(bytes);
    };
    for column in columns {
        match column {
            ValueRef::Null => add(b'n', &[]),
            ValueRef::Integer(number) => add(b'i', &number.to_be_bytes()),
            ValueRef::Real(number) => add(b'r', &number.to_be_bytes()),
            ValueRef::Text(text) => add(b't', text),
            ValueRef::Blob(bytes) => add(b'b', bytes),
        }
    }
    hasher.finalize().into()
}

pub fn head(db: &Connection) -> rusqlite::Result<(i64, Hash)> {
    let mut query = db.prepare_cached("SELECT seq, hash FROM head")?;
    query.query_row([], |row| Ok((row.get(0)?, row.get(1)?)))
}

/// Lives inside one write transaction, which is what keeps other processes off the chain's end.
pub struct Appender<'a> {
    db: &'a Connection,
    insert: CachedStatement<'a>,
    owner: &'a str,
    now: i64,
    seq: i64,
    hash: Hash,
}

impl<'a> Appender<'a> {
    pub fn new(db: &'a Connection, owner: &'a str) -> rusqlite::Result<Self> {
        let insert =
            db.prepare_cached("INSERT INTO entries VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)")?;
        let (seq, hash) = head(db)?;
        Ok(Self { db, insert, owner, now: micros(SystemTime::now()), seq, hash })
    }

    /// A call that has its `step` already was `started` before, and this entry settles it.
    pub fn append(&mut self, call: &Call, step: i64) -> rusqlite::Result<()> {
        let is_first = call.step.is_none();
        let detail = call.detail.to_json();
        self.seq += 1;
        let columns: [ValueRef<'_>; HASHED_COLUMNS] = [
            ValueRef::Integer(self.seq),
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
            call.code.as_deref().into(),
            call.arguments.as_deref().filter(|_| is_first).into(),
            detail.as_str().into(),
        ];
        self.insert_linked(columns)?;

        if call.state == State::Started {
            let mut open = self.db.prepare_cached("INSERT INTO open_calls VALUES (?1, ?2)")?;
            open.execute((&call.id, self.owner))?;
        } else if !is_first {
            close_call(self.db, &call.id)?;
        }
        super::repeats::track(self.db, call, self.now)
    }

    pub fn append_event(&mut self, event: &Event) -> rusqlite::Result<()> {
        let (detail, null) = (event.detail.to_string(), ValueRef::Null);
        let [now, at] = [self.now, micros(event.at)].map(ValueRef::Integer);
        let [owner, id, name, detail] =
            [self.owner, &event.id, &event.name, &detail].map(ValueRef::from);
        self.seq += 1;
        let seq = ValueRef::Integer(self.seq);
        self.insert_linked([
            seq,
            "event".into(),
            owner,
            now,
            id,
            at,
            null,
            null,
            null,
            null,
            null,
            null,
            name,
            null,
            detail,
        ])
    }

    fn insert_linked(&mut self, columns: [ValueRef<'_>; HASHED_COLUMNS]) -> rusqlite::Result<()> {
        self.hash = link(&self.hash, columns);
        let row = columns.into_iter().chain([ValueRef::Blob(&self.hash)]);
        self.insert.execute(params_from_iter(row)).map(drop)
    }

    pub fn finish(self) -> rusqlite::Result<()> {
        let mut update = self.db.prepare_cached("UPDATE head SET seq = ?1, hash = ?2")?;
        update.execute((self.seq, self.hash)).map(drop)
    }
}

pub fn close_call(db: &Connection, id: &str) -> rusqlite::Result<()> {
    db.prepare_cached("DELETE FROM open_calls WHERE id = ?1")?.execute([id]).map(drop)
}
