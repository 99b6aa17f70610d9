//! What keeps a call from running twice: idempotency keys, and the calls whose outcome is in doubt.
//! Both change in the transaction that writes a call's entry, so neither can disagree with the ledger.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension};

use super::{Call, State};

const KEY_LIFETIME_MICROS: i64 = 24 * 3600 * 1_000_000;

/// What a call is compared with earlier ones by.
#[derive(Debug, Clone)]
pub struct Likeness {
    /// Of the principal, the tool and the arguments.
    pub call_hash: String,
    pub key: Option<String>,
    /// How long an uncertain call stands in the way of the same one.
    pub doubt_lasts: Duration,
}

/// An earlier call, with its id, that this one must not simply repeat.
#[derive(Debug)]
pub enum Precedent {
    Uncertain(String),
    /// Those that follow have the same key.
    OtherArguments(String),
    Running,
    /// With its result, unless a person said that it took effect.
    Done {
        id: String,
        result: Option<String>,
        answered_by: Option<String>,
    },
}

pub fn precedent(
    db: &Connection,
    likeness: &Likeness,
    now: i64,
) -> rusqlite::Result<Option<Precedent>> {
    let Likeness { call_hash, key, doubt_lasts } = likeness;
    if let Some(key) = key {
        let mut query = db.prepare_cached("SELECT id, call_hash = ?2, state, result, fallback FROM idempotency_keys WHERE key = ?1 AND expires_at > ?3")?;
        let read = |row: &rusqlite::Row<'_>| {
            Ok((
                row.get(0)?,
                row.get(1)?,
                State::parse(row.get_ref(2)?.as_str()?),
                row.get(3)?,
                row.get(4)?,
            ))
        };
        match query.query_row((key, call_hash, now), read).optional()? {
            Some((id, false, ..)) => return Ok(Some(Precedent::OtherArguments(id))),
            Some((_, _, Some(State::Started), ..)) => return Ok(Some(Precedent::Running)),
            // A key promises one run for as long as it lasts, however long ago the doubt arose.
            Some((id, _, Some(State::Uncertain), ..)) => return Ok(Some(Precedent::Uncertain(id))),
            Some((id, _, _, result, answered_by)) => {
                return Ok(Some(Precedent::Done { id, result, answered_by }));
            }
            None => {}
        }
    }
    if doubt_lasts.is_zero() {
        return Ok(None);
    }
    let since = now.saturating_sub(doubt_lasts.as_micros().try_into().unwrap_or(i64::MAX));
    let mut query =
        db.prepare_cached("SELECT id FROM doubts WHERE fingerprint = ?1 AND since > ?2")?;
    Ok(query.query_row((call_hash, since), |row| row.get(0)).optional()?.map(Precedent::Uncertain))
}

/// Follows an entry of `call`.
pub fn track(db: &Connection, call: &Call, now: i64) -> rusqlite::Result<()> {
    let Call { id, state, detail, result, .. } = call;
    if *state == State::Uncertain {
        let fingerprint = detail.call_hash.as_ref().filter(|_| !detail.safe_to_repeat);
        let root = detail.fallback_for.as_ref().unwrap_or(id);
        db.prepare_cached("INSERT OR IGNORE INTO doubts VALUES (?1, ?2, ?3, ?4)")?.execute((
            id,
            root,
            fingerprint,
            now,
        ))?;
    }
    let Some(key) = &detail.idempotency_key else { return Ok(()) };
    let holds_key = match state {
        State::Started => {
            let mut claim = db.prepare_cached(
                "INSERT OR REPLACE INTO idempotency_keys VALUES (?1, ?2, ?3, 'started', NULL, NULL, ?4)",
            )?;
            return claim
                .execute((key, &detail.call_hash, id, now + KEY_LIFETIME_MICROS))
                .map(drop);
        }
        State::Uncertain => !detail.safe_to_repeat,
        State::Succeeded => true,
        State::Failed | State::Refused | State::Cancelled => result.is_some(),
    };
    if holds_key {
        db.prepare_cached(
            "UPDATE idempotency_keys SET state = ?3, result = ?4, fallback = ?5 WHERE key = ?1 AND id = ?2",
        )?
        .execute((key, id, state.as_str(), result, &detail.answered_by))?;
    } else {
        db.prepare_cached("DELETE FROM idempotency_keys WHERE key = ?1 AND id = ?2")?
            .execute((key, id))?;
    }
    Ok(())
}

/// Takes `id` out of doubt, with the calls that it was a fallback for or fell back on. Returns those that were in it.
pub fn lift(db: &Connection, id: &str) -> rusqlite::Result<Vec<String>> {
    let mut delete = db.prepare(
        "DELETE FROM doubts WHERE root = (SELECT root FROM doubts WHERE id = ?1) RETURNING id",
    )?;
    delete.query_map([id], |row| row.get(0))?.collect()
}

/// Writes only if a key has expired.
pub fn sweep(db: &Connection, now: i64) -> rusqlite::Result<()> {
    if db.prepare_cached("SELECT 1 FROM idempotency_keys WHERE expires_at < ?1")?.exists([now])? {
        db.execute("DELETE FROM idempotency_keys WHERE rowid IN (SELECT rowid FROM idempotency_keys WHERE expires_at < ?1 LIMIT 10000)", [now])?;
    }
    Ok(())
}
