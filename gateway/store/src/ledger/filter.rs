//! Which calls a query is for, and how they are found.

use std::collections::BTreeSet;
use std::time::{SystemTime, UNIX_EPOCH};

use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};
use ulid::Ulid;

use super::State;
use super::blocks::{self, ENTRIES, FIELDS};

/// For the last entry of a call that matches. It takes [`Filter::parameters`].
pub const MATCHES: &str = "kind = 'call' AND +id >= ?1 AND +id < ?2
    AND (?3 IS NULL OR run = ?3) AND (?4 IS NULL OR principal = ?4) AND (?5 IS NULL OR tool GLOB ?5)
    AND (?6 IS NULL OR instr(?6, ' ' || state || ' ')) AND (?7 IS NULL OR instr(?7, ' ' || code || ' '))
    AND NOT EXISTS (SELECT 1 FROM entries WHERE id = e.id AND seq > e.seq)";

/// A call must match all that is set.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub since: Option<SystemTime>,
    pub until: Option<SystemTime>,
    /// An id, for the next page.
    pub before: Option<String>,
    pub run: Option<String>,
    pub principal: Option<String>,
    /// A name or a glob.
    pub tool: Option<String>,
    pub states: Vec<State>,
    pub codes: Vec<String>,
}

/// A span back from now, such as `2h`, a date in UTC, or an RFC 3339 time.
pub fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    let text = text.trim();
    let ago = || {
        let span = humantime::parse_duration(text.trim_end_matches("ago")).ok()?;
        Some(SystemTime::now().checked_sub(span).unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH))
    };
    let exact = |time: String| chrono::DateTime::parse_from_rfc3339(&time).ok().map(Into::into);
    let found =
        ["", "Z", ":00Z", "T00:00:00Z"].into_iter().find_map(|rest| exact(format!("{text}{rest}")));
    found.or_else(ago).ok_or("write a span such as 2h or 7d, a date such as 2026-01-31, or a time such as 2026-01-31T14:00:00Z")
}

impl Filter {
    /// Ids begin with their call's time.
    fn ids(&self) -> (String, String) {
        let at =
            |time| Ulid::from_parts((crate::micros(time) / 1000).unsigned_abs(), 0).to_string();
        let ends = self.until.map(at).into_iter().chain(self.before.clone());
        (self.since.map(at).unwrap_or_default(), ends.min().unwrap_or_else(|| "~".into()))
    }

    /// For each of the [`FIELDS`], the values of which it must have one.
    fn wanted(&self) -> [Vec<&str>; 5] {
        let [run, principal, tool] =
            [&self.run, &self.principal, &self.tool].map(|value| Vec::from_iter(value.as_deref()));
        [
            run,
            principal,
            tool,
            self.states.iter().map(|state| state.as_str()).collect(),
            self.codes.iter().map(String::as_str).collect(),
        ]
    }

    pub(super) fn parameters(&self) -> Vec<Value> {
        let ((from, to), [.., states, codes]) = (self.ids(), self.wanted());
        let any_of =
            |words: Vec<&str>| (!words.is_empty()).then(|| format!(" {} ", words.join(" ")));
        let all = [
            Some(from),
            Some(to),
            self.run.clone(),
            self.principal.clone(),
            self.tool.clone(),
            any_of(states),
            any_of(codes),
        ];
        all.into_iter().map(Value::from).collect()
    }

    /// The ids of the latest `limit` calls that match.
    pub(super) fn latest(&self, db: &Connection, limit: u32) -> rusqlite::Result<BTreeSet<String>> {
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
