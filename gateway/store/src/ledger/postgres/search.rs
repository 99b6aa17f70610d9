//! Finds and counts calls, through PostgreSQL's own indexes.

use std::ops::ControlFlow;

use rusqlite::types::Value;
use toolgate_core::CallRecord;

use crate::error::Outcome;
use crate::ledger::Filter;
use crate::ledger::lookup::{SELECT, read_call};
use crate::ledger::reader::visit_all;
use crate::ledger::tally::{CLASSES, Tally};
use crate::sql::{Db, Parameter};

const PAGE: usize = 200;
/// For the last entry of a call that matches. It takes [`parameters`], and the planner drops what they leave unset.
pub const MATCHES: &str = "kind = 'call' AND id >= ?1 AND id < ?2
    AND (?3::TEXT IS NULL OR run = ?3) AND (?4::TEXT IS NULL OR principal = ?4)
    AND (?5::TEXT IS NULL OR CASE left(?5, 1) WHEN '=' THEN tool = substr(?5, 2) ELSE tool ~ ?5 END)
    AND (?6::TEXT IS NULL OR state = ANY (string_to_array(trim(?6), ' ')))
    AND (?6 IS DISTINCT FROM ' started ' OR id = ANY (ARRAY (SELECT id FROM open_calls)))
    AND (?7::TEXT IS NULL OR code = ANY (string_to_array(trim(?7), ' ')))
    AND NOT EXISTS (
        SELECT FROM entries l WHERE l.id = e.id AND (l.state <> 'started', l.written_at, l.seq) > (e.state <> 'started', e.written_at, e.seq)
        OFFSET 0 -- keeps it a lookup for each row
    )";

pub fn parameters(filter: &Filter) -> Vec<Value> {
    let tool = filter.tool.as_deref().map(|tool| {
        if tool.contains(['*', '?', '[']) { pattern(tool) } else { format!("={tool}") }
    });
    Filter { tool, ..filter.clone() }.parameters()
}

/// The regular expression that matches what SQLite's `GLOB` does.
fn pattern(glob: &str) -> String {
    let (mut pattern, mut is_in_set) = ("^".to_owned(), false);
    for char in glob.chars() {
        match char {
            '*' if !is_in_set => pattern.push_str(".*"),
            '?' if !is_in_set => pattern.push('.'),
            '[' | ']' if is_in_set == (char == ']') => {
                is_in_set = !is_in_set;
                pattern.push(char);
            }
            '^' | '-' if is_in_set => pattern.push(char),
            _ if char.is_ascii_punctuation() => pattern.extend(['\\', char]),
            _ => pattern.push(char),
        }
    }
    // A set that is never closed matches nothing.
    if is_in_set { "=".into() } else { pattern + "$" }
}

pub fn each_match<B>(
    db: Db<'_>,
    filter: &Filter,
    limit: Option<u32>,
    visit: &mut impl FnMut(CallRecord) -> ControlFlow<B>,
) -> Outcome<ControlFlow<B>> {
    let values = parameters(filter);
    let all = Vec::from_iter(values.iter().map(|value| value as &dyn Parameter));
    let mut from = match limit {
        None => Some(filter.ids().0),
        Some(limit) => {
            let sql = format!(
                "SELECT min(id) FROM (SELECT id FROM entries e WHERE {MATCHES} ORDER BY id DESC LIMIT ?8) latest"
            );
            db.value(&sql, &[&all[..], &[&limit]].concat())?.flatten()
        }
    };
    let page = format!("{SELECT} WHERE {MATCHES} AND id >= ?8 ORDER BY id LIMIT {PAGE}");
    while let Some(first) = from {
        let calls = db.rows(&page, &[&all[..], &[&first]].concat(), read_call)?;
        from = calls.get(PAGE - 1).map(|last| format!("{} ", last.id));
        if let stop @ ControlFlow::Break(_) = visit_all(calls.into_iter().map(Ok), visit)? {
            return Ok(stop);
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// Of the calls that ended from the time `since`, with their times rounded down to a multiple of `step`.
pub fn tally(db: Db<'_>, since: i64, step: i64) -> Outcome<Tally> {
    // A call that is resolved has been counted already, as uncertain.
    const ENDED: &str = "FROM entries WHERE written_at >= ?1 AND kind = 'call' AND state <> 'started' AND NOT is_resolved";
    let mut tally = Tally::default();
    let alike = format!(
        "SELECT written_at / ?2 * ?2, CASE WHEN code IS DISTINCT FROM 'unknown_tool' THEN tool END, state, code, count(*), coalesce(sum(duration_us), 0)::BIGINT
         {ENDED} GROUP BY 1, 2, 3, 4"
    );
    db.each(&alike, &[&since, &step], |row| {
        let names: [Option<String>; 3] = [row.get(1)?, row.get(2)?, row.get(3)?];
        tally.count(
            row.get(0)?,
            names.each_ref().map(Option::as_deref),
            row.get::<i64>(4)?.unsigned_abs(),
            row.get::<i64>(5)?.unsigned_abs(),
        );
        Ok(())
    })?;
    let classes = format!(
        "SELECT (ln(greatest(duration_us, 1)::FLOAT8) / ln(2::FLOAT8) * {CLASSES})::BIGINT, count(*) {ENDED} AND duration_us IS NOT NULL GROUP BY 1"
    );
    db.each(&classes, &[&since], |row| {
        tally.time(row.get(0)?, row.get::<i64>(1)?.unsigned_abs());
        Ok(())
    })?;
    Ok(tally)
}
