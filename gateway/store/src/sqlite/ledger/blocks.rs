//! The ledger's index.
//!
//! An SQL index for each filter would cost every call a write to each. Instead a block of entries
//! is summarised once it is full, and a query scans the few entries that are newer. A summary has
//! the block's range of ids and times, its [`Tally`], and a *posting* for each value of each of the
//! [`FIELDS`]: the offsets of the entries that have it. `started` entries are left out.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rusqlite::{Connection, Row};
use toolgate_core::CallState;

use super::search::{is_in_groups, json_list};
use crate::error::Result;
use crate::ledger::excerpt::DetailExcerpt;
use crate::ledger::reader::Progress;
use crate::ledger::tally::{Group, Tally};
use crate::sqlite::statements::Statements;

/// The size of a block.
pub const ENTRIES: i64 = 4096;
/// The columns that have postings.
pub const FIELDS: [&str; 5] = ["run", "principal", "tool", "state", "code"];

/// For each value of one field, the offsets of its entries in two bytes each.
type Postings = BTreeMap<String, Vec<u8>>;

#[derive(Default)]
struct Summary {
    /// `None` if the block has no call.
    bounds: Option<Bounds>,
    tally: Tally,
    /// In the order of [`FIELDS`].
    postings: [Postings; 5],
    /// The number of its first entry that is about a call.
    first_seq: Option<i64>,
}

/// The lowest and highest id of a block's calls, and the times between which they were written.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct Bounds {
    first_id: String,
    last_id: String,
    first_at: i64,
    last_at: i64,
}

pub fn entries_of(block: i64) -> RangeInclusive<i64> {
    block * ENTRIES..=(block + 1) * ENTRIES - 1
}

pub fn first_unsummarised(db: &Connection) -> Result<i64> {
    let sql = "SELECT coalesce(
        (SELECT max(block) + 1 FROM blocks), (SELECT min(seq) FROM entries) / ?1, 0)";
    db.scalar(sql, [ENTRIES])
}

/// Summarises up to `most` full blocks, each in a transaction that keeps no call waiting for long.
pub fn catch_up(db: &Connection, most: i64, progress: Progress<'_>) -> Result<()> {
    let last: i64 = db.scalar("SELECT seq FROM head", [])?;
    let full = (last + 1) / ENTRIES;
    let first = first_unsummarised(db)?;
    for block in first..full.min(first.saturating_add(most)) {
        let summary = Summary::of(db, entries_of(block), 0)?;
        let transaction = db.begin_writing()?;
        // Another process may have summarised or pruned it in the meantime.
        if first_unsummarised(db)? == block && summary.is_current(db)? {
            summary.save(db, block)?;
        }
        transaction.commit()?;
        progress((block + 1 - first) * ENTRIES, (full - first) * ENTRIES);
    }
    Ok(())
}

/// Summarises a block again after it has lost entries to pruning.
pub fn renew(db: &Connection, block: i64) -> Result<()> {
    db.run("DELETE FROM postings WHERE block = ?1", [block])?;
    let was_summarised = db.run("DELETE FROM blocks WHERE block = ?1", [block])? > 0;
    let sql = "SELECT EXISTS (SELECT 1 FROM entries WHERE seq <= ?1)";
    if was_summarised && db.scalar(sql, [entries_of(block).end()])? {
        Summary::of(db, entries_of(block), 0)?.save(db, block)?;
    }
    Ok(())
}

/// Whether a block's summary says what its entries do. Otherwise a filter could miss a call.
pub fn is_faithful(db: &Connection, block: i64) -> Result<bool> {
    let summary = Summary::of(db, entries_of(block), 0)?;
    let sql = "SELECT first_id, last_id, first_at, last_at, tally FROM blocks WHERE block = ?1";
    let is_same = db.row(sql, [block], |row| {
        let bounds = Bounds {
            first_id: row.get(0)?,
            last_id: row.get(1)?,
            first_at: row.get(2)?,
            last_at: row.get(3)?,
        };
        Ok(bounds == summary.stored_bounds() && row.get::<_, String>(4)? == summary.stored_tally())
    })?;
    let sql = "SELECT field, value, offsets FROM postings WHERE block = ?1";
    let mut stored: Vec<(String, String, Vec<u8>)> =
        db.rows(sql, [block], |row| Ok(row.try_into()?))?;
    stored.sort_by_key(|(field, ..)| FIELDS.iter().position(|known| known == field));
    let stored = stored.iter().map(|(field, value, offsets)| (field.as_str(), value, offsets));
    Ok(is_same == Some(true) && stored.eq(summary.stored_postings()))
}

/// Counts the calls that ended from the time `since`.
pub fn tally(db: &Connection, since: i64) -> Result<Tally> {
    let mut all = Summary::of(db, first_unsummarised(db)? * ENTRIES..=i64::MAX, since)?.tally;
    let mut query =
        db.prepare_cached("SELECT block, first_at >= ?1, tally FROM blocks WHERE last_at >= ?1")?;
    let mut rows = query.query([since])?;
    while let Some(row) = rows.next()? {
        let is_wholly_within: bool = row.get(1)?;
        if is_wholly_within && let Ok(stored) = serde_json::from_str(&row.get::<_, String>(2)?) {
            all.merge(stored);
        } else {
            all.merge(Summary::of(db, entries_of(row.get(0)?), since)?.tally);
        }
    }
    Ok(all)
}

