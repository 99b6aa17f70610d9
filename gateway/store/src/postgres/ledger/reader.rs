//! Queries of the ledger. Those that can take long have the operators' connections.

use std::time::Duration;

use async_trait::async_trait;
use toolgate_core::{CallRecord, Event};
use ulid::Ulid;

use super::append::Appender;
use super::{entries, find_call, liveness, prune, recorded_ends, search, verify};
use crate::error::Result;
use crate::ledger::reader::{CallRange, CallSink, LedgerQueries};
use crate::ledger::tally::{Tally, Window};
use crate::postgres::{Server, runs};
use crate::{
    EntryFilter, EntryPage, EntryQuery, Filter, Head, ProgressFn, Pruned, Settlement, Verification,
};

pub struct SharedReader {
    server: Server,
}

impl SharedReader {
    pub fn new(server: Server) -> Self {
        Self { server }
    }
}

#[async_trait]
impl LedgerQueries for SharedReader {
    async fn send_calls(&self, filter: Filter, selection: CallRange, sink: CallSink) -> Result<()> {
        let connection = self.server.for_operator().await?;
        let snapshot = connection.snapshot().await?;
        let head = recorded_ends(&snapshot).await?.without_empty_chains();
        if sink.head.send(head.clone()).is_ok() {
            let search = search::Search::new(&snapshot, &filter, &sink.pages);
            match selection {
                CallRange::Latest(limit) => search.latest(limit).await?,
                CallRange::Since(earlier) => search.between(&earlier, &head).await?,
            }
        }
        snapshot.commit().await
    }

    async fn call(&self, id: &str) -> Result<Option<CallRecord>> {
        find_call(&*self.server.for_call().await?, id).await
    }

    async fn latest_events(&self, filter: EntryFilter, limit: u32) -> Result<Vec<Event>> {
        let connection = self.server.for_operator().await?;
        let snapshot = connection.snapshot().await?;
        let events = entries::latest_events(&snapshot, &filter, limit).await?;
        snapshot.commit().await?;
        Ok(events)
    }

    async fn entries(&self, query: EntryQuery) -> Result<EntryPage> {
        let connection = self.server.for_operator().await?;
        let snapshot = connection.snapshot().await?;
        let page = entries::page(&snapshot, &query).await?;
        snapshot.commit().await?;
        Ok(page)
    }

    async fn reports(&self, run: &str, principal: Option<&str>) -> Result<Vec<String>> {
        runs::reports(&*self.server.for_call().await?, run, principal).await
    }

    async fn tally(&self, window: Window, groups: Option<Vec<String>>) -> Result<Tally> {
        let connection = self.server.for_operator().await?;
        let snapshot = connection.snapshot().await?;
        let tally = search::tally(&snapshot, window, &groups).await?;
        snapshot.commit().await?;
        Ok(tally)
    }

    async fn count_uncertain(&self, groups: Option<Vec<String>>) -> Result<i64> {
        let sql = format!(
            "SELECT count(*) FROM doubts
             WHERE $1::TEXT[] IS NULL OR EXISTS (SELECT FROM entries WHERE id = doubts.id AND {})",
            search::is_in_groups("$1")
        );
        self.server.for_call().await?.scalar(&sql, &[&groups]).await
    }

    async fn head(&self) -> Result<Head> {
        Ok(recorded_ends(&*self.server.for_call().await?).await?.without_empty_chains())
    }

    async fn settle_orphans(&self) -> Result<()> {
        let me = Ulid::generate().to_string();
        liveness::settle_orphans(&*self.server.for_operator().await?, &me, Duration::MAX).await
    }

    async fn settle(&self, settlement: Settlement) -> Result<Vec<String>> {
        let me = Ulid::generate().to_string();
        let connection = self.server.for_call().await?;
        let transaction = connection.begin().await?;
        let settled = Appender::new(&transaction, &me).await?.settle(&settlement).await?;
        transaction.commit().await?;
        Ok(settled)
    }

    /// The server keeps its indexes itself.
    async fn catch_up(&self, _: ProgressFn) -> Result<()> {
        Ok(())
    }

    async fn verify(&self, kept: Option<Head>, mut progress: ProgressFn) -> Result<Verification> {
        let connection = self.server.for_operator().await?;
        let snapshot = connection.snapshot().await?;
        let report = verify::verify(&snapshot, kept.as_ref(), &mut progress).await?;
        snapshot.commit().await?;
        Ok(report)
    }

    async fn prunable(&self, before: i64) -> Result<Pruned> {
        let connection = self.server.for_operator().await?;
        let snapshot = connection.snapshot().await?;
        let plan = prune::plan(&snapshot, before).await?;
        snapshot.commit().await?;
        Ok(plan.pruned)
    }

    async fn prune(&self, before: i64, by: &str, mut progress: ProgressFn) -> Result<Pruned> {
        prune::prune(&*self.server.for_operator().await?, before, by, &mut progress).await
    }
}
