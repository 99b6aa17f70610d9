//! Reading calls and events as one stream, a page at a time, from a [`Cursor`].
//!
//! A page is read from one view of the ledger, and nothing is held open between pages. So a slow
//! reader costs the database nothing, and each page checks its cursor anew.

use toolgate_core::{CallRecord, Event, micros};

use super::chain::{self, Column, HASHED_COLUMNS, Hash};
use super::cursor::{ChainState, Cursor, CursorError};
use super::stored::{StoredCall, StoredEvent};
use crate::error::{Result, StoreError};
use crate::{Filter, Head, Mark};

/// The most entries of a page.
pub const MAX_PAGE_ENTRIES: u32 = 1000;
/// A page ends with the entry that takes it over this size.
pub(crate) const PAGE_BYTES: usize = 4 << 20;

/// Which entries are wanted. The default is all.
#[derive(Debug, Clone, Default)]
pub struct EntryFilter {
    /// `since` and `until` are held against the time that an entry was written. `run`, `principal`
    /// and `tool` also apply to what an event names. The others apply to calls only.
    pub fields: Filter,
    pub without_calls: bool,
    pub without_events: bool,
    /// The names of the events that are wanted. Empty for any.
    pub event_names: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct EntryQuery {
    /// `None` for the oldest entry that has not been pruned.
    pub after: Option<Cursor>,
    /// Where to stop. `None` for the ledger's end.
    pub through: Option<Cursor>,
    pub filter: EntryFilter,
    /// At most [`MAX_PAGE_ENTRIES`].
    pub limit: u32,
}

#[derive(Debug)]
pub struct EntryPage {
    /// Where the page begins, with whole hashes.
    pub start: Cursor,
    /// In the order of each chain, and otherwise of the times that they were written.
    pub entries: Vec<StreamEntry>,
    /// Where to go on from. It is also past the entries that did not match.
    pub cursor: Cursor,
    /// The page was full before it got to the end.
    pub has_more: bool,
}

#[derive(Debug)]
pub struct StreamEntry {
    /// Where to go on from once this entry has been dealt with.
    pub cursor: Cursor,
    pub entry: LedgerEntry,
}

/// An entry as it is stored. Times are in microseconds.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LedgerEntry {
    pub chain: i64,
    pub seq: i64,
    /// `call` or `event`.
    pub kind: String,
    /// The process that wrote it.
    pub owner: String,
    pub written_at: i64,
    pub id: String,
    pub started_at: i64,
    pub run: Option<String>,
    pub step: Option<i64>,
    pub principal: Option<String>,
    pub client: Option<String>,
    pub tool: Option<String>,
    pub state: Option<String>,
    /// A call's error code, or an event's name.
    pub code: Option<String>,
    /// Only a call's first entry has them.
    pub arguments: Option<String>,
    pub detail: String,
    pub hash: Hash,
    /// On a call's later entries, the arguments from its first. They are no part of this entry.
    pub earlier_arguments: Option<String>,
}

/// What an entry is about.
#[derive(Debug)]
pub enum EntrySubject {
    Call(CallRecord),
    Event(Event),
}

impl EntryFilter {
    /// Only the events of these names, or all events if none is given. They have an index.
    pub fn events(names: &[&str]) -> Self {
        let event_names = names.iter().map(|name| (*name).to_owned()).collect();
        Self { without_calls: true, event_names, ..Self::default() }
    }

    /// Whether every entry passes.
    pub fn is_everything(&self) -> bool {
        let Self { fields, without_calls, without_events, event_names } = self;
        *fields == Filter::default() && !without_calls && !without_events && event_names.is_empty()
    }

    /// The first and the last time at which an entry may have been written.
    pub(crate) fn times(&self) -> (i64, i64) {
        let first = self.fields.since.map_or(i64::MIN, micros);
        let last = self.fields.until.map_or(i64::MAX, |until| micros(until) - 1);
        (first, last)
    }
}

impl EntryQuery {
    /// The next full page.
    pub fn after(after: Option<Cursor>, filter: EntryFilter) -> Self {
        Self { after, through: None, filter, limit: MAX_PAGE_ENTRIES }
    }

    /// Whether [`PageBuilder::new`] must be given the anchors.
    pub(crate) fn needs_anchors(&self, chains: &[ChainState]) -> bool {
        self.after.as_ref().is_none_or(|after| after.needs_anchors(chains))
    }

    /// The number of the entry of `chain` that the page follows, if a cursor names one.
    pub(crate) fn last_read_in(&self, chain: i64) -> i64 {
        self.after.as_ref().map_or(0, |after| after.last_in(chain))
    }
}

impl LedgerEntry {
    pub fn is_event(&self) -> bool {
        self.kind == "event"
    }

    pub fn mark(&self) -> Mark {
        Mark { chain: self.chain, seq: Some(self.seq), hash: self.hash }
    }

