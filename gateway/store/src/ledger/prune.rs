//! Removes the oldest entries. An event in the chain says where it now begins and what it follows,
//! so the rest verifies as before, and nothing goes without a trace.

use std::time::SystemTime;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use serde_json::json;
use ulid::Ulid;

use super::chain::Appender;
use super::{Event, Progress, blocks, verify};
use crate::{StoreError, micros};

#[derive(Debug, Default)]
pub struct Pruned {
    pub entries: i64,
    /// A call that is old enough, and is kept with all that follows it because it has not been settled.
    pub stopped_at: Option<String>,
}

/// The last entry that has been pruned, and its hash in hex.
pub fn anchor(db: &Connection) -> rusqlite::Result<Option<(i64, String)>> {
    let sql = "SELECT detail ->> 'through', detail ->> 'hash' FROM entries INDEXED BY events
               WHERE kind = 'event' AND code = 'pruned' AND json_valid(detail) ORDER BY seq DESC LIMIT 1";
    db.query_row(sql, [], |row| {
        Ok((row.get(0).unwrap_or_default(), row.get(1).unwrap_or_default()))
    })
    .optional()
}

/// The first and the last entry that would go.
pub fn plan(db: &Connection, before: SystemTime) -> rusqlite::Result<(i64, i64, Pruned)> {
    let number =
        |sql: &str, parameter: i64| db.query_row(sql, [parameter], |row| row.get::<_, i64>(0));
    let first = number("SELECT coalesce(min(seq), ?1) FROM entries", 1)?;
    let young = "SELECT coalesce((SELECT seq FROM entries WHERE written_at >= ?1 ORDER BY seq LIMIT 1), seq + 1) FROM head";
    let young = number(young, micros(before))?;
    let unsettled = "SELECT seq, id FROM entries WHERE id IN (SELECT id FROM open_calls UNION SELECT id FROM doubts)
                     AND +seq < ?1 ORDER BY +seq LIMIT 1";
    let (kept, stopped_at) =
        db.query_row(unsettled, [young], |row| <(i64, String)>::try_from(row)).optional()?.unzip();
    let last = kept.unwrap_or(young) - 1;
    Ok((first, last, Pruned { entries: last + 1 - first, stopped_at }))
}

pub fn prune(
    db: &mut Connection,
    before: SystemTime,
    by: &str,
    progress: Progress<'_>,
) -> Result<Pruned, StoreError> {
    let snapshot = db.transaction()?;
    let (first, last, pruned) = plan(&snapshot, before)?;
    if pruned.entries <= 0 {
        return Ok(pruned);
    }
    // Otherwise pruning would remove the evidence.
    let checked = verify::chain_through(&snapshot, last, None, &mut |done, _| {
        progress(done, 2 * pruned.entries)
    })?;
    if let Some(flaw) = checked.flaws.first() {
        return Err(StoreError::Altered(flaw.to_string()));
    }
    drop(snapshot);

    let (transaction, owner) = (
        db.transaction_with_behavior(TransactionBehavior::Immediate)?,
        Ulid::generate().to_string(),
    );
    if anchor(&transaction)?.is_none_or(|(through, _)| through < last) {
        let mut appender = Appender::new(&transaction, &owner)?;
        appender.append_event(&Event::now(
            "pruned",
            json!({ "through": last, "hash": checked.head, "by": by }),
        ))?;
        appender.finish()?;
    }
    transaction.commit()?;

    // What is pruned must not linger in the file's free pages.
    db.pragma_update(None, "secure_delete", true)?;
    for block in first / blocks::ENTRIES..=last / blocks::ENTRIES {
        let (began, through) =
            (std::time::Instant::now(), last.min(*blocks::entries_of(block).end()));
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.execute("DELETE FROM entries WHERE seq <= ?1", [through])?;
        blocks::renew(&transaction, block)?;
        transaction.commit()?;
        progress(pruned.entries + through + 1 - first, 2 * pruned.entries);
        // SQLite's lock is not fair, so calls would wait for all of the blocks.
        std::thread::sleep(began.elapsed());
    }
    let old_runs = "DELETE FROM runs WHERE (principal, run) IN (SELECT principal, run FROM runs WHERE active_at < ?1 LIMIT 10000)";
    while pruned.stopped_at.is_none() && db.execute(old_runs, [micros(before)])? > 0 {}
    Ok(pruned)
}
