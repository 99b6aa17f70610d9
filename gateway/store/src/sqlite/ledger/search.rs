//! Finds the calls that match a filter.
//!
//! The summaries of [`blocks`] only narrow down which entries to look at. Each is then held against
//! [`MATCHES`], which also checks that it is its call's latest.

use std::collections::BTreeSet;
use std::ops::{ControlFlow, Range};
use std::sync::LazyLock;

use rusqlite::{Connection, Params};
use toolgate_core::CallRecord;

use super::blocks::{self, ENTRIES, FIELDS};
use super::{SELECT_CALL, find_call, read_call};
use crate::Filter;
use crate::error::Result;
use crate::ledger::filter::is_glob;
use crate::sqlite::statements::Statements;

/// More calls than this are not looked up one by one, but picked out of all.
const MAX_LOOKED_UP: u32 = 100_000;

/// Holds for the latest entry of a call that matches. It takes [`Criteria::params`]. The `+` keeps
/// SQLite from choosing the index of ids.
static MATCHES: LazyLock<String> = LazyLock::new(|| {
    format!(
        "kind = 'call' AND +id >= ?1 AND +id < ?2
        AND (?3 IS NULL OR run = ?3)
        AND (?4 IS NULL OR principal = ?4)
        AND (?5 IS NULL OR tool GLOB ?5)
        AND (?6 IS NULL OR instr(?6, ' ' || state || ' '))
        AND (?7 IS NULL OR instr(?7, ' ' || code || ' '))
        AND {}
        AND NOT EXISTS (SELECT 1 FROM entries WHERE id = e.id AND seq > e.seq)",
        is_in_groups("?9")
    )
});

/// Holds if `parameter` is null, or is a [`json_list`] with one of the groups of the call `e`.
pub fn is_in_groups(parameter: &str) -> String {
    format!(
        "({parameter} IS NULL OR json_valid(e.detail) AND EXISTS (
            SELECT 1 FROM json_each(e.detail, '$.groups') AS own
            WHERE own.value IN (SELECT value FROM json_each({parameter}))))"
    )
}

pub fn json_list<T: AsRef<str>>(words: &[T]) -> String {
    serde_json::Value::from_iter(words.iter().map(AsRef::<str>::as_ref)).to_string()
}

/// Is given each call in turn, and breaks to end the search.
type Visit<'a> = &'a mut dyn FnMut(CallRecord) -> ControlFlow<()>;

/// Visits the latest `limit` matches, or all of them, from the oldest to the newest.
pub fn latest(
    db: &Connection,
    filter: &Filter,
    limit: Option<u32>,
    visit: Visit<'_>,
) -> Result<()> {
    let ids = latest_ids(db, filter, limit.unwrap_or(MAX_LOOKED_UP))?;
    if limit.is_some() || ids.len() < MAX_LOOKED_UP as usize {
        return visit_all(ids.iter().filter_map(|id| find_call(db, id).transpose()), visit);
    }
    let sql = format!(
        "{SELECT_CALL} WHERE id >= ?1 AND id < ?2 AND +seq > ?8 AND {} ORDER BY id",
        *MATCHES
    );
    visit_rows(db, &sql, Criteria::of(filter).params(i64::MIN), visit)
}

/// Visits the matches whose latest entry comes after the entry `seq`.
pub fn since(db: &Connection, filter: &Filter, seq: i64, visit: Visit<'_>) -> Result<()> {
    let sql = format!("{SELECT_CALL} WHERE seq > ?8 AND {} ORDER BY seq", *MATCHES);
    visit_rows(db, &sql, Criteria::of(filter).params(seq), visit)
}

fn visit_rows(db: &Connection, sql: &str, params: impl Params, visit: Visit<'_>) -> Result<()> {
    let mut query = db.prepare(sql)?;
    visit_all(query.query_and_then(params, read_call)?, visit)
}

fn visit_all(calls: impl Iterator<Item = Result<CallRecord>>, visit: Visit<'_>) -> Result<()> {
    for call in calls {
        if visit(call?).is_break() {
            break;
        }
    }
    Ok(())
}

/// A filter as [`MATCHES`] takes it.
struct Criteria<'a> {
    filter: &'a Filter,
    ids: Range<String>,
    /// The allowed words, each between spaces.
    states: Option<String>,
    codes: Option<String>,
    groups: Option<String>,
}

impl<'a> Criteria<'a> {
    fn of(filter: &'a Filter) -> Self {
        let spaced = |words: String| (!words.is_empty()).then(|| format!(" {words} "));
        Self {
            filter,
            ids: filter.ids(),
            states: spaced(filter.state_names().join(" ")),
            codes: spaced(filter.codes.join(" ")),
            groups: filter.groups.as_deref().map(json_list),
        }
    }

    /// `?1` to `?9`, with `seq` as `?8`.
    fn params(&self, seq: i64) -> impl Params {
        let Filter { run, principal, tool, .. } = self.filter;
        let Self { ids, states, codes, groups, .. } = self;
        (&ids.start, &ids.end, run, principal, tool, states, codes, seq, groups)
    }
}

