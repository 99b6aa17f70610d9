//! Puts back the files that a call or a run has changed.
//!
//! [`plan`] reads the ledger and the files, and changes nothing. [`apply`] does what the plan says,
//! as far as that still holds, and is recorded as a call of its own with the files that it changed.
//! So an undo is undone like any other call.
//!
//! Nothing is lost by an undo. It replaces or removes a file only if that is as a call left it, and
//! only once it has kept the file itself.

mod apply;
mod history;
mod layout;
mod rewind;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub use apply::{Undone, apply};
use toolgate_config::Config;
use toolgate_core::{CallRecord, FileState};
use toolgate_store::{Store, StoreError};

use crate::reports::{HistoryError, HistorySubject};

/// The tool that the ledger has an undo under.
pub const UNDO_TOOL: &str = "toolgate__undo";

#[derive(Debug)]
pub struct UndoPlan {
    pub subject: HistorySubject,
    /// The id of the call, or the name of the run.
    pub name: String,
    /// The latest change comes first.
    pub restorations: Vec<Restoration>,
    pub left: Vec<LeftFile>,
    /// The earlier undos that have taken back some of the changes.
    pub undone_by: BTreeSet<String>,
    /// Whether the calls are known to have changed any file on this machine.
    pub has_changed_files: bool,
    /// The latest call comes first.
    pub irreversible: Vec<Irreversible>,
    /// The calls that have a compensation which nobody has made yet, the latest first.
    pub compensable: Vec<CallRecord>,
}

/// One path that is to be put back.
#[derive(Debug, Clone)]
pub struct Restoration {
    pub path: String,
    pub from: FileState,
    pub to: FileState,
    /// The calls whose changes this takes back, the latest first. The last has kept `to`.
    pub reverts: Vec<String>,
}

/// A path whose change by `call` stays.
#[derive(Debug, Clone)]
pub struct LeftFile {
    pub path: String,
    pub call: String,
    pub obstacle: Obstacle,
    /// The file in the state folder that has what the path held before the call.
    pub earlier_content: Option<PathBuf>,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum Obstacle {
    #[error("it has changed since")]
    Changed,
    #[error("it has changed, and nothing shows that the call changed it")]
    Unconfirmed,
    #[error("it was not kept, as {0}")]
    NotKept(String),
    #[error("its earlier content has expired, has left the quota, or is damaged")]
    Gone,
    #[error("it is too large to keep, or cannot be read, so removing it could not be undone")]
    CannotKeep,
    #[error("the folder is not empty")]
    NotEmpty,
    #[error("{0} is no longer a folder")]
    NoFolder(String),
    #[error("it may have been moved from {0}, which cannot be put back")]
    Moved(String),
    #[error("putting back only a part of git's own files would corrupt the repository")]
    Repository,
    #[error("{0}")]
    Failed(String),
}

/// A call that did, or may have done, more than an undo can take back.
#[derive(Debug)]
pub struct Irreversible {
    /// Its arguments are shortened.
    pub call: CallRecord,
    pub reason: IrreversibleReason,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum IrreversibleReason {
    #[error("the effects of a shell command, beyond the files that it plainly writes or removes")]
    Shell,
    #[error("calls that changed no file on this machine that their arguments name")]
    NoFiles,
    #[error("calls whose files were not kept, as {0}")]
    NotKept(String),
    #[error("calls whose files are on another machine, or were kept in another state folder")]
    Elsewhere,
    #[error("all else of calls that have not ended, or whose outcome is uncertain")]
    Unfinished,
}

impl Restoration {
    /// What is done to the path, in a word.
    pub fn verb(&self) -> &'static str {
        match (&self.from, &self.to) {
            (_, FileState::Absent) => "remove",
            (FileState::Absent, _) => "recreate",
            _ => "restore",
        }
    }
}

/// `id` is whatever `trace show` takes. `principal` chooses among runs of one name.
pub async fn plan(
    config: &Config,
    store: &Store,
    id: &str,
    principal: Option<String>,
) -> Result<UndoPlan, HistoryError> {
    let history = history::read(&store.reader(), id, principal).await?;
    let contents = store.kept_contents(config.gateway.undo);
    let make = move || {
        let folder_id = contents.folder_id()?;
        let steps = history.steps(&folder_id);
        let (restorations, left) = layout::plan(&steps.by_path, &contents);
        Ok::<_, StoreError>(UndoPlan {
            restorations,
            left,
            undone_by: steps.undone_by,
            has_changed_files: steps.has_changed_files,
            irreversible: history.irreversible(&folder_id),
            compensable: history.compensable(),
            subject: history.subject,
            name: history.name,
        })
    };
    Ok(tokio::task::spawn_blocking(make).await.map_err(|_| StoreError::Closed)??)
}
