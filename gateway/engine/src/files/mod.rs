//! Keeps the earlier contents of the local files that a call names, for `toolgate undo`.
//!
//! [`keep`] runs just before the call is admitted, so its `started` entry has each file as it was.
//! [`settle`] runs before its last entry, which has those that changed. Nothing here
//! can stop a call, and nothing of it reaches the caller: it tells no caller what a file holds.

mod foreign_edits;
mod names;
mod reach;
mod server_files;

use std::sync::Arc;
use std::time::Duration;

pub use reach::ServerFolders;
pub use server_files::ServerFiles;
use tokio::task::spawn_blocking;
use toolgate_config::Capture;
use toolgate_core::{AttemptOutcome, CallRecord, Code, FileChange, Secrets, cpu_bound};
use toolgate_output::scrub_text;
use toolgate_policy::{ClientTool, Effect, Footprint};
use toolgate_store::StoreError;
use toolgate_store::files::{KeptContents, NamedPath, Reliability};

use crate::call::{Call, Draft};
use crate::engine::Engine;
use crate::path::Authorized;

const FIRST_SWEEP: Duration = Duration::from_secs(10);
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);

const NO_CAPTURE: &str = "`capture` is `none`";
const DISABLED: &str = "`[undo]` is not enabled";
const TOO_MANY: &str = "the call names over 1000 paths";
const SECRET_NAME: &str = "a path holds a credential";

/// What a call's entry says of its files.
#[derive(Default)]
struct Kept {
    files: Vec<FileChange>,
    folder_id: Option<String>,
    omitted: Option<String>,
}

/// Stages the files that the call names, and notes them in its entry.
pub async fn keep(call: &Call<'_>, draft: &mut Draft, authorized: &Authorized) {
    if authorized.outbound().tool().behaviour.effect != Effect::Read {
        Box::pin(keep_named(call, draft, authorized)).await;
    }
}

async fn keep_named(call: &Call<'_>, draft: &mut Draft, authorized: &Authorized) {
    let named = named_paths(call, authorized);
    if named.is_empty() {
        return;
    }
    let settings = authorized.outbound().resolved().pass().config.gateway.undo;
    let kept = if !settings.is_enabled {
        Kept::none(DISABLED)
    } else if draft.capture_level(call) == Capture::None {
        Kept::none(NO_CAPTURE)
    } else {
        let contents = call.store().kept_contents(settings);
        let id = call.id.clone();
        let taken = spawn_blocking(move || snapshot(&contents, &id, &named)).await;
        taken.unwrap_or(Err(StoreError::Closed)).unwrap_or_else(|cause| {
            tracing::warn!(call_id = call.id, "the call's files are not kept: {cause}");
            Kept::none(call.secrets().redact(&cause.to_string()))
        })
    };
    let detail = &mut draft.entry.detail;
    detail.files = kept.files;
    detail.files_kept_in = kept.folder_id;
    detail.files_omitted = kept.omitted;
    call.engine.drop_secret_paths(&mut draft.entry).await;
}

/// The paths on this machine that the call may change, as far as its arguments tell.
fn named_paths(call: &Call<'_>, authorized: &Authorized) -> Vec<NamedPath> {
    let Some(hook) = &call.hook else {
        return authorized.server_files().map(ServerFiles::all).unwrap_or_default();
    };
    let outbound = authorized.outbound();
    match (authorized.footprint(), outbound.tool().client_tool()) {
        _ if hook.record.is_remote => Vec::new(),
        (Some(footprint), Some(ClientTool::OtherServer)) => {
            let json = outbound.arguments().unwrap_or("{}");
            let arguments = cpu_bound(json.len(), || json.parse()).unwrap_or_default();
            let names = names::find(&outbound.tool().bare_name, &arguments);
            let files =
                ServerFolders::of_client(footprint).map(|folders| ServerFiles { folders, names });
            files.as_ref().map(ServerFiles::all).unwrap_or_default()
        }
        (Some(footprint), _) => changed_by(footprint),
        (None, _) => Vec::new(),
    }
}

/// What a client's own tool plainly writes or removes.
fn changed_by(footprint: &Footprint) -> Vec<NamedPath> {
    let known = footprint.changed().filter(|used| used.is_exact && used.path.starts_with('/'));
    let named = known
        .map(|used| NamedPath { path: used.path.clone().into(), is_recursive: used.is_recursive });
    named.collect()
}

fn snapshot(contents: &KeptContents, call: &str, named: &[NamedPath]) -> Result<Kept, StoreError> {
    let folder_id = contents.folder_id()?;
    let snapshot = contents.snapshot(call, named);
    Ok(Kept {
        folder_id: (!snapshot.files.is_empty()).then_some(folder_id),
        files: snapshot.files,
        omitted: snapshot.is_partial.then(|| TOO_MANY.to_owned()),
    })
}

