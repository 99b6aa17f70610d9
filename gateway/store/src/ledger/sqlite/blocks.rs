//! The ledger's index. An SQL index for each filter would cost every call a write to each. Instead
//! a block of entries is summarised once it is full, and a query scans the few that are newer.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior};

use crate::ledger::tally::Tally;
use crate::ledger::{DetailExcerpt, Progress};

pub const ENTRIES: i64 = 4096;
pub const FIELDS: [&str; 5] = ["run", "principal", "tool", "state", "code"];

#[derive(Default)]
struct Summary {
    ids: Option<(String, String)>,
    times: Option<(i64, i64)>,
    tally: Tally,
    /// For each of the [`FIELDS`].
    postings: [BTreeMap<String, Vec<u8>>; 5],
}

pub fn entries_of(block: i64) -> RangeInclusive<i64> {
    block * ENTRIES..=(block + 1) * ENTRIES - 1
}

/// The first block that has no summary.
pub fn next(db: &Connection) -> rusqlite::Result<i64> {
    let sql = "SELECT coalesce((SELECT max(block) + 1 FROM blocks), (SELECT min(seq) FROM entries) / ?1, 0)";
    db.prepare_cached(sql)?.query_row([ENTRIES], |row| row.get(0))
}

/// Summarises up to `most` full blocks, each in a transaction that keeps no call waiting for long.
pub fn catch_up(db: &mut Connection, most: i64, progress: Progress<'_>) -> rusqlite::Result<()> {
    let last: i64 = db.prepare_cached("SELECT seq FROM head")?.query_row([], |row| row.get(0))?;
    let (first, full) = (next(db)?, (last + 1) / ENTRIES);
    for block in first..full.min(first.saturating_add(most)) {
        let summary = Summary::of(db, entries_of(block), 0)?;
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have summarised or pruned it in the meantime.
        if next(&transaction)? == block && summary.is_current(&transaction, block)? {
            summary.save(&transaction, block)?;
        }
        transaction.commit()?;
        progress((block + 1 - first) * ENTRIES, (full - first) * ENTRIES);
    }
    Ok(())
}

/// For a block that has lost entries to pruning.
pub fn renew(db: &Connection, block: i64) -> rusqlite::Result<()> {
    db.execute("DELETE FROM postings WHERE block = ?1", [block])?;
    let was_summarised = db.execute("DELETE FROM blocks WHERE block = ?1", [block])? > 0;
    let has_entries = db
        .prepare_cached("SELECT 1 FROM entries WHERE seq <= ?1")?
        .exists([entries_of(block).end()])?;
    if was_summarised && has_entries {
        Summary::of(db, entries_of(block), 0)?.save(db, block)?;
    }
    Ok(())
}

/// Whether its summary says what its entries do. Otherwise a filter could miss a call.
pub fn is_faithful(db: &Connection, block: i64) -> rusqlite::Result<bool> {
    let summary = Summary::of(db, entries_of(block), 0)?;
    let mut query = db.prepare_cached(
        "SELECT first_id, last_id, first_at, last_at, tally FROM blocks WHERE block = ?1",
    )?;
    let stored = query.query_row([block], |row| row.try_into()).optional()?;
    let mut query =
        db.prepare_cached("SELECT field, value, offsets FROM postings WHERE block = ?1")?;
    let mut postings: Vec<(String, String, Vec<u8>)> =
        query.query_map([block], |row| row.try_into())?.collect::<Result<_, _>>()?;
    postings.sort_by_key(|(field, ..)| FIELDS.iter().position(|known| known == field));
    let postings = postings.iter().map(|(field, value, offsets)| (&**field, value, offsets));
    Ok(stored == Some(summary.row()) && postings.eq(summary.postings()))
}

/// Of the calls that ended from the time `since`.
pub fn tally(db: &Connection, since: i64) -> rusqlite::Result<Tally> {
    let mut all = Summary::of(db, next(db)? * ENTRIES..=i64::MAX, since)?.tally;
    let mut query =
        db.prepare_cached("SELECT block, first_at >= ?1, tally FROM blocks WHERE last_at >= ?1")?;
    let mut rows = query.query([since])?;
    while let Some(row) = rows.next()? {
        all.absorb(match row.get(1)? {
            true => serde_json::from_str(row.get_ref(2)?.as_str()?).unwrap_or_default(),
            false => Summary::of(db, entries_of(row.get(0)?), since)?.tally,
        });
    }
    Ok(all)
}

