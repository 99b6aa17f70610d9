//! Shows a request to write or edit a file as a diff.
//!
//! A diff against the file itself shows text that the caller has not sent, and may not be allowed
//! to read. So one is made only for a file on this machine that the tool is there to work on, and
//! never for one of credentials. Any other diff is made of the arguments alone.
//!
//! A preview only helps to read the arguments. They are what is approved, and are always shown too.

mod diff;
mod edit;
mod past;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use diff::Diff;
pub use edit::FileEdit;
use edit::{Change, Edit};
pub use past::past_changes;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use toolgate_config::{Capture, Config, LOCAL_PRINCIPAL};
use toolgate_core::{FileState, Secrets, cpu_bound};
use toolgate_output::{Redactor, scrub_text};
use toolgate_policy::{ClientTool, CredentialFileSearch, Effect, Shaping};
use toolgate_store::ApprovalRequest;
use toolgate_store::files::{Observed, PreviewFolder, observe, real_path};

use crate::call::{Call, Draft};
use crate::files::ServerFolders;
use crate::path::Authorized;

const MAX_FILE_BYTES: u64 = 1 << 20;
const NO_FILE: &str = "/dev/null";

const NOT_COMPARED: &str = "This is made of the arguments alone, and not compared with the file.";
const REPLACES_ALL: &str = "It replaces all that the file may hold now.";
const REDACTED: &str = "Redacted text is not shown, and nor is a change within it.";
const OUTDATED: &str = "The file has changed since this was compared with it.";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Preview {
    /// A unified diff, with no hidden character but tabs and line breaks.
    pub diff: String,
    /// What a reader must know not to be misled by it.
    pub notes: Vec<String>,
    pub added: usize,
    pub removed: usize,
    /// The file that it was compared with, as that was then.
    compared: Option<(PathBuf, FileState)>,
}

/// A request's change to a file, as the caller's own user may see it.
pub struct UserPreview {
    pub edit: FileEdit,
    pub preview: Preview,
}

impl Preview {
    /// The preview for an operator. `arguments` are the request's stored ones. Without `stored`,
    /// nothing is shown of the file itself. Blocks.
    pub fn of_request(
        request: &ApprovalRequest,
        arguments: &str,
        stored: Option<&PreviewFolder>,
    ) -> Option<Self> {
        let json = stored.and_then(|folder| folder.get(request));
        let Some(mut preview) = json.and_then(|json| serde_json::from_str::<Self>(&json).ok())
        else {
            return Some(Self::of_arguments(&FileEdit::parse(&request.tool, arguments)?));
        };
        if let Some((path, state)) = &preview.compared
            && !observe(path, MAX_FILE_BYTES).state.has_content_of(state)
        {
            preview.notes.push(OUTDATED.to_owned());
        }
        Some(preview)
    }

    pub fn is_compared(&self) -> bool {
        self.compared.is_some()
    }

    fn of_arguments(edit: &FileEdit) -> Self {
        let mut diff = Diff::new(&edit.path, if edit.is_deletion() { NO_FILE } else { &edit.path });
        let mut notes = vec![NOT_COMPARED];
        match &edit.change {
            Change::Content(content) => {
                diff.add_parts("the whole file", "", content);
                notes.push(REPLACES_ALL);
            }
            Change::Append(text) => diff.add_parts("at the end", "", text),
            Change::Addition(text) => diff.add_parts("where the other arguments say", "", text),
            Change::Patch(patch) => diff.add_patch(patch),
            Change::Deletion => {}
            Change::Edits(edits) => edits.iter().for_each(|edit| match edit {
                Edit::Replace { old, new, is_everywhere } => {
                    diff.add_parts(if *is_everywhere { "everywhere" } else { "once" }, old, new);
                }
                Edit::Insert { line, new } => diff.add_parts(&format!("at line {line}"), "", new),
            }),
        }
        Self::new(diff, &notes)
    }

    /// `None` if the file is not text, or the edit does not fit it.
    fn of_file(edit: &FileEdit, path: PathBuf, redaction: &Redaction) -> Option<Self> {
        let Observed { state, content } = observe(&path, MAX_FILE_BYTES);
        let old = match state {
            FileState::Absent => None,
            FileState::File { .. } => Some(as_text(content)?),
            _ => return None,
        };
        let new = edit.apply(old.as_deref().unwrap_or_default())?;
        let new = Some(new).filter(|_| !edit.is_deletion());
        let preview = Self::of_texts(path.to_str()?, old.as_deref(), new.as_deref(), redaction);
        Some(Self { compared: Some((path, state)), ..preview })
    }

    /// `old` and `new` are the file's whole text, or `None` where there is no file.
    fn of_texts(path: &str, old: Option<&str>, new: Option<&str>, redaction: &Redaction) -> Self {
        let name = redaction.apply(path);
        let name_of = |text: Option<&str>| if text.is_some() { name.as_str() } else { NO_FILE };
        let mut diff = Diff::new(name_of(old), name_of(new));
        let old = old.unwrap_or_default();
        let new = new.unwrap_or_default();
        // Each is redacted whole, as a key can have many lines, and a diff shows only some.
        let shown_old = redaction.apply(old);
        let shown_new = redaction.apply(new);
        diff.add_files(&shown_old, &shown_new);
        let notes = if shown_old == old && shown_new == new { &[][..] } else { &[REDACTED] };
        Self::new(diff, notes)
    }

