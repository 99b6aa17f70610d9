//! What a series of calls has done to each file, all told.

use serde::Serialize;
use toolgate_core::{CallRecord, CallState, FileChange};
use utoipa::ToSchema;

use super::{BoundedList, Mention};

const MAX_FILES: usize = 2000;

#[derive(Debug, Serialize, ToSchema)]
pub struct ChangedFile {
    pub path: String,
    /// `created`, `changed` or `removed`, any of them but the last after `may have`, or `put back`.
    pub change: &'static str,
    /// How many calls changed it.
    pub calls: u64,
    pub last: Mention,
}

struct FileHistory {
    /// From before the first call to after the last.
    overall: FileChange,
    calls: u64,
    last: Mention,
}

pub(super) struct ChangedFiles(BoundedList<String, FileHistory>);

/// The entry of a call that is still running has the files that it names, changed or not.
pub(super) fn changed_by(call: &CallRecord) -> &[FileChange] {
    if call.state == CallState::Started { &[] } else { &call.detail.files }
}

impl ChangedFiles {
    pub fn new() -> Self {
        Self(BoundedList::with_room(MAX_FILES))
    }

    pub fn add(&mut self, call: &CallRecord) {
        let files = changed_by(call);
        if files.is_empty() {
            return;
        }
        let mention = Mention::from(call);
        for file in files {
            let first = || FileHistory { overall: file.clone(), calls: 0, last: mention.clone() };
            let Some(history) = self.0.entry(file.path.clone(), first) else { continue };
            history.overall.after.clone_from(&file.after);
            history.overall.unconfirmed = file.unconfirmed;
            history.calls += 1;
            history.last.clone_from(&mention);
        }
    }

    /// The files by path, and the number of changes to others that there was no room for.
    pub fn finish(self) -> (Vec<ChangedFile>, u64) {
        let summarize = |FileHistory { overall, calls, last }| {
            let is_as_before = overall.confirmed_after() == Some(&overall.before);
            let change = if is_as_before { "put back" } else { overall.verb() };
            ChangedFile { path: overall.path, change, calls, last }
        };
        let mut files = Vec::from_iter(self.0.values.into_iter().map(summarize));
        files.sort_by(|a, b| a.path.cmp(&b.path));
        (files, self.0.left_out)
    }
}
