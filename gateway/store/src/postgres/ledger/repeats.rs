//! The tables that [stop repeats](crate::ledger::repeats). `open_calls` is kept by the statement
//! that [writes the entries](super::append).
//!
//! Until a replica's lease is over nobody knows that it has died. So a call that is running on
//! another replica stands in the way of the same one, as it may be in doubt already.

use std::collections::HashSet;

use toolgate_core::CallRecord;

use crate::error::Result;
use crate::ledger::repeats::{Abandoned, Doubt, Effects, KEYS_PER_SWEEP, KeyChange, KeyHolder};
use crate::postgres::connection::{Connection, Row};
use crate::{EarlierCall, RepeatKey};

/// `me` is this process, whose own running calls are in the way only if they have the key.
pub async fn earlier_call(
    connection: &Connection,
    key: &RepeatKey,
    me: &str,
    now: i64,
) -> Result<Option<EarlierCall>> {
    if let Some(idempotency_key) = &key.key {
        let sql = "SELECT id, call_hash, state, result, fallback FROM idempotency_keys
            WHERE key = $1 AND expires_at > $2";
        if let Some(row) = connection.row(sql, &[idempotency_key, &now]).await? {
            return key.compare_with(read_holder(&row)?).map(Some);
        }
    }
    let Some(since) = key.doubts_count_since(now) else { return Ok(None) };
    // Asked first, as a call goes from running to in doubt.
    let sql = "SELECT EXISTS (SELECT FROM open_calls WHERE fingerprint = $1 AND owner <> $2)";
    if connection.scalar(sql, &[&key.call_hash, &me]).await? {
        return Ok(Some(EarlierCall::Running));
    }
    let sql = "SELECT id FROM doubts WHERE fingerprint = $1 AND since > $2 LIMIT 1";
    Ok(connection.value(sql, &[&key.call_hash, &since]).await?.map(EarlierCall::Uncertain))
}

/// Those of `call_hashes` that are in doubt, or running on another replica than `me`.
pub async fn known_fingerprints(
    connection: &Connection,
    call_hashes: &[&str],
    me: &str,
) -> Result<HashSet<String>> {
    if call_hashes.is_empty() {
        return Ok(HashSet::new());
    }
    let sql = "SELECT fingerprint FROM doubts WHERE fingerprint = ANY ($1)
        UNION SELECT fingerprint FROM open_calls WHERE fingerprint = ANY ($1) AND owner <> $2";
    Ok(connection.column(sql, &[&call_hashes, &me]).await?.into_iter().collect())
}

/// Has `doubts` and `idempotency_keys` follow an entry of `call`.
pub async fn apply_effects(connection: &Connection, call: &CallRecord, now: i64) -> Result<()> {
    let Effects { doubt, key, .. } = Effects::of(call, now);
    let CallRecord { id, detail, result, .. } = call;
    if let Some(Doubt { root, fingerprint }) = doubt {
        let sql = "INSERT INTO doubts VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        connection.run(sql, &[id, &root, &fingerprint, &now]).await?;
    }
    let state = call.state.as_str();
    match key {
        Some(KeyChange::Claim { key, expires_at }) => {
            let sql = "INSERT INTO idempotency_keys VALUES ($1, $2, $3, $4, NULL, NULL, $5)
                ON CONFLICT (key) DO UPDATE SET call_hash = $2, id = $3, state = $4,
                    result = NULL, fallback = NULL, expires_at = $5";
            connection.run(sql, &[&key, &detail.call_hash, id, &state, &expires_at]).await?;
        }
        Some(KeyChange::Keep { key }) => {
            let sql = "UPDATE idempotency_keys SET state = $3, result = $4, fallback = $5
                WHERE key = $1 AND id = $2";
            connection.run(sql, &[&key, id, &state, result, &detail.answered_by]).await?;
        }
        Some(KeyChange::Release { key }) => release_key(connection, key, id).await?,
        None => {}
    }
    Ok(())
}

/// Says whether the call was open.
pub async fn close_call(connection: &Connection, id: &str) -> Result<bool> {
    Ok(connection.run("DELETE FROM open_calls WHERE id = $1", &[&id]).await? > 0)
}

/// Says whether there was anything to release, which is so just once, and only if the call's
/// `started` entry was committed.
pub async fn release(connection: &Connection, call: &Abandoned) -> Result<bool> {
    if let Some(key) = &call.key {
        release_key(connection, key, &call.id).await?;
    }
    let was_open = close_call(connection, &call.id).await?;
    // Another replica may have taken this one for dead meanwhile, but the call was never sent.
    let was_in_doubt = connection.run("DELETE FROM doubts WHERE id = $1", &[&call.id]).await? > 0;
    Ok(was_open || was_in_doubt)
}

/// Takes a call out of doubt, with all that share its root. Returns those that were in it.
pub async fn lift_doubt(connection: &Connection, id: &str) -> Result<Vec<String>> {
    let sql = "DELETE FROM doubts WHERE root = (SELECT root FROM doubts WHERE id = $1)
        RETURNING id";
    connection.column(sql, &[&id]).await
}

/// Removes expired keys.
pub async fn sweep(connection: &Connection, now: i64) -> Result<()> {
    let sql = "DELETE FROM idempotency_keys WHERE key = ANY (ARRAY (
        SELECT key FROM idempotency_keys WHERE expires_at < $1 LIMIT $2 FOR UPDATE SKIP LOCKED))";
    connection.run(sql, &[&now, &KEYS_PER_SWEEP]).await?;
    Ok(())
}

async fn release_key(connection: &Connection, key: &str, id: &str) -> Result<()> {
    connection.run("DELETE FROM idempotency_keys WHERE key = $1 AND id = $2", &[&key, &id]).await?;
    Ok(())
}

fn read_holder(row: &Row) -> Result<KeyHolder> {
    Ok(KeyHolder {
        id: row.get(0)?,
        call_hash: row.get(1)?,
        state: row.get(2)?,
        result: row.get(3)?,
        answered_by: row.get(4)?,
    })
}
