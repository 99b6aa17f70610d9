//! Reading and tending the ledger, beside any number of running gateways.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use toolgate_core::{CallRecord, Event, micros};

use super::tally::{Tally, Window};
use crate::checkpoints::parse_reports;
use crate::error::{Result, StoreError};
use crate::{
    Cursor, EntryFilter, EntryPage, EntryQuery, Filter, Head, Pruned, Settlement, Store,
    Verification, clock,
};

/// Calls from the oldest to the newest, all from one view of the ledger.
pub type CallStream = BoxStream<'static, Result<CallRecord>>;

/// Told how much of a long job is done, and how much there is.
pub type ProgressFn = Box<dyn FnMut(i64, i64) + Send>;

/// A borrowed [`ProgressFn`].
pub type Progress<'a> = &'a mut (dyn FnMut(i64, i64) + Send);

/// Some calls, and the head of the ledger that they were read from.
pub struct LedgerTail {
    pub head: Head,
    pub calls: CallStream,
}

/// Which of the calls that match a filter are wanted.
pub enum CallRange {
    /// The latest so many, or all, in the order of their ids.
    Latest(Option<u32>),
    /// Those that have begun or ended since this head, in the order of each chain.
    Since(Head),
}

/// Where a query sends what it finds. Once `pages` is closed, nobody wants the rest.
pub struct CallSink {
    pub head: oneshot::Sender<Head>,
    pub pages: mpsc::Sender<Vec<CallRecord>>,
}

/// What a backend does for a [`LedgerReader`], where the methods are documented.
#[async_trait]
pub trait LedgerQueries: Send + Sync {
    /// Sends the head and then the calls, both from one view of the ledger.
    async fn send_calls(&self, filter: Filter, selection: CallRange, sink: CallSink) -> Result<()>;

    async fn call(&self, id: &str) -> Result<Option<CallRecord>>;

    /// The latest `limit` events that match, from the newest to the oldest.
    async fn latest_events(&self, filter: EntryFilter, limit: u32) -> Result<Vec<Event>>;

    async fn entries(&self, query: EntryQuery) -> Result<EntryPage>;

    /// The reports among a run's checkpoints, as JSON text.
    async fn reports(&self, run: &str, principal: Option<&str>) -> Result<Vec<String>>;

    async fn tally(&self, window: Window, groups: Option<Vec<String>>) -> Result<Tally>;

    async fn count_uncertain(&self, groups: Option<Vec<String>>) -> Result<i64>;

    async fn head(&self) -> Result<Head>;

    async fn settle_orphans(&self) -> Result<()>;

    async fn settle(&self, settlement: Settlement) -> Result<Vec<String>>;

    async fn catch_up(&self, progress: ProgressFn) -> Result<()>;

    async fn verify(&self, kept: Option<Head>, progress: ProgressFn) -> Result<Verification>;

    async fn prunable(&self, before: i64) -> Result<Pruned>;

    async fn prune(&self, before: i64, by: &str, progress: ProgressFn) -> Result<Pruned>;
}

/// Each query has a connection of its own, so one may be made while a stream is open.
#[derive(Clone)]
pub struct LedgerReader {
    queries: Arc<dyn LedgerQueries>,
}

impl fmt::Debug for LedgerReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LedgerReader").finish_non_exhaustive()
    }
}

impl Store {
    pub fn reader(&self) -> LedgerReader {
        LedgerReader::new(self.backend().ledger())
    }
}

impl LedgerReader {
    pub(crate) fn new(queries: Arc<dyn LedgerQueries>) -> Self {
        Self { queries }
    }

    /// The latest `limit` calls that match, or all of them.
    pub fn calls(&self, filter: Filter, limit: Option<u32>) -> CallStream {
        let reader = self.clone();
        let tail = async move { reader.tail(filter, limit).await };
        stream::once(tail).map_ok(|tail| tail.calls).try_flatten().boxed()
    }

    /// The same, with the head from which to go on with [`calls_since`](Self::calls_since).
    pub async fn tail(&self, filter: Filter, limit: Option<u32>) -> Result<LedgerTail> {
        self.select(filter, CallRange::Latest(limit)).await
    }

    /// The matches that have begun or ended since the head `after`.
    pub async fn calls_since(&self, filter: Filter, after: Head) -> Result<LedgerTail> {
        self.select(filter, CallRange::Since(after)).await
    }

    pub async fn call(&self, id: &str) -> Result<Option<CallRecord>> {
        self.queries.call(id).await
    }

