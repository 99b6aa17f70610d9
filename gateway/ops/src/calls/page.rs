//! The latest calls that match a filter, a page at a time.

use futures_util::TryStreamExt;
use serde_json::Value;
use toolgate_core::{CallRecord, cpu_bound};
use toolgate_engine::{OngoingCall, ongoing_calls};
use toolgate_store::{Filter, LedgerReader, Store, StoreError, part_of_name};
use toolgate_wire::json::gist;

use super::ErrorWords;

/// The calls whose errors are read in one query, and in all the queries for one page.
const SEARCH_BATCH: u32 = 1000;
const MAX_SEARCHED: u32 = 50_000;

#[derive(Debug, Default)]
pub struct CallPage {
    /// The newest first.
    pub calls: Vec<ListedCall>,
    /// The id before which older calls match too, or have not been searched.
    pub next: Option<String>,
    /// The reports of a model's turns, if the filter names a run that the gateway drove.
    pub turns: Vec<Value>,
    /// The calls that are waiting now, if the filter names a run.
    pub ongoing: Vec<OngoingCall>,
}

#[derive(Debug)]
pub struct ListedCall {
    /// Without its arguments, which can be large.
    pub call: CallRecord,
    pub gist: Option<String>,
}

impl From<CallRecord> for ListedCall {
    fn from(mut call: CallRecord) -> Self {
        let gist = call.arguments.take().map(|json| cpu_bound(json.len(), || gist(&json)));
        Self { call, gist }
    }
}

/// Takes the filter's tool for a part of a name, if no call has it as its whole name.
pub async fn widen_tool(ledger: &LedgerReader, filter: &mut Filter) -> Result<(), StoreError> {
    let Some(tool) = &mut filter.tool else { return Ok(()) };
    let part = part_of_name(tool);
    let exactly =
        Filter { tool: Some(tool.clone()), groups: filter.groups.clone(), ..Filter::default() };
    if part != *tool && ledger.calls(exactly, Some(1)).try_next().await?.is_none() {
        *tool = part;
    }
    Ok(())
}

pub async fn page(
    store: &Store,
    mut filter: Filter,
    error: Option<&ErrorWords>,
    limit: u32,
) -> Result<CallPage, StoreError> {
    let ledger = &store.reader();
    widen_tool(ledger, &mut filter).await?;
    // These are read first, so that a call which ends meanwhile is not missing from both lists.
    let ongoing = if filter.run.is_some() { ongoing(store, &filter).await? } else { Vec::new() };
    let mut turns = match &filter.run {
        Some(run) => ledger.turns(run, filter.principal.as_deref()).await?,
        None => Vec::new(),
    };
    let is_for_groups = filter.groups.is_some();
    let mut page = match error {
        Some(words) => search(ledger, filter, words, limit as usize).await?,
        None => latest(ledger, filter, limit).await?,
    };
    if is_for_groups {
        // A turn names no groups, and callers in different groups can give their runs one name.
        turns.retain(|turn| {
            let principal = turn.get("principal").and_then(Value::as_str);
            page.calls.iter().any(|listed| Some(listed.call.principal.as_str()) == principal)
        });
    }
    page.turns = turns;
    page.ongoing = ongoing;
    Ok(page)
}

async fn latest(ledger: &LedgerReader, filter: Filter, limit: u32) -> Result<CallPage, StoreError> {
    let found = ledger.calls(filter, Some(limit.saturating_add(1)));
    let mut calls: Vec<ListedCall> = found.map_ok(ListedCall::from).try_collect().await?;
    let has_more = calls.len() > limit as usize;
    calls.reverse();
    calls.truncate(limit as usize);
    let next = calls.last().filter(|_| has_more).map(|oldest| oldest.call.id.clone());
    Ok(CallPage { calls, next, ..CallPage::default() })
}

async fn search(
    ledger: &LedgerReader,
    mut filter: Filter,
    words: &ErrorWords,
    limit: usize,
) -> Result<CallPage, StoreError> {
    ErrorWords::narrow(&mut filter);
    let mut calls = Vec::<ListedCall>::new();
    for _ in 0..MAX_SEARCHED / SEARCH_BATCH {
        let batch = latest(ledger, filter.clone(), SEARCH_BATCH).await?;
        calls.extend(batch.calls.into_iter().filter(|listed| words.match_call(&listed.call)));
        filter.before = batch.next;
        if calls.len() > limit {
            calls.truncate(limit);
            filter.before = calls.last().map(|oldest| oldest.call.id.clone());
            break;
        }
        if filter.before.is_none() {
            break;
        }
    }
    Ok(CallPage { calls, next: filter.before, ..CallPage::default() })
}

/// The calls that are waiting now, of the run, the principal, the groups and the time of `filter`.
pub async fn ongoing(store: &Store, filter: &Filter) -> Result<Vec<OngoingCall>, StoreError> {
    let mut calls = ongoing_calls(store).await?;
    calls.retain(|call| {
        filter.run.as_ref().is_none_or(|run| *run == call.run)
            && filter.principal.as_ref().is_none_or(|name| *name == call.principal)
            && filter.admits_groups(&call.groups)
            && filter.since.is_none_or(|since| since <= call.started_at)
            && filter.until.is_none_or(|until| call.started_at < until)
    });
    Ok(calls)
}
