//! Carries out an undo, as a call that is on disk before it changes anything.
//!
//! Its `started` entry has the states that it is about to write as well, so one that is cut short
//! can be undone too.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use serde_json::json;
use tokio::task::spawn_blocking;
use toolgate_config::Config;
use toolgate_core::{CallIds, CallRecord, CallState, Code, Detail, FileChange, FileState, Stage};
use toolgate_policy::Effect;
use toolgate_store::files::{KeptContents, Observed, observe, restore, set_folder_mode};
use toolgate_store::{Admission, AdmitOutcome, Claims, RepeatKey, Start, Store, StoreError};
use toolgate_wire::digest::sha256;

use super::{LeftFile, Obstacle, Restoration, UNDO_TOOL, UndoPlan};
use crate::Operator;
use crate::reports::HistorySubject;

/// What an undo has done.
#[derive(Debug)]
pub struct Undone {
    /// The undo's own id in the ledger.
    pub id: String,
    /// In the order of the plan.
    pub restored: Vec<Restoration>,
    /// The paths of the plan that could not be put back after all.
    pub left: Vec<LeftFile>,
}

pub async fn apply(
    config: &Config,
    store: &Store,
    plan: &UndoPlan,
    operator: &Operator,
) -> Result<Undone, StoreError> {
    let began = Instant::now();
    let mut entry = new_entry(plan, operator);
    let job = Job {
        id: entry.id.clone(),
        contents: store.kept_contents(config.gateway.undo),
        pending: plan.restorations.clone(),
        staged: BTreeSet::new(),
        added: 0,
        left: Vec::new(),
        stranded: HashMap::new(),
    };
    let (job, folder_id) = off_runtime(move || job.keep_present_files()).await??;
    entry.detail.files_kept_in = Some(folder_id);
    entry.detail.files = job.changes();
    if let Err(cause) = admit(store, &mut entry).await {
        off_runtime(move || job.release(&[])).await?;
        return Err(cause);
    }

    let job = off_runtime(move || job.run()).await?;
    entry.arguments = None;
    entry.detail.files = job.changes();
    entry.detail.duration_us = began.elapsed().as_micros().try_into().ok();
    entry.state = CallState::Succeeded;
    let left = plan.left.len() + job.left.len();
    if left > 0 {
        entry.state = CallState::Failed;
        entry.code = Some(Code::ToolError);
        entry.detail.stage = Some(Stage::Dispatch);
        entry.detail.message = Some(format!("Paths that could not be put back: {left}."));
    }
    store.commit(entry).await?;
    Ok(Undone { id: job.id, restored: job.pending, left: job.left })
}

async fn off_runtime<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, StoreError> {
    spawn_blocking(work).await.map_err(|_| StoreError::Closed)
}

/// An undo has a run of its own, or undoing its subject's run again would undo the undo.
fn new_entry(plan: &UndoPlan, operator: &Operator) -> CallRecord {
    let started_at = SystemTime::now();
    let id = CallIds::default().next(started_at);
    let arguments = match plan.subject {
        HistorySubject::Call => json!({ "call": plan.name }),
        HistorySubject::Run => json!({ "run": plan.name }),
    };
    let arguments = arguments.to_string();
    let detail = Detail {
        effect: Some(Effect::Write),
        undoes: Some(plan.name.clone()),
        call_hash: Some(sha256(id.as_bytes())),
        safe_to_repeat: true,
        arguments_bytes: arguments.len(),
        ..Detail::default()
    };
    CallRecord {
        run: format!("undo-{id}"),
        id,
        started_at,
        run_is_implicit: false,
        step: None,
        principal: operator.name.clone(),
        client: Some(concat!("toolgate-cli/", env!("CARGO_PKG_VERSION")).to_owned()),
        tool: UNDO_TOOL.to_owned(),
        state: CallState::Started,
        code: None,
        arguments: Some(arguments),
        detail: Box::new(detail),
        result: None,
    }
}

async fn admit(store: &Store, entry: &mut CallRecord) -> Result<(), StoreError> {
    let claims = Claims::none(&entry.principal, &entry.run, entry.started_at);
    let call_hash = sha256(entry.id.as_bytes());
    let repeat_key = RepeatKey { call_hash, key: None, doubt_lasts: Duration::ZERO };
    let start = Some(Start { record: entry.clone(), repeat_key });
    match store.admit(Admission { claims, start }).await? {
        AdmitOutcome::Admitted { step } => entry.step = step,
        // It claims nothing, and repeats no other call.
        other => return Err(StoreError::Transaction(format!("the undo met {other:?}"))),
    }
    Ok(())
}

/// The work on files. All of its methods block.
struct Job {
    id: String,
    contents: KeptContents,
    /// The restorations that nothing has stood in the way of so far.
    pending: Vec<Restoration>,
    /// The hashes of the present contents, which the undo has kept, and the bytes that they add.
    staged: BTreeSet<String>,
    added: i64,
    left: Vec<LeftFile>,
    /// The paths that could not be given their contents back, by the hashes of those.
    stranded: HashMap<String, String>,
}

