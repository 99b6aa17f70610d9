//! Reports drawn from the ledger. None of them runs or changes anything.

use std::collections::{HashMap, HashSet};
use std::future::ready;

use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use serde_json::Value;
use toolgate_core::{CallRecord, CallState};
use toolgate_policy::Effect;
use toolgate_store::{CallStream, Filter, LedgerReader, StoreError};

use crate::Operator;
use crate::calls::{self, CallError};

const MAX_RUN_CALLS: u32 = 10_000;
const MAX_RUN_ARGUMENT_BYTES: usize = 256 << 20;

/// A call that changed something, or may have.
#[derive(Debug)]
pub struct RunChange {
    pub call: CallRecord,
    /// The id of the call that has undone it.
    pub undone_by: Option<String>,
}

impl RunChange {
    pub fn is_certain(&self) -> bool {
        self.call.state == CallState::Succeeded
    }
}

/// What `run` did to the world, oldest first.
pub async fn changes(
    ledger: &LedgerReader,
    run: &str,
) -> Result<BoxStream<'static, Result<RunChange, StoreError>>, StoreError> {
    // Later calls bear on earlier ones, so a first pass gathers what they say.
    let mut undone_by = HashMap::new();
    let mut taken_over = HashSet::new();
    let mut writes = admitted_writes(ledger, run);
    while let Some(call) = writes.try_next().await? {
        if !matches!(call.state, CallState::Failed | CallState::Cancelled) {
            taken_over.extend(call.detail.fallback_for);
        }
        if call.state == CallState::Succeeded {
            undone_by.extend(call.detail.compensates.map(|undone| (undone, call.id)));
        }
    }
    let as_change = move |call: CallRecord| {
        // What a fallback did has an entry of its own, and a replay did nothing.
        let is_own = call.detail.answered_by.is_none()
            && !taken_over.contains(&call.id)
            && call.detail.replay_of.is_none();
        let may_have_acted =
            matches!(call.state, CallState::Succeeded | CallState::Uncertain | CallState::Started);
        let change = RunChange { undone_by: undone_by.remove(&call.id), call };
        ready(Ok((is_own && may_have_acted).then_some(change)))
    };
    Ok(admitted_writes(ledger, run).try_filter_map(as_change).boxed())
}

/// The calls of `run` that were let through to change something.
fn admitted_writes(ledger: &LedgerReader, run: &str) -> CallStream {
    let filter = Filter { run: Some(run.into()), ..Filter::default() };
    let is_admitted_write = |call: &CallRecord| {
        let is_write = call.detail.effect.is_some_and(|effect| effect != Effect::Read);
        ready(is_write && call.state != CallState::Refused)
    };
    ledger.calls(filter, None).try_filter(is_admitted_write).boxed()
}

/// All that the ledger has of one call or one run.
#[derive(Debug)]
pub struct History {
    pub subject: HistorySubject,
    pub run: String,
    pub calls: Vec<CallRecord>,
    /// The reports of the model's turns, for a run that the gateway drove.
    pub turns: Vec<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HistorySubject {
    /// The first of the calls. The others are its fallbacks.
    Call,
    Run,
}

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error("the ledger has no call or run {0}")]
    Unknown(String),
    #[error("the run has over {MAX_RUN_CALLS} calls or 256 MiB of arguments")]
    TooLarge { run: String },
    #[error("both `{0}` and `{1}` have a run of this name")]
    Ambiguous(String, String),
    #[error(transparent)]
    Call(#[from] CallError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// `id` is a call's id, a trace's id, any text that holds one of those, or a run. `principal` chooses
/// among runs of one name.
pub async fn history(
    ledger: &LedgerReader,
    id: &str,
    principal: Option<String>,
) -> Result<History, HistoryError> {
    match calls::find_in_text(ledger, id, &Operator::local(None)).await {
        Ok(call) => Ok(call_history(ledger, call).await?),
        Err(CallError::NoSuchCall(_)) => run_history(ledger, id, principal).await,
        Err(error) => Err(error.into()),
    }
}

pub(crate) async fn call_history(
    ledger: &LedgerReader,
    call: CallRecord,
) -> Result<History, StoreError> {
    let attempts = call.detail.attempts.iter();
    let mut fallbacks = Vec::from_iter(attempts.filter_map(|attempt| attempt.call.clone()));
    fallbacks.dedup();
    let run = call.run.clone();
    let mut calls = vec![call];
    for id in fallbacks {
        calls.extend(ledger.call(&id).await?);
    }
    Ok(History { subject: HistorySubject::Call, run, calls, turns: Vec::new() })
}

async fn run_history(
    ledger: &LedgerReader,
    run: &str,
    principal: Option<String>,
) -> Result<History, HistoryError> {
    let filter =
        Filter { run: Some(run.into()), principal: principal.clone(), ..Filter::default() };
    let mut found = ledger.calls(filter, Some(MAX_RUN_CALLS + 1));
    let mut calls = Vec::new();
    let mut bytes = 0;
    while let Some(call) = found.try_next().await? {
        bytes += call.arguments.as_ref().map_or(0, String::len);
        calls.push(call);
        if calls.len() > MAX_RUN_CALLS as usize || bytes > MAX_RUN_ARGUMENT_BYTES {
            return Err(HistoryError::TooLarge { run: run.into() });
        }
    }
    let principal = calls.first().map(|call| call.principal.clone()).or(principal);
    if let Some(principal) = &principal
        && let Some(other) = calls.iter().find(|call| call.principal != *principal)
    {
        return Err(HistoryError::Ambiguous(principal.clone(), other.principal.clone()));
    }
    let turns = ledger.turns(run, principal.as_deref()).await?;
    if calls.is_empty() && turns.is_empty() {
        return Err(HistoryError::Unknown(run.into()));
    }
    Ok(History { subject: HistorySubject::Run, run: run.into(), calls, turns })
}
