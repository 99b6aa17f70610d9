//! What keeps a call from running twice: idempotency keys, and the calls whose outcome is in doubt.
//! Both change in the transaction that writes a call's entry, so neither can disagree with the ledger.

use std::time::Duration;

use toolgate_core::{CallRecord, CallState};

use crate::error::Outcome;
use crate::sql::{Db, Row};

const KEY_LIFETIME_MICROS: i64 = 24 * 3600 * 1_000_000;

/// What a call is compared with earlier ones by.
#[derive(Debug, Clone)]
pub struct RepeatKey {
    /// Of the principal, the tool and the arguments.
    pub call_hash: String,
    pub key: Option<String>,
    /// How long an uncertain call stands in the way of the same one.
    pub doubt_lasts: Duration,
}

/// An earlier call, with its id, that this one must not simply repeat.
#[derive(Debug)]
pub enum EarlierCall {
    Uncertain(String),
    /// It had the same key.
    OtherArguments(String),
    /// With the same key, or on another replica, which may have died.
    Running,
    /// It had the same key. With its result, unless a person said that it took effect.
    Done {
        id: String,
        result: Option<String>,
        answered_by: Option<String>,
    },
}

/// `me` is this process, whose own running calls are no precedent unless they have the key.
pub fn precedent(
    db: Db<'_>,
    likeness: &RepeatKey,
    me: &str,
    now: i64,
) -> Outcome<Option<EarlierCall>> {
    let RepeatKey { call_hash, key, doubt_lasts } = likeness;
    if let Some(key) = key {
        let sql = "SELECT id, call_hash = ?2, state, result, fallback FROM idempotency_keys WHERE key = ?1 AND expires_at > ?3";
        let read = |row: &Row<'_>| {
            Ok(match (row.get(0)?, row.get(1)?, CallState::parse(&row.get::<String>(2)?)) {
                (id, false, _) => EarlierCall::OtherArguments(id),
                (_, _, Some(CallState::Started)) => EarlierCall::Running,
                // A key promises one run for as long as it lasts, however long ago the doubt arose.
                (id, _, Some(CallState::Uncertain)) => EarlierCall::Uncertain(id),
                (id, ..) => EarlierCall::Done { id, result: row.get(3)?, answered_by: row.get(4)? },
            })
        };
        if let Some(found) = db.row(sql, &[&key, &call_hash, &now], read)? {
            return Ok(Some(found));
        }
    }
    if doubt_lasts.is_zero() {
        return Ok(None);
    }
    // Asked first, as a call goes from running to in doubt. With SQLite a death shows at once.
    let elsewhere = "SELECT count(*) FROM open_calls WHERE fingerprint = ?1 AND owner <> ?2";
    if matches!(db, Db::Postgres(_)) && db.number(elsewhere, &[call_hash, &me])? > 0 {
        return Ok(Some(EarlierCall::Running));
    }
    let since = now.saturating_sub(doubt_lasts.as_micros().try_into().unwrap_or(i64::MAX));
    let doubt = db.value(
        "SELECT id FROM doubts WHERE fingerprint = ?1 AND since > ?2 LIMIT 1",
        &[call_hash, &since],
    )?;
    Ok(doubt.map(EarlierCall::Uncertain))
}

/// What its repeats are known by. `None` if it is safe to repeat.
pub fn fingerprint(call: &CallRecord) -> Option<&String> {
    call.detail.call_hash.as_ref().filter(|_| !call.detail.safe_to_repeat)
}

/// Follows an entry of `call`.
pub fn track(db: Db<'_>, call: &CallRecord, now: i64) -> Outcome<()> {
    let CallRecord { id, state, detail, result, .. } = call;
    if *state == CallState::Uncertain {
        let root = detail.fallback_for.as_ref().unwrap_or(id);
        db.run(
            "INSERT INTO doubts VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING",
            &[&id, &root, &fingerprint(call), &now],
        )?;
    }
    let Some(key) = &detail.idempotency_key else { return Ok(()) };
    let holds_key = match state {
        CallState::Started => {
            let claim = "INSERT INTO idempotency_keys VALUES (?1, ?2, ?3, 'started', NULL, NULL, ?4) ON CONFLICT (key) DO UPDATE
                         SET call_hash = ?2, id = ?3, state = 'started', result = NULL, fallback = NULL, expires_at = ?4";
            return db
                .run(claim, &[&key, &detail.call_hash, &id, &(now + KEY_LIFETIME_MICROS)])
                .map(drop);
        }
        CallState::Uncertain => !detail.safe_to_repeat,
        CallState::Succeeded => true,
        CallState::Failed | CallState::Refused | CallState::Cancelled => result.is_some(),
    };
    if !holds_key {
        return release_key(db, key, id);
    }
    let sql = "UPDATE idempotency_keys SET state = ?3, result = ?4, fallback = ?5 WHERE key = ?1 AND id = ?2";
    db.run(sql, &[&key, &id, &state.as_str(), &result, &detail.answered_by]).map(drop)
}

pub fn release_key(db: Db<'_>, key: &str, id: &str) -> Outcome<()> {
    db.run("DELETE FROM idempotency_keys WHERE key = ?1 AND id = ?2", &[&key, &id]).map(drop)
}

/// Takes `id` out of doubt, with the calls that it was a fallback for or fell back on. Returns those that were in it.
pub fn lift(db: Db<'_>, id: &str) -> Outcome<Vec<String>> {
    db.column(
        "DELETE FROM doubts WHERE root = (SELECT root FROM doubts WHERE id = ?1) RETURNING id",
        &[&id],
    )
}

/// Writes only if a key has expired.
pub fn sweep(db: Db<'_>, now: i64) -> Outcome<()> {
    let expired = "SELECT key FROM idempotency_keys WHERE expires_at < ?1";
    if db.value::<String>(&format!("{expired} LIMIT 1"), &[&now])?.is_some() {
        let unless_taken = db.either("", "FOR UPDATE SKIP LOCKED");
        db.run(
            &format!(
                "DELETE FROM idempotency_keys WHERE key IN ({expired} LIMIT 10000 {unless_taken})"
            ),
            &[&now],
        )?;
    }
    Ok(())
}
