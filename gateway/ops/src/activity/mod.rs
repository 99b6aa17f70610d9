//! What agents have done within some time: run by run, or as one report.
//!
//! Both are made in one pass over the ledger's calls. Every list has a bound, and counts what it
//! has no room for.

mod files;
mod questions;
mod report;
mod runs;
mod usage;

use std::collections::HashMap;
use std::hash::Hash;
use std::time::SystemTime;

pub use files::ChangedFile;
use futures_util::TryStreamExt;
pub use questions::Question;
pub use report::{CallGroup, Report, report};
pub use runs::{RunList, RunSummary, runs};
use serde::Serialize;
use toolgate_core::{CallRecord, CallState, Code, cpu_bound};
use toolgate_policy::Effect;
use toolgate_store::{Filter, LedgerReader, StoreError};
use toolgate_wire::json::gist;
pub use usage::{NamespaceUse, UnusedTool};
use utoipa::ToSchema;

/// The calls to look at.
pub struct Scope {
    pub filter: Filter,
    /// At most the latest so many.
    pub max_calls: Option<u32>,
}

/// A call, as a report names it.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Mention {
    /// The call's id. Null for a question that no call followed.
    #[schema(required)]
    pub call: Option<String>,
    #[schema(format = DateTime)]
    pub at: String,
    pub run: String,
    pub principal: String,
    pub tool: String,
    /// Its arguments in one line. Null if they were not kept.
    #[schema(required)]
    pub gist: Option<String>,
}

impl From<&CallRecord> for Mention {
    fn from(call: &CallRecord) -> Self {
        Self {
            call: Some(call.id.clone()),
            at: rfc3339(call.started_at),
            run: call.run.clone(),
            principal: call.principal.clone(),
            tool: call.tool.clone(),
            gist: call.arguments.as_deref().map(|json| cpu_bound(json.len(), || gist(json))),
        }
    }
}

/// Shows `visit` each call, oldest first. Returns the time of the first, if `max_calls` may have
/// left out earlier ones.
async fn scan(
    ledger: &LedgerReader,
    Scope { filter, max_calls }: Scope,
    mut visit: impl FnMut(&CallRecord),
) -> Result<Option<String>, StoreError> {
    let mut calls = ledger.calls(filter, max_calls);
    let mut first = None;
    let mut count: u32 = 0;
    while let Some(call) = calls.try_next().await? {
        first.get_or_insert(call.started_at);
        count = count.saturating_add(1);
        visit(&call);
    }
    Ok(first.filter(|_| Some(count) == max_calls).map(rfc3339))
}

/// Whether the call has changed something, or may have. What a fallback did has an entry of its
/// own, and a replay did nothing.
fn is_change(call: &CallRecord) -> bool {
    let detail = &call.detail;
    detail.effect.is_some_and(|effect| effect != Effect::Read)
        && matches!(call.state, CallState::Succeeded | CallState::Uncertain)
        && detail.answered_by.is_none()
        && detail.replay_of.is_none()
}

/// Whether the gateway itself turned the call away. A call that awaited a person is a question.
fn is_refusal(call: &CallRecord) -> bool {
    let is_question = call.detail.approval.is_some()
        && matches!(call.code, Some(Code::ApprovalRequired | Code::ApprovalRejected));
    call.state == CallState::Refused && !is_question
}

fn rfc3339(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

/// Values by key, in the order that the keys first came, with room for so many.
struct BoundedList<K, V> {
    indexes: HashMap<K, usize>,
    values: Vec<V>,
    room: usize,
    /// How often a key found no room.
    left_out: u64,
}

impl<K: Eq + Hash, V> BoundedList<K, V> {
    fn with_room(room: usize) -> Self {
        Self { indexes: HashMap::new(), values: Vec::new(), room, left_out: 0 }
    }

    /// The value for `key`, which `first` makes if need be. `None` if there is no room for it.
    fn entry(&mut self, key: K, first: impl FnOnce() -> V) -> Option<&mut V> {
        if let Some(index) = self.indexes.get(&key) {
            return self.values.get_mut(*index);
        }
        if self.values.len() == self.room {
            self.left_out += 1;
            return None;
        }
        self.indexes.insert(key, self.values.len());
        self.values.push(first());
        self.values.last_mut()
    }
}