    /// The latest `limit` events, from the oldest to the newest.
    pub async fn events(&self, limit: u32) -> Result<Vec<Event>> {
        self.latest_events(EntryFilter::default(), limit).await
    }

    /// The latest `limit` events that match, from the oldest to the newest.
    pub async fn latest_events(&self, filter: EntryFilter, limit: u32) -> Result<Vec<Event>> {
        let filter = EntryFilter { without_calls: true, ..filter };
        let mut events = self.queries.latest_events(filter, limit).await?;
        events.reverse();
        Ok(events)
    }

    /// The next page of calls and events. It fails with [`StoreError::Cursor`] if the ledger
    /// cannot be read on from the query's cursor without a gap.
    pub async fn entries(&self, query: EntryQuery) -> Result<EntryPage> {
        self.queries.entries(query).await
    }

    /// The cursor after all that has been written so far.
    pub async fn position(&self) -> Result<Cursor> {
        Ok(Cursor::from(&self.head().await?))
    }

    /// The reports of a model's turns, if the gateway drove this run.
    pub async fn turns(&self, run: &str, principal: Option<&str>) -> Result<Vec<Value>> {
        parse_reports(&self.queries.reports(run, principal).await?)
    }

    /// Counts of the calls that ended within about `window`, as the console shows them.
    /// With [`groups`](Filter::groups), only their callers' count.
    pub async fn overview(&self, window: Duration, groups: Option<&[String]>) -> Result<Value> {
        let window = Window::ending_at(clock::now(), window);
        Ok(self.queries.tally(window, groups.map(Vec::from)).await?.overview(window))
    }

    /// The number of uncertain calls that nobody has resolved.
    /// With [`groups`](Filter::groups), only their callers' count.
    pub async fn count_uncertain(&self, groups: Option<&[String]>) -> Result<i64> {
        self.queries.count_uncertain(groups.map(Vec::from)).await
    }

    pub async fn head(&self) -> Result<Head> {
        self.queries.head().await
    }

    /// Marks as `uncertain` the calls that dead processes left `started`.
    pub async fn settle_orphans(&self) -> Result<()> {
        self.queries.settle_orphans().await
    }

    /// Returns the calls that it settled, which are none unless the call was uncertain.
    pub async fn settle(&self, settlement: Settlement) -> Result<Vec<String>> {
        self.queries.settle(settlement).await
    }

    /// Indexes what no gateway has yet. Queries are right without it, and slower.
    pub async fn catch_up(&self, progress: ProgressFn) -> Result<()> {
        self.queries.catch_up(progress).await
    }

    /// Checks every chain. `kept` is a head from earlier, which must still be in the ledger.
    pub async fn verify(&self, kept: Option<Head>, progress: ProgressFn) -> Result<Verification> {
        self.queries.verify(kept, progress).await
    }

    /// What [`prune`](Self::prune) would do.
    pub async fn prunable(&self, before: SystemTime) -> Result<Pruned> {
        self.queries.prunable(micros(before)).await
    }

    /// Removes the entries that were written before this time.
    pub async fn prune(
        &self,
        before: SystemTime,
        by: &str,
        progress: ProgressFn,
    ) -> Result<Pruned> {
        self.queries.prune(micros(before), by, progress).await
    }

    /// Runs the query in a task of its own, which stays at most two pages ahead of the stream.
    async fn select(&self, filter: Filter, selection: CallRange) -> Result<LedgerTail> {
        let (head_sender, head) = oneshot::channel();
        let (page_sender, mut pages) = mpsc::channel(1);
        let sink = CallSink { head: head_sender, pages: page_sender };
        let queries = Arc::clone(&self.queries);
        let query = tokio::spawn(async move { queries.send_calls(filter, selection, sink).await });
        // A reader that has gone must not keep its connection.
        let query = AbortOnDropHandle::new(query);
        let Ok(head) = head.await else {
            return Err(failure_of(query).await.unwrap_or(StoreError::Closed));
        };
        let calls = stream::poll_fn(move |context| pages.poll_recv(context)).flat_map(stream::iter);
        // A query that has failed must not pass for one that has found no more.
        let failure = stream::once(failure_of(query)).flat_map(stream::iter);
        Ok(LedgerTail { head, calls: calls.map(Ok).chain(failure.map(Err)).boxed() })
    }
}

async fn failure_of(query: AbortOnDropHandle<Result<()>>) -> Option<StoreError> {
    query.await.unwrap_or(Err(StoreError::Closed)).err()
}
