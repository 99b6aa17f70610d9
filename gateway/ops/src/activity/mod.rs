//! What agents have done within some time: run by run, or as one report.
//!
//! Both are made in one pass over the ledger's calls, and the calls that are waiting. Every list has
//! a bound, and counts what it has no room for.

mod files;
mod questions;
mod report;
mod runs;
mod usage;

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::time::SystemTime;

pub use files::ChangedFile;
use futures_util::TryStreamExt;
pub use questions::Question;
pub use report::{CallGroup, Report, report};
pub use runs::{RunList, RunSummary, runs};
use serde::Serialize;
use toolgate_core::{CallRecord, CallState, Code, cpu_bound};
use toolgate_engine::OngoingCall;
use toolgate_policy::{ClientTool, Effect};
use toolgate_store::{Filter, Store, StoreError};
use toolgate_wire::json::gist;
pub use usage::{NamespaceUse, UnusedTool};
use utoipa::ToSchema;

use crate::calls;

/// The calls to look at.
pub struct Scope {
    pub filter: Filter,
    /// At most the latest so many.
    pub max_calls: Option<u32>,
}

/// A call, as a report names it.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Mention {
    /// The call's id. Null where the ledger has no entry for it.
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

impl From<&OngoingCall> for Mention {
    fn from(call: &OngoingCall) -> Self {
        Self {
            call: None,
            at: rfc3339(call.started_at),
            run: call.run.clone(),
            principal: call.principal.clone(),
            tool: call.tool.clone(),
            gist: call.gist.clone(),
        }
    }
}

/// What a pass over the ledger has not shown.
struct Unseen {
    /// The calls that are waiting, and have no entry yet.
    waiting: Vec<OngoingCall>,
    /// The time of the first call, if `max_calls` may have left out earlier ones.
    read_from: Option<String>,
}

/// Shows `visit` each call of the ledger, oldest first.
async fn scan(
    store: &Store,
    Scope { filter, max_calls }: &Scope,
    mut visit: impl FnMut(&CallRecord),
) -> Result<Unseen, StoreError> {
    let waiting = calls::ongoing(store, filter).await?;
    let mut waiting = BTreeMap::from_iter(waiting.into_iter().map(|call| (call.id.clone(), call)));
    let mut recorded = store.reader().calls(filter.clone(), *max_calls);
    let mut first = None;
    let mut count: u32 = 0;
    while let Some(call) = recorded.try_next().await? {
        first.get_or_insert(call.started_at);
        count = count.saturating_add(1);
        waiting.remove(&call.id);
        visit(&call);
    }
    let read_from = first.filter(|_| Some(count) == *max_calls).map(rfc3339);
    Ok(Unseen { waiting: waiting.into_values().collect(), read_from })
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

/// Whether the call is a change that its local files do not tell all of. A shell command can do
/// anything beside them.
fn is_other_change(call: &CallRecord) -> bool {
    let is_shell =
        ClientTool::own_name(&call.tool).map(ClientTool::named) == Some(ClientTool::Shell);
    is_change(call)
        && (call.detail.files.is_empty() || is_shell || call.state == CallState::Uncertain)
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

    fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.values.get_mut(*self.indexes.get(key)?)
    }

    /// The value for `key`, which `first` makes if need be. `None` if there is no room for it.
    fn entry(&mut self, key: K, first: impl FnOnce() -> V) -> Option<&mut V> {
        if self.indexes.contains_key(&key) {
            return self.get_mut(&key);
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
