//! One summary of many calls: what they changed, what stood in their way, and what was never used.

use std::cmp::Reverse;
use std::collections::VecDeque;

use serde::Serialize;
use toolgate_core::{CallRecord, CallState, Code, cpu_heavy};
use toolgate_engine::Snapshot;
use toolgate_store::{Store, StoreError};
use toolgate_wire::text::excerpt;
use utoipa::ToSchema;

use super::files::ChangedFiles;
use super::questions::Questions;
use super::usage::Usage;
use super::{
    BoundedList, ChangedFile, Mention, NamespaceUse, Question, Scope, Unseen, is_other_change,
    is_refusal, rfc3339, scan,
};

const MAX_GROUPS: usize = 200;
/// The latest so many calls of a group are named.
const MAX_MENTIONS: usize = 20;
const MAX_COUNTED_RUNS: usize = 100_000;
const MAX_REASON_BYTES: usize = 300;

#[derive(Debug, Serialize, ToSchema)]
pub struct Report {
    #[schema(required, format = DateTime)]
    pub since: Option<String>,
    #[schema(required, format = DateTime)]
    pub until: Option<String>,
    /// Set if there were too many calls to read them all: the time of the first that was.
    #[schema(required, format = DateTime)]
    pub read_from: Option<String>,
    pub calls: u64,
    pub runs: usize,
    /// The local files that were changed.
    pub files: Vec<ChangedFile>,
    /// The other calls that changed something, or may have.
    pub changes: Vec<CallGroup>,
    pub asked: Vec<Question>,
    pub refused: Vec<CallGroup>,
    pub failed: Vec<CallGroup>,
    pub namespaces: Vec<NamespaceUse>,
    /// How many entries these lists had no room for.
    pub left_out: u64,
}

/// The calls of one tool that ended in the same way.
#[derive(Debug, Serialize, ToSchema)]
pub struct CallGroup {
    pub tool: String,
    pub state: &'static str,
    #[schema(required)]
    pub code: Option<&'static str>,
    /// The rule or the limit that refused them.
    #[schema(required)]
    pub rule: Option<String>,
    /// Why the last of them did not succeed.
    #[schema(required)]
    pub reason: Option<String>,
    pub calls: u64,
    /// Up to 20 of them, oldest first.
    #[schema(value_type = Vec<Mention>)]
    pub latest: VecDeque<Mention>,
}

/// A group's tool, state, code and rule.
type GroupKey = (String, &'static str, Option<&'static str>, Option<String>);

struct CallGroups(BoundedList<GroupKey, CallGroup>);

impl CallGroups {
    fn new() -> Self {
        Self(BoundedList::with_room(MAX_GROUPS))
    }

    fn add(&mut self, call: &CallRecord) {
        let detail = &call.detail;
        let state = call.state.as_str();
        let code = call.code.map(Code::as_str);
        let denier = detail.rule.as_ref().filter(|_| call.code == Some(Code::PolicyDenied));
        let rule = detail.limit.as_ref().or(denier).cloned();
        let key = (call.tool.clone(), state, code, rule.clone());
        let tool = call.tool.clone();
        let first = || CallGroup {
            tool,
            state,
            code,
            rule,
            reason: None,
            calls: 0,
            latest: VecDeque::new(),
        };
        let Some(group) = self.0.entry(key, first) else { return };
        let reason = denier.and(detail.reason.as_deref()).or(detail.message.as_deref());
        group.reason = reason.map(|words| excerpt(words, MAX_REASON_BYTES).into_owned());
        group.calls += 1;
        if group.latest.len() == MAX_MENTIONS {
            group.latest.pop_front();
        }
        group.latest.push_back(call.into());
    }

    /// The largest first. Adds to `left_out` the calls whose groups there was no room for.
    fn finish(mut self, left_out: &mut u64) -> Vec<CallGroup> {
        *left_out += self.0.left_out;
        self.0.values.sort_by_key(|group| Reverse(group.calls));
        self.0.values
    }
}

/// `snapshot` says which tools are listed.
pub async fn report(
    snapshot: &Snapshot,
    store: &Store,
    scope: Scope,
) -> Result<Report, StoreError> {
    let filter = &scope.filter;
    let mut calls = 0;
    let mut runs = BoundedList::with_room(MAX_COUNTED_RUNS);
    let mut files = ChangedFiles::new();
    let mut questions = Questions::new();
    let mut usage = Usage::of(snapshot);
    let [mut changes, mut refused, mut failed] = [(); 3].map(|()| CallGroups::new());
    let Unseen { waiting, read_from } = scan(store, &scope, |call| {
        calls += 1;
        runs.entry((call.principal.clone(), call.run.clone()), || ());
        files.add(call);
        questions.add_call(call);
        usage.add(&call.tool);
        if is_other_change(call) {
            changes.add(call);
        } else if is_refusal(call) {
            refused.add(call);
        } else if call.state == CallState::Failed {
            failed.add(call);
        }
    })
    .await?;
    for call in waiting {
        calls += 1;
        questions.add_waiting(&call);
        usage.add(&call.tool);
        runs.entry((call.principal, call.run), || ());
    }
    questions.add_events(&store.reader(), filter).await?;

    let (files, files_left_out) = files.finish();
    let (asked, questions_left_out) = questions.finish();
    let mut left_out = runs.left_out + files_left_out + questions_left_out;
    Ok(Report {
        since: filter.since.map(rfc3339),
        until: filter.until.map(rfc3339),
        read_from,
        calls,
        runs: runs.values.len(),
        files,
        changes: changes.finish(&mut left_out),
        asked,
        refused: refused.finish(&mut left_out),
        failed: failed.finish(&mut left_out),
        namespaces: cpu_heavy(|| usage.finish()),
        left_out,
    })
}
