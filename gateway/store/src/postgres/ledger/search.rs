//! Finds and counts calls, through PostgreSQL's own indexes. It runs within a snapshot, where each
//! query is planned for its values, so the planner drops the conditions that a filter leaves unset.

use std::ops::Range;

use tokio::sync::mpsc::Sender;
use toolgate_core::{CallRecord, CallState, Code};

use super::{SELECT_CALL, read_call};
use crate::error::Result;
use crate::ledger::filter::is_glob;
use crate::ledger::tally::{CLASSES_PER_DOUBLING, Group, Tally, Window};
use crate::postgres::connection::{Connection, Param};
use crate::{Filter, Head};

/// The most calls in one answer of the server.
const PAGE: usize = 200;

/// An entry's detail as `jsonb`. That type cannot hold a NUL, which a caller can put there.
pub const DETAIL_JSON: &str = r"replace(detail, E'\\u0000', E'\\ufffd')::JSONB";

/// Holds if `parameter` is null, or is an array with one of the groups of the entry's call.
pub fn is_in_groups(parameter: &str) -> String {
    format!("({parameter}::TEXT[] IS NULL OR ({DETAIL_JSON} -> 'groups') ?| {parameter})")
}

/// Holds for the latest entry of a call that matches. It takes [`Search::params`].
fn matches() -> String {
    format!(
        "kind = 'call' AND id >= $1 AND id < $2
        AND ($3::TEXT IS NULL OR run = $3)
        AND ($4::TEXT IS NULL OR principal = $4)
        AND ($5::TEXT IS NULL OR tool = $5)
        AND ($6::TEXT IS NULL OR tool ~ $6)
        AND (cardinality($7::TEXT[]) = 0 OR state = ANY ($7))
        AND ($7 <> ARRAY['started'] OR id = ANY (ARRAY (SELECT id FROM open_calls)))
        AND (cardinality($8::TEXT[]) = 0 OR code = ANY ($8))
        AND {}
        AND NOT EXISTS (
            SELECT FROM entries later WHERE later.id = e.id
            AND (later.state <> 'started', later.written_at, later.seq)
              > (e.state <> 'started', e.written_at, e.seq)
            OFFSET 0 -- keeps it a lookup for each row
        )",
        is_in_groups("$9")
    )
}

/// Sends the calls that match a filter, until nobody wants any more.
pub struct Search<'a> {
    snapshot: &'a Connection,
    filter: &'a Filter,
    pages: &'a Sender<Vec<CallRecord>>,
    ids: Range<String>,
    tool_name: Option<&'a str>,
    tool_pattern: Option<String>,
    states: Vec<&'static str>,
}

impl<'a> Search<'a> {
    pub fn new(
        snapshot: &'a Connection,
        filter: &'a Filter,
        pages: &'a Sender<Vec<CallRecord>>,
    ) -> Self {
        let tool = filter.tool.as_deref();
        Self {
            snapshot,
            filter,
            pages,
            ids: filter.ids(),
            tool_name: tool.filter(|tool| !is_glob(tool)),
            tool_pattern: tool.filter(|tool| is_glob(tool)).map(regex_of),
            states: filter.state_names(),
        }
    }

