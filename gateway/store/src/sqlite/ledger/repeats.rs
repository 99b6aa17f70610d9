//! The tables that [stop repeats](crate::ledger::repeats).
//!
//! Another process's running call is in nobody's way here unless it has the same key. If that
//! process dies it shows at once, and its calls are in doubt before the next is admitted.

use rusqlite::{Connection, Row};
use toolgate_core::CallRecord;

use crate::client_calls::owner_of;
use crate::error::Result;
use crate::ledger::repeats::{
    Abandoned, Doubt, Effects, KEYS_PER_SWEEP, KeyChange, KeyHolder, OpenCallChange,
};
use crate::sqlite::statements::Statements;
use crate::{EarlierCall, RepeatKey};

pub fn earlier_call(db: &Connection, key: &RepeatKey, now: i64) -> Result<Option<EarlierCall>> {
    if let Some(idempotency_key) = &key.key {
        let sql = "SELECT id, call_hash, state, result, fallback FROM idempotency_keys
            WHERE key = ?1 AND expires_at > ?2";
        if let Some(holder) = db.row(sql, (idempotency_key, now), read_holder)? {
            return key.compare_with(holder).map(Some);
        }
    }
    let Some(since) = key.doubts_count_since(now) else { return Ok(None) };
    let sql = "SELECT id FROM doubts WHERE fingerprint = ?1 AND since > ?2 LIMIT 1";
    Ok(db.value(sql, (&key.call_hash, since))?.map(EarlierCall::Uncertain))
}

/// Follows an entry of `call` that `owner` has written.
pub fn apply_effects(db: &Connection, call: &CallRecord, owner: &str, now: i64) -> Result<()> {
    let Effects { open_call, doubt, key } = Effects::of(call, now);
    let id = &call.id;
    match open_call {
        Some(OpenCallChange::Open) => {
            let client = owner_of(call);
            let owner = client.as_deref().unwrap_or(owner);
            db.run("INSERT INTO open_calls VALUES (?1, ?2)", (id, owner))?;
        }
        Some(OpenCallChange::Close) => close_call(db, id)?,
        None => {}
    }
    if let Some(Doubt { root, fingerprint }) = doubt {
        let sql = "INSERT INTO doubts VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING";
        db.run(sql, (id, root, fingerprint, now))?;
    }
    let state = call.state.as_str();
    match key {
        Some(KeyChange::Claim { key, expires_at }) => {
            let sql = "REPLACE INTO idempotency_keys VALUES (?1, ?2, ?3, ?4, NULL, NULL, ?5)";
            db.run(sql, (key, &call.detail.call_hash, id, state, expires_at))?;
        }
        Some(KeyChange::Keep { key }) => {
            let sql = "UPDATE idempotency_keys SET state = ?3, result = ?4, fallback = ?5
                WHERE key = ?1 AND id = ?2";
            db.run(sql, (key, id, state, &call.result, &call.detail.answered_by))?;
        }
        Some(KeyChange::Release { key }) => release_key(db, key, id)?,
        None => {}
    }
    Ok(())
}

pub fn close_call(db: &Connection, id: &str) -> Result<()> {
    db.run("DELETE FROM open_calls WHERE id = ?1", [id])?;
    Ok(())
}

pub fn release(db: &Connection, call: &Abandoned) -> Result<()> {
    if let Some(key) = &call.key {
        release_key(db, key, &call.id)?;
    }
    close_call(db, &call.id)
}

/// Takes a call out of doubt, with all that share its root. Returns those that were in it.
pub fn lift_doubt(db: &Connection, id: &str) -> Result<Vec<String>> {
    let sql = "DELETE FROM doubts WHERE root = (SELECT root FROM doubts WHERE id = ?1)
        RETURNING id";
    db.column(sql, [id])
}

/// Removes expired keys. It takes the write lock only if there are any.
pub fn sweep(db: &Connection, now: i64) -> Result<()> {
    if db.scalar("SELECT EXISTS (SELECT 1 FROM idempotency_keys WHERE expires_at < ?1)", [now])? {
        let sql = "DELETE FROM idempotency_keys
            WHERE key IN (SELECT key FROM idempotency_keys WHERE expires_at < ?1 LIMIT ?2)";
        db.run(sql, (now, KEYS_PER_SWEEP))?;
    }
    Ok(())
}

fn release_key(db: &Connection, key: &str, id: &str) -> Result<()> {
    db.run("DELETE FROM idempotency_keys WHERE key = ?1 AND id = ?2", (key, id))?;
    Ok(())
}

fn read_holder(row: &Row<'_>) -> Result<KeyHolder> {
    Ok(KeyHolder {
        id: row.get(0)?,
        call_hash: row.get(1)?,
        state: row.get(2)?,
        result: row.get(3)?,
        answered_by: row.get(4)?,
    })
}