    fn new(diff: Diff, notes: &[&str]) -> Self {
        let Diff { text, added, removed, omitted, .. } = diff;
        let mut notes = Vec::from_iter(notes.iter().map(ToString::to_string));
        if omitted > 0 {
            notes.push(format!("Lines that are not shown: {omitted}."));
        }
        Self { diff: text, notes, added, removed, compared: None }
    }
}

fn as_text(content: Vec<u8>) -> Option<String> {
    String::from_utf8(content).ok().filter(|text| !text.contains('\0'))
}

/// Takes out of a file's text what would be taken out of a result, or of the ledger.
struct Redaction {
    secrets: Secrets,
    shaping: Shaping,
}

impl Redaction {
    fn apply(&self, text: &str) -> String {
        let mut text = self.secrets.redact(text).into_owned();
        for rules in [&self.shaping.results, &self.shaping.arguments] {
            text = Redactor::new(rules).text(&text).unwrap_or(text);
        }
        scrub_text(&text).unwrap_or(text)
    }
}

/// Stores the preview of a request that is about to be opened, if it is one to change a file.
pub async fn prepare(
    call: &Call<'_>,
    draft: &Draft,
    authorized: &Authorized,
    request: &ApprovalRequest,
) -> Option<UserPreview> {
    let outbound = authorized.outbound();
    if outbound.tool().behaviour.effect == Effect::Read {
        return None;
    }
    let parse = |json: &str| cpu_bound(json.len(), || FileEdit::parse(&request.tool, json));
    let sent = parse(outbound.arguments()?)?;
    // A call that has its ruling is shown to nobody.
    if call.store().approval_for(request).await.ok()?.is_some_and(|found| found.ruling.is_some()) {
        return None;
    }
    let shown = parse(draft.entry.arguments.as_deref()?)?;
    let is_owner = call.principal() == LOCAL_PRINCIPAL;
    // A client's own tool works on any file of its machine.
    let is_local_client = call.hook.as_ref().is_some_and(|hook| !hook.record.is_remote)
        && outbound.tool().client_tool() == Some(ClientTool::Write);
    let config = &outbound.resolved().pass().config;
    let folders = match authorized.server_files() {
        // The folders that anyone else names must not decide what is read here.
        Some(files) if is_owner && !sent.path.starts_with('/') => {
            let mut folders = files.folders.clone();
            folders.add_roots(call, outbound).await;
            Some(folders)
        }
        _ => ServerFolders::of(config, &outbound.tool().policy.tool),
    };
    let job = Job {
        config: Arc::clone(config),
        redaction: Redaction { secrets: call.secrets().clone(), shaping: draft.shaping.clone() },
        previews: call.store().previews(),
        request: request.clone(),
        may_store: draft.capture_level(call) != Capture::None,
    };
    let make = move || {
        let path = match folders {
            Some(folders) => folders.resolve_within(&sent.path),
            None if is_local_client && sent.path.starts_with('/') => real_path(sent.path.as_ref()),
            None => None,
        };
        let compared = job.compare_and_store(&sent, path);
        // Only this machine's own user is shown its files by way of a client.
        let preview =
            compared.filter(|_| is_owner).unwrap_or_else(|| Preview::of_arguments(&shown));
        UserPreview { edit: shown, preview }
    };
    spawn_blocking(make).await.ok()
}

/// All that the comparison with a file needs, off the runtime.
struct Job {
    config: Arc<Config>,
    redaction: Redaction,
    previews: PreviewFolder,
    request: ApprovalRequest,
    may_store: bool,
}

impl Job {
    /// `path` is the real path of the file that `edit` is for, if that is known.
    fn compare_and_store(&self, edit: &FileEdit, path: Option<PathBuf>) -> Option<Preview> {
        let path = path.filter(|path| !is_private(&self.config, path));
        let preview = path.and_then(|path| Preview::of_file(edit, path, &self.redaction));
        let json = preview.as_ref().and_then(|preview| serde_json::to_string(preview).ok());
        let stored = match json {
            Some(json) if self.may_store => self.previews.put(&self.request, &json),
            _ => self.previews.remove(&self.request),
        };
        let lifetime = self.config.gateway.approvals.expire;
        if let Err(error) = stored.and_then(|()| self.previews.sweep(lifetime)) {
            tracing::warn!("the request's diff cannot be stored: {error}");
        }
        preview
    }
}

/// Whether the file is one of credentials, the gateway's own, or the system's.
fn is_private(config: &Config, path: &Path) -> bool {
    let mut search = CredentialFileSearch::default();
    search.string("path", &path.to_string_lossy());
    let own = config.gateway.private_paths().into_iter().filter_map(|own| real_path(&own));
    let mut closed = own.chain(["/proc", "/sys", "/dev"].map(PathBuf::from));
    !search.found.is_empty() || closed.any(|closed| path.starts_with(closed))
}
