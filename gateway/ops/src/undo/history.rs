//! What the ledger says that a call or a run did, and what has been undone of that.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures_util::TryStreamExt;
use toolgate_core::{CallRecord, CallState, FileChange};
use toolgate_policy::{Effect, only_looks};
use toolgate_store::{Filter, LedgerReader, StoreError};
use toolgate_wire::text::excerpt;

use super::{Irreversible, IrreversibleReason, UNDO_TOOL};
use crate::Operator;
use crate::calls::{self, CallError};
use crate::reports::{HistoryError, HistorySubject, call_history};

const SHELL_TOOL: &str = "builtin__shell";
const MAX_WRITES: usize = 100_000;
const MAX_ARGUMENTS_BYTES: usize = 200;

pub struct History {
    pub subject: HistorySubject,
    pub name: String,
    /// The calls that were let through to change something, the latest first.
    writes: Vec<CallRecord>,
    /// The undo that has taken back each call's change to each path.
    undone: HashMap<(String, String), String>,
    /// The calls whose compensations have been made.
    compensated: BTreeSet<String>,
}

/// One call's change to one path.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub call: &'a CallRecord,
    pub file: &'a FileChange,
    /// The call's place among those to be undone. The latest has 0.
    pub age: usize,
}

/// The changes to this machine's files.
#[derive(Default)]
pub struct Steps<'a> {
    /// Those that still stand, the latest first.
    pub by_path: BTreeMap<&'a str, Vec<Step<'a>>>,
    pub undone_by: BTreeSet<String>,
    pub has_changed_files: bool,
}

pub async fn read(
    ledger: &LedgerReader,
    id: &str,
    principal: Option<String>,
) -> Result<History, HistoryError> {
    ledger.settle_orphans().await?;
    let (subject, name, run, mut writes) =
        match calls::find_in_text(ledger, id, &Operator::local(None)).await {
            Ok(call) => {
                let name = call.id.clone();
                let found = call_history(ledger, call).await?;
                let writes = found.calls.into_iter().filter(is_admitted_write).map(lightened);
                (HistorySubject::Call, name, found.run, writes.collect())
            }
            Err(CallError::NoSuchCall(_)) => {
                let writes = writes_of_run(ledger, id, principal).await?;
                (HistorySubject::Run, id.to_owned(), id.to_owned(), writes)
            }
            Err(error) => return Err(error.into()),
        };
    // A call that has waited for approval has an earlier id than its place in the run.
    writes.sort_by_key(|call| Reverse(call.step));
    let since = writes.iter().map(|call| call.started_at).min();
    let later = Filter { since, ..Filter::default() };
    let undos = Filter { tool: Some(UNDO_TOOL.to_owned()), ..later.clone() };
    let mut history = History {
        subject,
        name,
        undone: undone_changes(ledger, undos).await?,
        compensated: BTreeSet::new(),
        writes,
    };
    if history.writes.iter().any(|call| call.detail.compensation.is_some()) {
        let made = Filter { run: Some(run), states: vec![CallState::Succeeded], ..later };
        let undone_calls = ledger.calls(made, None).map_ok(|call| call.detail.compensates);
        history.compensated = undone_calls.try_filter_map(async |id| Ok(id)).try_collect().await?;
    }
    Ok(history)
}

async fn writes_of_run(
    ledger: &LedgerReader,
    run: &str,
    principal: Option<String>,
) -> Result<Vec<CallRecord>, HistoryError> {
    let mut calls =
        ledger.calls(Filter { run: Some(run.into()), principal, ..Filter::default() }, None);
    let mut owner = None;
    let mut writes = Vec::new();
    while let Some(call) = calls.try_next().await? {
        let owner = owner.get_or_insert_with(|| call.principal.clone());
        if *owner != call.principal {
            return Err(HistoryError::Ambiguous(owner.clone(), call.principal));
        }
        if is_admitted_write(&call) {
            writes.push(lightened(call));
        }
        if writes.len() > MAX_WRITES {
            return Err(HistoryError::TooLarge { run: run.into() });
        }
    }
    if owner.is_none() { Err(HistoryError::Unknown(run.into())) } else { Ok(writes) }
}

fn is_admitted_write(call: &CallRecord) -> bool {
    let is_write = call.detail.effect.is_some_and(|effect| effect != Effect::Read);
    let is_admitted = call.state != CallState::Refused && call.detail.replay_of.is_none();
    is_write && is_admitted && !is_look(call)
}

