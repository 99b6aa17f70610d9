//! Shows what a call has done to files, as diffs.
//!
//! A file's earlier text is among the contents that are kept for `undo`. Its later text is not kept
//! as such, so it is looked for, and counts only if it has the hash that the ledger recorded.

use std::path::Path;

use toolgate_config::{Capture, Config};
use toolgate_core::{CallRecord, FileChange, FileState};
use toolgate_policy::Effect;
use toolgate_store::files::{KeptContents, observe};
use toolgate_wire::digest::sha256;

use super::{FileEdit, MAX_FILE_BYTES, Preview, Redaction, as_text, is_private};

/// The most files of one call that are compared.
const MAX_FILES: usize = 20;

/// A diff for each file that can be compared. Where none can, or without `kept`, the diff is made of
/// the arguments alone, if they are those of an edit. Blocks.
pub fn past_changes(
    config: &Config,
    call: &CallRecord,
    kept: Option<&KeptContents>,
) -> Vec<Preview> {
    if call.detail.effect == Some(Effect::Read) || config.capture_for(&call.tool) == Capture::None {
        return Vec::new();
    }
    let edit = call.arguments.as_deref().and_then(|json| FileEdit::parse(&call.tool, json));
    let mut diffs = Vec::new();
    if let Some(kept) = kept {
        let shaping = config.policies.policy.strictest_shaping();
        let redaction = Redaction { secrets: config.secrets.clone(), shaping };
        let comparison = Comparison { call, edit: edit.as_ref(), kept, redaction };
        let files =
            call.detail.files.iter().filter(|file| !is_private(config, Path::new(&file.path)));
        diffs.extend(files.take(MAX_FILES).filter_map(|file| comparison.diff(file)));
    }
    if diffs.is_empty() {
        diffs.extend(edit.as_ref().map(Preview::of_arguments));
    }
    diffs
}

struct Comparison<'a> {
    call: &'a CallRecord,
    edit: Option<&'a FileEdit>,
    kept: &'a KeptContents,
    redaction: Redaction,
}

impl Comparison<'_> {
    /// `None` unless both of its states are known, and are text or nothing.
    fn diff(&self, file: &FileChange) -> Option<Preview> {
        let old = match &file.before {
            FileState::Absent => None,
            before => Some(self.kept_text(before)?),
        };
        let new = match file.confirmed_after()? {
            FileState::Absent => None,
            after => Some(self.later_text(file, after, old.as_deref().unwrap_or_default())?),
        };
        Some(Preview::of_texts(&file.path, old.as_deref(), new.as_deref(), &self.redaction))
    }

    fn kept_text(&self, state: &FileState) -> Option<String> {
        let hash = state.hash().filter(|_| state.bytes() <= Some(MAX_FILE_BYTES))?;
        as_text(self.kept.find(&self.call.id, hash)?.1)
    }

    /// It may follow from the arguments, have been kept by a later call, or still be in the file.
    fn later_text(&self, file: &FileChange, after: &FileState, old: &str) -> Option<String> {
        let hash = after.hash()?;
        let is_it = |text: &String| sha256(text.as_bytes()) == hash;
        let edited = self.edit.and_then(|edit| edit.apply(old)).filter(is_it);
        let present =
            || as_text(observe(Path::new(&file.path), MAX_FILE_BYTES).content).filter(is_it);
        edited.or_else(|| self.kept_text(after)).or_else(present)
    }
}