/// The same for the callers in these `groups`. Summaries do not tell them apart, so it reads each
/// block that is recent enough.
pub fn tally_of_groups(db: &Connection, since: i64, groups: &[String]) -> Result<Tally> {
    let groups = json_list(groups);
    let tally = |entries| Summary::of_groups(db, entries, since, Some(&groups));
    let mut all = tally(first_unsummarised(db)? * ENTRIES..=i64::MAX)?.tally;
    for block in db.column::<i64>("SELECT block FROM blocks WHERE last_at >= ?1", [since])? {
        all.merge(tally(entries_of(block))?.tally);
    }
    Ok(all)
}

impl Summary {
    /// Summarises the calls that ended in these entries, from the time `since`.
    fn of(db: &Connection, entries: RangeInclusive<i64>, since: i64) -> Result<Self> {
        Self::of_groups(db, entries, since, None)
    }

    /// `groups` is a JSON list, or `None` for all calls.
    fn of_groups(
        db: &Connection,
        entries: RangeInclusive<i64>,
        since: i64,
        groups: Option<&str>,
    ) -> Result<Self> {
        let mut query = db.prepare_cached(&format!(
            "SELECT run, principal, tool, state, code, seq, id, written_at, detail FROM entries e
             WHERE seq BETWEEN ?1 AND ?2 AND kind = 'call' AND state <> 'started'
               AND written_at >= ?3 AND {}
             ORDER BY seq",
            is_in_groups("?4")
        ))?;
        let mut rows = query.query((entries.start(), entries.end(), since, groups))?;
        let mut summary = Self::default();
        while let Some(row) = rows.next()? {
            summary.add(row)?;
        }
        Ok(summary)
    }

    fn add(&mut self, row: &Row<'_>) -> Result<()> {
        let text = |column| row.get_ref(column).ok().and_then(|value| value.as_str().ok());
        let fields = [0, 1, 2, 3, 4].map(text);
        let seq: i64 = row.get(5)?;
        let id = text(6).unwrap_or_default();
        let written_at: i64 = row.get(7)?;
        let excerpt = DetailExcerpt::of(text(8).unwrap_or_default());

        self.first_seq.get_or_insert(seq);
        let offset = ((seq % ENTRIES) as u16).to_be_bytes();
        for (postings, value) in self.postings.iter_mut().zip(fields) {
            let Some(value) = value else { continue };
            // Not `entry`, which would copy the value for every row.
            match postings.get_mut(value) {
                Some(offsets) => offsets.extend(offset),
                None => drop(postings.insert(value.into(), offset.into())),
            }
        }
        self.bounds.get_or_insert_with(|| Bounds::of(id, written_at)).widen(id, written_at);

        if !excerpt.is_counted {
            let [_, _, tool, state, code] = fields;
            self.tally.count(Group {
                ended_at: written_at,
                tool,
                state: state.and_then(CallState::parse),
                code,
                calls: 1,
                micros: excerpt.duration_us.unwrap_or(0),
            });
            if let Some(micros) = excerpt.duration_us {
                self.tally.count_durations(Tally::class_of(micros), 1);
            }
        }
        Ok(())
    }

    /// Whether none of its entries has been pruned since it was made.
    fn is_current(&self, db: &Connection) -> Result<bool> {
        match self.first_seq {
            Some(seq) => db.scalar("SELECT EXISTS (SELECT 1 FROM entries WHERE seq = ?1)", [seq]),
            None => Ok(true),
        }
    }

    fn stored_bounds(&self) -> Bounds {
        self.bounds.clone().unwrap_or_default()
    }

    fn stored_tally(&self) -> String {
        // Maps of numbers and strings always serialise.
        serde_json::to_string(&self.tally).unwrap_or_default()
    }

    /// The field, value and offsets of each row of `postings`.
    fn stored_postings(&self) -> impl Iterator<Item = (&str, &String, &Vec<u8>)> {
        FIELDS.into_iter().zip(&self.postings).flat_map(|(field, values)| {
            values.iter().map(move |(value, offsets)| (field, value, offsets))
        })
    }

    fn save(&self, db: &Connection, block: i64) -> Result<()> {
        let Bounds { first_id, last_id, first_at, last_at } = self.stored_bounds();
        let row = (block, first_id, last_id, first_at, last_at, self.stored_tally());
        db.run("INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?)", row)?;
        let mut insert = db.prepare_cached("REPLACE INTO postings VALUES (?, ?, ?, ?)")?;
        for (field, value, offsets) in self.stored_postings() {
            insert.execute((block, field, value, offsets))?;
        }
        Ok(())
    }
}

impl Bounds {
    fn of(id: &str, at: i64) -> Self {
        Self { first_id: id.into(), last_id: id.into(), first_at: at, last_at: at }
    }

    fn widen(&mut self, id: &str, at: i64) {
        if id < self.first_id.as_str() {
            id.clone_into(&mut self.first_id);
        } else if id > self.last_id.as_str() {
            id.clone_into(&mut self.last_id);
        }
        self.first_at = self.first_at.min(at);
        self.last_at = self.last_at.max(at);
    }
}
