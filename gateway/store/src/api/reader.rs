//! Reading and tending the ledger, beside any number of running gateways.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::stream::{BoxStream, poll_fn};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;
use toolgate_config::Gateway;
use toolgate_core::{CallRecord, Event};

use crate::folder::StateFolder;
use crate::postgres::Postgres;
use crate::{BlockingReader, Filter, Head, Pruned, Settlement, Store, StoreError, Verification};

/// Calls from the oldest to the newest, all from one view of the ledger.
pub type CallStream = BoxStream<'static, Result<CallRecord, StoreError>>;

/// Told how much of a long job is done, and how much there is.
pub type ProgressFn = Box<dyn FnMut(i64, i64) + Send>;

/// Some calls, and the head of the ledger that they were read from.
pub struct LedgerTail {
    pub head: Head,
    pub calls: CallStream,
}

/// Each query has a connection of its own, so one may be made while a stream is open.
#[derive(Debug, Clone)]
pub struct LedgerReader {
    folder: StateFolder,
    postgres: Option<Arc<Postgres>>,
}

impl Store {
    pub fn reader(&self) -> LedgerReader {
        let postgres = self.replicas.as_ref().map(|replicas| Arc::clone(&replicas.postgres));
        LedgerReader { folder: self.folder.clone(), postgres }
    }
}

type Visit<'a> = &'a mut dyn FnMut(CallRecord) -> ControlFlow<()>;

impl LedgerReader {
    /// Opens the ledger alone, and creates nothing. `None` if no gateway has written one yet.
    pub async fn open(gateway: &Gateway) -> Result<Option<Self>, StoreError> {
        let folder = StateFolder::new(&gateway.state);
        let postgres = Postgres::named_in(&gateway.stores)?;
        Ok(BlockingReader::of(gateway)?.map(|_| Self { folder, postgres }))
    }

    fn connect(&self) -> Result<BlockingReader, StoreError> {
        match &self.postgres {
            Some(postgres) => Ok(BlockingReader::on(postgres.connect()?)),
            None => BlockingReader::at(self.folder.clone()),
        }
    }

    async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut BlockingReader) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let this = self.clone();
        spawn_blocking(move || query(&mut this.connect()?)).await.map_err(|_| StoreError::Closed)?
    }

    fn stream(
        &self,
        query: impl FnOnce(&BlockingReader, Visit<'_>) -> Result<(), StoreError> + Send + 'static,
    ) -> CallStream {
        let (sender, mut receiver) = mpsc::channel(16);
        let this = self.clone();
        spawn_blocking(move || {
            let mut visit = |call| match sender.blocking_send(Ok(call)) {
                Ok(()) => ControlFlow::Continue(()),
                Err(_) => ControlFlow::Break(()),
            };
            if let Err(error) = this.connect().and_then(|reader| query(&reader, &mut visit)) {
                let _ = sender.blocking_send(Err(error));
            }
        });
        Box::pin(poll_fn(move |context| receiver.poll_recv(context)))
    }

    async fn with_head(
        &self,
        query: impl FnOnce(&BlockingReader, Visit<'_>) -> Result<(), StoreError> + Send + 'static,
    ) -> Result<LedgerTail, StoreError> {
        let (found, head) = oneshot::channel();
        let mut calls = self.stream(|reader, visit| {
            let _snapshot = reader.db().snapshot()?;
            let _ = found.send(reader.head()?);
            query(reader, visit)
        });
        match head.await {
            Ok(head) => Ok(LedgerTail { head, calls }),
            Err(_) => {
                let first = futures_util::StreamExt::next(&mut calls).await;
                Err(first.and_then(Result::err).unwrap_or(StoreError::Closed))
            }
        }
    }

    /// The latest `limit` calls that match, or all of them.
    pub fn calls(&self, filter: Filter, limit: Option<u32>) -> CallStream {
        self.stream(move |reader, visit| reader.each_match(&filter, limit, visit).map(drop))
    }

    /// The same, with the head from which to go on with [`calls_since`](Self::calls_since).
    pub async fn tail(&self, filter: Filter, limit: Option<u32>) -> Result<LedgerTail, StoreError> {
        self.with_head(move |reader, visit| reader.each_match(&filter, limit, visit).map(drop))
            .await
    }

    /// The matches that have begun or ended since the head `after`.
    pub async fn calls_since(&self, filter: Filter, after: Head) -> Result<LedgerTail, StoreError> {
        self.with_head(move |reader, visit| reader.follow(&filter, &after, visit).map(drop)).await
    }

    pub async fn call(&self, id: &str) -> Result<Option<CallRecord>, StoreError> {
        let id = id.to_owned();
        self.query(move |reader| reader.call(&id)).await
    }

    /// The latest `limit` events, from the oldest to the newest.
    pub async fn events(&self, limit: u32) -> Result<Vec<Event>, StoreError> {
        self.query(move |reader| reader.events(limit)).await
    }

    /// The reports of a model's turns, if the gateway drove this run.
    pub async fn turns(
        &self,
        run: &str,
        principal: Option<&str>,
    ) -> Result<Vec<Value>, StoreError> {
        let (run, principal) = (run.to_owned(), principal.map(str::to_owned));
        self.query(move |reader| reader.turns(&run, principal.as_deref())).await
    }

    /// Counts of the calls that ended within about `window`, as the console shows them.
    pub async fn overview(&self, window: Duration) -> Result<Value, StoreError> {
        self.query(move |reader| reader.overview(window)).await
    }

    /// The number of uncertain calls that nobody has resolved.
    pub async fn count_uncertain(&self) -> Result<i64, StoreError> {
        self.query(|reader| reader.doubts()).await
    }

    pub async fn head(&self) -> Result<Head, StoreError> {
        self.query(|reader| reader.head()).await
    }

    /// Marks as `uncertain` the calls that dead processes left `started`.
    pub async fn settle_orphans(&self) -> Result<(), StoreError> {
        self.query(BlockingReader::settle_orphans).await
    }

    /// Returns the calls that it settled, which are none unless the call was uncertain.
    pub async fn settle(&self, settlement: Settlement) -> Result<Vec<String>, StoreError> {
        self.query(move |reader| reader.settle(&settlement)).await
    }

    /// Indexes what no gateway has yet. Queries are right without it, and slower.
    pub async fn catch_up(&self, mut progress: ProgressFn) -> Result<(), StoreError> {
        self.query(move |reader| reader.catch_up(&mut progress)).await
    }

    /// Checks every chain. `kept` is a head from earlier, which must still be in the ledger.
    pub async fn verify(
        &self,
        kept: Option<Head>,
        mut progress: ProgressFn,
    ) -> Result<Verification, StoreError> {
        self.query(move |reader| reader.verify_against(kept.as_ref(), &mut progress)).await
    }

    /// What [`prune`](Self::prune) would do.
    pub async fn prunable(&self, before: SystemTime) -> Result<Pruned, StoreError> {
        self.query(move |reader| reader.prunable(before)).await
    }

    /// Removes the entries that were written before this time.
    pub async fn prune(
        &self,
        before: SystemTime,
        by: &str,
        mut progress: ProgressFn,
    ) -> Result<Pruned, StoreError> {
        let by = by.to_owned();
        self.query(move |reader| reader.prune(before, &by, &mut progress)).await
    }
}
