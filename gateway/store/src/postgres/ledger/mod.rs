//! The ledger in PostgreSQL.
//!
//! A transaction appends to whichever of the chains 1 to 64 no other holds, so a call's entries can
//! be in different chains. Chain 0 is for a ledger that was moved here from a state folder.

mod append;
mod batch;
pub mod columns;
mod entries;
pub mod journal;
mod liveness;
pub mod prune;
pub mod reader;
pub mod repeats;
mod search;
pub mod verify;

use toolgate_core::CallRecord;

use super::connection::{Connection, Row};
use crate::error::Result;
use crate::ledger::stored::StoredCall;
use crate::{Head, Mark};

const LAST_CHAIN: i64 = 64;

/// Selects what [`read_call`] takes: a call's entry, with the arguments from its first.
const SELECT_CALL: &str = "
    SELECT id, started_at, run, step, principal, client, tool, state, code, detail, coalesce(
        arguments, (SELECT arguments FROM entries WHERE id = e.id AND arguments IS NOT NULL LIMIT 1)
    ) FROM entries e";

/// Where each chain says that it ends.
async fn recorded_ends(connection: &Connection) -> Result<Head> {
    let rows = connection.rows("SELECT chain, seq, hash FROM chains ORDER BY chain", &[]).await?;
    let read =
        |row: &Row| Ok(Mark { chain: row.get(0)?, seq: row.get(1)?, hash: columns::hash(row, 2)? });
    Ok(Head { marks: rows.iter().map(read).collect::<Result<_>>()? })
}

/// The number of the chain's first entry that was written at the time `since` or later.
async fn first_entry_since(connection: &Connection, chain: i64, since: i64) -> Result<Option<i64>> {
    // The `+` keeps the planner from choosing the index of times.
    let sql = "SELECT seq FROM entries WHERE chain = $1 AND +written_at >= $2 ORDER BY seq LIMIT 1";
    connection.value(sql, &[&chain, &since]).await
}

/// The number of the chain's oldest entry that is still there.
async fn first_entry(connection: &Connection, chain: i64) -> Result<Option<i64>> {
    first_entry_since(connection, chain, i64::MIN).await
}

/// A call as its latest entry has it.
pub async fn find_call(connection: &Connection, id: &str) -> Result<Option<CallRecord>> {
    let sql = format!(
        "{SELECT_CALL} WHERE id = $1 AND kind = 'call'
         ORDER BY state <> 'started' DESC, written_at DESC, seq DESC LIMIT 1"
    );
    let row = connection.row(&sql, &[&id]).await?;
    row.as_ref().map(read_call).transpose()
}

fn read_call(row: &Row) -> Result<CallRecord> {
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