/// Most of an agent's commands only show something, and would bury those that had an effect.
fn is_look(call: &CallRecord) -> bool {
    call.tool == SHELL_TOOL && call.arguments.as_deref().is_some_and(only_looks)
}

/// The whole arguments are needed only to tell what a call would have made of a file.
fn lightened(mut call: CallRecord) -> CallRecord {
    if call.detail.files.iter().all(|file| file.confirmed_after().is_some()) {
        call.arguments = call.arguments.as_deref().map(shortened);
    }
    call
}

fn shortened(arguments: &str) -> String {
    excerpt(arguments, MAX_ARGUMENTS_BYTES).into_owned()
}

/// An undo counts for a path unless a later one has undone it there.
async fn undone_changes(
    ledger: &LedgerReader,
    filter: Filter,
) -> Result<HashMap<(String, String), String>, StoreError> {
    let undos: Vec<_> = ledger.calls(filter, None).try_collect().await?;
    let mut undone = HashMap::new();
    // Only the last entry of an undo has what it really did.
    let has_ended =
        |undo: &CallRecord| matches!(undo.state, CallState::Succeeded | CallState::Failed);
    for undo in undos.into_iter().rev().filter(has_ended) {
        for FileChange { path, reverts, .. } in undo.detail.files {
            if !undone.contains_key(&(undo.id.clone(), path.clone())) {
                undone.extend(reverts.into_iter().map(|id| ((id, path.clone()), undo.id.clone())));
            }
        }
    }
    Ok(undone)
}

impl History {
    /// `folder_id` is that of this machine's state folder.
    pub fn steps(&self, folder_id: &str) -> Steps<'_> {
        let mut steps = Steps::default();
        for (age, call) in self.writes.iter().enumerate() {
            if call.detail.files_kept_in.as_deref() != Some(folder_id) {
                continue;
            }
            for file in &call.detail.files {
                steps.has_changed_files |= file.confirmed_after().is_some();
                if let Some(undo) = self.undone.get(&(call.id.clone(), file.path.clone())) {
                    steps.has_changed_files = true;
                    steps.undone_by.insert(undo.clone());
                } else {
                    steps.by_path.entry(&file.path).or_default().push(Step { call, file, age });
                }
            }
        }
        steps
    }

    pub fn irreversible(&self, folder_id: &str) -> Vec<Irreversible> {
        let mut found = Vec::new();
        for call in self.writes.iter().filter(|call| !self.compensated.contains(&call.id)) {
            if let Some(reason) = why_irreversible(call, folder_id) {
                let arguments = call.arguments.as_deref().map(shortened);
                found.push(Irreversible { call: CallRecord { arguments, ..call.clone() }, reason });
            }
        }
        found
    }

    pub fn compensable(&self) -> Vec<CallRecord> {
        let is_compensable = |call: &&CallRecord| {
            let is_open = call.detail.compensates.is_none() && !self.compensated.contains(&call.id);
            call.detail.compensation.is_some() && may_have_acted(call) && is_open
        };
        self.writes.iter().filter(is_compensable).cloned().collect()
    }
}

fn why_irreversible(call: &CallRecord, folder_id: &str) -> Option<IrreversibleReason> {
    let detail = &call.detail;
    // A command that has failed may have done much before that.
    let has_run_shell = call.tool == SHELL_TOOL && call.state != CallState::Cancelled;
    if detail.files_kept_in.as_deref().is_some_and(|kept_in| kept_in != folder_id) {
        Some(IrreversibleReason::Elsewhere)
    } else if !may_have_acted(call) && !has_run_shell {
        None
    } else if let Some(reason) = &detail.files_omitted {
        Some(IrreversibleReason::NotKept(reason.clone()))
    } else if has_run_shell {
        Some(IrreversibleReason::Shell)
    } else if matches!(call.state, CallState::Started | CallState::Uncertain) {
        Some(IrreversibleReason::Unfinished)
    } else {
        let has_changed_files = detail.files.iter().any(|file| file.after.is_some());
        (!has_changed_files && detail.compensates.is_none()).then_some(IrreversibleReason::NoFiles)
    }
}

/// What a fallback did has an entry of its own.
fn may_have_acted(call: &CallRecord) -> bool {
    matches!(call.state, CallState::Succeeded | CallState::Uncertain | CallState::Started)
        && call.detail.answered_by.is_none()
}
