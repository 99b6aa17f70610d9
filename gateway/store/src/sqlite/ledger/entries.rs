//! Reads [pages of entries](crate::ledger::entries), and the latest events.

use rusqlite::{Connection, Params, Row};
use toolgate_core::Event;

use super::search::{is_in_groups, json_list};
use super::{CHAIN, first_entry, prune, recorded_end};
use crate::error::Result;
use crate::ledger::cursor::ChainState;
use crate::ledger::entries::{PAGE_BYTES, PageBuilder, UnreadRange};
use crate::ledger::stored::StoredEvent;
use crate::sqlite::statements::Statements;
use crate::{EntryFilter, EntryPage, EntryQuery, Head, LedgerEntry};

/// Selects what [`read_entry`] takes.
const ENTRY_COLUMNS: &str = "e.*, CASE WHEN kind = 'call' AND arguments IS NULL THEN
    (SELECT arguments FROM entries WHERE id = e.id AND arguments IS NOT NULL LIMIT 1) END";

pub fn page(db: &Connection, query: &EntryQuery) -> Result<EntryPage> {
    let mut chains = Vec::new();
    for end in recorded_end(db)?.marks {
        let sql = "SELECT hash FROM entries WHERE seq = ?1";
        let at_cursor = db.value(sql, [query.last_read_in(CHAIN)])?;
        chains.push(ChainState { end, at_cursor, first: first_entry(db)? });
    }
    let anchors = if query.needs_anchors(&chains) { prune::anchors(db)? } else { Head::default() };
    let mut page = PageBuilder::new(query, &chains, &anchors)?;
    for range in page.unread() {
        fill(db, &query.filter, range, &mut page)?;
    }
    page.finish()
}

fn fill(
    db: &Connection,
    filter: &EntryFilter,
    range: UnreadRange,
    page: &mut PageBuilder,
) -> Result<()> {
    let sql = format!("SELECT {ENTRY_COLUMNS} {} ORDER BY seq", matching(filter));
    let mut query = db.prepare(&sql)?;
    let mut bytes = 0;
    let entries = query.query_and_then(params(filter, range.after, range.through), read_entry)?;
    for (count, entry) in (1..).zip(entries) {
        let entry = entry?;
        bytes += entry.size();
        page.push(entry);
        if count >= page.limit || bytes >= PAGE_BYTES {
            return Ok(());
        }
    }
    page.exhaust(range.chain);
    Ok(())
}

/// From the newest to the oldest. `filter` must be without calls.
pub fn latest_events(db: &Connection, filter: &EntryFilter, limit: u32) -> Result<Vec<Event>> {
    let sql = format!(
        "SELECT id, started_at, code, detail {} ORDER BY seq DESC LIMIT {limit}",
        matching(filter)
    );
    db.rows(&sql, params(filter, 0, i64::MAX), read_event)
}

/// The `FROM` and `WHERE` of a query for the entries that match. It takes [`params`].
fn matching(filter: &EntryFilter) -> String {
    let source = if filter.without_calls {
        "entries e INDEXED BY events WHERE kind = 'event' AND"
    } else {
        "entries e NOT INDEXED WHERE"
    };
    let [run, principal, tool] = ["run", "principal", "tool"].map(named);
    let is_in_groups = is_in_groups("?12");
    format!(
        "FROM {source} seq > ?1 AND seq <= ?2 AND written_at BETWEEN ?3 AND ?4
        AND CASE kind WHEN 'event'
            THEN ?5 AND (?6 IS NULL OR code IN (SELECT value FROM json_each(?6)))
            ELSE (?7 IS NULL OR state IN (SELECT value FROM json_each(?7)))
                AND (?8 IS NULL OR code IN (SELECT value FROM json_each(?8)))
                AND {is_in_groups} END
        AND (?9 IS NULL OR {run} = ?9)
        AND (?10 IS NULL OR {principal} = ?10)
        AND (?11 IS NULL OR {tool} GLOB ?11)"
    )
}

/// A call's `field`, or what an event names as one. A suspension has a `kind` and its `name`.
/// An event about a definition has a `drift`, and the tool as its `name`.
fn named(field: &str) -> String {
    format!(
        "CASE WHEN kind = 'call' THEN {field} WHEN NOT json_valid(detail) THEN NULL
            WHEN detail ->> 'kind' = '{field}' THEN detail ->> 'name'
            WHEN '{field}' = 'tool' AND detail ->> 'drift' IS NOT NULL THEN detail ->> 'name'
            ELSE detail ->> '{field}' END"
    )
}

fn params(filter: &EntryFilter, after: i64, through: i64) -> impl Params {
    fn any_of<T: AsRef<str>>(words: &[T]) -> Option<String> {
        (!words.is_empty()).then(|| json_list(words))
    }
    let fields = &filter.fields;
    let (since, until) = filter.times();
    (
        after,
        through,
        since,
        until,
        !filter.without_events,
        any_of(&filter.event_names),
        any_of(&fields.state_names()),
        any_of(&fields.codes),
        &fields.run,
        &fields.principal,
        &fields.tool,
        fields.groups.as_deref().map(json_list),
    )
}

fn read_entry(row: &Row<'_>) -> Result<LedgerEntry> {
    Ok(LedgerEntry {
        chain: CHAIN,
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
        hash: row.get(15)?,
        earlier_arguments: row.get(16)?,
    })
}

fn read_event(row: &Row<'_>) -> Result<Event> {
    StoredEvent { id: row.get(0)?, at: row.get(1)?, name: row.get(2)?, detail: row.get(3)? }.parse()
}
