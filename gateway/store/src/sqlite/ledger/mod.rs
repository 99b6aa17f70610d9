//! The ledger in `ledger.db`. It has the one chain 0, whose end is in the table `head`.

pub mod append;
mod blocks;
mod entries;
pub mod identity;
pub mod journal;
mod prune;
pub mod reader;
pub mod repeats;
mod search;
pub mod verify;

use rusqlite::{Connection, Row};
use toolgate_core::CallRecord;

use super::statements::Statements;
use crate::error::Result;
use crate::ledger::stored::StoredCall;
use crate::{Head, Mark};

const CHAIN: i64 = 0;

/// Selects what [`read_call`] takes: a call's entry, with the arguments from its first.
const SELECT_CALL: &str = "
    SELECT id, started_at, run, step, principal, client, tool, state, code, detail, coalesce(
        arguments, (SELECT arguments FROM entries WHERE id = e.id AND arguments IS NOT NULL LIMIT 1)
    ) FROM entries e";

/// Where the ledger says that it ends. It has no mark if someone has emptied the table.
pub fn recorded_end(db: &Connection) -> Result<Head> {
    let read = |row: &Row<'_>| Ok(Mark { chain: CHAIN, seq: row.get(0)?, hash: row.get(1)? });
    Ok(Head { marks: db.rows("SELECT seq, hash FROM head", [], read)? })
}

/// The number of the oldest entry that is still there.
fn first_entry(db: &Connection) -> Result<Option<i64>> {
    db.scalar("SELECT min(seq) FROM entries", [])
}

/// A call as its latest entry has it.
pub fn find_call(db: &Connection, id: &str) -> Result<Option<CallRecord>> {
    let sql = format!("{SELECT_CALL} WHERE id = ?1 AND kind = 'call' ORDER BY seq DESC LIMIT 1");
    db.row(&sql, [id], read_call)
}

fn read_call(row: &Row<'_>) -> Result<CallRecord> {
    let stored = StoredCall {
        id: row.get(0)?,
        started_at: row.get(1)?,
        run: row.get(2)?,
        step: row.get(3)?,
        principal: row.get(4)?,
        client: row.get(5)?,
        tool: row.get(6)?,
        state: row.get(7)?,
        code: row.get(8)?,
        detail: row.get(9)?,
        arguments: row.get(10)?,
    };
    stored.parse()
}