impl Summary {
    /// Of the calls that ended in these entries, from the time `since`.
    fn of(db: &Connection, entries: RangeInclusive<i64>, since: i64) -> rusqlite::Result<Self> {
        let mut query = db.prepare_cached(
            "SELECT run, principal, tool, state, code, seq, id, written_at, detail
             FROM entries WHERE seq BETWEEN ?1 AND ?2 AND kind = 'call' AND state <> 'started' AND written_at >= ?3",
        )?;
        let (mut rows, mut summary) =
            (query.query((entries.start(), entries.end(), since))?, Self::default());
        while let Some(row) = rows.next()? {
            let text = |column| row.get_ref(column).ok().and_then(|value| value.as_str().ok());
            let (offset, at): (_, i64) = ((row.get::<_, i64>(5)? % ENTRIES) as u16, row.get(7)?);
            for (column, postings) in summary.postings.iter_mut().enumerate() {
                match text(column).map(|value| (postings.get_mut(value), value)) {
                    Some((Some(offsets), _)) => offsets.extend(offset.to_be_bytes()),
                    Some((None, value)) => {
                        drop(postings.insert(value.into(), offset.to_be_bytes().into()))
                    }
                    None => {}
                }
            }
            let id = text(6).unwrap_or_default();
            match &mut summary.ids {
                Some((first, _)) if id < first.as_str() => id.clone_into(first),
                Some((_, last)) if id > last.as_str() => id.clone_into(last),
                Some(_) => {}
                None => summary.ids = Some((id.into(), id.into())),
            }
            summary.times =
                Some(summary.times.map_or((at, at), |(first, last)| (first.min(at), last.max(at))));
            let DetailExcerpt { duration_us: duration, is_resolved } =
                DetailExcerpt::of(text(8).unwrap_or_default());
            // A call that is resolved has been counted already, as uncertain.
            if !is_resolved {
                summary.tally.count(at, [2, 3, 4].map(text), 1, duration.unwrap_or_default());
                duration.into_iter().for_each(|us| summary.tally.time(Tally::class_of(us), 1));
            }
        }
        Ok(summary)
    }

    /// Whether none of its entries has been pruned since it was made.
    fn is_current(&self, db: &Connection, block: i64) -> rusqlite::Result<bool> {
        let offsets = self.postings().filter_map(|(.., offsets)| offsets.first_chunk().copied());
        let Some(first) = offsets.map(u16::from_be_bytes).min() else { return Ok(true) };
        db.prepare_cached("SELECT 1 FROM entries WHERE seq = ?1")?
            .exists([block * ENTRIES + i64::from(first)])
    }

    fn row(&self) -> (String, String, i64, i64, String) {
        let ((first_id, last_id), (first_at, last_at)) =
            (self.ids.clone().unwrap_or_default(), self.times.unwrap_or_default());
        (
            first_id,
            last_id,
            first_at,
            last_at,
            serde_json::to_string(&self.tally).unwrap_or_default(),
        )
    }

    fn postings(&self) -> impl Iterator<Item = (&str, &String, &Vec<u8>)> {
        FIELDS.into_iter().zip(&self.postings).flat_map(|(field, values)| {
            values.iter().map(move |(value, offsets)| (field, value, offsets))
        })
    }

    fn save(&self, db: &Connection, block: i64) -> rusqlite::Result<()> {
        let (first_id, last_id, first_at, last_at, tally) = self.row();
        db.prepare_cached("INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?)")?
            .execute((block, first_id, last_id, first_at, last_at, tally))?;
        let mut insert =
            db.prepare_cached("INSERT OR REPLACE INTO postings VALUES (?, ?, ?, ?)")?;
        self.postings().try_for_each(|(field, value, offsets)| {
            insert.execute((block, field, value, offsets)).map(drop)
        })
    }
}
