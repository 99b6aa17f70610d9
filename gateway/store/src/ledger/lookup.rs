//! From entries to the calls that they are about.

use toolgate_core::{CallRecord, CallState};

use crate::StoreError;
use crate::error::Outcome;
use crate::sql::{Db, Row};

/// A call's entry, with the arguments from its first.
pub const SELECT: &str = "
    SELECT id, started_at, run, step, principal, client, tool, state, code, detail,
           coalesce(arguments, (SELECT arguments FROM entries WHERE id = e.id AND arguments IS NOT NULL LIMIT 1))
    FROM entries e";

pub fn find_call(db: Db<'_>, id: &str) -> Outcome<Option<CallRecord>> {
    // A call's entries can be in different chains.
    let latest = db.either("seq DESC", "state <> 'started' DESC, written_at DESC, seq DESC");
    db.row(
        &format!("{SELECT} WHERE id = ?1 AND kind = 'call' ORDER BY {latest} LIMIT 1"),
        &[&id],
        read_call,
    )
}

pub fn read_call(row: &Row<'_>) -> Outcome<CallRecord> {
    let id: String = row.get(0)?;
    let unreadable = || StoreError::Unreadable(id.clone());
    Ok(CallRecord {
        started_at: toolgate_core::from_micros(row.get(1)?),
        run: row.get(2)?,
        run_is_implicit: false,
        step: row.get(3)?,
        principal: row.get(4)?,
        client: row.get(5)?,
        tool: row.get(6)?,
        state: CallState::parse(&row.get::<String>(7)?).ok_or_else(unreadable)?,
        code: row.get::<Option<String>>(8)?.as_deref().map(toolgate_core::Code::from_stored),
        detail: serde_json::from_str(&row.get::<String>(9)?).map_err(|_| unreadable())?,
        arguments: row.get(10)?,
        result: None,
        id,
    })
}
