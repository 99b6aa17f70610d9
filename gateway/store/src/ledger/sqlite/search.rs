//! Finds the calls that match a filter, through the summaries of blocks.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};
use toolgate_core::CallRecord;

use super::blocks::{self, ENTRIES, FIELDS};
use crate::error::Outcome;
use crate::ledger::Filter;
use crate::ledger::lookup::{SELECT, find_call, read_call};
use crate::ledger::reader::visit_all;
use crate::sql::{Db, Row};

/// More calls than this are not looked up, but picked out of all.
const MAX_LOOKED_UP: u32 = 100_000;

/// For the last entry of a call that matches. It takes [`Filter::parameters`].
pub const MATCHES: &str = "kind = 'call' AND +id >= ?1 AND +id < ?2
    AND (?3 IS NULL OR run = ?3) AND (?4 IS NULL OR principal = ?4) AND (?5 IS NULL OR tool GLOB ?5)
    AND (?6 IS NULL OR instr(?6, ' ' || state || ' ')) AND (?7 IS NULL OR instr(?7, ' ' || code || ' '))
    AND NOT EXISTS (SELECT 1 FROM entries WHERE id = e.id AND seq > e.seq)";

pub fn each_match<B>(
    db: &Connection,
    filter: &Filter,
    limit: Option<u32>,
    visit: &mut impl FnMut(CallRecord) -> ControlFlow<B>,
) -> Outcome<ControlFlow<B>> {
    let ids = filter.latest(db, limit.unwrap_or(MAX_LOOKED_UP))?;
    if limit.is_some() || ids.len() < MAX_LOOKED_UP as usize {
        return visit_all(
            ids.iter().filter_map(|id| find_call(Db::Sqlite(db), id).transpose()),
            visit,
        );
    }
    let mut query =
        db.prepare(&format!("{SELECT} WHERE id >= ?1 AND id < ?2 AND {MATCHES} ORDER BY id"))?;
    visit_all(
        query.query_and_then(params_from_iter(filter.parameters()), |row| {
            read_call(&Row::Sqlite(row))
        })?,
        visit,
    )
}

impl Filter {
    /// The ids of the latest `limit` calls that match.
    fn latest(&self, db: &Connection, limit: u32) -> rusqlite::Result<BTreeSet<String>> {
        let (from, to) = self.ids();
        if self.wanted().iter().all(Vec::is_empty) {
            let mut query = db.prepare_cached("SELECT DISTINCT id FROM entries WHERE kind = 'call' AND id >= ?1 AND id < ?2 ORDER BY id DESC LIMIT ?3")?;
            return query.query_map((from, to, limit), |row| row.get(0))?.collect();
        }
        let mut latest = Latest {
            db,
            limit: limit as usize,
            parameters: self.parameters(),
            found: BTreeSet::new(),
            from,
        };
        latest.add("seq >= ?8", blocks::next(db)? * ENTRIES)?;
        // Summaries leave out `started` entries, as nearly all are outdated.
        latest.add("id IN (SELECT id FROM open_calls) AND ?8", 1)?;
        let mut query = db.prepare_cached(
            "SELECT block, last_id FROM blocks WHERE first_id < ?1 ORDER BY block DESC",
        )?;
        let mut rows = query.query([to])?;
        while let Some(row) = rows.next()? {
            if row.get_ref(1)?.as_str()? >= latest.from.as_str() {
                let block = row.get(0)?;
                self.offsets(db, block)?
                    .into_iter()
                    .rev()
                    .try_for_each(|offset| latest.add("seq = ?8", block * ENTRIES + offset))?;
            }
        }
        Ok(latest.found)
    }

    fn offsets(&self, db: &Connection, block: i64) -> rusqlite::Result<Vec<i64>> {
        // For each entry, the number of fields in which it has matched so far.
        let (mut matches, mut fields) = ([0_u8; ENTRIES as usize], 0);
        for (field, values) in
            FIELDS.into_iter().zip(self.wanted()).filter(|(_, values)| !values.is_empty())
        {
            let mut any = false;
            for value in values {
                let mut query = db.prepare_cached(match field == "tool" && value.contains(['*', '?', '[']) {
                    true => "SELECT offsets FROM postings WHERE block = ?1 AND field = ?2 AND value GLOB (?3 || '')",
                    false => "SELECT offsets FROM postings WHERE block = ?1 AND field = ?2 AND value = ?3",
                })?;
                let mut rows = query.query((block, field, value))?;
                while let Some(row) = rows.next()? {
                    for offset in row.get_ref(0)?.as_blob()?.as_chunks().0 {
                        if let Some(count) = matches
                            .get_mut(usize::from(u16::from_be_bytes(*offset)))
                            .filter(|count| **count == fields)
                        {
                            (*count, any) = (fields + 1, true);
                        }
                    }
                }
            }
            if !any {
                return Ok(Vec::new());
            }
            fields += 1;
        }
        Ok((0..)
            .zip(matches)
            .filter(|(_, count)| *count == fields)
            .map(|(offset, _)| offset)
            .collect())
    }
}

struct Latest<'a> {
    db: &'a Connection,
    limit: usize,
    parameters: Vec<Value>,
    found: BTreeSet<String>,
    /// It rises once enough are found.
    from: String,
}

impl Latest<'_> {
    fn add(&mut self, among: &str, value: i64) -> rusqlite::Result<()> {
        let mut query = self
            .db
            .prepare_cached(&format!("SELECT id FROM entries e WHERE {among} AND {MATCHES}"))?;
        let (from, value) = (Value::from(self.from.clone()), Value::from(value));
        let parameters = [&from].into_iter().chain(self.parameters.iter().skip(1)).chain([&value]);
        for id in query.query_map(params_from_iter(parameters), |row| row.get(0))? {
            self.found.insert(id?);
            if self.found.len() > self.limit {
                self.found.pop_first();
                self.from = self.found.first().cloned().unwrap_or_default();
            }
        }
        Ok(())
    }
}
