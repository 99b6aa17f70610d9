//! Reads [pages of entries](crate::ledger::entries), and the latest events.
//!
//! A page takes two steps, so that no answer of the server is larger than a page. First each chain
//! gives the numbers, times and sizes of its next matches. These are merged by time, and then the
//! ones that fit are fetched.

use std::collections::VecDeque;

use toolgate_core::Event;

use super::search::{DETAIL_JSON, is_in_groups, regex_of};
use super::{columns, prune};
use crate::error::Result;
use crate::ledger::cursor::ChainState;
use crate::ledger::entries::{PAGE_BYTES, PageBuilder, UnreadRange};
use crate::ledger::stored::StoredEvent;
use crate::postgres::connection::{Connection, Param, Row};
use crate::{EntryFilter, EntryPage, EntryQuery, Head, LedgerEntry, Mark};

/// The entries of a chain that could be next on the page.
struct Candidates {
    chain: i64,
    waiting: VecDeque<Candidate>,
    /// The chain may have further matches after these.
    is_cut_short: bool,
}

#[derive(Clone, Copy)]
struct Candidate {
    seq: i64,
    written_at: i64,
    bytes: usize,
}

pub async fn page(snapshot: &Connection, query: &EntryQuery) -> Result<EntryPage> {
    let chains = chain_states(snapshot, query).await?;
    let anchors = if query.needs_anchors(&chains) {
        prune::anchors(snapshot).await?
    } else {
        Head::default()
    };
    let mut page = PageBuilder::new(query, &chains, &anchors)?;
    let criteria = Criteria::of(&query.filter);
    let mut candidates = Vec::new();
    for range in page.unread() {
        candidates.push(criteria.candidates(snapshot, range, page.limit).await?);
    }
    let chosen = merge(&mut candidates, page.limit);
    for entry in fetch(snapshot, chosen).await? {
        page.push(entry);
    }
    for Candidates { chain, waiting, is_cut_short } in candidates {
        if waiting.is_empty() && !is_cut_short {
            page.exhaust(chain);
        }
    }
    page.finish()
}

/// From the newest to the oldest. `filter` must be without calls.
pub async fn latest_events(
    snapshot: &Connection,
    filter: &EntryFilter,
    limit: u32,
) -> Result<Vec<Event>> {
    let criteria = Criteria::of(filter);
    let sql = format!(
        "SELECT id, started_at, code, detail FROM entries WHERE {}
         ORDER BY written_at DESC, seq DESC LIMIT $12",
        Criteria::condition()
    );
    let rows = snapshot.rows(&sql, &criteria.params(&[&i64::from(limit)])).await?;
    rows.iter().map(read_event).collect()
}

async fn chain_states(snapshot: &Connection, query: &EntryQuery) -> Result<Vec<ChainState>> {
    let sql = "SELECT chain, seq, hash,
            (SELECT hash FROM entries WHERE chain = c.chain AND seq = ($1::BIGINT[])[c.chain + 1]),
            (SELECT seq FROM entries WHERE chain = c.chain ORDER BY seq LIMIT 1)
        FROM chains c ORDER BY chain";
    let read = Vec::from_iter((0..=super::LAST_CHAIN).map(|chain| query.last_read_in(chain)));
    let state = |row: &Row| {
        let end = Mark { chain: row.get(0)?, seq: row.get(1)?, hash: columns::hash(row, 2)? };
        let at_cursor: Option<Vec<u8>> = row.get(3)?;
        let at_cursor = at_cursor.and_then(|hash| hash.try_into().ok());
        Ok(ChainState { end, at_cursor, first: row.get(4)? })
    };
    snapshot.rows(sql, &[&read]).await?.iter().map(state).collect()
}

/// Takes the earliest candidates until the page is full, and returns their chains and numbers. A
/// chain that is cut short has a full page of them, so it cannot run out before that.
fn merge(chains: &mut [Candidates], limit: usize) -> Vec<(i64, i64)> {
    let mut chosen = Vec::new();
    let mut bytes = 0;
    while chosen.len() < limit && bytes < PAGE_BYTES {
        let fronts = chains.iter_mut().filter_map(|chain| Some((*chain.waiting.front()?, chain)));
        let Some((next, chain)) = fronts.min_by_key(|(next, _)| next.written_at) else { break };
        chain.waiting.pop_front();
        chosen.push((chain.chain, next.seq));
        bytes += next.bytes;
    }
    chosen
}

async fn fetch(snapshot: &Connection, chosen: Vec<(i64, i64)>) -> Result<Vec<LedgerEntry>> {
    if chosen.is_empty() {
        return Ok(Vec::new());
    }
    let sql = "SELECT e.seq, kind, owner, written_at, id, started_at, run, step, principal, client,
            tool, state, code, arguments, detail, hash, e.chain,
            CASE WHEN kind = 'call' AND arguments IS NULL THEN (
                SELECT arguments FROM entries WHERE id = e.id AND arguments IS NOT NULL LIMIT 1
            ) END
        FROM unnest($1::BIGINT[], $2::BIGINT[]) WITH ORDINALITY AS chosen (chain, seq, place)
        JOIN entries e ON e.chain = chosen.chain AND e.seq = chosen.seq ORDER BY place";
    let (chains, numbers): (Vec<i64>, Vec<i64>) = chosen.into_iter().unzip();
    snapshot.rows(sql, &[&chains, &numbers]).await?.iter().map(read_entry).collect()
}