impl Job {
    /// Returns the id of the state folder too. The quota is not applied until the undo is over, or
    /// it could push out the very contents that are to be put back.
    fn keep_present_files(mut self) -> Result<(Self, String), StoreError> {
        let folder_id = self.contents.folder_id()?;
        for restoration in std::mem::take(&mut self.pending) {
            match self.keep(&restoration) {
                Ok(()) => self.pending.push(restoration),
                Err(obstacle) => self.leave(&restoration, obstacle),
            }
        }
        Ok((self, folder_id))
    }

    fn keep(&mut self, Restoration { path, from, .. }: &Restoration) -> Result<(), Obstacle> {
        let Observed { state, content } = observe(Path::new(path), from.bytes().unwrap_or(0));
        if state != *from {
            return Err(Obstacle::Changed);
        }
        let Some(hash) = from.hash() else { return Ok(()) };
        let not_kept =
            |error| Obstacle::Failed(format!("its present content cannot be kept: {error}"));
        self.added += self.contents.stage(&self.id, hash, &content).map_err(not_kept)?;
        self.staged.insert(hash.to_owned());
        self.contents.sync(&self.id, hash).map_err(not_kept)
    }

    fn run(mut self) -> Self {
        let mut failed = BTreeSet::new();
        let ordered = in_safe_order(&self.pending);
        for restoration in &ordered {
            if let Err(obstacle) = self.put_back(restoration) {
                self.leave(restoration, obstacle);
                failed.insert(&restoration.path);
            }
        }
        // A folder may be one that its owner cannot write to, so it gets its mode last.
        for restoration in ordered.iter().rev() {
            if let FileState::Folder { mode } = restoration.to
                && !failed.contains(&restoration.path)
                && let Err(error) = set_folder_mode(Path::new(&restoration.path), mode)
            {
                self.leave(restoration, Obstacle::Failed(error.to_string()));
            }
        }
        self.pending.retain(|restoration| !failed.contains(&restoration.path));
        self.release(&self.changes());
        self
    }

    fn put_back(&self, restoration: &Restoration) -> Result<(), Obstacle> {
        let Restoration { path, from, to, reverts } = restoration;
        if let Some(source) = from.hash().and_then(|hash| self.stranded.get(hash)) {
            return Err(Obstacle::Moved(source.clone()));
        }
        let mut content = Vec::new();
        if let Some(hash) = to.hash() {
            let mut keepers = reverts.iter().rev().chain([&self.id]);
            let found = keepers.find_map(|call| self.contents.find(call, hash));
            (_, content) = found.ok_or(Obstacle::Gone)?;
        }
        let restored = restore(Path::new(path), from, to, &content);
        restored.map_err(|error| Obstacle::Failed(error.to_string()))
    }

    fn leave(&mut self, Restoration { path, from, to, reverts }: &Restoration, obstacle: Obstacle) {
        if let (FileState::Absent, Some(hash)) = (from, to.hash()) {
            self.stranded.insert(hash.to_owned(), path.clone());
        }
        let call = reverts.last().cloned().unwrap_or_default();
        let kept = to.hash().and_then(|hash| self.contents.find(&call, hash));
        let earlier_content = kept.map(|(path, _)| path);
        self.left.push(LeftFile { path: path.clone(), call, obstacle, earlier_content });
    }

    /// Keeps the contents that `changed` had before, and applies the quota.
    fn release(&self, changed: &[FileChange]) {
        self.contents.count_or_warn(self.added, &self.id);
        self.contents.release(&self.id, self.staged.clone(), changed);
    }

    fn changes(&self) -> Vec<FileChange> {
        let change = |Restoration { path, from, to, reverts }: &Restoration| FileChange {
            after: Some(to.clone()),
            reverts: reverts.clone(),
            ..FileChange::new(path.clone(), from.clone())
        };
        self.pending.iter().map(change).collect()
    }
}

/// What has gone comes back before anything else goes, so that a moved file is always somewhere.
fn in_safe_order(restorations: &[Restoration]) -> Vec<Restoration> {
    let replaces_folder = |one: &&Restoration| {
        one.from.is_folder() && !one.to.is_folder() && one.to != FileState::Absent
    };
    let replaced = Vec::from_iter(restorations.iter().filter(replaces_folder).map(|one| &one.path));
    let mut ordered = restorations.to_vec();
    ordered.sort_by_cached_key(|Restoration { path, from, to, .. }| {
        let path = Path::new(path);
        let depth = path.components().count().cast_signed();
        match (from, to) {
            (_, FileState::Absent) if replaced.iter().any(|top| path.starts_with(top)) => {
                (0, -depth)
            }
            (_, FileState::Folder { .. }) => (1, depth),
            (FileState::Absent, _) => (2, 0),
            (_, FileState::Absent) => (4, -depth),
            _ => (3, 0),
        }
    });
    ordered
}