/// For each of the [`FIELDS`], the values of which a call must have one. None means any.
fn wanted_values(filter: &Filter) -> [Vec<&str>; 5] {
    [
        Vec::from_iter(filter.run.as_deref()),
        Vec::from_iter(filter.principal.as_deref()),
        Vec::from_iter(filter.tool.as_deref()),
        filter.state_names(),
        filter.codes.iter().map(String::as_str).collect(),
    ]
}

/// The ids of the latest `limit` calls that match.
fn latest_ids(db: &Connection, filter: &Filter, limit: u32) -> Result<BTreeSet<String>> {
    let wanted = wanted_values(filter);
    let ids = filter.ids();
    let is_indexed = !wanted.iter().all(Vec::is_empty);
    if !is_indexed && filter.groups.is_some() {
        let sql = format!(
            "SELECT id FROM entries e WHERE id >= ?1 AND id < ?2 AND {} ORDER BY id DESC LIMIT ?8",
            *MATCHES
        );
        let criteria = Criteria::of(filter);
        return Ok(db.column(&sql, criteria.params(limit.into()))?.into_iter().collect());
    }
    if !is_indexed {
        let sql = "SELECT DISTINCT id FROM entries WHERE kind = 'call' AND id >= ?1 AND id < ?2
            ORDER BY id DESC LIMIT ?3";
        return Ok(db.column(sql, (ids.start, ids.end, limit))?.into_iter().collect());
    }
    let criteria = Criteria::of(filter);
    let mut latest = Latest { db, criteria, limit: limit as usize, found: BTreeSet::new() };
    latest.add("seq >= ?8", blocks::first_unsummarised(db)? * ENTRIES)?;
    // Summaries leave out `started` entries, as nearly all are outdated.
    latest.add("id IN (SELECT id FROM open_calls) AND +seq > ?8", i64::MIN)?;

    let sql = "SELECT block, last_id FROM blocks WHERE first_id < ?1 ORDER BY block DESC";
    let mut query = db.prepare_cached(sql)?;
    let mut rows = query.query([ids.end])?;
    while let Some(row) = rows.next()? {
        let block: i64 = row.get(0)?;
        let last_id: String = row.get(1)?;
        if last_id >= latest.criteria.ids.start {
            for offset in candidates(db, block, &wanted)?.into_iter().rev() {
                latest.add("seq = ?8", block * ENTRIES + offset)?;
            }
        }
    }
    Ok(latest.found)
}

/// The offsets of a block's entries that have a wanted value in every field.
fn candidates(db: &Connection, block: i64, wanted: &[Vec<&str>; 5]) -> Result<Vec<i64>> {
    // For each entry, the number of fields in which it has matched so far.
    let mut matches = [0_u8; ENTRIES as usize];
    let mut fields = 0;
    for (field, values) in FIELDS.into_iter().zip(wanted) {
        if values.is_empty() {
            continue;
        }
        let mut any_is_left = false;
        for value in values {
            for offsets in postings(db, block, field, value)? {
                for offset in offsets.as_chunks().0 {
                    if let Some(count) = matches.get_mut(usize::from(u16::from_be_bytes(*offset)))
                        && *count == fields
                    {
                        *count += 1;
                        any_is_left = true;
                    }
                }
            }
        }
        if !any_is_left {
            return Ok(Vec::new());
        }
        fields += 1;
    }
    let matching = (0..).zip(matches).filter(|(_, count)| *count == fields);
    Ok(matching.map(|(offset, _)| offset).collect())
}

fn postings(db: &Connection, block: i64, field: &str, value: &str) -> Result<Vec<Vec<u8>>> {
    // With a bare parameter after `GLOB`, SQLite would plan the statement again for each value.
    let sql = if field == "tool" && is_glob(value) {
        "SELECT offsets FROM postings WHERE block = ?1 AND field = ?2 AND value GLOB (?3 || '')"
    } else {
        "SELECT offsets FROM postings WHERE block = ?1 AND field = ?2 AND value = ?3"
    };
    db.column(sql, (block, field, value))
}

/// The highest `limit` ids that have matched so far.
struct Latest<'a> {
    db: &'a Connection,
    /// Its lowest id rises once enough are found.
    criteria: Criteria<'a>,
    limit: usize,
    found: BTreeSet<String>,
}

impl Latest<'_> {
    /// Looks at the entries for which the condition `among` holds, with `seq` as its `?8`.
    fn add(&mut self, among: &str, seq: i64) -> Result<()> {
        let sql = format!("SELECT id FROM entries e WHERE {among} AND {}", *MATCHES);
        let mut query = self.db.prepare_cached(&sql)?;
        let ids = query.query_map(self.criteria.params(seq), |row| row.get(0))?;
        let mut is_full = false;
        for id in ids {
            self.found.insert(id?);
            if self.found.len() > self.limit {
                self.found.pop_first();
                is_full = true;
            }
        }
        if is_full && let Some(lowest) = self.found.first() {
            self.criteria.ids.start.clone_from(lowest);
        }
        Ok(())
    }
}
