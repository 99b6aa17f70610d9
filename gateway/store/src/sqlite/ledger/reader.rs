//! Queries of `ledger.db`. Each opens a connection of its own, on a blocking thread.

use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use rusqlite::Connection;
use tokio::sync::mpsc::Sender;
use toolgate_core::{CallRecord, Event};
use ulid::Ulid;

use super::append::{self, Appender};
use super::{CHAIN, blocks, entries, find_call, prune, recorded_end, search, verify};
use crate::error::Result;
use crate::folder::StateFolder;
use crate::ledger::reader::{CallRange, CallSink, LedgerQueries};
use crate::ledger::tally::{Tally, Window};
use crate::sqlite::format::{GOVERNANCE, LEDGER};
use crate::sqlite::runs;
use crate::sqlite::statements::Statements;
use crate::{
    EntryFilter, EntryPage, EntryQuery, Filter, Head, ProgressFn, Pruned, Settlement, Verification,
};

/// Calls are handed over in pages of about this size, as waking a thread for each would cost more
/// than reading it.
const PAGE_BYTES: usize = 256 << 10;

pub struct FileReader {
    folder: StateFolder,
}

/// `None` if no gateway has used the folder yet. Blocks.
pub fn open_reader(folder: &StateFolder) -> Result<Option<Arc<dyn LedgerQueries>>> {
    if !exists(folder)? {
        return Ok(None);
    }
    LEDGER.open(folder)?;
    Ok(Some(Arc::new(FileReader::new(folder))))
}

/// Whether the folder has a ledger. It fails if the folder has lost one.
pub fn exists(folder: &StateFolder) -> Result<bool> {
    // Waits for a first start that is still creating the database. A backup may have no lock.
    let _guard = folder.lock().ok();
    LEDGER.check_present(folder)?;
    Ok(LEDGER.path(folder).exists())
}

impl FileReader {
    pub fn new(folder: &StateFolder) -> Self {
        Self { folder: folder.clone() }
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, &StateFolder) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.folder.in_background(|folder| work(&LEDGER.open(folder)?, folder)).await
    }

    /// Runs `query` on one view of the ledger.
    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let in_snapshot = |db: &Connection, _: &StateFolder| {
            let snapshot = db.unchecked_transaction()?;
            query(&snapshot)
        };
        self.with(in_snapshot).await
    }
}

#[async_trait]
impl LedgerQueries for FileReader {
    async fn send_calls(&self, filter: Filter, selection: CallRange, sink: CallSink) -> Result<()> {
        self.read(move |db| send_calls(db, &filter, selection, sink)).await
    }

    async fn call(&self, id: &str) -> Result<Option<CallRecord>> {
        let id = id.to_owned();
        self.read(move |db| find_call(db, &id)).await
    }

    async fn latest_events(&self, filter: EntryFilter, limit: u32) -> Result<Vec<Event>> {
        self.read(move |db| entries::latest_events(db, &filter, limit)).await
    }

    async fn entries(&self, query: EntryQuery) -> Result<EntryPage> {
        self.read(move |db| entries::page(db, &query)).await
    }

    async fn reports(&self, run: &str, principal: Option<&str>) -> Result<Vec<String>> {
        let run = run.to_owned();
        let principal = principal.map(str::to_owned);
        let read = move |folder: &StateFolder| {
            // A copy of the ledger alone can still be read.
            if !GOVERNANCE.path(folder).exists() {
                return Ok(Vec::new());
            }
            runs::reports(&GOVERNANCE.open_unmigrated(folder)?.db, &run, principal.as_deref())
        };
        self.folder.in_background(read).await
    }

    async fn tally(&self, window: Window, groups: Option<Vec<String>>) -> Result<Tally> {
        let tally = move |db: &Connection| match &groups {
            Some(groups) => blocks::tally_of_groups(db, window.start(), groups),
            None => blocks::tally(db, window.start()),
        };
        self.read(tally).await
    }

    async fn count_uncertain(&self, groups: Option<Vec<String>>) -> Result<i64> {
        let sql = format!(
            "SELECT count(*) FROM doubts
             WHERE ?1 IS NULL OR EXISTS (SELECT 1 FROM entries e WHERE id = doubts.id AND {})",
            search::is_in_groups("?1")
        );
        self.read(move |db| db.scalar(&sql, [groups.as_deref().map(search::json_list)])).await
    }

    async fn head(&self) -> Result<Head> {
        self.read(recorded_end).await
    }

    async fn settle_orphans(&self) -> Result<()> {
        let me = Ulid::generate().to_string();
        self.with(move |db, folder| append::settle_orphans(db, folder, &me)).await
    }

    async fn settle(&self, settlement: Settlement) -> Result<Vec<String>> {
        let settle = move |db: &Connection, _: &StateFolder| {
            let me = Ulid::generate().to_string();
            let mut appender = Appender::begin(db, &me)?;
            let settled = appender.settle(&settlement)?;
            appender.commit()?;
            Ok(settled)
        };
        self.with(settle).await
    }

    async fn catch_up(&self, mut progress: ProgressFn) -> Result<()> {
        self.with(move |db, _| blocks::catch_up(db, i64::MAX, &mut progress)).await
    }

    async fn verify(&self, kept: Option<Head>, mut progress: ProgressFn) -> Result<Verification> {
        self.with(move |db, folder| verify::verify(db, folder, kept.as_ref(), &mut progress)).await
    }

    async fn prunable(&self, before: i64) -> Result<Pruned> {
        self.read(move |db| Ok(prune::plan(db, before)?.pruned)).await
    }

    async fn prune(&self, before: i64, by: &str, mut progress: ProgressFn) -> Result<Pruned> {
        let by = by.to_owned();
        self.with(move |db, _| prune::prune(db, before, &by, &mut progress)).await
    }
}

fn send_calls(
    db: &Connection,
    filter: &Filter,
    selection: CallRange,
    sink: CallSink,
) -> Result<()> {
    let head = recorded_end(db)?;
    if sink.head.send(head).is_err() {
        return Ok(());
    }
    let mut pager = Pager { sender: sink.pages, page: Vec::new(), bytes: 0 };
    let visit = &mut |call| pager.push(call);
    let searched = match selection {
        CallRange::Latest(limit) => search::latest(db, filter, limit, visit),
        CallRange::Since(head) => search::since(db, filter, head.last_in(CHAIN), visit),
    };
    // The calls that came before an error are sent too.
    let _ = pager.flush();
    searched
}

struct Pager {
    sender: Sender<Vec<CallRecord>>,
    page: Vec<CallRecord>,
    bytes: usize,
}

impl Pager {
    /// Breaks once nobody wants any more.
    fn push(&mut self, call: CallRecord) -> ControlFlow<()> {
        self.bytes += call.weight();
        self.page.push(call);
        if self.bytes < PAGE_BYTES { ControlFlow::Continue(()) } else { self.flush() }
    }

    fn flush(&mut self) -> ControlFlow<()> {
        self.bytes = 0;
        match self.sender.blocking_send(std::mem::take(&mut self.page)) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        }
    }
}
