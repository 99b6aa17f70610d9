//! Reads a run's history from the ledger, for conditions that use `succeeded`.
//!
//! The ledger is the one source, so a new rule, `policy explain` and `policy replay` all see what a
//! live call does. A call of a tool that some condition names is on disk before it is answered, so
//! no call that its result has prompted can be judged without it.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use futures_util::TryStreamExt;
use serde_json::Value;
use toolgate_core::{CallRecord, CallState, MASK, cpu_bound};
use toolgate_policy::{History, HistoryPattern, PastCall};
use toolgate_store::{Filter, Store, StoreError};
use toolgate_wire::Method;
use toolgate_wire::json::parse_strict;
use toolgate_wire::stand_in::REDACTED;

/// For each pattern. Earlier calls are left out.
const MAX_CALLS: u32 = 1000;
const MAX_ARGUMENT_BYTES: usize = 1 << 20;
const TASK_COMPLETED: &str = "completed";

/// One principal's run.
pub struct RunSoFar<'a> {
    pub principal: &'a str,
    pub run: &'a str,
    /// For a past call, when it started. Only what had ended by then counts.
    pub until: Option<SystemTime>,
}

impl RunSoFar<'_> {
    pub async fn history(
        &self,
        store: &Store,
        patterns: &[&HistoryPattern],
    ) -> Result<History, StoreError> {
        let mut history = History::default();
        for pattern in patterns {
            history.set(pattern, self.calls_matching(store, pattern).await?);
        }
        Ok(history)
    }

    async fn calls_matching(
        &self,
        store: &Store,
        pattern: &HistoryPattern,
    ) -> Result<Vec<PastCall>, StoreError> {
        let mut found = store.reader().calls(self.filter(pattern.source()), Some(MAX_CALLS));
        let mut completed_tasks = None;
        let mut kept = Vec::new();
        let mut count = 0;
        let mut bytes = 0;
        while let Some(mut call) = found.try_next().await? {
            count += 1;
            if self.until.is_some_and(|until| ended_at(&call).is_some_and(|end| end > until)) {
                continue;
            }
            // A call that began a task has succeeded only once its task has.
            if call.detail.task.is_some() {
                if completed_tasks.is_none() {
                    completed_tasks = Some(self.completed_tasks(store).await?);
                }
                if !completed_tasks.as_ref().is_some_and(|ids| ids.contains(&call.id)) {
                    continue;
                }
            }
            if size_of_arguments(&call) > MAX_ARGUMENT_BYTES {
                call.arguments = None;
            }
            bytes += size_of_arguments(&call);
            kept.push(call);
            // The latest calls keep their arguments.
            let mut oldest_first = kept.iter_mut();
            while bytes > MAX_ARGUMENT_BYTES
                && let Some(oldest) = oldest_first.next()
            {
                bytes -= size_of_arguments(oldest);
                oldest.arguments = None;
            }
        }
        let left_out = (count == MAX_CALLS).then_some(PastCall::LEFT_OUT);
        let calls = kept.into_iter().map(past_call);
        Ok(cpu_bound(bytes, || left_out.into_iter().chain(calls).collect()))
    }

    /// The ids of the calls whose tasks a poll has found completed without an error.
    async fn completed_tasks(&self, store: &Store) -> Result<HashSet<String>, StoreError> {
        let polls = format!("*__{}", Method::GetTask.as_str());
        let mut polls = store.reader().calls(self.filter(&polls), None);
        let mut ids = HashSet::new();
        while let Some(poll) = polls.try_next().await? {
            if poll.detail.task.as_deref() == Some(TASK_COMPLETED) {
                ids.extend(poll.detail.task_of);
            }
        }
        Ok(ids)
    }

    fn filter(&self, tool: &str) -> Filter {
        Filter {
            // The filter goes by whole milliseconds.
            until: self.until.map(|until| until + Duration::from_millis(1)),
            principal: Some(self.principal.to_owned()),
            run: Some(self.run.to_owned()),
            tool: Some(tool.to_owned()),
            states: vec![CallState::Succeeded],
            ..Filter::default()
        }
    }
}

fn size_of_arguments(call: &CallRecord) -> usize {
    call.arguments.as_ref().map_or(0, String::len)
}

fn ended_at(call: &CallRecord) -> Option<SystemTime> {
    call.started_at.checked_add(Duration::from_micros(call.detail.duration_us?))
}

fn past_call(call: CallRecord) -> PastCall {
    PastCall {
        arguments: kept_arguments(&call),
        started_at: Some(call.started_at),
        ended_at: ended_at(&call),
        tool: Some(call.tool),
    }
}

/// The call's arguments as the ledger has them, where a credential may have given way to a mark.
fn kept_arguments(call: &CallRecord) -> Option<Value> {
    let json = match call.arguments.as_deref() {
        None if call.detail.arguments_bytes > 0 => return None,
        None | Some("null") => "{}",
        Some(json) => json,
    };
    parse_strict(json).ok().filter(Value::is_object)
}

/// The call's arguments, if the ledger has kept them with nothing taken out.
pub fn whole_arguments(call: &CallRecord) -> Option<Value> {
    let json = call.arguments.as_deref().unwrap_or_default();
    if json.contains(REDACTED) || json.contains(MASK) { None } else { kept_arguments(call) }
}