    /// Sends the latest `limit` matches, or all of them, from the oldest to the newest.
    pub async fn latest(&self, limit: Option<u32>) -> Result<()> {
        let mut next = match limit {
            Some(limit) => self.first_of_latest(limit.into()).await?,
            None => Some(self.ids.start.clone()),
        };
        let sql =
            format!("{SELECT_CALL} WHERE {} AND id >= $10 ORDER BY id LIMIT {PAGE}", matches());
        while let Some(first) = next {
            let page = self.fetch(&sql, &[&first]).await?;
            // With a space after it, an id sorts before all that follow it.
            next = page.get(PAGE - 1).map(|last| format!("{} ", last.id));
            if self.pages.send(page).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Sends the matches whose latest entry is after the head `earlier`, and within `head`.
    pub async fn between(&self, earlier: &Head, head: &Head) -> Result<()> {
        let sql = format!(
            "{SELECT_CALL} WHERE {} AND chain = $10 AND seq > $11 AND seq <= $11 + {PAGE}
             ORDER BY seq",
            matches()
        );
        for mark in &head.marks {
            for seen in (earlier.last_in(mark.chain)..head.last_in(mark.chain)).step_by(PAGE) {
                let page = self.fetch(&sql, &[&mark.chain, &seen]).await?;
                if self.pages.send(page).await.is_err() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    async fn first_of_latest(&self, limit: i64) -> Result<Option<String>> {
        let sql = format!(
            "SELECT min(id) FROM (
                SELECT id FROM entries e WHERE {} ORDER BY id DESC LIMIT $10
             ) latest",
            matches()
        );
        self.snapshot.scalar(&sql, &self.params(&[&limit])).await
    }

    async fn fetch(&self, sql: &str, further: &[Param<'_>]) -> Result<Vec<CallRecord>> {
        self.snapshot.rows(sql, &self.params(further)).await?.iter().map(read_call).collect()
    }

    /// `$1` to `$9`, and then the `further` ones.
    fn params<'p>(&'p self, further: &[Param<'p>]) -> Vec<Param<'p>> {
        let own: [Param<'p>; 9] = [
            &self.ids.start,
            &self.ids.end,
            &self.filter.run,
            &self.filter.principal,
            &self.tool_name,
            &self.tool_pattern,
            &self.states,
            &self.filter.codes,
            &self.filter.groups,
        ];
        [&own, further].concat()
    }
}

/// The regular expression that matches what a glob does: `*`, `?`, and sets such as `[^a-z]`.
pub fn regex_of(glob: &str) -> String {
    let mut regex = String::from("^");
    let mut is_in_set = false;
    for char in glob.chars() {
        match (char, is_in_set) {
            ('*', false) => regex.push_str(".*"),
            ('?', false) => regex.push('.'),
            ('[', false) | (']', true) => {
                is_in_set = !is_in_set;
                regex.push(char);
            }
            ('^' | '-', true) => regex.push(char),
            _ if char.is_ascii_punctuation() => regex.extend(['\\', char]),
            _ => regex.push(char),
        }
    }
    // A set that is never closed matches nothing, as no character comes after the end.
    if is_in_set { "$.".into() } else { regex + "$" }
}

/// Counts the calls that ended within `window`, of the callers in these `groups` if any are given.
pub async fn tally(
    snapshot: &Connection,
    window: Window,
    groups: &Option<Vec<String>>,
) -> Result<Tally> {
    // A call that is resolved has been counted already, as uncertain.
    let ended = format!(
        "FROM entries
         WHERE written_at >= $1 AND kind = 'call' AND state <> 'started' AND NOT is_resolved
           AND {}",
        is_in_groups("$3")
    );
    let since = window.start();
    let mut tally = Tally::default();

    // The names of tools that do not exist are left out, as callers can make up any number.
    let sql = format!(
        "SELECT written_at / $2 * $2, CASE WHEN code IS DISTINCT FROM $4 THEN tool END,
            state, code, count(*), coalesce(sum(duration_us), 0)::BIGINT
         {ended} GROUP BY 1, 2, 3, 4"
    );
    let unknown = Code::UnknownTool.as_str();
    for row in snapshot.rows(&sql, &[&since, &window.bucket_micros(), groups, &unknown]).await? {
        tally.count(Group {
            ended_at: row.get(0)?,
            tool: row.get::<Option<String>>(1)?.as_deref(),
            state: CallState::parse(&row.get::<String>(2)?),
            code: row.get::<Option<String>>(3)?.as_deref(),
            calls: row.get::<i64>(4)?.unsigned_abs(),
            micros: row.get::<i64>(5)?.unsigned_abs(),
        });
    }

    // The same classes as `Tally::class_of`.
    let sql = format!(
        "SELECT (ln(greatest(duration_us, 1)::FLOAT8) / ln(2::FLOAT8) * $2)::SMALLINT, count(*)
         {ended} AND duration_us IS NOT NULL GROUP BY 1"
    );
    for row in snapshot.rows(&sql, &[&since, &CLASSES_PER_DOUBLING, groups]).await? {
        let class = row.get::<i16>(0)?.unsigned_abs();
        tally.count_durations(class, row.get::<i64>(1)?.unsigned_abs());
    }
    Ok(tally)
}