impl Kept {
    fn none(reason: impl Into<String>) -> Self {
        Self { omitted: Some(reason.into()), ..Self::default() }
    }
}

/// Notes in the call's last entry what has become of its files.
pub async fn settle(call: &Call<'_>, draft: &mut Draft) {
    let detail = &draft.entry.detail;
    if detail.files.is_empty() {
        return;
    }
    if call.hook.is_some() {
        return Box::pin(settle_reported(call, &mut draft.entry)).await;
    }
    if !detail.may_have_acted() {
        return Box::pin(call.engine.abandon_files(&mut draft.entry)).await;
    }
    let may_go_on = detail.has_attempt(AttemptOutcome::Unknown) || detail.task.is_some();
    let reliability = if may_go_on { Reliability::Unfinished } else { Reliability::Finished };
    Box::pin(call.engine.settle_files(&mut draft.entry, reliability)).await;
}

/// A client's user can edit a file while its dialog is open, and that change is not the call's. The
/// call is then refused, or it is a write that fails for that very reason or lands on top of it.
async fn settle_reported(call: &Call<'_>, entry: &mut CallRecord) {
    let is_write =
        ClientTool::own_name(&entry.tool).map(ClientTool::named) == Some(ClientTool::Write);
    let has_failed_to_write = is_write && entry.code == Some(Code::ToolError);
    let has_run = entry.detail.has_attempt(AttemptOutcome::Answered) && !has_failed_to_write;
    let reliability = if has_run { Reliability::Finished } else { Reliability::Unreported };
    call.engine.settle_files(entry, reliability).await;
    if is_write && has_run {
        foreign_edits::mark(call, entry).await;
    }
}

impl Engine {
    /// Replaces the files of a `started` entry with those that have changed. The entry may have
    /// been read from the ledger. One from another machine stays as it is.
    async fn settle_files(&self, entry: &mut CallRecord, reliability: Reliability) {
        let contents = self.kept_contents();
        let id = entry.id.clone();
        let files = entry.detail.files.clone();
        let kept_in = entry.detail.files_kept_in.clone();
        let compare = move || {
            let is_here = contents.folder_id().ok() == kept_in;
            is_here.then(|| contents.compare(&id, files, reliability))
        };
        if let Ok(Some(changed)) = spawn_blocking(compare).await {
            entry.detail.files = changed;
        }
        self.drop_secret_paths(entry).await;
    }

    /// For a call that was not admitted, or never reached its tool.
    pub(crate) async fn abandon_files(&self, entry: &mut CallRecord) {
        let files = std::mem::take(&mut entry.detail.files);
        entry.detail.files_kept_in = None;
        entry.detail.files_omitted = None;
        if !files.is_empty() {
            let contents = self.kept_contents();
            let id = entry.id.clone();
            // It fails only at shutdown, and then the copies expire.
            let _ = spawn_blocking(move || contents.abandon(&id, &files)).await;
        }
    }

    /// No credential may reach the ledger, and a path without it would name another file. All
    /// files go, as an undo of the others could take back one half of a move.
    async fn drop_secret_paths(&self, entry: &mut CallRecord) {
        if entry.detail.files.iter().any(|file| holds_secret(file, &self.secrets)) {
            self.abandon_files(entry).await;
            entry.detail.files_omitted = Some(SECRET_NAME.to_owned());
        } else if entry.detail.files.is_empty() {
            entry.detail.files_kept_in = None;
        }
    }

    fn kept_contents(&self) -> KeptContents {
        self.store.kept_contents(self.snapshot().config.gateway.undo)
    }

    /// Removes the contents and previews that have expired while no call came.
    pub(crate) async fn keep_sweeping_files(self: Arc<Self>) {
        tokio::time::sleep(FIRST_SWEEP).await;
        loop {
            let contents = self.kept_contents();
            let previews = self.store.previews();
            let lifetime = self.snapshot().config.gateway.approvals.expire;
            let sweep = move || {
                if let Err(error) = contents.count(0, "") {
                    tracing::warn!("kept files that have expired cannot be removed: {error}");
                }
                if let Err(error) = previews.sweep(lifetime) {
                    tracing::warn!("previews that have expired cannot be removed: {error}");
                }
            };
            let _ = spawn_blocking(sweep).await;
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }
}

fn holds_secret(file: &FileChange, secrets: &Secrets) -> bool {
    let targets = [Some(&file.before), file.after.as_ref()].into_iter().flatten();
    let mut texts = targets.filter_map(|state| state.link_target()).chain([file.path.as_str()]);
    texts.any(|text| secrets.redact(text) != text || scrub_text(text).is_some())
}