    /// The call as it stood at this entry, or the event.
    pub fn parse(self) -> Result<EntrySubject> {
        if self.is_event() {
            let name = self.code.unwrap_or_default();
            let event = StoredEvent { id: self.id, at: self.started_at, name, detail: self.detail };
            return event.parse().map(EntrySubject::Event);
        }
        let (Some(run), Some(step), Some(principal), Some(tool), Some(state)) =
            (self.run, self.step, self.principal, self.tool, self.state)
        else {
            return Err(StoreError::Unreadable(self.id));
        };
        let call = StoredCall {
            id: self.id,
            started_at: self.started_at,
            run,
            step,
            principal,
            client: self.client,
            tool,
            state,
            code: self.code,
            detail: self.detail,
            arguments: self.arguments.or(self.earlier_arguments),
        };
        call.parse().map(EntrySubject::Call)
    }

    /// Whether its hash is that of its columns, after the entry `previous` of its chain. `None`
    /// stands for the chain's beginning.
    pub fn follows(&self, previous: Option<Mark>) -> bool {
        let (seq, hash) = match previous {
            Some(mark) => (mark.seq.unwrap_or(0), mark.hash),
            None => (0, chain::genesis(self.chain)),
        };
        seq.checked_add(1) == Some(self.seq) && chain::link(&hash, &self.columns()) == self.hash
    }

    fn columns(&self) -> [Column<'_>; HASHED_COLUMNS] {
        use chain::{optional, text};
        [
            Column::Integer(self.seq),
            text(&self.kind),
            text(&self.owner),
            Column::Integer(self.written_at),
            text(&self.id),
            Column::Integer(self.started_at),
            optional(self.run.as_deref()),
            self.step.map_or(Column::Null, Column::Integer),
            optional(self.principal.as_deref()),
            optional(self.client.as_deref()),
            optional(self.tool.as_deref()),
            optional(self.state.as_deref()),
            optional(self.code.as_deref()),
            optional(self.arguments.as_deref()),
            text(&self.detail),
        ]
    }

    /// The bytes of its large columns.
    pub(crate) fn size(&self) -> usize {
        let arguments = self.arguments.as_ref().or(self.earlier_arguments.as_ref());
        self.detail.len() + arguments.map_or(0, String::len)
    }
}

/// The entries of one chain that a page may take: those after `after`, up to `through`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct UnreadRange {
    pub chain: i64,
    pub after: i64,
    pub through: i64,
}

/// Puts a page together from what a backend finds.
pub(crate) struct PageBuilder {
    page: EntryPage,
    end: Cursor,
    unread: Vec<UnreadRange>,
    /// With no filter, an entry that does not follow the one before shows a gap.
    is_unfiltered: bool,
    /// The cursor past a gap that has been met, at which the page ends.
    past_gap: Option<Cursor>,
    pub limit: usize,
}

impl PageBuilder {
    pub fn new(query: &EntryQuery, chains: &[ChainState], anchors: &Head) -> Result<Self> {
        let start = match &query.after {
            Some(after) => after.check(chains, anchors)?,
            None => Cursor::from(anchors),
        };
        let ends = Head { marks: chains.iter().map(|state| state.end).collect() };
        let end = query.through.clone().unwrap_or_else(|| Cursor::from(&ends));
        let mut unread = Vec::new();
        for Mark { chain, seq, .. } in ends.marks {
            let range =
                UnreadRange { chain, after: start.last_in(chain), through: end.last_in(chain) };
            if Some(range.through) > seq {
                return Err(CursorError::BeyondEnd.into());
            }
            if range.after < range.through {
                unread.push(range);
            }
        }
        Ok(Self {
            page: EntryPage { cursor: start.clone(), start, entries: Vec::new(), has_more: false },
            end,
            unread,
            is_unfiltered: query.filter.is_everything(),
            past_gap: None,
            limit: query.limit.clamp(1, MAX_PAGE_ENTRIES) as usize,
        })
    }

    pub fn unread(&self) -> Vec<UnreadRange> {
        self.unread.clone()
    }

    pub fn push(&mut self, entry: LedgerEntry) {
        if self.meets_gap(entry.chain, entry.seq - 1) {
            return;
        }
        self.page.cursor.move_to(entry.mark());
        self.page.entries.push(StreamEntry { cursor: self.page.cursor.clone(), entry });
    }

    /// Says that `chain` has no further entry that matches, after all entries have been pushed.
    pub fn exhaust(&mut self, chain: i64) {
        if !self.meets_gap(chain, self.end.last_in(chain)) {
            self.page.cursor.catch_up_with(&self.end, chain);
        }
    }

    /// What came before a gap is given first, so that the error's cursor skips nothing else.
    pub fn finish(mut self) -> Result<EntryPage> {
        if let Some(next) = self.past_gap
            && self.page.entries.is_empty()
        {
            return Err(CursorError::Missing { next }.into());
        }
        let cursor = &self.page.cursor;
        self.page.has_more =
            self.unread.iter().any(|range| cursor.last_in(range.chain) < range.through);
        Ok(self.page)
    }

    /// Whether the page must end, given that `chain` should have been read up to the entry `seq`.
    fn meets_gap(&mut self, chain: i64, seq: i64) -> bool {
        if self.past_gap.is_none() && self.is_unfiltered && self.page.cursor.last_in(chain) < seq {
            self.past_gap = Some(self.page.cursor.past_missing(chain, seq));
        }
        self.past_gap.is_some()
    }
}