/// A filter as [`condition`](Self::condition) takes it.
struct Criteria<'a> {
    filter: &'a EntryFilter,
    times: (i64, i64),
    states: Vec<&'static str>,
    tool_pattern: Option<String>,
}

impl<'a> Criteria<'a> {
    fn of(filter: &'a EntryFilter) -> Self {
        Self {
            filter,
            times: filter.times(),
            states: filter.fields.state_names(),
            tool_pattern: filter.fields.tool.as_deref().map(regex_of),
        }
    }

    async fn candidates(
        &self,
        snapshot: &Connection,
        UnreadRange { chain, after, through }: UnreadRange,
        limit: usize,
    ) -> Result<Candidates> {
        let sql = format!(
            "SELECT seq, written_at, octet_length(detail)::BIGINT + coalesce(
                octet_length(arguments),
                (SELECT max(octet_length(arguments)) FROM entries WHERE id = e.id), 0)
             FROM entries e WHERE {} AND chain = $12 AND seq > $13 AND seq <= $14
             ORDER BY seq LIMIT $15",
            Self::condition()
        );
        let most = limit as i64;
        let rows = snapshot.rows(&sql, &self.params(&[&chain, &after, &through, &most])).await?;
        let read = |row: &Row| {
            let bytes = usize::try_from(row.get::<i64>(2)?).unwrap_or(PAGE_BYTES);
            Ok(Candidate { seq: row.get(0)?, written_at: row.get(1)?, bytes })
        };
        let waiting = rows.iter().map(read).collect::<Result<_>>()?;
        Ok(Candidates { chain, waiting, is_cut_short: rows.len() == limit })
    }

    /// Holds for an entry that matches. Within a snapshot, the planner drops what is not set.
    fn condition() -> String {
        let [run, principal, tool] = ["run", "principal", "tool"].map(named);
        let is_in_groups = is_in_groups("$8");
        format!(
            "written_at BETWEEN $1 AND $2 AND (
                kind = 'event' AND NOT $3::BOOLEAN
                    AND (cardinality($4::TEXT[]) = 0 OR code = ANY ($4))
                OR kind <> 'event' AND NOT $5::BOOLEAN
                    AND (cardinality($6::TEXT[]) = 0 OR state = ANY ($6))
                    AND (cardinality($7::TEXT[]) = 0 OR code = ANY ($7))
                    AND {is_in_groups})
            AND ($9::TEXT IS NULL OR {run} = $9)
            AND ($10::TEXT IS NULL OR {principal} = $10)
            AND ($11::TEXT IS NULL OR {tool} ~ $11)"
        )
    }

    /// `$1` to `$11`, and then the `further` ones.
    fn params<'p>(&'p self, further: &[Param<'p>]) -> Vec<Param<'p>> {
        let EntryFilter { fields, without_calls, without_events, event_names } = self.filter;
        let own: [Param<'p>; 11] = [
            &self.times.0,
            &self.times.1,
            without_events,
            event_names,
            without_calls,
            &self.states,
            &fields.codes,
            &fields.groups,
            &fields.run,
            &fields.principal,
            &self.tool_pattern,
        ];
        [&own, further].concat()
    }
}

/// A call's `field`, or what an event names as one. A suspension has a `kind` and its `name`.
/// An event about a definition has a `drift`, and the tool as its `name`.
fn named(field: &str) -> String {
    format!(
        "CASE WHEN kind = 'call' THEN {field}
            WHEN {DETAIL_JSON} ->> 'kind' = '{field}' THEN {DETAIL_JSON} ->> 'name'
            WHEN '{field}' = 'tool' AND {DETAIL_JSON} ? 'drift' THEN {DETAIL_JSON} ->> 'name'
            ELSE {DETAIL_JSON} ->> '{field}' END"
    )
}

fn read_entry(row: &Row) -> Result<LedgerEntry> {
    Ok(LedgerEntry {
        seq: row.get(0)?,
        kind: row.get(1)?,
        owner: row.get(2)?,
        written_at: row.get(3)?,
        id: row.get(4)?,
        started_at: row.get(5)?,
        run: row.get(6)?,
        step: row.get(7)?,
        principal: row.get(8)?,
        client: row.get(9)?,
        tool: row.get(10)?,
        state: row.get(11)?,
        code: row.get(12)?,
        arguments: row.get(13)?,
        detail: row.get(14)?,
        hash: columns::hash(row, 15)?,
        chain: row.get(16)?,
        earlier_arguments: row.get(17)?,
    })
}

fn read_event(row: &Row) -> Result<Event> {
    StoredEvent { id: row.get(0)?, at: row.get(1)?, name: row.get(2)?, detail: row.get(3)? }.parse()
}
